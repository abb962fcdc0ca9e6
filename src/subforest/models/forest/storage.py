"""Trees in the model file. The kernels trust their indices, so loading checks every one."""

from typing import Any

import numpy as np

from subforest.core.errors import require
from subforest.models.forest.blending import Blend
from subforest.models.forest.grown import Forest, HazardForest, PooledForest
from subforest.models.forest.periods import Periods
from subforest.models.trees.grown_trees import Pool
from subforest.models.trees.kernels.layout import TREE_DTYPES, Trees
from subforest.models.trees.kernels.leaves import DenseLeaves, Leaves, SparseLeaves
from subforest.models.trees.ranking import vector_rows
from subforest.stats.regression.pooled_hazards import PooledHazards


def as_state(forest: Forest) -> dict[str, Any]:
    if isinstance(forest, HazardForest):
        return {"grid": forest.grid, "trees": pool_state(forest.pool, len(forest.grid))}
    sets = {str(i): pool_state(pool, forest.periods.table.size) for i, pool in enumerate(forest.pools)}
    state = {"timeline": forest.periods._asdict(), "blend": forest.blend._asdict(), "sets": sets}
    if forest.stored:
        state["timeline"] |= {"grid": np.empty(0), "hazard": np.empty(0)}
        state["pooled"] = forest.stored._asdict()
    return state


def from_state(state: dict[str, Any], levels: np.ndarray, n_causes: int) -> Forest:
    if "timeline" not in state:
        grid = _times(state["grid"])
        return HazardForest(restore_pool(state["trees"], levels, len(grid)), grid, n_causes)
    line, blend = Periods(**_finite(state["timeline"])), Blend(**_finite(state["blend"]))
    if stored := PooledHazards(**state["pooled"]) if "pooled" in state else None:
        require(stored.is_sound(n_causes) and stored.steps.sum() == len(line.group), "times")
        line = line.stepping_as(stored)
    line = line._replace(grid=_times(line.grid), group=_cast(state["timeline"]["group"], np.int64))
    n_times, n_sets, cells = len(line.grid), len(state["sets"]), (len(line.table), n_causes)
    shapes = [(n_times,), (n_times,), (n_times, n_causes), (cells[0], n_causes + 1), cells]
    require([array.shape for array in line] == shapes and _within(line.group, cells[0]), "times")
    blend = blend._replace(own_set=_cast(state["blend"]["own_set"], np.int64))
    shapes = [(n_causes,), (n_sets, 3), (n_causes, n_sets, 2), cells]
    require([array.shape for array in blend] == shapes and _within(blend.own_set, n_sets), "weights")
    pools = tuple(restore_pool(trees, levels, line.table.size) for trees in state["sets"].values())
    return PooledForest(pools, line, blend, stored)


def pool_state(pool: Pool, n_cells: int) -> dict[str, np.ndarray]:
    leaves = pool.leaves
    if isinstance(leaves, DenseLeaves):
        return pool.trees._asdict() | {"means": leaves.means[:, :n_cells].ravel()}
    return pool.trees._asdict() | {"start": leaves.start, "cell": leaves.cell, "amount": leaves.amount}


def restore_pool(state: dict[str, Any], levels: np.ndarray, n_cells: int) -> Pool:
    leaves: Leaves
    if "means" in state:
        stored = _cast(state["means"], np.float32).reshape(-1, n_cells)
        means, n_leaves = vector_rows(len(stored), n_cells), len(stored)
        means[:, :n_cells] = stored
        leaves = DenseLeaves(means.shape[1], means)
    else:
        start, cell = _cast(state["start"], np.int64), _cast(state["cell"], np.uint16)
        leaves, n_leaves = (
            SparseLeaves(n_cells, start, cell, _cast(state["amount"], np.float64)),
            len(start) - 1,
        )
        require(
            _bounds(start, len(cell)) and len(cell) == len(leaves.amount) and _within(cell, n_cells), "leaves"
        )
    require(np.isfinite(leaves[-1]).all(), "leaves")
    trees = Trees(*(_cast(state[name], dtype) for name, dtype in TREE_DTYPES._asdict().items()))
    _check_trees(trees, levels, n_leaves)
    return Pool(trees, leaves, np.r_[0, np.cumsum(levels)])


def _check_trees(trees: Trees, levels: np.ndarray, n_leaves: int) -> None:
    sizes = np.diff(trees.node_start)
    require(_bounds(trees.node_start, len(trees.column)) and sizes.min() > 0, "trees")
    require(len(trees.column) == len(trees.child) == len(trees.cut) == len(trees.leaf), "nodes")
    require(len(trees.level_rank) == len(sizes) * levels.sum(), "categories")
    require(_within(trees.column.astype(np.int64) + 1, 2 * len(levels) + 1), "splits")
    child = trees.child + np.repeat(trees.node_start[:-1], sizes)
    linked = (child > np.arange(len(child))) & (child + 1 < np.repeat(trees.node_start[1:], sizes))
    leaf = (trees.leaf >= 0) & (trees.leaf < n_leaves)
    require(np.where(trees.column < 0, leaf, linked & (trees.cut == trees.cut)).all(), "links")


def _finite(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    require(all(np.isfinite(array).all() for array in arrays.values()), "numbers")
    return {name: np.array(array, np.float64, order="C") for name, array in arrays.items()}


def _times(grid: np.ndarray) -> np.ndarray:
    grid = _cast(grid, np.float64)
    require(len(grid) > 0 and np.all(np.diff(grid) >= 0), "times")
    return grid


def _cast(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(dtype, casting="safe", copy=False).ravel()


def _bounds(start: np.ndarray, end: int) -> bool:
    """Whether these are the starts of stretches that fill 0 to `end`."""
    return start[0] == 0 and start[-1] == end and bool(np.all(start[1:] >= start[:-1]))


def _within(values: np.ndarray, bound: float) -> bool:
    return values.min(initial=0) >= 0 and values.max(initial=0) < bound
