"""Outcomes as they stand at a horizon."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome
from subforest.stats.risk_table import RiskTable


class FollowUp(RiskTable):
    """The risk table of an event and its competitor, cut at a horizon.

    One last row, at the horizon, holds everyone known to be event-free through it. That includes a subject
    censored exactly then. Events at the horizon have the row before it.
    """

    @classmethod
    def at(cls, outcome: Outcome, horizon: float) -> "FollowUp":
        time, outcome = outcome.time, outcome.against_rest()
        ended = np.flatnonzero((time < horizon) | ((time == horizon) & (outcome.status != CENSORED)))
        times, index = np.unique(time[ended], return_inverse=True)
        row, status = np.full(len(time), len(times)), np.zeros(len(time), np.int8)
        row[ended], status[ended] = index, outcome.status[ended]
        cut = replace(outcome, time=np.minimum(time, horizon), status=status)
        return cls(cut, np.append(times, horizon), row)

    @property
    def horizon(self) -> float:
        return float(self.times[-1])

    def ignoring(self) -> "FollowUp":
        """The same subjects with competing events taken for censorings."""
        at_horizon = (self.outcome.status == COMPETING) & (self.outcome.time == self.horizon)
        return FollowUp(self.outcome.censoring_others(), self.times, self.row + at_horizon)

    def take(self, subjects: np.ndarray) -> "FollowUp":
        """Some of the subjects, on the same rows."""
        return FollowUp(self.outcome.take(subjects), self.times, self.row[subjects])

    @property
    def reaches_horizon(self) -> bool:
        """Whether the risk at the horizon is known: someone got there, or the last to leave had an event."""
        last = self.row.max()
        return bool(self.times[last] == self.horizon or not self.censored[last])

    @cached_property
    def case(self) -> np.ndarray:
        """Who had the event of interest by the horizon."""
        return self.outcome.status == EVENT

    @property
    def known(self) -> np.ndarray:
        """Whose outcome at the horizon is known."""
        return (self.outcome.status != CENSORED) | (self.row == len(self.times) - 1)
