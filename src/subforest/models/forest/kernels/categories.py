"""Gives each tree its own order of the levels of every unordered covariate.

Sorting levels by their observed rates would turn a many-level noise covariate into the best predictor in the
sample. So a level's place is a draw from the posterior of its log rate ratio, under a normal prior whose
variance is estimated by moments: levels that truly differ come out in order, and noise comes out shuffled.
Only the tree's own sample is used, which keeps out-of-bag results honest.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import step
from subforest.models.forest.kernels.layout import EVENT_BIT, OUTCOME, ROW_BIT, SLOT_BIT, scratch
from subforest.models.forest.kernels.sampling import uniform
from subforest.models.forest.kernels.vectors import LANES, advance, count, load


class Levels(NamedTuple):
    cumulative: Any  # (slots,) float32: the root's cumulative hazard
    residual: Any  # (levels + 1,) float32: observed less expected events; index 0 is missing
    expected: Any
    noise: Any  # the residual's variance if levels do not matter
    score: Any

    @classmethod
    def allocate(cls, n_slots: int, n_levels: int) -> "Levels":
        return cls(scratch(n_slots, np.float32), *(scratch(n_levels + 1, np.float32) for _ in range(4)))


@step
def _score_levels(levels: Any, state: Any, node: Any, codes: Any, n_levels: int) -> None:
    for code in range(n_levels + 1):
        levels.residual[code] = levels.expected[code] = levels.noise[code] = 0
    for i in range(node.n_members):
        member = node.members[i]
        code, expected = codes[member >> ROW_BIT], levels.cumulative[(member & OUTCOME) >> SLOT_BIT]
        residual = np.float32((member >> EVENT_BIT) & 1) - expected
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
def order_levels(levels: Any, state: Any, scan: Any, data: Any, root: Any, level_rank: Any) -> None:
    """Fill the tree's `level_rank`, and write those ranks into the data for the root's members."""
    cumulative, t = 0.0, root.n_times - 1
    for slot in range(data.n_slots):
        if t >= 0 and scan.threshold[t] == slot << SLOT_BIT:
            cumulative += scan.hazard[t]
            t -= 1
        levels.cumulative[slot] = cumulative
    codes = data.codes
    for column in range(data.n_columns):
        n_levels = data.level_start[column + 1] - data.level_start[column]
        if n_levels == 0:
            continue
        _score_levels(levels, state, root, codes, n_levels)
        ranks = advance(level_rank, data.level_start[column])
        for level in range(n_levels):
            rank = 1
            for row in range((n_levels + LANES - 1) >> 4):
                rank += count(load(levels.score, row) < levels.score[level])
            ranks[level] = rank
        for i in range(root.n_members):
            row = root.members[i] >> ROW_BIT
            data.ranks[row * data.n_columns + column] = ranks[codes[row] - 1] if codes[row] else 0
        codes = advance(codes, data.n_rows)
