"""The study's page: every figure and table with its caption, under a summary made from the numbers."""

from pathlib import Path

import pandas as pd

from subforest.papers.behning import catalogue
from subforest.papers.behning.design import Design, number
from subforest.papers.behning.tables import Gathered, mean_and_sd
from subforest.reports.page import Block, Bullets, Image, Notice, Section, TableBlock, write_page

_METHODS = {
    "reference": "a competing event becomes a censoring at its true censoring time, which real data lack",
    "naive": "a competing event becomes a censoring at its own time",
    "once": "a censoring time is drawn once, before the forest",
    "root": "a censoring time is drawn once per tree",
    "node": "a censoring time is drawn in every node",
    "calibrated": "subforest's default forest, which pools its leaves into one Aalen-Johansen estimate",
    "root_published": "root, with the two departures of the authors' code from their text",
    "node_published": "node, with the same two departures",
}
_INTRODUCTIONS = {
    "calibration": "A method is well calibrated on average where its curve follows the true CIF. The paper "
    "judges by the reference, which is itself a forest and can be far from the truth.",
    "truth": "The simulation knows each subject's true risk. The paper does not use it.",
    "scores": "Both are taken on the test set. A higher C-index and a lower Brier score are better.",
    "importance": "In setups 1 and 2, the event of interest depends on X1 to X5.",
    "published": "The authors' code departs from the paper's text in the counts of a split and in the draw. "
    "These figures show what that does to the mean CIF.",
    "comparison": "The published root and node results are set beside root_published and node_published. The "
    "IBS is in its published form, which scores each time with the next interval's CIF. The tolerances are "
    "meant for the paper's full design.",
    "design": "What is simulated, and what the imputations draw.",
}


def write_study_page(folder: Path, figures: Path, out: Path, compared: bool) -> None:
    tables = Gathered(folder)
    design, drawn = tables.design, catalogue.figures(tables.design, compared)
    sections = [Section("Summary", [_overview(tables), *_undefined(tables)])]
    for section, title in catalogue.SECTIONS.items():
        blocks: list[Block] = [
            TableBlock(mean_and_sd(tables, *output.arguments), output.caption)
            for output in catalogue.tables(design)
            if output.section == section
        ]
        if section == "comparison" and compared:
            summary = tables["comparison_summary"].rename(columns=lambda name: name.replace("_", " "))
            blocks.append(TableBlock(summary, "Our results less those of Behning et al. (2024).", digits=4))
        blocks += [Image(figures / f"{o.name}.png", o.caption) for o in drawn if o.section == section]
        if blocks:
            sections.append(Section(title, [_INTRODUCTIONS[section], *blocks]))
    files = TableBlock(tables["index"], "The file of each figure and table.", folded=True)
    sections.append(Section("Settings and files", [_settings(design), files]))
    write_page(out, "Survival forests under competing risks: a simulation study", sections, _lead(design))


def _lead(design: Design) -> list[Block]:
    scenarios = len(design.setups) * len(design.q) * len(design.b)
    notice = "All data on this page are synthetic."
    if design.replicates < 1000:
        notice += f" It rests on {design.replicates} replicates per scenario, where the paper has 1000."
    return [
        Notice(notice),
        "The study follows Behning et al., Biometrical Journal 2024, who let a survival forest handle "
        f"competing events by imputing a censoring time for each. Scenarios: {scenarios}. Each replicate has "
        f"{design.n} subjects, {design.p} covariates and {design.k} time intervals; two thirds of the "
        "subjects train the forests and the rest test them. The methods are:",
        Bullets([f"{method}: {_METHODS[method]}." for method in design.methods]),
    ]


def _overview(tables: Gathered) -> TableBlock:
    keys, curves = ["setup", "method"], tables["curves"]
    means = tables["measures"].groupby([*keys, "measure"], sort=False)["mean"].mean().unstack()
    bias = curves[curves.time < tables.design.k].set_index(keys).bias
    grouped = bias.groupby(keys, sort=False)
    summary = pd.DataFrame(
        {
            "replicates": curves.groupby(keys, sort=False).replicates.first(),
            "C-index": means.c_index,
            "IBS": means.ibs,
            "MSE": means.mse,
            "mean bias": means.bias,
            "lowest bias": grouped.min(),
            "highest bias": grouped.max(),
        },
        index=bias.index.unique(),
    )
    caption = (
        "Each method, averaged over a setup's scenarios. Bias and mean squared error (MSE) are against the "
        f"true CIF at times 1 to {tables.design.k - 1}; the extremes of bias are over scenarios and times."
    )
    return TableBlock(summary.reset_index(), caption, digits=4)


def _undefined(tables: Gathered) -> list[Block]:
    missing = tables["measures"].query("undefined > 0")
    if missing.empty:
        return ["Every score is defined in every replicate."]
    shown = missing[["setup", "q", "b", "method", "measure", "undefined", "replicates"]]
    return [
        f"{missing.undefined.sum()} scores are undefined, for want of a usable time in the test set. "
        "Means and SDs are over the others.",
        TableBlock(shown.astype({"q": str, "b": str}), "Undefined scores.", folded=True),
    ]


def _settings(design: Design) -> TableBlock:
    def listed(settings: dict[str, object], default: str) -> str:
        return ", ".join(f"{name} {value}" for name, value in settings.items()) or default

    rows = {
        "seed": str(design.seed),
        "setups": ", ".join(design.sources),
        "q": ", ".join(map(number, design.q)),
        "b": ", ".join(map(number, design.b)),
        "the paper's forest": listed(design.forest, "as in the paper"),
        "calibrated": listed(design.calibrated, "subforest's defaults"),
    }
    return TableBlock(pd.DataFrame(rows.items(), columns=["Setting", "Value"]), "Settings of this run.")
