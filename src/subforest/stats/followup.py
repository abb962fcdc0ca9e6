"""Outcomes as they stand at a horizon."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from subforest.core.cohort_design import joined
from subforest.core.errors import InputError
from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome, to_ten_digits
from subforest.core.phrases import option
from subforest.stats.risk_table import RiskTable


class FollowUp(RiskTable):
    """The risk table of an event and its competitor, cut at a horizon.

    One last row, at the horizon, holds everyone known to be event-free through it. That includes a subject
    censored exactly then. Events at the horizon have the row before it. Everyone must have entered before
    the horizon. Weights are scaled so that the least is 1, and can then be taken as numbers of copies.
    """

    @classmethod
    def at(cls, outcome: Outcome, horizon: float) -> "FollowUp":
        time, outcome = outcome.time, outcome.against_rest()
        ended = np.flatnonzero((time < horizon) | ((time == horizon) & (outcome.status != CENSORED)))
        times, index = np.unique(time[ended], return_inverse=True)
        row, status = np.full(len(time), len(times)), np.zeros(len(time), np.int8)
        row[ended], status[ended] = index, outcome.status[ended]
        weight = outcome.weight
        weight = weight / weight.min() if weight is not None and len(weight) and np.ptp(weight) else None
        cut = replace(outcome, time=np.minimum(time, horizon), status=status, weight=weight)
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

    def until_known(self) -> RiskTable:
        """The table of censoring: time runs from each entry, and to reach the horizon is an event."""
        outcome = replace(self.outcome, status=self.known.astype(np.int8))
        if outcome.entry is None:
            return RiskTable(outcome, self.times, self.row)
        return RiskTable.of(outcome.from_entry())


def from_each_entry(
    outcome: Outcome, times: np.ndarray, window: bool
) -> tuple[Outcome, np.ndarray, np.ndarray]:
    """The follow-up that judges the risks predicted at entry: to each horizon, or over each `window`.

    Returns the outcome, with a patient's successive rows joined and, for windows, time counted from entry;
    the rows that its rows begin with; and a mask (its rows, times) of those eligible: who entered
    before the horizon, or early enough for the window to end within follow-up.
    """
    outcome, rows, _ = joined(outcome)
    entry = outcome.entries[:, None]
    if window and outcome.entry is not None:
        return outcome.from_entry(), rows, to_ten_digits(entry + times) <= outcome.time.max()
    return outcome, rows, (entry == 0) | (entry < to_ten_digits(times))


def needs_risk(outcome: Outcome, times: np.ndarray, window: bool) -> np.ndarray:
    """Marks the risks (rows, times) that `from_each_entry` judges. There must be some at each time."""
    _, rows, eligible = from_each_entry(outcome, times, window)
    for time in times[~eligible.any(axis=0)]:
        if window:
            raise InputError(f"Nobody entered early enough for a window of {time:g} to end within follow-up.")
        raise InputError(
            f"Nobody entered before the horizon {time:g}. A horizon is on the same scale as the entry: for a "
            f"length of time from each patient's entry, give {option('window', f'{time:g}')} in its place."
        )
    needed = np.zeros((len(outcome), len(times)), bool)
    needed[rows] = eligible
    return needed
