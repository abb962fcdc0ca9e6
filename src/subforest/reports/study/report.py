"""Writes a study's tables, figures and page."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.core.errors import InputError
from subforest.core.files import result_folders
from subforest.reports.common.page import Image
from subforest.reports.common.tables import write_csv
from subforest.reports.plots.style import journal, save
from subforest.reports.study.figure import over_factors, panels_of
from subforest.reports.study.page import measure_words, write_study_page
from subforest.simulation.gather import with_factors
from subforest.simulation.options import StudyEntry
from subforest.simulation.parts import blaming, load
from subforest.simulation.plan import Plan
from subforest.simulation.results import Results
from subforest.simulation.study import Part

_PLOTTED = 3  # measures get a figure


def write_study(plan: Plan, entry: StudyEntry, out: Path, figures: Path) -> None:
    results = Results.of(plan, entry)
    with result_folders([out, figures], "study") as (draft, drawn):
        tables = {
            "replicates": _balanced(results.replicates, plan.study.replicates),
            "fits": results.fits,
            "summary": results.summary,
            "contrasts": results.contrasts,
        }
        for name, table in tables.items():
            write_csv(_as_text(with_factors(table, results.scenarios)), draft / f"{name}.csv")
        images = []
        for name, caption, figure in (*_users_figures(results), *_own_figures(results.compared)):
            save(figure, drawn / name, entry.figure)
            is_light = "png" in entry.figure.formats and entry.figure.dpi <= 200
            images.append(Image(drawn / f"{name}.png" if is_light else figure, caption))
        with journal():
            write_study_page(draft / "report.html", results, images)


def _balanced(replicates: pd.DataFrame, count: int) -> pd.DataFrame:
    """rsimsum pairs methods by position, so one with fewer replicates gets empty rows for the others."""
    last = replicates.groupby("method", observed=True)["replicate"].max()
    firsts = replicates[replicates["replicate"] == 0]
    blanks = [
        firsts[firsts["method"] == method].drop(columns=["replicate", "value"]).merge(numbers, "cross")
        for method, number in last[last < count - 1].items()
        for numbers in [pd.DataFrame({"replicate": range(number + 1, count)})]
    ]
    if not blanks:
        return replicates
    return pd.concat([replicates, *blanks]).sort_values(["scenario", "method", "replicate"], kind="stable")


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(table.select_dtypes(["category", "object"]).columns, "string"))


def _users_figures(results: Results) -> Iterator[tuple[str, str, Any]]:
    for part in map(Part, results.entry.figures):
        module = load(part)
        tables = [with_factors(table, results.scenarios) for table in (results.replicates, results.summary)]
        with blaming(part, "to draw"), journal():
            figures = list(module.draw(*(table.astype({"method": str, "measure": str}) for table in tables)))
        for name, caption, figure in figures:
            if not re.fullmatch(r"[\w-]+", name):
                raise InputError(f"{part.source}: a figure's name must be letters, digits, - or _.")
            yield name, caption, figure


def _own_figures(results: Results) -> Iterator[tuple[str, str, Any]]:
    """The first few measures, and the paired differences in the very first."""
    known = set(results.summary.dropna(subset="mean")["measure"])
    if results.entry.figures:  # the study has its own
        return
    averaged = " Each panel averages over the other factors." if panels_of(results.scenarios)[1] else ""
    ending = f", with 95% Monte Carlo limits.{averaged}{' Synthetic data.' if results.is_synthetic else ''}"
    for position, name in enumerate([name for name in results.shown if name in known][:_PLOTTED]):
        label, stem = measure_words(results, name)[0], re.sub(r"[^\w.-]", "_", name)
        means = results.summary[results.summary["measure"] == name]
        figure = over_factors(means, results.scenarios, label, zero=name == "bias")
        yield f"mean_{stem}", f"{label}: the mean over replicates{ending}", figure
        paired = results.contrasts[results.contrasts["measure"] == name].rename(
            columns={"difference": "mean"}
        )
        if position == 0 and paired["mean"].notna().any():
            figure = over_factors(
                paired, results.scenarios, f"Difference from {results.reference}", zero=True
            )
            caption = f"{label}, less that of {results.reference} on the same replicates{ending}"
            yield f"difference_{stem}", caption, figure
