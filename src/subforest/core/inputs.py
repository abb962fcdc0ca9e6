"""Checks of the arrays and tables that the library is given."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.phrases import listing


def as_pandas(values: Any) -> Any:
    """A table or column of polars or Arrow as one of pandas. Anything else stays as it is."""
    return values.to_pandas() if hasattr(type(values), "to_pandas") else values


def as_floats(values: Any, name: str) -> np.ndarray:
    """A new float64 array, with NaN for what is missing or masked."""
    try:
        if np.asarray(values).dtype.kind in "mM":
            raise TypeError("dates and durations have no unit here")
        if type(values) is np.ndarray or isinstance(values, float):
            return np.array(values, np.float64)
        if hasattr(values, "iloc"):
            return values.to_numpy(np.float64, copy=True, na_value=np.nan)
        return np.ma.array(values, np.float64, copy=True).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    if not isinstance(value, int | np.integer) or value < least or (most is not None and value > most):
        to = "" if most is None else f" to {most:,}"
        raise InputError(f"{name} must be a whole number from {least}{to}, not {value!r}.")
    return int(value)


class BadRows(InputError):
    """Some rows, which `bad` marks, have a `problem`. They are named by position, or by their `labels`."""

    def __init__(self, problem: str, bad: np.ndarray, labels: Any = None) -> None:
        if bad.all():
            where = " in every row" if bad.size > 1 else ""
        elif labels is None:
            where = f" at positions {listing(np.flatnonzero(bad))} (counted from 0)"
        else:
            where = f" in {'rows' if bad.sum() > 1 else 'row'} {listing(labels[bad])}"
        super().__init__(f"{problem}{where}.")
        self.problem, self.bad, self.labels = problem, bad, labels

    def __reduce__(self) -> tuple[Any, ...]:
        return BadRows, (self.problem, self.bad, self.labels)


def refuse_rows(bad: np.ndarray, problem: str) -> None:
    """Raise, naming the first positions, if any row is bad."""
    if bad.any():
        raise BadRows(problem, bad)


@contextmanager
def naming_rows(source: Any) -> Iterator[None]:
    """Within the block, `refuse_rows` names rows as a file numbers them, or as a DataFrame labels them."""
    try:
        yield
    except BadRows as error:
        labels = np.asarray(source.index if hasattr(source, "iloc") else getattr(source, "rows", ()))
        if labels.shape != error.bad.shape or np.array_equal(labels, np.arange(len(labels))):
            raise
        raise BadRows(error.problem, error.bad, labels) from None


def check_aligned(inputs: dict[str, Any]) -> None:
    """Rows are matched by position, so pandas inputs with the same labels must have them in one order.

    An input may be a dict of several.
    """
    pandas = sys.modules.get("pandas")
    for name, given in list(inputs.items()):
        if isinstance(given, Mapping):
            inputs = inputs | {f"{name} '{key}'": each for key, each in given.items()}
    labelled = [
        name for name, x in inputs.items() if pandas and isinstance(x, pandas.Series | pandas.DataFrame)
    ]
    for i, name in enumerate(labelled):
        for other in labelled[:i]:
            ours, theirs = inputs[name].index, inputs[other].index
            if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
                raise InputError(
                    f"{other} and {name} have the same index labels in different orders, but rows are "
                    "matched by position: put them in one order, as with .sort_index()."
                )
