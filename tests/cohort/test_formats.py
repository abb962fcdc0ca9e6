"""Every format, and every way of saving text, gives the same cohort."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from subforest.cohort.files import formats
from subforest.cohort.options import CohortOptions, TableOptions
from subforest.cohort.reader import read_cohort
from subforest.cohort.values import cells
from subforest.core.errors import InputError
from subforest.core.limits import MAX_COLUMNS, MAX_ROWS

DATA = Path(__file__).parent / "data"
LABELS = {"status": "outcome", "event": "KF", "competing": "dead", "censored": "alive"}
CLEAN = "time,status,acr,region\n1.5,1,1270.5,Zürich\n2,0,33.25,None\n0,2,,Zürich\n"


def listed(column):
    return [None if pd.isna(value) else value for value in column]


def assert_clean(cohort):
    assert cohort.time.tolist() == [1.5, 2, 0]
    assert cohort.status.tolist() == [1, 0, 2]
    assert [listed(values) for _, values in cohort.covariates.items()] == [
        [1270.5, 33.25, None],
        ["Zürich", "None", "Zürich"],
    ]


@pytest.mark.parametrize("path", sorted(DATA.glob("cohort*")), ids=lambda path: path.name)
def test_files_that_r_wrote(path):
    cohort = read_cohort(path, start="start", end="end", time_unit="days", id="id", **LABELS)
    assert cohort.time.tolist() == [365, 10, 0, 31]
    assert cohort.status.tolist() == [1, 0, 2, 1]
    assert cohort.table.text("id").tolist() == ["007", "008", "009", "011"]
    assert {name: listed(values) for name, values in cohort.covariates.items()} == {
        "age": [61, None, 83, 47],
        "acr": [1270.5, 33.25, None, 0.5],
        "smoker": [1, 0, None, 0],
        "region": ["NA", "Zürich", None, "None"],
        "stage": ["low", "high", None, "low"],
    }
    assert [len(rows) for rows in cohort.left_out.values()] == [1]


def test_an_ordered_factor_keeps_its_order():
    stage = read_cohort(DATA / "cohort.rds", start="start", end="end", **LABELS).covariates["stage"]
    assert stage.cat.ordered
    assert list(stage.cat.categories) == ["low", "high"]


@pytest.mark.parametrize("name", ["cohort.sav", "cohort.dta", "cohort_haven.rds"])
def test_labelled_status_can_be_named_by_its_codes(name):
    cohort = read_cohort(DATA / name, start="start", end="end", status="outcome")
    assert cohort.status.tolist() == [1, 0, 2, 1]
    assert cohort.labels == {0: "alive", 1: "KF", 2: "dead"}


WRITERS = {
    "a.parquet": lambda frame, path: frame.set_axis([7, 3, 5]).to_parquet(path),
    "a.XLSX": lambda frame, path: frame.to_excel(path, engine="openpyxl", startrow=3, startcol=1),
    "a.xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
    "a.zsav": lambda frame, path: pyreadstat.write_sav(frame, str(path), compress=True),
    "a.csv.gz": lambda frame, path: frame.to_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_that_python_wrote(tmp_path, name):
    frame = pd.DataFrame([line.split(",") for line in CLEAN.split()[1:]], columns=CLEAN.split()[0].split(","))
    frame = frame.replace("", np.nan).astype({"time": float, "status": int, "acr": float})
    WRITERS[name](frame, tmp_path / name)
    assert_clean(read_cohort(tmp_path / name, time="time"))
    assert_clean(read_cohort(frame, time="time"))


def test_polars_and_arrow_tables_read_as_pandas_does():
    frame = pl.read_csv(CLEAN.encode())
    for kind in (pl.String, pl.Categorical, pl.Enum(["None", "Zürich"])):
        assert_clean(read_cohort(frame.cast({"region": kind}), time="time"))
    assert_clean(read_cohort(frame.to_arrow(), CohortOptions(time="time")))
    with pytest.raises(InputError, match="a table with named columns, not ndarray"):
        read_cohort(np.ones((3, 3)), time="time")


def test_parquets_own_types(tmp_path):
    frame = pd.DataFrame(
        {"time": [1, 2, 3, 4], "status": [1, 0, 2, 1], "code": [3, 1, 2, 3], "site": list("abca")}
    )
    frame.astype({"code": "category", "site": "category"}).to_parquet(
        tmp_path / "a.parquet", row_group_size=2
    )
    covariates = read_cohort(tmp_path / "a.parquet", time="time").covariates
    assert covariates.to_dict("list") == {"code": list("3123"), "site": list("abca")}
    views = pa.table(frame).set_column(3, "site", pa.array(list("abca"), pa.string_view()))
    parquet.write_table(views.append_column("visits", [[[1], [2], [], []]]), tmp_path / "b.parquet")
    cohort = read_cohort(tmp_path / "b.parquet", time="time")
    assert cohort.covariates["site"].tolist() == list("abca")
    assert list(cohort.set_aside) == ["visits"]


SAVED = {
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1270", "1.270"),
    "french": CLEAN.replace(",", ";").replace(".", ",").replace("1270", "1\u202f270"),
    "thousands": CLEAN.replace("1270.5", '"1,270.5"'),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("None", '"None"'),
    "title": "Export of 3 May, by the registry\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "groups above names": "Follow-up,,Baseline,\n" + CLEAN,
    "capitals": CLEAN.replace("time,status", "TIME , Status"),
    "empty rows": CLEAN.replace("\n2", "\n\n,,,\n  \n2") + ",,,\n\n",
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators in rows only": CLEAN.replace("\n", ",\n").replace("region,", "region"),
    "footnote": CLEAN + "Source: the registry\n",
    "totals": CLEAN + "Total,3,1303.75,\n",
    "missing as R writes it": CLEAN.replace(",,", ",NA,"),
    "status as decimals": CLEAN.replace(",1,", ",1.0,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_text(read, way):
    assert_clean(read(SAVED[way]))


def test_utf8_with_one_symbol_is_not_taken_for_another_encoding(column):
    assert column("−0.5", "1", "2").covariates["x"].tolist() == [-0.5, 1, 2]


def test_a_stated_encoding(read):
    text = "time,status,x\n1,1,Москва\n2,0,Тула\n".encode("cp1251")
    assert read(text, encoding="cp1251").covariates["x"].tolist() == ["Москва", "Тула"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cohort.csv is empty"),
        ("time,status,x\n", "no rows"),
        ("time,status,x\n1,1,2\n2,0,3,5\n3,0,1\n", "header has 3 fields, but row 3 has not"),
        ("Title\ntime,status,x\n1,1,2\n2,0,3\n3,0", "row 5 has not"),
        ("time,status,x\n1,1,2\n2,0,3\n3.", "row 4 has not"),
        ('time,status,x\n1,1,"a\n2,0,b\n3,0,c\n', "quotation mark"),
        ('time,status,x\n1,1,"a\n2,0,b"\n3,0,c\n', "'x' opens a quotation mark in row 2"),
        ("time,status,x,x\n1,1,2,3\n", "two columns named 'x'"),
        ("tme,status,x\n1,1,2\n", "no column 'time'; did you mean 'tme'"),
        (b"PK\x03\x04\x14\x00\x00", "not a text file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
    ],
)
def test_broken_text_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta", "sas7bdat", "xpt", "rds"])
def test_a_file_of_another_format_is_refused(read, suffix):
    with pytest.raises(InputError, match=f"cohort.{suffix} is damaged, or is not what its extension says"):
        read(CLEAN, name=f"cohort.{suffix}")


@pytest.mark.parametrize("name", ["cohort.sav", "cohort.dta", "cohort.rds"])
def test_a_file_cut_short_is_refused(read, name):
    whole = (DATA / name).read_bytes()
    with pytest.raises(InputError, match="damaged"):
        read(whole[: len(whole) * 4 // 5], name=name, start="start", end="end", **LABELS)


def test_an_r_object_must_be_a_data_frame():
    with pytest.raises(InputError, match="not a data frame"):
        read_cohort(DATA / "list.rds", time="time")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_sheet_is_the_one_with_the_columns_and_a_tie_is_the_users_to_break(tmp_path):
    rows = [["time", "status", "x"], [1, 1, 5], [2, 0, "6"]]
    path = workbook(tmp_path / "a.xlsx", codebook=[["name", "meaning"], ["time", "years"]], data=rows)
    assert read_cohort(path, time="time").covariates["x"].tolist() == [5, 6]
    path = workbook(tmp_path / "b.xlsx", men=rows, women=rows[:2])
    with pytest.raises(InputError, match="'men', 'women': choose with `sheet`"):
        read_cohort(path, time="time")
    assert len(read_cohort(path, time="time", sheet="Women")) == 1


def test_a_sheets_rows_are_numbered_as_the_user_sees_them(tmp_path):
    rows = [["Export"], [], ["time", "status", "x"], [1, 1, 5], [], [2, 0, "<5"], [3, 0, 7]]
    with pytest.raises(InputError, match=r"a\.xlsx: column 'x' .*\('<5'\) in row 6;"):
        read_cohort(workbook(tmp_path / "a.xlsx", data=rows), time="time")


def test_input_past_the_limits_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        read(b"time,status\n" + b"1,1\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="limit of 100,000 columns"):
        read("time,status" + ",x" * MAX_COLUMNS + "\n1,1")
    pd.DataFrame({"time": np.zeros(MAX_ROWS + 1, bool)}).to_parquet(tmp_path / "long.parquet")
    with pytest.raises(InputError, match="limit of 10,000,000 rows"):
        read_cohort(tmp_path / "long.parquet", time="time")


def test_packed_files_are_measured_unpacked(read, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="limit of 100,000 bytes"):
        read(gzip.compress(b"time,status\n" + b"1,1\n" * 10**5), name="a.csv.gz")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 10**6)
    with pytest.raises(InputError, match="limit of 100,000 bytes"):
        formats.read_file(tmp_path / "a.xlsx", frozenset(), TableOptions())


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "time", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="reaches to cell XFD1048576"):
        read_cohort(tmp_path / "a.xlsx", time="time")
