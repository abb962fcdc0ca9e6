"""A forest beside the regression, and how far the regression's hazards are drawn toward the forest's.

If the regression gives a patient a log hazard ratio of 0.5 and the forest 0.9, a weight of 0.25 makes it 0.6.
Each cause has two weights: for the whole of follow-up, and for how each period departs from that.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.threads import SERIAL, Workers
from subforest.models.additive.cause import CauseFit
from subforest.models.additive.model import Additive
from subforest.models.file import require
from subforest.models.forest.building import Seed
from subforest.models.forest.residual import ResidualSettings, ResidualTrees, grow_on_residuals
from subforest.stats.elementary import exp_less, log
from subforest.stats.estimate import ratio
from subforest.stats.piecewise import absolute_risks
from subforest.stats.stacking import stacking_weights
from subforest.stats.timeline import MAX_LOG_RATIO, hazard_ratios

_FLOOR = 0.1  # of the cohort's expected events, added to a neighbourhood's observed and expected
_SURE = 0.1  # a score with more noise than this share of its variance would pass that noise on to the trees


@dataclass(frozen=True)
class Blend:
    columns: np.ndarray  # those that the trees split on
    scored: np.ndarray  # the causes whose regression scores they split on too
    trees: ResidualTrees  # grown against the cohort's own hazard, as if there were no regression
    centres: np.ndarray  # (causes, periods): the regression's log ratio that stands for that hazard
    weights: np.ndarray  # (causes, 2): see `_pulls`

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        columns: np.ndarray,
        levels: np.ndarray,
        fits: list[CauseFit],
        settings: ResidualSettings,
        seed: Seed,
        workers: Workers,
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """The blend, weighed on patients whom neither model has seen; its baselines; and its log ratios."""
        exposure, shape = fits[0].exposure, (len(fits), *fits[0].relative.shape)
        observed, expected = np.empty(shape, np.float32), np.empty(shape, np.float32)
        centres = np.empty(shape[:2])
        for k, fit in enumerate(fits):
            observed[k], expected[k] = exposure.observed(k), exposure.expected_of(k, np.ones(shape[1:]))
            centres[k] = np.log(ratio(np.vecdot(expected[k], fit.relative), expected[k].sum(axis=1), 1.0))
        seen = np.array([fit.log_ratios(fit.parts) for fit in fits])
        unseen = np.array([fit.left_out() for fit in fits])
        noise = np.array([fit.noise() for fit in fits])
        scored = np.flatnonzero(noise < _SURE)
        inputs, kinds = _inputs(x[:, columns], seen[scored]), _levels(levels, columns, scored)
        grown = grow_on_residuals(
            inputs, observed.T, expected.T, seed, levels=kinds, settings=settings, workers=workers
        )
        self = cls(columns, scored, grown.trees, centres, np.zeros((len(fits), 2)))
        forest = self._forest(self.inputs(x, unseen), Workers(workers.n_jobs), grown.in_bag())
        baselines = np.zeros(exposure.events.shape)

        def weigh(one: range, _: None) -> None:
            if exposure.events[k := one.start].any():
                due = exposure.expected_of(k, hazard_ratios(unseen[k]))
                pulls = np.array(np.broadcast_arrays(*self._pulls(forest, unseen, k)))
                self.weights[k] = stacking_weights(pulls, observed[k], due, *_prior(noise[k]))
                seen[k] += self._added(forest, seen, k)
                baselines[k] = exposure.baseline(k, hazard_ratios(seen[k]))

        list(workers.run(weigh, len(fits), 1))
        return self, baselines, seen

    def inputs(self, x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """The trees' covariates."""
        return _inputs(x[:, self.columns], log_ratios[self.scored])

    def added(self, x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """What to add to the regression's `log_ratios` (causes, periods, subjects) of x."""
        return self._added(self._forest(self.inputs(x, log_ratios)), log_ratios, slice(None))

    def risks(
        self, additive: Additive, parts: np.ndarray, x: np.ndarray, row: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """The blend's risks, from the regression's `parts`. Each subject has a `row` of x, which holds only
        the trees' `columns`. Subjects who share a row go through the trees once, if those read no score."""
        if len(self.scored):
            scores = additive.by_period(parts[self.scored])
            x, row = _inputs(x.take(row, axis=0), scores), np.arange(len(row))
        line = additive.timeline
        slopes = self._slopes(additive)[:, : line.period[: line.locate(times).max() + 1].max() + 1]
        relative = np.empty((*slopes.shape[:2], len(row)))
        _blend(np.ascontiguousarray(slopes), parts, self._forest(x), row.view(np.uint64), relative)
        return absolute_risks(line, additive.baselines, relative, times)

    def _slopes(self, additive: Additive) -> np.ndarray:
        """The blended log ratio is linear in five numbers: 1, the regression's two parts, and the forest's
        log ratios for the period and overall. Trying each alone gives its slope: (causes, periods, 5)."""
        (n_causes, n_periods), alone = self.centres.shape, np.eye(5)
        regression = additive.by_period(alone[None, 1:3].repeat(n_causes, axis=0))
        forest = alone[None, [3] * n_periods + [4]]
        slopes = regression + self._added(forest, regression, slice(None))
        slopes[..., 1:] -= slopes[..., :1]
        return slopes

    def _forest(
        self, inputs: np.ndarray, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """The forest's log hazard ratios (causes, periods + 1, subjects); the last is for all periods."""
        observed, expected = (cells.transpose(1, 2, 0) for cells in self.trees.pool(inputs, workers, skip))
        ratios = np.empty((observed.shape[1], len(observed) + 1, len(inputs)))
        _log_ratios(observed, expected, _FLOOR * np.abs(self.trees.overall[1]) + 1e-12, ratios)
        return ratios

    def _pulls(
        self, forest: np.ndarray, log_ratios: np.ndarray, causes: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The forest's log hazard ratios less the regression's, for one cause or a slice of them: over the
        whole of follow-up, and in how each period departs from that."""
        regression = log_ratios[causes] - self.centres[causes, :, None]
        steady = forest[causes, -1:] - regression.sum(axis=-2, keepdims=True) / regression.shape[-2]
        return steady, forest[causes, :-1] - regression - steady

    def _added(self, forest: np.ndarray, log_ratios: np.ndarray, causes: Any) -> np.ndarray:
        steady, timed = self._pulls(forest, log_ratios, causes)
        return self.weights[causes, 0, None, None] * steady + self.weights[causes, 1, None, None] * timed

    def state(self) -> dict[str, Any]:
        return vars(self) | {"trees": self.trees.arrays()}

    @classmethod
    def from_state(cls, state: dict[str, Any], levels: np.ndarray, shape: tuple[int, int]) -> Self:
        """`shape` is (causes, periods)."""
        require(state["centres"].shape == shape and state["weights"].shape == (shape[0], 2), "weights")
        kinds = _levels(levels, state["columns"], np.arange(shape[0])[state["scored"]])
        return replace(cls(**state), trees=ResidualTrees.from_arrays(state["trees"], kinds, shape[::-1]))


def _prior(noise: float) -> np.ndarray:
    """The means of the forest's two weights and their deviations: a noisier regression gains more by it."""
    return np.array([[min(0.15 + 1.5 * noise, 0.45)] * 2, [0.25] * 2])


def _inputs(x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Scores are cut to single precision, so that no tree tells apart two that differ only by rounding."""
    return np.column_stack([x, log_ratios.mean(axis=1).T.astype(np.float32)])


def _levels(levels: np.ndarray, columns: np.ndarray, scored: np.ndarray) -> np.ndarray:
    return np.append(levels[columns], np.zeros(len(scored), np.int64))


@kernel
def _log_ratios(observed: np.ndarray, expected: np.ndarray, floor: np.ndarray, out: np.ndarray) -> None:
    """From events (periods, causes, subjects). A period's ratio is drawn toward that of all periods."""
    n_periods, n_causes, size = observed.shape
    for k in range(n_causes):
        for i in range(size):
            out[k, 0, i] = out[k, n_periods, i] = 0
        for p in range(n_periods):
            least = floor[p, k]
            for i in range(size):
                out[k, 0, i] += expected[p, k, i] + least
                out[k, n_periods, i] += observed[p, k, i] + least
        for i in range(size):
            out[k, n_periods, i] /= out[k, 0, i]
        for p in range(n_periods):
            least = floor[p, k]
            for i in range(size):
                out[k, p, i] = (observed[p, k, i] + least * out[k, n_periods, i]) / (
                    expected[p, k, i] + least
                )
        for p in range(n_periods + 1):
            for i in range(size):
                out[k, p, i] = log(out[k, p, i])


@kernel
def _blend(
    slopes: np.ndarray, parts: np.ndarray, forest: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    """Hazard ratios (causes, periods, subjects); see `Blend._slopes`."""
    overall = forest.shape[1] - 1
    for k in range(out.shape[0]):
        for p in range(out.shape[1]):
            one, a, b, c, d = (
                slopes[k, p, 0],
                slopes[k, p, 1],
                slopes[k, p, 2],
                slopes[k, p, 3],
                slopes[k, p, 4],
            )
            for i in range(len(row)):
                out[k, p, i] = c * forest[k, p, row[i]] + d * forest[k, overall, row[i]]
            for i in range(len(row)):
                total = one + a * parts[k, 0, i] + b * parts[k, 1, i] + out[k, p, i]
                total = total if total < MAX_LOG_RATIO else MAX_LOG_RATIO
                out[k, p, i] = exp_less(total if total > -MAX_LOG_RATIO else -MAX_LOG_RATIO, 0.0)
