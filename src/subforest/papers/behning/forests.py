"""The forests that the study grows itself: the paper's, the copies of its code, and `calibrated`."""

from dataclasses import replace
from typing import Any

import numpy as np

from subforest.core.outcome import COMPETING
from subforest.models.forest.growth import Fit, grow
from subforest.models.forest.importance import permutation_importance
from subforest.models.forest.settings import Departures, Settings
from subforest.simulation.data_sets import outcome_of
from subforest.simulation.replicate import Replicate

# By the suffix of a method's name, as in root_published.
_DEPARTURES = {
    "": Departures(),
    "counts": Departures(child_counts=True),
    "draw": Departures(draw=True),
    "published": Departures(child_counts=True, draw=True),
}


def predict(replicate: Replicate, method: str, importance: bool = False, **settings: Any) -> dict[str, Any]:
    fit = fit_forest(replicate, method, **settings)
    results = {"risk": fit.forest.risks(replicate.X_new, replicate.times)[:, :, 0]}
    return results | ({"importance": permutation_importance(fit)[0]} if importance else {})


def fit_forest(replicate: Replicate, method: str, **settings: Any) -> Fit:
    """All methods share the replicate's random stream, so their trees hold the same subjects."""
    imputation, _, variant = method.partition("_")
    outcome = outcome_of(replicate.y)
    if method == "reference":
        time = np.where(outcome.status == COMPETING, replicate.y["censoring_time"], outcome.time)
        imputation, outcome = "naive", replace(outcome, time=time)
    chosen = Settings(**settings) if method == "calibrated" else Settings.paper(imputation, **settings)
    grid = replicate.times.astype(np.int64)
    return grow(replicate.X, outcome, chosen, replicate.stream, grid=grid, departures=_DEPARTURES[variant])
