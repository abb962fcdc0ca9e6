"""Random-effects meta-analysis of one measure over centres (Debray et al., BMJ 2017;356:i6460).

The variance between centres is by restricted maximum likelihood. The interval of the mean is Hartung and
Knapp's, never narrowed below the plain standard error: as R's `metafor::rma(test = "adhoc")`.
"""

from typing import NamedTuple

import numpy as np
import scipy

_ROUNDS = 50


class Pooled(NamedTuple):
    """The result of a meta-analysis, on the scale of the estimates that it was given."""

    estimate: float
    lower: float
    upper: float
    prediction_lower: float  # where a new centre's true value lies, 95% of the time; needs three centres
    prediction_upper: float
    tau: float  # the standard deviation of the centres' true values
    i2: float  # the share of the estimates' variance that is not chance


def pool(values: np.ndarray, errors: np.ndarray) -> Pooled:
    """Pool two or more estimates, each of which has a positive standard error."""
    k, variances = len(values), errors**2
    between = _between_variance(values, variances)
    weights, own = 1 / (variances + between), 1 / variances
    mean = weights @ values / weights.sum()
    variance = max(weights @ (values - mean) ** 2 / (k - 1), 1.0) / weights.sum()
    half_width = scipy.special.stdtrit(k - 1, 0.975) * np.sqrt(variance)
    prediction = scipy.special.stdtrit(k - 1, 0.975) * np.sqrt(variance + between) if k > 2 else np.nan
    typical = (k - 1) * own.sum() / (own.sum() ** 2 - own @ own)  # the variance within centres, for I^2
    limits = (mean - half_width, mean + half_width, mean - prediction, mean + prediction)
    return Pooled(mean, *limits, np.sqrt(between), between / (between + typical))


def pool_ratios(observed: np.ndarray, expected: np.ndarray, sizes: np.ndarray) -> Pooled:
    """Pool the logarithm of observed / expected risk, where each observed one is a share of so many subjects.

    A centre with more events by chance has both a higher ratio and a smaller error, so weights from its own
    error would raise the mean. They come from the ratio that the pooled model expects of it instead: this is
    penalised quasi-likelihood for a binomial model with a log link (Breslow and Clayton, JASA 1993;88:9).
    """
    fitted = np.log(((sizes * observed + 0.5) / (sizes + 1)) / expected)
    for _ in range(_ROUNDS):
        risk = np.minimum(expected * np.exp(fitted), 0.999)
        values, variances = np.log(risk / expected) + observed / risk - 1, (1 - risk) / (risk * sizes)
        pooled = pool(values, np.sqrt(variances))
        own = pooled.tau**2 / (pooled.tau**2 + variances)
        if np.abs(step := pooled.estimate + own * (values - pooled.estimate) - fitted).max() < 1e-6:
            break
        fitted += step.clip(-1, 1)
    return pooled


def _between_variance(values: np.ndarray, variances: np.ndarray) -> float:
    """The variance tau^2. Its restricted likelihood can have two peaks, so ever finer grids are searched."""
    low, high = 0.0, 2 * np.ptp(values)
    for _ in range(6):
        tau = np.linspace(low, high, 201)
        weights = 1 / (variances + tau[:, None] ** 2)
        total = weights.sum(axis=1)
        residuals = values - (weights @ values / total)[:, None]
        best = int(np.argmax(np.sum(np.log(weights) - weights * residuals**2, axis=1) - np.log(total)))
        low, high = tau[max(best - 1, 0)], tau[min(best + 1, 200)]
    return float(low**2)
