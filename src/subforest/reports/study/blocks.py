"""What the page of every study is built from, Behning's too."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.reports.common.page import Block, Section, TableBlock, write_page
from subforest.simulation import performance
from subforest.simulation.design.study import spelled

# The order of ADEMP (Morris, White and Crowther 2019), then the results.
_HEADINGS = (
    *("Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures"),
    *("Results", "Failures and run times", "Files"),
)
_ON_ERRORS = (
    "Risks are measured on the test set. The Monte Carlo error of a mean is the SD over replicates, divided "
    "by the root of their number. That of a contrast uses the SD of the paired differences."
)


def write_ademp_page(path: Path, title: str, notices: list[Block], contents: list[list[Block]]) -> None:
    """`contents` has the blocks under each of the headings."""
    write_page(path, title, [Section(*each) for each in zip(_HEADINGS, contents, strict=True)], notices)


def with_error(value: float, error: float) -> str:
    """A mean and its error, to the error's second digit: 0.7312 (0.0041)."""
    if math.isnan(value):
        return ""
    if not error > 1e-12:
        return f"{value:z.4g}"
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 10)
    return f"{value:z.{decimals}f} ({error:.{decimals}f})"


def overall_tables(values: pd.DataFrame, labels: dict[str, str], reference: str, over: str) -> list[Block]:
    """The means and contrasts of the measures that have `labels`. `over` says what they are averaged over."""
    values, ending = values[list(labels)], f"averaged over {over} (Monte Carlo error)."
    tables = {f"Each measure, {ending}": values}
    if len(paired := performance.differences(values, reference)):
        tables[f"Paired contrasts: each method less {reference} on the same replicates, {ending}"] = paired
    blocks: list[Block] = []
    for caption, table in tables.items():
        wide = by_method(performance.overall(table), ["measure"], "mean").set_index("Measure").rename(labels)
        # The longer of measures and methods goes down the page.
        wide = wide if len(wide) > wide.shape[1] else wide.T.rename_axis("Method")
        blocks.append(TableBlock(wide.reset_index(), caption))
    return blocks


def by_method(table: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """A row for each value of the `keys`, and for each method the `column` with its error, as text."""
    table = table.assign(text=list(map(with_error, table[column], table["mc_error"]))).astype({"method": str})
    wide = table.pivot(index=keys, columns="method", values="text").rename_axis(columns=None)
    wide = table[keys].drop_duplicates().join(wide[table["method"].unique()], on=keys)
    wide[keys] = wide[keys].astype(object).map(spelled)
    return wide.rename(columns={key: key.capitalize() for key in keys if len(key) > 1})


def methods_table(methods: list[tuple[str, str, dict[str, Any]]]) -> TableBlock:
    """From each method's label, description and settings."""
    rows = [
        (
            label,
            about,
            ", ".join(f"{name} = {spelled(value)}" for name, value in own.items()) or "its defaults",
        )
        for label, about, own in methods
    ]
    caption = "All methods see the same replicates. Any that has fewer sees the first ones."
    return TableBlock(pd.DataFrame(rows, columns=["Method", "What it is", "Settings"]), caption)


def measure_blocks(
    words: dict[str, tuple[str, str]],
    precision: dict[str, float],
    stated: Collection[str],
    tables: tuple[pd.DataFrame, pd.DataFrame],
    replicates: int,
) -> list[Block]:
    """Each measure's label and meaning, and the replicates that the `tables` of means and contrasts need."""

    def most(table: pd.DataFrame, name: str) -> Any:
        needed = table.loc[table["measure"] == name, "replicates_needed"].max()
        return "" if pd.isna(needed) else f"{needed:,.0f}"

    def wanted(name: str) -> str:
        return "" if math.isnan(precision[name]) else f"{precision[name]:g}{'' if name in stated else '*'}"

    rows = [(*said, wanted(name), *(most(table, name) for table in tables)) for name, said in words.items()]
    columns = ["Measure", "Meaning", "Error wanted", "Replicates for a mean", "For a contrast"]
    caption = (
        "The replicates needed are (SD / error wanted)², in the scenario, method and time that need most. "
        f"This run has {replicates:,}."
    )
    if words.keys() - set(stated):
        caption += " * None was stated, so this is about a twentieth of the measure's overall SD."
    return [_ON_ERRORS, TableBlock(pd.DataFrame(rows, columns=columns), caption)]


def fit_blocks(fits: pd.DataFrame) -> list[Block]:
    """Each method's run times, and its commonest failures and warnings."""
    fits = fits.assign(failed=fits["failure"] != "", warned=fits["warning"] != "")
    table = fits.groupby("method", observed=True, sort=False).agg(
        Fits=("failed", "size"),
        Failed=("failed", "sum"),
        Warned=("warned", "sum"),
        **{"Median seconds": ("seconds", "median"), "Total seconds": ("seconds", "sum")},
    )
    caption = "A time is that of one fit and its predictions, on one core. The first may include compiling."
    blocks: list[Block] = [TableBlock(table.rename_axis("Method").reset_index(), caption, digits=None)]
    for kind in ("failure", "warning"):
        said = (
            fits[fits[kind] != ""]
            .groupby(["method", kind], observed=True)
            .size()
            .sort_values(ascending=False)
        )
        commonest = said.groupby("method", observed=True).head(3).reset_index()
        commonest.columns = ["Method", "Message", "Fits"]
        if len(commonest):
            blocks.append(
                TableBlock(commonest, f"Each method's commonest {kind}s.", folded=kind == "warning")
            )
    return blocks
