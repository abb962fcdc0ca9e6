"""A cohort's predicted risks: from its columns, the KFRE, a saved model, or a model fitted on others."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.causes import DEATH, KIDNEY_FAILURE, event_place, is_name, meaning, place_of
from subforest.core.cohort_design import by_patient, joined
from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError, raise_later
from subforest.core.inputs import naming_rows
from subforest.core.notes import collecting, note
from subforest.core.outcome import DAYS, EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.phrases import counted, listing, option, quoted
from subforest.models.base.conditional import is_early
from subforest.models.formulas.parser import spelled
from subforest.models.registry import METHODS, method_of
from subforest.papers.ramspek.cohort import REGIONS, equation_for, input_columns, risks_in, years_of
from subforest.papers.ramspek.kfre import published
from subforest.stats.followup import needs_risk
from subforest.tasks.specs import ValidateSpec

if TYPE_CHECKING:  # columns of risks need no models, which are slow to import
    from subforest.models.base.risk_model import RiskModel

_TIME = re.compile(
    r"(?<![\d.])(?P<number>\d+(\.\d+)?)[ _-]?((?P<years>y|yrs?|years?|j|jahre?|jaar|ans?|años?)"
    r"|(?P<months>m|mo|mths?|months?|monate?|mois)|(?P<weeks>w|wks?|weeks?)|(?P<days>d|days?|tage?))(?![^\W\d_])"
)


class Source(NamedTuple):
    """Where a model's risks come from."""

    name: str
    origin: str  # a sentence for the report
    predict: Callable[..., np.ndarray]  # (subjects, horizons), from a Table
    columns: list[str]  # those of the cohort that it reads
    model: "RiskModel | None" = None
    horizons: Sequence[float] = ()  # in the model's unit
    cause: int | str = EVENT  # the model's cause that is the cohort's event
    given_entry: bool = False  # whether the model is told each entry, and does not take it for its time 0

    def risks(self, tables: list[Table]) -> np.ndarray:
        """The risks in each imputed data set, stacked. Only the first set gives notes, since they repeat."""
        first = self.predict(tables[0])
        with collecting(pass_on=False):
            return np.concatenate([first, *map(self.predict, tables[1:])])


def risk_columns(table: Table, texts: Sequence[str], n_horizons: int) -> list[tuple[str, list[str]]]:
    """Each model's name and its column for each horizon, from texts of the form [NAME=]COLUMN[,COLUMN...]."""
    models: list[tuple[str, list[str]]] = []
    for text in texts:
        name, equals, rest = text.partition("=")
        name, rest = (name.strip(), rest) if equals and text not in table else ("", text)
        columns = [table.find(column.strip()) for column in ([rest] if rest in table else rest.split(","))]
        models += [(name, columns)] if name or n_horizons > 1 else [("", [column]) for column in columns]
    if len(models) == n_horizons > 1 and all(not name and len(columns) == 1 for name, columns in models):
        models = [("", [columns[0] for _, columns in models])]
    for _, columns in models:
        if len(columns) != n_horizons:
            raise InputError(
                f"{option('risk')} names {len(columns)} column(s), {listing(columns)}, for {n_horizons} "
                "horizon(s): give each model one column per horizon, in their order, as in risk_2,risk_5."
            )
    return [(name or _shared_name(columns), columns) for name, columns in models]


def from_columns(cohort: Cohort, name: str, columns: list[str], spec: ValidateSpec) -> Source:
    pairs, needed = list(zip(columns, spec.times, strict=True)), _needed(cohort, spec)
    for column, horizon in pairs:
        if column not in cohort.table.find_all(spec.extrapolate):
            _refuse_other_horizon(cohort, column, horizon)
    kind = "window" if spec.window else "horizon"
    origin = f"Risks from {' and '.join(f'the column {c} at {kind} {h:g}' for c, h in pairs)}."
    if spec.risk_as == "survival":
        origin += " Each is 1 minus that."
        return Source(name, origin, lambda table: 1 - _given_risks(columns, needed, table), columns)
    return Source(name, origin, partial(_given_risks, columns, needed), columns)


def _needed(cohort: Cohort, spec: ValidateSpec) -> np.ndarray:
    return needs_risk(cohort.follow_up, np.array(spec.times), bool(spec.window))


def _refuse_other_horizon(cohort: Cohort, column: str, horizon: float) -> None:
    """A column whose name or label gives a time, as kfre_2y does, must be used at that time."""
    unit, text = cohort.time_unit, f"{column}; {cohort.table.variable_labels.get(column, '')}".casefold()
    stated = [
        float(found["number"]) * next(DAYS[each] for each in DAYS if found[each]) / DAYS[ours]
        for found in _TIME.finditer(text)
        for ours in ([unit] if unit else DAYS)
    ]
    if PATIENT_LEVEL in cohort.table and (mark := re.fullmatch(r"risk_(\d+(\.\d+)?)", column)):
        # `predict` wrote it, in its model's unit
        stated = [float(mark[1]) * DAYS[each] / DAYS[unit or "days"] for each in (unit or "days", *DAYS)]
    if stated and not np.isclose(stated, horizon, 0.05, 0).any():
        own = round(stated[0]) if np.isclose(stated[0], round(stated[0]), 0.005) else round(stated[0], 2)
        other = option("horizon", own) if unit else f"its own {option('horizon')}"
        problem = f"Column {quoted(column)} is named for another time than the horizon {horizon:g}"
        remedy = f"give it {other}, or if the name misleads, say {option('extrapolate', column)}"
        raise_later(InputError(f"{problem}: {remedy}.", "other-horizon"))


def _given_risks(columns: list[str], needed: np.ndarray, table: Table) -> np.ndarray:
    risks = np.where(needed, np.column_stack([table.numbers(column) for column in columns]), 0)
    for column, risk in zip(columns, risks.T, strict=True):
        hint = "divide percentages by 100" if (risk > 1).any() else ""
        table.refuse(np.isnan(risk), column, "is missing, so not a probability")
        table.refuse((risk < 0) | (risk > 1), column, "is not a probability between 0 and 1", hint)
    return risks


def from_kfre(cohort: Cohort, spec: ValidateSpec) -> list[Source]:
    if (options := spec.kfre) is None:
        return []
    if cohort.follow_up.entry is not None and not spec.window:
        raise InputError(
            f"The KFRE's years count from each patient's entry: give them as {option('window')}."
        )
    years, regions = years_of(spec.times, cohort.time_unit), list(dict.fromkeys(options.region or REGIONS))
    event, *competing = map(meaning, _named_causes(cohort))
    stated = KIDNEY_FAILURE in map(meaning, spec.model_event)
    if event != KIDNEY_FAILURE and (event == DEATH or KIDNEY_FAILURE in competing) and not stated:
        _refuse_event("The KFRE", [KIDNEY_FAILURE], cohort)
    columns, found = list(input_columns(cohort.table, options).values()), []
    for region in regions:
        name, model = f"KFRE ({REGIONS[region]})" if len(regions) > 1 else "KFRE", None
        origin = f"{published().name} ({published().source}), {REGIONS[region]} baseline, "
        origin += f"ACR in {options.acr_unit}" + (", eGFR in mL/s." if options.egfr_unit == "mL/s" else ".")
        if spec.recalibrate or spec.recalibrate_intercept:
            from subforest.models.regression.equation import Equation

            model = Equation.of(equation_for(cohort.table, options, region))
        predict = partial(risks_in, options=options, years=years, region=region)
        found.append(Source(name, origin, predict, columns, model, years.tolist()))
    return found


def within_saved(cohort: Cohort, spec: ValidateSpec) -> tuple[Cohort, dict[Path, "RiskModel"]]:
    """The saved models, and the patients whose risks from entry lie within the times that these cover."""
    if not spec.model:
        return cohort, {}
    from subforest.tasks.predict import allow_extrapolation, open_model

    models = {
        path: allow_extrapolation(open_model(path, spec), cohort.table, spec.extrapolate)
        for path in spec.model
    }
    for path, model in models.items():
        factor = _time_factor(cohort, path, model, spec)
        if cohort.follow_up.entry is None and is_early(0, model.first_time_, model.last_time_):
            raise InputError(
                f"{path.name} was fitted with delayed entry, and begins at time {model.first_time_:g}: name "
                f"the column of each patient's time of entry, on that scale, with {option('entry')}."
            )
        if not _counts_from_entry(cohort, model, spec):
            cohort = _within(cohort, model, factor, spec, f"Outside the times that {path.name} covers")
    return cohort, models


def _within(cohort: Cohort, model: "RiskModel", factor: float, spec: ValidateSpec, reason: str) -> Cohort:
    if cohort.follow_up.entry is None:
        return cohort
    _, first, holder = joined(cohort.follow_up)
    entry, needed = cohort.follow_up.entry[first] * factor, _needed(cohort, spec)[first]
    ends = to_ten_digits(entry[:, None] + np.array(spec.times) * factor)
    outside = is_early(entry, model.first_time_, model.last_time_)
    outside |= bool(spec.window) & (needed & (ends > model.last_time_)).any(axis=1)
    if outside.any():
        note("outside-model", f"{reason}, and so left out: {counted(outside.sum(), 'patient')}.")
    return cohort.without(outside[holder], reason)


def _counts_from_entry(cohort: Cohort, model: "RiskModel", spec: ValidateSpec) -> bool:
    """Whether the model's time 0 is each patient's entry, as that of a model of five years is in a cohort
    whose time is age. It is so if the model knows no delayed entry, and ends before most have entered."""
    entry, unit = cohort.follow_up.entries, model.time_unit_ or spec.model_unit
    factor = DAYS[cohort.time_unit] / DAYS[unit] if cohort.time_unit and unit in DAYS else 1.0
    return bool(
        spec.window and not model.metadata_.get("entry") and np.median(entry) * factor > model.last_time_
    )


def _time_factor(cohort: Cohort, path: Path, model: "RiskModel", spec: ValidateSpec) -> float:
    """What turns the cohort's times into the model's."""
    unit = model.time_unit_ or spec.model_unit
    if unit and not cohort.time_unit:
        raise InputError(
            f"{path} counts time in {unit}: state this cohort's unit with {option('time_unit')}."
        )
    return DAYS[str(cohort.time_unit)] / DAYS[unit] if unit in DAYS else 1.0


def from_saved(cohort: Cohort, path: Path, model: "RiskModel", spec: ValidateSpec) -> Source:
    from subforest.models.regression.equation import as_listed

    method, unit, factor = (
        method_of(model),
        model.time_unit_ or spec.model_unit,
        _time_factor(cohort, path, model, spec),
    )
    outcome = cohort.follow_up.from_entry() if _counts_from_entry(cohort, model, spec) else cohort.follow_up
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
    several = sum(other.stem == path.stem for other in spec.model) > 1
    name = str(path.with_suffix("")) if several else method.name if path.stem == "model" else path.stem
    origin = f"The saved model {path.name}. {method.description}"
    origin += "" if unit else " Its unit of time is not recorded."
    origin += "" if cause == EVENT else f" The risks are those of its cause {quoted(cause)}."
    return _of_model(name, origin, model, horizons.tolist(), outcome, spec, cause)


def _of_model(
    name: str,
    origin: str,
    model: "RiskModel",
    horizons: list[float],
    outcome: Outcome,
    spec: ValidateSpec,
    cause: int | str = EVENT,
) -> Source:
    from subforest.models.base.folds import risks_on_entry
    from subforest.models.covariates.flags import refuse_empty

    def predict(table: Table, rows: Any = slice(None)) -> np.ndarray:
        """Under delayed entry, the table's patients are these `rows` of the cohort."""
        refuse_empty(model, (coded := model.schema_.read(table)).x)
        with naming_rows(table):
            if outcome.entry is None:
                return model.predict_cif(coded, horizons, cause)
            x, times = model._checked(coded), to_ten_digits(horizons)
            return risks_on_entry(model, x, outcome.entry[rows], times, bool(spec.window))[
                ..., model._chosen(cause)[0]
            ]

    return Source(
        name, origin, predict, model.schema_.names, model, horizons, cause, outcome.entry is not None
    )


def _cause_of(model: "RiskModel", cohort: Cohort, spec: ValidateSpec, file: str) -> int | str:
    """The model's cause that is the cohort's event."""
    stated = [place for label in spec.model_event if (place := place_of(label, model.causes_)) is not None]
    place = stated[0] if stated else event_place(cohort.causes, model.causes_)
    if not stated:  # most names of columns, such as 'status', are of no event
        named = _named_causes(cohort)
        if meaning(named[0]) == DEATH or place_of(named[0], model.causes_):
            place = event_place(named, model.causes_)
    predicted = model.causes_ if model.predicts_competing else model.causes_[:1]
    if place is None or place >= len(predicted):
        _refuse_event(file, predicted, cohort)
        return EVENT
    return str(model.causes_[place]) if place else EVENT


def _named_causes(cohort: Cohort) -> list[str]:
    """An event that is 1 in a column of 0 and 1 goes by that column's name."""
    event, *competing = cohort.causes
    alone = not is_name(event) and len(competing) == len(cohort.indicators)
    return [cohort.roles["status"] if alone else event, *competing]


def _refuse_event(name: str, causes: list[Any], cohort: Cohort) -> None:
    choices = " or ".join(option("model_event", str(cause)) for cause in causes[:5])
    raise_later(
        InputError(
            f"{name} predicts {listing(map(quoted, causes))}, and the event here is "
            f"{quoted(_named_causes(cohort)[0])}: choose another with {option('event')}, or if the model has "
            f"it under one of its own labels, say {choices}.",
            code="other-event",
        )
    )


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


def _shared_name(columns: list[str]) -> str:
    """'cox' for cox_2y and cox_5y."""
    if len(columns) == 1:
        return columns[0]
    stems = {re.sub(r"[ _.-]*[\d.]+[a-z]*$", "", column) for column in columns}
    return stems.pop() if len(stems) == 1 and "" not in stems else ", ".join(columns)
