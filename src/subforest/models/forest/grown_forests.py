"""Grown forests: all that prediction needs, and nothing about any one subject."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.periods import Periods
from subforest.models.forest.risks import risks_under
from subforest.models.forest.stacked_ratios import StackedRatios
from subforest.models.trees.grown_trees import GrownTrees
from subforest.stats.regression.pooled_hazards import PooledHazards, between_steps


@dataclass(frozen=True)
class HazardForest:
    """The paper's forest. A leaf holds the steps of its Nelson-Aalen curve, by their index into `grid`."""

    grown: GrownTrees
    grid: np.ndarray
    n_causes: int

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes): 1 - exp(-H) for the event of interest, and NaN for the others."""
        passed = np.searchsorted(self.grid, np.atleast_1d(times), side="right")
        distinct, order = np.unique(passed, return_inverse=True)
        places = np.searchsorted(distinct, np.arange(len(self.grid)), side="right")  # the first time to count

        def read(rows: slice) -> np.ndarray:
            steps = self.grown.mean(x, rows, skip, places)
            return -np.expm1(-np.cumsum(steps, axis=1, out=steps)[:, order])

        out = np.full((len(x), len(passed), self.n_causes), np.nan)
        self.grown.by_blocks(read, out[..., 0], workers, len(distinct) + 1)
        return out


@dataclass(frozen=True)
class PooledForest:
    """The default forest, which pools observed and expected events over a subject's leaves.

    Each common cause has a set of trees. A leaf holds its table (see `periods`), less the cohort's.
    """

    tree_sets: tuple[GrownTrees, ...]
    periods: Periods
    stacking: StackedRatios
    stored: PooledHazards | None = None  # in a shared model, the coarsened hazards behind the periods' steps

    def risks(
        self, x: np.ndarray, times: Any, workers: Workers = SERIAL, skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Risks (subjects, times, causes). `skip` is as in `GrownTrees.mean`, for all the sets' trees."""
        times, n_causes = np.atleast_1d(times), self.periods.rate.shape[1]

        def read(rows: slice) -> np.ndarray:
            departures = self.departures(x, rows, skip)
            ratios = self.stacking.ratios(self.stacking.terms(self.periods, departures))[0]
            at = partial(risks_under, self.periods, ratios)
            risks = between_steps(at, self.periods.grid, times) if self.stored else at(times)
            risks[np.isnan([cells[:, 0] for cells in departures]).all(axis=0)] = np.nan
            return risks

        return self.tree_sets[0].by_blocks(read, np.empty((len(x), len(times), n_causes)), workers)

    def departures(self, x: np.ndarray, rows: slice, skip: np.ndarray | None) -> list[np.ndarray]:
        """For each set of trees, how far the mean table of a subject's leaves is from the cohort's."""
        ends = np.cumsum([grown.n_trees for grown in self.tree_sets])
        skips = [None] * len(ends) if skip is None else np.split(skip, ends[:-1])
        return [grown.mean(x, rows, own) for grown, own in zip(self.tree_sets, skips, strict=True)]


Forest = HazardForest | PooledForest
