"""The Kalman filter against the multivariate normal distribution that it stands for."""

import numpy as np
import pytest

from subforest.stats.trend import Series, Trend

TRUE = [40, -2, 100, -6, 4, 3, 0.5, 16]


def moments(time, parameters):
    """Of the values at these times from the first, and their covariances with the last level and slope."""
    mean, slope, var_level, covariance, var_slope, level_drift, slope_drift, noise = parameters
    s, t = np.minimum.outer(time, time), np.maximum.outer(time, time)
    levels = var_level + covariance * (s + t) + var_slope * s * t + level_drift * s
    levels += slope_drift * s**2 * (3 * t - s) / 6
    with_slope = covariance + var_slope * time + slope_drift * time**2 / 2
    return mean + slope * time, levels + noise * np.eye(len(time)), levels[-1], with_slope


def draw(patients, rng):
    times = [np.append(0, np.sort(rng.uniform(0, 5, rng.integers(8)))) for _ in range(patients)]
    values = [rng.multivariate_normal(*moments(time, TRUE)[:2], method="cholesky") for time in times]
    patient = np.repeat(np.arange(patients), list(map(len, times)))
    return Series(patient, np.concatenate(times) + patient % 7, np.concatenate(values))


def test_level_and_slope_are_the_conditional_means():
    series = draw(20, np.random.default_rng(0))
    levels, slopes = Trend(TRUE).filtered(series)
    for i, patient in enumerate(series.patient):
        _, time, value = series.take((series.patient == patient) & (series.time <= series.time[i]))
        mean, covariance, with_level, with_slope = moments(time - time[0], TRUE)
        weights = np.linalg.solve(covariance, value - mean)
        assert levels[i] == pytest.approx(mean[-1] + with_level @ weights)
        assert slopes[i] == pytest.approx(TRUE[1] + with_slope @ weights)


def test_the_parameters_and_the_scale_are_found():
    series = draw(1500, np.random.default_rng(1))
    plain = Trend.fit(series._replace(value=series.value + 20))
    logged = Trend.fit(series._replace(value=np.exp(series.value / 10)))
    assert plain.floor is None and logged.floor
    np.testing.assert_allclose(np.take(plain.parameters, [0, 1, 2, 7]), [60, -2, 100, 16], rtol=0.1)
    np.testing.assert_allclose(np.take(logged.parameters, [0, 1, 2, 7]), [4, -0.2, 1, 0.16], rtol=0.1)
    level, trend = logged.after(np.log([20.0]), np.array([-0.1]), np.array([2.0]))
    np.testing.assert_allclose([level[0], trend[0]], [20 * np.exp(-0.2), -2 * np.exp(-0.2)])
