import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, InputError, load
from subforest.stats.piecewise.risks import risk_gradient
from subforest.stats.regression.hazard import pooled_ends
from subforest.stats.regression.product_limit import Baselines

DATA = Path(__file__).parent / "data"
COHORT = pd.read_csv(DATA / "three_causes.csv")
FROM_R = json.loads((DATA / "cause_specific_expected.json").read_text())
X, TIMES = COHORT[["x", "z", "group"]], FROM_R["times"]


def outcome(column="exact", n_causes=3):
    return pd.DataFrame({"time": COHORT[column], "status": COHORT.status.clip(upper=n_causes)})


@pytest.mark.parametrize("n_causes", [2, 3])
@pytest.mark.parametrize("column", ["exact", "tied"])
def test_it_matches_riskregression(column, n_causes, tmp_path):
    model, expected = CauseSpecificCox().fit(X, outcome(column, n_causes)), FROM_R[f"{column} {n_causes}"]
    model.save(tmp_path / "model.npz", exact=True)
    model = load(tmp_path / "model.npz")
    for name in ("coef", "se"):
        ours = [model.summary(str(cause))[name] for cause in model.causes_]
        np.testing.assert_allclose(ours, expected[name], rtol=0, atol=1e-6)
    risks = np.transpose(expected["risks"], (1, 2, 0))
    np.testing.assert_allclose(model.predict_causes(X[:8], TIMES), risks, rtol=0, atol=1e-6)
    # R's errors are a sandwich, and ours come from the model, so they agree only as two estimates do.
    ours, limits = model.predict_interval(X[:8], TIMES), np.transpose(expected["limits"], (1, 2, 0))
    assert np.all(np.abs(ours - limits) < 0.1 * np.diff(limits))


def test_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        x = rng.standard_normal((400, 2))
        rates = 0.2 * np.exp(x * [0.7, -0.5])
        latent = np.column_stack([rng.uniform(0, 8, 400), rng.exponential(1 / rates)])
        model = CauseSpecificCox().fit(x, np.column_stack([latent.min(axis=1), latent.argmin(axis=1)]))
        truth = rates[:, 0] / rates.sum(axis=1) * -np.expm1(-3 * rates.sum(axis=1))
        lower, upper = model.predict_interval(x, 3)[:, 0].T
        covered.append((lower < truth) & (truth < upper))
    assert 0.93 < np.mean(covered) < 0.97


def test_risks_never_fall_nor_sum_past_one_where_jumps_do():
    model = CauseSpecificCox().fit(X, outcome("tied"))
    risks = model._risks(np.array([[x, 1, 2] for x in (-900, -9, 0, 4, 9, 900)], float), np.arange(28.0))
    assert np.diff(risks, axis=1).min() >= 0
    assert risks.sum(axis=2).max() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("n_times", [3, 2000, 50_000])
def test_runs_of_jumps_give_what_single_jumps_do(n_times):
    rng = np.random.default_rng(n_times)
    jumps = rng.exponential(2 / n_times, (n_times, 3)) * (rng.random((n_times, 3)) < [0.6, 0.3, 0.01])
    jumps[n_times // 2] += 0.01
    relative, times = np.exp(2 * rng.standard_normal((40, 3))), np.array([n_times - 1, -1, n_times // 3])
    baselines = Baselines.of([(np.arange(n_times), np.cumsum(own)) for own in jumps.T])
    steps = relative[:, None] * jumps
    steps /= np.maximum(steps.sum(axis=2, keepdims=True), 1)
    free = np.cumprod(np.column_stack([np.ones(40), 1 - steps.sum(axis=2)]), axis=1)[:, :-1]
    naive = np.cumsum(free[..., None] * steps, axis=1)[:, times] * (times >= 0)[:, None]
    np.testing.assert_allclose(baselines.risks(relative, times), naive, rtol=0, atol=1e-7)
    crowd = baselines.risks(np.tile(relative, (300, 1)), times)
    assert np.array_equal(crowd[-40:], [baselines.risks(one[None], times)[0] for one in relative])


def test_sensitivity_is_the_derivative():
    hazards = np.random.default_rng(1).exponential(0.3, (3, 4, 5))
    risk, slopes = risk_gradient(hazards)
    for place in np.ndindex(3, 4):
        moved = hazards.copy()
        moved[place] *= 1 + 1e-7
        np.testing.assert_allclose((risk_gradient(moved)[0] - risk) / 1e-7, slopes[place], atol=1e-6)


@pytest.mark.parametrize("events", [[3], [1] * 25, [1, 1, 30, 1, 1, 12, 2], [1] * 1000])
def test_stored_means_pool_at_least_ten_events(events):
    sizes = np.diff(np.cumsum(events)[pooled_ends(np.array(events))], prepend=0)
    assert sizes.sum() == sum(events) and sizes.min() >= min(10, sum(events)) and len(sizes) <= 32


def test_gaps_and_a_cause_without_events():
    gappy, y = X.assign(x=X.x.mask(X.index % 7 == 0)), outcome(n_causes=2)
    y.attrs["causes"] = ["relapse", "death", "never seen"]
    with pytest.raises(InputError, match="missing"):
        CauseSpecificCox().fit(gappy, y)
    model = CauseSpecificCox(missing="indicator", penalty=1).fit(gappy, y)
    risks, limits = model.predict_causes(gappy, [0, 9]), model.predict_interval(gappy, [0, 9])
    assert "x missing" in model.terms_ and not risks[..., 2].any() and not limits[:, 0].any()
    assert np.all((limits[:, 1, 0] < risks[:, 1, 0]) & (risks[:, 1, 0] < limits[:, 1, 1]))
    assert model._limits(np.empty((0, 3)), np.array([1.0])).shape == (0, 1, 2)


def curved_cohort(n=2500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"age": rng.normal(60, 10, n), "acr": rng.lognormal(3, 1, n), "sex": rng.integers(2, size=n)}
    )
    rates = 0.1 * np.exp(np.column_stack([np.cos(X.age / 6 - 10) + 0.5 * X.sex, 0.05 * (X.age - 60)]))
    latent = np.column_stack([rng.uniform(0, 15, n), rng.exponential(1 / rates)])
    truth = rates / rates.sum(axis=1, keepdims=True) * -np.expm1(-4 * rates.sum(axis=1, keepdims=True))
    return X, np.column_stack([latent.min(axis=1), latent.argmin(axis=1)]), truth


def test_smooth_terms_bend_only_where_the_effect_does(tmp_path):
    X, y, truth = curved_cohort()
    model = CauseSpecificCox(smooth=True).fit(X, y)
    model.save(tmp_path / "model.npz")
    model.save_equation(tmp_path / "model.toml")
    for each in (model, load(tmp_path / "model.npz"), load(tmp_path / "model.toml")):
        assert np.abs(each.predict_causes(X, 4)[:, 0] - truth).mean() < 0.015
    assert np.abs(CauseSpecificCox().fit(X, y).predict_causes(X, 4)[:, 0] - truth).mean() > 0.04
    assert model.summary().loc["sex", "coef"] == pytest.approx(0.5, abs=0.15)
    assert (model.wald_tests().p_value[:2] < 0.01).tolist() == [True, False]
    lower, upper = model.predict_interval(X, 4)[:, 0].T
    assert np.mean((lower < truth[:, 0]) & (truth[:, 0] < upper)) > 0.85
    # The competing hazard is linear in age, so its bends are far surer than a free spline's.
    free = CauseSpecificCox(formula="rcs(age, 6) + acr + sex").fit(X, y)
    assert np.all(model.summary(2).se.to_numpy()[1:5] < free.summary(2).se.to_numpy()[1:5] / 2)


@pytest.mark.parametrize("missing", ["indicator", "impute"])
def test_smooth_terms_take_gaps_formulas_and_few_rows(missing):
    X, y, _ = curved_cohort(300)
    X = X.assign(acr=X.acr.mask(X.index % 5 == 0))
    model = CauseSpecificCox(formula="acr + log(age) + sex", smooth=True, missing=missing, imputations=2).fit(
        X, y
    )
    assert {"s(acr)[2]", "log(age)", "sex"} <= set(model.terms_) and model.details()
    assert np.isfinite(model.predict_interval(X, 4)).all()
    assert (
        CauseSpecificCox(smooth=True, missing="indicator", penalty=1).fit(X[:15], y[:15]).terms_[0] == "age"
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_smooth_term_bends_among_the_few_who_are_off_a_heap(sign):
    rng = np.random.default_rng(0)
    dose = rng.lognormal(2, 1.2, 4000) * (rng.random(4000) < 0.15)
    X, rate = pd.DataFrame({"dose": sign * dose}), 0.05 * np.sqrt(1 + dose)
    y, truth = np.column_stack([rng.exponential(1 / rate), np.ones(4000)]), -np.expm1(-4 * rate)
    smooth, line = (CauseSpecificCox(smooth=how).fit(X, y).predict_cif(X, 4)[:, 0] for how in (True, False))
    assert np.mean((smooth - truth) ** 2) < np.mean((line - truth) ** 2) / 10
