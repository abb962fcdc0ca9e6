"""Absolute risks when each cause's hazard is constant within intervals, and how sure they are.

`hazards` is (subjects, intervals, causes): the cumulative hazard within each interval. Whoever enters an
interval has an event in it with the chance 1 - exp(-sum of the hazards), which the causes share by hazard.
"""

import numpy as np
from scipy.special import ndtri

from subforest.stats.estimate import ratio


def sensitivity(hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first cause's risk by the end, and its derivative by the logarithm of each of the hazards."""
    either = hazards.sum(axis=2)
    staying = np.exp(-np.cumsum(either, axis=1))
    entering = np.concatenate([np.ones((len(either), 1)), staying[:, :-1]], axis=1)
    share, ending = ratio(hazards[..., 0], either), entering * -np.expm1(-either)
    gains = share * ending
    later = gains.sum(axis=1, keepdims=True) - np.cumsum(gains, axis=1)
    slopes = hazards * (share * staying - ratio(gains, either) - later)[..., None]
    slopes[..., 0] += gains
    return gains.sum(axis=1), slopes


def log_log_error(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The standard error of ln(-ln(risk)), from that of the risk."""
    return ratio(error, -risk * np.log(risk.clip(1e-300, 1)))


def log_log_limits(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """95% limits (..., 2) of risks, from the standard error of ln(-ln(risk))."""
    reach = np.minimum(ndtri(0.975) * error, 30)
    return risk[..., None] ** np.exp(np.stack([reach, -reach], axis=-1))
