"""Scores of predicted risks at a horizon, weighted by the inverse probability of remaining uncensored.

Cases had the event of interest by the horizon. Controls are all others, competing events included. Standard
errors allow for the estimate of the censoring curve (Blanche et al., Stat Med 2013;32:5381).
"""

import numpy as np

from subforest.core.outcome import Outcome
from subforest.stats.censoring import Censoring
from subforest.stats.estimate import Estimate, from_terms, undefined
from subforest.stats.followup import FollowUp
from subforest.stats.sorted_risks import Ranking

NO_EVENTS = "nobody had the event of interest by the horizon"
NO_CONTROLS = "everyone with a known outcome had the event of interest"


def mean_brier(outcome: Outcome, risks: np.ndarray | None, horizons: np.ndarray) -> float:
    """The mean over horizons of the Brier score of risks (subjects, horizons), or of no covariates."""
    scores = []
    for column, horizon in enumerate(horizons):
        follow = FollowUp.at(outcome, horizon)
        scores.append(_losses(follow, Censoring(follow), None if risks is None else risks[:, column]).mean())
    return float(np.mean(scores))


def mean_ipa(outcome: Outcome, risks: np.ndarray, horizons: np.ndarray) -> float:
    null = mean_brier(outcome, None, horizons)
    return 1 - mean_brier(outcome, risks, horizons) / null if null else np.nan


def brier_score(follow: FollowUp, censoring: Censoring, risk: np.ndarray) -> Estimate:
    """The mean of weight x (case - risk)^2."""
    losses = _losses(follow, censoring, risk)
    return _weighted(losses.mean(), losses, censoring)


def ipa(follow: FollowUp, censoring: Censoring, risk: np.ndarray) -> Estimate:
    """1 - Brier / (Brier of predicting the observed risk for everyone), with the delta method's error."""
    if reason := no_cases_or_controls(follow):
        return undefined(reason)
    losses, null_losses = _losses(follow, censoring, risk), _losses(follow, censoring, None)
    share = losses.mean() / null_losses.mean()
    return _weighted(1 - share, (share * null_losses - losses) / null_losses.mean(), censoring)


def auc(follow: FollowUp, censoring: Censoring, ranking: Ranking) -> Estimate:
    """The weighted share of pairs of a case and a control in which the case has the higher risk."""
    if reason := no_cases_or_controls(follow):
        return undefined(reason)
    cases, controls = censoring.weights * follow.case, censoring.weights * ~follow.case
    cases, controls = cases / cases.sum(), controls / controls.sum()
    beaten, beaten_by = ranking.weight_below(controls), 1 - ranking.weight_below(cases)
    value = cases @ beaten
    terms = len(cases) * (cases * (beaten - value) + controls * (beaten_by - value))
    return _weighted(value, terms, censoring)


def no_cases_or_controls(follow: FollowUp) -> str:
    """The reason why cases cannot be compared with controls, or "" if they can."""
    if not follow.case.any():
        return NO_EVENTS
    return "" if follow.counts[-1, 0] or follow.counts[:, 2].any() else NO_CONTROLS


def _losses(follow: FollowUp, censoring: Censoring, risk: np.ndarray | None) -> np.ndarray:
    """Each subject's weighted squared error. Without a `risk`, everyone is given the observed one."""
    predicted = np.mean(censoring.weights * follow.case) if risk is None else risk
    return censoring.weights * (follow.case - predicted) ** 2


def _weighted(value: float, terms: np.ndarray, censoring: Censoring) -> Estimate:
    return from_terms(value, terms + censoring.influence(terms), censoring._follow.outcome)
