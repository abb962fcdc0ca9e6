"""The page of Behning's study, in the order of ADEMP (Morris, White and Crowther 2019), then its results."""

from pathlib import Path
from typing import Any

import pandas as pd

from subforest.core.phrases import counted
from subforest.models.registry import METHODS as MODELS
from subforest.papers.behning import catalogue
from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.design import Design
from subforest.papers.behning.gather import SCENARIO, score_table
from subforest.papers.behning.tables import Gathered, mean_and_sd
from subforest.reports.behning.figures.drawing import figure_of
from subforest.reports.common.page import Block, Image, Notice, Section, TableBlock, versions_table
from subforest.reports.plots.style import render
from subforest.reports.study.blocks import (
    by_method,
    fit_blocks,
    measure_blocks,
    methods_table,
    overall_tables,
    write_ademp_page,
)
from subforest.simulation import performance
from subforest.simulation.design.models import PAPER_FORESTS
from subforest.simulation.design.study import spelled

_FORESTS = {
    "reference": "A competing event is censored at the subject's true censoring time, which real data lack.",
    **PAPER_FORESTS,
    "calibrated": "subforest's default forest, which pools its leaves into one Aalen-Johansen estimate.",
    "root_published": "root, with the two departures of the authors' code from their text.",
    "node_published": "node, with the same two departures.",
}
_SETUPS = {
    "1": "In setup 1, the covariates act through a small tree for each cause. X1 to X5 bear on the event.",
    "2": "In setup 2, they act through interactions alone. X1 to X5 bear on the event.",
}
_INTRODUCTIONS = {
    "calibration": "A method is well calibrated on average where its curve follows the true CIF. The "
    "reference is itself a forest, and can be far from the truth.",
    "truth": "The simulation knows each subject's true risk, so each prediction's error is known too.",
    "scores": "A higher C-index and a lower Brier score are better.",
    "importance": "A covariate is important if a method predicts worse once its values are shuffled.",
    "published": "The authors' code departs from the paper's text in the counts of a split and in the draw. "
    "These figures show what that does to the mean CIF.",
    "comparison": "The published root and node results are set beside root_published and node_published. The "
    "IBS is in its published form, which scores each time with the next interval's CIF. The tolerances are "
    "meant for the paper's full design.",
    "design": "What is simulated, and what the imputations draw.",
}
_HEADINGS = {name: score.heading for name, score in SCORES.items()}


def write_study_page(folder: Path, figures: Path, out: Path, compared: bool) -> None:
    tables = Gathered(folder)
    design, scores = tables.design, score_table(tables["replicates"])
    outputs = {name: _outputs(tables, figures, name, compared) for name in catalogue.SECTIONS}
    simulated = Section(catalogue.SECTIONS["design"], outputs.pop("design"), folded=True)
    results = [Section(catalogue.SECTIONS[name], blocks) for name, blocks in outputs.items() if blocks]
    aim = (
        "To see how well a survival forest predicts risks when it handles a competing event by imputing a "
        "censoring time, as Behning et al. (Biometrical Journal 2024) propose."
    )
    estimand = (
        "Each test subject's cumulative incidence function (CIF): their chance of the event of interest by "
        f"each of the times 1 to {design.k}, given their covariates, when a competing event can come first."
    )
    files = TableBlock(tables["index"], "The file of each figure and table.", folded=True)
    words = {name: (score.heading, score.meaning) for name, score in SCORES.items()}
    wanted = performance.precisions(scores, design.precision)
    summaries = tables["measures"], tables["contrasts"]
    contents: list[list[Block]] = [
        [aim],
        [*_data(design), simulated],
        [estimand],
        [methods_table([_method(design, name) for name in design.methods])],
        measure_blocks(words, wanted, design.precision, summaries, design.replicates),
        [*_overview(design, scores), *_contrasts(tables), *results],
        [*fit_blocks(tables["fits"]), *_undefined(tables)],
        [files, versions_table()],
    ]
    title = "Survival forests under competing risks: a simulation study"
    write_ademp_page(out, title, _notices(tables), contents)


def _notices(tables: Gathered) -> list[Block]:
    design, notice = tables.design, "All data on this page are synthetic."
    if design.replicates < 1000 and any(map(design.is_the_papers, design.sources)):
        notice += (
            f" It rests on {counted(design.replicates, 'replicate')} per scenario, where the paper has 1,000."
        )
    if failures := int((tables["fits"].failure != "").sum()):
        notice += f" {counted(failures, 'fit')} failed, and the means leave them out."
    return [Notice(notice)]


def _data(design: Design) -> list[Block]:
    factors = [
        ("setup", ", ".join(design.sources), "How the covariates act on the two causes"),
        ("q", ", ".join(map(spelled, design.q)), "How common the event of interest is"),
        ("b", ", ".join(map(spelled, design.b)), "How heavy the censoring is"),
    ]
    return [
        f"The study has {counted(len(design.scenarios), 'scenario')}, under seed {design.seed}. "
        f"A replicate has {design.n:,} subjects, {counted(design.p, 'standard normal covariate')} and "
        f"{design.k} equally likely intervals of time. Two thirds of the subjects train each method, and the "
        "others test it.",
        TableBlock(pd.DataFrame(factors, columns=["Factor", "Values", "Meaning"]), "The factors."),
        " ".join(_SETUPS.get(name, f"Setup {name} comes from {name}.py.") for name in design.sources),
    ]


def _method(design: Design, name: str) -> tuple[str, str, dict[str, Any]]:
    settings = design.settings_of(name) | {"replicates": design.replicates_of(name)}
    return name, _FORESTS.get(name) or MODELS[name].description, settings


def _overview(design: Design, scores: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    for setup, rows in scores.groupby("setup", sort=False):
        blocks += overall_tables(rows, _HEADINGS, design.reference, f"the scenarios of setup {setup}")
    return blocks


def _contrasts(tables: Gathered) -> list[Block]:
    blocks: list[Block] = []
    for measure, rows in tables["contrasts"].groupby("measure", sort=False):
        caption = f"{_HEADINGS[str(measure)]}, less that of {tables.design.reference} (Monte Carlo error)."
        blocks.append(TableBlock(by_method(rows, SCENARIO, "difference"), caption, folded=True))
    return [Section("Paired contrasts by scenario", blocks)] if blocks else []


def _outputs(tables: Gathered, figures: Path, section: str, compared: bool) -> list[Block]:
    """A section's tables and figures, under its introduction."""
    blocks: list[Block] = [
        TableBlock(mean_and_sd(tables, *output.arguments), output.caption, folded=True)
        for output in catalogue.tables(tables.design)
        if output.section == section
    ]
    if section == "comparison" and compared:
        summary = tables["comparison_summary"].rename(columns=lambda name: name.replace("_", " "))
        blocks.append(TableBlock(summary, "Our results less those of Behning et al. (2024).", digits=4))
    for output in catalogue.figures(tables.design, compared):
        if output.section == section:
            file = figures / f"{output.name}.png"
            png = (
                file.read_bytes() if tables.look.suits_a_page else render(figure_of(tables, output), dpi=150)
            )
            blocks.append(Image(png, output.caption))
    return [_INTRODUCTIONS[section], *blocks] if blocks else []


def _undefined(tables: Gathered) -> list[Block]:
    missing = tables["measures"].query("undefined > 0")
    if missing.empty:
        return ["Every score is defined in every replicate."]
    shown = missing[["setup", "q", "b", "method", "measure", "undefined", "replicates"]]
    return [
        f"{missing.undefined.sum():,} scores are undefined, because the fit failed or the test set has no "
        "usable time. Means and SDs are over the others.",
        TableBlock(shown.astype({"q": str, "b": str}), "Undefined scores.", folded=True),
    ]
