"""A grown forest: all that prediction needs, and nothing about any one subject."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.kernels.descent import TREES_AHEAD, Reading, Subjects, Walkers, predict_block
from subforest.models.forest.kernels.layout import Trees

_LEAVES_PER_BLOCK = 2**19


@dataclass(frozen=True)
class Forest:
    trees: Trees
    grid: np.ndarray  # the times that leaves count on
    level_start: np.ndarray
    pooled: bool
    n_causes: int = 2

    @property
    def n_trees(self) -> int:
        return len(self.trees.node_start) - 1

    def subjects(self, x: np.ndarray) -> Subjects:
        if x.shape[1] != len(self.level_start) - 1:
            raise ValueError(f"The forest has {len(self.level_start) - 1} covariates, not {x.shape[1]}.")
        n_levels = int(self.level_start[-1])
        plain = not (n_levels or np.isnan(x).any())
        return Subjects(x.shape[1], np.require(x, np.float64, ["C", "W"]), self.level_start, n_levels, plain)

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes), with the event of interest first, flat after the end.

        A forest that is not pooled gives 1 - exp(-H) and NaN. `skip` (trees, subjects / 8) has a
        little-endian bit set where a tree is not to be used; a subject that is left with no tree gets NaN.
        """
        asked = np.searchsorted(self.grid, np.atleast_1d(times), side="right")
        out = np.empty((len(x), len(asked), self.n_causes))
        share = -(-len(x) // (4 * workers.threads())) if workers.threads() > 1 else len(x)
        block = 8 * (min(share, _LEAVES_PER_BLOCK // self.n_trees, 4096) // 8 + 1)

        def allocate() -> tuple[Reading, Walkers]:
            reading = Reading(
                pooled=self.pooled,
                unit=2 ** (62 - self.n_trees.bit_length()),
                n_causes=self.n_causes,
                n_times=int(asked.max()),
                n_asked=len(asked),
                asked=asked,
                leaves=np.zeros(2 * block * self.n_trees + 2 * TREES_AHEAD, np.int64),
                cells=np.zeros((self.n_causes + 1) * len(self.grid), np.int64),
                curve=np.zeros(self.n_causes * (len(self.grid) + 1)),
            )
            return reading, Walkers.allocate(block)

        def predict(rows: range, space: tuple[Reading, Walkers]) -> None:
            part = slice(rows.start, rows.stop)
            bits = np.zeros((self.n_trees, block // 8), np.uint8)
            if skip is not None:
                bits = skip[:, rows.start // 8 : (rows.start + block) // 8].copy()
            predict_block(self.trees, self.subjects(x[part]), *space, bits, out[part])

        list(workers.run(predict, len(x), block, allocate, "Predicting"))
        if not self.pooled:
            out[..., 0], out[..., 1:] = -np.expm1(-out[..., 0]), np.nan
        return np.minimum(out, 1, out=out)
