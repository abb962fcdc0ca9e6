"""Subdistribution imputation of a whole sample (Behning et al. 2024, section 2.3)."""

import numpy as np

from subforest.models.forest.kernels.sampling import Sampler, impute_slots
from subforest.stats.curves import count_table


def impute_times(
    time: np.ndarray,
    status: np.ndarray,
    rng: np.random.Generator,
    life_table: bool = True,
    weight: np.ndarray | None = None,
    grid: np.ndarray | None = None,
) -> np.ndarray:
    """The times, with a censoring time drawn for each competing event.

    After a competing event at T, P(t) = (G(t-1) - G(t)) / G(T-1) from t = T on, and the last grid time takes
    what is left. G comes from this sample, with `weight` copies of each subject.
    """
    grid = np.unique(time) if grid is None else grid
    index, competing = np.searchsorted(grid, time), status == 2
    counts = count_table(index, status, len(grid), weight)
    sampler = Sampler.allocate(0, len(grid))
    sampler.state[0] = rng.integers(2**64, dtype=np.uint64)
    sampler.counts[: counts.size] = counts.ravel()
    slots = index[competing]
    impute_slots(sampler, len(grid), int(counts.sum()), life_table, slots)
    index[competing] = slots
    return grid[index]
