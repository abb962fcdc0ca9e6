"""The ensemble's hazard ratios, from the regression's sums and the forest's log ratios in one pass."""

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.exp_log import exp_minus
from subforest.stats.piecewise.timeline import MAX_LOG_RATIO


@kernel
def blend_ratios(
    slopes: np.ndarray, parts: np.ndarray, forest: np.ndarray, row: np.ndarray, relative: np.ndarray
) -> None:
    """Fill `relative` (causes, periods, subjects). `prediction.BlendedRisks` describes the other arrays."""
    overall = forest.shape[1] - 1
    for k in range(relative.shape[0]):
        for p in range(relative.shape[1]):
            one, steady, timed = slopes[k, p, 0], slopes[k, p, 1], slopes[k, p, 2]
            own, whole = slopes[k, p, 3], slopes[k, p, 4]
            for i in range(len(row)):
                relative[k, p, i] = own * forest[k, p, row[i]] + whole * forest[k, overall, row[i]]
            for i in range(len(row)):
                total = one + steady * parts[k, 0, i] + timed * parts[k, 1, i] + relative[k, p, i]
                total = total if total < MAX_LOG_RATIO else MAX_LOG_RATIO
                relative[k, p, i] = exp_minus(total if total > -MAX_LOG_RATIO else -MAX_LOG_RATIO, 0.0)
