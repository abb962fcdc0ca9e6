"""`DynamicRisk`: one model for the risk from any time on, given the visits so far."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError
from subforest.core.estimator import Estimator, clone
from subforest.core.files import StrPath
from subforest.core.inputs import check_aligned, naming_rows, refuse_rows
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome, to_ten_digits
from subforest.core.phrases import counted
from subforest.landmarking.history import FEWEST_FOR_TREND, LANDMARK, History
from subforest.landmarking.stacking import Stack, checked_inputs, checked_times, with_nearby
from subforest.landmarking.visits import Visits, as_patients
from subforest.models.base import model_file
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.flags import add_flag, among_all
from subforest.models.loading import restored
from subforest.models.registry import DEFAULT, DYNAMIC, METHODS


@dataclass(eq=False, repr=False)
class DynamicRisk(Estimator):
    """The risks over a window of time, for a patient who is free of events now, from their visits so far.

    This is landmarking (van Houwelingen 2007). At each landmark, the patients who are still at risk are
    described by what was known then, and their clocks are set to 0. One model is fitted to all these rows,
    with the landmark as a covariate and each patient as a cluster. docs/visits.md explains it.

    Parameters
    ----------
    landmarks : the times from which risks are wanted. The model also serves any time between them.
    window : how far ahead the risks reach, at most.
    model : `RiskEnsemble()` by default, or a regression. A formula may name any column of `describe`.
    history : "trend" describes a measurement by its last value, the time since, and its level and trend;
        "last" by its last value alone; and "first" by its first.
    random_state : the seed of the default model.

    X is indexed by patient, or has a column id, and y is as for any model. `visits` has the columns id and
    time, and one for each measurement, which is empty where that was not made. A measurement in X is the
    value at time 0. After `fit` there are `model_`, `landmarks_` and `window_`.

    Examples
    --------
    The examples of all methods use these synthetic patients:

    >>> from subforest.examples.small import small_clinic
    >>> X, y, visits = small_clinic()
    >>> model = DynamicRisk(landmarks=[1, 2], window=2, random_state=0).fit(X, y, visits)

    Two men have an eGFR of 15 now. One has had that all along, and the other had 28 two years ago:

    >>> men = pd.DataFrame({"age": 70, "sex": "male"}, index=["stable", "falling"])
    >>> seen = {"id": men.index.repeat(3), "time": [0, 1, 2] * 2, "egfr": [15, 15, 15, 28, 21, 15]}
    >>> stable, falling = model.predict_cif(men, 2, visits=seen, at=2)[:, 0]
    >>> bool(falling > stable)
    True
    """

    kind = DYNAMIC

    landmarks: Any = None
    window: Any = None
    _: KW_ONLY
    model: RiskModel | None = None
    history: str = "trend"
    random_state: Any = None

    def fit(self, X: Any, y: Any, visits: Any) -> Self:
        """Learn from the patients X, their outcomes y and their visits, and return the model.

        >>> cox = CauseSpecificCox(formula="age + log(egfr) + landmark")
        >>> DynamicRisk([1, 2], 2, model=cox).fit(*small_clinic()).model_.terms_
        ['age', 'log(egfr)', 'landmark']
        """
        X, outcome, own = checked_inputs(X, y, visits)
        landmarks, window = checked_times(self.landmarks, self.window)
        Stack.of(X, outcome, own, landmarks).check(outcome, own, landmarks, window)
        return self._fit(X, outcome, own)

    def _fit(self, X: pd.DataFrame, outcome: Outcome, visits: Visits, in_fold: bool = False) -> Self:
        """All that is learnt from the data is learnt here, so that each fold learns it anew."""
        model = METHODS[DEFAULT].build(random_state=self.random_state) if self.model is None else self.model
        if not isinstance(model, RiskModel):
            raise InputError(f"model must be the ensemble or one of the regressions, not {model!r}.")
        self._is_fitted = False
        self.landmarks_, self.window_ = checked_times(self.landmarks, self.window)
        # Only the ensemble finds for itself how risks change with the landmark, and so can learn from others.
        times = with_nearby(self.landmarks_, self.window_) if model.kind == DEFAULT else self.landmarks_
        formula = getattr(model, "formula", None)
        # A fold has fewer patients, and must still make any trend that the formula names.
        fewest = FEWEST_FOR_TREND // 2 if in_fold and formula else FEWEST_FOR_TREND
        history = History.learn(X, outcome, visits, self.history, times[-1], fewest)
        stack = Stack.of(X, outcome, visits, times)
        stack = stack.thinned(times) if model.kind == DEFAULT else stack
        table = history.describe(X, visits, stack.patient, stack.landmark)[0]
        if not formula:
            table = table.drop(columns=history.redundant(table))
        with naming_rows(table.set_axis(X.index[stack.patient])):
            self.model_: RiskModel = clone(model).fit(table, stack.within(self.window_))
        schema = self.model_.schema_
        self.history_ = history.only(schema.names)
        unchecked = [LANDMARK, *(name for name, (_, kind) in history.derived.items() if kind != "level")]
        self.model_.extrapolate(n for n in unchecked if n in schema.names and n not in schema.categories)
        self.metadata_["horizons"], self._is_fitted = [min(self.window_, self.model_.last_time_)], True
        return self

    def describe(self, X: Any, *, visits: Any, at: Any) -> pd.DataFrame:
        """The covariates that `model_` gets for each row of X, from the visits up to and including `at`.

        `at` is one time, or one for each row. X may repeat a patient, to ask about several times.

        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox(), history="last").fit(*small_clinic())
        >>> seen = {"id": 0, "time": [0, 0.9, 1.6], "egfr": [24, 21, 17]}
        >>> model.describe({"age": 70, "sex": "male"}, visits=seen, at=1.5)
           age   sex  egfr  landmark
        0   70  male  21.0       1.5
        """
        table = self._described(X, visits, at)[0]
        return table[[name for name in table if name in self.model_.schema_.names]]

    def predict_flagged(
        self, X: Any, times: Any = None, *, visits: Any, at: Any
    ) -> tuple[np.ndarray, dict[int, str]]:
        """As `predict_causes`, and what is odd about any row, by position. One without a risk gets NaN.

        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox(missing="indicator")).fit(*small_clinic())
        >>> seen = {"id": [0], "time": [1.6], "egfr": [17]}
        >>> model.predict_flagged({"age": 70, "sex": "male"}, visits=seen, at=1)[1]
        {0: 'nothing had been measured by then'}
        """
        return self._flagged(*self._described(X, visits, at), times)

    def _flagged(
        self, table: pd.DataFrame, flags: dict[int, str], times: Any
    ) -> tuple[np.ndarray, dict[int, str]]:
        served, problem = self._served(table)
        if not served.any():
            refuse_rows(~served, problem)
        risks, own = self.model_.predict_flagged(table[served], self._times(times))
        for row, flag in zip(np.flatnonzero(served)[list(own)].tolist(), own.values(), strict=True):
            flags[row] = f"{flags[row]}; {flag}" if row in flags else flag
        add_flag(flags, ~served, f"no risk: {problem[0].lower()}{problem[1:]}")
        return among_all(risks, served), flags

    def predict_causes(self, X: Any, times: Any = None, *, visits: Any, at: Any) -> np.ndarray:
        """The risks (rows, times, causes) of patients who are free of events `at`, as in `describe`.

        The `times` count from `at`, and are the window by default.

        >>> X, y, visits = small_clinic()
        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(X, y, visits)
        >>> model.predict_causes(X, [1, 2], visits=visits, at=1.5).shape
        (500, 2, 2)
        """
        table = self._checked(X, visits, at)
        return self.model_.predict_causes(table, self._times(times))

    def predict_cif(
        self, X: Any, times: Any = None, cause: int | str = EVENT, *, visits: Any, at: Any
    ) -> np.ndarray:
        """The risk (rows, times) of one `cause`. Here it is worked out at each visit between the landmarks:

        >>> X, y, visits = small_clinic()
        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(X, y, visits)
        >>> each = visits[visits.time.between(1, 2)]
        >>> len(model.predict_cif(X.loc[each.id], 2, visits=visits, at=each.time)) == len(each)
        True
        """
        table = self._checked(X, visits, at)
        return self.model_.predict_cif(table, self._times(times), cause)

    def predict_interval(
        self, X: Any, times: Any = None, cause: int | str = EVENT, *, visits: Any, at: Any
    ) -> np.ndarray:
        """The lower and upper 95% limits (rows, times, 2) of the risk of one `cause`.

        >>> X, y, visits = small_clinic()
        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(X, y, visits)
        >>> model.predict_interval(X[:3], visits=visits, at=1).shape
        (3, 1, 2)
        """
        table = self._checked(X, visits, at)
        return self.model_.predict_interval(table, self._times(times), cause)

    def explain(
        self, X: Any, time: Any = None, cause: int | str = EVENT, *, visits: Any, at: Any
    ) -> pd.DataFrame:
        """The points of risk that each column of `describe` adds to a typical patient's, as for any model.

        >>> X, y, visits = small_clinic()
        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(X, y, visits)
        >>> list(model.explain(X[:1], visits=visits, at=1))
        ['age', 'sex', 'egfr', 'egfr_time_since', 'egfr_level', 'egfr_trend', 'landmark']
        """
        table = self._checked(X, visits, at)
        return self.model_.explain(table, self._times(time), cause)

    def extrapolate(self, columns: str | Iterable[str]) -> Self:
        """Accept values of these covariates or measurements that are unlike any in training.

        >>> X, y, visits = small_clinic()
        >>> model = DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(X, y, visits).extrapolate("age")
        >>> model.predict_cif(X.assign(age=X.age + 70), visits=visits, at=1).shape  # refused without
        (500, 1)
        """
        names, schema = [columns] if isinstance(columns, str) else list(columns), self.history_.schema
        used = self.model_.schema_.names
        self.model_.extrapolate([name for name in used if self.history_.source(name) in names])
        self.model_.extrapolate(name for name in names if name not in schema.names)  # refuses unknown ones
        self.history_ = replace(self.history_, schema=replace(schema, trusted=[*schema.trusted, *names]))
        return self

    def save(self, path: StrPath, metadata: dict[str, Any] | None = None, *, exact: bool = False) -> None:
        """Write the model file, as any model does. It holds no patient and no visit.

        >>> DynamicRisk([1, 2], 2, model=CauseSpecificCox()).fit(*small_clinic()).save("model.npz")
        >>> load("model.npz").landmarks_.tolist()
        [1.0, 2.0]
        """
        self._check_fitted()
        metadata = self.metadata_ | (metadata or {})
        inner = (self.model_ if exact else self.model_._shareable(metadata["horizons"]))._contents(metadata)
        own = {"landmarks": self.landmarks_.tolist(), "window": self.window_}
        state = {"history": self.history_.state(), "model": inner}
        contents = {PATIENT_LEVEL: inner[PATIENT_LEVEL], "kind": self.kind, "parameters": own, "state": state}
        model_file.write(contents, path)

    def _fill(self, contents: dict[str, Any]) -> Self:
        self.landmarks_, self.window_ = checked_times(**contents["parameters"])
        self.history_, self.model_ = (
            History.from_state(contents["state"]["history"]),
            restored(contents["state"]["model"]),
        )
        self._is_fitted = True
        return self.set_params(
            **contents["parameters"], model=clone(self.model_), history=self.history_.summary
        )

    @property
    def causes_(self) -> list[Any]:
        return self.model_.causes_

    @property
    def time_unit_(self) -> str | None:
        return self.model_.time_unit_

    @property
    def metadata_(self) -> dict[str, Any]:
        return self.model_.metadata_

    @property
    def fixed_(self) -> list[str]:
        """The columns of X that the model needs."""
        made = {*self.history_.schema.names, *self.history_.derived, LANDMARK}
        return [name for name in self.model_.schema_.names if name not in made]

    def _times(self, times: Any) -> Any:
        if times is not None and np.any(to_ten_digits(times) > self.window_):
            raise InputError(
                f"Times count from `at`, and can be at most the model's window, {self.window_:.10g}."
            )
        return self.window_ if times is None else times

    def _described(self, X: Any, visits: Any, at: Any) -> tuple[pd.DataFrame, dict[int, str]]:
        self._check_fitted()
        check_aligned({"X": X, "at": at})
        X, at = as_patients(X), to_ten_digits(np.atleast_1d(at), "at")
        if at.shape not in ((1,), (len(X),)):
            raise InputError(f"at needs one time, or one for each of {len(X):,} rows, not {at.shape}.")
        patients = X[~X.index.duplicated()]
        if len(patients) < len(X) and len(X.reset_index(names="").drop_duplicates()) > len(patients):
            raise InputError("Rows of X with the same index are one patient's, so they must be the same.")
        patient, own = patients.index.get_indexer(X.index), Visits.of(patients, visits)
        table, flags = self.history_.describe(patients, own, patient, np.broadcast_to(at, len(X)))
        return table.set_axis(X.index), flags

    def _served(self, table: pd.DataFrame) -> tuple[np.ndarray, str]:
        """Marks the rows whose time lies within the landmarks, and says what is wrong with the others."""
        first, last = self.landmarks_[[0, -1]]
        problem = f"The time is not within the model's landmarks, {first:.10g} to {last:.10g}"
        return table[LANDMARK].between(first, last).to_numpy(), problem

    def _checked(self, X: Any, visits: Any, at: Any) -> pd.DataFrame:
        return self._within_landmarks(*self._described(X, visits, at))

    def _within_landmarks(self, table: pd.DataFrame, flags: dict[int, str]) -> pd.DataFrame:
        """The table, after the refusal and the note that every prediction gives."""
        served, problem = self._served(table)
        with naming_rows(table):
            refuse_rows(~served, problem)
        if flags:
            text = f"The history of {counted(len(flags), 'subject')} needs a second look"
            note("odd-history", f"{text}, as {next(iter(flags.values()))}.")
        return table
