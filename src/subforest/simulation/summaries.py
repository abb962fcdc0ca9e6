"""Means over replicates, with their Monte Carlo errors. Undefined values are left out, and counted."""

import numpy as np

BATCHES = 10
_QUANTILES = {"q025": 0.025, "q25": 0.25, "median": 0.5, "q75": 0.75, "q975": 0.975}


def summarise(values: np.ndarray) -> dict[str, np.ndarray]:
    """Summaries over axis 0, whose index is the replicate's number.

    Replicates fall into ten batches by their number modulo 10. The Monte Carlo error of the
    mean or of the SD is its SD over the batches, divided by the root of the number of batches that have one.
    """
    defined, mean, sd = moments(values)
    batches = [moments(values[first::BATCHES]) for first in range(BATCHES)]
    return {
        "replicates": np.full_like(defined, len(values)),
        "undefined": len(values) - defined,
        "mean": mean,
        "sd": sd,
        "mean_mc_error": standard_error(np.array([batch[1] for batch in batches])),
        "sd_mc_error": standard_error(np.array([batch[2] for batch in batches])),
    }


def quantiles(values: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.quantile(values, level, axis=0) for name, level in _QUANTILES.items()}


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean and SD of the defined values along axis 0; NaN where there are too few."""
    count = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
    variance = np.nansum((values - mean) ** 2, axis=0) / np.where(count > 1, count - 1, np.nan)
    return count, mean, np.sqrt(variance)


def standard_error(values: np.ndarray) -> np.ndarray:
    count, _, sd = moments(values)
    return sd / np.sqrt(np.maximum(count, 1))
