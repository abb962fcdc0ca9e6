"""Folds, subsamples and bootstrap samples. Each takes the rows as independent."""

from collections.abc import Iterator

import numpy as np

from subforest.core.outcome import Outcome

FOLDS = 5


def assign_folds(outcome: Outcome, seed: int, count: int = FOLDS) -> np.ndarray:
    """Each subject's fold. Neighbours in status and time go to different folds, so all folds are alike."""
    rng, folds = np.random.default_rng(seed), np.empty(len(outcome), np.intp)
    order = np.lexsort([rng.random(len(outcome)), outcome.time, outcome.status])
    deals = rng.permuted(np.tile(np.arange(count), (-(-len(outcome) // count), 1)), axis=1)
    folds[order] = deals.ravel()[: len(outcome)]
    return folds


def held_out(outcome: Outcome, share: float, seed: int) -> np.ndarray:
    """Marks a random `share` of the subjects of each status."""
    order = np.lexsort([np.random.default_rng(seed).random(len(outcome)), outcome.status])
    marked = np.empty(len(outcome), bool)
    marked[order] = np.diff(np.floor(np.arange(len(outcome) + 1) * share)) > 0
    return marked


def subsample(outcome: Outcome, parts: int, rng: np.random.Generator) -> np.ndarray:
    """The ascending rows of a random sample, stratified by status, of 1 / `parts` of the subjects."""
    shuffled = rng.permutation(len(outcome))
    by_status = shuffled[np.argsort(outcome.status[shuffled], kind="stable")]
    return np.sort(by_status[rng.integers(parts) :: parts])


def bootstrap(outcome: Outcome, replicates: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The copies of each subject in each bootstrap sample."""
    for _ in range(replicates):
        yield np.bincount(rng.integers(len(outcome), size=len(outcome)), minlength=len(outcome))
