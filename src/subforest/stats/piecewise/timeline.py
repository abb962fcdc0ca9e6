"""Follow-up cut into intervals of constant baseline hazard, and each subject's time at risk in them.

A time that many events share is an interval of no length, whose hazard comes all at once. Intervals are
grouped into a few periods, and a subject's hazard ratios are constant within each period.
"""

from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import Outcome
from subforest.stats.estimate import ratio
from subforest.stats.risk_table import RiskTable

_INTERVALS = 24  # of equal numbers of events, before the first and last are cut finer
_PERIODS = [0.08, 0.25, 0.5, 0.75]  # the shares of the events at which periods end
_FEWEST_EVENTS = MIN_PATIENTS + 5  # in an interval
_DWINDLED = 0.6  # a late cut is considered whenever those at risk have fallen to this share
MAX_LOG_RATIO = 25.0


def hazard_ratios(log_ratios: np.ndarray) -> np.ndarray:
    return np.exp(log_ratios.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))


class Timeline(NamedTuple):
    """Each field but the last has an element for each interval. Between intervals there is no hazard."""

    starts: np.ndarray
    ends: np.ndarray
    period: np.ndarray
    lateness: np.ndarray  # each period's midpoint in the share of all events, standardised over the events

    @classmethod
    def of(cls, table: RiskTable) -> "Timeline":
        events = table.all_events
        times, counts, total = table.times[events > 0], events[events > 0], events.sum()
        tied = counts >= max(MIN_PATIENTS, total / (4 * _INTERVALS))
        cuts = np.union1d(_cut_points(times[~tied], counts[~tied], total), times[tied])
        ends = np.sort(np.concatenate([_with_late_cuts(cuts, table), times[tied]]))
        starts = np.append(0.0, ends[:-1])
        events = np.bincount(np.searchsorted(ends, times) + tied, counts, len(ends))
        starts, ends, events = starts[events > 0], ends[events > 0], events[events > 0]
        middles = (np.cumsum(events) - events / 2) / events.sum()
        period = np.unique(np.searchsorted(_PERIODS, middles), return_inverse=True)[1]
        shares = np.bincount(period, events) / events.sum()
        lateness = np.cumsum(shares) - shares / 2
        lateness -= shares @ lateness
        return cls(starts, ends, period, lateness / max(np.sqrt(shares @ lateness**2), 1e-9))

    def elapsed(self, times: np.ndarray, interval: np.ndarray) -> np.ndarray:
        """The share of an interval that has passed by a time, for arrays that broadcast."""
        starts, ends = self.starts[interval], self.ends[interval]
        lengths = np.where(ends > starts, ends - starts, 1)
        return np.where(times >= ends, 1.0, (times - starts).clip(0) / lengths)

    def locate(self, times: np.ndarray) -> np.ndarray:
        """The last interval that has begun by each time."""
        interval = (np.searchsorted(self.starts, times, side="right") - 1).clip(0)
        return interval - (
            (interval > 0) & (self.ends[interval - 1] == times) & (self.ends[interval] > times)
        )


def _cut_points(times: np.ndarray, counts: np.ndarray, total: int) -> np.ndarray:
    """Round times that cut the events into intervals. The first and the last are short, since the hazard
    changes fastest early on, and late events are far apart."""
    if not len(times):
        return times
    rounded = _rounded_up(times, times[0])
    last = np.flatnonzero(np.diff(rounded, append=np.inf))
    cumulative, chosen, done = np.cumsum(counts)[last], list[int](), 0
    least = max(_FEWEST_EVENTS, total / 500)
    while True:
        size = max(min(total / _INTERVALS, done / 2, (cumulative[-1] - done) / 3), least)
        end = np.searchsorted(cumulative, done + size)
        if end >= len(cumulative) or cumulative[-1] - cumulative[end] < least:
            return rounded[last[[*chosen, -1]]]
        chosen.append(int(end))
        done = cumulative[end]


def _with_late_cuts(cuts: np.ndarray, table: RiskTable) -> np.ndarray:
    """Add cuts where events are few but the number at risk falls fast, so that no hazard is carried far."""
    sizes = (table.at_risk[0] * _DWINDLED ** np.arange(1, 40)).astype(int)
    last_rows = len(table.times) - 1 - np.searchsorted(table.at_risk[::-1], sizes[sizes >= MIN_PATIENTS])
    for cut in _rounded_up(table.times[last_rows], table.times[0]):
        place = np.searchsorted(cuts, cut)
        if 0 < place < len(cuts):
            before, here = table.at_risk_after([cuts[place - 1], cut])
            after = table.at_risk_at(cuts[place])
            if min(before - here, here - after) >= max(MIN_PATIENTS, here / 3):
                cuts = np.insert(cuts, place, cut)
    return cuts


def _rounded_up(times: np.ndarray, first: float) -> np.ndarray:
    """Round times up to two digits of their distance from the first, so that none is one patient's own."""
    digits = 1 - np.floor(np.log10(np.maximum(times - 0.9 * first, 1e-100)))
    scale = 10.0 ** np.abs(digits)
    rounded = np.where(digits > 0, np.ceil(times * scale - 1e-9) / scale, np.ceil(times / scale) * scale)
    return np.maximum.accumulate(np.maximum(rounded, times))


class Exposure:
    """The subjects' follow-up on a timeline, and the baseline hazards that best fit given hazard ratios.

    An event is known only to lie after the time before it. That matters when times are heavily tied:
    the subject is then at risk for the part of the interval that is expected, given the event. Iterating
    this maximises the likelihood of the grouped times (Prentice and Gloeckler, Biometrics 1978;34:57).
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.cases, time = outcome, np.flatnonzero(outcome.status), outcome.time
        self.table = table = RiskTable.of(outcome)
        self.timeline = timeline = Timeline.of(table)
        self.n_intervals, self.n_periods = len(timeline.ends), len(timeline.lateness)
        self.interval = timeline.locate(time)
        self.period, self.share = timeline.period[self.interval], timeline.elapsed(time, self.interval)
        time_before = np.append(-1.0, table.times)[table.row[self.cases]]
        self._earliest = timeline.elapsed(time_before, self.interval[self.cases])
        self._window = self.share[self.cases] - self._earliest  # the part in which the event may lie
        self.share[self.cases] -= self._window / 2
        self.by_interval = RiskTable(outcome, timeline.ends, self.interval)
        self.events = self.by_interval.events.T

    def baseline(self, cause: int, relative: np.ndarray) -> np.ndarray:
        """The cause's hazard in each interval, from hazard ratios (periods, subjects)."""
        entering = np.array([self.by_interval.sum_at_risk(ratios) for ratios in relative])
        through = np.append(entering[self.timeline.period[:-1], np.arange(1, self.n_intervals)], 0)
        within = self.by_interval.sum_leaving(self.share * self.in_last_period(relative))
        return ratio(self.events[cause], through + within)

    def in_last_period(self, by_period: np.ndarray) -> np.ndarray:
        """From values (periods, subjects), each subject's in the period in which its follow-up ends."""
        return by_period[self.period, np.arange(len(self.period))]

    def observed(self, cause: int) -> np.ndarray:
        """Marks each subject's event of this cause, by period: (periods, subjects)."""
        return (self.outcome.status == cause + 1) & (self.period == np.arange(self.n_periods)[:, None])

    def expected(self, relative: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Events (periods, subjects) that these hazards expect while each subject is at risk."""
        jumps = baseline * (self.timeline.period == np.arange(self.n_periods)[:, None])
        cumulative = (np.cumsum(jumps, axis=1) - jumps).take(self.interval, axis=1)
        cumulative[self.period, np.arange(len(self.period))] += self.share * baseline[self.interval]
        return np.multiply(cumulative, relative, out=cumulative)

    def expected_of(self, cause: int, relative: np.ndarray) -> np.ndarray:
        """As `expected`, with the baseline that best fits these hazard ratios."""
        return self.expected(relative, self.baseline(cause, relative))

    def at_risk(self, rows: slice) -> np.ndarray:
        """The share (intervals, subjects) of each interval for which these subjects are at risk."""
        return (self.interval[rows] + self.share[rows] - np.arange(self.n_intervals)[:, None]).clip(0, 1)

    def place_events(self, hazard: np.ndarray) -> None:
        """The E step: put each event at its expected time, given each subject's hazard of all causes."""
        rate = (hazard[self.cases] * self._window).clip(1e-4, 500)
        self.share[self.cases] = self._earliest + self._window * (1 / rate - 1 / np.expm1(rate))
