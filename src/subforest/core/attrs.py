"""The causes and the unit of time that an outcome table carries in its `attrs`, and whether they still hold.

pandas hands `attrs` on to whatever is made from a table, a choice of its rows and a recoding alike. So each
label remembers the rows that it was made for. It holds for any choice of those rows, in any order, and also
where follow-up was cut short. A label that the user put there is taken at its word.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_ENOUGH = 10  # events, from which on it is no accident if their times keep their order
_SURE = np.log(1000)  # ln of the likelihood ratio from which two statuses count as swapped


@dataclass(frozen=True, eq=False)
class _Rows:
    time: np.ndarray
    status: np.ndarray

    def __deepcopy__(self, memo: dict) -> Self:
        """pandas copies `attrs` at every step, which this makes free."""
        return self


class _Causes(list):
    made_for: _Rows


class _Unit(str):
    made_for: _Rows


def attrs_for(time: np.ndarray, status: np.ndarray, causes: list[Any], unit: str | None) -> dict[str, Any]:
    """For a table of these rows, with the default index."""
    labels: dict[str, Any] = {"causes": _Causes(causes), "unit": unit and _Unit(unit)}
    labels["causes"].made_for = rows = _Rows(time, status)
    if unit:
        labels["unit"].made_for = rows
    return labels


def labels_of(y: Any, time: Any, status: np.ndarray) -> tuple[list[Any] | None, str | None]:
    """The causes and the unit of y, which has these columns; None for one that is absent or stale."""
    attrs = getattr(y, "attrs", {})
    causes, unit = attrs.get("causes"), attrs.get("unit")
    if rows := getattr(causes, "made_for", None) or getattr(unit, "made_for", None):
        same_causes, same_unit = _what_holds(rows, np.asarray(time, np.float64), status, y.index.to_numpy())
        causes = causes if same_causes or not isinstance(causes, _Causes) else None
        unit = unit if same_unit or not isinstance(unit, _Unit) else None
    return causes and list(causes), unit and str(unit)


def _what_holds(old: _Rows, time: np.ndarray, status: np.ndarray, index: np.ndarray) -> tuple[bool, bool]:
    """Whether the statuses still mean what they did, and whether the times do."""
    if len(time) > (n := len(old.time)) and np.array_equal(time[:n], old.time):  # others were appended
        time, status, index = time[:n], status[:n], np.arange(n)
    events = np.flatnonzero(status) if status.any() else np.arange(len(status))
    if index.dtype.kind in "iu" and 0 <= index.min() <= index.max() < len(old.time):
        now, then = time[events], old.time[index[events]]
        same_events = np.array_equal(status[events], old.status[index[events]])
        if np.allclose(now, then, 1e-6, 0):
            return same_events, True
        same_statuses = len(events) >= _ENOUGH and np.array_equal(status, old.status[index])
        if same_statuses and np.all(np.diff(now[np.lexsort([now, then])]) >= 0):
            return True, bool(np.isclose(np.median(now), np.median(then), 0.1, 0))
    return _without_index(old, time, status, events)


def _without_index(old: _Rows, time: np.ndarray, status: np.ndarray, events: np.ndarray) -> tuple[bool, bool]:
    """The same, where the index does not lead back to the old rows: each event must be one of theirs."""
    times, places = np.unique(old.time, return_inverse=True)
    at = times.searchsorted(time).clip(max=len(times) - 1)
    known, size = times[at] == time, int(old.status.max()) + 1
    if not known[events].all() or status.max() >= size:
        return False, bool(known[events].all())
    counts = np.bincount(places * size + old.status, minlength=len(times) * size).reshape(-1, size)
    at, status = at[known], status[known].astype(np.intp)
    if not counts[at, status][status > 0].all():
        return False, True
    # Where times are tied, every status may occur at each, and only their frequencies show a swap.
    logs = np.log(counts[at].clip(1e-9))
    fits = np.array([logs[status == code].sum(axis=0) for code in np.unique(status)])[:, np.unique(status)]
    gains = fits - fits.diagonal()[:, None]
    return bool((gains + gains.T).max() < _SURE), True
