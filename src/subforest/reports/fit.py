"""The report of `subforest fit`, with its tables and figures."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.describe import baseline_table, covariate_table, left_out_table, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.phrases import counted, listing, option
from subforest.models.folds import FOLDS
from subforest.models.registry import METHODS
from subforest.reports.cohort import MAX_SHOWN, cohort_sections, notices
from subforest.reports.page import Block, Bullets, Image, Section, Table, versions_table, write_page
from subforest.reports.plots.fit import MAX_BARS, dependence_plot, importance_plot
from subforest.reports.plots.style import save
from subforest.reports.tables import write_csv
from subforest.reports.validation_performance import calibration_image, footnotes, glossary, performance_table
from subforest.reports.wording import Wording, capital, percent
from subforest.tasks.fit import CauseResults, Fitted

_TABLES = (
    "participant_flow left_out baseline covariates measures importance partial_dependence out_of_bag_risks"
)
ALWAYS_WRITTEN = ["report.html", *(f"{name}.csv" for name in _TABLES.split())]
_CROSS_VALIDATION = (
    f"The cohort was cut into {FOLDS} folds, and each subject's risk comes from a model that was fitted anew "
    "to the other folds. Subjects are ranked within their own fold. These measures say how the model would "
    "do on more patients of the same kind; they are no external validation."
)
_IMPORTANCE = (
    "Importance is how much worse the model predicts the subjects of a fold that it did not see once a "
    "covariate is shuffled. Correlated covariates share theirs, and it is no measure of causal effect."
)
_DEPENDENCE = (
    "The mean predicted risk if everyone had each value of one covariate and kept their other values, for "
    "the most important covariates. Points lie at quantiles, so they are dense where subjects are."
)


def opening_lines(cohort: Cohort) -> list[str]:
    censored, events, competing = np.bincount(np.minimum(cohort.status, 2), minlength=3)
    name = f"{cohort.name} (synthetic data)" if cohort.synthetic else cohort.name
    return [
        f"{name}: {counted(len(cohort), 'subject')}, of whom {events:,} had the event of interest, "
        f"{competing:,} a competing event, and {censored:,} were censored.",
        f"{counted(cohort.covariates.shape[1], 'covariate')}: {listing(cohort.covariates.columns, 20)}.",
    ]


def write_fit(fitted: Fitted, folder: Path) -> list[str]:
    """Write everything but the model into the folder, and return the main findings as sentences."""
    cohort, (event, *others) = fitted.cohort, fitted.causes
    measures = [
        cause.performance.measures.assign(cause=cause.label) for cause in fitted.causes if cause.performance
    ]
    tables = {
        "participant_flow": participant_flow(cohort),
        "left_out": left_out_table(cohort),
        "baseline": baseline_table(cohort),
        "covariates": covariate_table(cohort),
        "measures": pd.concat(
            measures or [pd.DataFrame(columns=["horizon", "measure", "estimate", "cause"])]
        ),
        "importance": event.importance,
        "partial_dependence": event.dependence,
        "out_of_bag_risks": fitted.risks,
    } | {name: table for name, (table, _) in fitted.model.details().items()}
    if others:
        tables["importance_competing"] = pd.concat(c.importance.assign(cause=c.label) for c in others)
        tables["partial_dependence_competing"] = pd.concat(c.dependence.assign(cause=c.label) for c in others)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv", synthetic=cohort.synthetic)

    words, method = Wording.of(cohort), METHODS[fitted.spec.method]
    included, *baseline = cohort_sections(cohort, fitted.notes, tables["baseline"])
    sections = [included, _covariates(cohort, tables["covariates"]), *baseline]
    sections += _cause_sections(event, words, folder / "figures", "")
    findings = _findings(event, words)
    for number, cause in enumerate(others, 2):
        name = f"competing event {cause.label}" if cause.label.isdigit() else cause.label
        parts = _cause_sections(cause, replace(words, event=name), folder / "figures", f"_cause{number}")
        sections.append(Section(f"Risk of {name}", parts))
        findings += _findings(cause, replace(words, event=name))[-2:-1]
    lead = [*notices(cohort, fitted.notes), opening_lines(cohort)[0], Bullets(findings)]
    title = f"Risk of {words.event} in {cohort.name} ({method.label})"
    write_page(folder / "report.html", title, [*sections, _settings(fitted)], lead)
    return findings


def _findings(cause: CauseResults, words: Wording) -> list[str]:
    """A sentence for each horizon, and one on the covariates."""
    lines = []
    for horizon, rows in cause.performance.measures.groupby("horizon") if cause.performance else ():
        value = dict(zip(rows["measure"], rows["estimate"], strict=True))
        auc = f"; the AUC is {value['auc']:.2f}" if np.isfinite(value["auc"]) else ""
        lines.append(
            f"At {words.at(horizon)}, the mean cross-validated risk of {words.event} is "
            f"{percent(value['mean_predicted'])} and the observed risk {percent(value['observed'])}{auc}."
        )
    top = cause.importance.head(5)
    if clear := top["covariate"][top["lower"] > 0].tolist():
        return [*lines, f"For {words.event}, the model relies most on {', '.join(clear)}."]
    return [*lines, "None of the leading covariates has an importance that is clearly above zero."]


def _cause_sections(cause: CauseResults, words: Wording, figures: Path, suffix: str) -> list[Section]:
    """What holds for every cause is explained once, at the event of interest, which has no `suffix`."""
    blocks: list[Block] = [] if suffix else [_CROSS_VALIDATION]
    if cause.performance:
        measures, title = cause.performance.measures, f"Cross-validated calibration for {words.event}"
        stem = figures / f"calibration{suffix}"
        blocks += [
            Table(performance_table(measures, words), "Cross-validated performance, with 95% intervals."),
            *footnotes(measures, words),
            calibration_image(cause.performance.aligned, stem, title, words, approach="accounting"),
            *([] if suffix else [glossary(measures)]),
        ]
    sections = [Section("Cross-validated calibration and discrimination", blocks)]

    table, blocks = cause.importance.dropna(), ["There are too few events to measure importance."]
    if len(table):
        save(importance_plot(table, words), figures / f"importance{suffix}")
        which = f"The {MAX_BARS} most important covariates" if len(table) > MAX_BARS else "Importance"
        shown = table.rename(columns=capital).rename(columns={"Mc_se": "Monte Carlo error"})
        blocks = [
            *([] if suffix else [_IMPORTANCE]),
            Image(figures / f"importance{suffix}.png", f"{which}, with 95% intervals."),
            Table(shown.head(MAX_SHOWN), f"The values{_first(len(table))}.", digits=4, folded=True),
        ]
    sections.append(Section("Importance", blocks))

    if len(cause.dependence):
        stem = figures / f"partial_dependence{suffix}"
        save(dependence_plot(cause.dependence, words), stem)
        sections.append(Section("Partial dependence", [Image(f"{stem}.png", _DEPENDENCE)]))
    return sections


def _covariates(cohort: Cohort, table: pd.DataFrame) -> Section:
    used = table["Use"] == "covariate"
    blocks: list[Block] = [
        f"The model uses {counted(int(used.sum()), 'covariate')}. Subjects with missing values are kept. "
        "Every covariate must have been known when follow-up began: the checks on that are not exhaustive. "
        f"Numbers are taken as ordered; name any that are unordered codes with {option('categorical')}."
    ]
    if not used.all():
        aside = table.loc[~used, ["Column", "Note"]].rename(columns={"Note": "Why not"})
        blocks.append(Table(aside.head(MAX_SHOWN), f"Columns that were not used{_first(len(aside))}."))
    read = table.loc[used, ["Column", "Note"]].rename(columns={"Note": "Read as"})
    blocks.append(
        Table(read.head(MAX_SHOWN), f"How each covariate was read{_first(len(read))}.", folded=True)
    )
    return Section("Covariates", blocks)


def _settings(fitted: Fitted) -> Section:
    given = fitted.spec.read.model_dump(exclude_defaults=True) | {"method": fitted.spec.method}
    given["horizon"] = [f"{horizon:.10g}" for horizon in fitted.horizons]
    blocks: list[Block] = [
        f"{METHODS[fitted.spec.method].description} It assumes that, given the covariates, censoring says "
        "nothing about the outcome.",
        Table(_pairs({option(name).strip("`"): value for name, value in given.items()}), "Options."),
        Table(_pairs(fitted.model.settings_), "The model's settings, by their names in the library."),
        *(Table(table, caption, 4, folded=True) for table, caption in fitted.model.details().values()),
    ]
    return Section("Settings and versions", [*blocks, versions_table()])


def _pairs(values: dict[str, Any]) -> pd.DataFrame:
    texts = [listing(value, 50) if isinstance(value, list) else str(value) for value in values.values()]
    return pd.DataFrame({"Name": list(values), "Value": texts})


def _first(total: int) -> str:
    return f" (the first {MAX_SHOWN} of {total:,}; the CSV file has all)" if total > MAX_SHOWN else ""
