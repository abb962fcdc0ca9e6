"""A statistic with its uncertainty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z95 = 1.959963984540054  # standard errors to each side of a 95% interval


class Estimate(NamedTuple):
    """`influence` holds each subject's share of the sampling error, so that two statistics of the same
    subjects can be compared. A statistic that is undefined has the value NaN and the reason in `note`."""

    value: float
    se: float
    influence: np.ndarray | None = None
    note: str = ""


def undefined(reason: str) -> Estimate:
    return Estimate(np.nan, np.nan, None, reason)


def covariance(influence: np.ndarray) -> np.ndarray:
    """The covariance of statistics with these influence values (statistics, independent subjects)."""
    return influence @ influence.T


def standard_error(influence: np.ndarray) -> float:
    return float(np.sqrt(covariance(influence)))


def from_terms(value: float, terms: np.ndarray) -> Estimate:
    """A statistic whose sampling error is that of the mean of these terms, one a subject: sd / sqrt(n)."""
    n = len(terms)
    influence = (terms - terms.mean()) / n
    se = standard_error(influence) * np.sqrt(n / (n - 1)) if n > 1 else np.nan
    return Estimate(float(value), float(se), influence)


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """above / below where `below` is positive, and `otherwise` elsewhere."""
    shape = np.broadcast_shapes(above.shape, below.shape)
    return np.divide(above, below, out=np.full(shape, otherwise), where=below > 0)


def quantiles(ascending: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """numpy's default quantiles along a last axis that is already sorted."""
    place = np.array(shares) * (ascending.shape[-1] - 1)
    below, above = ascending[..., place.astype(np.intp)], ascending[..., np.ceil(place).astype(np.intp)]
    return below + (above - below) * (place % 1)
