"""The two regressions behind an imputed value: of the covariate on the others, and of the outcome on all.

Both are fitted again in every round, to data that have hardly changed. So each fit starts from the last one,
and keeps its information matrix for as long as that leads quickly to the maximum.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subforest.core.outcome import Outcome
from subforest.stats.imputation.terms import linear_terms
from subforest.stats.newton import maximise
from subforest.stats.regression.likelihood import Likelihood
from subforest.stats.regression.risk_sets import RiskSets

_BIN, _LAST_BIN = 0.3, 9  # the width of a bin in normal scores, and how many lie on each side of the median
_RIDGE = 0.005  # on a covariate's slopes, which keeps them finite where another column determines it
_MOST_STEPS = 12  # in one round; the next goes on from there


class _Refitted:
    """Coefficients that follow the maximum of a likelihood, to well within their standard errors."""

    coef: np.ndarray
    inverse: np.ndarray | None = None  # of the information

    def _refit(self, at: Callable[[np.ndarray], Any], information: Callable[[Any], np.ndarray]) -> Any:
        """Return the last point: what `at` gives, with its `coef`, `loglik` and `score`."""
        latest: Any = None
        reached, steps = latest, 0

        def objective(coef: np.ndarray) -> float:
            nonlocal latest
            latest = at(coef)
            return latest.loglik

        def newton_step(_: np.ndarray) -> np.ndarray | None:
            nonlocal reached, steps
            reached, steps = latest, steps + 1
            if self.inverse is not None and steps > 1 and reached.score @ self.inverse @ reached.score < 1:
                return None
            if self.inverse is None or steps > 2:
                self.inverse = np.linalg.inv(information(reached))
            return self.inverse @ reached.score if steps <= _MOST_STEPS else None

        with np.errstate(all="ignore"):
            maximise(objective, newton_step, self.coef)
        self.coef = reached.coef
        return reached


class _Chances(NamedTuple):
    coef: np.ndarray
    loglik: float
    score: np.ndarray
    chances: np.ndarray  # (bins, subjects)


class CovariateModel(_Refitted):
    """A covariate's distribution given the others, over its levels or over narrow bins of its values.

    The chance of bin k is proportional to exp(a_k + s_k b'z), where s_k is the bin's normal score and z the
    other covariates (Rathouz and Gao, Biostatistics 2009;10:205). The a_k are free, so skew and spikes are
    kept. For two values this is logistic regression; for unordered levels, s_k holds indicators, and it is
    multinomial regression.
    """

    def __init__(
        self, scores: np.ndarray, has_levels: bool, known: np.ndarray, predictors: int, spreads: bool = False
    ) -> None:
        """Values are taken from the `known` rows. With `spreads`, s_k holds the score's square too, so that
        the other covariates also bear on the variance."""
        own = scores[known]
        if not has_levels and len(np.unique(own)) > _LAST_BIN:
            own = np.round(own / _BIN).clip(-_LAST_BIN, _LAST_BIN)
        _, bins, self._sizes = np.unique(own, return_inverse=True, return_counts=True)
        self._donors = known[np.argsort(bins, kind="stable")]
        self._starts = self._sizes.cumsum() - self._sizes
        self._bin = np.zeros(len(scores), np.intp)
        self._bin[known] = bins
        self._scores = linear_terms(np.bincount(bins, scores[known]) / self._sizes, has_levels)
        if spreads and not has_levels and len(self._sizes) > 3:
            self._scores = np.column_stack([self._scores, self._scores**2 / 2])
        slopes = np.zeros(self._scores.shape[1] * predictors)
        self.coef = np.append(np.log(self._sizes / self._sizes.max()), slopes)
        self._ridge = np.append(np.full(len(self._sizes), 1e-5), slopes + _RIDGE)

    def fit(self, predictors: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The chances (bins, subjects), from predictors (terms, subjects) and the values of the `sources`."""
        bins, scores, size = self._bin[sources], self._scores, len(self._sizes)
        weighted = predictors * weights
        totals = np.append(np.bincount(bins, weights, size), scores.T.take(bins, axis=1) @ weighted.T)
        with_ones = np.ones((scores.shape[1] + 1, len(bins)))

        def at(coef: np.ndarray) -> _Chances:
            with_ones[1:] = coef[size:].reshape(scores.shape[1], len(predictors)) @ predictors
            chances = np.column_stack([coef[:size], scores]) @ with_ones
            chances -= (top := chances.max(axis=0))
            total = np.exp(chances, out=chances).sum(axis=0)
            chances *= 1 / total
            loglik = coef @ (totals - self._ridge * coef / 2) - weights @ (top + np.log(total))
            expected = np.append(chances @ weights, (scores.T @ chances) @ weighted.T)
            return _Chances(coef, loglik, totals - expected - self._ridge * coef, chances)

        def information(point: _Chances) -> np.ndarray:
            chances, means = point.chances, scores.T @ point.chances
            across = [(chances * (s[:, None] - m)) @ weighted.T for s, m in zip(scores.T, means, strict=True)]
            rows = [[np.diag(chances @ weights) - (chances * weights) @ chances.T, *across]]
            for own, mean, first in zip(scores.T, means, across, strict=True):
                covariances = (scores.T * own) @ chances - means * mean
                rows.append([first.T, *((weighted * each) @ predictors.T for each in covariances)])
            return np.block(rows) + np.diag(self._ridge)

        return self._refit(at, information).chances

    def draw(self, cumulative: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Donors (count, subjects), from the cumulative chances (bins, subjects)."""
        uniform = rng.random((count, 1, cumulative.shape[1]))
        bins = (cumulative[:-1] < uniform).sum(axis=1, dtype=np.int16)
        return self._donors[self._starts[bins] + (rng.random(bins.shape) * self._sizes[bins]).astype(np.intp)]


class HazardModel(_Refitted):
    """A Cox model of one way in which follow-up ends, on terms that are uncorrelated and standardised."""

    def __init__(self, outcome: Outcome, ended: np.ndarray, terms: int, strata: np.ndarray | None) -> None:
        self.ended, self.coef = ended, np.zeros(terms)
        self._sets = RiskSets(replace(outcome, status=ended.astype(np.int8), causes=[1, 2]), True, strata)
        self._ridge = max(terms / 4, 1)  # the prior SD of the whole linear predictor is then 2 at most

    def draw(self, terms: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients from their posterior, and each subject's cumulative hazard under those."""
        likelihood = Likelihood(terms, self._sets, self._ridge)

        def information(point: Any) -> np.ndarray:
            information, means = likelihood.curvature(point)
            parts = self._sets.by_cluster(likelihood.residuals(point, means))
            variances, directions = np.linalg.eigh(parts @ parts.T)
            # Robust errors allow for the design, and stay small for a level in which nobody has the event.
            self._noise = np.linalg.solve(information, directions * np.sqrt(variances.clip(0)))
            return information

        self._refit(likelihood.at, information)
        coef = self.coef + self._noise @ rng.standard_normal(len(self.coef))
        point = likelihood.at(coef)
        jumps = point.hazard * rng.standard_exponential(len(point.hazard))  # the baseline's own posterior
        return coef, self._sets.over_factors(jumps[None], point.relative)[0] / self._sets.outcome.weights
