"""Sorts a node by eight covariates at once, with a bitonic network (Batcher 1968), free of data branches.

A row of keys holds two subjects, one in each half, and a lane of each half belongs to one covariate.
The result is *folded*: from the last row to the first, the lower half runs up from the smallest key and the
upper half runs down from the largest, until they meet in the middle of the node.
"""

from typing import Any

from subforest.core.compilation import step
from subforest.models.forest.kernels.vectors import (
    LANES,
    advance,
    integers,
    load,
    lower_half,
    maximum,
    minimum,
    network,
    store,
    swap_halves,
    where,
)

BLOCK = 16  # rows that are sorted within registers
TOP = 0xFFFFFFFF


def _odd_even_pairs(size: int) -> list[tuple[int, int]]:
    """Batcher's odd-even mergesort of any sequence."""
    powers = [1 << bit for bit in range(size.bit_length() - 1)]
    return [
        (i, i + gap)
        for run in powers
        for gap in reversed(powers[: run.bit_length()])
        for start in range(gap % run, size - gap, 2 * gap)
        for i in range(start, min(start + gap, size - gap))
        if i // (2 * run) == (i + gap) // (2 * run)
    ]


def _bitonic_pairs(size: int) -> list[tuple[int, int]]:
    """Sorts a sequence that changes direction once."""
    gaps = [size >> bit for bit in range(1, size.bit_length())]
    return [(i, i + gap) for gap in gaps for i in range(size) if not i & gap]


_sort_small, _sort_block = (network(_odd_even_pairs(size)) for size in (BLOCK // 2, BLOCK))
_merge_small, _merge_block = (network(_bitonic_pairs(size)) for size in (BLOCK // 2, BLOCK))


@step
def _order(keys: Any, low: int, high: int) -> None:
    a, b = load(keys, low), load(keys, high)
    store(keys, low, minimum(a, b))
    store(keys, high, maximum(a, b))


@step
def _merge(keys: Any, n_rows: int, gap: int) -> None:
    """Sort every bitonic run of 2 x gap rows. Rows past the end count as infinite."""
    while gap >= BLOCK:
        start = 0
        while start + gap < n_rows:
            for low in range(start, min(start + gap, n_rows - gap)):
                _order(keys, low, low + gap)
            start += 2 * gap
        gap >>= 1
    for block in range((n_rows + BLOCK - 1) >> 4):
        _merge_block(advance(keys, block * BLOCK * LANES))


@step
def _fold(keys: Any, n_rows: int) -> None:
    """Deal the smaller keys of two sorted halves to the lower lanes, inverted; the larger to the upper."""
    for i in range((n_rows + 1) >> 1):
        j = n_rows - 1 - i
        a, b = load(keys, i), swap_halves(load(keys, j))
        smaller, larger = minimum(a, b) ^ TOP, maximum(a, b)
        store(keys, i, where(lower_half(), smaller, larger))
        store(keys, j, swap_halves(where(lower_half(), larger, smaller)))


@step
def sort_folded(keys: Any, n_rows: int) -> None:
    """Sort in place; `unfolded` reads the result. Up to BLOCK rows past the end are overwritten."""
    for row in range(BLOCK):
        store(keys, n_rows + row, integers(TOP))
    if n_rows <= BLOCK // 2:
        _sort_small(keys)
        _fold(keys, n_rows)
        _merge_small(keys)
        return
    for block in range((n_rows + BLOCK - 1) >> 4):
        _sort_block(advance(keys, block * BLOCK * LANES))
    run = BLOCK
    while run < n_rows:
        middle = run
        while middle < n_rows:
            for i in range(min(run, n_rows - middle)):
                _order(keys, middle - 1 - i, middle + i)
            middle += 2 * run
        _merge(keys, n_rows, run >> 1)
        run <<= 1
    _fold(keys, n_rows)
    _merge(keys, n_rows, run >> 1)


@step
def unfolded(keys: Any, n_rows: int, position: int) -> Any:
    """The keys at this position from the bottom (lower half) and from the top (upper half) of the node."""
    return load(keys, n_rows - 1 - position) ^ where(lower_half(), integers(TOP), integers(0))
