"""Who is at risk when, and how their follow-up ends. Every curve and risk set is read from this table.

A subject is at risk after their entry, up to and including their own time. Events come before censorings at
the same time. Sums are weighted by the outcome's weights; only `at_risk_at` and `heads` count people.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from subforest.core.cohort_design import distinct_rows
from subforest.core.disclosure import MIN_PATIENTS, roundest
from subforest.core.outcome import Outcome
from subforest.stats import curves
from subforest.stats.estimate import ratio


@dataclass(frozen=True, eq=False)
class RiskTable:
    """It has a row for each of the ascending `times`, and `row` is that of each subject of the `outcome`."""

    outcome: Outcome
    times: np.ndarray
    row: np.ndarray
    copies: np.ndarray | None = None  # of each subject, in a resample

    @classmethod
    def of(cls, outcome: Outcome, grid: np.ndarray | None = None) -> Self:
        """With a row for each time of the outcome, or of a `grid` that holds them all."""
        if grid is None:
            times, row = np.unique(outcome.time, return_inverse=True)
            return cls(outcome, times, row)
        return cls(outcome, grid, np.searchsorted(grid, outcome.time))

    def against_rest(self, cause: int = 1) -> Self:
        return replace(self, outcome=self.outcome.against_rest(cause))

    def censoring_others(self, cause: int = 1) -> Self:
        return replace(self, outcome=self.outcome.censoring_others(cause))

    @cached_property
    def weights(self) -> np.ndarray | None:
        """What each subject counts for, or None if that is 1."""
        weight, copies = self.outcome.weight, self.copies
        return weight if copies is None else copies if weight is None else weight * copies

    @cached_property
    def first_row(self) -> np.ndarray:
        """The row at which each subject is first at risk."""
        entry = self.outcome.entries
        return np.minimum(np.searchsorted(self.times, entry, side="right") * (entry > 0), self.row)

    @property
    def heads(self) -> "RiskTable":
        """The table of people, for whatever must not describe a few: without weights or repeated rows."""
        return self if self.outcome.weight is None and self.outcome.patient is None else self._heads

    @cached_property
    def _heads(self) -> "RiskTable":
        own = distinct_rows(self.outcome)
        return RiskTable(
            replace(self.outcome.take(own), weight=None, patient=None), self.times, self.row[own]
        )

    @cached_property
    def counts(self) -> np.ndarray:
        """(times, causes + 1): how many leave with each status."""
        width = len(self.outcome.causes) + 1
        cells = width * self.row.astype(np.intp, copy=False) + self.outcome.status
        counts = np.bincount(cells, self.weights, width * len(self.times))
        return counts.reshape(-1, width).astype(np.float64, copy=False)

    @property
    def censored(self) -> np.ndarray:
        return self.counts[:, 0]

    @property
    def events(self) -> np.ndarray:
        """How many have each cause at each time: (times, causes)."""
        return self.counts[:, 1:]

    @property
    def all_events(self) -> np.ndarray:
        # This is far quicker than numpy's sum along so short an axis.
        return sum(self.events.T[1:], self.events[:, 0])

    @cached_property
    def at_risk(self) -> np.ndarray:
        return self._at_risk(self.censored + self.all_events, self.weights)

    def _at_risk(self, leaving: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """The sums of the subjects' `values` over those at risk, from their sums over those `leaving`."""
        if self.outcome.entry is None:
            return number_at_risk(leaving)
        to_come = np.bincount(self.first_row, values, len(self.times) + 1)[1:]
        return np.where(self._all_leave, leaving, number_at_risk(leaving - to_come))

    @cached_property
    def _all_leave(self) -> np.ndarray:
        """The times after which nobody stays. A difference of sums would leave a rounding error there."""
        size = len(self.times)
        return np.cumsum(np.bincount(self.first_row, None, size) - np.bincount(self.row, None, size)) == 0

    def at_risk_at(self, times: Any) -> np.ndarray:
        """How many people are at risk at any times, and not only at those of the table."""
        heads, rows = self.heads, np.searchsorted(self.times, times)
        if (entry := heads.outcome.entry) is None:
            return heads.at_risk.take(rows, mode="clip").astype(np.int64) * (rows < len(self.times))
        entered = np.searchsorted(np.sort(np.where(entry > 0, entry, -1)), times)
        return entered - np.append(0, np.cumsum(np.bincount(heads.row, None, len(self.times))))[rows]

    def at_risk_after(self, times: Any) -> np.ndarray:
        return self.at_risk_at(np.nextafter(times, np.inf))

    def sum_leaving(self, values: np.ndarray) -> np.ndarray:
        """For each time, the sum of the subjects' `values` over those who leave then."""
        return np.bincount(self.row, self._weighted(values), len(self.times))

    def sum_at_risk(self, values: np.ndarray) -> np.ndarray:
        return self._at_risk(self.sum_leaving(values), self._weighted(values))

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def sum_while_at_risk(self, by_time: np.ndarray) -> np.ndarray:
        """For each subject, the sum of these values over the times at which they are at risk."""
        so_far = np.append(0.0, np.cumsum(by_time))
        return so_far[1:][self.row] - (0 if self.outcome.entry is None else so_far[self.first_row])

    def aalen_johansen(self) -> np.ndarray:
        """Each cause's risk after each time: (times, causes)."""
        if self.outcome.entry is None:
            return curves.aalen_johansen(self.counts)
        # Those who enter are counted as censorings with a minus sign.
        leaving = -np.diff(self.at_risk, append=0)
        return curves.aalen_johansen(np.column_stack([leaving - self.all_events, self.events]))

    def nelson_aalen(self) -> np.ndarray:
        """Each cause's cumulative hazard after each time: (times, causes)."""
        return np.cumsum(ratio(self.events, self.at_risk[:, None]), axis=0)

    def censoring_survival(self, life_table: bool = False) -> np.ndarray:
        """G before the first time and after each: (times + 1,). It is for follow-up from time 0."""
        two_causes = self if len(self.outcome.causes) == 2 else self.against_rest()
        return curves.censoring_survival(two_causes.counts, life_table)


def enough_at_risk(most: float) -> float:
    """How many people must be at risk to carry a curve, in a cohort in which at `most` so many ever are."""
    return min(MIN_PATIENTS, most / 5)


def first_supported_time(outcome: Outcome) -> float:
    """The time from which enough are at risk for a curve to start. It is 0 without delayed entry.

    One event among the first two to enter would put a curve at 50%, and it would never come down again. So a
    curve starts once MIN_PATIENTS are at risk, or a fifth of the most that ever are, and stay so until the
    number peaks (Klein and Moeschberger, Survival Analysis, 2003, section 4.6). The time is a round one.
    """
    if outcome.entry is None:
        return 0.0
    table = RiskTable.of(outcome)
    entries = np.unique(outcome.entry)
    before, after = table.at_risk_at([entries, np.nextafter(entries, np.inf)])
    enough, peak = enough_at_risk(after.max()), after.argmax()
    start = np.flatnonzero(np.append(True, before[1 : peak + 1] < enough))[-1]
    later = [*table.times[(table.times > entries[start]) & (table.all_events > 0)][:1]]
    return roundest(entries[start], min([*later, entries[min(start + MIN_PATIENTS, peak)]]))


def supported_table(outcome: Outcome) -> RiskTable:
    """The table of those who are free of events at the `first_supported_time`, from then on."""
    if first := first_supported_time(outcome):
        outcome = outcome.take(outcome.time > first).since(first)
    return RiskTable.of(outcome)


def number_at_risk(leaving: np.ndarray) -> np.ndarray:
    """How many are at risk at each time, from how many leave at each, along the last axis."""
    return np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1]


def kaplan_meier(events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """The survival just before each time, along the last axis."""
    survival = np.ones(events.shape)
    np.cumprod(1 - ratio(events[..., :-1], at_risk[..., :-1]), axis=-1, out=survival[..., 1:])
    return survival
