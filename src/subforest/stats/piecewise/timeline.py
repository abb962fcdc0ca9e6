"""Follow-up cut into intervals of constant baseline hazard, and each subject's time at risk in them.

A time that many events share is an interval of no length, whose hazard comes all at once. Intervals are
grouped into a few periods, and a subject's hazard ratios are constant within each period.

With age as the time scale, the first interval may span twenty years, over which the hazard rises fivefold.
So under delayed entry the baseline may have a Gompertz slope within the intervals.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.disclosure import MIN_PATIENTS, significant
from subforest.core.outcome import EVENT, Outcome
from subforest.stats.estimate import Z95, covariance, ratio
from subforest.stats.piecewise.design_effects import Clusters, event_weight, person_shares
from subforest.stats.risk_table import RiskTable

_INTERVALS = 24  # of equal numbers of events, before the first and last are cut finer
_PERIODS = [0.08, 0.25, 0.5, 0.75]  # the shares of the events at which periods end
_FEWEST_EVENTS = MIN_PATIENTS + 5  # in an interval
_DWINDLED = 0.6  # a late cut is considered whenever those at risk have fallen to this share
_CLEAR_SLOPE = 9.0  # the chi-square from which the baseline gets a slope
_CLEAR_JUMP = 10.0  # and that from which a cut moves to a jump in the hazard
MAX_LOG_RATIO = 25.0


def hazard_ratios(log_ratios: np.ndarray) -> np.ndarray:
    return np.exp(log_ratios.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))


class Timeline(NamedTuple):
    """The first three fields have an element for each interval. Between intervals there is no hazard."""

    starts: np.ndarray
    ends: np.ndarray
    period: np.ndarray
    lateness: np.ndarray  # each period's midpoint in the share of all events, standardised over the events
    slope: float = 0.0  # of the log baseline over time, within every interval

    @classmethod
    def of(cls, table: RiskTable) -> "Timeline":
        """It starts at the first entry. Its intervals are sized by people, and not by rows or weights."""
        outcome, cases = table.outcome, np.flatnonzero(table.outcome.status)
        events = np.bincount(table.row[cases], person_shares(outcome.take(cases)), len(table.times))
        times, counts, total = table.times[events > 0], events[events > 0], events.sum()
        tied, origin = counts >= max(MIN_PATIENTS, total / (4 * _INTERVALS)), outcome.entries.min()
        cuts = _cut_points(times[~tied], counts[~tied], total, origin)
        cuts = np.union1d(cuts if tied.any() else _at_change_points(cuts, table, events, origin), times[tied])
        ends = np.sort(np.concatenate([_with_late_cuts(cuts, table, origin), times[tied]]))
        starts = np.append(origin, ends[:-1])
        events = np.bincount(np.searchsorted(ends, times) + tied, counts, len(ends))
        starts, ends, events = starts[events > 0], ends[events > 0], events[events > 0]
        middles = (np.cumsum(events) - events / 2) / events.sum()
        period = np.unique(np.searchsorted(_PERIODS, middles), return_inverse=True)[1]
        shares = np.bincount(period, events) / events.sum()
        lateness = np.cumsum(shares) - shares / 2
        lateness -= shares @ lateness
        lateness /= max(np.sqrt(shares @ lateness**2), 1e-9)
        fills_late = outcome.entry is not None and 2 * table.at_risk_after(origin) < table.heads.at_risk.max()
        return cls(starts, ends, period, lateness, _gompertz_slope(outcome) if fills_late else 0.0)

    def elapsed(self, times: np.ndarray, interval: np.ndarray) -> np.ndarray:
        """The share of an interval's baseline that has passed by a time, for arrays that broadcast."""
        starts, ends = self.starts[interval], self.ends[interval]
        lengths = np.where(ends > starts, ends - starts, 1e-100)
        shares = (times - starts).clip(0) / lengths
        if self.slope:
            shares = np.expm1(self.slope * lengths * shares.clip(max=1)) / np.expm1(self.slope * lengths)
        return np.where(times >= ends, 1.0, shares)

    def before(self, starts: np.ndarray, interval: np.ndarray) -> np.ndarray:
        """As `elapsed`, for times at which follow-up starts. A start at 0 includes time 0 itself."""
        return self.elapsed(starts, interval) * (starts > 0)

    def locate_starts(self, starts: np.ndarray) -> np.ndarray:
        return self.locate(starts) * (starts > 0)

    def locate(self, times: np.ndarray) -> np.ndarray:
        """The last interval that has begun by each time."""
        interval = (np.searchsorted(self.starts, times, side="right") - 1).clip(0)
        return interval - (
            (interval > 0) & (self.ends[interval - 1] == times) & (self.ends[interval] > times)
        )


def _gompertz_slope(outcome: Outcome) -> float:
    """The b of the hazard a exp(b t) that best fits the event of interest, or 0 if it is not clearly so."""
    cases, weights, span = (
        outcome.status == EVENT,
        outcome.weights,
        outcome.time.max() - outcome.entries.min(),
    )
    if not cases.any():
        return 0.0
    centre = np.average(outcome.time[cases], weights=weights[cases])
    starts, lengths = (outcome.entries - centre) / span, (outcome.time - outcome.entries) / span

    def loss(rise: float) -> float:
        """Minus the profile log likelihood per event, if the log hazard rises by so much in all."""
        return np.log(weights * lengths @ (np.exp(rise * starts) * scipy.special.exprel(rise * lengths)))

    best = scipy.optimize.minimize_scalar(loss, bounds=(-20, 20), options={"xatol": 0.01})
    chi_square = 2 * (loss(0) - best.fun) * weights[cases].sum() / event_weight(outcome.take(cases))
    return significant(best.x / span, 2) if chi_square > _CLEAR_SLOPE else 0.0


def _cut_points(times: np.ndarray, counts: np.ndarray, total: int, origin: float) -> np.ndarray:
    """Round times that cut the events into intervals. The first and the last are short, since the hazard
    changes fastest early on, and late events are far apart."""
    if not len(times):
        return times
    rounded = _rounded_up(times, times[0], origin)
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


def _at_change_points(cuts: np.ndarray, table: RiskTable, events: np.ndarray, origin: float) -> np.ndarray:
    """Move each cut to where the hazard clearly jumps, if it does so between the cuts on either side."""
    rounded = _rounded_up(table.times, table.times[events > 0][0], origin)
    places = np.append(origin, np.unique(rounded))
    rows = np.searchsorted(table.times, places[1:], "right") - 1
    time_at_risk = np.cumsum(table.heads.at_risk * np.diff(table.times, prepend=origin))[rows]
    time_at_risk += (places[1:] - table.times[rows]) * table.heads.at_risk.take(rows + 1, mode="clip")
    so_far = np.pad([np.cumsum(events)[rows], time_at_risk], [(0, 0), (1, 0)])
    at = np.append(0, np.searchsorted(places, cuts).clip(max=len(places) - 1))
    for k in range(1, len(cuts)):
        between = so_far[:, at[k - 1] : at[k + 1] + 1]
        before, after = between - between[:, :1], between[:, -1:] - between
        chi_square = deviance(*before, *after) * (np.minimum(before[0], after[0]) >= MIN_PATIENTS)
        if chi_square.max() > _CLEAR_JUMP:
            at[k] = at[k - 1] + chi_square.argmax()
    return np.append(places[at[1:-1]], cuts[-1])


def deviance(a: np.ndarray, expected_a: np.ndarray, b: np.ndarray, expected_b: np.ndarray) -> np.ndarray:
    """The likelihood-ratio chi-square for a difference in rate between two Poisson counts."""
    counts = (a, expected_a), (b, expected_b), (a + b, expected_a + expected_b)
    first, second, both = (count * np.log((count + 1e-9) / (expected + 1e-9)) for count, expected in counts)
    return 2 * (first + second - both)


def _with_late_cuts(cuts: np.ndarray, table: RiskTable, origin: float) -> np.ndarray:
    """Add cuts where events are few but the number at risk falls fast, so that no hazard is carried far."""
    to_come = np.maximum.accumulate(table.heads.at_risk[::-1])  # the most at risk then or later, from the end
    sizes = (to_come[-1] * _DWINDLED ** np.arange(1, 40)).astype(int)
    last_rows = len(table.times) - 1 - np.searchsorted(to_come, sizes[sizes >= MIN_PATIENTS])
    for cut in _rounded_up(table.times[last_rows], table.times[0], origin):
        place = np.searchsorted(cuts, cut)
        if 0 < place < len(cuts):
            before, here = table.at_risk_after([cuts[place - 1], cut])
            after = table.at_risk_at(cuts[place])
            if min(before - here, here - after) >= max(MIN_PATIENTS, here / 3):
                cuts = np.insert(cuts, place, cut)
    return cuts


def _rounded_up(times: np.ndarray, first: float, origin: float) -> np.ndarray:
    """Round times up to two digits of their distance from the first, so that none is one patient's own."""
    digits = 1 - np.floor(np.log10(np.maximum(times - 0.9 * first - 0.1 * origin, 1e-100)))
    scale = 10.0 ** np.abs(digits)
    rounded = np.where(digits > 0, np.ceil(times * scale - 1e-9) / scale, np.ceil(times / scale) * scale)
    return np.maximum.accumulate(np.maximum(rounded, times))


class _Moments(NamedTuple):
    """Where on a timeline each subject's follow-up starts, or where it ends."""

    interval: np.ndarray
    period: np.ndarray
    share: np.ndarray  # of the interval that has passed
    table: RiskTable  # with a row for each interval

    @classmethod
    def of(cls, outcome: Outcome, timeline: Timeline, interval: np.ndarray, share: np.ndarray) -> "_Moments":
        table = RiskTable(replace(outcome, entry=None), timeline.ends, interval)
        return cls(interval, timeline.period[interval], share, table)

    def in_period(self, by_period: np.ndarray) -> np.ndarray:
        """From values (periods, subjects), each subject's in the period of this moment."""
        return by_period[self.period, np.arange(len(self.period))]

    def exposure(self, relative: np.ndarray, period: np.ndarray) -> np.ndarray:
        """Each interval's sum of hazard ratios times the share of it that lies before these moments."""
        entering = np.array([self.table.sum_at_risk(ratios) for ratios in relative])
        through = np.append(entering[period[:-1], np.arange(1, len(period))], 0)
        return through + self.table.sum_leaving(self.share * self.in_period(relative))

    def cumulative(self, jumps: np.ndarray) -> np.ndarray:
        """The baseline (periods, subjects) up to these moments, from its `jumps` (periods, intervals)."""
        cumulative = (np.cumsum(jumps, axis=1) - jumps).take(self.interval, axis=1)
        cumulative[self.period, np.arange(len(self.period))] += self.share * jumps.sum(axis=0)[self.interval]
        return cumulative

    def passed(self, rows: slice) -> np.ndarray:
        """The share (intervals, subjects) of each interval that lies before these moments."""
        return (self.interval[rows] + self.share[rows] - np.arange(len(self.table.times))[:, None]).clip(0, 1)


class Exposure:
    """The subjects' follow-up on a timeline, and the baseline hazards that best fit given hazard ratios.

    An event is known only to lie after the time before it. That matters when times are heavily tied:
    the subject is then at risk for the part of the interval that is expected, given the event. Iterating
    this maximises the likelihood of the grouped times (Prentice and Gloeckler, Biometrics 1978;34:57).

    Observed and expected events are weighted, with each cause's weights scaled to count effective events.
    Rows must be `in_cluster_order`.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.cases, time = outcome, np.flatnonzero(outcome.status), outcome.time
        table = RiskTable.of(outcome)
        self.timeline = timeline = Timeline.of(table)
        self.n_intervals, self.n_periods = len(timeline.ends), len(timeline.lateness)
        self.people, interval = person_shares(outcome), timeline.locate(time)
        self.exit = _Moments.of(outcome, timeline, interval, timeline.elapsed(time, interval))
        self.entry: _Moments | None = None
        time_before = np.append(-1.0, table.times)[table.row[self.cases]]
        if outcome.entry is not None:
            first = timeline.locate_starts(outcome.entry)
            self.entry = _Moments.of(outcome, timeline, first, timeline.before(outcome.entry, first))
            time_before = np.maximum(time_before, np.where(outcome.entry > 0, outcome.entry, -1)[self.cases])
        self._earliest = timeline.elapsed(time_before, interval[self.cases])
        self._window = self.exit.share[self.cases] - self._earliest  # the part in which the event may lie
        self.exit.share[self.cases] -= self._window / 2
        self.clusters: Clusters | None = None  # None if the likelihood's own evidence is right
        self._scales = np.ones(len(outcome.causes))
        if outcome.weight is not None or outcome.cluster is not None:
            self.clusters = Clusters(outcome)
            self._scales /= [event_weight(self.cases_of(k)) for k in range(len(outcome.causes))]
        self.events = self.exit.table.events.T * self._scales[:, None]
        self.known_ratios: np.ndarray | None = None  # (causes, subjects), which multiply all that are given

    def cases_of(self, cause: int) -> Outcome:
        return self.outcome.take(self.outcome.status == cause + 1)

    def _weighted(self, cause: int, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        if not self.clusters:
            return values
        return values * (self._scales[cause] * (1 if (own := self.outcome.weight) is None else own[rows]))

    def _with_known(self, cause: int, relative: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return (
            relative[:, rows]
            if self.known_ratios is None
            else relative[:, rows] * self.known_ratios[cause, rows]
        )

    def baseline(self, cause: int, relative: np.ndarray) -> np.ndarray:
        """The cause's hazard in each interval, from hazard ratios (periods, subjects)."""
        relative = self._with_known(cause, relative)
        exposure = self.exit.exposure(relative, self.timeline.period)
        if self.entry:
            exposure -= self.entry.exposure(relative, self.timeline.period)
        return ratio(self.events[cause], self._scales[cause] * exposure)

    def observed(self, cause: int) -> np.ndarray:
        """Each subject's event of this cause, by period: (periods, subjects)."""
        in_period = self.exit.period == np.arange(self.n_periods)[:, None]
        return self._weighted(cause, (self.outcome.status == cause + 1) & in_period)

    def expected(self, cause: int, relative: np.ndarray, baseline: np.ndarray | None = None) -> np.ndarray:
        """Events (periods, subjects) that these hazard ratios expect while each subject is at risk. The
        baseline is by default the one that best fits them."""
        baseline = self.baseline(cause, relative) if baseline is None else baseline
        jumps = baseline * (self.timeline.period == np.arange(self.n_periods)[:, None])
        cumulative = self.exit.cumulative(jumps)
        if self.entry:
            cumulative -= self.entry.cumulative(jumps)
            cumulative.clip(0, out=cumulative)
        return self._weighted(
            cause, np.multiply(cumulative, self._with_known(cause, relative), out=cumulative)
        )

    def counts(self, cause: int, relative: np.ndarray, baseline: np.ndarray | None = None) -> np.ndarray:
        """The observed and the expected events (2, subjects) in the whole of follow-up."""
        return np.array(
            [self.observed(cause).sum(axis=0), self.expected(cause, relative, baseline).sum(axis=0)]
        )

    def last_hazard(self, cause: int, relative: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Each subject's hazard in the interval in which their follow-up ends."""
        return baseline[self.exit.interval] * self.exit.in_period(self._with_known(cause, relative))

    def at_risk(self, cause: int, relative: np.ndarray, rows: slice) -> np.ndarray:
        """The events (intervals, subjects) that these rows expect of a baseline of 1."""
        shares = self.exit.passed(rows) - self.entry.passed(rows) if self.entry else self.exit.passed(rows)
        return self._weighted(
            cause, shares * self._with_known(cause, relative, rows)[self.timeline.period], rows
        )

    def residuals(self, cause: int, relative: np.ndarray, baseline: np.ndarray, rows: slice) -> np.ndarray:
        """Observed less expected events (intervals, subjects)."""
        residuals = self.at_risk(cause, relative, rows) * -baseline[:, None]
        observed = self._weighted(cause, self.outcome.status[rows] == cause + 1, rows)
        residuals[self.exit.interval[rows], np.arange(len(observed))] += observed
        return residuals

    def place_events(self, hazard: np.ndarray) -> None:
        """The E step: put each event at its expected time, given each subject's hazard of all causes."""
        rate = (hazard[self.cases] * self._window).clip(1e-4, 500)
        self.exit.share[self.cases] = self._earliest + self._window * (1 / rate - 1 / np.expm1(rate))

    def baseline_covariance(self, log_ratios: list[np.ndarray]) -> np.ndarray | None:
        """The sandwich of all log baselines (causes x intervals, the same) at each cause's log ratios
        (periods, subjects), widened as Student's t is for few clusters. None without weights and clusters."""
        if not self.clusters:
            return None
        relative = list(map(hazard_ratios, log_ratios))
        baselines = [self.baseline(k, own) for k, own in enumerate(relative)]

        def influence(rows: slice) -> np.ndarray:
            residuals = [self.residuals(k, relative[k], own, rows) for k, own in enumerate(baselines)]
            return ratio(np.vstack(residuals), self.events.reshape(-1, 1))

        freedom = max(self.outcome.n_clusters - 1, 1)
        widening = (1 + 1 / freedom) * (scipy.special.stdtrit(freedom, 0.975) / Z95) ** 2
        return widening * sum(map(covariance, self.clusters.sums(influence)))
