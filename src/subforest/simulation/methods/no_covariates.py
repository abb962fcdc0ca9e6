"""The training set's Aalen-Johansen risk, for everyone: what any useful method must beat."""

from typing import Any

import numpy as np

from subforest.simulation.replicate import outcome_of
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable


def fit_predict(X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int) -> np.ndarray:
    table = RiskTable.of(outcome_of(y))
    return np.tile(read_steps(table.times, table.aalen_johansen()[:, 0], times), (len(X_new), 1))
