"""A forest in the model file: its splits, and each leaf's counts by time and status.

The kernels trust their indices, so loading checks every one.
"""

from typing import Any

import numpy as np

from subforest.models.file import require
from subforest.models.forest.grown import Forest
from subforest.models.forest.kernels.layout import TREE_DTYPES, Trees


def as_state(forest: Forest) -> dict[str, Any]:
    arrays = forest.trees._asdict()
    del arrays["marker"]  # markers serve importance, which needs the rows
    arrays["amount"] = arrays["amount"].astype(np.min_scalar_type(arrays["amount"].max(initial=0)))
    return {"pooled": forest.pooled, "grid": forest.grid, **arrays}


def from_state(state: dict[str, Any], levels: np.ndarray, n_causes: int) -> Forest:
    state = state | {"marker": np.zeros(0, np.float32)}
    kinds = TREE_DTYPES._asdict().items()
    trees = Trees(*(state[name].astype(dtype, casting="safe", copy=False).ravel() for name, dtype in kinds))
    grid, level_start = state["grid"].astype(np.float64).ravel(), np.r_[0, np.cumsum(levels)]
    forest = Forest(trees, grid, level_start, bool(state["pooled"]), n_causes)
    _check(forest)
    return forest


def _check(forest: Forest) -> None:
    trees, n_nodes, n_entries = (
        forest.trees,
        np.diff(forest.trees.node_start),
        np.diff(forest.trees.entry_start),
    )
    require(len(n_nodes) == len(n_entries) > 0 and trees.node_start[0] == trees.entry_start[0] == 0, "trees")
    require(all(np.all((a >= 0) & (a < 2**40)) for a in (trees.node_start, trees.entry_start)), "trees")
    require(n_nodes.min() > 0 and n_entries.min() >= 0, "trees")
    require(len(trees.column) == len(trees.child) == len(trees.cut) == trees.node_start[-1], "nodes")
    require(len(trees.cell) == len(trees.amount) == trees.entry_start[-1], "leaves")
    require(len(trees.level_rank) == forest.n_trees * forest.level_start[-1], "categories")
    require(len(forest.grid) > 0 and np.all(np.diff(forest.grid) >= 0), "times")
    require(trees.cell.max(initial=0) < (forest.n_causes + 1) * len(forest.grid), "leaves")
    require(trees.column.max() < 2 * (len(forest.level_start) - 1) and trees.child.min() >= 0, "splits")
    for number in range(forest.n_trees):
        nodes = slice(*trees.node_start[number : number + 2])
        column, child, cut = trees.column[nodes], trees.child[nodes].astype(np.int64), trees.cut[nodes]
        leaf = (child - 1 - column <= n_entries[number]) & (column > -(2**16)) & (cut >= 1)
        split = (child > np.arange(len(child))) & (child + 1 < len(child)) & (cut == cut)
        require(np.where(column < 0, leaf, split).all(), "links")
