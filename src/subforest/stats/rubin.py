"""Rubin's rules: intervals and tests that allow for imputation where there was any."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from subforest.stats.estimate import ratio

_ENDLESS = 1e12  # degrees of freedom, with which t is normal


class Coefficients(NamedTuple):
    """By Rubin's rules, `covariance` is W + (1 + 1/m) B over m data sets; `between` is its second part."""

    coef: np.ndarray
    covariance: np.ndarray
    between: np.ndarray
    imputations: int

    @classmethod
    def pooled(cls, coefs: np.ndarray, covariances: np.ndarray) -> "Coefficients":
        m, coef = len(coefs), coefs.mean(axis=0)
        between = between_part((coefs - coef).T @ (coefs - coef), m)
        return cls(coef, covariances.mean(axis=0) + between, between, m)

    def ratios(self, contrasts: np.ndarray) -> dict[str, np.ndarray]:
        """For each row of contrasts: its value and error, its exponential with 95% limits, and Wald's p."""
        coef, variance = contrasts @ self.coef, np.vecdot(contrasts @ self.covariance, contrasts)
        between = np.vecdot(contrasts @ self.between, contrasts) if self.imputations > 1 else 0 * variance
        se = np.sqrt(np.where(variance > 0, variance, np.nan))
        margin, p_value = t_inference(coef, se, between, self.imputations)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            found = [coef, se, *np.exp([coef, coef - margin, coef + margin]), p_value]
        return dict(zip(["coef", "se", "hazard_ratio", "lower", "upper", "p_value"], found, strict=True))

    def wald(self, terms: list[int]) -> tuple[float, float]:
        """Chi-square and p that these coefficients are all 0. After imputation it is the test D1 of Li,
        Raghunathan and Rubin (JASA 1991;86:1065)."""
        coef, block, k = self.coef[terms], np.ix_(terms, terms), len(terms)
        if np.isnan(self.covariance[block]).any():
            return np.nan, np.nan
        between = self.between[block] if self.imputations > 1 else np.zeros((k, k))
        precision = np.linalg.inv(self.covariance[block] - between)
        r, t = max(np.trace(between @ precision) / k, 1e-9), k * (self.imputations - 1)
        chi_square = coef @ precision @ coef / (1 + r)
        if self.imputations == 1:
            return chi_square, scipy.special.chdtrc(k, chi_square)
        few = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
        freedom = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2 if t > 4 and k > 1 else few
        return chi_square, scipy.special.fdtrc(k, min(freedom, _ENDLESS), chi_square / k)


def pooled_chi_squares(statistics: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chi-square and p for each column of (data sets, tests): D2 of Li et al. (Stat Sinica 1991;1:65)."""
    m = len(statistics)
    if m == 1:
        return statistics[0], scipy.special.chdtrc(df, statistics[0])
    r = (1 + 1 / m) * np.sqrt(statistics.clip(0)).var(axis=0, ddof=1)
    f = np.maximum((statistics.mean(axis=0) / df - (m + 1) / (m - 1) * r) / (1 + r), 0)
    return f * df, scipy.special.fdtrc(df, df ** (-3 / m) * _freedom(m, r / (1 + r)), f)


def between_part(squares: np.ndarray, m: Any) -> np.ndarray:
    """(1 + 1/m) B, from the sums of squares and products of m estimates around their mean."""
    return (1 + 1 / m) * squares / np.maximum(m - 1, 1)


def t_inference(
    estimate: np.ndarray, se: np.ndarray, between: np.ndarray, m: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The half-width of the 95% interval, and the p-value against 0. `between` is that part of se^2."""
    freedom = _freedom(m, ratio(between, se**2))
    statistic = np.where(estimate == 0, 0.0, ratio(np.abs(estimate), se, np.inf))
    p_value = np.where(np.isnan(se), np.nan, 2 * scipy.special.stdtr(freedom, -statistic))
    return scipy.special.stdtrit(freedom, 0.975) * se, p_value


def _freedom(m: Any, share_between: np.ndarray) -> np.ndarray:
    return np.maximum(m - 1, 1) / np.maximum(share_between**2, 1 / _ENDLESS)
