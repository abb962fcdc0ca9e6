"""The training set's Aalen-Johansen risk, for everyone: what any useful method must beat."""

from typing import Any

import numpy as np

from subforest.stats.curves import aalen_johansen, read_steps, tabulate


def fit_predict(X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int) -> np.ndarray:
    steps, counts, _ = tabulate(y["time"].to_numpy(float), np.minimum(y["status"].to_numpy(), 2))
    return np.tile(read_steps(steps, aalen_johansen(counts)[:, 0], times), (len(X_new), 1))
