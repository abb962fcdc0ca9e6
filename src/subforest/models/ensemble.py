"""The default model: the additive regression, drawn toward a forest as far as left-out patients bear out."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.blas import ONE_BLAS_THREAD
from subforest.core.errors import InputError
from subforest.core.limits import MAX_TREES, MIN_PATIENTS
from subforest.core.outcome import Outcome
from subforest.core.threads import Workers
from subforest.models.additive.basis import WIDTH
from subforest.models.additive.cause import CauseFit
from subforest.models.additive.fitting import fit_additive
from subforest.models.additive.model import Additive
from subforest.models.additive.reach import flag_short_follow_up, follow_up_reach
from subforest.models.additive.search import MATTERS
from subforest.models.file import require
from subforest.models.forest.residual import ResidualSettings, ResidualTrees, grow_on_residuals
from subforest.models.interface import RiskModel
from subforest.models.ranges import flag_rows
from subforest.stats.estimate import ratio
from subforest.stats.stacking import stacking_weights
from subforest.stats.timeline import Exposure, hazard_ratios

_FLOOR = 0.1  # of the cohort's expected events, added to a neighbourhood's observed and expected
_PRIOR = np.array(
    [[0.3, 0.3], [0.25, 0.25]]
)  # the mean and the standard deviation of each of the forest's weights
_SETTINGS: dict[str, Any] = {}
_DOUBT = 1.0


class RiskEnsemble(RiskModel):
    """The risk of every cause, with no tuning: a Bayesian additive hazard regression, blended with a forest.

    The regression finds which covariates matter, and any bends, steps, interactions and changes with time
    that the data support. docs/models.md explains it.

    Parameters
    ----------
    n_estimators : the number of trees; 0 leaves the regression alone.
    min_samples_leaf : the fewest patients in a leaf, 10 or more; "auto" grows with the cohort.
    horizon : the time that `predict` and `score` use; by default, the quartiles of the event times.
    random_state : results depend on this, and not on `n_jobs`.
    n_jobs : threads; -1 for one per core.
    verbose : whether to show progress bars.

    >>> model = RiskEnsemble(random_state=0, n_jobs=2).fit(X, y)  # doctest: +SKIP
    >>> model.predict_causes(X, [2, 5]), model.predict_interval(X, [2, 5])  # doctest: +SKIP
    """

    def __init__(
        self,
        n_estimators: int = 60,
        *,
        min_samples_leaf: int | str = "auto",
        horizon: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.horizon = horizon
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        settings, levels = self._settings(), self.schema_.levels()
        seeds = np.random.SeedSequence(np.random.default_rng(self.random_state).integers(2**63)).spawn(2)
        exposure = Exposure(outcome.time, outcome.status, len(outcome.causes))
        self._trees: ResidualTrees | None = None
        self._weights, self._centres = (
            np.zeros((len(outcome.causes), 2)),
            np.zeros((len(outcome.causes), exposure.n_periods, 1)),
        )
        with ONE_BLAS_THREAD:
            self._additive, fits = fit_additive(x, levels, exposure, seeds[0], self._workers)
            self._reach, self._columns = follow_up_reach(fits[0].places, exposure), self._additive.columns
            if fits[
                0
            ].search.library.n_left_out:  # the rest passed a screen that left-out patients took part in
                self._columns = self._columns[np.max([fit.search.strength for fit in fits], axis=0) > MATTERS]
            if settings.n_trees and len(x) >= 4 * MIN_PATIENTS:
                self._add_forest(x, fits, exposure, settings, seeds[1])

    def _add_forest(
        self, x: np.ndarray, fits: list[CauseFit], exposure: Exposure, settings: ResidualSettings, seed: Any
    ) -> None:
        """Grow trees on the cohort's own hazard, and weigh them on patients whom neither model has seen."""
        causes, alike = range(len(fits)), np.ones((exposure.n_periods, len(x)))
        fitted = np.array([fit.log_ratios(fit.parts) for fit in fits])
        observed = np.array([exposure.observed(k) for k in causes], np.float32)
        expected = np.array([exposure.expected_of(k, alike) for k in causes], np.float32)
        self._centres = np.log(
            ratio(np.sum(expected * hazard_ratios(fitted), axis=2), expected.sum(axis=2), 1.0)
        )[..., None]
        grown = grow_on_residuals(
            self._inputs(x, fitted),
            observed.T,
            expected.T,
            seed,
            levels=self._levels(),
            settings=settings,
            workers=self._workers,
        )
        self._trees, unseen = grown.trees, np.array([fit.left_out() for fit in fits])
        pooled = self._trees.pool(self._inputs(x, unseen), Workers(self.n_jobs), grown.in_bag())
        baselines = self._additive.baselines.copy()
        for k in np.flatnonzero(baselines.any(axis=1)).tolist():
            due, pulls = exposure.expected_of(k, hazard_ratios(unseen[k])), self._pulls(pooled, unseen, k)
            self._weights[k] = stacking_weights(pulls, observed[k], due, *_PRIOR)
            blended = fitted[k] + np.tensordot(self._weights[k], self._pulls(pooled, fitted, k), 1)
            baselines[k] = exposure.baseline(k, hazard_ratios(blended))
        self._additive = replace(self._additive, baselines=baselines)

    def _inputs(self, x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """The trees' covariates: the patient's, and the regression's score for each cause."""
        return np.column_stack([x[:, self._columns], log_ratios.mean(axis=1).T])

    def _levels(self) -> np.ndarray:
        return np.append(self.schema_.levels()[self._columns], [0] * len(self.causes_))

    def _pulls(self, pooled: tuple[np.ndarray, np.ndarray], log_ratios: np.ndarray, cause: int) -> np.ndarray:
        """The forest's log hazard ratios less the regression's (2, periods, subjects): for the whole of
        follow-up, and for how each period departs from that."""
        assert self._trees is not None
        observed, expected = (np.array(sums[..., cause].T, np.float64, order="C") for sums in pooled)
        floor = _FLOOR * self._trees.overall[1, :, [cause]].T + 1e-12
        whole = (observed.sum(axis=0) + floor.sum()) / (expected.sum(axis=0) + floor.sum())
        forest = np.log((observed + floor * whole) / (expected + floor))
        regression = log_ratios[cause] - self._centres[cause]
        steady = np.log(whole) - regression.mean(axis=0)
        return np.array([np.broadcast_to(steady, forest.shape), forest - regression - steady])

    def _log_ratios(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regression's (causes, periods, subjects), and what the forest adds to them."""
        own = self._additive.log_ratios(x)
        if self._trees is None:
            return own, np.zeros(own.shape)
        pooled = self._trees.pool(self._inputs(x, own))
        return own, np.array(
            [np.einsum("f,fpi->pi", w, self._pulls(pooled, own, k)) for k, w in enumerate(self._weights)]
        )

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        def read(block: np.ndarray) -> np.ndarray:
            return self._additive.risks(np.add(*self._log_ratios(block)), times)

        return self._additive.by_blocks(read, x, 16, self._workers)

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        def read(block: np.ndarray) -> np.ndarray:
            own, added = self._log_ratios(block)
            return self._additive.limits(block, own + added, times, cause, _DOUBT * added)

        return self._additive.by_blocks(read, x, 32 * len(times), self._workers)

    def predict_flagged(self, X: Any, times: Any) -> tuple[np.ndarray, dict[int, str]]:
        times, x = self._times(times), self.schema_.encode(X)
        flags = flag_rows(self.schema_, x)
        flag_short_follow_up(flags, self._reach, self._additive, self.schema_.names, x, times.max())
        return self._risks(x, times), flags

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        return self._additive.details(self.schema_.names, self.causes_)

    def _settings(self) -> ResidualSettings:
        trees, leaf = self.n_estimators, self.min_samples_leaf
        if not isinstance(trees, Integral) or not 0 <= int(trees) <= MAX_TREES:
            raise InputError(f"n_estimators must be a whole number from 0 to {MAX_TREES:,}, not {trees!r}.")
        if leaf != "auto" and not (isinstance(leaf, Integral) and int(leaf) >= MIN_PATIENTS):
            raise InputError(f"min_samples_leaf must be 'auto', or {MIN_PATIENTS} or more, not {leaf!r}.")
        return ResidualSettings(
            **{"n_trees": int(trees), "min_leaf": None if leaf == "auto" else int(leaf)} | _SETTINGS
        )

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _state(self) -> dict[str, Any]:
        own = {name: getattr(self, f"_{name}") for name in ("weights", "centres", "columns", "reach")}
        return own | {"additive": self._additive.state(), "trees": self._trees and self._trees.arrays()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._additive = Additive.from_state(state["additive"], len(self.schema_.names), len(self.causes_))
        self._weights, self._centres = state["weights"], state["centres"]
        self._columns, self._reach = state["columns"], state["reach"]
        shape = len(self._additive.timeline.lateness), len(self.causes_)
        require(self._weights.shape == (shape[1], 2) and self._centres.shape == (*shape[::-1], 1), "weights")
        require(self._reach.shape == (len(self._additive.columns), WIDTH), "follow-up")
        self._trees = state["trees"] and ResidualTrees.from_arrays(state["trees"], self._levels(), shape)
