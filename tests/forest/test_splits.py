"""Every node of the fast builder against the naive twin. The statistic is float32, hence six digits."""

import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest.models.forest.growth import grow
from subforest.models.forest.settings import Departures, Settings


def awkward(seed):
    """Ties in time and covariates, constant and repeated columns, missing values, and any size from 2."""
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([2, 3, 7, 16, 17, 33, 64, 70])), int(rng.choice([1, 3, 8, 9]))
    x = rng.standard_normal((n, p))
    x[:, 1::2] = np.round(x[:, 1::2] * rng.choice([0, 0.7, 3]))
    x[:, -1] = x[:, 0] * rng.choice([-1, 1])
    x[rng.random((n, p)) < rng.choice([0, 0, 0.3]) * (rng.random(p) < 0.5)] = np.nan
    time = rng.integers(0, rng.choice([1, 3, 20, 1000]), n).astype(float)
    return x, time, (rng.random(n) < rng.choice([0.1, 0.5, 1])).astype(int)


def check_tree(fit, x, time, event, min_leaf, side_time=None):
    copies = fit.sample(0).astype(float)
    for node, leaf, inside in twin.nodes(fit.forest.grown, 0, x):
        rows = inside & (copies > 0)
        data = time[rows], event[rows], copies[rows]
        observed = None if side_time is None else side_time[rows]
        best = twin.best_statistic(x[rows], *data, min_leaf, observed)
        if leaf:
            assert best is None
            continue
        right = twin.goes_right(fit.forest.grown, 0, node, x[rows])
        assert min(copies[rows][right].sum(), copies[rows][~right].sum()) >= min_leaf
        assert twin.logrank(*data, right, observed) == pytest.approx(best, rel=1e-5, abs=1e-8)
        assert fit.sets[0].built.found.statistic[node] == pytest.approx(best, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("seed", range(80))
def test_every_node_takes_the_best_split(seed):
    x, time, status = awkward(seed)
    settings = Settings.paper("naive", n_estimators=1, max_features=1.0, min_samples_leaf=1 + seed % 3)
    check_tree(
        grow(x, outcome(time, status), settings, seed), x, time, status == 1, settings.min_samples_leaf
    )


@pytest.mark.parametrize("p", [16, 17, 32, 33, 64, 65])
def test_every_column_is_read_however_long_a_row_is(p):
    rng = np.random.default_rng(p)
    x, time, status = rng.standard_normal((40, p)), rng.random(40), np.ones(40, int)
    x[:, -1] = time + 0.2 * x[:, -1]
    settings = Settings.paper("naive", n_estimators=1, max_features=1.0)
    check_tree(grow(x, outcome(time, status), settings, p), x, time, status == 1, 3)


@pytest.mark.parametrize("n_slots", [2, 20, 128])
@pytest.mark.parametrize("head_start", [0, 4])
def test_passing_over_cuts_changes_no_tree(n_slots, head_start):
    """With nothing imputed, `child_counts` changes only this: every cut is scored."""
    rng = np.random.default_rng(n_slots)
    x = np.round(rng.standard_normal((900, 12)), 2)
    time = np.floor(n_slots * rng.random(900) ** (1 + (x[:, 0] > 0.3)))
    x[rng.random(900) < 0.1, :2] = np.nan
    settings = Settings.paper("naive", n_estimators=30, max_features=7, head_start=head_start)
    status = rng.choice(3, 900, p=[0.3, 0.6, 0.1])
    quick, thorough = (
        grow(x, outcome(time, status), settings, 0, departures=Departures(child_counts=every)).sets[0].built
        for every in (False, True)
    )
    np.testing.assert_equal(quick, thorough)


@pytest.mark.parametrize("seed", range(40))
def test_bins_lose_nothing_when_values_are_few(seed):
    x, time, status = awkward(seed)
    x = np.round(5 * x)
    settings = Settings.paper("naive", n_estimators=1, max_features=1.0, max_exact_node=0)
    check_tree(grow(x, outcome(time, status), settings, seed), x, time, status == 1, 3)


@pytest.mark.parametrize("n", [15, 31, 32, 65, 129, 255, 513, 700, 1100])
def test_the_sort_handles_every_size(n):
    x, y = twin.cohort(n, n, 2, discrete=True)
    x, time, event = x.to_numpy(), y.time.to_numpy(), y.status.to_numpy() == 1
    settings = Settings.paper("naive", n_estimators=1, max_features=2, bootstrap=False, max_depth=1)
    fit = grow(x, outcome(time, event.astype(int)), settings, 0)
    best = twin.best_statistic(x, time, event, np.ones(n), 3)
    assert twin.logrank(time, event, np.ones(n), twin.goes_right(fit.forest.grown, 0, 0, x)) == pytest.approx(
        best, rel=1e-5
    )


@pytest.mark.parametrize("n", [3000, 19_000])
def test_a_binned_split_has_the_statistic_that_it_claims(n):
    x, y = twin.cohort(0, n, discrete=True)
    x, time, event = x.to_numpy(), y.time.to_numpy(), y.status.to_numpy() == 1
    fit = grow(
        x, outcome(time, event.astype(int)), Settings(1, 1.0, 15, 1.0, max_depth=1, prediction="hazard"), 0
    )
    claimed = fit.sets[0].built.found.statistic[0]
    assert twin.logrank(time, event, np.ones(n), twin.goes_right(fit.forest.grown, 0, 0, x)) == pytest.approx(
        claimed, rel=1e-3
    )
    assert claimed > 0.97 * max(
        twin.logrank(time, event, np.ones(n), x[:, 0] > c) for c in np.arange(0, 2, 0.1)
    )


@pytest.mark.parametrize("effect", [0.06, 1])
def test_a_huge_node_finds_a_step_whether_or_not_a_sample_shows_it(effect):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200_000, 8))
    time = rng.exponential(np.exp(-effect * (x[:, 5] > 0.5)))
    trees = (
        grow(
            x, outcome(time, np.ones(len(x), int)), Settings(10, 1.0, 15, max_depth=1, prediction="hazard"), 0
        )
        .sets[0]
        .built.trees
    )
    assert set(trees.column[::3] >> 1) == {5}
    np.testing.assert_allclose(trees.cut[::3], 0.5, atol=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_covariates_in_use_have_a_head_start(seed):
    x, y = twin.cohort(seed, 60, 10, discrete=True)
    x, time, event, used = x.to_numpy(), y.time.to_numpy(), y.status.to_numpy() == 1, np.zeros(10)
    settings = Settings(1, 1.0, 8, 1.0, head_start=3, prediction="hazard", max_exact_node=None)
    fit = grow(x, outcome(time, event.astype(int)), settings, 0)
    for node, leaf, rows in twin.nodes(fit.forest.grown, 0, x):
        if not leaf:
            best = [
                twin.best_statistic(x[rows][:, [j]], time[rows], event[rows], np.ones(rows.sum()), 8)
                for j in range(10)
            ]
            scores, column = np.array(best, float) + 3 * used, fit.sets[0].built.trees.column[node] >> 1
            assert scores[column] == pytest.approx(np.nanmax(scores), rel=1e-5)
            used[column] = 1


def test_of_equal_splits_the_lowest_cut_of_a_random_covariate_wins():
    """Subjects 3 to 5 leave before any event, so cuts among them tie; so do x and its mirror image."""
    time, status = np.array([2.0, 2, 2, 1, 1, 1, *[3] * 9]), np.repeat([1, 0], [3, 12])
    x = np.arange(15.0)[:, None] * [1, -1]
    trees = (
        grow(x, outcome(time, status), Settings.paper(n_estimators=2000, bootstrap=False, max_depth=1), 0)
        .sets[0]
        .built.trees
    )
    assert set(trees.cut[::3]) == {2.5, -5.5}
    assert np.mean(trees.column[::3] >> 1) == pytest.approx(0.5, abs=0.04)


def test_a_cut_is_midway_between_the_nodes_own_values():
    x, time = np.array([[0.0], [1], [2], [10], [11], [12]]), np.array([1.0, 1, 1, 2, 2, 2])
    fit = grow(x, outcome(time, np.ones(6, int)), Settings.paper(n_estimators=1, bootstrap=False), 0)
    assert fit.sets[0].built.trees.cut[0] == 6


@pytest.mark.parametrize("imputation", ["root", "node"])
@pytest.mark.parametrize("departs", [False, True])
def test_competing_events_stay_at_risk_except_in_the_published_child_counts(imputation, departs):
    x, y = twin.cohort(1, 60, discrete=True)
    x, time, status = x.to_numpy(), y.time.to_numpy(), y.status.to_numpy().clip(min=1)
    imputed = np.where(status == 2, time.max(), time)  # with nobody censored, the draw is certain
    status[time == time.max()] = 2
    settings = Settings.paper(imputation, n_estimators=1, max_features=1.0)
    fit = grow(x, outcome(time, status), settings, 0, departures=Departures(child_counts=departs))
    check_tree(fit, x, imputed, status == 1, 3, time if departs else None)
