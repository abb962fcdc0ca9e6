"""The pooled forest's risks: the cohort's Aalen-Johansen curve, with each subject's own hazard ratios."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.periods import Periods
from subforest.models.trees.kernels.layout import scratch
from subforest.models.trees.kernels.vectors import LANES, advance, doubles, load, maximum, pointers, store


class _Curves(NamedTuple):
    n_subjects: int
    n_causes: int
    ratios: Any  # (groups, causes, subjects), and room for a vector
    group: Any  # this and `hazard` are the periods'
    hazard: Any
    max_total: Any  # (times,): no subject's hazards add up to more
    passed: Any  # (asked,): how many of the periods' times have passed by each one that is asked for
    order: Any  # sorts them
    cumulative: Any  # a vector of risks for each cause
    risks: Any  # (subjects, asked, causes)


def risks_under(periods: Periods, ratios: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Risks (subjects, times, causes) under hazard ratios (groups, causes, subjects) to the cohort."""
    _, n_causes, n_subjects = ratios.shape
    max_total = np.vecdot(periods.hazard, ratios.max(axis=2, initial=0).take(periods.group, axis=0))
    steps = periods.group, np.ascontiguousarray(periods.hazard), max_total
    passed, padded = np.searchsorted(periods.grid, times, side="right"), np.append(ratios, np.ones(LANES))
    cumulative, risks = scratch(n_causes * LANES, np.float64), np.empty((n_subjects, len(passed), n_causes))
    _product_limit(_Curves(n_subjects, n_causes, padded, *steps, passed, passed.argsort(), cumulative, risks))
    return risks


@kernel
def _product_limit(curves_: _Curves) -> None:
    """Fill `risks`, taking as many subjects through time together as one vector holds."""
    curves, n_asked = pointers(curves_), len(curves_.passed)
    for first in range(0, curves.n_subjects, LANES):
        survival, time = doubles(1), 0
        for cause in range(curves.n_causes):
            store(curves.cumulative, cause, doubles(0))
        for position in range(n_asked):
            asked = curves.order[position]
            while time < curves.passed[asked]:
                survival, time = _advance(curves, time, first, survival), time + 1
            for i in range(min(curves.n_subjects - first, LANES)):
                risks = advance(curves.risks, ((first + i) * n_asked + asked) * curves.n_causes)
                for cause in range(curves.n_causes):
                    risks[cause] = min(curves.cumulative[cause * LANES + i], 1.0)


@step
def _advance(curves: Any, time: int, first: int, survival: Any) -> Any:
    """Add one time's events to the risks, and return the new survival. Hazards past 1 are scaled down."""
    hazard, before = advance(curves.hazard, time * curves.n_causes), maximum(survival, doubles(0))
    ratios = advance(curves.ratios, curves.group[time] * curves.n_causes * curves.n_subjects + first)
    if curves.max_total[time] > 0.99:  # it may have been rounded down
        total = doubles(0)
        for cause in range(curves.n_causes):
            total += load(advance(ratios, cause * curves.n_subjects), 0) * hazard[cause]
        before = before / maximum(total, doubles(1))
    for cause in range(curves.n_causes):
        if hazard[cause] > 0:
            events = load(advance(ratios, cause * curves.n_subjects), 0) * hazard[cause] * before
            store(curves.cumulative, cause, load(curves.cumulative, cause) + events)
            survival -= events
    return survival
