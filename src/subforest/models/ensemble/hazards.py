"""The fitted ensemble: how its components make a patient's hazards, and so their risks and errors.

The regression comes first. A forest or boosted trees draw it toward themselves. The ridge regression of a
wide table and any patterns over time are then added. Most cohorts need only some of these.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from subforest.core.compilation import kernel
from subforest.core.threads import SERIAL, Workers
from subforest.explain.walk import Walk
from subforest.models.additive.model import Additive
from subforest.models.additive.ridge import Ridge
from subforest.models.base.conditional import Span
from subforest.models.ensemble.blend import Blend
from subforest.models.ensemble.boosted import BoostedTrees
from subforest.models.ensemble.further_errors import FurtherErrors
from subforest.models.ensemble.time_patterns import PARTS, Pattern
from subforest.stats.exp_log import exp_minus
from subforest.stats.piecewise.risks import absolute_risks, conditional_risks
from subforest.stats.piecewise.timeline import MAX_LOG_RATIO


class _Inputs(NamedTuple):
    parts: np.ndarray  # the regression's (causes, 2, subjects)
    ridge: np.ndarray  # its log ratios (causes, subjects)
    x: np.ndarray  # the columns that trees and patterns read
    row: np.ndarray  # each subject's in x, which several may share


@dataclass(frozen=True)
class Hazards:
    additive: Additive
    further: FurtherErrors
    ridge: Ridge | None = None
    blend: Blend | None = None
    boosted: BoostedTrees | None = None
    patterns: tuple[Pattern, ...] = ()

    def risks(self, x: np.ndarray, times: np.ndarray | Span) -> np.ndarray:
        """The risks (subjects, times, causes)."""
        return self._risks(self._inputs(x), times, SERIAL)

    def risks_along(self, walk: Walk, times: np.ndarray, workers: Workers) -> np.ndarray:
        """The risks (steps, times, causes)."""
        parts = self.additive.parts_along(walk)
        ridge = self.ridge.log_ratios_along(walk) if self.ridge else np.zeros(parts[:, 0].shape)
        return self._risks(_Inputs(parts, ridge, *walk.seen_in(self._columns)), times, workers)

    def errors(self, x: np.ndarray, span: Span, cause: int) -> np.ndarray:
        """Standard errors (subjects, times) of a cause's ln(-ln(risk))."""
        log_ratios, by_forest, of_patterns = self._by_interval(x)
        variance = self.further.misfit[:, None] + (self.ridge.variances(x) if self.ridge else 0)
        extra = [by_forest, of_patterns]
        extra.append(np.broadcast_to(np.sqrt(variance)[:, None], log_ratios.shape))
        # A gap of a kind that training lacked hides a value, and the risk depends on that.
        hidden = np.isnan(x) & ~np.isnan(self.further.stand_ins).all(axis=0)
        if (rows := hidden.any(axis=1)).any():
            tried = [self._by_interval(np.where(hidden, own, x)[rows])[0] for own in self.further.stand_ins]
            extra.append(np.zeros(log_ratios.shape))
            extra[-1][..., rows] = np.sqrt(np.mean((np.array(tried) - log_ratios[..., rows]) ** 2, axis=0))
        return self.additive.errors(x, log_ratios, span, cause, extra)

    def _by_interval(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log ratios (causes, intervals, subjects), the forest's moves, and the patterns' errors."""
        inputs, line = self._inputs(x), self.additive.timeline
        parts = self._with_boosted(inputs, SERIAL)
        log_ratios = np.log(self._by_period(inputs, parts, len(line.lateness), SERIAL))
        by_forest = (log_ratios - self.additive.by_period(parts) - inputs.ridge[:, None])[:, line.period]
        log_ratios, errors = log_ratios[:, line.period], np.zeros(by_forest.shape)
        for pattern in self.patterns:
            own, error = pattern.table[..., self._bands(pattern, inputs, parts)]
            log_ratios[pattern.cause] += own
            errors[pattern.cause] = np.hypot(errors[pattern.cause], error)
        return log_ratios, by_forest, errors

    def used_columns(self) -> np.ndarray:
        wide = np.flatnonzero(self.ridge.coef.any(axis=0) if self.ridge else False)
        return np.unique([*self.additive.columns, *self.additive.large[:, 0], *wide]).astype(np.int64)

    def details(self, names: list[str], causes: list[Any]) -> dict[str, tuple[pd.DataFrame, str]]:
        by_ridge = np.flatnonzero(self.ridge.coef.any(axis=1) if self.ridge else False).tolist()
        rows = [(k, "ridge regression", "all numbers") for k in by_ridge]
        rows += [(k, "boosted trees", "any") for k in (self.boosted.causes if self.boosted else [])]
        for own in self.patterns:
            covariate = "the model's own score" if own.column in PARTS else names[own.column]
            rows.append((own.cause, "pattern over time", covariate))
        named = sorted({(str(causes[k]), *rest) for k, *rest in rows})
        table = pd.DataFrame(named, columns=["cause", "component", "covariates"])
        caption = (
            "What the model uses beyond the regression's effects. Boosted trees replace a share of those. A "
            "pattern is a table of hazard ratios by time and one covariate, and may also correct their level."
        )
        further = {"further_components": (table, caption)} if rows else {}
        return self.additive.details(names, causes) | further

    def _inputs(self, x: np.ndarray) -> _Inputs:
        parts = self.additive.parts(x)
        ridge = self.ridge.log_ratios(x) if self.ridge else np.zeros(parts[:, 0].shape)
        return _Inputs(parts, ridge, x[:, self._columns], np.arange(len(x)))

    def _risks(self, inputs: _Inputs, times: np.ndarray | Span, workers: Workers) -> np.ndarray:
        """Periods after the last time are left out."""
        timeline, parts = self.additive.timeline, self._with_boosted(inputs, workers)
        latest = (times.stop if isinstance(times, Span) else times).max(initial=0)
        reached = max(int(np.sum(timeline.starts <= latest)), 1)
        relative = self._by_period(inputs, parts, timeline.period[reached - 1] + 1, workers)
        if self.patterns:  # then each interval is a period of its own
            relative = relative[:, timeline.period[:reached]]
            timeline = timeline._replace(period=np.arange(len(timeline.period)))
        for pattern in self.patterns:
            relative[pattern.cause] *= np.exp(pattern.table[0, :reached])[
                :, self._bands(pattern, inputs, parts)
            ]
        if isinstance(times, Span):
            return conditional_risks(timeline, self.additive.baselines, relative, *times)
        return absolute_risks(timeline, self.additive.baselines, relative, times)

    def _with_boosted(self, inputs: _Inputs, workers: Workers) -> np.ndarray:
        """The parts (causes, 2, subjects) that the regression and the boosted trees make together."""
        if not (boosted := self.boosted):
            return inputs.parts
        added = boosted.parts(self._own(inputs, boosted.columns), workers)
        return boosted.kept * inputs.parts + added[..., inputs.row]

    def _by_period(self, inputs: _Inputs, parts: np.ndarray, n_periods: int, workers: Workers) -> np.ndarray:
        """The hazard ratios (causes, periods, subjects) without patterns.

        Subjects who share a row of x go through the forest once, unless it also splits on a score.
        """
        forest, row = np.zeros((len(parts), n_periods, len(inputs.x))), inputs.row
        if blend := self.blend:
            x = self._own(inputs, blend.columns)
            if len(blend.scored):
                x = blend.inputs(x.take(row, axis=0), self.additive.by_period(inputs.parts))
                row = np.arange(len(row))
            forest = blend.trees.log_ratios(x, n_periods, workers)
        relative = np.empty((len(parts), n_periods, len(row)))
        _blend_ratios(self._slopes, parts, inputs.ridge, forest, row.view(np.uintp), relative)
        return relative

    def _bands(self, pattern: Pattern, inputs: _Inputs, parts: np.ndarray) -> np.ndarray:
        if pattern.column in PARTS:
            return pattern.bands(parts[pattern.cause, pattern.column])
        return pattern.bands(self._own(inputs, pattern.column))[inputs.row]

    def _own(self, inputs: _Inputs, columns: np.ndarray | int) -> np.ndarray:
        return inputs.x[:, np.searchsorted(self._columns, columns)]

    @cached_property
    def _columns(self) -> np.ndarray:
        """Those that trees or patterns read, ascending."""
        own = [column for trees in (self.blend, self.boosted) if trees for column in trees.columns]
        return np.setdiff1d(own + [pattern.column for pattern in self.patterns], PARTS).astype(np.int64)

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

    def state(self) -> dict[str, Any]:
        return {
            "additive": self.additive.state(),
            "blend": self.blend and self.blend.state(),
            "boosted": self.boosted and self.boosted.state(),
            "ridge": self.ridge and self.ridge._asdict(),
            "patterns": {str(number): own._asdict() for number, own in enumerate(self.patterns)},
            "further": self.further._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], levels: np.ndarray, n_causes: int) -> Self:
        additive = Additive.from_state(state["additive"], len(levels), n_causes)
        blend, boosted, ridge = map(state.get, ("blend", "boosted", "ridge"))
        patterns = state.get("patterns", {}).values()
        return cls(
            additive,
            FurtherErrors.from_state(state.get("further"), n_causes, len(levels)),
            ridge and Ridge.from_state(ridge, (n_causes, len(levels))),
            blend and Blend.from_state(blend, levels, (n_causes, len(additive.timeline.lateness))),
            boosted and BoostedTrees.from_state(boosted, levels, n_causes),
            tuple(Pattern.from_state(own, len(levels), additive.baselines.shape) for own in patterns),
        )


@kernel
def _blend_ratios(
    slopes: np.ndarray,
    parts: np.ndarray,
    ridge: np.ndarray,
    forest: np.ndarray,
    row: np.ndarray,
    relative: np.ndarray,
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
                total += ridge[k, i]
                total = total if total < MAX_LOG_RATIO else MAX_LOG_RATIO
                relative[k, p, i] = exp_minus(total if total > -MAX_LOG_RATIO else -MAX_LOG_RATIO, 0.0)
