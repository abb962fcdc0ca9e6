"""Fits a proportional hazards regression: Cox's, or with competing events in its risk sets, Fine and Gray's.

Newton's method needs the information at every step, and with many terms that costs as much as dozens of
scores. So it is worked out at the start, kept up to date from the scores alone (by BFGS: Nocedal and Wright,
Numerical Optimization, 2006, chapter 6), and worked out again at the end, where it confirms the maximum.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.stats.regression.likelihood import Curvature, Likelihood, Point, Terms
from subforest.stats.regression.risk_sets import RiskSets

_MAX_ROUNDS = 40  # each starts from the exact information
_TOLERANCE = 1e-9  # on a step in the coefficients of the standardised covariates
_FLAT = 1e-10  # the information for each event, below which a direction has no maximum


class NoMaximum(ArithmeticError):
    """The likelihood has no finite maximum, or one that is too flat to be found in these terms."""


class Regression(NamedTuple):
    """`influence` (p, n) gives the robust covariance; `log_baseline` is ln of the cumulative hazard at the
    event `times` of a subject whose covariates are all 0, and `events` counts the events at them. `means`
    (pools, p) holds the covariates' weighted means among those at risk, pooled as `pooled_ends` says.

    If there is no maximum, `divergent` (directions, p) spans the directions in which the likelihood is flat
    at its limit. There, the log hazard of a subject with the terms z differs from that under `coef` by
    z @ to_limit[:-1] + to_limit[-1]. See `monotone_likelihood`.
    """

    coef: np.ndarray
    model_covariance: np.ndarray
    influence: np.ndarray
    loglik: float
    times: np.ndarray
    log_baseline: np.ndarray
    events: np.ndarray
    means: np.ndarray
    divergent: np.ndarray = np.empty(0)
    to_limit: np.ndarray = np.empty(0)


class Maximum(NamedTuple):
    point: Point
    curvature: Curvature
    inverse: np.ndarray  # of the information


def fit_hazards(
    terms: Terms,
    sets: RiskSets,
    penalty: Any = 0.0,
    robust: bool = False,
    guess: tuple[np.ndarray, np.ndarray] | None = None,
) -> Regression:
    """`penalty` / 2 x the sum of the squared standardised coefficients is taken from the log likelihood.
    It may differ by term. Only a `robust` fit has an influence. `guess` is as for `maximise`."""
    likelihood = Likelihood(terms.Z, sets, penalty, terms.offset)
    return regression_at(likelihood, terms, maximise(likelihood, guess), robust)


def regression_at(likelihood: Likelihood, terms: Terms, maximum: Maximum, robust: bool) -> Regression:
    """The fit at a maximum, converted from standardised terms to their own units."""
    (point, (_, means), inverse), (_, centre, scale, _), sets = maximum, terms, likelihood.sets
    inverse, coef = inverse / scale[:, None], point.coef / scale
    pools = np.searchsorted(sets.factor_time, np.append(0, pooled_ends(sets.tied)[:-1] + 1))
    pooled = np.add.reduceat(point.hazard * means, pools, axis=1) / np.add.reduceat(point.hazard, pools)
    return Regression(
        coef=coef,
        model_covariance=inverse / scale,
        influence=inverse @ likelihood.residuals(point, means) if robust else np.empty((len(coef), 0)),
        loglik=point.loglik,
        times=sets.times,
        log_baseline=np.log(np.cumsum(sets.by_time(point.hazard))) - coef @ centre,
        events=sets.tied,
        means=pooled.T * scale + centre,
    )


def pooled_ends(events: np.ndarray) -> np.ndarray:
    """The last event time in each of up to 32 pools of enough events. Means at single times would give
    patients away: the difference of two is the patient who left in between."""
    so_far = np.cumsum(events)
    size, ends = max(so_far[-1] / 32, MIN_PATIENTS), []
    end = so_far.searchsorted(size)
    while end < len(events) and so_far[-1] - so_far[end] >= size:
        ends.append(end)
        end = so_far.searchsorted(so_far[end] + size)
    return np.array([*ends, len(events) - 1])


def maximise(likelihood: Likelihood, guess: tuple[np.ndarray, np.ndarray] | None = None) -> Maximum:
    """The search starts from 0, or from a `guess` of the coefficients and of the information there."""
    least = _FLAT * len(likelihood.sets.events)
    coef, information = guess or (np.zeros(len(likelihood.Z)), np.eye(len(likelihood.Z)))
    point = likelihood.at(coef)
    if not len(coef):
        return Maximum(point, likelihood.curvature(point), information)
    if guess:
        point = _bfgs(likelihood, point, _inverse(information, least))
    for _ in range(_MAX_ROUNDS):
        with np.errstate(all="ignore"):
            curvature = likelihood.curvature(point)
        if not np.isfinite(curvature.information).all():
            break
        inverse = _inverse(curvature.information, least)
        if np.abs(inverse @ point.score).max() < _TOLERANCE:
            return Maximum(point, curvature, inverse)
        point = _bfgs(likelihood, point, inverse)
    raise NoMaximum


def _bfgs(likelihood: Likelihood, point: Point, inverse: np.ndarray) -> Point:
    """Steps by BFGS, each halved until it gains. Each corrects the `inverse` of the information by a matrix
    of rank 2, left.T @ right, which is cheaper to keep in those parts.

    In Nocedal and Wright's notation, `step` is s, `score_change` y, `curvature` s'y and `implied_step` Hy.
    """
    direction, most = inverse @ point.score, 20 + len(inverse) // 20
    left, right = np.empty((2, 2 * most, len(inverse)))
    with np.errstate(all="ignore"):
        for rank in range(0, 2 * most, 2):
            step, floor = direction, point.loglik - 1e-11 * (1 + abs(point.loglik))
            while not floor <= (trial := likelihood.at(point.coef + step)).loglik < np.inf:
                step = step / 2
            point, score_change = trial, point.score - trial.score
            if not 0 < (curvature := step @ score_change) < np.inf:
                break
            uncorrected = inverse @ point.score + (right[:rank] @ point.score) @ left[:rank]
            implied_step = direction - uncorrected
            correction = ((1 + score_change @ implied_step / curvature) / 2 * step - implied_step) / curvature
            left[rank] = right[rank + 1] = step
            left[rank + 1] = right[rank] = correction
            direction = uncorrected + (right[rank : rank + 2] @ point.score) @ left[rank : rank + 2]
            if not _TOLERANCE / 10 < abs(direction).max() < np.inf:
                break
    return point


def _inverse(information: np.ndarray, least: float) -> np.ndarray:
    """The inverse, unless an eigenvalue is under `least`. Its size mostly rules that out, more cheaply."""
    with suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(information)
        clearly_curved = inverse.diagonal().min() > 0 and abs(inverse).max() * len(inverse) < 1 / least
        if clearly_curved or np.linalg.eigvalsh(information)[0] >= least:
            return inverse
    raise NoMaximum
