"""Aliased terms, infinite coefficients and offsets against R (data/make_estimable.R); rows without a risk."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import CauseSpecificCox, Cox, FineGray, InputError, NoteWarning, load
from subforest.cohort.reader import read_table
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import PredictSpec

DATA = Path(__file__).with_name("data")
D = pd.read_csv(DATA / "estimable.csv")
EXPECTED = json.loads((DATA / "estimable_expected.json").read_text())
OTHERS, SPARED = D[D.grade != "d"], D[D.grade == "d"]
KINDS = pytest.mark.parametrize("kind", [Cox, FineGray, CauseSpecificCox])


@pytest.mark.parametrize("r", EXPECTED, ids=lambda r: r["formula"])
def test_the_other_terms_and_risks_are_those_of_coxph(r, tmp_path):
    model = Cox(formula=r["formula"]).fit(D, follow_up(D))
    coef, se = np.array(r["coef"], float), np.array(r["se"], float)
    finite = ~np.isnan(coef) & ((se < 50) | ("year" in r["formula"]))
    assert np.isfinite(model.coef_).tolist() == finite.tolist()
    rtol = 1e-3 if "year" in r["formula"] else 1e-5  # coxph loses digits on the powers of a year
    np.testing.assert_allclose([model.coef_[finite], model.se_[finite]], [coef[finite], se[finite]], rtol)
    assert model.loglik_ == pytest.approx(r["loglik"], abs=1e-5)
    model.save(tmp_path / "model.npz", {"horizons": [4]})
    model.save_equation(tmp_path / "model.toml", 4)
    np.testing.assert_allclose(model.predict_cif(OTHERS[:5], 4)[:, 0], r["risk"], atol=1e-6)
    for name in "model.npz", "model.toml":
        np.testing.assert_allclose(
            load(tmp_path / name).predict_cif(D, 4), model.predict_cif(D, 4), atol=2e-3
        )
    pd.testing.assert_frame_equal(load(tmp_path / "model.npz").summary(), model.summary())
    limits = model.predict_interval(OTHERS[:5], 4)[:, 0].T
    np.testing.assert_allclose(limits, [r["lower"], r["upper"]], atol=2e-3)
    if r["zph"]:
        np.testing.assert_allclose(model.proportional_hazards().chi_square, r["zph"], atol=1e-6)


@KINDS
@pytest.mark.parametrize("settings", [{}, {"penalty": 1, "missing": "indicator"}])
def test_a_copy_is_named_and_changes_nothing(kind, settings, tmp_path):
    with pytest.warns(NoteWarning, match=r"'dm_label=yes' \(it follows from 'dm'\)"):
        model = kind(**settings).fit(D[["age", "dm", "dm_label"]], follow_up(D))
    alone = kind(**settings).fit(D[["age", "dm"]], follow_up(D))
    pd.testing.assert_frame_equal(model.summary()[:2], alone.summary())
    np.testing.assert_allclose(model.predict_interval(D, 4), alone.predict_interval(D, 4))
    tables = model.details()
    assert tables["hazard_ratios"][0].remark[:3].tolist() == ["", "", "not estimable"]
    assert tables["term_tests"][0].df[:4].tolist() == [1, 1, 0, 2]
    model.save_equation(tmp_path / "e.toml", 1)
    new = D[:3].assign(dm=[0, 1, 1], dm_label=["no", "no", "yes"])
    with pytest.warns(NoteWarning, match="does not hold for 1 subject"):
        risks, flags = model.predict_flagged(new, 1)
    assert list(flags) == [1] and np.allclose(risks, alone.predict_causes(new, 1), equal_nan=True)
    with pytest.warns(NoteWarning, match="does not hold for 1 subject"):
        assert list(load(tmp_path / "e.toml").predict_flagged(new, 1)[1]) == [1]


def test_a_copy_is_found_among_gaps_and_smooth_terms():
    d = D[["age", "dm"]].assign(months=12 * D.age)
    gappy = d.assign(months=d.months.mask(d.index % 5 == 0))
    assert np.isnan(Cox(missing="impute", imputations=2).fit(gappy, follow_up(D)).coef_).tolist() == [
        False,
        False,
        True,
    ]
    twice, once = (CauseSpecificCox(smooth=True).fit(X, follow_up(D)) for X in (d, d[["age", "dm"]]))
    np.testing.assert_allclose(twice.predict_cif(d, 4), once.predict_cif(d, 4))


def test_a_ridge_keeps_more_terms_than_patients():
    X = np.random.default_rng(0).normal(size=(40, 60))
    assert np.isfinite(Cox(penalty=5).fit(X, follow_up(D[:40])).coef_).all()


def test_an_empty_cell_of_an_interaction_has_no_hazard_ratio():
    d = D[(D.dm == 0) | (D.region == "south")]
    table = (
        Cox(formula="dm_label * region")
        .fit(d, follow_up(d))
        .hazard_ratios()
        .set_index(["covariate", "given"])
    )
    assert table.hazard_ratio["dm_label"].isna().to_dict() == {"region=north": True, "region=south": False}


@KINDS
@pytest.mark.parametrize("column", ["grade", "first"])
def test_a_level_without_events_is_neither_certain_nor_absurd(kind, column):
    with pytest.warns(NoteWarning, match="has no finite coefficient"):
        model = kind(formula=f"age + {column}").fit(D, follow_up(D))
    last = model.summary().iloc[-1]
    assert last.coef == (-np.inf if column == "grade" else np.inf) and np.isnan(last.p_value)
    assert (last.lower, last.upper) == (0, np.inf)
    assert model.details()["hazard_ratios"][0].remark[2] == "no finite estimate"
    assert model.wald_tests().p_value.isna().tolist() == [False, True, True]
    if kind is not FineGray:  # whose weights depend on everyone's censoring
        without = Cox(formula=f"age + {column}").fit(OTHERS, follow_up(OTHERS))
        assert model.summary().loc["age"].tolist() == pytest.approx(
            without.summary().loc["age"].tolist(), 1e-4
        )
    risks, flags = model.predict_flagged(D, 4)
    assert [row for row, flag in flags.items() if "no finite" in flag] == SPARED.index.tolist()
    lower, upper = model.predict_interval(SPARED, 4)[:, 0].T
    assert 0 < risks[SPARED.index, 0, 0].sum() < 1.5 and not lower.any()
    assert 3 / len(SPARED) / 2 < upper.mean() < 0.4  # near the rule of three, at half of follow-up


def test_a_competing_cause_with_few_events_is_not_penalised_in_silence():
    d = D.assign(status=D.status.mask((D.status == 2) & (D.dm == 1), 0))
    with pytest.warns(NoteWarning, match="For the cause '2', 'dm' has no finite coefficient"):
        model = CauseSpecificCox(formula="age + dm").fit(d, follow_up(d))
    rest = d[d.dm == 0].eval("status = status // 2")
    assert model.summary(2).coef.tolist() == pytest.approx(
        [Cox(formula="age").fit(rest, follow_up(rest)).coef_[0], -np.inf]
    )


def test_a_level_whose_events_all_come_first_is_fitted():
    d = D.assign(early=D.index.isin(D[D.status == 1].time.nsmallest(3).index))
    d = d[d.early | (d.time > d.time[d.early].max())]
    model = Cox(formula="early").fit(d, follow_up(d))
    assert model.coef_.tolist() == [np.inf] and (model.predict_interval(d[d.early], 1)[..., 1] == 1).all()


def test_a_covariate_that_orders_the_events_stops_the_fit():
    with pytest.raises(InputError, match=r"order of the events follows exactly from .*'stay'"):
        Cox(formula="age + stay").fit(D.assign(stay=2 * D.time), follow_up(D))


@KINDS
def test_an_offset_moves_a_coefficient_by_its_own(kind):
    plain, moved = (
        kind(formula=f"age + dm{more}").fit(D, follow_up(D)) for more in ("", " + offset(age / 100)")
    )
    np.testing.assert_allclose([moved.coef_, moved.se_], [plain.coef_ - [0.01, 0], plain.se_], atol=1e-8)
    np.testing.assert_allclose(moved.predict_interval(D, 4), plain.predict_interval(D, 4), atol=1e-8)


@KINDS
def test_a_constant_in_an_offset_changes_no_risk(kind):
    near, far = (
        kind(formula=f"dm + offset({level} + age / 100)").fit(D, follow_up(D)) for level in (0, 2000)
    )
    np.testing.assert_allclose(far.predict_interval(D, 4), near.predict_interval(D, 4), atol=1e-8)


def test_an_offset_alone_fits_a_baseline():
    free = Cox(formula="age").fit(D, follow_up(D))
    fixed = Cox(formula=f"offset({free.coef_[0]} * age)").fit(D, follow_up(D))
    assert fixed.terms_ == [] and fixed.details()["hazard_ratios"][0].empty
    np.testing.assert_allclose(fixed.predict_cif(D, 4), free.predict_cif(D, 4))


def test_with_an_offset_alone_an_interval_is_that_of_the_baselines():
    d = D.assign(status=1 * (D.status == 1))
    limits = [
        kind(formula="offset(age / 50)").fit(d, follow_up(d)).predict_interval(d[:5], 4)
        for kind in (Cox, CauseSpecificCox)
    ]
    np.testing.assert_allclose(*np.diff(limits), atol=0.002)  # the widths, as a product limit is not exp(-H)
    model = CauseSpecificCox(formula="offset(age / 50)").fit(D, follow_up(D))
    (lower, upper), risk = model.predict_interval(D, 4)[:, 0].T, model.predict_cif(D, 4)[:, 0]
    assert np.all((lower < risk) & (risk < upper) & (upper - lower < 0.2))


@KINDS
def test_a_regression_takes_a_horizon(kind):
    model = kind(formula="age", horizon=3).fit(D, follow_up(D))
    np.testing.assert_array_equal(model.predict(D), model.predict_cif(D, 3)[:, 0])


def test_each_fine_gray_risk_is_that_of_its_own_regression(tmp_path):
    formula, times = "age + dm + log(dose)", [2, 20]
    model = FineGray(formula=formula).fit(D, follow_up(D))
    own = FineGray(formula=formula).fit(D, follow_up(D.assign(status=-D.status % 3))).predict_cif(D, times)
    np.testing.assert_allclose(model.predict_cif(D, times, cause=2), own)
    model.save_equation(tmp_path / "e.toml", times)
    assert load(tmp_path / "e.toml").known_times_ == times
    np.testing.assert_allclose(load(tmp_path / "e.toml").predict_cif(D, times, cause=2), own, atol=2e-3)
    risks, flags = model.predict_flagged(D, times)
    assert flags and list(flags) == np.flatnonzero(risks[:, 1].sum(axis=1) > 1).tolist()


def test_a_centre_is_not_taken_for_a_typical_value(tmp_path):
    text = 'model = "cox"\ntimes = [10]\n[variables]\nage = {}\n[[causes]]\nname = "stroke"\nsurvival = 0.9\n'
    (tmp_path / "e.toml").write_text(text + 'terms = [{ term = "age", coefficient = 0.06, centre = 90 }]')
    model = load(tmp_path / "e.toml")
    with pytest.raises(InputError, match="add `typical`"):
        model.explain(D[:1], 10)
    reference = model.explain(D, 10).attrs["reference"]
    assert reference == pytest.approx(100 * model.predict({"age": round(D.age.median(), -1)}).item())


def test_an_equations_own_typical_values_come_before_those_of_the_patients(tmp_path):
    text = (
        'model = "cox"\ntimes = [10]\n[variables]\nage = {}\ndose = { typical = 1 }\n[[causes]]\nname = 1\n'
    )
    terms = '[{ term = "age", coefficient = 0.01 }, { term = "dose", coefficient = 0.1 }]'
    (tmp_path / "e.toml").write_text(f"{text}survival = 0.9\nterms = {terms}")
    assert (load(tmp_path / "e.toml").explain(D.assign(dose=3), 10).dose > 1).all()


def test_relevel_refuses_a_number_that_is_one_level_and_the_place_of_another():
    d = D.assign(stage=2 + D.index % 3)
    with pytest.raises(InputError, match='write "3" for the level'):
        Cox(formula="relevel(stage, 3)").fit(d, follow_up(d))
    for formula, others in ('relevel(stage, "3")', ["2", "4"]), ("relevel(factor(stage), 3)", ["2", "3"]):
        assert [term[-1] for term in Cox(formula=formula).fit(d, follow_up(d)).terms_] == others


@pytest.mark.parametrize("name", ["model.npz", "model.toml"])
def test_a_row_without_a_risk_is_flagged_or_named(name, tmp_path):
    fitted = FineGray(formula="age + log(dose)").fit(D, follow_up(D))
    fitted.save(tmp_path / "model.npz")
    fitted.save_equation(tmp_path / "model.toml", 2)
    new = D[:12].assign(dose=D.dose.mask(D.index == 7, 0), age=D.age.mask(D.index == 2))
    new.to_csv(path := tmp_path / "new.csv", index=False)
    table = predict_cohort(
        PredictSpec(
            model=tmp_path / name, cohort=path, horizon=[2], explain=True, read={}, out=tmp_path / "out.csv"
        )
    )[0]
    lacking = table[table.risk_2.isna()].set_index("row")
    assert lacking.index.tolist() == [4, 9] and "'log(dose)' has no finite value" in lacking.flag[9]
    rest = table.drop(index=[2, 7], columns="flag")
    assert rest.notna().all(axis=None) and "points_2_dose" in rest
    np.testing.assert_allclose(rest.risk_2, fitted.predict_cif(new.drop(index=[2, 7]), 2)[:, 0], atol=2e-3)
    new.assign(age=60).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"'log\(dose\)' has no finite value in row 9\."):
        load(tmp_path / name).predict_cif(read_table(path), 2)
    with pytest.raises(InputError, match=r"in row 7\."):
        load(tmp_path / name).explain(new[5:], 2)
