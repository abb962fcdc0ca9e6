"""How well a `DynamicRisk` does at each landmark, beside Cox models of the first and of the last values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.subgroups import safe_together
from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.inputs import as_pandas, whole_number
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import Outcome, check_horizons, to_ten_digits
from subforest.explain.importance import HeldOut, Importance
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.landmarking.history import LANDMARK, History
from subforest.landmarking.stacking import Stack, checked_inputs, checked_times
from subforest.landmarking.visits import Visits
from subforest.models.base.folds import as_held_out
from subforest.models.covariates.flags import refuse_empty
from subforest.models.registry import DYNAMIC, KINDS, METHODS
from subforest.stats.resampling import assign_folds
from subforest.validation.cross_validation.cross_validate import REPLICATES, Comparison
from subforest.validation.inputs import EVERYONE, check_subgroups
from subforest.validation.options import MeasureOptions
from subforest.validation.tables import Validation, select
from subforest.validation.validate import check_size

FIRST_VISIT, LAST_VALUES = "Cox, first visit", "Cox, last values"


@dataclass(frozen=True, repr=False)
class LandmarkValidation:
    """What `validate_landmarks` returns. Each horizon is a length of time from the landmark."""

    by_landmark: dict[float, dict[Any, Validation]]  # and by cause; each has the tables behind the figures
    stack: Stack  # the patient and the landmark of each row of the risks
    risks: dict[str, np.ndarray]  # by model: (rows, windows, causes)
    folds: np.ndarray  # each patient's, from 0
    importance: pd.DataFrame | None  # of the first model's covariates, if it was cross-validated
    notes: list[Note]

    @property
    def measures(self) -> pd.DataFrame:
        """As those of `validate`, with the columns `landmark` and `cause`."""
        return stacked(self.by_landmark, "measures")

    @property
    def differences(self) -> pd.DataFrame:
        """The first model minus each other, on the same patients."""
        return stacked(self.by_landmark, "differences")

    def __repr__(self) -> str:
        measures = select(self.measures, subgroup=EVERYONE, cause=self.stack.outcome.causes[0])
        shown = measures[measures["measure"].isin(["oe", "auc", "ipa"])]
        table = shown.set_index(["horizon", "model", LANDMARK, "measure"])["estimate"].unstack().round(3)
        return "\n".join([*self.notes, repr(table)])


def stacked(by_landmark: dict[float, dict[Any, Any]], table: str) -> pd.DataFrame:
    """One of the tables of all landmarks' and causes' results."""
    parts = [
        getattr(result, table).assign(cause=cause, landmark=landmark)
        for landmark, by_cause in by_landmark.items()
        for cause, result in by_cause.items()
    ]
    return pd.concat(parts, ignore_index=True)


def cross_validate_landmarks(models: Any, X: Any, y: Any, visits: Any, **options: Any) -> LandmarkValidation:
    """As `validate_landmarks`, but each model is fitted anew to each of five folds of the patients.

    >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox())
    >>> list(cross_validate_landmarks(model, *small_clinic(), bootstrap=0).risks)
    ['Landmark model', 'Cox, first visit', 'Cox, last values']
    """
    return _compare({name: clone(model) for name, model in _named(models).items()}, X, y, visits, **options)


def validate_landmarks(models: Any, X: Any, y: Any, visits: Any, **options: Any) -> LandmarkValidation:
    """Measure the risks of fitted models at each landmark, in new patients who are still at risk then.

    models: a `DynamicRisk`, or a dict of them by name. The first is set beside each other.
    X, y, visits: as for `DynamicRisk.fit`.
    landmarks, window: one or several of each; by default, the first model's.
    simple: False leaves out the Cox models of the first visit and of the last values, which are
        cross-validated in these patients.
    subgroups, random_state, verbose and the other options: as for `validate`.

    >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(*small_clinic())
    >>> list(validate_landmarks(model, *small_clinic(seed=1), landmarks=1.5, simple=False).by_landmark)
    [1.5]
    """
    for model in _named(models).values():
        model._check_fitted()
    return _compare(_named(models), X, y, visits, **options)


def _named(models: Any) -> dict[str, DynamicRisk]:
    named = dict(models) if isinstance(models, Mapping) else {KINDS[DYNAMIC].label: models}
    if not named or not all(isinstance(model, DynamicRisk) for model in named.values()):
        raise InputError("Give a DynamicRisk, or a dict of them by name.")
    return named


def _compare(
    models: dict[str, DynamicRisk],
    X: Any,
    y: Any,
    visits: Any,
    *,
    landmarks: Any = None,
    window: Any = None,
    simple: bool = True,
    subgroups: Any = None,
    random_state: int = 0,
    verbose: bool = True,
    **options: Any,
) -> LandmarkValidation:
    """A fitted model is taken as it is, and any other is cross-validated."""
    (X, outcome, own), first = checked_inputs(X, y, visits), next(iter(models.values()))
    windows = np.unique(to_ten_digits(check_horizons(first.window if window is None else window, np.inf)))
    times, longest = checked_times(first.landmarks if landmarks is None else landmarks, windows[-1])
    spec, masks = MeasureOptions.of(**options), check_subgroups(as_pandas(subgroups), len(X))
    spec = spec.model_copy(update={"bootstrap": REPLICATES}) if spec.bootstrap is None else spec
    cox = METHODS["cause-specific"].build(**METHODS["cause-specific"].for_cohorts, verbose=False)
    for name, summary in ((FIRST_VISIT, "first"), (LAST_VALUES, "last")) if simple else ():
        models.setdefault(name, DynamicRisk(times, longest, model=cox, history=summary))
    check_size(len(models), len(windows) * len(times), len(masks), len(outcome.causes))
    fitted = {name: model for name, model in models.items() if model._is_fitted}
    for history in (model.history_ for model in fitted.values()):
        if outcome.entry is not None or not history.from_start:  # then X holds no values of time 0
            X = X.drop(columns=history.schema.names, errors="ignore")
    with collecting() as notes:
        stack = Stack.of(X, outcome, own, times)
        stack.check(outcome, own, times, longest)
        folds = assign_folds(outcome, whole_number("random_state", random_state, 0))
        with collecting(pass_on=False):  # censoring may depend on the last values
            known = History.learn(X, outcome, own, "last").describe(X, own, *stack[:2])[0]
        rows = pd.DataFrame(index=range(len(known)))
        about = rows, stack.outcome, windows, False, known.drop(columns=LANDMARK), spec, verbose
        comparison = _StackedComparison(
            *about, external=tuple(fitted), cohort=(X, outcome, own), stack=stack, folds=folds
        )
        importance = None
        if fitted:
            risks = comparison.validated(models)
        else:
            names = [*comparison.covariates]
            importance = Importance(stack.outcome, windows, [[0]], names, random_state, known, spec.censoring)
            risks = comparison.cross_validated(models, importance.add)
        by_landmark = {time: comparison.at(time, risks, masks, random_state) for time in times.tolist()}
        table = importance.table().reset_index() if importance else None
    return LandmarkValidation(by_landmark, stack, risks, folds, table, notes)


@dataclass(frozen=True)
class _StackedComparison(Comparison):
    """Its rows are those of the stack. Each model describes them in its own way, so X only numbers them."""

    cohort: tuple[pd.DataFrame, Outcome, Visits] = field(kw_only=True)
    stack: Stack = field(kw_only=True)
    folds: np.ndarray = field(kw_only=True)  # of the patients

    def cross_validated(self, models: dict[str, Any], watch: Any = None) -> dict[str, np.ndarray]:
        return self.risks(models, self.folds[self.stack.patient], "Cross-validating", watch)

    def validated(self, models: dict[str, DynamicRisk]) -> dict[str, np.ndarray]:
        """The fitted models' risks, and those of any others that can be fitted in every fold."""
        (X, outcome, visits), found = self.cohort, {}
        for name, model in models.items():
            if model._is_fitted:
                table = model._within_landmarks(*model.history_.describe(X, visits, *self.stack[:2]))
                refuse_empty(model.model_, model.model_.schema_.encode(table))
                risks = model.model_.predict_causes(table, model._times(self.horizons))
                found[name] = risks[..., _places(outcome, model.causes_)]
                continue
            with collecting(pass_on=False):
                risks = self.cross_validated({name: model})[name]
            if np.isnan(risks).any():
                note("not-compared", f"{name} is left out of the comparison: a fold could not be fitted.")
            else:
                found[name] = risks
        return found

    def held_out(self, fit: Any, rows: np.ndarray) -> HeldOut:
        """The part's x has a column for each covariate or measurement, which says from which row to take all
        that is made of it. Shuffling that column then shuffles last value, level and trend together."""
        (X, outcome, visits), names = self.cohort, [*self.covariates, LANDMARK]
        rest = self.folds != self.folds[self.stack.patient[rows[0]]]
        with collecting(pass_on=False):  # what concerns the data is said of the whole cohort
            model = clone(fit)._fit(X[rest], outcome.take(rest), visits.of_patients(rest), in_fold=True)
            model.extrapolate([*model.fixed_, *model.history_.schema.names])
            table = model._within_landmarks(model.history_.describe(X, visits, *self.stack[:2])[0], {})
            times = np.minimum(model._times(self.horizons), model.model_.last_time_)
            whole = as_held_out(model.model_, table, None, times)
            whole.predict(whole.x[np.isnan(whole.x).any(axis=1)][:1])  # a model may refuse missing values
        columns = [names.index(model.history_.source(name)) for name in model.model_.schema_.names]

        def encode(numbered: pd.DataFrame, entry: None = None) -> np.ndarray:
            return numbered.index.to_numpy()[:, None].repeat(len(names), axis=1)

        def predict(x: np.ndarray) -> np.ndarray:
            return whole.predict(np.take_along_axis(whole.x, x[:, columns], axis=0))

        return HeldOut(rows, encode(self.X.iloc[rows]), predict, encode)

    def at(self, landmark: float, risks: dict, masks: dict, seed: int) -> dict[Any, Validation]:
        """The measures at one landmark. Its risk set is smaller than the cohort, and so are its subgroups."""
        rows = (self.stack.landmark == landmark) & ~np.isnan(next(iter(risks.values()))[:, 0, 0])
        if not rows.any():
            raise InputError(f"{next(iter(risks))} could be fitted in no fold.", code="no-folds")
        patient, known = self.stack.patient[rows], self.covariates[rows]
        outcome = replace(self.outcome.take(rows), patient=None, cluster=self.cohort[1].take(patient).cluster)
        groups = {name: mask[patient] for name, mask in masks.items() if name != EVERYONE}
        with collecting(pass_on=False) as changes:
            groups = safe_together({name: mask for name, mask in groups.items() if mask.any()}, [])
        for each in changes:
            note(each.code, f"At the landmark {landmark:.10g}: {each}")
        risks = {name: risk[rows] for name, risk in risks.items()}
        return replace(self, X=known, outcome=outcome, covariates=known).measure(
            risks, self.folds[patient], groups, seed
        )


def _places(outcome: Outcome, causes: list[Any]) -> list[int]:
    """The position of each of the outcome's causes among a model's."""
    count = len(outcome.causes)
    return (
        Outcome(np.ones(count), np.arange(1, count + 1), outcome.causes).among(causes).status - 1
    ).tolist()
