"""What an outcome says of its causes and unit, and how they are matched with a model's."""

import pickle

import numpy as np
import pandas as pd
import pytest

from subforest import FineGray, InputError, incidence, validate
from subforest.core.causes import event_place
from subforest.core.notes import collecting
from subforest.core.outcome import Outcome
from subforest.core.outcome_frames import as_frame, as_outcome
from subforest.examples.small import small_cohort

NAMES = ["relapse", "death"]


@pytest.fixture(params=["exact times", "whole years"])
def y(request):
    rng = np.random.default_rng(0)
    time, status = rng.uniform(0, 10, 2000), rng.choice(3, 2000, p=[0.5, 0.15, 0.35])
    return as_frame(
        Outcome(time if request.param == "exact times" else np.ceil(time), status, NAMES, "years")
    )


def swapped(y, a=1, b=2):
    return y.assign(status=y.status.replace({a: b, b: a}))


def renumbered(y):
    return y.reset_index(drop=True)


HARMLESS = {
    "copy": lambda y: y.copy(),
    "pickle": lambda y: pickle.loads(pickle.dumps(y[:500])),
    "subset": lambda y: y[y.time > 3],
    "few rows": lambda y: renumbered(y[5:8]),
    "events only": lambda y: renumbered(y[y.status > 0]),
    "shuffle": lambda y: renumbered(y.sample(frac=1, random_state=0)),
    "sort": lambda y: y.sort_values("time", ignore_index=True),
    "resample": lambda y: renumbered(y.sample(frac=1, replace=True, random_state=0)),
    "concatenation": lambda y: pd.concat([y[1000:], y[:300]], ignore_index=True),
    "other index": lambda y: y.set_axis([f"p{i}" for i in y.index]),
    "cut short": lambda y: y.assign(status=y.status.where(y.time <= 4.5, 0), time=y.time.clip(upper=4.5)),
    "types": lambda y: y.astype({"time": np.float32, "status": float}),
}
RECODINGS = {
    "swap": swapped,
    "swap with censoring": lambda y: swapped(y, 0, 1),
    "merge": lambda y: y.assign(status=y.status.clip(upper=1)),
    "swap in a subset": lambda y: swapped(y[100:900]),
    "swap in a renumbered subset": lambda y: swapped(renumbered(y[100:900])),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_labels_last_while_they_hold(y, change):
    outcome = as_outcome(HARMLESS[change](y))
    untraceable = y.time.nunique() == 10 and change in ("few rows", "resample", "concatenation")
    assert (outcome.causes[0], outcome.unit) == (1 if untraceable else NAMES[0], "years")


@pytest.mark.parametrize("change", RECODINGS)
def test_recoded_statuses_lose_their_names_and_keep_the_unit(y, change):
    outcome = as_outcome(RECODINGS[change](y))
    assert (outcome.causes[0], outcome.unit) == (1, "years")


def test_rescaled_times_lose_their_unit(y):
    y["time"] *= 12
    assert (as_outcome(y).causes, as_outcome(y).unit) == (NAMES, None)
    assert as_outcome(renumbered(y[100:900])).unit is None


def test_labels_that_the_user_gives_are_believed(y):
    y = swapped(y).assign(time=12 * y.time)
    y.attrs["causes"] = NAMES[::-1]
    assert (as_outcome(y).causes, as_outcome(y).unit) == (NAMES[::-1], None)
    y.attrs["unit"] = "months"
    assert as_outcome(y).unit == "months"


def test_labelled_outcomes_can_be_stored_and_leave_no_rows_in_a_model(y, tmp_path):
    y.to_parquet(tmp_path / "y.parquet")
    assert as_outcome(pd.read_parquet(tmp_path / "y.parquet")).causes == NAMES
    model = FineGray().fit(np.random.default_rng(0).normal(size=(len(y), 1)), y)
    assert (type(model.causes_), type(model.time_unit_)) == (list, str)


@pytest.mark.parametrize("fields", [("status", "ftime"), ("ftime", "status")])
def test_competing_risks_of_scikit_survival(fields):
    columns = {"status": np.array([0, 2, 1, 3], np.int32), "ftime": np.array([4.0, 3.0, 2.0, 1.0])}
    outcome = as_outcome(np.rec.fromarrays([columns[name] for name in fields], names=fields))
    assert (outcome.time.tolist(), outcome.status.tolist()) == ([4, 3, 2, 1], [0, 2, 1, 3])


def test_statuses_of_one_and_two_get_a_note():
    X, y = small_cohort()
    coded_as_in_r = y.assign(status=1 + (y.status == 1))
    for call in (lambda y: FineGray().fit(X, y), incidence, lambda y: validate(*y.T.values, X.age / 200, 2)):
        for outcome, expected in (coded_as_in_r, 1), (y, 0):
            with collecting(pass_on=False) as notes:
                call(outcome)
            assert [each.code for each in notes].count("nobody-censored") == expected


@pytest.mark.parametrize(
    ("cohort", "model", "place"),
    [
        (["Kidney_Failure", "dead"], ["kidney failure", "death"], 0),
        (["Died", "ESKD"], ["kidney failure", "death"], 1),
        (["graft, dialysis"], ["dialysis, graft", "death"], 0),
        (["stroke", "death"], ["kidney failure", "death"], None),
        (["1", "relapse"], ["relapse", "death"], None),
        (["1", "2"], ["relapse", "death"], 0),
        (["relapse", "death"], [1, 2], 0),
        (["death", "relapse"], ["1", "death"], 1),
        (["2", "1"], ["1", "2"], None),
        ([1, 2], ["2", "1"], 0),
        (["2", "3"], ["1", "2"], 0),
        (["2"], ["1", "2"], None),
        (["verstorben", "Dialyse"], ["1", "2"], None),
        (["death"], ["1"], 0),
        (["death", "transplant"], ["1", "transplant"], 0),
    ],
)
def test_which_of_a_models_causes_is_the_event(cohort, model, place):
    assert event_place(cohort, model) == place


def test_statuses_take_the_numbers_of_a_models_causes():
    def among(own, causes):
        return Outcome.coded([1, 2, 3], [0, 1, 2], own).among(causes).status.tolist()

    assert among(["death", "relapse"], NAMES) == [0, 2, 1]
    assert among(None, NAMES) == among(NAMES, [1, 2]) == among(None, ["2", "1"]) == [0, 1, 2]
    for own in ["stroke", "death"], ["relapse", "stroke"]:
        with pytest.raises(InputError, match=r"'stroke'.*y.attrs\['causes'\] = \['relapse', 'death'\]"):
            among(own, NAMES)
