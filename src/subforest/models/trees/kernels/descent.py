"""For importance: finds the leaf of each subject, and the leaf that they reach with one covariate swapped.

To permute a covariate, each subject takes its value from another, the *donor*. That matters only at a split
on that covariate where the two would part ways. There a *variant* is made: a copy of the subject who goes the
donor's way at every split on that covariate, and their own way at all others.

Each node hands a list to its children: first its subjects, then its variants. A subject is listed by their
seat in the block, and a variant as BLOCK x column + seat.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import push, scratch
from subforest.models.trees.kernels.vectors import advance, where

BLOCK = 512  # subjects, at most
SEAT = BLOCK - 1  # a mask


class Descent(NamedTuple):
    # What is given.
    of_leaf: Any  # each leaf's marker, which is its risk score
    rows: Any  # where values start in x: by seat, and from BLOCK on the donors', twice over
    shift: Any  # by column: the donor of the subject in seat i is number i + shift
    # What is found.
    marker: Any  # by seat; see `_marker`
    variants: Any
    variant_marker: Any
    # Room to work in.
    room: int
    lists: Any  # the lists of waiting right children, end to end; from `room` on, that of a left child
    stack: Any  # for each waiting list: its node, start, first variant and stop
    parting: Any  # 2 x seat + (the donor goes right)
    started: Any  # by variant: whether it has been made; all zero between uses

    @classmethod
    def allocate(cls, markers: np.ndarray, n_rows: int, n_columns: int, depth: int) -> "Descent":
        room = min(BLOCK, n_rows) * (1 + min(n_columns, depth)) + 1
        return cls(
            of_leaf=markers,
            rows=scratch(3 * BLOCK, np.int64),
            shift=scratch(n_columns, np.int32),
            marker=scratch(BLOCK, np.uint32),
            variants=scratch(room, np.int32),
            variant_marker=scratch(room, np.uint32),
            room=room,
            lists=scratch(2 * room, np.int32),
            stack=scratch(4 * depth, np.int64),
            parting=scratch(BLOCK, np.int32),
            started=scratch(n_columns * BLOCK, np.uint8),
        )


@step
def _marker(descent: Any, leaf: int) -> Any:
    """A positive integer in the order of the leaves' markers: floats from 0 up sort as their bits do."""
    return np.float32(descent.of_leaf[leaf]).view(np.int32) + 1


@step
def _split(subjects: Any, tree: Any, node: int) -> tuple[Any, ...]:
    """What `_goes_right` needs, read once for the whole list."""
    column = tree.column[node] >> 1
    first, last = subjects.level_start[column], subjects.level_start[column + 1]
    missing_right = tree.column[node] & 1
    return (
        advance(subjects.x, column * subjects.column_step),
        tree.cut[node],
        missing_right,
        last > first,
        advance(tree.level_rank, first),
    )


@step
def _goes_right(split: Any, row: int, plain: bool) -> int:
    x, cut, missing_right, categorical, ranks = split
    value = x[row]
    if plain:
        return np.int64(value > cut)  # type: ignore[return-value]
    if categorical and value == value:
        value = ranks[np.int64(value)] if ranks[np.int64(value)] else np.nan
    return (value > cut) | ((value != value) & missing_right)


@step
def _deal(
    descent: Any, split: Any, column: int, frame: Any, right: int, plain: bool
) -> tuple[int, int, int, int]:
    """Deal a list to the places `room` and `right`. Returns where the subjects end, and then the variants.

    To need no branch, each entry is written to both children's lists, and only one of the lists moves on.
    """
    lists, rows, left, n_parting = descent.lists, descent.rows, descent.room, 0
    donors, (start, middle, stop) = BLOCK + descent.shift[column], frame
    for position in range(start, middle):
        seat = lists[position]
        own, donor = _goes_right(split, rows[seat], plain), _goes_right(split, rows[donors + seat], plain)
        lists[left] = lists[right] = seat
        descent.parting[n_parting] = 2 * seat + donor
        left, right, n_parting = left + 1 - own, right + own, n_parting + (own ^ donor)
    left_middle, right_middle = left, right
    for position in range(middle, stop):
        variant = lists[position]
        borrows = (variant ^ (BLOCK * column)) < BLOCK
        goes_right = _goes_right(split, rows[(variant & SEAT) + where(borrows, donors, 0)], plain)
        lists[left] = lists[right] = variant
        left, right = left + 1 - goes_right, right + goes_right
    for i in range(n_parting):
        variant, goes_right = BLOCK * column + (descent.parting[i] >> 1), descent.parting[i] & 1
        new = 1 - descent.started[variant]
        lists[left] = lists[right] = variant
        descent.started[variant] = 1
        left, right = left + (new & ~goes_right), right + (new & goes_right)
    return left_middle, right_middle, left, right


@step
def descend(descent: Any, size: int, subjects: Any, tree: Any) -> int:
    """Fill `marker` for a block of this size, and list its variants with theirs. Returns their number."""
    lists, stack = descent.lists, descent.stack
    for seat in range(size):
        lists[seat] = seat
    height, free, n_variants = push(stack, 0, 0, 0, size, size), 0, 0
    while height:
        height -= 4
        node, start, middle, stop = stack[height], stack[height + 1], stack[height + 2], stack[height + 3]
        column, free = tree.column[node] >> 1, min(free, start)
        if column < 0:
            marker = _marker(descent, tree.leaf[node])
            for position in range(start, middle):
                descent.marker[lists[position]] = marker
            for position in range(middle, stop):
                descent.variants[n_variants], descent.variant_marker[n_variants] = lists[position], marker
                n_variants += 1
            continue
        split, frame = _split(subjects, tree, node), (start, middle, stop)
        if subjects.plain:  # a constant argument compiles to loops of their own
            left_middle, right_middle, left, right = _deal(descent, split, column, frame, free, True)
        else:
            left_middle, right_middle, left, right = _deal(descent, split, column, frame, free, False)
        child = tree.child[node]
        height = where(right > free, push(stack, height, child + 1, free, right_middle, right), height)
        height = where(
            left > descent.room, push(stack, height, child, descent.room, left_middle, left), height
        )
        free = right
    for i in range(n_variants):
        descent.started[descent.variants[i]] = 0
    return n_variants
