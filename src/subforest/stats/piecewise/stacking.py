"""Stacking: the weights of a combination of models, fitted on subjects that the models have not seen."""

import numpy as np
import scipy

from subforest.stats.estimate import ratio


def stacking_weights(
    predictors: np.ndarray, observed: np.ndarray, expected: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """The posterior mode of w, from 0 to 1, in the Poisson regression of the `observed` events (periods,
    subjects) on ln(mean) = ln(expected) + an intercept per period + w' predictors.

    `predictors` is (weights, periods, subjects). Each weight has a normal prior with this `mean` and `sd`.
    """
    events, sums = observed.sum(axis=1, dtype=np.float64), np.einsum("fpi,pi->f", predictors, observed)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = expected * np.exp(np.tensordot(weights, predictors, 1))
        totals, z = fitted.sum(axis=1) + 1e-300, (weights - mean) / sd
        gradient = np.einsum("fpi,pi->fp", predictors, fitted) @ ratio(events, totals) - sums + z / sd
        return events @ np.log(totals) - weights @ sums + z @ z / 2, gradient

    return scipy.optimize.minimize(
        loss, mean, jac=True, bounds=[(0, 1)] * len(mean), options={"gtol": 0.05}
    ).x
