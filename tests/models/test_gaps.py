"""Imputation of covariates. benchmarks/imputation_coverage.py measures the coverage of the intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from subforest import CauseSpecificCox, Cox, FineGray, InputError, impute, load

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def patients(n, seed=0):
    """Synthetic: complete, and with gaps that depend on the outcome. Wards differ in age, not in order."""
    rng = np.random.default_rng(seed)
    age, lab = rng.normal(size=(2, n))
    ward = np.array(["a", "b", "c"])[
        np.argmax(np.outer(age, [1.5, -1.5, 0]) + rng.gumbel(size=(n, 3)), axis=1)
    ]
    d = pd.DataFrame({"age": age, "acr": np.exp(3 + 1.5 * lab), "ward": ward, "smoker": rng.random(n) < 0.3})
    rates = [
        np.full(n, 0.1),
        0.05 * np.exp(0.6 * lab + 0.5 * (ward == "c")),
        0.1 * np.exp(0.5 * age - 0.5 * lab),
    ]
    times = rng.exponential(1 / np.array(rates))
    d = d.assign(time=times.min(axis=0), status=times.argmin(axis=0))
    lost = rng.random((2, n)) < np.where(d.status == 0, 0.65, 0.25)
    return d, d.assign(acr=d.acr.mask(lost[0]), ward=d.ward.mask(lost[1]))


FULL, GAPS = patients(4000)
Y = FULL[["time", "status"]]
FORMULA = "age + log(acr) + ward"


@pytest.fixture(scope="module")
def model():
    return CauseSpecificCox(formula=FORMULA, missing="impute", imputations=5).fit(GAPS, Y)


def test_imputed_values_are_like_those_that_were_lost():
    stacked = impute(GAPS, Y, 3)
    assert stacked.dtypes[:-1].equals(GAPS.dtypes) and stacked.notna().all(axis=None)
    first, second, _ = (rows.reset_index(drop=True) for _, rows in stacked.groupby("imputation"))
    lost = GAPS.acr.isna()
    assert first.acr[~lost].equals(GAPS.acr[~lost]) and first.acr.isin(GAPS.acr).all()
    assert (first.acr != second.acr)[lost].mean() > 0.99
    assert stats.ks_2samp(first.acr[lost], FULL.acr[lost]).statistic < 0.06
    lost = GAPS.ward.isna()
    ages = [d[lost].groupby("ward").age.mean() for d in (first, FULL)]
    np.testing.assert_allclose(*ages, atol=0.15)
    assert impute(GAPS, Y, 3).equals(stacked) and not impute(GAPS, Y, 3, random_state=1).equals(stacked)


def test_every_causes_coefficients_are_recovered(model):
    """Without a cause in the imputation model, its coefficient of ACR would fall by a third or more."""
    full = CauseSpecificCox(formula=FORMULA).fit(FULL, Y)
    for cause in 1, 2:
        found, expected = model.summary(cause), full.summary(cause)
        assert found.coef["log(acr)"] == pytest.approx(expected.coef["log(acr)"], rel=0.12)
        assert found.se["log(acr)"] > 1.05 * expected.se["log(acr)"]


@pytest.mark.parametrize("kind", [Cox, FineGray])
def test_fits_are_pooled_by_rubins_rules(kind):
    d = GAPS[["age", "acr", "time", "status"]][:600]
    pooled = kind(formula="age + log(acr)", missing="impute", imputations=4).fit(d, Y[:600])
    sets = (d.assign(acr=d.acr.to_numpy()[rows]) for rows in pooled._donors["acr"])
    fits = [kind(formula="age + log(acr)").fit(each, Y[:600]) for each in sets]
    coefs, within = np.array([fit.coef_ for fit in fits]), np.mean([fit.se_**2 for fit in fits], axis=0)
    between = 1.25 * coefs.var(axis=0, ddof=1)
    t = stats.t(3 * (1 + within / between) ** 2, coefs.mean(axis=0), np.sqrt(within + between))
    found = pooled.summary()
    np.testing.assert_allclose(np.log(found[["lower", "upper"]]).T, t.interval(0.95))
    np.testing.assert_allclose(pooled.wald_tests().p_value[:2], found.p_value, rtol=1e-6)
    assert pooled.proportional_hazards().p_value.between(0, 1).all()


def test_a_risk_with_gaps_is_the_mean_risk_of_such_patients():
    """The risk at the mean of the missing terms would be about a tenth too low."""
    model = CauseSpecificCox(formula=FORMULA, missing="impute").fit(FULL, Y)
    lacking = FULL.assign(acr=np.nan, ward=FULL.ward.mask(FULL.index % 2 == 0))
    known, found = model.predict_risks(FULL, 1), model.predict_risks(lacking, 1)
    for rows in FULL.age < -0.5, FULL.age > 0.5, lacking.ward == "c":
        np.testing.assert_allclose(found[rows].mean(axis=0), known[rows].mean(axis=0), rtol=0.03)


def test_a_stored_model_predicts_for_new_patients_with_gaps(model, tmp_path):
    new = patients(50, seed=1)[1][["age", "acr", "ward"]]
    model.save(tmp_path / "model.npz", exact=True)
    found = load(tmp_path / "model.npz").predict_cif(new, 2)
    np.testing.assert_allclose(found[:, 0], [model.predict_cif(new[i : i + 1], 2).item() for i in range(50)])
    lower, upper = model.predict_interval(new, 2).T
    assert (lower < found.T).all() and (upper > found.T).all()
    assert not pickle.loads(pickle.dumps(model))._donors


def test_columns_outside_the_formula_help():
    d = GAPS.assign(echo=np.log(FULL.acr) + 0.1 * FULL.age, note="seen " + FULL.index.astype(str))
    helped, alone = (Cox(formula="log(acr)", missing="impute", imputations=5).fit(x, Y) for x in (d, GAPS))
    assert list(helped.feature_names_in_) == ["acr"] and helped.se_ < alone.se_
    assert helped.coef_ == pytest.approx(Cox(formula="log(acr)").fit(FULL, Y).coef_, rel=0.01)


def test_complete_data_are_fitted_as_they_are():
    plain, ready = (Cox(formula=FORMULA, missing=how).fit(FULL, Y) for how in ("refuse", "impute"))
    pd.testing.assert_frame_equal(plain.summary(), ready.summary())
    assert np.isfinite(ready.predict(GAPS)).all()


def test_refusals():
    with pytest.raises(InputError, match="'acr' is known in under 10"):
        impute(GAPS.assign(acr=GAPS.acr[:8]), Y)
    with pytest.raises(InputError, match="from 2 to"):
        impute(GAPS, Y, 1)
    with pytest.raises(InputError, match="lacks the columns 'egfr'"):
        impute(GAPS, Y, columns="egfr")


def test_plain_numbers_are_imputed_too():
    plain = CauseSpecificCox(missing="impute", imputations=3).fit(GAPS[["age", "acr"]], Y)
    spelt = CauseSpecificCox(formula="I(age) + acr", missing="impute", imputations=3)
    assert "imputed 3 times" in plain.specification
    assert np.allclose(plain.coef_, spelt.fit(GAPS[["age", "acr"]], Y).coef_)
