"""A generator's X and y: checked once, and then copied for users' functions or read as an `Outcome`.

y is a DataFrame, or a dict of arrays, which is far cheaper. It has time and status. The columns entry,
weight, cluster and id mean what they do in the library. Any others are the user's own, and are passed on.
"""

import re
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.cohort_design import with_design
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas
from subforest.core.outcome import COMPETING, EVENT, Outcome, to_ten_digits
from subforest.core.outcome_frames import DESIGN_COLUMNS, OTHER_COLUMNS, as_outcome
from subforest.core.phrases import quoted

_LIKE_ENTRY = re.compile(r"entry|enter|start|trunc|^t(ime)?_?0$")


def outcome_of(y: Any) -> Outcome:
    """The outcome of a replicate's y, which is checked already. All competing causes count as one."""
    status = np.minimum(np.asarray(y["status"]), COMPETING).astype(np.int8)
    admin_time = np.asarray(y["censoring_time"]) if "censoring_time" in y else None
    outcome = Outcome(np.asarray(y["time"]), status, [EVENT, COMPETING], None, admin_time)
    return with_design(outcome, **{field: y[name] for field, name in design_columns(y).items()})


def design_columns(y: Any) -> dict[str, Any]:
    """Those of the `DESIGN_COLUMNS` that y has, each with its name as the user spelled it."""
    return {field: name for name in y if (field := str(name).lower()) in DESIGN_COLUMNS}


def as_table(y: Any) -> pd.DataFrame:
    """A copy, for a user's function. The library takes it, and passes over the user's own columns."""
    if isinstance(y, pd.DataFrame):
        frame = y.copy()
    else:
        frame = pd.DataFrame(dict(enumerate(column.copy() for column in y.values())), copy=False)
        frame.columns = _heading(*y).view()
    if others := _other_columns(*y):
        frame.attrs[OTHER_COLUMNS] = others
    return frame


@lru_cache(maxsize=64)
def _other_columns(*names: Any) -> tuple[Any, ...]:
    others = (name for name in names if name not in ("time", "status"))
    return tuple(name for name in others if str(name).lower() not in DESIGN_COLUMNS)


@cache
def _heading(*names: str) -> pd.Index:
    """The columns' names are cached, since making them takes as long as the rest of the table."""
    return pd.Index(names)


def checked(X: Any, y: Any) -> tuple[Any, Any]:
    """X as an array or a DataFrame, without what it carried for `true_risk`, and y as described above."""
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X) if isinstance(X, dict) else np.asarray(X)
    elif X.attrs:
        X = X.copy(deep=False)
        X.attrs = {}
    y = _checked_y(y)
    subjects = len(y["time"] if isinstance(y, dict) else y)
    if X.ndim != 2 or len(X) != subjects:
        raise InputError(f"X must have a row for each of the {subjects:,} subjects, not the shape {X.shape}.")
    return X, y


def _checked_y(y: Any) -> Any:
    """y with time and status as plain numbers, and with all its other columns.

    `as_outcome` decides what is refused. It can take longer than a fit, so a y that gives it nothing to
    refuse or to convert is returned before that.
    """
    if isinstance(y, np.ndarray) and y.shape[1:] == (2,) and _are_plain(y):
        return {"time": y[:, 0], "status": y[:, 1].astype(int)}
    is_table = isinstance(y, dict) or (isinstance(y, np.ndarray) and len(y.dtype) > 2)
    y = pd.DataFrame(y) if is_table else as_pandas(y)
    if isinstance(y, pd.DataFrame) and _is_plain(y):
        return y
    names = y.columns if isinstance(y, pd.DataFrame) else ()
    others = [name for name in names if str(name).lower() not in ("time", "status", *DESIGN_COLUMNS)]
    outcome = as_outcome(y.drop(columns=others) if 0 < len(others) <= len(names) - 2 else y)
    if others and "entry" not in design_columns(y):
        _refuse_unnamed_entry(y[others], outcome.time)
    columns = {"time": outcome.time, "status": outcome.status.astype(int)}
    return y.assign(**columns) if isinstance(y, pd.DataFrame) else columns


def _refuse_unnamed_entry(others: pd.DataFrame, time: np.ndarray) -> None:
    for name, column in others.items():
        if _LIKE_ENTRY.search(str(name).lower()) and column.dtype.kind in "iuf":
            entry = to_ten_digits(column)
            if np.any(entry > 0) and not np.any(entry > time):
                raise InputError(
                    f"y has the column {quoted(name)}, which looks like delayed entry. If it is, name it "
                    "entry, so that methods and measures allow for it. If not, give it another name."
                )


def _is_plain(y: pd.DataFrame) -> bool:
    names = y.columns.tolist()
    if not {"time", "status"} <= set(names) or design_columns(names):
        return False
    if any(_LIKE_ENTRY.search(str(name).lower()) for name in names):
        return False
    table = y.to_numpy()  # this is quicker than taking two columns
    if table.dtype == object:  # it has further columns, of text
        return _are_plain(y[["time", "status"]].to_numpy())
    return _are_plain(table[:, [names.index("time"), names.index("status")]])


def _are_plain(columns: np.ndarray) -> bool:
    if columns.dtype.kind not in "iuf" or not len(columns):
        return False
    time, status = columns.T
    in_range = 0 <= time.min() <= time.max() < np.inf and 0 <= status.min() <= status.max() < np.inf
    return bool(in_range and (np.rint(status) == status).all())
