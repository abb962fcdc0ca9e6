"""A regression's baselines on their way into a file, pooled, and out of it again."""

from typing import Any

import numpy as np

from subforest.core.disclosure import Pooling, significant
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.pooled_hazards import PooledHazards, pooled_sums
from subforest.stats.regression.product_limit import Baselines


def pooled_baselines(
    hazards: list[Hazard], centre: np.ndarray, horizons: np.ndarray, end: float, relative: Any
) -> tuple[PooledHazards, list[Hazard]]:
    """The pooled baselines of a patient with the terms `centre`, and the hazards with rounded sums.

    `relative` is None unless the causes' hazards make risks together. It then holds the hazard ratios
    (patients, causes) of those whose risks at the horizons are to be kept.
    """
    curves = [hazard.cumulative(centre) for hazard in hazards]
    poolings = [Pooling.of(hazard.times, hazard.events, horizons, end) for hazard in hazards]
    pooled = unmatched = PooledHazards.of(poolings, curves).rounded()
    if relative is not None and len(horizons):
        exact = Baselines.of([(hazard.times, hazard.cumulative(centre)) for hazard in hazards])
        pooled = pooled.matched(relative, horizons, exact.risks(relative, horizons))
    variances = [h.variance[1] * curve.max(initial=0) ** 2 for h, curve in zip(hazards, curves, strict=True)]
    shown, rounded = _two_digits(pooled_sums(poolings, variances, pooled.times)), []
    # The variance is kept as a function of the cumulative hazard, so it goes wherever matching moved that.
    for hazard, curve, variance in zip(hazards, unmatched.at(pooled.times).T, shown.T, strict=True):
        scaled = np.array([curve, variance]) / (curve[-1] or 1) ** np.array([[1], [2]])
        rounded.append(hazard._replace(variance=scaled, pools=_two_digits(hazard.pools)))
    return pooled, rounded


def without_baseline(hazard: Hazard) -> Hazard:
    return hazard._replace(times=np.empty(0), log_baseline=np.empty(0), events=np.empty(0))


def with_baseline(hazard: Hazard, times: np.ndarray, curve: np.ndarray, centre: np.ndarray) -> Hazard:
    """The hazard under which a patient with the terms `centre` has this cumulative hazard."""
    rising = np.diff(curve, prepend=0.0) > 0
    return hazard._replace(times=times[rising], log_baseline=np.log(curve[rising]) - centre @ hazard.coef)


def _two_digits(values: np.ndarray) -> np.ndarray:
    return np.reshape([significant(value, 2) for value in values.ravel()], values.shape)
