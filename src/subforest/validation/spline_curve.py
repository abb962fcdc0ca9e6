"""The smooth calibration curve, with its band: a penalised spline (Eilers and Marx, Stat Sci 1996;11:89).

The logit of the mean pseudo-value is a cubic spline in the logit of the predicted risk. The penalty is fixed,
so few events give a nearly straight line on that scale, and many let the curve bend. It never favours the
diagonal over another line.
"""

import numpy as np
import scipy

from subforest.stats.estimate import ratio
from subforest.stats.sorted_risks import Ranking

SPAN = (0.005, 0.995)  # the quantiles of predicted risk between which the curve runs
SEGMENTS = 8  # of equal length
BEND = 0.3  # the prior's standard deviation of a second difference of the coefficients
_VAGUE = 30.0  # and that of a coefficient, which only keeps it finite
_BINS = 512


def spline_curve(ranking: Ranking, pseudo: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logit of the observed risk at the predicted risks `at`, and its standard error.

    The error is the sandwich's, plus the prior's allowance for bends that the penalty has smoothed away.
    """
    mean = ranking.risk.mean()
    least, most = max(mean / 100, 1e-9), 1 - max((1 - mean) / 100, 1e-9)
    x, wanted = (scipy.special.logit(np.clip(risk, least, most)) for risk in (ranking.risk, at))
    low, high = np.quantile(x, SPAN, method="nearest")
    x, pseudo = (each[(x >= low) & (x <= high)] for each in (x, pseudo))
    place, wanted = (np.clip((each - low) / (high - low or 1.0), 0, 1) for each in (x, wanted))
    bins = (place * _BINS).astype(np.intp)
    sizes, places, sums, squares = (np.bincount(bins, values) for values in (None, place, pseudo, pseudo**2))
    basis = _basis(ratio(places, sizes))
    differences = np.diff(np.eye(SEGMENTS + 3), 2, axis=0)
    penalty = differences.T @ differences / BEND**2 + np.eye(SEGMENTS + 3) / _VAGUE**2

    coef, information = _maximise(basis, sizes, sums, penalty)
    fitted = scipy.special.expit(basis @ coef)
    noise = (basis.T * (squares - 2 * fitted * sums + sizes * fitted**2)) @ basis + penalty
    levers = np.linalg.solve(information, _basis(wanted).T)
    return _basis(wanted) @ coef, np.sqrt(np.sum(levers * (noise @ levers), axis=0))


def _basis(place: np.ndarray) -> np.ndarray:
    """The cubic B-splines on equally spaced knots, at places from 0 to 1."""
    distance = np.abs(place[:, None] * SEGMENTS - np.arange(-1, SEGMENTS + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _maximise(
    basis: np.ndarray, sizes: np.ndarray, sums: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method on the binomial quasi-likelihood, which is concave. Also gives its curvature."""

    def gain(coef: np.ndarray) -> float:
        eta = basis @ coef
        return float(sums @ eta - sizes @ np.logaddexp(0, eta) - coef @ penalty @ coef / 2)

    coef = np.full(basis.shape[1], scipy.special.logit(np.clip(sums.sum() / sizes.sum(), 1e-6, 1 - 1e-6)))
    for _ in range(100):
        fitted = scipy.special.expit(basis @ coef)
        information = (basis.T * (sizes * fitted * (1 - fitted))) @ basis + penalty
        step = np.linalg.solve(information, basis.T @ (sums - sizes * fitted) - penalty @ coef)
        while np.abs(step).max() > 1e-9 and gain(coef + step) < gain(coef):
            step /= 2
        coef = coef + step
        if np.abs(step).max() < 1e-7:
            break
    return coef, information
