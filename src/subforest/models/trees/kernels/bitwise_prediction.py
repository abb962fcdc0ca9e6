"""Finds the leaves of 512 subjects at once, with one bit for each.

A *set* of subjects is one vector of 512 bits. The trees share their cuts, so the set that lies above each cut
is made once, for all of them. Number a tree's leaves from left to right, and let from_leaf[k] be the set that
ends in leaf k or later. A split whose leaves run from `low` to just before `high`, and whose right child's
start at `middle`, then takes two operations, however many subjects reach it:

    from_leaf[middle] = from_leaf[high] | (from_leaf[low] & above the cut)

A subject's leaf is the number of these sets that hold it. docs/kernels.md works through an example.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.bitwise_trees import ABOVE, ALSO, FIELDS, HIGH, LOW, MIDDLE, Plan
from subforest.models.trees.kernels.layout import scratch
from subforest.models.trees.kernels.vectors import LANES, advance, integers, load, store, where

BLOCK = 32 * LANES  # subject i is bit i // LANES of lane i % LANES


class Sets(NamedTuple):
    above: Any  # the sets of the plan's cuts
    slot: Any  # (cuts,) uint32: each one's place there. Cuts with no subject between them share a set
    at_level: Any  # for each category, those at each level, and then those at none
    from_leaf: Any
    digits: Any  # the sets whose leaf has a 1 in each binary digit, highest first
    passed: Any  # (BLOCK,): the last cut that each subject is above, in the column at hand
    values: Any  # (BLOCK,) float64: their values in it

    @classmethod
    def allocate(cls, plan: Plan, n_levels: int) -> "Sets":
        n_above = min(len(plan.cuts), (BLOCK + 2) * len(plan.columns) + n_levels) + len(plan.columns)
        counts = n_above, len(plan.cuts) // LANES + 1, 2 * n_levels, plan.most_leaves + 1, 32, 32
        return cls._make([*vectors(counts), np.empty(BLOCK)])


def vectors(counts: tuple[int, ...]) -> list[np.ndarray]:
    """Arrays of so many vectors of zeros, as uint32."""
    rest, arrays = scratch(LANES * sum(counts), np.uint32), []
    for count in counts:
        arrays.append(rest[: LANES * count])
        rest = rest[LANES * count :]
    return arrays


@step
def _clear(sets: Any, count: int) -> None:
    for row in range(count):
        store(sets, row, integers(0))


@step
def _accumulate(sets: Any, count: int) -> None:
    """From sets that hold each subject once: whoever is above a cut is above the lower ones too."""
    above = integers(0)
    for row in range(count - 1, 0, -1):
        above = above | load(sets, row)
        store(sets, row, above)


@step
def _include(sets: Any, row: int, subject: int) -> None:
    sets[row * LANES + (subject & 15)] |= 1 << (subject >> 4)


@step
def _sets_of_number(sets: Any, cuts: Any, slot: Any, n_cuts: int, size: int, first: int) -> int:
    """Make one column's sets from `sets.values`, and place them from row `first`. Returns the next row."""
    passed, remaining, row = sets.passed, n_cuts - 1, first
    for i in range(size):
        passed[i] = sets.values[i] == sets.values[i]  # cut 0 stands for "no value"
    while remaining > 1:  # a binary search, in which all take one step at a time, so that none waits
        half = remaining >> 1
        for i in range(size):
            passed[i] += half * (sets.values[i] > cuts[passed[i] + half])
        remaining -= half
    for cut in range(n_cuts):
        slot[cut] = cut == 0
    for i in range(size):
        slot[passed[i]] = 1
    for cut in range(n_cuts):
        slot[cut], row = row, row + slot[cut]
    _clear(advance(sets.above, first * LANES), row + 1 - first)  # the last is for cuts that nobody is above
    for i in range(size):
        _include(sets.above, slot[passed[i]], i)
    _accumulate(advance(sets.above, first * LANES), row + 1 - first)
    return row + 1


@step
def make_sets(plan: Any, n_used: int, sets: Any, subjects: Any, first: int, size: int) -> None:
    """The sets of `size` subjects from row `first`, which all trees share."""
    at_level, values, row = sets.at_level, sets.values, 0
    for used in range(n_used):
        column, start, n_cuts = plan.columns[used], plan.start[used], plan.start[used + 1] - plan.start[used]
        n_levels = subjects.level_start[column + 1] - subjects.level_start[column]
        for i in range(size):
            values[i] = subjects.x[(first + i) * subjects.row_step + column * subjects.column_step]
        if n_levels == 0:
            row = _sets_of_number(
                sets, advance(plan.cuts, start), advance(sets.slot, start), n_cuts, size, row
            )
            continue
        _clear(at_level, n_levels + 1)
        for i in range(size):
            _include(at_level, where(values[i] == values[i], np.int64(values[i]), n_levels), i)
        for cut in range(n_cuts):  # `order_categories` fills these rows
            sets.slot[start + cut] = row + cut
        at_level, row = advance(at_level, (n_levels + 1) * LANES), row + n_cuts


@step
def order_categories(plan: Any, n_used: int, sets: Any, subjects: Any, tree: Any) -> None:
    """Remake the categories' sets for this tree. A level of rank 0 counts as missing."""
    at_level = sets.at_level
    for used in range(n_used):
        start = subjects.level_start[plan.columns[used]]
        n_levels = subjects.level_start[plan.columns[used] + 1] - start
        if n_levels:
            own = advance(sets.above, sets.slot[plan.start[used]] * LANES)
            _clear(own, n_levels + 2)
            store(own, 0, load(at_level, n_levels))
            for level in range(n_levels):
                rank = min(np.int64(tree.level_rank[start + level]), n_levels)
                store(own, rank, load(own, rank) | load(at_level, level))
            _accumulate(own, n_levels + 2)
            at_level = advance(at_level, (n_levels + 1) * LANES)


@step
def find_leaves(plan: Any, sets: Any, number: int, size: int, plain: bool, leaves: Any) -> None:
    """Write each subject's leaf in tree `number` to `leaves`, wherever that holds 0 and not -1.

    If `plain`, no value counts as missing.
    """
    first, n_leaves = plan.first_leaf[number], plan.split_start[number + 1] - plan.split_start[number] + 1
    from_leaf = advance(sets.from_leaf, -first * LANES)
    store(sets.from_leaf, 0, integers(0xFFFFFFFF))
    store(sets.from_leaf, n_leaves, integers(0))
    for index in range(plan.split_start[number], plan.split_start[number + 1]):
        split = advance(plan.splits, index * FIELDS)
        right = load(sets.above, sets.slot[split[ABOVE]])
        if not plain:
            right = right | load(sets.above, sets.slot[split[ALSO]])
        store(from_leaf, split[MIDDLE], load(from_leaf, split[HIGH]) | (load(from_leaf, split[LOW]) & right))

    # The leaf's digit for 4, say, is 1 for a subject in an odd number of from_leaf[4], from_leaf[8], ...
    n_digits, odd = 0, integers(0)
    while 1 << n_digits < n_leaves:
        n_digits += 1
    for digit in range(n_digits):
        row = value = 1 << (n_digits - 1 - digit)
        while row < n_leaves:
            odd, row = odd ^ load(sets.from_leaf, row), row + 2 * value
        store(sets.digits, digit, odd)
    for bit in range((size + LANES - 1) >> 4):
        leaf = integers(0)
        for digit in range(n_digits):
            leaf = leaf + leaf + ((load(sets.digits, digit) >> bit) & 1)
        store(leaves, bit, (leaf + first) | load(leaves, bit))
