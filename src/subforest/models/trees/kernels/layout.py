"""The arrays and bit fields that the kernels share.

A *member* is a subject of a node. All that the node needs of them is packed into one int64:

    row (32 bits) | the criterion's own (27) | copies in the tree's sample (5)

A *key* is what a node is sorted by: a covariate's rank, and then the member's low 16 bits. The rank decides
the order, and the outcome comes along.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.vectors import LANES, WORDS, advance

COPIES = 31  # a mask, and the most copies of one subject; a bootstrap passes it with a chance of 1e-35
ROW_BIT = 32
KEY_BITS = 0xFFFF
MEMBERS_AHEAD = 48  # between the request for a member's row and its use; `scratch` leaves room for them

MISSING_LOW = 0  # a missing value's rank, in the data and in a lane that sends it left
MAX_RANK = 0xFFFD
MISSING_HIGH = 0xFFFE  # the same, in a lane that sends it right


class TrainingSet(NamedTuple):
    """The covariates as the builder reads them, and what leaves are to hold."""

    n_rows: int
    n_columns: int
    ranks: Any  # (rows, row_step) uint16, from 1; each tree writes its own into categorical columns
    row_step: int  # at least n_columns; see `laid_out`
    n_ranks: int
    values: Any  # (columns, n_ranks) float64: the value that each rank stands for
    banded: bool  # whether a rank stands for a band of values, of which `values` has the upper edge
    n_useful: int
    order: Any  # (n_useful,) int32: the columns to draw from; those that every node tries come first
    has_missing: Any  # (columns,) bool
    level_start: Any  # (columns + 1,) int64: where each column's levels start in a tree's order
    codes: Any  # (categorical columns, rows) uint16: level + 1, or 0 if missing
    common: Any  # (levels,) bool: any other level counts as missing
    n_vectors: int
    contents: Any  # (rows, n_vectors x LANES) float32: the numbers that a leaf takes the mean of
    n_noises: int
    noise: Any  # (n_noises, n_vectors x LANES) float32: a leaf's sums get a random multiple of each row


class Subjects(NamedTuple):
    n_columns: int
    x: Any  # float64: NaN if missing; a level's index if categorical
    row_step: int  # from one subject's value in x to the next one's
    column_step: int
    level_start: Any
    n_levels: int
    plain: bool  # whether it is known that nothing is missing or categorical


class Rules(NamedTuple):
    """How trees grow, whatever the criterion."""

    n_draws: int
    bootstrap: bool
    n_candidates: int
    n_fixed: int  # of those, the ones that are not drawn at random
    min_leaf: int
    striking_leaf: int  # the smallest leaf for a split whose statistic passes `scan.STRIKING`
    max_depth: int
    max_exact: int  # a node with more members tries only the cuts between bins
    head_start: float  # a bonus on the statistic of any column that the tree has already split on
    first_head_start: float = 0.0  # the head start of the first column in `order`, until it is used


class Node(NamedTuple):
    members: Any
    n_members: int
    size: int  # with copies
    n_terms: int  # in the criterion's statistic; with none, there is nothing to split on


class Trees(NamedTuple):
    """Trees laid end to end."""

    node_start: Any  # (trees + 1,) int64
    column: Any  # (nodes,) int32: 2 x column + (missing goes right), or -1 in a leaf
    child: Any  # (nodes,) int32: a split's left child, counted from the tree's start; the right follows it
    cut: Any  # (nodes,) float64: larger values go right
    leaf: Any  # (nodes,) int32: a leaf's number among those of all the trees
    level_rank: Any  # (trees, levels) uint16: the tree's order of each categorical column's levels; 0 if rare


TREE_DTYPES = Trees(np.int64, np.int32, np.int32, np.float64, np.int32, np.uint16)


class Findings(NamedTuple):
    """The statistics that the builder records for the trees' nodes and leaves."""

    statistic: Any  # (nodes,) float32: that of each split
    size: Any  # (leaves,) float32
    means: Any  # (leaves, n_vectors x LANES) float32: the mean contents, less those of the tree's sample
    # From the log-rank criterion.
    marker: Any  # (leaves,) float32: the risk score, which is the Nelson-Aalen curve summed over slots
    n_steps: Any  # (leaves,) int32: the steps of that curve, if they are kept
    slot: Any  # (steps,) uint16
    hazard: Any  # (steps,) float32


FINDING_DTYPES = Findings(np.float32, np.float32, np.float32, np.float32, np.int32, np.uint16, np.float32)


def scratch(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, with room to read or write whole vectors past the end."""
    block = np.zeros(size + 4 * LANES + 64, dtype)
    return block[-block.ctypes.data % 64 // block.itemsize :]


def scratch_rows(n_rows: int, width: int, dtype: Any) -> np.ndarray:
    """`scratch`, as a table."""
    return scratch(n_rows * width, dtype)[: n_rows * width].reshape(n_rows, width)


def laid_out(ranks: np.ndarray) -> np.ndarray:
    """A copy for `gather_half`, which is quickest on rows of one or two whole vectors. Zeros fill them up."""
    n_rows, n_columns = ranks.shape
    width = -(-n_columns // WORDS) * WORDS if WORDS // 2 < n_columns <= 2 * WORDS else n_columns
    rows = scratch_rows(n_rows, width, np.uint16)
    rows[:, :n_columns] = ranks
    return rows


@step
def push(stack: Any, height: int, a: int, b: int, c: int, d: int) -> int:
    """Put four numbers on a stack. Returns its new height."""
    stack[height], stack[height + 1], stack[height + 2], stack[height + 3] = a, b, c, d
    return height + 4


@step
def select_tree(trees: Any, data: Any, number: int) -> Trees:
    """Pointers to one tree of many."""
    node = trees.node_start[number]
    return Trees(
        trees.node_start,
        advance(trees.column, node),
        advance(trees.child, node),
        advance(trees.cut, node),
        advance(trees.leaf, node),
        advance(trees.level_rank, number * data.level_start[data.n_columns]),
    )
