"""`read_cohort`: the one reader behind every command."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort import design_columns, repeats, time_and_status
from subforest.cohort.covariates import check_cells, choose_covariates
from subforest.cohort.files.formats import from_frame, read_file
from subforest.cohort.first_event import first_event, time_columns, with_event_time
from subforest.cohort.incomplete_rows import why_not_left_out
from subforest.cohort.options import DESIGN_ROLES, CohortOptions, TableOptions
from subforest.cohort.table import Table, note_left_out, row_list
from subforest.cohort.values.recoding import EMPTY, Recoding
from subforest.cohort.values.spelling import fold
from subforest.core.cohort_design import by_patient
from subforest.core.disclosure import check_apart
from subforest.core.errors import InputError, gathering_errors, postponing_error, raise_later
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import CENSORED, DAYS, Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import as_frame
from subforest.core.phrases import counted, option, quoted


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The included subjects, as `read_cohort` gives them. A model takes them as they are.

    >>> cohort = read_cohort(X.join(y), time="time", status="status")
    >>> FineGray().fit(cohort.covariates, cohort.outcome).terms_
    ['age', 'sex=male', 'egfr']
    """

    table: Table  # every column, for these subjects
    follow_up: Outcome
    covariates: pd.DataFrame  # floats and categoricals
    labels: dict[int, str]  # names for the censored (0), the event (1) and all competing causes (2)
    left_out: dict[str, np.ndarray]  # reason -> the file's row numbers
    set_aside: dict[str, str]  # column -> why it is not a covariate
    roles: dict[str, str]  # an option, such as 'status', 'start', 'entry' or 'id' -> its column
    indicators: list[str] = field(default_factory=list)  # columns of competing events, beside the status
    notes: list[Note] = field(default_factory=list)  # what the user was told as the file was read
    drops_incomplete: bool = False  # whether the user said `drop_incomplete`

    def __len__(self) -> int:
        return len(self.follow_up)

    def __repr__(self) -> str:
        who = f"{self.n_patients:,} patients in {len(self):,} rows"
        who = who if self.n_patients < len(self) else f"{len(self):,} subjects"
        return f"<Cohort {self.name!r}: {who}, {self.covariates.shape[1]:,} covariates>"

    @property
    def n_patients(self) -> int:
        """People, and not rows or weights."""
        return self.follow_up.n_patients

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def outcome(self) -> pd.DataFrame:
        return as_frame(self.follow_up)

    @property
    def time(self) -> np.ndarray:
        return self.follow_up.time

    @property
    def status(self) -> np.ndarray:
        """0 for censored, 1 for the event of interest, and from 2 for each competing cause."""
        return self.follow_up.status

    @property
    def causes(self) -> list[str]:
        """The user's labels for status 1, 2 and so on."""
        return self.follow_up.causes

    @property
    def time_unit(self) -> str | None:
        return self.follow_up.unit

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
        return replace(self, table=table, follow_up=self.follow_up.take(mask), covariates=covariates)

    def without(self, mask: np.ndarray, reason: str, tell: bool = False, remedy: str = "") -> "Cohort":
        """The cohort with these subjects counted as left out.

        Say `tell` if that is for something they lack, and not the user's choice. A note then says so; but
        if leaving them out could bias the risks, the run stops, and offers the `remedy`.

        >>> cohort = read_cohort(X.join(y), time="time").without(X.age.to_numpy() < 70, "Under 70")
        >>> len(cohort), len(cohort.left_out["Under 70"])
        (644, 356)
        """
        if not mask.any():
            return self
        rows, why = self.table.rows[mask], reason[:1].lower() + reason[1:]
        if mask.all():
            raise InputError(f"{self.name}: every row is left out ({why}).")
        bias = why_not_left_out(mask, self.follow_up) if tell else ""
        if bias and not self.drops_incomplete:
            anyway = f"to leave them out all the same, say {option('drop_incomplete', True)}"
            message = (
                f"{self.name}: leaving out {len(rows):,} of {len(self):,} rows ({why}: {row_list(rows)}) "
                f"could bias the risks, as {bias}; {remedy or 'fill them in'}, or {anyway}."
            )
            raise_later(InputError(message, "incomplete"))
        elif tell:
            note_left_out(reason, rows, "caution" if bias else "remark")
        rows = np.union1d(self.left_out.get(reason, np.empty(0, int)), rows)
        return replace(self.subset(~mask), left_out=self.left_out | {reason: rows})

    def checked_horizons(self, horizons: Any) -> np.ndarray:
        """The horizons in order. Each must be within follow-up, and no two so close as to give a day away.

        >>> read_cohort(X.join(y), time="time").checked_horizons([5, 2]).tolist()
        [2.0, 5.0]
        """
        horizons = np.unique(check_horizons(horizons, self.time.max(), self.name, self.time_unit))
        people = by_patient(self.follow_up)
        check_apart(horizons, people.time[people.status != CENSORED])
        return horizons

    def time_until(self, end: str) -> np.ndarray:
        """Each subject's time until a column of dates or one date. A column of times is given as it is.

        >>> rows = {"start": ["2020-01-01", "2021-01-01"], "end": "2022-03-15", "status": [0, 1]}
        >>> cohort = read_cohort(pd.DataFrame(rows), start="start", end="end", time_unit="days")
        >>> cohort.time_until("2023-01-01").tolist()
        [1096.0, 730.0]
        """
        start = self.roles.get("start")
        if end in self.table and (start is None or not self.table.holds_dates(end)):
            return to_ten_digits(time_and_status.read_time(self.table, end, self.time_unit)[0])
        if start is None:
            raise InputError(f"{self.name} has no column {quoted(end)}, and a date needs {option('start')}.")
        both = [self.roles[role] for role in ("start", "end", "entry") if role in self.roles]
        until = (
            self.table.dates(end, both) if end in self.table else time_and_status.closing_day(self.table, end)
        )
        began = self.table.dates(start, both)
        return to_ten_digits(
            time_and_status.time_between(began, np.asarray(until), self.time_unit or "years")
        )


def read_table(
    source: Any, wanted: Iterable[str] = (), spec: TableOptions | None = None, **options: Any
) -> Table:
    """A file's columns, with no outcome. The `wanted` names show which row is the header, on which sheet."""
    spec = type(spec).of(**dict(spec) | options) if spec else TableOptions.of(**options)
    if isinstance(source, str | PathLike):
        table = read_file(Path(source), frozenset(map(fold, wanted)), spec)
    else:
        table = from_frame(source)
    for reason, rows in table.skipped.items():
        note_left_out(reason, rows)
    return with_options(table, spec)


def with_options(table: Table, spec: TableOptions) -> Table:
    """The table, to be read as the user says that its cells are written."""
    for entry in spec.missing:
        column, equals, _ = entry.rpartition("=")
        if equals and any(map(str.isalpha, column)):
            table.find(column)  # a misspelt name would leave the code among the measurements
    return replace(
        table.recoded(_recodings(table, spec.recode)),
        missing=tuple(dict.fromkeys([*table.missing, *spec.missing])),
        detection_limits=spec.detection_limits,
        date_order=spec.date_order,
        decimal=spec.decimal or table.decimal,
    )


def _recodings(table: Table, entries: list[str]) -> dict[str, Recoding]:
    """Each column's recoding, from entries COLUMN:OLD=NEW. Names and values may hold ':' and '=' too."""
    found: dict[str, Recoding] = {}
    for entry in entries:
        splits = [(entry[: colon.start()], entry[colon.end() :]) for colon in re.finditer(":", entry)]
        column, rest = next(
            (split for split in splits if split[0] in table), splits[0] if splits else ("", "")
        )
        if not (pair := re.fullmatch(r"(.*?)(?<![<>])=(.*)", rest)):
            raise InputError(f"Write {option('recode')} as COLUMN:OLD=NEW, and not as {quoted(entry)}.")
        old, new = ("" if fold(value) == EMPTY else value.strip() for value in pair.groups())
        found.setdefault(table.find(column), {})[old] = new
    return found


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
    with_role = {"status", "time", "start", "end", "id", *DESIGN_ROLES}
    named = spec.model_dump(include=with_role, exclude_none=True)
    named |= {} if imputation is None else {"imputation": imputation}
    with collecting() as notes, gathering_errors():
        table = source if isinstance(source, Table) else read_table(source, named.values(), spec)
        roles = _found(table, named)
        try:
            cohort = _follow_up(table, roles, spec)
        except InputError as error:
            raise_later(error)
            if strict:
                check_cells(table, spec, roles)
            raise
        table, frame, set_aside = choose_covariates(cohort.table, spec, roles, cohort.follow_up, strict)
        cohort = replace(cohort, table=table, covariates=frame, set_aside=set_aside, notes=notes)
        _note_absent_outcomes(cohort.follow_up)
    return replace(cohort, follow_up=replace(cohort.follow_up, time=to_ten_digits(cohort.time)))


def _found(table: Table, named: dict[str, str]) -> dict[str, str]:
    """The file's own name for the column of each role."""
    for column in named.values():
        with postponing_error():
            table.find(column)
    roles = {role: table.find(column) for role, column in named.items()}
    for column in roles.values():
        sharing = [role for role in roles if roles[role] == column]
        if len(sharing) > 1 and set(sharing) != {"id", "cluster"}:
            raise InputError(f"{table.name}: {' and '.join(map(option, sharing))} must be different columns.")
    return roles


def _follow_up(table: Table, roles: dict[str, str], spec: CohortOptions) -> Cohort:
    """The subjects who have a status and a time."""
    try:
        status, causes, labels = time_and_status.read_status(table, roles["status"], spec)
    except InputError as error:
        raise_later(error)
        _read_times(table, roles, spec)
        raise
    known = status != time_and_status.MISSING
    if not spec.allow_repeats and known.any():
        rows = repeats.last_imputed_set(table, roles["imputation"]) if "imputation" in roles else slice(None)
        repeats.refuse_repeated_identifiers(table.subset(rows), roles, known[rows])
    time, indicators = np.full(len(table), np.nan), list[str]()
    with_status = table.subset(known) if known.any() else table
    found, unit = _read_times(with_status, roles, spec)
    if known.any():
        time[known] = found
    if not known.all():
        with suppress(InputError):  # a row without a status may be a footnote
            time[~known] = _read_times(table.subset(~known), roles, spec)[0]
    if known.any() and (spec.event_time or spec.competing_status or spec.competing_time):
        first = Outcome(time[known], status[known], causes, unit)
        first = with_event_time(with_status, spec, first) if spec.event_time else first
        if indicators := table.find_all(spec.competing_status) or time_columns(table, spec):
            first = first_event(with_status, spec, first)
            causes, labels = first.causes, labels | {2: ", ".join(first.causes[1:])}
        time[known], status[known] = first.time, first.status
    follow_up = _checked_zeros(table, Outcome(time, status, causes, unit), spec)
    empty = pd.DataFrame(index=pd.RangeIndex(len(table)))
    cohort = Cohort(table, follow_up, empty, labels, table.skipped, {}, roles, indicators)
    cohort = _without_incomplete(replace(cohort, drops_incomplete=spec.drop_incomplete), spec)
    cohort = _with_design(cohort, spec)
    return replace(cohort, follow_up=time_and_status.without_absent_causes(cohort.follow_up))


def _with_design(cohort: Cohort, spec: CohortOptions) -> Cohort:
    """The cohort with its entries, weights and clusters, and without the rows that those rule out."""
    roles, used = cohort.roles, np.ones(len(cohort), bool)
    cohort = replace(
        cohort, follow_up=design_columns.read_design(cohort.table, roles, spec, cohort.follow_up)
    )
    for rows, reason, remedy in design_columns.unusable_rows(roles, cohort.follow_up):
        if remedy is None and rows[used].any():
            note_left_out(reason, cohort.table.rows[rows[used]])
        cohort = cohort.without(rows[used], reason, tell=remedy is not None, remedy=remedy or "")
        used &= ~rows
    follow_up = design_columns.checked_design(cohort.table, roles, spec, cohort.follow_up)
    id = None if follow_up.patient is None else roles.get("id") or roles["cluster"]
    return replace(cohort, table=replace(cohort.table, id=id), follow_up=follow_up)


def _read_times(table: Table, roles: dict[str, str], spec: CohortOptions) -> tuple[np.ndarray, str | None]:
    if "time" not in roles:
        unit = spec.time_unit or "years"
        return time_and_status.read_dates_apart(table, roles["end"], unit, spec), unit
    time, stated = time_and_status.read_time(table, column := roles["time"], spec.time_unit, spec)
    if spec.time_unit and (named := time_and_status.named_unit(table, column, spec)) not in (None, stated):
        remedy = f"say {option('time_unit', named)}, for horizons too, or else {option('keep', column)}"
        raise_later(table.error(column, f"is in {named} by its name, not in {stated}", remedy))
    return time, stated


def _checked_zeros(table: Table, outcome: Outcome, spec: CohortOptions) -> Outcome:
    """Stop if a time of 0 seems to stand for none. A closing date gives one to the censored."""
    zeros, column = time_and_status.zeros_for_unknown(outcome), table.find(str(spec.time or spec.end))
    if not zeros.any() or column in table.find_all(spec.keep):
        return outcome
    remedy = "fill in their follow-up"
    if spec.start and outcome.status[zeros][0] == CENSORED:
        if spec.closing_date:
            return replace(outcome, time=np.where(zeros, np.nan, outcome.time))
        remedy = time_and_status.closing_remedy(table.dates(column, [spec.start]))
    remedy += f", or if it is right say {option('keep', column)}"
    raise_later(table.error(column, "gives most patients of one status a time of 0,", remedy, zeros))
    return outcome


def _without_incomplete(cohort: Cohort, spec: CohortOptions) -> Cohort:
    roles = {role: quoted(column) for role, column in cohort.roles.items()}
    columns = [cohort.roles["status"], *(cohort.indicators if spec.competing_status else ())]
    unknown = cohort.status == time_and_status.MISSING
    if unknown.any():
        lacking = cohort.table.subset(unknown)
        with_empty = [name for name in columns if lacking.empty(name).any()]
        none = {columns[0]: (spec.censored or ["0"])[0].split(",")[0]}
        recode = option("recode", [f"{name}:{EMPTY}={none.get(name, 0)}" for name in with_empty])
        remedy = f"if an empty cell means no event, say {recode}" if with_empty else ""
        reason = f"No status in column {' or '.join(map(quoted, with_empty)) or roles['status']}"
        cohort = cohort.without(unknown, reason, tell=True, remedy=remedy)
    if spec.closing_date:
        cohort = _closed(cohort, spec.closing_date)
    untimed, remedy = np.isnan(cohort.time), ""
    if "time" in roles:
        reason = f"No time in column {roles['time']}"
    else:
        reason = f"No date in column {roles['start']} or {roles['end']}"
        if np.any(untimed & (cohort.status == CENSORED)) and not spec.closing_date:
            remedy = time_and_status.closing_remedy(cohort.table.dates(str(spec.end), [str(spec.start)]))
    reason = "No time for one of the events" if spec.competing_time else reason
    return cohort.without(untimed, reason, tell=True, remedy=remedy)


def _closed(cohort: Cohort, date: str) -> Cohort:
    """The cohort with follow-up ended on this date, for the censored without an end and all later ends."""
    until = cohort.time_until(date)
    cohort.table.refuse(until < 0, cohort.roles["start"], f"is after the closing date, {date},")
    later = cohort.time > until + 1 / DAYS[cohort.time_unit or "years"] - 1e-9  # past that day's end
    closed = later | (np.isnan(cohort.time) & (cohort.status == CENSORED))
    if events := int(np.sum(later & (cohort.status != CENSORED))):
        note(
            "after-closing", f"{counted(events, 'event')} came after the closing date, and count as censored."
        )
    time, status = np.where(closed, until, cohort.time), np.where(closed, CENSORED, cohort.status)
    return replace(cohort, follow_up=replace(cohort.follow_up, time=time, status=status.astype(np.int8)))


def _note_absent_outcomes(follow_up: Outcome) -> None:
    if by_patient(follow_up).status.min() > 0:
        note("nobody-censored", "Nobody is censored: every subject has an event.", "caution")
    if follow_up.status.max() < 2:
        note(
            "no-competing", "Nobody has a competing event, so risks are those of ordinary survival analysis."
        )
