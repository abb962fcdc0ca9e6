"""A formula means what it means in R (data/make_language.R), or is refused with the true reason."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import CauseSpecificCox, Cox, InputError, load, read_cohort
from subforest.models.formulas.expressions import Values
from subforest.models.formulas.parser import parse, written
from subforest.stats.splines import harrell_knots

DATA = Path(__file__).with_name("data")
EXPECTED = json.loads((DATA / "language_expected.json").read_text())
D = pd.read_csv(DATA / "formulas.csv").eval("time = exact")
ROW = np.arange(1, len(D) + 1)
D = D.assign(dm=ROW % 3 == 0, dose=2.0 ** (D.stage - 2), packs=D.acr.round() * (ROW % 5 > 1))
D = D.assign(year=1995 + ROW % 23, grade=pd.Categorical(D.ward, ["c", "a", "b"]))
NEW = D[:6].assign(age=[21, 50, 60, 71.5, 80, 99], acr=D.acr * 1.1)


def log_hazards(model, X):
    logs = np.log(-np.log1p(-model.extrapolate(model.schema_.names).predict_cif(X, 1)[:, 0]))
    return logs - logs[0]


def letters(name):
    """What R's name of a term and ours have in common."""
    return re.sub(r"\bI\(|TRUE|\bT\b|splines::|[\W_]", "", name)


@pytest.mark.parametrize("r", EXPECTED["fits"], ids=lambda r: r["formula"])
def test_coefficients_and_new_patients_match_coxph(r, tmp_path):
    model, rows = Cox(formula=r["formula"]).fit(D, follow_up(D)), D[:6] if r["trained"] else NEW
    np.testing.assert_allclose(model.coef_, np.array(r["coef"], float), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(log_hazards(model, rows), r["lp"], atol=1e-6)
    if not re.search(r"factor|rcs|ns\(age\)|cut\(age, 3|quantile", r["formula"]):
        assert [*map(letters, model.terms_)] == [*map(letters, r["names"])]
    model.save(tmp_path / "model.npz")
    model.save_equation(tmp_path / "model.toml", 5)
    for name in "model.npz", "model.toml":
        np.testing.assert_allclose(
            load(tmp_path / name).predict_cif(D, 5), model.predict_cif(D, 5), atol=2e-3
        )
    assert set(model.hazard_ratios().covariate) & set(model.schema_.names)


def test_knots_are_those_of_rcs():
    for r in EXPECTED["knots"]:
        np.testing.assert_allclose(harrell_knots(np.array(r["x"], float), r["count"]), r["knots"], atol=1e-9)


def test_a_file_s_logical_column_has_two_slopes(tmp_path):
    d = D[["time", "status", "acr"]].assign(dm=np.where(D.dm, "TRUE", "FALSE"))
    d.to_csv(tmp_path / "cohort.csv", index=False)
    cohort = read_cohort(tmp_path / "cohort.csv", time="time")
    model = Cox(formula="dm + dm:acr").fit(cohort.covariates, cohort.outcome)
    assert model.terms_ == ["dm", "dm=FALSE:acr", "dm=TRUE:acr"]
    np.testing.assert_allclose(model.coef_, EXPECTED["fits"][0]["coef"], atol=1e-6)
    assert Cox(formula="dm + dm:acr").fit(D.assign(dm=1 * D.dm), follow_up(D)).terms_ == ["dm", "dm:acr"]


@pytest.mark.parametrize(
    ("formula", "contrast"),
    [
        ("sex + I(age >= 88)", "age >= 88: yes vs no"),
        ("sex + age + I(age >= 88)", "age >= 88: yes vs no"),
        ("sex + I(acr > 100 & dm)", "acr > 100 & dm: yes vs no"),
        ("sex + age + pmax(age - 85, 0)", "per unit of pmax(age - 85, 0)"),
        ("sex + cut(age, c(0, 50, 88, Inf))", "(88,Inf] vs (0,50]"),
    ],
)
def test_a_threshold_in_a_tail_has_its_hazard_ratio(formula, contrast):
    model = Cox(formula=formula).fit(D, follow_up(D))
    found = model.hazard_ratios().set_index("contrast").loc[contrast]
    assert found[["hazard_ratio", "lower", "upper"]].tolist() == pytest.approx(
        model.summary().iloc[-1, 2:5].tolist()
    )


def test_a_condition_is_given_in_an_interaction():
    model = Cox(formula="I(age > 60):log(acr)").fit(D, follow_up(D))
    table = model.hazard_ratios().query("covariate == 'acr'")
    assert table.given.tolist() == ["age > 60=no", "age > 60=yes"]
    np.testing.assert_allclose(table.hazard_ratio, 2**model.coef_)


def test_a_cubic_in_the_year_loses_no_digits():
    raw, orthogonal = (Cox(formula=f"sex + poly(year, 3, raw={how})").fit(D, follow_up(D)) for how in "TF")
    np.testing.assert_allclose(raw.predict_cif(D, 5), orthogonal.predict_cif(D, 5), atol=1e-7)
    np.testing.assert_allclose(raw.predict_interval(D, 5), orthogonal.predict_interval(D, 5), atol=1e-4)


def test_an_ordered_column_can_be_compared():
    d = D.assign(grade=D.grade.cat.as_ordered())
    above, listed = (
        Cox(formula=f).fit(d, follow_up(d)) for f in ("I(grade >= 'a')", "I(grade %in% c('a', 'b'))")
    )
    assert above.coef_ == pytest.approx(listed.coef_)


def test_a_formula_may_deal_with_gaps_itself():
    d = D.assign(acr=D.acr.mask(ROW % 4 == 0))
    own = Cox(formula="is.na(acr) + ifelse(is.na(acr), 0, acr)").fit(d, follow_up(d))
    by_hand = Cox().fit(pd.DataFrame({"gap": d.acr.isna(), "acr": d.acr.fillna(0)}), follow_up(d))
    np.testing.assert_allclose(own.coef_, by_hand.coef_)
    with pytest.raises(InputError, match="The term 'acr' has no finite value"):
        Cox(formula="is.na(acr) + acr").fit(d, follow_up(d))


@pytest.mark.parametrize("missing", ["refuse", "impute"])
def test_a_term_that_has_a_value_in_r_keeps_it_where_its_column_is_missing(missing):
    d = D.assign(acr=D.acr.mask(ROW % 4 == 0), ward=D.ward.mask(ROW % 5 == 0))
    own = Cox(formula="I(!is.na(acr) & acr > 50) + I(ward %in% 'a')", missing=missing, imputations=2)
    by_hand = Cox().fit(pd.DataFrame({"high": d.acr > 50, "a": d.ward.isin(["a"])}), follow_up(d))
    np.testing.assert_allclose(own.fit(d, follow_up(d)).coef_, by_hand.coef_)
    np.testing.assert_allclose(own.se_, by_hand.se_)


def test_logic_has_three_values():
    a, b, na = np.repeat([0, 1, np.nan], 3), np.tile([0, 1, np.nan], 3), np.nan
    values = Values({"a": a, "b": b}, {})
    np.testing.assert_array_equal(values.of(parse("a | b")), [0, 1, na, 1, 1, 1, na, 1, na])
    np.testing.assert_array_equal(values.of(parse("a & b")), [0, 0, 0, 0, 1, na, 0, na, na])


def test_as_numeric_gives_a_factor_s_places_and_a_labelled_column_s_codes(tmp_path):
    d = D[["time", "status"]].assign(code=np.array([0, 2, 10])[D.stage - 1])
    d.assign(code=d.code.astype("int8")).to_stata(
        tmp_path / "d.dta", write_index=False, value_labels={"code": {0: "well", 2: "fair", 10: "poor"}}
    )
    cohort, expected = (
        read_cohort(tmp_path / "d.dta", time="time"),
        Cox(formula="code").fit(d, follow_up(d)).coef_,
    )
    model, with_empty_levels = (
        Cox(formula="as.numeric(code)"),
        d.assign(code=pd.Categorical(d.code, range(11))),
    )
    assert model.fit(cohort.covariates, cohort.outcome).coef_ == pytest.approx(expected)
    assert model.fit(with_empty_levels, follow_up(d)).coef_ == pytest.approx(expected)


def test_a_factor_s_labels_name_its_hazard_ratios():
    table = Cox(formula="factor(ward, labels=c('x', 'y', 'z'))").fit(D, follow_up(D)).hazard_ratios()
    assert table.contrast.tolist() == ["y vs x", "z vs x"]


def test_a_rare_level_is_refused_as_rare_and_not_as_absent():
    with pytest.raises(InputError, match="a level of 'ward' that under 5 patients have"):
        Cox(formula="I(ward == 'z')").fit(D.assign(ward=D.ward.mask(ROW < 3, "z")), follow_up(D))


@pytest.mark.parametrize(("formula", "age"), [("cut(age, c(0, 60, 100))", 101), ("factor(age %/% 50)", 101)])
def test_a_new_patient_in_no_category_gets_no_risk(formula, age):
    model = Cox(formula=formula).fit(D.assign(age=D.age.clip(upper=99)), follow_up(D))
    risks, flags = model.predict_flagged(D[:2].assign(age=[50, age]), 5)
    assert np.isnan(risks[:, 0, 0]).tolist() == [False, True] and flags[1].startswith("no risk")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age/10y", "'10y' is not a number"),
        ("I(acr > 30mg)", "'30mg' is not a number"),
        ("I(acr - 0.5age)", "'0.5age' is not a number"),
        ("I(acr / 1_000)", "'1_000' is not a number"),
        ("I(40 < age < 60)", "does not chain comparisons"),
        ("I(age<-1)", "assignment"),
        ("I(sex = 'male')", "write =="),
        ("I(dm && age > 60)", "write & for"),
        ("d$age", "without its table"),
        ("acr + age > 60", r"inside I\("),
        ("ward %in% c('a', 'b')", r"inside I\("),
        ("'age'", "backticks"),
        ("I(age - max(age, 80))", r"write pmax\(age, 80\)"),
        ("I(ward == c('a', 'b'))", "%in%"),
        ("ifelse(age > 90, NA, age)", "cannot make a value NA"),
        ("cut(age, c(50, 70, Inf))", "in no interval"),
        ("cut(acr, quantile(acr))", "include.lowest=TRUE"),
        ("factor(ward, levels=c('a', 'b'))", "leave out 'c'"),
        ("poly(stage, 3)", "more than 3 different values"),
        ("poly(age, acr)", "one covariate"),
        ("ns(age, 3, intercept=TRUE)", "intercept"),
        ("sex:offset(age)", "a term by itself"),
        ("age + (1 | ward)", "Random effects"),
        ("I(2)", "no terms"),
        ("age - offset(dose)", "even after a minus sign"),
        ("-offset(dose) + age", "even after a minus sign"),
        ("poly(age, acr, degree=2)", "one covariate"),
        ("I(factor(stage) == 3)", "can only be a term"),
        ("factor(round(age))", "a category of under 5 patients"),
        ("as.numeric(ward)", r"write match\(ward, c\('a', 'b', 'c'\)\)"),
        ("ifelse(dm, 'yes', 'no')", "use cut or add a column"),
        ("(" * 2000 + "age" + ")" * 2000, "nested too deeply"),
        *(
            (f"age + {f}(stage)", rf"{f}\(\.\.\.\) is not supported")
            for f in ("cluster", "tt", "pspline", "frailty", "interaction", "lsp", "pol", "seq")
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_gives_the_true_reason(formula, message):
    with pytest.raises(InputError, match=message):
        Cox(formula=formula).fit(D, follow_up(D))


def test_too_many_terms_are_refused_before_they_are_made():
    X, model = pd.DataFrame(np.eye(40)).add_prefix("x"), Cox()
    tracemalloc.start()
    for formula in "*".join(X), ".^20":
        with pytest.raises(InputError, match="more than 2,000 terms"):
            model.set_params(formula=formula).fit(X, follow_up(D[:40]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize(
    "text",
    ["(-a) ^ 2", "a - (b - 1)", "(a ^ b) ^ 2", "a * (!b) + 1", "(a * b) %% 3", "(a | b) & !a", "1 < a <= 3"],
)
def test_a_stored_term_keeps_its_meaning(text):
    values = Values({"a": np.arange(5.0), "b": np.array([2.0, 0, 1, 0, 3])}, {})
    a, b = values.columns.values()
    in_python = {"(-a) ^ 2": a**2, "a - (b - 1)": a - b + 1, "(a ^ b) ^ 2": a ** (2 * b)}
    in_python |= {"a * (!b) + 1": a * (b == 0) + 1, "(a * b) %% 3": a * b % 3, "(a | b) & !a": a == 0}
    assert written(parse(text)) == text
    np.testing.assert_array_equal(values.of(parse(text)), in_python.get(text, (a > 1) & (a <= 3)))


@pytest.mark.parametrize(
    "formula",
    [
        "sex * ns(lab, 3)",
        "lab + ns(lab, 3) + offset(dose / 5)",
        "rcs(lab) + bs(age, df=4)",
        "I(lab / max(lab)) + pmax(lab - quantile(lab, 0.7), 0)",
        "log(lab - min(lab) + 1) + scale(nodes) + poly(age, 2)",
        "cut(lab, quantile(lab), include.lowest=TRUE) + I(lab >= median(lab)):age",
    ],
)
@pytest.mark.parametrize("missing", ["refuse", "indicator", "impute"])
def test_what_is_shared_holds_nobody_s_value_and_gives_the_same_risks(formula, missing, tmp_path):
    d = D[:401].assign(lab=np.random.default_rng(0).normal(50, 10, 401).round(4))
    d = d if missing == "refuse" else d.assign(lab=d.lab.mask(d.index % 10 == 9))
    model = CauseSpecificCox(formula=formula, missing=missing, imputations=2).fit(d, follow_up(d))
    model.save(tmp_path / "model.npz", {"horizons": [5]})
    shared = load(tmp_path / "model.npz")
    text = json.dumps([shared._design.state()["terms"], model._comparison_values])
    assert not np.isin(np.array(re.findall(r"\d+\.\d+", text), float), d.lab).any()
    np.testing.assert_allclose(shared.predict_causes(d, 5), model.predict_causes(d, 5), atol=2e-3)
    np.testing.assert_allclose(shared.predict_interval(d, 5), model.predict_interval(d, 5), atol=0.02)
