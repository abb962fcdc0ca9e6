"""Royston and Sauerbrei's D (Stat Med 2004;23:723) and the explained variation that follows from it."""

import numpy as np
import scipy

from subforest.stats.estimate import Estimate, covariance, undefined
from subforest.stats.regression.fitting import NoMaximum, fit_hazards
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.risk_sets import RiskSets
from subforest.stats.scores import NO_EVENTS
from subforest.stats.sorted_risks import Ranking
from subforest.validation.calibration import SAME_RISK
from subforest.validation.sample import OutcomesAtHorizon

_NOISE = (np.pi**2 / 6) / (np.pi / 8)  # the variance of a proportional-hazards model's error, in units of D^2
_MOST_RANKITS = 5  # a subject, however large the weights


def royston_d(outcomes: OutcomesAtHorizon, ranking: Ranking) -> Estimate:
    """The coefficient of the risks' rankits / sqrt(8 / pi), averaged within ties, on follow-up cut at the
    horizon: by Cox with Efron's ties and the model's error, or by Fine-Gray with the robust one."""
    follow, cox = outcomes.follow, outcomes.approach == "ignoring"
    if not follow.case.any() or len(ranking.values) == 1:
        return undefined(SAME_RISK if follow.case.any() else NO_EVENTS)
    groups = outcomes.doubly_robust.group if outcomes.doubly_robust else None
    try:
        terms = Terms.of(_mean_rankits(ranking)[ranking.rank, None] / np.sqrt(8 / np.pi))
        fit, (influence,) = fit_hazards(terms, RiskSets(follow.outcome, cox, None, groups), robust=True)
    except NoMaximum:
        return undefined("the risks order the events perfectly, so D has no finite value")
    variance = fit.covariance[0, 0] if cox and not follow.outcome.design else covariance(influence)
    return Estimate(float(fit.coef[0]), float(np.sqrt(variance)), influence)


def _mean_rankits(ranking: Ranking) -> np.ndarray:
    """The mean of Blom's rankits at each distinct risk. A fraction of a copy takes that share of a rankit."""
    n = min(round(ranking.total), _MOST_RANKITS * len(ranking.risk))
    so_far = np.append(0, np.cumsum(scipy.special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))))
    ends = np.append(0, np.cumsum(ranking.sizes)) * (n / ranking.total)
    return np.diff(np.interp(ends, np.arange(n + 1), so_far)) / np.diff(ends)


def explained(d: np.ndarray | float) -> np.ndarray | float:
    """R2 = t / (t + pi^2 / 6), with t = D^2 pi / 8."""
    return d**2 / (d**2 + _NOISE)


def explained_limits(d: np.ndarray) -> np.ndarray:
    """R2 and its limits, from D and its limits as columns. If D's interval spans 0, R2's starts at 0."""
    estimate, low, high = d.T
    return np.asarray(explained(np.column_stack([estimate, np.clip(0, low, high), np.maximum(-low, high)])))


def explained_variation(d: Estimate) -> Estimate:
    if d.influence is None:
        return d
    derivative = 2 * d.value * _NOISE / (d.value**2 + _NOISE) ** 2
    return Estimate(float(explained(d.value)), abs(derivative) * d.se, derivative * d.influence)
