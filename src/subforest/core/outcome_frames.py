"""The `y` of the library: from the user's table to an `Outcome`, and back.

A table carries the causes and the unit of time in its `attrs`.
pandas hands `attrs` on to whatever is made from a table, a choice of its rows and a recoding alike. So each
label remembers the rows that it was made for. It holds for any choice of those rows, in any order, and also
where follow-up was cut short. A label that the user put there is taken at its word.
"""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, as_pandas
from subforest.core.outcome import Outcome, settled
from subforest.core.phrases import listing, quoted

if TYPE_CHECKING:
    import pandas as pd

_ENTRY = re.compile(r"entry|enter|start|trunc|^t(ime)?_?0$")
_ENOUGH = 10  # events, from which on it is no accident if their times keep their order
_SURE = np.log(1000)  # ln of the likelihood ratio from which two statuses count as swapped


@dataclass(frozen=True, eq=False)
class _Origin:
    outcome: Outcome

    def __deepcopy__(self, memo: dict) -> Self:
        """pandas copies `attrs` at every step, which this makes free."""
        return self


class _Causes(list):
    origin: _Origin


class _Unit(str):
    origin: _Origin


def as_outcome(y: Any) -> Outcome:
    """From a table or record array that names time and status, a scikit-survival outcome array, or an array
    with the columns time, status."""
    if isinstance(y, Outcome):
        return y
    y = as_pandas(y)
    records = y.dtype.names if isinstance(y, np.ndarray) else None
    names = {str(name).lower(): name for name in records or getattr(y, "columns", ())}
    if "time" in names and "status" in names:
        outcome = Outcome.checked(y[names["time"]], y[names["status"]])
        _refuse_entry({name: y[names[name]] for name in names if _ENTRY.search(name)}, outcome.time)
        return outcome.labelled(*_labels_of(y, outcome))
    if records and len(records) == 2:
        for time_field, status_field in (records[::-1], records):
            if y.dtype[status_field].kind == "b" or status_field.lower() in ("status", "event"):
                return Outcome.coded(y[time_field], y[status_field])
    if names:
        raise InputError(f"y needs the columns time and status, but has {listing(names.values())}.")
    y = np.asanyarray(y)
    if y.ndim != 2 or y.shape[1] != 2:
        raise InputError(f"y needs two columns, time and status, but has the shape {y.shape}.")
    return Outcome.coded(y[:, 0], y[:, 1])


def as_frame(outcome: Outcome) -> "pd.DataFrame":
    """A table for users, with the default index."""
    import pandas as pd

    frame = pd.DataFrame({"time": outcome.time, "status": outcome.status})
    frame.attrs = {"causes": _Causes(outcome.causes), "unit": outcome.unit and _Unit(outcome.unit)}
    for label in filter(None, frame.attrs.values()):
        label.origin = _Origin(outcome)
    return frame


def _refuse_entry(columns: dict[str, Any], time: np.ndarray) -> None:
    for name, column in columns.items():
        entry = as_floats(column, name) if column.dtype.kind in "iuf" else np.zeros(len(time))
        if np.any(entry > 0) and (name == "entry" or not np.any(settled(entry) > time)):
            raise InputError(
                f"y has the column {quoted(name)}, but there is no delayed entry: every subject must be "
                "at risk from time 0."
            )


def _labels_of(y: Any, outcome: Outcome) -> tuple[list[Any] | None, str | None]:
    """The causes and the unit of y, which holds this outcome; None for one that is absent or stale."""
    attrs = getattr(y, "attrs", {})
    causes, unit = attrs.get("causes"), attrs.get("unit")
    if origin := getattr(causes, "origin", None) or getattr(unit, "origin", None):
        same_causes, same_unit = _what_holds(origin.outcome, outcome, y.index.to_numpy())
        causes = causes if same_causes or not isinstance(causes, _Causes) else None
        unit = unit if same_unit or not isinstance(unit, _Unit) else None
    return causes and list(causes), unit and str(unit)


def _what_holds(old: Outcome, new: Outcome, index: np.ndarray) -> tuple[bool, bool]:
    """Whether the statuses still mean what they did, and whether the times do."""
    if len(new) > len(old) and np.array_equal(new.time[: len(old)], old.time):  # others were appended
        new = new.take(index := np.arange(len(old)))
    time, status = new.time, new.status
    events = np.flatnonzero(status) if status.any() else np.arange(len(status))
    if index.dtype.kind in "iu" and 0 <= index.min() <= index.max() < len(old.time):
        now, then = time[events], old.time[index[events]]
        same_events = np.array_equal(status[events], old.status[index[events]])
        if np.allclose(now, then, 1e-6, 0):
            return same_events, True
        same_statuses = len(events) >= _ENOUGH and np.array_equal(status, old.status[index])
        if same_statuses and np.all(np.diff(now[np.lexsort([now, then])]) >= 0):
            return True, bool(np.isclose(np.median(now), np.median(then), 0.1, 0))
    return _without_index(old, new, events)


def _without_index(old: Outcome, new: Outcome, events: np.ndarray) -> tuple[bool, bool]:
    """The same, where the index does not lead back to the old rows: each event must be one of theirs."""
    time, status = new.time, new.status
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
