"""The criterion for residuals: how far apart the two sides' mean scores are.

Each subject has up to 15 scores, and the statistic is the sum of squares that a split explains in them. If
n_L of the node's n subjects are on one side, and their departures from the node's mean of a score add up to
S, that score adds S^2 / (n_L (n - n_L) / n). For the scores 1, 1 | 3, 3 that is (-2)^2 / 1 = 4.

Candidates are a few evenly spaced cuts from a random start, so nothing is sorted.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import MEMBERS_AHEAD, ROW_BIT, Node, scratch
from subforest.models.trees.kernels.sampling import random_below
from subforest.models.trees.kernels.scan import bin_keys
from subforest.models.trees.kernels.vectors import (
    HALF,
    LANES,
    advance,
    floats,
    load,
    prefetch,
    store,
    sum_lanes,
)

MAX_SCORES = LANES - 1


class Residuals(NamedTuple):
    """A criterion, as `builder` describes it. Members are kept in the order of the rows, one copy of each."""

    n_scores: int
    scores: Any  # (rows, LANES) float32: the row's share of its patient, the standardised scores, then zeros
    n_bins: int  # the cuts + 3
    shared: bool = False  # whether any patient has several rows
    # Room to work in.
    histogram: Any = None  # a vector of sums per position
    chosen: Any = None  # (1,): the score that this tree orders levels by

    def with_room(self) -> "Residuals":
        histogram = scratch(self.n_bins * HALF * LANES, np.float32)
        return self._replace(histogram=histogram, chosen=np.zeros(1, np.int64))

    @step
    def plant(self, sampler: Any, n_rows: int, drawn: Any, members: Any, n_members: int) -> None:
        for i in range(n_members):
            members[i] = drawn[i]

    @step
    def enter(self, sampler: Any, members: Any, n_members: int) -> None:
        pass

    @step
    def describe(self, members: Any, n_members: int) -> Node:
        """A node's size is in people: the rounded sum of its rows' shares."""
        people = 0.0 if self.shared else float(n_members)
        for i in range(n_members * self.shared):
            people += self.scores[(members[i] >> ROW_BIT) * LANES]
        return Node(members, n_members, max(int(people + 0.499), 1), self.n_scores)

    @step
    def line_up(self, state: Any, scan: Any, node: Node, binned: bool) -> int:
        bin_keys(scan, node.n_members, self.n_bins, state)
        n_rows, sums, total = self.n_bins >> 1, self.histogram, floats(0)
        for position in range(n_rows * LANES):
            store(sums, position, total)
        for i in range(node.n_members):
            prefetch(self.scores, (node.members[i + MEMBERS_AHEAD] >> ROW_BIT) * LANES)
            scores, positions = load(self.scores, node.members[i] >> ROW_BIT), advance(scan.keys, HALF * i)
            total += scores
            for lane in range(HALF):
                store(sums, np.int64(positions[lane]), load(sums, np.int64(positions[lane])) + scores)
        store(sums, n_rows * LANES, total)
        size = sums[n_rows * LANES * LANES]
        mean = total / size
        for lane in range(LANES):
            side, n_side = floats(0), np.float32(0)
            for row in range(n_rows):
                position = row * LANES + lane
                side, n_side = side + load(sums, position), n_side + sums[position * LANES]
                scan.side[position] = n_side
                departure = side - mean * n_side
                scan.numerator[position] = np.sqrt(sum_lanes(departure * departure))
                scan.variance[position] = n_side * (1 - n_side / size)
        return n_rows

    @step
    def score(self, scan: Any, node: Node, start: int, stop: int, to_beat: Any) -> bool:
        return True  # bins are scored as they are lined up

    @step
    def prepare_residuals(self, state: Any, root: Node) -> None:
        self.chosen[0] = 1 + random_below(state, self.n_scores)

    @step
    def residual(self, member: int) -> tuple[Any, Any]:
        variance = np.float32(1 / self.n_scores)
        return self.scores[(member >> ROW_BIT) * LANES + self.chosen[0]], variance

    @step
    def close_leaf(self, node: Node, found: Any, leaf: int, n_steps: int) -> int:
        return n_steps
