"""What `subforest fit` leaves in its folder: the model, the tables, the figures and the report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.describe import baseline_table, covariate_table, left_out_table, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.phrases import counted, listing
from subforest.reports.cohort import MAX_SHOWN, cohort_notices, cohort_sections
from subforest.reports.page import Block, Bullets, Image, Notice, Section, Table, versions_table, write_page
from subforest.reports.plots.fit import MAX_BARS, dependence_plot, importance_plot
from subforest.reports.plots.style import save
from subforest.reports.tables import write_csv
from subforest.reports.validation_performance import out_of_bag_blocks
from subforest.reports.wording import Wording, percent
from subforest.tasks.fit import Analysis, risk_table

_TABLES = [
    *("participant_flow", "left_out", "baseline", "covariates", "measures", "importance"),
    *("partial_dependence", "out_of_bag_risks", "tuning"),
]
_FIGURES = ("calibration", "importance", "partial_dependence")
OUTPUTS = [
    "report.html",
    *(f"{name}.csv" for name in _TABLES),
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
]
FEW_EVENTS = 50
FEW_AT_RISK = 10


def opening_lines(cohort: Cohort) -> list[str]:
    censored, events, competing = np.bincount(np.minimum(cohort.status, 2), minlength=3)
    return [
        f"{cohort.name}{' (synthetic data)' * cohort.synthetic}: {counted(len(cohort), 'subject')}, of whom "
        f"{events:,} had the event of interest, {competing:,} a competing event, "
        f"and {censored:,} were censored.",
        f"{counted(cohort.covariates.shape[1], 'covariate')}: {listing(cohort.covariates.columns, 20)}.",
    ]


def write_results(analysis: Analysis, keywords: dict[str, Any], folder: Path) -> list[str]:
    """Write everything into the folder, and return the main findings as sentences."""
    cohort, horizons = analysis.cohort, analysis.horizons
    words = Wording(event=cohort.event_name, unit=cohort.time_unit, synthetic=cohort.synthetic)
    analysis.forest.save(folder / "model.npz")
    performance, measures = _performance(analysis, words, folder)
    tables = {
        "participant_flow": participant_flow(cohort),
        "left_out": left_out_table(cohort),
        "baseline": baseline_table(cohort),
        "covariates": covariate_table(cohort),
        "measures": measures,
        "importance": analysis.importance,
        "partial_dependence": analysis.dependence,
        "out_of_bag_risks": risk_table(cohort.table, horizons, analysis.risks, cohort.roles.get("id")),
    }
    if hasattr(analysis.forest, "tuning_"):
        tables["tuning"] = analysis.forest.tuning_
    for name, table in tables.items():
        write_csv(table.assign(data="synthetic") if cohort.synthetic else table, folder / f"{name}.csv")

    findings = _findings(analysis, measures, words)
    included, *baseline = cohort_sections(cohort, baseline=tables["baseline"])
    sections = [
        included,
        _covariates(cohort, tables["covariates"]),
        *baseline,
        performance,
        _importance(analysis, words, folder),
        *_dependence(analysis, words, folder),
        _settings(analysis, keywords),
    ]
    lead = [*cohort_notices(cohort), *_cautions(analysis, words), opening_lines(cohort)[0], Bullets(findings)]
    write_page(
        folder / "report.html", f"Risk of {words.event}: a forest fitted to {cohort.name}", sections, lead
    )
    return findings


def _findings(analysis: Analysis, measures: pd.DataFrame, words: Wording) -> list[str]:
    lines = []
    for horizon, rows in measures.groupby("horizon"):
        value = dict(zip(rows["measure"], rows["estimate"], strict=True))
        auc = f"; the AUC is {value['auc']:.2f}" if np.isfinite(value["auc"]) else ""
        lines.append(
            f"At {words.at(horizon)}, the mean out-of-bag risk is {percent(value['mean_predicted'])} and the "
            f"observed risk {percent(value['observed'])}{auc}."
        )
    top = analysis.importance.head(5)
    clear = top["covariate"][top["lower"] > 0].tolist()
    if clear:
        return [*lines, f"The forest relies most on {', '.join(clear)}."]
    return [*lines, "None of the leading covariates has an importance that is clearly above zero."]


def _cautions(analysis: Analysis, words: Wording) -> list[Block]:
    cohort, notices = analysis.cohort, []
    for horizon in analysis.horizons:
        events = int(np.sum((cohort.status == 1) & (cohort.time <= horizon)))
        followed = int(np.sum(cohort.time >= horizon))
        if events < FEW_EVENTS:
            notices.append(f"by {words.at(horizon)}, only {counted(events, 'subject')} had the event")
        elif followed < FEW_AT_RISK:
            notices.append(
                f"at {words.at(horizon)}, follow-up goes on for only {counted(followed, 'subject')}"
            )
    return [Notice(f"Risks are uncertain: {'; '.join(notices[:3])}.")] if notices else []


def _covariates(cohort: Cohort, table: pd.DataFrame) -> Section:
    used = table["Use"] == "covariate"
    blocks: list[Block] = [
        f"The forest uses {counted(int(used.sum()), 'covariate')}. Subjects with missing values are kept. "
        "Every covariate must have been known when follow-up began: the checks on that are not exhaustive. "
        "Numbers are taken as ordered; name any that are unordered codes with --categorical."
    ]
    if not used.all():
        aside = table.loc[~used, ["Column", "Note"]].rename(columns={"Note": "Why not"})
        blocks.append(Table(aside.head(MAX_SHOWN), f"Columns that were not used{_first(len(aside))}."))
    read = table.loc[used, ["Column", "Note"]].rename(columns={"Note": "Read as"})
    blocks.append(
        Table(read.head(MAX_SHOWN), f"How each covariate was read{_first(len(read))}.", folded=True)
    )
    return Section("Covariates", blocks)


def _performance(analysis: Analysis, words: Wording, folder: Path) -> tuple[Section, pd.DataFrame]:
    cohort, known = analysis.cohort, ~np.isnan(analysis.risks[:, 0])
    title = "Out-of-bag calibration and discrimination"
    text = (
        "Each subject's risk here comes from the trees that did not see that subject, so these measures say "
        "how the forest would do on more patients of the same kind. They are no external validation."
    )
    if hasattr(analysis.forest, "tuning_"):
        text += " The settings were tuned on the same risks, which makes the measures a little optimistic."
    if not known.all():
        text += f" Left out, because every tree saw them: {counted(int(np.sum(~known)), 'subject')}."
    horizons = [h for h in analysis.horizons if known.any() and h <= cohort.time[known].max()]
    if not horizons:
        return Section(title, [text]), pd.DataFrame(columns=["horizon", "measure", "estimate"])
    risks, figure = analysis.risks[known, : len(horizons)], folder / "figures" / "calibration"
    blocks, measures = out_of_bag_blocks(
        cohort.time[known], cohort.status[known], risks, horizons, figure, words
    )
    return Section(title, [text, *blocks]), measures


def _importance(analysis: Analysis, words: Wording, folder: Path) -> Section:
    table = analysis.importance
    if table["importance"].isna().all():
        return Section("Importance", ["There are too few events out of bag to measure importance."])
    save(importance_plot(table, words), folder / "figures" / "importance")
    which = f"The {MAX_BARS} most important covariates" if len(table) > MAX_BARS else "Importance"
    names = {"covariate": "Covariate", "importance": "Importance", "lower": "Lower", "upper": "Upper"}
    shown = table[[*names, "mc_se"]].rename(columns=names | {"mc_se": "Monte Carlo error"})
    return Section(
        "Importance",
        [
            "Importance is how much worse a tree ranks the subjects that it did not see once a covariate is "
            "shuffled among them. Correlated covariates share theirs, and it is no measure of causal effect.",
            Image(folder / "figures" / "importance.png", f"{which}, with 95% intervals."),
            Table(shown.head(MAX_SHOWN), f"The values{_first(len(table))}.", digits=4, folded=True),
        ],
    )


def _dependence(analysis: Analysis, words: Wording, folder: Path) -> list[Section]:
    if analysis.dependence.empty:
        return []
    save(dependence_plot(analysis.dependence, words), folder / "figures" / "partial_dependence")
    caption = (
        "The mean predicted risk if everyone had each value of one covariate and kept their other values, "
        "for the most important covariates. Points lie at quantiles, so they are dense where subjects are."
    )
    return [Section("Partial dependence", [Image(folder / "figures" / "partial_dependence.png", caption)])]


def _settings(analysis: Analysis, keywords: dict[str, Any]) -> Section:
    forest = analysis.forest
    settings = forest.settings_ | {"random_state": forest.random_state}
    given = {f"--{key.replace('_', '-')}": value for key, value in keywords.items()}
    blocks: list[Block] = [
        "Trees split on the subdistribution of the event of interest. A risk is the Aalen-Johansen estimate "
        "from the pooled leaves that a patient falls in. It assumes that, given the covariates, censoring "
        "says nothing about the outcome.",
        Table(_pairs(given | {"--horizon": [f"{h:.10g}" for h in analysis.horizons]}), "Options."),
        Table(_pairs(settings), "The forest's settings, by their names in the library."),
    ]
    if hasattr(forest, "tuning_"):
        blocks.append(Table(forest.tuning_, "Out-of-bag Brier score of each setting tried.", 5, folded=True))
    return Section("Settings and versions", [*blocks, versions_table()])


def _pairs(values: dict[str, Any]) -> pd.DataFrame:
    texts = [listing(value, 50) if isinstance(value, list) else str(value) for value in values.values()]
    return pd.DataFrame({"Name": list(values), "Value": texts})


def _first(total: int) -> str:
    return f" (the first {MAX_SHOWN} of {total:,}; the CSV file has all)" if total > MAX_SHOWN else ""
