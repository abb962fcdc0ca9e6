"""Absolute risks when each cause's hazard is constant within intervals, and their confidence limits.

`hazards` is (causes, intervals, subjects): the cumulative hazard within each interval. Whoever enters an
interval has an event in it with the chance 1 - exp(-sum of the hazards), which the causes share by hazard.
"""

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.estimate import Z95, ratio
from subforest.stats.exp_log import exp_minus
from subforest.stats.piecewise.timeline import Timeline

CERTAIN = 1 - 1e-13  # survival starts here and not at 1, so that rounding takes no sum of risks past 1


def absolute_risks(
    timeline: Timeline, baselines: np.ndarray, relative: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The risks (subjects, times, causes) under baselines (causes, intervals) and hazard ratios (causes,
    periods, subjects). The ratios of periods after the last time are not read."""
    (n_causes, _, size), interval = relative.shape, timeline.locate(times)
    state, risks = np.zeros((n_causes + 2, size)), np.empty((size, len(times), n_causes))
    state[-1] = CERTAIN
    arrays = np.ascontiguousarray(baselines), np.ascontiguousarray(relative), timeline.period
    _integrate(*arrays, times.argsort(), interval, timeline.elapsed(times, interval), state, risks)
    return risks


@kernel
def _integrate(
    baselines: np.ndarray,
    relative: np.ndarray,
    period: np.ndarray,
    order: np.ndarray,
    interval: np.ndarray,
    share: np.ndarray,
    state: np.ndarray,
    risks: np.ndarray,
) -> None:
    """Go through the intervals with all the subjects side by side, and fill `risks`.

    Each time lies in an `interval`, of which a `share` has passed by then, and `order` sorts the times.
    `state` has each cause's risk so far, then the events per unit of hazard in the interval at hand, and
    last the probability of being free of any event.
    """
    (n_causes, _, size), g, done = relative.shape, 0, 0
    while done < len(order):
        column, p = order[done], period[g]
        reached = g == interval[column]
        passed, spent = (share[column], 0.0) if reached else (1.0, 1.0)
        for k in range(n_causes):
            baseline = baselines[k, g]
            for i in range(size):
                state[n_causes, i] = (state[n_causes, i] if k else 1e-300) + baseline * relative[k, p, i]
        for i in range(size):
            ending = state[n_causes + 1, i] * -exp_minus(-state[n_causes, i] * passed, 1.0)
            state[n_causes, i] = ending / state[n_causes, i]
            state[n_causes + 1, i] -= spent * ending
        for k in range(n_causes):
            baseline = baselines[k, g]
            for i in range(size if reached else 0):
                risks[i, column, k] = state[k, i] + state[n_causes, i] * (baseline * relative[k, p, i])
            for i in range(0 if reached else size):
                state[k, i] += state[n_causes, i] * (baseline * relative[k, p, i])
        g, done = g + (not reached), done + reached


def conditional_risks(
    timeline: Timeline, baselines: np.ndarray, relative: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """As `absolute_risks`, for subjects who are free of events at their `start` (subjects,), by each `stop`
    (subjects, times). Nothing before the start is read, so survival up to it may be as small as it likes."""
    (n_causes, _, size), first, last = relative.shape, timeline.locate_starts(start), timeline.locate(stop)
    risks, shape = np.empty((size, stop.shape[1], n_causes)), (size, stop.shape[1])
    spans = (
        np.array(np.broadcast_to(each, shape[: each.ndim]), order="C")
        for each in (first, timeline.before(start, first), last, timeline.elapsed(stop, last))
    )
    arrays = np.ascontiguousarray(baselines), np.ascontiguousarray(relative), timeline.period
    _integrate_spans(*arrays, *spans, np.empty(n_causes), risks)
    return risks


@kernel
def _integrate_spans(
    baselines: np.ndarray,
    relative: np.ndarray,
    period: np.ndarray,
    first: np.ndarray,
    before: np.ndarray,
    last: np.ndarray,
    share: np.ndarray,
    so_far: np.ndarray,
    risks: np.ndarray,
) -> None:
    """A subject starts in the interval `first`, of which the share `before` has passed, and stops after a
    `share` of the interval `last`. While the stops rise, each goes on from the one before it."""
    for i in range(len(risks)):
        g, done, free = len(period), 0.0, 0.0
        for column in range(risks.shape[1]):
            if last[i, column] + share[i, column] < g + done or not column:
                g, done, free = first[i], before[i], CERTAIN
                for k in range(len(so_far)):
                    so_far[k] = 0
            while g <= last[i, column]:
                until, total = share[i, column] if g == last[i, column] else 1.0, 1e-300
                for k in range(len(so_far)):
                    total += baselines[k, g] * relative[k, period[g], i]
                ending = free * -exp_minus(-total * max(until - done, 0.0), 1.0)
                for k in range(len(so_far)):
                    so_far[k] += ending * (baselines[k, g] * relative[k, period[g], i] / total)
                free, done = free - ending, max(until, done)
                if g == last[i, column]:
                    break
                g, done = g + 1, 0.0
            for k in range(len(so_far)):
                risks[i, column, k] = so_far[k]


def risk_gradient(hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first cause's risk by the end, and its derivative by the logarithm of each of the hazards."""
    total = hazards.sum(axis=0) + 1e-300
    survival, share = np.exp(-np.cumsum(total, axis=0)), hazards[0] / total
    increments = share * -np.expm1(-total)
    increments[1:] *= survival[:-1]
    risk = np.cumsum(increments, axis=0)
    slopes = hazards * (share * survival - increments / total - (risk[-1] - risk))
    slopes[0] += increments
    return risk[-1], slopes


def log_log_error(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The standard error of ln(-ln(risk)), from that of the risk."""
    return ratio(error, -risk * np.log(risk.clip(1e-300, 1))).clip(0)


def log_log_limits(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """95% limits (..., 2) of risks, from the standard error of ln(-ln(risk))."""
    margin = np.minimum(Z95 * error, 30)
    lower, upper = risk ** np.exp(margin), risk ** np.exp(-margin)
    return np.stack([np.minimum(lower, risk), np.maximum(upper, risk)], axis=-1)
