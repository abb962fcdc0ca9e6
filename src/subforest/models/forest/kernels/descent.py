"""For importance: sends subjects down a tree from any node, with one covariate borrowed from a donor."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.layout import scratch
from subforest.models.forest.kernels.vectors import prefetch, where

NODE = 0xFFFFFFFF


class Walkers(NamedTuple):
    """Subjects on their way down, each with one covariate borrowed from a donor."""

    subject: Any  # int32
    node: Any  # int32
    row: Any  # int64: where the subject's values start in x
    borrowed: Any  # int32: a column
    donor: Any  # int64
    active: Any  # int64: walker << 32 | node

    @classmethod
    def allocate(cls, size: int) -> "Walkers":
        return cls(
            *(scratch(size, dtype) for dtype in (np.int32, np.int32, np.int64, np.int32, np.int64, np.int64))
        )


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
def _step_down(walkers: Any, n_active: int, subjects: Any, tree: Any, plain: bool) -> int:
    remaining = 0
    for i in range(n_active):
        walker, node = walkers.active[i] >> 32, walkers.active[i] & NODE
        borrows = tree.column[node] >> 1 == walkers.borrowed[walker]
        row = where(borrows, walkers.donor[walker], walkers.row[walker])
        node = tree.child[node] + goes_right(subjects, tree, node, row, plain)
        walkers.node[walker], walkers.active[remaining] = node, (walker << 32) + node
        remaining += tree.column[node] >= 0
        prefetch(tree.cut, node)
        prefetch(tree.child, node)
    return remaining


@step
def walk(walkers: Any, n_walkers: int, subjects: Any, tree: Any) -> None:
    """Move every walker to its leaf. All take one step at a time, so that their memory reads overlap."""
    n_active = 0
    for walker in range(n_walkers):
        walkers.active[n_active] = (walker << 32) + walkers.node[walker]
        n_active += tree.column[walkers.node[walker]] >= 0
    while n_active:
        if subjects.plain:  # a constant argument compiles to a loop of its own
            n_active = _step_down(walkers, n_active, subjects, tree, True)
        else:
            n_active = _step_down(walkers, n_active, subjects, tree, False)
