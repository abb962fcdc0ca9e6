"""A regression's baselines on their way into a file, pooled, and out of it again."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import Pooling
from subforest.core.errors import require
from subforest.models.regression.hazard import Hazard
from subforest.stats.regression.pooled_hazards import PooledHazards, pooled_sums
from subforest.stats.regression.product_limit import Baselines


class StoredBaselines(NamedTuple):
    """Hazards are those of the mean patient. `variances` (times, causes) serve the intervals."""

    pooled: PooledHazards
    variances: np.ndarray

    @classmethod
    def of(
        cls, hazards: list[Hazard], centre: np.ndarray, horizons: np.ndarray, end: float, relative: Any
    ) -> "StoredBaselines":
        """`relative` is None unless the causes' hazards make risks together. It then holds the hazard ratios
        (patients, causes) of those whose risks at the horizons are to be kept."""
        curves = [np.exp(hazard.log_baseline + centre @ hazard.coef) for hazard in hazards]
        poolings = [Pooling.of(hazard.times, hazard.events, horizons, end) for hazard in hazards]
        pooled = PooledHazards.of(poolings, curves).rounded()
        if relative is not None and len(horizons):
            times = [hazard.times for hazard in hazards]
            exact = Baselines.of(list(zip(times, curves, strict=True))).risks(relative, horizons)
            pooled = pooled.matched(relative, horizons, exact)
        variances = [h.variance * curve.max(initial=0) ** 2 for h, curve in zip(hazards, curves, strict=True)]
        return cls(pooled, _two_digits(pooled_sums(poolings, variances, pooled.times)))

    @classmethod
    def restored(cls, state: dict[str, Any], n_causes: int) -> "StoredBaselines":
        self = cls(PooledHazards(**state["pooled"]), state["variances"])
        require(self.pooled.is_sound(n_causes), "baseline")
        require(self.variances.shape == self.pooled.hazards.shape, "baseline")
        return self

    def state(self) -> dict[str, Any]:
        return {"pooled": self.pooled._asdict(), "variances": self.variances}

    def put_into(self, hazards: list[Hazard], centre: np.ndarray) -> list[Hazard]:
        """Hazards that are `without_baseline`, with the equal steps of these baselines."""
        (times, curves), filled = self.pooled.each_step(), []
        for hazard, curve, variance in zip(hazards, curves.T, self.variances.T, strict=True):
            own = np.diff(curve, prepend=0.0) > 0
            steps = {"times": times[own], "log_baseline": np.log(curve[own]) - centre @ hazard.coef}
            shares = np.interp(times[own], self.pooled.times, variance) / (curve[-1] ** 2 or 1)
            filled.append(hazard._replace(**steps, variance=shares))
        return filled


def without_baseline(hazard: Hazard) -> Hazard:
    """The hazard without anything that steps at the events."""
    none, pools = np.empty(0), _two_digits(hazard.pools)
    return hazard._replace(times=none, log_baseline=none, events=none, variance=none, pools=pools)


def _two_digits(values: np.ndarray) -> np.ndarray:
    return np.reshape([float(f"{value:.2g}") for value in values.ravel()], values.shape)
