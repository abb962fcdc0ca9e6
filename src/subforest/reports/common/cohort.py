"""The sections about the cohort, which every report on one shares."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subforest.cohort.baseline_table import baseline_table, follow_up_sentence, is_weighted, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.cohort_design import by_patient
from subforest.core.disclosure import MIN_PATIENTS, shared_end, shared_quantiles
from subforest.core.notes import Note
from subforest.core.phrases import counted, quoted
from subforest.models.covariates.development import median_follow_up
from subforest.reports.common.page import Block, Bullets, Notice, Section, TableBlock
from subforest.reports.common.tables import significant
from subforest.reports.common.wording import Wording

MAX_SHOWN = 100  # covariates in a page's baseline table
SYNTHETIC = "Synthetic data: no row is a real patient, and no result here is clinical evidence."


def notices(cohort: Cohort, notes: Sequence[Note]) -> list[Block]:
    """The cautions that head a page, after the notice that its data are synthetic if they are."""
    cautions = [Notice(note) for note in notes if note.severity == "caution"]
    return [Notice(SYNTHETIC), *cautions] if cohort.synthetic else [*cautions]


def design_sentences(cohort: Cohort) -> list[str]:
    """How the cohort differs from one in which everybody starts at time 0 and counts once."""
    rows, people, sentences = cohort.follow_up, by_patient(cohort.follow_up), []
    roles = {role: quoted(column) for role, column in cohort.roles.items()}
    if len(people) < len(rows):
        shared = (
            "" if rows.weight is None or is_weighted(cohort) else " Their rows share one patient's weight."
        )
        sentences.append(
            f"The {len(rows):,} rows are those of {counted(len(people), 'patient')}, by column "
            f"{roles.get('id') or roles['cluster']}.{shared}"
        )
    if people.entry is not None:
        late = people.entry[people.entry > 0]
        median = shared_quantiles(late, [0.5])[0] if len(late) >= MIN_PATIENTS else np.nan
        when = "" if np.isnan(median) else f", half of them by about {Wording.of(cohort).at(median)}"
        who = "All" if len(late) == len(people) else f"{len(late):,}" if when else "A few"
        sentences.append(f"{who} patients entered after time 0{when}. Nobody is at risk before entry.")
    if is_weighted(cohort):
        source = (
            f"Column {roles['weights']} gives sampling weights"
            if "weights" in roles
            else f"The cases and the subcohort of column {roles['subcohort']} form a case-cohort sample"
        )
        sentences.append(
            f"{source}. The weights of the {counted(len(people), 'patient')} add up to "
            f"{people.weights.sum():,.0f}. Estimates allow for them, while counts are of people."
        )
    if rows.cluster is not None:
        by_id = "cluster" not in roles or rows.n_clusters == len(people)
        unit = "patient" if by_id else f"the {rows.n_clusters:,} clusters of column {roles['cluster']}"
        sentences.append(f"Errors, and any folds or resamples, go by {unit}.")
    return sentences


def cohort_sections(
    cohort: Cohort, notes: Sequence[Note], baseline: pd.DataFrame | None = None
) -> list[Section]:
    """'Who was included' and 'Baseline characteristics'. Pass `baseline` if the table is already made."""
    unit = f" {cohort.time_unit}" if cohort.time_unit else ""
    median = median_follow_up(cohort.follow_up)
    span = "not reached" if median is None else significant(median) + unit
    longest = shared_end(by_patient(cohort.follow_up).from_entry().time)
    since = "" if cohort.follow_up.entry is None else " from entry"
    included: list[Block] = [
        f"{follow_up_sentence(cohort)} Its median{since}, by reverse Kaplan-Meier, is {span} and its "
        f"maximum, rounded up, {significant(longest)}{unit}.",
        *filter(None, [" ".join(design_sentences(cohort))]),
        TableBlock(participant_flow(cohort), f"Participant flow for {cohort.name}."),
    ]
    if remarks := [note for note in notes if note.severity == "remark"]:
        included.append(Bullets(remarks))
    sections = [Section("Who was included", included)]

    names = list(cohort.covariates.columns)
    if baseline is None or len(names) > MAX_SHOWN:
        baseline = baseline_table(cohort, names[:MAX_SHOWN])
    caption = (
        "Median (quartiles), or number (share of those with a value), by how follow-up ended. A quartile "
        "that few share is the mean of five neighbours. A dash hides what "
        "rests on a few patients, or would give them by subtraction. Under five with a rare or missing value "
        "are counted with the largest category."
    )
    if is_weighted(cohort):
        caption += " Numbers are of the people in the sample; medians, quartiles and shares are weighted."
    if cohort.n_patients < len(cohort):
        caption += " Each patient is described by their first row."
    if len(names) > MAX_SHOWN:
        caption += f" The first {MAX_SHOWN} of {len(names):,} covariates."
    if names:
        baseline = baseline.assign(Covariate=baseline["Covariate"].map(Wording.of(cohort).name))
        sections.append(Section("Baseline characteristics", [TableBlock(baseline, caption)]))
    return sections
