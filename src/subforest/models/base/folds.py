"""Cross-validation: each subject is predicted by a model that was fitted, from the start, to the others."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.notes import collecting, note
from subforest.core.outcome import Outcome, to_ten_digits
from subforest.explain.importance import HeldOut

Fit = Callable[[Any, Outcome], Any]  # from covariates and an outcome to a fitted model


def cross_fit(fit: Fit, X: Any, outcome: Outcome, folds: np.ndarray, times: Any) -> Iterator[HeldOut]:
    """Hold out each fold in turn. Subjects whose fold is negative are never held out."""
    for fold in np.unique(folds[folds >= 0]):
        try:
            part = hold_out(fit, X, outcome, np.flatnonzero(folds == fold), times)
        except InputError as error:
            text = "A fold is left out of the cross-validation, as no model could be fitted to predict it."
            note("fold-left-out", text, "caution", once=True, aside=str(error))  # it may name a rare level
        else:
            yield part


def hold_out(fit: Fit, X: Any, outcome: Outcome, rows: np.ndarray, times: Any) -> HeldOut:
    """These rows of the DataFrame X, with the model that `fit` makes of all the others."""
    rest = np.delete(np.arange(len(X)), rows)
    times = np.minimum(to_ten_digits(times), outcome.time[rest].max(initial=0))
    with collecting(pass_on=False):  # what concerns the data was said of the whole cohort
        model = fit(X.iloc[rest], outcome.take(rest))
        if not hasattr(model, "schema_"):
            return HeldOut(rows, X.iloc[rows], partial(_foreign_risks, model, times, len(outcome.causes)))
        x = model.extrapolate(model.schema_.names).schema_.encode(X.iloc[rows])
        predict = partial(model._risks, times=times)
        predict(x[np.isnan(x).any(axis=1)][:1])  # a model may refuse missing values
    return HeldOut(rows, x, predict, model.schema_.encode)


def _foreign_risks(model: Any, times: np.ndarray, n_causes: int, X: Any) -> np.ndarray:
    """The risks from a model that is not a `RiskModel`. It need only predict the event of interest."""
    if hasattr(model, "predict_causes"):
        return model.predict_causes(X, times)
    if not hasattr(model, "predict_cif"):
        raise InputError(f"{type(model).__name__} has no method predict_cif(X, times).")
    risks = np.full((len(X), len(times), n_causes), np.nan)
    risks[..., 0] = np.reshape(model.predict_cif(X, times), risks.shape[:2])
    return risks
