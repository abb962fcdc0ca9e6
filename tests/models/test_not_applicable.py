"""A value that cannot exist is left alone. The cohort is synthetic: only smokers have cigarettes per day."""

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, Cox, FineGray, InputError, NoteWarning, impute, load

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def cohort(n=2000):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"age": rng.normal(60, 10, n), "smoker": 1.0 * (rng.random(n) < 0.4)})
    d["cigs"] = d.smoker * rng.integers(3, 40, n)
    rates = [np.full(n, 0.1), 0.08 * np.exp(0.04 * d.cigs - 0.2 * d.smoker), np.full(n, 0.04)]
    times = rng.exponential(1 / np.array(rates))
    return d, pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0)})


ZEROS, Y = cohort()
D = ZEROS.assign(cigs=ZEROS.cigs.where(ZEROS.smoker == 1))
GAPS = D.assign(cigs=D.cigs.mask(D.index % 3 == 0))
NEW = pd.DataFrame({"age": 60.0, "smoker": [0, 1, 1], "cigs": [np.nan, 20, np.nan]})


def fitted(d, formula="age + smoker + cigs", kind=Cox, **more):
    return kind(formula=formula, missing="impute", imputations=5, **more).fit(d, Y)


@pytest.mark.parametrize("kind", [Cox, CauseSpecificCox, FineGray])
def test_the_fit_is_that_with_zeros_and_the_user_is_told(kind):
    with pytest.warns(NoteWarning, match="'cigs' is empty where 'smoker' is 0"):
        model = fitted(D, kind=kind)
    zeros = fitted(ZEROS, kind=kind)
    pd.testing.assert_frame_equal(model.summary(), zeros.summary())
    ratios = model.hazard_ratios()
    age, smoker, cigs = zeros.hazard_ratios().hazard_ratio
    np.testing.assert_allclose(ratios.hazard_ratio, [age, smoker, smoker * cigs ** D.cigs.median(), cigs])
    assert (
        ratios.given.tolist() == ["", "terms of cigs at 0", "typical cigs", ""]
        and "imputed" not in model.specification
    )


def test_curves_sums_and_categories_are_0_where_they_do_not_apply():
    d = D.assign(smoker=D.smoker.map({0: "never", 1: "current"}), pipes=D.index % 4)
    d["brand"] = pd.Series(np.where(D.index % 2, "a", "b")).where(D.smoker == 1)
    model = fitted(d, "smoker + log(cigs) + brand + I(cigs + pipes)")
    terms = [1 - D.smoker, np.log(D.cigs).fillna(0), d.brand == "b", ZEROS.cigs + d.pipes]
    np.testing.assert_allclose(model.coef_, Cox().fit(np.column_stack(terms), Y).coef_, rtol=1e-6)
    assert model.terms_[2] == "brand=b"
    smooth = fitted(D, kind=CauseSpecificCox, smooth=True)
    assert "s(cigs)[2]" in smooth.terms_ and np.isfinite(smooth.predict_cif(NEW, 5)).all()


def test_smokers_who_lack_the_value_are_imputed_from_smokers():
    sets = impute(GAPS, Y, 2)
    assert sets.cigs.isna().equals(sets.smoker == 0)
    np.testing.assert_allclose(
        fitted(GAPS).coef_[1:], fitted(ZEROS).coef_[1:], rtol=0.1, atol=0.1 * 0.04 * 20
    )
    assert fitted(GAPS).coef_[2] == pytest.approx(fitted(ZEROS).coef_[2], rel=0.15)


def test_whether_it_applies_may_itself_be_missing():
    d = GAPS.assign(smoker=GAPS.smoker.mask(GAPS.index % 5 == 0))
    sets = impute(d, Y, 3)
    assert sets.cigs.isna().equals(sets.smoker == 0)
    # Only a third of smokers lack the number, so few of those who lack both smoke.
    unknown = (d.smoker.isna() & d.cigs.isna()).to_numpy()
    assert sets.smoker[np.tile(unknown, 3)].mean() == pytest.approx(D.smoker[unknown].mean(), abs=0.05)
    unanswered = GAPS.index % 5 == 0  # here an empty number says nothing
    sets = impute(GAPS.assign(smoker=d.smoker, cigs=D.cigs.mask(unanswered)), Y, 3)
    assert sets.smoker[np.tile(unanswered, 3)].mean() == pytest.approx(D.smoker[unanswered].mean(), abs=0.05)


def test_new_patients_model_files_and_equations(tmp_path):
    model = fitted(GAPS, kind=CauseSpecificCox)
    risks = model.predict_cif(NEW, 5)[:, 0]
    assert risks[0] == pytest.approx(model.predict_cif(NEW.fillna(0), 5)[0, 0], rel=1e-12)
    assert risks[0] == pytest.approx(
        fitted(ZEROS, kind=CauseSpecificCox).predict_cif(ZEROS, 5)[D.smoker == 0].mean(), abs=0.01
    )
    assert risks[2] == pytest.approx(model.predict_cif(D[D.smoker == 1], 5).mean(), abs=0.01)
    model.save(tmp_path / "model.npz")
    np.testing.assert_allclose(load(tmp_path / "model.npz").predict_cif(NEW, 5)[:, 0], risks, atol=0.003)
    model.save_equation(tmp_path / "equation.toml", [5])
    equation = load(tmp_path / "equation.toml")
    np.testing.assert_allclose(equation.predict_cif(NEW[:2], 5)[:, 0], risks[:2], atol=0.003)
    with pytest.raises(InputError, match=r"'cigs' must be complete, but is missing at positions? 2 "):
        equation.predict_cif(NEW, 5)


def test_a_formula_without_the_reason_is_refused():
    with pytest.raises(InputError, match="add 'smoker' to the formula"):
        fitted(D, "age + cigs")
    assert "imputed 5 times" in fitted(D, "age + cigs", impute_all=True).specification


def test_what_was_only_not_measured_is_imputed():
    for name in "centre", "cigs_asked":
        assert impute(D.rename(columns={"smoker": name}), Y, 2).cigs.notna().all()
    by_chance = ZEROS.assign(rare=ZEROS.index < 12, age=ZEROS.age.mask((D.index < 12) | (D.index % 2 == 0)))
    assert impute(by_chance, Y, 2).age.notna().all()


def test_a_slip_or_two_do_not_hide_the_rule():
    d = D.copy()
    d.loc[d.index[d.smoker == 0][:2], "cigs"] = 10
    np.testing.assert_allclose(fitted(d).coef_, fitted(ZEROS).coef_)
