"""Formulas, hazard ratios and tests, against R's survival and cmprsk (data/make_formulas.R)."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import CauseSpecificCox, Cox, FineGray, InputError, load

DATA = Path(__file__).with_name("data")
D = pd.read_csv(DATA / "formulas.csv").eval("time = exact")
EXPECTED = json.loads((DATA / "formulas_expected.json").read_text())
EACH = pytest.mark.parametrize("known", EXPECTED, ids=lambda known: known["formula"][:20])


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


@EACH
@pytest.mark.parametrize("column", ["exact", "tied"])
def test_cox_models_match_coxph_and_cox_zph(known, column):
    y = follow_up(D.assign(time=D[column]))
    model = CauseSpecificCox(formula=known["formula"]).fit(D, y)
    for cause, r in enumerate(known[column]["cox"], 1):
        close(model.summary(cause)[["coef", "se"]].T, [r["coef"], r["se"]])
        close(model.proportional_hazards(cause).T, [r["zph"], r["df"], r["zph_p"]])
        close(model.wald_tests(cause).chi_square[:-1], r["wald"])
    cox = Cox(formula=known["formula"]).fit(D, y).extrapolate("age")
    if risks := known[column]["cox"][0]["risks"]:
        close(cox.predict_cif(D[:4].assign(age=[15, 50, 71.5, 105]), [3, 10]), risks)


@EACH
def test_fine_gray_matches_crr_and_finegray(known):
    for column in ("tied", "exact"):
        model = FineGray(formula=known["formula"]).fit(D, follow_up(D.assign(time=D[column])))
        close([model.coef_, model.se_], [known[column]["crr"]["coef"], known[column]["crr"]["se"]])
    close(model.coef_, known["finegray"]["coef"])
    close(model.proportional_hazards().chi_square, known["finegray"]["zph"])


def test_terms_have_readable_names():
    model = Cox(formula="~ ns(age, 2) + C(stage, ref=2) + sex * log(acr) + I(nodes^2)").fit(D, follow_up(D))
    assert model.terms_ == [
        *("ns(age, 2)[1]", "ns(age, 2)[2]", "stage=1", "stage=3", "sex=male", "log(acr)", "nodes ^ 2"),
        "sex=male:log(acr)",
    ]
    assert list(model.feature_names_in_) == ["age", "stage", "sex", "acr", "nodes"]


def test_a_hazard_ratio_is_the_ratio_of_two_patients_hazards():
    model = Cox(formula="rcs(age, 4) + C(stage, ref=2) + sex * log(acr) + I(nodes / 2)").fit(D, follow_up(D))
    table = model.hazard_ratios().set_index(["covariate", "contrast", "given"]).hazard_ratio

    def hazard(**values):
        return -np.log1p(-model.predict_cif(D[:1].assign(**values), 5).item())

    older, middle = map(float, table["age"].index[-1][0].split(" vs "))
    assert table["age"].iloc[-1] == pytest.approx(hazard(age=older) / hazard(age=middle))
    assert table["stage", "3 vs 2", ""] == pytest.approx(hazard(stage=3) / hazard(stage=2))
    assert table["nodes", "per 2 units", ""] == pytest.approx(hazard(nodes=3) / hazard(nodes=1))
    doubled = hazard(acr=40, sex="male") / hazard(acr=20, sex="male")
    assert table["acr", "per doubling", "sex=male"] == pytest.approx(doubled)
    acr = float(table["sex"].index[0][1].removeprefix("acr="))
    assert table["sex"].iloc[0] == pytest.approx(hazard(acr=acr, sex="male") / hazard(acr=acr, sex="female"))
    plain = Cox().fit(D[["age", "ward"]], follow_up(D))
    np.testing.assert_allclose(plain.hazard_ratios().iloc[:, 3:], plain.summary().iloc[:, 2:])


def test_a_contrast_that_nobody_can_have_is_left_out():
    d = D.assign(diagnosed=D.age - 1 - D.nodes)
    table = Cox(formula="log(age - diagnosed)").fit(d, follow_up(d)).hazard_ratios()
    assert len(table) and np.isfinite(table.hazard_ratio).all()


def test_both_splines_give_one_curve_from_the_same_knots():
    formulas = ["rcs(age, c(45, 55, 70, 80))", "ns(age, knots=[55, 70], Boundary.knots=[45, 80])"]
    restricted, natural = (
        Cox(formula=formula).fit(D, follow_up(D)).predict_cif(D, 5) for formula in formulas
    )
    np.testing.assert_allclose(restricted, natural, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["lambda", "alk.phos", "ACR (mg/g)", "a`b ~ c", "größe", "_0", 'x "y" + 1', "and"]
)
def test_any_name_of_a_column_works(name, tmp_path):
    written = name if name in ("lambda", "alk.phos", "größe", "_0") else "`" + name.replace("`", "``") + "`"
    expected = Cox(formula="sex * log(acr) + ns(acr, 2)").fit(D, follow_up(D)).predict_cif(D, 5)
    d = D.rename(columns={"acr": name}).assign(sex=D.sex.replace("male", "m'\"\\ ^"))
    model = Cox(formula=f"SEX * log({written}) + ns({written}, 2)").fit(d, follow_up(d))
    model.save(tmp_path / "model.npz", exact=True)
    model.save_equation(tmp_path / "model.toml", 5, exact=True)
    for each in (load(tmp_path / "model.npz"), load(tmp_path / "model.toml")):
        close(each.predict_cif(d, 5), expected)


def test_a_dot_stands_for_every_column():
    X = D[["age", "sex", "acr", "ward"]]
    found = FineGray(formula=". - acr + log(acr)").fit(X, follow_up(D))
    assert found.terms_ == ["age", "sex=male", "ward=b", "ward=c", "log(acr)"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("agee + sex", "did you mean 'age'"),
        ("Surv(time, status) ~ age", "covariates alone"),
        ("age^2", r"inside I\("),
        ("age / 10", r"inside I\("),
        ("age + (sex", "cannot be read"),
        ("age sex", "cannot be read"),
        ("", "no terms"),
        ("age + cluster(sex)", "not supported"),
        ("log(sex)", "holds categories"),
        ("log(nodes)", r"'log\(nodes\)' has no finite value at positions"),
        ("ns(age, 3, degree=2)", "not of the form"),
        ("ns(stage, 6)", "knots that coincide"),
        ("C(ward, ref='z')", "no level 'z'; it has 'a', 'b', 'c'"),
        ("I(ward == 'z')", "no level 'z'"),
        ("age + time", "outcome itself"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(InputError, match=message):
        Cox(formula=formula).fit(D, follow_up(D))


@pytest.mark.parametrize("code", ["I(age + open('made', 'w').write('x'))", "I(age + [open('made', 'w')][0])"])
def test_no_formula_or_model_file_runs_code(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        Cox(formula=code).fit(D, follow_up(D))
    Cox(formula="log(age)").fit(D, follow_up(D)).save("model.npz")
    arrays = dict(np.load("model.npz"))
    header = arrays["header"].tobytes().replace(b"log(age)", code.encode())
    np.savez("changed.npz", **arrays | {"header": np.frombuffer(header, np.uint8)})
    assert zipfile.is_zipfile("changed.npz")
    with pytest.raises(InputError):
        load("changed.npz")
    assert not Path("made").exists()
