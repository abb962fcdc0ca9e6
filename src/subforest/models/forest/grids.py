"""The time grids that splits are scored on."""

import numpy as np

from subforest.core.limits import MAX_SPLIT_TIMES
from subforest.stats.curves import aalen_johansen, count_table, tabulate

EXACT_TIMES = 2048
GROUPED_TIMES = 512  # every prediction runs along the grid


def place_on_grid(time: np.ndarray, status: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fine grid, and each subject's index into it.

    Up to EXACT_TIMES event times nothing is lost, since a censoring can move back to the event time before
    it. Beyond that, times move to the middle of GROUPED_TIMES groups, which shifts a risk by about 0.001.
    """
    grid, counts, index = tabulate(time, status)
    if len(grid) <= MAX_SPLIT_TIMES:
        return grid, index
    kept = counts[:, 1] + counts[:, 2] > 0
    kept[0] = True
    grid, index = grid[kept], (np.cumsum(kept) - 1)[index]
    if len(grid) <= EXACT_TIMES:
        return grid, index
    group, middle = group_times(count_table(index, status, len(grid)), GROUPED_TIMES)
    return grid[middle], coarsened(index, status, group, middle)


def coarsened(index: np.ndarray, status: np.ndarray, group: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Each subject's group of `group_times`. Someone censored before its middle is not at risk in it."""
    left_early = (status == 0) & (index < middle[group[index]])
    return np.maximum(group[index] - left_early, 0)


def progress(counts: np.ndarray) -> np.ndarray:
    """How much has happened by each time, from 0 to 1.

    It is the mean of the share of the incidence and that of the events of interest, so that equal parts of
    it lump neither a thin late risk set nor a rare event.
    """
    incidence, events = aalen_johansen(counts).sum(axis=1), np.cumsum(counts[:, 1])
    return (incidence / max(incidence[-1], 1e-300) + events / max(events[-1], 1)) / 2


def group_times(counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each time's group, of at most `size` equal parts of `progress`, and the index of each one's median."""
    n_times = len(counts)
    if n_times <= size:
        return np.arange(n_times), np.arange(n_times)
    done = np.r_[0, progress(counts)]
    starts = np.diff(np.minimum(size * done[:-1], size - 1).astype(np.intp), prepend=-1) > 0
    edges = np.r_[np.flatnonzero(starts), n_times]
    middle = np.searchsorted(done[1:], (done[edges[:-1]] + done[edges[1:]]) / 2)
    return np.cumsum(starts) - 1, np.maximum(middle, edges[:-1])
