"""Scores of predicted risks at a horizon, weighted by the inverse probability of remaining uncensored.

Cases had the event of interest by the horizon. Controls are all others, competing events included. Standard
errors allow for the estimate of the censoring curve (Blanche et al., Stat Med 2013;32:5381).
"""

import numpy as np

from subforest.stats.estimate import Estimate, from_terms, undefined
from subforest.stats.followup import FollowUp
from subforest.stats.ranking import Ranking

NO_EVENTS = "nobody had the event of interest by the horizon"
NO_CONTROLS = "everyone with a known outcome had the event of interest"


def mean_brier(time: np.ndarray, status: np.ndarray, risks: np.ndarray | None, horizons: np.ndarray) -> float:
    """The mean over horizons of the Brier score of risks (subjects, horizons), or of no covariates."""
    scores = []
    for column, horizon in enumerate(horizons):
        follow = FollowUp.at(time, status, horizon)
        risk = np.mean(follow.weights * follow.case) if risks is None else risks[:, column]
        scores.append(_losses(follow, risk).mean())
    return float(np.mean(scores))


def mean_ipa(time: np.ndarray, status: np.ndarray, risks: np.ndarray, horizons: np.ndarray) -> float:
    null = mean_brier(time, status, None, horizons)
    return 1 - mean_brier(time, status, risks, horizons) / null if null else np.nan


def brier_score(follow: FollowUp, risk: np.ndarray | float) -> Estimate:
    """The mean of weight x (case - risk)^2."""
    losses = _losses(follow, risk)
    return from_terms(losses.mean(), _with_censoring(follow, losses))


def ipa(follow: FollowUp, risk: np.ndarray) -> Estimate:
    """1 - Brier / (Brier of predicting the observed risk for everyone), with the delta method's error."""
    if reason := one_sided(follow):
        return undefined(reason)
    losses, null_losses = _losses(follow, risk), _losses(follow, np.mean(follow.weights * follow.case))
    share = losses.mean() / null_losses.mean()
    return from_terms(1 - share, _with_censoring(follow, (share * null_losses - losses) / null_losses.mean()))


def auc(follow: FollowUp, ranking: Ranking) -> Estimate:
    """The weighted share of pairs of a case and a control in which the case has the higher risk."""
    if reason := one_sided(follow):
        return undefined(reason)
    cases, controls = follow.weights * follow.case, follow.weights * ~follow.case
    cases, controls = cases / cases.sum(), controls / controls.sum()
    beaten, beaten_by = ranking.weight_below(controls), 1 - ranking.weight_below(cases)
    value = cases @ beaten
    terms = len(cases) * (cases * (beaten - value) + controls * (beaten_by - value))
    return from_terms(value, _with_censoring(follow, terms))


def one_sided(follow: FollowUp) -> str:
    """Why cases cannot be set against controls, if they cannot."""
    if not follow.case.any():
        return NO_EVENTS
    return "" if follow.counts[-1, 0] or follow.counts[:, 2].any() else NO_CONTROLS


def _losses(follow: FollowUp, risk: np.ndarray | float) -> np.ndarray:
    return follow.weights * (follow.case - risk) ** 2


def _with_censoring(follow: FollowUp, terms: np.ndarray) -> np.ndarray:
    return terms + follow.censoring_term(follow.later_sums(terms))
