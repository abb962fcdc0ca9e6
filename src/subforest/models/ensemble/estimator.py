"""The default model: the additive regression, blended with a forest as far as cross-validation supports."""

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
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.additive.fitting import fit_additive
from subforest.models.additive.model import Additive
from subforest.models.additive.selection import MATTERS
from subforest.models.additive.short_follow_up import ShortFollowUp
from subforest.models.base.conditional import Span
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.rare_values import with_rare_values
from subforest.models.ensemble.blend import Blend
from subforest.models.ensemble.prediction import BlendedRisks
from subforest.stats.piecewise.design_effects import in_cluster_order, one_row_each
from subforest.stats.piecewise.risks import log_log_limits
from subforest.stats.piecewise.timeline import Exposure

_QUIET_ROWS = 10_000  # for no more rows than this, no progress bar is prepared
_EXTRA_COVARIATES = 12  # the trees get so many besides those that matter to the regression


@dataclass(eq=False, repr=False)
class RiskEnsemble(RiskModel):
    """The risk of every cause, with no settings to tune.

    It is a regression of each cause's hazard, blended with a forest. The regression finds which covariates
    matter, and takes up the curves, steps, interactions and changes with time that the data support. The
    forest adds what those forms miss. Both allow for the columns `entry`, `weight`, `cluster` and `id` of y.
    docs/models.md explains them.

    Parameters
    ----------
    n_estimators : the number of trees; 0 leaves the regression alone.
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
        (n_trees, min_leaf), levels = self._tree_settings(), self.schema_.levels()
        seeds = np.random.SeedSequence(np.random.default_rng(self.random_state).integers(2**63)).spawn(2)
        exposure = Exposure(outcome)
        self._blend: Blend | None = None
        with ONE_BLAS_THREAD:
            self._additive, fits = fit_additive(x, levels, exposure, seeds[0], self._workers(len(x)))
            columns, knots = self._additive.columns, self._additive.knots
            self._short_follow_up = ShortFollowUp.of(columns, knots, fits[0].places, exposure)
            columns = columns[_most_relevant(fits)]
            baselines = self._additive.baselines
            fitted = np.array([fit.log_ratios(fit.parts) for fit in fits])
            if n_trees and len(columns) and outcome.n_patients >= 4 * MIN_PATIENTS:
                self._blend, baselines, fitted = Blend.learn(
                    x, columns, levels, fits, n_trees, min_leaf, seeds[1], self._workers(len(x))
                )
            covariance = exposure.baseline_covariance(fitted, baselines)
            baselines = baselines / [[fit.optimism()] for fit in fits]
            self._additive = replace(self._additive, baselines=baselines, baseline_covariance=covariance)
        self._blended = BlendedRisks(self._additive, self._blend)

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            return self._blended.risks(x[rows], times)

        return self._additive.by_blocks(read, len(x), 16, self._workers(len(x)))

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            return self._blended.risks(x[rows], span.take(rows))

        return self._additive.by_blocks(read, len(x), 16, self._workers(len(x)))

    def _risks_along(self, walk: Walk, times: np.ndarray) -> np.ndarray:
        return self._blended.risks_along(walk, times, Workers(self.n_jobs))

    def _used_columns(self) -> np.ndarray:
        return np.union1d(self._additive.columns, self._additive.large[:, 0])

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
            own = self._additive.log_ratios(x[rows])
            added = self._blend.added(x[rows], own) if self._blend else np.zeros(own.shape)
            return self._additive.errors(x[rows], own + added, span.take(rows), cause, added)

        with ONE_BLAS_THREAD:
            return self._additive.by_blocks(read, len(x), 32 * span.stop.shape[1], self._workers(len(x)))

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        return self._short_follow_up.flags(self.schema_.names, x, times.max())

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        return self._additive.details(self.schema_.names, self.causes_)

    def _tree_settings(self) -> tuple[int, int | None]:
        trees, leaf = whole_number("n_estimators", self.n_estimators, 0, MAX_TREES), self.min_samples_leaf
        if leaf != "auto" and not (isinstance(leaf, Integral) and int(leaf) >= MIN_PATIENTS):
            raise InputError(f"min_samples_leaf must be 'auto', or {MIN_PATIENTS} or more, not {leaf!r}.")
        return trees, None if leaf == "auto" else int(leaf)

    def _workers(self, n_rows: int) -> Workers:
        return Workers(self.n_jobs, self.verbose and n_rows > _QUIET_ROWS)

    def _state(self) -> dict[str, Any]:
        blend = self._blend.state() if self._blend else None
        return {"additive": self._additive.state(), "reach": self._short_follow_up.times, "blend": blend}

    def _restore(self, state: dict[str, Any]) -> None:
        self._additive = Additive.from_state(state["additive"], len(self.schema_.names), len(self.causes_))
        short = ShortFollowUp(self._additive.columns, self._additive.knots, state["reach"])
        self._short_follow_up = short.checked(self.n_features_in_)
        shape = len(self.causes_), len(self._additive.timeline.lateness)
        self._blend = state["blend"] and Blend.from_state(state["blend"], self.schema_.levels(), shape)
        self._blended = BlendedRisks(self._additive, self._blend)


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


def _most_relevant(fits: list[CauseFit]) -> np.ndarray:
    """The covariates that the trees get: all that matter to the regression, and the next most likely."""
    strength = np.max([fit.search.strength for fit in fits], axis=0)
    return np.sort(
        np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > MATTERS) + _EXTRA_COVARIATES]
    )
