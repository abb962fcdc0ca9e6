"""The time grids that splits are scored on."""

import numpy as np

from subforest.core.limits import MAX_SPLIT_TIMES
from subforest.core.outcome import CENSORED, EVENT
from subforest.stats.risk_table import RiskTable

EXACT_TIMES = 2048
GROUPED_TIMES = 512  # every prediction runs along the grid


def on_fine_grid(table: RiskTable) -> RiskTable:
    """A table of two causes, with few enough times.

    Up to EXACT_TIMES event times nothing is lost, since a censoring can move back to the event time before
    it. Beyond that, times move to the middle of GROUPED_TIMES groups, which shifts a risk by about 0.001.
    """
    if len(table.times) <= MAX_SPLIT_TIMES:
        return table
    kept = table.all_events > 0
    kept[0] = True
    table = RiskTable(table.outcome, table.times[kept], (np.cumsum(kept) - 1)[table.row])
    return table if len(table.times) <= EXACT_TIMES else rounded_to_groups(table, GROUPED_TIMES)


def grouped(table: RiskTable, size: int) -> RiskTable:
    """The table with at most `size` groups of times, each at its median."""
    group, middle = _group_times(table, size)
    return RiskTable(table.outcome, table.times[middle], group[table.row])


def rounded_to_groups(table: RiskTable, size: int) -> RiskTable:
    """As `grouped`, but someone who is censored before a group's median is not at risk in that group."""
    group, middle = _group_times(table, size)
    left_early = (table.outcome.status == CENSORED) & (table.row < middle[group[table.row]])
    return RiskTable(table.outcome, table.times[middle], np.maximum(group[table.row] - left_early, 0))


def elapsed_share(table: RiskTable) -> np.ndarray:
    """How much has happened by each time, from 0 to 1.

    It is the mean of the share of the incidence and that of the events of interest, so that equal parts of
    it lump neither a thin late risk set nor a rare event.
    """
    incidence, events = table.aalen_johansen().sum(axis=1), np.cumsum(table.counts[:, EVENT])
    return (incidence / max(incidence[-1], 1e-300) + events / max(events[-1], 1)) / 2


def _group_times(table: RiskTable, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut `elapsed_share` into up to `size` equal parts: each time's group, and the groups' medians."""
    n_times = len(table.times)
    if n_times <= size:
        return np.arange(n_times), np.arange(n_times)
    elapsed = np.r_[0, elapsed_share(table)]
    starts = np.diff(np.minimum(size * elapsed[:-1], size - 1).astype(np.intp), prepend=-1) > 0
    edges = np.r_[np.flatnonzero(starts), n_times]
    middle = np.searchsorted(elapsed[1:], (elapsed[edges[:-1]] + elapsed[edges[1:]]) / 2)
    return np.cumsum(starts) - 1, np.maximum(middle, edges[:-1])
