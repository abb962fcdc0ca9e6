"""The fall in each tree's out-of-bag Harrell's C when one covariate is permuted.

Harrell's C counts pairs of subjects. A permutation sends only a few subjects to another leaf, and `descent`
finds those. Only their pairs can change, so only those pairs are counted again.

Subjects are permuted and compared within random blocks. One block holds everyone up to BLOCK out-of-bag
subjects; beyond that, blocks keep the cost linear.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.descent import BLOCK, SEAT, Descent, descend
from subforest.models.trees.kernels.layout import Rules, Subjects, Trees, scratch, select_tree
from subforest.models.trees.kernels.sampling import (
    Sampler,
    draw_sample,
    draw_slot,
    prepare_root_draws,
    random_below,
)
from subforest.models.trees.kernels.vectors import (
    LANES,
    count,
    integers,
    load,
    maximum,
    minimum,
    pointers,
    store,
    total,
    where,
)


class Block(NamedTuple):
    out_of_bag: Any  # where each one's values start in x, shuffled
    outcome: Any  # 2 x slot + 1 for an event, + 2 otherwise
    # Each seat of the block, events first.
    leaves_at: Any  # the outcome, then zeros
    fails_at: Any  # the outcome of an event; otherwise, and after the last subject, above all
    marker: Any  # under the permutation that is being scored
    # Each column.
    latest: Any  # the last variant that borrows it, or -1
    change: Any  # twice the concordant pairs gained
    # Each variant.
    earlier: Any  # the variant before it that borrows the same column, or -1

    @classmethod
    def allocate(cls, n_rows: int, n_columns: int, n_variants: int) -> "Block":
        return cls(
            out_of_bag=scratch(n_rows, np.int64),
            outcome=scratch(n_rows, np.uint32),
            leaves_at=scratch(BLOCK, np.uint32),
            fails_at=scratch(BLOCK, np.uint32),
            marker=scratch(BLOCK, np.uint32),
            latest=scratch(n_columns, np.int32),
            change=scratch(n_columns, np.int64),
            earlier=scratch(n_variants, np.int32),
        )


@step
def _shuffle_out_of_bag(
    block: Any, sampler: Any, observed: Any, n_rows: int, n_slots: int, stride: int
) -> int:
    """List those out of bag in random order, with competing events imputed. Returns their number."""
    n_out = 0
    for row in range(n_rows):
        block.out_of_bag[n_out] = row
        n_out += sampler.copies[row] == 0
    for i in range(n_out):
        j = i + random_below(sampler.state, n_out - i)
        row, block.out_of_bag[j] = block.out_of_bag[j], block.out_of_bag[i]
        slot, status = observed[row] >> 2, observed[row] & 3
        if status == 2:
            slot = draw_slot(sampler, n_slots, slot, False)
        block.out_of_bag[i], block.outcome[i] = row * stride, 2 * slot + 2 - (status & 1)
    return n_out


@step
def _seat(block: Any, rows: Any, start: int, size: int) -> tuple[int, int]:
    """Fill the block. Returns its numbers of events and of comparable pairs."""
    n_events, last = 0, size - 1
    for i in range(start, start + size):
        event = block.outcome[i] & 1
        seat = where(event > 0, n_events, last)
        rows[seat], block.leaves_at[seat] = block.out_of_bag[i], block.outcome[i]
        block.fails_at[seat] = where(event > 0, block.outcome[i], 0xFFFF)
        rows[BLOCK + i - start] = rows[BLOCK + i - start + size] = block.out_of_bag[i]
        n_events, last = n_events + event, last - 1 + event
    for seat in range(size, size + LANES):
        block.leaves_at[seat], block.fails_at[seat] = 0, 0xFFFF
    n_pairs = 0
    for i in range(n_events):
        for row in range((size + LANES - 1) >> 4):
            n_pairs += count(load(block.leaves_at, row) > block.fails_at[i])
    return n_events, n_pairs


@step
def _add_passed(steps: Any, others: Any, among: Any, old: Any, new: Any) -> Any:
    """Add sign(new - other) - sign(old - other) for each of the others: twice what their pair gains.

    Markers are integers, and one that is held between m - 1 and m + 1 comes to m + sign(it - m).
    """
    passed = minimum(maximum(others, old - 1), old + 1) - minimum(maximum(others, new - 1), new + 1)
    return steps + where(among, passed + (new - old), integers(0))


@step
def _move(block: Any, size: int, n_events: int, i: int, marker: int, steps: Any) -> Any:
    """Give subject i a new marker, and add twice the concordant pairs gained to the lanes of `steps`."""
    old, new = integers(block.marker[i]), integers(marker)
    for row in range((n_events + LANES - 1) >> 4):
        earlier = load(block.fails_at, row) < block.leaves_at[i]
        steps = _add_passed(steps, load(block.marker, row), earlier, new, old)
    if i < n_events:
        for row in range((size + LANES - 1) >> 4):
            later = load(block.leaves_at, row) > block.fails_at[i]
            steps = _add_passed(steps, load(block.marker, row), later, old, new)
    block.marker[i] = marker
    return steps


@step
def _score(block: Any, descent: Any, size: int, n_events: int, n_variants: int, n_columns: int) -> None:
    """For each column, move its variants' subjects to their new markers one by one, and then back."""
    for row in range((size + LANES - 1) >> 4):
        store(block.marker, row, load(descent.marker, row))
    for i in range(n_variants):
        column, seat = descent.variants[i] // BLOCK, descent.variants[i] & SEAT
        block.earlier[i] = block.latest[column]
        block.latest[column] = where(descent.variant_marker[i] == descent.marker[seat], block.earlier[i], i)
    for column in range(n_columns):
        i, steps = block.latest[column], integers(0)
        while i >= 0:
            seat = descent.variants[i] & SEAT
            steps = _move(block, size, n_events, seat, descent.variant_marker[i], steps)
            i = block.earlier[i]
        block.change[column] += total(steps)
        for row in range((size + LANES - 1) >> 4 if block.latest[column] >= 0 else 0):
            store(block.marker, row, load(descent.marker, row))


@kernel
def permute_trees(
    trees_: Trees,
    subjects_: Subjects,
    observed: np.ndarray,
    n_slots: int,
    life_table: bool,
    rules: Rules,
    seeds: np.ndarray,
    first: int,
    block_: Block,
    sampler_: Sampler,
    descent_: Descent,
    out: np.ndarray,
) -> None:
    """Fill out (trees, columns) for the trees from `first` on; NaN for one with no comparable pair."""
    trees, subjects, block = pointers(trees_), pointers(subjects_), pointers(block_)
    sampler, descent = pointers(sampler_), pointers(descent_)
    n_rows, n_columns = len(observed), subjects.n_columns
    imputes = 0
    for row in range(n_rows):
        imputes |= observed[row] & 2
    for number in range(len(out)):
        tree = select_tree(trees, subjects, first + number)
        draw_sample(sampler, rules, n_rows, seeds[first + number])
        sampler.state[0] = ~sampler.state[0]  # a stream apart from the one that grew the tree
        if imputes:
            prepare_root_draws(sampler, observed, n_rows, n_slots, life_table, False)
        n_out = _shuffle_out_of_bag(block, sampler, observed, n_rows, n_slots, subjects.row_step)
        for column in range(n_columns):
            block.change[column] = 0
        all_pairs, n_blocks = 0, (n_out + BLOCK - 1) // BLOCK
        for part in range(n_blocks):
            start = part * n_out // n_blocks
            size = (part + 1) * n_out // n_blocks - start
            n_events, n_pairs = _seat(block, descent.rows, start, size)
            all_pairs += n_pairs
            if n_pairs == 0 or tree.column[0] < 0:
                continue
            for column in range(n_columns):
                descent.shift[column], block.latest[column] = random_below(sampler.state, size), -1
            _score(block, descent, size, n_events, descend(descent, size, subjects, tree), n_columns)
        for column in range(n_columns):
            out[number, column] = -block.change[column] / (2.0 * all_pairs)
