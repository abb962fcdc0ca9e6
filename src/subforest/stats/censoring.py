"""The model of censoring that the measures are given, for inverse probability of censoring weights."""

from functools import cached_property
from typing import Any

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.estimate import ratio
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable


class Censoring:
    """Censoring that is the same for everyone, with the Kaplan-Meier curve G. It answers by subject."""

    def __init__(self, follow: FollowUp) -> None:
        self._follow = follow

    @cached_property
    def _curve(self) -> np.ndarray:
        return self._follow.censoring_survival()

    @cached_property
    def weights(self) -> np.ndarray:
        """1 / G(T-) after an event of either kind, 1 / G(horizon) if event-free, 0 if censored before."""
        return ratio(self._follow.known, self._curve[self._follow.row])

    def survival(self, subjects: np.ndarray) -> np.ndarray:
        """G(T) of these subjects."""
        return self._curve[self._follow.row[subjects] + 1]

    def influence(self, before: np.ndarray, through: np.ndarray | None = None) -> np.ndarray:
        """Each subject's effect on a sum, by way of the estimate of G.

        `before` holds the subjects' terms of that sum that were divided by their G(T-), and `through` those
        that were divided by their G(T).
        """
        follow = self._follow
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
    shares = 1 / np.maximum(table.at_risk, 1)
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
