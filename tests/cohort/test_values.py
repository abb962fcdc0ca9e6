"""Stored values are read as their user means them: precision, dates, durations and special types."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from subforest.cohort.reader import read_cohort, read_table
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.errors import InputError
from subforest.core.outcome import to_ten_digits

DATA = Path(__file__).parent / "data"
TYPED = pd.DataFrame({"time": [2.2, 2.2, 3, 4.1], "status": [1, 1, 0, 0], "hba1c": [6.1, 6.1, 7, 5.9]})
SINGLE = TYPED.astype({"time": "f4", "hba1c": "f4"})
SINGLE_WRITERS = {
    "a.parquet": lambda path: SINGLE.to_parquet(path),
    "a.dta": lambda path: SINGLE.to_stata(path, write_index=False),
    "widened.parquet": lambda path: SINGLE.astype(float).to_parquet(path),
    "widened.csv": lambda path: SINGLE.astype(float).to_csv(path, index=False),
}


def listed(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("name", SINGLE_WRITERS)
def test_single_precision_gives_the_typed_decimals(tmp_path, name):
    SINGLE_WRITERS[name](tmp_path / name)
    cohort = read_cohort(tmp_path / name, time="time")
    assert cohort.time.tolist() == TYPED["time"].tolist()
    five_of_each = cohort.table.subset(np.repeat(np.arange(4), 5))  # fewer would form no subgroup
    assert subgroup_masks(five_of_each, ["hba1c>=6.1"])["hba1c>=6.1"].sum() == 15


def test_any_decimal_of_six_digits_survives_single_precision_and_doubles_are_untouched():
    rng = np.random.default_rng(0)
    digits, powers = rng.integers(-(10**6), 10**6, 40_000), rng.integers(-12, 1, 40_000)
    typed = np.array([float(f"{d}e{p}") for d, p in zip(digits, powers, strict=True)])
    noise = rng.normal(size=len(typed))
    table = read_table(
        pd.DataFrame({"typed": typed.astype("f4"), "single": noise.astype("f4"), "double": noise})
    )
    np.testing.assert_array_equal(table.numbers("typed"), typed)
    np.testing.assert_array_equal(table.numbers("single").astype("f4"), noise.astype("f4"))
    np.testing.assert_array_equal(table.numbers("double"), noise)


@pytest.mark.parametrize("kind", [pa.decimal128(10, 5), pa.decimal128(38, 18)])
def test_decimals_are_exact(tmp_path, kind):
    texts = [f"{i / 10}" for i in range(200)]
    parquet.write_table(pa.table({"x": pa.array([*map(Decimal, texts), None], kind)}), tmp_path / "a.parquet")
    assert listed(read_table(tmp_path / "a.parquet").numbers("x")) == [*map(float, texts), None]


@pytest.mark.parametrize(
    ("months", "unit", "horizon"), [(24, "years", 2), (12, "years", 1), (6, "years", 0.5), (3, "months", 3)]
)
def test_follow_up_that_ends_on_an_anniversary_reaches_the_horizon(months, unit, horizon):
    start = pd.Series(pd.date_range("2015-01-01", periods=1500))
    days_past = np.resize([0, 0, -1, 1, 0], 1500)
    end = start + pd.DateOffset(months=months) + pd.to_timedelta(days_past, "D")
    frame = pd.DataFrame({"start": start, "end": end, "status": 0})
    time = read_cohort(frame, start="start", end="end", time_unit=unit).time
    np.testing.assert_array_equal(np.sign(time - horizon), days_past)


def test_without_planned_anniversaries_a_year_is_365_and_a_quarter_days():
    days = np.arange(3000)
    start = pd.Timestamp("2015-03-01") + pd.to_timedelta(days % 700, "D")
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D"), "status": 0})
    np.testing.assert_array_equal(
        read_cohort(frame, start="start", end="end").time, to_ten_digits(days / 365.25)
    )


DAYS = 21_915  # from 1960 to 2020
SHOWN = [
    *(("dta", shown, DAYS) for shown in ("%td", "%tdnn/dd/CCYY", "%-tdMonth_dd,_CCYY", "%dD_m_Y")),
    ("dta", "%tcCCYY-NN-DD_HH:MM", DAYS * 86_400_000),
    ("dta", "%tm", 720),
    ("dta", "%tq", 240),
    *(
        ("xport", shown, DAYS)
        for shown in ("WORDDATE18", "MONYY7", "EURDFDD10", "NLDATE20", "DDMMYYP10", "YYQ6")
    ),
    ("xport", "DATETIME20", DAYS * 86_400),
    *(("sav", shown, 13_797_216_000) for shown in ("EDATE10", "MOYR8", "QYR8")),
]


@pytest.mark.parametrize(("kind", "shown", "count"), SHOWN)
def test_every_date_format_makes_dates(tmp_path, kind, shown, count):
    path = tmp_path / f"a.{kind.replace('xport', 'xpt')}"
    frame = pd.DataFrame({"time": [1.0, 2], "status": [1.0, 0], "seen": [float(count), np.nan]})
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), variable_format={"seen": shown})
    cohort = read_cohort(path, time="time")
    assert cohort.set_aside == {"seen": "it holds dates"}
    assert listed(cohort.table.dates("seen")) == [np.datetime64("2020-01-01"), None]


@pytest.mark.parametrize(("kind", "shown"), [("dta", "%ty"), ("xport", "DAYSGRP8"), ("xport", "DOLLAR8")])
def test_other_formats_leave_numbers(tmp_path, kind, shown):
    path = tmp_path / f"a.{kind.replace('xport', 'xpt')}"
    getattr(pyreadstat, f"write_{kind}")(
        pd.DataFrame({"x": [2020.0]}), str(path), variable_format={"x": shown}
    )
    assert read_table(path).typed("x").tolist() == [2020]


def test_the_less_usual_classes_of_r():
    cohort = read_cohort(DATA / "classes.rds", time="time")
    assert (cohort.time.tolist(), cohort.time_unit) == ([52, 104, 26, 13], "weeks")
    assert {name: listed(values) for name, values in cohort.covariates.items()} == {
        "scaled": [-1, 0, 1, None],
        "named": [4, 5, 6, 7],
        "egfr": [12, None, None, 40],
        "smoker": ["yes", None, None, "no"],
        "ward": ["a", None, "b", "a"],
    }
    assert list(cohort.set_aside) == ["basis", "start", "seen", "never"]
    assert (
        read_cohort(DATA / "classes.rds", time="time", time_unit="years").time[0] == 0.9965776865
    )  # 364 days
    for end, days in ("seen", [10.5, 31, 366]), ("never", [4]):
        assert (
            read_cohort(DATA / "classes.rds", start="start", end=end, time_unit="days").time.tolist() == days
        )
    with pytest.raises(InputError, match="two columns named 'age'"):
        read_cohort(DATA / "equal_names.rds", time="time")


def test_times_that_carry_their_unit_are_converted(read):
    text = "time,status\n1 month,1\n18 months,0\n"
    assert (read(text).time.tolist(), read(text).time_unit) == ([1, 18], "months")
    assert read(text, time_unit="years").time[1] == 1.5
    with pytest.raises(InputError, match="'cycles', which is no known unit of time"):
        read("time,status\n2 cycles,1\n3 cycles,0\n")


def test_the_bands_of_pd_cut_are_ordered_categories():
    band = read_cohort(
        TYPED.assign(band=pd.cut([150, 7, 20, -1], [0, 10, 100, 200])), time="time"
    ).covariates["band"]
    assert band.cat.ordered
    assert list(band.cat.categories) == ["(0, 10]", "(10, 100]", "(100, 200]"]
    assert band.cat.codes.tolist() == [2, 0, 1, -1]


def test_merged_cells_are_filled_in_and_hidden_sheets_passed_over(tmp_path):
    book = openpyxl.Workbook()
    old = book.create_sheet("old")
    old.sheet_state = "hidden"
    for row in (["time", "status", "centre"], [9, 1, "C"]):
        old.append(row)
    for row in (
        ["Export"],
        ["time", "status", "centre"],
        [],
        [1, 1, "A"],
        [2, 0],
        [3, 2, "B"],
        [4, 0],
        [5, 0],
    ):
        book.active.append(row)
    for cells in ("A1:C1", "A2:A3", "B2:B3", "C2:C3", "C4:C5", "C6:C7"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    cohort = read_cohort(tmp_path / "a.xlsx", time="time")
    assert listed(cohort.covariates["centre"]) == ["A", "A", "B", "B", None]
    assert cohort.table.rows.tolist() == [4, 5, 6, 7, 8]
    assert read_cohort(tmp_path / "a.xlsx", time="time", sheet="old").time.tolist() == [9]


def test_numbers_typed_as_text_in_a_workbook_settle_their_own_decimal_mark(tmp_path):
    frame = TYPED.assign(cost=["2.250", "750", "1.000", "5"], mixed=[1.234, "NA", 2.345, 3])
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match="'cost' has numbers whose mark could be decimal"):
        read_cohort(tmp_path / "a.xlsx", time="time")
    frame.assign(bmi=["21,5", "30", "22", "24"]).to_excel(tmp_path / "a.xlsx", index=False)
    covariates = read_cohort(tmp_path / "a.xlsx", time="time").covariates
    assert covariates.loc[0, ["cost", "mixed", "bmi"]].tolist() == [2250, 1.234, 21.5]


def test_a_stated_encoding_is_strict(read):
    text = '"time",status,x\n1,1,a\n2,0,Тула\n'
    with pytest.raises(InputError, match="not in utf-8, as line 3 shows"):
        read(text.encode("cp1251"), encoding="utf-8")
    assert read(text.encode("utf-8-sig"), encoding="utf-8").covariates["x"].tolist() == ["a", "Тула"]
