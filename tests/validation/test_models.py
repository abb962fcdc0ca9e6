"""Fine-Gray and Cox as estimators, and the KFRE. Their numbers are checked in test_against_r.py."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from outcomes import follow_up
from subforest import Cox, FineGray, InputError, kfre


@pytest.fixture
def d(simulate):
    return simulate(500)


def test_columns_go_by_name_and_text_becomes_terms(d):
    fit = FineGray().fit(d[["x", "sex"]], follow_up(d))
    by_hand = FineGray().fit(np.column_stack([d.x, d.sex == "male"]), follow_up(d))
    assert fit.summary().index.tolist() == ["x", "sex=male"]
    np.testing.assert_allclose(fit.summary(), by_hand.summary())
    risks = fit.predict_cif(d[["x", "sex"]], [2, 5])
    stored = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(stored.predict_cif(d[d.columns[::-1]], [2, 5]), risks, atol=0.002)
    with pytest.raises(InputError, match="'sex'"):
        fit.predict_cif(d[["x"]], 5)


def test_curves_are_probabilities_that_never_fall(d):
    fit = FineGray().fit(d[["x"]] * 1e-4 + 2000, follow_up(d))
    risks = fit.predict_cif(np.array([[1000], [2000], [3000]]), np.linspace(0, d.time.max(), 50))
    assert (np.diff(risks) >= 0).all() and risks.min() == 0 and risks.max() <= 1 and 0.2 < risks[1, -1] < 0.6
    with pytest.raises(InputError, match="past the last follow-up"):
        fit.predict_cif([[2000]], 100)


def test_cox_overstates_the_risk_that_fine_gray_gets_right(simulate):
    d = simulate(20_000)
    hazard = 0.08 * np.exp(0.8 * d.x)
    means = [model().fit(d[["x"]], follow_up(d)).predict_cif(d, 5).mean() for model in (FineGray, Cox)]
    actual, net = (-hazard / (hazard + 0.1) * np.expm1(-5 * (hazard + 0.1))).mean(), d.good.mean()
    assert means == pytest.approx([actual, net], abs=0.01)


def test_missing_values_and_unseen_categories(d):
    X = d[["x", "sex"]].assign(x=d.x.where(d.index % 5 > 0))
    with pytest.raises(InputError, match=r"'x' must be complete.* 0, 5, 10"):
        FineGray().fit(X, follow_up(d))
    fit = FineGray(missing="indicator").fit(X, follow_up(d))
    assert fit.terms_ == ["x", "sex=male", "x missing"]
    with pytest.warns(UserWarning, match="'sex' has 1 value"):
        risks = fit.predict_cif(X[1:4].assign(x=0.0, sex=["female", "other", "male"]), 5)[:, 0]
    female, other, male = np.log(-np.log1p(-risks))
    assert (other - female) / (male - female) == pytest.approx(np.mean(d.sex == "male"))


@pytest.mark.parametrize("column", ["1.0", "2 * x", "(status != 1) & (x > 1)"])
def test_no_finite_estimate_is_named(d, column):
    X = d[["x", "poor"]].assign(odd=d.eval(column))
    with pytest.warns(UserWarning, match="no estimate for 'odd'|'odd' has no finite coefficient"):
        assert np.isfinite(FineGray().fit(X, follow_up(d)).coef_).tolist() == [True, True, False]
    assert np.isfinite(FineGray(penalty=1).fit(X, follow_up(d)).predict_cif(X, 5)).all()


def test_a_penalised_level_without_events_is_not_certain(d):
    X = d[["x"]].assign(spared=(d.status != 1) & (d.index < 20))
    fine_gray, cox = (
        kind(penalty=1).fit(X, follow_up(d)).summary().loc["spared"] for kind in (FineGray, Cox)
    )
    assert fine_gray.se == pytest.approx(cox.se, rel=0.5) and fine_gray.p_value > 0.05


def test_no_events_is_refused(d):
    with pytest.raises(InputError, match="Nobody has the event"):
        FineGray().fit(d[["x"]], follow_up(d).assign(status=2))


def test_cross_validation(d):
    assert 0.02 < cross_val_score(FineGray(), d[["x"]], d[["time", "status"]], cv=3).mean() < 0.3


def test_kfre_at_its_centre_gives_its_baselines():
    centre = {"age": 70.36, "male": [0, 1], "egfr": 36.11, "acr": np.exp(5.137), "acr_unit": "mg/g"}
    for region, survival in ("north-america", [0.9750, 0.9240]), ("non-north-america", [0.9832, 0.9365]):
        expected = 1 - np.array(survival) ** np.exp(0.2467 * np.array([[-0.5642], [0.4358]]))
        np.testing.assert_allclose(kfre(**centre, years=[2, 5], region=region), expected)


PATIENT = {"age": 74, "male": 1, "egfr": 21.9, "acr": 36, "years": 5, "region": "non-north-america"}


def test_kfre_needs_its_unit():
    assert [kfre(**PATIENT, acr_unit=unit) for unit in ("mg/mmol", "mg/g")] == pytest.approx(
        [0.35, 0.15], abs=0.005
    )
    assert np.isnan(kfre(**PATIENT | {"acr": np.nan}, acr_unit="mg/g"))
    with pytest.raises(TypeError, match="acr_unit"):
        kfre(**PATIENT)


@pytest.mark.parametrize(
    "change",
    [
        {"years": 3},
        {"region": "uk"},
        {"acr_unit": "g/g"},
        {"acr": 0},
        {"male": 2},
        {"age": 27_000},
        {"male": "M"},
    ],
)
def test_kfre_refusals(change):
    with pytest.raises(InputError, match=next(iter(change))):
        kfre(**PATIENT | {"acr_unit": "mg/g"} | change)
