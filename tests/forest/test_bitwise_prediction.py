"""Bitwise prediction and traversal find the leaves that a plain descent finds, one subject at a time."""

from dataclasses import replace

import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest.models.forest.growth import grow
from subforest.models.forest.settings import Settings
from subforest.models.trees.kernels.leaves import DenseLeaves

LEVELS = np.array([0, 0, 5, 0, 40])


def covariates(seed, n):
    rng = np.random.default_rng(seed)
    x = twin.cohort(seed, n, 5)[0].to_numpy().copy()
    x[:, 2], x[:, 3], x[:, 4] = rng.integers(0, 5, n), x[:, 3] > 0, rng.geometric(0.1, n).clip(max=39)
    return np.where(rng.random(x.shape) < [0.2, 0, 0.1, 0, 0], np.nan, x)


def trees_of(settings):
    y = twin.cohort(0, 1500, 5)[1]
    forest = grow(covariates(0, 1500), outcome(y.time, y.status), settings, 0, levels=LEVELS).forest
    return forest.tree_sets[0] if settings.pooled else forest.grown


def plain_leaf(grown, tree, row):
    trees, ranks = grown.trees, grown.trees.level_rank.reshape(grown.n_trees, -1)[tree]
    node = root = trees.node_start[tree]
    while trees.column[node] >= 0:
        column, missing_right = divmod(trees.column[node], 2)
        value = row[column]
        if LEVELS[column] and not np.isnan(value):
            value = ranks[grown.level_start[column] + int(value)] or np.nan
        node = root + trees.child[node] + int(missing_right if np.isnan(value) else value > trees.cut[node])
    return trees.leaf[node]


def contents(leaves, leaf):
    if isinstance(leaves, DenseLeaves):
        return leaves.means[leaf]
    entries = slice(*leaves.start[leaf : leaf + 2])
    return np.bincount(leaves.cell[entries], leaves.amount[entries], leaves.width)


@pytest.mark.parametrize(
    "settings",
    [
        Settings(26, min_samples_leaf=10),
        Settings(4, max_depth=0),
        Settings.paper(n_estimators=11),
        Settings.paper(n_estimators=3, min_samples_leaf=100),  # over 16 entries in a leaf
    ],
)
def test_the_mean_leaf_is_that_of_a_plain_descent(settings):
    grown, x = trees_of(settings), covariates(1, 1100)
    x[::7, 1] = np.resize(grown.trees.cut[grown.trees.column >> 1 == 1], len(x[::7]))  # right on a cut
    skip = np.random.default_rng(0).random((grown.n_trees, len(x))) < 0.4
    skip[:, 3] = True
    bits = np.packbits(skip, axis=1, bitorder="little")
    bitwise = grown.mean(x, slice(0, len(x)), bits)
    assert grown._bitwise_is_faster(len(x)) and grown._plan.most_leaves and not grown._bitwise_is_faster(8)
    traversed = np.vstack([grown.mean(x, slice(row, row + 8), bits) for row in range(0, len(x), 8)])
    np.testing.assert_array_equal(bitwise, traversed)
    by_column = np.asfortranarray(x)
    np.testing.assert_array_equal(grown.mean(by_column, slice(0, len(x)), bits), bitwise)
    np.testing.assert_array_equal(grown.mean(by_column, slice(8, 24), bits), bitwise[8:24])
    assert np.isnan(bitwise[3]).all()
    for row in np.flatnonzero(~skip.all(axis=0))[::13]:
        leaves = [plain_leaf(grown, tree, x[row]) for tree in np.flatnonzero(~skip[:, row])]
        expected = np.mean([contents(grown.leaves, leaf) for leaf in leaves], axis=0)
        np.testing.assert_allclose(bitwise[row], expected, atol=1e-6)


def test_complete_numbers_reach_the_same_leaves_beside_a_missing_one():
    X, y = twin.cohort(0, 600, 5)
    x = X.to_numpy().copy()
    x[::5, 0] = np.nan
    grown, new = (
        grow(x, outcome(y.time, y.status), Settings(10), 0).forest.tree_sets[0],
        np.vstack([X, x[:1]]),
    )
    assert grown._bitwise_is_faster(len(x))
    np.testing.assert_array_equal(grown.mean(new, slice(0, 600)), grown.mean(new, slice(0, 601))[:600])


def test_trees_whose_leaves_are_out_of_order_are_traversed():
    grown, x = trees_of(Settings(4)), covariates(1, 200)
    last, rows = len(grown.leaves.means) - 1, slice(0, len(x))
    mirrored = replace(
        grown,
        trees=grown.trees._replace(leaf=np.int32(last) - grown.trees.leaf),
        leaves=grown.leaves._replace(means=grown.leaves.means[::-1].copy()),
    )
    np.testing.assert_array_equal(mirrored.mean(x, rows), grown.mean(x, rows))
    assert not mirrored._plan.most_leaves
