"""Folds, subsamples and bootstrap samples. The rows of a cluster stay together in all of them."""

from collections.abc import Iterator

import numpy as np

from subforest.core.outcome import Outcome

FOLDS = 5


def assign_folds(outcome: Outcome, seed: int, count: int = FOLDS) -> np.ndarray:
    """Each row's fold. Neighbours in status and time go to different folds, so all folds are alike."""
    (clusters, own), rng = _clusters(outcome), np.random.default_rng(seed)
    size, count = len(clusters), min(count, len(clusters))
    order = np.lexsort([rng.random(size), clusters.time, clusters.status])
    deals = rng.permuted(np.tile(np.arange(count), (-(-size // count), 1)), axis=1)
    folds = np.empty(size, np.intp)
    folds[order] = deals.ravel()[:size]
    return folds[own]


def held_out(outcome: Outcome, share: float, seed: int) -> np.ndarray:
    """Marks a random `share` of the subjects of each status."""
    clusters, own = _clusters(outcome)
    order = np.lexsort([np.random.default_rng(seed).random(len(clusters)), clusters.status])
    marked = np.empty(len(clusters), bool)
    marked[order] = np.diff(np.floor(np.arange(len(clusters) + 1) * share)) > 0
    return marked[own]


def subsample(outcome: Outcome, parts: int, rng: np.random.Generator) -> np.ndarray:
    """The ascending rows of a random sample, stratified by status, of 1 / `parts` of the subjects."""
    clusters, own = _clusters(outcome)
    shuffled, drawn = rng.permutation(len(clusters)), np.zeros(len(clusters), bool)
    by_status = shuffled[np.argsort(clusters.status[shuffled], kind="stable")]
    drawn[by_status[rng.integers(parts) :: parts]] = True
    return np.flatnonzero(drawn[own])


def bootstrap(outcome: Outcome, replicates: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The copies of each row in each bootstrap sample."""
    clusters, own = _clusters(outcome)
    for _ in range(replicates):
        yield np.bincount(rng.integers(len(clusters), size=len(clusters)), minlength=len(clusters))[own]


def bayesian_bootstrap(outcome: Outcome, rng: np.random.Generator) -> np.ndarray:
    """A random weight with mean 1 for each row, which is shared within a cluster."""
    if outcome.cluster is None:
        return rng.standard_exponential(len(outcome))
    return rng.standard_exponential(outcome.cluster.max() + 1)[outcome.cluster]


def _clusters(outcome: Outcome) -> tuple[Outcome, np.ndarray | slice]:
    """An outcome with a row that stands for each cluster, and the place in it of each old row.

    A patient is described by their last row. A cluster of several has its number of events of interest in
    place of a time, so that folds are alike in their events.
    """
    if outcome.cluster is None:
        return outcome, slice(None)
    own = (np.cumsum(np.bincount(outcome.cluster) > 0) - 1)[outcome.cluster]
    if outcome.n_clusters < outcome.n_patients:
        events = np.bincount(own, outcome.status == 1)
        return Outcome(events, (events > 0).astype(np.int8), outcome.causes), own
    order = np.lexsort([outcome.time, own])
    return outcome.take(order[np.cumsum(np.bincount(own)) - 1]), own
