"""The best log-rank split of a node, among eight covariates at a time.

With d events among Y at risk at each of the node's event times, and Y_L of those on one side, the statistic
is N^2 / V, where N = (events on that side) - sum(Y_L d / Y) and V = sum(c Y_L (Y - Y_L)), with
c = d (Y - d) / (Y^2 (Y - 1)). It is the same from either side, so the lower half of a vector adds subjects
from the smallest value up while the upper half adds them from the largest down. Counts in float32 are exact
up to 2^24, and so is V = 0; the statistic itself has about six digits.

A *candidate* is the gap after one position. A small node has a position per subject, and a large one has
one per bin of its own range of ranks.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.layout import (
    COPIES,
    EVENT_BIT,
    MAX_RANK,
    MEMBERS_AHEAD,
    MISSING_HIGH,
    MISSING_LOW,
    OBSERVED_BIT,
    OUTCOME,
    ROW_BIT,
    SLOT_BIT,
    scratch,
)
from subforest.models.forest.kernels.sorting import BLOCK, sort_folded, unfolded
from subforest.models.forest.kernels.vectors import (
    HALF,
    LANES,
    advance,
    first_lane,
    floats,
    gather,
    integers,
    largest,
    load,
    lower_half,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    store,
    swap_halves,
    where,
)

BINS = 64  # the first and last hold missing values
NOBODY = 0xFFFF << 16  # the key that evens out an odd node: no copies, and above every rank


class Scan(NamedTuple):
    # The node's event times, latest first, then zeros.
    threshold: Any  # a member is at risk if its outcome bits exceed this
    at_risk: Any  # Y
    hazard: Any  # d / Y
    spread: Any  # c
    excess: Any  # Y less its count by observed times, for `Departures.child_counts`; otherwise 0
    # The lanes.
    columns: Any
    missing_as: Any  # MISSING_LOW or MISSING_HIGH
    head_start: Any  # added to the statistic
    # A vector per position.
    keys: Any
    sorted_keys: Any
    copies: Any
    numerator: Any
    variance: Any
    histogram: Any  # BINS / 2 vectors of subjects, then as many of events
    lanes: Any  # one vector, to read a lane from

    @classmethod
    def allocate(cls, n_slots: int, n_lanes: int, n_members: int, n_sorted: int) -> "Scan":
        def positions(subjects: int, dtype: Any) -> np.ndarray:
            return scratch((max(subjects, BINS) // 2 + 1 + BLOCK) * LANES, dtype)

        return cls(
            threshold=scratch(n_slots, np.uint32),
            at_risk=scratch(n_slots, np.float32),
            hazard=scratch(n_slots, np.float32),
            spread=scratch(n_slots, np.float32),
            excess=scratch(n_slots, np.float32),
            columns=scratch(n_lanes, np.uint32),
            missing_as=scratch(n_lanes, np.uint32),
            head_start=scratch(n_lanes, np.float32),
            keys=positions(n_members, np.uint32),
            sorted_keys=positions(n_sorted, np.uint32),
            copies=positions(n_sorted, np.float32),
            numerator=positions(n_sorted, np.float32),
            variance=positions(n_sorted, np.float32),
            histogram=scratch(BINS * LANES, np.uint32),
            lanes=scratch(LANES, np.uint32),
        )


class Node(NamedTuple):
    members: Any
    n_members: int
    size: int  # with copies
    n_times: int


@step
def _both_halves(lanes: Any, first: int) -> Any:
    vector = load(advance(lanes, first), 0)
    return where(lower_half(), vector, swap_halves(vector))


@step
def _fill_keys(scan: Any, data: Any, node: Node, first: int, observed: bool, large: bool) -> None:
    """One row of keys for each two members. An odd node reads one past its end, to be discarded."""
    columns, missing_as = load(advance(scan.columns, first), 0), _both_halves(scan.missing_as, first)
    members = node.members
    for row in range((node.n_members + 1) >> 1):
        a, b = members[2 * row], members[2 * row + 1]
        if large:
            for coming in (members[2 * row + MEMBERS_AHEAD], members[2 * row + MEMBERS_AHEAD + 1]):
                prefetch(data.ranks, (coming >> ROW_BIT) * data.n_columns)
                prefetch(data.ranks, ((coming >> ROW_BIT) + 1) * data.n_columns - 1)
        ranks = gather(
            advance(data.ranks, (a >> ROW_BIT) * data.n_columns),
            advance(data.ranks, (b >> ROW_BIT) * data.n_columns),
            columns,
        )
        outcome = where(lower_half(), integers(a), integers(b))
        if observed:
            outcome = (outcome >> (OBSERVED_BIT + 2) << SLOT_BIT) | (outcome & ((1 << SLOT_BIT) - 1))
        ranks = where(ranks == MISSING_LOW, missing_as, ranks)
        store(scan.keys, row, (ranks << 16) | (outcome & OUTCOME))


@step
def _time(scan: Any, t: int) -> tuple[Any, Any, Any, Any]:
    """One event time's constants, read before a loop so that they stay in registers."""
    return (
        integers(scan.threshold[t]),
        floats(scan.at_risk[t]),
        floats(scan.hazard[t]),
        floats(scan.spread[t]),
    )


@step
def _add_time(time: Any, side: Any, numerator: Any, variance: Any) -> tuple[Any, Any]:
    """Add one event time's terms, given Y_L. The numerator is kept as -N."""
    _, at_risk, hazard, spread = time
    return multiply_add(side, hazard, numerator), multiply_add(side * (at_risk - side), spread, variance)


@step
def _score_subjects(scan: Any, node: Node) -> int:
    """Sort the keys and score every gap between subjects. Returns the number of positions."""
    n_rows = (node.n_members + 1) >> 1
    if node.n_members & 1:
        store(scan.keys, n_rows - 1, where(lower_half(), load(scan.keys, n_rows - 1), integers(NOBODY)))
    sort_folded(scan.keys, n_rows)
    zero = events = floats(0)
    for row in range(n_rows):
        keys = unfolded(scan.keys, n_rows, row)
        copies = floats(keys & COPIES)
        events = where((keys & (1 << EVENT_BIT)) > 0, events - copies, events)
        store(scan.sorted_keys, row, keys)
        store(scan.copies, row, copies)
        store(scan.numerator, row, events)
        store(scan.variance, row, zero)
    for block in range((node.n_times + 3) >> 2):
        t = 4 * block
        a = where(lower_half(), floats(scan.excess[t]), zero)
        b = where(lower_half(), floats(scan.excess[t + 1]), zero)
        c = where(lower_half(), floats(scan.excess[t + 2]), zero)
        d = where(lower_half(), floats(scan.excess[t + 3]), zero)
        at_a, at_b, at_c, at_d = _time(scan, t), _time(scan, t + 1), _time(scan, t + 2), _time(scan, t + 3)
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
def _bin_keys(scan: Any, n_rows: int) -> None:
    """Replace each key by its cell in the folded histogram, and give each bin its highest rank."""
    low, high = integers(MISSING_HIGH), integers(0)
    for row in range(n_rows):
        ranks = load(scan.keys, row) >> 16
        low = minimum(low, where(ranks == MISSING_LOW, low, ranks))
        high = maximum(high, where(ranks == MISSING_HIGH, high, ranks))
    high = maximum(high, swap_halves(high))
    low = minimum(minimum(low, swap_halves(low)), high)
    width = (high - low) / (BINS - 2) + 1
    scale = floats(1) / floats(width)
    for lane in range(LANES):
        scan.lanes[lane] = lane & (HALF - 1)
    lanes = load(scan.lanes, 0)
    for row in range(n_rows):
        ranks = load(scan.keys, row) >> 16
        bins = integers((floats(ranks - low) + 0.5) * scale) + 1
        bins = where(
            ranks == MISSING_LOW, integers(0), where(ranks == MISSING_HIGH, integers(BINS - 1), bins)
        )
        store(scan.keys, row, minimum(bins << 4, ((bins ^ (BINS - 1)) << 4) + HALF) + lanes)
    for row in range(BINS // 2):
        bins = where(lower_half(), integers(row), integers(BINS - 1 - row))
        edges = where(bins == 0, integers(MISSING_LOW), minimum(low + bins * width - 1, high))
        store(scan.sorted_keys, row, where(bins == BINS - 1, integers(MISSING_HIGH), edges) << 16)


@step
def _score_bins(scan: Any, node: Node) -> int:
    """Score every gap between bins. Members come latest first, so the histogram grows with the risk set."""
    _bin_keys(scan, (node.n_members + 1) >> 1)
    n_rows = BINS // 2
    subjects, events = scan.histogram, advance(scan.histogram, n_rows * LANES)
    for row in range(n_rows):
        store(subjects, row, integers(0))
        store(events, row, integers(0))
        store(scan.numerator, row, floats(0))
        store(scan.variance, row, floats(0))
    i = 0
    for t in range(node.n_times + 1):  # the zeros after the last time bring in everyone else
        while i < node.n_members and node.members[i] & OUTCOME > scan.threshold[t]:
            member, cells = node.members[i], advance(scan.keys, HALF * i)
            for lane in range(HALF):
                subjects[cells[lane]] += member & COPIES
            if member & (1 << EVENT_BIT):
                for lane in range(HALF):
                    events[cells[lane]] += member & COPIES
            i += 1
        side, time = integers(0), _time(scan, t)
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


@step
def _best_candidate(
    scan: Any, n_rows: int, size: int, min_leaf: int, first: int
) -> tuple[Any, int, Any, Any]:
    """The largest statistic (-1 if there is none), its lane, and the ranks below and above its gap.

    Ties are common under heavy censoring, and how they are broken moves the risks. As in ranger, the
    covariate that was drawn first wins, and then the lowest cut.
    """
    store(scan.sorted_keys, n_rows, swap_halves(load(scan.sorted_keys, n_rows - 1)))
    later_wins = where(lower_half(), floats(1), floats(1 + 2.0**-22))
    best, best_row, side = floats(-1), integers(0), floats(0)
    for row in range(n_rows):
        side += load(scan.copies, row)
        numerator, variance = load(scan.numerator, row), load(scan.variance, row)
        statistic = numerator * numerator / variance
        allowed = (load(scan.sorted_keys, row) ^ load(scan.sorted_keys, row + 1)) >> 16 > 0
        allowed &= (side >= min_leaf) & (side < size - min_leaf + 1) & (variance > 0)
        statistic = where(allowed, statistic, floats(-2))
        better = statistic * later_wins > best
        best, best_row = where(better, statistic, best), where(better, integers(row), best_row)
    best = where(best >= 0, best + _both_halves(scan.head_start, first), best)
    statistic = largest(best)
    tied = best >= statistic - abs(statistic) * np.float32(2.0**-19)  # the halves round differently
    lane = min(2 * first_lane(tied), 2 * first_lane(swap_halves(tied)) + 1)
    lane = (lane >> 1) + HALF * (lane & 1)
    store(scan.lanes, 0, best_row)
    here = scan.lanes[lane] * LANES + lane
    one, other = np.int64(scan.sorted_keys[here]) >> 16, np.int64(scan.sorted_keys[here + LANES]) >> 16
    return statistic, lane & (HALF - 1), min(one, other), max(one, other)


@step
def best_split(scan: Any, data: Any, rules: Any, node: Node, n_lanes: int) -> tuple[Any, int, int, int]:
    """As `_best_candidate`, over all the lanes that `scan.columns` lists."""
    binned = node.n_members > rules.max_exact
    best, best_lane, best_below, best_above = np.float32(-1), 0, 0, 0
    for group in range((n_lanes + HALF - 1) >> 3):
        _fill_keys(scan, data, node, HALF * group, rules.observed_child_counts, binned)
        n_rows = _score_bins(scan, node) if binned else _score_subjects(scan, node)
        statistic, lane, below, above = _best_candidate(scan, n_rows, node.size, rules.min_leaf, HALF * group)
        if statistic > best:
            best, best_lane, best_below, best_above = statistic, HALF * group + lane, below, above
    if best_above == MISSING_HIGH and best_below != MISSING_LOW:
        best_below = MAX_RANK
    elif binned and best_below != MISSING_LOW:
        best_above = best_below + 1
    return best, best_lane, best_below, best_above
