"""Absolute risks when each cause's hazard is constant within intervals, and how sure they are.

`hazards` is (causes, intervals, subjects): the cumulative hazard within each interval. Whoever enters an
interval has an event in it with the chance 1 - exp(-sum of the hazards), which the causes share by hazard.
"""

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.estimate import Z95, ratio
from subforest.stats.timeline import Timeline

CERTAIN = 1 - 1e-13  # the chance of being event-free at first, so that rounding takes no sum past 1


def absolute_risks(
    timeline: Timeline, baselines: np.ndarray, relative: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """(subjects, times, causes), of baselines (causes, intervals) and ratios (causes, periods, subjects)."""
    order, interval = np.argsort(times), timeline.locate(times)
    risks = np.empty((relative.shape[2], len(times), len(baselines)))
    arrays = np.ascontiguousarray(baselines.T), np.ascontiguousarray(relative.T), timeline.period
    _integrate(*arrays, order, interval, timeline.elapsed(times, interval), np.empty(len(baselines)), risks)
    return risks


@kernel
def _integrate(
    baselines: np.ndarray,
    relative: np.ndarray,
    period: np.ndarray,
    order: np.ndarray,
    interval: np.ndarray,
    share: np.ndarray,
    so_far: np.ndarray,
    risks: np.ndarray,
) -> None:
    for i in range(len(risks)):
        free, g = CERTAIN, 0
        so_far[:] = 0.0
        for column in order:
            while True:
                either = 1e-300
                for k in range(len(so_far)):
                    either += baselines[g, k] * relative[i, period[g], k]
                reached = g == interval[column]
                ending = free * -np.expm1(-either * (share[column] if reached else 1.0))
                for k in range(len(so_far)):
                    risks[i, column, k] = so_far[k] + ending * (
                        baselines[g, k] * relative[i, period[g], k] / either
                    )
                    so_far[k] = so_far[k] if reached else risks[i, column, k]
                if reached:
                    break
                free, g = free - ending, g + 1


def sensitivity(hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first cause's risk by the end, and its derivative by the logarithm of each of the hazards."""
    either = hazards.sum(axis=0) + 1e-300
    staying, share = np.exp(-np.cumsum(either, axis=0)), hazards[0] / either
    gains = share * -np.expm1(-either)
    gains[1:] *= staying[:-1]
    reached = np.cumsum(gains, axis=0)
    slopes = hazards * (share * staying - gains / either - (reached[-1] - reached))
    slopes[0] += gains
    return reached[-1], slopes


def log_log_error(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The standard error of ln(-ln(risk)), from that of the risk."""
    return ratio(error, -risk * np.log(risk.clip(1e-300, 1))).clip(0)


def log_log_limits(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """95% limits (..., 2) of risks, from the standard error of ln(-ln(risk))."""
    reach = np.minimum(Z95 * error, 30)
    lower, upper = risk ** np.exp(reach), risk ** np.exp(-reach)
    return np.stack([np.minimum(lower, risk), np.maximum(upper, risk)], axis=-1)
