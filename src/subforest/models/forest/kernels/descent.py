"""Sends subjects down a tree and adds up their leaves."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.layout import Trees, scratch, select_tree
from subforest.models.forest.kernels.leaves import Leaves
from subforest.models.forest.kernels.vectors import advance, class_of, pointers, prefetch, where

NODE = 0xFFFFFFFF


class Subjects(NamedTuple):
    n_columns: int
    x: Any  # (rows, columns) float64: NaN if missing; a level's index if categorical
    level_start: Any
    n_levels: int
    plain: bool  # nothing is missing or categorical


class Walkers(NamedTuple):
    """Subjects on their way down, each with at most one covariate borrowed from a donor."""

    subject: Any  # int32
    node: Any  # int32
    row: Any  # int64: where the subject's values start in x
    borrowed: Any  # int32: a column, or -1
    donor: Any  # int64
    active: Any  # int64: walker << 32 | node

    @classmethod
    def allocate(cls, size: int) -> "Walkers":
        return cls(
            *(scratch(size, dtype) for dtype in (np.int32, np.int32, np.int64, np.int32, np.int64, np.int64))
        )


class Pooled(NamedTuple):
    sums: Any  # (subjects, width), of the leaves' type
    n_trees: Any  # (subjects,) int32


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
        value = where(categorical, where(rank > 0, np.float64(rank), np.nan), value)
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


@kernel
def pool_leaves(
    trees_: Trees,
    leaves_: Leaves,
    subjects_: Subjects,
    walkers_: Walkers,
    skip: np.ndarray,
    out_: Pooled,
) -> None:
    """Add each subject's leaves to `out_`, but for those whose bit is set in `skip` (trees, subjects / 8)."""
    trees, leaves, subjects = pointers(trees_), pointers(leaves_), pointers(subjects_)
    walkers, out = pointers(walkers_), pointers(out_)
    for number in range(len(skip)):
        tree, n_walkers = select_tree(trees, subjects, number), 0
        for i in range(len(out_.n_trees)):
            walkers.node[n_walkers], walkers.row[n_walkers] = 0, i * subjects.n_columns
            walkers.subject[n_walkers] = i
            n_walkers += 1 - ((skip[number, i >> 3] >> (i & 7)) & 1)
        walk(walkers, n_walkers, subjects, tree, False)
        for walker in range(n_walkers):
            i = walkers.subject[walker]
            class_of(leaves).add(leaves, tree.leaf[walkers.node[walker]], advance(out.sums, i * leaves.width))
            out.n_trees[i] += 1
