"""Rescales baseline hazards so that the cohort's mean predicted risk is its Aalen-Johansen curve.

A fitted baseline gives the right number of events among those who were at risk. If the model misses some of
what keeps subjects at risk, its mean risk is still biased. The curve is not, unless censoring is informative.
"""

import numpy as np

from subforest.core.outcome import CENSORED
from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.risks import absolute_risks
from subforest.stats.piecewise.timeline import Exposure, hazard_ratios
from subforest.stats.risk_table import RiskTable

_DEPENDENT = 7.0  # the chi-square from which censoring is taken to depend on a cause's score
_ENOUGH = 30  # patients at risk at an interval's end. With fewer, the curve is too noisy to follow
_STEPS, _CHUNK = 3, 4096  # rounds of rescaling, and subjects who are predicted at once


def matched_baselines(exposure: Exposure, baselines: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """The new baselines (causes, intervals), given the cohort's `log_ratios` (causes, periods, subjects)."""
    timeline, table, n = exposure.timeline, exposure.table, log_ratios.shape[-1]
    if max(_log_rank(score, table) for score in log_ratios.mean(axis=1)) > _DEPENDENT:
        return baselines
    ends, index = np.unique(timeline.ends, return_inverse=True)
    wanted = _discrete_hazards(read_steps(table.times, table.aalen_johansen(), ends))
    factors = np.ones(baselines.shape)
    followed = table.at_risk_at(ends)[:, None] >= _ENOUGH
    chunks = [hazard_ratios(log_ratios[..., start : start + _CHUNK]) for start in range(0, n, _CHUNK)]
    for _ in range(_STEPS):
        risks = (absolute_risks(timeline, baselines * factors, own, ends) for own in chunks)
        fitted = _discrete_hazards(np.divide(sum(own.sum(axis=0) for own in risks), n))
        factors = (factors * ratio(wanted, followed * fitted, 1.0)[index].T).clip(0.5, 2)
    return baselines * factors


def _discrete_hazards(risks: np.ndarray) -> np.ndarray:
    """The discrete hazard of each cause in each interval, from the risks (intervals, causes) by its end."""
    before = np.concatenate([np.zeros((1, risks.shape[1])), risks[:-1]])
    return (risks - before) / np.maximum(1 - before.sum(axis=1, keepdims=True), 1e-9)


def _log_rank(score: np.ndarray, table: RiskTable) -> float:
    """The chi-square for a trend of censoring in the score. Events leave before censorings at one time."""
    censored, score, rows = table.outcome.status == CENSORED, score - score.mean(), table.censored > 0
    exposed, first, second = (
        (table.sum_at_risk(values) - table.sum_leaving(values * ~censored))[rows]
        for values in (np.ones(len(score)), score, score**2)
    )
    leaving, mean = table.censored[rows], first / exposed
    variance = leaving * (1 - leaving / exposed) @ (second / exposed - mean**2)
    return (score @ censored - leaving @ mean) ** 2 / (variance + 1e-9)
