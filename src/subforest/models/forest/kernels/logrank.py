"""The log-rank criterion, on the subdistribution of one cause.

With d events among Y at risk at each of the node's event times, and Y_L of those on one side, the statistic
is N^2 / V, where N = (events on that side) - sum(Y_L d / Y) and V = sum(c Y_L (Y - Y_L)), with
c = d (Y - d) / (Y^2 (Y - 1)). It is the same from either side. Counts in float32 are exact up to 2^24, and so
is V = 0; the statistic itself has about six digits.

A *slot* is an index into the time grid that splits are scored on. A member carries its outcome as observed,
and then as it is after imputation:

    row (32 bits) | observed slot (14) | observed status (2) | slot (10) | event (1) | copies (5)
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.layout import COPIES, KEY_BITS, ROW_BIT, Node, scratch
from subforest.models.forest.kernels.sampling import (
    count_observed,
    draw_slot,
    prepare_draws,
    prepare_root_draws,
)
from subforest.models.forest.kernels.scan import BINS, bin_keys, sort_keys
from subforest.models.forest.kernels.vectors import (
    HALF,
    LANES,
    advance,
    floats,
    integers,
    load,
    lower_half,
    multiply_add,
    store,
    where,
)

EVENT_BIT = 5
SLOT_BIT = 6
OBSERVED_BIT = 16
OUTCOME = KEY_BITS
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
    # The node's event times, latest first, then zeros.
    threshold: Any = None  # a member is at risk if its outcome bits exceed this
    at_risk: Any = None  # Y
    hazard: Any = None  # d / Y
    spread: Any = None  # c
    excess: Any = None  # Y less its count by observed times, for `Departures.child_counts`; otherwise 0
    # Room to work in.
    tally: Any = None  # counts by outcome; all zero between uses
    cumulative: Any = None  # the root's hazard, by slot
    histogram: Any = None  # BINS / 2 vectors of subjects, then as many of events

    def with_room(self) -> "LogRank":
        names = ("at_risk", "hazard", "spread", "excess", "cumulative")
        curves: dict[str, Any] = {name: scratch(self.n_slots, np.float32) for name in names}
        return self._replace(
            threshold=scratch(self.n_slots, np.uint32),
            tally=scratch(2 * self.n_slots, np.int32),
            histogram=scratch(BINS * LANES, np.uint32),
            **curves,
        )

    @step
    def plant(self, sampler: Any, n_rows: int, drawn: Any, members: Any, n_members: int) -> None:
        prepare_root_draws(sampler, self.observed, n_rows, self.n_slots, self.life_table, self.lagged_draw)
        n_competing = 0
        for i in range(n_members):
            observed = np.int64(self.observed[drawn[i] >> ROW_BIT])
            drawn[i] |= (
                (observed << OBSERVED_BIT) | (observed >> 2 << SLOT_BIT) | ((observed & 1) << EVENT_BIT)
            )
            members[n_competing] = i
            n_competing += (drawn[i] >> (OBSERVED_BIT + 1)) & 1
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
        tally = self.tally
        for i in range(n_members):
            tally[(members[i] & OUTCOME) >> EVENT_BIT] += members[i] & COPIES
        size, n_times = 0, 0
        for back in range(self.n_slots):
            slot = self.n_slots - 1 - back
            events = tally[2 * slot + 1]
            size += tally[2 * slot] + events
            tally[2 * slot] = tally[2 * slot + 1] = 0
            self.threshold[n_times], self.at_risk[n_times], self.hazard[n_times] = (
                slot << SLOT_BIT,
                size,
                events,
            )
            n_times += events > 0
        for t in range(n_times, n_times + 4):
            self.threshold[t] = self.at_risk[t] = self.hazard[t] = 0
        zero = floats(0)
        for row in range((n_times + 3 + LANES) >> 4):
            events, at_risk = load(self.hazard, row), load(self.at_risk, row)
            hazard = where(at_risk > 0, events / at_risk, zero)
            store(self.hazard, row, hazard)
            spread = hazard * (at_risk - events) / (at_risk * (at_risk - 1))
            store(self.spread, row, where(at_risk > 1, spread, zero))
        return Node(members, n_members, size, n_times)

    @step
    def score(self, state: Any, scan: Any, node: Node, binned: bool) -> int:
        if self.observed_child_counts:
            _use_observed_times(self, scan, node)
        return _score_bins(self, state, scan, node) if binned else _score_subjects(self, scan, node)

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


@step
def _time(test: Any, t: int) -> tuple[Any, Any, Any, Any]:
    """One event time's constants, read before a loop so that they stay in registers."""
    return (
        integers(test.threshold[t]),
        floats(test.at_risk[t]),
        floats(test.hazard[t]),
        floats(test.spread[t]),
    )


@step
def _add_time(time: Any, side: Any, numerator: Any, variance: Any) -> tuple[Any, Any]:
    """Add one event time's terms, given Y_L. The numerator is kept as -N."""
    _, at_risk, hazard, spread = time
    return multiply_add(side, hazard, numerator), multiply_add(side * (at_risk - side), spread, variance)


@step
def _score_subjects(test: Any, scan: Any, node: Node) -> int:
    """Score every gap between subjects."""
    n_rows = sort_keys(scan, node.n_members)
    zero = events = floats(0)
    for row in range(n_rows):
        event = (load(scan.sorted_keys, row) & (1 << EVENT_BIT)) > 0
        events = where(event, events - load(scan.copies, row), events)
        store(scan.numerator, row, events)
        store(scan.variance, row, zero)
    for block in range((node.n_terms + 3) >> 2):
        t = 4 * block
        a = where(lower_half(), floats(test.excess[t]), zero)
        b = where(lower_half(), floats(test.excess[t + 1]), zero)
        c = where(lower_half(), floats(test.excess[t + 2]), zero)
        d = where(lower_half(), floats(test.excess[t + 3]), zero)
        at_a, at_b, at_c, at_d = _time(test, t), _time(test, t + 1), _time(test, t + 2), _time(test, t + 3)
        for row in range(n_rows):
            outcome, copies = load(scan.sorted_keys, row) & OUTCOME, load(scan.copies, row)
            a = where(outcome > at_a[0], a + copies, a)
            b = where(outcome > at_b[0], b + copies, b)
            c = where(outcome > at_c[0], c + copies, c)
            d = where(outcome > at_d[0], d + copies, d)
            numerator, variance = _add_time(at_a, a, load(scan.numerator, row), load(scan.variance, row))
            numerator, variance = _add_time(at_b, b, numerator, variance)
            numerator, variance = _add_time(at_c, c, numerator, variance)
            numerator, variance = _add_time(at_d, d, numerator, variance)
            store(scan.numerator, row, numerator)
            store(scan.variance, row, variance)
    return n_rows


@step
def _score_bins(test: Any, state: Any, scan: Any, node: Node) -> int:
    """Score every gap between bins. Members come latest first, so the histogram grows with the risk set."""
    bin_keys(scan, node.n_members, test.n_bins, state)
    n_rows = test.n_bins >> 1
    subjects, events = test.histogram, advance(test.histogram, n_rows * LANES)
    for row in range(n_rows):
        store(subjects, row, integers(0))
        store(events, row, integers(0))
        store(scan.numerator, row, floats(0))
        store(scan.variance, row, floats(0))
    i = 0
    for t in range(node.n_terms + 1):  # the zeros after the last time bring in everyone else
        while i < node.n_members and node.members[i] & OUTCOME > test.threshold[t]:
            member, cells = node.members[i], advance(scan.keys, HALF * i)
            for lane in range(HALF):
                subjects[cells[lane]] += member & COPIES
            if member & (1 << EVENT_BIT):
                for lane in range(HALF):
                    events[cells[lane]] += member & COPIES
            i += 1
        side, time = integers(0), _time(test, t)
        for row in range(n_rows):
            side += load(subjects, row)
            numerator, variance = load(scan.numerator, row), load(scan.variance, row)
            numerator, variance = _add_time(time, floats(side), numerator, variance)
            store(scan.numerator, row, numerator)
            store(scan.variance, row, variance)
    side = integers(0)
    for row in range(n_rows):
        side += load(events, row)
        store(scan.numerator, row, load(scan.numerator, row) - floats(side))
        store(scan.copies, row, floats(load(subjects, row)))
    return n_rows
