"""The observed risk: its standard error and its jackknife pseudo-values, in linear time."""

import numpy as np

from subforest.core.outcome import COMPETING, EVENT
from subforest.stats.curves import aalen_johansen
from subforest.stats.estimate import Estimate, from_influence, ratio, total_weight
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable


def observed_risk(table: RiskTable) -> Estimate:
    """Aalen-Johansen's F at the end of the table. Where nothing competes, it is 1 - Kaplan-Meier.

    At a time u, Y are at risk, d have an event and d1 the event of interest; R = F(end) - F(u) is the risk
    still to come. Any event at u changes F by -R / (Y - d), and one of interest by S(u-) / Y besides. A
    subject's influence is their own change, less the mean change of those at risk at each time up to theirs.
    The variance that follows is Greenwood's, written out in `observed_curve`.
    """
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
