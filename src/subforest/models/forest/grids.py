"""The time grids of a forest: a fine one that leaves count on, and a coarse one that splits are scored on."""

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
    group, middle = group_times(index, status, len(grid), GROUPED_TIMES)
    left_early = (status == 0) & (index < middle[group[index]])
    return grid[middle], np.maximum(group[index] - left_early, 0)


def group_times(
    index: np.ndarray, status: np.ndarray, n_times: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each grid time's group, of at most `size` in order, and the index of each group's median time.

    Groups hold equal parts of the incidence and of the events of interest together, so that neither a thin
    late risk set nor a rare event is lumped.
    """
    if n_times <= size:
        return np.arange(n_times), np.arange(n_times)
    counts = count_table(index, status, n_times)
    incidence, events = aalen_johansen(counts).sum(axis=1), np.cumsum(counts[:, 1])
    done = np.r_[0, incidence / max(incidence[-1], 1e-300) + events / max(events[-1], 1)] / 2
    starts = np.diff(np.minimum(size * done[:-1], size - 1).astype(np.intp), prepend=-1) > 0
    edges = np.r_[np.flatnonzero(starts), n_times]
    middle = np.searchsorted(done[1:], (done[edges[:-1]] + done[edges[1:]]) / 2)
    return np.cumsum(starts) - 1, np.maximum(middle, edges[:-1])
