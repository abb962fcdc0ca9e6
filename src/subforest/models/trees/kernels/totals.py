"""Prediction: finds each subject's leaves, a few trees at a time, and adds them up."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.bitwise_prediction import (
    BLOCK,
    Sets,
    find_leaves,
    make_sets,
    order_categories,
    vectors,
)
from subforest.models.trees.kernels.bitwise_trees import Plan
from subforest.models.trees.kernels.layout import Subjects, Trees, select_tree
from subforest.models.trees.kernels.vectors import (
    LANES,
    advance,
    class_of,
    integers,
    load,
    never_inline,
    pointers,
    prefetch,
    store,
    where,
)

GROUP = 10  # trees that are read together: so few that their leaves stay in the cache
STRIDE = BLOCK + LANES  # between two trees' rows of `found`; a power of 2 would crowd one part of the cache
_LISTED = BLOCK // LANES  # subjects who are listed together: their leaves' entries fit a row of `waiting`


class Tally(NamedTuple):
    found: Any  # (GROUP, STRIDE) uint32: each subject's leaf, or all ones (-1) if the tree is skipped
    skipped: Any  # (subjects,) uint32: how many trees were
    waiting: Any  # (2, STRIDE) uint32: room for lists
    lanes: Any  # 0, 1, ... 15

    @classmethod
    def allocate(cls, size: int) -> "Tally":
        arrays = vectors((GROUP * STRIDE // LANES, size // LANES + 1, 2 * STRIDE // LANES))
        return cls._make([*arrays, np.arange(LANES, dtype=np.uint32)])


class DenseTotals(NamedTuple):
    """The sums of `DenseLeaves`."""

    sums: Any  # (subjects, width) float32
    width: int
    means: Any
    nothing: Any  # (width,) zeros, which stand in for the leaf of a skipped tree

    @step
    def add(self, tally: Any, n_trees: int, first: int, size: int) -> None:
        for i in range(size):
            found, sums = advance(tally.found, i), advance(self.sums, (first + i) * self.width)
            for part in range(0, self.width - LANES, 2 * LANES):
                _add_means(self, found, n_trees, sums, part, True)
            if self.width & LANES:
                _add_means(self, found, n_trees, sums, self.width - LANES, False)


@step
def _add_means(totals: Any, found: Any, n_trees: int, sums: Any, part: int, two: bool) -> None:
    """One vector of each leaf, or two, from cell `part`."""
    sums, means = advance(sums, part), advance(totals.means, part)
    one, other = load(sums, 0), load(sums, np.int64(two))
    for tree in range(n_trees):
        leaf = np.int32(found[tree * STRIDE])
        own = where(leaf < 0, totals.nothing, advance(means, leaf * totals.width))
        one, other = one + load(own, 0), other + load(own, np.int64(two))
    store(sums, 0, one)
    store(sums, np.int64(two), other)


class SparseTotals(NamedTuple):
    """The sums of `SparseLeaves`. Cells that the caller need not tell apart share a place."""

    sums: Any  # (subjects, width) float64
    width: int
    start: Any
    cell: Any
    amount: Any
    place: Any  # (cells,) int64

    @step
    def add(self, tally: Any, n_trees: int, first: int, size: int) -> None:
        """Subjects take turns, so that one's sums need not wait for their own last term."""
        for tree in range(n_trees):
            for i in range(0, size, _LISTED):
                found = advance(tally.found, tree * STRIDE + i)
                sums = advance(self.sums, (first + i) * self.width)
                _add_entries(self, tally, found, min(size - i, _LISTED), sums)


@step
def _add_entries(totals: Any, tally: Any, found: Any, size: int, sums: Any) -> None:
    """The entries of all the leaves are listed first: a loop for each leaf would end unpredictably."""
    entries, owners, n_listed = tally.waiting, advance(tally.waiting, STRIDE), 0
    for i in range(size):
        leaf, owner = np.int32(found[i]), i * totals.width
        first, stop = totals.start[max(leaf, 0)], totals.start[leaf + 1]
        store(advance(entries, n_listed), 0, load(tally.lanes, 0) + first)
        store(advance(owners, n_listed), 0, integers(owner))
        n_listed += min(stop - first, LANES)
        for entry in range(first + LANES, stop):
            sums[owner + totals.place[totals.cell[entry]]] += totals.amount[entry]
    for i in range(n_listed):
        sums[owners[i] + totals.place[totals.cell[entries[i]]]] += totals.amount[entries[i]]


@step
def _traverse(tree: Any, subjects: Any, first: int, size: int, waiting: Any, found: Any) -> None:
    """As `find_leaves`, for subjects who are too few to fill the tree.

    All take one step at a time, so that they wait for memory together. `waiting` lists each one's number and
    node, and drops those who have arrived.
    """
    never_inline()
    n_listed, x = 0, advance(subjects.x, first * subjects.row_step)
    for i in range(size):
        waiting[2 * n_listed], waiting[2 * n_listed + 1], n_listed = i, 0, n_listed + (found[i] == 0)
    while n_listed:
        n_waiting, n_listed = n_listed, 0
        for position in range(n_waiting):
            i, node = waiting[2 * position], waiting[2 * position + 1]
            link, found[i] = tree.column[node], node
            column = np.uint32(max(link, 0)) >> 1
            value = x[i * subjects.row_step + column * subjects.column_step]
            if subjects.n_levels:
                start = subjects.level_start[column]
                is_level = (subjects.level_start[column + 1] > start) & (value == value)
                rank = tree.level_rank[where(is_level, start + np.int64(value), 0)]
                value = where(is_level, where(rank > 0, np.float64(rank), np.nan), value)
            child = tree.child[node] + ((value > tree.cut[node]) | ((value != value) & link & 1))
            waiting[2 * n_listed], waiting[2 * n_listed + 1], n_listed = i, child, n_listed + (link >= 0)
            prefetch(tree.column, child)
    for i in range(size):
        found[i] = tree.leaf[max(np.int32(found[i]), 0)] | (np.int32(found[i]) >> 31)


@kernel
def add_leaves(
    trees_: Trees,
    plan_: Plan,
    sets_: Sets,
    subjects_: Subjects,
    skip: np.ndarray,
    tally_: Tally,
    totals_: DenseTotals | SparseTotals,
) -> None:
    """Add up each subject's leaves, but for the trees that set their bit in `skip` (trees, subjects / 16)."""
    trees, plan, sets, subjects = pointers(trees_), pointers(plan_), pointers(sets_), pointers(subjects_)
    tally, totals, n_used = pointers(tally_), pointers(totals_), len(plan_.columns)
    for first in range(0, len(totals_.sums), BLOCK):
        size, skipped = min(len(totals_.sums) - first, BLOCK), advance(tally.skipped, first)
        make_sets(plan, n_used, sets, subjects, first, size)
        for number in range(len(skip)):
            tree, found = select_tree(trees, subjects, number), advance(tally.found, number % GROUP * STRIDE)
            for row in range((size + LANES - 1) >> 4):
                left_out = (integers(skip[number, (first >> 4) + row]) >> load(tally.lanes, 0)) & 1
                store(skipped, row, load(skipped, row) + left_out)
                store(found, row, integers(0) - left_out)
            if plan.most_leaves:
                order_categories(plan, n_used if subjects.n_levels else 0, sets, subjects, tree)
                find_leaves(plan, sets, number, size, subjects.plain, found)
            else:
                _traverse(tree, subjects, first, size, tally.waiting, found)
            if number % GROUP == GROUP - 1 or number == len(skip) - 1:
                class_of(totals).add(totals, tally, number % GROUP + 1, first, size)
