"""How the training rows fall into risk sets: by stratum, by censoring group, and from which time on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.core.cohort_design import distinct_rows, joined
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import CENSORED, Outcome
from subforest.stats.regression.risk_sets import RiskSets
from subforest.stats.risk_table import first_supported_time


class Grouping(NamedTuple):
    strata: np.ndarray | None  # a code for each row
    start: np.ndarray  # by stratum: the time up to which too few are at risk to count any hazard
    censoring_groups: np.ndarray | None = None  # a code for each row

    @classmethod
    def of(cls, outcome: Outcome, strata: np.ndarray | None, first_time: float) -> "Grouping":
        start = np.full(1 if strata is None else strata.max() + 1, first_time)
        if strata is not None and outcome.entry is not None:
            for stratum in _thin_at_first(outcome, strata):
                start[stratum] = max(first_time, first_supported_time(outcome.take(strata == stratum)))
        return cls(strata, np.where(start > 0, start, -np.inf))

    def take(self, rows: np.ndarray) -> "Grouping":
        strata, groups = (
            each if each is None else each[rows] for each in (self.strata, self.censoring_groups)
        )
        return Grouping(strata, self.start, groups)

    def counts(self, outcome: Outcome) -> np.ndarray:
        """Marks the rows that are followed past the start."""
        return outcome.time > self._own_start

    def from_start(self, outcome: Outcome) -> Outcome:
        """Follow-up from the start on. A row that ended before keeps its place, but is in no risk set."""
        if self.start.max() <= 0:
            return outcome
        late = self.counts(outcome)
        entry = np.maximum(outcome.entries, self._own_start) * late
        return replace(outcome, time=outcome.time * late, status=outcome.status * late, entry=entry)

    def risk_sets(self, outcome: Outcome, cause: int, form: str) -> RiskSets:
        """Cox's coefficients use all the events. Those of Fine and Gray describe risks from the start on."""
        if form == "fine-gray":
            own = self.from_start(outcome).against_rest(cause)
            return RiskSets(own, False, self.strata, self.censoring_groups, self.start)
        return RiskSets(outcome.censoring_others(cause), True, self.strata, start=self.start)

    def followed(self, outcome: Outcome, stratum: int) -> tuple[float, float]:
        """The times between which a stratum has enough follow-up for a baseline."""
        own = outcome if self.strata is None else outcome.take(self.strata == stratum)
        start, entered = max(self.start[stratum], 0.0), first_supported_time(joined(own)[0])
        first_event = own.time[(own.status != CENSORED) & (own.time > start)].min(initial=np.inf)
        return float(max(start, entered) if entered < first_event else start), float(own.time.max())

    @property
    def _own_start(self) -> np.ndarray:
        return self.start if self.strata is None else self.start[self.strata]


def _thin_at_first(outcome: Outcome, strata: np.ndarray) -> np.ndarray:
    """The strata with few at risk at their first event. Only they need a start of their own."""
    first_event, ended = np.full(strata.max() + 1, np.inf), outcome.status != CENSORED
    np.minimum.at(first_event, strata[ended], outcome.time[ended])
    present = (outcome.entries < first_event[strata]) & (outcome.time >= first_event[strata])
    people = np.bincount(strata, present & distinct_rows(outcome))
    return np.flatnonzero((people < MIN_PATIENTS) & (first_event < np.inf))
