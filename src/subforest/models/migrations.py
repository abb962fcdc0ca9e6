"""Each step takes a model file's header, with its arrays under "state", to the next version."""

from typing import Any

import numpy as np

from subforest.core.outcome import settled


def _from_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held a forest, with all competing causes as one, and what `fit` knew in its metadata."""
    metadata, state = old["metadata"], old["state"]
    event = metadata.get("event", "event of interest")
    return old | {
        "kind": "forest",
        "schema": old["coding"] | {"reading": metadata.get("reading", {})},
        "causes": [1 if event == "event of interest" else event, 2],
        "time_unit": metadata.get("time_unit"),
        "state": _forest_from_1(state, old["pooled"]),
    }


def _forest_from_1(old: dict[str, Any], pooled: bool) -> dict[str, Any]:
    """A leaf kept its number of entries in `column`, and in `cut` what its amounts were shares of.

    Its cells were 3 x time + status. A pooled forest so has a group for every time, and no cohort's table.
    """
    grid, is_leaf = settled(old["grid"]), old["column"] < 0
    tree = np.repeat(np.arange(len(old["node_start"]) - 1), np.diff(old["node_start"]))[is_leaf]
    first, length = old["entry_start"][tree] + old["child"][is_leaf], -1 - old["column"][is_leaf]
    order = np.lexsort((length, first))
    start, leaf = np.r_[0, np.cumsum(length[order])], np.zeros(len(is_leaf), np.int32)
    if start[-1] != len(old["cell"]) or not np.array_equal(start[:-1], first[order]):
        raise ValueError("bad leaves")
    leaf[np.flatnonzero(is_leaf)[order]] = np.arange(len(order))
    trees = old | {
        "column": np.maximum(old["column"], -1),
        "leaf": leaf,
        "start": start,
        "cell": old["cell"] if pooled else old["cell"] // 3,
        "amount": old["amount"] / np.repeat(old["cut"][is_leaf][order], length[order]),
    }
    if not pooled:
        return {"grid": grid, "trees": trees}
    n = len(grid)
    timeline = {"grid": grid, "group": np.arange(n), "elapsed": np.ones((n, 2)), "table": np.zeros((n, 3))}
    return {"timeline": timeline, "prior": 0, "trees": trees}


MIGRATIONS = {1: _from_1}
