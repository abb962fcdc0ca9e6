"""The scan: finds a node's best cut, among eight covariates at a time.

The node is lined up by each covariate. A *position* in that line holds one subject or, in a large node, a bin
of ranks. A *candidate* is the gap after a position. The criterion gives each candidate a `numerator` N and a
`variance` V, and the scan picks the largest N^2 / V that the rules allow.

A cut scores the same from either side. So the line is read from both ends at once, as `sorting` leaves it:
row 0 has the first position in its lower eight lanes and the last in its upper eight, row 1 has the second
and the last but one, and so on to the middle.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import (
    COPIES,
    KEY_BITS,
    MAX_RANK,
    MEMBERS_AHEAD,
    MISSING_HIGH,
    MISSING_LOW,
    ROW_BIT,
    Node,
    Rules,
    scratch,
)
from subforest.models.trees.kernels.sampling import random_below
from subforest.models.trees.kernels.sorting import BLOCK, sort_folded, unfolded
from subforest.models.trees.kernels.vectors import (
    HALF,
    LANES,
    advance,
    class_of,
    count,
    first_lane,
    floats,
    gather_half,
    integers,
    largest,
    load,
    lower_half,
    maximum,
    minimum,
    never_inline,
    prefetch,
    store,
    store_half,
    swap_halves,
    where,
)

BINS = 64  # at most; the first and last hold missing values
NOBODY = 0xFFFF << 16  # the key that evens out an odd node: no copies, and above every rank
STRETCH = 8  # rows that are scored, or passed over, together
SAFELY_BELOW = 0.999  # a share of the best statistic that can neither beat it nor tie with it
_CACHED = 512  # members whose ranks stay in the nearest caches; for more, they are asked for ahead
STRIKING = 20  # N^2 / (V + |N| / 3): by Bernstein's inequality, chance passes it under once in 10,000


class Scan(NamedTuple):
    # The lanes.
    columns: Any
    missing_as: Any  # MISSING_LOW or MISSING_HIGH
    head_start: Any  # added to the statistic; minus infinity in a lane that is not in use
    # A vector per position.
    keys: Any
    sorted_keys: Any
    side: Any  # the copies up to and with this position
    numerator: Any
    variance: Any
    lanes: Any  # one vector, to read a lane from

    @classmethod
    def allocate(cls, n_lanes: int, n_members: int, n_sorted: int) -> "Scan":
        def positions(subjects: int, dtype: Any) -> np.ndarray:
            return scratch((max(subjects, BINS) // 2 + 1 + BLOCK) * LANES, dtype)

        return cls(
            columns=scratch(n_lanes, np.uint32),
            missing_as=scratch(n_lanes, np.uint32),
            head_start=scratch(n_lanes, np.float32),
            keys=positions(max(n_members, 2 * n_sorted), np.uint32),
            sorted_keys=positions(n_sorted, np.uint32),
            side=positions(n_sorted, np.float32),
            numerator=positions(n_sorted, np.float32),
            variance=positions(n_sorted, np.float32),
            lanes=scratch(LANES, np.uint32),
        )


@step
def _both_halves(lanes: Any, first: int) -> Any:
    vector = load(advance(lanes, first), 0)
    return where(lower_half(), vector, swap_halves(vector))


@step
def _gather_keys(keys: Any, members: Any, n_members: int, ranks: Any, row_step: int, columns: Any) -> None:
    """Half a row of keys for each member."""
    never_inline()
    lanes = load(columns, 0)
    for i in range(n_members):
        if n_members > _CACHED:
            coming = members[i + MEMBERS_AHEAD] >> ROW_BIT
            prefetch(ranks, coming * row_step)
            prefetch(ranks, (coming + 1) * row_step - 1)
        own = gather_half(advance(ranks, (members[i] >> ROW_BIT) * row_step), row_step, lanes)
        store_half(keys, i, (own << 16) | (integers(members[i]) & KEY_BITS))


@step
def _fill_keys(scan: Any, data: Any, node: Node, first: int) -> None:
    """The keys for the eight lanes from `first`, with missing values at the end that each lane tries."""
    columns, missing_as = advance(scan.columns, first), _both_halves(scan.missing_as, first) << 16
    _gather_keys(scan.keys, node.members, node.n_members, data.ranks, data.row_step, columns)
    if count(missing_as == MISSING_LOW) < LANES:
        for row in range((node.n_members + 1) >> 1):
            keys = load(scan.keys, row)
            store(scan.keys, row, where(keys >> 16 == MISSING_LOW, keys | missing_as, keys))


@step
def sort_keys(scan: Any, n_members: int) -> int:
    """Give each subject a position, in `sorted_keys` and `side`. Returns the number of rows."""
    n_rows = (n_members + 1) >> 1
    if n_members & 1:
        store(scan.keys, n_rows - 1, where(lower_half(), load(scan.keys, n_rows - 1), integers(NOBODY)))
    sort_folded(scan.keys, n_rows)
    side = integers(0)
    for row in range(n_rows):
        keys = unfolded(scan.keys, n_rows, row)
        side += keys & COPIES
        store(scan.sorted_keys, row, keys)
        store(scan.side, row, floats(side))
    return n_rows


@step
def bin_keys(scan: Any, n_members: int, n_bins: int, state: Any) -> None:
    """Replace each key by its bin's position (16 x row + lane), and give each bin its highest rank.

    Bins divide the node's own range of ranks evenly, and the first and last are kept for missing values.
    With fewer than BINS, the edges are shifted by a random part of a bin, so that trees try different cuts.
    """
    n_rows = (n_members + 1) >> 1
    if n_members & 1:  # what lies past the node's end must not widen its range
        last_row = load(scan.keys, n_rows - 1)
        store(scan.keys, n_rows - 1, where(lower_half(), last_row, swap_halves(last_row)))
    low, high = integers(NOBODY), integers(2 << 16)
    for row in range(n_rows):  # a rank less 1 or plus 2 wraps around if it is missing, and so never counts
        keys = load(scan.keys, row)
        low, high = minimum(low, keys - (1 << 16)), maximum(high, keys + (2 << 16))
    low, high = (low >> 16) + 1, (high >> 16) - 2
    high = maximum(high, swap_halves(high))
    low = minimum(minimum(low, swap_halves(low)), high)
    width, origin = (high - low) / (n_bins - 2) + 1, low
    if n_bins < BINS:
        width = maximum((high - low + (n_bins - 4)) / (n_bins - 3), integers(1))
        store(scan.lanes, 0, width)
        for lane in range(HALF):
            scan.lanes[lane] = scan.lanes[lane + HALF] = random_below(state, scan.lanes[lane])
        origin = low - load(scan.lanes, 0)
    scale, last = floats(1) / floats(width), integers(n_bins - 1)
    for lane in range(LANES):
        scan.lanes[lane] = lane & (HALF - 1)
    lanes = load(scan.lanes, 0)
    for row in range(n_rows):
        ranks = load(scan.keys, row) >> 16
        bins = integers((floats(ranks - origin) + 0.5) * scale) + 1
        bins = where(ranks == MISSING_LOW, integers(0), where(ranks == MISSING_HIGH, last, bins))
        store(scan.keys, row, minimum(bins << 4, ((last - bins) << 4) + HALF) + lanes)
    for row in range(n_bins >> 1):
        bins = where(lower_half(), integers(row), last - row)
        edges = where(bins == 0, integers(MISSING_LOW), minimum(origin + bins * width - 1, high))
        store(scan.sorted_keys, row, where(bins == last, integers(MISSING_HIGH), edges) << 16)


@step
def _statistic(scan: Any, row: int, size: int, rules: Rules) -> Any:
    """A row's N^2 / V, or -2 where the ranks on both sides are equal, a child is too small, or V is 0."""
    numerator, variance, side = load(scan.numerator, row), load(scan.variance, row), load(scan.side, row)
    gap = floats((load(scan.sorted_keys, row) ^ load(scan.sorted_keys, row + 1)) >> 16)
    too_few = floats(rules.min_leaf - 1)
    if rules.striking_leaf < rules.min_leaf:
        tail = maximum(numerator, floats(0) - numerator) * (1 / 3)
        striking = numerator * numerator > (variance + tail) * STRIKING
        too_few = where(striking, floats(rules.striking_leaf - 1), too_few)
    room = minimum(side, floats(size) - side) - too_few
    # One comparison of the least is quicker than three, on processors without AVX-512.
    return where(minimum(minimum(gap, room), variance) > 0, numerator * numerator / variance, floats(-2))


@step
def _best_candidate(
    criterion: Any, scan: Any, node: Node, n_rows: int, binned: bool, rules: Rules, first: int
) -> tuple[Any, int, Any, Any]:
    """The largest statistic (-1 if there is none), its lane, and the ranks below and above its gap.

    Ties are common under heavy censoring, and how they are broken moves the risks. As in ranger, the
    covariate that was drawn first wins, and then the lowest cut. The upper lanes run downwards, so there a
    later row wins a tie.
    """
    store(scan.sorted_keys, n_rows, swap_halves(load(scan.sorted_keys, n_rows - 1)))
    later_wins = where(lower_half(), floats(1), floats(1 + 2.0**-22))
    head_start = _both_halves(scan.head_start, first)
    best, best_row, ahead, statistic = floats(-1), integers(0), floats(-1), np.float32(-1)
    for start in range(0, n_rows, STRETCH):
        stop, to_beat = min(start + STRETCH, n_rows), floats(statistic) * SAFELY_BELOW - head_start
        if not (binned or class_of(criterion).score(criterion, scan, node, start, stop, to_beat)):
            continue
        for row in range(start, stop):
            offered = _statistic(scan, row, node.size, rules)
            better = offered * later_wins > best
            best, best_row = where(better, offered, best), where(better, integers(row), best_row)
        ahead = where(minimum(best, best + head_start) >= 0, best + head_start, floats(-1))
        statistic = largest(ahead)
    tied = ahead >= statistic - abs(statistic) * np.float32(2.0**-19)  # the halves round differently
    lane = min(2 * first_lane(tied), 2 * first_lane(swap_halves(tied)) + 1)
    lane = (lane >> 1) + HALF * (lane & 1)
    store(scan.lanes, 0, best_row)
    here = scan.lanes[lane] * LANES + lane
    one, other = np.int64(scan.sorted_keys[here]) >> 16, np.int64(scan.sorted_keys[here + LANES]) >> 16
    return statistic, lane & (HALF - 1), min(one, other), max(one, other)


@step
def best_split(
    criterion: Any, state: Any, scan: Any, data: Any, rules: Rules, node: Node, n_lanes: int
) -> tuple[Any, int, int, int]:
    """As `_best_candidate`, over all the lanes that `scan.columns` lists."""
    never_inline()
    binned = node.n_members > rules.max_exact
    best, best_lane, best_below, best_above = np.float32(-1), 0, 0, 0
    for group in range((n_lanes + HALF - 1) >> 3):
        _fill_keys(scan, data, node, HALF * group)
        n_rows = class_of(criterion).line_up(criterion, state, scan, node, binned)
        statistic, lane, below, above = _best_candidate(
            criterion, scan, node, n_rows, binned, rules, HALF * group
        )
        if statistic > best:
            best, best_lane, best_below, best_above = statistic, HALF * group + lane, below, above
    if best_above == MISSING_HIGH and best_below != MISSING_LOW:
        best_below = MAX_RANK
    elif binned and best_below != MISSING_LOW:
        best_above = best_below + 1
    return best, best_lane, best_below, best_above
