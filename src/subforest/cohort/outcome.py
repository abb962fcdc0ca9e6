"""Follow-up time and status, from the user's own columns and labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from subforest.cohort.labels import matcher
from subforest.cohort.spelling import MISSING_WORDS, loose
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.phrases import listing, quoted

DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
ROLES = {0: "censored", 1: "event", 2: "competing"}
MISSING = -1

Labels = str | int | float | Iterable[Any] | None


def read_status(
    table: Table, column: str, named: dict[int, Labels]
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Status 0, 1, 2 or MISSING, and the labels found for each. A role without labels has its own number."""
    values = table.labels(column)
    found = list(values.categories)
    book = table.value_labels.get(table.find(column), {})
    role_of = _roles(table, found, book, named)
    for label in found:
        if label.lower() in MISSING_WORDS - {"unknown"}:
            role_of.setdefault(label, MISSING)
    left_over = [label for label in found if label not in role_of]
    if left_over:
        table.refuse(
            np.isin(values.codes, [i for i, label in enumerate(found) if label not in role_of]),
            column,
            f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
            "name each with --event, --competing, --censored or --missing",
        )
    status = np.array([*(role_of[label] for label in found), MISSING], np.int8)[values.codes]
    return status, {role: [label for label in found if role_of[label] == role] for role in ROLES}


def read_time(table: Table, column: str, unit: str | None) -> np.ndarray:
    values = table.column(column)
    if pa.types.is_duration(values.type):
        time = values.to_numpy() / np.timedelta64(1, "D") / DAYS[unit or "days"]
    elif table.kind(column) == "dates":
        raise InputError(
            f"{table.name}: column {quoted(column)} holds dates: use --start and --end, not --time."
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
    remedy = "if such a date stands for 'none', name it with --missing"
    table.refuse(
        time * DAYS[unit] > 130 * DAYS["years"], end, f"is over 130 years after {quoted(start)}", remedy
    )
    return time


def _roles(table: Table, found: list[str], book: dict[str, str], named: dict[int, Labels]) -> dict[str, int]:
    """Each found label's role. The user may give a label or, where the file has both, its code."""
    by_label, by_code = matcher(found), matcher(book)

    def spelled(text: str) -> list[str]:
        label = by_label(text) or by_label(book.get(by_code(text), ""))
        same = [other for other in found if loose(other) == loose(label or text)]
        return [label] if label and not any(map(str.isdigit, same)) else same

    role_of: dict[str, int] = {}
    for role, labels in named.items():
        for entry in texts(labels):
            for text in [entry] if spelled(entry) else entry.split(","):
                if not spelled(text):
                    table.notes[f"No row has the status {quoted(text)}, given as --{ROLES[role]}."] = None
                for label in spelled(text):
                    if role_of.setdefault(label, role) != role:
                        both = f"--{ROLES[role_of[label]]} and --{ROLES[role]}"
                        raise InputError(f"The status {quoted(label)} is given as both {both}.")
    for role in ROLES:
        if not texts(named[role]):
            for label in spelled(str(role)):
                role_of.setdefault(label, role)
    return role_of


def texts(labels: Labels) -> Sequence[str]:
    if labels is None:
        return []
    return [
        str(label)
        for label in ([labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else labels)
    ]
