"""Means over replicates and paired contrasts, with Monte Carlo errors (Morris, White and Crowther 2019).

Each function takes a long table with the columns method, replicate, measure, time and value. `by` names the
columns that tell scenarios apart. A value that is missing is left out, and counted.
"""

import math

import numpy as np
import pandas as pd
import scipy

_KEYS = ["measure", "time"]


def summary(replicates: pd.DataFrame, by: list[str], precision: dict[str, float]) -> pd.DataFrame:
    """For each scenario, method, measure and time: the mean, its error SD / sqrt(n), and the n needed."""
    values = _grouped(replicates, [*by, "method", *_KEYS])
    table = values.agg(replicates="size", defined="count", mean="mean", sd="std").reset_index()
    table.insert(table.columns.get_loc("defined"), "undefined", table["replicates"] - table["defined"])
    return _with_errors(table, table.pop("defined"), precision)


def differences(replicates: pd.DataFrame, by: list[str], reference: str) -> pd.DataFrame:
    """Each other method's values less those of the `reference` on the same replicates."""
    keys, is_reference = [*by, "replicate", *_KEYS], replicates["method"] == reference
    theirs = replicates.loc[is_reference, [*keys, "value"]]
    paired = replicates[~is_reference].merge(theirs, on=keys, suffixes=("", "_reference"))
    return paired.assign(value=paired["value"] - paired.pop("value_reference"))


def contrasts(
    replicates: pd.DataFrame, by: list[str], reference: str, precision: dict[str, float]
) -> pd.DataFrame:
    """The mean of `differences`, over the replicates in which both have a value, with 95% t limits."""
    values = _grouped(differences(replicates, by, reference), [*by, "method", *_KEYS])
    table = values.agg(replicates="count", difference="mean", sd="std").reset_index()
    table.insert(len(by) + 1, "versus", reference)
    table = _with_errors(table, table["replicates"], precision)
    reach = margin(table["mc_error"], table["replicates"])
    return table.assign(lower=table["difference"] - reach, upper=table["difference"] + reach)


def overall(replicates: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """For each method and measure: the mean over scenarios and times, and its error.

    Times share a replicate, so they are averaged first; scenarios are independent. A method that has no value
    in some scenario gets no mean, since it could not be compared with the others'.
    """
    wide = _grouped(replicates, [*by, "method", "replicate", "measure"]).agg(["mean", "count", "size"])
    within = wide["mean"].where(wide["count"] == wide["size"]).rename("value").reset_index()
    cells = _grouped(within, [*by, "method", "measure"]).agg(["mean", "var", "count"])
    cells["var"] /= cells["count"]
    groups = cells.groupby(["method", "measure"], observed=True)
    scenarios, totals, known = groups.size(), groups.sum(), groups.count()
    mean = (totals["mean"] / scenarios).where(known["mean"] == scenarios)
    error = (np.sqrt(totals["var"]) / scenarios).where(known["var"] == scenarios)
    return pd.DataFrame({"mean": mean, "mc_error": error}).reset_index()


def on_equal_terms(replicates: pd.DataFrame, fits: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The table without the values of any replicate in which a method failed, for all methods alike.

    Otherwise a method that fails on the hard replicates is judged on easier ones than the others. One that
    always fails in a scenario has no mean there, so it takes no replicate from them.
    """
    failed = fits["failure"] != ""
    always = failed.groupby([fits[key] for key in (*by, "method")], observed=True).transform("all")
    keys = [*by, "replicate"]
    if (lost := fits.loc[failed & ~always, keys]).empty:
        return replicates
    is_lost = pd.MultiIndex.from_frame(replicates[keys]).isin(pd.MultiIndex.from_frame(lost))
    return replicates.assign(value=replicates["value"].mask(is_lost))


def precisions(replicates: pd.DataFrame, stated: dict[str, float]) -> dict[str, float]:
    """The Monte Carlo error that is wanted of each measure.

    Where none is stated, it is a twentieth of the measure's SD in the whole table, cut down to one digit.
    """
    spreads = _grouped(replicates, ["measure"]).std().items()
    return {name: stated.get(name) or _one_digit(spread / 20) for name, spread in spreads}


def margin(error: pd.Series, replicates: pd.Series) -> pd.Series:
    """Half the width of a 95% interval, by Student's t."""
    counts, positions = np.unique(replicates, return_inverse=True)
    return error * scipy.special.stdtrit(np.maximum(counts - 1, 1), 0.975)[positions]


def _with_errors(table: pd.DataFrame, count: pd.Series, precision: dict[str, float]) -> pd.DataFrame:
    wanted = table["measure"].astype(str).map(precision).astype(float)
    needed = np.ceil((table["sd"] / wanted) ** 2).clip(lower=2)
    return table.assign(mc_error=table["sd"] / np.sqrt(count), replicates_needed=needed)


def _grouped(table: pd.DataFrame, keys: list[str]) -> "pd.api.typing.SeriesGroupBy":
    return table.groupby(keys, observed=True, dropna=False)["value"]


def _one_digit(value: float) -> float:
    if not value > 0:
        return math.nan
    unit = 10.0 ** math.floor(math.log10(value))
    return float(f"{math.floor(value / unit) * unit:.1g}")
