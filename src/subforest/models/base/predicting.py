"""How any model is fitted and asked for risks: the checks around its own `_fit` and `_risks`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.cohort_design import refuse_design
from subforest.core.disclosure import roundest, shared_quantiles
from subforest.core.errors import InputError
from subforest.core.estimator import Estimator
from subforest.core.inputs import check_aligned, naming_rows
from subforest.core.notes import note
from subforest.core.outcome import COMPETING, EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import listing, quoted
from subforest.models.base.conditional import Span, cif_on_entry, from_risks, starts_late
from subforest.models.covariates.flags import add_flag, among_all, flag_rows, where_possible
from subforest.models.covariates.rare_values import rare_rows, with_distinct_outcomes
from subforest.models.covariates.schema import Schema
from subforest.stats.censoring_choice import Covariates
from subforest.stats.risk_table import first_supported_time
from subforest.stats.scores import mean_brier

RUN_TIME = ("n_jobs", "verbose")  # parameters that belong to a run, not to the model
OTHER_MODELS = "use the ensemble, or one of the regressions"  # which allow for any design
UNITS_APART = 5  # a factor that suggests another unit of time: the closest, days and weeks, differ by 7


class Predictor(Estimator, ABC):
    # A model that follows one cause alone gives NaN for the others.
    predicts_competing = True
    # The fields of `Outcome.design` that `_fit` allows for. An outcome with any other is refused.
    _supports: tuple[str, ...] = ()
    # Under delayed entry, the time from which enough were at risk. `_risks` counts no hazard before it.
    first_time_ = 0.0
    # A model that must equal a published one keeps categories of a few subjects, though its file does not
    # name them. Any other treats them as missing.
    _keeps_rare_levels = False
    # Whether the model has been cut down to what may be shared, and why, if so, it still gives patients away.
    _is_protected = False
    patient_level_ = ""

    @abstractmethod
    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        """Learn from x (subjects, covariates), coded as `schema_` says. A cause may have no event."""

    @abstractmethod
    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A new array (subjects, times, causes), from coded covariates and checked times in any order."""

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        """A model that has intervals gives the 95% limits (subjects, times, 2) of the `cause`th cause."""
        raise InputError("This model gives no intervals.", code="no-intervals")

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        """As `_risks`, over a span within the model's range. A model may have a more direct way."""
        if not self.predicts_competing:
            raise InputError("This model follows one cause alone, so it cannot tell who is free of events.")
        return from_risks(self._risks, x, span)

    def _limits_given(self, x: np.ndarray, span: Span, cause: int = 0) -> np.ndarray:
        raise InputError("This model gives no intervals for a risk from a given time.", code="no-intervals")

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        """A model may flag risks that need a second look: each flag comes with a mask of its subjects."""
        return []

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the covariates X and the outcomes y, and return the model.

        >>> FineGray().fit(X, y).predict_cif(X, [2, 5]).shape
        (1000, 2)
        """
        check_aligned({"X": X, "y": y})
        outcome = as_outcome(y)
        refuse_design(outcome, type(self).__name__, OTHER_MODELS, self._supports)
        schema, x = Schema.learn(X, self._keeps_rare_levels, outcome)
        _check_training(x, outcome, schema.names)
        self._training: tuple[np.ndarray, Outcome] | None = None
        self._development: dict[str, Any] | None = None
        self.schema_, self.causes_, self.time_unit_ = schema, outcome.causes, outcome.unit
        self.first_time_, self.last_time_ = first_supported_time(outcome), float(outcome.time.max())
        self.event_quartiles_ = _round_quartiles(outcome.time[outcome.status == EVENT], self.last_time_)
        self.metadata_: dict[str, Any] = {}
        self._is_fitted, self._is_protected, self.patient_level_ = False, False, ""
        with naming_rows(X):
            self._fit(x, outcome)
        self.schema_ = with_distinct_outcomes(self.schema_, x, outcome)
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

    def predict_causes(
        self, X: Any, times: Any = None, *, given: Any = None, window: Any = None
    ) -> np.ndarray:
        """The risk of each cause by each time: (subjects, times, causes), in the order of `causes_`.

        With `given`, one time or one for each subject, it is the risk of someone who is still free of every
        event then. `window`, in place of `times`, is one or several lengths of time from there.

        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> CauseSpecificCox().fit(X, y).predict_causes(patient, [2, 5]).round(2).tolist()
        [[[0.31, 0.17], [0.59, 0.29]]]
        >>> CauseSpecificCox().fit(X, y).predict_causes(patient, given=2, window=3).round(2).tolist()
        [[[0.54, 0.23]]]
        """
        risks, flags = self.predict_flagged(X, times, given=given, window=window)
        if flags and np.isnan(risks[..., 0]).any():
            x, asked = self.schema_.encode(X), self._asked(X, len(risks), times, given, window)
            with naming_rows(X):
                self._risks_for(x, asked)  # says who has no risk, and why
        return risks

    def predict_flagged(
        self, X: Any, times: Any = None, *, given: Any = None, window: Any = None
    ) -> tuple[np.ndarray, dict[int, str]]:
        """As `predict_causes`, and what is odd about any subject's covariates, by position.

        A subject who can have no risk, as with a 0 under a logarithm, gets NaN and a flag with the reason.
        The other ways of predicting refuse such a subject.

        >>> risks, flags = FineGray().fit(X, y).predict_flagged({"age": 700, "sex": "male", "egfr": 15}, 5)
        >>> list(flags.values())
        ['age is far outside the training range']
        """
        self._check_fitted()
        x, flags = self.schema_.flagged(X)
        times = self._asked(X, len(x), times, given, window)
        if isinstance(span := times, Span):
            all_rows = np.arange(len(x))
            risks, kept = where_possible(
                lambda rows: self._risks_for(x[rows], span.take(rows)), all_rows, flags
            )
            times = span.take(kept).stop.max(axis=0)
        else:
            risks, kept = where_possible(lambda x: self._risks(x, times), x, flags)
        for rows, why in self._own_flags(x if len(risks) == len(x) else x[kept], risks, times):
            add_flag(flags, among_all(rows, kept, False), why)
        return among_all(risks, kept), flags

    def predict_risks(
        self, X: Any, times: Any = None, *, given: Any = None, window: Any = None
    ) -> np.ndarray:
        """The risks (subjects, times, 2) of the event of interest, and of all other causes together.

        >>> CauseSpecificCox().fit(X, y).predict_risks(X[:1], 5).round(2)
        array([[[0.12, 0.81]]])
        """
        risks = self.predict_causes(X, times, given=given, window=window)
        others = risks[..., 1:].sum(axis=2) if self.predicts_competing else np.full(risks.shape[:2], np.nan)
        return np.stack([risks[..., 0], np.minimum(others, 1)], axis=2)

    def predict_cif(
        self, X: Any, times: Any = None, cause: int | str = EVENT, *, given: Any = None, window: Any = None
    ) -> np.ndarray:
        """The risk (subjects, times) of one `cause`: 1, or 2 for all that compete with it, or a label.

        >>> model = CauseSpecificCox().fit(X, y)
        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> model.predict_cif(patient, [2, 5]).round(2)
        array([[0.31, 0.59]])
        >>> model.predict_cif(patient, [2, 5], cause=2).round(2)
        array([[0.17, 0.29]])
        """
        chosen = self._chosen(cause)
        return np.minimum(
            self.predict_causes(X, times, given=given, window=window)[..., chosen].sum(axis=2), 1
        )

    def predict_interval(
        self, X: Any, times: Any = None, cause: int | str = EVENT, *, given: Any = None, window: Any = None
    ) -> np.ndarray:
        """The lower and upper 95% limits (subjects, times, 2) of the risk of one `cause`.

        >>> patient = {"age": 70, "sex": "male", "egfr": 15}
        >>> CauseSpecificCox().fit(X, y).predict_interval(patient, 5).round(2)
        array([[[0.52, 0.66]]])
        """
        chosen = self._chosen(cause)
        if len(chosen) != 1:
            raise InputError(
                f"An interval is for one cause: name one of {listing(map(quoted, self.causes_))}."
            )
        x = self._checked(X)
        asked = self._asked(X, len(x), times, given, window)
        with naming_rows(X):
            if isinstance(asked, Span):
                limits = self._limits_given(
                    x, asked.within(self.first_time_, self.last_time_, len(x)), chosen[0]
                )
            else:
                limits = self._limits(x, asked, chosen[0])
        for name, rows in rare_rows(self.schema_, x).items():
            if name not in self.schema_.trusted:  # the model knows nothing of such a subject
                limits[rows] = 0, 1
        return limits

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
        horizons = to_ten_digits(check_horizons(horizons, outcome.time.max()))
        check_lengths(x := self.schema_.encode(X), outcome)
        risks = cif_on_entry(self, X, outcome.entry, horizons, False, outcome.event_among(self.causes_))
        brier, null = mean_brier(outcome, risks, horizons, Covariates.of(self.schema_.decode(x), len(x)))
        return float(1 - brier / null)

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

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        """Tables that describe this model in a report, by name, each with its caption.

        >>> list(FineGray().fit(X, y).details())
        ['hazard_ratios', 'coefficients', 'term_tests']
        """
        return {}

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings that decide the results."""
        return {name: value for name, value in self.get_params().items() if name not in RUN_TIME}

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

    def _horizons(self) -> Any:
        """The times that `predict` and `score` use."""
        self._check_fitted()
        horizon = getattr(self, "horizon", None)
        return np.atleast_1d(self.event_quartiles_ if horizon is None else horizon)

    def _times(self, times: Any) -> np.ndarray:
        """The user's times, checked against the follow-up and rounded as the training times were."""
        self._check_fitted()
        times = np.atleast_1d(times)
        if times.ndim == 1 and times.dtype in (np.float64, np.int64):
            return _cached_times(tuple(times.tolist()), self.last_time_, self.time_unit_).copy()
        return _checked_times(times, self.last_time_, self.time_unit_)

    def _asked(self, X: Any, size: int, times: Any, given: Any, window: Any) -> np.ndarray | Span:
        """The checked times, for risks from the model's beginning, or else each subject's span."""
        if given is None and times is None and not self.first_time_:
            times, window = window, None  # from time 0, a window is a horizon
        if given is None and window is None and times is not None:
            if starts_late(self):
                text = f"Hardly anybody had entered before time {self.first_time_:g}, so these risks are for"
                text += " someone who is free of events then. Say from when they should run with `given`."
                note("from-first-time", text, "caution")
            return self._times(times)
        check_aligned({"X": X, "given": given})
        return Span.of(size, None if times is None else self._times(times), given, window)

    def _risks_for(self, x: np.ndarray, asked: np.ndarray | Span) -> np.ndarray:
        if isinstance(asked, Span):
            return self._risks_given(x, asked.within(self.first_time_, self.last_time_, len(x)))
        return self._risks(x, asked)

    def _checked(self, X: Any) -> np.ndarray:
        """Coded covariates, after the refusals and notes that every prediction gives."""
        x = self.schema_.encode(X)
        flag_rows(self.schema_, x)
        return x

    def _chosen(self, cause: int | str) -> list[int]:
        """The positions in `causes_` that `cause` stands for."""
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
        """The coded covariates and the outcome of the training set."""
        self._check_fitted()
        if self._training is None:
            raise InputError("This needs the training rows, which a stored model does not hold; fit again.")
        return self._training


def _checked_times(times: Any, last_time: float, unit: str | None) -> np.ndarray:
    check_horizons(times, last_time, unit=unit)
    return to_ten_digits(times)


_cached_times = lru_cache(64)(_checked_times)  # the check is a tenth of one patient's prediction


def _round_quartiles(event_times: np.ndarray, last_time: float) -> list[float]:
    """The quartiles, rounded to be nobody's own times. Any that is rounded out of follow-up is replaced."""
    quartiles = shared_quantiles(event_times, [0.25, 0.5, 0.75])
    usable = (quartiles >= event_times.min()) & (quartiles <= last_time)
    others = quartiles[usable] if usable.any() else [roundest(0.6 * last_time, last_time)]
    return np.where(usable, quartiles, np.median(others)).tolist()


def check_lengths(x: np.ndarray | pd.DataFrame, outcome: Outcome) -> None:
    if len(x) != len(outcome):
        raise InputError(f"X has {len(x)} rows but y has {len(outcome)}.")


def _check_training(x: np.ndarray, outcome: Outcome, names: list[str]) -> None:
    check_lengths(x, outcome)
    if not (outcome.status == EVENT).any():
        raise InputError("Nobody has the event of interest (status 1), so there is nothing to fit.")
    own = {"time": outcome.time, "status": outcome.against_rest().status}
    for position, name in enumerate(names):
        values = own.get(name.lower())
        if values is not None and np.allclose(x[:, position].clip(max=values.max()), values):
            raise InputError(f"Column {name!r} of X is the outcome itself; leave it out.")
