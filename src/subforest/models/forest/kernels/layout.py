"""The arrays and bit fields that the kernels share.

A *slot* is an index into the time grid that splits are scored on. A *member* is a subject of a node, packed
into one int64; its low 16 bits, under a covariate's 16-bit rank, make the key that a node is sorted by:

    row (32 bits) | observed slot (14) | observed status (2) | slot (10) | event (1) | copies (5)

Slot and event are the training outcome, after imputation.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.vectors import LANES, advance

COPIES = 31  # a mask, and the most copies of one subject; a bootstrap passes it with a chance of 1e-35
EVENT_BIT = 5
SLOT_BIT = 6
OBSERVED_BIT = 16
ROW_BIT = 32
OUTCOME = 0xFFFF
HAZARD_UNITS = 2**30
MEMBERS_AHEAD = 48  # between the request for a row of ranks and its use; `scratch` leaves room for them

MISSING_LOW = 0  # a missing value's rank, in the data and in a lane that sends it left
MAX_RANK = 0xFFFD
MISSING_HIGH = 0xFFFE  # the same, in a lane that sends it right


class TrainingSet(NamedTuple):
    """The training set, as the builder reads it."""

    n_rows: int
    n_columns: int
    n_slots: int
    ranks: Any  # (rows, columns) uint16, from 1; each tree writes its own into categorical columns
    values: Any  # (columns, n_ranks) float64: the value that each rank stands for
    n_ranks: int
    has_missing: Any  # (columns,) bool
    level_start: Any  # (columns + 1,) int64: where each column's levels start in a tree's order
    codes: Any  # (categorical columns, rows) uint16: level + 1, or 0 if missing
    observed: Any  # (rows,) uint16: 4 x slot + status, with every competing cause as 2
    n_statuses: int  # causes + 1
    cells: Any  # (rows,) uint16: n_statuses x index into the leaves' time grid + status


class Rules(NamedTuple):
    """`Settings` and `Departures`, resolved for one training set."""

    n_draws: int
    bootstrap: bool
    n_candidates: int
    min_leaf: int
    max_depth: int
    max_exact: int
    head_start: float
    pooled: bool
    life_table: bool
    impute_in_nodes: bool
    observed_child_counts: bool
    lagged_draw: bool


class Trees(NamedTuple):
    """Trees laid end to end. A right child follows its left sibling; links count from the tree's start."""

    node_start: Any  # (trees + 1,) int64
    entry_start: Any  # (trees + 1,) int64
    column: Any  # (nodes,) int32: 2 x column + (missing goes right); in a leaf, -1 - its number of entries
    child: Any  # (nodes,) int32: the left child; in a leaf, its first entry
    cut: Any  # (nodes,) float64: larger values go right; in a leaf, what its amounts are shares of
    marker: (
        Any  # (nodes,) float32: the split's statistic; in a leaf, its Nelson-Aalen curve summed over slots
    )
    cell: Any  # (entries,) uint16: (causes + 1) x time index + status
    amount: Any  # (entries,) uint32: a count if the forest is pooled, otherwise a hazard in HAZARD_UNITS
    level_rank: Any  # (trees, levels) uint16: the tree's order of each categorical column's levels


TREE_DTYPES = Trees(
    np.int64, np.int64, np.int32, np.int32, np.float64, np.float32, np.uint16, np.uint32, np.uint16
)


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, with room to read or write whole vectors past the end."""
    block = np.zeros(size + 4 * LANES + 64, dtype)
    return block[-block.ctypes.data % 64 // block.itemsize :]


@step
def select_tree(trees: Any, data: Any, number: int) -> Trees:
    """Pointers to one tree of many."""
    node, entry = trees.node_start[number], trees.entry_start[number]
    return Trees(
        trees.node_start,
        trees.entry_start,
        advance(trees.column, node),
        advance(trees.child, node),
        advance(trees.cut, node),
        advance(trees.marker, node),
        advance(trees.cell, entry),
        advance(trees.amount, entry),
        advance(trees.level_rank, number * data.level_start[data.n_columns]),
    )
