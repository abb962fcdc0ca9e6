"""Follow-up time and status, from the user's own columns and labels."""

import numpy as np
import pyarrow as pa

from subforest.cohort.labels import matcher
from subforest.cohort.options import CohortOptions
from subforest.cohort.spelling import MISSING_WORDS, loose
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.phrases import listing, option, quoted

DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
ROLES = {0: "censored", 1: "event", 2: "competing"}
MISSING = -1
_PLAIN = {0: "censored", 1: "event of interest", 2: "competing event"}


def read_status(
    table: Table, column: str, spec: CohortOptions
) -> tuple[np.ndarray, list[str], dict[int, str]]:
    """Each row's status or MISSING, the causes' labels, and a name for each of the three roles."""
    values = table.labels(column)
    found = list(values.categories)
    role_of = _roles(found, table.value_labels.get(column, {}), spec)
    absent = MISSING_WORDS - {"unknown"}
    left_over = [label for label in found if label not in role_of and label.lower() not in absent]
    if left_over:
        table.refuse(
            np.asarray(values.isin(left_over)),
            column,
            f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
            _settling(left_over, role_of),
        )
    by_role = {role: [label for label in role_of if role_of[label] == role] for role in ROLES}
    causes = [", ".join(by_role[1] or spec.event or ["1"]), *by_role[2]]
    if len(causes) > MAX_CAUSES:
        raise InputError(
            f"{table.name}: column {quoted(column)} has {len(causes):,} causes, past the limit of "
            f"{MAX_CAUSES}; give the rarer ones a common label."
        )
    code_of = role_of | {label: code for code, label in enumerate(by_role[2], 2)}
    status = np.array([*(code_of.get(label, MISSING) for label in found), MISSING], np.int8)[values.codes]
    names = {role: _PLAIN[role] if all(map(str.isdigit, x)) else ", ".join(x) for role, x in by_role.items()}
    return status, causes, names


def causes_found(status: np.ndarray, causes: list[str]) -> tuple[np.ndarray, list[str]]:
    """The statuses and labels without the competing causes that nobody has."""
    kept = np.bincount(status, minlength=len(causes) + 1) > 0
    kept[:2] = True
    return (np.cumsum(kept) - 1).astype(np.int8)[status], [causes[i] for i in np.flatnonzero(kept[1:])]


def read_time(table: Table, column: str, unit: str | None) -> np.ndarray:
    values = table.column(column)
    if pa.types.is_duration(values.type):
        time = values.to_numpy() / np.timedelta64(1, "D") / DAYS[unit or "days"]
    elif table.kind(column) == "dates":
        raise InputError(
            f"{table.name}: column {quoted(column)} holds dates: use {option('start')} and {option('end')}, "
            f"not {option('time')}."
        )
    else:
        time = table.numbers(column)
    table.refuse(time < 0, column, "is negative")
    return time


def time_between(start: np.ndarray, end: np.ndarray, unit: str) -> np.ndarray:
    return (end - start) / np.timedelta64(1, "D") / DAYS[unit]


def read_dates_apart(table: Table, start: str, end: str, unit: str) -> np.ndarray:
    time = time_between(table.dates(start, [end]), table.dates(end, [start]), unit)
    table.refuse(time < 0, end, f"is before {quoted(start)}")
    remedy = f"if such a date stands for 'none', name it with {option('missing')}"
    table.refuse(
        time * DAYS[unit] > 130 * DAYS["years"], end, f"is over 130 years after {quoted(start)}", remedy
    )
    return time


def _settling(left_over: list[str], role_of: dict[str, int]) -> str:
    """The options that would give these labels a meaning."""
    general = f"name each with {', '.join(map(option, ROLES.values()))} or {option('missing')}"
    if not {0, 1} <= set(role_of.values()) or len(left_over) > MAX_CAUSES:
        return general
    competing = ",".join([*(label for label, role in role_of.items() if role == 2), *left_over])
    return f"if they are competing events say {option('competing', competing)}, or else {general}"


def _roles(found: list[str], book: dict[str, str], spec: CohortOptions) -> dict[str, int]:
    """Each found label's role, in the user's order. A file's code for a label also names it."""
    by_label, by_code = matcher(found), matcher(book)

    def spelled(text: str) -> list[str]:
        label = by_label(text) or by_label(book.get(by_code(text), ""))
        same = [other for other in found if loose(other) == loose(label or text)]
        return [label] if label and not any(map(str.isdigit, same)) else same

    role_of: dict[str, int] = {}
    for role, name in ROLES.items():
        for entry in getattr(spec, name):
            for text in [entry] if spelled(entry) else entry.split(","):
                if not spelled(text):
                    note("unused-label", f"No row has the status {quoted(text)}, given as {option(name)}.")
                for label in spelled(text):
                    if role_of.setdefault(label, role) != role:
                        both = f"{option(ROLES[role_of[label]])} and {option(name)}"
                        raise InputError(f"The status {quoted(label)} is given as both {both}.")
    for role, name in ROLES.items():
        if not getattr(spec, name):
            for label in spelled(str(role)):
                role_of.setdefault(label, role)
    return role_of
