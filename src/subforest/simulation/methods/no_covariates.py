"""The training set's Aalen-Johansen risk, for everyone: what any useful method must beat."""

from typing import Any

import numpy as np

from subforest.simulation.data_sets import outcome_of
from subforest.stats.curves import given_event_free, read_steps
from subforest.stats.risk_table import supported_table


def fit_predict(X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int, given: Any = None) -> np.ndarray:
    table = supported_table(outcome_of(y))
    curves = table.aalen_johansen()
    risks = np.tile(read_steps(table.times, curves, times), (len(X_new), 1, 1))
    if given is not None:
        before = read_steps(table.times, curves, given) * (given > 0)[:, None]
        risks = given_event_free(np.concatenate([before[:, None], risks], axis=1), 0.0)
    return risks[..., 0]
