"""Cross-validated risks on one scale, for whatever ranks or groups patients.

A fold that holds more events leaves fewer to fit on, so its risks come out lower. Pooled as they are, two
patients with the same covariates would be ranked the wrong way round, and a model of one yes-or-no covariate
would seem worse than chance. So patients are ranked by their place within their own fold.
"""

import numpy as np

from subforest.stats.sorted_risks import Ranking


def align(risk: np.ndarray, folds: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """The median, over all folds, of the risk at the quantile that a subject has in their own fold."""
    quantile, rankings = np.empty(len(risk)), []
    for fold in np.unique(folds):
        rankings.append(
            own := Ranking(risk[folds == fold], None if weight is None else weight[folds == fold])
        )
        quantile[folds == fold] = own.sum_below(np.ones(len(own.risk))) / own.total
    places = (np.cumsum(own.sizes)[:-1].searchsorted(quantile * own.total, "right") for own in rankings)
    return np.median([own.values[at] for own, at in zip(rankings, places, strict=True)], axis=0)


def widening(risks: np.ndarray) -> float:
    """The factor for the standard error of a measure of rank, from the risks that each fold's model gives to
    the same subjects (folds, subjects).

    Every outcome is used twice: to judge one fold's model, and to fit the others. Where models have learnt
    only noise, the second use adds as much variance as the first, and two of K models' risks correlate by
    (K - 2) / (K - 1). Where they have learnt a stable signal they agree, and it adds nothing.
    """
    varied = risks[np.ptp(risks, axis=1) > 0]
    if len(varied) < 2:
        return 1.0
    ranks = [Ranking(each).sum_below(np.ones(len(each))) for each in varied]
    agreement = np.corrcoef(ranks)[np.triu_indices(len(ranks), 1)].mean()
    return float(np.sqrt(1 + np.clip((len(risks) - 1) * (1 - agreement), 0, 1)))
