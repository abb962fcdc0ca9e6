"""What every model can do. A new one supplies `_fit`, `_risks`, `_state` and `_restore`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.disclosure import (
    MIN_PATIENTS,
    PATIENT_LEVEL,
    check_apart,
    roundest,
    shared_end,
    shared_quantiles,
    spaced,
)
from subforest.core.errors import InputError
from subforest.core.estimator import Estimator, clone
from subforest.core.files import StrPath
from subforest.core.inputs import check_aligned, naming_rows
from subforest.core.notes import note
from subforest.core.outcome import COMPETING, EVENT, Outcome, check_horizons, settled
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import listing, quoted
from subforest.core.progress import PATIENCE
from subforest.core.threads import Workers
from subforest.explain import dependence
from subforest.explain.importance import HeldOut, Importance
from subforest.explain.shapley import shapley_values
from subforest.explain.walk import Walk
from subforest.models.base import file
from subforest.models.base.approximate_intervals import Reaches
from subforest.models.base.folds import cross_fit
from subforest.models.covariates.development import summarise
from subforest.models.covariates.ranges import flag_rows
from subforest.models.covariates.rare_values import has_rare_value
from subforest.models.covariates.refused_rows import add_flags, of_rows, where_possible, with_nan
from subforest.models.covariates.schema import Schema
from subforest.stats.resampling import assign_folds
from subforest.stats.scores import mean_ipa

UNITS_APART = 5  # days and weeks, the closest units, differ by more
_USUAL_HORIZONS = np.outer([5, 10, 1, 2, 3], [1, 12, 365.25]).round().ravel()  # in years, months or days


class RiskModel(Estimator, ABC):
    """A model of absolute risk, in scikit-learn's conventions.

    X is a table of pandas, polars or Arrow, whose columns are matched by name, an array, or a dict for one
    patient. y has the columns time and status: 0 for censored, 1 for the event of interest, and a higher code
    for each competing cause. After `fit` there are `causes_`, `time_unit_`, `last_time_` and `schema_`.

    The examples of all models and their methods use these synthetic patients:

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> model = CauseSpecificCox().fit(X, y)
    >>> model.causes_, model.n_features_in_
    ([1, 2], 3)
    """

    # A model that follows one cause alone gives NaN for the others.
    predicts_competing = True
    # A model that must equal a published one keeps categories of a few subjects, though its file does not
    # name them. Any other treats them as missing.
    _keeps_rare_levels = False
    _reaches: Reaches | None = None
    # Whether it holds only what a file may, and why it gives patients away even so, if it does.
    _is_protected = False
    patient_level_ = ""

    @abstractmethod
    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        """Learn from x (subjects, covariates), coded as `schema_` says. A cause may have no event."""

    @abstractmethod
    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A new array (subjects, times, causes), from coded covariates and checked times in any order."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """All that `_risks` needs, without parameters or any subject's row: arrays, JSON, or such dicts."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Take up what `_state` gave. It comes from a file, so check whatever compiled code will trust."""

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        """As `_risks`, but (subjects, times, 2): 95% limits of one cause's, by position. It is optional."""
        if (reaches := self._borrowed_reaches()) is None:
            raise InputError("This model gives no intervals.", code="no-intervals")
        return reaches.limits(self._risks(x, times)[..., cause], times, cause)

    def _doubts(self, x: np.ndarray, risks: np.ndarray) -> list[tuple[np.ndarray, str]]:
        """Masks of subjects whose risks need a second look, each with its flag. It is optional."""
        return []

    def _without_typical(self) -> str:
        """Another way to give the model a typical patient, for the message that it has none."""
        return ""

    def _protect(self, horizons: np.ndarray) -> str:
        """Replace whatever would give patients away, changing no array in place, and keep the risks at the
        horizons. Return why patients can be read from the model even so, or "". It is optional."""
        return ""

    def _used_columns(self) -> np.ndarray:
        """Those that risks can depend on. It is optional."""
        return np.arange(self.n_features_in_)

    def _risks_along(self, walk: Walk, times: np.ndarray) -> np.ndarray:
        """As `_risks`, of the row after each step. It is optional."""
        return np.concatenate([self._risks(x, times) for x in walk.mixtures()])

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the covariates X and the outcomes y, and return the model.

        >>> FineGray().fit(X, y).predict_cif(X, [2, 5]).shape
        (1000, 2)
        """
        check_aligned({"X": X, "y": y})
        outcome = as_outcome(y)
        schema, x = Schema.learn(X, self._keeps_rare_levels)
        _check_training(x, outcome, schema.names)
        self._training: tuple[np.ndarray, Outcome] | None = None
        self._development: dict[str, Any] | None = None
        self.schema_, self.causes_, self.time_unit_ = schema, outcome.causes, outcome.unit
        self.last_time_ = float(outcome.time.max())
        self.event_quartiles_ = _round_quartiles(outcome.time[outcome.status == EVENT], self.last_time_)
        self.metadata_: dict[str, Any] = {}
        self._is_fitted, self._reaches, self._is_protected, self.patient_level_ = False, None, False, ""
        with naming_rows(X):
            self._fit(x, outcome)
        self._training, self._is_fitted = (x, outcome), True
        return self

    def tune(self, X: Any, y: Any, horizon: Any = None) -> Self:
        """Fit with the settings that predict best at `horizon`, in a model that has any to choose.

        >>> forest = SubdistributionForest(10, random_state=0).tune(X, y, horizon=5)
        >>> "min_samples_leaf" in forest.settings_
        True
        """
        note("no-tuning", f"{type(self).__name__} has no settings to tune, so it was fitted as it is.")
        return self.fit(X, y)

    def predict_causes(self, X: Any, times: Any) -> np.ndarray:
        """The risk of each cause by each time: (subjects, times, causes), in the order of `causes_`.

        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> CauseSpecificCox().fit(X, y).predict_causes(patient, [2, 5]).round(2).tolist()
        [[[0.31, 0.17], [0.59, 0.29]]]
        """
        risks, flags = self.predict_flagged(X, times)
        if flags and np.isnan(risks[..., 0]).any():
            with naming_rows(X):
                self._risks(self.schema_.encode(X), self._times(times))  # says who has no risk, and why
        return risks

    def predict_flagged(self, X: Any, times: Any) -> tuple[np.ndarray, dict[int, str]]:
        """As `predict_causes`, and what is odd about any subject's covariates, by position.

        A subject who can have no risk, as with a 0 under a logarithm, gets NaN and a flag with the reason.
        The other ways of predicting refuse such a subject.

        >>> risks, flags = FineGray().fit(X, y).predict_flagged({"age": 700, "sex": "male", "egfr": 15}, 5)
        >>> list(flags.values())
        ['age is far outside the training range']
        """
        times = self._times(times)
        x, flags = self.schema_.flagged(X)
        risks, refusals = where_possible(lambda x: self._risks(x, times), x)
        return risks, add_flags(flags, refusals, self._doubts, x, risks)

    def predict_risks(self, X: Any, times: Any) -> np.ndarray:
        """The risks (subjects, times, 2) of the event of interest, and of all other causes together.

        >>> CauseSpecificCox().fit(X, y).predict_risks(X[:1], 5).round(2)
        array([[[0.12, 0.81]]])
        """
        risks = self.predict_causes(X, times)
        others = risks[..., 1:].sum(axis=2) if self.predicts_competing else np.full(risks.shape[:2], np.nan)
        return np.stack([risks[..., 0], np.minimum(others, 1)], axis=2)

    def predict_cif(self, X: Any, times: Any, cause: int | str = EVENT) -> np.ndarray:
        """The risk (subjects, times) of one `cause`: 1, or 2 for all that compete with it, or a label.

        >>> model = CauseSpecificCox().fit(X, y)
        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> model.predict_cif(patient, [2, 5]).round(2)
        array([[0.31, 0.59]])
        >>> model.predict_cif(patient, [2, 5], cause=2).round(2)
        array([[0.17, 0.29]])
        """
        chosen = self._chosen(cause)
        return np.minimum(self.predict_causes(X, times)[..., chosen].sum(axis=2), 1)

    def predict_interval(self, X: Any, times: Any, cause: int | str = EVENT) -> np.ndarray:
        """The lower and upper 95% limits (subjects, times, 2) of the risk of one `cause`.

        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> CauseSpecificCox().fit(X, y).predict_interval(patient, 5).round(2)
        array([[[0.52, 0.66]]])
        """
        times, chosen = self._times(times), self._chosen(cause)
        if len(chosen) != 1:
            raise InputError(
                f"An interval is for one cause: name one of {listing(map(quoted, self.causes_))}."
            )
        limits = of_rows(X, lambda x: self._limits(x, times, chosen[0]), x := self._checked(X))
        limits[has_rare_value(self.schema_, x)] = 0, 1
        return limits

    def explain(self, X: Any, time: float, cause: int | str = EVENT, *, against: Any = None) -> pd.DataFrame:
        """Shapley values (subjects, covariates): the points of risk by `time` that each covariate adds.

        A point is a hundredth. A row adds up to the subject's risk less that of `typical_patient_`, or of the
        one patient `against`. That risk, in points too, is `attrs["reference"]`.

        >>> points = CauseSpecificCox().fit(X, y).explain({"age": 50, "sex": "female", "egfr": 15}, 5)
        >>> points.round()
            age  sex  egfr
        0  48.0 -9.0  28.0
        >>> round(points.attrs["reference"])
        21
        """
        if np.size(time) != 1:
            raise InputError("Give one time to explain the risks at.")
        points, reference = self.explain_times(X, time, cause, against=against)
        index = X.index if hasattr(X, "iloc") else None
        table = pd.DataFrame(points[..., 0], index, self.schema_.columns.copy(), copy=False)
        table.attrs["reference"] = reference.item()
        return table

    def explain_times(
        self, X: Any, times: Any, cause: int | str = EVENT, *, against: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `explain`, in arrays: points (subjects, covariates, times), and the reference's (times,).

        >>> points, reference = FineGray().fit(X, y).explain_times(X[:10], [2, 5])
        >>> points.shape, reference.shape
        ((10, 3, 2), (2,))
        """
        chosen, times, x = self._chosen(cause), self._times(times), self._checked(X)
        reference = self._reference(x, against)

        def points(walk: Walk) -> np.ndarray:
            risks = self._risks_along(walk, times)
            return 100 * sum((risks[..., k] for k in chosen), np.zeros(risks.shape[:2]))

        known = ~np.isnan(of_rows(X, lambda x: self._risks(x, times[:1]), x)[:, 0, 0])
        workers = Workers(verbose=getattr(self, "verbose", False), patience=PATIENCE)
        values, typical = shapley_values(points, x[known], reference, self._used_columns(), workers)
        return with_nan(values, known), typical

    def predict(self, X: Any) -> np.ndarray:
        """Each subject's risk at `horizon`; without one, its mean at the quartiles of the event times.

        >>> FineGray().fit(X, y).predict(X[:3]).round(2)
        array([0.06, 0.02, 0.34])
        """
        return self.predict_cif(X, self._horizons()).mean(axis=1)

    def score(self, X: Any, y: Any) -> float:
        """The index of prediction accuracy, 1 - Brier / Brier without covariates: 1 is perfect, 0 useless.

        >>> round(FineGray().fit(X[:500], y[:500]).score(X[500:], y[500:]), 2)
        0.23
        """
        check_aligned({"X": X, "y": y})
        outcome, horizons = as_outcome(y), self._horizons()
        if self.on_another_scale(outcome):
            raise InputError("The times of y are on another scale than those that the model was fitted on.")
        risks = self.predict_cif(
            X, check_horizons(horizons, outcome.time.max()), outcome.event_among(self.causes_)
        )
        _check_lengths(risks, outcome)
        return mean_ipa(outcome, risks, settled(horizons))

    def on_another_scale(self, outcome: Outcome) -> bool:
        """Whether both the end of follow-up and the typical event lie too far from the training cohort's.

        >>> from subforest.core.outcome_frames import as_outcome
        >>> FineGray().fit(X, y).on_another_scale(as_outcome(y.assign(time=365 * y.time)))
        True
        """
        events = outcome.time[outcome.status == EVENT]
        theirs = np.array([outcome.time.max(), np.median(events if len(events) else outcome.time)])
        ours = np.array([self.last_time_, self.event_quartiles_[1]])
        return bool(np.all(theirs > UNITS_APART * ours) or np.all(ours > UNITS_APART * theirs))

    def extrapolate(self, columns: str | Iterable[str]) -> Self:
        """Accept values of these covariates that are unlike any in training, such as later years.

        >>> model, healthier = FineGray().fit(X, y), X.assign(egfr=X.egfr + 60)
        >>> model.extrapolate("egfr").predict_cif(healthier, 5).shape  # refused without
        (1000, 1)
        """
        names = [columns] if isinstance(columns, str) else list(columns)
        for name in set(names) - set(self.schema_.names):
            self._name(name)  # refuses it
        self.schema_ = replace(self.schema_, trusted=[*self.schema_.trusted, *names])
        return self

    def partial_dependence(
        self,
        column: str | int,
        times: Any,
        *,
        X: Any = None,
        values: Any = None,
        cause: int | str = EVENT,
        subjects: int = 300,
    ) -> pd.DataFrame:
        """The mean risk if everyone had each value of one covariate: columns value, time and risk.

        The mean is over X (by default the training set), or a fixed random choice of `subjects` from it.
        The default values are the 20 commonest levels, or up to 20 quantiles from 2.5% to 97.5%.

        >>> FineGray().fit(X, y).partial_dependence("egfr", 5, values=[10, 20]).round(2)
           value  time  risk
        0     10     5  0.69
        1     20     5  0.34
        """
        chosen, name, asked = self._chosen(cause), self._name(column), self._times(times)
        x, position = self._kept()[0] if X is None else self.schema_.encode(X), self.schema_.names.index(name)
        if values is None:
            values, coded = dependence.typical_values(x[:, position], self.categories_.get(name))
        else:
            coded = self.schema_.only(name).encode(pd.DataFrame({name: values}))[:, 0]
        risks = dependence.mean_risks(lambda x: self._risks(x, asked), x, position, coded, subjects)
        rows = pd.MultiIndex.from_product([list(values), np.atleast_1d(times)], names=["value", "time"])
        return pd.DataFrame({"risk": risks[..., chosen].sum(axis=2).ravel()}, rows).reset_index()

    def permutation_importance(
        self, *, cause: int | str = EVENT, X: Any = None, y: Any = None
    ) -> pd.DataFrame:
        """The fall in the scaled Brier score when a covariate is shuffled, highest first, with 95% limits.

        It is measured on new subjects X and y, or else by cross-validation in the training set.

        >>> FineGray().fit(X, y).permutation_importance().index[0]
        'age'
        """
        chosen, horizons = self._chosen(cause), self._times(self._horizons())
        if X is None:
            x, outcome = self._kept()
            folds = assign_folds(outcome, 0)
            parts = cross_fit(
                lambda X, y: clone(self).fit(X, y), self.schema_.decode(x), outcome, folds, horizons
            )
        else:
            check_aligned({"X": X, "y": y})
            x, outcome = self.schema_.encode(X), as_outcome(y).among(self.causes_)
            _check_lengths(x, outcome)
            check_horizons(horizons, outcome.time.max())
            parts = iter([HeldOut(np.arange(len(x)), x, lambda x: self._risks(x, horizons))])
        importance = Importance(outcome, horizons, [chosen], self.schema_.names, 0)
        for part in parts:
            importance.add(part)
        return importance.table()

    def save(self, path: StrPath, metadata: dict[str, Any] | None = None, *, exact: bool = False) -> None:
        """Write the model file, from which no patient can be read. `metadata` (JSON) returns as `metadata_`.

        Curves that step at events are pooled. Risks are kept at the "horizons" of the metadata, or else at
        `horizon`. With `exact` nothing is pooled, and the file says that it is not to be shared.

        >>> FineGray().fit(X, y).save("model.npz", {"study": "pilot"})
        >>> load("model.npz").metadata_
        {'study': 'pilot'}
        """
        self._check_fitted()
        metadata = self.metadata_ if metadata is None else metadata
        file.save(self if exact else self._shareable(metadata.get("horizons")), path, metadata)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a model of this kind. `subforest.load` reads any.

        >>> FineGray(formula="age + sex").fit(X, y).save("model.npz")
        >>> FineGray.load("model.npz")
        FineGray(formula='age + sex')
        """
        model = file.load(path)
        if not isinstance(model, cls):
            raise InputError(f"{path} holds a {type(model).__name__}: read it with subforest.load.")
        return model

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        """Tables that describe this model in a report, by name, each with its caption.

        >>> list(FineGray().fit(X, y).details())
        ['hazard_ratios', 'coefficients', 'term_tests']
        """
        return {}

    @property
    def development_(self) -> dict[str, Any] | None:
        """A summary of the training cohort, if one is known. See `development.summarise`."""
        training = getattr(self, "_training", None)
        return summarise(self.schema_, *training) if training else getattr(self, "_development", None)

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings that decide the results."""
        return {name: value for name, value in self.get_params().items() if name not in file.RUN_TIME}

    @property
    def typical_patient_(self) -> pd.DataFrame:
        """One row, of rounded medians and commonest categories in training. It is no real patient."""
        return self.schema_.decode(self.schema_.typical_row()[None])

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.by_name:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self.schema_.names, object)

    @property
    def categories_(self) -> dict[str, list[str]]:
        return self.schema_.categories

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file does. If that gives patients away, its first entry says so."""
        if not self._is_fitted:
            return dict(vars(self))
        model = self._shareable()
        if model.patient_level_:
            note("patient-level", f"Do not share this pickle. {model.patient_level_}")
            return {f"{PATIENT_LEVEL}_": model.patient_level_} | vars(model)
        return {name: value for name, value in vars(model).items() if name != f"{PATIENT_LEVEL}_"}

    def __copy__(self) -> Self:
        """Copies stay in memory, so unlike pickles they keep everything."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict) -> Self:
        twin = memo[id(self)] = copy(self)
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def _shareable(self, horizons: Any = None) -> Self:
        """The model as others may have it. What needs the training rows is worked out first."""
        if self._is_protected:
            return self
        horizons, twin = self._kept_horizons(horizons), copy(self)
        twin._development, twin._reaches = self.development_, self._borrowed_reaches()
        twin.schema_ = self.schema_.unnamed()
        if self._training:
            twin.last_time_ = shared_end(self._training[1].time)
        else:
            twin.last_time_ = roundest(self.last_time_, 1.05 * self.last_time_)
            twin.event_quartiles_ = [roundest(0.95 * time, time) for time in self.event_quartiles_]
        twin.patient_level_ = twin._protect(horizons)
        twin._training, twin._is_protected = None, True
        return twin

    def _kept_horizons(self, named: Any) -> np.ndarray:
        """Where a stored model gives the same risks: its own horizons, or else likely ones."""
        time, status = (
            (self._training[1].time, self._training[1].status) if self._training else np.empty((2, 0))
        )
        for horizons in named, self.metadata_.get("horizons"), getattr(self, "horizon", None):
            if horizons is not None and np.size(horizons):
                check_apart(self._times(horizons), time[status > 0], "drop one, or save with exact=True")
                return np.unique(self._times(horizons))
        return spaced([*_USUAL_HORIZONS, *self.event_quartiles_], time[status == EVENT], self.last_time_)

    def _borrowed_reaches(self) -> Reaches | None:
        """For a model without `_limits` of its own. Measuring them waits until they are needed."""
        borrows = type(self)._limits is RiskModel._limits and self.predicts_competing
        if borrows and self._reaches is None and getattr(self, "_training", None):
            with suppress(InputError):  # a cohort that the yardstick cannot be fitted to
                self._reaches = Reaches.measure(self._risks, self.schema_, *self._kept())
        return self._reaches

    def _horizons(self) -> Any:
        self._check_fitted()
        horizon = getattr(self, "horizon", None)
        return np.atleast_1d(self.event_quartiles_ if horizon is None else horizon)

    def _times(self, times: Any) -> np.ndarray:
        self._check_fitted()
        if isinstance(times, np.ndarray) and times.dtype == np.float64 and times.ndim == 1:
            times = times.tolist()
        if isinstance(times, list | tuple) and all(type(time) in (int, float) for time in times):
            return _checked_lately(tuple(times), self.last_time_, self.time_unit_).copy()
        check = _checked_lately if isinstance(times, int | float) else _checked_times
        return check(times, self.last_time_, self.time_unit_).copy()

    def _checked(self, X: Any) -> np.ndarray:
        """Coded covariates, after the refusals and notes that every prediction gives."""
        x = self.schema_.encode(X)
        flag_rows(self.schema_, x)
        return x

    def _reference(self, x: np.ndarray, against: Any) -> np.ndarray:
        if against is not None:
            rows = self._checked(against)
            if len(rows) != 1:
                raise InputError(f"against must be one patient, but has {len(rows):,} rows.")
            return rows[0]
        if self.schema_.typical:
            return self.schema_.typical_row()
        if len(x) < MIN_PATIENTS:
            raise InputError(
                f"The model knows no typical patient: {self._without_typical()}explain {MIN_PATIENTS} or "
                "more patients together, and theirs is used.",
                code="no-typical-patient",
            )
        note("own-typical-patient", "The model knows no typical patient, so that of these patients is used.")
        return self.schema_.typical_of(x)

    def _chosen(self, cause: int | str) -> list[int]:
        """The places in `causes_` that `cause` stands for."""
        self._check_fitted()
        choices: dict[int | str, list[int]] = {str(label): [i] for i, label in enumerate(self.causes_)}
        choices |= {EVENT: [0], COMPETING: list(range(1, len(self.causes_)))}
        if cause not in choices:
            labels = listing((quoted(label) for label in self.causes_), 20)
            raise InputError(
                f"cause must be 1, 2 for all competing events, or one of {labels}, not {cause!r}."
            )
        if choices[cause] != [0] and not self.predicts_competing:
            raise InputError("This model predicts the event of interest alone.")
        return choices[cause]

    def _name(self, column: str | int) -> str:
        names = self.schema_.names
        name = names[column] if isinstance(column, int) and str(column) not in names else str(column)
        if name not in names:
            raise InputError(f"The model has no covariate {name!r}; it has {listing(map(repr, names))}.")
        return name

    def _kept(self) -> tuple[np.ndarray, Outcome]:
        self._check_fitted()
        if self._training is None:
            raise InputError("This needs the training rows, which a stored model does not hold; fit again.")
        return self._training


def _checked_times(times: Any, last_time: float, unit: str | None) -> np.ndarray:
    check_horizons(times, last_time, unit=unit)
    return settled(np.atleast_1d(times))


_checked_lately = lru_cache(64)(_checked_times)  # the check is a tenth of one patient's prediction


def _round_quartiles(event_times: np.ndarray, last_time: float) -> list[float]:
    """Nobody's own times. Where too few events leave none within follow-up, a round time stands in."""
    quartiles = shared_quantiles(event_times, [0.25, 0.5, 0.75])
    usable = (quartiles >= event_times.min()) & (quartiles <= last_time)
    others = quartiles[usable] if usable.any() else [roundest(0.6 * last_time, last_time)]
    return np.where(usable, quartiles, np.median(others)).tolist()


def _check_lengths(x: np.ndarray, outcome: Outcome) -> None:
    if len(x) != len(outcome):
        raise InputError(f"X has {len(x)} rows but y has {len(outcome)}.")


def _check_training(x: np.ndarray, outcome: Outcome, names: list[str]) -> None:
    _check_lengths(x, outcome)
    if not (outcome.status == EVENT).any():
        raise InputError("Nobody has the event of interest (status 1), so there is nothing to fit.")
    own = {"time": outcome.time, "status": outcome.against_rest().status}
    for position, name in enumerate(names):
        values = own.get(name.lower())
        if values is not None and np.allclose(x[:, position].clip(max=values.max()), values):
            raise InputError(f"Column {name!r} of X is the outcome itself; leave it out.")
