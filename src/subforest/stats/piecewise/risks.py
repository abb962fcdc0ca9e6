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
