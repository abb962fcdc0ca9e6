"""Aalen-Johansen's risk with its errors, at one time or at all, and its pseudo-values, in linear time.

At a time u, Y are at risk, d have an event and d1 the event of interest; R = F(t) - F(u) is the risk still to
come by t. Any event at u changes F(t) by -R / (Y - d), and one of interest by S(u-) / Y besides. A subject's
influence is their own change, less the mean change of those at risk at each time at which they are. The
variance is the sum of the squared influence of each cluster: the infinitesimal jackknife of R's `survfit`.
"""

from itertools import combinations_with_replacement

import numpy as np

from subforest.core.outcome import CENSORED, COMPETING, EVENT
from subforest.stats.curves import aalen_johansen
from subforest.stats.estimate import Estimate, from_influence, ratio, total_weight
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable, kaplan_meier


def observed_risk(table: RiskTable) -> Estimate:
    """Aalen-Johansen's F at the end of the table. Where nothing competes, it is 1 - Kaplan-Meier."""
    risks, events = table.aalen_johansen(), table.all_events
    change = np.zeros(table.counts.shape)  # by time and status
    change[:, COMPETING] = ratio(risks[:, 0] - risks[-1, 0], table.at_risk - events)
    change[:, EVENT] = change[:, COMPETING] + ratio(_survival_before(risks), table.at_risk)
    total = change[:, EVENT] * table.events[:, 0] + change[:, COMPETING] * table.events[:, 1]
    influence = change[table.row, table.outcome.status] - table.sum_while_at_risk(ratio(total, table.at_risk))
    return from_influence(risks[-1, 0], influence, table.outcome)


def pseudo_values(follow: FollowUp) -> np.ndarray:
    """n F - (n - 1) F(without i), exactly, for each subject. They do not lie within [0, 1].

    With weights, one copy of the subject is left out. Everyone must be followed from time 0.

    Leaving a subject out takes one from every risk set up to its own time and changes nothing later. So one
    curve with all risk sets reduced serves everyone up to their time, and the full curve from there on.
    """
    counts, row, n = follow.counts, follow.row, total_weight(follow.outcome)
    risks = aalen_johansen(counts)
    fewer = counts.copy()
    fewer[-1, 0] -= 1
    reduced = aalen_johansen(fewer)
    if_free = ratio(risks[-1, 0] - risks[:, 0], 1 - risks[:, 0] - risks[:, 1])
    free, others = _survival_before(reduced), follow.at_risk - 1
    share = ratio(free, others)
    expected = counts[:, 1] + (others - counts[:, 1] - counts[:, 2]) * if_free
    without = np.append(0.0, reduced[:-1, 0]) + share * expected
    own = follow.case - (follow.outcome.status > 0) * if_free[row]
    return n * risks[-1, 0] - (n - 1) * (without[row] - share[row] * own)


def _survival_before(risks: np.ndarray) -> np.ndarray:
    """S(u-), the chance of no event of either kind before each row."""
    return np.append(1.0, 1 - risks[:-1, 0] - risks[:-1, 1])


def observed_curve(table: RiskTable) -> tuple[np.ndarray, np.ndarray]:
    """The risk of the event of interest and its standard error, after every row of the table.

    Running sums give all the errors without an influence value for each subject and time.
    """
    risk = table.aalen_johansen()[:, 0]
    share = ratio(kaplan_meier(table.all_events, table.at_risk), table.at_risk)  # S(u-) / Y
    variance = (_jackknife if table.outcome.design else _greenwood)(table, risk, share)
    return risk, np.sqrt(np.maximum(variance, 0))


def _greenwood(table: RiskTable, risk: np.ndarray, share: np.ndarray) -> np.ndarray:
    """If all start at 0, count once and are independent, the squares add up to the sum over u of
    R^2 d / (Y (Y - d)) - 2 R S(u-) d1 / Y^2 + S(u-)^2 d1 (Y - d1) / Y^3.

    With R multiplied out, three running sums give that for every t.
    """
    at_risk, events = table.at_risk, table.all_events
    step = ratio(share * table.events[:, 0], at_risk)
    square = ratio(events, at_risk * (at_risk - events))
    constant = (square * risk + 2 * step) * risk + step * share * (at_risk - table.events[:, 0])
    sums = np.cumsum([square, -2 * (step + square * risk), constant], axis=1)
    return (sums[0] * risk + sums[1]) * risk + sums[2]


def _jackknife(table: RiskTable, risk: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A cluster's influence on F(t) is a + b F(t) - W (C1(t) + C2(t) F(t)).

    W is its weight at risk, and C1 + C2 F the sum of the mean changes so far. As a, b and W change only when
    one of its rows enters or leaves, running sums of their six products give the sum of squares for every t.
    """
    outcome, row, size = table.outcome, table.row, len(table.times)
    inverse = ratio(np.ones(size), table.at_risk - table.all_events)
    change = np.array([inverse * risk, -inverse])  # by any event: a constant, and a factor of F(t)
    total = change * table.all_events
    total[0] += share * table.events[:, 0]
    so_far = np.cumsum(np.pad(ratio(total, table.at_risk), [(0, 0), (1, 0)]), axis=1)  # C1 and C2
    own = change[:, row] * (outcome.status != CENSORED) - so_far[:, row + 1]
    own[0] += share[row] * (outcome.status == EVENT)
    ones = np.ones(len(row))
    steps = np.block([[so_far[:, table.first_row], own], [ones, -ones]]) * np.tile(outcome.weights, 2)

    when = np.append(table.first_row, row)
    cluster = np.tile(outcome.clusters, 2)
    order = np.argsort(cluster * size + when, kind="stable")
    steps, when, is_first = steps[:, order], when[order], np.diff(cluster[order], prepend=-1) != 0
    before = np.cumsum(steps, axis=1) - steps
    before -= before[:, is_first][:, np.cumsum(is_first) - 1]  # a, b and W before each step

    factors, variance = [np.ones(size), risk, -so_far[0, 1:] - so_far[1, 1:] * risk], np.zeros(size)
    for j, k in combinations_with_replacement(range(3), 2):
        growth = steps[j] * (before[k] + steps[k]) + before[j] * steps[k]
        variance += (1 + (j != k)) * factors[j] * factors[k] * np.cumsum(np.bincount(when, growth, size))
    return variance
