"""A statistic with its uncertainty."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.outcome import Outcome

Z95 = 1.959963984540054  # standard errors to each side of a 95% interval


class Estimate(NamedTuple):
    """`influence` holds each cluster's share of the sampling error, so that two statistics of the same
    subjects can be compared. A statistic that is undefined has the value NaN and the reason in `note`."""

    value: float
    se: float
    influence: np.ndarray | None = None
    note: str = ""


def undefined(reason: str) -> Estimate:
    return Estimate(np.nan, np.nan, None, reason)


def by_cluster(influence: np.ndarray, outcome: Outcome) -> np.ndarray:
    """The independent shares of the sampling error, from what one copy of each row does (..., rows).

    Each row's influence is multiplied by its weight, and those of a cluster are added up. The variance that
    follows is the infinitesimal jackknife's, or the sandwich (Lin and Wei, JASA 1989;84:1074).
    """
    if outcome.weight is not None:
        influence = influence * outcome.weight
    if outcome.cluster is None:
        return influence
    present = np.bincount(outcome.cluster) > 0
    sums = [np.bincount(outcome.cluster, each)[present] for each in influence.reshape(-1, len(outcome))]
    return np.reshape(sums, (*influence.shape[:-1], np.count_nonzero(present)))


def covariance(influence: np.ndarray) -> np.ndarray:
    """The covariance of statistics with these influence values (statistics, independent shares)."""
    return influence @ influence.T


def standard_error(influence: np.ndarray) -> float:
    return float(np.sqrt(covariance(influence)))


def from_influence(value: float, influence: np.ndarray, outcome: Outcome) -> Estimate:
    """A statistic that one more copy of each row would change by its `influence`."""
    influence = by_cluster(influence, outcome)
    return Estimate(float(value), standard_error(influence), influence)


def from_terms(value: float, terms: np.ndarray, outcome: Outcome) -> Estimate:
    """A statistic whose sampling error is that of the mean of these terms, one a row: sd / sqrt(n)."""
    found = from_influence(value, (terms - mean(terms, outcome)) / total_weight(outcome), outcome)
    n = outcome.n_clusters
    return found._replace(se=found.se * np.sqrt(n / (n - 1)) if n > 1 else np.nan)


def mean(values: np.ndarray, outcome: Outcome) -> Any:
    """The population's mean of values (rows, ...)."""
    if outcome.weight is None:
        return values.mean(axis=0)
    return np.tensordot(outcome.weight, values, 1)[()] / outcome.weight.sum()


def total_weight(outcome: Outcome) -> float:
    return len(outcome) if outcome.weight is None else float(outcome.weight.sum())


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """above / below where `below` is positive, and `otherwise` elsewhere."""
    shape = np.broadcast_shapes(above.shape, below.shape)
    return np.divide(above, below, out=np.full(shape, otherwise), where=below > 0)


def cloglog(risk: np.ndarray | float, edge: float = 1e-15) -> np.ndarray:
    """log(-log(1 - risk)), the scale of a log hazard. Risks are first kept `edge` away from 0 and 1."""
    return np.log(-np.log1p(-np.clip(risk, edge, 1 - edge)))


def quantiles(ascending: np.ndarray, shares: Any, sizes: np.ndarray | None = None) -> np.ndarray:
    """numpy's default quantiles along a sorted last axis, with `sizes` copies of each value."""
    passed = None if sizes is None else np.cumsum(sizes)
    place = np.array(shares) * ((ascending.shape[-1] if passed is None else passed[-1]) - 1)
    below, above = (
        ascending[..., each.astype(np.intp) if passed is None else passed[:-1].searchsorted(each, "right")]
        for each in (np.floor(place), np.ceil(place))
    )
    return below + (above - below) * (place % 1)
