"""Runs the tree builder on threads, for any criterion."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subforest.core.threads import Workers
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.builder import Criterion, Work, grow_trees
from subforest.models.trees.kernels.categories import Levels
from subforest.models.trees.kernels.layout import (
    FINDING_DTYPES,
    TREE_DTYPES,
    Findings,
    Rules,
    TrainingSet,
    Trees,
    laid_out,
    scratch,
)
from subforest.models.trees.kernels.leaves import DenseLeaves
from subforest.models.trees.kernels.sampling import Sampler, mark_samples
from subforest.models.trees.kernels.scan import Scan
from subforest.models.trees.kernels.vectors import LANES

Seed = int | np.random.SeedSequence

_ROWS_PER_BATCH = 40_000
VISIBILITY = 3.0  # one subject's effect on a cell of all the leaves together, in SDs of the added noise


class Built(NamedTuple):
    """The builder's output: the trees, the statistics of their nodes, and their greatest depth."""

    trees: Trees
    found: Findings
    depth: int

    def with_dense_leaves(self, data: TrainingSet) -> GrownTrees:
        width = data.n_vectors * LANES
        return GrownTrees(
            self.trees, DenseLeaves(width, self.found.means.reshape(-1, width)), data.level_start
        )


def tree_seeds(seed: Seed, count: int, secret: np.ndarray | None = None) -> np.ndarray:
    """With a `secret` from the training rows, the seed alone gives away neither the samples nor the noise."""
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    if secret is not None:
        digest = hashlib.sha256(sequence.generate_state(4).tobytes() + secret.tobytes()).digest()
        sequence = np.random.SeedSequence(int.from_bytes(digest, "little"))
    return sequence.generate_state(count, np.uint64)


def with_contents(
    data: TrainingSet, contents: np.ndarray, noise_shape: np.ndarray, share: float, n_trees: int
) -> TrainingSet:
    """Make each leaf hold the mean of the subjects' `contents` (from `vector_rows`), with noise for privacy.

    Each row of `noise_shape` (any, cells) is one independent noise, as large as one subject's effect on a
    leaf's sums. A subject has that effect in the `share` of the trees that drew them. So the noise grows as
    the root of the number of trees, and what is left of it in a prediction is the same for any number.
    """
    noise = np.zeros((len(noise_shape), contents.shape[1]), np.float32)
    noise[:, : noise_shape.shape[1]] = noise_shape * share * np.sqrt(n_trees) / VISIBILITY
    return data._replace(
        n_vectors=noise.shape[1] // LANES, contents=contents.ravel(), n_noises=len(noise), noise=noise.ravel()
    )


def trees_per_batch(n_rows: int) -> int:
    return min(max(_ROWS_PER_BATCH // n_rows, 1), 64)


def build(
    data: TrainingSet,
    criterion: Criterion,
    rules: Rules,
    seeds: np.ndarray,
    workers: Workers,
    cluster: np.ndarray | None = None,
) -> Built:
    """Grow a tree from each seed. The result does not depend on the threads."""
    batch, n_members, n_levels = trees_per_batch(data.n_rows), rules.n_draws, int(data.level_start[-1])
    n_slots = getattr(criterion, "n_slots", 0)

    def sizes(trees: int, nodes: int, leaves: int, steps: int) -> tuple[tuple[int, ...], ...]:
        return (
            Trees(trees + 1, nodes, nodes, nodes, nodes, trees * n_levels),
            Findings(nodes, leaves, leaves * data.n_vectors * LANES, leaves, leaves, steps, steps),
        )

    def allocate() -> tuple[Any, ...]:
        most = batch * (n_members // rules.striking_leaf + 1)
        in_trees, in_findings = sizes(batch, 2 * most, most, batch * n_members + 1)
        return (
            data._replace(ranks=laid_out(data.ranks)) if n_levels else data,
            criterion.with_room(),
            Trees(*map(np.zeros, in_trees, TREE_DTYPES)),
            Findings(*map(np.zeros, in_findings, FINDING_DTYPES)),
            Work.allocate(n_members, data.n_columns),
            Sampler.allocate(data.n_rows, n_slots, cluster),
            Scan.allocate(2 * rules.n_candidates, n_members, min(n_members, rules.max_exact)),
            Levels.allocate(int(np.diff(data.level_start).max())),
        )

    def grow_batch(numbers: range, space: tuple[Any, ...]) -> Built:
        n_leaves, n_steps, depth = grow_trees(
            *space[:2], rules, seeds[numbers.start : numbers.stop], *space[2:]
        )
        used = sizes(len(numbers), space[2].node_start[len(numbers)], n_leaves, n_steps)
        trees, found = (
            bundle._make(array[:size].copy() for array, size in zip(bundle, lengths, strict=True))
            for bundle, lengths in zip(space[2:4], used, strict=True)
        )
        return Built(trees, found, depth)

    return _joined(list(workers.run(grow_batch, len(seeds), batch, allocate, "Growing trees")))


def joined_trees(parts: Sequence[Trees]) -> Trees:
    """End to end, with the leaves numbered on."""
    firsts = np.cumsum([0] + [np.count_nonzero(part.column < 0) for part in parts], dtype=np.int32)
    renumbered = (part._replace(leaf=part.leaf + first) for part, first in zip(parts, firsts, strict=False))
    starts, *others = zip(*renumbered, strict=True)
    return Trees(np.cumsum(np.concatenate([[0], *map(np.diff, starts)])), *map(np.concatenate, others))


def _joined(batches: list[Built]) -> Built:
    trees, found, depths = zip(*batches, strict=True)
    return Built(joined_trees(trees), Findings(*map(_end_to_end, zip(*found, strict=True))), max(depths))


def _end_to_end(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    """The parts, joined so as to start on a cache line: a vector of a leaf's means then takes one read."""
    size = sum(map(len, parts))
    return np.concatenate(parts, out=scratch(size, parts[0].dtype)[:size])


def in_bag(
    rules: Rules,
    n_rows: int,
    seeds: np.ndarray,
    rows: np.ndarray | None = None,
    cluster: np.ndarray | None = None,
) -> np.ndarray:
    """Bits (trees, rows / 8), lowest first, for the rows (or those of `rows`) that each tree was grown on.

    With clusters, they are set for all rows of those that were drawn."""
    rules = rules if cluster is None else rules._replace(n_draws=n_rows)
    rows = np.arange(n_rows) if rows is None else rows
    bits = np.empty((len(seeds), -(-len(rows) // 8)), np.uint8)
    mark_samples(
        Sampler.allocate(n_rows, 0, cluster), rules, n_rows, seeds, np.resize(rows, 8 * bits.shape[1]), bits
    )
    return bits
