"""Files with a time and an indicator for each event, such as relapse and death. The first event counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.cohort import time_and_status
from subforest.cohort.column_names import named_for_death
from subforest.cohort.incomplete_rows import FEW
from subforest.cohort.options import CohortOptions
from subforest.cohort.table import Table
from subforest.cohort.values.cells import Unusable
from subforest.cohort.values.recoding import empty_cells
from subforest.cohort.values.spelling import MISSING_WORDS
from subforest.core.errors import InputError, raise_later
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import counted, listing, option, quoted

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
    time, status, unit, n_causes = main.time, main.status, main.unit, len(main.causes)
    events = [_Event(table.find(spec.status), 1.0 * (status > 0), time), *_competing(table, spec, unit, time)]
    first, which = np.full(len(time), np.inf), np.full(len(time), -1)
    for k, event in enumerate(events):
        earlier = (event.occurred == 1) & (event.time < first * (1 - _TIE))
        first[earlier], which[earlier] = event.time[earlier], k
    for k, event in enumerate(events):
        # An undated event may have come first, unless it is death, which nothing follows.
        undated = (event.occurred == 1) & np.isnan(event.time)
        undated &= (which < 0) | (not named_for_death(event.name))
        first[undated], which[undated] = np.nan, k
    # An indicator is often left empty once another event has ended follow-up. Then the first event is known.
    unknown = [np.isnan(each.occurred) & ((which < 0) | (each.time < first * (1 - _TIE))) for each in events]

    ends = np.array([np.where(each.occurred == 0, each.time, np.nan) for each in events])
    end = np.fmax.reduce(ends) if spec.after_follow_up == "count" else np.fmin.reduce(ends)
    if spec.after_follow_up != "count":
        which[_after_follow_up(table, events, first, which, end, settled=bool(spec.after_follow_up))] = -1
    cause = np.select(
        [np.any(unknown, axis=0), which < 0, which == 0],
        [time_and_status.MISSING, 0, status],
        which + n_causes,
    )
    causes = [*main.causes, *(each.name for each in events[1:])]
    return replace(main, time=np.where(which < 0, end, first), status=cause.astype(np.int8), causes=causes)


def _after_follow_up(
    table: Table, events: list[_Event], first: np.ndarray, which: np.ndarray, end: np.ndarray, settled: bool
) -> np.ndarray:
    """Marks the first events that came after follow-up for another had ended, which nobody looked for then.

    Censoring them at that end is right if the end had nothing to do with them. It is not if it was the last
    visit before a death, so unless the user has `settled` this, such a sign stops the run.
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
        if not settled and count >= FEW and (most or _follows_closely(event, own, end, which == k)):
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


def _competing(table: Table, spec: CohortOptions, unit: str | None, time: np.ndarray) -> list[_Event]:
    indicators, times = table.find_all(spec.competing_status), _columns(table, spec.competing_time)
    indicators = indicators or times
    if times and len(times) != len(indicators):
        raise InputError(f"Give one {option('competing_time')} for each {option('competing_status')}.")
    if table.find(spec.status) in indicators:
        raise InputError(f"{option('status')} and {option('competing_status')} must be different columns.")
    events = []
    for k, name in enumerate(indicators):
        at = _time(table, times[k], spec, unit) if times else time
        occurred = _occurred(table, name, spec) if spec.competing_status else _filled(table, name, at)
        events.append(_Event(name, occurred, at))
    return events


def _columns(table: Table, entries: list[str]) -> list[str]:
    """As `find_all`, but two events may share one column of times."""
    return [
        table.find(name) for entry in entries for name in ([entry] if entry in table else entry.split(","))
    ]


def _time(table: Table, column: str, spec: CohortOptions, unit: str | None) -> np.ndarray:
    if spec.start:
        return time_and_status.read_dates_apart(table, spec.start, column, unit or "years")
    return time_and_status.read_time(table, column, unit, spec)[0]


def _filled(table: Table, column: str, times: np.ndarray) -> np.ndarray:
    """For a column such as a date of death, which is its own indicator."""
    if not np.isnan(times).any():
        problem = "has a value for everyone, so it does not say who had that event"
        table.fail(column, Unusable(problem, None, f"name its indicator with {option('competing_status')}"))
    return 1.0 - np.isnan(times)


def _occurred(table: Table, column: str, spec: CohortOptions) -> np.ndarray:
    """1 where the indicator says that its event occurred, 0 where it did not, and NaN where it is missing."""
    if table.kind(column) == "dates":
        return 1.0 - empty_cells(table.column(column))
    values, book = table.labels(column), table.value_labels.get(column, {})
    found = list(values.categories)
    role_of = time_and_status.label_roles(found, book, {0: spec.censored, 2: spec.competing}, tell=False)
    if not spec.competing:
        role_of = {label: role for label, role in role_of.items() if role == 0}  # 2 is no default here
    if 2 not in role_of.values():
        role_of = (
            time_and_status.label_roles(
                found, book, {0: ["0", "no", "n"], 2: ["1", "yes", "y", "x"]}, tell=False
            )
            | role_of
        )
    left_over = [label for label in found if label not in role_of and label.lower() not in MISSING_WORDS]
    table.refuse(
        np.asarray(values.isin(left_over)),
        column,
        f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
        f"name each with {option('competing')}, {option('censored')} or {option('missing')}",
    )
    occurred = np.array([*(role_of.get(label, np.nan) / 2 for label in found), np.nan])[values.codes]
    if 0 not in role_of.values():  # a tick box
        occurred[empty_cells(table.column(column))] = 0
    return occurred
