"""What the calculator says, for every kind of model, without a browser."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from subforest import CauseSpecificCox, FineGray, InputError, load, recalibrate
from subforest.calculator import calculator, server
from subforest.calculator.answer import Calculator
from subforest.calculator.form import Field
from subforest.calculator.page import Page, hundred, in_words, percent
from subforest.models.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:.*categories of under")
TEXTS, PATIENT = ["80", "1,4", "1", ""], {"age": 80, "<i>lab</i>": 1.4, "smoker": 1, "ward": None}


def shown(page, *question):
    with warnings.catch_warnings(action="error"):  # a warning would reach the server's log
        return BeautifulSoup(page.answer(page.calculator.answer(*question)), "html.parser")


@pytest.fixture(scope="module")
def page(cohort):
    model = CauseSpecificCox(missing="indicator", penalty=1).fit(cohort.covariates, cohort.outcome)
    return Page(Calculator(model), "Title")


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_it_shows_the_librarys_numbers(cohort, method, tmp_path):
    model = method.build(**method.for_cohorts, n_estimators=30, random_state=0)
    model.fit(cohort.covariates, cohort.outcome).save(tmp_path / "model.npz", {"horizons": [730, 1826]})
    model = load(tmp_path / "model.npz")
    page = Page(Calculator(model), "Title")
    for position, cause in enumerate(page.calculator.causes):
        answer, risk = shown(page, TEXTS, 1, position), model.predict_cif(PATIENT, 1826, cause).item()
        assert answer.h2.text == f"Risk of {cause} within 5 years" and not answer.select("u, .drivers th i")
        assert answer.select_one("#risk").text == percent(risk)
        people = answer.select(".people use")
        own = [person for person in people if page.causes[position].colour in person.parent["style"]]
        assert (len(people), len(own)) == (100, round(100 * risk))
        points = [float(cell.text.replace("−", "-").strip("%")) for cell in answer.select("td:last-child")]
        assert sum(points[:-1]) == pytest.approx(100 * risk, abs=0.25)
        assert len(answer.select("polyline")) == len(page.calculator.causes)
        assert ("ignores competing events" in answer.text) == (method.name == "cox")
        assert "ward" in answer.select_one("#unknown").text and "synthetic" not in answer.text


def test_a_curve_ends_where_the_axis_puts_its_risk(page):
    answer, model = shown(page, TEXTS, 0, 0), page.model
    top = float(answer.select(".level")[-1].text.strip("%")) / 100
    ends = [re.findall(r"100\.00,(\S+)", answer.select_one(tag)["points"]) for tag in ("polyline", "polygon")]
    expected = [model.predict_cif(PATIENT, 365.25).item(), *model.predict_interval(PATIENT, 365.25).ravel()]
    np.testing.assert_allclose(top * (1 - np.concatenate(ends).astype(float) / 100), expected, atol=1e-4)
    assert [page.at(horizon) for horizon in page.calculator.horizons] == ["1 year", "2 years", "5 years"]


@pytest.mark.parametrize(
    ("text", "value", "state"),
    [
        (" 1,5 ", 1.5, ""),
        ("0,900", 0.9, ""),
        ("\uff12", 2, ""),
        ("", None, ""),
        ("3.5", 3.5, "unusual"),
        ("88", 88, "odd"),
        ("−1", -1, "odd"),
        *[(text, None, "unreadable") for text in ("1,200", "1.2.3", "nan", "inf", "1e999", "1_0", "high")],
    ],
)
def test_typed_numbers(text, value, state):
    assert Field("lab", "lab", usual=[0.5, 3], plausible=[0.1, 9]).read(text)[:2] == (value, state)


def test_flags_and_reasons_for_no_risk(page):
    odd = shown(page, ["800", "-99", "0", "0"])
    assert [flag["data-state"] for flag in odd.select(".flags li")] == ["odd", "unusual"]
    assert "code for missing" in odd.text and "<i>lab</i>" in odd.select_one("#unknown").text
    for texts, reason in (["", "", "", ""], "Enter what you know"), (["old", "1", "", ""], "cannot be read"):
        assert reason in shown(page, texts).text and not shown(page, texts).select("#risk")
    assert "could not be worked out" in server._answer(page, {"texts": ["80"], "horizon": 0, "cause": 0})


def test_the_form_comes_from_the_schema(cohort):
    model = FineGray(penalty=1).fit(cohort.covariates, cohort.outcome)
    reading = {"variable_labels": {"age": "Age at entry"}, "units": {"age": "years"}}
    model.schema_ = replace(model.schema_, reading=reading)
    page = Page(Calculator(model, [500]), "A & <b>B</b>")
    form = BeautifulSoup(page.form(), "html.parser")
    assert [name.text for name in form.select(".name")][:2] == ["Age at entry (years)", "<i>lab</i>"]
    assert [len(select.select("option")) for select in form.select("select")] == [3, 3]
    assert form.h1.text == "A & <b>B</b>" and "Fabry" not in str(form) and "500 days" in form.text
    assert "needs every value. Still to enter: ward." in shown(page, TEXTS).text


def test_an_equation_known_at_two_times_has_dots_and_no_curve():
    model, own = load("kfre"), {"age": 71, "egfr": 15, "acr": 300}
    page = Page(Calculator(model), "KFRE")
    answer = shown(page, [str(own.get(each.name, each.example)) for each in page.calculator.fields], 1)
    patient = model.typical_patient_.assign(**own)
    assert "ignores competing events" in answer.text
    assert answer.select_one("#risk").text == percent(model.predict_cif(patient, 5).item())
    assert (
        len(answer.select(".dot")) == 2 and len(answer.select(".bar")) == 3 and not answer.select("polyline")
    )


def test_a_recalibrated_formula_has_bands(cohort):
    X, y = cohort.covariates, cohort.outcome
    original = CauseSpecificCox(formula="age + smoker", missing="indicator").fit(X[:400], y[:400])
    model = recalibrate(original, X[400:], y[400:], [365, 1000])
    answer = shown(Page(Calculator(model), "Title"), ["80", ""], 1)
    assert answer.select_one("#risk").text == percent(
        model.predict_cif({"age": 80, "smoker": None}, 1000).item()
    )
    assert len(answer.select("polygon")) == 2


def test_a_file_of_format_1_has_risks_alone():
    page = Page(Calculator(load(Path(__file__).parents[1] / "forest/stored/pooled_v1.npz")), "Title")
    answer = shown(page, ["1"] * len(page.calculator.fields))
    assert answer.select("#risk") and "no interval" in answer.text and "no typical patient" in answer.text


def test_rounding_promises_nothing_and_keeps_to_100_people():
    risks = [0, 0.0034, 0.0996, 0.994]
    assert list(map(percent, risks)) == ["<0.1%", "0.3%", "10%", ">99%"]
    assert [in_words(risk).split()[-3] for risk in risks] == ["1", "3", "10", "99"]
    assert hundred(np.array([0.335, 0.336, 0.328]), 0) == [34, 33, 33]


def test_without_shiny_it_says_what_to_install(page, monkeypatch):
    monkeypatch.setattr(server, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="extra `calculator`"):
        calculator(page.model)
