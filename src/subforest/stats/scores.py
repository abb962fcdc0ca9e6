"""Scores of predicted risks at a horizon.

Cases had the event of interest by the horizon. Controls are all others, competing events included. The model
of censoring says for how many of each a subject stands, and the standard errors allow for its estimate
(Blanche et al., Stat Med 2013;32:5381).
"""

from collections.abc import Iterator

import numpy as np

from subforest.core.outcome import Outcome
from subforest.stats.censoring_choice import ENTRY, CensoringModel, Covariates, censoring_model
from subforest.stats.estimate import Estimate, from_terms, mean, undefined
from subforest.stats.followup import FollowUp, from_each_entry
from subforest.stats.sorted_risks import Ranking

NO_EVENTS = "nobody had the event of interest by the horizon"
NO_CONTROLS = "everyone with a known outcome had the event of interest"


def at_each_horizon(
    outcome: Outcome,
    horizons: np.ndarray,
    covariates: Covariates,
    choice: str = "auto",
    window: bool = False,
) -> Iterator[tuple[int, np.ndarray, CensoringModel]]:
    """The place of each horizon by which anyone can be judged, the rows of those, and their censoring."""
    if window and outcome.entry is not None:
        covariates = covariates.after(ENTRY, [outcome.entry])
    outcome, first, eligible = from_each_entry(outcome, horizons, window)
    for column in range(len(horizons)):
        judged, rows = outcome.take(eligible[:, column]), first[eligible[:, column]]
        if judged.time.max(initial=-1) < horizons[column]:
            continue
        follow = FollowUp.at(judged, horizons[column])
        yield column, rows, censoring_model(follow, [], covariates.take(rows), choice)


def mean_brier(
    outcome: Outcome, risks: np.ndarray, horizons: np.ndarray, covariates: Covariates
) -> np.ndarray:
    """The mean over horizons of the Brier scores of risks (subjects, horizons), and of no covariates.

    Censoring is judged by the covariates alone, so that models which are scored in turn meet one standard.
    """
    found = at_each_horizon(outcome, horizons, covariates)
    return np.mean([[_brier(own, risks[rows, k]), null_brier(own)] for k, rows, own in found], axis=0)


def brier_score(censoring: CensoringModel, risk: np.ndarray) -> Estimate:
    """The mean of (case - risk)^2."""
    terms = censoring.terms((1 - risk) ** 2, risk**2)
    return from_terms(_brier(censoring, risk), terms, censoring.follow.outcome)


def null_brier(censoring: CensoringModel) -> float:
    """The Brier score of giving everyone the observed risk."""
    return _brier(censoring, _null(censoring))


def ipa(censoring: CensoringModel, risk: np.ndarray) -> Estimate:
    """1 - Brier / (Brier of predicting the observed risk for everyone), with the delta method's error."""
    if reason := no_cases_or_controls(censoring.follow):
        return undefined(reason)
    null, of_null = _null(censoring), null_brier(censoring)
    share = _brier(censoring, risk) / of_null
    terms = censoring.terms(share * (1 - null) ** 2 - (1 - risk) ** 2, share * null**2 - risk**2)
    return from_terms(1 - share, terms / of_null, censoring.follow.outcome)


def auc(censoring: CensoringModel, ranking: Ranking) -> Estimate:
    """The share of pairs of a case and a control in which the case has the higher risk."""
    if reason := no_cases_or_controls(censoring.follow):
        return undefined(reason)
    outcome = censoring.follow.outcome
    cases, controls = mean(censoring.cases, outcome), mean(censoring.controls, outcome)
    beaten = ranking.sum_below(censoring.controls) / (controls * ranking.total)
    beaten_by = 1 - ranking.sum_below(censoring.cases) / (cases * ranking.total)
    value = mean(censoring.cases * beaten, outcome) / cases
    terms = censoring.terms((beaten - value) / cases, (beaten_by - value) / controls)
    return from_terms(np.clip(value, 0, 1), terms, outcome)


def no_cases_or_controls(follow: FollowUp) -> str:
    """The reason why cases cannot be compared with controls, or "" if they can."""
    if not follow.case.any():
        return NO_EVENTS
    return "" if follow.counts[-1, 0] or follow.counts[:, 2].any() else NO_CONTROLS


def _brier(censoring: CensoringModel, risk: np.ndarray | float) -> float:
    return mean(censoring.cases * (1 - risk) ** 2 + censoring.controls * risk**2, censoring.follow.outcome)


def _null(censoring: CensoringModel) -> float:
    """The one risk for everyone that has the least Brier score."""
    return mean(censoring.cases, censoring.follow.outcome)
