"""The tree builder. Methods differ only in the data, the rules and the criterion that they pass to it.

The builder is compiled once for each kind of criterion that is used. A criterion has these steps:

- `plant` fills the root with the members that were drawn, in the order and with the bits that it needs;
- `enter` may change a node's members, and `describe` then sums them up;
- `line_up` sorts the members or puts them in bins, and returns the number of rows that they take;
- bins are scored at once. Sorted rows go to `score` a few at a time, which may pass over any that cannot
  reach the best statistic so far;
- `prepare_residuals` and `residual` give a member's residual and its variance, to order levels by;
- `close_leaf` adds the criterion's own findings.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.categories import Levels, order_levels
from subforest.models.trees.kernels.layout import (
    MEMBERS_AHEAD,
    MISSING_HIGH,
    MISSING_LOW,
    ROW_BIT,
    Findings,
    Node,
    Rules,
    TrainingSet,
    Trees,
    push,
    scratch,
    select_tree,
)
from subforest.models.trees.kernels.leaves import noisy_means, sum_leaf
from subforest.models.trees.kernels.logrank import LogRank
from subforest.models.trees.kernels.residuals import Residuals
from subforest.models.trees.kernels.sampling import Sampler, draw_sample, random_below
from subforest.models.trees.kernels.scan import Scan, best_split
from subforest.models.trees.kernels.vectors import HALF, advance, class_of, never_inline, pointers, prefetch

Criterion = LogRank | Residuals

ENOUGH = 10_000  # a node with twice this many members first tries a sample of about this size
DECISIVE = 40  # a chi-square that noise does not reach


class Work(NamedTuple):
    members: Any  # each node is a stretch
    spare: Any
    stack: Any  # index, start, stop and depth of each waiting node
    columns: Any  # a permutation of the columns
    head_start: Any  # by column; above 0 once the tree has split on it

    @classmethod
    def allocate(cls, n_members: int, n_columns: int) -> "Work":
        return cls(
            members=scratch(n_members, np.int64),
            spare=scratch(n_members, np.int64),
            stack=scratch(4 * n_members, np.int32),
            columns=scratch(n_columns, np.int32),
            head_start=scratch(n_columns, np.float32),
        )


@step
def _plant(criterion: Any, work: Any, sampler: Any, data: Any, rules: Rules, seed: Any) -> int:
    """Draw the tree's sample. Returns the number of members."""
    draw_sample(sampler, rules, data.n_rows, seed)
    n_members = 0
    for row in range(data.n_rows):
        work.spare[n_members] = (row << ROW_BIT) | sampler.copies[row]
        n_members += sampler.copies[row] > 0
    class_of(criterion).plant(criterion, sampler, data.n_rows, work.spare, work.members, n_members)
    for i in range(data.n_useful):
        work.columns[i], work.head_start[data.order[i]] = data.order[i], 0
    work.head_start[data.order[0]] = rules.first_head_start
    return n_members


@step
def _add_lane(work: Any, scan: Any, lane: int, column: int, missing_as: int) -> int:
    scan.columns[lane], scan.missing_as[lane] = column, missing_as
    scan.head_start[lane] = work.head_start[column]
    return lane + 1


@step
def _draw_lanes(work: Any, state: Any, scan: Any, data: Any, rules: Rules, first: int) -> int:
    """Draw the node's covariates. One with missing values takes two lanes, to try them on either side."""
    n_lanes = 0
    for i in range(first, min(first + rules.n_candidates, data.n_useful)):
        j = i + random_below(state, data.n_useful - i if i >= rules.n_fixed else 1)
        column = work.columns[j]
        work.columns[j], work.columns[i] = work.columns[i], column
        n_lanes = _add_lane(work, scan, n_lanes, column, MISSING_LOW)
        if data.has_missing[column] > 0:
            n_lanes = _add_lane(work, scan, n_lanes, column, MISSING_HIGH)
    for lane in range(n_lanes, (n_lanes + HALF - 1) & -HALF):
        scan.columns[lane], scan.head_start[lane] = scan.columns[0], -np.inf
    return n_lanes


@step
def _find_split(
    criterion: Any, work: Any, state: Any, scan: Any, data: Any, rules: Rules, node: Node
) -> tuple[Any, int, int, int]:
    """Draw covariates, and return their `best_split`.

    A huge node first tries an even sample of its members, and uses them all only if that is not decisive.
    With banded covariates, a node draws more of them for as long as none can split it.
    """
    stride = max(node.n_members // ENOUGH, 1) if node.n_members > rules.max_exact else 1
    scored, n_drawn = node, 0
    if stride > 1:
        for i in range(node.n_members // stride):
            work.spare[i] = node.members[i * stride]
        scored = class_of(criterion).describe(criterion, work.spare, node.n_members // stride)
    while True:
        n_lanes = _draw_lanes(work, state, scan, data, rules, n_drawn)
        while True:
            statistic, lane, below, above = best_split(criterion, state, scan, data, rules, scored, n_lanes)
            if stride == 1 or statistic >= DECISIVE:
                break
            stride, scored = 1, class_of(criterion).describe(criterion, node.members, node.n_members)
        n_drawn += rules.n_candidates
        if statistic >= 0 or n_drawn >= data.n_useful or not data.banded:
            return statistic * np.float32(stride), lane, below, above


@step
def _partition(node: Node, spare: Any, ranks: Any, row_step: int, below: int, missing_right: bool) -> int:
    """Move the left child's members first, in order, given one column's ranks. Returns their number."""
    never_inline()
    n_right, wrap = 0, np.int64(missing_right)  # less 1, MISSING_LOW is the largest of unsigned numbers
    for i in range(node.n_members):
        if node.n_members > 4096:  # its rows have left the nearest caches since they were scored
            prefetch(ranks, (node.members[i + MEMBERS_AHEAD] >> ROW_BIT) * row_step)
        member = node.members[i]
        rank = ranks[(member >> ROW_BIT) * row_step]
        node.members[i - n_right] = spare[n_right] = member
        n_right += int(np.uint64(rank - wrap) > np.uint64(below - wrap))
    for i in range(n_right):
        node.members[node.n_members - n_right + i] = spare[i]
    return node.n_members - n_right


@step
def _any_missing(data: Any, node: Node, column: int) -> bool:
    for i in range(node.n_members * data.has_missing[column]):
        if data.ranks[(node.members[i] >> ROW_BIT) * data.row_step + column] == MISSING_LOW:
            return True
    return False


@step
def _cut(data: Any, column: int, below: int, above: int) -> float:
    if below == MISSING_LOW:
        return -np.inf
    if above == MISSING_HIGH:
        return np.inf
    if data.banded:
        return data.values[column * data.n_ranks + ((below + above - 1) >> 1)]
    low, high = data.values[column * data.n_ranks + below], data.values[column * data.n_ranks + above]
    middle = 0.5 * low + 0.5 * high
    return middle if low <= middle < high else low


@kernel
def grow_trees(
    data_: TrainingSet,
    criterion_: Criterion,
    rules: Rules,
    seeds: np.ndarray,
    trees_: Trees,
    found_: Findings,
    work_: Work,
    sampler_: Sampler,
    scan_: Scan,
    levels_: Levels,
) -> tuple[int, int, int]:
    """Grow a tree from each seed, depth first. Returns the numbers of leaves and steps, and the depth."""
    data, criterion, trees, found = pointers(data_), pointers(criterion_), pointers(trees_), pointers(found_)
    work, sampler, scan, levels = pointers(work_), pointers(sampler_), pointers(scan_), pointers(levels_)
    n_leaves, n_steps, deepest, state = 0, 0, 0, sampler.state
    for number in range(len(seeds)):
        tree, n_nodes, first_leaf = select_tree(trees, data, number), 1, n_leaves
        height = push(work.stack, 0, 0, 0, _plant(criterion, work, sampler, data, rules, seeds[number]), 0)
        while height:
            height -= 4
            top = advance(work.stack, height)
            index, start, stop, depth = top[0], top[1], top[2], top[3]
            members, deepest = advance(work.members, start), max(deepest, depth)
            class_of(criterion).enter(criterion, sampler, members, stop - start)
            node = class_of(criterion).describe(criterion, members, stop - start)
            if index == 0 and data.level_start[data.n_columns]:
                order_levels(criterion, levels, state, data, node, tree.level_rank)
            statistic, lane, below, above = np.float32(-1), 0, 0, 0
            if node.n_terms and node.size >= 2 * rules.min_leaf and depth < rules.max_depth:
                statistic, lane, below, above = _find_split(criterion, work, state, scan, data, rules, node)
            found.statistic[trees.node_start[number] + index] = statistic
            if statistic < 0:
                tree.column[index], tree.child[index], tree.cut[index], tree.leaf[index] = -1, 0, 0, n_leaves
                sum_leaf(data, node, found, n_leaves)
                n_steps = class_of(criterion).close_leaf(criterion, node, found, n_leaves, n_steps)
                n_leaves += 1
                continue
            column, missing_as = np.int64(scan.columns[lane]), np.int64(scan.missing_as[lane])
            work.head_start[column] = rules.head_start
            prefetch(data.values, column * data.n_ranks + below)  # for `_cut`
            ranks = advance(data.ranks, column)
            n_left = _partition(node, work.spare, ranks, data.row_step, below, missing_as > below)
            # With none to learn from, missing values go the way of a random member.
            missing_right = random_below(state, node.n_members) >= n_left
            if _any_missing(data, node, column):
                missing_right = missing_as > below
            tree.column[index], tree.child[index] = 2 * column + missing_right, n_nodes
            tree.cut[index], tree.leaf[index] = _cut(data, column, below, above), 0
            height = push(work.stack, height, n_nodes + 1, start + n_left, stop, depth + 1)
            height = push(work.stack, height, n_nodes, start, start + n_left, depth + 1)
            n_nodes += 2
        trees.node_start[number + 1] = trees.node_start[number] + n_nodes
        noisy_means(data, state, found, first_leaf, n_leaves)
    return n_leaves, n_steps, deepest
