"""Sends subjects down a tree and reads risks from their leaves."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.layout import Trees, scratch, select_tree
from subforest.models.forest.kernels.vectors import advance, pointers, prefetch, where
from subforest.stats.curves import fill_aalen_johansen

NODE = 0xFFFFFFFF
TREES_AHEAD = 6  # between the request for a leaf and its use


class Subjects(NamedTuple):
    n_columns: int
    x: Any  # (rows, columns) float64: NaN if missing; a level's index if categorical
    level_start: Any
    n_levels: int
    plain: bool  # nothing is missing or categorical


class Walkers(NamedTuple):
    """Subjects on their way down, each with at most one covariate borrowed from a donor."""

    node: Any  # int32
    row: Any  # int64: where the subject's values start in x
    borrowed: Any  # int32: a column, or -1
    donor: Any  # int64
    active: Any  # int64: walker << 32 | node

    @classmethod
    def allocate(cls, size: int) -> "Walkers":
        return cls(*(scratch(size, dtype) for dtype in (np.int32, np.int64, np.int32, np.int64, np.int64)))


class Reading(NamedTuple):
    """What to read from the leaves, and room to do it in."""

    pooled: bool
    unit: int  # what one tree counts for: sums in whole numbers are faster than in floats, and exact
    n_causes: int
    n_times: int  # of the grid, up to the last that is asked for
    n_asked: int
    asked: Any  # (asked,) int64: how many grid times each has passed
    leaves: Any  # (subjects, trees, 2) int64: first entry << 16 | entries, or -1; the factor on amounts
    cells: Any  # (times of the whole grid, causes + 1) int64
    curve: Any  # (times + 1, causes) float64


@step
def goes_right(subjects: Any, tree: Any, node: int, row: int, plain: bool) -> int:
    link = tree.column[node]
    value = subjects.x[row + (link >> 1)]
    if plain:
        return np.int64(value > tree.cut[node])  # type: ignore[return-value]
    if subjects.n_levels:
        first = subjects.level_start[link >> 1]
        categorical = (subjects.level_start[(link >> 1) + 1] > first) & (value == value)
        rank = tree.level_rank[where(categorical, first + np.int64(value), 0)]
        value = where(categorical, np.float64(rank), value)
    return (value > tree.cut[node]) | ((value != value) & link & 1)


@step
def _step_down(walkers: Any, n_active: int, subjects: Any, tree: Any, borrowing: bool, plain: bool) -> int:
    remaining = 0
    for i in range(n_active):
        walker, node = walkers.active[i] >> 32, walkers.active[i] & NODE
        row = walkers.row[walker]
        if borrowing:
            row = where(tree.column[node] >> 1 == walkers.borrowed[walker], walkers.donor[walker], row)
        node = tree.child[node] + goes_right(subjects, tree, node, row, plain)
        walkers.node[walker], walkers.active[remaining] = node, (walker << 32) + node
        remaining += tree.column[node] >= 0
        prefetch(tree.cut, node)
        prefetch(tree.child, node)
    return remaining


@step
def walk(walkers: Any, n_walkers: int, subjects: Any, tree: Any, borrowing: bool) -> None:
    """Move every walker to its leaf. All take one step at a time, so that their memory reads overlap."""
    n_active = 0
    for walker in range(n_walkers):
        walkers.active[n_active] = (walker << 32) + walkers.node[walker]
        n_active += tree.column[walkers.node[walker]] >= 0
    while n_active:
        if subjects.plain:  # a constant argument compiles to a loop of its own
            n_active = _step_down(walkers, n_active, subjects, tree, borrowing, True)
        else:
            n_active = _step_down(walkers, n_active, subjects, tree, borrowing, False)


@step
def _read_leaves(reading: Any, trees: Any, leaves: Any, n_trees: int) -> int:
    """Fill the curve of one subject. Returns the number of trees that had it."""
    cells, curve, n_causes, n_used = reading.cells, reading.curve, reading.n_causes, 0
    for cell in range((n_causes + 1) * reading.n_times):
        cells[cell] = 0
    for number in range(n_trees):
        coming = max(leaves[2 * (number + TREES_AHEAD)], 0)
        for line in range(((coming & 0xFFFF) >> 5) + 1):
            prefetch(trees.cell, (coming >> 16) + 32 * line)
            prefetch(trees.amount, (coming >> 16) + 32 * line)
            prefetch(trees.amount, (coming >> 16) + 32 * line + 16)
        leaf, factor = leaves[2 * number], leaves[2 * number + 1]
        if leaf < 0:
            continue
        cell, amount = advance(trees.cell, leaf >> 16), advance(trees.amount, leaf >> 16)
        for entry in range(leaf & 0xFFFF):
            cells[cell[entry]] += factor * amount[entry]
        n_used += 1
    if reading.pooled:
        fill_aalen_johansen(cells, reading.n_times, n_causes, n_used * reading.unit, curve)
    else:
        for t in range(reading.n_times):
            hazard = cells[(n_causes + 1) * t + 1] / (n_used * reading.unit)
            curve[n_causes * (t + 1)] = curve[n_causes * t] + hazard
    return n_used


@kernel
def predict_block(
    trees_: Trees,
    subjects_: Subjects,
    reading_: Reading,
    walkers_: Walkers,
    skip: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out (subjects, asked, causes) with the risks; if the forest is not pooled, with H and zeros.

    `skip` (trees, subjects / 8) has a bit set where a tree is not to be used for a subject.
    """
    trees, subjects = pointers(trees_), pointers(subjects_)
    reading, walkers = pointers(reading_), pointers(walkers_)
    n_subjects, n_trees = len(out), len(skip)
    for number in range(n_trees):
        tree, n_walkers = select_tree(trees, subjects, number), 0
        for i in range(n_subjects):
            walkers.node[n_walkers], walkers.row[n_walkers] = 0, i * subjects.n_columns
            walkers.donor[n_walkers] = 2 * (i * n_trees + number)  # with no donors, where the leaf is noted
            reading.leaves[2 * (i * n_trees + number)] = -1
            n_walkers += 1 - ((skip[number, i >> 3] >> (i & 7)) & 1)
        walk(walkers, n_walkers, subjects, tree, False)
        for walker in range(n_walkers):
            leaf, note = walkers.node[walker], advance(reading.leaves, walkers.donor[walker])
            note[0] = ((trees.entry_start[number] + tree.child[leaf]) << 16) - 1 - tree.column[leaf]
            note[1] = reading.unit / tree.cut[leaf]
    for i in range(n_subjects):
        n_used = _read_leaves(reading, trees, advance(reading.leaves, 2 * i * n_trees), n_trees)
        for j in range(reading.n_asked):
            risks = advance(reading.curve, reading.n_causes * reading.asked[j])
            for cause in range(reading.n_causes):
                out[i, j, cause] = risks[cause] if n_used else np.nan
