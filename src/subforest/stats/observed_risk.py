"""The observed risk: its standard error and its jackknife pseudo-values, in linear time."""

import numpy as np

from subforest.stats.curves import aalen_johansen
from subforest.stats.estimate import Estimate, ratio
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable


def observed_risk(table: RiskTable) -> Estimate:
    """Aalen-Johansen's F at the end of the table. Where nothing competes, 1 - Kaplan-Meier and Greenwood.

    With R = F(end) - F(u), the variance is the sum over u of
    R^2 d / (Y (Y - d)) + S(u-)^2 d1 (Y - d1) / Y^3 - 2 R S(u-) d1 / Y^2.
    """
    risks = table.aalen_johansen()
    rows, (square, line, constant) = _variance_terms(table, risks)
    to_come = risks[-1, 0] - risks[rows, 0]
    variance = np.sum((square * to_come + line) * to_come + constant)
    return Estimate(float(risks[-1, 0]), float(np.sqrt(max(variance, 0.0))))


def observed_curve(table: RiskTable) -> tuple[np.ndarray, np.ndarray]:
    """`observed_risk` and its standard error after every row, by multiplying out R and summing as we go."""
    risks = table.aalen_johansen()
    rows, (square, line, constant) = _variance_terms(table, risks)
    risk, sums = risks[:, 0], np.zeros((3, len(risks)))
    sums[:, rows] = (
        square,
        line - 2 * square * risk[rows],
        (square * risk[rows] - line) * risk[rows] + constant,
    )
    square, line, constant = np.cumsum(sums, axis=1)
    return risk, np.sqrt(np.maximum((square * risk + line) * risk + constant, 0))


def _variance_terms(table: RiskTable, risks: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The rows that have an event, and there the factors on R^2, R and 1 in the variance."""
    counts = table.counts
    rows = np.flatnonzero(table.all_events)
    remaining, interest = table.at_risk[rows], counts[rows, 1]
    events, share = interest + counts[rows, 2], _free_before(risks)[rows] / remaining
    step = share * interest / remaining
    return rows, [
        ratio(events, remaining * (remaining - events)),
        -2 * step,
        step * share * (remaining - interest),
    ]


def pseudo_values(follow: FollowUp) -> np.ndarray:
    """n F - (n - 1) F(without i), exactly, for each subject. They do not lie within [0, 1].

    Leaving a subject out takes one from every risk set up to its own time and changes nothing later. So one
    curve with all risk sets reduced serves everyone up to their time, and the full curve from there on.
    """
    counts, row, n = follow.counts, follow.row, len(follow.row)
    risks = aalen_johansen(counts)
    fewer = counts.copy()
    fewer[-1, 0] -= 1
    reduced = aalen_johansen(fewer)
    if_free = ratio(risks[-1, 0] - risks[:, 0], 1 - risks[:, 0] - risks[:, 1])
    free, others = _free_before(reduced), follow.at_risk - 1
    share = ratio(free, others)
    expected = counts[:, 1] + (others - counts[:, 1] - counts[:, 2]) * if_free
    without = np.append(0.0, reduced[:-1, 0]) + share * expected
    own = follow.case - (follow.outcome.status > 0) * if_free[row]
    return n * risks[-1, 0] - (n - 1) * (without[row] - share[row] * own)


def _free_before(risks: np.ndarray) -> np.ndarray:
    """S(u-), the chance of no event of either kind before each row."""
    return np.append(1.0, 1 - risks[:-1, 0] - risks[:-1, 1])
