"""One replicate: draw it, let a method predict, and score the risks.

This module, its imports and a study's parts are all the code that a stored replicate depends on.

A user's part has plain functions: `simulate` or `split`, `true_risk`, `fit_predict` or `estimate`, and
`measure` or `curve`. A part of this package may instead work on the whole `Replicate`:

    replicate(seed, number, times, **factors) -> Replicate
    predict(replicate, **settings) -> risks, or a dict with "risk" and other results such as "importance"
    score(replicate, risk, **settings) -> {measure: a number, or one for each time}
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation.data_sets import as_table, checked, design_columns, outcome_of

Functions = Mapping[str, Callable[..., Any]]
_ROUNDING = 1e-9  # by which a risk may pass 0 or 1
NEEDS_GIVEN = (
    "The test set has delayed entry, so {} must take the argument `given`, and return each subject's risk "
    "from that time on."
)


@dataclass(frozen=True)
class Replicate:
    """A training set and a test set, as `data_sets.py` describes them."""

    X: Any
    y: Any
    X_new: Any
    y_new: Any
    times: np.ndarray
    truth: np.ndarray | None  # (test subjects, times)
    stream: np.random.SeedSequence  # for the methods, which all share it
    given: np.ndarray | None = None  # under delayed entry, the time from which each test subject's risks run

    @property
    def seed(self) -> int:
        """A seed from `stream` that is small enough for R."""
        return int(self.stream.generate_state(1)[0] >> 1)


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
    train, (shown, y_new) = checked(X, y), checked(X_new, y_new)
    given = outcome_of(y_new).entry if "entry" in design_columns(y_new) else None
    truth = None
    if function := generator.get("true_risk"):
        truth = function(X_new, times, **factors | test, **_from_entry(function, "true_risk", given))
        truth = as_risks(truth, len(shown), times, "true_risk", given)
    stream = named_stream(seed, "methods", scenario, number)
    data = Replicate(*train, shown, y_new, times, truth, stream, given)
    return data if given is None else _of_test_subjects(data, given < times.max())


def _of_test_subjects(data: Replicate, rows: np.ndarray) -> Replicate:
    """Whoever enters after the study's last time has no risk to predict."""
    if not rows.any():
        raise InputError(f"Nobody in the test set enters before the last time, {data.times.max():g}.")
    fields = {name: getattr(data, name) for name in ("X_new", "y_new", "truth", "given")}
    return replace(data, **{name: values[rows] for name, values in fields.items() if values is not None})


def _from_entry(function: Callable[..., Any], name: str, given: np.ndarray | None) -> dict[str, np.ndarray]:
    """The argument `given`, if there is one. A function that let it vanish in **settings would be wrong."""
    if given is None:
        return {}
    if "given" not in inspect.signature(function).parameters:
        raise InputError(NEEDS_GIVEN.format(name))
    return {"given": given.copy()}


def predict(method: Functions, data: Replicate, settings: dict[str, Any]) -> dict[str, Any]:
    """The "risk", and whatever else the method reports. It gets copies, so it cannot change others' data.

    A method that has `estimate` reports its own measures of the training set, and no risks.
    """
    if "estimate" in method:
        found = method["estimate"](data.X.copy(), as_table(data.y), data.times.copy(), data.seed, **settings)
        if not isinstance(found, dict) or not found or "risk" in found:
            raise InputError("estimate must return named estimates, none of which is named risk.")
        return _curves({name: np.atleast_1d(own) for name, own in found.items()}, "estimate", data.times)
    if "predict" in method:
        found = method["predict"](data, **settings)
    else:
        given = _from_entry(method["fit_predict"], "fit_predict", data.given)
        copies = data.X.copy(), as_table(data.y), data.X_new.copy(), data.times.copy()
        found = method["fit_predict"](*copies, data.seed, **settings, **given)
    results = found if "predict" in method and isinstance(found, dict) else {"risk": found}
    risk = as_risks(results["risk"], len(data.X_new), data.times, "fit_predict", data.given)
    return results | {"risk": risk}


def score(
    measure: Functions, name: str, data: Replicate, risk: np.ndarray, settings: dict[str, Any]
) -> dict[str, Any]:
    """A file's measure takes the file's `name`, unless it returns a dict of several."""
    if "score" in measure:
        return measure["score"](data, risk, **settings)

    def named(found: Any) -> dict[str, Any]:
        return found if isinstance(found, dict) else {name: found}

    truth = None if data.truth is None else data.truth.copy()
    if "curve" in measure:
        found = measure["curve"](as_table(data.y_new), risk.copy(), data.times.copy(), truth)
        return _curves(named(found), "curve", data.times)
    scores: dict[str, np.ndarray] = {}
    for column, time in enumerate(data.times.tolist()):
        true_risk = None if truth is None else truth[:, column].copy()
        found = measure["measure"](as_table(data.y_new), risk[:, column].copy(), time, true_risk)
        for label, value in _of_shape(named(found), "measure", (), "a number").items():
            scores.setdefault(label, np.full(len(data.times), np.nan))[column] = value
    return scores


def _curves(found: dict[Any, Any], function: str, times: np.ndarray) -> dict[str, np.ndarray]:
    return _of_shape(found, function, times.shape, f"a number for each of the {len(times)} times")


def _of_shape(found: dict[Any, Any], function: str, shape: tuple[int, ...], wanted: str) -> dict[str, Any]:
    for value in found.values():
        if np.shape(value) != shape:
            raise InputError(f"{function} must return {wanted}, not something of shape {np.shape(value)}.")
    return {str(label): np.array(value, float) for label, value in found.items()}


def as_risks(
    values: Any, subjects: int, times: np.ndarray, function: str, given: np.ndarray | None = None
) -> np.ndarray:
    """Checked risks. Up to a subject's `given` time the risk is 0, whatever the function returned."""
    risks = np.asarray(values, np.float64)
    risks = risks[:, None] if risks.ndim == 1 and len(times) == 1 else risks
    if risks.shape != (subjects, len(times)):
        raise InputError(
            f"{function} must return (subjects, times), here {(subjects, len(times))}, not {risks.shape}."
        )
    risks = risks if given is None else np.where(given[:, None] < times, risks, 0)
    if not -_ROUNDING <= risks.min() <= risks.max() <= 1 + _ROUNDING:
        raise InputError(f"{function} returned risks that are missing, or outside 0 to 1.")
    return risks.clip(0, 1)


def _returned(values: Any, function: str, wanted: str) -> Any:
    if not isinstance(values, tuple | list) or len(values) != wanted.count(",") + 1:
        raise InputError(f"{function} must return {wanted}.")
    return values
