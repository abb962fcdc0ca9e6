"""The default model: the additive regression, and trees as far as cross-validation supports them."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.blas import ONE_BLAS_THREAD
from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.inputs import whole_number
from subforest.core.limits import MAX_TREES
from subforest.core.outcome import DESIGN, EVENT, Outcome
from subforest.core.threads import Workers
from subforest.explain.walk import Walk
from subforest.models.additive.short_follow_up import ShortFollowUp
from subforest.models.base.conditional import Span
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.rare_values import with_rare_values
from subforest.models.ensemble.fitting import TreeSizes, fit_hazards
from subforest.models.ensemble.hazards import Hazards
from subforest.stats.piecewise.design_effects import in_cluster_order, one_row_each
from subforest.stats.piecewise.risks import log_log_limits
from subforest.stats.piecewise.timeline import Exposure

_PATIENTS_PER_COLUMN = 4  # with fewer, a ridge regression's file is not to be shared
_QUIET_ROWS = 10_000  # for no more rows than this, no progress bar is prepared


@dataclass(eq=False, repr=False)
class RiskEnsemble(RiskModel):
    """The risk of every cause, with no settings to tune.

    It is a regression of each cause's hazard, blended with trees. The regression finds which covariates
    matter, and takes up the curves, steps, interactions and changes with time that the data support. A forest
    or boosted trees add what those forms miss. All allow for the columns `entry`, `weight`, `cluster` and
    `id` of y. docs/models.md explains them.

    Parameters
    ----------
    n_estimators : the trees of the forest; 0 for no trees of any kind, which leaves the regressions.
    min_samples_leaf : the fewest patients in a leaf, 10 or more; "auto" grows with the cohort.
    horizon : the time that `predict` and `score` use; by default, the quartiles of the event times.
    random_state : results depend on this, and not on `n_jobs`.
    n_jobs : threads; -1 for one per core.
    verbose : whether work that takes more than a few seconds shows its progress.

    Examples
    --------
    A synthetic cohort, in which `marker` raises the hazard of the event and `noise` does nothing:

    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"marker": rng.normal(size=2000), "noise": rng.normal(size=2000)})
    >>> rates = np.column_stack([np.full(2000, 0.1), 0.1 * np.exp(X.marker), np.full(2000, 0.1)])
    >>> waits = rng.exponential(1 / rates)  # until censoring, the event, and the competing event
    >>> y = pd.DataFrame({"time": waits.min(axis=1), "status": waits.argmin(axis=1)})
    >>> model = RiskEnsemble(random_state=0).fit(X, y)

    A patient's risks of the event and of the competing event by time 5 are truly 0.62 and 0.23:

    >>> patient = {"marker": 1.0, "noise": 0.0}
    >>> model.predict_causes(patient, 5).round(1)  # (subjects, times, causes)
    array([[[0.6, 0.2]]])
    >>> lower, upper = model.predict_interval(patient, 5)[0, 0]
    >>> bool(lower < 0.62 < upper)
    True
    """

    kind = "ensemble"
    _supports = tuple(DESIGN)

    n_estimators: int = 100
    _: KW_ONLY
    min_samples_leaf: int | str = "auto"
    horizon: float | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = True

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        x, outcome = _followed(x, outcome, self.first_time_)
        self.schema_ = with_rare_values(self.schema_, x[one_row_each(outcome)], MIN_CATEGORY)
        sizes, seed = self._tree_sizes(), np.random.default_rng(self.random_state).integers(2**63)
        with ONE_BLAS_THREAD:
            self._hazards, self._short_follow_up = fit_hazards(
                x, self.schema_.levels(), Exposure(outcome), sizes, int(seed), self._workers(len(x))
            )

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            return self._hazards.risks(x[rows], times)

        return self._hazards.additive.by_blocks(read, len(x), 16, self._workers(len(x)))

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            return self._hazards.risks(x[rows], span.take(rows))

        return self._hazards.additive.by_blocks(read, len(x), 16, self._workers(len(x)))

    def _risks_along(self, walk: Walk, times: np.ndarray) -> np.ndarray:
        return self._hazards.risks_along(walk, times, Workers(self.n_jobs))

    def _used_columns(self) -> np.ndarray:
        return self._hazards.used_columns()

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        return log_log_limits(
            self._risks(x, times)[..., cause], self._errors(x, Span(np.zeros(1), times[None]), cause)
        )

    def _limits_given(self, x: np.ndarray, span: Span, cause: int = 0) -> np.ndarray:
        """A late span may hold no event of this cause. The risk of any event then bounds its risk of 0."""
        risks = self._risks_given(x, span)
        limits = log_log_limits(risks[..., cause], self._errors(x, span, cause))
        unseen = (risks[..., cause] == 0) & (span.start[:, None] > 0)
        limits[unseen, 1] = risks[unseen].sum(axis=1)
        return limits

    def _errors(self, x: np.ndarray, span: Span, cause: int) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            return self._hazards.errors(x[rows], span.take(rows), cause)

        with ONE_BLAS_THREAD:
            return self._hazards.additive.by_blocks(
                read, len(x), 32 * span.stop.shape[1], self._workers(len(x))
            )

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        return self._short_follow_up.flags(self.schema_.names, x, times.max())

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        return self._hazards.details(self.schema_.names, self.causes_)

    def _tree_sizes(self) -> TreeSizes:
        trees, leaf = whole_number("n_estimators", self.n_estimators, 0, MAX_TREES), self.min_samples_leaf
        if leaf != "auto" and not (isinstance(leaf, Integral) and int(leaf) >= MIN_PATIENTS):
            raise InputError(f"min_samples_leaf must be 'auto', or {MIN_PATIENTS} or more, not {leaf!r}.")
        return TreeSizes(trees, None if leaf == "auto" else int(leaf))

    def _workers(self, n_rows: int) -> Workers:
        return Workers(self.n_jobs, self.verbose and n_rows > _QUIET_ROWS)

    def _protect(self, horizons: np.ndarray) -> str:
        ridge = self._hazards.ridge
        if ridge and np.count_nonzero(ridge.scale) * _PATIENTS_PER_COLUMN > self._kept()[1].n_patients:
            return "It has so many coefficients that a patient's covariates would give away their outcome."
        return ""

    def _state(self) -> dict[str, Any]:
        return self._hazards.state() | {"reach": self._short_follow_up.times}

    def _restore(self, state: dict[str, Any]) -> None:
        self._hazards = Hazards.from_state(state, self.schema_.levels(), len(self.causes_))
        short = ShortFollowUp(self._hazards.additive.columns, self._hazards.additive.knots, state["reach"])
        self._short_follow_up = short.checked(self.n_features_in_)


def _followed(x: np.ndarray, outcome: Outcome, first_time: float) -> tuple[np.ndarray, Outcome]:
    """The follow-up from the model's first time on, with each cluster's rows together."""
    order = in_cluster_order(outcome)
    if outcome.weight is not None and not np.ptp(outcome.weight):  # only the weights' ratios matter
        outcome = replace(outcome, weight=None)
    if first_time:
        order = np.arange(len(x))[order][outcome.time[order] > first_time]
        outcome = outcome.since(first_time)
    x, outcome = x[order], outcome.take(order)
    if not (outcome.status == EVENT).any():
        raise InputError(
            f"Every event of interest came before time {first_time:g}, when hardly anybody had entered."
        )
    return x, outcome
