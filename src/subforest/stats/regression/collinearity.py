"""Terms that follow from earlier ones, and patients who alone keep a term from doing so.

R calls such terms aliased, and gives them the coefficient NA.
"""

from contextlib import suppress

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY
from subforest.stats.regression.likelihood import Terms

_TOLERANCE = np.finfo(float).eps ** 0.75  # of a term's variance, left by the earlier ones; as in `coxph`
_NEGLIGIBLE = 1e-5  # beside the other weights or parts of a relation


def relations(matrix: np.ndarray) -> dict[int, np.ndarray]:
    """For each aliased column of the matrix (subjects, terms), the weights (terms + 1) by which it, the
    earlier columns and last a constant add up to 0 in everyone who has no NaN in them."""
    size = matrix.shape[1]
    if not size or _clearly_independent(matrix[:: len(matrix) // (4 * size + 200) + 1]):
        return {}
    complete = matrix[~np.isnan(matrix).any(axis=1)]
    if len(complete) < 2:
        return {}
    Z, centre, scale, *_ = Terms.of(complete)
    found = {}
    for term, weights in _dependent(Z @ Z.T / len(complete)).items():
        # With more terms than subjects, any term is a sum of others. Only a copy then means anything.
        if len(complete) > size or np.count_nonzero(weights) <= 2:
            found[term] = np.append(weights / scale, -weights / scale @ centre)
    if len(complete) == len(matrix):
        return found
    return {term: weights for term, weights in found.items() if not violates(matrix, weights).any()}


def violates(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Marks the rows that do not keep one of the `relations`. A row with NaN in it counts as keeping it."""
    used = np.flatnonzero(weights[:-1])
    parts = matrix[:, used] * weights[used]
    return np.abs(parts.sum(axis=1) + weights[-1]) > _NEGLIGIBLE * (1 + np.abs(parts).sum(axis=1) / 1000)


def high_leverage(matrix: np.ndarray) -> np.ndarray:
    """Marks the rows that hold over two thirds of the variance of some combination of the columns.

    That share is the row's leverage, the diagonal of the hat matrix, whose mean is p / n and is
    allowed for. As one outlier hides the next, those that are found are set aside, and the search repeated.
    """
    found = np.zeros(len(matrix), bool)
    for _ in range(MIN_CATEGORY - 1):
        rows = np.flatnonzero(~found)
        Z = Terms.of(matrix[rows] if found.any() else matrix).Z
        sizes, directions = np.linalg.eigh(Z @ Z.T)
        kept = sizes > _TOLERANCE * len(rows)
        scores = (directions[:, kept] / np.sqrt(sizes[kept])).T @ Z
        new = np.einsum("ij,ij->j", scores, scores) > (2 + (kept.sum() + 1) / len(rows)) / 3
        if not new.any() or 2 * (kept.sum() + new.sum()) > len(rows):  # then the cohort is all extremes
            break
        found[rows[new]] = True
    return found


def _clearly_independent(sample: np.ndarray) -> bool:
    """Whether a few rows already show that no term is aliased, as they mostly do."""
    Z = Terms.of(sample).Z
    with suppress(np.linalg.LinAlgError):
        return bool(np.linalg.cholesky(Z @ Z.T / len(sample)).diagonal().min() > 1e-3)
    return False


def _dependent(correlations: np.ndarray) -> dict[int, np.ndarray]:
    """The weights of each term that depends on earlier ones, by Gram-Schmidt orthogonalisation."""
    basis, rank, found = np.zeros(correlations.shape), 0, {}
    for term in range(len(correlations)):
        shared = basis[:rank] @ correlations[term]
        weights, left = -shared @ basis[:rank], correlations[term, term] - shared @ shared
        weights[term] = 1
        if left > _TOLERANCE:
            basis[rank], rank = weights / np.sqrt(left), rank + 1
        else:
            found[term] = np.where(np.abs(weights) > _NEGLIGIBLE / 100, weights, 0)
    return found
