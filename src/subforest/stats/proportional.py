"""The score test of proportional hazards (Grambsch and Therneau, Biometrika 1994;81:515), as R's `cox.zph`.

Each coefficient b may drift as b + c g(t), and the test is of c = 0. g is 1 minus the Kaplan-Meier curve of
the event, just before t. After a competing event a subject stays at risk, as in `survival::finegray`.
"""

import numpy as np

from subforest.stats.regression import _Likelihood


def drift_statistics(
    X: np.ndarray,
    time: np.ndarray,
    status: np.ndarray,
    coef: np.ndarray,
    groups: list[list[int]],
    efron: bool,
    penalty: float,
) -> np.ndarray:
    """Chi-square for each group of columns of X. `coef` is what `fit_hazards` finds with these arguments."""
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    Z = np.ascontiguousarray(((X - X.mean(axis=0)) / scale).T)
    likelihood = _Likelihood(Z, time, status, efron, penalty)
    state, events = likelihood.at(coef * scale), likelihood.events
    leaving = likelihood.counts[:, :2].sum(axis=1)
    at_risk = (len(time) - np.cumsum(leaving) + leaving)[likelihood.event_rows]
    g = 1 - np.append(1.0, np.cumprod(1 - likelihood.tied / at_risk)[:-1])
    g -= np.average(g, weights=likelihood.tied)
    by_term = g[likelihood.term_time] if likelihood.efron else g

    def information(weights: np.ndarray) -> np.ndarray:
        expected = likelihood._over_terms((state.hazard * weights)[None], state.relative)[0]
        return (Z * expected) @ Z.T - (state.means * weights * likelihood.term_events) @ state.means.T

    score = Z[:, events] @ g[likelihood.passed[events] - 1] - state.means @ (by_term * likelihood.term_events)
    shared = information(by_term)
    variance = information(by_term**2) - shared @ np.linalg.solve(state.information, shared)
    variance += penalty * np.mean(g**2) * np.eye(len(coef))
    return np.array([score[k] @ np.linalg.lstsq(variance[np.ix_(k, k)], score[k])[0] for k in groups])
