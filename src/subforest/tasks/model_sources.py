"""A cohort's predicted risks from a model: a saved one, or one that is fitted to other patients."""

from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.causes import DEATH, event_place, meaning, place_of
from subforest.core.cohort_design import by_patient
from subforest.core.errors import InputError, raise_later
from subforest.core.inputs import naming_rows
from subforest.core.notes import collecting, note
from subforest.core.outcome import DAYS, EVENT, Outcome, check_horizons
from subforest.core.phrases import option, quoted
from subforest.models.base.conditional import cif_on_entry, outside_model, starts_late
from subforest.models.formulas.parser import spelled
from subforest.models.registry import DYNAMIC, METHODS, method_of
from subforest.tasks.risk_sources import Source, named_causes, refuse_event
from subforest.tasks.specs import ValidateSpec

if TYPE_CHECKING:  # columns of risks need no models, which are slow to import
    from subforest.models.base.risk_model import RiskModel


def within_saved(cohort: Cohort, spec: ValidateSpec) -> tuple[Cohort, dict[Path, "RiskModel"]]:
    """The saved models, and the patients whose risks from entry lie within the times that these cover."""
    if not spec.model:
        return cohort, {}
    from subforest.tasks.predict import allow_extrapolation, open_model

    models = {path: open_model(path, spec) for path in spec.model}
    for path, model in models.items():
        if model.kind == DYNAMIC:
            remedy = (
                f"name them with {option('visits')} and {option('visit_time')}, or give {option('landmark')}"
            )
            raise InputError(f"{path.name} is a landmark model, which needs the patients' visits: {remedy}.")
        allow_extrapolation(model, cohort.table, spec.extrapolate)
        factor = time_factor(cohort, path, model, spec)
        if cohort.follow_up.entry is None and starts_late(model):
            raise InputError(
                f"{path.name} was fitted with delayed entry, and begins at time {model.first_time_:g}: name "
                f"the column of each patient's time of entry, on that scale, with {option('entry')}."
            )
        if cohort.follow_up.entry is not None and not _counts_from_entry(cohort, model, spec, factor):
            reason, times = f"Outside the times that {path.name} covers", np.array(spec.times)
            outside = outside_model(model, cohort.follow_up, times, bool(spec.window), reason, factor)
            cohort = cohort.without(outside, reason)
    return cohort, models


def _counts_from_entry(cohort: Cohort, model: "RiskModel", spec: ValidateSpec, factor: float) -> bool:
    """Whether the model's time 0 is each patient's entry, as that of a model of five years is in a cohort
    whose time is age. It is so if the model knows no delayed entry, and ends before most have entered."""
    typical_entry = np.median(cohort.follow_up.entries) * factor
    return bool(spec.window and not model.metadata_.get("entry") and typical_entry > model.last_time_)


def time_factor(cohort: Cohort, path: Path, model: "RiskModel", spec: ValidateSpec) -> float:
    """What turns the cohort's times into the model's."""
    unit = model.time_unit_ or spec.model_unit
    if unit and not cohort.time_unit:
        raise InputError(
            f"{path} counts time in {unit}: state this cohort's unit with {option('time_unit')}."
        )
    return DAYS[str(cohort.time_unit)] / DAYS[unit] if unit in DAYS else 1.0


def from_saved(cohort: Cohort, path: Path, model: "RiskModel", spec: ValidateSpec) -> Source:
    from subforest.models.regression.equation import as_listed

    method, unit = method_of(model), model.time_unit_ or spec.model_unit
    outcome, factor = cohort.follow_up, time_factor(cohort, path, model, spec)
    if _counts_from_entry(cohort, model, spec, factor):
        outcome = outcome.from_entry()
    outcome = outcome.scaled(factor)
    if model.on_another_scale(outcome):
        ends = f"Follow-up ends at {cohort.time.max():.5g} here and at {model.last_time_:.5g} in {path.name}"
        if not unit:
            raise InputError(
                f"{ends}, so the two can hardly be in one unit: state the model's with "
                f"{option('model_unit')}, and this cohort's with {option('time_unit')}."
            )
        _refuse_scale(f"{ends}: check that they are in {cohort.time_unit} and {unit}", cohort, spec)
    horizons = as_listed(np.array(spec.times) * factor, getattr(model, "known_times_", None), unit)
    check_horizons(horizons, model.last_time_, str(path), unit)
    cause = _cause_of(model, cohort, spec, path.name)
    _note_origin(model, cohort, outcome, path.name)
    name = saved_name(path, method.name, spec)
    origin = f"The saved model {path.name}. {method.description}"
    origin += "" if unit else " Its unit of time is not recorded."
    origin += "" if cause == EVENT else f" The risks are those of its cause {quoted(cause)}."
    return _of_model(name, origin, model, horizons.tolist(), outcome, spec, cause)


def saved_name(path: Path, kind: str, spec: ValidateSpec) -> str:
    """What a report calls a saved model: its file's name, with as much of its path as it needs."""
    if len(alike := [other.absolute() for other in spec.model if other.stem == path.stem]) > 1:
        common = commonpath([each.parent for each in alike])
        return path.absolute().with_suffix("").relative_to(common).as_posix()
    return kind if path.stem == "model" else path.stem


def _of_model(
    name: str,
    origin: str,
    model: "RiskModel",
    horizons: list[float],
    outcome: Outcome,
    spec: ValidateSpec,
    cause: int | str = EVENT,
) -> Source:
    from subforest.models.covariates.flags import refuse_empty

    def predict(table: Table, rows: Any = slice(None)) -> np.ndarray:
        """Under delayed entry, the table's patients are these `rows` of the cohort."""
        refuse_empty(model, (coded := model.schema_.read(table)).x)
        entry = None if outcome.entry is None else outcome.entry[rows]
        with naming_rows(table):
            return cif_on_entry(model, coded, entry, horizons, bool(spec.window), cause)

    return Source(
        name, origin, predict, model.schema_.names, model, horizons, cause, outcome.entry is not None
    )


def _cause_of(model: "RiskModel", cohort: Cohort, spec: ValidateSpec, file: str) -> int | str:
    """The model's cause that is the cohort's event."""
    stated = [place for label in spec.model_event if (place := place_of(label, model.causes_)) is not None]
    place = stated[0] if stated else event_place(cohort.causes, model.causes_)
    if not stated:  # most names of columns, such as 'status', are of no event
        named = named_causes(cohort)
        if meaning(named[0]) == DEATH or place_of(named[0], model.causes_):
            place = event_place(named, model.causes_)
    predicted = model.causes_ if model.predicts_competing else model.causes_[:1]
    if place is None or place >= len(predicted):
        refuse_event(file, predicted, cohort)
        return EVENT
    return str(model.causes_[place]) if place else EVENT


def _refuse_scale(problem: str, cohort: Cohort, spec: ValidateSpec) -> None:
    """Refuse follow-up that is far longer or shorter than the model's, unless the user has accepted it."""
    column = cohort.roles.get("time") or cohort.roles["end"]
    if column not in cohort.table.find_all(spec.extrapolate):
        raise_later(InputError(f"{problem}, and if so, say {option('extrapolate', column)}.", "other-scale"))


def _note_origin(model: "RiskModel", cohort: Cohort, outcome: Outcome, file: str) -> None:
    if model.metadata_.get("synthetic") and not cohort.synthetic:
        note("synthetic-model", f"{file} was fitted to synthetic data.", "caution")
    outcome = by_patient(outcome)
    known, events = model.development_, sorted(np.bincount(outcome.status)[1:].tolist())
    if known and known["patients"] == len(outcome) and sorted(known["events"]) == events:
        note(
            "same-patients",
            f"The follow-up matches that which {file} was fitted on. If these are the same patients, the "
            "results flatter it: see the cross-validation in its own report.",
            "caution",
        )


def from_training(cohort: Cohort, training: Cohort, name: str, spec: ValidateSpec) -> Source:
    """Fit a method of the registry to the covariates of `training`."""
    from subforest.models.covariates.imputation import imputed_once

    method, x = METHODS[name], training.covariates
    check_horizons(spec.times, training.time.max(), "The training patients", training.time_unit)
    parameters = spec.settings_of(name) | spec.parameters
    if spec.log and method.is_linear:
        parameters["formula"] = _with_logarithms(cohort, training, training.table.find_all(spec.log))
    with collecting(pass_on=False) as notes:
        model = method.build(**parameters)
        if spec.impute and "imputations" not in model.get_params():
            x = imputed_once(x, training.follow_up, spec.seed, spec.impute_all)
        model.fit(x, training.follow_up)
    for each in notes:
        note(f"training-{each.code}", f"Training patients: {each}", each.severity)
    names, trusted = model.schema_.names, training.table.find_all(spec.extrapolate)
    model.extrapolate(column for column in names if column in trusted)
    model.metadata_ = {"synthetic": training.synthetic}
    if model.on_another_scale(cohort.follow_up):
        text = f"Follow-up in {training.name} is on another scale than here: check that the unit is the same"
        _refuse_scale(text, cohort, spec)
    origin = f"Fitted to {training.n_patients:,} other patients of {training.name}."
    return _of_model(
        method.label, f"{method_of(model).description} {origin}", model, spec.times, cohort.follow_up, spec
    )


def _with_logarithms(cohort: Cohort, training: Cohort, logged: list[str]) -> str:
    """The formula of all covariates, with these as logarithms."""
    x = training.covariates
    for column in logged:
        if column not in x or x[column].dtype.kind != "f":
            raise InputError(f"{option('log')} needs a numeric covariate, which '{column}' is not.")
        for table in (training.table, cohort.table):
            table.refuse(table.numbers(column) <= 0, column, "is not above 0, so has no logarithm")
    return " + ".join(f"ln({spelled(column)})" if column in logged else spelled(column) for column in x)
