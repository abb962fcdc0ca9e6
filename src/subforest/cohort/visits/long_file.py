"""A table of patients from rows that are visits: those of one long file, or start-stop rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort.options import CohortOptions
from subforest.cohort.table import Table, note_left_out
from subforest.cohort.time_and_status import read_status, unit_column
from subforest.cohort.visits.tables import Files, differing
from subforest.core.outcome import CENSORED
from subforest.core.phrases import option, quoted


class Grouped:
    """The rows of the visits that have an identifier, patient by patient, and each one's in order of time."""

    def __init__(self, files: Files) -> None:
        codes = files.visits.codes(files.id)
        if files.is_long and codes.min() < 0:
            note_left_out(f"No identifier in column {quoted(files.id)}", files.visits.rows[codes < 0])
        self.table, self.patient = files.visits.subset(codes >= 0), pd.factorize(codes[codes >= 0])[0]
        if not len(self.table):
            raise files.visits.error(files.id, "is empty")
        self.order = np.lexsort([_as_numbers(self.table, files.time), self.patient])
        self.first = self.order[np.diff(self.patient[self.order], prepend=-1) != 0]

    def is_fixed(self, column: str) -> bool:
        """Whether all that the column says of a patient is there at their first visit."""
        codes = self.table.codes(column)
        return bool(np.all((codes < 0) | (codes == codes[self.first][self.patient])))

    def patients_with_repeats(self, column: str, time: str) -> int:
        """How many have a cell in this column at more than one time."""
        known = self.table.codes(column) >= 0
        return int(
            (pd.Series(self.table.codes(time)[known]).groupby(self.patient[known]).nunique() > 1).sum()
        )

    def filled(self, column: str, last: bool = False) -> np.ndarray:
        """Each patient's first or last row with a cell in this column, or else their first row."""
        rows = self.order[self.table.codes(column)[self.order] >= 0]
        rows = rows[::-1] if last else rows
        whose, places = np.unique(self.patient[rows], return_index=True)
        chosen = self.first.copy()
        chosen[whose] = rows[places]
        return chosen

    def patients(self, rows: dict[str, np.ndarray]) -> Table:
        """A row for each patient, with each of these columns from its own rows."""
        frame = replace(self.table, rows=self.table.rows[self.first])
        return frame.with_columns({name: (self.table, name, own) for name, own in rows.items()})


def outcome_columns(table: Table, spec: CohortOptions) -> list[str]:
    """Those of the table's columns that have a role in follow-up or in the design."""
    named = [spec.status, spec.time, spec.start, spec.end, spec.entry, spec.event_time, spec.id]
    named += [spec.weights, spec.subcohort, spec.cluster, spec.time and unit_column(table, spec.time)]
    named += [name for entry in (*spec.competing_status, *spec.competing_time) for name in entry.split(",")]
    return [table.find(name) for name in named if name and name in table]


def patients_of_long(files: Files, spec: CohortOptions) -> Table:
    """Each patient's follow-up, from their first entry to their last row, and the columns that are fixed."""
    rows = Grouped(files)
    table, entry = rows.table, spec.entry and files.visits.find(spec.entry)
    end, status = table.find(str(spec.time or spec.end)), table.find(spec.status)
    are_periods = entry == files.time and differing(table, end, rows.patient).any()
    if are_periods:
        _check_periods(rows, files.time, end)
    _check_statuses(rows, status, end if are_periods else None, spec)
    roles = outcome_columns(table, spec)
    free = {files.time, status, *([end] if are_periods else []), *table.find_all(spec.competing_status)}
    for name in set(roles) - free:
        remedy = f"if each row is a period, name its start with {option('entry')} alone" * (name == end)
        table.refuse(differing(table, name, rows.patient), name, "differs within a patient", remedy)
    chosen = {name: rows.filled(name, last=name != entry) for name in roles}
    fixed = [name for name in table.names if name not in (*roles, files.time) and rows.is_fixed(name)]
    return rows.patients(chosen | dict.fromkeys(fixed, rows.first))


def _check_periods(rows: Grouped, entry: str, end: str) -> None:
    starts, stops = (_as_numbers(rows.table, name)[rows.order] for name in (entry, end))
    broken = np.zeros(len(starts), bool)
    broken[rows.order[1:]] = (np.diff(rows.patient[rows.order]) == 0) & ~np.isclose(
        starts[1:], stops[:-1], 1e-9
    )
    remedy = "events in a gap would be missed, so end follow-up there, or mend the times"
    rows.table.refuse(broken, entry, f"is not the {quoted(end)} of the patient's period before", remedy)


def _check_statuses(rows: Grouped, column: str, end: str | None, spec: CohortOptions) -> None:
    """A row may say that nothing has happened yet. Any event must be the one that ends follow-up."""
    last = rows.filled(column, last=True)[rows.patient]
    if end is None and not differing(rows.table, column, rows.patient).any():
        return
    status = read_status(rows.table, column, spec)[0]
    later = status != status[last] if end is None else np.arange(len(last)) != last
    rows.table.refuse(
        (status > CENSORED) & later,
        column,
        "has an event, after which follow-up goes on,",
        "keep no row after an event",
    )


def _as_numbers(table: Table, column: str) -> np.ndarray:
    if table.kind(column) == "dates":
        return (table.dates(column) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return table.numbers(column)
