"""Measures of cross-validated risks, compared within their folds.

A fold that holds more events leaves fewer to fit on, so its risks come out lower. Pooled as they are, two
patients with the same covariates would therefore be ranked the wrong way round, and a model of one yes-or-no
covariate would seem worse than chance. So whatever ranks or groups patients uses their rank within the fold.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from subforest.core.notes import collecting
from subforest.stats.ranking import Ranking
from subforest.validation.result import Validation, validate

_OF_RISKS = ("mean_predicted", "observed", "oe", "calibration_intercept", "calibration_slope", "brier", "ipa")
_OF_RANKS = ("c_wolbers", "c_ipcw", "auc")


class CrossValidation(NamedTuple):
    measures: pd.DataFrame  # as `Validation.measures`, accounting for competing events
    aligned: Validation  # for its risk groups and calibration curves


def validate_folds(
    time: np.ndarray,
    status: np.ndarray,
    risks: np.ndarray,
    folds: np.ndarray,
    horizons: list[float],
    name: str,
) -> CrossValidation:
    """`risks` are (subjects, horizons), each from the model without the subject's fold."""
    on_one_scale = np.column_stack([align(risk, folds) for risk in risks.T])
    with collecting(pass_on=False):  # its notes are about risks that a user supplied
        plain = validate(time, status, {name: risks}, horizons, measures=_OF_RISKS)
        aligned = validate(time, status, {name: on_one_scale}, horizons, measures=_OF_RANKS)
    measures = pd.concat([plain.measures, aligned.measures]).sort_values("horizon", kind="stable")
    return CrossValidation(measures[measures["approach"] == "accounting"].reset_index(drop=True), aligned)


def align(risk: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The mean, over all folds, of the risk at the quantile that a subject has in their own fold."""
    quantile, curves = np.empty(len(risk)), []
    for fold in np.unique(folds):
        ranking = Ranking(risk[folds == fold])
        quantile[folds == fold] = ranking.weight_below(np.ones(len(ranking.risk))) / len(ranking.risk)
        curves.append(ranking.ascending)
    return np.mean([curve[(quantile * len(curve)).astype(np.intp)] for curve in curves], axis=0)
