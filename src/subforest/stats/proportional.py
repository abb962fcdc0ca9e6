"""The score test of proportional hazards (Grambsch and Therneau, Biometrika 1994;81:515), as R's `cox.zph`.

Each coefficient b may drift as b + c g(t), and the test is of c = 0. g is 1 minus the Kaplan-Meier curve of
the event, just before t. After a competing event a subject stays at risk, as in `survival::finegray`.
"""

import numpy as np

from subforest.stats.likelihood import Likelihood, Terms
from subforest.stats.risk_sets import RiskSets


def drift_statistics(
    terms: Terms,
    time: np.ndarray,
    status: np.ndarray,
    coef: np.ndarray,
    groups: list[list[int]],
    efron: bool,
    penalty: float,
) -> np.ndarray:
    """Chi-square for each group of the terms. `coef` is what `fit_hazards` finds with these arguments."""
    (Z, _, scale, offset), sets = terms, RiskSets(time, status, efron)
    likelihood = Likelihood(Z, sets, penalty, offset)
    point = likelihood.at(coef * scale)
    known, means = likelihood.curvature(point)
    leaving = sets.counts[:, :2].sum(axis=1)
    at_risk = (len(time) - np.cumsum(leaving) + leaving)[sets.event_rows]
    g = 1 - np.append(1.0, np.cumprod(1 - sets.tied / at_risk)[:-1])
    g -= np.average(g, weights=sets.tied)
    by_factor = g[sets.factor_time]

    def information(weights: np.ndarray) -> np.ndarray:
        expected = sets.over_factors((point.hazard * weights)[None], point.relative)[0]
        return (Z * expected) @ Z.T - (means * weights * sets.factor_events) @ means.T

    score = Z[:, sets.events] @ g[sets.passed[sets.events] - 1] - means @ (by_factor * sets.factor_events)
    shared = information(by_factor)
    variance = information(by_factor**2) - shared @ np.linalg.lstsq(known, shared)[0]
    variance += penalty * np.mean(g**2) * np.eye(len(coef))
    return np.array([score[k] @ np.linalg.lstsq(variance[np.ix_(k, k)], score[k])[0] for k in groups])
