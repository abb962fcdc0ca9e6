"""Gray's test that groups have the same cumulative incidence (Ann Stat 1988;16:1141), as in R's cmprsk.

In group k at a time t, Y_k are at risk, S_k is the chance of no event so far and F_k the incidence. Then
h_k = Y_k / S_k(t-) is the group's size allowing for censoring, and h_k (1 - F_k(t-)) its risk set on the
subdistribution scale. A group's score is its events less its share of all events by those risk sets.
"""

from typing import NamedTuple

import numpy as np
import scipy

from subforest.stats.curves import aalen_johansen, count_table
from subforest.stats.estimate import ratio
from subforest.stats.followup import at_risk


class Test(NamedTuple):
    statistic: float
    df: int
    p: float


class _Group(NamedTuple):
    """One group at each time of an event of interest in any group, and at its own competing events."""

    events: np.ndarray
    size: np.ndarray  # h
    risk_set: np.ndarray
    free_before: np.ndarray
    free: np.ndarray
    passed: np.ndarray  # for each competing event's time, how many of those times it has reached
    competing_weight: np.ndarray


def gray_test(index: np.ndarray, status: np.ndarray, members: list[np.ndarray]) -> Test:
    """`index` ranks the subjects' times; status is 0, 1 or 2; `members` are each group's positions.

    A group in which nobody is at risk at any event adds no degree of freedom. With none left, p is NaN.
    """
    shared = np.unique(index[status == 1])
    groups = [_describe(index[rows], status[rows], shared) for rows in members]
    events, sizes, risk_sets = (np.array([group[i] for group in groups]) for i in range(3))
    total, size = events.sum(axis=0), sizes.sum(axis=0)
    scores = (events - total * ratio(risk_sets, risk_sets.sum(axis=0))).sum(axis=1)

    step = total / size  # of the common incidence, if the groups are alike
    left = np.append(1.0, 1 - np.cumsum(step))
    hazard, covariance = step / left[:-1], np.zeros((len(groups), len(groups)))
    for k, group in enumerate(groups):
        # What an event in group k does to every score: at once, and through the risk sets still to come.
        at_once = sizes * ((np.arange(len(groups)) == k)[:, None] - group.size / size)
        to_come = np.zeros((len(groups), len(shared) + 1))
        to_come[:, :-1] = np.cumsum((at_once * hazard)[:, ::-1], axis=1)[:, ::-1]
        effect = at_once + (1 - ratio(left[1:], group.free)) * to_come[:, 1:]
        with np.errstate(all="ignore"):
            ties = np.where(
                (total > 1) & (group.size > 0), 1 - (total - 1) / (size * group.free_before - 1), 1
            )
        covariance += (effect * (ties * ratio(step, group.size))) @ effect.T
        effect = left[group.passed] * to_come[:, group.passed]
        covariance += (effect * group.competing_weight) @ effect.T

    spread, directions = np.linalg.eigh(covariance)
    kept = spread > 1e-10 * max(spread.max(), 1e-10)
    statistic = float(np.sum((scores @ directions[:, kept]) ** 2 / spread[kept])) if kept.any() else np.nan
    return Test(statistic, int(kept.sum()), float(scipy.special.chdtrc(kept.sum(), statistic)))


def _describe(index: np.ndarray, status: np.ndarray, shared: np.ndarray) -> _Group:
    times, own = np.unique(index, return_inverse=True)
    counts = count_table(own, status, len(times))
    risks, remaining = np.vstack([[0, 0], aalen_johansen(counts)]), np.append(at_risk(counts), 0)
    free = np.append(1.0, np.cumprod(1 - counts[:, 1:].sum(axis=1) / remaining[:-1]))
    before, after = np.searchsorted(times, shared), np.searchsorted(times, shared, side="right")
    size = ratio(remaining[before], free[before])

    rows = np.flatnonzero((counts[:, 2] > 0) & (free[1:] > 0))
    competing, exposed = counts[rows, 2], remaining[rows]
    weight = (
        (1 - ratio(competing - 1, exposed - 1)) * competing * (free[rows] / free[rows + 1] / exposed) ** 2
    )
    return _Group(
        events=np.append(counts[:, 1], 0)[before] * (after > before),
        size=size,
        risk_set=size * (1 - risks[before, 0]),
        free_before=free[before],
        free=free[after],
        passed=np.searchsorted(shared, times[rows], side="right"),
        competing_weight=weight,
    )
