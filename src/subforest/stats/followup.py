"""Outcomes as they stand at a horizon, and what every score needs to know about their censoring."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.curves import censoring_survival, count_table
from subforest.stats.estimate import ratio, tail_sums


@dataclass(frozen=True)
class FollowUp:
    """Each subject's `row` among the distinct `times` up to the horizon, and `status` there.

    One last row, past those of `times`, holds everyone known to be event-free through the horizon, with
    status 0. That includes a subject censored exactly at the horizon.
    """

    horizon: float
    times: np.ndarray
    row: np.ndarray
    status: np.ndarray

    @classmethod
    def at(cls, time: np.ndarray, status: np.ndarray, horizon: float) -> "FollowUp":
        ended = np.flatnonzero((time < horizon) | ((time == horizon) & (status > 0)))
        times, index = np.unique(time[ended], return_inverse=True)
        row, seen = np.full(len(time), len(times)), np.zeros(len(time), np.int8)
        row[ended], seen[ended] = index, status[ended]
        return cls(float(horizon), times, row, seen)

    def ignoring(self) -> "FollowUp":
        """The same subjects with competing events taken for censorings."""
        competing, row = self.status == 2, self.row
        if len(self.times) and self.times[-1] == self.horizon:
            row = row + (competing & (row == len(self.times) - 1))
        return FollowUp(self.horizon, self.times, row, np.where(competing, np.int8(0), self.status))

    def take(self, subjects: np.ndarray) -> "FollowUp":
        """Some of the subjects, on the same rows."""
        return FollowUp(self.horizon, self.times, self.row[subjects], self.status[subjects])

    @property
    def time(self) -> np.ndarray:
        """Each subject's time, cut at the horizon."""
        return np.append(self.times, self.horizon)[self.row]

    @property
    def reaches_horizon(self) -> bool:
        """Whether the risk at the horizon is known: someone got there, or the last to leave had an event."""
        last = self.row.max()
        return bool(last == len(self.times) or self.times[last] == self.horizon or not self.counts[last, 0])

    @cached_property
    def case(self) -> np.ndarray:
        """Who had the event of interest by the horizon."""
        return self.status == 1

    @cached_property
    def counts(self) -> np.ndarray:
        return count_table(self.row, self.status, len(self.times) + 1)

    @cached_property
    def uncensored(self) -> np.ndarray:
        """G just before each row; element `row + 1` is G just after it."""
        return censoring_survival(self.counts)

    @cached_property
    def weights(self) -> np.ndarray:
        """1 / G(T-) after an event of either kind, 1 / G(horizon) if event-free, 0 if censored before."""
        known = (self.status > 0) | (self.row == len(self.times))
        return ratio(known, self.uncensored[self.row])

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.row, values, len(self.times) + 1)

    def later_sums(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of the subjects' values over all later rows."""
        return np.append(tail_sums(self.row_sums(values))[1:], 0.0)

    def censoring_term(self, exposed: np.ndarray) -> np.ndarray:
        """See `add_censoring_term`."""
        terms = np.zeros((1, len(self.row)))
        add_censoring_term(self.row, self.status, self.counts, np.array([exposed]), terms)
        return terms[0]


def at_risk(counts: np.ndarray) -> np.ndarray:
    """Y(u) = #{T >= u} for each row of a table of counts."""
    return tail_sums(counts[:, 0] + counts[:, 1] + counts[:, 2])


@kernel
def add_censoring_term(
    row: np.ndarray, status: np.ndarray, counts: np.ndarray, exposed: np.ndarray, terms: np.ndarray
) -> None:
    """Add to `terms` (sums, subjects) each subject's effect on weighted sums through the censoring curve.

    K_i = sum over u of Q(u) / Y(u) x [1(i censored at u) - 1(T_i >= u) c(u) / Y(u)], where Q, `exposed`
    (sums, times), is the part of a sum whose weights depend on the censorings at u. It is overwritten.
    """
    jumps = np.empty(len(counts))
    for k in range(len(terms)):
        remaining, expected = float(len(row)), 0.0
        for u in range(len(counts)):
            share = 1.0 / max(remaining, 1.0)
            jumps[u] = exposed[k, u] * share
            expected += jumps[u] * counts[u, 0] * share
            exposed[k, u] = expected
            remaining -= counts[u, 0] + counts[u, 1] + counts[u, 2]
        for i in range(len(row)):
            own = np.uintp(row[i])
            terms[k, i] += (status[i] == 0) * jumps[own] - exposed[k, own]
