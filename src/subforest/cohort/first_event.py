"""Files with a time and an indicator for each event, such as relapse and death. The first event counts."""

import numpy as np

from subforest.cohort import outcome
from subforest.cohort.cells import Unusable
from subforest.cohort.options import CohortOptions
from subforest.cohort.spelling import MISSING_WORDS
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import counted, listing, option, quoted


def first_event(
    table: Table, spec: CohortOptions, unit: str | None, time: np.ndarray, status: np.ndarray, n_causes: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Time (NaN if unknown) and status with the competing events brought in, and those causes' names.

    The event of interest wins a tie. Whoever has no event is censored where the shortest follow-up ends.
    """
    indicators, times = table.find_all(spec.competing_status), _columns(table, spec.competing_time)
    indicators = indicators or times
    if times and len(times) != len(indicators):
        raise InputError(f"Give one {option('competing_time')} for each {option('competing_status')}.")
    if table.find(spec.status) in indicators:
        raise InputError(f"{option('status')} and {option('competing_status')} must be different columns.")
    first, cause, shortest = np.where(status > 0, time, np.inf), status.copy(), time
    for k, indicator in enumerate(indicators):
        at = _time(table, times[k], spec, unit) if times else time
        occurred = (
            _occurred(table, indicator, spec) if spec.competing_status else _filled(table, indicator, at)
        )
        # Nobody looked for the event of interest between the end of its follow-up and a later death.
        unwatched = (occurred == 1) & (status == 0) & (at > time) & ~np.isclose(at, time, rtol=1e-9, atol=0)
        earlier = (occurred == 1) & ~unwatched & (at < first * (1 - 1e-9))
        first, cause[earlier] = np.where(earlier, at, first), n_causes + 1 + k
        first[np.isnan(occurred) | ((occurred == 1) & np.isnan(at))] = np.nan
        shortest = np.fmin(shortest, at)
        if late := int(unwatched.sum()):
            note(
                "after-follow-up",
                f"{counted(late, 'patient')} had {quoted(indicator)} only after follow-up for "
                f"{quoted(spec.status)} had ended, and count as censored at that end.",
                "caution" if late > earlier.sum() / 2 else "remark",
            )
    return np.where(np.isinf(first), shortest, first), cause, indicators


def _columns(table: Table, entries: list[str]) -> list[str]:
    """As `find_all`, but two events may share one column of times."""
    return [
        table.find(name) for entry in entries for name in ([entry] if entry in table else entry.split(","))
    ]


def _time(table: Table, column: str, spec: CohortOptions, unit: str | None) -> np.ndarray:
    if spec.start:
        return outcome.read_dates_apart(table, spec.start, column, unit or "years")
    return outcome.read_time(table, column, unit)[0]


def _filled(table: Table, column: str, times: np.ndarray) -> np.ndarray:
    """For a column such as a date of death, which is its own indicator."""
    if not np.isnan(times).any():
        problem = "has a value for everyone, so it does not say who had that event"
        table.fail(column, Unusable(problem, None, f"name its indicator with {option('competing_status')}"))
    return 1.0 - np.isnan(times)


def _occurred(table: Table, column: str, spec: CohortOptions) -> np.ndarray:
    """1 where the indicator says that its event occurred, 0 where it did not, and NaN where it is missing."""
    values, book = table.labels(column), table.value_labels.get(column, {})
    found = list(values.categories)
    role_of = outcome.label_roles(found, book, {0: spec.censored, 2: spec.competing}, tell=False)
    if not spec.competing:
        role_of = {label: role for label, role in role_of.items() if role == 0}  # 2 is no default here
    if 2 not in role_of.values():
        role_of = outcome.label_roles(found, book, {0: ["0", "no"], 2: ["1", "yes"]}, tell=False) | role_of
    left_over = [label for label in found if label not in role_of and label.lower() not in MISSING_WORDS]
    table.refuse(
        np.asarray(values.isin(left_over)),
        column,
        f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
        f"name each with {option('competing')}, {option('censored')} or {option('missing')}",
    )
    return np.array([*(role_of.get(label, np.nan) / 2 for label in found), np.nan])[values.codes]
