"""The scan: lines a node up by eight covariates at a time, and picks the best of a criterion's scores.

Each *position* holds a subject, in a node that is sorted, or else a bin of ranks. A *candidate* is the gap
after a position. The lower half of a vector runs up from the smallest value and the upper half runs down from
the largest, so a node needs half as many rows. A criterion gives each position its `copies`, and each
candidate a `numerator` N and `variance` V. The statistic is N^2 / V.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.layout import (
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
from subforest.models.forest.kernels.sampling import random_below
from subforest.models.forest.kernels.sorting import BLOCK, sort_folded, unfolded
from subforest.models.forest.kernels.vectors import (
    HALF,
    LANES,
    advance,
    class_of,
    first_lane,
    floats,
    gather,
    integers,
    largest,
    load,
    lower_half,
    maximum,
    minimum,
    prefetch,
    store,
    swap_halves,
    where,
)

BINS = 64  # at most; the first and last hold missing values
NOBODY = 0xFFFF << 16  # the key that evens out an odd node: no copies, and above every rank
STRIKING = 20  # N^2 / (V + |N| / 3): by Bernstein's inequality, chance passes it under once in 10,000


class Scan(NamedTuple):
    # The lanes.
    columns: Any
    missing_as: Any  # MISSING_LOW or MISSING_HIGH
    head_start: Any  # added to the statistic; minus infinity in a lane that is not in use
    # A vector per position.
    keys: Any
    sorted_keys: Any
    copies: Any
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
            keys=positions(n_members, np.uint32),
            sorted_keys=positions(n_sorted, np.uint32),
            copies=positions(n_sorted, np.float32),
            numerator=positions(n_sorted, np.float32),
            variance=positions(n_sorted, np.float32),
            lanes=scratch(LANES, np.uint32),
        )


@step
def _both_halves(lanes: Any, first: int) -> Any:
    vector = load(advance(lanes, first), 0)
    return where(lower_half(), vector, swap_halves(vector))


@step
def _fill_keys(scan: Any, data: Any, node: Node, first: int, large: bool) -> None:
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
        ranks = where(ranks == MISSING_LOW, missing_as, ranks)
        store(scan.keys, row, (ranks << 16) | (where(lower_half(), integers(a), integers(b)) & KEY_BITS))


@step
def sort_keys(scan: Any, n_members: int) -> int:
    """Give each subject a position, in `sorted_keys` and `copies`. Returns the number of rows."""
    n_rows = (n_members + 1) >> 1
    if n_members & 1:
        store(scan.keys, n_rows - 1, where(lower_half(), load(scan.keys, n_rows - 1), integers(NOBODY)))
    sort_folded(scan.keys, n_rows)
    for row in range(n_rows):
        keys = unfolded(scan.keys, n_rows, row)
        store(scan.sorted_keys, row, keys)
        store(scan.copies, row, floats(keys & COPIES))
    return n_rows


@step
def bin_keys(scan: Any, n_members: int, n_bins: int, state: Any) -> None:
    """Replace each key by its bin's position (16 x row + lane), and give each bin its highest rank.

    Bins divide the node's own range of ranks evenly. Fewer than BINS start from a random place.
    """
    n_rows = (n_members + 1) >> 1
    if n_members & 1:  # what lies past the node's end must not widen its range
        last_row = load(scan.keys, n_rows - 1)
        store(scan.keys, n_rows - 1, where(lower_half(), last_row, swap_halves(last_row)))
    low, high = integers(MISSING_HIGH), integers(0)
    for row in range(n_rows):
        ranks = load(scan.keys, row) >> 16
        low = minimum(low, where(ranks == MISSING_LOW, low, ranks))
        high = maximum(high, where(ranks == MISSING_HIGH, high, ranks))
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
def _best_candidate(scan: Any, n_rows: int, size: int, rules: Rules, first: int) -> tuple[Any, int, Any, Any]:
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
        roomy = (side >= rules.min_leaf) & (side < size - rules.min_leaf + 1)
        if rules.striking_leaf < rules.min_leaf:
            tail = where(numerator > 0, numerator, floats(0) - numerator) * (1 / 3)
            striking = numerator * numerator > (variance + tail) * STRIKING
            roomy = roomy | (
                striking & (side >= rules.striking_leaf) & (side < size - rules.striking_leaf + 1)
            )
        statistic = where(allowed & roomy & (variance > 0), statistic, floats(-2))
        better = statistic * later_wins > best
        best, best_row = where(better, statistic, best), where(better, integers(row), best_row)
    ahead = best + _both_halves(scan.head_start, first)
    best = where((best >= 0) & (ahead >= 0), ahead, floats(-1))
    statistic = largest(best)
    tied = best >= statistic - abs(statistic) * np.float32(2.0**-19)  # the halves round differently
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
    binned = node.n_members > rules.max_exact
    best, best_lane, best_below, best_above = np.float32(-1), 0, 0, 0
    for group in range((n_lanes + HALF - 1) >> 3):
        _fill_keys(scan, data, node, HALF * group, binned)
        n_rows = class_of(criterion).score(criterion, state, scan, node, binned)
        statistic, lane, below, above = _best_candidate(scan, n_rows, node.size, rules, HALF * group)
        if statistic > best:
            best, best_lane, best_below, best_above = statistic, HALF * group + lane, below, above
    if best_above == MISSING_HIGH and best_below != MISSING_LOW:
        best_below = MAX_RANK
    elif binned and best_below != MISSING_LOW:
        best_above = best_below + 1
    return best, best_lane, best_below, best_above
