"""How far to move one model's hazards toward another's, judged on subjects that neither has seen."""

import numpy as np
import scipy

from subforest.stats.estimate import ratio


def stacking_weights(
    pulls: np.ndarray, observed: np.ndarray, expected: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """The weights, from 0 to 1, with which the `pulls` (pulls, periods, subjects) are best added to the log
    hazards behind `expected` (periods, subjects). Each has a normal prior, and each period its baseline."""
    events, seen = observed.sum(axis=1, dtype=np.float64), np.einsum("fpi,pi->f", pulls, observed)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        moved = expected * np.exp(np.tensordot(weights, pulls, 1))
        totals, off = moved.sum(axis=1) + 1e-300, (weights - mean) / sd
        gradient = np.einsum("fpi,pi->fp", pulls, moved) @ ratio(events, totals) - seen + off / sd
        return events @ np.log(totals) - weights @ seen + off @ off / 2, gradient

    return scipy.optimize.minimize(
        loss, mean, jac=True, bounds=[(0, 1)] * len(mean), options={"gtol": 0.05}
    ).x
