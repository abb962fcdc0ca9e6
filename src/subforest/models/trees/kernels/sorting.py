"""Sorts a node by eight covariates at once.

An ordinary sort decides what to compare next from what it has seen, so it cannot sort several lists in step.
A *network* (Batcher 1968) is a fixed list of pairs of places, each of which is put in order with a minimum
and a maximum. It sorts any numbers, and so every lane of the keys at once. Blocks of rows are sorted first,
and then merged two by two. A sequence is *bitonic* if it changes direction at most once.

A row of keys holds two subjects, one in each half, and each half has a lane for each covariate. The halves
are sorted apart and then *folded* together. The keys 1 to 6 of one covariate come out as these three rows:

    lower half    1  2  3      up from the smallest
    upper half    6  5  4      down from the largest
"""

from typing import Any

from subforest.core.compilation import step
from subforest.models.trees.kernels.vectors import (
    LANES,
    advance,
    integers,
    load,
    lower_half,
    maximum,
    minimum,
    network,
    never_inline,
    store,
    swap_halves,
    where,
)

BLOCK = 16  # rows that are sorted within registers
TOP = 0xFFFFFFFF


def _merging_pairs(rows: range) -> list[tuple[int, int]]:
    """Batcher's odd-even merge of two sorted halves."""
    if len(rows) == 2:
        return [(rows[0], rows[1])]
    neighbours = zip(rows[1:-1:2], rows[2::2], strict=True)
    return [*_merging_pairs(rows[::2]), *_merging_pairs(rows[1::2]), *neighbours]


def _sorting_pairs(rows: range) -> list[tuple[int, int]]:
    """Sorts any sequence."""
    half = len(rows) // 2
    return [*_sorting_pairs(rows[:half]), *_sorting_pairs(rows[half:]), *_merging_pairs(rows)] if half else []


def _bitonic_pairs(rows: range) -> list[tuple[int, int]]:
    """Sorts a sequence that changes direction once."""
    low, high = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [*zip(low, high, strict=True), *_bitonic_pairs(low), *_bitonic_pairs(high)] if low else []


_sort_small, _sort_block = (network(_sorting_pairs(range(size))) for size in (BLOCK // 2, BLOCK))
_merge_small, _merge_block = (network(_bitonic_pairs(range(size))) for size in (BLOCK // 2, BLOCK))


@step
def _in_order(a: Any, b: Any) -> tuple[Any, Any]:
    return minimum(a, b), maximum(a, b)


@step
def _two_stages(keys: Any, n_rows: int, gap: int, mirrored: bool) -> None:
    """In each run of 2 x gap rows, order those `gap` apart (or mirror images), then those half as far."""
    half, start = gap >> 1, 0
    while start + half < n_rows:
        for i in range(start, min(start + half, n_rows - half)):
            j = where(mirrored, 2 * start + gap + half - 1 - i, i + gap)
            near, far = load(keys, j), load(keys, j + half)
            a, c = _in_order(load(keys, i), far if mirrored else near)
            b, d = _in_order(load(keys, i + half), near if mirrored else far)
            store(keys, i, minimum(a, b))
            store(keys, i + half, maximum(a, b))
            store(keys, j, minimum(c, d))
            store(keys, j + half, maximum(c, d))
        start += 2 * gap


@step
def _merge(keys: Any, n_rows: int, gap: int, mirrored: bool) -> None:
    """Sort every run of 2 x gap rows: a bitonic one or, if `mirrored`, one that has two sorted halves."""
    if mirrored:
        _two_stages(keys, n_rows, gap, True)
        gap >>= 2
    while gap >= BLOCK:
        _two_stages(keys, n_rows, gap, False)
        gap >>= 2
    if 2 * gap == BLOCK:
        for block in range((n_rows + BLOCK - 1) >> 4):
            _merge_block(advance(keys, block * BLOCK * LANES))
    else:
        for block in range((n_rows + BLOCK // 2 - 1) >> 3):
            _merge_small(advance(keys, block * BLOCK // 2 * LANES))


@step
def _fold(keys: Any, n_rows: int) -> None:
    """Deal the smaller keys of two sorted halves to the lower lanes, and the larger to the upper.

    The smaller ones are inverted, so that one more merge sorts both halves from the node's middle outwards.
    """
    for i in range((n_rows + 1) >> 1):
        j = n_rows - 1 - i
        a, b = load(keys, i), swap_halves(load(keys, j))
        smaller, larger = minimum(a, b) ^ TOP, maximum(a, b)
        store(keys, i, where(lower_half(), smaller, larger))
        store(keys, j, swap_halves(where(lower_half(), larger, smaller)))


@step
def sort_folded(keys: Any, n_rows: int) -> None:
    """Sort in place, for `unfolded` to read. Rows up to the next power of 2 are overwritten."""
    never_inline()
    padded = BLOCK // 2
    while padded < n_rows:
        padded <<= 1
    for row in range(n_rows, padded):
        store(keys, row, integers(TOP))
    run = min(padded, BLOCK)
    if run < BLOCK:
        _sort_small(keys)
    else:
        for block in range((n_rows + BLOCK - 1) >> 4):
            _sort_block(advance(keys, block * BLOCK * LANES))
    folded = False
    while not folded:
        folded = run == padded
        if folded:
            _fold(keys, n_rows)
        _merge(keys, n_rows, where(folded, run >> 1, run), not folded)
        run <<= 1


@step
def unfolded(keys: Any, n_rows: int, position: int) -> Any:
    """The keys at this position from the bottom (lower half) and from the top (upper half) of the node."""
    return load(keys, n_rows - 1 - position) ^ where(lower_half(), integers(TOP), integers(0))
