"""Grown trees, and the mean of the leaves that a subject falls into."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.core.array_layout import as_lines
from subforest.core.threads import Workers
from subforest.models.trees.kernels.bitwise_prediction import BLOCK, Sets
from subforest.models.trees.kernels.bitwise_trees import NO_PLAN, Plan, make_plan
from subforest.models.trees.kernels.layout import Subjects, Trees
from subforest.models.trees.kernels.leaves import DenseLeaves, Leaves
from subforest.models.trees.kernels.totals import DenseTotals, SparseTotals, Tally, add_leaves
from subforest.models.trees.ranking import vector_rows

_CELLS_PER_BLOCK = 2**19
_STEPS_PER_BLOCK = 2**22  # subjects x trees: short enough for Ctrl-C to be answered
# Leaves are found bitwise, or by traversing each tree. Costs are in units of one bitwise split.
_SPLITS_PER_LEVEL = 1.25  # the cost of taking one subject down one level of a tree
_SPLITS_PER_VALUE = 1.5  # that of putting one value into the sets of its column
_FEWEST_BITWISE = 32  # subjects; fewer do not repay making the plan

# Linux's allocator keeps freed memory for reuse, but only up to twice the largest array yet freed. Without
# this one, which is never touched, each block's arrays would be asked of the system anew, which is slow.
np.empty(2**24, np.uint8)


def as_subjects(x: np.ndarray, level_start: np.ndarray, check_missing: bool = True) -> Subjects:
    """Some kernels are quicker if they know that nothing is missing, which takes a pass to find out."""
    if x.shape[1] != len(level_start) - 1:
        raise ValueError(f"The trees have {len(level_start) - 1} covariates, not {x.shape[1]}.")
    lines, by_column = as_lines(x)
    values = lines.ravel()
    row_step, column_step = (1, len(x)) if by_column else (x.shape[1], 1)
    plain = check_missing and not (level_start[-1] or np.isnan(values).any())
    return Subjects(x.shape[1], values, row_step, column_step, level_start, int(level_start[-1]), plain)


@dataclass(frozen=True)
class GrownTrees:
    """Trees whose leaves each hold a number for each of `leaves.width` cells."""

    trees: Trees
    leaves: Leaves
    level_start: np.ndarray

    @property
    def n_trees(self) -> int:
        return len(self.trees.node_start) - 1

    def mean(
        self, x: np.ndarray, rows: slice, skip: np.ndarray | None = None, places: np.ndarray | None = None
    ) -> np.ndarray:
        """The mean leaf (rows, cells) of a block from `by_blocks`; NaN for a subject with no tree.

        `skip` (trees, subjects / 8) has a bit set, lowest first, where a tree is not to be used. Sparse
        leaves can add up several cells in one column: `places` (cells,) then names the column of each.
        """
        x = x[rows]
        bits = np.zeros((self.n_trees, 2 * -(-len(x) // 16)), np.uint8)
        if skip is not None:
            bits[:, : -(-len(x) // 8)] = skip[:, rows.start // 8 : -(-rows.stop // 8)]
        plan = self._plan if self._bitwise_is_faster(len(x)) else NO_PLAN
        subjects = as_subjects(x, self.level_start, check_missing=plan.most_leaves > 0)
        sets = Sets.allocate(plan, subjects.n_levels if plan.most_leaves else 0)
        tally, totals = Tally.allocate(len(x)), self._totals(len(x), places)
        add_leaves(self.trees, plan, sets, subjects, bits.view("<u2"), tally, totals)
        if skip is None:
            return np.divide(totals.sums, self.n_trees, out=totals.sums)
        sums, n_used = totals.sums, self.n_trees - tally.skipped[: len(x), None]
        with np.errstate(invalid="ignore"):
            return np.divide(sums, n_used.astype(sums.dtype), out=sums)

    def by_blocks(
        self, read: Callable[[slice], np.ndarray], out: np.ndarray, workers: Workers, width: int = 0
    ) -> np.ndarray:
        """Set out[rows] = read(rows) for blocks of rows that suit these trees, or means of this `width`."""
        share = -(-len(out) // (2 * workers.threads())) if workers.threads() > 1 else len(out)
        most = min(_CELLS_PER_BLOCK // (width or self.leaves.width), _STEPS_PER_BLOCK // self.n_trees, 4096)
        most = most // BLOCK * BLOCK or most

        def fill(block: range, _: None) -> None:
            rows = slice(block.start, block.stop)
            out[rows] = read(rows)

        size = 8 * (max(min(share, most) - 1, 0) // 8 + 1)
        if 0 < len(out) <= size:
            fill(range(len(out)), None)
        else:
            list(workers.run(fill, len(out), size, label="Predicting"))
        return out

    def _bitwise_is_faster(self, n_subjects: int) -> bool:
        n_splits = len(self.trees.cut) / 2
        bitwise = (n_splits + self.level_start[-1] * self.n_trees) / min(n_subjects, BLOCK)
        bitwise += _SPLITS_PER_VALUE * min(len(self.level_start), n_splits)
        traversal = _SPLITS_PER_LEVEL * self.n_trees * math.log2(2 + n_splits / self.n_trees)
        return n_subjects >= _FEWEST_BITWISE and bitwise < traversal

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self.trees, np.diff(self.level_start))

    def _totals(self, size: int, places: np.ndarray | None) -> DenseTotals | SparseTotals:
        leaves = self.leaves
        if isinstance(leaves, DenseLeaves):
            return DenseTotals(vector_rows(size, leaves.width), *leaves, np.zeros(leaves.width, np.float32))
        places = np.arange(leaves.width) if places is None else places
        sums = np.zeros((size, places.max() + 1))
        return SparseTotals(sums, sums.shape[1], leaves.start, leaves.cell, leaves.amount, places)
