"""N and V of the log-rank statistic, for the candidates of a node that `logrank` has described.

At each of the node's event times, d subjects have the event among Y at risk, and Y_L of those at risk are on
one side of the cut. Then

    N = (events on that side) - sum(Y_L d / Y)
    V = sum(c Y_L (Y - Y_L)), with c = d (Y - d) / (Y^2 (Y - 1))

N^2 / V is the same from either side. Counts in float32 are exact up to 2^24, and so is V = 0; the statistic
itself has about six digits. `test` is the `LogRank`. docs/kernels.md works through an example.
"""

from typing import Any

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import COPIES, KEY_BITS, Node
from subforest.models.trees.kernels.scan import bin_keys
from subforest.models.trees.kernels.vectors import (
    HALF,
    LANES,
    add_where,
    advance,
    bytes_above,
    count,
    floats,
    integers,
    load,
    maximum,
    multiply_add,
    store,
)

# The low bits of a member or a key are its outcome: slot (10 bits) | event (1) | copies (5).
OUTCOME = KEY_BITS
EVENT_BIT = 5
SLOT_BIT = 6

BYTE_SLOTS = 128  # `pass_over` can take no more, as it holds a slot in a signed byte
EACH_BYTE = 0x01010101
_ROUNDED_UP = 1 + 2.0**-12  # far more than float32 can lose in these sums


@step
def _add_time(test: Any, t: int, side: Any, numerator: Any, variance: Any) -> tuple[Any, Any]:
    """Add one event time's terms, given Y_L. The numerator is kept as -N."""
    pairs = side * (floats(test.at_risk[t]) - side)
    return (
        multiply_add(side, floats(test.hazard[t]), numerator),
        multiply_add(pairs, floats(test.variance_weight[t]), variance),
    )


@step
def _cross(scan: Any, row: int, events: Any) -> tuple[Any, Any, Any]:
    """A row's outcomes and copies, and the events once it has crossed the cut."""
    outcome = load(scan.sorted_keys, row) & OUTCOME
    copies = floats(outcome & COPIES)
    return outcome, copies, add_where((outcome & (1 << EVENT_BIT)) > 0, events, copies)


@step
def score_subjects(test: Any, scan: Any, n_times: int, start: int, stop: int) -> None:
    """Move the subjects of these rows across the cut one by one, and score the gap after each."""
    events = load(test.events, 0)
    for row in range(start, stop, 2):  # two at once, as each sum waits for its own last term
        outcome, copies, events = _cross(scan, row, events)
        next_outcome, next_copies, next_events = _cross(scan, row + 1, events)
        numerator, next_numerator = floats(0) - events, floats(0) - next_events
        variance = next_variance = floats(0)
        for t in range(n_times):
            side = add_where(outcome > test.threshold[t], load(test.side, t), copies)
            numerator, variance = _add_time(test, t, side, numerator, variance)
            side = add_where(next_outcome > test.threshold[t], side, next_copies)
            next_numerator, next_variance = _add_time(test, t, side, next_numerator, next_variance)
            store(test.side, t, side)
        store(scan.numerator, row, numerator)
        store(scan.numerator, row + 1, next_numerator)
        store(scan.variance, row, variance)
        store(scan.variance, row + 1, next_variance)
        events = next_events
    store(test.events, 0, events)
    store(test.expected, 0, load(scan.numerator, stop - 1) + events)


@step
def _as_bytes(keys: Any, row: int) -> tuple[Any, Any, Any]:
    """The slots, the copies and the events of four rows, with one byte of each lane for each row."""
    even = (load(keys, row) & OUTCOME) | (load(keys, row + 1) << 16)
    odd = (load(keys, row + 2) & OUTCOME) | (load(keys, row + 3) << 16)
    slots = ((even >> SLOT_BIT) & 0x00FF00FF) | ((odd << (8 - SLOT_BIT)) & 0xFF00FF00)
    rest = (even & 0x00FF00FF) | ((odd << 8) & 0xFF00FF00)
    copies = rest & (COPIES * EACH_BYTE)
    return slots, copies, bytes_above(rest & ((1 << EVENT_BIT) * EACH_BYTE), integers(0), copies)


@step
def _sum_bytes(counts: Any) -> Any:
    """Each lane's four bytes, added up. The copies of eight subjects cannot overflow a byte."""
    return floats((counts * EACH_BYTE) >> 24)


@step
def pass_over(test: Any, keys: Any, n_times: int, to_beat: Any) -> bool:
    """Move the next eight rows across the cut at once, unless a gap among them might reach `to_beat`.

    Every count only grows from before these rows to after them. So |N| is at most the events after less the
    expected events before, or the other way round, and V is at least sum(c Y_L(before) (Y - Y_L(after))).
    Rows past the node's end only loosen these bounds. Returns whether the rows were passed over.
    """
    (slots, copies, events), (more_slots, more_copies, more_events) = _as_bytes(keys, 0), _as_bytes(keys, 4)
    expected_after = least_variance = floats(0)
    for t in range(n_times):
        earlier = integers(test.earlier_slot[t])
        joining = bytes_above(slots, earlier, copies) + bytes_above(more_slots, earlier, more_copies)
        before = load(test.side, t)
        after = before + _sum_bytes(joining)
        store(test.side_after, t, after)
        expected_after = multiply_add(after, floats(test.hazard[t]), expected_after)
        least_pairs = before * (floats(test.at_risk[t]) - after)
        least_variance = multiply_add(least_pairs, floats(test.variance_weight[t]), least_variance)
    events_before, expected_before = load(test.events, 0), load(test.expected, 0)
    events_after = events_before + _sum_bytes(events + more_events)
    most = maximum(events_after * _ROUNDED_UP - expected_before, expected_after * _ROUNDED_UP - events_before)
    if count(most * most < maximum(to_beat, floats(0)) * least_variance) < LANES:
        return False
    store(test.events, 0, events_after)
    store(test.expected, 0, expected_after)
    for t in range(n_times):
        store(test.side, t, load(test.side_after, t))
    return True


@step
def score_bins(test: Any, state: Any, scan: Any, node: Node) -> int:
    """Score every gap between bins. Returns the number of rows that they take.

    Members come latest first. So counting them into their bins, one event time after another, gives each
    bin's number at risk at that time.
    """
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
        side = integers(0)
        for row in range(n_rows):
            side += load(subjects, row)
            numerator, variance = load(scan.numerator, row), load(scan.variance, row)
            numerator, variance = _add_time(test, t, floats(side), numerator, variance)
            store(scan.numerator, row, numerator)
            store(scan.variance, row, variance)
    side = side_events = integers(0)
    for row in range(n_rows):
        side, side_events = side + load(subjects, row), side_events + load(events, row)
        store(scan.numerator, row, load(scan.numerator, row) - floats(side_events))
        store(scan.side, row, floats(side))
    return n_rows
