"""From the leaves of trees on residuals to observed over expected events."""

import numpy as np

from subforest.core.compilation import kernel
from subforest.stats.exp_log import log


@kernel
def leaf_log_ratios(means: np.ndarray, overall: np.ndarray, floor: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with ln(O / E), from the mean leaves. A group's ratio is shrunk toward the overall one."""
    (n_groups, n_causes), last = floor.shape, out.shape[1] - 1
    room = np.empty((2, n_groups))
    for k in range(n_causes):
        for i in range(len(means)):
            all_observed, all_expected = 0.0, 0.0
            for g in range(n_groups):
                expected = overall[1, g, k] + means[i, np.uintp((n_groups + g) * n_causes + k)]
                expected = expected if expected > 0 else 0.0  # noise can take a mean below 0; NaN if no tree
                observed = overall[0, g, k] + means[i, np.uintp(g * n_causes + k)] + expected
                room[0, g], room[1, g] = observed if observed > 0 else 0.0, expected + floor[g, k]
                all_observed = all_observed + room[0, g] + floor[g, k]
                all_expected = all_expected + room[1, g]
            out[k, last, i] = whole = all_observed / all_expected
            for g in range(last):
                out[k, g, i] = (room[0, g] + floor[g, k] * whole) / room[1, g]
        for g in range(last + 1):
            for i in range(len(means)):
                out[k, g, i] = log(out[k, g, i])
