"""Files with a time and an indicator for each event, such as relapse and death. The first event counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.cohort import column_names as names
from subforest.cohort import time_and_status
from subforest.cohort.endpoints import SCALES, rounding_steps
from subforest.cohort.incomplete_rows import FEW, SIGNIFICANT, rank_sum
from subforest.cohort.missing_codes import means_unknown
from subforest.cohort.options import CohortOptions
from subforest.cohort.table import Table
from subforest.cohort.values.labels import matcher
from subforest.cohort.values.spelling import MISSING_WORDS, fold
from subforest.core.errors import InputError, raise_later
from subforest.core.notes import note
from subforest.core.outcome import DAYS, EVENT, Outcome
from subforest.core.phrases import counted, listing, option, quoted
from subforest.core.vocabulary import NO, TICKS, YES

_TIE = 1e-9  # times that differ by a smaller share are equal
_NEGLIGIBLE = 0.01  # of the median follow-up: a gap that may be rounding, or a death on the day after a visit


class _Event(NamedTuple):
    name: str
    occurred: np.ndarray  # 1, 0, or NaN if unknown
    time: np.ndarray  # of the event, or at which follow-up for it ended


def first_event(table: Table, spec: CohortOptions, main: Outcome) -> Outcome:
    """The `main` outcome with the competing events brought in. What is unknown is NaN, or MISSING.

    The event of interest wins a tie. Whoever has no event is censored where the shortest follow-up ends.
    """
    time, status, n_causes = main.time, main.status, len(main.causes)
    events = [
        _Event(table.find(spec.status), 1.0 * (status > 0), time),
        *_competing_events(table, spec, main),
    ]
    first, which = np.full(len(time), np.inf), np.full(len(time), -1)
    for k, event in enumerate(events):
        earlier = (event.occurred == 1) & (event.time < first * (1 - _TIE))
        first[earlier], which[earlier] = event.time[earlier], k
    for k, event in enumerate(events):
        # An undated event may have come first, unless it is death, which nothing follows.
        undated = (event.occurred == 1) & np.isnan(event.time)
        undated &= (which < 0) | (not names.named_for_death(event.name))
        first[undated], which[undated] = np.nan, k
    for k, event in enumerate(events[1:], 1):
        tied = (event.occurred == 1) & (status == EVENT) & np.isclose(event.time, time, _TIE, 0)
        if tied.sum() >= FEW and np.all(status[event.occurred == 1] == EVENT) and not np.any(which == k):
            problem = f"never comes before the event in {quoted(events[0].name)}, which seems to include it"
            remedy = f"give a {option('status')} of the event alone, or do not name this one as competing"
            raise table.error(event.name, problem, remedy)
    # An indicator is often left empty once another event has ended follow-up. Then the first event is known.
    unknown = [np.isnan(each.occurred) & ((which < 0) | (each.time < first * (1 - _TIE))) for each in events]

    ends = np.array([np.where(each.occurred == 0, each.time, np.nan) for each in events])
    end = np.fmax.reduce(ends) if spec.after_follow_up == "count" else np.fmin.reduce(ends)
    if spec.after_follow_up != "count":
        which[_after_follow_up(table, events, first, which, end, stated=bool(spec.after_follow_up))] = -1
    cause = np.select(
        [np.any(unknown, axis=0), which < 0, which == 0],
        [time_and_status.MISSING, 0, status],
        which + n_causes,
    )
    causes = [*main.causes, *("death" if names.named_for_life(x.name) else x.name for x in events[1:])]
    return replace(main, time=np.where(which < 0, end, first), status=cause.astype(np.int8), causes=causes)


def _after_follow_up(
    table: Table, events: list[_Event], first: np.ndarray, which: np.ndarray, end: np.ndarray, stated: bool
) -> np.ndarray:
    """Marks the first events that came after follow-up for another had ended, which nobody looked for then.

    Censoring them at that end is right if the end had nothing to do with them. It is not if it was the last
    visit before a death, so unless the user has `stated` a reading, such a sign stops the run.
    """
    followed = np.fmin(first, end)
    known = followed[np.isfinite(followed)]
    late = (which >= 0) & (first - end > _NEGLIGIBLE * (np.median(known) if len(known) else 0))
    for k, event in enumerate(events):
        if not (count := int(np.sum(own := late & (which == k)))):
            continue
        when = f"only after follow-up for {'another event' if k == 0 else quoted(events[0].name)} had ended"
        found = f"{counted(count, 'patient')} had {quoted(event.name)} {when}"
        most = count > np.sum(which == k) / 3
        if not stated and count >= FEW and (most or _follows_closely(event, own, end, which == k)):
            raise_later(
                InputError(
                    f"{table.name}: {found}, too many or too soon to be chance; if no other event came in "
                    f"between say {option('after_follow_up', 'count')}, or to censor them at that end say "
                    f"{option('after_follow_up', 'censor')}."
                )
            )
        else:
            note("after-follow-up", f"{found}, and count as censored at that end.")
    return late


def _follows_closely(event: _Event, late: np.ndarray, end: np.ndarray, firsts: np.ndarray) -> bool:
    """Whether the event is over twice as frequent soon after the `end` as it is overall."""
    rate = np.sum(event.occurred == 1) / np.nansum(np.fmax(event.time, np.where(event.occurred == 0, end, 0)))
    gaps = event.time - end
    at_risk = gaps[late | ((event.occurred == 0) & (gaps > 0))]
    for window in np.quantile(gaps[late], [0.25, 0.5, 1]):
        observed, expected = np.sum(gaps[late] <= window), rate * np.minimum(at_risk, window).sum()
        if observed - 2 * expected >= max(FEW, 0.02 * firsts.sum()):
            return True
    return False


def with_event_time(table: Table, spec: CohortOptions, main: Outcome) -> Outcome:
    """Whoever has a time in the column `event_time`, within their follow-up, had the event then."""
    at = _other_time(table, table.find(str(spec.event_time)), spec, main)
    had = ~np.isnan(at) & ((main.status == EVENT) | ~(at > main.time * (1 + _TIE)))
    return replace(main, time=np.where(had, at, main.time), status=np.where(had, np.int8(EVENT), main.status))


def time_columns(table: Table, spec: CohortOptions) -> list[str]:
    """The columns of the competing events' times. Two events may share one, so it may occur twice."""
    split = ([entry] if entry in table else entry.split(",") for entry in spec.competing_time)
    return [table.find(name) for entries in split for name in entries]


def event_labels(name: str, labels: list[str]) -> list[str] | None:
    """Which of an indicator's labels says that its event occurred, or None if the words do not tell."""
    labels = [label for label in labels if not _is_unknown(label)]
    if names.named_for_life(name) and set(map(fold, labels)) <= YES | NO | TICKS:
        return [label for label in labels if fold(label) in NO] or None
    rest = [label for label in labels if not names.means_no_event(label)]
    if len(rest) != 1 or fold(rest[0]) in YES | TICKS or names.speaks_of_death(rest[0]):
        return rest if len(rest) <= 1 else None
    return rest if len(labels) > 1 and not rest[0].isdigit() else None


def _is_unknown(label: str) -> bool:
    return label.lower() in MISSING_WORDS or means_unknown(label)


def _competing_events(table: Table, spec: CohortOptions, main: Outcome) -> list[_Event]:
    times = time_columns(table, spec)
    indicators = table.find_all(spec.competing_status) or times
    if times and len(times) != len(indicators):
        raise InputError(f"Give one {option('competing_time')} for each {option('competing_status')}.")
    if table.find(spec.status) in indicators:
        raise InputError(f"{option('status')} and {option('competing_status')} must be different columns.")
    events = []
    for k, name in enumerate(indicators):
        at = _other_time(table, times[k], spec, main) if times else main.time
        if table.kind(name) == "dates" or times[k : k + 1] == [name]:
            events.append(_Event(name, _occurred_if_filled(table, name, at if name in times else None), at))
        else:
            events.append(
                _Event(name, _occurred(table, name, spec, np.where(main.status > 0, np.nan, at)), at)
            )
    return events


def _other_time(table: Table, column: str, spec: CohortOptions, main: Outcome) -> np.ndarray:
    """Another event's time, in the unit of follow-up."""
    if spec.start:
        return time_and_status.read_dates_apart(table, column, main.unit or "years", spec)
    if table.kind(column) == "dates":
        remedy = f"if follow-up ends with that event, name it as {option('competing_status', column)} instead"
        raise table.error(column, f"holds dates, which need {option('start')}", remedy)
    time = time_and_status.read_time(table, column, main.unit, spec)[0]
    # Follow-up for both events mostly ends together, which shows the ratio of their units.
    own_step, main_step = rounding_steps(np.column_stack([time, main.time])[:300])

    def equal(scale: float, rows: np.ndarray | slice) -> np.ndarray:
        return np.abs(time[rows] - scale * main.time[rows]) <= 0.5001 * (own_step + scale * main_step)

    sample = np.flatnonzero(time > 0)[:5000]
    matches = {scale: equal(scale, sample).sum() for scale in SCALES}
    scale = max(matches, key=matches.__getitem__)
    if matches[scale] < max(FEW, 0.2 * len(sample), 0 if scale == 1 else 3 * matches[1]):
        own = time_and_status.named_unit(table, column, spec)
        wanted = main.unit or time_and_status.named_unit(table, str(spec.time), spec)
        if own and not wanted and not 0.25 < np.nanmedian(time) / np.nanmedian(main.time) < 4:
            remedy = f"give the unit of {quoted(spec.time)} with {option('time_unit')}"
            raise table.error(column, f"is in {own}, by its name", remedy)
        scale = DAYS[wanted] / DAYS[own] if own and wanted else 1
    if scale == 1:
        return time
    note("converted", f"Column {quoted(column)} was divided by {scale:.4g}, into the unit of follow-up.")
    return np.where(equal(scale, slice(None)), main.time, time / scale)


def _occurred_if_filled(table: Table, column: str, times: np.ndarray | None) -> np.ndarray:
    """Who had the event, by a column such as a date of death that is its own indicator.

    A cell 'unknown' is an event without a date.
    """
    absent = np.isnan(table.dates(column, [column]) if times is None else times)
    text = table.text(column)
    if not absent.any():
        none = option("missing", f"{column}={text.mode()[0]}")
        remedy = (
            f"name its indicator with {option('competing_status')}, or what stands for none, as in {none}"
        )
        raise table.error(column, "has a value for everyone, so it does not say who had that event", remedy)
    undated = text.str.lower().isin(["unknown", "[unknown]", "?", "missing"]).to_numpy()
    return 1.0 * (~absent | (undated & table.empty(column).any()))


def _occurred(table: Table, column: str, spec: CohortOptions, time: np.ndarray) -> np.ndarray:
    """1 where the indicator says that its event occurred, 0 where it did not, and NaN where it is missing.

    `time` is that of the patients who have no other event.
    """
    values, book = table.labels(column), table.value_labels.get(column, {})
    found = list(values.categories)
    entries = [
        x.partition("=")[2] for x in spec.competing if time_and_status.of_indicator(table, x) == column
    ]
    if not (scoped := bool(entries)) and spec.competing:  # a label that the status has is meant for that
        in_status = matcher([*table.labels(spec.status).categories, *table.value_labels.get(spec.status, ())])
        entries = [x for entry in spec.competing for x in entry.split(",") if not in_status(x)]
    stated = list(time_and_status.label_roles(found, book, {2: entries}, scoped)) if entries else []
    labels = stated or event_labels(column, found)
    if labels is None and set(codes := {code: x for code, x in book.items() if x in found}) == {"0", "1"}:
        labels = [codes["1"]]
    others = [label for label in found if label not in (labels or ()) and not _is_unknown(label)]
    choices = [option("competing", f"{column}={label}") for label in [*(labels or ()), *others][:5]]
    remedy = f"say which is the event: {' or '.join(choices)}"
    if labels is None or (stated and not scoped and len(others) > 1 and not spec.censored):
        problem = f"has labels with no stated meaning ({listing(map(quoted, others), 12)})"
        raise table.error(column, problem, remedy)
    occurred = np.select([values.isin(labels), values.isin(others)], [1.0, 0.0], np.nan)
    if not others:  # a tick box
        occurred[table.empty(column)] = 0
    if not stated and not names.named_for_life(column) and not any(map(names.speaks_of_death, labels)):
        # Events cut follow-up short, so if these come at its long end, they may be the censored.
        chance, z = rank_sum(time[occurred == 1], time[occurred == 0])
        late = chance > 0.7 and z > SIGNIFICANT and not names.speaks_of_death(column)
        if late or names.named_for_censoring(column) or (names.named_either_way(column) and z > -2):
            raise table.error(column, f"may have {quoted(listing(labels))} for no event", remedy)
    return occurred
