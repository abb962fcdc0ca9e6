"""The trees on residuals against the naive twin."""

import numpy as np
import pytest

import forest_twin as twin
from subforest.core.threads import Workers
from subforest.models.trees import building, residual
from subforest.models.trees.residual import ResidualTrees, grow_on_residuals

LEVELS = np.array([0, 0, 5, 0, 0, 0, 0, 0, 0, 0])


def residuals(seed, n=300, shape=(3, 2)):
    """Few values, so that every cut is a candidate. The base knows nothing of x0."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 5, (n, len(LEVELS))).astype(float)
    expected = rng.uniform(0.05, 0.2, (n, *shape))
    observed = rng.random(expected.shape) < expected * np.where(x[:, :1, None] > 2, 3, 1)
    x[:, 1:3][rng.random((n, 2)) < 0.2] = np.nan
    return x, observed.astype(float), expected


def samples(in_bag):
    return np.unpackbits(in_bag, axis=1, count=300, bitorder="little") > 0


def ratios_of(events, cohort):
    """(causes, groups + 1), from observed and expected events (2, groups, causes)."""
    (observed, expected), floor = events.clip(0), 0.1 * cohort
    whole = (observed + floor).sum(axis=0) / (expected + floor).sum(axis=0)
    return np.vstack([(observed + floor * whole) / (expected + floor), whole]).T


@pytest.mark.parametrize("seed", range(4))
def test_with_every_cut_tried_each_node_takes_the_best(seed, monkeypatch):
    monkeypatch.setattr(residual, "_SHARE", 0.8)
    monkeypatch.setattr(residual, "_CUTS", 61)
    x, observed, expected = residuals(seed)
    scores = np.cumsum(observed - expected, axis=1).reshape(len(x), -1)
    scores /= scores.std(axis=0)
    trees, in_bag = grow_on_residuals(x, observed, expected, 1, seed)
    for node, leaf, inside in twin.nodes(trees.grown, 0, x):
        rows = inside & samples(in_bag)[0]
        sides = [
            (column > cut) | (np.isnan(column) & missing_right)
            for column in x[rows].T
            for cut in range(-1, 5)
            for missing_right in (False, True)
        ]
        found = [twin.explained(scores[rows], side) for side in sides if 10 <= side.sum() <= rows.sum() - 10]
        assert leaf == (not found)
        if not leaf:
            side = twin.goes_right(trees.grown, 0, node, x[rows])
            assert twin.explained(scores[rows], side) == pytest.approx(max(found), rel=1e-4)


def test_one_cut_falls_in_any_gap_alike():
    x, observed, expected = residuals(0)
    trees = grow_on_residuals(x[:, :1], observed, expected, 2000, 0)[0].grown.trees
    cuts, counts = np.unique(trees.cut[trees.node_start[:-1]], return_counts=True)
    assert list(cuts) == [0.5, 1.5, 2.5, 3.5] and np.abs(counts - 500).max() < 70


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (5, 7)])
def test_ratios_rest_on_the_cohorts_sums_plus_the_leaves_mean_departure(shape, monkeypatch):
    monkeypatch.setattr(building, "VISIBILITY", np.inf)
    x, observed, expected = residuals(1, shape=shape)
    trees, in_bag = grow_on_residuals(x, observed, expected, 6, 0, LEVELS)
    both, drawn = np.stack([observed, expected], axis=1), samples(in_bag)
    leaves = [twin.leaf_of(trees.grown, tree, x) for tree in range(6)]
    pooled, out_of_bag = np.exp(trees.log_ratios(x)), np.exp(trees.log_ratios(x, skip=in_bag))
    np.testing.assert_array_equal(trees.log_ratios(x, 1), trees.log_ratios(x)[:, [0, -1]])
    for row in range(0, len(x), 13):
        near = [
            both[d & (leaf == leaf[row])].mean(0) - both[d].mean(0)
            for leaf, d in zip(leaves, drawn, strict=True)
        ]
        sums = np.array(near) + both.mean(axis=0)
        for found, own in (pooled, sums), (out_of_bag, sums[~drawn[:, row]]):
            wanted = ratios_of(own.mean(axis=0), expected.mean(axis=0)) if len(own) else 1
            np.testing.assert_allclose(found[..., row], wanted, atol=1e-6)


def test_they_find_what_the_base_misses_on_any_threads_and_from_a_file():
    x, observed, expected = residuals(2, 20_000)
    (trees, in_bag), (again, _) = (
        grow_on_residuals(x, observed, expected, 60, 0, LEVELS, Workers(n)) for n in (1, 3)
    )
    ratio = 1.1 * np.exp(trees.log_ratios(x, skip=in_bag)[:, -1]).mean(axis=0) - 0.1  # without the floor
    assert ratio[x[:, 0] > 2].mean() == pytest.approx(3, abs=0.1)
    assert ratio[x[:, 0] <= 2].mean() == pytest.approx(1, abs=0.1)
    restored = ResidualTrees.from_state(again.state(), LEVELS, (3, 2))
    assert np.array_equal(restored.log_ratios(x, workers=Workers(2)), trees.log_ratios(x))
    assert restored.log_ratios(x[:0]).shape == (2, 4, 0)
