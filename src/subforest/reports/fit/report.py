"""The report of `subforest fit`, with its tables and figures. It follows the order of TRIPOD+AI."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.cohort.baseline_table import (
    baseline_table,
    covariate_table,
    left_out_table,
    participant_flow,
    patients_of,
)
from subforest.cohort.reader import Cohort
from subforest.core.phrases import counted, listing
from subforest.reports.common.cohort import cohort_sections, design_sentences, notices
from subforest.reports.common.page import Block, Bullets, Section, TableBlock, write_page
from subforest.reports.common.tables import write_csv
from subforest.reports.common.wording import Wording
from subforest.reports.fit import results, tripod
from subforest.reports.fit.findings import findings
from subforest.reports.fit.methods import methods_section, settings_section
from subforest.reports.validation.overview import overview
from subforest.tasks.fit import Fitted
from subforest.validation.cross_validation.compared_models import NO_COVARIATES
from subforest.validation.tables import KEYS, select

_TABLES = (
    "participant_flow left_out baseline covariates measures importance partial_dependence out_of_bag_risks"
)
ALWAYS_WRITTEN = ["report.html", *(f"{name}.csv" for name in _TABLES.split()), "tripod.csv"]


def opening_lines(cohort: Cohort) -> list[str]:
    who = "subject" if cohort.n_patients == len(cohort) else "patient"
    cohort = patients_of(cohort)
    censored, events, competing = np.bincount(np.minimum(cohort.status, 2), minlength=3)
    name = f"{cohort.name} (synthetic data)" if cohort.synthetic else cohort.name
    return [
        f"{name}: {counted(len(cohort), who)}, of whom {events:,} had the event of interest, "
        f"{competing:,} a competing event, and {censored:,} were censored.",
        f"{counted(cohort.covariates.shape[1], 'covariate')}: {listing(cohort.covariates.columns, 20)}.",
    ]


def cohort_tables(cohort: Cohort) -> dict[str, pd.DataFrame]:
    return {
        "participant_flow": participant_flow(cohort),
        "left_out": left_out_table(cohort),
        "baseline": baseline_table(cohort),
        "covariates": covariate_table(cohort),
    }


def checklist_section(table: pd.DataFrame) -> Section:
    blocks: list[Block] = [tripod.CREDIT, TableBlock(table, "The checklist, which is also in tripod.csv.")]
    return Section("What the author must still supply", blocks, folded=True, hint="TRIPOD+AI, item by item")


def write_fit(fitted: Fitted, folder: Path) -> list[str]:
    """Write everything but the model into the folder, and return the main findings as sentences."""
    cohort, words, figures = fitted.cohort, Wording.of(fitted.cohort, fitted.window), folder / "figures"
    tables, sentences = _tables(fitted), findings(fitted, words)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv", synthetic=cohort.synthetic)

    brief: list[Block] = [_opening_paragraph(fitted)]
    if result := fitted.causes[0].performance:
        drawn = [name for name in result.models if name != NO_COVARIATES]
        title = f"Cross-validated risks of {words.event}"
        brief += overview(result, drawn, figures / "overview", title, words)
    participants = Section("Participants", cohort_sections(cohort, fitted.notes, tables["baseline"]))
    sections = [
        methods_section(fitted, tables["covariates"], words),
        replace(participants, folded=True, hint="TRIPOD+AI 20"),
        *results.sections(fitted, figures, words),
        checklist_section(tables["tripod"]),
        settings_section(fitted),
    ]
    lead = [*notices(cohort, fitted.notes), Section("In brief", [*brief, Bullets(sentences)])]
    subtitle = "development and internal validation of a prediction model"
    write_page(folder / "report.html", f"Risk of {words.event} in {cohort.name}: {subtitle}", sections, lead)
    return sentences


def _opening_paragraph(fitted: Fitted) -> str:
    cohort = fitted.cohort
    predictors = counted(fitted.model.n_features_in_, "predictor")
    parts = [opening_lines(cohort)[0], *design_sentences(cohort), f"Model: {fitted.label}, on {predictors}."]
    if dropped := sum(map(len, cohort.left_out.values())):
        parts.append(f"Rows left out: {dropped:,} (see Participants).")
    if cohort.set_aside:
        parts.append(f"Columns not used: {listing(cohort.set_aside)} (see Methods).")
    return " ".join([*parts, *(note for note in fitted.notes if note.code == "not-compared")])


def _tables(fitted: Fitted) -> dict[str, pd.DataFrame]:
    cohort, compared, (event, *others) = fitted.cohort, fitted.compared, fitted.causes
    tables = cohort_tables(cohort) | {
        "measures": pd.DataFrame(
            columns=[*KEYS, "measure", "estimate", "lower", "upper", "se", "note", "cause"]
        ),
        "importance": event.importance,
        "partial_dependence": event.dependence,
        "out_of_bag_risks": fitted.risks,
        "tripod": tripod.checklist("start" in cohort.roles, bool(fitted.centre), bool(fitted.spec.subgroup)),
    }
    tables |= {name: table for name, (table, _) in fitted.model.details().items()}
    if others:
        tables["importance_competing"] = pd.concat(c.importance.assign(cause=c.label) for c in others)
        tables["partial_dependence_competing"] = pd.concat(c.dependence.assign(cause=c.label) for c in others)
    if result := event.performance:
        measured = [(cause.label, cause.performance) for cause in fitted.causes if cause.performance]
        tables["comparison"] = pd.concat(own.measures.assign(cause=label) for label, own in measured)
        tables["differences"] = pd.concat(own.differences.assign(cause=label) for label, own in measured)
        tables["measures"] = select(tables["comparison"], model=fitted.label).assign(model=fitted.spec.method)
        tables["censoring"] = result.censoring
        tables["curves/smooth_calibration"] = result.smooth_calibration
        tables["curves/decision_curves"] = result.decision_curves
    if compared and compared.centres:
        tables |= {"centres": compared.centres.measures, "centres_pooled": compared.centres.pooled}
    return tables
