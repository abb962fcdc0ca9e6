"""How well a `DynamicRisk` does at each landmark, beside Cox models of the first and of the last values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.disclosure import too_few
from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.inputs import as_pandas, whole_number
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import Outcome, check_horizons, to_ten_digits
from subforest.core.progress import Progress
from subforest.explain.importance import HeldOut, Importance
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.landmarking.history import LANDMARK, History
from subforest.landmarking.stacking import Stack, checked_inputs, checked_times
from subforest.landmarking.visits import Visits
from subforest.models.base.folds import as_held_out
from subforest.models.covariates.flags import refuse_empty
from subforest.models.registry import DYNAMIC, KINDS, METHODS
from subforest.stats.resampling import FOLDS, assign_folds
from subforest.validation.cross_validation.cross_validate import REPLICATES, Comparison
from subforest.validation.cross_validation.fold_alignment import widening
from subforest.validation.inputs import EVERYONE, check_subgroups
from subforest.validation.options import MeasureOptions
from subforest.validation.tables import Validation, select
from subforest.validation.validate import check_size

FIRST_VISIT, LAST_VALUES = "Cox, first visit", "Cox, last values"
_SHARED = 200  # rows that every fold's model predicts, to show how far these agree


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
    with collecting() as notes:
        stack = Stack.of(X, outcome, own, times)
        stack.check(outcome, times, longest)
        folds = assign_folds(outcome, whole_number("random_state", random_state, 0))
        trial = _Trial(X, outcome, own, stack, windows, folds, spec, random_state, verbose)
        for name, model in models.items():
            try:
                trial.add(name, model)
            except InputError as error:
                if name not in (FIRST_VISIT, LAST_VALUES):
                    raise
                note("not-compared", f"{name} is left out of the comparison.", aside=str(error))
        external = tuple(name for name, model in models.items() if model._is_fitted)
        by_landmark = {time: trial.measure(time, masks, external) for time in times.tolist()}
    return LandmarkValidation(by_landmark, stack, trial.risks, folds, trial.importance, notes)


@dataclass
class _Trial:
    """The patients, landmarks and folds on which all models are compared, and the models' risks so far."""

    X: pd.DataFrame
    outcome: Outcome
    visits: Visits
    stack: Stack
    windows: np.ndarray
    folds: np.ndarray
    spec: MeasureOptions
    seed: int
    verbose: bool

    def __post_init__(self) -> None:
        self.risks, self.widenings = dict[str, np.ndarray](), dict[str, float]()
        self.importance: pd.DataFrame | None = None
        with collecting(pass_on=False):  # censoring may depend on the last values
            history = History.learn(self.X, self.outcome, self.visits.until(self.outcome.time), "last")
            self.known = history.describe(self.X, self.visits, self.stack.patient, self.stack.landmark)[0]

    def add(self, name: str, model: DynamicRisk) -> None:
        if model._is_fitted:
            table = model._within_landmarks(*model.history_.describe(self.X, self.visits, *self.stack[:2]))
            refuse_empty(model.model_, model.model_.schema_.encode(table))
            risks = model.model_.predict_causes(table, model._times(self.windows))
            self.risks[name] = risks[..., _places(self.outcome, model.causes_)]
            return
        risks = np.empty((len(self.stack.patient), len(self.windows), len(self.outcome.causes)))
        importance, shared = None, []
        if not self.risks:
            names = [*self.known.columns.drop(LANDMARK)]
            about = names, self.seed, self.known, self.spec.censoring
            importance = Importance(self.stack.outcome, self.windows, [[0]], *about)
        for part, on_shared, sources in self._held_out(name, model):
            risks[part.rows] = part.predict(part.x)
            shared.append(on_shared)
            if importance:
                importance.add(_by_measurement(part, sources, importance.names))
        self.risks[name], self.widenings[name] = risks, widening(np.array(shared))
        self.importance = importance.table().reset_index() if importance else self.importance

    def _held_out(self, name: str, model: DynamicRisk) -> Iterator[tuple[HeldOut, np.ndarray, list[str]]]:
        """For each fold: its rows with the model of the other patients, that model's risks for some rows that
        all share, and the measurement behind each of its covariates."""
        with Progress(f"Cross-validating: {name}", FOLDS, self.verbose) as progress:
            for fold in range(FOLDS):
                rest = self.folds != fold
                with collecting(pass_on=False):  # what concerns the data is said of the whole cohort
                    fitted = clone(model)._fit(
                        self.X[rest], self.outcome.take(rest), self.visits.of_patients(rest)
                    )
                    fitted.extrapolate([*fitted.fixed_, *fitted.history_.schema.names])
                    table = fitted.history_.describe(self.X, self.visits, *self.stack[:2])[0]
                    times = np.minimum(fitted._times(self.windows), fitted.model_.last_time_)
                    part = as_held_out(fitted.model_, fitted._within_landmarks(table, {}), None, times)
                rows = np.flatnonzero(~rest[self.stack.patient])
                on_shared = part.predict(part.x[:: len(table) // _SHARED + 1])[:, -1, 0]
                sources = [*map(fitted.history_.source, fitted.model_.schema_.names)]
                yield part._replace(rows=rows, x=part.x[rows]), on_shared, sources
                progress.step()

    def measure(self, landmark: float, masks: dict, external: tuple[str, ...]) -> dict[Any, Validation]:
        rows = self.stack.landmark == landmark
        patient, known = self.stack.patient[rows], self.known[rows].drop(columns=LANDMARK)
        outcome = replace(
            self.stack.outcome.take(rows), patient=None, cluster=self.outcome.take(patient).cluster
        )
        comparison = Comparison(
            known, outcome, self.windows, False, known, self.spec, self.verbose, self.widenings, external
        )
        risks = {name: risk[rows] for name, risk in self.risks.items()}
        own = {name: mask[patient] for name, mask in masks.items()}
        own = {n: m for n, m in own.items() if m.any() and not too_few(np.bincount(m, minlength=2)).any()}
        return comparison.measure(risks, self.folds[patient], own, self.seed)


def _places(outcome: Outcome, causes: list[Any]) -> list[int]:
    """The position of each of the outcome's causes among a model's."""
    count = len(outcome.causes)
    return (
        Outcome(np.ones(count), np.arange(1, count + 1), outcome.causes).among(causes).status - 1
    ).tolist()


def _by_measurement(part: HeldOut, sources: list[str], names: list[str]) -> HeldOut:
    """The part with a column for each of the `names`, which says from which row to take all that is made of
    it. Shuffling that column then shuffles a measurement's last value, age, level and trend together."""
    columns = [[*names, LANDMARK].index(source) for source in sources]
    own = np.arange(len(part.x))[:, None].repeat(len(names) + 1, axis=1)

    def predict(rows: np.ndarray) -> np.ndarray:
        return part.predict(np.take_along_axis(part.x, rows[:, columns], axis=0))

    return HeldOut(part.rows, own, predict)
