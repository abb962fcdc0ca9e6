"""One cause's fitted hazard, and the risks of models in which each cause has its own curve."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.pooling import Coefficients
from subforest.stats.regression import Regression


class Hazard(NamedTuple):
    """`log_baseline` is ln of the cumulative hazard at `times`, with all terms 0."""

    coef: np.ndarray
    covariance: np.ndarray
    times: np.ndarray
    log_baseline: np.ndarray
    loglik: float
    events: np.ndarray = np.empty(0)  # this and `means` are as in `Regression`, and serve the intervals
    means: np.ndarray = np.empty(0)
    penalty: float = 0.0
    between: np.ndarray = np.empty(0)  # the part of the covariance that is owed to imputation
    imputations: int = 1

    @classmethod
    def of(cls, fit: Regression, covariance: np.ndarray) -> "Hazard":
        return cls(fit.coef, covariance, fit.times, fit.log_baseline, fit.loglik, fit.events, fit.means)

    @classmethod
    def pooled(cls, fits: Sequence["Hazard"]) -> "Hazard":
        """From imputed data sets: the coefficients by Rubin's rules, and the mean of the rest."""
        if len(fits) == 1:
            return fits[0]
        found = Coefficients.pooled(np.array([f.coef for f in fits]), np.array([f.covariance for f in fits]))
        names = ("log_baseline", "loglik", "means", "penalty")
        averages = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in names}
        return fits[0]._replace(**found._asdict(), **averages)

    @property
    def estimates(self) -> Coefficients:
        return Coefficients(self.coef, self.covariance, self.between, self.imputations)

    def risk(self, matrix: np.ndarray, times: Any) -> np.ndarray:
        """(subjects, times)"""
        baseline = read_steps(self.times, self.log_baseline, times, before=-np.inf)
        return risk_of((matrix @ self.coef)[:, None] + baseline)


def risk_of(log_hazard: np.ndarray) -> np.ndarray:
    """1 - exp(-H)"""
    return -np.expm1(-np.exp(np.minimum(log_hazard, 50.0)))


def capped(risks: np.ndarray) -> np.ndarray:
    """Risks (subjects, times, causes) that sum to at most 1, without the last time, which must be the latest.

    A competing risk stops at its share of what the risk of interest leaves by then, so it never falls.
    """
    left, competing = 1 - risks[:, -1:, :1], risks[:, -1:, 1:]
    most = left * ratio(competing, competing.sum(axis=2, keepdims=True))
    np.minimum(risks[..., 1:], most, out=risks[..., 1:])
    return risks[:, :-1]
