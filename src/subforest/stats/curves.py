"""Censoring and Aalen-Johansen curves, from a table of counts by time and status.

Status is 0 for censored, 1 for the event of interest and 2 for a competing event. Events come before
censorings at the same time. The `fill_` steps read the table flat, as cell = 3 x time index + status, so
that the forest's kernels can call them too.
"""

from typing import Any

import numpy as np

from subforest.core.compilation import kernel, step


def tabulate(time: np.ndarray, status: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times, the counts (times, 3) by status, and each subject's index into the times."""
    times, index = np.unique(time, return_inverse=True)
    return times, count_table(index, status, len(times)), index


def count_table(
    index: np.ndarray, status: np.ndarray, n_times: int, weight: np.ndarray | None = None
) -> np.ndarray:
    """Counts (n_times, 3) by time index and status."""
    cells = 3 * index.astype(np.intp, copy=False) + status.astype(np.intp, copy=False)
    return np.bincount(cells, weight, 3 * n_times).reshape(n_times, 3).astype(np.float64, copy=False)


def censoring_survival(counts: np.ndarray, life_table: bool = False) -> np.ndarray:
    """G before the first time (1) and after each time: shape (times + 1,). See `fill_censoring`."""
    curve = np.empty(len(counts) + 1)
    _censoring(np.array(counts, np.float64, order="C").ravel(), life_table, curve)
    return curve


def aalen_johansen(counts: np.ndarray) -> np.ndarray:
    """Risk of the event of interest and of the competing one after each time: shape (times, 2)."""
    risks = np.empty((len(counts), 2))
    _aalen_johansen(np.array(counts, np.float64, order="C").ravel(), risks.ravel())
    return np.minimum(risks, 1)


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


@step
def fill_aalen_johansen(counts: Any, n_times: int, total: float, risks: Any) -> None:
    """F_j(t) = sum over u <= t of S(u-) d_j(u) / Y(u), flat once nobody is at risk."""
    survival, at_risk, interest, competing = 1.0, total, 0.0, 0.0
    for t in range(n_times):
        share = 1.0 / (at_risk + 1e-300)
        first, second = share * counts[3 * t + 1], share * counts[3 * t + 2]
        interest += survival * first
        competing += survival * second
        survival *= 1.0 - (first + second)
        risks[2 * t], risks[2 * t + 1] = interest, competing
        at_risk -= counts[3 * t] + counts[3 * t + 1] + counts[3 * t + 2]


@kernel
def _censoring(counts: np.ndarray, life_table: bool, curve: np.ndarray) -> None:
    fill_censoring(counts, len(counts) // 3, counts.sum(), life_table, curve)


@kernel
def _aalen_johansen(counts: np.ndarray, risks: np.ndarray) -> None:
    fill_aalen_johansen(counts, len(counts) // 3, counts.sum(), risks)
