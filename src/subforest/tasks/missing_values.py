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
    """The patients who have every covariate of the model. The others are counted as left out."""
    from subforest.models.formulas.formula import Formula

    x, formula = cohort.covariates, (spec.settings | spec.parameters).get("formula")
    incomplete = (x[Formula(formula, x.columns).variables] if formula else x).isna().any(axis=1).to_numpy()
    complete = cohort.without(incomplete, "A covariate of the model is missing")
    if incomplete.any():
        note(
            "complete-cases",
            f"Left out {counted(incomplete.sum(), 'row')} of {len(x):,} for a missing covariate. The risks "
            "are biased if, among patients with the same covariates, those left out fared differently.",
        )
    return complete


def imputed_tables(cohort: Cohort, found: list[Source], spec: ValidateSpec) -> list[Table]:
    """The cohort's table in each imputed data set, with the missing values filled in that the models need."""
    from subforest.models.covariates.imputation import donor_rows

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
    outcome = cohort.follow_up
    donors = donor_rows(frame, outcome, wanted, count, spec.seed, not spec.quiet) if wanted else {}
    if not donors:
        note("nothing-to-impute", "No covariate of the models has a missing value, so nothing was imputed.")
        return [cohort.table]
    own = {name: table.column(name) for name in table.names}
    return [
        replace(
            cohort.table,
            stored=own | {name: own[name].take(rows[number]) for name, rows in donors.items()},
            positions=np.arange(len(table)),
        )
        for number in range(count)
    ]
