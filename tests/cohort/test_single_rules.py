"""Cohorts that only one rule of the reader can tell from a clean one, so that each rule is held by itself."""

import numpy as np
import pandas as pd
import pytest

from cohort.test_contradictions import (
    ALONE,
    CENSORED,
    CLEAN,
    DATED,
    DATES,
    DIED,
    EVENT,
    assert_clean,
    labelled,
    read,
    some,
)
from cohort.test_screening import illness_and_death, patients, visits
from subforest.cohort.incomplete_rows import why_not_left_out
from subforest.cohort.missing_codes import suspect_codes
from subforest.core.errors import InputError
from subforest.core.outcome import Outcome

NOISE = np.random.default_rng(7).normal(size=len(CLEAN))
LAST_VISIT = ALONE.assign(  # which came some weeks before a death
    time=(CLEAN.time - DIED * CLEAN.age).clip(lower=1), last=CLEAN.time, died=1 * DIED
)
BOTH = {"competing_status": "died", "competing_time": "last"}


def stop(frame, **options):
    with pytest.raises(InputError) as caught:
        read(frame, **options)
    return str(caught.value)


def test_deaths_soon_after_the_last_visit_are_asked_about():
    assert "--competing-status died --competing-time last" in stop(LAST_VISIT[LAST_VISIT.time > 1])
    a_fifth = LAST_VISIT.assign(time=LAST_VISIT.time.where(some(0.2), CLEAN.time))
    assert "--after-follow-up count" in stop(a_fifth, **BOTH)


def test_a_death_on_the_day_after_the_last_visit_counts():
    assert_clean(read(LAST_VISIT.assign(time=CLEAN.time - DIED), **BOTH))


def test_an_undated_death_comes_after_the_event():
    after = EVENT & some(0.5)
    assert_clean(read(ALONE.assign(died=1 * (DIED | after), last=CLEAN.time.mask(after)), **BOTH))


def test_rounding_in_another_unit_moves_no_time():
    assert_clean(read(ALONE.assign(died=1 * DIED, last=(CLEAN.time / 30.4375).round()), **BOTH))


def test_a_tick_or_a_date_is_an_indicator():
    for name, tick in ("died", "x"), ("dod", "2020-01-31"):
        frame = ALONE.assign(**{name: np.where(DIED & some(0.9), tick, "")})
        assert f"--competing-status {name}, or else" in stop(frame)
        assert_clean(read(frame.assign(**{name: np.where(DIED, tick, "")}), competing_status=name))


def test_a_competing_label_of_the_status_is_not_that_of_an_indicator():
    graft = DIED & some(0.5)
    frame = CLEAN.assign(status=CLEAN.status.mask(graft, 0), tx=2 - graft)
    assert "--competing tx=1" in stop(frame, competing=2, competing_status="tx")


def test_a_telling_name_needs_less_of_the_values():
    values = 1 * ((DIED & some(0.5)) | (EVENT & some(0.3)))
    assert "--keep event2" in stop(ALONE.assign(event2=values))
    for name, options in ("v", {}), ("event2", {"keep": "event2"}):
        assert name in read(ALONE.assign(**{name: values}), **options).covariates


def test_the_events_own_date_is_known_by_its_name_and_counts_only_within_follow_up():
    late = CENSORED & some(0.005)
    day, seen = pd.Timedelta(days=1), EVENT & some(0.8)
    frame = DATED.rename(columns={"status": "krt"}).assign(
        end=DATED.end + day * (300 * seen), krt_date=(DATED.end + day * (50 * late)).where(seen | late)
    )
    assert "--event-time krt_date" in stop(frame, status="krt", **DATES)
    assert_clean(read(frame, status="krt", event_time="krt_date", **DATES))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("v", np.where(DIED, np.where(some(0.75), 1, CLEAN.index % 48 + 1), 0), "tell how follow-up ended"),
        ("v", np.log(CLEAN.time) + 0.01 * NOISE, "follows the time"),
        ("cause_of_death", np.where(some(0.3) | (DIED & some(0.5, 2)), "a", "b"), "its name and its values"),
        ("exit_year", 2000 + CLEAN.time / 365 + 3 * NOISE, "its name and its values"),
    ],
)
def test_each_kind_of_leak(name, values, reason):
    rows = slice(None) if name != "v" or "time" in reason else ~DIED | (DIED.cumsum() <= 40)
    assert reason in read(CLEAN.assign(**{name: values})[rows]).set_aside[name]


def test_a_leak_where_nobody_is_censored():
    assert list(read(CLEAN.assign(v=1 * DIED)[~CENSORED], competing=2).set_aside) == ["v"]


def test_two_strong_predictors_are_no_age_at_exit_and_entry():
    frame = CLEAN.assign(a=CLEAN.time / 1000 + 0.4 * NOISE, b=0.05 * NOISE[::-1])
    assert read(frame).set_aside == {}


def test_an_endpoint_that_equals_follow_up_only_in_those_with_an_event():
    values = np.where(CENSORED, 4000 + 99 * NOISE, CLEAN.time + 900 * some(0.5) * np.abs(NOISE)).round()
    assert "time of another endpoint" in read(CLEAN.assign(v=values), keep="v").notes[0]


@pytest.mark.parametrize(
    ("time", "flag", "beside"),
    [("os_days", "os", False), ("t1", "d1", False), ("v", "died", False), ("v", "v2 event", True)],
)
def test_each_way_in_which_names_pair_a_time_with_its_indicator(time, flag, beside):
    frame = illness_and_death()[0].rename(columns={"last": time, "died": flag})
    frame = frame if beside else frame[[flag, *frame.columns[:-1]]]
    assert f"--competing-status {flag if ' ' not in flag else repr(flag)} --competing-time {time}" in stop(
        frame
    )


def test_of_two_indicators_of_death_the_one_beside_the_time_is_its_own():
    frame = illness_and_death()[0].rename(columns={"died": "cardiac_death"})
    frame.insert(0, "died", frame.cardiac_death)
    assert "--competing-status cardiac_death --competing-time last" in stop(frame)


def test_an_indicator_far_from_its_time_is_asked_about():
    frame = illness_and_death()[0].rename(columns={"died": "v"})
    assert "whose indicator may be 'v'" in stop(frame[["v", *frame.columns[:-1]]])


def test_death_is_no_indicator_of_an_earlier_endpoint():
    frame = illness_and_death()[0].rename(columns={"time": "v", "status": "w"})
    cohort = read(
        frame.assign(dead=frame.died * (frame.index % 20 == 0)).drop(columns="w"),
        time="last",
        status="died",
        keep="dead",
    )
    assert "indicator of another endpoint" not in str(cohort.notes)


def test_visits_show_by_one_covariate_that_stays_the_same():
    frame = visits(patients(), "k").sample(frac=1, random_state=0)
    assert "share outcome and covariates" in stop(frame[["lab", "age", "time", "status"]])


def test_a_few_categories_are_no_identifier_whatever_their_name():
    assert len(read(CLEAN.assign(study_id=CLEAN.index % 4))) == len(CLEAN)


@pytest.mark.parametrize(("name", "code", "found"), [("crp", -1, [-1]), ("bmi", 0, [0]), ("loss", 0, [])])
def test_a_negative_code_and_an_impossible_zero(name, code, found):
    assert suspect_codes(name, np.where(some(0.1), code, 27 + 4 * NOISE), []) == found


def test_a_heap_of_nines_among_larger_measurements():
    assert suspect_codes("acr", np.where(some(0.2), 9999, np.exp(7 + 1.5 * NOISE).round()), []) == [9999]


@pytest.mark.parametrize(("n", "digits"), [(30, 0), (45, -1), (400, -3)])
def test_a_fifth_of_nines_among_few_or_coarse_measurements(n, digits):
    acr = np.r_[np.exp(7.5 + NOISE[: n - 1]).round(digits), 12_000]
    assert suspect_codes("acr", acr, []) == []
    assert suspect_codes("acr", np.where(np.arange(n) < n / 5, 9999, acr), []) == [9999]


def test_a_column_of_units_may_spell_one_unit_in_two_ways():
    def with_units(*units):
        return CLEAN.assign(lab=NOISE, lab_unit=np.where(some(0.5), *units))

    assert "lab" in read(with_units("ng/mL", "µg/L")).covariates
    assert "--exclude lab,lab_unit" in stop(with_units("U/L", "µkat/L"))


def test_a_date_that_lies_decades_before_the_others():
    frame = DATED.assign(start=DATED.start.mask(DATED.index == 3, pd.Timestamp("1930-01-01")))
    assert "--missing 'start=1930-01-01 " in stop(frame, **DATES)


def test_more_rows_need_less_evidence_against_leaving_them_out():
    def reason(status, lacking):
        return why_not_left_out(np.arange(len(status)) < lacking, Outcome(np.ones(len(status)), status, [1]))

    status = np.r_[[0] * 65, [1] * 35, [0, 1] * 2000]  # p is near 0.004
    assert reason(status[:1500], 100) and not reason(status, 100)
    status = np.r_[[-1] * 8, [0] * 1000, [1] * 200]
    assert reason(status[:1050], 8) and not reason(status, 8)


def test_labels_in_unknown_words_are_doubted_if_the_censored_leave_early(tmp_path):
    frame = CLEAN.assign(status=CLEAN.status.map({0: 1, 1: 0, 2: 2}))
    assert "--censored B --event A" in stop(labelled(tmp_path, frame, status=dict(enumerate("ABC"))))


def test_whole_years_may_start_at_0():
    frame = CLEAN.assign(time=CLEAN.time // 1500)
    assert np.mean(frame.time[DIED] == 0) > 0.5 and len(read(frame)) == len(CLEAN)
