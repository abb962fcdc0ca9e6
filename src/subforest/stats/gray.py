"""Gray's test that groups have the same cumulative incidence (Ann Stat 1988;16:1141), as in R's cmprsk.

In group k at a time t, Y_k are at risk, S_k is the event-free survival and F_k the incidence. Then
h_k = Y_k / S_k(t-) is the group's size allowing for censoring, and h_k (1 - F_k(t-)) its risk set on the
subdistribution scale. A group's score is its events less its share of all events by those risk sets.

An event moves every score at once, and again through the risk sets that are still to come. So we pass through
time twice: first to add up all that comes, and then to add up the covariance.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from subforest.core.compilation import kernel, step
from subforest.core.outcome import Outcome

_CELLS = 2**17  # of the effects that are gathered before their squares are added up


class Test(NamedTuple):
    statistic: float
    df: int
    p: float


class _State(NamedTuple):
    """The running values of a pass through time. An array has an element for each group, unless it says."""

    at_risk: np.ndarray
    survival: np.ndarray  # S
    incidence: np.ndarray  # F
    scores: np.ndarray
    size: np.ndarray  # h
    pooled: np.ndarray  # one number: 1 less the incidence of all groups together
    to_come: np.ndarray  # (groups, groups): how one group's hazard now moves each score later
    counts: np.ndarray  # (3, groups): by status, at the present time

    @classmethod
    def start(cls, sizes: np.ndarray, to_come: np.ndarray) -> "_State":
        n = len(sizes)
        incidence, scores, size = np.zeros((3, n))
        return cls(
            sizes.astype(float), np.ones(n), incidence, scores, size, np.ones(1), to_come, np.zeros((3, n))
        )


def gray_test(outcome: Outcome, groups: np.ndarray) -> Test:
    """The outcome has two causes, and its subjects are in order of time; their `groups` are numbered from 0.

    A group in which nobody is at risk at any event adds no degree of freedom. With none left, p is NaN.
    """
    sizes = np.bincount(groups)
    covariance, first = np.zeros((len(sizes), len(sizes))), _State.start(sizes, np.zeros((len(sizes),) * 2))
    for _ in _effects(outcome, groups, first):
        pass
    for effects, weights in _effects(outcome, groups, _State.start(sizes, -first.to_come)):
        covariance += (effects.T * weights) @ effects
    return chi_square(first.scores, covariance)


def chi_square(scores: np.ndarray, covariance: np.ndarray) -> Test:
    """The test that the scores have a mean of 0, in the directions in which they vary."""
    spread, directions = np.linalg.eigh(covariance)
    kept = spread > 1e-10 * max(spread.max(), 1e-10)
    statistic = np.sum((scores @ directions[:, kept]) ** 2 / spread[kept]) if kept.any() else np.nan
    return Test(float(statistic), int(kept.sum()), float(scipy.special.chdtrc(kept.sum(), statistic)))


def _effects(outcome: Outcome, groups: np.ndarray, state: _State) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some times at once: what each possible event does to the scores, and the variance of its count."""
    starts = np.flatnonzero(np.diff(outcome.time, prepend=-np.inf, append=np.inf))
    n_groups = len(state.size)
    n_times = _CELLS // n_groups**2 + 1
    effects, weights = np.empty((2 * n_groups * n_times, n_groups)), np.empty(2 * n_groups * n_times)
    for first, last in pairwise([*range(0, len(starts) - 1, n_times), len(starts) - 1]):
        count = _advance(starts[first : last + 1], outcome.status, groups, state, effects, weights)
        yield effects[:count], weights[:count]


@step
def _add_events(state: Any, total: float, effects: Any, weights: Any, count: int) -> int:
    """Add the effects of a time with this `total` of events of interest, and return their new count."""
    size, n_groups, whole, exposed = state.size, len(state.size), 0.0, 0.0
    for k in range(n_groups):
        size[k] = state.at_risk[k] / state.survival[k] if state.survival[k] > 0 else 0.0
        whole, exposed = whole + size[k], exposed + size[k] * (1 - state.incidence[k])
    hazard = total / whole / state.pooled[0]
    state.pooled[0] -= total / whole
    for k in range(n_groups):
        if size[k] > 0:
            state.scores[k] += state.counts[1, k] - total * (size[k] * (1 - state.incidence[k]) / exposed)
            survival, share = _survival_after(state, k), size[k] / whole
            later = 1 - state.pooled[0] / survival if survival > 0 else 1.0
            for j in range(n_groups):
                at_once = size[j] * ((j == k) - share)
                state.to_come[k, j] -= at_once * hazard
                effects[count, j] = at_once + later * state.to_come[k, j]
            ties = 1 - (total - 1) / (whole * state.survival[k] - 1) if total > 1 else 1.0
            weights[count] = ties * total / whole / size[k]
            count += 1
    return count


@step
def _survival_after(state: Any, k: int) -> float:
    return state.survival[k] * (1 - (state.counts[1, k] + state.counts[2, k]) / state.at_risk[k])


@kernel
def _advance(
    starts: np.ndarray,
    status: np.ndarray,
    groups: np.ndarray,
    state: _State,
    effects: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Pass some times, whose subjects begin at the `starts`. Fill `effects`, and return their count."""
    counts, count = state.counts, 0
    for t in range(len(starts) - 1):
        total = 0.0
        for i in range(starts[t], starts[t + 1]):
            counts[status[i], groups[i]] += 1
            total += status[i] == 1
        if total > 0:
            count = _add_events(state, total, effects, weights, count)
        for i in range(starts[t], starts[t + 1]):  # a group's first subject clears its counts
            k = groups[i]
            leaving = counts[0, k] + counts[1, k] + counts[2, k]
            if leaving > 0:
                at_risk, competing, survival = state.at_risk[k], counts[2, k], _survival_after(state, k)
                if competing > 0 and survival > 0:
                    for j in range(len(state.size)):
                        effects[count, j] = state.pooled[0] * state.to_come[k, j]
                    ties = 1 - (competing - 1) / (at_risk - 1)
                    weights[count] = ties * competing * (state.survival[k] / survival / at_risk) ** 2
                    count += 1
                state.incidence[k] += state.survival[k] * counts[1, k] / at_risk
                state.survival[k], state.at_risk[k] = survival, at_risk - leaving
                counts[0, k] = counts[1, k] = counts[2, k] = 0.0
    return count
