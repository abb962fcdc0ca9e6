"""One model on one cohort, with everything that its report shows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort, read_cohort
from subforest.core.errors import InputError
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import EVENT, Outcome, check_horizons, settled
from subforest.core.phrases import counted, listing, option, quoted
from subforest.core.threads import Workers
from subforest.explain.importance import Importance
from subforest.models.folds import FOLDS, assign_folds, cross_fit
from subforest.models.interface import RiskModel
from subforest.models.registry import METHODS
from subforest.tasks.predict import risk_table
from subforest.tasks.specs import FitSpec
from subforest.validation.resampling import CrossValidation, validate_folds

FEW_EVENTS = 50
FEW_AT_RISK = 10


class CauseResults(NamedTuple):
    label: str
    performance: CrossValidation | None  # None if no fold could be fitted and followed to a horizon
    importance: pd.DataFrame  # covariate, importance, mc_se, lower, upper
    dependence: pd.DataFrame  # covariate, value, time, risk


class Fitted(NamedTuple):
    spec: FitSpec
    cohort: Cohort
    model: RiskModel
    horizons: list[float]
    risks: pd.DataFrame  # each patient's, from the model without their fold
    causes: list[CauseResults]  # the event of interest first
    notes: list[Note]


def fit_cohort(spec: FitSpec, announce: Callable[[Cohort], None]) -> Fitted:
    with collecting() as notes:
        cohort = read_cohort(spec.cohort, spec.read)
        check_fit(cohort)
        horizons = np.unique(check_horizons(spec.horizon, cohort.time.max(), cohort.name, cohort.time_unit))
        announce(cohort)
        outcome = Outcome.of(cohort.outcome)
        _note_scarcity(outcome, horizons)
        model = _fit(spec, cohort.covariates, outcome, verbose=not spec.quiet)
        model.metadata_ = {
            "horizons": horizons.tolist(),
            "id": cohort.roles.get("id"),
            "synthetic": cohort.synthetic,
        }
        folds = assign_folds(outcome, spec.seed)
        risks, importance = _cross_validate(spec, cohort.covariates, outcome, folds, horizons)
        causes = []
        for k, label in enumerate(outcome.causes if model.predicts_competing else outcome.causes[:1]):
            performance = _measure(outcome, k + 1, risks[..., k], folds, horizons, spec.method)
            table = importance.table(k).reset_index()
            curves = _dependence(model, table["covariate"][: spec.dependence], horizons, label)
            causes.append(CauseResults(label, performance, table, curves))
    table = risk_table(cohort.table, model, horizons, risks, cohort.roles.get("id")).assign(fold=folds + 1)
    return Fitted(spec, cohort, model, horizons.tolist(), table, causes, notes)


def check_fit(cohort: Cohort) -> None:
    if not np.any(cohort.status == EVENT):
        raise InputError(
            f"{cohort.name}: nobody has the event of interest in column {quoted(cohort.roles['status'])}, "
            f"so there is nothing to fit; name its label with {option('event')}."
        )
    if not cohort.covariates.shape[1]:
        why = listing((f"{quoted(name)}: {reason}" for name, reason in cohort.set_aside.items()), 3)
        raise InputError(f"{cohort.name} has no column to use as a covariate{f' ({why})' if why else ''}.")


def _fit(spec: FitSpec, X: Any, y: Outcome, verbose: bool = False) -> RiskModel:
    """Everything that is learnt from the data is learnt here, so each fold learns it anew."""
    method = METHODS[spec.method]
    model = method.build(**method.for_cohorts | spec.settings | spec.parameters | {"verbose": verbose})
    if idle := [name for name in spec.settings if name not in model.get_params() and name != "random_state"]:
        note("unused-setting", f"The method {method.name} has no trees, so {listing(idle)} does not apply.")
    horizons = np.minimum(spec.horizon, y.time.max())
    return model.tune(X, y, horizons) if spec.tune else model.fit(X, y)


def _cross_validate(
    spec: FitSpec, X: pd.DataFrame, outcome: Outcome, folds: np.ndarray, horizons: np.ndarray
) -> tuple[np.ndarray, Importance]:
    risks = np.full((len(outcome), len(horizons), len(outcome.causes)), np.nan)
    targets = [[k] for k in range(len(outcome.causes))]
    importance = Importance(outcome, settled(horizons), targets, list(X.columns), spec.seed)
    parts = cross_fit(lambda X, y: _fit(spec, X, y), X, outcome, folds, horizons)
    for part in Workers(verbose=not spec.quiet).track(parts, FOLDS, "Cross-validating"):
        risks[part.rows] = part.predict(part.x)
        importance.add(part)
    return risks, importance


def _measure(
    outcome: Outcome, cause: int, risks: np.ndarray, folds: np.ndarray, horizons: np.ndarray, name: str
) -> CrossValidation | None:
    known = ~np.isnan(risks[:, 0])
    reached = settled(horizons) <= outcome.time[known].max(initial=-1)
    if not reached.any():
        return None
    time, status = outcome.time[known], outcome.against_rest(cause)[known]
    return validate_folds(
        time, status, risks[known][:, reached], folds[known], horizons[reached].tolist(), name
    )


def _dependence(model: RiskModel, names: pd.Series, horizons: np.ndarray, cause: str) -> pd.DataFrame:
    columns = ["covariate", "value", "time", "risk"]
    curves = [
        model.partial_dependence(name, horizons, cause=cause).astype({"value": object}).assign(covariate=name)
        for name in names
    ]
    return pd.concat(curves)[columns] if curves else pd.DataFrame(columns=columns)


def _note_scarcity(outcome: Outcome, horizons: np.ndarray) -> None:
    doubts = []
    for horizon in settled(horizons):
        events = int(np.sum((outcome.status == EVENT) & (outcome.time <= horizon)))
        followed, when = int(np.sum(outcome.time >= horizon)), f"{horizon:g} {outcome.unit or ''}".rstrip()
        if events < FEW_EVENTS:
            doubts.append(f"by {when}, only {counted(events, 'subject')} had the event")
        elif followed < FEW_AT_RISK:
            doubts.append(f"at {when}, follow-up goes on for only {counted(followed, 'subject')}")
    if doubts:
        note("few-events", f"Risks are uncertain: {'; '.join(doubts[:3])}.", "caution")
