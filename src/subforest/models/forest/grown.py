"""Grown forests: all that prediction needs, and nothing about any one subject."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.pooling import Pool
from subforest.models.forest.timeline import Timeline, at_risk


@dataclass(frozen=True)
class HazardForest:
    """The paper's: a leaf holds the steps of its Nelson-Aalen curve, by their index into `grid`."""

    pooled: ClassVar[bool] = False
    pool: Pool
    grid: np.ndarray
    n_causes: int

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes): 1 - exp(-H) for the event of interest, and NaN for the others."""
        passed = np.searchsorted(self.grid, np.atleast_1d(times), side="right")

        def read(rows: slice) -> np.ndarray:
            hazard = np.cumsum(self.pool.mean(x, rows, skip), axis=1)
            return -np.expm1(-hazard[:, passed - 1] * (passed > 0))

        out = np.full((len(x), len(passed), self.n_causes), np.nan)
        self.pool.by_blocks(read, out[..., 0], workers)
        return out


@dataclass(frozen=True)
class PooledForest:
    """A leaf holds how its table of outcomes departs from the timeline's."""

    pooled: ClassVar[bool] = True
    pool: Pool
    timeline: Timeline
    prior: float

    @property
    def n_causes(self) -> int:
        return self.timeline.table.shape[1] - 1

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes). `skip` is as in `Pool.mean`."""
        times, table = np.atleast_1d(times), self.timeline.table

        def read(rows: slice) -> np.ndarray:
            tables = self.pool.mean(x, rows, skip)[:, : table.size].reshape(-1, *table.shape) + table
            events, exposed = np.maximum(tables[..., 1:], 0), np.maximum(at_risk(tables), 0)
            if self.prior:
                base = table[:, 1:] / at_risk(table)
                ratio = (events.sum(axis=1) + 1e-3) / ((exposed * base).sum(axis=1) + 1e-3)
                events, exposed = events + self.prior * ratio[:, None] * base, exposed + self.prior
            exposed = np.maximum(exposed, np.maximum(events.sum(axis=2, keepdims=True), 1e-300))
            return self.timeline.risks(events / exposed, times)

        return self.pool.by_blocks(read, np.empty((len(x), len(times), self.n_causes)), workers)


Forest = HazardForest | PooledForest
