"""Validation in a cohort file: who takes part, where the risks come from, and the result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.cohort.reader import Cohort, read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.errors import InputError
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import COMPETING, check_horizons
from subforest.core.phrases import listing, option
from subforest.papers.ramspek.cohort import with_inputs
from subforest.tasks import sources
from subforest.tasks.specs import ValidateSpec
from subforest.validation.options import MeasureOptions
from subforest.validation.result import Validation, validate


class Validated(NamedTuple):
    spec: ValidateSpec
    cohort: Cohort  # each patient once, even if the file stacks imputed data sets
    sources: list[sources.Source]
    result: Validation
    notes: list[Note]


def validate_cohort(spec: ValidateSpec) -> Validated:
    """All models are validated on the same patients."""
    with collecting() as notes:
        cohort = read_cohort(spec.cohort, spec.read, strict=bool(spec.holdout), imputation=spec.imputation)
        check_horizons(spec.horizon, cohort.time.max(), cohort.name, cohort.time_unit)
        columns = sources.risk_columns(cohort.table, spec.risk, len(spec.horizon))
        cohort = _without_original(cohort, spec.imputation) if spec.imputation else cohort
        cohort = with_inputs(cohort, spec.kfre) if spec.kfre else cohort
        cohort, training = _split(cohort, spec, [column for _, each in columns for column in each])
        subgroups, admin_time = subgroup_masks(cohort.table, spec.subgroup), _admin_time(cohort, spec)
        imputation = _imputed_sets(cohort, spec.imputation, None if spec.read.allow_repeats else spec.read.id)

        found = [sources.from_columns(cohort.table, name, each, spec.horizon) for name, each in columns]
        found += sources.from_kfre(cohort, spec.kfre, spec.horizon) if spec.kfre else []
        found += [sources.from_saved(cohort, path, spec) for path in spec.model]
        given = [source.name for source in found]
        if training is not None:
            found += [
                sources.from_training(cohort, training, name, spec) for name in dict.fromkeys(spec.compare)
            ]
        risks = {source.name: source.risks for source in found}
        if len(risks) < len(found):
            names, remedy = listing(source.name for source in found), option("risk", "NAME=COLUMN")
            raise InputError(f"Two models have the same name ({names}); name columns as in {remedy}.")
        how = "intercept" if spec.recalibrate_intercept else spec.recalibrate
        result = validate(
            *(cohort.time, cohort.status, risks, spec.horizon, admin_time),
            subgroups=subgroups,
            imputation=imputation,
            recalibrate=dict.fromkeys(given or risks, how),
            random_state=spec.seed,
            verbose=not spec.quiet,
            **spec.model_dump(include=set(MeasureOptions.model_fields), by_alias=True),
        )
    if imputation is not None:
        cohort = cohort.without(imputation > 0, "Copy of a patient in a further imputed data set")
    return Validated(spec, cohort, found, result, notes)


def _split(cohort: Cohort, spec: ValidateSpec, risk_columns: list[str]) -> tuple[Cohort, Cohort | None]:
    """The patients to validate on, and those to fit on."""
    if spec.train:
        with collecting(pass_on=False):
            training = read_cohort(spec.train, spec.read)
        for each in training.notes:
            note(f"training-{each.code}", f"{training.name}: {each}", each.severity)
        if np.array_equal(training.time, cohort.time):
            raise InputError(
                f"{training.name} holds the patients to validate on; use others, or {option('holdout')}."
            )
        if column := spec.read.id:
            shared = cohort.table.text(column).isin(training.table.text(column).dropna()).to_numpy()
            cohort.table.refuse(shared, column, f"has patients who are also in {training.name}")
    elif spec.holdout:
        # Every outcome has its share on both sides.
        order = np.lexsort([np.random.default_rng(spec.seed).random(len(cohort)), cohort.status])
        fitted_on = np.empty(len(cohort), bool)
        fitted_on[order] = np.diff(np.floor(np.arange(len(cohort) + 1) * spec.holdout)) == 0
        training, cohort = cohort.subset(fitted_on), cohort.without(fitted_on, "Used to fit the models")
    else:
        return cohort, None
    not_covariates = [*risk_columns, *filter(None, [spec.admin_time, spec.imputation])]
    dropped = [training.table.find(column) for column in not_covariates if column in training.table]
    return cohort, replace(training, covariates=training.covariates.drop(columns=dropped, errors="ignore"))


def _admin_time(cohort: Cohort, spec: ValidateSpec) -> np.ndarray | None:
    if spec.admin_time is None:
        return None
    admin_time = cohort.time_until(spec.admin_time)
    early = (cohort.status >= COMPETING) & ~(admin_time >= cohort.time)
    if spec.admin_time in cohort.table:
        cohort.table.refuse(early, spec.admin_time, "is missing or comes before the competing event")
    elif early.any():
        rows = listing(cohort.table.rows[early])
        raise InputError(f"{cohort.name}: rows {rows} have a competing event after {spec.admin_time}.")
    return admin_time


def _without_original(cohort: Cohort, column: str) -> Cohort:
    """mice, SPSS and Stata put the incomplete data first, as set 0. A set 0 with no more gaps is imputed."""
    labels = cohort.table.labels(column)
    original = np.asarray(labels == "0")
    if original.all() or not original.any():
        return cohort
    gaps = cohort.covariates.isna().sum(axis=1).to_numpy()
    if gaps[original].mean() <= gaps[~original].mean():
        return cohort
    return cohort.without(original, "The incomplete original data (imputation 0)")


def _imputed_sets(cohort: Cohort, column: str | None, identifier: str | None) -> np.ndarray | None:
    """Each row's imputed data set, from 0. A patient who is there twice would narrow every interval."""
    sets = None
    if column:
        labels = cohort.table.labels(column).remove_unused_categories()
        cohort.table.refuse(labels.codes < 0, column, "is missing")
        sets = labels.codes.astype(np.intp)
    if column and identifier:  # the reader has checked one set
        ids = cohort.table.text(identifier)
        repeated = ids.to_frame("id").assign(set=sets).duplicated(keep=False) & ids.notna() & (ids != "")
        cohort.table.refuse(repeated.to_numpy(), identifier, "repeats identifiers")
    return sets
