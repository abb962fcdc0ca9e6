"""Validation in a cohort file: who takes part, where the risks come from, and the result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from subforest.cohort.reader import Cohort, read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.errors import InputError
from subforest.core.notes import collecting
from subforest.core.outcome import check_horizons
from subforest.core.phrases import listing
from subforest.reports.wording import Wording
from subforest.tasks import sources
from subforest.tasks.request import Request
from subforest.tasks.sources import Source
from subforest.validation.result import Validation, validate


@dataclass(frozen=True)
class Validated:
    """`cohort` holds each patient once, even if the file stacks imputed data sets.

    `cautions` bear on the results; `remarks` say how the files were read.
    """

    cohort: Cohort
    request: Request
    sources: list[Source]
    result: Validation
    cautions: list[str]
    remarks: list[str]

    @property
    def words(self) -> Wording:
        labels, names = self.cohort.labels, {}
        for name, status in ("event", 1), ("competing", 2):
            if labels[status] not in ("event of interest", "competing event"):
                names[name] = labels[status].replace(", ", " or ")
        return Wording(**names, unit=self.cohort.time_unit, synthetic=self.cohort.synthetic)


def validate_cohort(path: Path, keywords: dict[str, Any], request: Request) -> Validated:
    """`keywords` are those of `read_cohort`. All models are validated on the same patients."""
    cohort = read_cohort(path, **keywords, strict=request.training.holdout is not None)
    horizons = request.horizons
    cautions: list[str] = []
    check_horizons(horizons, cohort.time.max())
    columns = sources.risk_columns(cohort.table, request.risks, len(horizons))
    if request.imputation:
        cohort = _without_original(cohort, request.imputation)
    if request.kfre:
        cohort, cautions = _with_kfre_inputs(cohort, request)
    cohort, training = _split(cohort, keywords, request, [c for _, each in columns for c in each])
    subgroups, admin_time = subgroup_masks(cohort.table, request.subgroups), _admin_time(cohort, request)
    imputation = _imputed_sets(cohort, request.imputation, keywords.get("id"))

    found = [sources.from_columns(cohort.table, name, each, horizons) for name, each in columns]
    found += sources.from_kfre(cohort, request.kfre, horizons) if request.kfre else []
    found += [sources.from_saved(cohort, model, request) for model in request.models]
    given = [source.name for source in found]
    if training is not None:
        kinds = dict.fromkeys(request.training.models)
        found += [sources.from_training(cohort, training, kind, request) for kind in kinds]
    cautions += [caution for source in found for caution in source.cautions]
    risks = {source.name: source.risks for source in found}
    if len(risks) < len(found):
        names = listing(source.name for source in found)
        raise InputError(f"Two models have the same name ({names}); name columns as in --risk NAME=COLUMN.")
    result = validate(
        *(cohort.time, cohort.status, risks, horizons, admin_time),
        subgroups=subgroups,
        imputation=imputation,
        recalibrate=dict.fromkeys(given or risks, request.recalibrate),
        random_state=request.seed,
        verbose=request.verbose,
        **request.options,
    )
    if imputation is not None:
        cohort = cohort.without(imputation > 0, "Copy of a patient in a further imputed data set")
    if request.imputation:
        numbering = cohort.table.find(request.imputation)
        cohort = replace(cohort, covariates=cohort.covariates.drop(columns=numbering, errors="ignore"))
    remarks = [f"{training.name}: {x}" for x in training.notes] if training and request.training.train else []
    return Validated(cohort, request, found, result, cautions, [*cohort.notes, *remarks])


def _with_kfre_inputs(cohort: Cohort, request: Request) -> tuple[Cohort, list[str]]:
    assert request.kfre is not None
    cautions, name = [], request.kfre.acr.casefold().replace("/", "_")
    if ("mmol" in name and request.kfre.acr_unit == "mg/g") or (
        "mg_g" in name and request.kfre.acr_unit == "mg/mmol"
    ):
        cautions.append(
            f"ACR was read as {request.kfre.acr_unit}, but its column is named {request.kfre.acr}."
        )
    absent = np.isnan(np.sum(list(sources.kfre_inputs(cohort.table, request.kfre).values()), axis=0))
    if absent.all():
        raise InputError(f"Nobody in {cohort.name} has all of age, sex, eGFR and ACR, which the KFRE needs.")
    if absent.any():
        cautions.append(
            f"{absent.sum():,} of {len(absent):,} rows lack age, sex, eGFR or ACR, so have no KFRE risk and "
            "were left out for every model. If they differ from the rest, impute and use --imputation."
        )
        cohort = cohort.without(absent, "Age, sex, eGFR or ACR missing, which the KFRE needs")
    return cohort, cautions


def _split(
    cohort: Cohort, keywords: dict[str, Any], request: Request, risk_columns: list[str]
) -> tuple[Cohort, Cohort | None]:
    """The patients to validate on, and those to fit on."""
    if request.training.train:
        with collecting(pass_on=False):
            training = read_cohort(request.training.train, **keywords)
        if np.array_equal(training.time, cohort.time):
            raise InputError("--train holds the patients to validate on; use other patients, or --holdout.")
        if column := keywords.get("id"):
            shared = cohort.table.text(column).isin(training.table.text(column).dropna()).to_numpy()
            cohort.table.refuse(shared, column, "has patients who are also in --train")
    elif request.training.holdout:
        # Every outcome has its share on both sides.
        order = np.lexsort([np.random.default_rng(request.seed).random(len(cohort)), cohort.status])
        fitted_on = np.empty(len(cohort), bool)
        fitted_on[order] = np.diff(np.floor(np.arange(len(cohort) + 1) * request.training.holdout)) == 0
        training, cohort = cohort.subset(fitted_on), cohort.without(fitted_on, "Used to fit the models")
    else:
        return cohort, None
    not_covariates = [*risk_columns, *filter(None, [request.admin_time, request.imputation])]
    dropped = [training.table.find(column) for column in not_covariates if column in training.table]
    return cohort, replace(training, covariates=training.covariates.drop(columns=dropped, errors="ignore"))


def _admin_time(cohort: Cohort, request: Request) -> np.ndarray | None:
    if request.admin_time is None:
        return None
    admin_time = cohort.time_until(request.admin_time)
    early = (cohort.status >= 2) & ~(admin_time >= cohort.time)
    if request.admin_time in cohort.table:
        cohort.table.refuse(early, request.admin_time, "is missing or comes before the competing event")
    elif early.any():
        rows = listing(cohort.table.rows[early])
        raise InputError(f"{cohort.name}: rows {rows} have a competing event after {request.admin_time}.")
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
    if identifier:
        ids = cohort.table.text(identifier)
        repeated = ids.to_frame("id").assign(set=sets).duplicated(keep=False) & ids.notna() & (ids != "")
        remedy = "stacked imputed data sets need --imputation" * (not column)
        cohort.table.refuse(repeated.to_numpy(), identifier, "repeats identifiers", remedy)
    return sets
