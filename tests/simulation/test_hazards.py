"""The generator `hazards`: its truth against its own draws, closed forms and adaptive quadrature."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from subforest.core.errors import InputError
from subforest.simulation.generators import population
from subforest.simulation.generators.causes import GUMBEL, LOGISTIC, Cause, incidence
from subforest.simulation.generators.effects import EFFECTS
from subforest.simulation.generators.hazards import Factors, simulate, true_risk

HUGE = 100_000
SCENARIOS = [
    {},
    {"effects": "curved", "correlation": 0.6, "categorical": 0.5, "shared": 0, "censoring": "uniform"},
    {"effects": "steps", "timing": "fading", "shape": 1.5, "shared": -1, "censoring_effect": 1},
    {"effects": "products", "timing": "crossing", "missing": 0.3, "gaps": "mnar", "censored": 0.6},
    {"effects": "tree", "step": 0.5, "categorical": 1, "levels": 7, "end": 6, "censored": 0.2},
    {"effects": "worst", "shape": 0.5, "competing_shape": 3, "events": 0.05, "competing": 0.9},
    {"effects": "distance", "competing": 0, "timing": "fading", "strength": 2, "horizon": 3},
    {"effects": "wave", "shared": 1, "predictors": 10, "step": 1, "censoring_effect": -0.5, "events": 0.6},
]


def draw(seed=0, **scenario):
    return simulate(np.random.default_rng(seed), **scenario)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.get("effects", "linear"))
def test_a_huge_sample_has_the_true_risks_and_the_shares_asked_for(scenario):
    wanted = Factors.of(**scenario)
    X, y = draw(n=HUGE, **scenario | {"censored": 0})
    times = [0.7, wanted.horizon]
    truth = true_risk(X, times, **scenario)
    for time, risk in zip(times, truth.T, strict=True):
        had = ((y.status == 1) & (y.time <= time)).to_numpy()
        for tenth in np.array_split(np.argsort(risk), 10):
            assert abs((had - risk)[tenth].sum()) <= 4 * np.sqrt((risk * (1 - risk))[tenth].sum()) + 1
    assert truth[:, 1].mean() == pytest.approx(wanted.events, abs=0.005)
    assert np.mean((y.status == 2) & (y.time <= wanted.horizon)) == pytest.approx(wanted.competing, abs=0.007)

    _, seen = draw(n=HUGE, **scenario)
    lost = (seen.status == 0) & (seen.time < (wanted.end or np.inf))
    assert lost.mean() == pytest.approx(wanted.censored, abs=0.007)
    assert np.array_equal(seen.time, np.minimum(y.time, seen.censoring_time))
    assert np.array_equal(seen.status, np.where(y.time <= seen.censoring_time, y.status, 0))


def test_every_shape_of_effect_is_offered_and_tested():
    offered = set(get_args(Factors.model_fields["effects"].annotation))
    assert offered == set(EFFECTS) == {scenario.get("effects", "linear") for scenario in SCENARIOS}


def test_without_effects_the_risk_is_that_of_two_constant_hazards():
    scenario = {"strength": 0, "events": 0.2, "competing": 0.5}
    times = np.array([0, 1, 5, 40])
    risk = true_risk(draw(n=3, **scenario)[0], times, **scenario)
    assert risk == pytest.approx(np.tile(2 / 7 * (1 - 0.3 ** (times / 5)), (3, 1)), abs=1e-4)


@pytest.mark.parametrize("law", [GUMBEL, LOGISTIC])
def test_the_integral_agrees_with_adaptive_quadrature(law):
    rng = np.random.default_rng(1)
    scores, shapes = rng.normal(0, 4, (2, 25)), np.exp(rng.uniform(-2, 2.3, (2, 25)))
    found = incidence(Cause(law, scores[0], shapes[0]), Cause(GUMBEL, scores[1], shapes[1]), np.log(2))
    for risk, (a, b), (j, k) in zip(found, scores.T, shapes.T, strict=True):

        def density(v, a=a, b=b, j=j, k=k):
            u = np.exp(a + j * v)
            return j * u * (np.exp(-u) if law is GUMBEL else (1 + u) ** -2) * np.exp(-np.exp(b + k * v))

        exact = integrate.quad(density, -300, np.log(2), points=[-100, -30, -10, -3, -1], limit=200)[0]
        assert risk == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("timing", ["proportional", "fading", "crossing"])
def test_hazard_ratios_change_as_the_timing_says(timing):
    scenario = {"timing": timing, "competing": 0, "p": 2}
    X = pd.DataFrame({"x1": [0.0, 0.5], "x2": 0.0})
    hazard = np.diff(-np.log1p(-true_risk(X, [0.01, 0.011, 20, 20.1], **scenario)))
    early, _, late = np.log(hazard[1] / hazard[0])
    if timing == "proportional":
        assert [early, late] == pytest.approx([0.5, 0.5], abs=0.005)
    elif timing == "fading":
        assert 0 < late < early / 2
    else:
        assert early < 0 < late


@pytest.mark.parametrize("shared", [-1, -0.4, 0, 0.7, 1])
def test_shared_is_the_correlation_of_the_log_hazards(shared):
    scenario = Factors.of(shared=shared, strength=1.5, competing_strength=0.5)
    normal = np.random.default_rng(0).standard_normal((scenario.n_active, 20_000))
    event, other, _ = population.Population.of(scenario).subjects(normal)
    assert np.corrcoef(event.score, other.score)[0, 1] == pytest.approx(shared, abs=0.02)
    assert [event.score.std(), other.score.std()] == pytest.approx([1.5, 0.5], rel=0.03)


def test_covariates_are_correlated_and_categories_are_even_and_unordered():
    scenario = {"correlation": 0.6, "categorical": 0.3, "levels": 5, "competing": 0}
    X, _ = draw(n=20_000, **scenario)
    assert list(X.select_dtypes("category")) == ["x4", "x7", "x10"]
    assert X[["x1", "x2", "x3"]].cov().iloc[0].tolist() == pytest.approx([1, 0.6, 0.36], abs=0.03)
    assert X.x4.value_counts(normalize=True).tolist() == pytest.approx([0.2] * 5, abs=0.01)
    by_level = pd.Series(true_risk(X, [5], **scenario)[:, 0]).groupby(X.x4, observed=True).mean()
    assert np.ptp(by_level) > 0.1
    assert abs(stats.spearmanr(range(5), by_level).statistic) < 0.6


@pytest.mark.parametrize("gaps", ["mcar", "mar", "mnar"])
def test_gaps_follow_their_mechanism_and_change_nothing_else(gaps):
    scenario = {"n": 20_000, "categorical": 0.2}
    whole, outcome = draw(**scenario)
    X, y = draw(**scenario, missing=0.25, gaps=gaps)
    assert y.equals(outcome)
    assert X.isna().mean().tolist() == pytest.approx([0 if gaps == "mar" else 0.25] + [0.25] * 9, abs=0.012)
    pulls = [np.corrcoef(X.x2.isna(), whole[name])[0, 1] > 0.05 for name in ("x1", "x2")]
    assert pulls == [gaps == "mar", gaps == "mnar"]
    truth = true_risk(whole, [2], **scenario)
    assert np.array_equal(true_risk(X, [2], **scenario), truth)
    assert true_risk(X.iloc[::-3], [2], **scenario) == pytest.approx(truth[::-3])
    with pytest.raises(InputError, match="as `simulate` gave it"):
        true_risk(X.iloc[::-3].reset_index(drop=True), [2], **scenario)


def test_censoring_comes_sooner_with_the_score_only_if_asked():
    for effect in (0, 0.8):
        X, y = draw(n=20_000, p=2, censoring_effect=effect)
        assert np.polyfit(X.x1, np.log(y.censoring_time), 1)[0] == pytest.approx(-effect, abs=0.03)


def test_discrete_times_lie_on_the_steps_where_the_truth_jumps():
    X, y = draw(step=0.1, end=0.5, censored=0.1)
    assert set(y.time) == {0.1, 0.2, 0.3, 0.4, 0.5}
    before, at, after = true_risk(X, [0.29, 0.3, 0.39], step=0.1).T
    assert np.all(before < at) and np.array_equal(at, after)


def test_size_changes_neither_the_truth_nor_the_solving():
    X, _ = draw(n=50, p=2000, events=0.123)
    solved = population._solved.cache_info().misses
    wide = true_risk(X, [3], n=50, p=2000, events=0.123)
    assert np.array_equal(wide, true_risk(X.iloc[:, :10], [3], n=9000, missing=0.1, events=0.123))
    assert population._solved.cache_info().misses == solved
    population._solved.cache_clear()
    assert np.array_equal(wide, true_risk(X, [3], events=0.123))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"censoring_share": 0.2}, "is not an option"),
        ({"censored": 60}, "cannot be 60"),
        ({"events": 0.8}, "add up to 0.99"),
        ({"n": 10**6, "p": 1000}, "the limit is 100,000,000"),
        ({"predictors": 6}, "needs 12 covariates"),
        ({"step": 2}, "must be a multiple"),
        ({"step": 5, "censored": 0.5}, "only 40% of subjects"),
    ],
)
def test_an_impossible_scenario_is_refused(scenario, message):
    with pytest.raises(InputError, match=message):
        draw(**scenario)
