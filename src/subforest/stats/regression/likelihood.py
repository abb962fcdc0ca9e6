"""The log partial likelihood of a proportional hazards regression, and its derivatives.

With n subjects and p terms, the value and the score take n p steps, and the information n p^2.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.progress import advance
from subforest.stats.censoring import add_censoring_term
from subforest.stats.regression.risk_sets import RiskSets

_BLOCK = 2**15  # cells that fit in the processor's cache
_SCORE_SHARE, _SQUARES_SHARE = 0.008, 0.14  # of the time of a typical large fit, for its progress bar


class Terms(NamedTuple):
    """Standardised terms (p, n), with each one's centre and scale.

    `offset` is added to the log hazards. It is centred too, or a large one would overflow.
    """

    Z: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    offset: Any = 0.0
    mean_offset: float = 0.0

    @classmethod
    def of(cls, X: np.ndarray, offset: Any = 0.0) -> "Terms":
        """From a design matrix (n, p)."""
        Z = np.array(X.T, np.float64, order="C")
        varies = Z.max(axis=1) > Z.min(axis=1)
        centre = np.where(varies, Z.mean(axis=1), Z[:, 0])
        Z -= centre[:, None]
        scale = np.where(varies, np.sqrt(np.vecdot(Z, Z) / len(X)), 1.0)
        Z *= 1 / scale[:, None]
        return cls(Z, centre, scale, offset - np.mean(offset), np.mean(offset))


class Point(NamedTuple):
    """The likelihood at `coef`. Subjects have `relative` hazards and `expected` events, and each of its
    factors has a jump of the baseline `hazard`."""

    coef: np.ndarray
    loglik: float
    score: np.ndarray
    relative: np.ndarray
    expected: np.ndarray
    hazard: np.ndarray


class Curvature(NamedTuple):
    information: np.ndarray
    means: np.ndarray  # (p, factors): of the terms among those at risk, weighted by their hazards


class Likelihood:
    """Of the terms Z (p, n), less `penalty` / 2 x each squared coefficient. That may differ by term."""

    def __init__(self, Z: np.ndarray, sets: RiskSets, penalty: Any = 0.0, offset: Any = 0.0) -> None:
        self.Z, self.sets, self.penalty, self.offset = Z, sets, penalty, offset
        self._event_offsets = offset[sets.events].sum() if np.ndim(offset) else offset * len(sets.events)
        self._ones, self._event_sums = np.ones((1, Z.shape[1])), np.dot(Z, sets.is_event)

    def at(self, coef: np.ndarray) -> Point:
        sets, relative, shrinkage = self.sets, np.exp(np.dot(coef, self.Z) + self.offset), self.penalty * coef
        total = sets.over_subjects(self._ones, relative)
        hazard = sets.factor_events / total
        expected = sets.over_factors(hazard, relative)[0]
        loglik = np.dot(coef, self._event_sums - shrinkage / 2) - np.dot(sets.factor_events, np.log(total[0]))
        score = self._event_sums - np.dot(self.Z, expected) - shrinkage
        advance(_SCORE_SHARE)
        return Point(coef, float(loglik + self._event_offsets), score, relative, expected, hazard[0])

    def curvature(self, point: Point) -> Curvature:
        means = self.sets.over_subjects(self.Z, point.relative)
        means *= point.hazard / self.sets.factor_events
        information = _weighted_squares(self.Z, point.expected)
        information -= _weighted_squares(means, self.sets.factor_events)
        information.flat[:: len(information) + 1] += self.penalty
        return Curvature(information, means)

    def residuals(self, point: Point, means: np.ndarray) -> np.ndarray:
        """Each subject's part in the score, (p, n), including that through the censoring curve."""
        sets, counts, drift = self.sets, self.sets.table.counts, point.hazard * means
        parts, martingale = sets.over_factors(drift, point.relative), sets.is_event - point.expected
        event_means = sets.by_time(means * sets.factor_events) / sets.tied
        parts[:, sets.events] -= event_means.take(sets.passed[sets.events] - 1, axis=1)
        # At a censoring time u, those with a competing event before u meet the event times from u on.
        order = np.argsort(sets.table.row[sets.competing])
        competing = sets.competing[order]
        staying = point.relative[competing] * sets.stay[order]
        others, eventful = counts[:, 2].astype(np.intp), (counts[:, 1] > 0).astype(np.intp)
        before, first = np.cumsum(others) - others, np.cumsum(eventful) - eventful
        weight, to_come = _head_sums(staying, before), self._factors_from(point.hazard, first)
        for block in _blocks(len(parts), max(_BLOCK // parts.shape[1], 1)):
            parts[block] += self.Z[block] * martingale
            if len(competing):
                exposed = _head_sums(self.Z[block].take(competing, axis=1) * staying, before) * to_come
                exposed -= weight * self._factors_from(drift[block], first)
                add_censoring_term(sets.table, exposed, parts[block])
        return parts

    def _factors_from(self, values: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The sums of H(t-) values_t from each of the event times `first` on."""
        sets = self.sets
        return _head_sums((sets.by_time(values) * sets.uncensored)[..., ::-1], len(sets.tied) - first)


def _head_sums(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The sums of the first `lengths` values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums.take(lengths, axis=-1)


def _weighted_squares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """values @ diag(weights) @ values.T, in blocks that are large enough to be worth adding to the total."""
    roots, total = np.sqrt(weights), np.zeros((len(values), len(values)))
    blocks = _blocks(len(weights), max(_BLOCK // max(len(values), 1), 2 * len(values)))
    for block in blocks:
        rooted = values[:, block] * roots[block]
        total += rooted @ rooted.T
        advance(_SQUARES_SHARE / len(blocks))
    return total


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
