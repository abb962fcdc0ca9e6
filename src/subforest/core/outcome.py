"""The one check of coded outcomes: time >= 0, and status 0 (censored), 1 (of interest) or 2 (competing)."""

from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.phrases import listing


def check_outcome(time: Any, status: Any) -> tuple[np.ndarray, np.ndarray]:
    """Time as float64 and status as int8. Every status above 1 is a competing cause and becomes 2."""
    time, status = _numbers(time, "time"), _numbers(status, "status")
    if len(time) != len(status):
        raise InputError(f"time has {len(time)} values but status has {len(status)}.")
    if not len(time):
        raise InputError("There are no subjects.")
    refuse_rows(~(np.isfinite(time) & (time >= 0)), "time is missing, negative or infinite")
    refuse_rows(
        ~(np.isfinite(status) & (status >= 0) & (status == np.floor(status))),
        "status is not 0 (censored), 1 (the event of interest) or a higher whole number (competing)",
    )
    return time, np.minimum(status, 2).astype(np.int8)


def split_outcome(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Checked time and status from a table or record array that names them, a scikit-survival outcome
    array (event indicator first, whatever the names), or an array with the columns time, status."""
    records = getattr(getattr(y, "dtype", None), "names", None)
    names = {str(name).lower(): name for name in records or getattr(y, "columns", ())}
    if "time" in names and "status" in names:
        return check_outcome(y[names["time"]], y[names["status"]])
    if records and len(records) == 2 and y.dtype[0].kind == "b":
        return check_outcome(y[records[1]], y[records[0]])
    if names:
        raise InputError(f"y needs the columns time and status, but has {listing(names.values())}.")
    y = np.asarray(y)
    if y.ndim != 2 or y.shape[1] != 2:
        raise InputError(f"y needs two columns, time and status, but has the shape {y.shape}.")
    return check_outcome(y[:, 0], y[:, 1])


def check_horizons(horizons: Any, last_time: float) -> np.ndarray:
    """Horizons as a float64 vector, each within follow-up."""
    horizons = _numbers(np.atleast_1d(horizons), "the horizon")
    if not len(horizons) or not np.all(horizons >= 0):
        raise InputError("Give at least one horizon, each a number that is 0 or more.")
    if horizons.max() > last_time:
        raise InputError(
            f"The horizon {horizons.max():.10g} is past the last follow-up time, {last_time:.10g}."
        )
    return horizons


def refuse_rows(bad: np.ndarray, problem: str) -> None:
    """Raise, naming the first positions, if any row is bad."""
    if bad.any():
        raise InputError(f"{problem} at positions {listing(np.flatnonzero(bad))} (counted from 0).")


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        if np.asarray(values).dtype.kind in "mM":
            raise TypeError("dates and durations have no unit here")
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    if numbers.ndim != 1:
        raise InputError(f"{name} must be one column of numbers, but has the shape {numbers.shape}.")
    return numbers
