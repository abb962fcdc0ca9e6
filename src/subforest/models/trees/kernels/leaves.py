"""What leaves hold, and how the builder fills them."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import COPIES, MEMBERS_AHEAD, ROW_BIT, Node
from subforest.models.trees.kernels.sampling import normal
from subforest.models.trees.kernels.vectors import (
    LANES,
    advance,
    floats,
    load,
    multiply_add,
    prefetch,
    store,
)


class DenseLeaves(NamedTuple):
    """Every leaf has a number for each cell."""

    width: int  # a multiple of LANES
    means: Any  # (leaves, width) float32


class SparseLeaves(NamedTuple):
    """Every leaf lists a few of many cells."""

    width: int
    start: Any  # (leaves + 1,) int64
    cell: Any  # (entries,) uint16
    amount: Any  # (entries,) float64


Leaves = DenseLeaves | SparseLeaves


@step
def sum_leaf(data: Any, node: Node, found: Any, leaf: int) -> None:
    found.size[leaf] = node.size
    for part in range(data.n_vectors):
        sums = floats(0)
        for i in range(node.n_members):
            member, coming = node.members[i], node.members[i + MEMBERS_AHEAD // 4]
            prefetch(data.contents, ((coming >> ROW_BIT) * data.n_vectors + part) * LANES)
            contents = load(data.contents, (member >> ROW_BIT) * data.n_vectors + part)
            sums = multiply_add(contents, floats(member & COPIES), sums)
        store(found.means, leaf * data.n_vectors + part, sums)


@step
def noisy_means(data: Any, state: Any, found: Any, first: int, stop: int) -> None:
    """Add noise to the sums in one tree's leaves, and turn them into departures from that tree's mean."""
    n_vectors, size = data.n_vectors, np.float32(0)
    for leaf in range(first, stop):
        sums, size = advance(found.means, leaf * n_vectors * LANES), size + found.size[leaf]
        for row in range(data.n_noises):
            multiple = floats(normal(state))
            for part in range(n_vectors):
                store(sums, part, load(sums, part) + multiple * load(data.noise, row * n_vectors + part))
    for part in range(n_vectors):
        total = floats(0)
        for leaf in range(first, stop):
            total += load(found.means, leaf * n_vectors + part)
        for leaf in range(first, stop):
            mean = load(found.means, leaf * n_vectors + part) / found.size[leaf]
            store(found.means, leaf * n_vectors + part, mean - total / size)
