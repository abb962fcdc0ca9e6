"""The pooled forest's risks: the cohort's Aalen-Johansen curve, with each subject's own hazard ratios."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.layout import scratch
from subforest.models.forest.kernels.vectors import advance, pointers
from subforest.models.forest.periods import Periods

_SIDE_BY_SIDE = 272  # subjects, whose curves then stay in the nearest cache


class _Curves(NamedTuple):
    n_subjects: int
    n_causes: int
    ratios: Any  # (groups, causes, subjects)
    highest: Any  # (groups, causes): of those
    group: Any  # this and `hazard` are the periods'
    hazard: Any
    passed: Any  # (asked,): how many of the periods' times have passed by each one that is asked for
    order: Any  # sorts them
    state: Any  # (2 + causes, _SIDE_BY_SIDE): the chance to be event-free now and a step ago, and the risks
    risks: Any  # (subjects, asked, causes)


def risks_under(periods: Periods, ratios: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Risks (subjects, times, causes) under hazard ratios (groups, causes, subjects) to the cohort."""
    ratios, passed = np.ascontiguousarray(ratios), np.searchsorted(periods.grid, times, side="right")
    _, n_causes, n_subjects = ratios.shape
    risks = np.empty((n_subjects, len(passed), n_causes))
    state, highest = scratch((2 + n_causes) * _SIDE_BY_SIDE, np.float64), ratios.max(axis=2, initial=0)
    line = periods.group, np.ascontiguousarray(periods.hazard)
    _product_limit(
        _Curves(n_subjects, n_causes, ratios, highest, *line, passed, passed.argsort(), state, risks)
    )
    return risks


@kernel
def _product_limit(curves_: _Curves) -> None:
    curves, n_asked = pointers(curves_), len(curves_.passed)
    for first in range(0, curves.n_subjects, _SIDE_BY_SIDE):
        size, time = min(curves.n_subjects - first, _SIDE_BY_SIDE), 0
        for i in range((2 + curves.n_causes) * _SIDE_BY_SIDE):
            curves.state[i] = i < _SIDE_BY_SIDE
        for position in range(n_asked):
            asked = curves.order[position]
            while time < curves.passed[asked]:
                _advance(curves, time, first, size)
                time += 1
            for cause in range(curves.n_causes):
                risks = advance(curves.risks, (first * n_asked + asked) * curves.n_causes + cause)
                for i in range(size):
                    risks[i * n_asked * curves.n_causes] = min(
                        curves.state[(2 + cause) * _SIDE_BY_SIDE + i], 1.0
                    )


@step
def _advance(curves: Any, time: int, first: int, size: int) -> None:
    """One time's step. A subject's hazards that add up past 1 are scaled down to it."""
    hazard, row = advance(curves.hazard, time * curves.n_causes), curves.group[time] * curves.n_causes
    ratios = advance(curves.ratios, row * curves.n_subjects + first)
    free, before, most = curves.state, advance(curves.state, _SIDE_BY_SIDE), 0.0
    for cause in range(curves.n_causes):
        most += hazard[cause] * curves.highest[row + cause]
    for i in range(size):
        before[i] = free[i] if free[i] > 0.0 else 0.0
    for i in range(size if most > 1 else 0):
        total = 0.0
        for cause in range(curves.n_causes):
            total += hazard[cause] * ratios[cause * curves.n_subjects + i]
        before[i] /= max(total, 1.0)
    for cause in range(curves.n_causes):
        rate, own = hazard[cause], advance(ratios, cause * curves.n_subjects)
        risks = advance(curves.state, (2 + cause) * _SIDE_BY_SIDE)
        for i in range(size if rate > 0 else 0):
            events = rate * own[i] * before[i]
            risks[i] += events
            free[i] -= events
