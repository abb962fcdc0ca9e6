"""Fits a proportional hazards regression: Cox's, or with competing events in its risk sets, Fine and Gray's.

Newton's method needs the information at every step, and with many terms that costs as much as dozens of
scores. So it is worked out at the start, kept up to date from the scores alone (by BFGS: Nocedal and Wright,
Numerical Optimization, 2006, chapter 6), and worked out again at the end, where it confirms the maximum.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from subforest.stats.regression.hazard import Hazard, pooled_ends
from subforest.stats.regression.likelihood import Likelihood, Point, Terms
from subforest.stats.regression.risk_sets import RiskSets

_MAX_ROUNDS = 40  # each starts from the exact information
_TOLERANCE = 1e-9  # on a step in the coefficients of the standardised covariates
_FLAT = 1e-10  # the information for each event, below which a direction has no maximum


class NoMaximum(ArithmeticError):
    """The likelihood has no finite maximum, or one that is too flat to be found in these terms."""


def fit_hazards(
    terms: Terms,
    sets: RiskSets,
    penalty: Any = 0.0,
    robust: bool = False,
    guess: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[Hazard, np.ndarray]:
    """The fit with its model-based covariance, and the influence on it (p, clusters) if it is `robust`.

    With weights or clusters, only the covariance of the influence values is right. Without clusters, each
    subject is one.

    `penalty` / 2 x the sum of the squared standardised coefficients is taken from the log likelihood, and may
    differ by term. The search starts from 0, or from a `guess` of the coefficients and their information.
    """
    likelihood, least = Likelihood(terms.Z, sets, penalty, terms.offset), _FLAT * len(sets.events)
    point = likelihood.at(guess[0] if guess else np.zeros(len(terms.Z)))
    if guess:
        point = _bfgs(likelihood, point, _inverse(guess[1], least))
    for _ in range(_MAX_ROUNDS):
        with np.errstate(all="ignore"):
            information, means = likelihood.curvature(point)
        if not np.isfinite(information).all():
            break
        inverse = _inverse(information, least) if len(information) else information
        if np.all(np.abs(inverse @ point.score) < _TOLERANCE):
            return hazard_at(likelihood, terms, point, means, inverse, robust)
        point = _bfgs(likelihood, point, inverse)
    raise NoMaximum


def hazard_at(
    likelihood: Likelihood, terms: Terms, point: Point, means: np.ndarray, inverse: np.ndarray, robust: bool
) -> tuple[Hazard, np.ndarray]:
    """What `fit_hazards` gives, from the standardised terms' `means` and `inverse` information at a point."""
    centre, scale, sets = terms.centre, terms.scale, likelihood.sets
    inverse, coef = inverse / scale[:, None], point.coef / scale
    influence = np.empty((len(coef), 0))
    if robust:
        influence = sets.by_cluster(inverse @ likelihood.residuals(point, means))
    kept, (heads, effective) = sets.counted, sets.head_counts
    jumps = point.hazard * kept[sets.factor_time]
    ends = np.flatnonzero(kept)[pooled_ends(heads[kept], sets.strata[kept])]
    pools = np.searchsorted(sets.factor_time, np.append(0, ends[:-1] + 1))
    pooled = np.add.reduceat(jumps * means, pools, axis=1) / np.add.reduceat(jumps, pools)
    log_baseline = np.log(sets.accumulated(sets.by_time(jumps))[kept]) - coef @ centre - terms.mean_offset
    loglik = sets.unit * (point.loglik - sets.tied.sum() * np.log(sets.unit))  # on the scale of the weights
    fit = Hazard(coef, inverse / scale, sets.times[kept], log_baseline, loglik, heads[kept])
    fit = fit._replace(means=pooled.T * scale + centre, effective=effective[kept[: len(effective)]])
    if sets.subject_strata is not None:
        fit = fit._replace(strata=sets.strata[kept], pool_strata=sets.strata[ends])
    return fit, influence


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
