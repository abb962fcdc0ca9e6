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
    divergent: np.ndarray = np.empty(0)  # this and `to_limit` are as in `Regression`
    to_limit: np.ndarray = np.empty(0)
    variance: np.ndarray = np.empty(0)  # this and `pools` are as `with_sums` explains
    pools: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, fit: Regression, covariance: np.ndarray) -> "Hazard":
        own = cls(fit.coef, covariance, fit.times, fit.log_baseline, fit.loglik, fit.events, fit.means)
        return own._replace(divergent=fit.divergent, to_limit=fit.to_limit) if len(fit.divergent) else own

    def with_sums(self) -> "Hazard":
        """With what the intervals need of the `events`, which a pooled baseline does not hold.

        For the baseline scaled to end at 1, `variance` is its variance at the `times` if the coefficients
        were known, and `pools` is its value at the end of each pool of the `means`.
        """
        if not len(self.events):
            return self
        curve = np.exp(self.log_baseline - self.log_baseline[-1])
        variance = np.cumsum(np.diff(curve, prepend=0.0) ** 2 / self.events)
        return self._replace(variance=variance, pools=curve[pooled_ends(self.events)])

    def reparametrised(self, to_old: np.ndarray, to_new: np.ndarray) -> "Hazard":
        """The same hazard in other terms.

        The matrices convert one kind of terms to the other: old = [new, 1] @ to_old, and new = [old, 1] @
        to_new. A matrix without the last row has no constant.
        """
        size = len(to_new.T)
        weights, shift = to_old[:size], to_old[size:].sum(axis=0)
        changed = {
            "coef": weights @ self.coef,
            "covariance": weights @ self.covariance @ weights.T,
            "log_baseline": self.log_baseline + shift @ self.coef,
        }
        if self.means.ndim == 2:
            changed["means"] = self.means @ to_new[: len(self.coef)] + to_new[len(self.coef) :].sum(axis=0)
        if self.between.size:
            changed["between"] = weights @ self.between @ weights.T
        if len(self.divergent):
            changed["divergent"] = self.divergent @ weights.T
            changed["to_limit"] = np.append(weights @ self.to_limit[:-1], self.to_limit @ [*shift, 1])
        return self._replace(**changed)

    @classmethod
    def pooled(cls, fits: Sequence["Hazard"]) -> "Hazard":
        """From imputed data sets: the coefficients by Rubin's rules, and the mean of the rest."""
        if len(fits) == 1:
            return fits[0].with_sums()
        found = Coefficients.pooled(np.array([f.coef for f in fits]), np.array([f.covariance for f in fits]))
        names = ("log_baseline", "loglik", "means", "penalty")
        averages = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in names}
        return (
            max(fits, key=lambda fit: len(fit.divergent))._replace(**found._asdict(), **averages).with_sums()
        )

    @property
    def estimates(self) -> Coefficients:
        return Coefficients(self.coef, self.covariance, self.between, self.imputations)

    def unbounded(self, contrasts: np.ndarray) -> np.ndarray:
        """For each contrast of the coefficients: 0 if it has a finite estimate, else inf, -inf or NaN."""
        if not len(self.divergent):
            return np.zeros(len(contrasts))
        along, most = np.abs(contrasts @ self.divergent.T), np.abs(contrasts) @ np.abs(self.divergent.T)
        moved = contrasts @ self.to_limit[:-1]
        limit = np.where(np.abs(moved) > FAR, np.copysign(np.inf, moved), np.nan)
        return np.where(along.sum(axis=1) > 1e-3 * most.sum(axis=1), limit, 0)

    def limit_sign(self, matrix: np.ndarray) -> np.ndarray:
        """For each subject: -1 if their hazard is 0 at the likelihood's limit, 1 if infinite, and else 0."""
        if not len(self.divergent):
            return np.zeros(len(matrix))
        moved = matrix @ self.to_limit[:-1] + self.to_limit[-1]
        return np.sign(moved) * (np.abs(moved) > FAR)

    def sums(self, curve: np.ndarray, times: np.ndarray) -> Baseline:
        """What the intervals need at these times, on the scale of the baseline `curve`."""
        variance, pools = self.variance * curve[-1] ** 2, self.pools * curve[-1]
        return Baseline.at(times, self.times, curve, variance, pools, self.means)

    def risk(self, matrix: np.ndarray, times: Any) -> np.ndarray:
        """The risks (subjects, times) if no other hazard enters them."""
        baseline = read_steps(self.times, self.log_baseline, times, before=-np.inf)
        return risk_of((matrix @ self.coef)[:, None] + baseline)


def risk_of(log_hazard: np.ndarray) -> np.ndarray:
    """The risk 1 - exp(-H), from ln(H)."""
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
