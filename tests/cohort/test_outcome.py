"""Status labels, times and dates, and the count of rows left out."""

import io

import numpy as np
import pandas as pd
import pytest

from subforest.cohort.baseline_table import baseline_table, left_out_table, participant_flow
from subforest.cohort.reader import read_cohort
from subforest.core.errors import InputError
from subforest.core.notes import NoteWarning

LABELLED = "time,status\n1,KF\n2,dead\n3,alive\n4,KF\n5,alive\n"


def dated(*pairs):
    return "start;end;status\n" + "".join(f"{start};{end};1\n" for start, end in pairs)


def test_the_user_names_the_labels(read):
    cohort = read(LABELLED, event="kf", competing="dead", censored="alive")
    assert cohort.status.tolist() == [1, 2, 0, 1, 0]
    assert cohort.labels == {0: "alive", 1: "KF", 2: "dead"}


def test_censoring_is_never_guessed(read):
    with pytest.raises(InputError, match=r"cohort.csv: column 'status' .*\('alive'\) in rows 4, 6;"):
        read(LABELLED, event="KF", competing="dead")
    with pytest.raises(InputError, match=r"\('alive', 'dead', 'KF'\)"):
        read(LABELLED)


@pytest.mark.parametrize("competing", [[2, 3], ["2", "3.0"], "2,3"])
def test_several_competing_causes(read, competing):
    text = "time,status\n1,1\n2,2\n3,3\n4,0\n"
    assert read(text, competing=competing).status.tolist() == [1, 2, 3, 0]
    with pytest.raises(InputError, match=r"no stated meaning \('3'\) in row 4; .* say --competing 2,3,"):
        read(text)


def test_causes_stay_apart_in_the_order_named(read):
    text = "time,status\n1,KF\n2,dead\n3,moved\n4,alive\n,lost\n5,graft\n"
    competing = ["moved", "lost", "nobody", "dead"]
    cohort = read(text, event=["KF", "graft"], competing=competing, censored="alive", time_unit="days")
    assert cohort.status.tolist() == [1, 3, 2, 0, 1]
    assert cohort.outcome.attrs == {"causes": ["KF, graft", "moved", "dead"], "unit": "days"}
    assert list(baseline_table(cohort))[-3:] == ["Moved (n=1)", "Dead (n=1)", "Alive (n=1)"]
    assert "Included: competing event (dead)" in participant_flow(cohort)["Step"].tolist()
    with pytest.raises(InputError, match="21 causes, past the limit of 20"):
        read("time,status\n" + "".join(f"1,{i}\n" for i in range(22)), competing=range(2, 22))


def test_notes_reach_the_caller_in_the_librarys_words():
    frame = pd.DataFrame({"time": [1, 2, None], "status": [1, 2, 1], "x": 5})
    with pytest.warns(NoteWarning) as heard:
        cohort = read_cohort(frame, time="time", competing=2)
    assert [warning.message.note.code for warning in heard] == [note.code for note in cohort.notes]
    assert [note.code for note in cohort.notes] == ["left-out", "set-aside", "nobody-censored"]
    assert "row 3" in str(heard[0].message) and "row 3" not in cohort.notes[0]  # which a report shows


def test_status_one_and_two_must_be_settled(read):
    text = "time,status\n1,1\n2,2\n3,2\n"
    with pytest.raises(InputError, match=r"as in R say --censored 1 --event 2, .* say --competing 2"):
        read(text)
    assert read(text, competing=2).status.tolist() == [1, 2, 2]
    assert read(text, competing=2).notes[0].startswith("Nobody is censored")
    assert read(text, censored=1, event=2).status.tolist() == [0, 1, 1]
    with pytest.raises(InputError, match=r"no stated meaning \('1'\)"):
        read(text, event=2)


def test_true_and_false_are_one_and_zero(read):
    assert read("time,status\n1,TRUE\n2,FALSE\n").status.tolist() == [1, 0]
    assert read_cohort(
        pd.DataFrame({"time": [1, 2], "status": [True, False]}), time="time"
    ).status.tolist() == [1, 0]


def test_a_label_has_one_role_and_an_unused_one_is_noted(read):
    with pytest.raises(InputError, match="'KF' is given as both"):
        read(LABELLED, event="KF", competing=["dead", "kf"], censored="alive")
    cohort = read(LABELLED, event="KF", competing=["dead", "moved"], censored="alive")
    assert cohort.notes == ["No row has the status 'moved', given as --competing."]


def test_none_can_be_the_label_of_the_censored(read):
    assert read("time,status\n1,None\n2,1\n3,NA\n", censored=["None", "NA"]).status.tolist() == [0, 1, 0]


def test_every_row_left_out_is_counted_with_its_reason(read):
    cohort = read("time,status,x\n1,1,\n,0,1\n\n3,NA,2\nNA,,3\n0,2,4\n")
    assert cohort.time.tolist() == [1, 0]
    assert np.isnan(cohort.covariates["x"][0])
    assert left_out_table(cohort).iloc[:, :2].to_numpy().tolist() == [
        [3, "No time in column 'time'"],
        [4, "Empty row"],
        [5, "No status in column 'status'"],
        [6, "No status in column 'status'"],
    ]
    assert participant_flow(cohort)["Subjects"].tolist() == [6, 1, 2, 1, 2, 1, 1, 0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("-1", "is negative in row 3"), ("inf", "is infinite in row 3"), ("2 y", r"\('2 y'\) in row 3")],
)
def test_impossible_times_are_refused(read, cell, message):
    with pytest.raises(InputError, match=f"cohort.csv: column 'time' .*{message}"):
        read(f"time,status\n1,1\n{cell},0\n3,0\n")


def test_follow_up_is_given_in_one_way(read):
    for keywords in ({"time": None}, {"start": "a"}, {"start": "a", "end": "b", "time": "time"}):
        with pytest.raises(InputError, match="either as --time, or as the dates"):
            read(LABELLED, **keywords)
    with pytest.raises(InputError, match="holds dates: use --start and --end"):
        read("time,status\n2020-01-01,1\n")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"),
        *("%d %b %Y", "%d%b%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
        *("%d%b%Y:%H:%M:%S", "serial"),
    ],
)
def test_spellings_of_dates_give_the_same_days(read, spelling):
    rng = np.random.default_rng(1)
    days = rng.integers(0, 4000, 60)
    start = pd.Timestamp("1995-01-01") + pd.to_timedelta(rng.integers(0, 9000, 60), "D")
    both = start, start + pd.to_timedelta(days, "D")
    cells = [
        (d - pd.Timestamp("1899-12-30")).days if spelling == "serial" else d.strftime(spelling) for d in both
    ]
    cohort = read(dated(*zip(*cells, strict=True)), start="start", end="end", time_unit="days")
    assert cohort.time.tolist() == days.tolist()


def test_dates_give_years_unless_told_otherwise(read):
    text = dated(("2016-01-01", "2020-01-01"), ("2016-01-01 06:00", "2016-01-01 18:00"))
    assert read(text, start="start", end="end").time.tolist() == [4, 0.001368925394]
    assert read(text, start="start", end="end", time_unit="months").time[0] == 48


def test_day_and_month_are_never_guessed(read):
    keywords = {"start": "start", "end": "end", "time_unit": "days"}
    with pytest.raises(InputError, match=r"'start' .* day or the month first \('01/02/2021'\) in row 2; say"):
        read(dated(("01/02/2021", "01/03/2021")), **keywords)
    assert read(dated(("01/02/2021", "01/03/2021")), date_order="dmy", **keywords).time[0] == 28
    assert read(dated(("01/02/2021", "01/03/2021")), date_order="mdy", **keywords).time[0] == 1
    assert read(dated(("01/02/2021", "13/02/2021")), **keywords).time[0] == 12


@pytest.mark.parametrize(
    ("end", "message"),
    [
        ("2019-12-31", "is before 'start' in row 3"),
        ("2021-02-30", r"not dates \('2021-02-30'\) in row 3"),
        ("2021", r"not dates \('2021'\) in row 3"),
        ("9999-12-31", "over 130 years after 'start' in row 3"),
    ],
)
def test_impossible_dates_are_refused(read, end, message):
    with pytest.raises(InputError, match=f"column 'end' .*{message}"):
        read(dated(("2020-01-01", "2021-01-01"), ("2020-01-01", end)), start="start", end="end")


def test_a_date_that_stands_for_none(read):
    text = dated(("2020-01-01", "2021-01-01"), ("2020-01-01", "9999-12-31"))
    assert len(read(text, start="start", end="end", missing="9999-12-31")) == 1
    typed = pd.read_csv(io.StringIO(text), sep=";").astype({"start": "M8[s]", "end": "M8[us]"})
    assert read_cohort(typed, start="start", end="end", missing="9999-12-31").time.tolist() == [1]


def test_time_until_an_administrative_end(read):
    text = "start,end,status,closed,days\n2020-01-01,2020-01-05,1,2020-01-31,30\n"
    cohort = read(text, start="start", end="end", time_unit="days")
    assert [cohort.time_until(end).tolist() for end in ("closed", "2020-01-31", "days")] == [[30]] * 3
    with pytest.raises(InputError, match="neither a column"):
        cohort.time_until("soon")
