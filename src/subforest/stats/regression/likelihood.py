"""The log partial likelihood of a proportional hazards regression, and its derivatives.

With n subjects and p terms, the value and the score take n p steps, and the information n p^2.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.cohort_design import population_shares
from subforest.core.outcome import Outcome
from subforest.core.progress import advance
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

    def penalties(self, penalty: float, outcome: Outcome) -> Any:
        """The ridge penalty of each term that is `penalty` for terms standardised in the population."""
        if not penalty or (shares := population_shares(outcome)) is None:
            return penalty
        return penalty * np.maximum(self.Z**2 @ shares - (self.Z @ shares) ** 2, 1e-12)


class Point(NamedTuple):
    """The likelihood at `coef`. Subjects have `relative` hazards and `expected` events, both times their
    weight, and each of its factors has a jump of the baseline `hazard`."""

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
        self._event_offsets = (
            np.dot(offset, sets.event_weights) if np.ndim(offset) else offset * sets.tied.sum()
        )
        self._ones, self._event_sums = np.ones((1, Z.shape[1])), np.dot(Z, sets.event_weights)

    def at(self, coef: np.ndarray) -> Point:
        sets, relative, shrinkage = self.sets, np.exp(np.dot(coef, self.Z) + self.offset), self.penalty * coef
        if sets.weights is not None:
            relative *= sets.weights
        total = sets.over_subjects(self._ones, relative)
        hazard = sets.factor_events / total
        expected = sets.over_factors(hazard, relative)[0]
        loglik = np.dot(coef, self._event_sums - shrinkage / 2) - np.dot(sets.factor_events, np.log(total[0]))
        score = self._event_sums - np.dot(self.Z, expected) - shrinkage
        advance(_SCORE_SHARE)
        return Point(coef, float(loglik + self._event_offsets), score, relative, expected, hazard[0])

    def means(self, point: Point) -> np.ndarray:
        """As in `Curvature`."""
        means = self.sets.over_subjects(self.Z, point.relative)
        means *= point.hazard / self.sets.factor_events
        return means

    def curvature(self, point: Point) -> Curvature:
        means = self.means(point)
        information = _weighted_squares(self.Z, point.expected)
        information -= _weighted_squares(means, self.sets.factor_events)
        information.flat[:: len(information) + 1] += self.penalty
        return Curvature(information, means)

    def residuals(self, point: Point, means: np.ndarray, by_time: np.ndarray | None = None) -> np.ndarray:
        """Each subject's weighted part in the score, (p, n), including that through the censoring curve.

        With `by_time`, it is the score of the terms multiplied by that function of the event times.
        """
        sets, hazard, martingale = self.sets, point.hazard, -point.expected
        observed = sets.event_weights[sets.events]
        if by_time is not None:
            hazard, observed = hazard * by_time[sets.factor_time], observed * by_time[sets.event_place]
            martingale = -sets.over_factors(hazard[None], point.relative)[0]
        martingale[sets.events] += observed
        parts = sets.over_factors(drift := hazard * means, point.relative)
        event_means = sets.by_time(means * sets.factor_events) / sets.tied
        parts[:, sets.events] -= event_means.take(sets.event_place, axis=1) * observed
        for block in _blocks(len(parts), max(_BLOCK // parts.shape[1], 1)):
            parts[block] += self.Z[block] * martingale
            for group in sets.staying:
                group.add_censoring(self.Z[block], point.relative, hazard, drift[block], parts[block])
        return parts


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
