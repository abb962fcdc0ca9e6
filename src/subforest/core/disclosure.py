"""The one rule for whatever may be shown to people who may not see the cohort: no number rests on a few.

Model files, pickles, equations, reports, tables and figures all go through these functions. What cannot
keep to the rule is marked as PATIENT_LEVEL. docs/privacy.md explains it.
"""

import math
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError

MIN_CATEGORY = 5  # no name, count, coefficient or rounded value stands for fewer patients
MIN_PATIENTS = 10  # no leaf, cut, knot, mean or period of a curve rests on fewer
PATIENT_LEVEL = "patient_level"  # the column, or the first entry, that marks a file as not to be shared
CLOSE = 0.01  # horizons that differ by less than this share of the later one all but name a day
_JUST_BEFORE = 1 - 2e-9  # the nearest that ten digits can tell apart


def too_few(counts: Any) -> Any:
    """Whether each count is of somebody, but of too few to be shown."""
    return (counts > 0) & (counts < MIN_CATEGORY)


def shown_count(number: int) -> str:
    """A count for a table or a figure."""
    return f"<{MIN_CATEGORY}" if too_few(number) else f"{number:,}"


def hidden_cells(counts: np.ndarray) -> np.ndarray:
    """The cells to leave out of a table whose rows' and columns' totals are known.

    They form a block around the small counts, which grows until none of its own totals is small. Taking what
    is shown from a total then gives no small count back.
    """
    rows, columns = too_few(counts).any(axis=1), too_few(counts).any(axis=0)
    while True:
        size = rows.sum() + columns.sum()
        for table, own, across in (counts, rows, columns), (counts.T, columns, rows):
            short = table[own & too_few(table[:, across].sum(axis=1))]
            if len(helpful := np.flatnonzero(~across & short.any(axis=0))):
                across[helpful[table[:, helpful].sum(axis=0).argmin()]] = True
        if rows.sum() + columns.sum() == size:
            return np.outer(rows, columns)


def merged_ends(counts: np.ndarray) -> np.ndarray:
    """Successive rows of counts (rows, kinds) are merged until none is small: the last row of each run."""
    reached, ends = np.cumsum(counts, axis=0), list[int]()
    for row, so_far in enumerate(reached):
        since = so_far - reached[ends[-1]] if ends else so_far
        if row == len(reached) - 1 or not (too_few(since).any() or too_few(reached[-1] - so_far).any()):
            ends.append(row)
    return np.array(ends, np.intp)


def roundest(low: float, high: float) -> float:
    """The roundest number from `low` up to, but not including, `high`."""
    if not low < high:
        return float(low)
    for power in count(math.ceil(math.log10(max(abs(low), abs(high)))), -1):
        for step in 10.0**power, 10.0**power / 2, 10.0**power / 5:
            if (value := _tidy(math.ceil(low / step - 1e-9) * step)) < high and value >= low:
                return value
        if 10.0**power < (high - low) / 100:
            break
    return float(low)


def shared_values(values: Any, among: np.ndarray) -> np.ndarray:
    """Each value, rounded until MIN_CATEGORY of the patients' values `among` round to the same number.

    One that so many have already, or that lies between two such, stays. All are NaN if there are too few.
    """
    among = np.sort(among[np.isfinite(among)])
    if len(among) < MIN_CATEGORY:
        return np.full(len(values), np.nan)
    return np.array([_shared_value(value, among) for value in np.asarray(values, float)])


def shared_quantiles(values: np.ndarray, shares: Any) -> np.ndarray:
    """Quantiles of the values that are known, rounded as by `shared_values`."""
    known = values[np.isfinite(values)]
    return shared_values(np.quantile(known, shares) if len(known) else shares, known)


def smoothed_quantiles(values: np.ndarray, shares: Any) -> np.ndarray:
    """For a table, where rounding would be too coarse: each quantile of at least MIN_PATIENTS known values,
    as the mean of the MIN_CATEGORY values around it. One that needs no rounding to be shared stays."""
    known = np.sort(values[np.isfinite(values)])
    exact, first = np.quantile(known, shares), np.multiply(shares, len(known) - 1) - MIN_CATEGORY // 2
    around = np.interp(first[:, None] + np.arange(MIN_CATEGORY), np.arange(len(known)), known)
    return np.where(shared_values(exact, known) == exact, exact, around.mean(axis=1))


def shared_end(time: np.ndarray) -> float:
    """The end of follow-up, rounded up by at most a twentieth unless it is that of enough patients."""
    last = float(time.max())
    return last if np.count_nonzero(time == last) >= MIN_CATEGORY else roundest(last, 1.05 * last)


def check_apart(horizons: Any, event_times: np.ndarray, remedy: str = "drop one") -> None:
    """Results are exact at horizons, so two that are close must not enclose the events of a few patients."""
    horizons = np.unique(horizons)
    between = np.diff(np.searchsorted(np.sort(event_times), horizons, side="right"))
    for place in np.flatnonzero(too_few(between) & (np.diff(horizons) < CLOSE * horizons[1:])):
        raise InputError(
            f"The horizons {horizons[place]:.10g} and {horizons[place + 1]:.10g} are so close that results "
            f"at both would show the day of a patient's event: {remedy}.",
            code="close-horizons",
        )


def spaced(wanted: Any, event_times: np.ndarray, last_time: float) -> np.ndarray:
    """Of the `wanted` times, in order of preference, those that have MIN_PATIENTS events between them."""
    kept, passed = list[float](), [0]
    for time in wanted:
        own = int(np.sum(event_times <= time))
        if time <= 0.95 * last_time and np.abs(np.subtract(passed, own)).min() >= MIN_PATIENTS:
            kept, passed = [*kept, time], [*passed, own]
    return np.sort(kept)


class Pooling(NamedTuple):
    """How a curve that steps at events is shared: as straight lines between a few `knots`.

    The events of a period are spread evenly over it. Periods have round `edges` and MIN_PATIENTS events or
    more, except that every horizon is an edge. A time at which many have their event keeps its step.
    """

    times: np.ndarray  # of the events, ascending
    crowded: np.ndarray  # whether each keeps its step
    edges: np.ndarray  # from 0 to the end

    @classmethod
    def of(cls, times: np.ndarray, events: np.ndarray, horizons: Any, end: float) -> "Pooling":
        """From the number of `events` at each of the distinct `times`, which are not past the `end`."""
        crowded = events >= np.maximum(_period_size(np.cumsum(events), events.sum()) / 4, MIN_PATIENTS)
        each = np.repeat(times[~crowded], events[~crowded].astype(np.intp))
        fixed = np.unique([0.0, *horizons, end])
        places = np.append(0, np.searchsorted(each, fixed[1:], side="right"))
        edges = [edge for first, last in pairwise(places) for edge in _edges(each, first, last)]
        return cls(times, crowded, np.union1d(fixed, np.clip(edges, 0, end)))

    @property
    def knots(self) -> np.ndarray:
        steps = self.times[self.crowded]
        return np.unique([*self.edges, *steps, *(_tidy(time * _JUST_BEFORE) for time in steps)])

    def curve(self, reached: np.ndarray) -> np.ndarray:
        """A running sum at the knots, from its values at the `times`. It is exact at the edges after 0."""
        jumps, knots = np.diff(reached, prepend=0.0), self.knots
        kept, spread = (np.append(0.0, np.cumsum(jumps * own)) for own in (self.crowded, ~self.crowded))
        at_edges = spread[np.searchsorted(self.times, self.edges, side="right")] * (self.edges > 0)
        return kept[np.searchsorted(self.times, knots, side="right")] + np.interp(knots, self.edges, at_edges)


def _period_size(done: Any, total: float) -> Any:
    """Periods grow in a large cohort, as far as that moves no risk by more than about 0.003. They stay short
    at the start, where the highest risks rise, and at the end, where few are left at risk."""
    nearer = np.minimum(done, 1.5 * (total - done))
    return np.maximum(np.minimum((nearer / 150) ** 2, nearer / 12), MIN_PATIENTS)


def _edges(each: np.ndarray, first: int, last: int) -> list[float]:
    """Round times that cut the events each[first:last] into periods. Each could lie beside any of several."""
    edges, others = list[float](), MIN_CATEGORY - 1
    if last - first < MIN_PATIENTS:
        return edges
    if first == 0:
        edges.append(roundest(2 * each[0] - each[MIN_PATIENTS - 1], each[0]) if each[0] < each[others] else 0)
    if last == len(each):
        edges.append(roundest(each[-1], max(2 * each[-1] - each[-1 - others], 1.05 * each[-1])))
    while (place := first + int(_period_size(first, len(each))) - 1) + MIN_PATIENTS < last:
        beyond = max(place + others, np.searchsorted(each, each[place], side="right"))
        low, high = each[place], each[min(beyond, last - MIN_PATIENTS)]
        edge = roundest(low, high)
        # Near the end there are fewer events to hide among, so the edge must fall well clear of them.
        if beyond > last - MIN_PATIENTS and (
            edge in each[place:last] or 4 * (high - low) < each[place + others] - low
        ):
            break
        first = int(np.searchsorted(each, edge, side="right"))
        edges.append(edge)
    return edges


def _shared_value(value: float, among: np.ndarray) -> float:
    def sharing(low: float, high: float) -> bool:
        return bool(np.searchsorted(among, high, side="right") - np.searchsorted(among, low) >= MIN_CATEGORY)

    above = min(int(np.searchsorted(among, value)), len(among) - 1)
    neighbours = among[max(above - int(among[above] > value), 0) : above + 1]
    if all(sharing(own, own) for own in neighbours):
        return value
    near = among[max(above - MIN_CATEGORY, 0) : above + MIN_CATEGORY]
    power = math.floor(math.log10(np.sort(np.abs(near - value))[MIN_CATEGORY - 1]))
    steps = (digit * 10.0**each for each in count(power) for digit in (1, 2, 5))
    cells = ((_tidy(round(value / step) * step), step / 2) for step in steps)
    return next(middle for middle, half in cells if sharing(middle - half, middle + half))


def _tidy(value: float) -> float:
    """Without the digits that binary fractions add."""
    return float(f"{value:.10g}") + 0.0
