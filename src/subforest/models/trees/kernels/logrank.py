"""The log-rank criterion, on the subdistribution of one cause.

This file keeps a node's outcomes: it imputes them, and counts the events and those at risk at each time.
`logrank_scores` turns the counts into the statistic.

A *slot* is an index into the time grid that splits are scored on. A member carries its outcome as observed,
and then as it is after imputation:

    row (32 bits) | observed slot (14) | observed status (2) | slot (10) | event (1) | copies (5)
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import COPIES, ROW_BIT, Node, scratch
from subforest.models.trees.kernels.logrank_scores import (
    BYTE_SLOTS,
    EACH_BYTE,
    EVENT_BIT,
    OUTCOME,
    SLOT_BIT,
    pass_over,
    score_bins,
    score_subjects,
)
from subforest.models.trees.kernels.sampling import (
    count_observed,
    draw_slot,
    prepare_draws,
    prepare_root_draws,
)
from subforest.models.trees.kernels.scan import BINS, sort_keys
from subforest.models.trees.kernels.vectors import (
    LANES,
    advance,
    floats,
    integers,
    load,
    lower_half,
    store,
    where,
)

OBSERVED_BIT = 16
SLOT_FIELD = OUTCOME >> SLOT_BIT << SLOT_BIT


class LogRank(NamedTuple):
    """A criterion, as `builder` describes it. Members are kept in order of outcome, latest first."""

    n_slots: int
    observed: Any  # (rows,) uint16: 4 x slot + status, with every competing cause as 2
    life_table: bool
    impute_in_nodes: bool
    observed_child_counts: bool
    lagged_draw: bool
    keeps_hazards: bool
    n_bins: int  # in a node that is too large to sort
    # The node's event times, latest first, then one of zeros.
    threshold: Any = None  # a member is at risk if its outcome bits exceed this
    earlier_slot: Any = None  # or if its slot exceeds this, which is in each of four bytes
    at_risk: Any = None  # Y
    hazard: Any = None  # d / Y
    variance_weight: Any = None  # c
    excess: Any = None  # Y less its count by observed times, for `Departures.child_counts`; otherwise 0
    # Those who have crossed the cut so far, in each lane of the scan.
    side: Any = None  # Y_L: a vector for each event time
    events: Any = None
    expected: Any = None  # sum(Y_L d / Y)
    # Room to work in.
    n_at_risk: Any = None  # Y and d, as integers
    n_events: Any = None
    side_after: Any = None
    tally: Any = None  # counts by outcome; all zero between uses
    cumulative: Any = None  # the root's hazard, by slot
    histogram: Any = None  # BINS / 2 vectors of subjects, then as many of events

    def with_room(self) -> "LogRank":
        names = ("at_risk", "hazard", "variance_weight", "excess", "cumulative")
        curves: dict[str, Any] = {name: scratch(self.n_slots, np.float32) for name in names}
        return self._replace(
            threshold=scratch(self.n_slots, np.uint32),
            tally=scratch(2 * self.n_slots, np.uint32),
            earlier_slot=scratch(self.n_slots, np.uint32),
            side=scratch(self.n_slots * LANES, np.float32),
            events=scratch(LANES, np.float32),
            expected=scratch(LANES, np.float32),
            n_at_risk=scratch(self.n_slots, np.uint32),
            n_events=scratch(self.n_slots, np.uint32),
            side_after=scratch(self.n_slots * LANES, np.float32),
            histogram=scratch(BINS * LANES, np.uint32),
            **curves,
        )

    @step
    def plant(self, sampler: Any, n_rows: int, drawn: Any, members: Any, n_members: int) -> None:
        n_competing = 0
        for i in range(n_members):
            observed = np.int64(self.observed[drawn[i] >> ROW_BIT])
            drawn[i] |= (
                (observed << OBSERVED_BIT) | (observed >> 2 << SLOT_BIT) | ((observed & 1) << EVENT_BIT)
            )
            members[n_competing] = i
            n_competing += (drawn[i] >> (OBSERVED_BIT + 1)) & 1
        if n_competing and not self.impute_in_nodes:
            prepare_root_draws(
                sampler, self.observed, n_rows, self.n_slots, self.life_table, self.lagged_draw
            )
        for j in range(n_competing):
            i = members[j]
            if self.impute_in_nodes:  # any slot will do; the first keeps them together, at each node's end
                drawn[i] &= ~SLOT_FIELD
            else:
                drawn[i] = _imputed(self, sampler, drawn[i])
        for i in range(n_members):
            self.tally[(drawn[i] & OUTCOME) >> EVENT_BIT] += 1
        end = n_members
        for outcome in range(2 * self.n_slots):
            end -= self.tally[outcome]
            self.tally[outcome] = end
        for i in range(n_members):
            outcome = (drawn[i] & OUTCOME) >> EVENT_BIT
            members[self.tally[outcome]] = drawn[i]
            self.tally[outcome] += 1
        for outcome in range(2 * self.n_slots):
            self.tally[outcome] = 0

    @step
    def enter(self, sampler: Any, members: Any, n_members: int) -> None:
        if not self.impute_in_nodes:
            return
        size, statuses = 0, 0
        for i in range(n_members):
            statuses |= _observed(members[i])
        if statuses & 3 != 3:  # nothing to impute, or no event that it could matter to
            return
        for i in range(n_members):
            count_observed(sampler, _observed(members[i]), members[i] & COPIES)
            size += members[i] & COPIES
        prepare_draws(sampler, self.n_slots, size, self.life_table, self.lagged_draw)
        for i in range(n_members):
            if _observed(members[i]) & 2:
                members[i] = _imputed(self, sampler, members[i])

    @step
    def describe(self, members: Any, n_members: int) -> Node:
        tally, half = self.tally, n_members >> 1
        for i in range(half):  # from two places in turn: neighbours share a count, and would wait for it
            for member in (members[i], members[half + i]):
                tally[(member & OUTCOME) >> EVENT_BIT] += member & COPIES
        odd_one = members[2 * half] * (n_members & 1)
        tally[(odd_one & OUTCOME) >> EVENT_BIT] += odd_one & COPIES
        size, n_times = 0, 0
        for back in range(self.n_slots):
            slot = self.n_slots - 1 - back
            events = tally[2 * slot + 1]
            size += tally[2 * slot] + events
            self.threshold[n_times] = slot << SLOT_BIT
            self.n_at_risk[n_times], self.n_events[n_times] = size, events
            n_times += events > 0
        self.threshold[n_times] = self.n_at_risk[n_times] = 0
        zero = floats(0)
        for row in range((self.n_slots + 7) >> 3):
            store(tally, row, integers(0))
        for row in range((n_times + LANES) >> 4):
            events, at_risk = floats(load(self.n_events, row)), floats(load(self.n_at_risk, row))
            hazard = where(at_risk > 0, events / at_risk, zero)
            variance_weight = hazard * (at_risk - events) / (at_risk * (at_risk - 1))
            store(self.at_risk, row, at_risk)
            store(self.hazard, row, hazard)
            store(self.variance_weight, row, where(at_risk > 1, variance_weight, zero))
            store(self.earlier_slot, row, (((load(self.threshold, row) >> SLOT_BIT) - 1) & 0xFF) * EACH_BYTE)
        return Node(members, n_members, size, n_times)

    @step
    def line_up(self, state: Any, scan: Any, node: Node, binned: bool) -> int:
        if self.observed_child_counts:
            _use_observed_times(self, scan, node)
        if binned:
            return score_bins(self, state, scan, node)
        store(self.events, 0, floats(0))
        for t in range(node.n_terms):
            store(self.side, t, where(lower_half(), floats(self.excess[t]), floats(0)))
        return sort_keys(scan, node.n_members)

    @step
    def score(self, scan: Any, node: Node, start: int, stop: int, to_beat: Any) -> bool:
        """Score these rows, or return False if a bound shows that none reaches `to_beat`."""
        bounded = start > 0 and self.n_slots <= BYTE_SLOTS and not self.observed_child_counts
        if bounded and pass_over(self, advance(scan.sorted_keys, start * LANES), node.n_terms, to_beat):
            return False
        score_subjects(self, scan, node.n_terms, start, stop)
        return True

    @step
    def prepare_residuals(self, state: Any, root: Node) -> None:
        cumulative, t = 0.0, root.n_terms - 1
        for slot in range(self.n_slots):
            if t >= 0 and self.threshold[t] == slot << SLOT_BIT:
                cumulative += self.hazard[t]
                t -= 1
            self.cumulative[slot] = cumulative

    @step
    def residual(self, member: int) -> tuple[Any, Any]:
        expected = self.cumulative[(member & OUTCOME) >> SLOT_BIT]
        return np.float32((member >> EVENT_BIT) & 1) - expected, expected

    @step
    def close_leaf(self, node: Node, found: Any, leaf: int, n_steps: int) -> int:
        marker = 0.0
        for t in range(node.n_terms):
            slot = self.threshold[t] >> SLOT_BIT
            marker += self.hazard[t] * np.float64(self.n_slots - slot)
            found.slot[n_steps + t], found.hazard[n_steps + t] = slot, self.hazard[t]
        found.marker[leaf], found.n_steps[leaf] = marker, node.n_terms if self.keeps_hazards else 0
        return n_steps + found.n_steps[leaf]


@step
def _observed(member: int) -> int:
    return (member >> OBSERVED_BIT) & 0xFFFF


@step
def _imputed(test: Any, sampler: Any, member: int) -> int:
    slot = draw_slot(sampler, test.n_slots, _observed(member) >> 2, test.lagged_draw)
    return (member & ~SLOT_FIELD) | (slot << SLOT_BIT)


@step
def _use_observed_times(test: Any, scan: Any, node: Node) -> None:
    """For `Departures.child_counts`: put observed times into the keys, and count what they leave out."""
    tally = test.tally
    for i in range(node.n_members):
        tally[_observed(node.members[i]) >> 2] += node.members[i] & COPIES
    at_risk, t = 0, 0
    for back in range(test.n_slots):
        slot = test.n_slots - 1 - back
        at_risk, tally[slot] = at_risk + tally[slot], 0
        if t < node.n_terms and test.threshold[t] == slot << SLOT_BIT:
            test.excess[t] = test.at_risk[t] - at_risk
            t += 1
    for row in range((node.n_members + 1) >> 1):
        both = where(lower_half(), integers(node.members[2 * row]), integers(node.members[2 * row + 1]))
        store(
            scan.keys,
            row,
            load(scan.keys, row) ^ ((both ^ (both >> (OBSERVED_BIT + 2 - SLOT_BIT))) & SLOT_FIELD),
        )
