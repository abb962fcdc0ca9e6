"""Means over replicates and paired contrasts, with Monte Carlo errors (Morris, White and Crowther 2019).

Each function takes `values`, a table with a row for each fit. The levels of its index are whatever tells
scenarios apart, then method and replicate. It has a column for each measure, or if these are curves, for each
measure and time. A value that is missing is left out, and counted.
"""

import math

import numpy as np
import pandas as pd
import scipy


def summary(values: pd.DataFrame, precision: dict[str, float] | None = None) -> pd.DataFrame:
    """For each scenario, method and column: the mean, the SD, and the mean's error SD / sqrt(n).

    The replicates needed for a measure's wanted `precision` are (SD / precision)².
    """
    cells = values.groupby(
        [name for name in values.index.names if name != "replicate"], observed=True, sort=False
    )
    defined, sd = cells.count().to_numpy(int).ravel(), cells.std().to_numpy(float).ravel()
    table, replicates = long_table(cells.mean()), np.repeat(cells.size().to_numpy(), values.shape[1])
    wanted = table["measure"].map(precision or {}).to_numpy(float)
    return table.drop(columns="value").assign(
        replicates=replicates,
        undefined=replicates - defined,
        mean=table["value"],
        sd=sd,
        mc_error=sd / np.sqrt(defined),
        replicates_needed=np.ceil((sd / wanted) ** 2).clip(2),
    )


def differences(values: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each other method's values less those of the `reference` on the same replicates."""
    is_reference = values.index.get_level_values("method") == reference
    others, theirs = values[~is_reference], values[is_reference].droplevel("method")
    return others - theirs.reindex(others.index.droplevel("method")).to_numpy()


def contrasts(
    values: pd.DataFrame, reference: str, precision: dict[str, float] | None = None
) -> pd.DataFrame:
    """The mean of `differences`, over the replicates in which both have a value, with 95% t limits."""
    table = summary(differences(values, reference), precision).rename(columns={"mean": "difference"})
    table["replicates"] -= table.pop("undefined")
    table.insert(table.columns.get_loc("measure"), "versus", reference)
    half_width = margin(table["mc_error"], table["replicates"])
    return table.assign(lower=table["difference"] - half_width, upper=table["difference"] + half_width)


def overall(values: pd.DataFrame) -> pd.DataFrame:
    """For each method and measure: the mean over scenarios and times, and its error.

    Times share a replicate, so they are averaged first; scenarios are independent. A method that has no value
    in some scenario gets no mean, since it could not be compared with the others'.
    """
    over_times = {name: own.mean(axis=1) for name, own in _by_measure(values).items()}
    cells = summary(pd.DataFrame(over_times, values.index).rename_axis(columns="measure"))
    groups = cells.assign(variance=cells["mc_error"] ** 2).groupby(
        ["method", "measure"], observed=True, sort=False
    )
    scenarios, totals = groups.size(), groups[["mean", "variance"]].agg(lambda own: own.sum(skipna=False))
    table = {"mean": totals["mean"] / scenarios, "mc_error": np.sqrt(totals["variance"]) / scenarios}
    return pd.DataFrame(table).reset_index()


def complete_replicates(values: pd.DataFrame, failed: np.ndarray) -> pd.DataFrame:
    """The table without the values of any replicate in which a method `failed`, for all methods alike.

    Otherwise a method that fails on the hard replicates is judged on easier ones than the others. One that
    always fails in a scenario has no mean there, so it takes no replicate from them.
    """
    scenario, fits = values.index.names[:-2], pd.Series(failed, values.index)
    always = fits.groupby([*scenario, "method"], observed=True).transform("all")
    lost = (fits & ~always).groupby([*scenario, "replicate"]).transform("any")
    return values.mask(lost, axis=0) if lost.any() else values


def precisions(values: pd.DataFrame, stated: dict[str, float]) -> dict[str, float]:
    """The Monte Carlo error that is wanted of each measure.

    Where none is stated, it is a twentieth of the measure's SD in the whole table, cut down to one digit.
    """
    return {
        name: stated.get(name) or _one_digit(pd.Series(own.ravel()).std() / 20)
        for name, own in _by_measure(values).items()
    }


def margin(error: pd.Series, replicates: pd.Series) -> pd.Series:
    """Half the width of a 95% interval, by Student's t."""
    counts, positions = np.unique(replicates, return_inverse=True)
    return error * scipy.special.stdtrit(np.maximum(counts - 1, 1), 0.975)[positions]


def long_table(values: pd.DataFrame) -> pd.DataFrame:
    """The table with a row for each `value`, after the labels of its row and its column."""
    labels = zip(values.axes, np.indices(values.shape, np.int32).reshape(2, -1), strict=True)
    parts = [axis.to_frame(index=False).take(places).reset_index(drop=True) for axis, places in labels]
    return pd.concat(parts, axis=1).assign(value=values.to_numpy(float).ravel())


def _by_measure(values: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each measure as an array (fits, times)."""
    names = values.columns.get_level_values("measure")
    return {name: values.loc[:, names == name].to_numpy() for name in names.unique()}


def _one_digit(value: float) -> float:
    if not value > 0:
        return math.nan
    unit = 10.0 ** math.floor(math.log10(value))
    return float(f"{math.floor(value / unit) * unit:.1g}")
