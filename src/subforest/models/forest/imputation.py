"""Subdistribution imputation of a whole sample (Behning et al. 2024, section 2.3)."""

import numpy as np

from subforest.core.outcome import COMPETING
from subforest.models.trees.kernels.sampling import Sampler, impute_slots
from subforest.stats.risk_table import RiskTable


def impute_rows(table: RiskTable, rng: np.random.Generator, life_table: bool = True) -> np.ndarray:
    """Each subject's row in the table of two causes, with that of a censoring drawn for each competing event.

    After a competing event at T, P(t) = (G(t-1) - G(t)) / G(T-1) from t = T on, and the last time takes what
    is left. G comes from this table.
    """
    rows, competing = table.row.copy(), table.outcome.status == COMPETING
    sampler = Sampler.allocate(0, len(table.times))
    sampler.state[0] = rng.integers(2**64, dtype=np.uint64)
    sampler.counts[: table.counts.size] = table.counts.ravel()
    slots = rows[competing]
    impute_slots(sampler, len(table.times), int(table.counts.sum()), life_table, slots)
    rows[competing] = slots
    return rows
