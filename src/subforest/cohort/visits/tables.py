"""From the user's one or two files to a table of patients and a table of visits."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from subforest.cohort.column_names import gives_unit_of, words
from subforest.cohort.options import TableOptions, VisitOptions
from subforest.cohort.reader import read_table, with_options
from subforest.cohort.table import Table, note_left_out
from subforest.cohort.time_and_status import days_in_unit, refuse_far_dates
from subforest.cohort.values.cells import check_size
from subforest.cohort.values.spelling import fold, tidy
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import DAYS, to_ten_digits
from subforest.core.phrases import listing, option, quoted

AnyOptions = TypeVar("AnyOptions", bound=TableOptions)
_TEST = re.compile(r"(lab )?(test|analyte|parameter|param|item|variable|measure(ment)?)( ?(name|code|cd))?")
_VALUE = re.compile(r"(lab |test )?(value|result|result value|aval)")


class Files(NamedTuple):
    """The two tables. Of one long file, they are the same."""

    patients: Table
    visits: Table  # with a column for each measurement
    id: str  # the visits' columns
    time: str
    tests: list[str]  # their names, if the file has a row for each test

    @property
    def is_long(self) -> bool:
        return self.patients is self.visits


def open_files(
    source: Any, visits: Any, wanted: list[str], spec: TableOptions, how: VisitOptions, in_training: Any = ()
) -> Files:
    """An option that names a column holds in whichever file has that.

    `wanted` shows the patients' header. The columns of tests and results `in_training` are taken if there.
    """
    plain, own = for_columns(spec, lambda _: False), [str(how.visit_id), str(how.visit_time)]
    patients = read_table(source, wanted, plain)
    table = patients if visits is None else read_table(visits, own, plain, sheet=None)
    (id, time), as_read = map(table.find, own), table
    table = with_options(table, for_columns(spec, as_read.__contains__))
    named = (
        [how.visit_test, how.visit_value] if how.visit_test else [n for n in in_training if n and n in table]
    )
    tests = list[str]()
    if (
        test := [table.find(str(name)) for name in named]
        if len(named) == 2
        else _test_columns(table, id, time)
    ):
        tests = list(map(tidy, table.labels(test[0]).categories))
        table = _by_test(table, test[0], test[1], id, time)
        table = with_options(table, for_columns(spec, lambda name: name in table and name not in as_read))

    def is_the_patients(name: str) -> bool:
        """So is a name that neither file has, which their table then refuses."""
        return (visits is not None and name in patients) or not (name in table or name in as_read)

    patients = with_options(patients, for_columns(spec, is_the_patients))
    return Files(table if visits is None else patients, table, id, time, tests)


def for_columns(spec: AnyOptions, wanted: Callable[[str], bool]) -> AnyOptions:
    """The options without their entries about any other column."""
    kept: dict[str, Any] = {
        "missing": [
            each for each in spec.missing if "=" not in each.lstrip("<>=") or wanted(each.rpartition("=")[0])
        ],
        "recode": [each for each in spec.recode if wanted(each.partition(":")[0])],
    }
    for key in ("covariates", "exclude", "keep", "categorical"):
        if entries := getattr(spec, key, None):
            kept[key] = [name for entry in entries for name in entry.split(",") if wanted(name.strip())]
    return spec.model_copy(update=kept)


def _test_columns(table: Table, id: str, time: str) -> list[str]:
    """The columns of the tests' names and of their results, if the file has a row for each test."""
    others = [name for name in table.names if name not in (id, time)]
    tests, values = ([n for n in others if pattern.fullmatch(words(n))] for pattern in (_TEST, _VALUE))
    if len(tests) == len(values) == 1:
        text = f"{table.name} has a row for each test, named in {quoted(tests[0])}"
        note("row-per-test", f"{text}, with its result in {quoted(values[0])}.")
        return [*tests, *values]
    head = table.subset(slice(20_000))
    visits = pd.DataFrame({"id": head.codes(id), "time": head.codes(time)})
    for name in others if (repeats := visits.duplicated().sum()) > len(head) / 3 else ():
        if (
            head.kind(name) == "labels"
            and visits.assign(test=head.codes(name)).duplicated().sum() < repeats / 5
        ):
            say = f"if it names tests, say {option('visit_test', name)}, and name their results with"
            raise table.error(name, "tells apart the rows of one visit", f"{say} {option('visit_value')}")
    return []


def _by_test(table: Table, test: str, value: str, id: str, time: str) -> Table:
    """The table with a column for each test, which is empty in the rows of all others.

    Columns that differ between the rows of one visit belong to the tests, as a normal range does, and go.
    """
    tests, everyone = table.labels(test), np.arange(len(table))
    check_size(f"{table.name}, with a column for each test,", len(table), len(tests.categories))
    unit = next((n for n in table.unit_names if gives_unit_of(n, value, is_time=True)), None)
    visit = table.codes(id).astype(np.int64) * (len(table) + 1) + table.codes(time)
    others = [name for name in table.names if name not in (test, value, unit)]
    columns = {n: (table, n, everyone) for n in others if differing(table, n, visit).mean() < 0.01}
    for code, name in enumerate(map(tidy, tests.categories)):
        if name in table:
            raise table.error(test, f"has the test {quoted(name)}, which is also a column", "rename one")
        rows = np.where(tests.codes == code, everyone, -1)
        columns |= {name: (table, value, rows)} | ({f"{name} unit": (table, unit, rows)} if unit else {})
    codes = [f"{name}={code}" for name in map(tidy, tests.categories) for code in table.missing_in(value)]
    return replace(table.with_columns(columns), missing=(*table.missing, *codes))


def differing(table: Table, column: str, group: np.ndarray) -> np.ndarray:
    """Marks the rows with a cell that is not that of the first row of their group which has one."""
    codes = pd.Series(table.codes(column))
    return ((codes >= 0) & (codes != codes.where(codes >= 0).groupby(group).transform("first"))).to_numpy()


def match_ids(patients: pd.Series, visits: pd.Series) -> np.ndarray:
    """Each visit's position among the patients' distinct identifiers, or -1.

    007 is 7 and a1 is A1, as a spreadsheet may have changed one file, unless patients differ only in that.
    """
    codes, ids = pd.factorize(visits)
    found = pd.Index(patients).get_indexer(ids)
    if found.min(initial=0) < 0:
        ours, theirs = (
            pd.Index(each).map(fold).str.replace(r"^0+(?=\d)|\.0$", "", regex=True)
            for each in (patients, ids)
        )
        clear = np.flatnonzero(~ours.duplicated(keep=False))
        found = np.where(found < 0, np.append(clear, -1)[ours[clear].get_indexer(theirs)], found)
    return np.append(found, -1)[codes]


def identifiers(table: Table, column: str) -> pd.Series:
    """The patients' identifiers as they are written. Each must be there, and only once."""
    table.refuse(table.codes(column) < 0, column, "is missing", "visits are matched by it")
    table.refuse(
        table.repeats(column),
        column,
        "repeats identifiers",
        f"beside {option('visits')}, give one row per patient",
    )
    return table.text(column)


def placed_visits(
    files: Files, patients: Table, id: str, start: str | None, unit: str | None, kept: bool = False
) -> tuple[Table, np.ndarray, np.ndarray]:
    """The visits of these patients that have a time, with each one's patient, by position, and its time.

    Dates count from the patient's date in the column `start`. `kept` says that no date stands for none.
    """
    table, ids = files.visits, identifiers(patients, id)
    patient = match_ids(ids, table.text(files.id))
    if patient.max() < 0:
        ours, theirs = (
            listing(map(quoted, each.dropna().unique()), 3) for each in (ids, table.text(files.id))
        )
        raise table.error(files.id, f"has no patient of {patients.name}: it has {theirs}, and not {ours}")
    if (patient < 0).any() and not files.is_long:
        without = len(ids) - len(np.unique(patient[patient >= 0]))
        # Beside patients without visits, visits without patients suggest that identifiers are misspelt.
        both = min(without / len(ids), float(np.mean(patient < 0))) > 0.05
        reason = f"Visits of nobody in the cohort{f', which has {without:,} without any' if both else ''}"
        note_left_out(reason, table.rows[patient < 0], "caution" if both else "remark")
    table, patient = table.subset(patient >= 0), patient[patient >= 0]
    if table.kind(files.time) == "dates" or (start and table.holds_dates(files.time)):
        dates = table.dates(files.time)
        if not kept:
            refuse_far_dates(table, files.time, dates)
        time = since_start(dates, patient, patients, start, unit, files.time)
    else:
        time = in_unit(table, files.time, unit)
    if (untimed := np.isnan(time)).any():
        note_left_out(f"Visits with no time in column {quoted(files.time)}", table.rows[untimed])
    return table.subset(~untimed), patient[~untimed], time[~untimed]


def since_start(
    dates: np.ndarray, patient: np.ndarray, patients: Table, start: str | None, unit: str | None, name: str
) -> np.ndarray:
    """The time from each patient's start to these dates. Hours count only if the starts have any."""
    if not start:
        remedy = (
            f"give follow-up as dates too, with {option('start')} and {option('end')}, or else give times"
        )
        raise InputError(f"{quoted(name)} is in dates, and no date of the start is known: {remedy}.")
    origin = patients.dates(start, [n for n in patients.names if n != start and patients.kind(n) == "dates"])
    dates = dates if np.any(origin > origin.astype("M8[D]")) else dates.astype("M8[D]")
    return to_ten_digits((dates - origin[patient]) / np.timedelta64(1, "D") / DAYS[unit or "years"])


def in_unit(table: Table, column: str, unit: str | None) -> np.ndarray:
    """A column of times, converted if its cells or its name give another unit."""
    time, days = table.numbers(column), unit_in_days(table, table.find(column))
    if days and unit and days != DAYS[unit]:
        note("converted", f"Column {quoted(column)} was converted to {unit}.")
        time = time * days / DAYS[unit]
    return to_ten_digits(time)


def unit_in_days(table: Table, column: str) -> float | None:
    """As for follow-up. But a visit's time is also named in the singular, as `week` is."""
    return days_in_unit(table, column) or days_in_unit(table, f"{column}s")
