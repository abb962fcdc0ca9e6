"""The ensemble's risks, for rows of covariates or along a walk."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.threads import SERIAL, Workers
from subforest.explain.walk import Walk
from subforest.models.additive.model import Additive
from subforest.models.base.conditional import Span
from subforest.models.ensemble.blend import Blend, as_scores
from subforest.stats.exp_log import exp_minus
from subforest.stats.piecewise.risks import absolute_risks, conditional_risks
from subforest.stats.piecewise.timeline import MAX_LOG_RATIO


@dataclass(frozen=True)
class BlendedRisks:
    additive: Additive
    blend: Blend | None

    def risks(self, x: np.ndarray, times: np.ndarray | Span) -> np.ndarray:
        """The risks (subjects, times, causes)."""
        own = x[:, self._columns], np.arange(len(x))
        return self._risks(self.additive.parts(x), *own, times, SERIAL)

    def risks_along(self, walk: Walk, times: np.ndarray, workers: Workers) -> np.ndarray:
        """The risks (steps, times, causes)."""
        return self._risks(self.additive.parts_along(walk), *walk.seen_in(self._columns), times, workers)

    def _risks(
        self, parts: np.ndarray, x: np.ndarray, row: np.ndarray, times: np.ndarray | Span, workers: Workers
    ) -> np.ndarray:
        """The risks, from the regression's `parts` and each subject's `row` of the trees' covariates x.

        Subjects who share a row go through the trees once, unless the trees also split on a regression
        score. Periods after the last time are left out.
        """
        timeline, blend = self.additive.timeline, self.blend
        latest = (times.stop if isinstance(times, Span) else times).max(initial=0)
        n_periods = timeline.period[timeline.starts <= latest].max(initial=timeline.period[0]) + 1
        if blend and len(scored := blend.scored):
            x, row = x.take(row, axis=0), np.arange(len(row))
            x[:, -len(scored) :] = as_scores(self.additive.by_period(parts[scored]))
        shape = len(parts), n_periods, len(x)
        forest = blend.trees.log_ratios(x, n_periods, workers) if blend else np.zeros(shape)
        relative = np.empty((len(parts), n_periods, len(row)))
        _blend_ratios(self._slopes, parts, forest, row.view(np.uintp), relative)
        if isinstance(times, Span):
            return conditional_risks(timeline, self.additive.baselines, relative, *times)
        return absolute_risks(timeline, self.additive.baselines, relative, times)

    @cached_property
    def _columns(self) -> np.ndarray:
        """The columns that the trees read, and then one more to hold the place of each score."""
        return np.pad(self.blend.columns, (0, len(self.blend.scored))) if self.blend else np.zeros(0, int)

    @cached_property
    def _slopes(self) -> np.ndarray:
        """A blended log ratio is linear in five numbers: 1, the regression's two parts, and the forest's log
        ratios for the period and overall. Trying each alone gives its slope: (causes, periods, 5)."""
        alone = np.eye(5)[None].repeat(len(self.additive.effects), axis=0)
        slopes = self.additive.by_period(alone[:, 1:3])
        if self.blend:
            slopes += self.blend.shift(alone[:, [3] * slopes.shape[1] + [4]], slopes)
        slopes[..., 1:] -= slopes[..., :1]
        return np.ascontiguousarray(slopes)


@kernel
def _blend_ratios(
    slopes: np.ndarray, parts: np.ndarray, forest: np.ndarray, row: np.ndarray, relative: np.ndarray
) -> None:
    """Fill `relative` (causes, periods, subjects) with the blended hazard ratios, in one pass."""
    overall = forest.shape[1] - 1
    for k in range(relative.shape[0]):
        for p in range(relative.shape[1]):
            one, constant, varying = slopes[k, p, 0], slopes[k, p, 1], slopes[k, p, 2]
            own, whole = slopes[k, p, 3], slopes[k, p, 4]
            for i in range(len(row)):
                relative[k, p, i] = own * forest[k, p, row[i]] + whole * forest[k, overall, row[i]]
            for i in range(len(row)):
                total = one + constant * parts[k, 0, i] + varying * parts[k, 1, i] + relative[k, p, i]
                total = total if total < MAX_LOG_RATIO else MAX_LOG_RATIO
                relative[k, p, i] = exp_minus(total if total > -MAX_LOG_RATIO else -MAX_LOG_RATIO, 0.0)
