"""The `y` of the library: from the user's table to an `Outcome`, and back.

A table carries the causes and the unit of time in its `attrs`. pandas hands those on to whatever is made
from the table, a choice of its rows and a recoding alike. So each label remembers the outcome that it was
made for, and is dropped unless the events can be traced to that. A label that the user put there is believed.
"""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from subforest.core.cohort_design import with_design
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas
from subforest.core.outcome import Outcome, to_ten_digits
from subforest.core.phrases import listing, quoted

if TYPE_CHECKING:
    import pandas as pd

DESIGN_COLUMNS = ("entry", "weight", "cluster", "id")  # those that y may have, beside time and status
OTHER_COLUMNS = "other_columns"  # the key in y.attrs of any columns that are meant to go unused
_ENOUGH_EVENTS = 10  # with this many, it is no accident if all statuses are as they were


class _Label:
    """A list or a text that remembers its outcome. When the table is saved, it is written as a plain one."""

    origin: Outcome

    def __deepcopy__(self, memo: dict) -> Self:
        """pandas copies `attrs` at every step, which need not copy the origin."""
        twin = type(self)(self)  # type: ignore[call-arg]
        twin.origin = self.origin
        return twin


class _Causes(_Label, list): ...


class _Unit(_Label, str): ...


def as_outcome(y: Any) -> Outcome:
    """From a table or record array that names time and status, a scikit-survival outcome array, or an array
    with the columns time, status. A table may also have the `DESIGN_COLUMNS`, and no others."""
    if isinstance(y, Outcome):
        return y
    y = as_pandas(y)
    records = y.dtype.names if isinstance(y, np.ndarray) else None
    others = getattr(y, "attrs", {}).get(OTHER_COLUMNS, ())
    columns = [name for name in records or getattr(y, "columns", ()) if name not in others]
    names = {str(name).lower(): name for name in columns}
    if "time" in names and "status" in names:
        _refuse_unused(columns)
        outcome = Outcome.checked(y[names["time"]], y[names["status"]])
        design = {name: y[names[name]] for name in DESIGN_COLUMNS if name in names}
        return with_design(outcome.labelled(*_labels_of(y, outcome)), **design)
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

    design = zip(
        DESIGN_COLUMNS, (outcome.entry, outcome.weight, outcome.cluster, outcome.patient), strict=True
    )
    columns = {name: values for name, values in design if values is not None}
    frame = pd.DataFrame({"time": outcome.time, "status": outcome.status} | columns)
    frame.attrs = {"causes": _Causes(outcome.causes), "unit": outcome.unit and _Unit(outcome.unit)}
    for label in filter(None, frame.attrs.values()):
        label.origin = outcome
    return frame


def _refuse_unused(columns: list[Any]) -> None:
    """A column that was silently ignored, as `left` or `wt` would be, would give a wrong answer."""
    left = {"time", "status", *DESIGN_COLUMNS}
    for column in columns:
        if str(column).lower() not in left:
            raise InputError(
                f"y has the column {quoted(column)}, which would not be used: drop it, or if it is a time of "
                "entry, a sampling weight, a cluster or a patient's identifier, name it entry, weight, "
                "cluster or id.",
                code="unused-column",
            )
        left.remove(str(column).lower())


def _labels_of(y: Any, outcome: Outcome) -> tuple[list[Any] | None, str | None]:
    """The causes and the unit of y, which holds this outcome; None for one that is absent or stale."""
    attrs = getattr(y, "attrs", {})
    causes, unit = attrs.get("causes"), attrs.get("unit")
    if own := [label for label in (causes, unit) if isinstance(label, _Label)]:
        same_causes, same_unit = _labels_still_hold(own[0].origin, outcome, y.index.to_numpy())
        causes = causes if same_causes or not isinstance(causes, _Label) else None
        unit = unit if same_unit or not isinstance(unit, _Label) else None
    return causes and list(causes), unit and str(unit)


def _labels_still_hold(old: Outcome, new: Outcome, index: np.ndarray) -> tuple[bool, bool]:
    """Whether the statuses still mean what they did, and whether the times do.

    Only events are compared, so follow-up may be cut short. They are traced by the index, or else by time.
    """
    events, times = new.status > 0, to_ten_digits(old.time)
    if index.dtype.kind in "iu" and 0 <= index.min() <= index.max() < len(old):
        if np.allclose(new.time[events], times[index[events]], 1e-6, 0):
            return np.array_equal(new.status[events], old.status[index[events]]), True
        if events.sum() >= _ENOUGH_EVENTS and np.array_equal(new.status, old.status[index]):
            return True, bool(np.isclose(np.median(new.time), np.median(times[index]), 0.1, 0))
    for status in np.unique(new.status[events]):
        own = new.time[new.status == status]
        # Where all times are tied, several old statuses fit, and only its count can tell which it was.
        fits = [k for k in range(len(old.causes) + 1) if np.isin(own, times[old.status == k]).all()]
        if status not in fits or (len(fits) > 1 and len(own) != np.sum(old.status == status)):
            return False, bool(np.isin(new.time[events], times).all())
    return True, True
