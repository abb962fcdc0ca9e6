"""The groups within which Fine and Gray's weights take censoring, and entry, to be the same for all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.core.cohort_design import joined
from subforest.core.outcome import CENSORED, Outcome
from subforest.stats.censoring_groups import censoring_groups
from subforest.stats.risk_table import RiskTable

_MOST_GROUPS = 32  # past which no more are split by their times of entry


class WeightGroups(NamedTuple):
    group: np.ndarray  # of each row
    by_censoring: list[int]  # the columns on which censoring depends
    by_entry: list[int]


def weight_groups(x: np.ndarray, outcome: Outcome, forced: bool) -> WeightGroups:
    """A patient whose follow-up is cut into rows is censored at most once, and grouped as they entered."""
    whole, first, holder = joined(outcome)
    x, until = x if whole is outcome else x[first], whole.time[whole.status != CENSORED].max()
    group, by_censoring = censoring_groups(RiskTable.of(whole), x, until, forced)
    by_entry: list[int] = []
    for rows in [np.flatnonzero(group == each) for each in range(group.max() + 1) if whole.entry is not None]:
        if group.max() < _MOST_GROUPS - 1:
            part, columns = _entry_groups(x[rows], whole.take(rows))
            group[rows[part > 0]] = group.max() + part[part > 0]
            by_entry += [column for column in columns if column not in by_entry]
    return WeightGroups(group[holder], by_censoring, by_entry)


def _entry_groups(x: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, list[int]]:
    """With time running backwards, an entry is a censoring. Entries before any event change no weight."""
    end, first_event = 2 * outcome.time.max(), outcome.time[outcome.status != CENSORED].min(initial=np.inf)
    backwards = replace(
        outcome, time=end - outcome.entries, entry=end - outcome.time, status=0 * outcome.status
    )
    return censoring_groups(RiskTable.of(backwards), x, end - first_event)
