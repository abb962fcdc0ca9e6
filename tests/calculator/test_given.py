"""The calculator for a patient who is free of events at a given time."""

from copy import copy

import pytest
from bs4 import BeautifulSoup

from age_cohort import model_by_age
from subforest import CauseSpecificCox, InputError
from subforest.calculator.answer import Calculator
from subforest.calculator.page import Page, percent

PATIENT = {"marker": 1.0, "male": 1}


@pytest.fixture(scope="module")
def page():
    model = copy(model_by_age())
    model.metadata_, model.time_unit_ = {"entry": "age_in", "horizons": [80], "windows": [10]}, "years"
    return Page(Calculator(model), "Title")


def shown(page, *question):
    return BeautifulSoup(page.answer(page.calculator.answer(*question)), "html.parser")


def test_it_asks_for_the_age_and_assumes_none(page):
    form = BeautifulSoup(page.form(), "html.parser")
    assert form.select_one(".name").text == "Age now (years)" and not form.input.get("value")
    labels = [each.parent.text for each in form.select("[name=horizon]")]
    assert labels == ["Up to age 80", "The next 10 years", "Lifetime"]
    for age, reason in ("", "Still to enter: Age now"), ("30", "model begins"), ("85", "not before"):
        assert reason in shown(page, [age, "1", "1"], 0).text


def test_each_period_shows_the_librarys_risk_from_that_age(page):
    model, end = page.model, page.model.last_time_
    words = ["to age 80", "to age 72.5", f"on, for life (to age {end:g})"]
    for position, stop in enumerate([80, 72.5, end]):
        answer, risk = shown(page, ["62,5", "1", "1"], position), model.predict_cif(PATIENT, stop, given=62.5)
        assert answer.h2.text.endswith(f"from age 62.5 {words[position]}")
        assert answer.select_one("#risk").text == percent(risk.item())
        assert (
            percent(model.predict_interval(PATIENT, stop, given=62.5).max())
            in answer.select_one("#limits").text
        )
        points = [float(cell.text.replace("−", "-").strip("%")) for cell in answer.select("td:last-child")]
        assert sum(points[:-1]) == pytest.approx(100 * risk.item(), abs=0.2)
        assert answer.polyline["points"].startswith("0.00,100.00") and "Age now" not in answer.table.text
        assert min(float(tick.text) for tick in answer.select(".tick")) >= 62.5


def test_any_model_can_ask_for_a_landmark(cohort):
    model = CauseSpecificCox(missing="indicator", penalty=1).fit(cohort.covariates, cohort.outcome)
    page = Page(Calculator(model, windows=[730], given=365), "Title")
    assert BeautifulSoup(page.form(), "html.parser").input["value"] == "365"
    answer = shown(page, ["400", "80", "1", "1", ""])
    risk = page.model.predict_cif({"age": 80, "<i>lab</i>": 1, "smoker": 1, "ward": None}, 1130, given=400)
    assert answer.h2.text.endswith("from 400 days to 1130 days")
    assert answer.select_one("#risk").text == percent(risk.item())
    with pytest.raises(InputError, match="not before the horizon"):
        Calculator(model, [730], given=1000)
