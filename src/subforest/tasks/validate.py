"""Validation in a cohort file: who takes part, where the risks come from, and the result."""

import re
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subforest.cohort.reader import Cohort, read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.cohort.table import Table
from subforest.core.errors import InputError, gathering_errors, postponing_error
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import COMPETING
from subforest.core.phrases import listing, option
from subforest.papers.ramspek.cohort import with_inputs
from subforest.stats.resampling import held_out
from subforest.tasks import model_sources, risk_sources
from subforest.tasks.known_on_entry import known_on_entry
from subforest.tasks.missing_values import imputed_tables
from subforest.tasks.specs import ValidateSpec
from subforest.validation.inputs import check_inputs, why_not_risks
from subforest.validation.tables import Validation
from subforest.validation.validate import validate_inputs


class Validated(NamedTuple):
    spec: ValidateSpec
    cohort: Cohort  # each patient once, even if the file stacks imputed data sets
    sources: list[risk_sources.Source]
    result: Validation
    notes: list[Note]


def validate_cohort(spec: ValidateSpec) -> Validated:
    """All models are validated on the same patients."""
    with collecting() as notes:
        with gathering_errors():
            cohort = read_cohort(
                spec.cohort, spec.read, strict=bool(spec.holdout), imputation=spec.imputation
            )
            cohort.checked_horizons(spec.times)
            columns = risk_sources.risk_columns(cohort.table, spec.risk, len(spec.times))
            cohort = _without_original(cohort, spec.imputation) if spec.imputation else cohort
            cohort = with_inputs(cohort, spec.kfre, bool(spec.impute)) if spec.kfre else cohort
            cohort, training = _split(cohort, spec, [column for _, each in columns for column in each])
            with postponing_error():
                cohort = _with_admin_time(cohort, spec.admin_time) if spec.admin_time else cohort
            with postponing_error():
                subgroup_masks(cohort.table, spec.subgroup)
            cohort, saved = model_sources.within_saved(cohort, spec)
            imputation = _imputed_sets(
                cohort, spec.imputation, None if spec.read.allow_repeats else spec.read.id
            )
            found = [risk_sources.from_columns(cohort, name, each, spec) for name, each in columns]
            found += risk_sources.from_kfre(cohort, spec)
            found += [model_sources.from_saved(cohort, path, model, spec) for path, model in saved.items()]
            given, risks = [source.name for source in found], {}
            for place, source in enumerate(found[: len(columns)] if spec.impute else found):
                with postponing_error():  # all is checked before any model is fitted, or any value imputed
                    risks[source.name] = source.risks([cohort.table])
                    if place < len(columns) and not spec.risk_as:
                        _refuse_survival(source.name, risks[source.name], cohort, spec)
        if training is not None:
            methods = dict.fromkeys(spec.compare)
            found += [model_sources.from_training(cohort, training, name, spec) for name in methods]
        tables = imputed_tables(cohort, found[len(columns) :], spec) if spec.impute else [cohort.table]
        with gathering_errors():
            risks |= {s.name: s.risks(tables) for s in found if s.name not in risks or len(tables) > 1}
        if len(risks) < len(found):
            names, remedy = listing(source.name for source in found), option("risk", "NAME=COLUMN")
            raise InputError(f"Two models have the same name ({names}); name columns as in {remedy}.")
        sets, rows = np.divmod(np.arange(len(tables) * len(cohort)), len(cohort))
        how = "intercept" if spec.recalibrate_intercept else spec.recalibrate
        stacked = sets if len(tables) > 1 else imputation
        subgroups = _subgroups(tables, spec.subgroup)
        unused = [spec.admin_time, spec.imputation, *(column for _, each in columns for column in each)]
        known = known_on_entry(cohort, unused).iloc[rows]
        design = {"window": bool(spec.window), "covariates": known, "censoring": spec.censoring}
        data = check_inputs(cohort.follow_up.take(rows), risks, spec.times, subgroups, stacked, **design)
        recalibrate = dict.fromkeys(given or risks, how)
        result = validate_inputs(data, spec, recalibrate, None, spec.seed, not spec.quiet)
    if imputation is not None:
        cohort = cohort.without(imputation > 0, "Copy of a patient in a further imputed data set")
    return Validated(spec, cohort, found, result, notes)


def _refuse_survival(name: str, risks: np.ndarray, cohort: Cohort, spec: ValidateSpec) -> None:
    """Columns that look like survival probabilities are used only once the user has said what they are."""
    data = check_inputs(
        cohort.follow_up, {name: risks}, spec.times, window=bool(spec.window), censoring="independent"
    )
    if why := why_not_risks(name, data):
        raise InputError(
            f"{why} If they are survival probabilities say {option('risk_as', 'survival')}, or if "
            f"they are the risks that you mean, {option('risk_as', 'risk')}."
        )


def save_recalibrated(validated: Validated, folder: Path) -> list[Path]:
    """Write each recalibrated model, and its equation if it has one. Return their paths in the folder."""
    cohort, fits = validated.cohort, validated.result.recalibrations
    if not fits:
        return []
    from subforest.validation.recalibrated import Recalibrated

    paths, names = [], set[str]()
    for source in (source for source in validated.sources if source.name in fits):
        own = fits[source.name]
        if source.model is None:
            model = Recalibrated.of_columns(source.columns, own, cohort.causes[0], cohort.time_unit)
        else:
            if not source.given_entry:  # the model's own time starts at each entry
                own = copy(own)
                own.from_entry = own.window = False
            model = Recalibrated.of(source.model, own, source.horizons, source.cause)
            if own.from_entry:
                model.metadata_ |= {role: cohort.roles.get(role) for role in ("entry", "start")}
            model.time_unit_ = model.time_unit_ or validated.spec.model_unit or cohort.time_unit
        model.metadata_["synthetic"] = bool(model.metadata_.get("synthetic") or cohort.synthetic)
        name = "-".join([*re.findall("[a-z0-9]+", source.name.lower()[:60]), "recalibrated"])
        name = f"{name}-{len(names) + 1}" if name in names else name
        names.add(name)
        paths.append(Path("models", f"{name}.npz"))
        model.save(folder / paths[-1])
        if model.equation() is not None:
            model.save_equation(folder / "models" / f"{name}.toml")
    return paths


def _subgroups(tables: list[Table], rules: list[str]) -> dict[str, np.ndarray]:
    """Those that every imputed data set has. In one, a subgroup may be too small to be shown."""
    masks = [subgroup_masks(table, rules) for table in tables]
    everywhere = [name for name in masks[0] if all(name in each for each in masks)]
    if others := sorted({name for each in masks for name in each}.difference(everywhere)):
        note("rare-subgroup", f"Left out, as only some imputed data sets have them: {listing(others)}.")
    return {name: np.concatenate([each[name] for each in masks]) for name in everywhere}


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
        fitted_on = ~held_out(cohort.follow_up, spec.holdout, spec.seed)
        training, cohort = cohort.subset(fitted_on), cohort.without(fitted_on, "Used to fit the models")
    else:
        return cohort, None
    not_covariates = [*risk_columns, *filter(None, [spec.admin_time, spec.imputation])]
    dropped = [training.table.find(column) for column in not_covariates if column in training.table]
    return cohort, replace(training, covariates=training.covariates.drop(columns=dropped, errors="ignore"))


def _with_admin_time(cohort: Cohort, end: str) -> Cohort:
    admin_time = cohort.time_until(end)
    early = (cohort.status >= COMPETING) & ~(admin_time >= cohort.time)
    if end in cohort.table:
        cohort.table.refuse(early, end, "is missing or comes before the competing event")
    elif early.any():
        rows = listing(cohort.table.rows[early])
        raise InputError(f"{cohort.name}: rows {rows} have a competing event after {end}.")
    return replace(cohort, follow_up=replace(cohort.follow_up, admin_time=admin_time))


def _without_original(cohort: Cohort, column: str) -> Cohort:
    """mice, SPSS and Stata put the incomplete data first, as set 0. Any other set 0 is an imputed one."""
    labels = cohort.table.labels(column)
    original = np.asarray(labels == "0")
    if original.all() or not original.any():
        return cohort
    missing = cohort.covariates.isna().sum(axis=1).to_numpy()
    if missing[original].mean() <= missing[~original].mean():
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
