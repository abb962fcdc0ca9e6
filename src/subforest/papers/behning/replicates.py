"""One replicate of one method: simulate, grow, predict, score.

This module and what it imports are all the code that a stored replicate depends on, so editing any of it
reruns the fits, and editing anything else does not.
"""

from typing import Any

import numpy as np

from subforest.models.forest.growth import Fit, grow
from subforest.models.forest.importance import permutation_importance
from subforest.models.forest.settings import Departures, Settings
from subforest.papers.behning.generator import Replicate, Scenario, simulate, stream, true_cif
from subforest.papers.behning.measures import c_index, integrated_brier, marker
from subforest.stats.curves import aalen_johansen, count_table

# By the suffix of a method's name, as in root_published.
_DEPARTURES = {
    "": Departures(),
    "counts": Departures(child_counts=True),
    "draw": Departures(draw=True),
    "published": Departures(child_counts=True, draw=True),
}


def fit_method(method: str, data: Replicate, k: int, overrides: dict[str, Any], seed: Any) -> Fit:
    """Grow a method's forest on the training set."""
    imputation, _, variant = method.partition("_")
    time = data.time
    if method == "reference":
        imputation, time = "naive", np.where(data.status == 2, data.censoring_time, time)
    settings = Settings(**overrides) if method == "calibrated" else Settings.paper(imputation, **overrides)
    training = data.X[data.train], time[data.train], data.status[data.train]
    return grow(*training, settings, seed, grid=np.arange(1, k + 1), departures=_DEPARTURES[variant])


def score(data: Replicate, cif: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """The measures of the test set's predicted risks `cif`, and their errors against `truth` per time."""
    test = data.time[~data.train], data.status[~data.train]
    train = data.time[data.train], data.status[data.train]
    ibs, ibs_published = integrated_brier(*test, cif)
    no_covariates = aalen_johansen(count_table(train[0] - 1, train[1], cif.shape[1]))[:, 0]
    true_mean = truth.mean(axis=0)
    return {
        "c_index": c_index(*test, marker(cif), *train),
        "ibs": ibs,
        "ibs_published": ibs_published,
        "mean_cif": cif.mean(axis=0),
        "true_cif": true_mean,
        "mse": ((cif - truth) ** 2).mean(axis=0),
        "mse_no_covariates": truth.var(axis=0) + (no_covariates - true_mean) ** 2,
        "status_shares": np.bincount(data.status, minlength=3) / len(data.status),
    }


def run_replicates(
    scenario: Scenario,
    limits: np.ndarray,
    numbers: range,
    seed: int,
    method: str,
    overrides: dict[str, Any],
    importance: bool,
) -> dict[str, np.ndarray]:
    """The results of `score`, and the importance if wanted, with one row per replicate.

    All methods see the same cohort and share the forest's seed, so their differences are paired.
    """
    rows = []
    for number in numbers:
        data = simulate(scenario, limits, number, seed)
        fit = fit_method(method, data, scenario.k, overrides, stream(seed, "forest", scenario, number))
        X = data.X[~data.train]
        cif = fit.forest.risks(X, np.arange(1, scenario.k + 1))[:, :, 0]
        rows.append(score(data, cif, true_cif(scenario, limits, X)))
        if importance:
            rows[-1]["importance"] = permutation_importance(fit)[0]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
