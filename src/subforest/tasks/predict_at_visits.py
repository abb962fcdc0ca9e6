"""A saved landmark model's risks for the patients of a file: at a stated time, or at each of their visits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.cohort.time_and_status import closing_day
from subforest.cohort.visits.long_file import Grouped
from subforest.cohort.visits.tables import Files, in_unit, open_files, placed_visits, since_start
from subforest.core.errors import InputError, gathering_errors
from subforest.core.notes import collecting, note
from subforest.core.phrases import counted, listing, option, quoted
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.models.covariates.flags import add_flag
from subforest.models.covariates.schema import Coded, Schema
from subforest.tasks.predict import complete, prediction_table, withhold_rare
from subforest.tasks.risk_times import RiskTimes
from subforest.tasks.specs import PredictSpec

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
        rows = X.iloc[patient]
        risks, flags = model.predict_flagged(rows, asked.times, visits=visits, at=at)
        if files.is_long:  # all that is known of a patient comes from their visits
            unseen = ~(at >= visits.groupby("id")["time"].min().reindex(patient).to_numpy())
            risks[unseen] = np.nan
            add_flag(flags, unseen, "no risk: the first visit came later")
        coded = Coded(model.model_.schema_.encode(model.describe(rows, visits=visits, at=at)))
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
    return files, rows.patients(dict.fromkeys(others, rows.first)), files.id


def _read(
    files: Files, patients: Table, id: str, spec: PredictSpec, model: DynamicRisk
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """X and visits, with each column read as it was in training."""
    model.extrapolate(name.strip() for entry in spec.extrapolate for name in entry.split(","))
    table, patient, time = placed_visits(files, patients, id, model.metadata_.get("start"), model.time_unit_)
    schema = model.history_.schema
    in_visits = [name for name in schema.names if name in table]
    at_start = [n for n in schema.names if n in patients and (n in model.history_.at_start or n not in table)]
    absent = [name for name in schema.names if name not in (*in_visits, *at_start)]
    if absent and not files.by_test:
        raise InputError(f"{table.name} lacks the model's columns {listing(map(quoted, absent), 10)}.")
    if absent:
        note(
            "absent-test",
            f"Nobody in {table.name} had the tests {listing(map(quoted, absent), 10)}.",
            "caution",
        )
    X = _columns(model.model_.schema_, model.fixed_, patients).join(_columns(schema, at_start, patients))
    visits = _columns(schema, in_visits, table).assign(**dict.fromkeys(absent, np.nan), id=patient, time=time)
    return X, visits


def _columns(schema: Schema, names: list[str], table: Table) -> pd.DataFrame:
    own = {name: levels for name, levels in schema.categories.items() if name in names}
    part = replace(schema, names=names, categories=own)
    return part.decode(part.encode(table)) if names else pd.DataFrame(index=range(len(table)))


def _times(
    when: str, X: pd.DataFrame, visits: pd.DataFrame, patients: Table, model: DynamicRisk
) -> tuple[np.ndarray, np.ndarray, str]:
    """The patient and the time of each risk, and those times in words."""
    everyone, unit, start = np.arange(len(X)), model.time_unit_, model.metadata_.get("start")
    if when in patients:
        column = patients.find(when)
        if patients.kind(column) == "dates" or (start and patients.holds_dates(column)):
            at = since_start(
                patients.dates(column, [start] if start else []), everyone, patients, start, unit, column
            )
        else:
            at = in_unit(patients, column, unit)
        return everyone, at, f"at their own {quoted(column)}"
    if when.lower() in (EACH, LAST):
        began = X.filter(model.history_.schema.names).notna().any(axis=1) | ~X.index.isin(visits["id"])
        times = pd.concat([pd.DataFrame({"id": everyone[began], "time": 0.0}), visits[["id", "time"]]])
        times = times.drop_duplicates().sort_values(["id", "time"])
        times = times if when.lower() == EACH else times.groupby("id").tail(1)
        said = "at each visit" if when.lower() == EACH else "at their last visit"
        return times["id"].to_numpy(), times["time"].to_numpy(), said
    try:
        return everyone, np.full(len(X), float(when)), f"at time {float(when):.10g}"
    except ValueError:
        day = np.full(len(X), closing_day(patients, when))
        return everyone, since_start(day, everyone, patients, start, unit, when), f"on {when}"
