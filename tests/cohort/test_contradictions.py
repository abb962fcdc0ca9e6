"""Columns that contradict how the outcome was named, and their harmless look-alikes."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from cohort.messes import CLOSED, clean_cohort
from subforest import read_cohort
from subforest.cohort.missing_codes import means_unknown
from subforest.cohort.reader import read_table
from subforest.cohort.values.cells import as_column
from subforest.cohort.values.recoding import tick_box
from subforest.core.errors import InputError
from subforest.core.phrases import entered_by

DATED = clean_cohort(1500)
DATED["end"] = DATED.start + pd.to_timedelta(DATED.pop("time"), "D")
CLEAN = clean_cohort(1500).drop(columns="start")
EVENT, DIED, CENSORED = (CLEAN.status == code for code in (1, 2, 0))
ALONE = CLEAN.assign(status=1 * EVENT)  # death counts as censoring
DATES = {"start": "start", "end": "end", "time_unit": "days"}


def read(frame, **options):
    with entered_by("command"):
        return read_cohort(frame, **({} if "start" in options else {"time": "time"}) | options)


def some(share, seed=1):
    return np.random.default_rng(seed).random(len(CLEAN)) < share


def assert_clean(cohort):
    assert cohort.status.tolist() == CLEAN.status.tolist()
    np.testing.assert_allclose(cohort.time, CLEAN.time)


def labelled(path, frame, **labels):
    pyreadstat.write_sav(frame, path / "a.sav", variable_value_labels=labels)
    return path / "a.sav"


@pytest.mark.parametrize(
    ("name", "dead", "alive"),
    [
        ("is_alive", False, True),
        ("v", "Dead", "Alive"),
        ("v", "1:DECEASED", "0:LIVING"),
        ("v", "graft", "none"),
    ],
)
def test_an_indicator_is_read_by_its_words(name, dead, alive):
    cohort = read(ALONE.assign(**{name: np.where(DIED, dead, alive)}), competing_status=name)
    assert_clean(cohort)
    assert (cohort.causes[1], cohort.indicators) == ("v" if name == "v" else "death", [name])


@pytest.mark.parametrize("labels", [{0: "Dead", 1: "Alive"}, {1: "Zgon", 0: "Obserwacja"}])
def test_an_indicator_is_read_by_its_value_labels_or_else_its_codes(labels, tmp_path):
    frame = ALONE.assign(v=1 * (DIED if labels[1] == "Zgon" else ~DIED))
    assert_clean(read(labelled(tmp_path, frame, v=labels), competing_status="v"))


@pytest.mark.parametrize(
    ("name", "values"), [("v", 1 * ~DIED), ("cnsr", 1 * some(0.5)), ("vital_status", 1 * some(0.5))]
)
def test_an_indicator_that_may_be_upside_down_is_asked_about(name, values):
    frame = ALONE.assign(**{name: values})
    with pytest.raises(InputError, match=f"--competing {name}=1 or --competing {name}=0"):
        read(frame, competing_status=name)
    found = read(frame, competing_status=name, competing=f"{name}=0").status
    assert np.array_equal(found == 2, (values == 0) & ~EVENT)


def test_the_codes_of_the_status_say_nothing_of_an_indicator():
    frame = CLEAN.assign(status=1 + EVENT, died=1 * DIED)
    assert_clean(read(frame, censored=1, event=2, competing_status="died"))
    frame = ALONE.assign(died=1 + DIED)
    assert_clean(read(frame, competing=2, competing_status="died"))
    with pytest.raises(InputError, match="no label left for the event"):
        read(frame, competing=2, censored="0,1", competing_status="died")
    with pytest.raises(InputError, match="--competing died=1 or --competing died=2"):
        read(frame.assign(status=2 * EVENT + 1 * ~EVENT), censored=1, event=2, competing_status="died")


def test_a_status_that_includes_the_competing_event_is_refused():
    with pytest.raises(InputError, match="seems to include it"):
        read(CLEAN.assign(status=1 * ~CENSORED, died=1 * DIED), competing_status="died")


@pytest.mark.parametrize("name", ["cens", "zensiert", "event_free"])
def test_a_name_that_goes_either_way_is_asked_about_only_if_its_events_come_late(name):
    frame = CLEAN.drop(columns="status")
    assert np.array_equal(read(frame.assign(**{name: 1 * ~CENSORED}), status=name).status, ~CENSORED)
    with pytest.raises(InputError, match="--censored 1 --event 0"):
        read(frame.assign(**{name: 1 * CENSORED}), status=name)


def test_value_labels_are_asked_about_only_if_they_contradict_the_codes(tmp_path):
    for labels in ("Obserwacja", "Dializa", "Zgon"), ("No remission", "Remission", "Graft loss"):
        assert_clean(read(labelled(tmp_path, CLEAN, status=dict(enumerate(labels)))))
    for labels in ("Censored", "Death without ESKD", "ESKD"), ("Dead", "A", "B"), ("A", "B", "Lost"):
        with pytest.raises(InputError, match="which by default means"):
            read(labelled(tmp_path, CLEAN, status=dict(enumerate(labels))))


def test_a_code_that_stata_holds_as_missing_is_no_empty_cell(tmp_path):
    status = CLEAN.status.where(EVENT).astype(object).mask(EVENT & some(0.3), "a")
    frame = pd.DataFrame({"time": CLEAN.time, "status": status})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", missing_user_values={"status": ["a"]})
    with pytest.raises(InputError, match="too many to ignore"):
        read(tmp_path / "a.dta")


def test_a_competing_time_is_converted_by_its_name_where_its_values_cannot_tell():
    frame = ALONE.assign(died=1 * DIED, os_weeks=(CLEAN.time + 10 + CLEAN.age) / 7)
    options = {"competing_status": "died", "competing_time": "os_weeks", "after_follow_up": "count"}
    np.testing.assert_allclose(read(frame, time_unit="days", **options).time[DIED], 7 * frame.os_weeks[DIED])
    with pytest.raises(InputError, match=r"is in weeks, by its name; .* --time-unit"):
        read(frame, **options)


def test_a_unit_in_a_name_is_not_that_of_a_horizon():
    assert_clean(read(CLEAN.rename(columns={"time": "fu_5_years"}), time="fu_5_years", time_unit="days"))


def test_times_in_several_units_need_that_of_the_horizons():
    with pytest.raises(InputError, match=r"several units .* --time-unit weeks"):
        read(CLEAN.assign(unit=np.where(some(0.5), "days", "weeks")))
    assert "unit" in read(CLEAN.assign(unit=np.where(some(0.5), "ICU", "ward"))).covariates


def test_a_heap_of_99_among_the_times():
    months = np.ceil(CLEAN.time / 30)
    assert len(read(CLEAN.assign(time=months))) == len(CLEAN)
    with pytest.raises(InputError, match="--missing time=99"):
        read(CLEAN.assign(time=months.mask(EVENT & some(0.3), 99)))


@pytest.mark.parametrize("filler", ["", "2029-12-31", "9999-12-31", "0000-00-00", "start"])
def test_whatever_stands_for_an_open_end_a_closing_date_settles_it(filler):
    open_end = CENSORED & (DATED.end == CLOSED)
    frame = DATED.assign(end=DATED.end.astype(str).mask(open_end, DATED.astype(str).get(filler, filler)))
    with pytest.raises(InputError, match="--closing-date 2022-"):
        read(frame, **DATES)
    assert_clean(read(frame, closing_date="2022-12-31", **DATES))


def test_a_date_of_death_that_is_unknown_or_a_word():
    dod, options = DATED.end.astype(str).where(DIED), DATES | {"competing_time": "dod"}
    frame = DATED.assign(status=1 * EVENT)
    with pytest.raises(InputError, match="100% of them had a competing event"):
        read(frame.assign(dod=dod.mask(DIED & some(0.2), "unknown")), **options)
    with pytest.raises(InputError, match="--missing dod=alive"):
        read(frame.assign(dod=dod.fillna("alive")), **options)
    assert_clean(read(frame.assign(dod=dod.fillna("alive")), missing="dod=alive", **options))


def test_an_offer_pairs_a_second_competing_event_with_its_time():
    graft = DIED & some(0.5)
    frame = DATED.assign(status=1 * EVENT, dod=DATED.end.where(DIED & ~graft), tx=1 * graft)
    with pytest.raises(
        InputError, match="--competing-status dod --competing-status tx --competing-time end,"
    ):
        read(frame, competing_time="dod", **DATES)
    cohort = read(frame, competing_status="dod,tx", competing_time="dod,end", **DATES)
    assert np.array_equal(cohort.status, CLEAN.status + graft)


def test_a_date_of_any_name_that_ends_follow_up_early_is_an_event():
    frame = DATED.assign(status=1 * EVENT)
    with pytest.raises(InputError, match="--competing-time v,"):
        read(frame.assign(v=DATED.end.where(DIED)), **DATES)
    assert len(read(frame.assign(last_lab=DATED.end.where(some(0.7))), **DATES)) == len(CLEAN)


def test_death_of_no_name_shows_by_filling_the_earliest_censoring():
    rng = np.random.default_rng(0)
    event, death, closed = rng.exponential(12, 1500), rng.exponential(12, 1500), rng.uniform(3, 10, 1500)
    time = np.min([event, death, closed], axis=0)
    with pytest.raises(InputError, match="--competing-status v, if it was known at the start say --keep v"):
        read(pd.DataFrame({"time": time, "status": 1 * (time == event), "v": 1 * (death < closed)}))


def test_an_event_of_unknown_cause_shows_by_a_column_that_all_events_have():
    frame = CLEAN.assign(status=CLEAN.status.mask(some(0.2), 0), v=1 * ~CENSORED)
    with pytest.raises(InputError, match=r"'v' records another event .* correct their status"):
        read(frame)


def test_one_event_in_two_columns_is_one_question():
    frame = ALONE.assign(died=1 * DIED, v=1 * DIED)
    with pytest.raises(InputError, match=r"\A[^\n]*'died'[^\n]*\Z"):
        read(frame)
    assert list(read(frame, ignore_event="v").set_aside) == ["died", "v"]


def test_late_entry_and_loss_to_follow_up_are_no_events():
    late = DATED.start > "2017-01-01"
    frame = ALONE.assign(period=1 * late, new_drug=1 * np.where(late, some(0.6), some(0.05)))
    assert read(frame).set_aside == {}
    assert list(read(CLEAN.assign(lost=1 * (CENSORED & (DATED.end < CLOSED)))).set_aside) == ["lost"]


def test_an_earlier_time_that_everyone_has_does_not_date_the_event():
    frame = CLEAN.assign(status=1, pfs=np.ceil(CLEAN.time * np.where(some(0.7), 0.5, 1)))
    assert list(read(frame).set_aside) == ["pfs"]


@pytest.mark.parametrize("label", ["Unknown", "9 = not done", "Don't know", "N/A", "refused / no answer"])
def test_labels_that_mean_unknown(label):
    assert means_unknown(label)


@pytest.mark.parametrize(
    "label", ["no statin", "No recurrence", "no response", "rapid decline", "No reported pain"]
)
def test_a_label_that_only_begins_like_unknown_keeps_its_values(label, tmp_path):
    path = labelled(tmp_path, pd.DataFrame({"dose": [0.0, 10, 20, 40]}), dose={0: label})
    assert read_table(path).numbers("dose").tolist() == [0, 10, 20, 40]


@pytest.mark.parametrize(("gaps", "box"), [(6, {}), (60, {"": "0"})])
def test_ones_with_a_few_gaps_are_no_tick_box(gaps, box):
    assert tick_box(as_column(pd.Series([1.0] * (300 - gaps) + [None] * gaps))) == box
