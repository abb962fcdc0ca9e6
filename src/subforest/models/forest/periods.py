"""Time in the pooled forest. A leaf has too few subjects for a curve, so it counts by a few groups of times.

The whole cohort gives the curve's shape within each group. A subject's *exposure* in a group is the share of
the group's hazard for which they are at risk: 1, 0.4, 0 for one who leaves 40% of the way through the second
of three. A *table* (groups, causes + 1) has, for each group, the fall in exposure from it to the next (here
0.6, 0.4, 0), and each cause's events.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS, Pooling
from subforest.core.outcome import Outcome
from subforest.models.forest.grids import elapsed_share
from subforest.models.trees.ranking import vector_rows
from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.regression.pooled_hazards import PooledHazards
from subforest.stats.risk_table import RiskTable, number_at_risk

# The `elapsed_share` at which groups end. Early ones are short, since acute subgroups differ most there.
GROUP_ENDS = np.append(3.0 ** np.arange(-7, 0), [1, 2, 3]) / 4
FEWEST_EVENTS = 15  # in a group
FINE_TIMES = 2048  # the most times at which a risk steps
WHEN, WHETHER = 2.0, 0.8  # the sizes of the noise that hides when an event came, and whether it did


class Periods(NamedTuple):
    grid: np.ndarray  # (times,): where risks step
    group: np.ndarray  # (times,) int64: each one's group
    hazard: np.ndarray  # (times, causes): the cohort's
    table: np.ndarray  # the mean of the subjects' tables
    rate: np.ndarray  # (groups, causes): the cohort's events per exposure

    def group_of(self, times: np.ndarray) -> np.ndarray:
        return self.group[np.searchsorted(self.grid[:-1], times)]

    def events(self, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Observed and expected events (groups, causes, subjects), from tables with subjects last."""
        exposure = np.cumsum(tables[::-1, :1], axis=0)[::-1]
        return tables[:, 1:], np.maximum(exposure, 0) * self.rate[..., None]

    def coarsened(self, outcome: Outcome, horizons: Any, end: float) -> tuple["Periods", PooledHazards]:
        """The periods as they may be shared, with no step on an event's own day, and their hazards."""
        table = RiskTable.of(outcome)
        times, hazards = table.times, table.nelson_aalen().T
        poolings = [Pooling.of(times, events, horizons, end) for events in table.events.T]
        coarse = PooledHazards.of(poolings, list(hazards))
        # A group keeps its share of the hazard, and not the day on which it ended.
        levels = read_steps(times, hazards.sum(axis=0), self.grid[np.flatnonzero(np.diff(self.group))])
        fewer = coarse.with_steps(-(-coarse.steps * FINE_TIMES // max(coarse.steps.sum(), FINE_TIMES)))
        cumulative = np.append(0, coarse._replace(steps=fewer.steps).each_step()[1].sum(axis=1))
        group = np.unique(self.group)[np.searchsorted(levels, (cumulative[:-1] + cumulative[1:]) / 2)]
        return self._replace(group=group).stepping_as(fewer.rounded()), fewer.rounded()

    def stepping_as(self, coarse: PooledHazards) -> "Periods":
        """The same groups, with the steps of these hazards in place of the cohort's own."""
        grid, hazards = coarse.each_step()
        return self._replace(grid=grid, hazard=np.diff(hazards, axis=0, prepend=0.0))

    def noise(self) -> np.ndarray:
        """The shape of the noise that hides a subject's table, for `with_contents`.

        When an event came tells most about who had it, and least about risk, so it is hidden more than
        whether it came. Falls in exposure add up to the first group's exposure, which is close to 1 for all.
        """
        n_groups, width = self.table.shape
        mean, events = np.full((n_groups, n_groups), 1 / n_groups), np.diag(np.arange(width) > 0)
        by_cause = WHEN * (np.eye(n_groups) - mean) + WHETHER * mean
        falls = np.eye(n_groups) - (1 - (n_groups + 1) ** -0.5) * mean
        return np.kron(by_cause, events) + np.kron(falls, np.eye(width) - events)


def group_outcomes(cohort: RiskTable) -> tuple[Periods, np.ndarray]:
    """The periods, and each subject's own table as a row of `vector_rows`.

    Tables stop counting once fewer than MIN_PATIENTS are at risk.
    """
    times, index, status, at_risk = cohort.times, cohort.row, cohort.outcome.status, cohort.at_risk
    n_events, width = cohort.all_events, cohort.counts.shape[1]
    elapsed, counted = elapsed_share(cohort), at_risk >= MIN_PATIENTS
    ends = _group_ends(elapsed, np.cumsum(n_events * counted))
    group = np.searchsorted(ends, np.arange(len(times)))
    hazard = np.cumsum(n_events / at_risk * counted)
    at_start = np.append(0, hazard[ends[:-1]])
    exposure = ratio(hazard - at_start[group], (hazard[ends] - at_start)[group])[index]

    own, first = vector_rows(len(index), len(ends) * width), width * group[index]
    rows, case = np.arange(len(index)), (status > 0) & counted[index]
    own[rows, np.maximum(first - width, 0)] = 1 - exposure
    own[rows, first] = exposure
    own[rows[case], (first + status)[case]] = 1
    table = own[:, : len(ends) * width].mean(axis=0, dtype=np.float64).reshape(-1, width)
    rate = ratio(table[:, 1:], number_at_risk(table[:, 0])[:, None])

    kept = _fine_times(elapsed, n_events, ends)
    risks = np.vstack([np.zeros(width - 1), cohort.aalen_johansen()[kept]])
    steps = ratio(np.diff(risks, axis=0), 1 - risks[:-1].sum(axis=1, keepdims=True))
    return Periods(times[kept].astype(np.float64), group[kept], steps, table, rate), own


def _group_ends(elapsed: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The last time of each group."""
    ends, used = [], 0
    for end in np.searchsorted(elapsed, GROUP_ENDS):
        if end < len(elapsed) and min(events[end] - used, events[-1] - events[end]) >= FEWEST_EVENTS:
            ends.append(end)
            used = events[end]
    return np.array([*ends, len(elapsed) - 1])


def _fine_times(elapsed: np.ndarray, n_events: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every event time, or past FINE_TIMES of them about 1,000, which are densest at the start."""
    kept = np.flatnonzero(n_events)
    if len(kept) <= FINE_TIMES:
        return kept if len(kept) else ends
    stage = np.floor(800 * elapsed[kept] + 200 * np.cbrt(elapsed[kept]))
    starts = np.diff(stage, prepend=-1) > 0
    return np.union1d(kept[starts], [*ends[:-1], kept[-1]])
