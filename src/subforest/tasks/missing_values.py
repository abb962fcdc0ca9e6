"""What the commands do about a cohort's missing covariates."""

from dataclasses import replace

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.limits import MAX_IMPUTED_ROWS, limit
from subforest.core.notes import note
from subforest.core.phrases import counted
from subforest.tasks.risk_sources import Source
from subforest.tasks.specs import FitSpec, ValidateSpec


def complete_cases(cohort: Cohort, spec: FitSpec) -> Cohort:
    """The patients who have every covariate of the model that applies to them.

    The others are counted as left out.
    """
    from subforest.models.covariates.imputation import MissingData
    from subforest.models.formulas.formula import Formula

    x, formula = cohort.covariates, (spec.settings | spec.parameters).get("formula")
    used = Formula(formula, x.columns).variables if formula else x.columns
    if not x[used].isna().any(axis=None):
        return cohort
    missing_data = MissingData.of(x, cohort.follow_up, used, spec.impute_all)
    if not formula:  # a regression with one says so itself
        missing_data.note_rules(", and nobody is left out for them")
    incomplete = np.asarray(missing_data.missing.any(axis=1))
    complete = cohort.without(incomplete, "A covariate of the model is missing")
    if "subcohort" in cohort.roles:
        complete = _standing_for(cohort, complete)
    if incomplete.any():
        note(
            "complete-cases",
            f"Left out {counted(incomplete.sum(), 'row')} of {len(x):,} for a missing covariate. The risks "
            "are biased if, among patients with the same covariates, those left out fared differently.",
        )
    return complete


def _standing_for(sample: Cohort, part: Cohort) -> Cohort:
    """The part of a case-cohort sample, weighted anew so that each outcome keeps its number in the cohort."""
    before, after = (np.bincount(each.status, each.follow_up.weights) for each in (sample, part))
    weight = part.follow_up.weights * before[part.status] / after[part.status]
    return replace(part, follow_up=replace(part.follow_up, weight=weight))


def imputed_tables(cohort: Cohort, found: list[Source], spec: ValidateSpec) -> list[Table]:
    """The cohort's table in each imputed data set, with the missing values filled in that the models need."""
    from subforest.models.covariates.imputation import MissingData, risk_terms
    from subforest.stats.imputation.terms import Block, Form

    table, frame = cohort.table, cohort.covariates.copy(deep=False)
    for source in found:
        table = table.read_like(source.model.schema_.reading) if source.model else table
    wanted = table.find_all(name for source in found for name in source.columns if name in table)
    for name in wanted:
        frame[name] = (
            table.labels(name) if name in frame and frame[name].dtype.kind == "O" else table.typed(name)
        )
    count = spec.impute or 0
    limit(count * len(cohort), MAX_IMPUTED_ROWS, "rows in all imputed data sets")
    outcome, own, donors = cohort.follow_up, {name: table.column(name) for name in table.names}, {}

    def filled(rows: np.ndarray, sources: dict[str, np.ndarray]) -> Table:
        stored = {name: own[name].take(sources.get(name, rows)) for name in own}
        declared = {name: cells[table.positions[rows]] for name, cells in table.declared_missing.items()}
        moved = replace(cohort.table, positions=np.arange(len(rows)), rows=table.rows[rows])
        return replace(moved, stored=stored, declared_missing=declared)

    def terms_of(source: Source) -> Block:
        names = table.find_all(name for name in source.columns if name in table)

        def risks(rows: np.ndarray, sources: dict[str, np.ndarray]) -> np.ndarray:
            return source.predict(filled(rows, sources), *([rows] if source.given_entry else []))

        return risk_terms(missing_data, outcome, names, risks)

    if wanted:
        missing_data = MissingData.of(frame, outcome, wanted, spec.impute_all)
        missing_data.note_rules()
        donors = missing_data.donors(
            outcome, Form(tuple(map(terms_of, found))), count, spec.seed, not spec.quiet
        )
    if not donors:
        note("nothing-to-impute", "No covariate of the models has a missing value, so nothing was imputed.")
        return [cohort.table]
    everybody = np.arange(len(table))
    return [filled(everybody, {name: rows[k] for name, rows in donors.items()}) for k in range(count)]
