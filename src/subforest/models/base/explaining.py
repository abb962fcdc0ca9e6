"""How any model explains its risks. The methods themselves are in `subforest.explain`."""

from typing import Any

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.inputs import check_aligned, naming_rows
from subforest.core.notes import note
from subforest.core.outcome import EVENT, check_horizons
from subforest.core.outcome_frames import as_outcome
from subforest.core.threads import Workers
from subforest.explain import dependence
from subforest.explain.importance import HeldOut, Importance
from subforest.explain.shapley import shapley_values
from subforest.explain.walk import Walk
from subforest.models.base.folds import cross_fit
from subforest.models.base.predicting import Predictor, check_lengths
from subforest.stats.resampling import assign_folds


class Explainer(Predictor):
    def _used_columns(self) -> np.ndarray:
        """A model that ignores some covariates can list the others, which makes explanations faster."""
        return np.arange(self.n_features_in_)

    def _risks_along(self, walk: Walk, times: np.ndarray) -> np.ndarray:
        """The risks after each step of the walk. A model may have a faster way than predicting afresh."""
        return np.concatenate([self._risks(x, times) for x in walk.mixtures()])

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

        with naming_rows(X):
            self._risks(x, times[:1])  # refuses those who can have no risk
        workers = Workers(verbose=getattr(self, "verbose", False))
        return shapley_values(points, x, reference, self._used_columns(), workers)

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
            check_lengths(x, outcome)
            check_horizons(horizons, outcome.time.max())
            parts = iter([HeldOut(np.arange(len(x)), x, lambda x: self._risks(x, horizons))])
        importance = Importance(outcome, horizons, [chosen], self.schema_.names, 0)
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
