"""The fast estimators against their definitions written out naively, on small cohorts full of ties."""

import numpy as np
import pytest

from outcomes import outcome
from subforest import FineGray, validate
from subforest.stats.censoring import Censoring
from subforest.stats.censoring_choice import Covariates
from subforest.stats.followup import FollowUp
from subforest.stats.scores import mean_brier
from subforest.stats.sorted_risks import Ranking
from subforest.validation import neighbour_curve


def incidence(time, status, horizon):
    free, risk = 1.0, 0.0
    for t in np.unique(time[time <= horizon]):
        risk += free * np.sum((time == t) & (status == 1)) / np.sum(time >= t)
        free *= 1 - np.sum((time == t) & (status > 0)) / np.sum(time >= t)
    return risk


def uncensored(time, status, through):
    """G over the censorings at the times `through`."""
    factors = (
        1 - np.sum((time == t) & (status == 0)) / np.sum((time > t) | ((time == t) & (status == 0)))
        for t in np.unique(time[through & (status == 0)])
    )
    return np.prod(list(factors))


def naive_measures(time, status, risk, close, horizon):
    time = time + 0.01 * ((time == horizon) & (status == 0))
    case, competing = (status == 1) & (time <= horizon), (status == 2) & (time <= horizon)
    before = np.array([uncensored(time, status, time < t) for t in time])
    after = np.array([uncensored(time, status, time <= t) for t in time])
    weight = np.where(time > horizon, 1 / uncensored(time, status, time <= horizon), (status > 0) / before)
    score = (np.sign(risk[:, None] - risk) + 1) / 2
    ti, tj = time[:, None], time[None, :]
    later = (tj > ti) | ((tj == ti) & (status == 0))
    pair_weights = {
        "c_wolbers": later | competing,
        "c_wolbers_admin": np.where(competing, close >= ti, later),
        "c_ipcw": np.where(later, 1 / np.maximum(after, 1e-9)[:, None], competing / before) / before[:, None],
        "auc": np.outer(weight, weight * ~case),
    }
    found = {name: np.sum((w * score)[case]) / np.sum(w[case]) for name, w in pair_weights.items()}
    return found | {
        "brier": np.mean(weight * (case - risk) ** 2),
        "observed": incidence(time, status, horizon),
    }


@pytest.mark.parametrize("seed", range(12))
def test_scores_and_pseudo_values(simulate, seed):
    d = simulate(40, seed, tied=seed % 3 > 0, rate=0.15)
    time, risk, close = d.time.to_numpy(), d.good.to_numpy(), d.close.to_numpy()
    horizon = time.max() if seed % 2 else 3.0
    result = validate(time, d.status, risk, horizon, close, bootstrap=0)
    for approach, status in ("accounting", d.status.to_numpy()), ("ignoring", d.status.to_numpy() % 2):
        found = result.measures.query("approach == @approach").set_index("measure").estimate.to_dict()
        if approach == "ignoring":
            found["c_wolbers"] = found["c_wolbers_admin"] = found["c_harrell"]
        with np.errstate(all="ignore"):
            expected = naive_measures(time, status, risk, close, horizon)
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-12, nan_ok=True)
        assert mean_brier(outcome(time, status), risk[:, None], np.array([horizon]), Covariates.of(None, 40))[
            0
        ] == pytest.approx(expected["brier"])
        assert Censoring(FollowUp.at(outcome(time, status), horizon)).weights.sum() == pytest.approx(40)
        without = [incidence(np.delete(time, i), np.delete(status, i), horizon) for i in range(40)]
        pseudo = 40 * expected["observed"] - 39 * np.array(without)
        np.testing.assert_allclose(result.pseudo_values()[horizon, approach], pseudo, atol=1e-12)


@pytest.mark.parametrize("radius", [0, 1, 7, 100])
def test_curve(radius):
    rng = np.random.default_rng(radius)
    risk, y = np.sort(rng.random(60).round(1)), rng.normal(size=60)
    ranking = Ranking(risk)
    curve = neighbour_curve.smooth(ranking.sizes, ranking.sums(y)[None], radius)[0]
    for value, found in zip(ranking.values, curve, strict=True):
        k = np.sum(risk <= value)
        inside = (risk >= risk[max(k - radius, 1) - 1]) & (risk < np.append(risk, 2)[min(k + radius, 60)])
        assert found == pytest.approx(y[inside].mean())


def test_bootstrap_is_the_curve_of_the_resampled_rows():
    risk, y = np.random.default_rng(0).random((2, 80))
    for values in risk, risk.round(1):
        subjects, rng = outcome(np.ones(80), np.zeros(80)), np.random.default_rng(5)
        found = neighbour_curve.resampled_errors([Ranking(values)], [9], y[None], subjects, 1, rng)
        drawn = np.random.default_rng(5).integers(80, size=80)
        again = Ranking(values[drawn])
        errors = np.abs(
            neighbour_curve.smooth(again.sizes, again.sums(y[drawn])[None], 9)[0][again.rank] - again.risk
        )
        np.testing.assert_allclose(found.ravel(), [errors.mean(), *np.quantile(errors, [0.5, 0.9, 1])])


@pytest.mark.parametrize("seed", range(3))
def test_fine_gray_maximises_its_likelihood(simulate, seed):
    d = simulate(80, seed, tied=True)
    time, status, X = d.time.to_numpy(), d.status.to_numpy(), d[["x", "poor"]].to_numpy()
    steps = {t: 1 - np.sum((time == t) & (status == 0)) / np.sum(time >= t) for t in np.unique(time)}
    before = np.array([np.prod([step for u, step in steps.items() if u < t]) for t in time])

    def loglik(coef):
        weights = np.where(time >= time[:, None], 1, (status == 2) * before[:, None] / before)
        return np.sum((X @ coef - np.log(weights @ np.exp(X @ coef)))[status == 1])

    fit = FineGray().fit(X, d[["time", "status"]])
    assert fit.loglik_ == pytest.approx(loglik(fit.coef_), abs=1e-10)
    slopes = [(loglik(fit.coef_ + h) - loglik(fit.coef_ - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    assert slopes == pytest.approx([0, 0], abs=1e-6)
