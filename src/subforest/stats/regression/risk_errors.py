"""The error of a patient's risk over any span of time, under any design, by the delta method.

A risk depends on each cause's coefficients and on the jumps of its baseline (Benichou and Gail, Biometrics
1990;46:813). In the textbook's Cox model these all vary independently. With weights or clusters, and between
Fine and Gray's regressions, they do not. What that adds is worked out from the influence values (Lin,
Biometrika 2000;87:37), for the baseline's pools of events rather than its single jumps, so that a model file
can hold it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subforest.core.cohort_design import FEW_CLUSTERS
from subforest.core.outcome import Outcome
from subforest.stats.estimate import by_cluster, covariance, ratio
from subforest.stats.piecewise.risks import risk_gradient
from subforest.stats.regression.hazard import Hazard, pooled_ends
from subforest.stats.regression.likelihood import Likelihood, Terms
from subforest.stats.regression.risk_sets import RiskSets

_INTERVALS = 96  # of follow-up, over which errors are added up
_CELLS = 2**16  # worked on at once


class Dependence(NamedTuple):
    """The covariance that the causes' `Hazard`s leave out, in one stratum.

    Its parameters are the logarithm of the baseline's rise in each pool, cause after cause, and then the
    coefficients in the same order.
    """

    pools: np.ndarray  # (pools, pools)
    crossed: np.ndarray  # (pools, coefficients)
    coefs: np.ndarray  # (coefficients, coefficients): between causes, and the same in all strata

    def variance(self, by_pool: np.ndarray, by_coef: np.ndarray) -> np.ndarray:
        """What it adds to the variance of statistics with these derivatives (statistics, parameters)."""
        with_coefs = 2 * by_pool @ self.crossed + by_coef @ self.coefs
        return np.vecdot(by_pool @ self.pools, by_pool) + np.vecdot(with_coefs, by_coef)


class Influence(NamedTuple):
    """What each subject, with their weight, does to one cause's fit."""

    coefs: np.ndarray  # (terms, subjects)
    pools: np.ndarray  # (pools, subjects): to the logarithm of the rise in each pool of their own stratum
    independent: np.ndarray  # (strata, pools): the variance of those if events came independently

    @classmethod
    def of(cls, terms: Terms, sets: RiskSets, hazard: Hazard, estimated: np.ndarray) -> "Influence":
        """The standardised `terms` are the `estimated` ones of the hazard's."""
        likelihood = Likelihood(terms.Z, sets, offset=terms.offset)
        point = likelihood.at(hazard.coef[estimated] * terms.scale)
        inverse = (hazard.naive if hazard.naive.size else hazard.covariance)[:, estimated] * terms.scale
        coefs = inverse @ likelihood.residuals(point, likelihood.means(point))

        kept, (heads, effective) = sets.counted, sets.head_counts
        ends = np.flatnonzero(kept)[pooled_ends(heads[kept], sets.strata[kept])]
        pool = np.searchsorted(ends, np.arange(len(kept))).clip(max=len(ends) - 1)
        strata, jumps = sets.strata[ends], sets.by_time(point.hazard) * kept
        place = np.arange(len(ends)) - np.searchsorted(strata, strata)  # of each pool in its stratum
        share = kept / np.bincount(pool, jumps)[pool]
        expected = point.hazard**2 / sets.factor_events * share[sets.factor_time]
        is_own = place[pool][sets.factor_time] == np.arange(place.max() + 1)[:, None]
        pools = sets.over_factors(is_own * -expected, point.relative)
        observed = (jumps * share / sets.tied)[sets.event_place] * sets.event_weights[sets.events]
        pools[place[pool][sets.event_place], sets.events] += observed
        independent = np.zeros((strata.max() + 1, len(pools)))
        squares = (jumps * share) ** 2 / (effective if len(effective) else heads)
        independent[strata, place] = np.bincount(pool, squares)
        return cls(coefs, pools, independent)

    @classmethod
    def none(cls, n_terms: int, n_subjects: int) -> "Influence":
        """For a cause without events."""
        return cls(np.zeros((n_terms, n_subjects)), np.zeros((0, n_subjects)), np.zeros((0, 0)))


def dependence_by_stratum(
    influences: Sequence[Influence], outcome: Outcome, strata: np.ndarray, sizes: dict[int, list[int]]
) -> dict[int, Dependence]:
    """From each cause's influence values. `sizes` has the strata that are wanted, with each cause's pools."""
    outcome, n_terms = replace(outcome, weight=None), len(influences[0].coefs)
    by_row = np.concatenate([each.coefs for each in influences])
    shares, cause = by_cluster(by_row, outcome), np.arange(len(by_row)) // n_terms
    coefs, found = covariance(shares) * (cause != cause[:, None]), {}
    clusters = np.unique_inverse(outcome.clusters)[1]
    for stratum, counts in sizes.items():
        rows = np.flatnonzero(strata == stratum)
        present, units = np.unique_inverse(clusters[rows])
        own, with_coefs = replace(outcome.take(rows), cluster=units), shares[:, present]
        # A stratum's residuals add up to 0, so a few clusters of its own would show next to no error.
        if len(present) < min(FEW_CLUSTERS, shares.shape[1]):
            own = replace(own, cluster=own.patient)
            with_coefs = by_cluster(by_row[:, rows], own)
        parts = [(each, count) for each, count in zip(influences, counts, strict=True)]
        pools = np.concatenate([_padded(each.pools[:, rows], count) for each, count in parts])
        known = [_padded(each.independent[stratum : stratum + 1].ravel(), count) for each, count in parts]
        pools = pools if outcome.cluster is None else by_cluster(pools, own)
        excess = covariance(pools) - np.diag(np.concatenate(known))
        # So too the last few at risk, who decide a cause's last pool, show less error than there is.
        last = np.cumsum(counts)[np.flatnonzero(counts)] - 1
        excess[last, last] = np.maximum(excess[last, last], 0)
        found[stratum] = Dependence(excess, pools @ with_coefs.T, coefs)
    return found


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    """The first `count` rows, with zeros for any that are lacking."""
    lacking = np.zeros((max(count - len(values), 0), *values.shape[1:]))
    return np.concatenate([values[:count], lacking])


class RiskErrors:
    """The standard errors of one stratum's risks. `form` says how its `hazards` make them."""

    def __init__(self, form: str, hazards: list[Hazard], dependence: Dependence | None) -> None:
        self.form, self.hazards, self.dependence = form, hazards, dependence
        steps = np.unique(np.concatenate([[-1.0], *(hazard.times for hazard in hazards)]))
        edges = steps[np.unique(np.linspace(0, len(steps) - 1, _INTERVALS + 1).astype(int))]
        self.causes = [k for k, hazard in enumerate(hazards) if len(hazard.times)]
        self._sums = {k: hazards[k].curve_and_variance(edges) for k in self.causes}
        # The share (intervals, pools) of each interval's rise that falls in each pool.
        self._shares = {
            k: ratio(np.diff(hazards[k].by_pool(curve), axis=0), np.diff(curve)[:, None])
            for k, (curve, _) in self._sums.items()
        }

    def of(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray, cause: int) -> np.ndarray:
        """(subjects, times): of the risks from `start` (subjects,) to each `stop` (subjects, times)."""
        errors, size = np.empty(stop.shape), _CELLS // _INTERVALS
        for first in range(0, len(matrix), size):
            rows = slice(first, first + size)
            for column in range(stop.shape[1]):
                errors[rows, column] = self._error(matrix[rows], start[rows], stop[rows, column], cause)
        return errors

    def _error(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray, cause: int) -> np.ndarray:
        find = self._joint_slopes if self.form == "cause-specific" else self._separate_slopes
        by_pool = [np.zeros((len(matrix), len(hazard.pools))) for hazard in self.hazards]
        by_coef, variance = [np.zeros(matrix.shape) for _ in self.hazards], np.zeros(len(matrix))
        for k, slopes, log_variance in find(matrix, start, stop, cause):
            variance += np.sum(slopes**2 * log_variance, axis=0)
            by_pool[k] += slopes.T @ self._shares[k]
        for k in self.causes:
            by_coef[k] = by_pool[k].sum(axis=1, keepdims=True) * matrix - by_pool[k] @ self.hazards[k].means
            variance += np.vecdot(by_coef[k] @ self.hazards[k].covariance, by_coef[k])
        if self.dependence:
            variance += self.dependence.variance(np.hstack(by_pool), np.hstack(by_coef))
        return np.sqrt(variance.clip(0))

    def _pieces(self, k: int, matrix: np.ndarray, start: Any, stop: Any) -> tuple[np.ndarray, np.ndarray]:
        """A cause's hazards (intervals, subjects) within the spans, and the variances of their logs."""
        hazard = self.hazards[k]
        bounds = zip(self._sums[k], *map(hazard.curve_and_variance, (start, stop)), strict=True)
        within, variance = (np.diff(sums[:, None].clip(low, high), axis=0) for sums, low, high in bounds)
        last = np.exp(np.minimum(hazard.log_baseline[-1] + matrix @ hazard.coef, 200))
        return within * last, ratio(variance, within**2)

    def _joint_slopes(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray, cause: int) -> Any:
        """For each cause: the risk's derivatives by the logarithms of its pieces, and their variances."""
        order = [cause, *(k for k in self.causes if k != cause)]
        pieces, variances = zip(*(self._pieces(k, matrix, start, stop) for k in order), strict=True)
        return zip(order, risk_gradient(np.array(pieces))[1], variances, strict=True)

    def _separate_slopes(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray, cause: int) -> Any:
        """As `_joint_slopes`, for (F(stop) - F(start)) / (1 - the sum of all causes' F(start))."""
        within, variance = self._pieces(cause, matrix, start, stop)
        staying = np.exp(-within.sum(axis=0))
        if self.form == "cox" or start.max() < 0:
            return [(cause, within * staying, variance)]
        before = {k: self._pieces(k, matrix, start * 0 - 1, start) for k in self.causes}
        spared = {k: np.exp(-pieces.sum(axis=0)) for k, (pieces, _) in before.items()}
        free = np.maximum(1 - sum(1 - each for each in spared.values()), 1e-12)
        risk = spared[cause] * (1 - staying) / free
        earlier = [
            (k, pieces * risk * (spared[k] / free - (k == cause)), v) for k, (pieces, v) in before.items()
        ]
        return [(cause, within * spared[cause] * staying / free, variance), *earlier]
