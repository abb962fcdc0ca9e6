"""Rubin's rules: intervals and tests that allow for imputation where there was any."""

from typing import Any

import numpy as np
import scipy

from subforest.stats.estimate import ratio

_INFINITE_DF = 1e12  # degrees of freedom, with which t is normal


def wald_test(coef: np.ndarray, covariance: np.ndarray, between: np.ndarray, m: int) -> tuple[float, float]:
    """Chi-square and p that the coefficients are all 0. `between` is the `between_part` of the covariance.

    With m imputed data sets, it is the test D1 of Li, Raghunathan and Rubin (JASA 1991;86:1065).
    """
    k, precision = len(coef), np.linalg.inv(covariance - between)
    r, t = max(np.trace(between @ precision) / k, 1e-9), k * (m - 1)
    chi_square = coef @ precision @ coef / (1 + r)
    if m == 1:
        return chi_square, scipy.special.chdtrc(k, chi_square)
    few = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    freedom = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2 if t > 4 and k > 1 else few
    return chi_square, scipy.special.fdtrc(k, min(freedom, _INFINITE_DF), chi_square / k)


def pooled_chi_squares(statistics: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chi-square and p for each column of (data sets, tests): D2 of Li et al. (Stat Sinica 1991;1:65)."""
    m = len(statistics)
    if m == 1:
        return statistics[0], scipy.special.chdtrc(df, statistics[0])
    r = (1 + 1 / m) * np.sqrt(statistics.clip(0)).var(axis=0, ddof=1)
    f = np.maximum((statistics.mean(axis=0) / df - (m + 1) / (m - 1) * r) / (1 + r), 0)
    return f * df, scipy.special.fdtrc(df, df ** (-3 / m) * _degrees_of_freedom(m, r / (1 + r)), f)


def between_part(squares: np.ndarray, m: Any) -> np.ndarray:
    """(1 + 1/m) B of the total W + (1 + 1/m) B, from the sums of squares of m estimates around their mean."""
    return (1 + 1 / m) * squares / np.maximum(m - 1, 1)


def t_inference(
    estimate: np.ndarray, se: np.ndarray, between: np.ndarray, m: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The half-width of the 95% interval, and the p-value against 0. `between` is that part of se^2."""
    freedom = _degrees_of_freedom(m, ratio(between, se**2))
    statistic = np.where(estimate == 0, 0.0, ratio(np.abs(estimate), se, np.inf))
    p_value = np.where(np.isnan(se), np.nan, 2 * scipy.special.stdtr(freedom, -statistic))
    return scipy.special.stdtrit(freedom, 0.975) * se, p_value


def _degrees_of_freedom(m: Any, share_between: np.ndarray) -> np.ndarray:
    return np.maximum(m - 1, 1) / np.maximum(share_between**2, 1 / _INFINITE_DF)
