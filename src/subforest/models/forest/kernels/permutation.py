"""The fall in each tree's out-of-bag Harrell's C when one covariate is permuted.

Only a subject whose path meets that covariate, and turns the other way there, can change leaf, so only those
descend again and only their pairs are scored again. Subjects are permuted and compared within random blocks:
one block holds everyone up to BLOCK out-of-bag subjects, and beyond that the cost stays linear.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.descent import NODE, Walkers, goes_right, walk
from subforest.models.forest.kernels.layout import Rules, Subjects, Trees, scratch, select_tree
from subforest.models.forest.kernels.sampling import (
    Sampler,
    draw_sample,
    draw_slot,
    prepare_root_draws,
    random_below,
)
from subforest.models.forest.kernels.vectors import (
    LANES,
    count,
    integers,
    load,
    maximum,
    minimum,
    pointers,
    total,
    where,
)

BLOCK = 512


class Block(NamedTuple):
    of_leaf: Any  # each leaf's marker
    out_of_bag: Any  # where each one's values start in x, shuffled
    outcome: Any  # 2 x slot + 1 for an event, + 2 otherwise
    # Each subject of the block, events first.
    row: Any
    leaves_at: Any  # the outcome, then zeros
    fails_at: Any  # the outcome of an event; otherwise, and after the last subject, above all
    marker: Any  # see `_marker`
    node: Any
    active: Any  # subject << 32 | node
    donors: Any  # the block in its shuffled order, twice over
    # Each column.
    shift: Any  # a subject's donor sits this many places on, in the shuffled order
    latest: Any  # the last walker that borrows it, or -1
    turned: Any  # (columns, BLOCK) uint8; all zero between uses
    change: Any  # twice the concordant pairs gained
    # Each walker.
    earlier: Any  # the walker before it that borrows the same column, or -1

    @classmethod
    def allocate(cls, markers: np.ndarray, n_rows: int, n_columns: int, n_walkers: int) -> "Block":
        return cls(
            of_leaf=markers,
            out_of_bag=scratch(n_rows, np.int64),
            outcome=scratch(n_rows, np.uint32),
            row=scratch(BLOCK, np.int64),
            leaves_at=scratch(BLOCK, np.uint32),
            fails_at=scratch(BLOCK, np.uint32),
            marker=scratch(BLOCK, np.uint32),
            node=scratch(BLOCK, np.int32),
            active=scratch(BLOCK, np.int64),
            donors=scratch(2 * BLOCK, np.int64),
            shift=scratch(n_columns, np.int32),
            latest=scratch(n_columns, np.int32),
            turned=scratch(n_columns * BLOCK, np.uint8),
            change=scratch(n_columns, np.int64),
            earlier=scratch(n_walkers, np.int32),
        )


@step
def _marker(markers: Any, tree: Any, node: int) -> Any:
    """A positive integer in the order of the leaves' markers: floats from 0 up sort as their bits do."""
    return np.float32(markers[tree.leaf[node]]).view(np.int32) + 1


@step
def _shuffle_out_of_bag(
    block: Any, sampler: Any, observed: Any, n_rows: int, n_slots: int, stride: int
) -> int:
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
def _seat(block: Any, start: int, size: int) -> tuple[int, int]:
    """Fill the block. Returns its numbers of events and of comparable pairs."""
    n_events, last = 0, size - 1
    for i in range(start, start + size):
        event = block.outcome[i] & 1
        seat = where(event > 0, n_events, last)
        block.row[seat], block.leaves_at[seat] = block.out_of_bag[i], block.outcome[i]
        block.fails_at[seat] = where(event > 0, block.outcome[i], 0xFFFF)
        block.donors[i - start] = block.donors[i - start + size] = block.out_of_bag[i]
        n_events, last = n_events + event, last - 1 + event
    for seat in range(size, size + LANES):
        block.leaves_at[seat], block.fails_at[seat] = 0, 0xFFFF
    n_pairs = 0
    for i in range(n_events):
        for row in range((size + LANES - 1) >> 4):
            n_pairs += count(load(block.leaves_at, row) > block.fails_at[i])
    return n_events, n_pairs


@step
def _step_down(
    block: Any, n_active: int, turns: Any, subjects: Any, tree: Any, plain: bool
) -> tuple[int, int]:
    """Take one step, and list in `turns` those whose donors go the other way. Returns both numbers."""
    remaining, n_turns = 0, 0
    for position in range(n_active):
        place = block.active[position]
        i, node = place >> 32, place & NODE
        right = goes_right(subjects, tree, node, block.row[i], plain)
        donor = block.donors[i + block.shift[tree.column[node] >> 1]]
        turned = right ^ goes_right(subjects, tree, node, donor, plain)
        node = tree.child[node] + right
        turns[n_turns], block.node[i], block.active[remaining] = place, node, (i << 32) + node
        remaining, n_turns = remaining + (tree.column[node] >= 0), n_turns + turned
    return remaining, n_turns


@step
def _descend(block: Any, size: int, walkers: Any, subjects: Any, tree: Any) -> int:
    """Find each subject's leaf, and start a walker where its donor's value first turns the other way."""
    for i in range(size):
        block.active[i] = i << 32
    n_active, n_walkers, turns = size, 0, walkers.active
    while n_active:
        if subjects.plain:
            n_active, n_turns = _step_down(block, n_active, turns, subjects, tree, True)
        else:
            n_active, n_turns = _step_down(block, n_active, turns, subjects, tree, False)
        for turn in range(n_turns):
            i, node = turns[turn] >> 32, turns[turn] & NODE
            column, other = tree.column[node] >> 1, 2 * tree.child[node] + 1 - block.node[i]
            walkers.node[n_walkers], walkers.borrowed[n_walkers], walkers.subject[n_walkers] = (
                other,
                column,
                i,
            )
            n_walkers += 1 - block.turned[column * BLOCK + i]
            block.turned[column * BLOCK + i] = 1
    for i in range(size):
        block.marker[i] = _marker(block.of_leaf, tree, block.node[i])
    for walker in range(n_walkers):
        i, column = walkers.subject[walker], walkers.borrowed[walker]
        walkers.row[walker], walkers.donor[walker] = block.row[i], block.donors[i + block.shift[column]]
        block.turned[column * BLOCK + i] = 0
    return n_walkers


@step
def _add_passed(steps: Any, others: Any, among: Any, old: Any, new: Any) -> Any:
    """Add sign(new - other) - sign(old - other) for each of the others."""
    below, above = others - 1, others + 1
    passed = minimum(maximum(new, below), above) - minimum(maximum(old, below), above)
    return where(among, steps + passed, steps)


@step
def _move(block: Any, size: int, n_events: int, i: int, marker: int) -> int:
    """Give subject i a new marker. Returns twice the concordant pairs gained."""
    old, new, steps = integers(block.marker[i]), integers(marker), integers(0)
    for row in range((n_events + LANES - 1) >> 4):
        earlier = load(block.fails_at, row) < block.leaves_at[i]
        steps = _add_passed(steps, load(block.marker, row), earlier, new, old)
    if i < n_events:
        for row in range((size + LANES - 1) >> 4):
            later = load(block.leaves_at, row) > block.fails_at[i]
            steps = _add_passed(steps, load(block.marker, row), later, old, new)
    block.marker[i] = marker
    return total(steps)


@step
def _score(
    block: Any, size: int, n_events: int, walkers: Any, n_walkers: int, tree: Any, n_columns: int
) -> None:
    n_moved = 0
    for walker in range(n_walkers):
        walkers.active[n_moved] = walker
        n_moved += _marker(block.of_leaf, tree, walkers.node[walker]) != block.marker[walkers.subject[walker]]
    for position in range(n_moved):
        walker = walkers.active[position]
        block.earlier[walker] = block.latest[walkers.borrowed[walker]]
        block.latest[walkers.borrowed[walker]] = walker
    for column in range(n_columns):
        walker = block.latest[column]
        while walker >= 0:
            new = _marker(block.of_leaf, tree, walkers.node[walker])
            block.change[column] += _move(block, size, n_events, walkers.subject[walker], new)
            walker = block.earlier[walker]
        walker = block.latest[column]
        while walker >= 0:
            block.marker[walkers.subject[walker]] = _marker(
                block.of_leaf, tree, block.node[walkers.subject[walker]]
            )
            walker = block.earlier[walker]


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
    walkers_: Walkers,
    out: np.ndarray,
) -> None:
    """Fill out (trees, columns) for the trees from `first` on; NaN for one with no comparable pair."""
    trees, subjects, block = pointers(trees_), pointers(subjects_), pointers(block_)
    sampler, walkers = pointers(sampler_), pointers(walkers_)
    n_rows, n_columns = len(observed), subjects.n_columns
    for number in range(len(out)):
        tree = select_tree(trees, subjects, first + number)
        draw_sample(sampler, rules, n_rows, seeds[first + number])
        sampler.state[0] = ~sampler.state[0]  # a stream apart from the one that grew the tree
        prepare_root_draws(sampler, observed, n_rows, n_slots, life_table, False)
        n_out = _shuffle_out_of_bag(block, sampler, observed, n_rows, n_slots, n_columns)
        for column in range(n_columns):
            block.change[column] = 0
        all_pairs, n_blocks = 0, (n_out + BLOCK - 1) // BLOCK
        for part in range(n_blocks):
            start = part * n_out // n_blocks
            size = (part + 1) * n_out // n_blocks - start
            n_events, n_pairs = _seat(block, start, size)
            all_pairs += n_pairs
            if n_pairs == 0 or tree.column[0] < 0:
                continue
            for column in range(n_columns):
                block.shift[column], block.latest[column] = random_below(sampler.state, size), -1
            n_walkers = _descend(block, size, walkers, subjects, tree)
            walk(walkers, n_walkers, subjects, tree)
            _score(block, size, n_events, walkers, n_walkers, tree, n_columns)
        for column in range(n_columns):
            out[number, column] = -block.change[column] / (2.0 * all_pairs)
