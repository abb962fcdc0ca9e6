"""`read_visits`: a cohort and its visits, from two files, one long file, or start-stop rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.covariates import Choice, read_measurements
from subforest.cohort.options import CohortOptions, VisitOptions
from subforest.cohort.reader import Cohort, read_cohort
from subforest.cohort.table import Table
from subforest.cohort.time_and_status import named_unit
from subforest.cohort.visits.leaks import Hindsight
from subforest.cohort.visits.long_file import Grouped, outcome_columns, patients_of_long
from subforest.cohort.visits.tables import (
    Files,
    for_columns,
    match_ids,
    open_files,
    placed_visits,
    unit_in_days,
)
from subforest.core.errors import InputError, gathering_errors
from subforest.core.notes import collecting
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, option, quoted


class WithVisits(NamedTuple):
    cohort: Cohort  # with a row for each patient
    visits: pd.DataFrame  # whose `id` is a position in the cohort
    files: Files  # its table of visits has just those rows


def read_visits(
    source: Any, visits: Any = None, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Read patients and their visits, as the X, y and visits that `DynamicRisk` takes.

    Each is a file or a table. Without `visits`, the rows of `source` are the visits. The options are those of
    `read_cohort`, with `id`, and the fields of `VisitOptions`; docs/visits.md gives the layouts.

    >>> X, y, visits = small_clinic()
    >>> X.join(y).to_csv("patients.csv", index_label="id")
    >>> X, y, visits = read_visits("patients.csv", visits, id="id", time="time", visit_time="time")
    >>> list(X), list(visits)
    (['age', 'sex', 'egfr'], ['id', 'time', 'egfr'])
    """
    how = VisitOptions.of(**{key: options.pop(key) for key in VisitOptions.model_fields if key in options})
    cohort, seen, _ = read_with_visits(source, visits, CohortOptions.of(**options), how)
    ids = pd.Index(cohort.table.text(cohort.roles["id"]), name="id")
    return cohort.covariates.set_axis(ids), cohort.outcome.set_axis(ids), seen.assign(id=ids[seen["id"]])


def read_with_visits(source: Any, visits: Any, spec: CohortOptions, how: VisitOptions) -> WithVisits:
    if not spec.id:
        raise InputError(f"Name the column that tells whose each visit is, with {option('id')}.")
    if not (time := how.visit_time or (visits is None and spec.entry)):
        raise InputError(f"Name the column of each visit's date or time, with {option('visit_time')}.")
    how = how.model_copy(update={"visit_id": how.visit_id or spec.id, "visit_time": time})
    with collecting() as notes, gathering_errors():
        files = open_files(source, visits, [spec.id, spec.status], spec, how)
        patients, from_visits = (
            (patients_of_long(files, spec), []) if files.is_long else _with_fixed(files, spec)
        )
        own = for_columns(spec, lambda name: name in patients or name not in files.visits)
        cohort = _with_unit(read_cohort(patients, own), files, own)
        roles, choice = cohort.roles, _choice(files, cohort, spec, from_visits)
        table, patient, when = placed_visits(
            files, cohort.table, roles["id"], roles.get("start"), cohort.time_unit, files.time in choice.kept
        )
        are_periods = files.is_long and files.time in files.visits.find_all(spec.entry)
        if not len(when):
            raise table.error(files.time, "is empty")
        if not are_periods and files.time not in choice.kept:
            _check_scale(table, files.time, when, cohort.follow_up.take(patient))
        hindsight = Hindsight(patient, when, cohort.follow_up, are_periods)
        frame, set_aside = read_measurements(table, choice, hindsight.reasons)
        frame = frame.rename(columns={name: patients.find(name) for name in frame if name in patients})
        X = cohort.covariates.drop(columns=from_visits, errors="ignore")
        _check_measurements(frame, set_aside, table.name)
        for name in frame.columns.intersection(X.columns).difference(cohort.table.find_all(own.keep)):
            if what := hindsight.instead_of_first(X[name], frame[name]):
                remedy = f"remove it from this file, or if it is right say {option('keep', name)}"
                raise cohort.table.error(name, f"holds {what}, and not the values at the start", remedy)
    frame.insert(0, "time", when)
    frame.insert(0, "id", patient)
    roles = roles | {"visit_id": files.id, "visit_time": files.time}
    set_aside = {name: why for name, why in (cohort.set_aside | set_aside).items() if name not in frame}
    cohort = replace(cohort, covariates=X, roles=roles, set_aside=set_aside, notes=notes)
    return WithVisits(
        cohort, frame, files._replace(visits=table, patients=table if files.is_long else files.patients)
    )


def _with_fixed(files: Files, spec: CohortOptions) -> tuple[Table, list[str]]:
    """The patients' table, with the visits' columns that never change within a patient, and their names.

    Such a column may be the outcome again, so it is screened as the patients' own are.
    """
    patients, rows = files.patients, Grouped(files)
    new = [name for name in files.visits.names if name not in (files.id, files.time) and name not in patients]
    if not (
        from_visits := [name for name in new if rows.is_fixed(name) and name not in files.visits.unit_names]
    ):
        return patients, []
    found = match_ids(rows.table.text(files.id).iloc[rows.first], patients.text(str(spec.id)).fillna(""))
    columns = {name: (patients, name, np.arange(len(patients))) for name in patients.names}
    columns |= {name: (rows.table, name, np.append(rows.first, -1)[found]) for name in from_visits}
    return patients.with_columns(columns), from_visits


def _with_unit(cohort: Cohort, files: Files, spec: CohortOptions) -> Cohort:
    """If the names of follow-up and of the visits' time both give a unit, the first is the cohort's."""
    if cohort.time_unit or not unit_in_days(files.visits, files.time):
        return cohort
    unit = named_unit(cohort.table, cohort.roles["time"], spec)
    return replace(cohort, follow_up=replace(cohort.follow_up, unit=unit))


def _choice(files: Files, cohort: Cohort, spec: CohortOptions, from_visits: list[str]) -> Choice:
    """The columns that may be measurements: not those that the patients' table has dealt with."""
    table, own = files.visits, for_columns(spec, files.visits.__contains__)
    roles = {
        files.id,
        files.time,
        *outcome_columns(table, spec),
        *(n for n in table.unit_names if files.tests),
    }
    shared, rows = [name for name in table.names if name in cohort.table], Grouped(files)
    used = {n for n in shared if cohort.table.find(n) in cohort.covariates}
    if files.is_long:
        of_patients = set(shared)
    else:
        of_patients = {n for n in shared if n not in used and rows.is_fixed(n)}
        of_patients |= {n for n in used if n not in from_visits and _is_copy(files, rows, cohort, n)}
    listed, kept, excluded, categorical = (
        frozenset(table.find_all(names)) for names in (own.covariates, own.keep, own.exclude, own.categorical)
    )
    wanted = table.names if spec.covariates is None else listed | kept
    candidates = [
        name for name in table.names if name in wanted and name not in roles | of_patients | excluded
    ]
    return Choice(
        candidates, kept | listed, kept, categorical, excluded, frozenset(), frozenset(roles | of_patients)
    )


def _is_copy(files: Files, rows: Grouped, cohort: Cohort, column: str) -> bool:
    """Whether the visits only repeat the patients' column. With one visit each, only the values can tell."""
    if not rows.is_fixed(column):
        return False
    if rows.patients_with_repeats(column, files.time) >= 20:
        return True
    whose = match_ids(cohort.table.text(cohort.roles["id"]), rows.table.text(files.id))
    known = (whose >= 0) & (rows.table.codes(column) >= 0) & (cohort.table.codes(column)[whose] >= 0)
    ours, theirs = (
        table.numbers(column)
        if table.kind(column) == "numbers"
        else table.text(column).str.lower().to_numpy()
        for table in (cohort.table, rows.table)
    )
    return bool(np.all(ours[whose[known]] == theirs[known]))


def _check_scale(table: Table, column: str, time: np.ndarray, outcome: Outcome) -> None:
    """Visits in years beside follow-up in days would all count as known at the first landmark."""
    remedy = f"give it the origin and the unit of follow-up, or if it has them say {option('keep', column)}"
    if np.mean(time > outcome.time) > 0.5:
        raise table.error(column, "puts most visits after the end of follow-up", remedy)
    has_unit = table.kind(column) == "dates" or (outcome.unit and unit_in_days(table, column))
    if not has_unit and 0 < time.max() < outcome.time.max() / 5:
        raise table.error(
            column, f"ends at {time.max():.4g}, but follow-up at {outcome.time.max():.4g}", remedy
        )


def _check_measurements(frame: pd.DataFrame, set_aside: dict[str, str], file: str) -> None:
    if not frame.shape[1]:
        why = listing((f"{quoted(name)}: {reason}" for name, reason in set_aside.items()), 3)
        raise InputError(
            f"{file} has no measurement that changes between visits{f' ({why})' if why else ''}."
        )
    if taken := {"id", "time"} & set(frame):
        raise InputError(
            f"{file}: rename the column {quoted(min(taken))}, or say {option('exclude', min(taken))}."
        )
