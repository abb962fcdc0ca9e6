"""The calculator for a patient who is free of events at a given time."""

from copy import copy

import numpy as np
import pytest
from bs4 import BeautifulSoup

from age_cohort import by_age, model_by_age
from subforest import CauseSpecificCox, Cox, FineGray, InputError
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


@pytest.mark.parametrize("kind", [CauseSpecificCox, FineGray, Cox])
def test_a_stratum_is_chosen_like_any_category(kind):
    X, y = by_age(800)
    X = X.assign(centre=np.where(y.time - y.entry < 8, "north", "south"))  # so their baselines differ
    page = Page(Calculator(kind(formula="marker + strata(centre)").fit(X[["marker", "centre"]], y), [80]), "")
    risks = []
    for place, centre in enumerate(["north", "south"]):
        risk = page.model.predict_cif({"marker": 1, "centre": centre}, 80, given=70).item()
        risks.append(shown(page, ["70", "1", str(place)]).select_one("#risk").text)
        assert risks[-1] == percent(risk)
    assert risks[0] != risks[1] and "centre" in shown(page, ["70", "1", ""]).text
