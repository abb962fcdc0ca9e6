"""Writes a study's tables, figures and page."""

import re
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.core.errors import InputError
from subforest.core.files import result_folders
from subforest.reports.common.page import Image
from subforest.reports.common.tables import write_csv
from subforest.reports.plots.style import journal, render, save
from subforest.reports.study.figure import MOST_PANELS, MOST_TIMES, over_factors, over_time, panels_of
from subforest.reports.study.page import is_synthetic, measure_words, write_study_page
from subforest.simulation.design.study import Part
from subforest.simulation.options import StudyEntry
from subforest.simulation.performance import long_table
from subforest.simulation.results import Results, with_factors
from subforest.simulation.run.plan import Plan
from subforest.simulation.run.runner import load, naming_errors

_MEASURES_DRAWN = 3


def write_study(plan_file: Path, entry: StudyEntry, out: Path, figures: Path) -> None:
    plan = Plan.read(plan_file)
    results = Results.of(plan, entry)
    with result_folders([out, figures], "study") as (draft, drawn):
        tables = {
            "replicates": long_table(_balanced(results.values, plan.study.replicates)),
            "fits": results.fits,
            "summary": results.summary,
            "contrasts": results.contrasts,
        }
        for name, table in tables.items():
            write_csv(_as_text(with_factors(table, results.scenarios)), draft / f"{name}.csv")
        images = []
        for name, caption, figure in (*_users_figures(results), *_standard_figures(results.compared)):
            save(figure, drawn / name, entry.figure)
            png = (
                (drawn / f"{name}.png").read_bytes() if entry.figure.suits_a_page else render(figure, dpi=150)
            )
            images.append(Image(png, caption))
        write_study_page(draft / "report.html", results, images)


def _balanced(values: pd.DataFrame, count: int) -> pd.DataFrame:
    """rsimsum pairs methods by position, so one with fewer replicates gets empty rows for the others."""
    cells = values.index.droplevel("replicate").unique().to_frame(index=False)
    rows = cells.merge(pd.DataFrame({"replicate": range(count)}), "cross")
    return values.reindex(pd.MultiIndex.from_frame(rows))


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of this type are written faster than categories."""
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number").columns, "string"))


def _users_figures(results: Results) -> Iterator[tuple[str, str, Any]]:
    for part in map(Part, results.entry.figures):
        module, folder = load(part)
        tables = [
            with_factors(table, results.scenarios) for table in (long_table(results.values), results.summary)
        ]
        with naming_errors(part, "to draw"), chdir(folder), journal():
            figures = list(module.draw(*(table.astype({"method": str, "measure": str}) for table in tables)))
        for name, caption, figure in figures:
            if not re.fullmatch(r"[\w-]+", name):
                raise InputError(f"{part.source}: a figure's name must be letters, digits, - or _.")
            yield name, caption, figure


def _standard_figures(results: Results) -> Iterator[tuple[str, str, Any]]:
    """The first few measures, and the paired differences in the very first."""
    if results.entry.figures:  # the study has its own
        return
    known, scenarios = set(results.summary.dropna(subset="mean")["measure"]), results.scenarios
    limits = ", with 95% Monte Carlo limits." + (
        " Synthetic data." if is_synthetic(results.plan.study) else ""
    )
    on_points = " Each panel averages over the other factors." if panels_of(scenarios)[1] else ""
    are_curves = len(results.plan.study.times) > MOST_TIMES
    on_points += " This shows the first, the middle and the last time." if are_curves else ""
    on_curves = " The limits hold at each time alone."
    on_curves += f" These are the first {MOST_PANELS} scenarios." if len(scenarios) > MOST_PANELS else ""
    for position, name in enumerate([name for name in results.shown if name in known][:_MEASURES_DRAWN]):
        label, stem = measure_words(results, name)[0], re.sub(r"[^\w.-]", "_", name)
        shown = [("mean", f"{label}: the mean over replicates", results.summary, label, name == "bias")]
        if position == 0:
            caption = f"{label}, less that of {results.reference} on the same replicates"
            paired = results.contrasts.rename(columns={"difference": "mean"})
            shown.append(("difference", caption, paired, f"Difference from {results.reference}", True))
        for kind, caption, table, axis, zero in shown:
            if (means := table[table["measure"] == name])["mean"].isna().all():
                continue
            if are_curves:
                curves = over_time(means, scenarios, axis, zero)
                yield f"curve_{kind}_{stem}", caption + limits + on_curves, curves
            yield f"{kind}_{stem}", caption + limits + on_points, over_factors(means, scenarios, axis, zero)
