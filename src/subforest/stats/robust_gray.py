"""A robust score test that groups have the same cumulative incidence, for any entry, weights and clusters.

The scores are Gray's (see `gray.py`), but his variance holds only for the textbook's cohort. Here it is the
sum of the squares of each cluster's influence on the scores, as in the robust score test of a Cox model
(Lin and Wei, JASA 1989;84:1074).

In group j, Y are at risk, S is the event-free survival and F2 the risk of a competing event. Its risk set on
the subdistribution scale is R_j = Y (1 + r), with the odds r = F2 / S just before. With the pooled hazard
dG = d1 / R, the score of group k adds up z (d1_j - R_j dG) over groups and times, for z = [j = k] - R_k / R.
A subject moves that by their own event, by their part in Y, and by what they do to r at all later times.
"""

from collections.abc import Sequence

import numpy as np

from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome
from subforest.stats.curves import read_steps
from subforest.stats.estimate import by_cluster, covariance, ratio
from subforest.stats.gray import Test, chi_square
from subforest.stats.risk_table import RiskTable, kaplan_meier


class _Group:
    """Its table also has a row for each entry, so nothing changes between one row and the next."""

    def __init__(self, outcome: Outcome) -> None:
        self.table = table = RiskTable.of(outcome, np.union1d(outcome.time, outcome.entries))
        self.free = kaplan_meier(table.all_events, table.at_risk)
        self.odds_after = ratio(table.aalen_johansen()[:, 1], np.append(self.free[1:], 0))
        # Once a curve leaves nobody free of events, those who enter later add nothing to it.
        self.factor = (1 + np.append(0, self.odds_after[:-1])) * (self.free > 0)

    def risk_set(self, times: np.ndarray) -> np.ndarray:
        return np.append(self.table.at_risk * self.factor, 0)[np.searchsorted(self.table.times, times)]

    def influence(self, z: np.ndarray, hazard: np.ndarray) -> np.ndarray:
        """On one score, of each subject. For each row, `hazard` is the sum of z dG since the row before."""
        table, status = self.table, self.table.outcome.status
        so_far = np.cumsum(ratio(table.at_risk * hazard, self.free))
        by_odds = ratio((so_far[-1] - so_far) * self.free, table.at_risk)
        expected = ratio(table.events[:, 1] + self.odds_after * table.all_events, table.at_risk)
        own = (status == COMPETING) + self.odds_after[table.row] * (status != CENSORED)
        events = (z * (self.free > 0))[table.row] * (status == EVENT) - by_odds[table.row] * own
        return events - table.sum_while_at_risk(self.factor * hazard - by_odds * expected)


def robust_test(outcome: Outcome, groups: np.ndarray) -> Test:
    """The outcome has two causes, and its subjects' `groups` are numbered from 0."""
    members = [np.flatnonzero(groups == k) for k in range(groups.max() + 1)]
    parts = [_Group(outcome.take(rows)) for rows in members]
    times = np.unique(outcome.time[outcome.status == EVENT])
    total, hazard = _pooled(parts, times)
    passed = [np.searchsorted(times, part.table.times, side="right") for part in parts]
    shares = np.empty((len(parts), outcome.n_clusters))
    for k, scored in enumerate(parts):
        influence, share = np.empty(len(outcome)), ratio(scored.risk_set(times), total)
        for part, rows, reached in zip(parts, members, passed, strict=True):
            z = (part is scored) - share
            so_far = np.append(0, np.cumsum(z * hazard))[reached]
            influence[rows] = part.influence(np.append(0, z)[reached], np.diff(so_far, prepend=0))
        shares[k] = by_cluster(influence, outcome) / outcome.weights.mean()
    return chi_square(shares.sum(axis=1), covariance(shares))


def _pooled(parts: Sequence[_Group], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R and dG at the times of the events."""
    total, events = np.zeros((2, len(times)))
    for part in parts:
        total += part.risk_set(times)
        events += read_steps(part.table.times, np.cumsum(part.table.events[:, 0] * (part.free > 0)), times)
    return total, ratio(np.diff(events, prepend=0), total)
