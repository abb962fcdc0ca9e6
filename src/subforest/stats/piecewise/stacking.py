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


def log_likelihood(log_ratios: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> float:
    """How much these log ratios raise the Poisson log likelihood of the `expected` events, if each period has
    an intercept either way. All three are (periods, subjects)."""
    before, after = (each.sum(axis=1, dtype=np.float64) for each in (expected, expected * np.exp(log_ratios)))
    events = observed.sum(axis=1, dtype=np.float64)
    return float(np.sum(observed * log_ratios, dtype=np.float64) - events @ np.log(ratio(after, before, 1.0)))


def degrees_of_freedom(
    fitted: np.ndarray, held_out: np.ndarray, observed: np.ndarray, expected: np.ndarray
) -> float:
    """A fit's effective number, from how far each subject's own residual has moved their log ratio (Efron,
    JASA 2004;99:619). Each adds 1 / events to the variance of a typical log ratio."""
    return max(float((fitted - held_out) @ (observed - expected * np.exp(held_out))), 0.0)
