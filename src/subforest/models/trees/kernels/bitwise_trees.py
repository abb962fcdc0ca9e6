"""Rewrites grown trees in the form that `bitwise_prediction` reads. That is done once for a model."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.layout import Trees
from subforest.models.trees.kernels.vectors import advance, pointers, where

# A split's leaves start at LOW, and its right child's at MIDDLE. They end just before HIGH. It sends the
# subjects of two cuts to the right: ABOVE, and ALSO, which is that of the missing values or else the same.
LOW, MIDDLE, HIGH, ABOVE, ALSO, FIELDS = range(6)


class Plan(NamedTuple):
    """Each column lists its distinct cuts in order, after two that stand for "no value" and "any value".

    The cuts of a category lie between the ranks that a tree gives to its levels.
    """

    columns: Any  # (used,) int64: those that any tree splits on
    start: Any  # (used + 1,) int64: of each one's cuts
    cuts: Any  # float64
    splits: Any  # (splits, FIELDS) int32: tree by tree, and depth by depth
    split_start: Any  # (trees + 1,) int64
    first_leaf: Any  # (trees,) int64
    most_leaves: int  # in one tree; 0 if there is no plan


_NONE = np.zeros(0, np.int64)
NO_PLAN = Plan(_NONE, _NONE, np.zeros(0), np.zeros((0, FIELDS), np.int32), _NONE, _NONE, 0)


class _Draft(NamedTuple):
    levels: Any  # (columns,)
    nodes: Any  # those that split, in order of column and cut
    above: Any  # (nodes, 2) int32: ABOVE and ALSO
    low: Any  # (nodes,) int32
    high: Any
    queue: Any  # a tree's splitting nodes, depth by depth


def make_plan(trees: Trees, levels: np.ndarray) -> Plan:
    """There is none if leaves are not numbered from left to right, as in some files of format 1."""
    nodes, n_splits = np.flatnonzero(trees.column >= 0), np.diff(trees.node_start) // 2
    nodes = nodes[np.argsort(trees.cut[nodes])]
    column = (trees.column[nodes] >> 1).astype(np.min_scalar_type(len(levels)))  # small numbers sort fastest
    columns, nodes = np.flatnonzero(np.bincount(column)), nodes[np.argsort(column, kind="stable")]
    plan = Plan(
        columns,
        np.zeros(len(columns) + 1, np.int64),
        np.empty(len(nodes) + levels.sum() + 3 * len(columns)),
        np.empty((n_splits.sum(), FIELDS), np.int32),
        np.append(0, np.cumsum(n_splits)),
        np.empty(len(n_splits), np.int64),
        int(n_splits.max()) + 1,
    )
    above, queue = np.empty((len(trees.cut), 2), np.int32), np.empty(2 * plan.most_leaves + 2, np.int64)
    if not _fill(plan, trees, _Draft(levels, nodes, above, trees.leaf.copy(), trees.leaf + 1, queue)):
        return NO_PLAN
    return plan._replace(cuts=plan.cuts[: plan.start[-1]].copy())


@kernel
def _fill(plan_: Plan, trees_: Trees, draft_: _Draft) -> bool:
    """Returns whether every tree has its leaves in order."""
    plan, trees, draft, in_order = pointers(plan_), pointers(trees_), pointers(draft_), True
    used, first, n_cuts = 0, 0, 0
    for i in range(len(draft_.nodes)):
        node = draft.nodes[i]
        link, cut, n_levels = trees.column[node], trees.cut[node], draft.levels[trees.column[node] >> 1]
        if used == 0 or link >> 1 != plan.columns[used - 1]:
            used, first, n_cuts = used + 1, n_cuts, n_cuts + 2 + n_levels
            plan.cuts[first] = plan.cuts[first + 1] = np.nan
        if n_levels:
            above = first + 1 + np.int64(min(max(cut, 0.0), np.float64(n_levels)))
        else:
            plan.cuts[n_cuts] = cut
            n_cuts += cut != plan.cuts[n_cuts - 1]
            above = n_cuts - 1
        plan.start[used] = n_cuts
        draft.above[2 * node], draft.above[2 * node + 1] = above, where(link & 1 > 0, first, above)
    for number in range(len(plan_.first_leaf)):
        in_order &= _list_splits(plan, trees, draft, number)
    return in_order


@step
def _list_splits(plan: Any, trees: Any, draft: Any, number: int) -> bool:
    root, queue, low, high = trees.node_start[number], draft.queue, draft.low, draft.high
    n_splits = plan.split_start[number + 1] - plan.split_start[number]
    queue[0], n_done, n_queued = root, 0, np.int64(trees.column[root] >= 0)
    while n_done < n_queued <= n_splits:
        left, n_done = root + trees.child[queue[n_done]], n_done + 1
        queue[n_queued], n_queued = left, n_queued + (trees.column[left] >= 0)
        queue[n_queued], n_queued = left + 1, n_queued + (trees.column[left + 1] >= 0)
    in_order = n_queued == n_splits
    for i in range(n_done - 1, -1, -1):  # children before their parents
        node, split = queue[i], advance(plan.splits, (plan.split_start[number] + i) * FIELDS)
        left = root + trees.child[node]
        in_order &= high[left] == low[left + 1]
        split[LOW], split[MIDDLE], split[HIGH] = low[left], high[left], high[left + 1]
        split[ABOVE], split[ALSO] = draft.above[2 * node], draft.above[2 * node + 1]
        low[node], high[node] = split[LOW], split[HIGH]
    plan.first_leaf[number] = low[root]
    return in_order
