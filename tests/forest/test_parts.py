"""Parts of the default forest that move risks too little for a whole fit to show whether they work."""

import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest import RiskEnsemble, SubdistributionForest
from subforest.models.forest.grids import rounded_to_groups
from subforest.models.forest.growth import grow
from subforest.models.forest.intervals import HalfWidths
from subforest.models.forest.settings import Settings
from subforest.models.forest.stacked_ratios import StackedRatios
from subforest.stats.arcsine import as_angle
from subforest.stats.risk_table import RiskTable

X, Y = twin.cohort(0, 1000, 10)


@pytest.fixture(scope="module")
def periods():
    return grow(X.to_numpy(), outcome(Y.time, Y.status), Settings(1), 0).forest.periods


def test_every_tree_tries_a_rare_marker_which_does_not_shrink_the_leaves():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(2000) < 40, rng.standard_normal((2000, 60))])
    time = rng.exponential(np.where(x[:, 0], 0.1, 10))
    fit = grow(x, outcome(np.minimum(time, 5), 1 * (time < 5)), Settings(30), 0)
    trees = fit.sets[0].built.trees
    assert not np.any(trees.column[trees.node_start[:-1]] >> 1) and fit.rules.min_leaf > 50


def test_by_default_trees_keep_to_the_covariates_that_they_use():
    def used_per_tree(**settings):
        fit = grow(X.to_numpy(), outcome(Y.time, Y.status), Settings(40, **settings), 0)
        trees = fit.sets[0].built.trees
        columns = np.split(trees.column >> 1, trees.node_start[1:-1])
        return np.mean([len(set(own[own >= 0])) for own in columns])

    assert used_per_tree() < 0.8 * used_per_tree(head_start=0)


def test_someone_censored_early_in_a_group_of_times_is_not_at_risk_in_it():
    status = np.array([1, 1, 1, 1, 0, 1, 1, 0, 1, 1])
    table = rounded_to_groups(RiskTable.of(outcome(np.arange(1.0, 11), status)), 2)
    assert table.row[[4, 7]].tolist() == [0, 0] and table.row[[6, 8, 9]].all() and table.times[1] > 8


def test_terms_are_the_shrunken_ratios_of_observed_to_expected_events(periods):
    def shrunk(observed, expected, prior):
        prior = prior**2 / (prior + observed / 4)
        return (observed + prior) / (expected + prior)

    tables = periods.table[..., None] * np.random.default_rng(0).lognormal(0, 1, (*periods.table.shape, 5))
    observed, expected = periods.events(tables)
    whole = shrunk(observed.sum(axis=0), expected.sum(axis=0), 0.6 / 20)
    by_group = shrunk(observed, expected * whole, 0.1 / 20 + 0.4 / 20**2 / (expected * whole))
    departures = np.ascontiguousarray((tables - periods.table[..., None]).reshape(-1, 5).T, np.float32)
    terms = StackedRatios.unfitted(periods, [20], [0, 0]).terms(periods, [departures])[0]
    np.testing.assert_allclose(np.exp(terms.swapaxes(0, 1)), [*by_group, whole], rtol=1e-4)


@pytest.mark.parametrize(("slope", "weight"), [(2, 2), (-1, 0.1)])
def test_stacking_finds_the_slope_and_keeps_the_number_of_events(periods, slope, weight):
    """Trees that rank the wrong way keep the least weight."""
    (n_groups, n_causes), rng = periods.rate.shape, np.random.default_rng(0)
    terms = np.zeros((1, n_causes, n_groups + 1, 3000))
    terms[0, :, -1] = rng.normal(0, 0.3, 3000)
    expected = np.full((n_groups, n_causes, 3000), 0.1)
    observed = expected * np.exp(slope * terms[0, :, -1])
    stacked = StackedRatios.unfitted(periods, [20], [0, 0]).fitted(terms, observed, expected)
    np.testing.assert_allclose(stacked.weights[:, 0, 0], weight, rtol=0.05)
    np.testing.assert_allclose(stacked.ratios(terms)[0].mean(axis=2), 1, atol=0.01)


def test_an_extreme_ratio_is_not_shrunk_with_the_others(periods):
    terms = np.zeros((1, 2, len(periods.rate) + 1, 2))
    terms[0, :, -1] = np.log([1.5, 100])
    stacked = StackedRatios.unfitted(periods, [20], [0, 0])
    ratios = stacked._replace(weights=stacked.weights / 2).ratios(terms)[0]
    np.testing.assert_allclose(ratios[0, 0], [1.5**0.5, 100], rtol=0.01)


def test_a_model_that_agrees_with_the_ensemble_gets_its_intervals():
    order = np.random.default_rng(0).permutation(len(X))
    ensemble = RiskEnsemble(random_state=0).fit(X.iloc[order], Y.iloc[order])
    forest = SubdistributionForest(1).fit(X, Y)
    widths = HalfWidths.measure(ensemble._risks, forest.schema_, *forest._kept())
    times = widths.times[2:4]
    ours = as_angle(widths.limits(ensemble.predict_cif(X, times), times, 0))
    theirs = as_angle(ensemble.predict_interval(X, times))
    assert np.diff(ours).mean() == pytest.approx(np.diff(theirs).mean(), rel=0.15)


def test_half_widths_are_interpolated_in_time_and_in_risk():
    risks, half_widths = np.tile(as_angle(np.array([0.2, 0.6])), (1, 2, 1)), [[[0.01, 0.02], [0.03, 0.1]]]
    widths = HalfWidths(np.array([1.0, 3]), risks, np.array(half_widths))
    limits = widths.limits(np.array([[0.2], [0.6]]), np.array([2.0]), 0)
    np.testing.assert_allclose(np.diff(as_angle(limits)).ravel() / 2, [0.02, 0.06])
