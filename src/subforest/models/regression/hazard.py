"""One cause's fitted hazard, and the risks of models in which each cause has its own curve."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.regression.fitting import Regression, pooled_ends
from subforest.stats.regression.monotone_likelihood import FAR
from subforest.stats.regression.risk_intervals import Baseline
from subforest.stats.rubin import Coefficients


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
    flat: np.ndarray = np.empty(0)  # this and `beyond` are as in `Regression`
    beyond: np.ndarray = np.empty(0)
    # A pooled baseline has no `events`, but what they are needed for: `variances` and `pool_ends`.
    variance: np.ndarray = np.empty(0)
    pools: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, fit: Regression, covariance: np.ndarray) -> "Hazard":
        own = cls(fit.coef, covariance, fit.times, fit.log_baseline, fit.loglik, fit.events, fit.means)
        return own._replace(flat=fit.flat, beyond=fit.beyond) if len(fit.flat) else own

    def turned(self, terms: np.ndarray, coefficients: np.ndarray) -> "Hazard":
        """In other terms. The matrices (new, old) make the new mean `terms` and the new `coefficients`."""
        changed = {
            "coef": coefficients @ self.coef,
            "covariance": coefficients @ self.covariance @ coefficients.T,
        }
        if self.means.ndim == 2:
            changed["means"] = self.means @ terms.T
        if self.between.size:
            changed["between"] = coefficients @ self.between @ coefficients.T
        if len(self.flat):
            changed["flat"] = self.flat @ coefficients.T
            changed["beyond"] = np.append(coefficients @ self.beyond[:-1], self.beyond[-1])
        return self._replace(**changed)

    @classmethod
    def pooled(cls, fits: Sequence["Hazard"]) -> "Hazard":
        """From imputed data sets: the coefficients by Rubin's rules, and the mean of the rest."""
        if len(fits) == 1:
            return fits[0]
        found = Coefficients.pooled(np.array([f.coef for f in fits]), np.array([f.covariance for f in fits]))
        names = ("log_baseline", "loglik", "means", "penalty")
        averages = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in names}
        return max(fits, key=lambda fit: len(fit.flat))._replace(**found._asdict(), **averages)

    @property
    def estimates(self) -> Coefficients:
        return Coefficients(self.coef, self.covariance, self.between, self.imputations)

    def unbounded(self, contrasts: np.ndarray) -> np.ndarray:
        """For each contrast of the coefficients: 0 if it has a finite estimate, else inf, -inf or NaN."""
        if not len(self.flat):
            return np.zeros(len(contrasts))
        along, most = np.abs(contrasts @ self.flat.T), np.abs(contrasts) @ np.abs(self.flat.T)
        moved = contrasts @ self.beyond[:-1]
        limit = np.where(np.abs(moved) > FAR, np.copysign(np.inf, moved), np.nan)
        return np.where(along.sum(axis=1) > 1e-3 * most.sum(axis=1), limit, 0)

    def escaping(self, matrix: np.ndarray) -> np.ndarray:
        """For each subject: -1 if their hazard is 0 at the likelihood's limit, 1 if infinite, and else 0."""
        if not len(self.flat):
            return np.zeros(len(matrix))
        moved = matrix @ self.beyond[:-1] + self.beyond[-1]
        return np.sign(moved) * (np.abs(moved) > FAR)

    def variances(self, curve: np.ndarray) -> np.ndarray:
        """At the `times`, of the baseline `curve` on any scale, if the coefficients were known."""
        if len(self.variance):
            return self.variance * curve[-1] ** 2
        return np.cumsum(np.diff(curve, prepend=0.0) ** 2 / self.events)

    def pool_ends(self) -> np.ndarray:
        """The share of the baseline that has passed at the end of each pool of the `means`."""
        if len(self.pools):
            return self.pools
        return np.exp(self.log_baseline[pooled_ends(self.events)] - self.log_baseline[-1])

    def sums(self, curve: np.ndarray, times: np.ndarray) -> Baseline:
        """What the intervals need at these times, on the scale of the baseline `curve`."""
        pools = self.pool_ends() * curve[-1]
        return Baseline.at(times, self.times, (curve, self.variances(curve)), pools, self.means)

    def risk(self, matrix: np.ndarray, times: Any) -> np.ndarray:
        """(subjects, times)"""
        baseline = read_steps(self.times, self.log_baseline, times, before=-np.inf)
        return risk_of((matrix @ self.coef)[:, None] + baseline)


def risk_of(log_hazard: np.ndarray) -> np.ndarray:
    """1 - exp(-H)"""
    return -np.expm1(-np.exp(np.minimum(log_hazard, 50.0)))


def overfull(risks: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """The subjects whose risks (subjects, times, causes) from separate regressions add up to more than 1."""
    return [((risks.sum(axis=2) > 1).any(axis=1), "the separate risks of the causes add up to more than 1")]


def capped(risks: np.ndarray) -> np.ndarray:
    """Risks (subjects, times, causes) that sum to at most 1, without the last time, which must be the latest.

    A competing risk stops at its share of what the risk of interest leaves by then, so it never falls.
    """
    left, competing = 1 - risks[:, -1:, :1], risks[:, -1:, 1:]
    most = left * ratio(competing, competing.sum(axis=2, keepdims=True))
    np.minimum(risks[..., 1:], most, out=risks[..., 1:])
    return risks[:, :-1]
