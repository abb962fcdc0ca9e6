"""Each step takes a model file's header, with its arrays under "state", to the next version."""

from typing import Any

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
        "state": state | {"grid": settled(state["grid"]), "pooled": old["pooled"]},
    }


MIGRATIONS = {1: _from_1}
