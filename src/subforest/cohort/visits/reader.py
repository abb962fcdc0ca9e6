"""`read_visits`: a cohort and its visits, from two files, one long file, or start-stop rows."""

from dataclasses import replace
from typing import Any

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
    cohort, seen = read_with_visits(source, visits, CohortOptions.of(**options), how)
    ids = pd.Index(cohort.table.text(cohort.roles["id"]), name="id")
    return cohort.covariates.set_axis(ids), cohort.outcome.set_axis(ids), seen.assign(id=ids[seen["id"]])


def read_with_visits(
    source: Any, visits: Any, spec: CohortOptions, how: VisitOptions
) -> tuple[Cohort, pd.DataFrame]:
    """The cohort, with a row for each patient, and the visits, whose `id` is a position in it."""
    if not spec.id:
        raise InputError(f"Name the column that tells whose each visit is, with {option('id')}.")
    if not (time := how.visit_time or (visits is None and spec.entry)):
        raise InputError(f"Name the column of each visit's date or time, with {option('visit_time')}.")
    how = how.model_copy(update={"visit_id": how.visit_id or spec.id, "visit_time": time})
    with collecting() as notes, gathering_errors():
        files = open_files(source, visits, [spec.id, spec.status], spec, how)
        patients, lent = (patients_of_long(files, spec), []) if files.is_long else _with_fixed(files, spec)
        own = for_columns(spec, lambda name: name in patients or name not in files.visits)
        cohort = _with_unit(read_cohort(patients, own), files, own)
        roles, choice = cohort.roles, _choice(files, cohort, spec, lent)
        table, patient, when = placed_visits(
            files, cohort.table, roles["id"], roles.get("start"), cohort.time_unit, files.time in choice.kept
        )
        _check_scale(table, files.time, when, cohort.follow_up.take(patient), files.time in choice.kept)
        hindsight = Hindsight(patient, when, cohort.follow_up)
        frame, set_aside = read_measurements(table, choice, hindsight.why)
        frame = frame.rename(columns={name: patients.find(name) for name in frame if name in patients})
        X = cohort.covariates.drop(columns=lent, errors="ignore")
        _check_measurements(frame, X, set_aside, hindsight, table.name, cohort.table)
    frame.insert(0, "time", when)
    frame.insert(0, "id", patient)
    roles = roles | {"visit_id": files.id, "visit_time": files.time}
    set_aside = {name: why for name, why in (cohort.set_aside | set_aside).items() if name not in frame}
    return replace(cohort, covariates=X, roles=roles, set_aside=set_aside, notes=notes), frame


def _with_fixed(files: Files, spec: CohortOptions) -> tuple[Table, list[str]]:
    """The patients' table, with the visits' columns that never change within a patient, and their names.

    Such a column may be the outcome again, so it is screened as the patients' own are.
    """
    patients, rows = files.patients, Grouped(files)
    new = [name for name in files.visits.names if name not in (files.id, files.time) and name not in patients]
    if not (lent := [name for name in new if rows.is_fixed(name) and name not in files.visits.unit_names]):
        return patients, []
    found = match_ids(rows.table.text(files.id).iloc[rows.first], patients.text(str(spec.id)).fillna(""))
    columns = {name: (patients, name, np.arange(len(patients))) for name in patients.names}
    columns |= {name: (rows.table, name, np.append(rows.first, -1)[found]) for name in lent}
    return patients.with_columns(columns), lent


def _with_unit(cohort: Cohort, files: Files, spec: CohortOptions) -> Cohort:
    """If the names of follow-up and of the visits' time both give a unit, the first is the cohort's."""
    if cohort.time_unit or not unit_in_days(files.visits, files.time):
        return cohort
    unit = named_unit(cohort.table, cohort.roles["time"], spec)
    return replace(cohort, follow_up=replace(cohort.follow_up, unit=unit))


def _choice(files: Files, cohort: Cohort, spec: CohortOptions, lent: list[str]) -> Choice:
    """The columns that may be measurements: not those that the patients' table has dealt with."""
    table, own = files.visits, for_columns(spec, files.visits.__contains__)
    roles = {
        files.id,
        files.time,
        *outcome_columns(table, spec),
        *(n for n in table.unit_names if files.by_test),
    }
    shared, rows = [name for name in table.names if name in cohort.table], Grouped(files)
    settled = {
        n for n in shared if (n not in cohort.covariates if n in lent else files.is_long or rows.is_fixed(n))
    }
    listed, kept, excluded, categorical = (
        frozenset(table.find_all(names)) for names in (own.covariates, own.keep, own.exclude, own.categorical)
    )
    wanted = table.names if spec.covariates is None else listed | kept
    candidates = [name for name in table.names if name in wanted and name not in roles | settled | excluded]
    return Choice(
        candidates, kept | listed, kept, categorical, excluded, frozenset(), frozenset(roles | settled)
    )


def _check_scale(table: Table, column: str, time: np.ndarray, outcome: Outcome, kept: bool) -> None:
    """Visits in years beside follow-up in days would all count as known at the first landmark."""
    if not len(time):
        raise table.error(column, "is empty")
    remedy = f"give it the origin and the unit of follow-up, or if it has them say {option('keep', column)}"
    if not kept and np.mean(time > outcome.time) > 0.5:
        raise table.error(column, "puts most visits after the end of follow-up", remedy)
    has_unit = table.kind(column) == "dates" or (outcome.unit and unit_in_days(table, column))
    if not (kept or has_unit) and 0 < time.max() < outcome.time.max() / 5:
        raise table.error(
            column, f"ends at {time.max():.4g}, but follow-up at {outcome.time.max():.4g}", remedy
        )


def _check_measurements(
    frame: pd.DataFrame,
    X: pd.DataFrame,
    set_aside: dict[str, str],
    hindsight: Hindsight,
    file: str,
    patients: Table,
) -> None:
    if not frame.shape[1]:
        why = listing((f"{quoted(name)}: {reason}" for name, reason in set_aside.items()), 3)
        raise InputError(
            f"{file} has no measurement that changes between visits{f' ({why})' if why else ''}."
        )
    if taken := {"id", "time"} & set(frame):
        raise InputError(
            f"{file}: rename the column {quoted(min(taken))}, or say {option('exclude', min(taken))}."
        )
    for name in frame.select_dtypes("number").columns.intersection(X.select_dtypes("number").columns):
        if hindsight.are_last_values(X[name].to_numpy(), frame[name].to_numpy()):
            raise patients.error(
                name, "holds the values of the last visits, and not of the start", "remove it from this file"
            )
