"""The time to one cause, and the risk when two compete.

Each cause follows an accelerated failure time model: log T = (threshold - score) / shape.

That is, it strikes when its level, which rises in a straight line with log time, passes a subject's random
threshold. Gumbel thresholds give Weibull times, and logistic ones log-logistic times. Times are counted in
horizons, so the log time of the horizon is 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_BOTTOM = -16.0  # a level that one threshold in ten million lies under
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)


class Law(NamedTuple):
    """The distribution of the thresholds."""

    cumulative_hazard: Callable[[np.ndarray], np.ndarray]
    hazard: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray], np.ndarray]
    top: float  # a level that hardly any threshold lies over


def _exp(level: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(level, 300))


def _expit(level: np.ndarray) -> np.ndarray:
    return 1 / (1 + _exp(-level))


GUMBEL = Law(_exp, _exp, lambda share: np.log(-np.log1p(-share)), 2.8)
LOGISTIC = Law(
    lambda level: np.log1p(_exp(level)), _expit, lambda share: np.log(share / (1 - share)), -_BOTTOM
)


class Cause(NamedTuple):
    law: Law
    score: np.ndarray  # each subject's level at the horizon; -inf if the cause never strikes
    shape: np.ndarray | float

    def level(self, log_time: np.ndarray | float) -> np.ndarray:
        return self.score + self.shape * log_time

    def log_time_at(self, level: np.ndarray | float) -> np.ndarray:
        """The log time at which the cause reaches this level."""
        return (level - self.score) / self.shape

    def cumulative_hazard(self, log_time: np.ndarray | float) -> np.ndarray:
        return self.law.cumulative_hazard(self.level(log_time))

    def risk_alone(self, log_time: np.ndarray | float) -> np.ndarray:
        """The risk if there were no other cause."""
        return -np.expm1(-self.cumulative_hazard(log_time))


def incidence(event: Cause, other: Cause, log_time: np.ndarray | float) -> np.ndarray:
    """The risk that `event` strikes first, by a time: its hazard times survival from both, integrated.

    That has a closed form if the two hazards keep one ratio. Otherwise it is a Gauss-Legendre sum over the
    span in which both causes act, right to 1e-6.
    """
    if event.law is other.law is GUMBEL and np.all(event.shape == other.shape):
        either = -np.expm1(-event.cumulative_hazard(log_time) - other.cumulative_hazard(log_time))
        return _expit(event.score - other.score) * either
    stop = np.minimum(event.log_time_at(event.law.top), other.log_time_at(other.law.top)).clip(max=log_time)
    start = np.minimum(np.maximum(event.log_time_at(_BOTTOM), other.log_time_at(_BOTTOM)), stop)
    half, total = (stop - start) / 2, np.zeros(len(start))
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        at = start + half * (1 + node)
        free = np.exp(-event.cumulative_hazard(at) - other.cumulative_hazard(at))
        total += weight * event.law.hazard(event.level(at)) * free
    return np.minimum(event.risk_alone(start) + half * event.shape * total, 1)
