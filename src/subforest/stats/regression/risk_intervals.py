"""How sure the risks of a proportional hazards regression are, from a model that holds no patients.

Each jump of the baseline varies as a count of events does, and falls as the coefficients raise the mean
hazard of those then at risk (Tsiatis, Annals of Statistics 1981;9:93).
"""

from typing import NamedTuple

import numpy as np

from subforest.stats.curves import read_steps
from subforest.stats.estimate import Z95, ratio


class Baseline(NamedTuple):
    """Running sums over a baseline's jumps, with an element for each of some times."""

    hazard: np.ndarray
    variance: np.ndarray  # of the hazard, if the coefficients were known
    drift: np.ndarray  # (times, terms): each jump, times the mean terms of those at risk

    @classmethod
    def at(
        cls,
        times: np.ndarray,
        steps: np.ndarray,
        hazard: np.ndarray,
        variance: np.ndarray,
        pools: np.ndarray,
        means: np.ndarray,
    ) -> "Baseline":
        """From the cumulative `hazard` and its `variance` at the `steps`, and the `means` of a `Regression`,
        whose `pools` end at these values of the hazard."""
        hazard, variance = (read_steps(steps, each, times) for each in (hazard, variance))
        ends = np.append(0.0, pools)
        return cls(hazard, variance, (hazard[..., None] - ends[:-1]).clip(0, np.diff(ends)) @ means)

    def log_error(self, matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The standard error (subjects, times) of the logarithm of each subject's cumulative hazard."""
        means = ratio(self.drift, self.hazard[:, None])
        ours, theirs = matrix - means[-1], means - means[-1]  # centred, so that no digits cancel
        product = ours @ covariance
        variance = np.vecdot(product, ours)[:, None] - 2 * product @ theirs.T
        variance += np.vecdot(theirs @ covariance, theirs) + ratio(self.variance, self.hazard**2)
        return np.sqrt(variance.clip(0))


def hazard_limits(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """95% limits (..., 2) of risks 1 - exp(-H), from the standard error of ln(H)."""
    margin = np.minimum(Z95 * error, 30)
    with np.errstate(divide="ignore"):
        return -np.expm1(np.log1p(-risk)[..., None] * np.exp(np.stack([-margin, margin], axis=-1)))


def as_angle(risk: np.ndarray) -> np.ndarray:
    """The scale on which a share varies equally, whatever its size."""
    return np.arcsin(np.sqrt(risk.clip(0, 1)))


def from_angle(angle: np.ndarray) -> np.ndarray:
    return np.sin(angle.clip(0, np.pi / 2)) ** 2
