"""The smooth calibration curve, with its band: a penalised spline (Eilers and Marx, Stat Sci 1996;11:89).

The logit of the mean pseudo-value is a cubic spline in the logit of the predicted risk. The penalty is fixed,
so few events give a nearly straight line on that scale, and many let it curve. It never favours the
diagonal over another line.
"""

import numpy as np
import scipy

from subforest.stats import newton
from subforest.stats.estimate import by_cluster, covariance, ratio
from subforest.stats.sorted_risks import Ranking
from subforest.stats.splines import equally_spaced_basis
from subforest.validation.sample import OutcomesAtHorizon

SPAN = (0.005, 0.995)  # the quantiles of predicted risk between which the curve runs
SEGMENTS = 8  # of equal length
PRIOR_SD = 0.3  # the prior's standard deviation of a second difference of the coefficients
_VAGUE = 30.0  # and that of a coefficient, which only keeps it finite
_BINS = 512


def spline_curve(
    ranking: Ranking, outcomes: OutcomesAtHorizon, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The logit of the observed risk at the predicted risks `at`, and its standard error.

    With the information I, the subjects' scores U and the penalty P, the coefficients have the covariance
    I^-1 (U U' + P) I^-1. This is the sandwich, plus an allowance for what the penalty has smoothed away.
    """
    mean, outcome, pseudo = ranking.mean, outcomes.follow.outcome, outcomes.pseudo
    least, most = max(mean / 100, 1e-9), 1 - max((1 - mean) / 100, 1e-9)
    x, wanted, (low, high) = (
        scipy.special.logit(np.clip(risk, least, most)) for risk in (ranking.risk, at, ranking.nearest(SPAN))
    )
    inside = (x >= low) & (x <= high)
    place, wanted = (np.clip((each - low) / (high - low or 1.0), 0, 1) for each in (x, wanted))
    bins, counted = (place * _BINS).astype(np.intp), inside * outcome.weights
    sizes, places, sums = (np.bincount(bins, counted * values) for values in (1, place, pseudo))
    basis = equally_spaced_basis(ratio(places, sizes), SEGMENTS)
    differences = np.diff(np.eye(SEGMENTS + 3), 2, axis=0)
    penalty = differences.T @ differences / PRIOR_SD**2 + np.eye(SEGMENTS + 3) / _VAGUE**2

    coef, information = _maximise(basis, sizes, sums, penalty)
    scores, residual = basis.T.take(bins, axis=1) * inside, pseudo - scipy.special.expit(basis @ coef)[bins]
    for score in scores:
        score[:] = score * residual + outcomes.censoring.correction(score)
    meat = covariance(by_cluster(scores, outcome)) + penalty
    weights = np.linalg.solve(information, equally_spaced_basis(wanted, SEGMENTS).T)
    return equally_spaced_basis(wanted, SEGMENTS) @ coef, np.sqrt(np.sum(weights * (meat @ weights), axis=0))


def _maximise(
    basis: np.ndarray, sizes: np.ndarray, sums: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients that maximise the penalised binomial quasi-likelihood, and the information there."""

    def quasi_likelihood(coef: np.ndarray) -> float:
        eta = basis @ coef
        return float(sums @ eta - sizes @ np.logaddexp(0, eta) - coef @ penalty @ coef / 2)

    def information(coef: np.ndarray) -> np.ndarray:
        fitted = scipy.special.expit(basis @ coef)
        return (basis.T * (sizes * fitted * (1 - fitted))) @ basis + penalty

    def step_from(coef: np.ndarray) -> np.ndarray | None:
        score = basis.T @ (sums - sizes * scipy.special.expit(basis @ coef)) - penalty @ coef
        step = np.linalg.solve(information(coef), score)
        return None if np.abs(step).max() < 1e-9 else step

    start = np.full(basis.shape[1], scipy.special.logit(np.clip(sums.sum() / sizes.sum(), 1e-6, 1 - 1e-6)))
    found = newton.maximise(quasi_likelihood, step_from, start)
    return (start * np.nan, penalty) if found is None else (found, information(found))
