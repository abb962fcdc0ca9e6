"""`read_cohort`: the one reader behind every command."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort import outcome
from subforest.cohort.cells import check_size
from subforest.cohort.covariates import Choice, choose_covariates
from subforest.cohort.formats import from_frame, read_file
from subforest.cohort.outcome import Labels
from subforest.cohort.spelling import fold
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.files import StrPath
from subforest.core.phrases import quoted

Names = str | Iterable[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The included subjects. `forest.fit(cohort.covariates, cohort.outcome)` takes them as they are."""

    table: Table  # every column, for these subjects
    time: np.ndarray
    status: np.ndarray  # 0 censored, 1 event of interest, 2 competing
    covariates: pd.DataFrame  # floats and categoricals
    time_unit: str | None
    labels: dict[int, str]  # the user's names for each status
    left_out: dict[str, np.ndarray]  # reason -> the file's row numbers
    set_aside: dict[str, str]  # column -> why it is not a covariate
    roles: dict[str, str]  # 'status', 'time', 'start', 'end', 'id' -> column

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        return f"<Cohort {self.name!r}: {len(self):,} subjects, {self.covariates.shape[1]:,} covariates>"

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def outcome(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.time, "status": self.status})

    @property
    def event_name(self) -> str:
        """To follow 'risk of'."""
        return "the event of interest" if self.labels[1] == "event of interest" else self.labels[1]

    @property
    def synthetic(self) -> bool:
        """Whether a column `synthetic` says yes, as in the kidney example."""
        if "synthetic" not in self.table:
            return False
        return {fold(label) for label in self.table.labels("synthetic").categories} in ({"yes"}, {"true"})

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the file was read."""
        notes = sorted(self.table.notes)
        if not np.any(self.status == 0):
            notes.append(
                "Nobody is censored: every subject has an event. If the status is coded 1 for censored "
                "and 2 for the event, say --censored 1 --event 2."
            )
        if not np.any(self.status == 2):
            notes.append("Nobody has a competing event, so risks are those of ordinary survival analysis.")
        return notes

    def subset(self, mask: np.ndarray) -> "Cohort":
        covariates = self.covariates[mask].reset_index(drop=True)
        table = self.table.subset(mask)
        return replace(
            self, table=table, time=self.time[mask], status=self.status[mask], covariates=covariates
        )

    def without(self, mask: np.ndarray, reason: str) -> "Cohort":
        """The cohort with these subjects counted as left out."""
        if not mask.any():
            return self
        if mask.all():
            raise InputError(f"{self.name}: every row is left out ({reason[:1].lower() + reason[1:]}).")
        rows = np.union1d(self.left_out.get(reason, np.empty(0, int)), self.table.rows[mask])
        return replace(self.subset(~mask), left_out=self.left_out | {reason: rows})

    def time_until(self, end: str) -> np.ndarray:
        """Each subject's time until a column of dates or one date. A column of times is given as it is."""
        start = self.roles.get("start")
        if end in self.table and (start is None or not self._holds_dates(end)):
            return outcome.read_time(self.table, end, self.time_unit)
        if start is None:
            raise InputError(f"{self.name} has no column {quoted(end)}, and a date needs --start and --end.")
        if end in self.table:
            until = self.table.dates(end, [start, self.roles["end"]])
        else:
            try:
                until = read_table(pd.DataFrame({"date": [end]}), date_order=self.table.date_order).dates(
                    "date"
                )
            except InputError:
                raise InputError(
                    f"{quoted(end)} is neither a column of {self.name} nor a date as YYYY-MM-DD."
                ) from None
        return outcome.time_between(
            self.table.dates(start, [self.roles["end"]]), until, self.time_unit or "years"
        )

    def _holds_dates(self, column: str) -> bool:
        kind = self.table.kind(column)
        return kind == "dates" or (kind == "numbers" and bool(np.any(self.table.numbers(column) > 25_000)))


def read_table(
    source: StrPath | pd.DataFrame,
    wanted: Iterable[str] = (),
    *,
    missing: Labels = None,
    detection_limits: bool = False,
    sheet: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """A file's columns, with no outcome. The `wanted` names show which row is the header, on which sheet."""
    _check_choice("date_order", date_order, ("dmy", "mdy", "ymd"))
    _check_choice("decimal", decimal, ("point", "comma"))
    if isinstance(source, pd.DataFrame):
        check_size("The table", *source.shape)
        table = Table.from_cells("The table", from_frame(source))
    else:
        path = Path(source)
        table = Table.from_cells(path.name, read_file(path, frozenset(map(fold, wanted)), sheet, encoding))
    for entry in outcome.texts(missing):
        column, equals, _ = entry.rpartition("=")
        if equals and any(map(str.isalpha, column)):
            table.find(column)  # a misspelt name would leave the code among the measurements
    return replace(
        table,
        missing=tuple(outcome.texts(missing)),
        detection_limits=detection_limits,
        date_order=date_order,
        decimal=decimal or table.decimal,
    )


def read_cohort(
    source: StrPath | pd.DataFrame,
    *,
    status: str = "status",
    time: str | None = None,
    start: str | None = None,
    end: str | None = None,
    time_unit: str | None = None,
    event: Labels = None,
    competing: Labels = None,
    censored: Labels = None,
    id: str | None = None,
    covariates: Names = None,
    exclude: Names = None,
    keep: Names = None,
    categorical: Names = None,
    strict: bool = True,
    **spelling: Any,
) -> Cohort:
    """Read a cohort from a file or a DataFrame. docs/cohorts.md gives the formats and the rules.

    Follow-up is the column `time`, or the `time_unit`s (years by default) from the date `start` to the date
    `end`. `event`, `competing` and `censored` are one or more labels each, by default 1, 2 and 0.

    The covariates are those in `covariates`, or else all but `exclude`, identifiers, dates and columns that
    give the outcome away; `keep` overrules that screen. Numbers in `categorical` are unordered codes.
    Without `strict`, a covariate that cannot be read is set aside, and an `id` may repeat.
    `spelling` is passed to `read_table`: missing, detection_limits, sheet, date_order, decimal, encoding.
    """
    if (time is None) == (start is None) or (start is None) != (end is None):
        raise InputError("Give follow-up either as --time, or as the dates --start and --end.")
    _check_choice("time_unit", time_unit, tuple(outcome.DAYS))
    given = {"status": status, "time": time, "start": start, "end": end, "id": id}
    named = {role: str(column) for role, column in given.items() if column is not None}
    table = read_table(source, named.values(), **spelling)
    roles = {role: table.find(column) for role, column in named.items()}
    if len(set(roles.values())) < len(roles):
        raise InputError(
            f"{table.name}: {', '.join('--' + role for role in roles)} must be different columns."
        )
    choice = _choice(table, roles, covariates, exclude, keep, categorical, strict)

    labels = {0: censored, 1: event, 2: competing}
    cohort = _follow_up(table, roles, labels, time_unit or (None if time else "years"))
    if id is not None and strict:
        repeated = cohort.table.repeats(id)
        cohort.table.refuse(repeated, id, "repeats identifiers", "a cohort has one row per patient")
    frame, set_aside = choose_covariates(cohort.table, choice, cohort.time, cohort.status)
    return replace(cohort, covariates=frame, set_aside=set_aside)


def _choice(
    table: Table,
    roles: dict[str, str],
    covariates: Names,
    exclude: Names,
    keep: Names,
    categorical: Names,
    strict: bool,
) -> Choice:
    chosen, kept, excluded = table.find_all(covariates), table.find_all(keep), set(table.find_all(exclude))
    for role, column in roles.items():
        if column in chosen or column in kept:
            raise InputError(f"{table.name}: column {quoted(column)} is the --{role}, so it is no covariate.")
    excluded |= set(roles.values())
    names = table.names if covariates is None else dict.fromkeys(chosen + kept)
    candidates = [name for name in names if name not in excluded]
    return Choice(candidates, frozenset(chosen + kept), frozenset(table.find_all(categorical)), strict)


def _follow_up(table: Table, roles: dict[str, str], named: dict[int, Labels], unit: str | None) -> Cohort:
    """The subjects who have a status and a time. Rows without a status are not read any further."""
    status, found = outcome.read_status(table, roles["status"], named)
    plain = {0: "censored", 1: "event of interest", 2: "competing event"}
    labels = {
        role: ", ".join(found[role]) if any(not x.isdigit() for x in found[role]) else plain[role]
        for role in plain
    }
    empty = pd.DataFrame(index=pd.RangeIndex(len(table)))
    cohort = Cohort(table, np.zeros(len(table)), status, empty, unit, labels, table.skipped, {}, roles)
    cohort = cohort.without(status == outcome.MISSING, f"No status in column {quoted(roles['status'])}")
    if "time" in roles:
        time = outcome.read_time(cohort.table, roles["time"], unit)
        reason = f"No time in column {quoted(roles['time'])}"
    else:
        time = outcome.read_dates_apart(cohort.table, roles["start"], roles["end"], unit or "years")
        reason = f"No date in column {quoted(roles['start'])} or {quoted(roles['end'])}"
    return replace(cohort, time=time).without(np.isnan(time), reason)


def _check_choice(keyword: str, value: str | None, allowed: tuple[str, ...]) -> None:
    if value is not None and value not in allowed:
        raise InputError(f"{keyword} is {quoted(value)}, but must be one of {', '.join(allowed)}.")
