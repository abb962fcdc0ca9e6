"""Who is at risk when, and how their follow-up ends. Every curve and risk set is read from this table.

A subject is at risk up to and including their own time. Events come before censorings at the same time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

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
    def counts(self) -> np.ndarray:
        """(times, causes + 1): how many leave with each status."""
        width = len(self.outcome.causes) + 1
        cells = width * self.row.astype(np.intp, copy=False) + self.outcome.status
        counts = np.bincount(cells, self.copies, width * len(self.times))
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
        return number_at_risk(self.censored + self.all_events)

    def at_risk_at(self, times: Any) -> np.ndarray:
        """How many are at risk at any times, and not only at those of the table."""
        rows = np.searchsorted(self.times, times)
        return self.at_risk.take(rows, mode="clip").astype(np.int64) * (rows < len(self.times))

    def at_risk_after(self, times: Any) -> np.ndarray:
        return self.at_risk_at(np.nextafter(times, np.inf))

    def sum_leaving(self, values: np.ndarray) -> np.ndarray:
        """For each time, the sum of the subjects' `values` over those who leave then."""
        return np.bincount(self.row, values if self.copies is None else values * self.copies, len(self.times))

    def sum_at_risk(self, values: np.ndarray) -> np.ndarray:
        return number_at_risk(self.sum_leaving(values))

    def aalen_johansen(self) -> np.ndarray:
        """Each cause's risk after each time: (times, causes)."""
        return curves.aalen_johansen(self.counts)

    def nelson_aalen(self) -> np.ndarray:
        """Each cause's cumulative hazard after each time: (times, causes)."""
        return np.cumsum(ratio(self.events, self.at_risk[:, None]), axis=0)

    def censoring_survival(self, life_table: bool = False) -> np.ndarray:
        """G before the first time and after each: (times + 1,). See `curves.fill_censoring`."""
        two_causes = self if len(self.outcome.causes) == 2 else self.against_rest()
        return curves.censoring_survival(two_causes.counts, life_table)


def number_at_risk(leaving: np.ndarray) -> np.ndarray:
    """How many are at risk at each time, from how many leave at each, along the last axis."""
    return np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1]


def kaplan_meier(events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """The survival just before each time, along the last axis."""
    survival = np.ones(events.shape)
    np.cumprod(1 - ratio(events[..., :-1], at_risk[..., :-1]), axis=-1, out=survival[..., 1:])
    return survival
