"""Gives each tree its own order of the levels of every unordered covariate.

Levels need an order before they can be cut. Sorted by their observed rates, 50 meaningless levels would look
like the best predictor in the sample. So each level's log rate ratio is drawn from its posterior, and the
draws give the order. The prior is normal, and its variance is what the levels show beyond chance. Levels that
truly differ then come out in order, and noise comes out shuffled.

Only the tree's own sample is used, which keeps out-of-bag results honest.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.trees.kernels.layout import ROW_BIT, scratch
from subforest.models.trees.kernels.sampling import uniform
from subforest.models.trees.kernels.vectors import LANES, advance, class_of, count, load


class Levels(NamedTuple):
    residual: Any  # (levels + 1,) float32: observed less expected events; index 0 is missing
    expected: Any
    noise: Any  # the residual's variance if levels do not matter
    score: Any

    @classmethod
    def allocate(cls, n_levels: int) -> "Levels":
        return cls(*(scratch(n_levels + 1, np.float32) for _ in range(4)))


@step
def _score_levels(criterion: Any, levels: Any, state: Any, node: Any, codes: Any, n_levels: int) -> None:
    for code in range(n_levels + 1):
        levels.residual[code] = levels.expected[code] = levels.noise[code] = 0
    for i in range(node.n_members):
        code = codes[node.members[i] >> ROW_BIT]
        residual, expected = class_of(criterion).residual(criterion, node.members[i])
        levels.residual[code] += residual
        levels.expected[code] += expected
        levels.noise[code] += residual * residual
    excess, scale = 0.0, 1e-30
    for code in range(1, n_levels + 1):
        excess += levels.residual[code] * levels.residual[code] - levels.noise[code]
        scale += levels.expected[code] * levels.expected[code]
    prior = max(excess, 0.0) / scale
    for code in range(1, n_levels + 1):
        shrink = 1.0 / (1.0 + prior * levels.expected[code])
        deviate = (uniform(state) - 0.5) * 12.0**0.5
        levels.score[code - 1] = np.sqrt(prior) * shrink * levels.residual[code] + np.sqrt(shrink) * deviate
    for padding in range(LANES):
        levels.score[n_levels + padding] = np.inf


@step
def order_levels(criterion: Any, levels: Any, state: Any, data: Any, root: Any, level_rank: Any) -> None:
    """Fill the tree's `level_rank`, and write those ranks into the data for the root's members."""
    class_of(criterion).prepare_residuals(criterion, state, root)
    codes = data.codes
    for column in range(data.n_columns):
        n_levels = data.level_start[column + 1] - data.level_start[column]
        if n_levels == 0:
            continue
        _score_levels(criterion, levels, state, root, codes, n_levels)
        ranks = advance(level_rank, data.level_start[column])
        for level in range(n_levels):
            rank = 1
            for row in range((n_levels + LANES - 1) >> 4):
                rank += count(load(levels.score, row) < levels.score[level])
            ranks[level] = rank * data.common[data.level_start[column] + level]
        for i in range(root.n_members):
            row = root.members[i] >> ROW_BIT
            data.ranks[row * data.row_step + column] = ranks[codes[row] - 1] if codes[row] else 0
        codes = advance(codes, data.n_rows)
