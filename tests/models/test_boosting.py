"""The boosting kernel, against plain calculations on synthetic rows."""

import numpy as np
import pytest

from subforest.core.threads import SERIAL
from subforest.models.trees.boosting import Banded, Boosting
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.boosting import NODES, Settings
from subforest.models.trees.kernels.leaves import SparseLeaves

LEVELS = np.array([0, 0, 6])


@pytest.fixture(scope="module")
def rows():
    """A number, one with gaps that matter, and a category whose last level is rare."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(3000, 2)), rng.integers(5, size=3000)])
    x[:600, 1], x[:4, 2] = np.nan, 5
    truth = 1.5 * (x[:, 0] > 0.3) + 0.8 * np.isnan(x[:, 1]) + 0.8 * np.isin(x[:, 2], [1, 3]) * (x[:, 1] < 0)
    expected = rng.uniform(0.2, 1, 3000)
    return x, rng.poisson(expected * np.exp(truth)) * 1.0, expected, truth


def boost(rows, people=1.0, seed=0, **settings):
    x, observed, expected, _ = rows
    banded = Banded.of(x, LEVELS, np.full(len(x), people))
    boosting = Boosting(
        banded, np.arange(len(x)) % 5, Settings(20.0, **settings), np.random.SeedSequence(seed)
    )
    return banded, boosting.run(observed, expected)


def leaves_of(x, banded, boosted):
    """Each row's leaf (trees, rows) as prediction finds it, the leaves' values and the trees' folds."""
    trees, values = boosted.trees(banded)
    x = np.column_stack([x[:, :2], banded.bands[:, 2] - 1])  # in training, the rare level joined the largest
    count, size = np.arange(len(values) + 1), len(trees.node_start) - 1
    tree = np.arange(size, dtype=np.uint16).repeat((np.diff(trees.node_start) + 1) // 2)
    grown = GrownTrees(trees, SparseLeaves(size, count, tree, 1.0 * count[:-1]), np.r_[0, np.cumsum(LEVELS)])
    means = grown.by_blocks(lambda rows: grown.mean(x, rows), np.empty((len(x), size)), SERIAL)
    leaves = np.rint(size * means.T).astype(int)
    return leaves, values, np.arange(len(leaves)) // 4 % 5


def test_stored_trees_give_the_log_ratios_of_training_and_those_are_near_the_truth(rows):
    banded, boosted = boost(rows)
    leaves, values, fold = leaves_of(rows[0], banded, boosted)
    unseen = fold[:, None] == np.arange(3000) % 5
    np.testing.assert_allclose(5 * np.sum(values[leaves] * unseen, axis=0), boosted.held_out, atol=1e-4)
    assert np.mean((values[leaves].sum(axis=0) - rows[3]) ** 2) < 0.05 * np.var(rows[3])


@pytest.mark.parametrize("rows_each", [1, 3])
def test_no_leaf_rests_on_few_people(rows, rows_each):
    people = 1.0 * (np.arange(3000) % rows_each == 0)
    leaves, values, fold = leaves_of(rows[0], *boost(rows, people))
    counted = (fold[:, None] != np.arange(3000) % 5) & (people > 0)
    assert np.bincount(leaves[counted], minlength=len(values)).min() == 20


def test_the_first_split_is_the_best_and_takes_a_shrunken_newton_step(rows):
    banded, boosted = boost(rows, noise=0.0)
    learns = np.arange(3000) % 5 > 0
    bands, observed, expected = banded.bands[learns, 0], rows[1][learns], rows[2][learns]
    left = bands <= np.arange(1, bands.max())[:, None]
    excess = left @ (observed - expected * observed.sum() / expected.sum())
    chi_square = excess**2 * (1 / (left @ expected + 5) + 1 / (~left @ expected + 5))
    column, child, cut, _, value = (field[0] for field in boosted.rounds[:5])
    assert (column[0] // 2, cut[0]) == (0, 1 + chi_square.argmax()) and boosted.rounds.n_nodes[0] < NODES
    root, best = (observed.sum() - expected.sum()) / (expected.sum() + 5), chi_square.argmax()
    step = excess[best] * chi_square[best] / (chi_square[best] + 10) / (left[best] @ expected + 5)
    assert value[child[0]] == pytest.approx(0.25 * (root + step), rel=1e-4)


def test_noise_hides_one_event_in_each_split(rows):
    banded, exact = boost(rows, noise=0.0)
    left = rows[2] @ (banded.bands[:, 0] <= exact.rounds.cut[0, 0]) * 0.8
    noisy = [boost(rows, seed=seed)[1].rounds for seed in range(12)]
    steps = [own.value[0, 1] for own in noisy if own.cut[0, 0] == exact.rounds.cut[0, 0]]
    assert 0.5 < np.std(steps) / 0.25 * left < 1.5


def test_boosting_stops_soon_on_noise(rows):
    x, _, expected, truth = rows
    _, boosted = boost((x, np.random.default_rng(1).poisson(expected) * 1.0, expected, truth))
    assert len(boosted.rounds.n_nodes) <= 40 and boosted.gain < 2


@pytest.mark.parametrize("most", [3, 8, 100])
def test_merged_bands_keep_their_edges(rows, most):
    x = rows[0]
    merged = Banded.of(x, LEVELS, np.ones(3000)).merged(most)
    edges = merged.edges[1, 1 : merged.bands[:, 1].max()]
    assert len(edges) < most and set(merged.bands[:, 2]) == {1, 2, 3, 4, 5}
    np.testing.assert_array_equal(
        merged.bands[:, 1], (np.searchsorted(edges, x[:, 1]) + 1) * (x[:, 1] < np.inf)
    )


def test_trees_that_each_see_a_third_of_a_sorted_cohort_still_learn_from_all_of_it(rows):
    ordered = [each[np.argsort(rows[1])] for each in rows]
    whole, sampled = (boost(ordered, most_rows=most)[1] for most in (10**6, 1200))
    assert sampled.gain == pytest.approx(whole.gain, rel=0.02) and sampled.gain != whole.gain
