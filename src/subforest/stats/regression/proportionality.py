"""The score test of proportional hazards (Grambsch and Therneau, Biometrika 1994;81:515), as R's `cox.zph`.

Each coefficient b may drift as b + c g(t), and the test is of c = 0. g is 1 minus the Kaplan-Meier curve of
the event, just before t. After a competing event a subject stays at risk, as in `survival::finegray`.
With weights or clusters the score's variance is the robust one, which `cox.zph` does not offer.
"""

from dataclasses import replace

import numpy as np

from subforest.core.outcome import COMPETING
from subforest.stats.estimate import covariance
from subforest.stats.regression.likelihood import Likelihood, Terms
from subforest.stats.regression.risk_sets import RiskSets
from subforest.stats.risk_table import RiskTable, kaplan_meier


def proportionality_statistics(
    terms: Terms, sets: RiskSets, coef: np.ndarray, groups: list[list[int]], penalty: float
) -> np.ndarray:
    """Chi-square for each group of the terms. `coef` is what `fit_hazards` finds with these arguments."""
    (Z, _, scale, offset, _), outcome = terms, sets.outcome
    likelihood = Likelihood(Z, sets, penalty := terms.penalties(penalty, outcome), offset)
    point = likelihood.at(coef * scale)
    known, means = likelihood.curvature(point)
    staying = RiskTable.of(replace(outcome, time=np.where(outcome.status == COMPETING, np.inf, outcome.time)))
    events = staying.events[:, 0] * (staying.times >= sets.times[sets.counted].min())
    g = 1 - kaplan_meier(events, staying.at_risk)[np.searchsorted(staying.times, sets.times)]
    g -= np.average(g, weights=sets.tied)
    by_factor = g[sets.factor_time]

    def information(weights: np.ndarray) -> np.ndarray:
        expected = sets.over_factors((point.hazard * weights)[None], point.relative)[0]
        return (Z * expected) @ Z.T - (means * weights * sets.factor_events) @ means.T

    by_event = g[sets.event_place] * sets.event_weights[sets.events]
    score = Z[:, sets.events] @ by_event - means @ (by_factor * sets.factor_events)
    shared = information(by_factor)
    explained = np.linalg.lstsq(known, shared)[0]
    if sets.needs_robust:
        parts = likelihood.residuals(point, means, g) - explained.T @ likelihood.residuals(point, means)
        variance = covariance(sets.by_cluster(parts))
    else:
        variance = information(by_factor**2) - shared @ explained
    variance += penalty * np.mean(g**2) * np.eye(len(coef))
    found = np.array([score[k] @ np.linalg.lstsq(variance[np.ix_(k, k)], score[k])[0] for k in groups])
    return np.where([len(k) < outcome.n_clusters for k in groups], found, np.nan)
