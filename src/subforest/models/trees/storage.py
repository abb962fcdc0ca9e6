"""Trees in the model file. The kernels trust their indices, so loading checks every one."""

from typing import Any

import numpy as np

from subforest.core.errors import require
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.layout import TREE_DTYPES, Trees
from subforest.models.trees.kernels.leaves import DenseLeaves, Leaves, SparseLeaves
from subforest.models.trees.ranking import vector_rows


def trees_state(grown: GrownTrees, n_cells: int) -> dict[str, np.ndarray]:
    leaves = grown.leaves
    if isinstance(leaves, DenseLeaves):
        return grown.trees._asdict() | {"means": leaves.means[:, :n_cells].ravel()}
    return grown.trees._asdict() | {"start": leaves.start, "cell": leaves.cell, "amount": leaves.amount}


def restore_trees(state: dict[str, Any], levels: np.ndarray, n_cells: int) -> GrownTrees:
    leaves: Leaves
    if "means" in state:
        stored = cast(state["means"], np.float32).reshape(-1, n_cells)
        means, n_leaves = vector_rows(len(stored), n_cells), len(stored)
        means[:, :n_cells] = stored
        leaves = DenseLeaves(means.shape[1], means)
    else:
        start, cell = cast(state["start"], np.int64), cast(state["cell"], np.uint16)
        leaves = SparseLeaves(n_cells, start, cell, cast(state["amount"], np.float64))
        n_leaves = len(start) - 1
        require(
            _bounds(start, len(cell)) and len(cell) == len(leaves.amount) and within(cell, n_cells), "leaves"
        )
    require(np.isfinite(leaves[-1]).all(), "leaves")
    trees = Trees(*(cast(state[name], dtype) for name, dtype in TREE_DTYPES._asdict().items()))
    _check_trees(trees, levels, n_leaves)
    return GrownTrees(trees, leaves, np.r_[0, np.cumsum(levels)])


def _check_trees(trees: Trees, levels: np.ndarray, n_leaves: int) -> None:
    sizes = np.diff(trees.node_start)
    require(_bounds(trees.node_start, len(trees.column)) and sizes.min() > 0, "trees")
    require(len(trees.column) == len(trees.child) == len(trees.cut) == len(trees.leaf), "nodes")
    require(len(trees.level_rank) == len(sizes) * levels.sum(), "categories")
    require(within(trees.column.astype(np.int64) + 1, 2 * len(levels) + 1), "splits")
    child = trees.child + np.repeat(trees.node_start[:-1], sizes)
    linked = (child > np.arange(len(child))) & (child + 1 < np.repeat(trees.node_start[1:], sizes))
    leaf = (trees.leaf >= 0) & (trees.leaf < n_leaves)
    require(np.where(trees.column < 0, leaf, linked & (trees.cut == trees.cut)).all(), "links")


def cast(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(dtype, casting="safe", copy=False).ravel()


def _bounds(start: np.ndarray, end: int) -> bool:
    """Whether these are the starts of stretches that fill 0 to `end`."""
    return start[0] == 0 and start[-1] == end and bool(np.all(start[1:] >= start[:-1]))


def within(values: np.ndarray, bound: float) -> bool:
    return values.min(initial=0) >= 0 and values.max(initial=0) < bound
