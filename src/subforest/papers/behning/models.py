"""Any model of `fit --method` as a method of the study.

It is kept apart from `forests.py`, so that an edit to a model does not refit the paper's forests.
"""

from typing import Any

import numpy as np

from subforest.simulation.data_sets import as_table
from subforest.simulation.methods import models
from subforest.simulation.replicate import Replicate


def predict(
    new_model: models.NewModel, replicate: Replicate, importance: bool = False, **settings: Any
) -> dict[str, Any]:
    """A curve is carried forward past the last training time, as a forest's is."""
    y, y_new = as_table(replicate.y), as_table(replicate.y_new)
    fitted = models.fitted(new_model, replicate.X, y, replicate.seed, **settings)
    results = {"risk": fitted.predict_cif(replicate.X_new, np.minimum(replicate.times, fitted.last_time_))}
    # Importance is taken at the quartiles of the training events, so the test set must be followed that far.
    quartiles = np.quantile(y["time"][y["status"] == 1], [0.25, 0.5, 0.75])
    if importance and quartiles.max() <= y_new["time"].max():
        fitted.set_params(horizon=quartiles)
        losses = fitted.permutation_importance(X=replicate.X_new, y=y_new)["importance"]
        results["importance"] = losses[fitted.schema_.names].to_numpy()
    return results


def check(new_model: models.NewModel, importance: bool = False, **settings: Any) -> None:
    models.check(new_model, **settings)
