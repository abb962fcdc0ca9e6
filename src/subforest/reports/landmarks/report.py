"""The report of `fit` or `validate` at landmarks, with its tables and figures."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.core.disclosure import too_few
from subforest.core.outcome import EVENT
from subforest.core.phrases import counted, listing
from subforest.landmarking.by_landmark import stacked
from subforest.models.registry import DEFAULT, method_of
from subforest.reports.common.cohort import cohort_sections, design_sentences, notices
from subforest.reports.common.page import (
    Block,
    Bullets,
    Section,
    TableBlock,
    settings_table,
    versions_table,
    write_page,
)
from subforest.reports.common.tables import write_csv
from subforest.reports.common.wording import Wording, capital
from subforest.reports.fit import tripod
from subforest.reports.fit.report import checklist_section, cohort_tables, opening_lines
from subforest.reports.landmarks.overview import findings, landmark_name, overview_plot, overview_table
from subforest.reports.plots.importance import importance_plot
from subforest.reports.validation.design import design_paragraph
from subforest.reports.validation.development import detail_tables
from subforest.reports.validation.performance import (
    glossary,
    performance_blocks,
    performance_table,
    saved_image,
)
from subforest.tasks.landmarks import AtLandmarks
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.tables import select

ALWAYS_WRITTEN = ["report.html", "measures.csv", "comparison.csv", "differences.csv", "out_of_bag_risks.csv"]
Shared = dict[float, dict[Any, SharedValidation]]  # by landmark and cause

_LANDMARKING = (
    "At each landmark, the patients who had had a visit and were still free of events were described by "
    "what was known up to and including then, and followed from there (van Houwelingen 2007). The model is "
    "one fit to all those rows, in which each patient counts as one cluster."
)
_NEARBY = " It also learnt from further landmarks between these, and up to one window before and after them."
_DERIVED = (
    "A measurement's own name stands for its last value, and NAME_time_since for the time since. "
    "NAME_level and NAME_trend are the value behind the noise and its change per unit of time, from a mixed "
    "model of all the patient's measurements so far."
)
_FOLDS = (
    "{} were cross-validated in five folds of patients, and all that they learn was learnt anew in each. The "
    "Cox models are cause-specific and linear, with the landmark as a covariate."
)
_IMPORTANCE = (
    "How much worse the model predicts patients whom it did not see once a covariate is shuffled, with 95% "
    "intervals. All that is made of one measurement is shuffled together. Correlated "
    "covariates share their importance, and it is no measure of causal effect."
)


def write_landmarks(found: AtLandmarks, folder: Path, figures: Path) -> list[str]:
    """Write everything but the model, and return the main findings as sentences."""
    cohort, words, is_fit = found.cohort, Wording.of(found.cohort), found.risks is not None
    by_landmark = found.result.by_landmark.items()
    shared = {time: {cause: SharedValidation(one) for cause, one in own.items()} for time, own in by_landmark}
    tables = _tables(found, shared)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv", synthetic=cohort.synthetic)
    blocks, sentences = _overview(tables, cohort.causes[0], EVERYONE, figures / "overview", words)
    visits = found.visits[["id", "time"]].drop_duplicates()
    opening = [
        opening_lines(cohort)[0],
        f"They had {counted(len(visits), 'visit')}.",
        *design_sentences(cohort),
    ]
    event = {time: own[cohort.causes[0]] for time, own in shared.items()}
    sections = [
        Section("Methods", _methods(found, tables["covariates"], event)),
        Section(
            "Participants",
            [
                "A measurement is described by its first value.",
                *cohort_sections(cohort, found.notes, tables["baseline"]),
            ],
        ),
        Section("The model", _model(found, tables, figures, words)),
        Section("Performance", _performance(event, tables, figures, words), hint="At each landmark"),
        *_further(tables, cohort.causes, words),
        *([checklist_section(tables["tripod"])] if is_fit else []),
        Section("Settings and versions", [_settings(found), versions_table()]),
    ]
    lead = [
        *notices(cohort, found.notes),
        Section("In brief", [" ".join(opening), *blocks, Bullets(sentences)]),
    ]
    kind = "development and internal validation" if is_fit else "external validation"
    title = f"Risk of {words.event} in {cohort.name}, updated at visits: {kind}"
    write_page(folder / "report.html", title, [replace(each, folded=True) for each in sections], lead)
    return sentences


def _tables(found: AtLandmarks, shared: Shared) -> dict[str, pd.DataFrame]:
    cohort, result, every = found.cohort, found.result, stacked(shared, "measures")
    event = {time: {cohort.causes[0]: own[cohort.causes[0]]} for time, own in shared.items()}
    tables = cohort_tables(cohort)
    columns = tables["covariates"]
    columns.loc[columns["Column"].isin(found.visits.columns[2:]), "Use"] = "measured at visits"
    tables |= {
        "measures": every,
        "comparison": every,
        "differences": stacked(shared, "differences"),
        "tables/counts": stacked(shared, "counts"),
        "censoring": stacked(event, "censoring"),
        "curves/smooth_calibration": stacked(event, "smooth_calibration"),
        "curves/decision_curves": stacked(event, "decision_curves"),
    }
    if found.risks is None or result.importance is None:
        return tables
    rows = result.stack.outcome
    cases = len(set(result.stack.patient[(rows.status == EVENT) & (rows.time <= found.model.window_)]))
    return tables | {
        "measures": select(every, model=next(iter(result.risks))).assign(model=found.model.model_.kind),
        "importance": result.importance[:0] if too_few(cases) else result.importance,
        "out_of_bag_risks": found.risks,
        "tripod": tripod.checklist("start" in cohort.roles, False, bool(found.spec.subgroup), landmarks=True),
        **{name: table for name, (table, _) in found.model.model_.details().items()},
    }


def _overview(
    tables: dict[str, pd.DataFrame], cause: Any, subgroup: str, stem: Path | None, words: Wording
) -> tuple[list[Block], list[str]]:
    """For each window, a table and its findings, and with a `stem` a figure."""
    blocks, sentences = list[Block](), list[str]()
    windows = tables["comparison"]["horizon"].unique()
    for window in windows:
        which = {"cause": cause, "subgroup": subgroup, "horizon": window}
        measures, differences, counts = (
            select(tables[name], **which) for name in ("comparison", "differences", "tables/counts")
        )
        span = words.at(window).removeprefix("time ")
        title = f"Risks of {words.event} over the next {span}, from each landmark"
        if stem:
            name = stem if window == windows[-1] else stem.with_name(f"{stem.name}_{window:.10g}")
            caption = "Bars are 95% intervals. Higher scores are better, and observed / expected should be 1."
            blocks.append(saved_image(overview_plot(measures, title, words), name, caption))
        table = overview_table(measures, counts, words)
        blocks.append(TableBlock(table, f"{title}, with 95% intervals.", bands="band"))
        sentences += findings(measures, differences, span, words)
    return blocks, sentences


def _methods(
    found: AtLandmarks, covariates: pd.DataFrame, event: dict[float, SharedValidation]
) -> list[Block]:
    inner = found.model.model_
    landmarks = f"The landmarks are {listing((f'{time:.10g}' for time in event), 30)}"
    landmarks += f" {found.cohort.time_unit}. " if found.cohort.time_unit else ". "
    which = "All models" if found.risks is not None else "The saved model was used as it is. The Cox models"
    censoring: dict[str, list[str]] = {}
    for time, result in event.items():
        how = design_paragraph(result, found.cohort.follow_up, found.spec.censoring)
        censoring.setdefault(how, []).append(f"{time:.10g}")
    return [
        landmarks + _LANDMARKING + _NEARBY * (inner.kind == DEFAULT),
        method_of(inner).description,
        _FOLDS.format(which),
        *(f"From {listing(times, 30)}. " * (len(censoring) > 1) + how for how, times in censoring.items()),
        TableBlock(covariates, "The columns, and how each was read."),
    ]


def _model(found: AtLandmarks, tables: dict[str, pd.DataFrame], figures: Path, words: Wording) -> list[Block]:
    model = found.model
    first, last = model.landmarks_[[0, -1]]
    blocks: list[Block] = [
        f"It gives risks from any time between {first:.10g} and {words.at(last).removeprefix('time ')}. Its "
        f"covariates are {listing(model.model_.schema_.names, 60)}. {_DERIVED}",
        *detail_tables(model.model_.details(), words, fold=found.risks is None),
    ]
    if len(importance := tables.get("importance", pd.DataFrame()).dropna()):
        blocks.append(saved_image(importance_plot(importance, words), figures / "importance", _IMPORTANCE))
    return blocks


def _performance(
    event: dict[float, SharedValidation], tables: dict[str, pd.DataFrame], figures: Path, words: Wording
) -> list[Block]:
    blocks = list[Block]()
    for landmark, result in event.items():
        when, stem = landmark_name(landmark, words), figures / f"calibration_{landmark:.10g}"
        ahead = replace(words, window=True, origin="the landmark")
        own = performance_blocks(result, result.models[0], EVERYONE, stem, f"the risks given {when}", ahead)
        for window, rows in select(result.differences, subgroup=EVERYONE).groupby("horizon"):
            table = performance_table(rows.assign(column="Minus " + rows["versus"]), words, "column")
            own.append(
                TableBlock(table, f"Differences on the same patients, at {ahead.at(window)}.", folded=True)
            )
        blocks.append(Section(capital(when), own, folded=True))
    return [*blocks, glossary(tables["measures"])]


def _further(tables: dict[str, pd.DataFrame], causes: list[Any], words: Wording) -> list[Section]:
    """The overview again, for each subgroup and for each competing cause."""
    measured, subgroups, competing = tables["comparison"], list[Block](), list[Block]()
    for subgroup in measured["subgroup"].unique()[1:]:
        blocks = _overview(tables, causes[0], subgroup, None, words)[0]
        subgroups.append(Section(capital(words.patients(subgroup)), blocks))
    for cause in measured["cause"].unique()[1:]:
        own = replace(words, event=f"competing event {cause}" if str(cause).isdigit() else cause)
        competing.append(Section(capital(own.event), _overview(tables, cause, EVERYONE, None, own)[0]))
    return [Section(*each) for each in (("Subgroups", subgroups), ("Competing events", competing)) if each[1]]


def _settings(found: AtLandmarks) -> TableBlock:
    spec, paths = found.spec, {"cohort", "visits", "model", "out", "figures"}
    given = spec.read.model_dump(exclude_defaults=True) | {"seed": spec.seed}
    given |= spec.model_dump(exclude_defaults=True, exclude={*paths, "read", "threads", "quiet"})
    return settings_table({name.replace("_", " "): value for name, value in given.items()}, "Options.")
