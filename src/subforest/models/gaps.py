"""Risks of new patients who have gaps, from a regression that was fitted with imputation.

Their outcome is unknown, and the model holds no donors. It holds the terms' means and covariance in the
imputed training sets, and takes the missing terms as normal given the known ones. The risk is averaged over
that distribution: the risk at its mean would be too low wherever risks are small.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

_POINTS = (5, 3)  # of Gauss-Hermite quadrature, for the event of interest and for what competes with it


def moments(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return matrix.mean(axis=0), np.atleast_2d(np.cov(matrix, rowvar=False))


def averaged(
    work: Callable[[np.ndarray], np.ndarray],
    matrix: np.ndarray,
    means: np.ndarray,
    covariance: np.ndarray,
    coefs: np.ndarray,
) -> np.ndarray:
    """`work` of each row of the matrix (subjects, terms), averaged over its NaN. coefs: (causes, terms)."""
    incomplete = np.flatnonzero(np.isnan(matrix).any(axis=1))
    results = work(np.where(np.isnan(matrix), means, matrix))
    if len(incomplete):
        centres, first, second = _conditional(matrix[incomplete], means, covariance, coefs)
        results[incomplete] = sum(
            weight * share * work(centres + along * first + across * second)
            for along, weight in _rule(_POINTS[0])
            for across, share in _rule(_POINTS[1] if len(coefs) > 1 else 1)
        )
    return np.minimum(results, 1)


def _rule(count: int) -> list[tuple[float, float]]:
    points, weights = hermegauss(count)
    return list(zip(points, weights / weights.sum(), strict=True))


def _conditional(
    matrix: np.ndarray, means: np.ndarray, covariance: np.ndarray, coefs: np.ndarray
) -> np.ndarray:
    """(3, subjects, terms): the expected terms, and two independent steps of one standard deviation. The
    first moves the first cause's linear predictor, and the second what that leaves of the other causes'."""
    found, absent = np.zeros((3, *matrix.shape)), np.isnan(matrix)
    found[0] = matrix
    scale = np.sqrt(np.diag(covariance)).clip(1e-100)
    correlation = covariance / np.outer(scale, scale) + 1e-9 * np.eye(len(scale))
    precision = np.linalg.inv(correlation)
    packed = np.ascontiguousarray(np.packbits(absent, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], False, True, True)
    pulls = np.where(absent, 0, (matrix - means) / scale) @ precision
    for rows in np.split(np.argsort(pattern), np.cumsum(sizes)[:-1]):
        gaps = np.flatnonzero(absent[rows[0]])
        cells, left = np.ix_(rows, gaps), np.linalg.inv(precision[np.ix_(gaps, gaps)])
        found[0][cells] = means[gaps] - pulls[cells] @ left * scale[gaps]
        for steps, coef in zip(found[1:], (coefs[0], coefs[1:].sum(axis=0)), strict=True):
            weights = coef[gaps] * scale[gaps]
            step = left @ weights / np.sqrt(max(weights @ left @ weights, 1e-12))
            steps[cells], left = step * scale[gaps], left - np.outer(step, step)
    return found
