"""The sections about the cohort, which every report on one shares."""

from collections.abc import Sequence

import pandas as pd

from subforest.cohort.baseline_table import baseline_table, follow_up_sentence, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.disclosure import shared_end
from subforest.core.notes import Note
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


def cohort_sections(
    cohort: Cohort, notes: Sequence[Note], baseline: pd.DataFrame | None = None
) -> list[Section]:
    """'Who was included' and 'Baseline characteristics'. Pass `baseline` if the table is already made."""
    unit = f" {cohort.time_unit}" if cohort.time_unit else ""
    median = median_follow_up(cohort.follow_up)
    span = "not reached" if median is None else significant(median) + unit
    included: list[Block] = [
        f"{follow_up_sentence(cohort)} Its median, by "
        f"reverse Kaplan-Meier, is {span} and its maximum, rounded up, "
        f"{significant(shared_end(cohort.time))}{unit}.",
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
    if len(names) > MAX_SHOWN:
        caption += f" The first {MAX_SHOWN} of {len(names):,} covariates."
    if names:
        baseline = baseline.assign(Covariate=baseline["Covariate"].map(Wording.of(cohort).name))
        sections.append(Section("Baseline characteristics", [TableBlock(baseline, caption)]))
    return sections
