"""How any model explains its risks. The methods themselves are in `subforest.explain`."""

from typing import Any

import numpy as np
import pandas as pd

from subforest.core.cohort_design import first_rows
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.inputs import check_aligned, naming_rows
from subforest.core.notes import note
from subforest.core.outcome import EVENT, check_horizons
from subforest.core.outcome_frames import as_outcome
from subforest.core.threads import Workers
from subforest.explain import dependence
from subforest.explain.importance import Importance
from subforest.explain.shapley import shapley_values
from subforest.explain.walk import Walk
from subforest.models.base.conditional import Span
from subforest.models.base.folds import as_held_out, cross_fit
from subforest.models.base.predicting import Predictor, check_lengths
from subforest.stats.resampling import assign_folds


class Explainer(Predictor):
    def _used_columns(self) -> np.ndarray:
        """A model that ignores some covariates can list the others, which makes explanations faster."""
        return np.arange(self.n_features_in_)

    def _risks_along(self, walk: Walk, times: np.ndarray) -> np.ndarray:
        """The risks after each step of the walk. A model may have a faster way than predicting afresh."""
        return np.concatenate([self._risks(x, times) for x in walk.mixtures()])

    def explain(
        self,
        X: Any,
        time: Any = None,
        cause: int | str = EVENT,
        *,
        against: Any = None,
        given: Any = None,
        window: Any = None,
    ) -> pd.DataFrame:
        """Shapley values (subjects, covariates): the points of risk by `time` that each covariate adds.

        A point is a hundredth. A row adds up to the subject's risk less that of `typical_patient_`, or of the
        one patient `against`. That risk, in points too, is `attrs["reference"]`. `given` and `window` are
        as in `predict_causes`. If each subject has a given time, it holds for the reference too, whose risks
        are then a list.

        >>> points = CauseSpecificCox().fit(X, y).explain({"age": 50, "sex": "female", "egfr": 15}, 5)
        >>> points.round()
            age  sex  egfr
        0  48.0 -9.0  28.0
        >>> round(points.attrs["reference"])
        21
        """
        if np.size(time) != 1 or np.size(window) != 1:
            raise InputError("Give one time to explain the risks at.")
        points, reference = self.explain_times(X, time, cause, against=against, given=given, window=window)
        index = X.index if hasattr(X, "iloc") else None
        table = pd.DataFrame(points[..., 0], index, self.schema_.columns.copy(), copy=False)
        table.attrs["reference"] = reference[..., 0].tolist()
        return table

    def explain_times(
        self,
        X: Any,
        times: Any = None,
        cause: int | str = EVENT,
        *,
        against: Any = None,
        given: Any = None,
        window: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `explain`, in arrays: points (subjects, covariates, times), and the reference's (times,).

        With a given time for each subject, the reference's are (subjects, times).

        >>> points, reference = FineGray().fit(X, y).explain_times(X[:10], [2, 5])
        >>> points.shape, reference.shape
        ((10, 3, 2), (2,))
        """
        chosen, x = self._chosen(cause), self._checked(X)
        asked, reference = self._asked(X, len(x), times, given, window), self._reference(x, against)

        def points(risks: np.ndarray) -> np.ndarray:
            return 100 * sum((risks[..., k] for k in chosen), np.zeros(risks.shape[:2]))

        def along(walk: Walk, patients: np.ndarray) -> np.ndarray:
            if not isinstance(asked, Span):
                return points(self._risks_along(walk, asked))
            mixtures = np.concatenate([*walk.mixtures()])
            return points(
                self._risks_for(mixtures, asked.take(patients.repeat(len(mixtures) // len(patients))))
            )

        with naming_rows(X):  # this refuses those who can have no risk
            self._risks_for(x, asked if isinstance(asked, Span) else asked[:1])
        starts = len(asked.start) if isinstance(asked, Span) else 1
        base = points(self._risks_for(np.tile(reference, (starts, 1)), asked))
        workers = Workers(verbose=getattr(self, "verbose", False))
        values = shapley_values(along, x, reference, self._used_columns(), base.shape[1], workers)
        return values, base if np.ndim(given) else base[0]

    def partial_dependence(
        self,
        column: str | int,
        times: Any = None,
        *,
        X: Any = None,
        values: Any = None,
        cause: int | str = EVENT,
        subjects: int = 300,
        given: Any = None,
        window: Any = None,
    ) -> pd.DataFrame:
        """The mean risk if everyone had each value of one covariate: columns value, time and risk.

        The mean is over X (by default the training set), or a fixed random choice of `subjects` from it.
        The default values are the 20 commonest levels, or up to 20 quantiles from 2.5% to 97.5%.

        `given` and `window` are as in `predict_causes`, and `time` is then the window. The training set has
        its sampling weights, and by default its own times of entry. A mean leaves out whoever has no
        such risk.

        >>> FineGray().fit(X, y).partial_dependence("egfr", 5, values=[10, 20]).round(2)
           value  time  risk
        0     10     5  0.69
        1     20     5  0.34
        """
        chosen, name = self._chosen(cause), self._name(column)
        if X is None:
            x, outcome = self._kept()
            weights, given = outcome.weights * first_rows(outcome), outcome.entry if given is None else given
        else:
            x = self.schema_.encode(X)
            weights = np.ones(len(x))
        asked, position = self._asked(X, len(x), times, given, window), self.schema_.names.index(name)
        if values is None:
            values, coded = dependence.typical_values(x[weights > 0, position], self.categories_.get(name))
        else:
            coded = self.schema_.only(name).encode(pd.DataFrame({name: values}))[:, 0]
        rows, asked, weights = self._averaged(asked, weights, subjects)
        risks = dependence.mean_risks(
            lambda x: self._risks_for(x, asked)[..., chosen].sum(axis=2), x[rows], position, coded, weights
        )
        times = np.atleast_1d(times if window is None else window)
        index = pd.MultiIndex.from_product([list(values), times], names=["value", "time"])
        return pd.DataFrame({"risk": risks.ravel()}, index).reset_index()

    def _averaged(
        self, asked: np.ndarray | Span, weights: np.ndarray, subjects: int
    ) -> tuple[np.ndarray, np.ndarray | Span, np.ndarray]:
        """The rows over which risks are averaged, what is asked of them, and their weight at each time."""
        first, last = self.first_time_, self.last_time_
        possible = asked.possible(first, last) if isinstance(asked, Span) else np.ones(len(asked))
        weights = weights[:, None] * possible
        rows = dependence.sample_of(np.flatnonzero(weights.any(axis=1)), subjects)
        if isinstance(asked, Span):
            asked = (
                asked.take(rows).clipped(first, last)
                if len(rows)
                else asked.within(first, last, len(weights))
            )
        return rows, asked, weights[rows]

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
            check_lengths(x, outcome)
            check_horizons(horizons, outcome.time.max())
            parts = iter([as_held_out(self, X, outcome.entry, horizons)])
        importance = Importance(outcome, horizons, [chosen], self.schema_.names, 0, self.schema_.decode(x))
        for part in parts:
            importance.add(part)
        return importance.table()

    @property
    def typical_patient_(self) -> pd.DataFrame:
        """One row, of rounded medians and commonest categories in training. It is no real patient."""
        return self.schema_.decode(self.schema_.typical_row()[None])

    def _reference(self, x: np.ndarray, against: Any) -> np.ndarray:
        """The coded covariates of the patient with whom the subjects x are compared."""
        if against is not None:
            rows = self._checked(against)
            if len(rows) != 1:
                raise InputError(f"against must be one patient, but has {len(rows):,} rows.")
            return rows[0]
        if self.schema_.typical:
            return self.schema_.typical_row()
        if len(x) < MIN_PATIENTS:
            raise InputError(
                f"The model knows no typical patient: explain {MIN_PATIENTS} or more patients together, and "
                "theirs is used, or if it is an equation, add `typical` values to its file.",
                code="no-typical-patient",
            )
        note("own-typical-patient", "Typical values that the model lacks are taken from these patients.")
        return self._typical_among(x)

    def _typical_among(self, x: np.ndarray) -> np.ndarray:
        return self.schema_.typical_of(x)
