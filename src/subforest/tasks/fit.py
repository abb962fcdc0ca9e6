"""One model on one cohort, with everything that its report shows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort, read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.cohort_design import joined
from subforest.core.disclosure import too_few
from subforest.core.errors import InputError, gathering_errors, postponing_error
from subforest.core.inputs import BadRows, naming_rows
from subforest.core.level_order import natural
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import EVENT, Outcome, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, listing, option, quoted
from subforest.explain.importance import HeldOut, Importance
from subforest.explain.instability import Instability
from subforest.models.base.folds import as_held_out
from subforest.models.base.risk_model import RiskModel
from subforest.models.registry import METHODS
from subforest.stats.followup import from_each_entry, needs_risk
from subforest.stats.risk_table import RiskTable
from subforest.tasks.known_on_entry import known_on_entry
from subforest.tasks.missing_values import complete_cases
from subforest.tasks.predict import prediction_table
from subforest.tasks.risk_times import RiskTimes
from subforest.tasks.specs import FitSpec
from subforest.validation.cross_validation.centres import group_centres, why_unlearnable
from subforest.validation.cross_validation.compared_models import MOST_ADDED
from subforest.validation.cross_validation.cross_validate import CrossValidation, cross_validate
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.measuring import FEW_AT_RISK
from subforest.validation.options import MeasureOptions
from subforest.validation.validate import check_size

FEW_EVENTS = 50


class CauseResults(NamedTuple):
    label: str
    performance: SharedValidation | None  # of the model, and then of those beside it
    importance: pd.DataFrame  # covariate, importance, mc_se, lower, upper
    dependence: pd.DataFrame  # covariate, value, time, risk


class Fitted(NamedTuple):
    spec: FitSpec
    cohort: Cohort
    model: RiskModel
    horizons: list[float]
    risks: pd.DataFrame  # each patient's, from the model without their fold
    causes: list[CauseResults]  # the event of interest first
    compared: CrossValidation | None  # None if no fold could be fitted and followed to a horizon
    instability: pd.DataFrame  # of the risk of the event of interest
    notes: list[Note]

    @property
    def label(self) -> str:
        return METHODS[self.spec.method].label

    @property
    def window(self) -> bool:
        """Whether the horizons count from each patient's entry."""
        return bool(self.model.metadata_["windows"])

    @property
    def centre(self) -> str | None:
        """The column whose values were left out in turn."""
        return self.cohort.table.find(self.spec.centre) if self.spec.centre and self.compared else None


def fit_cohort(spec: FitSpec, announce: Callable[[Cohort], None]) -> Fitted:
    with collecting() as notes:
        with gathering_errors():
            cohort = read_cohort(spec.cohort, spec.read)
            cohort = complete_cases(cohort, spec) if spec.complete_cases else cohort
            cohort, centres = _with_centres(cohort, spec)
            with postponing_error():
                subgroups = subgroup_masks(cohort.table, spec.subgroup)
            horizons = cohort.checked_horizons(spec.times)
        check_fit(cohort)
        outcome, window = cohort.follow_up, bool(spec.window) and cohort.follow_up.entry is not None
        eligible = needs_risk(outcome, horizons, window)
        asked = RiskTimes(horizons, "window" if window else "horizon")
        check_size(1 + MOST_ADDED, len(horizons), 1 + len(subgroups), len(outcome.causes))
        announce(cohort)
        note_scarcity(outcome, horizons, window)
        _note_changing_covariates(cohort)
        if centres is not None:  # any refusal comes before the work
            places, names = group_centres(centres, outcome, horizons.max(), window)
            kept = cohort.table.find_all([*spec.read.keep, spec.centre or ""])
            if why := why_unlearnable(cohort.covariates.drop(columns=kept, errors="ignore"), places):
                raise InputError(
                    f"{why} Use {option('exclude')}, or to go on all the same, {option('keep')}."
                )
            subgroups = subgroup_masks(cohort.table, spec.subgroup, [places == k for k in range(len(names))])
        with naming_rows(cohort.table):
            model = _fit(spec, cohort.covariates, outcome, verbose=not spec.quiet)
        model.metadata_ |= {
            "horizons": [] if window else horizons.tolist(),
            "windows": horizons.tolist() if window else [],
            "entry": None if outcome.entry is None else cohort.roles.get("entry"),
            "start": None if outcome.entry is None else cohort.roles.get("start"),
            "id": cohort.roles.get("id"),
            "synthetic": cohort.synthetic,
        }
        compared, causes, instability = _assess(spec, cohort, model, asked, eligible, centres, subgroups)
    unknown = np.full((len(cohort), len(horizons), len(outcome.causes)), np.nan)
    risks = (
        np.where(eligible[..., None], next(iter(compared.risks.values())), np.nan) if compared else unknown
    )
    table = prediction_table(cohort.table, model, [asked], risks, cohort.roles.get("id"), given=outcome.entry)
    table = table.assign(fold=compared.folds + 1 if compared else np.nan)
    return Fitted(spec, cohort, model, horizons.tolist(), table, causes, compared, instability, notes)


def check_fit(cohort: Cohort) -> None:
    if not np.any(cohort.status == EVENT):
        raise InputError(
            f"{cohort.name}: nobody has the event of interest in column {quoted(cohort.roles['status'])}, "
            f"so there is nothing to fit; name its label with {option('event')}."
        )
    if not cohort.covariates.shape[1]:
        why = listing((f"{quoted(name)}: {reason}" for name, reason in cohort.set_aside.items()), 3)
        raise InputError(f"{cohort.name} has no column to use as a covariate{f' ({why})' if why else ''}.")


def _fit(spec: FitSpec, X: Any, y: Outcome, verbose: bool = False) -> RiskModel:
    """All that is learnt from the data, tuning included, is learnt here, so each fold learns it anew."""
    model, horizons = unfitted(spec, verbose), np.minimum(spec.times, y.time.max())
    return model.tune(X, y, horizons) if spec.tune else model.fit(X, y)


def unfitted(spec: FitSpec, verbose: bool) -> RiskModel:
    method = METHODS[spec.method]
    model = method.build(**spec.settings_of(method.name) | spec.parameters | {"verbose": verbose})
    if unused := listing(name for name in spec.settings if name not in [*model.get_params(), "random_state"]):
        note("unused-setting", f"The method {method.name} has no setting {unused}, so that is ignored.")
    return model


def _assess(
    spec: FitSpec,
    cohort: Cohort,
    model: RiskModel,
    asked: RiskTimes,
    eligible: np.ndarray,
    centres: Any,
    subgroups: Any,
) -> tuple[CrossValidation | None, list[CauseResults], pd.DataFrame]:
    """Cross-validate. The same folds' models give the comparison, the importance and the instability."""
    X, outcome, horizons = cohort.covariates, cohort.follow_up, asked.times
    targets = [[k] for k in range(len(outcome.causes))]
    times, window, known = to_ten_digits(horizons), asked.kind == "window", known_on_entry(cohort)
    importance = Importance(
        outcome, times, targets, model.schema_.names, spec.seed, known, spec.censoring, window
    )
    everywhere = eligible.all(axis=1)
    entry = outcome.take(everywhere).entry
    with collecting(pass_on=False):
        final = as_held_out(model, X[:1], entry if entry is None else entry[:1], times, window)
    instability = Instability(X[everywhere], horizons, final, entry)

    def on_fold(part: HeldOut) -> None:
        importance.add(part)
        instability.add(part)

    refit = {METHODS[spec.method].label: lambda X, y: _fit(spec, X, as_outcome(y))}
    options = spec.model_dump(include=set(MeasureOptions.model_fields))
    options |= {"centres": centres, "subgroups": subgroups, "random_state": spec.seed, "on_fold": on_fold}
    options |= {asked.kind: horizons, "covariates": known}
    try:
        compared = cross_validate(refit, X, outcome, verbose=not spec.quiet, **options)
    except InputError as error:
        if error.code != "no-folds":
            raise
        compared = None
    causes = []
    for k, label in enumerate(outcome.causes if model.predicts_competing else outcome.causes[:1]):
        table, exact = importance.table(k).reset_index(), compared.by_cause.get(label) if compared else None
        cases = outcome.take(outcome.status == k + 1).n_patients
        if too_few(cases):  # what is learnt from a few events describes those few
            table = table[:0]
        curves = _dependence(model, table["covariate"][: spec.dependence], asked, label)
        causes.append(CauseResults(label, SharedValidation(exact) if exact else None, table, curves))
    return compared, causes, instability.table()


def _with_centres(cohort: Cohort, spec: FitSpec) -> tuple[Cohort, Any]:
    """Find each patient's centre. A new centre's effect is unknown, so it is a covariate only on request."""
    if spec.centre is None:
        return cohort, None
    table, column = cohort.table, cohort.table.find(spec.centre)
    if column in {cohort.roles.get(role) for role in ("status", "time", "end")}:
        raise InputError(
            f"{option('centre')} must be known at the start, but {quoted(column)} is the outcome."
        )
    asked = table.find_all([*(spec.read.covariates or []), *spec.read.keep])
    if column in cohort.covariates and column not in asked:
        set_aside = cohort.set_aside | {column: "it says whom to leave out in turn"}
        cohort = replace(cohort, covariates=cohort.covariates.drop(columns=column), set_aside=set_aside)
    if column == cohort.roles.get("start") or table.kind(column) == "dates":
        beside = [cohort.roles["end"]] if "end" in cohort.roles else []
        return cohort, pd.DatetimeIndex(table.dates(column, beside)).year.to_numpy()
    return cohort, table.labels(column)


def _dependence(model: RiskModel, names: pd.Series, asked: RiskTimes, cause: str) -> pd.DataFrame:
    columns, schema, curves = ["covariate", "value", "time", "risk"], model.schema_, []
    for name in names:
        try:
            curve = model.partial_dependence(name, cause=cause, **asked.keywords()).astype({"value": object})
        except BadRows:
            note("no-dependence", f"There is no curve for {quoted(name)}: at some values, some have no risk.")
            continue
        curve = curve[~curve["value"].isin(schema.rare.get(name, []))]  # a report names no rare level
        if name in schema.categories and name not in schema.ordered:  # the model's order is alphabetical
            keys = list(map(natural, curve["value"]))
            curve = curve.iloc[sorted(range(len(keys)), key=keys.__getitem__)]
        curves.append(curve.assign(covariate=name))
    return pd.concat(curves)[columns] if curves else pd.DataFrame(columns=columns)


def _note_changing_covariates(cohort: Cohort) -> None:
    _, first, holder = joined(cohort.follow_up)
    if len(first) < len(cohort):
        x = cohort.covariates.reset_index(drop=True)
        at_entry = x.iloc[first[holder]].reset_index(drop=True)
        if changing := listing(
            map(quoted, x.columns[((x != at_entry) & x.notna() & at_entry.notna()).any()])
        ):
            text = (
                f"The values of {changing} change between a patient's periods. Hazard ratios allow for that. "
                "But a risk takes them to stay as they are, so it is too low if patients tend to worsen. "
                f"For risks that allow for it, fit with {option('landmark')} and {option('window')}."
            )
            note("changing-covariates", text, "caution")


def note_scarcity(outcome: Outcome, horizons: np.ndarray, window: bool, origin: str = "") -> None:
    reasons, table = [], RiskTable.of(from_each_entry(outcome, horizons, window)[0])
    for horizon in to_ten_digits(horizons):
        events = int(table.heads.events[table.times <= horizon, 0].sum())
        followed, when = int(table.at_risk_at(horizon)), f"{horizon:g} {outcome.unit or ''}".rstrip()
        if events < FEW_EVENTS:
            who = f"only {counted(events, 'subject')}" if events else "nobody"
            reasons.append(f"by {when}, {who} had the event")
        elif followed < FEW_AT_RISK:
            reasons.append(f"at {when}, follow-up goes on for only {counted(followed, 'subject')}")
    if reasons:
        note("few-events", f"Risks{origin} are uncertain: {'; '.join(reasons[:3])}.", "caution")
