"""The level and the slope behind a patient's noisy measurements, from those made so far.

Each patient has a line of their own, as in a mixed model with a random intercept and slope. Level and slope
also drift, each as a Brownian motion, so old measurements count for less. That is the local linear trend
model in continuous time. The Kalman filter gives its likelihood, and each patient's best linear unbiased
prediction. It runs forward in time, so nothing that it gives depends on a later measurement.
"""

from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.compilation import kernel
from subforest.core.disclosure import shared_values, significant

_MOST_MEASUREMENTS = 30_000  # the eight parameters gain nothing from more


class Series(NamedTuple):
    """Measurements in the order of patient and time. No patient has two at one time."""

    patient: np.ndarray
    time: np.ndarray
    value: np.ndarray

    def take(self, rows: np.ndarray) -> "Series":
        return Series(*(each[rows] for each in self))


class Trend(NamedTuple):
    """The model of one measurement. If it has a `floor`, it is of the logarithm, and less counts as that.

    `parameters` are the means of level and slope at a patient's first measurement, their variances and
    covariance, the variances that each gains in a unit of time, and the variance of the noise.
    """

    parameters: list[float]
    floor: float | None = None

    @classmethod
    def fit(cls, series: Series) -> "Trend":
        """By maximum likelihood, of the values or of their logarithms: whichever fits better."""
        series = series.take(series.patient % -(-len(series.value) // _MOST_MEASUREMENTS) == 0)
        fits: list[tuple[float, np.ndarray, float | None]] = [(*_maximum_likelihood(series), None)]
        lowest = np.minimum.reduceat(series.value, np.unique(series.patient, return_index=True)[1])
        floor = float(shared_values(np.quantile(series.value, [0.01]), among=lowest)[0]) / 4
        if lowest.min() >= 0 and floor > 0:
            logs = np.log(series.value.clip(floor))
            deviance, parameters = _maximum_likelihood(series._replace(value=logs))
            fits.append((deviance + 2 * logs.sum(), parameters, floor))  # with the Jacobian
        _, parameters, chosen = min(fits, key=lambda fit: fit[0])
        return cls([significant(each, 5) for each in parameters], chosen)

    def filtered(self, series: Series) -> tuple[np.ndarray, np.ndarray]:
        """Level and slope, on the model's scale, as they were known after each measurement."""
        value = series.value if self.floor is None else np.log(series.value.clip(self.floor))
        level, slope = np.empty((2, len(value)))
        _filter(series.patient, series.time, value, np.array(self.parameters, float), level, slope)
        return level, slope

    def after(self, level: np.ndarray, slope: np.ndarray, gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `filtered` level a `gap` later, and its change per unit of time, in the values' own unit."""
        level = level + gap * slope
        return (level, slope) if self.floor is None else (np.exp(level), np.exp(level) * slope)


def _maximum_likelihood(series: Series) -> tuple[float, np.ndarray]:
    """The deviance and the parameters. The search is in units of the values' and the times' spread."""
    patient, time, value = series
    since_first = time - time[np.searchsorted(patient, patient)]
    mean, sd, span = value.mean(), value.std() or 1.0, since_first.std() or 1.0
    units = sd / span ** np.array([0, 1, 0.5, 1.5, 0])
    level, slope = np.empty((2, len(value)))

    def parameters(free: np.ndarray) -> np.ndarray:
        of_level, of_slope, *others = units * np.exp(free[3:])
        spread = of_level**2, np.tanh(free[2]) * of_level * of_slope, of_slope**2
        return np.array([mean + sd * free[0], sd / span * free[1], *spread, *np.square(others)])

    def mean_deviance(free: np.ndarray) -> float:
        return _filter(patient, time, value, parameters(free), level, slope) / len(value) - 2 * np.log(sd)

    start, bounds = [0, 0, 0, -0.3, -1.5, -1.5, -2, -1], [(-10, 10)] * 2 + [(-2, 2)] + [(-6, 3)] * 5
    best = scipy.optimize.minimize(mean_deviance, start, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    return (best.fun + 2 * np.log(sd)) * len(value), parameters(best.x)


@kernel
def _filter(
    patient: np.ndarray,
    time: np.ndarray,
    value: np.ndarray,
    parameters: np.ndarray,
    levels: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Fill in `levels` and `slopes`, and return -2 log likelihood, less a constant."""
    level_drift, slope_drift, noise = parameters[5], parameters[6], parameters[7]
    deviance = level = slope = var_level = covariance = var_slope = 0.0
    for i in range(len(value)):
        if i == 0 or patient[i] != patient[i - 1]:
            level, slope = parameters[0], parameters[1]
            var_level, covariance, var_slope = parameters[2], parameters[3], parameters[4]
        else:
            gap = time[i] - time[i - 1]
            level += gap * slope
            var_level += gap * (2 * covariance + gap * var_slope + level_drift + gap**2 * slope_drift / 3)
            covariance += gap * (var_slope + gap * slope_drift / 2)
            var_slope += gap * slope_drift
        error, variance = value[i] - level, var_level + noise
        deviance += np.log(variance) + error**2 / variance
        level += var_level / variance * error
        slope += covariance / variance * error
        var_slope -= covariance**2 / variance
        covariance *= noise / variance
        var_level *= noise / variance
        levels[i], slopes[i] = level, slope
    return deviance
