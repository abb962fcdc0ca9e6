"""Out-of-bag permutation importance, and its sampling error."""

from typing import Any

import numpy as np

from subforest.core.outcome import EVENT
from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.growth import Fit, TreeSet, grow_one_cause
from subforest.models.trees.building import tree_seeds, trees_per_batch
from subforest.models.trees.grown_trees import as_subjects
from subforest.models.trees.kernels.descent import Descent
from subforest.models.trees.kernels.permutation import Block, permute_trees
from subforest.models.trees.kernels.sampling import Sampler
from subforest.models.trees.ranking import training_set
from subforest.stats.resampling import subsample
from subforest.stats.risk_table import RiskTable


def permutation_importance(fit: Fit, workers: Workers = SERIAL) -> tuple[np.ndarray, np.ndarray]:
    """Each covariate's mean fall in a tree's out-of-bag Harrell's C, and that mean's Monte Carlo error.

    Trees without a comparable pair out of bag are left out; with no tree left, the result is NaN.
    """
    return _importance(fit.x, fit.sets[0], workers)


def _importance(x: np.ndarray, trees: TreeSet, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_columns = x.shape
    subjects, test = as_subjects(x, trees.level_start), trees.criterion

    def allocate() -> tuple[Any, ...]:
        descent = Descent.allocate(trees.built.found.marker, n_rows, n_columns, trees.built.depth)
        block = Block.allocate(n_rows, n_columns, descent.room)
        return block, Sampler.allocate(n_rows, test.n_slots), descent

    def permute(numbers: range, space: tuple[Any, ...]) -> np.ndarray:
        falls = np.empty((len(numbers), n_columns))
        permute_trees(
            trees.built.trees,
            subjects,
            test.observed,
            test.n_slots,
            test.life_table,
            trees.rules,
            trees.seeds,
            numbers.start,
            *space,
            falls,
        )
        falls = falls[~np.isnan(falls[:, 0])]
        return np.stack([np.full(n_columns, len(falls)), falls.sum(axis=0), np.square(falls).sum(axis=0)])

    batches = workers.run(
        permute, len(trees.seeds), trees_per_batch(n_rows), allocate, "Permuting covariates"
    )
    count, total, squares = sum(batches, np.zeros((3, n_columns)))
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / count
        return mean, np.sqrt(np.maximum(squares / count - mean**2, 0) / (count - 1))


def sampling_variance(fit: Fit, resamples: int, workers: Workers) -> np.ndarray:
    """How much the importance would vary between cohorts, from forests on random parts of this one.

    The variance between random 1/k parts, over k - 1, estimates that of the whole (the delete-d jackknife;
    Shao and Wu 1989), once each small forest's own Monte Carlo variance is taken off. The parts are halves,
    or less while that leaves 20,000 subjects and 500 events.
    """
    n_trees, levels = max(len(fit.sets[0].seeds) // 10, 10), np.diff(fit.sets[0].level_start)
    k = max(min(len(fit.x) // 20_000, int((fit.outcome.status == EVENT).sum()) // 500), 2)

    def part(number: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([fit.sets[0].seeds[0], number])
        rows = subsample(fit.outcome, k, rng)
        data = training_set(fit.x[rows], levels, fit.settings.pooled, SERIAL)
        table = RiskTable.of(fit.outcome.take(rows).against_rest())
        seeds = tree_seeds(int(rng.integers(2**63)), n_trees + 1)
        trees = grow_one_cause(data, table, fit.settings, seeds, SERIAL)
        return _importance(fit.x[rows], trees, SERIAL)

    parts = workers.map(part, range(resamples), "Resampling importance")
    means, errors = (np.ma.masked_invalid(values) for values in zip(*parts, strict=True))
    between = means.var(axis=0, ddof=1) - np.square(errors).mean(axis=0)
    return np.maximum(between.filled(np.nan), 0) / (k - 1)
