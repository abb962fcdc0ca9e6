"""Sums over those at risk at each event time of each stratum, as a partial likelihood needs them.

The strata's event times are laid end to end, and each subject is at risk over one stretch of them. So every
sum is a running sum, which takes one pass over the subjects however many strata there are. For Fine and
Gray's regression, `staying.py` adds those who stay in the risk sets after a competing event.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from subforest.core.cohort_design import original_rows
from subforest.core.compilation import kernel
from subforest.core.outcome import COMPETING, EVENT, Outcome
from subforest.stats.estimate import by_cluster
from subforest.stats.regression.staying import Staying, staying_groups
from subforest.stats.risk_table import RiskTable

# The kernels keep three sums for each number of event times that a subject can have passed.
_OTHER, _EVENT, _ENTERING, _WIDTH = 0, 1, 2, 3


class RiskSets:
    """The likelihood has a factor for each event time, or, with Efron's ties, for each event.

    At each of the event `times`, in its stratum among the `strata`, there are events of the total weight
    `tied`. `passed` counts the event times up to and including each subject's own time. The `weights` are
    the outcome's divided by `unit`, so that the events weigh as much as the number of people who had them.
    A penalty and a model-based variance then mean the same on any scale of the weights.
    """

    def __init__(
        self,
        outcome: Outcome,
        efron: bool = False,
        strata: np.ndarray | None = None,
        censoring_groups: np.ndarray | None = None,
        start: Any = -np.inf,
    ) -> None:
        """The outcome has two causes, and an event. Efron's ties are for data without competing events.

        `strata` and `censoring_groups` have a code from 0 for each subject. The baseline will count no
        hazard up to the time `start`, which may differ by stratum.
        """
        self.is_event = outcome.status == EVENT
        self.events, self.unit = np.flatnonzero(self.is_event), 1.0
        self.needs_robust = outcome.needs_robust
        if outcome.weight is not None or outcome.patient is not None:
            self.unit = outcome.weights[self.events].sum() / len(np.unique(_people(outcome, self.events)))
            outcome = outcome if self.unit == 1 else replace(outcome, weight=outcome.weights / self.unit)
        self.outcome, self.weights, self.subject_strata = outcome, outcome.weight, strata
        self.event_weights = self.is_event if self.weights is None else self.is_event * self.weights

        table = RiskTable.of(outcome)
        self.times, self.strata, entered, self.passed = _places(table, self.events, strata)
        self.event_place = self.passed[self.events] - 1
        rows = np.bincount(self.event_place)
        self.tied = np.bincount(self.event_place, self.event_weights[self.events])
        self.same_stratum = np.append(False, self.strata[1:] == self.strata[:-1])  # as the time before
        self.counted = self.times > (start[self.strata] if np.ndim(start) else start)
        self.staying: list[Staying] = []
        if np.any(outcome.status == COMPETING):
            # Those who have passed all the event times of their stratum have no risk set to stay in.
            has_more = np.append(self.strata, -1)[self.passed] == (0 if strata is None else strata)
            following = np.where(has_more, self.passed, len(self.times))
            self.staying = staying_groups(
                table, censoring_groups, self.times, self.same_stratum, following, self.event_place
            )

        factors = rows if efron else np.ones(len(rows), np.intp)
        self._starts, self.factor_time = np.cumsum(factors) - factors, np.arange(len(factors)).repeat(factors)
        self.factor_events = (self.tied / factors).repeat(factors)
        # The share of the tied events that has left the risk set before each factor.
        gone = (np.arange(len(self.factor_time)) - self._starts.repeat(factors)) / rows.repeat(factors)
        factor_cells = (_WIDTH * (self.factor_time + 1)).astype(np.uint32)
        scratch = np.empty(_WIDTH * (len(rows) + 1))
        self._tables = *self._cells(entered), factor_cells, gone, scratch

    def _cells(self, entered: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """Where each subject leaves the running sums; who joins them midway, and where; and whether anyone
        is at risk both at an event time and at the one before. If nobody is, the sums start afresh."""
        cells, size = _WIDTH * self.passed + self.is_event, len(self.times) + 1
        carried, late = np.append(self.same_stratum, False), np.empty(0, np.intp)
        if entered is None:
            return cells.astype(np.uint32), late.astype(np.uint32), late.astype(np.uint32), carried
        present = entered < self.passed
        joining, leaving = (np.bincount(each, present, size) for each in (entered, self.passed))
        carried = np.cumsum(joining - leaving) > joining
        late = np.flatnonzero(present & carried[entered])
        places = cells * present, late, _WIDTH * entered[late] + _ENTERING
        return *(each.astype(np.uint32) for each in places), carried

    @cached_property
    def head_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """At each event time: how many people had the event, and as how many of equal weight they vary."""
        if self.weights is None and self.outcome.patient is None:
            return self.tied, np.empty(0)
        _, first, person = np.unique(_people(self.outcome, self.events), True, True)
        weight, place = np.bincount(person, self.event_weights[self.events]), self.event_place[first]
        heads, squares = (np.bincount(place, each, len(self.tied)) for each in (weight**0, weight**2))
        return heads, self.tied**2 / np.where(heads > 0, squares, self.tied**2)

    def over_subjects(self, values: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of values and each factor, the sum over those at risk of relative_j values_j."""
        sums = np.empty((len(values), len(self.factor_time)))
        _sum_subjects(values, relative, self._tables, sums)
        for group in self.staying:
            group.add_subjects(values, relative, sums)
        return sums

    def over_factors(self, values: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of values and each subject, the sum of relative_j values_t while they are at risk."""
        sums, values = np.empty((len(values), len(relative))), np.ascontiguousarray(values)
        _sum_factors(values, relative, self._tables, sums)
        for group in self.staying:
            group.add_times(values, relative, sums)
        return sums

    def by_time(self, values: np.ndarray) -> np.ndarray:
        """The sums over each event time's factors, along the last axis."""
        one_each = len(self.factor_time) == len(self.tied)
        return values if one_each else np.add.reduceat(values, self._starts, -1)

    def accumulated(self, by_time: np.ndarray) -> np.ndarray:
        """The running sum over the event times of each stratum."""
        if self.subject_strata is None:
            return np.cumsum(by_time)
        sums = by_time.copy()
        _accumulate(sums, self.same_stratum)
        return sums

    def by_cluster(self, parts: np.ndarray) -> np.ndarray:
        """The independent shares of an error, from the subjects' parts in it, which hold their weights."""
        return by_cluster(parts, replace(self.outcome, weight=None))


def _people(outcome: Outcome, rows: np.ndarray) -> np.ndarray:
    """A code for each of these rows, which rows share if they repeat each other."""
    return original_rows(outcome.take(rows)) if outcome.patient is not None else np.arange(len(rows))


def _places(table: RiskTable, events: np.ndarray, strata: np.ndarray | None) -> tuple[Any, Any, Any, Any]:
    """The event times and their strata, and how many of them come before each subject's entry and exit.

    The first count is None if everybody is at risk from the first event time on.
    """
    size, delayed = len(table.times), table.outcome.entry is not None
    if strata is None:
        eventful = np.bincount(table.row[events], None, size) > 0
        so_far, times = np.append(0, np.cumsum(eventful)), table.times[eventful]
        entered = so_far[table.first_row] if delayed else None
        return times, np.zeros(len(times), np.intp), entered, so_far[1:][table.row]
    offset = strata.astype(np.int64) * size
    keys = np.unique(offset[events] + table.row[events])
    entered = np.searchsorted(keys, offset + table.first_row if delayed else offset)
    return table.times[keys % size], keys // size, entered, np.searchsorted(keys, offset + table.row, "right")


@kernel
def _sum_subjects(values: np.ndarray, relative: np.ndarray, tables: Any, sums: np.ndarray) -> None:
    cells, late, entry_cells, carried, factor_cells, gone, scratch = tables
    for k in range(len(values)):
        for cell in range(len(scratch)):
            scratch[cell] = 0.0
        for j in range(len(cells)):
            scratch[cells[j]] += relative[j] * values[k, j]
        for i in range(len(late)):
            scratch[entry_cells[i]] += relative[late[i]] * values[k, late[i]]
        followed = 0.0
        for t in range(len(carried) - 1, 0, -1):
            change = scratch[_WIDTH * t + _OTHER] + scratch[_WIDTH * t + _EVENT]
            followed = followed + (change - scratch[_WIDTH * t + _ENTERING]) if carried[t] else change
            scratch[_WIDTH * t] = followed
        for i in range(len(factor_cells)):
            sums[k, i] = scratch[factor_cells[i]] - gone[i] * scratch[factor_cells[i] + np.uintp(_EVENT)]


@kernel
def _sum_factors(values: np.ndarray, relative: np.ndarray, tables: Any, sums: np.ndarray) -> None:
    cells, late, entry_cells, carried, factor_cells, gone, scratch = tables
    for k in range(len(values)):
        for cell in range(len(scratch)):
            scratch[cell] = 0.0
        for i in range(len(factor_cells)):
            scratch[factor_cells[i]] += values[k, i]
            scratch[factor_cells[i] + np.uintp(_EVENT)] -= gone[i] * values[k, i]
        followed = 0.0
        for t in range(1, len(carried)):
            followed = followed + scratch[_WIDTH * t] if carried[t - 1] else scratch[_WIDTH * t]
            scratch[_WIDTH * t + _OTHER] = scratch[_WIDTH * t + _ENTERING] = followed
            scratch[_WIDTH * t + _EVENT] += followed
        for j in range(len(cells)):
            sums[k, j] = relative[j] * scratch[cells[j]]
        for i in range(len(late)):
            sums[k, late[i]] -= relative[late[i]] * scratch[entry_cells[i]]


@kernel
def _accumulate(values: np.ndarray, same_stratum: np.ndarray) -> None:
    for t in range(1, len(values)):
        if same_stratum[t]:
            values[t] += values[t - 1]
