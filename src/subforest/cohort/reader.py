"""`read_cohort`: the one reader behind every command."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort import outcome, repeats
from subforest.cohort.covariates import choose_covariates
from subforest.cohort.first_event import first_event
from subforest.cohort.formats import from_frame, read_file
from subforest.cohort.options import CohortOptions, TableOptions
from subforest.cohort.spelling import fold
from subforest.cohort.table import Table, note_left_out
from subforest.core.errors import InputError
from subforest.core.notes import Note, collecting, note
from subforest.core.phrases import option, quoted


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The included subjects, as `read_cohort` gives them. A model takes them as they are.

    >>> cohort = read_cohort(X.join(y), time="time", status="status")
    >>> FineGray().fit(cohort.covariates, cohort.outcome).terms_
    ['age', 'sex=male', 'egfr']
    """

    table: Table  # every column, for these subjects
    time: np.ndarray
    status: np.ndarray  # 0 censored, 1 the event of interest, and from 2 each competing cause
    causes: list[str]  # the user's labels for status 1, 2, ...
    covariates: pd.DataFrame  # floats and categoricals
    time_unit: str | None
    labels: dict[int, str]  # names for the censored (0), the event (1) and all competing causes (2)
    left_out: dict[str, np.ndarray]  # reason -> the file's row numbers
    set_aside: dict[str, str]  # column -> why it is not a covariate
    roles: dict[str, str]  # 'status', 'time', 'start', 'end', 'id', 'imputation' -> column
    indicators: list[str] = field(default_factory=list)  # columns of competing events, beside the status
    notes: list[Note] = field(default_factory=list)  # what the user was told as the file was read

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        return f"<Cohort {self.name!r}: {len(self):,} subjects, {self.covariates.shape[1]:,} covariates>"

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def outcome(self) -> pd.DataFrame:
        frame = pd.DataFrame({"time": self.time, "status": self.status})
        frame.attrs = {"causes": list(self.causes), "unit": self.time_unit}
        return frame

    @property
    def event_name(self) -> str:
        """To follow 'risk of'."""
        return "the event of interest" if self.labels[1] == "event of interest" else self.labels[1]

    @property
    def synthetic(self) -> bool:
        """Whether a column `synthetic` says yes, as in the kidney example."""
        return self.table.synthetic

    def subset(self, mask: np.ndarray) -> "Cohort":
        """The subjects for whom the mask is true.

        >>> cohort = read_cohort(X.join(y), time="time")
        >>> len(cohort.subset(X.age.to_numpy() >= 70))
        644
        """
        covariates = self.covariates[mask].reset_index(drop=True)
        table = self.table.subset(mask)
        return replace(
            self, table=table, time=self.time[mask], status=self.status[mask], covariates=covariates
        )

    def without(self, mask: np.ndarray, reason: str, tell: bool = False) -> "Cohort":
        """The cohort with these subjects counted as left out. With `tell`, a note says so.

        >>> cohort = read_cohort(X.join(y), time="time").without(X.age.to_numpy() < 70, "Under 70")
        >>> len(cohort), len(cohort.left_out["Under 70"])
        (644, 356)
        """
        if not mask.any():
            return self
        if mask.all():
            raise InputError(f"{self.name}: every row is left out ({reason[:1].lower() + reason[1:]}).")
        if tell:
            note_left_out(reason, self.table.rows[mask])
        rows = np.union1d(self.left_out.get(reason, np.empty(0, int)), self.table.rows[mask])
        return replace(self.subset(~mask), left_out=self.left_out | {reason: rows})

    def time_until(self, end: str) -> np.ndarray:
        """Each subject's time until a column of dates or one date. A column of times is given as it is.

        >>> rows = {"start": ["2020-01-01", "2021-01-01"], "end": "2022-03-15", "status": [0, 1]}
        >>> cohort = read_cohort(pd.DataFrame(rows), start="start", end="end", time_unit="days")
        >>> cohort.time_until("2023-01-01").tolist()
        [1096.0, 730.0]
        """
        start = self.roles.get("start")
        if end in self.table and (start is None or not self._holds_dates(end)):
            return outcome.read_time(self.table, end, self.time_unit)[0]
        if start is None:
            raise InputError(f"{self.name} has no column {quoted(end)}, and a date needs {option('start')}.")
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
    source: Any, wanted: Iterable[str] = (), spec: TableOptions | None = None, **options: Any
) -> Table:
    """A file's columns, with no outcome. The `wanted` names show which row is the header, on which sheet."""
    spec = type(spec).of(**dict(spec) | options) if spec else TableOptions.of(**options)
    if isinstance(source, str | PathLike):
        path = Path(source)
        table = Table.from_cells(path.name, read_file(path, frozenset(map(fold, wanted)), spec))
    else:
        table = Table.from_cells("The table", from_frame(source))
    for entry in spec.missing:
        column, equals, _ = entry.rpartition("=")
        if equals and any(map(str.isalpha, column)):
            table.find(column)  # a misspelt name would leave the code among the measurements
    for reason, rows in table.skipped.items():
        note_left_out(reason, rows)
    return replace(
        table,
        missing=tuple(spec.missing),
        detection_limits=spec.detection_limits,
        date_order=spec.date_order,
        decimal=spec.decimal or table.decimal,
    )


def read_cohort(
    source: Any,
    spec: CohortOptions | None = None,
    *,
    strict: bool = True,
    imputation: str | None = None,
    **options: Any,
) -> Cohort:
    """Read a cohort from a file, or from a table of pandas, polars or Arrow.

    The options are the fields of `CohortOptions`; docs/cohorts.md gives the formats and the rules.
    Without `strict`, the covariates only describe the cohort, and doubtful ones are set aside in silence.
    The column `imputation` numbers stacked imputed data sets, between which patients repeat on purpose.

    >>> rows = X.assign(years=y.time, outcome=y.status.map({0: "alive", 1: "dialysis", 2: "dead"}))
    >>> rows.to_csv("cohort.csv", index=False)
    >>> labels = {"event": "dialysis", "competing": "dead", "censored": "alive"}
    >>> read_cohort("cohort.csv", time="years", status="outcome", **labels)
    <Cohort 'cohort.csv': 1,000 subjects, 3 covariates>
    """
    spec = type(spec).of(**dict(spec) | options) if spec else CohortOptions.of(**options)
    given = {role: getattr(spec, role) for role in ("status", "time", "start", "end", "id")}
    named = {
        role: column for role, column in (given | {"imputation": imputation}).items() if column is not None
    }
    with collecting() as notes:
        table = read_table(source, named.values(), spec)
        roles = {role: table.find(column) for role, column in named.items()}
        if len(set(roles.values())) < len(roles):
            raise InputError(f"{table.name}: {', '.join(map(option, roles))} must be different columns.")
        cohort = _follow_up(table, roles, spec)
        chosen = choose_covariates(cohort.table, spec, roles, cohort.time, cohort.status, strict)
        cohort = replace(cohort, covariates=chosen.frame, set_aside=chosen.set_aside, notes=notes)
        if not spec.allow_repeats:
            one = cohort.subset(_last_set(cohort.table, imputation)) if imputation else cohort
            repeats.refuse_copies(one.table, one.time, one.status, one.covariates, chosen.unread)
        if chosen.questions:  # only now, since repeated patients would also explain them
            raise chosen.questions[0]
        _note_absent_outcomes(cohort.status)
    return cohort


def _last_set(table: Table, imputation: str) -> np.ndarray:
    codes = table.labels(imputation).codes
    return codes == codes.max()


def _follow_up(table: Table, roles: dict[str, str], spec: CohortOptions) -> Cohort:
    """The subjects who have a status and a time. Rows without a status are not read any further."""
    status, causes, labels = outcome.read_status(table, roles["status"], spec)
    known = status != outcome.MISSING
    if not spec.allow_repeats and known.any():
        rows = _last_set(table, roles["imputation"]) if "imputation" in roles else slice(None)
        repeats.refuse_repeated_identifiers(table.subset(rows), roles.get("id"), known[rows])
    empty = pd.DataFrame(index=pd.RangeIndex(len(table)))
    cohort = Cohort(
        table, np.zeros(len(table)), status, causes, empty, None, labels, table.skipped, {}, roles
    )
    cohort = cohort.without(~known, f"No status in column {quoted(roles['status'])}", tell=True)
    table, status = cohort.table, cohort.status
    unit: str | None = spec.time_unit or (None if spec.time else "years")
    if "time" in roles:
        time, unit = outcome.read_time(table, roles["time"], unit)
        reason = f"No time in column {quoted(roles['time'])}"
    else:
        time = outcome.read_dates_apart(table, roles["start"], roles["end"], unit or "years")
        reason = f"No date in column {quoted(roles['start'])} or {quoted(roles['end'])}"
    if spec.competing_status or spec.competing_time:
        time, status, indicators = first_event(table, spec, unit, time, status, len(causes))
        causes, reason = [*causes, *indicators], "No time or no indicator for one of the events"
        cohort = replace(cohort, indicators=indicators, labels=labels | {2: ", ".join(causes[1:])})
    cohort = replace(cohort, time=time, status=status, time_unit=unit)
    cohort = cohort.without(np.isnan(time), reason, tell=True)
    if len(cohort) < len(time) or cohort.indicators:
        status, causes = outcome.causes_found(cohort.status, causes)
    return replace(cohort, status=status, causes=causes)


def _note_absent_outcomes(status: np.ndarray) -> None:
    if status.min() > 0:
        note(
            "nobody-censored",
            "Nobody is censored: every subject has an event. If the status is coded 1 for censored "
            f"and 2 for the event, say {option('censored', 1)} {option('event', 2)}.",
            "caution",
        )
    if status.max() < 2:
        note(
            "no-competing", "Nobody has a competing event, so risks are those of ordinary survival analysis."
        )
