"""Each step takes a model file's header, with its arrays under "state", to the next version."""

from typing import Any

import numpy as np

from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.outcome import to_ten_digits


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

    Its cells were 3 x time + status. A pooled forest so has a group for every time, and a base hazard of 1.
    """
    grid, is_leaf = to_ten_digits(old["grid"]), old["column"] < 0
    tree = np.repeat(np.arange(len(old["node_start"]) - 1), np.diff(old["node_start"]))[is_leaf]
    first, length = old["entry_start"][tree] + old["child"][is_leaf], -1 - old["column"][is_leaf]
    order = np.lexsort((length, first))
    start, leaf = np.r_[0, np.cumsum(length[order])], np.zeros(len(is_leaf), np.int32)
    if start[-1] != len(old["cell"]) or not np.array_equal(start[:-1], first[order]):
        raise ValueError("bad leaves")
    leaf[np.flatnonzero(is_leaf)[order]] = np.arange(len(order))
    cell, amount = old["cell"], old["amount"] / np.repeat(old["cut"][is_leaf][order], length[order])
    trees = old | {"column": np.maximum(old["column"], -1), "leaf": leaf}
    if not pooled:
        return {"grid": grid, "trees": trees | {"start": start, "cell": cell // 3, "amount": amount}}
    # Status 0 now counts everyone who leaves, so an event has two entries.
    copies = np.where(cell % 3 > 0, 2, 1)
    first = np.r_[0, np.cumsum(copies)]
    trees |= {"start": first[start], "cell": np.repeat(cell, copies), "amount": np.repeat(amount, copies)}
    trees["cell"][first[:-1]] = cell - cell % 3
    n, ones = len(grid), np.ones((len(grid), 2))
    timeline = {"grid": grid, "group": np.arange(n), "hazard": ones, "table": np.zeros((n, 3)), "rate": ones}
    priors = {"priors": np.array([[1.0, 0, 0]])}
    blend = priors | {"own_set": np.zeros(2, np.int64), "weights": np.ones((2, 1, 2)), "level": 0 * ones}
    return {"timeline": timeline, "blend": blend, "sets": {"0": trees}}


def _from_2(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2 held exact baselines and times, as an exact file of format 3 does."""
    state = old["state"]
    if old["kind"] == "recalibrated" and state["original"]:
        state = state | {"original": _from_2(state["original"])}
    if "design" in state:  # a regression, whose conditions were missing if either side of & or | was
        state = state | {"design": state["design"] | {"needs_both_sides": True}}
    if old["kind"] == "forest":
        state = state | {"intervals": old.get("reaches")}
    why = "It was written by an earlier version, which kept event days."
    return old | {"protected": False, PATIENT_LEVEL: why, "state": state}


MIGRATIONS = {1: _from_1, 2: _from_2}
