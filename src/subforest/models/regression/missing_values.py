"""Risks of new patients who lack some values, from a regression that was fitted with imputation.

Their outcome is unknown, and the model holds no donors. It holds the terms' means and covariance in the
imputed training sets, and takes the missing terms as normal given the known ones. The risk is averaged over
that distribution: the risk at its mean would be too low wherever risks are small.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from subforest.models.formulas.design import Design

_POINTS = (5, 3)  # of Gauss-Hermite quadrature, for the event of interest and for what competes with it
_CELLS = 2**16  # of the matrix, worked on at once


def averaged(
    work: Callable[[np.ndarray], np.ndarray], design: Design, matrix: np.ndarray, coefs: np.ndarray
) -> np.ndarray:
    """`work` of each row of the matrix (subjects, terms), averaged over its NaN. coefs: (causes, terms)."""
    incomplete = np.flatnonzero(np.isnan(matrix).any(axis=1))
    results = work(np.where(np.isnan(matrix), design.means, matrix))
    rules = [hermegauss(count) for count in (_POINTS[0], _POINTS[1] if len(coefs) > 1 else 1)]
    steps = np.array([(1, along, across) for along in rules[0][0] for across in rules[1][0]])
    weights, size = np.outer(rules[0][1], rules[1][1]).ravel(), _CELLS // matrix.shape[1] + 1
    for start in range(0, len(incomplete), size):
        rows = incomplete[start : start + size]
        points = np.tensordot(steps, _conditional(design, matrix[rows], coefs), 1)
        found = work(points.reshape(-1, matrix.shape[1])).reshape(len(steps), *results[rows].shape)
        results[rows] = np.average(found, axis=0, weights=weights)
    return np.minimum(results, 1)


def _conditional(design: Design, matrix: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """(3, subjects, terms): the expected terms, and two independent steps of one standard deviation. The
    first moves the first cause's linear predictor, and the second what that leaves of the other causes'."""
    found, absent = np.zeros((3, *matrix.shape)), np.isnan(matrix)
    found[0] = matrix
    means, scale, precision = design.means, np.sqrt(np.diag(design.covariance)).clip(1e-100), design.precision
    packed = np.ascontiguousarray(np.packbits(absent, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], False, True, True)
    products = np.where(absent, 0, (matrix - means) / scale) @ precision
    for rows in np.split(np.argsort(pattern), np.cumsum(sizes)[:-1]):
        lacking = np.flatnonzero(absent[rows[0]])
        cells, left = np.ix_(rows, lacking), np.linalg.inv(precision[np.ix_(lacking, lacking)])
        found[0][cells] = means[lacking] - products[cells] @ left * scale[lacking]
        for steps, coef in zip(found[1:], (coefs[0], coefs[1:].sum(axis=0)), strict=True):
            weights = coef[lacking] * scale[lacking]
            step = left @ weights / np.sqrt(max(weights @ left @ weights, 1e-12))
            steps[cells], left = step * scale[lacking], left - np.outer(step, step)
    return found
