"""Any model of the package as a method. The engine passes `new_model`: see `design/models.py`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subforest.core.errors import InputError

NewModel = Callable[..., Any]
_FIXED = ("random_state", "n_jobs", "verbose")


def fit_predict(
    new_model: NewModel,
    X: Any,
    y: Any,
    X_new: Any,
    times: np.ndarray,
    seed: int,
    given: Any = None,
    **settings: Any,
) -> np.ndarray:
    """A test subject who enters before the model begins gets the risk from that beginning."""
    model = fitted(new_model, X, y, seed, **settings)
    return model.predict_cif(X_new, times, given=None if given is None else given.clip(model.first_time_))


def fitted(new_model: NewModel, X: Any, y: Any, seed: int, **settings: Any) -> Any:
    """The model predicts for any subject, however far from the training set: a study may be about that."""
    model = new_model(random_state=seed).set_params(**settings).fit(X, y)
    return model.extrapolate(model.schema_.names)


def check(new_model: NewModel, **settings: Any) -> None:
    model = new_model()
    allowed = [name for name in model.get_params() if name not in _FIXED]
    if unknown := [name for name in settings if name not in allowed]:
        raise InputError(
            f"The model {model.kind} has no setting {unknown[0]}; there are {', '.join(allowed)}."
        )
