"""Events that another column records and the status does not.

If deaths count as censoring, every risk is overstated. Such a column differs among the censored, and those
whom it marks have the shorter follow-up, since the event ended it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort import column_names as names
from subforest.cohort.endpoints import Endpoint, is_earlier, named_for_an_event, stem
from subforest.cohort.first_event import event_labels, time_columns
from subforest.cohort.incomplete_rows import FEW, SIGNIFICANT, rank_sum
from subforest.cohort.options import CohortOptions
from subforest.cohort.screening_sample import Sample
from subforest.cohort.table import ColumnError, Table
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, EVENT
from subforest.core.phrases import option, options, quoted


class HiddenEvent(NamedTuple):
    column: str  # its indicator, or else its time
    time: str | None
    label: str | None  # the indicator's value for the event, if the user must name it
    rows: np.ndarray  # of the sample: the censored who had it
    by_values: bool = False  # only its values suggest an event, so it may be a baseline covariate


def hidden_events(table: Table, sample: Sample, endpoints: list[Endpoint]) -> list[HiddenEvent]:
    """The columns that may record an event in the censored, the surest first."""
    found, censored = [], sample.outcome.status == CENSORED
    nothing_competes = sample.outcome.status.max() <= EVENT
    for endpoint in (each for each in endpoints if not is_earlier(each.lag)):
        # Where nothing competes, follow-up may also have ended at the last visit before that event.
        soon = 0.25 * np.nanmedian(sample.column(endpoint.time)) if nothing_competes else 0
        ended = censored & (endpoint.lag >= 0) & (endpoint.lag <= soon)
        if endpoint.indicators:
            found.append(_indicated(sample, endpoint.indicators[0], endpoint.time, ended))
        elif _several(censored & np.isnan(endpoint.lag), censored) and (
            names.speaks_of_death(endpoint.time) or _shorter(sample, ended, censored)[1] > SIGNIFICANT
        ):
            found.append(HiddenEvent(endpoint.time, endpoint.time, None, ended))
    claimed = {name for each in endpoints for name in each.indicators}
    for name in (name for name in sample.names if name not in claimed and names.named_for_death(name)):
        if table.kind(name) != "dates":
            if 2 <= len(sample.marks(name)) <= 4:
                found.append(_indicated(sample, name, None, censored))
        elif nothing_competes or name in sample.categories:  # or else it has shown when they died
            time = None if name in sample.categories else name
            found.append(HiddenEvent(name, time, None, censored & ~np.isnan(sample.column(name))))
    claimed |= {each.column for each in found}
    return found + [each for each in _by_values(sample) if each.column not in claimed]


def censored_events(
    table: Table, sample: Sample, found: list[HiddenEvent], spec: CohortOptions
) -> Iterator[ColumnError]:
    """One question for each event, however many columns record it."""
    problem = "records another event in patients who count as censored, which overstates the risk"
    ignored, kept = table.find_all(spec.ignore_event), table.find_all(spec.keep)
    censored = sample.outcome.status == CENSORED
    asked = np.zeros_like(censored)
    for event in sorted(found, key=lambda each: each.column not in ignored):
        name, rows = event.column, event.rows
        harmless = names.speaks_of_loss(event.label or name) or (event.by_values and name in kept)
        if harmless or not _several(rows & ~asked, censored) or not _several(censored & ~rows, censored):
            continue
        asked |= rows
        if name in ignored:
            note("censored-event", f"Column {quoted(name)} {problem}; it is ignored as asked.", "caution")
            continue
        remedy = f"if that event competes say {_as_competing(table, event, spec)}, "
        if sample.outcome.status.max() > EVENT:
            remedy = f"correct their status, or {remedy}"
        if name == event.time and np.mean(~np.isnan(sample.column(name)[sample.outcome.status == 1])) > 0.98:
            remedy += f"if it is the event of interest say {option('event_time', name)}, "
        if event.by_values:
            remedy += f"if it was known at the start say {option('keep', name)}, "
        yield table.error(name, problem, f"{remedy}or else {option('ignore_event', name)}")


def earlier_event_times(
    table: Table, sample: Sample, endpoints: list[Endpoint], indicator: str, excluded: Collection[str]
) -> Iterator[ColumnError]:
    """Questions about a column that seems to date the event, while follow-up runs on past it."""
    event = sample.outcome.status == EVENT
    for name, lag in ((each.time, each.lag) for each in endpoints if each.time not in excluded):
        filled = ~np.isnan(lag)
        named = stem(name) and stem(name) == stem(indicator) and filled[~event].sum() < 0.5 * np.sum(~event)
        own = named or np.sum(filled != event) <= 0.02 * event.sum()
        if own and is_earlier(lag) and min(np.sum(lag < 0), np.sum(~filled)) >= FEW:
            problem = "is filled in for those with the event, and is earlier than the end of their follow-up"
            remedy = f"if it dates the event say {option('event_time', name)}, or else "
            yield table.error(name, problem, remedy + option("exclude", name))


def _indicated(sample: Sample, name: str, time: str | None, among: np.ndarray) -> HiddenEvent:
    """The event that an indicator records: the value that its words suggest, or the shortest followed."""
    marks = sample.marks(name)
    if not names.named_either_way(name) and (labels := event_labels(name, list(marks))):
        return HiddenEvent(name, time, None, among & marks[labels[0]])
    labels = [label for label in marks if names.speaks_of_death(label)] or list(marks)
    label = max(labels, key=lambda label: _shorter(sample, marks[label] & among, among)[1])
    return HiddenEvent(name, time, label, among & marks[label])


def _by_values(sample: Sample) -> Iterator[HiddenEvent]:
    """Events that show only by their values, which go with a short follow-up among the censored.

    A late year of entry shortens follow-up too, so a second sign is needed: the value occurs in none or all
    of those with the event, it is named for an event, or it occurs both early and late in follow-up.
    """
    time, status = sample.outcome.time, sample.outcome.status
    censored, event = status == CENSORED, status == EVENT
    rank, n = pd.Series(time[censored]).rank().to_numpy(), int(censored.sum())
    counts, sums = sample.by_level(censored), sample.by_level(censored, rank - (n + 1) / 2)
    shorter = sums < -SIGNIFICANT * np.sqrt(counts * (n - counts) * (n + 1) / 12)  # Wilcoxon's test
    for j, level in np.argwhere(shorter[:, 1:] & (sample.distinct <= 10)[:, None]):
        name, mark = sample.names[j], sample.levels[:, j] == level + 1
        marks = sample.marks(name)
        label = next(label for label, rows in marks.items() if np.any(rows & mark))
        expected = event.sum() * time[mark].sum() / time.sum()  # events, at the whole cohort's rate
        none_or_all = (not np.any(mark & event) and expected >= 7) or (
            mark[event].all() and event.sum() - expected >= 20
        )
        chance = _shorter(sample, mark & censored, censored)[0]
        named = named_for_an_event(name) or names.speaks_of_death(label)
        first, last = mark[censored][rank <= 0.1 * n], mark[censored][rank > 0.75 * n]
        throughout = len(first) >= 10 and first.mean() > 0.9 and last.sum() >= max(FEW, 0.03 * len(last))
        if (
            none_or_all
            or (named and chance > 0.65)
            or (throughout and chance > 0.7 and status.max() <= EVENT)
        ):
            plain = event_labels(name, list(marks)) == [label] and not names.named_either_way(name)
            yield HiddenEvent(name, None, None if plain else label, mark & censored, by_values=True)


def _as_competing(table: Table, event: HiddenEvent, spec: CohortOptions) -> str:
    """The options to add to those given. Indicators and times pair off in turn, so both lists are filled."""
    indicators, times = table.find_all(spec.competing_status), time_columns(table, spec)
    end, new_indicators, new_times = str(spec.time or spec.end), [], []
    if indicators or event.column != event.time:
        new_indicators = [*times[len(indicators) :], event.column]
    if times or event.time:
        new_times = [end] * (len(indicators) - len(times)) + [event.time or end]
    if len(times) == 1 and not (indicators or event.time) and all(map(names.named_for_death, new_indicators)):
        new_indicators, new_times = [event.column], []  # it belongs to the date of death that is given
    needed = {"competing_status": new_indicators, "competing_time": new_times}
    needed["competing"] = [f"{event.column}={event.label}"] if event.label else []
    return options(**{name: values for name, values in needed.items() if values})


def _shorter(sample: Sample, marked: np.ndarray, among: np.ndarray) -> tuple[float, float]:
    """The chance that a marked patient's follow-up is shorter than another's, and its z."""
    return rank_sum(sample.outcome.time[among & ~marked], sample.outcome.time[marked])


def _several(rows: np.ndarray, among: np.ndarray) -> bool:
    """Whether these are more than a stray few."""
    return bool(rows.sum() >= max(3, 0.01 * among.sum()))
