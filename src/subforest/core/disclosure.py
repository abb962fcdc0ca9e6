"""The rule for whatever is shown to people who may not see the cohort: nothing describes only a few patients.

That must also hold for what a reader gets by subtracting one result from another. The rule takes four forms:

- Groups. Rare categories are merged (`merge_rare`), and no groups may differ by a few (`few_set_apart`).
- Counts. A small one is hidden, with as many others as would give it back (`hidden_cells`, `merged_ends`).
- Values. A knot, a quantile or a time is rounded until it is that of several patients (`shared_values`).
- Curves. The steps at single events are replaced by straight lines through periods (`Pooling`).

There is one exception. How many of the cohort, of a subgroup or of a centre had each outcome is shown even if
it is small: the estimates would give it anyway, and it does not say who they were. A file that cannot keep to
the rule is marked as PATIENT_LEVEL. docs/privacy.md explains all this to users.
"""

import math
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.core.errors import InputError

MIN_CATEGORY = 5  # no group, coefficient or rounded value stands for fewer patients
MIN_PATIENTS = 10  # no leaf, cut, knot, mean or period of a curve rests on fewer
PATIENT_LEVEL = "patient_level"  # the column, or the first entry, that marks a file as not to be shared
HIDDEN = "–"  # a cell of a table that is left out
RARE_VALUES = "(rare values)"  # the group that they form together
WITH_OTHERS = "{} (and a few others)"  # a group that a few have joined
_CLOSE = 0.01  # horizons that differ by less than this share of the later one all but name a day
_JUST_BEFORE = 1 - 2e-9  # the nearest that ten digits can tell apart


def too_few(counts: Any) -> Any:
    """Whether each count is of somebody, but of too few to be shown."""
    return (counts > 0) & (counts < MIN_CATEGORY)


def patients_per_level(codes: np.ndarray, levels: int, patient: np.ndarray | None) -> np.ndarray:
    """How many people have each code in any of their rows. A negative code is missing."""
    known = codes[codes >= 0]
    if patient is not None:
        known = np.unique(patient[codes >= 0].astype(np.int64) * levels + known) % levels
    return np.bincount(known, minlength=levels)


def merge_rare(values: pd.Categorical) -> pd.Categorical:
    """The categories as every table shows them. Tables that merged them differently could be subtracted.

    Categories of too few patients become one, together with the missing values if those are too few as well.
    If that one is still too small, it joins the largest category, which it changes least.
    """
    names, codes = [str(name) for name in values.categories], values.codes
    sizes = np.bincount(codes % np.intp(len(names) + 1), minlength=len(names) + 1)  # the missing come last
    rare, common = too_few(sizes), np.flatnonzero(sizes[:-1] >= MIN_CATEGORY)
    labels = np.array([*names, None], object)
    if sizes[rare].sum() >= MIN_CATEGORY:
        labels[rare] = RARE_VALUES
    elif rare.any() and len(common):
        largest = max(common, key=lambda level: (sizes[level], names[level]))
        labels[largest] = labels[rare] = WITH_OTHERS.format(names[largest])
    else:
        labels[rare] = None
    shown = pd.Index([*labels[common], *labels[rare]]).dropna().unique()
    return pd.Categorical.from_codes(shown.get_indexer(pd.Index(labels))[codes], shown)


def few_set_apart(groups: Sequence[np.ndarray]) -> np.ndarray:
    """A mask of a few patients whom these groups' masks single out, or of nobody.

    Totals over groups, and over everybody, can be added and subtracted: all, less 'age<70', less 'age>70',
    leaves those of exactly 70. So take the groups as the columns of a regression. If some combination of
    them is 0 outside k patients, those patients' block of the hat matrix has the eigenvalue 1, and one of
    them has a leverage of 1 / k or more. Each such patient is tried with those most tied to them.
    """
    cell = np.zeros(len(groups[0]), np.intp)  # patients who are in the same groups share a cell
    for group in groups:
        cell = pd.factorize(2 * cell + group)[0]
    sizes = np.bincount(cell)
    design, small = np.ones((len(sizes), len(groups) + 1)), np.flatnonzero(too_few(sizes))
    for column, group in enumerate(groups):
        design[cell, column] = group
    basis, lengths, _ = np.linalg.svd(design * np.sqrt(sizes)[:, None], full_matrices=False)
    basis, sizes = basis[small][:, lengths > 1e-9 * lengths[0]], sizes[small]
    for own in basis[np.sum(basis**2, axis=1) / sizes > 1 / (MIN_CATEGORY - 1) - 1e-9]:
        tied = np.argsort(-np.abs(basis @ own) / np.sqrt(sizes))
        tied = tied[too_few(np.cumsum(sizes[tied]))]
        eigenvalues, vectors = np.linalg.eigh(basis[tied] @ basis[tied].T)
        if eigenvalues[-1] > 1 - 1e-9:
            return np.isin(cell, small[tied[np.abs(vectors[:, -1]) > 1e-6]])
    return np.zeros(len(cell), bool)


def shown_count(number: int) -> str:
    """A number at risk, for a figure."""
    return f"<{MIN_CATEGORY}" if too_few(number) else f"{number:,}"


def counts_at_horizons(counts: Any, times: np.ndarray, horizons: Any) -> pd.Series:
    """Counts along a curve would give its steps back, so they are missing except at 0 and the horizons."""
    return pd.Series(counts, dtype="Int64").where(np.isin(times, [0, *horizons]) & ~too_few(counts))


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
    """Merge successive rows of counts (rows, kinds) until none is small, and give each run's last row."""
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
            if (value := significant(math.ceil(low / step - 1e-9) * step)) < high and value >= low:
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
    """Quantiles for a table, where rounding would be too coarse. They need MIN_PATIENTS known values.

    Each is the mean of the MIN_CATEGORY values around it. It is rounded after all if that changes nothing,
    or if one of the few most extreme values pulls the mean away, so that the mean would tell its size.
    """
    known = np.sort(values[np.isfinite(values)])
    exact, first = np.quantile(known, shares), np.multiply(shares, len(known) - 1) - MIN_CATEGORY // 2
    around = np.interp(first[:, None] + np.arange(MIN_CATEGORY), np.arange(len(known)), known)
    mean, rounded = around.mean(axis=1), shared_values(exact, known)
    too_high = (mean > around[:, -2]) & (around[:, -1] > known[-MIN_CATEGORY])
    too_low = (mean < around[:, 1]) & (around[:, 0] < known[MIN_CATEGORY - 1])
    return np.where((rounded == exact) | too_high | too_low, rounded, mean)


def shared_end(time: np.ndarray) -> float:
    """The end of follow-up, rounded up by at most a twentieth unless it is that of enough patients."""
    last = float(time.max())
    return last if np.count_nonzero(time == last) >= MIN_CATEGORY else roundest(last, 1.05 * last)


def check_apart(horizons: Any, event_times: np.ndarray, remedy: str = "drop one") -> None:
    """Results are exact at horizons, so two that are close must not enclose the events of a few patients."""
    horizons = np.unique(horizons)
    between = np.diff(np.searchsorted(np.sort(event_times), horizons, side="right"))
    for place in np.flatnonzero(too_few(between) & (np.diff(horizons) < _CLOSE * horizons[1:])):
        raise InputError(
            f"The horizons {horizons[place]:.10g} and {horizons[place + 1]:.10g} are so close that results "
            f"at both would show the day of a patient's event: {remedy}.",
            code="close-horizons",
        )


def spaced(wanted: Any, event_times: np.ndarray, last_time: float) -> np.ndarray:
    """Those of the `wanted` times that have MIN_PATIENTS events between them. The first are preferred."""
    kept, passed = list[float](), [0]
    for time in wanted:
        own = int(np.sum(event_times <= time))
        if time <= 0.95 * last_time and np.abs(np.subtract(passed, own)).min() >= MIN_PATIENTS:
            kept, passed = [*kept, time], [*passed, own]
    return np.sort(kept)


class Pooling(NamedTuple):
    """A curve that steps at events is shared as straight lines between a few `knots`.

    The events of a period are spread evenly over it. Periods have round `edges` and MIN_PATIENTS events or
    more, except that every horizon is an edge. A time at which many have their event keeps its step.
    """

    times: np.ndarray  # of the exact curve, ascending
    crowded: np.ndarray  # whether each has so many events that it keeps its step
    edges: np.ndarray  # from 0 to the end

    @classmethod
    def of(cls, times: np.ndarray, events: np.ndarray, horizons: Any, end: float) -> "Pooling":
        """From the number of `events`, which may be 0, at each of the distinct `times` up to the `end`."""
        crowded = events >= np.maximum(_period_size(np.cumsum(events), events.sum()) / 4, MIN_PATIENTS)
        each = np.repeat(times[~crowded], events[~crowded].astype(np.intp))
        fixed = np.unique([0.0, *horizons, end])
        places = np.append(0, np.searchsorted(each, fixed[1:], side="right"))
        edges = [edge for first, last in pairwise(places) for edge in _edges(each, first, last)]
        return cls(times, crowded, np.union1d(fixed, np.clip(edges, 0, end)))

    @property
    def knots(self) -> np.ndarray:
        steps = self.times[self.crowded]
        return np.unique([*self.edges, *steps, *(significant(time * _JUST_BEFORE) for time in steps)])

    def curve(self, exact: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
        """The pooled curve at the knots, or `at` other times, from the `exact` one's values at the `times`.

        The two agree at every edge after 0.
        """
        jumps, at = np.diff(exact, prepend=0.0), self.knots if at is None else at
        kept, spread = (np.append(0.0, np.cumsum(jumps * own)) for own in (self.crowded, ~self.crowded))
        at_edges = spread[np.searchsorted(self.times, self.edges, side="right")] * (self.edges > 0)
        return kept[np.searchsorted(self.times, at, side="right")] + np.interp(at, self.edges, at_edges)


def _period_size(done: Any, total: float) -> Any:
    """How many events a period holds if it starts after `done` of the `total`.

    It is MIN_PATIENTS, but more in the middle of a large cohort's curve, which keeps the file small. Periods
    stay short near the start, where the highest risks rise, and near the end, where few are at risk. The
    constants come from no theory: they were chosen so that longer periods move no risk by over about 0.003.
    """
    nearer = np.minimum(done, 1.5 * (total - done))  # the events from here to the nearer end
    return np.maximum(np.minimum((nearer / 150) ** 2, nearer / 12), MIN_PATIENTS)


def _edges(each: np.ndarray, first: int, last: int) -> list[float]:
    """The times that cut the events each[first:last] into periods; `each` has every event's time, ascending.

    Once a period is full, its edge is the roundest number among the next few events, so a reader cannot tell
    which of them it lies beside. The first and the last event of all get an edge some way outside them.
    """
    edges, others = list[float](), MIN_CATEGORY - 1
    if last - first < MIN_PATIENTS:
        return edges
    if first == 0:
        edges.append(roundest(2 * each[0] - each[MIN_PATIENTS - 1], each[0]) if each[0] < each[others] else 0)
    if last == len(each):
        edges.append(roundest(each[-1], max(2 * each[-1] - each[-1 - others], 1.05 * each[-1])))
    while (place := first + int(_period_size(first, len(each))) - 1) + MIN_PATIENTS < last:
        latest = max(place + others, np.searchsorted(each, each[place], side="right"))
        low, high = each[place], each[min(latest, last - MIN_PATIENTS)]
        edge = roundest(low, high)
        # Near the end there are fewer events to hide among, so the edge must fall well clear of them.
        if latest > last - MIN_PATIENTS and (
            edge in each[place:last] or 4 * (high - low) < each[place + others] - low
        ):
            break
        first = int(np.searchsorted(each, edge, side="right"))
        edges.append(edge)
    return edges


def _shared_value(value: float, among: np.ndarray) -> float:
    """Round to ever larger steps of 1, 2 or 5 times a power of ten, until enough round to the same."""

    def sharing(low: float, high: float) -> bool:
        return bool(np.searchsorted(among, high, side="right") - np.searchsorted(among, low) >= MIN_CATEGORY)

    above = min(int(np.searchsorted(among, value)), len(among) - 1)
    neighbours = among[max(above - int(among[above] > value), 0) : above + 1]
    if all(sharing(own, own) for own in neighbours):
        return value
    near = among[max(above - MIN_CATEGORY, 0) : above + MIN_CATEGORY]
    power = math.floor(math.log10(np.sort(np.abs(near - value))[MIN_CATEGORY - 1]))
    steps = (digit * 10.0**each for each in count(power) for digit in (1, 2, 5))
    cells = ((significant(round(value / step) * step), step / 2) for step in steps)
    return next(middle for middle, half in cells if sharing(middle - half, middle + half))


def significant(value: float, digits: int = 10) -> float:
    """To so many significant digits. The default only drops those that binary fractions add."""
    return float(f"{value:.{digits}g}") + 0.0
