"""The cumulative incidence in a cohort file: who takes part, and in which groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort, read_cohort
from subforest.core.disclosure import (
    MIN_CATEGORY,
    merge_rare,
    too_few,
)
from subforest.core.errors import InputError, gathering_errors
from subforest.core.limits import MAX_GROUPS
from subforest.core.notes import Note, collecting, note
from subforest.core.phrases import quoted
from subforest.tasks.cumulative_incidence import Incidence, incidence
from subforest.tasks.specs import IncidenceSpec


class Described(NamedTuple):
    spec: IncidenceSpec
    cohort: Cohort
    result: Incidence
    notes: list[Note]


def describe_cohort(spec: IncidenceSpec) -> Described:
    with collecting() as notes:
        with gathering_errors():
            named = spec.read.covariates if spec.censoring != "independent" else None
            cohort, by = read_cohort(spec.cohort, spec.read, covariates=named or []), None
            if not named:  # those of `keep` are not described
                cohort = replace(cohort, covariates=cohort.covariates[[]])
            if spec.by is not None:
                cohort, by = _grouped(cohort, spec.by)
            if spec.horizon:
                cohort.checked_horizons(spec.horizon)
        options = spec.parameters | spec.model_dump(include={"given", "censoring"})
        result = incidence(cohort.follow_up, by, covariates=cohort.covariates, **options)
    return Described(spec, cohort, result, notes)


def _grouped(cohort: Cohort, column: str) -> tuple[Cohort, pd.Categorical]:
    """Each patient's group. The curve of a few would show their outcomes, so rare groups are merged."""
    by = cohort.table.labels(column)
    if len(by.categories) > MAX_GROUPS:
        raise InputError(
            f"{cohort.name}: column {quoted(column)} has {len(by.categories):,} values, but at most "
            f"{MAX_GROUPS} groups can be compared: group them first."
        )
    cohort = cohort.without(by.codes < 0, f"No group in column {quoted(column)}", tell=True)
    if cohort.follow_up.n_patients < MIN_CATEGORY:
        raise InputError(f"{cohort.name} has under {MIN_CATEGORY} patients, too few to show by group.")
    by, patient = by[by.codes >= 0], cohort.follow_up.patient
    people = by if patient is None else by[np.unique(patient * MAX_GROUPS + by.codes, return_index=True)[1]]
    if too_few(people.value_counts().to_numpy()).any():
        note("rare-group", f"Groups of under {MIN_CATEGORY} patients in column {quoted(column)} were merged.")
    merged, places = merge_rare(people), np.empty(len(by.categories), np.intp)
    places[people.codes] = merged.codes
    return cohort, pd.Categorical.from_codes(places[by.codes], merged.categories)
