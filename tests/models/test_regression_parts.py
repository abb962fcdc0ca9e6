"""Single steps of a regression's fit and of its file, each against a closed form or a plain twin."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from subforest import CauseSpecificCox, Cox, FineGray
from subforest.models.regression import smoothing
from subforest.models.regression.missing_values import averaged
from subforest.models.regression.recoding import _minimax
from subforest.stats.regression.collinearity import high_leverage
from subforest.stats.regression.pooled_hazards import PooledHazards
from subforest.stats.rubin import pooled_chi_squares, wald_test

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def cohort(n, seed=0, p=2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    times = rng.exponential([np.full(n, 8), 6 * np.exp(-0.7 * X.x0), 10 * np.exp(0.7 * X.x1)])
    return X, pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0)})


def stored(model):
    return pickle.loads(pickle.dumps(model))


def test_an_outlier_that_a_greater_one_hides_is_found():
    X = cohort(200)[0].to_numpy(copy=True)
    assert not high_leverage(X).any()
    X[:2, 0] = 10000, 100
    assert np.flatnonzero(high_leverage(X)).tolist() == [0, 1]


def test_an_outlier_s_value_does_not_return_through_those_who_were_imputed_with_it():
    X, y = cohort(100)
    X["lab"] = (X.x0 + X.x1 / 10).mask((X.index % 2 == 1) & (X.x0 > 0))
    X.loc[X.lab.idxmax(), "lab"] = 5000
    assert stored(Cox(missing="impute").fit(X, y))._design.covariance.max() < 5


def test_outliers_without_events_do_not_make_a_finite_estimate_look_infinite():
    X, y = cohort(100)
    far = y.index[y.status == 0][:8]
    without = Cox().fit(X.drop(far), y.drop(far))
    X.loc[far, "x0"] = -99999 * np.sign(without.coef_[0])
    np.testing.assert_allclose(Cox().fit(X, y).coef_, without.coef_, atol=1e-5)


def test_a_term_that_differs_from_another_in_one_patient_is_withheld():
    X, y = cohort(200)
    X.loc[y.query("status == 1").time.idxmax(), "x0"] = 4.3
    assert np.isnan(stored(Cox(formula="x0 + pmin(x0, 4)", penalty=0.1).fit(X, y)).coef_).tolist() == [
        False,
        True,
    ]


def test_a_withheld_term_s_mean_stays_empty_when_an_outlier_is_left_out():
    X, y = cohort(200)
    X.loc[0, "x0"], X["dose"] = 5000, np.where(X.index == 1, 73.9, 0)
    assert stored(Cox().fit(X, y))._design.means[2] == 0


def test_a_stored_polynomial_does_not_hold_the_exact_moments():
    design = stored(Cox(formula="poly(x0, 2)").fit(*cohort(200)))._design
    assert not re.search(r"[1-9]\d\d", " ".join(design.expressions()))


def test_reweighting_comes_near_the_least_maximum():
    x = np.linspace(0, 1, 200)
    basis, curve, ones = np.column_stack([x, x**0]), x**8, np.ones((200, 1))
    sides = np.block([[basis, -ones], [-basis, -ones]])
    least = optimize.linprog([0, 0, 1], sides, np.append(curve, -curve), bounds=(None, None)).fun
    found = _minimax(basis, curve[:, None], np.ones((1, 1)), ones)
    assert np.abs(curve - basis @ found[:, 0]).max() < 1.15 * least


@pytest.mark.parametrize("seed", range(4))
def test_a_small_cohort_s_stored_risks_are_kept(seed):
    X, y = cohort(50, seed, 4)
    model = CauseSpecificCox(horizon=[1, 4]).fit(X, y)
    np.testing.assert_allclose(
        stored(model).predict_causes(X, [1, 4]), model.predict_causes(X, [1, 4]), atol=0.002
    )


@pytest.mark.parametrize(("n", "seed"), [(150, 3), (300, 0), (300, 1), (600, 0)])
def test_keeping_the_risks_at_a_horizon_spoils_no_earlier_ones(n, seed, monkeypatch):
    """Before the horizon, errors are about those of pooling alone, which no file can avoid."""
    X, y = cohort(n, seed)
    model, times = CauseSpecificCox(horizon=6).fit(X, y), np.linspace(0, 6, 50)
    exact = model.predict_causes(X, times)
    errors = np.abs(stored(model).predict_causes(X, times) - exact)
    monkeypatch.setattr(PooledHazards, "matched", lambda self, *_: self)
    unavoidable = np.abs(stored(model).predict_causes(X, times) - exact)
    assert errors[:, -1].max() < 0.002 < unavoidable[:, -1].max()
    assert errors.mean() < unavoidable.mean() and errors.max() < 1.25 * unavoidable.max()


def test_in_whole_years_a_rarer_cause_steps_with_the_common_one():
    X, y = cohort(800)
    y = y.assign(time=np.ceil(y.time), status=y.status.mask((y.status == 2) & (y.index % 12 > 0), 0))
    risks = stored(CauseSpecificCox(horizon=3).fit(X / 100, y)).predict_cif(X[:1] * 0, [1, 1.5, 1.9, 2], 2)[0]
    assert risks[0] == risks[1] == risks[2] < risks[3]


def test_chi_squares_are_pooled_by_d2():
    """The roots 2, 3 and 4 give r = 4/3, F = (29/3 - 2r) / (1 + r) = 3, and 2 (1 + 1/r)^2 for the df."""
    found = pooled_chi_squares(np.array([[4.0], [9], [16]]), np.ones(1))
    np.testing.assert_allclose(np.ravel(found), [3, stats.f.sf(3, 1, 6.125)])


def test_a_risk_is_averaged_over_the_competing_cause_s_missing_term_too():
    def risk(matrix):
        return np.exp(matrix.sum(axis=1) / 2) / 100

    design = replace(Cox().fit(*cohort(50))._design, means=np.zeros(2), covariance=np.eye(2))
    found = averaged(risk, design, np.full((1, 2), np.nan), np.eye(2))
    assert found.item() == pytest.approx(np.exp(0.25) / 100, 1e-3)  # the mean of a log-normal


def test_under_a_penalty_proportional_hazards_are_not_rejected_for_want_of_events():
    X, y = cohort(100, p=60)
    tests = Cox(penalty=20).fit(X, y).proportional_hazards()
    assert tests.p_value.iloc[-1] > 0.05


def test_several_coefficients_are_tested_by_d1():
    """With r = 1/2 and t = 8, F = 9 / (2 (1 + r)) = 3 has 4 + (t - 4) (1 + (1 - 2/t) / r)^2 = 29 df."""
    found = wald_test(np.array([3.0, 0]), 1.5 * np.eye(2), 0.5 * np.eye(2), 5)
    np.testing.assert_allclose(found, [6, stats.f.sf(3, 2, 29)])


def test_baselines_and_tests_of_proportional_hazards_are_pooled_over_each_imputed_set_s_own_fit():
    X, y = cohort(200)
    incomplete = X.assign(x0=X.x0.mask(X.index % 3 == 0))
    pooled = Cox(missing="impute", imputations=3).fit(incomplete, y)
    fits = [Cox().fit(X.assign(x0=X.x0.to_numpy()[rows]), y) for rows in pooled._donors["x0"]]
    log_hazards = np.log(-np.log1p([-fit.predict_cif(X, 3) for fit in (pooled, *fits)]))
    np.testing.assert_allclose(log_hazards[0], log_hazards[1:].mean(axis=0))
    each = np.array([fit.proportional_hazards().chi_square for fit in fits])
    expected = pooled_chi_squares(each, np.array([1, 1, 2]))[1]
    np.testing.assert_allclose(pooled.proportional_hazards().p_value, expected)


def test_under_a_penalty_fine_gray_s_errors_come_from_the_model():
    X, y = cohort(100)
    y = y.assign(status=y.status % 2)  # without competing events or ties, the two likelihoods are one
    np.testing.assert_allclose(*(kind(penalty=1).fit(X, y).se_ for kind in (FineGray, Cox)))


def test_a_penalty_shrinks_the_linear_terms_of_a_smooth_model():
    X, y = cohort(300)
    X["x0"] = 1 * (X.x0 > 0)
    smooth, linear = (CauseSpecificCox(smooth=how, penalty=100).fit(X, y) for how in (True, False))
    assert "s(x1)[2]" in smooth.terms_ and smooth.coef_[0] == pytest.approx(linear.coef_[0], 0.05)


def test_smoothing_discounts_the_curvature_that_other_terms_explain(monkeypatch):
    """The score test that it starts from is then about the likelihood ratio test of the spline."""
    X, y = cohort(1000)
    X = pd.DataFrame({"x": X.x1 + np.sign(X.x0) / 2, "z": 1 * (X.x0 > 0)}).eval("far = 1 * (abs(x) > 1)")
    tests, variances = [], smoothing._variances

    def recording(information, score, widths):
        tests.append(score @ np.linalg.solve(information, score))
        return variances(information, score, widths)

    monkeypatch.setattr(smoothing, "_variances", recording)
    spline = CauseSpecificCox(smooth=True).fit(X, y)._design.expressions()[0].removesuffix("[1]")
    curved, straight = (Cox(formula=f"{x} + z + far").fit(X, y).loglik_ for x in (spline, "x"))
    assert tests[0] == pytest.approx(2 * (curved - straight), 0.05)


@pytest.mark.parametrize("seed", range(8))
def test_a_stored_interval_is_kept_for_a_patient_who_has_the_event_before_any_competing_one(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.exponential(size=(400, 2)), columns=["a", "b"])
    waits = rng.exponential([np.full(400, 8), 60 * np.exp(-X.a - X.b), 60 * np.exp(-X.a)])
    times = waits + np.array([[1], [0], [1.5]])
    model = CauseSpecificCox(horizon=5).fit(X, np.column_stack([times.min(axis=0), times.argmin(axis=0)]))
    np.testing.assert_allclose(stored(model).predict_interval(X, 5), model.predict_interval(X, 5), atol=0.01)
