"""Cross-validated risks on one scale, for whatever ranks or groups patients.

A fold that holds more events leaves fewer to fit on, so its risks come out lower. Pooled as they are, two
patients with the same covariates would be ranked the wrong way round, and a model of one yes-or-no covariate
would seem worse than chance. So patients are ranked by their place within their own fold.
"""

import numpy as np

from subforest.stats.sorted_risks import Ranking


def align(risk: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The median, over all folds, of the risk at the quantile that a subject has in their own fold."""
    quantile, curves = np.empty(len(risk)), []
    for fold in np.unique(folds):
        ranking = Ranking(risk[folds == fold])
        quantile[folds == fold] = ranking.weight_below(np.ones(len(ranking.risk))) / len(ranking.risk)
        curves.append(ranking.ascending)
    return np.median([curve[(quantile * len(curve)).astype(np.intp)] for curve in curves], axis=0)
