"""Partial dependence: the mean risk if everyone had the same value of one covariate (Friedman 2001)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subforest.core.disclosure import shared_values, too_few

Predict = Callable[[np.ndarray], np.ndarray]  # from coded covariates to risks (subjects, times, causes)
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


def mean_risks(predict: Predict, x: np.ndarray, column: int, values: np.ndarray, subjects: int) -> np.ndarray:
    """The mean risks (values, times, causes) of a fixed random sample, with the column set to each value."""
    x = x[np.random.default_rng(0).choice(len(x), min(subjects, len(x)), replace=False)]
    means = np.empty((len(values), *predict(x[:0]).shape[1:]))
    for i, value in enumerate(values):
        x[:, column] = value
        means[i] = predict(x).mean(axis=0)
    return means
