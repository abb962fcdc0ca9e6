"""Partial dependence: the mean risk if everyone had the same value of one covariate (Friedman 2001)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subforest.core.disclosure import shared_values, too_few
from subforest.stats.estimate import ratio

Predict = Callable[[np.ndarray], np.ndarray]  # from coded covariates to risks (subjects, times)
POINTS = 20


def typical_values(column: np.ndarray, levels: list[str] | None) -> tuple[list[Any], np.ndarray]:
    """Values that span a coded column, none of them a few patients' own: as users know them, and as coded."""
    present = column[~np.isnan(column)]
    chosen, counts = np.unique(present, return_counts=True)
    common, counts = chosen[~too_few(counts)], counts[~too_few(counts)]
    if levels is not None:
        common = np.sort(common[np.argsort(-counts, kind="stable")[:POINTS]])
        return [levels[int(index)] for index in common], common
    if len(chosen) > POINTS or counts.sum() < len(present) / 2:
        spread = shared_values(
            np.quantile(present, np.linspace(0.025, 0.975, POINTS), method="nearest"), present
        )
        common = np.unique(spread[(spread >= chosen[0]) & (spread <= chosen[-1])])
    return common.tolist(), common


def sample_of(rows: np.ndarray, subjects: int) -> np.ndarray:
    """A fixed random choice of at most so many of these rows."""
    return rows[np.random.default_rng(0).choice(len(rows), min(subjects, len(rows)), replace=False)]


def mean_risks(
    predict: Predict, x: np.ndarray, column: int, values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The mean risks (values, times) with the column set to each value. `weights` are (subjects, times)."""
    x, sums = x.copy(), np.empty((len(values), weights.shape[1]))
    for i, value in enumerate(values):
        x[:, column] = value
        sums[i] = np.sum(predict(x) * weights, axis=0, where=weights > 0)
    return ratio(sums, weights.sum(axis=0), np.nan)
