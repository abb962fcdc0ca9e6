"""The parts of `fit`'s report that describe the model and how it did."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.cohort.baseline_table import patients_of
from subforest.core.cohort_design import first_rows
from subforest.core.outcome import EVENT
from subforest.core.phrases import counted, listing
from subforest.core.progress import Progress, advance
from subforest.reports.common.cohort import MAX_SHOWN
from subforest.reports.common.page import Block, Bullets, Section, TableBlock
from subforest.reports.common.wording import Wording, capital
from subforest.reports.fit.findings import importance_sentence
from subforest.reports.fit.methods import cut_short
from subforest.reports.plots.centres import forest_plot
from subforest.reports.plots.importance import MAX_BARS, dependence_plot, importance_plot
from subforest.reports.plots.instability import instability_caption, instability_plot
from subforest.reports.validation.development import detail_tables
from subforest.reports.validation.overview import overview_rows, overview_tables, some_horizons
from subforest.reports.validation.performance import (
    glossary,
    label,
    performance_blocks,
    performance_table,
    saved_image,
    with_interval,
)
from subforest.tasks.fit import CauseResults, Fitted
from subforest.validation.cross_validation.centres import Centres
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.measures import look_up
from subforest.validation.tables import select

MOST_FOREST_PLOTS = 4
_COMPARED = ("ici", "c_ipcw", "auc", "brier", "ipa", "net_benefit")
_IMPORTANCE = (
    "Importance is how much worse the model predicts the patients of a fold that it did not see once a "
    "covariate is shuffled. Correlated covariates share theirs, and it is no measure of causal effect."
)
_DEPENDENCE = (
    "The mean predicted risk if everyone had each value of one covariate and kept their other values, for "
    "the most important covariates. Points lie at quantiles, so they are dense where patients are."
)
_DIFFERENCES = (
    "Differences on the same patients and folds, with 95% intervals; one that holds 0 may be chance. Higher "
    "is better for the C-index, the AUC, the scaled Brier score and net benefit, and lower for the Brier "
    "score and the ICI. Differences between percentages are in points."
)
_FOREST = (
    "Each row is predicted by a model of all the others, with 95% intervals. The diamond is the pooled "
    "estimate; the grey bar is where the true value of a new one is expected. I² is the share of the "
    "variation that is not chance, and τ the standard deviation of the true values, on the scale of the "
    "pooling. An arrow marks an interval that runs off the axis, and a hollow square is not pooled."
)


def sections(fitted: Fitted, figures: Path, words: Wording) -> list[Section]:
    event, *others = fitted.causes
    found = [Section("The model", _model(fitted, figures, words), hint="TRIPOD+AI 21, 22 and 27a")]
    if result := event.performance:
        blocks = [*_performance(result, figures / "calibration", words), glossary(result.measures)]
        if len(refits := fitted.instability):
            figure, caption = instability_plot(refits, words), instability_caption(refits, words)
            image = saved_image(figure, figures / "instability", caption)
            blocks.append(Section("Individual risks", [image]))
        found.append(Section("Performance", blocks, hint="TRIPOD+AI 23a"))
        blocks = _comparison(result, words)
        found.append(Section("Comparison with other models", blocks, hint="TRIPOD+AI 23a"))
    if fitted.compared and fitted.compared.centres:
        blocks = _centres(fitted.compared.centres, fitted, figures, words)
        found.append(Section("Across centres", blocks, hint="TRIPOD+AI 23b"))
    if others:
        with Progress("Drawing the competing events", 1, not fitted.spec.quiet):
            blocks = _competing(others, figures, words)
        found.append(Section("Competing events", blocks, hint="The same, for each"))
    return [replace(section, folded=True) for section in found]


def _model(fitted: Fitted, figures: Path, words: Wording) -> list[Block]:
    cohort = patients_of(fitted.cohort)
    events = cohort.status == EVENT
    blocks: list[Block] = [
        f"The model was fitted to {counted(len(cohort), 'patient')}, of whom {events.sum():,} had the event "
        "of interest. It is whole in the file model.npz, from which subforest's command “predict” and its "
        "function “load” give anyone's risk. They flag a value that is unlike any in training."
    ]
    if hasattr(fitted.model, "save_equation"):
        blocks.append("Its equation, with the coefficients and the baseline, is the text file equation.toml.")
    blocks += detail_tables(fitted.model.details(), words, fold=False)
    if fitted.compared:
        folds = fitted.compared.folds[first_rows(fitted.cohort.follow_up)]
        sizes, cases = np.bincount(folds), np.bincount(folds, events).astype(int)
        numbers = {"Fold": np.arange(len(sizes)) + 1, "Patients predicted": sizes, "Events in them": cases}
        numbers |= {"Patients fitted to": sizes.sum() - sizes, "Events in those": cases.sum() - cases}
        blocks.append(TableBlock(pd.DataFrame(numbers), "The numbers in each fold.", folded=True))
    return [*blocks, *_explanations(fitted.causes[0], figures, "", words)]


def _performance(result: SharedValidation, stem: Path, words: Wording) -> list[Block]:
    who = f"the cross-validated risks of {words.event}"
    blocks = performance_blocks(result, result.models[0], EVERYONE, stem, who, words)
    for subgroup in result.subgroups[1:]:
        table = performance_table(select(result.measures, model=result.models[0], subgroup=subgroup), words)
        blocks.append(TableBlock(table, f"In {words.patients(subgroup)}.", folded=True))
    return blocks


def _comparison(result: SharedValidation, words: Wording) -> list[Block]:
    differences, blocks = select(result.differences, subgroup=EVERYONE), list[Block]([_DIFFERENCES])
    compared = differences["measure"].map(lambda name: look_up(name)[0].name in _COMPARED).astype(bool)
    for horizon, rows in differences[compared].groupby("horizon"):
        table = performance_table(rows.assign(column="Minus " + rows["versus"]), words, "column")
        blocks.append(TableBlock(table, f"{result.models[0]}, at {words.at(horizon)}."))
    for horizon, rows in select(result.measures, subgroup=EVERYONE).groupby("horizon"):
        table = performance_table(rows, words, "model")
        blocks.append(TableBlock(table, f"Every measure of each model, at {words.at(horizon)}.", folded=True))
    return blocks


def _centres(centres: Centres, fitted: Fitted, figures: Path, words: Wording) -> list[Block]:
    blocks, column = list[Block](), words.name(fitted.centre or "")
    for horizon in some_horizons(fitted.horizons, MOST_FOREST_PLOTS):
        own, pooled = (select(table, model=fitted.label, horizon=horizon) for table in centres)
        title = f"{fitted.label} at {words.at(horizon)}, leaving out each value of {column}"
        figure = forest_plot(own, pooled, title, words)
        blocks.append(saved_image(figure, figures / f"centres_{horizon:.10g}", "" if blocks else _FOREST))
        unpooled = own[(own["note"] != "") & own["se"].isna()].groupby("note", sort=False)
        if reasons := [f"{listing(rows['centre'].unique(), 20)}: {why}." for why, rows in unpooled]:
            blocks.append(Bullets(reasons))
    pooled = centres.pooled.dropna(subset="estimate").sort_values(["horizon", "measure"], kind="stable")
    lines = [_pooled_line(row, words) for row in pooled.to_dict("records")]
    caption = (
        "Every model, pooled, with 95% intervals. One without a finite estimate and error is not pooled."
    )
    return [*blocks, TableBlock(pd.DataFrame(lines), caption, folded=True, bands="band")] if lines else blocks


def _pooled_line(row: dict, words: Wording) -> dict:
    new = with_interval(row | {"lower": row["prediction_lower"], "upper": row["prediction_upper"]}, 0)
    return {
        "band": f"{label(row['measure'])}, at {words.at(row['horizon'])}",
        "Model": row["model"],
        "Pooled over": row["centres"],
        "Estimate": with_interval(row, 0),
        "In a new one": new.partition(" ")[2].strip("()") if row["prediction_upper"] < 100 else "–",
        "I²": f"{row['i2']:.0%}",
        "τ": row["tau"],
    }


def _competing(causes: list[CauseResults], figures: Path, words: Wording) -> list[Block]:
    rows, parts = [], list[Block]()
    for number, cause in enumerate(causes, 2):
        name = f"competing event {cause.label}" if cause.label.isdigit() else cause.label
        own, suffix, blocks = replace(words, event=name), f"_cause{number}", list[Block]()
        if cause.performance:
            rows.append(overview_rows(cause.performance, own, name))
            blocks += _performance(cause.performance, figures / f"calibration{suffix}", own)
        blocks += _explanations(cause, figures, suffix, own)
        parts.append(Section(capital(name), blocks, folded=True))
        advance(1 / len(causes))
    return [*overview_tables(pd.concat(rows, ignore_index=True)), *parts] if rows else parts


def _explanations(cause: CauseResults, figures: Path, suffix: str, words: Wording) -> list[Block]:
    """Importance and partial dependence. Only the event of interest, which has no `suffix`, defines them."""
    table = cause.importance.dropna()
    blocks: list[Block] = ["There are too few events to measure importance."]
    if len(table):
        which = f"The {MAX_BARS} most important covariates" if len(table) > MAX_BARS else "Importance"
        shown = 100 * table.set_index("covariate").rename(words.name).head(MAX_SHOWN)
        shown = shown.reset_index().rename(columns={"mc_se": "Monte Carlo error"}).rename(columns=capital)
        figure = importance_plot(table, words)
        blocks = [
            importance_sentence(cause, words) if suffix else _IMPORTANCE,
            saved_image(figure, figures / f"importance{suffix}", f"{which}, with 95% intervals."),
            TableBlock(shown, f"The values, in points{cut_short(len(table))}.", digits=2, folded=True),
        ]
    found: list[Block] = [Section("Importance", blocks)]
    if len(cause.dependence):
        figure = dependence_plot(cause.dependence, words)
        image = saved_image(figure, figures / f"partial_dependence{suffix}", _DEPENDENCE)
        found.append(Section("Partial dependence", [image]))
    return found
