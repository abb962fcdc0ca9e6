"""Rounds of boosting: each grows a tree on the observed less the expected events, and steps along it.

A node's *histogram* has, for each column and each band of its values, the sums of O - E, of E and of the
people in the node. A split needs no more, and a child's histogram is its parent's less its sibling's.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.layout import push, scratch
from subforest.models.trees.kernels.sampling import normal, random_below
from subforest.models.trees.kernels.vectors import (
    LANES,
    add_four,
    advance,
    floats,
    load,
    never_inline,
    pointers,
    prefetch,
    store,
    where,
)

RESIDUAL, EXPECTED, PEOPLE, SUMS = 0, 1, 2, 4  # the places of the sums, and a spare one
MAX_BANDS = 254
DEPTH = 7
NODES = 2 ** (DEPTH + 1)
_RUN = 64  # neighbouring rows that are in a tree's sample, or out of it, together
_BLOCK = 256  # rows that go down a tree side by side
# With this noise on its chi-square, a split is drawn with a chance that grows as exp(chi-square).
_GUMBEL = np.random.default_rng(0).gumbel(size=1024 + MAX_BANDS).astype(np.float32)


class Rows(NamedTuple):
    n_rows: int
    n_columns: int
    bands: Any  # (rows, columns) uint8, from 1; 0 if missing
    n_bands: Any  # (columns,) int64, counting that of the missing values
    width: int  # the most of those, rounded up to a multiple of 4
    levels: Any  # (columns,) int64: 0 for a number
    observed: Any  # (rows,) float32
    expected: Any  # before boosting
    people: Any  # 1 for one row of each patient, and 0 for their others. Fractions would not add up exactly
    fold: Any  # (rows,) uint8


class Settings(NamedTuple):
    min_leaf: float  # people
    rate: float = 0.25  # the share of each tree's Newton step that is taken
    ridge: float = 5.0  # expected events that are added to each child, which shrinks small ones
    half_kept: float = 10.0  # the chi-square at which a split keeps half of its effect
    min_chi_square: float = 2.0  # that below which a node is a leaf
    rarity: float = (
        3.0  # a penalty on a column's chi-squares: this times ln(the most used one's use / its own)
    )
    noise: float = 1.0  # the SD, in events, of what is added to each split for privacy
    most_rows: int = 250_000  # of a larger cohort, each tree sees a sample of under so many


class Booster(NamedTuple):
    """One fold's sequence of trees, so far."""

    fold: int  # whose rows it does not learn from
    state: Any  # (1,) uint64: of its random numbers
    ratio: Any  # (rows,) float32: its hazard ratios
    use: Any  # (columns,) float64: the strength of its splits on each


class Rounds(NamedTuple):
    """Trees as they are grown. The fields are (trees, NODES), and as in `Trees`, but for the last two."""

    column: Any
    child: Any
    cut: Any  # bands of a higher rank go right
    leaf: Any  # counted from the tree's first
    value: Any  # the log hazard ratio
    n_nodes: Any  # (trees,)
    rank: Any  # (trees, columns, width): of each band. A category's levels are ranked by their residuals

    @classmethod
    def allocate(cls, count: int, rows: Rows) -> "Rounds":
        nodes = (np.empty((count, NODES), kind) for kind in [np.int32] * 4 + [np.float32])
        ranks = np.zeros((count, rows.n_columns, rows.width), np.uint8)
        return cls._make([*nodes, np.zeros(count, np.int64), ranks])


class Workspace(NamedTuple):
    members: Any  # the rows, with each node's together
    spare: Any
    sums: Any  # (rows, SUMS)
    histograms: Any  # (stack, columns, width, SUMS)
    order: Any  # (columns, width): the bands by rank
    penalty: Any  # (columns,)
    stack: Any  # of nodes to do: each one's number, first and last member, and depth
    totals: Any  # (NODES, SUMS)
    goes_right: Any  # (NODES, width)
    link: Any  # (NODES, 2): the column and the left child. A leaf leads to itself
    factor: Any  # (NODES,)
    gumbel: Any

    @classmethod
    def allocate(cls, rows: Rows) -> "Workspace":
        n, cells, stack = rows.n_rows + _BLOCK, rows.n_columns * rows.width, DEPTH + 2
        return cls(
            members=scratch(n, np.uint32),
            spare=scratch(n, np.uint32),
            sums=scratch(n * SUMS, np.float32),
            histograms=scratch(stack * cells * SUMS, np.float32),
            order=scratch(cells, np.uint8),
            penalty=scratch(rows.n_columns, np.float32),
            stack=scratch(4 * stack, np.int64),
            totals=scratch(NODES * SUMS, np.float32),
            goes_right=scratch(NODES * rows.width, np.uint8),
            link=scratch(2 * NODES, np.uint32),
            factor=scratch(NODES, np.float32),
            gumbel=_GUMBEL,
        )


@kernel
def add_rounds(rows_: Rows, settings: Settings, booster_: Booster, room_: Workspace, rounds_: Rounds) -> None:
    rows, booster, room, rounds = pointers(rows_), pointers(booster_), pointers(room_), pointers(rounds_)
    for number in range(len(rounds_.n_nodes)):
        at = number * NODES
        tree = Rounds(
            advance(rounds.column, at),
            advance(rounds.child, at),
            advance(rounds.cut, at),
            advance(rounds.leaf, at),
            advance(rounds.value, at),
            rounds.n_nodes,
            advance(rounds.rank, number * rows.n_columns * rows.width),
        )
        n_nodes, depth = _grow(rows, settings, booster, room, tree)
        for node in range(n_nodes):
            tree.value[node] = settings.rate * min(max(tree.value[node], -3.0), 3.0)
            room.factor[node] = np.exp(tree.value[node])
        rounds.n_nodes[number] = n_nodes
        _number_leaves(tree, n_nodes, room.spare)
        _update_ratios(rows, booster, room, depth)


@step
def _grow(rows: Any, settings: Any, booster: Any, room: Any, tree: Any) -> tuple[int, int]:
    """Returns the number of nodes, and the depth. A node's histogram lies at its own height in the stack."""
    size, span = _start(rows, settings, booster, room, tree), rows.n_columns * rows.width * SUMS
    height, n_nodes, deepest = push(room.stack, 0, 0, 0, size, 0), 1, 0
    while height:
        height -= 4
        top, histogram = advance(room.stack, height), advance(room.histograms, height // 4 * span)
        node, start, stop, depth = top[0], top[1], top[2], top[3]
        total, left = advance(room.totals, node * SUMS), advance(room.totals, n_nodes * SUMS)
        link, cut, chi_square, deepest = -1, 0, np.float32(0), max(deepest, depth)
        if depth < DEPTH and total[PEOPLE] >= 2 * settings.min_leaf:
            link, cut, chi_square = _draw_split(rows, settings, booster.state, room, histogram, total, left)
        link = where(chi_square >= settings.min_chi_square or depth == 0, link, -1)
        _set_node(rows, room, tree, node, link, cut, n_nodes)
        if link < 0:
            continue
        booster.use[link >> 1] += max(float(chi_square) - 4, 0.0) ** 0.5
        for k in range(SUMS):
            left[SUMS + k] = total[k] - left[k]
        excess = left[RESIDUAL] - left[EXPECTED] * total[RESIDUAL] / (total[EXPECTED] + 1e-9)
        excess += settings.noise * normal(booster.state)
        excess *= chi_square / (chi_square + settings.half_kept)
        tree.value[n_nodes] = tree.value[node] + excess / (left[EXPECTED] + settings.ridge)
        tree.value[n_nodes + 1] = tree.value[node] - excess / (left[SUMS + EXPECTED] + settings.ridge)
        middle = _partition(rows, room, node, start, stop) if depth + 1 < DEPTH else start
        # The smaller child is counted, and goes on top.
        if stop - middle < middle - start:
            height = push(room.stack, height, n_nodes, start, middle, depth + 1)
            height = push(room.stack, height, n_nodes + 1, middle, stop, depth + 1)
        else:
            height = push(room.stack, height, n_nodes + 1, middle, stop, depth + 1)
            height = push(room.stack, height, n_nodes, start, middle, depth + 1)
        if depth + 1 < DEPTH:
            smaller = advance(histogram, span)
            _count(rows, room, top[5], top[6], smaller)
            for i in range(span // LANES):
                store(histogram, i, load(histogram, i) - load(smaller, i))
        n_nodes += 2
    return n_nodes, deepest


@step
def _start(rows: Any, settings: Any, booster: Any, room: Any, tree: Any) -> int:
    """Set up the root, and return its number of rows."""
    size, most, stride = 0, 0.0, 1 + rows.n_rows // settings.most_rows
    for first in range(_RUN * random_below(booster.state, stride), rows.n_rows, _RUN * stride):
        for row in range(first, min(first + _RUN, rows.n_rows)):
            room.members[size], size = row, size + (rows.fold[row] != booster.fold)
            sums, expected = advance(room.sums, row * SUMS), rows.expected[row] * booster.ratio[row]
            sums[RESIDUAL], sums[EXPECTED] = rows.observed[row] - expected, expected
            sums[PEOPLE] = rows.people[row]
    _count(rows, room, 0, size, room.histograms)
    for j in range(rows.n_columns):
        most = max(most, booster.use[j])
        _rank_bands(rows, room, settings.ridge, j, advance(tree.rank, j * rows.width))
    for j in range(rows.n_columns):
        room.penalty[j] = settings.rarity * np.log(most / booster.use[j])
    for k in range(SUMS):
        room.totals[k] = 0
    for band in range(rows.n_bands[0]):
        add_four(room.totals, advance(room.histograms, band * SUMS))
    tree.value[0] = room.totals[RESIDUAL] / (room.totals[EXPECTED] + settings.ridge)
    return size


@step
def _count(rows: Any, room: Any, start: int, stop: int, histogram: Any) -> None:
    never_inline()
    n_columns, stride = rows.n_columns, rows.width * SUMS
    for i in range(n_columns * stride // LANES):
        store(histogram, i, floats(0.0))
    for i in range(start, stop):
        row, ahead = np.int64(room.members[i]), np.int64(room.members[i + 8])
        prefetch(rows.bands, ahead * n_columns)
        prefetch(room.sums, ahead * SUMS)
        bands, sums = advance(rows.bands, row * n_columns), advance(room.sums, row * SUMS)
        for j in range(n_columns):
            add_four(advance(histogram, j * stride + np.int64(bands[j]) * SUMS), sums)


@step
def _rank_bands(rows: Any, room: Any, ridge: float, j: int, rank: Any) -> None:
    """A number's bands stay in order. Levels are sorted by their shrunken (O - E) / E at the root."""
    order, own = advance(room.order, j * rows.width), advance(room.histograms, j * rows.width * SUMS)
    for band in range(rows.n_bands[j]):
        place = band
        while rows.levels[j] > 0 and place > 1:
            this, other = advance(own, band * SUMS), advance(own, np.int64(order[place - 1]) * SUMS)
            if this[RESIDUAL] * (other[EXPECTED] + ridge) >= other[RESIDUAL] * (this[EXPECTED] + ridge):
                break
            order[place], place = order[place - 1], place - 1
        order[place] = band
    for place in range(rows.n_bands[j]):
        rank[order[place]] = place


@step
def _draw_split(
    rows: Any, settings: Any, state: Any, room: Any, histogram: Any, total: Any, left: Any
) -> Any:
    """Returns the split's `column` as in `Trees`, its cut, and the best chi-square of any. Fills `left`."""
    never_inline()
    mean, all_expected = total[RESIDUAL] / (total[EXPECTED] + np.float32(1e-9)), total[EXPECTED]
    ridge, fewest = np.float32(settings.ridge), np.float32(settings.min_leaf)
    best, drawn, link, cut, most = np.float32(0), np.float32(-1e30), -1, 0, total[PEOPLE] - fewest
    for j in range(rows.n_columns):
        own, order = advance(histogram, j * rows.width * SUMS), advance(room.order, j * rows.width)
        noise, penalty = advance(room.gumbel, random_below(state, 1024)), room.penalty[j]
        any_missing = own[PEOPLE] > 1e-3
        for missing_right in range(1 + any_missing):
            residual, expected, people = np.float32(0), np.float32(0), np.float32(0)
            for place in range(missing_right, rows.n_bands[j]):
                sums = advance(own, np.int64(order[place]) * SUMS)
                residual, expected = residual + sums[RESIDUAL], expected + sums[EXPECTED]
                people += sums[PEOPLE]
                if people < fewest:
                    continue
                if people > most:
                    break
                excess, a, b = residual - mean * expected, expected + ridge, all_expected - expected + ridge
                chi_square = excess * excess * (a + b) / (a * b) - penalty
                best = max(best, chi_square)
                if chi_square + noise[place] > drawn:
                    drawn, cut = chi_square + noise[place], place
                    # If nobody here lacks the value, a new patient who does will go with the most.
                    link = 2 * j + (missing_right if any_missing else 2 * people < total[PEOPLE])
                    left[RESIDUAL], left[EXPECTED], left[PEOPLE] = residual, expected, people
    return link, cut, best


@step
def _set_node(rows: Any, room: Any, tree: Any, node: int, link: int, cut: int, child: int) -> None:
    j, splits, goes_right = max(link, 0) >> 1, link >= 0, advance(room.goes_right, node * rows.width)
    tree.column[node], tree.child[node], tree.cut[node] = link, child * splits, cut
    room.link[2 * node], room.link[2 * node + 1] = j, where(splits, child, node)
    for band in range(rows.n_bands[j]):
        goes_right[band] = splits & (tree.rank[j * rows.width + band] > cut)
    goes_right[0] = splits & link & 1


@step
def _partition(rows: Any, room: Any, node: int, start: int, stop: int) -> int:
    """Put the left child's members first, and return where the right child's start."""
    goes_right, bands = advance(room.goes_right, node * rows.width), advance(rows.bands, room.link[2 * node])
    middle, n_right = start, 0
    for i in range(start, stop):
        row = room.members[i]
        side = np.int64(goes_right[bands[np.int64(row) * rows.n_columns]])
        room.members[middle], room.spare[n_right] = row, row
        middle, n_right = middle + 1 - int(side), n_right + int(side)
    for i in range(n_right):
        room.members[middle + i] = room.spare[i]
    return middle


@step
def _number_leaves(tree: Any, n_nodes: int, counts: Any) -> None:
    """From left to right, as prediction needs them. A child always comes after its parent."""
    for node in range(n_nodes - 1, -1, -1):
        left = tree.child[node]
        counts[node] = 1 if tree.column[node] < 0 else counts[left] + counts[left + 1]
    tree.leaf[0] = 0
    for node in range(n_nodes):
        if tree.column[node] >= 0:
            left = tree.child[node]
            tree.leaf[left], tree.leaf[left + 1] = tree.leaf[node], tree.leaf[node] + counts[left]


@step
def _update_ratios(rows: Any, booster: Any, room: Any, depth: int) -> None:
    never_inline()
    at = room.spare
    for first in range(0, rows.n_rows, _BLOCK):
        size, bands = min(_BLOCK, rows.n_rows - first), advance(rows.bands, first * rows.n_columns)
        for i in range(size):
            at[i] = 0
        for _ in range(depth):
            for i in range(size):
                node = np.int64(at[i])
                band = bands[i * rows.n_columns + room.link[2 * node]]
                at[i] = room.link[2 * node + 1] + room.goes_right[node * rows.width + band]
        for i in range(size):
            booster.ratio[first + i] *= room.factor[at[i]]
