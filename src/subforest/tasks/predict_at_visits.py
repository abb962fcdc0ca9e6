"""A saved landmark model's risks for the patients of a file: at a stated time, or at each of their visits."""

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.cohort.time_and_status import closing_day
from subforest.cohort.visits.long_file import Grouped
from subforest.cohort.visits.tables import (
    Files,
    in_unit,
    open_files,
    placed_visits,
    since_start,
    unit_in_days,
)
from subforest.core.errors import InputError, gathering_errors
from subforest.core.notes import collecting, note
from subforest.core.phrases import counted, option, quoted
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.models.covariates.flags import add_flag
from subforest.models.covariates.schema import Coded
from subforest.tasks.predict import complete, prediction_table, withhold_rare
from subforest.tasks.risk_times import RiskTimes
from subforest.tasks.specs import PredictSpec
from subforest.tasks.visit_columns import as_in_training

EACH, LAST = "visits", "last"


def predict_at_visits(spec: PredictSpec, model: DynamicRisk) -> tuple[pd.DataFrame, np.ndarray, str]:
    """A line for each patient and time, each line's patient by position, and a sentence on the times."""
    if wrong := next((name for name in ("horizon", "given", "lifetime") if getattr(spec, name)), None):
        ways = f"its risks run from {option('at')}, over a {option('window')}"
        raise InputError(f"A landmark model takes no {option(wrong)}: {ways}.")
    when = spec.at or (EACH if spec.plot else LAST)
    if spec.plot and when.lower() != EACH:
        raise InputError(f"{option('plot')} draws the risks of {option('at', EACH)}.")
    asked = RiskTimes(np.unique(spec.window or model.metadata_["horizons"]), "window")
    with collecting():  # so that each note is told once
        with gathering_errors():
            files, patients, id = _opened(spec, model)
            X, visits = _read(files, patients, id, spec, model)
            patient, at, said = _times(when, X, visits, patients, model)
            had_event = at >= _event_times(patients, model)[patient]
        described, flags = model._described(X.iloc[patient], visits, at)
        risks, flags = model._flagged(described, flags, asked.times)
        risks[had_event] = np.nan
        add_flag(flags, had_event, "no risk: the patient had had an event by then")
        if files.is_long:  # all that is known of a patient comes from their visits
            unseen = ~(at >= visits.groupby("id")["time"].min().reindex(patient).to_numpy())
            risks[unseen] = np.nan
            add_flag(flags, unseen, "no risk: the first visit came later")
        coded = Coded(model.model_.schema_.encode(described))
        found = complete(model.model_, coded, None, spec, asked, risks, flags)
        withhold_rare(model.model_, coded, found)
    if (lacking := np.isnan(risks[:, 0, 0])).any():
        note("no-risk", f"There is no risk in {counted(lacking.sum(), 'line')}; the column flag says why.")
    table = patients.repeated(patient, [id, "synthetic", *patients.find_all(spec.copy_)])
    lines = prediction_table(
        table, model.model_, [asked], found.risks, id, spec.copy_, found.flags, found.limits, found.points, at
    )
    about = f" They are for patients who are free of events {said}, and run {asked} {model.time_unit_ or ''}"
    return lines.rename(columns={"given": "at"}), patient, f"{about.rstrip()}."


def _opened(spec: PredictSpec, model: DynamicRisk) -> tuple[Files, Table, str]:
    """The files, the table of patients and its identifier. Columns are named as in training, by default."""
    then = model.metadata_
    id, time = spec.id or then.get("id") or "id", spec.visit_time or then.get("visit_time") or "time"
    visit_id = spec.visit_id or (None if spec.id or not spec.visits else then.get("visit_id")) or id
    how = spec.model_copy(update={"visit_id": visit_id, "visit_time": time})
    try:
        files = open_files(
            spec.cohort, spec.visits, [id], spec.read, how, [then.get("visit_test"), then.get("visit_value")]
        )
    except InputError as error:
        if spec.visits or quoted(time) not in str(error):
            raise
        raise InputError(
            f"{error} If the visits are in a file of their own, name it with {option('visits')}."
        ) from None
    if not files.is_long:
        return files, files.patients, files.patients.find(id)
    rows, measured = Grouped(files), {*filter(files.visits.__contains__, model.history_.schema.names)}
    others = [name for name in files.visits.names if name not in files.visits.find_all(measured)]
    ending = [
        name for name in (*then.get("event_labels", ()), then.get("end")) if name and name in files.visits
    ]
    last = {name: rows.filled(name, last=True) for name in files.visits.find_all(ending)}
    return files, rows.patients(dict.fromkeys(others, rows.first) | last), files.id


def _read(
    files: Files, patients: Table, id: str, spec: PredictSpec, model: DynamicRisk
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """X and visits, with each column read as it was in training."""
    table, patient, time = placed_visits(files, patients, id, model.metadata_.get("start"), model.time_unit_)
    X, values = as_in_training(model, files, patients, table, spec.extrapolate)
    reach, unit = model.landmarks_[-1] + model.window_, model.time_unit_
    has_unit = table.kind(files.time) == "dates" or (unit and unit_in_days(table, files.time))
    if (
        not has_unit
        and files.time not in spec.extrapolate
        and np.sum(time > 3 * reach) > np.sum(time > 0) / 2
    ):
        problem = (
            f"puts most visits long after the model's last window, which ends at {reach:.4g} {unit or ''}"
        )
        remedy = (
            f"give it the model's origin and unit, or if it has them say {option('extrapolate', files.time)}"
        )
        raise table.error(files.time, problem.rstrip(), remedy)
    return X, values.assign(id=patient, time=time)


def _event_times(patients: Table, model: DynamicRisk) -> np.ndarray:
    """When each patient had an event, if the file says so in the columns of training, and otherwise NaN."""
    end, had_event = model.metadata_.get("end"), np.zeros(len(patients), bool)
    for column, labels in model.metadata_.get("event_labels", {}).items():
        if column in patients:
            had_event |= patients.labels(column).isin(labels)
    times = np.full(len(patients), np.nan)
    if had_event.any() and end and end in patients:
        times[had_event] = _column_times(patients, patients.find(end), model)[had_event]
    return times


def _column_times(patients: Table, column: str, model: DynamicRisk) -> np.ndarray:
    """A column of times or dates, on the model's scale."""
    unit, start = model.time_unit_, model.metadata_.get("start")
    if patients.kind(column) == "dates" or (start and patients.holds_dates(column)):
        dates = patients.dates(column, [start] if start else [])
        return since_start(dates, np.arange(len(patients)), patients, start, unit, column)
    return in_unit(patients, column, unit)


def _times(
    when: str, X: pd.DataFrame, visits: pd.DataFrame, patients: Table, model: DynamicRisk
) -> tuple[np.ndarray, np.ndarray, str]:
    """The patient and the time of each risk, and those times in words."""
    everyone, unit, start = np.arange(len(X)), model.time_unit_, model.metadata_.get("start")
    if when.lower() in (EACH, LAST):
        began = X.filter(model.history_.schema.names).notna().any(axis=1) | ~X.index.isin(visits["id"])
        times = pd.concat([pd.DataFrame({"id": everyone[began], "time": 0.0}), visits[["id", "time"]]])
        times = times.drop_duplicates().sort_values(["id", "time"])
        times = times if when.lower() == EACH else times.groupby("id").tail(1)
        said = "at each visit" if when.lower() == EACH else "at their last visit"
        return times["id"].to_numpy(), times["time"].to_numpy(), said
    if when in patients:
        column = patients.find(when)
        return everyone, _column_times(patients, column, model), f"at their own {quoted(column)}"
    try:
        return everyone, np.full(len(X), float(when)), f"at time {float(when):.10g}"
    except ValueError:
        day = np.full(len(X), closing_day(patients, when))
        return everyone, since_start(day, everyone, patients, start, unit, when), f"on {when}"
