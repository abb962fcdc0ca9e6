import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest import SubdistributionForest
from subforest.models.forest.growth import grow
from subforest.models.forest.importance import permutation_importance
from subforest.models.forest.settings import Settings
from subforest.models.trees.kernels.descent import BLOCK, Descent


def concordance(fit, tree, x, rows):
    marker = fit.sets[0].built.found.marker[twin.leaf_of(fit.forest.grown, tree, x)]
    return twin.harrell(fit.outcome.time[rows], fit.outcome.status[rows] == 1, marker.astype(float))


@pytest.mark.parametrize("seed", range(6))
def test_one_tree_matches_scoring_everything_again(seed, monkeypatch):
    x, y = twin.cohort(seed, 100 + 90 * seed, 5, discrete=seed % 2)
    x, levels = x.to_numpy().copy(), np.array([0, 0, 4 * (seed > 2), 0, 0])
    if seed > 2:
        x[:, 2], x[::7, 0] = np.arange(len(x)) % 4, np.nan
    settings = Settings.paper("naive", n_estimators=1)
    fit = grow(x, outcome(y.time.to_numpy(), y.status.to_numpy()), settings, seed, levels=levels)
    descent = Descent.allocate(fit.sets[0].built.found.marker, len(x), 5, fit.sets[0].built.depth)
    monkeypatch.setattr(Descent, "allocate", lambda *_: descent)  # to learn which permutations were drawn
    importance, _ = permutation_importance(fit)
    size = np.sum(fit.sample(0) == 0)
    rows = descent.rows[:size] // 5
    assert sorted(rows) == list(np.flatnonzero(fit.sample(0) == 0))
    for column in range(5):
        donors, permuted = descent.rows[BLOCK + descent.shift[column] :][:size] // 5, x[rows]
        assert sorted(donors) == sorted(rows)
        permuted[:, column] = x[donors, column]
        fall = concordance(fit, 0, x[rows], rows) - concordance(fit, 0, permuted, rows)
        assert importance[column] == pytest.approx(fall, abs=1e-12)


@pytest.mark.parametrize("n", [200, 3000])
def test_the_mean_matches_free_permutations_of_everyone_out_of_bag(n):
    x, y = twin.cohort(0, n, 3, discrete=True)
    x, rng = x.to_numpy(), np.random.default_rng(0)
    settings = Settings.paper("naive", n_estimators=60, min_samples_leaf=n // 20)
    fit, falls = grow(x, outcome(y.time.to_numpy(), y.status.to_numpy()), settings, 0), []
    for tree in range(60):
        rows = np.flatnonzero(fit.sample(tree) == 0)
        permuted = np.column_stack([rng.permutation(x[rows, 0]), x[rows, 1:]])
        falls.append(concordance(fit, tree, x[rows], rows) - concordance(fit, tree, permuted, rows))
    mean, error = permutation_importance(fit)
    assert abs(mean[0] - np.mean(falls)) < 4 * error[0]
    assert error[0] == pytest.approx(np.std(falls) / np.sqrt(60), rel=0.4)


def test_a_leafs_marker_is_its_cumulative_hazard_summed_over_time():
    x, y = twin.cohort(0, discrete=True)
    time, status = y.time.to_numpy(), y.status.to_numpy()
    fit = grow(x.to_numpy(), outcome(time, status), Settings.paper("naive", n_estimators=1), 0)
    leaves = np.flatnonzero(fit.sets[0].built.trees.column < 0)
    sums = [twin.nelson_aalen(time, status == 1, w, range(1, 11)).sum() for w in fit.node_samples(0)[leaves]]
    np.testing.assert_allclose(
        fit.sets[0].built.found.marker[fit.sets[0].built.trees.leaf[leaves]], sums, rtol=1e-6
    )


def test_intervals_cover_the_mean_over_cohorts():
    forests = (
        SubdistributionForest(200, random_state=seed).fit(*twin.cohort(seed, 500)) for seed in range(60)
    )
    tables = np.array(
        [f.permutation_importance().sort_index()[["importance", "lower", "upper"]] for f in forests]
    )
    importance, lower, upper = tables.transpose(2, 0, 1)
    covered = (lower < importance.mean(axis=0)) & (importance.mean(axis=0) < upper)
    assert covered.mean(axis=0).min() >= 0.85
    assert (lower[:, 0] > 0).all() and (lower[:, 2:] > 0).mean() <= 0.05
    assert np.mean(upper - lower, axis=0)[0] < 1.5 * 3.92 * importance[:, 0].std()
