"""Grown forests: all that prediction needs, and nothing about any one subject."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.blending import Blend
from subforest.models.forest.periods import Periods
from subforest.models.forest.risks import risks_under
from subforest.models.trees.grown_trees import Pool
from subforest.stats.regression.pooled_hazards import PooledHazards, between_steps

_IN_CACHE = 1088  # subjects, whose terms then stay there


@dataclass(frozen=True)
class HazardForest:
    """The paper's: a leaf holds the steps of its Nelson-Aalen curve, by their index into `grid`."""

    pooled: ClassVar[bool] = False
    pool: Pool
    grid: np.ndarray
    n_causes: int

    @property
    def n_trees(self) -> int:
        return self.pool.n_trees

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes): 1 - exp(-H) for the event of interest, and NaN for the others."""
        passed = np.searchsorted(self.grid, np.atleast_1d(times), side="right")
        distinct, order = np.unique(passed, return_inverse=True)
        places = np.searchsorted(distinct, np.arange(len(self.grid)), side="right")  # the first time to count

        def read(rows: slice) -> np.ndarray:
            steps = self.pool.mean(x, rows, skip, places)
            return -np.expm1(-np.cumsum(steps, axis=1, out=steps)[:, order])

        out = np.full((len(x), len(passed), self.n_causes), np.nan)
        self.pool.by_blocks(read, out[..., 0], workers, len(distinct) + 1)
        return out


@dataclass(frozen=True)
class PooledForest:
    """A set of trees for each of the commonest causes. A leaf holds its table, less the cohort's."""

    pooled: ClassVar[bool] = True
    pools: tuple[Pool, ...]
    periods: Periods
    blend: Blend
    stored: PooledHazards | None = None  # in a file, this stands for the periods' steps

    @property
    def n_trees(self) -> int:
        return sum(pool.n_trees for pool in self.pools)

    @property
    def n_causes(self) -> int:
        return self.periods.table.shape[1] - 1

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes). `skip` is as in `Pool.mean`, for the trees of all the sets."""
        times = np.atleast_1d(times)

        def under(ratios: np.ndarray) -> np.ndarray:
            at = partial(risks_under, self.periods, ratios)
            return between_steps(at, self.periods.grid, times) if self.stored else at(times)

        def read(rows: slice) -> np.ndarray:
            departures = self.departures(x, rows, skip)
            risks = np.empty((len(departures[0]), len(times), self.n_causes))
            for start in range(0, len(risks), _IN_CACHE):
                part = slice(start, start + _IN_CACHE)
                terms = self.blend.terms(self.periods, [cells[part] for cells in departures])
                risks[part] = under(self.blend.ratios(terms)[0])
            risks[np.isnan([cells[:, 0] for cells in departures]).all(axis=0)] = np.nan
            return risks

        return self.pools[0].by_blocks(read, np.empty((len(x), len(times), self.n_causes)), workers)

    def departures(self, x: np.ndarray, rows: slice, skip: np.ndarray | None) -> list[np.ndarray]:
        ends = np.cumsum([pool.n_trees for pool in self.pools])
        skips = [None] * len(ends) if skip is None else np.split(skip, ends[:-1])
        return [pool.mean(x, rows, own) for pool, own in zip(self.pools, skips, strict=True)]


Forest = HazardForest | PooledForest
