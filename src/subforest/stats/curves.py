"""Censoring and Aalen-Johansen curves, from the counts of a `RiskTable`.

Status is 0 for censored, 1 for the event of interest and higher for a competing cause; the censoring curve
takes two causes. Events come before censorings at the same time. `fill_censoring` reads the table flat, as
cell = 3 x time index + status, so that the forest's kernels can call it too.
"""

from typing import Any

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.stats.estimate import ratio


def censoring_survival(counts: np.ndarray, life_table: bool = False) -> np.ndarray:
    """G before the first time (1) and after each time: shape (times + 1,). See `fill_censoring`."""
    curve = np.empty(len(counts) + 1)
    _censoring(np.array(counts, np.float64, order="C").ravel(), life_table, curve)
    return curve


def aalen_johansen(counts: np.ndarray) -> np.ndarray:
    """Each cause's risk after each time, (times, causes), from counts (times, causes + 1)."""
    risks = np.zeros((len(counts) + 1, counts.shape[1] - 1))
    _aalen_johansen(np.array(counts, np.float64, order="C"), risks)
    return np.minimum(risks[1:], 1)


def given_event_free(risks: np.ndarray, otherwise: float) -> np.ndarray:
    """(F(stop) - F(start)) / S(start), from every cause's risk (subjects, start and then stops, causes).

    It is `otherwise` where nobody is free of events at the start.
    """
    free = 1 - risks[:, :1].sum(axis=2, keepdims=True)
    return ratio(risks[:, 1:] - risks[:, :1], free, otherwise).clip(0, 1)


def read_steps(times: np.ndarray, values: np.ndarray, at: Any, before: float = 0.0) -> np.ndarray:
    """The step function that takes `values` (along axis 0) from `times` on, read at the times `at`."""
    padded = np.concatenate([np.full((1, *values.shape[1:]), before), values])
    return padded[np.searchsorted(times, at, side="right")]


@step
def fill_censoring(counts: Any, n_times: int, total: float, life_table: bool, curve: Any) -> None:
    """G(t) = prod over u <= t of 1 - c(u) / r(u), with r(u) = #{T >= u} - events(u).

    The life table (discSurv's `estSurvCens`) also takes half of the next time's events out of r(u).
    """
    survival, remaining = 1.0, float(total)
    curve[0] = 1.0
    for t in range(n_times):
        censored = counts[3 * t]
        remaining -= counts[3 * t + 1] + counts[3 * t + 2]
        exposed = remaining
        if life_table and t + 1 < n_times:
            exposed -= 0.5 * (counts[3 * t + 4] + counts[3 * t + 5])
        survival *= 1.0 - censored / max(exposed, 1e-300)
        curve[t + 1] = survival
        remaining -= censored


@kernel
def _censoring(counts: np.ndarray, life_table: bool, curve: np.ndarray) -> None:
    fill_censoring(counts, len(counts) // 3, counts.sum(), life_table, curve)


@kernel
def _aalen_johansen(counts: np.ndarray, risks: np.ndarray) -> None:
    """F_j(t) = sum over u <= t of S(u-) d_j(u) / Y(u). `risks` (times + 1, causes) starts with zeros."""
    survival, at_risk = 1.0, counts.sum()
    for t in range(len(counts)):
        share, hazard, leaving = 1.0 / (at_risk + 1e-300), 0.0, counts[t, 0]
        for cause in range(risks.shape[1]):
            events = counts[t, 1 + cause]
            risks[t + 1, cause] = risks[t, cause] + survival * (share * events)
            hazard, leaving = hazard + share * events, leaving + events
        survival *= 1.0 - hazard
        at_risk -= leaving
