"""A forest in the model file. The kernels trust their indices, so loading checks every one."""

from typing import Any

import numpy as np

from subforest.core.errors import require
from subforest.models.forest.grown_forests import Forest, HazardForest, PooledForest
from subforest.models.forest.periods import Periods
from subforest.models.forest.stacked_ratios import StackedRatios
from subforest.models.trees.storage import cast, restore_trees, trees_state, within
from subforest.stats.regression.pooled_hazards import PooledHazards


def as_state(forest: Forest) -> dict[str, Any]:
    if isinstance(forest, HazardForest):
        return {"grid": forest.grid, "trees": trees_state(forest.grown, len(forest.grid))}
    sets = {str(i): trees_state(grown, forest.periods.table.size) for i, grown in enumerate(forest.tree_sets)}
    state = {"timeline": forest.periods._asdict(), "blend": forest.stacking._asdict(), "sets": sets}
    if forest.stored:  # the steps are rebuilt from these hazards
        state["timeline"] |= {"grid": np.empty(0), "hazard": np.empty(0)}
        state["pooled"] = forest.stored._asdict()
    return state


def from_state(state: dict[str, Any], levels: np.ndarray, n_causes: int) -> Forest:
    if "timeline" not in state:
        grid = _times(state["grid"])
        return HazardForest(restore_trees(state["trees"], levels, len(grid)), grid, n_causes)
    periods, stacking = Periods(**_finite(state["timeline"])), StackedRatios(**_finite(state["blend"]))
    if stored := PooledHazards(**state["pooled"]) if "pooled" in state else None:
        require(stored.is_sound(n_causes) and stored.steps.sum() == len(periods.group), "times")
        periods = periods.stepping_as(stored)
    periods = periods._replace(grid=_times(periods.grid), group=cast(state["timeline"]["group"], np.int64))
    n_times, n_sets, cells = len(periods.grid), len(state["sets"]), (len(periods.table), n_causes)
    shapes = [(n_times,), (n_times,), (n_times, n_causes), (cells[0], n_causes + 1), cells]
    require([array.shape for array in periods] == shapes and within(periods.group, cells[0]), "times")
    stacking = stacking._replace(own_set=cast(state["blend"]["own_set"], np.int64))
    shapes = [(n_causes,), (n_sets, 3), (n_causes, n_sets, 2), cells]
    require([array.shape for array in stacking] == shapes and within(stacking.own_set, n_sets), "weights")
    tree_sets = tuple(restore_trees(trees, levels, periods.table.size) for trees in state["sets"].values())
    return PooledForest(tree_sets, periods, stacking, stored)


def _finite(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    require(all(np.isfinite(array).all() for array in arrays.values()), "numbers")
    return {name: np.array(array, np.float64, order="C") for name, array in arrays.items()}


def _times(grid: np.ndarray) -> np.ndarray:
    grid = cast(grid, np.float64)
    require(len(grid) > 0 and np.all(np.diff(grid) >= 0), "times")
    return grid
