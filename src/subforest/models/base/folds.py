"""Cross-validation: each subject is predicted by a model that was fitted, from the start, to the others."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.notes import collecting, note
from subforest.core.outcome import Outcome, to_ten_digits
from subforest.explain.importance import HeldOut
from subforest.models.base.conditional import Span, from_risks, risks_on_entry

Fit = Callable[[Any, Outcome], Any]  # from covariates and an outcome to a fitted model


def cross_fit(
    fit: Fit, X: Any, outcome: Outcome, folds: np.ndarray, times: Any, window: bool = False
) -> Iterator[HeldOut]:
    """Hold out each fold in turn. Subjects whose fold is negative are never held out."""
    return each_fold(lambda rows: hold_out(fit, X, outcome, rows, times, window), folds)


def each_fold(held_out: Callable[[np.ndarray], HeldOut], folds: np.ndarray) -> Iterator[HeldOut]:
    """Each fold's rows as `held_out` gives them, unless no model can be fitted without them."""
    for fold in np.unique(folds[folds >= 0]):
        try:
            part = held_out(np.flatnonzero(folds == fold))
        except (InputError, ArithmeticError, np.linalg.LinAlgError) as error:
            text = "A fold is left out of the cross-validation, as no model could be fitted to predict it."
            note("fold-left-out", text, "caution", once=True, aside=str(error))  # it may name a rare level
        else:
            yield part


def hold_out(
    fit: Fit, X: Any, outcome: Outcome, rows: np.ndarray, times: Any, window: bool = False
) -> HeldOut:
    """These rows of the DataFrame X, with the model that `fit` makes of all the others."""
    rest = np.delete(np.arange(len(X)), rows)
    last, entry = outcome.time[rest].max(initial=0), None if outcome.entry is None else outcome.entry[rows]
    times = np.minimum(to_ten_digits(times), last)
    with collecting(pass_on=False):  # what concerns the data was said of the whole cohort
        model = fit(X.iloc[rest], outcome.take(rest))
        if not hasattr(model, "schema_"):
            predict = partial(_foreign_on_entry, model, times, window, last, len(outcome.causes))
            return HeldOut(rows, (X.iloc[rows], entry), predict, lambda X, entry: (X, entry))
        part = as_held_out(model.extrapolate(model.schema_.names), X.iloc[rows], entry, times, window)
        part.predict(part.x[np.isnan(part.x).any(axis=1)][:1])  # a model may refuse missing values
    return part._replace(rows=rows)


def as_held_out(
    model: Any, X: Any, entry: np.ndarray | None, times: np.ndarray, window: bool = False
) -> HeldOut:
    """Subjects whom a `RiskModel` has not seen. Under delayed entry, that is the last column of their x."""

    def encode(X: Any, entry: np.ndarray | None = None) -> np.ndarray:
        x = model.schema_.encode(X)
        return x if entry is None else np.column_stack([x, entry])

    def predict(x: np.ndarray) -> np.ndarray:
        if entry is None:
            return model._risks(x, times)
        return risks_on_entry(model, np.ascontiguousarray(x[:, :-1]), x[:, -1], times, window)

    return HeldOut(np.arange(len(x := encode(X, entry))), x, predict, encode)


def _foreign_on_entry(
    model: Any, times: np.ndarray, window: bool, last: float, n_causes: int, subjects: Any
) -> np.ndarray:
    X, entry = subjects
    if entry is None:
        return _foreign_risks(model, times, n_causes, X)
    if not hasattr(model, "predict_causes"):
        raise InputError(f"Under delayed entry, {type(model).__name__} needs predict_causes(X, times).")
    with collecting(pass_on=False):
        span = Span.from_entry(entry, times, window).clipped(0, last)
        return from_risks(lambda rows, at: model.predict_causes(X.iloc[rows], at), np.arange(len(X)), span)


def _foreign_risks(model: Any, times: np.ndarray, n_causes: int, X: Any) -> np.ndarray:
    """The risks from a model that is not a `RiskModel`. It need only predict the event of interest."""
    if hasattr(model, "predict_causes"):
        return model.predict_causes(X, times)
    if not hasattr(model, "predict_cif"):
        raise InputError(f"{type(model).__name__} has no method predict_cif(X, times).")
    risks = np.full((len(X), len(times), n_causes), np.nan)
    risks[..., 0] = np.reshape(model.predict_cif(X, times), risks.shape[:2])
    return risks
