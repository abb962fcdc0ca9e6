"""Prediction: sifts a block of subjects through each tree, and adds up the leaves that they reach.

A node deals its whole list of subjects to its children, so its cut is read once, and no step waits.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.layout import Subjects, Trees, select_tree
from subforest.models.forest.kernels.leaves import Leaves
from subforest.models.forest.kernels.vectors import advance, class_of, pointers


class Sieve(NamedTuple):
    sums: Any  # (subjects, width), of the leaves' type
    n_trees: Any  # (subjects,) int32: how many have added to them
    lists: Any  # (2, subjects) int32: a node's subjects are a stretch of one, and its children's of the other
    stack: Any  # the node, start and stop of each waiting stretch

    @classmethod
    def allocate(cls, size: int, leaves: Leaves) -> "Sieve":
        sums = np.zeros((size, leaves.width), leaves[-1].dtype)
        return cls(sums, *(np.zeros(length, np.int32) for length in (size, 2 * size + 1, 3 * size + 6)))


@step
def _deal(subjects: Any, tree: Any, node: int, listed: Any, dealt: Any, size: int) -> int:
    """Put those who go left first in `dealt`. Returns their number."""
    column, missing_right, cut = tree.column[node] >> 1, tree.column[node] & 1, tree.cut[node]
    x, stride = advance(subjects.x, column), subjects.n_columns
    ranks = advance(tree.level_rank, subjects.level_start[column])
    categorical = subjects.level_start[column + 1] > subjects.level_start[column]
    n_left, last = 0, size - 1
    for i in range(size):
        subject = listed[i]
        value = x[subject * stride]
        if categorical and value == value:
            value = ranks[np.int64(value)] if ranks[np.int64(value)] else np.nan
        right = np.int64(not value <= cut) if missing_right else np.int64(value > cut)
        dealt[n_left] = dealt[last] = subject
        n_left, last = n_left + 1 - right, last - right  # type: ignore[assignment]
    return n_left


@kernel
def pool_leaves(trees_: Trees, leaves_: Leaves, subjects_: Subjects, skip: np.ndarray, sieve_: Sieve) -> None:
    """Add each subject's leaves to the sieve, unless their bit is set in `skip` (trees, subjects / 8)."""
    trees, leaves, subjects, sieve = (
        pointers(trees_),
        pointers(leaves_),
        pointers(subjects_),
        pointers(sieve_),
    )
    n_subjects, stack = len(sieve_.n_trees), sieve.stack
    for number in range(len(skip)):
        tree, n_listed, bits = select_tree(trees, subjects, number), 0, skip[number]
        for i in range(n_subjects):
            used = 1 - ((bits[i >> 3] >> (i & 7)) & 1)
            sieve.lists[n_listed], n_listed = i, n_listed + used
            sieve.n_trees[i] += used
        stack[0], stack[1], stack[2], height = 0, 0, n_listed, 3 if n_listed else 0
        while height:
            height -= 3
            node, start, stop = stack[height], stack[height + 1], stack[height + 2]
            if tree.column[node] < 0:
                leaf = tree.leaf[node]
                for i in range(start, stop):
                    class_of(leaves).add(leaves, leaf, advance(sieve.sums, sieve.lists[i] * leaves.width))
                continue
            size, first = stop - start, start + n_subjects if start < n_subjects else start - n_subjects
            n_left = _deal(
                subjects, tree, node, advance(sieve.lists, start), advance(sieve.lists, first), size
            )
            stack[height], stack[height + 1], stack[height + 2] = (
                tree.child[node] + 1,
                first + n_left,
                first + size,
            )
            height += 3 * (n_left < size)
            stack[height], stack[height + 1], stack[height + 2] = tree.child[node], first, first + n_left
            height += 3 * (n_left > 0)
