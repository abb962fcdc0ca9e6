"""The sections about the cohort, which every report on one shares."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subforest.cohort.describe import baseline_table, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.phrases import quoted
from subforest.reports.page import Block, Bullets, Notice, Section, Table

MAX_SHOWN = 100  # covariates in a page's baseline table


def cohort_notices(cohort: Cohort) -> list[Block]:
    """What belongs above everything else."""
    notices: list[str] = [note for note in cohort.notes if note.severity == "caution"]
    if cohort.synthetic:
        notices.insert(
            0, "Synthetic data: no row is a real patient, and no result here is clinical evidence."
        )
    return [Notice(text) for text in notices]


def cohort_sections(
    cohort: Cohort, columns: Sequence[str] | None = None, baseline: pd.DataFrame | None = None
) -> list[Section]:
    """'Who was included' and 'Baseline characteristics'. Pass `baseline` if the table is already made."""
    unit = f" {cohort.time_unit}" if cohort.time_unit else ""
    roles = {role: quoted(column) for role, column in cohort.roles.items()}
    source = (
        f"is column {roles['time']}" if "time" in roles else f"runs from {roles['start']} to {roles['end']}"
    )
    included: list[Block] = [
        f"Follow-up {source}, and column {roles['status']} says how it ended. Its median is "
        f"{np.median(cohort.time):.4g}{unit} and its maximum {cohort.time.max():.5g}{unit}.",
        Table(participant_flow(cohort), f"Participant flow for {cohort.name}."),
    ]
    if cohort.notes:
        included.append(Bullets(cohort.notes[:50]))
    sections = [Section("Who was included", included)]

    names = list(cohort.covariates.columns if columns is None else columns)
    if baseline is None or len(names) > MAX_SHOWN:
        baseline = baseline_table(cohort, names[:MAX_SHOWN])
    caption = "Median (quartiles), or number (share of those with a value), by how follow-up ended."
    if len(names) > MAX_SHOWN:
        caption += f" The first {MAX_SHOWN} of {len(names):,} covariates."
    if names:
        sections.append(Section("Baseline characteristics", [Table(baseline, caption)]))
    return sections
