"""Baselines under which the cohort's mean predicted risk is its Aalen-Johansen curve.

A fitted baseline gives the right number of events among those who really were at risk. If the model misses
part of who stays at risk, the mean risk is still off. That curve is not, unless censoring depends on risk.
"""

import numpy as np

from subforest.stats.curves import aalen_johansen, read_steps, tabulate
from subforest.stats.estimate import ratio, tail_sums
from subforest.stats.piecewise import absolute_risks
from subforest.stats.timeline import Timeline, hazard_ratios

_DEPENDENT = 7.0  # the chi-square from which censoring is taken to depend on a cause's score
_ENOUGH = 30  # patients at risk at an interval's end. With fewer, the model knows better than the curve
_STEPS, _CHUNK = 3, 4096


def matched_baselines(
    timeline: Timeline, baselines: np.ndarray, log_ratios: np.ndarray, time: np.ndarray, status: np.ndarray
) -> np.ndarray:
    """(causes, intervals), from the training cohort's `log_ratios` (causes, periods, subjects)."""
    times, counts, row = tabulate(time, status, n_causes=len(baselines))
    if max(_log_rank(score, row, status == 0) for score in log_ratios.mean(axis=1)) > _DEPENDENT:
        return baselines
    ends, index = np.unique(timeline.ends, return_inverse=True)
    wanted, factors = _chances(read_steps(times, aalen_johansen(counts), ends)), np.ones(baselines.shape)
    followed = np.sum(time >= ends[:, None], axis=1)[:, None] >= _ENOUGH
    chunks = [hazard_ratios(log_ratios[..., start : start + _CHUNK]) for start in range(0, len(time), _CHUNK)]
    for _ in range(_STEPS):
        total = sum(absolute_risks(timeline, baselines * factors, own, ends).sum(axis=0) for own in chunks)
        factors = (
            factors * ratio(wanted, followed * _chances(np.divide(total, len(time))), 1.0)[index].T
        ).clip(0.5, 2)
    return baselines * factors


def _chances(risks: np.ndarray) -> np.ndarray:
    """Of each cause, for whoever enters an interval, from the risks (intervals, causes) by its end."""
    before = np.concatenate([np.zeros((1, risks.shape[1])), risks[:-1]])
    return (risks - before) / np.maximum(1 - before.sum(axis=1, keepdims=True), 1e-9)


def _log_rank(score: np.ndarray, row: np.ndarray, censored: np.ndarray) -> float:
    """The chi-square for a trend of censoring in the score. Events leave before censorings at one time."""
    place, score = 2 * row + censored, score - score.mean()
    at_risk, first, second = (tail_sums(np.bincount(place, score**power)) for power in range(3))
    leaving, mean = np.bincount(place, censored), first / at_risk
    variance = leaving * (1 - leaving / at_risk) @ (second / at_risk - mean**2)
    return (score @ censored - leaving @ mean) ** 2 / (variance + 1e-9)
