"""Competing risks for any single-event learner, by imputing once (Behning et al. 2024, section 2.3)."""

from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.cohort_design import refuse_design
from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.inputs import whole_number
from subforest.core.limits import MAX_COLUMNS, MAX_IMPUTATIONS
from subforest.core.outcome import EVENT, Outcome
from subforest.core.outcome_frames import as_outcome
from subforest.models.base.predicting import OTHER_MODELS
from subforest.models.base.risk_model import RiskModel
from subforest.models.forest.imputation import impute_rows
from subforest.models.formulas.design import Design
from subforest.models.formulas.formula import plain_terms
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable

_CELLS = 2**22  # of the learner's survival curves, held at once


def impute_once(y: Any, *, censoring: str = "product-limit", random_state: Any = None) -> np.ndarray:
    """A single-event outcome whose risk is the cumulative incidence of the event of interest.

    A subject with a competing event becomes censored, at a time drawn from the censoring curve of those who
    are followed longer. All others stay as they are. The result has the fields `event` and `time`, as
    scikit-survival takes them. Use it to train, and score the predictions against the real y.

    y: the columns time and status. Delayed entry, weights and clusters are refused.
    censoring: how that curve is estimated: "product-limit", or the paper's "life-table".

    >>> y = pd.DataFrame({"time": [1, 2, 3], "status": [2, 1, 0]})
    >>> impute_once(y, random_state=0).tolist()
    [(False, 3.0), (True, 2.0), (False, 3.0)]
    """
    if censoring not in ("product-limit", "life-table"):
        raise InputError(f"censoring must be one of product-limit, life-table, not {censoring!r}.")
    outcome, rng = as_outcome(y), np.random.default_rng(random_state)
    refuse_design(outcome, "impute_once gives an event and a time alone, so it", OTHER_MODELS)
    imputed = np.empty(len(outcome), [("event", bool), ("time", np.float64)])
    imputed["event"] = outcome.status == EVENT
    table = RiskTable.of(outcome.against_rest())
    imputed["time"] = table.times[impute_rows(table, rng, censoring == "life-table")]
    return imputed


@dataclass(eq=False, repr=False)
class ImputeOnce(RiskModel):
    """The risk of the event of interest, from a single-event learner fitted to `impute_once(y)`.

    It assumes that censoring does not depend on the covariates. docs/impute-once.md explains it.

    Parameters
    ----------
    estimator : has `fit(X, y)` and `predict_survival_function(X)`, as scikit-survival's learners do. It may
        be a pipeline or a grid search. It is cloned, and seeded where its own `random_state` is None.
    imputations : how many times to impute and fit. The risks are averaged, and `estimators_` has the fits.
    encode : whether to hand over centred numbers: an indicator for each level but a column's first, the mean
        for each missing value, and an indicator of those. If not, the table stays as it is.
    censoring : see `impute_once`.
    horizon : the time that `predict` and `score` use; by default, the quartiles of the event times.

    >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
    >>> X = pd.DataFrame({"age": [70, 61, 66, 58, 80, 52, 75, 49]})
    >>> y = pd.DataFrame({"time": [1, 2, 3, 4, 5, 6, 7, 8], "status": [1, 2, 1, 0, 2, 1, 1, 0]})
    >>> model = ImputeOnce(CoxPHSurvivalAnalysis(), random_state=0).fit(X, y)
    >>> model.predict_cif(X, [3, 6]).shape
    (8, 2)
    """

    predicts_competing = False

    estimator: Any
    _: KW_ONLY
    imputations: int = 1
    encode: bool = True
    censoring: str = "product-limit"
    horizon: float | None = None
    random_state: Any = None

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        self._check_parameters()
        self._first_event = outcome.time[outcome.status == EVENT].min()
        self._block = max(_CELLS // len(np.unique(outcome.time)), 1)
        self._design = self._learn_design(x) if self.encode else None
        table, rng = self._table(x), np.random.default_rng(self.random_state)
        self.estimators_ = []
        for _ in range(self.imputations):
            learner = _seeded_copy(self.estimator, rng)
            learner.fit(table, impute_once(outcome, censoring=self.censoring, random_state=rng))
            self.estimators_.append(learner)

    def _check_parameters(self) -> None:
        whole_number("imputations", self.imputations, 1, MAX_IMPUTATIONS)
        if isinstance(self.estimator, type):
            raise InputError(f"estimator must be a learner, not a class: write {self.estimator.__name__}().")
        searched = getattr(self.estimator, "estimator", None)
        if not any(hasattr(each, "predict_survival_function") for each in (self.estimator, searched)):
            name = type(self.estimator).__name__
            raise InputError(f"{name} has no predict_survival_function, so it cannot give risks.")

    def _learn_design(self, x: np.ndarray) -> Design:
        """Columns that are missing together share an indicator, since copies would stop a regression."""
        terms = plain_terms(self.schema_)
        design, matrix = Design.learn(self.schema_, terms, x, "indicator", MAX_COLUMNS)
        indicators = np.arange(len(terms), matrix.shape[1])
        _, distinct = np.unique(matrix[:, indicators], axis=1, return_index=True)
        kept = [*range(len(terms)), *indicators[np.sort(distinct)]]
        return Design(self.schema_, [design.products[i] for i in kept], True, design.means[kept])

    def _table(self, x: np.ndarray) -> pd.DataFrame:
        if self._design is None:
            return self.schema_.decode(x)
        # A Cox learner's exp() overflows in silence on a column that is far from 0, such as a year.
        return pd.DataFrame(self._design.matrix(x) - self._design.means, columns=self._design.terms())

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        risks = np.full((len(x), len(times), len(self.causes_)), np.nan)
        for start in range(0, len(x), self._block):
            table = self._table(x[start : start + self._block])
            survival = np.mean([_survival(learner, table, times) for learner in self.estimators_], axis=0)
            risks[start : start + self._block, :, 0] = 1 - survival
        risks[:, times < self._first_event, 0] = 0  # scikit-survival carries a curve's first value back to 0
        return risks

    def _protect(self, horizons: np.ndarray) -> str:
        return "It holds another package's learner, which keeps event days and may keep patients' rows."


def _seeded_copy(estimator: Any, rng: np.random.Generator) -> Any:
    learner = clone(estimator)
    parameters = learner.get_params() if hasattr(learner, "get_params") else {}
    for name, value in parameters.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            learner.set_params(**{name: int(rng.integers(2**31))})
    return learner


def _survival(learner: Any, table: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """(subjects, times), from one array of curves where the learner offers that, as it is far quicker."""
    learner = getattr(learner, "best_estimator_", learner)
    predict = learner.predict_survival_function
    if "return_array" in signature(predict).parameters and hasattr(learner, "unique_times_"):
        return read_steps(learner.unique_times_, predict(table, return_array=True).T, times, 1.0).T
    return np.reshape([curve(times) for curve in predict(table)], (len(table), len(times)))
