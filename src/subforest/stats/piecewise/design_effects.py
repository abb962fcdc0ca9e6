"""How much a weighted or clustered sample really tells.

A weighted likelihood gives the right estimates, but not the right evidence. A *design effect* is the true
variance of a score, by the sandwich, over the variance that the likelihood assumes (Kish, Survey Sampling,
1965). Dividing the log likelihood by it mends the evidence. With five copies of each patient, it is 5.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from subforest.core.outcome import Outcome
from subforest.stats.estimate import by_cluster, covariance, ratio

_CHUNK = 2048  # rows


def in_cluster_order(outcome: Outcome) -> np.ndarray | slice:
    """The order of rows that `Clusters` and the trees need, in which each cluster's rows lie together."""
    return slice(None) if outcome.cluster is None else np.argsort(outcome.cluster, kind="stable")


def person_shares(outcome: Outcome) -> np.ndarray:
    """Each row's share of its patient. Rows whose shares add up to 10 are those of at least 10 people."""
    if outcome.patient is None:
        return np.ones(len(outcome))
    return (1 + 1e-9) / np.bincount(outcome.patient)[outcome.patient]  # so that three thirds reach 1


def one_row_each(outcome: Outcome) -> np.ndarray | slice:
    """A row of each patient. Patients take turns, so that early and late visits are both among them."""
    if outcome.patient is None:
        return slice(None)
    counts = np.bincount(outcome.patient)
    counts = counts[counts > 0]
    return np.argsort(outcome.patient, kind="stable")[np.cumsum(counts) - 1 - np.arange(len(counts)) % counts]


def by_patient(values: np.ndarray, outcome: Outcome) -> np.ndarray:
    """The sums of values (..., rows) over each patient's rows."""
    return by_cluster(values, replace(outcome, weight=None, cluster=outcome.patient))


def event_weight(outcome: Outcome) -> float:
    """What a patient's event typically counts for, among these rows with events. It is the design effect
    that remains if nothing else is uncertain, so that weights divided by it count effective events."""
    totals = by_patient(outcome.weights, outcome) if len(outcome) else np.ones(1)
    return float(totals @ totals / totals.sum())


class Batch(NamedTuple):
    """Whole clusters. It has several chunks only if it is one large cluster."""

    chunks: list[slice]
    parts: list[Outcome]  # of each chunk, without weights, and with its clusters numbered from 0

    def sums(self, read: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The sums (..., clusters) of `read(rows)` (..., rows), which is already weighted."""
        return np.sum([by_cluster(read(rows), part) for rows, part in zip(*self, strict=True)], axis=0)


class Clusters:
    """Sums by cluster, a few clusters at a time, for values that would not fit in memory all at once."""

    def __init__(self, outcome: Outcome) -> None:
        """The rows are `in_cluster_order`. Without clusters, each row is one."""
        n, self.outcome = len(outcome), replace(outcome, weight=None)
        starts = np.arange(n + 1)
        if outcome.cluster is not None:
            starts = np.flatnonzero(np.diff(outcome.cluster, prepend=-1, append=-1))
        after = np.searchsorted(starts, np.arange(0, n, _CHUNK), side="right")
        large = starts[after] - starts[after - 1] > _CHUNK
        edges = np.unique([*starts[after - 1], *starts[after[large]], n]).tolist()
        self.batches = [self._batch(start, stop) for start, stop in pairwise(edges)]

    def _batch(self, start: int, stop: int) -> Batch:
        chunks = [slice(first, min(first + 2 * _CHUNK, stop)) for first in range(start, stop, 2 * _CHUNK)]
        parts = [self.outcome.take(rows) for rows in chunks]
        if self.outcome.cluster is not None:
            codes = (np.unique(self.outcome.cluster[rows], return_inverse=True)[1] for rows in chunks)
            parts = [replace(part, cluster=own) for part, own in zip(parts, codes, strict=True)]
        return Batch(chunks, parts)

    def sums(self, read: Callable[[slice], np.ndarray]) -> Iterator[np.ndarray]:
        return (batch.sums(read) for batch in self.batches)

    def slope_effect(self, predictor: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> float:
        """The design effect of a predictor's slope, at least 1, from weighted arrays (periods, subjects)."""
        centred = predictor - ratio(np.vecdot(predictor, expected), expected.sum(axis=1))[:, None]
        scores, information = (
            (centred * (observed - expected)).sum(axis=0),
            (centred**2 * expected).sum(axis=0),
        )
        total = max(information.sum(), 1e-300)
        scores -= information * (scores.sum() / total)
        return max(float(covariance(by_cluster(scores, self.outcome))) / total, 1.0)


def discount(information: np.ndarray, coef: np.ndarray, scores: Iterable[np.ndarray]) -> np.ndarray:
    """The matrix by which to multiply a likelihood's score and information, to allow for the design.

    `scores` are those of the clusters (terms, clusters), in batches. The whole sandwich would be too noisy to
    invert where terms are many and clusters few. So the terms are first made uncorrelated, with the least
    change, and each gets its own design effect. One more goes to the fitted score, along which the high-risk
    controls of a case-cohort sample weigh most. The likelihood's maximum stays where it was.
    """
    sd = np.sqrt(information.diagonal().clip(1e-12))
    variances, directions = np.linalg.eigh(information / np.outer(sd, sd))
    variances, directions = variances[variances > 1e-7], directions[:, variances > 1e-7]
    root = sd[:, None] * (directions * np.sqrt(variances)) @ directions.T
    inverse = (directions / np.sqrt(variances)) @ directions.T / sd
    fitted = coef @ root / max(np.linalg.norm(coef @ root), 1e-300)
    contrasts, sums = np.vstack([inverse, fitted @ inverse]), np.zeros((2, len(coef) + 1))
    for batch in scores:
        squares = np.square(contrasts @ batch)
        sums += squares.sum(axis=1), np.vecdot(squares, squares)
    # A variance that rests on a few clusters tends to be too small, by about their share of it.
    robust = sums[0] + ratio(sums[1], sums[0])
    effects = ratio(robust[:-1], np.square(directions).sum(axis=1).round(6)).clip(1)
    along = effects * fitted
    excess = max(robust[-1] - along @ fitted, 0) / max(along @ fitted, 1) ** 2
    return root @ np.linalg.solve(np.diag(effects) + excess * np.outer(along, along), inverse)
