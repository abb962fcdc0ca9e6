"""The generator `hazards` with delayed entry, sampling, clusters, and dependent censoring."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from subforest import Cox
from subforest.core.errors import InputError
from subforest.simulation.generators.hazards import Factors, simulate, true_risk
from subforest.simulation.generators.population import Population

STAGGERED = {"censoring": "uniform"}


def draw(**scenario):
    return simulate(np.random.default_rng(0), **{"p": 2} | scenario)


@pytest.mark.parametrize(
    "scenario",
    [
        {"entry": 4, "frailty": 1.5, "end": 6},
        {"entry": 3, "step": 1, "timing": "fading", "missing": 0.2, "censoring_effect": 0.5},
        STAGGERED | {"trend": -2, "entry": 2},
        STAGGERED | {"drift": 2, "frailty": 0.7},
    ],
)
def test_those_who_enter_have_the_true_risks_and_the_censoring_asked_for(scenario):
    X, y = draw(n=60_000, **scenario, censored=0)
    risk = true_risk(X, [5], y.get("entry"), p=2, **scenario)[:, 0]
    had = ((y.status == 1) & (y.time <= 5)).to_numpy()
    for order in (risk, y.get("entry", risk), X.get("recruited", risk)):
        for fifth in np.array_split(np.argsort(np.asarray(order)), 5):
            assert abs((had - risk)[fifth].sum()) <= 4 * np.sqrt((risk * (1 - risk))[fifth].sum())
    everyone = draw(n=20_000, **scenario | {"entry": 0})[0]
    assert true_risk(everyone, [5], p=2, **scenario).mean() == pytest.approx(0.3, abs=0.007)
    _, seen = draw(n=60_000, **scenario)
    assert len(seen) == len(y) and (seen.time > seen.get("entry", 0)).all()
    lost = (seen.status == 0) & (seen.time < scenario.get("end", np.inf))
    assert lost.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("frailty", [0.1, 0.8, 2])
def test_the_truth_is_averaged_over_the_frailty_of_those_who_are_still_free_of_events(frailty):
    X = pd.DataFrame({"x1": [-2.0, 1.5], "x2": [0.5, -1.0]})
    event, other, _ = Population.of(Factors.of(p=2, frailty=frailty)).subjects(X.to_numpy().T)
    found = true_risk(X, [1, 7], [0, 2], p=2, frailty=frailty)
    for row, start in enumerate([0, 2]):
        own, either = np.exp(event.score[row]), np.exp(event.score[row]) + np.exp(other.score[row])

        def free(time, rate=either / 5):
            return integrate.quad(
                lambda z: np.exp(-rate * time * np.exp(frailty * z) - z**2 / 2), -9, 9, points=[-2, 0, 2]
            )[0]

        assert found[row, 1] == pytest.approx(own / either * (1 - free(7) / free(start)), abs=1e-6)
    assert found[0, 0] > found[1, 0] == 0  # the second enters after time 1


@pytest.mark.parametrize("sampling", ["case-cohort", "survey"])
def test_the_weights_restore_the_cohort_that_was_sampled(sampling):
    X, y = draw(n=40_000, sampling=sampling, sampled=0.1)
    whole_X, whole = draw(n=40_000)
    assert y.time.isin(whole.time).all() and np.mean(y.status == 1) > 1.4 * np.mean(whole.status == 1)
    assert set(y.weight.round(6)) == ({1, 10} if sampling == "case-cohort" else {2.5, 5, 10})
    for own, theirs in [
        (y.status == 1, whole.status == 1),
        (X.x1 > 0, whole_X.x1 > 0),
        (y.time > 2, whole.time > 2),
    ]:
        assert y.weight[own].sum() == pytest.approx(theirs.sum(), rel=0.06)


def test_a_nested_sample_has_every_case_and_samuelsens_weights():
    scenario = {"n": 3000, "events": 0.05, "entry": 2, "end": 5}
    whole, y = draw(**scenario)[1], draw(**scenario, sampling="nested", controls=3)[1]
    cases = whole.time[whole.status == 1].to_numpy()
    assert y.time[y.status == 1].tolist() == cases.tolist() and (y.weight[y.status == 1] == 1).all()

    def at_risk(rows):
        return (rows.entry.to_numpy()[:, None] < cases) & (cases <= rows.time.to_numpy()[:, None])

    controls = y[y.status != 1]
    never = np.prod(1 - at_risk(controls) * 3 / (at_risk(whole).sum(axis=0) - 1), axis=1)
    assert controls.weight.to_numpy() == pytest.approx(1 / (1 - never))
    assert 2.2 < len(controls) / len(cases) < 3.3  # some serve twice, or become cases


def test_a_cluster_shares_covariates_and_its_frailty():
    X, y = draw(n=20_000, cluster_size=2, cluster_correlation=0.3)
    assert y.cluster.tolist()[:5] == [0, 0, 1, 1, 2] and X.x2.std() == pytest.approx(1, abs=0.02)
    assert np.corrcoef(X.x2[::2], X.x2[1::2])[0, 1] == pytest.approx(0.3, abs=0.03)
    for frailty in (0, 1):
        log_time = np.log(draw(n=20_000, cluster_size=2, strength=0, censored=0, frailty=frailty)[1].time)
        expected = frailty**2 / (frailty**2 + np.pi**2 / 6)
        assert np.corrcoef(log_time[::2], log_time[1::2])[0, 1] == pytest.approx(expected, abs=0.03)


def test_late_recruits_are_followed_for_less_time_and_differ_as_asked():
    X, y = draw(n=20_000, trend=-0.8, drift=1.2, **STAGGERED)
    assert np.corrcoef(X.recruited, y.censoring_time)[0, 1] == pytest.approx(-1)
    assert stats.linregress(X.recruited, X.x1).slope == pytest.approx(1.2, abs=0.08)
    scenario = STAGGERED | {"p": 2, "trend": -0.8, "competing": 0}
    first, last = true_risk(pd.DataFrame({"x1": 0.0, "x2": 0.0, "recruited": [0, 1]}), [5], **scenario)[:, 0]
    assert np.log1p(-last) / np.log1p(-first) == pytest.approx(np.exp(-0.8))


def test_a_plain_scenario_draws_what_it_always_has_and_any_model_takes_it():
    X, y = draw(n=200, missing=0.1, censoring_effect=0.5, **STAGGERED)
    assert [X.x2.sum(), y.time.sum()] == pytest.approx([-22.2364560, 1090.068980], rel=1e-6)
    assert Cox(missing="indicator").fit(X, y).predict_cif(X, 1).shape == (200, 1)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"trend": 1}, "need staggered entry"),
        ({"entry": 7, "end": 6}, "is after"),
        ({"entry": 1e9}, "hardly anybody is free"),
        ({"cluster_size": 500}, "in one cluster"),
    ],
)
def test_an_impossible_design_is_refused(scenario, message):
    with pytest.raises(InputError, match=message):
        draw(**scenario)
