"""The model of censoring that the measures are given, for inverse probability of censoring weights."""

from functools import cached_property
from typing import Any

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.curves import aalen_johansen, read_steps
from subforest.stats.estimate import Estimate, ratio
from subforest.stats.followup import FollowUp
from subforest.stats.observed_risk import observed_risk, pseudo_values
from subforest.stats.risk_table import RiskTable


class Censoring:
    """Inverse probability of censoring weights, from one Kaplan-Meier curve G for everyone.

    `DoublyRobust` has the same members, but for `weights`, `survival` and `influence`.
    """

    def __init__(self, follow: FollowUp) -> None:
        self.follow = follow

    @cached_property
    def _curve(self) -> np.ndarray:
        return self.follow.censoring_survival()

    @cached_property
    def weights(self) -> np.ndarray:
        """1 / G(T-) after an event of either kind, 1 / G(horizon) if event-free, 0 if censored before."""
        return ratio(self.follow.known, self._curve[self.follow.row])

    @cached_property
    def cases(self) -> np.ndarray:
        """For how many who have the event by the horizon each subject stands."""
        return self.weights * self.follow.case

    @cached_property
    def controls(self) -> np.ndarray:
        return self.weights - self.cases

    def terms(self, if_case: Any, if_control: Any) -> np.ndarray:
        """Each subject's effect on a sum of these values over all cases and controls."""
        terms = self.cases * if_case + self.controls * if_control
        return terms + self.influence(terms)

    def observed(self, subjects: np.ndarray | None = None) -> Estimate:
        """The observed risk of these subjects, or of all."""
        return observed_risk(self._among(subjects))

    def observed_above(self, level: np.ndarray, count: int) -> np.ndarray:
        """For each k below `count`, the observed risk of the subjects whose whole `level` is above k."""
        follow, order = self.follow, np.argsort(level, kind="stable")
        cells, weights = 3 * follow.row + follow.outcome.status, follow.outcome.weights
        counts, observed = np.zeros(follow.counts.shape), np.zeros(count + 1)
        by_level = np.split(order, np.cumsum(np.bincount(level, minlength=count + 1))[:-1])
        for k in reversed(range(count)):
            np.add.at(counts.ravel(), cells[joining := by_level[k + 1]], weights[joining])
            observed[k] = aalen_johansen(counts)[-1, 0] if len(joining) else observed[k + 1]
        return observed[:-1]

    def pseudo(self, subjects: np.ndarray | None = None) -> np.ndarray:
        """Values that stand in for the outcomes of these subjects, or of all."""
        return pseudo_values(self._among(subjects))

    def correction(self, factors: np.ndarray) -> Any:
        """Each subject's effect on the sum of `factors` x `pseudo`, beyond their own term. It is slight."""
        return 0.0

    def curves(self, times: np.ndarray) -> np.ndarray:
        """Both causes' risks (times, 2)."""
        return read_steps(self.follow.times, self.follow.aalen_johansen(), times)

    def _among(self, subjects: np.ndarray | None) -> FollowUp:
        return self.follow if subjects is None else self.follow.take(subjects)

    def survival(self, subjects: np.ndarray) -> np.ndarray:
        """G(T) of these subjects."""
        return self._curve[self.follow.row[subjects] + 1]

    def influence(self, before: np.ndarray, through: np.ndarray | None = None) -> np.ndarray:
        """Each subject's effect on a sum, by way of the estimate of G.

        `before` holds the subjects' terms of that sum that were divided by their G(T-), and `through` those
        that were divided by their G(T).
        """
        follow = self.follow
        exposed = np.append(follow.sum_at_risk(before)[1:], 0.0)
        if through is not None:
            exposed += follow.sum_at_risk(through)
        terms = np.zeros((1, len(follow.row)))
        add_censoring_term(follow, exposed[None], terms)
        return terms[0]


def add_censoring_term(table: RiskTable, exposed: np.ndarray, terms: np.ndarray) -> None:
    """Add to `terms` (sums, subjects) each subject's effect on weighted sums through the censoring curve.

    K_i = sum over u of Q(u) / Y(u) x [1(i censored at u) - 1(T_i >= u) c(u) / Y(u)], where Q, `exposed`
    (sums, times), is the part of a sum whose weights depend on the censorings at u.
    """
    shares = ratio(np.ones(1), table.at_risk)
    _add_terms(table.row, table.outcome.status, shares, table.censored * shares, exposed, terms)


@kernel
def _add_terms(row: Any, status: Any, shares: Any, hazard: Any, exposed: Any, terms: Any) -> None:
    jumps, expected = np.empty((2, len(shares)))
    for k in range(len(terms)):
        so_far = 0.0
        for u in range(len(shares)):
            jumps[u] = exposed[k, u] * shares[u]
            so_far += jumps[u] * hazard[u]
            expected[u] = so_far
        for i in range(len(row)):
            own = np.uintp(row[i])
            terms[k, i] += (status[i] == 0) * jumps[own] - expected[own]
