"""Covariates that are too many, and categories with too many levels, for one information matrix."""

from typing import Any

import numpy as np
import scipy

from subforest.core.disclosure import MIN_CATEGORY
from subforest.models.additive.basis import KNOTS
from subforest.stats.estimate import ratio

MAX_COVARIATES = 250
_MAX_LEVELS = 400  # of all the categories that get curves
# The shapes of the gamma distribution of the levels' hazard ratios. The last stands for no variation.
_SHAPES = np.append(2.0 ** np.arange(-1, 9), 1e6)
_OUTLIER = 1.0, 0.2  # its shape and rate for a level that is unlike all the others


def screen(x: np.ndarray, levels: np.ndarray, residuals: np.ndarray, sure: list[int]) -> np.ndarray:
    """The `sure` columns, and those most related to any row of `residuals` (any, subjects), each alone."""
    columns = np.arange(x.shape[1])
    if len(columns) <= MAX_COVARIATES:
        return columns
    residuals = residuals - residuals.mean(axis=1, keepdims=True)
    residuals = ratio(residuals, residuals.std(axis=1, keepdims=True))
    chi_square, size = np.zeros(x.shape[1]), max(2**20 // len(x), 8)
    for start in range(0, x.shape[1], size):
        line = _standardised(_standardised(x[:, start : start + size]).clip(-3, 3))
        linear, v_shaped = ((residuals @ z) ** 2 / len(x) for z in (line, _standardised(np.abs(line))))
        chi_square[start : start + size] = np.maximum(linear, v_shaped - 4).max(axis=0)
    for column in columns[levels > 0]:
        codes = level_codes(x[:, column], levels[column])
        counts = np.bincount(codes)
        squares = max(ratio(np.bincount(codes, row) ** 2, counts).sum() for row in residuals)
        chi_square[column] = squares - 1.5 * (np.count_nonzero(counts) - 2)
    chi_square[sure] = np.inf
    return np.sort(np.argsort(-chi_square, kind="stable")[:MAX_COVARIATES])


def split_large(columns: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that get curves, and the categories that have too many levels, alone or together."""
    own = levels[columns]
    most = next((most for most in range(KNOTS, 3, -1) if own[own <= most].sum() <= _MAX_LEVELS), 3)
    return columns[own <= most], columns[own > most]


def _standardised(block: np.ndarray) -> np.ndarray:
    """Each column at mean 0 and variance 1, with 0 for a missing value."""
    present = block == block
    block = np.where(present, block, 0)
    block /= np.maximum(np.abs(block).max(axis=0), 1e-300)
    block = (block - ratio(block.sum(axis=0), present.sum(axis=0))) * present
    return block / np.maximum(np.sqrt(np.mean(block**2, axis=0)), 1e-12)


def level_codes(values: np.ndarray, n_levels: int) -> np.ndarray:
    """The levels as integers. A missing value is one more level."""
    return np.where(values == values, values, n_levels).astype(np.intp)


def level_effects(
    codes: np.ndarray,
    n_levels: int,
    observed: np.ndarray,
    expected: np.ndarray,
    inclusion: float,
    people: np.ndarray | None = None,
) -> np.ndarray:
    """Each level's log hazard ratio and its variance (2, levels + 1), as gamma frailties of unknown spread.

    `inclusion` is the prior probability that the category matters. A level of too few patients gets no
    ratio. One level may be an outlier, like one mutation among many, without widening the others' spread.
    """
    common = np.bincount(codes, people, n_levels + 1) >= MIN_CATEGORY
    events, exposure = (np.bincount(codes, counts, n_levels + 1) * common for counts in (observed, expected))
    exposure *= events.sum() / max(exposure.sum(), 1e-300)
    a, outlying = _SHAPES[:, None], inclusion / (2 * n_levels)
    alike = np.log1p(-outlying) + _log_marginal(a, a, events, exposure)
    either = np.logaddexp(alike, np.log(outlying) + _log_marginal(*_OUTLIER, events, exposure))
    prior = np.append(np.full(len(a) - 1, inclusion / (len(a) - 1)), 1 - inclusion)
    posterior = scipy.special.softmax(either.sum(axis=1) + np.log(prior))
    own = -np.expm1(alike - either) * common
    shape, rate = _OUTLIER[0] + events, _OUTLIER[1] + exposure
    shared, alone = np.log((a + events) / (a + exposure)), np.log(shape / rate)
    variance = (1 - own) / (a + events) + own / shape + own * (1 - own) * (alone - shared) ** 2
    return np.array([posterior @ (shared + own * (alone - shared)), posterior @ variance])


def level_design_effect(
    codes: np.ndarray, observed: np.ndarray, expected: np.ndarray, cluster: np.ndarray | None
) -> float:
    """The design effect of a category's levels: how far the clusters within a level differ, beyond chance."""
    if cluster is not None:
        cells, cell = np.unique(cluster * (size := codes.max() + 1) + codes, return_inverse=True)
        codes, observed, expected = cells % size, np.bincount(cell, observed), np.bincount(cell, expected)
    share = ratio(expected, np.bincount(codes, expected)[codes])
    fitted = share * np.bincount(codes, observed)[codes]
    return max(np.sum((observed - fitted) ** 2) / (fitted @ (1 - share) + 1e-9), 1.0)


def _log_marginal(shape: Any, rate: Any, events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The likelihood of each level's Poisson count, if its ratio is drawn from this gamma distribution."""
    gammas = scipy.special.gammaln(shape + events) - scipy.special.gammaln(shape)
    return gammas + shape * np.log(rate) - (shape + events) * np.log(rate + exposure)
