"""The training set's Aalen-Johansen risk, for everyone: what any useful method must beat."""

from typing import Any

import numpy as np

from subforest.simulation.data_sets import outcome_of
from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.risk_table import RiskTable, first_supported_time


def fit_predict(X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int, given: Any = None) -> np.ndarray:
    outcome = outcome_of(y)
    if start := first_supported_time(outcome):
        outcome = outcome.take(outcome.time > start).since(start)
    table = RiskTable.of(outcome)
    event, competing = table.aalen_johansen().T
    risks = np.tile(read_steps(table.times, event, times), (len(X_new), 1))
    if given is None:
        return risks
    before, either = (
        read_steps(table.times, curve, given) * (given > 0) for curve in (event, event + competing)
    )
    return ratio(risks - before[:, None], 1 - either[:, None]).clip(0, 1)
