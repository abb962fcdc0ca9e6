"""Summaries of arrays with a row per replicate. Undefined values are left out, and counted.

The study's curves are too many for the long tables of `simulation.performance`.
"""

from typing import Any

import numpy as np

BATCHES = 10
_QUANTILES = {"q025": 0.025, "q25": 0.25, "median": 0.5, "q75": 0.75, "q975": 0.975}


def summarise(values: np.ndarray) -> dict[str, np.ndarray]:
    """The mean and the SD over axis 0, with their Monte Carlo errors."""
    defined, mean, sd = moments(values)
    return {
        "replicates": np.full_like(defined, len(values)),
        "undefined": len(values) - defined,
        "mean": mean,
        "sd": sd,
    } | errors_of(sd, defined)


def errors_of(sd: Any, count: Any) -> dict[str, Any]:
    """The Monte Carlo errors of a mean and of an SD (Morris, White and Crowther 2019, Table 6)."""
    return {
        "mean_mc_error": sd / np.sqrt(np.maximum(count, 1)),
        "sd_mc_error": sd / np.sqrt(2 * np.maximum(count - 1, 1)),
    }


def batch_errors(values: np.ndarray) -> dict[str, np.ndarray]:
    """Monte Carlo errors as Behning et al. take them. The index along axis 0 is the replicate's number.

    Replicates fall into ten batches by their number modulo 10. The error of the mean or of the SD is the
    standard error of its values in the batches that have one, so it has at most nine degrees of freedom.
    """
    _, means, sds = zip(*(moments(values[first::BATCHES]) for first in range(BATCHES)), strict=True)
    columns = {}
    for statistic, in_batches in (("mean", means), ("sd", sds)):
        summary = summarise(np.array(in_batches))
        columns[f"{statistic}_batch_error"] = summary["mean_mc_error"]
        columns[f"{statistic}_batches"] = BATCHES - summary["undefined"]
    return columns


def quantiles(values: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.quantile(values, level, axis=0) for name, level in _QUANTILES.items()}


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean and SD of the defined values along axis 0; NaN where there are too few."""
    count = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
    variance = np.nansum((values - mean) ** 2, axis=0) / np.where(count > 1, count - 1, np.nan)
    return count, mean, np.sqrt(variance)
