"""`fit` and `validate` at landmarks: a cohort with visits, its models, and how they did at each landmark."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.cohort.values.spelling import fold
from subforest.cohort.visits.reader import read_with_visits
from subforest.core.disclosure import check_apart
from subforest.core.errors import InputError
from subforest.core.notes import Note, collecting
from subforest.core.outcome import CENSORED, EVENT, to_ten_digits
from subforest.core.phrases import option
from subforest.landmarking.by_landmark import LandmarkValidation, cross_validate_landmarks, validate_landmarks
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.models.registry import DYNAMIC, KINDS, METHODS
from subforest.tasks.fit import check_fit, note_scarcity, unfitted
from subforest.tasks.model_sources import saved_name, time_factor
from subforest.tasks.predict import open_model, prediction_table
from subforest.tasks.risk_times import RiskTimes
from subforest.tasks.specs import FitSpec, ValidateSpec
from subforest.tasks.visit_columns import as_in_training
from subforest.validation.options import MeasureOptions


class AtLandmarks(NamedTuple):
    spec: FitSpec | ValidateSpec
    cohort: Cohort  # its covariates are the fixed ones, and each measurement's first value
    visits: pd.DataFrame
    model: DynamicRisk  # the first, of several that are validated
    result: LandmarkValidation
    risks: pd.DataFrame | None  # of a fit: each patient's at each landmark, from the model without their fold
    notes: list[Note]


def fit_at_landmarks(spec: FitSpec, announce: Callable[[Cohort], None]) -> AtLandmarks:
    with collecting() as notes:
        cohort, visits, _ = read_with_visits(spec.cohort, spec.visits, spec.read, spec)
        check_fit(described := _with_first_values(cohort, visits))
        options = _options(spec, cohort, spec.landmark)
        announce(described)
        data = cohort.covariates, cohort.follow_up, visits
        model = DynamicRisk(spec.landmark, max(spec.window), model=unfitted(spec, not spec.quiet)).fit(*data)
        model.metadata_.update(
            {role: cohort.roles.get(role) for role in ("id", "start", "visit_id", "visit_time")},
            **spec.model_dump(include={"visit_test", "visit_value"}),
            end=cohort.roles.get("end") or cohort.roles.get("time"),
            event_labels=_event_labels(cohort),
            horizons=np.unique(spec.window).tolist(),
            synthetic=cohort.synthetic,
        )
        quiet = replace(model, model=unfitted(spec, False))
        result = cross_validate_landmarks({METHODS[spec.method].label: quiet}, *data, **options)
        _note_scarcest(result, np.unique(spec.window))
    patient, risks = result.stack.patient, next(iter(result.risks.values()))
    table = cohort.table.repeated(patient, [cohort.roles["id"], "synthetic"])
    asked = [RiskTimes(np.unique(spec.window), "window")]
    lines = prediction_table(
        table, model.model_, asked, risks, cohort.roles["id"], given=result.stack.landmark
    )
    lines = lines.rename(columns={"given": "landmark"}).assign(fold=result.folds[patient] + 1)
    return AtLandmarks(spec, described, visits, model, result, lines, notes)


def validate_at_landmarks(spec: ValidateSpec) -> AtLandmarks:
    with collecting() as notes:
        saved: dict[Any, Any] = {path: open_model(path, spec) for path in spec.model}
        for path, model in saved.items():
            if model.kind != DYNAMIC:
                raise InputError(f"{path.name} takes no visits: it was not fitted with {option('landmark')}.")
        cohort, visits, files = read_with_visits(spec.cohort, spec.visits, spec.read, spec)
        models, fixed, measured = {}, dict[str, Any](), dict[str, Any]()
        for path, model in saved.items():
            if time_factor(cohort, path, model, spec) != 1:
                raise InputError(
                    f"{path.name} counts time in {model.time_unit_ or spec.model_unit}: give this cohort's "
                    f"follow-up in that unit, and say so with {option('time_unit')}."
                )
            X, values = as_in_training(model, files, cohort.table, files.visits, spec.extrapolate)
            fixed, measured = dict(X.items()) | fixed, dict(values.items()) | measured
            models[saved_name(path, KINDS[DYNAMIC].label, spec)] = model
        first = next(iter(models.values()))
        options = _options(spec, cohort, spec.landmark or first.landmarks_)
        own = set(map(fold, [*fixed, *measured]))  # the other columns serve the Cox models and censoring
        X, seen = (
            table[[name for name in table if fold(name) not in own]].assign(**columns)
            for table, columns in ((cohort.covariates, fixed), (visits, measured))
        )
        result = validate_landmarks(models, X, cohort.follow_up, seen, **options)
    return AtLandmarks(spec, _with_first_values(cohort, visits), visits, first, result, None, notes)


def _options(spec: FitSpec | ValidateSpec, cohort: Cohort, landmarks: Any) -> dict[str, Any]:
    """The keywords of the validation. Its results are exact at both ends of each window."""
    ends = to_ten_digits(np.add.outer(landmarks, [0, *spec.window]).ravel())
    check_apart(ends, cohort.time[cohort.status != CENSORED], "move a landmark, or change the window")
    options = spec.model_dump(include=set(MeasureOptions.model_fields))
    options |= {"landmarks": landmarks, "window": spec.window, "random_state": spec.seed}
    return options | {"subgroups": subgroup_masks(cohort.table, spec.subgroup), "verbose": not spec.quiet}


def _with_first_values(cohort: Cohort, visits: pd.DataFrame) -> Cohort:
    new = visits.drop(columns=cohort.covariates.columns, errors="ignore").sort_values("time", kind="stable")
    first = new.drop(columns="time").groupby("id").first()
    labels = visits.attrs.get("reading", {}).get("variable_labels", {}) | cohort.table.variable_labels
    table = replace(cohort.table, variable_labels=labels)
    return replace(cohort, table=table, covariates=cohort.covariates.join(first))


def _event_labels(cohort: Cohort) -> dict[str, list[str]]:
    """The cells that mean an event, by column, so that `predict` can tell who has had one."""
    censored, found = cohort.status == CENSORED, {}
    for column in cohort.roles["status"], *cohort.indicators:
        labels = cohort.table.labels(column)
        found[column] = sorted({*labels[~censored].dropna()} - {*labels[censored].dropna()})
    return found


def _note_scarcest(result: LandmarkValidation, windows: np.ndarray) -> None:
    """Say if events are too few, at the landmark that has the fewest."""
    stack = result.stack
    events = pd.Series(stack.within(windows[0]).status == EVENT).groupby(stack.landmark).sum()
    rows = stack.outcome.take(stack.landmark == events.idxmin())
    note_scarcity(rows, windows, False, f" from the landmark {events.idxmin():.10g}")
