"""Any model of `fit --method`, and the forests of Behning et al., at the settings that `fit` gives them."""

from typing import Any

import numpy as np

import subforest
from subforest.core.errors import InputError
from subforest.models.registry import METHODS

_FIXED = ("random_state", "n_jobs", "verbose")


def fit_predict(
    X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int, model: str, **settings: Any
) -> np.ndarray:
    return fitted(X, y, seed, model, **settings).predict_cif(X_new, times)


def fitted(X: Any, y: Any, seed: int, model: str, **settings: Any) -> Any:
    """It predicts for any subject, however far from the training set: a study may be about just that."""
    found = _build(model, seed).set_params(**settings).fit(X, y)
    return found.extrapolate(found.schema_.names)


def check(model: str, **settings: Any) -> None:
    allowed = [name for name in _build(model, 0).get_params() if name not in _FIXED]
    if unknown := [name for name in settings if name not in allowed]:
        raise InputError(f"The method {model} has no setting {unknown[0]}; there are {', '.join(allowed)}.")


def _build(model: str, seed: int) -> Any:
    if model in METHODS:
        return METHODS[model].build(**METHODS[model].for_cohorts, random_state=seed)
    return subforest.SubdistributionForest.paper(model, random_state=seed)
