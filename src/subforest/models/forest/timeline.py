"""Time in the pooled forest: leaves count by a few groups of times, and the whole cohort fills in between."""

from typing import NamedTuple

import numpy as np

from subforest.models.forest.grids import progress
from subforest.models.forest.ranking import vector_rows
from subforest.stats.curves import aalen_johansen

EQUAL_GROUPS = 5
SHORTER = 3  # each early group ends this many times sooner than the next
FEWEST_EVENTS = 15  # in a group
FINE_TIMES = 2048
ALMOST = 1 - 1e-9  # stands for a hazard of 1, whose logarithm is infinite


class Timeline(NamedTuple):
    grid: np.ndarray  # (times,): where risks step
    group: np.ndarray  # (times,): each one's group
    elapsed: np.ndarray  # (times, causes): how much of its group is over, on that cause's clock
    table: np.ndarray  # (groups, causes + 1): the cohort's shares censored at a group's end, and by cause

    def risks(self, hazards: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Risks (subjects, times, causes), from the chance of each cause in each group, if still at risk.

        At the groups' ends this is Aalen-Johansen. Within a group, hazards are proportional to the cohort's.
        """
        total = np.minimum(hazards.sum(axis=2, keepdims=True), 1)
        steps = hazards.copy()
        steps[:, 1:] *= np.cumprod(1 - total[:, :-1], axis=1)
        index = np.searchsorted(self.grid, times, side="right") - 1
        group, elapsed = self.group[index], np.where(index[:, None] >= 0, self.elapsed[index], 0)
        group[index < 0] = 0
        rate = np.log1p(-np.clip(total[:, group], 1e-100, ALMOST))
        before = np.zeros_like(steps)
        np.cumsum(steps[:, :-1], axis=1, out=before[:, 1:])
        return np.minimum(before[:, group] + steps[:, group] * (np.expm1(elapsed * rate) / np.expm1(rate)), 1)


def at_risk(tables: np.ndarray) -> np.ndarray:
    """The share at risk (..., groups, 1) in tables (..., groups, causes + 1): all who leave then or later."""
    return np.cumsum(tables.sum(axis=-1, keepdims=True)[..., ::-1, :], axis=-2)[..., ::-1, :]


def group_outcomes(
    times: np.ndarray, counts: np.ndarray, index: np.ndarray, status: np.ndarray
) -> tuple[Timeline, np.ndarray]:
    """The timeline, and each subject's own table (subjects, cells), from the results of `tabulate`.

    As in a life table, someone who is censored part of the way through a group counts as at risk in it by
    that part.
    """
    done, n_events = progress(counts), counts[:, 1:].sum(axis=1)
    ends = _group_ends(done, np.cumsum(n_events))
    group, width = np.searchsorted(ends, np.arange(len(times))), counts.shape[1]
    risks = aalen_johansen(counts)
    at_start = np.vstack([np.zeros(width - 1), risks[ends[:-1]]])
    rise, whole = risks - at_start[group], risks[ends] - at_start
    hazards = _ratio(whole, 1 - at_start.sum(axis=1, keepdims=True))
    part = _ratio(rise.sum(axis=1), whole.sum(axis=1)[group])

    rows, cell = np.arange(len(index)), width * group[index] + status
    weight = np.where(status > 0, 1, part[index])
    own = vector_rows(len(index), len(ends) * width)
    own[rows, cell] = weight
    earlier = (status == 0) & (cell > 0)
    own[rows[earlier], cell[earlier] - width] = 1 - weight[earlier]

    # The cohort's table gives its exact Aalen-Johansen estimate, which the life table only comes close to.
    later = len(index) - np.cumsum(np.bincount(group[index], minlength=len(ends)))
    exposed = (np.bincount(group[index], weight, len(ends)) + later) / len(index)
    events = hazards * exposed[:, None]
    table = np.column_stack([-np.diff(exposed, append=0) - events.sum(axis=1), events])

    total = np.clip(hazards.sum(axis=1, keepdims=True), 1e-100, ALMOST)[group]
    share = np.where(whole[group] > 0, _ratio(rise, whole[group]), part[:, None])
    elapsed = np.log1p(-share * total) / np.log1p(-total)
    kept = _fine_times(done, n_events, ends)
    return Timeline(times[kept], group[kept], elapsed[kept], table), own


def _group_ends(done: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The last time of each group. Early groups are short, since small acute subgroups differ most there."""
    early = 1 / EQUAL_GROUPS / float(SHORTER) ** np.arange(8, 0, -1)
    ends, used = [], 0
    for end in np.searchsorted(done, np.append(early, np.arange(1, EQUAL_GROUPS) / EQUAL_GROUPS)):
        if end < len(done) and min(events[end] - used, events[-1] - events[end]) >= FEWEST_EVENTS:
            ends.append(end)
            used = events[end]
    return np.array([*ends, len(done) - 1])


def _fine_times(done: np.ndarray, n_events: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every event time, or past FINE_TIMES of them a choice that is densest at the start."""
    kept = np.flatnonzero(n_events)
    if len(kept) <= FINE_TIMES:
        return kept
    stage = np.floor(FINE_TIMES * np.sqrt(done[kept]))
    return np.union1d(kept[np.diff(stage, append=np.inf) > 0], ends[:-1])


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.maximum(bottom, 1e-300)
