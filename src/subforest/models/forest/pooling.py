"""Grown trees, and the mean of the leaves that a subject falls into."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subforest.core.threads import Workers
from subforest.models.forest.kernels.layout import Subjects, Trees
from subforest.models.forest.kernels.leaves import Leaves
from subforest.models.forest.kernels.sifting import Sieve, pool_leaves

_CELLS_PER_BLOCK = 2**19
_STEPS_PER_BLOCK = 2**22  # subjects x trees: short enough for Ctrl-C to be answered


def as_subjects(x: np.ndarray, level_start: np.ndarray, plain: bool) -> Subjects:
    if x.shape[1] != len(level_start) - 1:
        raise ValueError(f"The trees have {len(level_start) - 1} covariates, not {x.shape[1]}.")
    return Subjects(
        x.shape[1], np.require(x, np.float64, ["C", "W"]), level_start, int(level_start[-1]), plain
    )


@dataclass(frozen=True)
class Pool:
    """Trees whose leaves each hold a number for each of `leaves.width` cells."""

    trees: Trees
    leaves: Leaves
    level_start: np.ndarray

    @property
    def n_trees(self) -> int:
        return len(self.trees.node_start) - 1

    def mean(self, x: np.ndarray, rows: slice, skip: np.ndarray | None = None) -> np.ndarray:
        """The mean leaf (rows, cells) of a block from `by_blocks`; NaN for a subject with no tree.

        `skip` (trees, subjects / 8) has a bit set, lowest first, where a tree is not to be used.
        """
        x = x[rows]
        if skip is None:
            bits = np.zeros((self.n_trees, -(-len(x) // 8)), np.uint8)
        else:
            bits = skip[:, rows.start // 8 : -(-rows.stop // 8)].copy()
        out = Sieve.allocate(len(x), self.leaves)
        pool_leaves(self.trees, self.leaves, as_subjects(x, self.level_start, False), bits, out)
        with np.errstate(invalid="ignore"):
            return np.divide(out.sums, out.n_trees[:, None], out=out.sums, dtype=out.sums.dtype)

    def by_blocks(self, read: Callable[[slice], np.ndarray], out: np.ndarray, workers: Workers) -> np.ndarray:
        """Set out[rows] = read(rows) for blocks of rows that suit these trees."""
        share = -(-len(out) // (2 * workers.threads())) if workers.threads() > 1 else len(out)
        most = min(_CELLS_PER_BLOCK // self.leaves.width, _STEPS_PER_BLOCK // self.n_trees, 4096)

        def fill(block: range, _: None) -> None:
            rows = slice(block.start, block.stop)
            out[rows] = read(rows)

        list(workers.run(fill, len(out), 8 * (min(share, most) // 8 + 1), label="Predicting"))
        return out
