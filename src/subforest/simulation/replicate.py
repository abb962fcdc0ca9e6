"""One replicate: draw it, let a method predict, and score the risks.

This module and a study's parts are all the code that a stored replicate depends on.

A user's part has plain functions: `simulate` or `split`, `true_risk`, `fit_predict`, and `measure` or
`curve`. A part of this package may instead work on the whole `Replicate`:

    replicate(seed, number, times, **factors) -> Replicate
    predict(replicate, **settings) -> risks, or a dict with "risk" and other results such as "importance"
    score(replicate, risk, **settings) -> {measure: a number, or one for each time}
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas
from subforest.core.outcome import COMPETING, EVENT, Outcome
from subforest.core.outcome_frames import as_outcome

Functions = Mapping[str, Callable[..., Any]]
_ROUNDING = 1e-9  # by which a risk may pass 0 or 1


@dataclass(frozen=True)
class Replicate:
    """A training set and a test set.

    Each y is a DataFrame, or a dict of arrays, which is far cheaper. It has time, status and perhaps more.
    """

    X: Any
    y: Any
    X_new: Any
    y_new: Any
    times: np.ndarray
    truth: np.ndarray | None  # (test subjects, times)
    stream: np.random.SeedSequence  # for the methods, which all share it

    @property
    def seed(self) -> int:
        """A seed from `stream` that is small enough for R."""
        return int(self.stream.generate_state(1)[0] >> 1)


def outcome_of(y: Any) -> Outcome:
    """The outcome of a replicate's y, which is checked already. All competing causes count as one."""
    status = np.minimum(np.asarray(y["status"]), COMPETING).astype(np.int8)
    admin_time = np.asarray(y["censoring_time"]) if "censoring_time" in y else None
    return Outcome(np.asarray(y["time"]), status, [EVENT, COMPETING], None, admin_time)


def named_stream(seed: int, *name: object) -> np.random.SeedSequence:
    """A random stream that depends on its name alone, and not on chunks, cores or the order of jobs."""
    digest = hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()
    return np.random.SeedSequence(int.from_bytes(digest[:16], "little"))


def draw(
    generator: Functions,
    factors: dict[str, Any],
    test: dict[str, Any],
    times: np.ndarray,
    seed: int,
    scenario: str,
    number: int,
) -> Replicate:
    """Replicate `number` of the scenario of this name. `test` has the factors that differ in the test set."""
    if "replicate" in generator:
        return generator["replicate"](seed, number, times, **factors)
    rng = np.random.default_rng(named_stream(seed, "data", scenario, number))
    if "split" in generator:
        X, y, X_new, y_new = _returned(generator["split"](rng, **factors), "split", "X, y, X_new, y_new")
    else:
        X, y = _returned(generator["simulate"](rng, **factors), "simulate", "X, y")
        X_new, y_new = _returned(generator["simulate"](rng, **factors | test), "simulate", "X, y")
    truth = generator["true_risk"](X_new, times, **factors | test) if "true_risk" in generator else None
    if truth is not None:
        truth = as_risks(truth, len(X_new), times, "true_risk")
    stream = named_stream(seed, "methods", scenario, number)
    return Replicate(*_checked(X, y), *_checked(X_new, y_new), times, truth, stream)


def predict(method: Functions, data: Replicate, settings: dict[str, Any]) -> dict[str, Any]:
    """The "risk", and whatever else the method reports. It gets copies, so it cannot change others' data."""
    if "predict" in method:
        found = method["predict"](data, **settings)
    else:
        copies = data.X.copy(), _frame(data.y), data.X_new.copy(), data.times.copy()
        found = method["fit_predict"](*copies, data.seed, **settings)
    results = found if "predict" in method and isinstance(found, dict) else {"risk": found}
    return results | {"risk": as_risks(results["risk"], len(data.X_new), data.times, "fit_predict")}


def score(
    measure: Functions, name: str, data: Replicate, risk: np.ndarray, settings: dict[str, Any]
) -> dict[str, Any]:
    """A file's measure takes the file's `name`, unless it returns a dict of several."""
    if "score" in measure:
        return measure["score"](data, risk, **settings)

    def named(found: Any, function: str, shape: tuple[int, ...], wanted: str) -> dict[str, np.ndarray]:
        labelled = found if isinstance(found, dict) else {name: found}
        for value in labelled.values():
            if np.shape(value) != shape:
                raise InputError(
                    f"{function} must return {wanted}, not something of shape {np.shape(value)}."
                )
        return {str(label): np.array(value, float) for label, value in labelled.items()}

    truth = None if data.truth is None else data.truth.copy()
    if "curve" in measure:
        found = measure["curve"](_frame(data.y_new), risk.copy(), data.times.copy(), truth)
        return named(found, "curve", data.times.shape, f"a number for each of the {len(data.times)} times")
    scores: dict[str, np.ndarray] = {}
    for column, time in enumerate(data.times.tolist()):
        true_risk = None if truth is None else truth[:, column].copy()
        found = measure["measure"](_frame(data.y_new), risk[:, column].copy(), time, true_risk)
        for label, value in named(found, "measure", (), "a number").items():
            scores.setdefault(label, np.full(len(data.times), np.nan))[column] = value
    return scores


def as_risks(values: Any, subjects: int, times: np.ndarray, function: str) -> np.ndarray:
    risks = np.asarray(values, np.float64)
    risks = risks[:, None] if risks.ndim == 1 and len(times) == 1 else risks
    if risks.shape != (subjects, len(times)):
        raise InputError(
            f"{function} must return (subjects, times), here {(subjects, len(times))}, not {risks.shape}."
        )
    if not -_ROUNDING <= risks.min() <= risks.max() <= 1 + _ROUNDING:
        raise InputError(f"{function} returned risks that are missing, or outside 0 to 1.")
    return risks.clip(0, 1)


def _returned(values: Any, function: str, wanted: str) -> Any:
    if not isinstance(values, tuple | list) or len(values) != wanted.count(",") + 1:
        raise InputError(f"{function} must return {wanted}.")
    return values


def _frame(y: Any) -> pd.DataFrame:
    """A copy, for a user's function."""
    if isinstance(y, pd.DataFrame):
        return y.copy()
    frame = pd.DataFrame(dict(enumerate(column.copy() for column in y.values())), copy=False)
    frame.columns = _heading(*y).view()
    return frame


@cache
def _heading(*names: str) -> pd.Index:
    """The columns' names are cached, since making them takes as long as the rest of the table."""
    return pd.Index(names)


def _checked(X: Any, y: Any) -> tuple[Any, Any]:
    """X as an array or a DataFrame, without what it carried for `true_risk`, and y as `Replicate` has it."""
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
    outcome = as_outcome(y[["time", "status"]] if {"time", "status"} <= set(getattr(y, "columns", ())) else y)
    columns = {"time": outcome.time, "status": outcome.status.astype(int)}
    return y.assign(**columns) if isinstance(y, pd.DataFrame) else columns


def _is_plain(y: pd.DataFrame) -> bool:
    names = y.columns.tolist()
    if not {"time", "status"} <= set(names) or "entry" in names:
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
