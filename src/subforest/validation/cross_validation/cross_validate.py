"""`cross_validate`: any models on the same folds, beside simpler ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.cohort_design import first_rows
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, check_aligned, whole_number
from subforest.core.limits import MAX_HORIZONS, MAX_MODELS, limit
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.progress import Progress
from subforest.explain.importance import HeldOut
from subforest.models.base.folds import Fit, each_fold, hold_out
from subforest.models.base.predicting import check_lengths
from subforest.stats.followup import from_each_entry, needs_risk
from subforest.stats.resampling import FOLDS, assign_folds
from subforest.validation.cross_validation.centres import (
    Centres,
    group_centres,
    measure_centres,
    why_unlearnable,
)
from subforest.validation.cross_validation.compared_models import NO_COVARIATES, named_fits, simple_fits
from subforest.validation.cross_validation.fold_alignment import align, widening
from subforest.validation.design_notes import note_design
from subforest.validation.inputs import EVERYONE, Inputs, check_inputs, check_subgroups
from subforest.validation.options import MeasureOptions
from subforest.validation.tables import Validation, select
from subforest.validation.validate import check_size, horizon_or_window

_FOR_EVERY_CAUSE = ["mean_predicted", "observed", "oe", "calibration_intercept", "calibration_slope"]
_FOR_EVERY_CAUSE += ["c_wolbers", "c_ipcw", "auc", "brier", "ipa"]
_FOR_THE_EVENT = [*_FOR_EVERY_CAUSE, "ici", "e50", "e90", "treat_all", "net_benefit"]
REPLICATES = 50  # of the bootstrap of the calibration errors, which would otherwise take longest
_SHARED = 200  # subjects whom every fold's model predicts, to show how far these agree


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """What `cross_validate` returns. The measures account for competing events.

    >>> result = cross_validate(FineGray(formula="age"), X, y, 5)
    >>> result.risks["Fine-Gray"].shape, result.as_good
    ((1000, 1, 2), ['Cause-specific Cox', 'Fine-Gray (linear)', 'Cox with splines'])
    """

    by_cause: dict[Any, Validation]  # the event of interest first; each has the tables behind the figures
    risks: dict[str, np.ndarray]  # by model: (subjects, horizons, causes), each from outside its fold
    folds: np.ndarray  # each subject's, from 0
    simple: list[str]  # the models that were added
    centres: Centres | None
    notes: list[Note]

    @cached_property
    def measures(self) -> pd.DataFrame:
        """As those of `validate`, with a column `cause`."""
        return self._stacked("measures")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The first model minus each other, on the same subjects. The intervals take the fits as given."""
        return self._stacked("differences")

    @property
    def gains(self) -> pd.DataFrame:
        """The differences in the scaled Brier score of the event of interest, which decide `as_good`."""
        differences = next(iter(self.by_cause.values())).differences
        return select(differences, measure="ipa", subgroup=EVERYONE).dropna(subset="lower")

    @property
    def as_good(self) -> list[str]:
        """The simple models that the first model does not clearly beat at any horizon."""
        best = self.gains.groupby("versus")["lower"].max()
        return [name for name in self.simple if best.get(name, np.inf) <= 0]

    def _stacked(self, table: str) -> pd.DataFrame:
        parts = [getattr(result, table).assign(cause=cause) for cause, result in self.by_cause.items()]
        return pd.concat(parts, ignore_index=True)

    def __repr__(self) -> str:
        measures = select(next(iter(self.by_cause.values())).measures, subgroup=EVERYONE)
        shown = measures[measures["measure"].isin(["oe", "calibration_slope", "auc", "ipa"])]
        table = shown.set_index(["horizon", "model", "measure"])["estimate"].unstack().round(3)
        verdict = [f"As good as {next(iter(self.risks))}, within chance: {', '.join(self.as_good)}."]
        return "\n".join([*self.notes, repr(table), *(verdict if self.as_good else [])])


def cross_validate(
    models: Any,
    X: Any,
    y: Any,
    horizon: Any = None,
    *,
    window: Any = None,
    covariates: Any = None,
    simple: bool = True,
    centres: Any = None,
    subgroups: Any = None,
    folds: int = FOLDS,
    random_state: int = 0,
    verbose: bool = True,
    on_fold: Callable[[HeldOut], None] | None = None,
    **options: Any,
) -> CrossValidation:
    """Fit every model anew to the same folds, and set the first beside each of the others.

    models: one, a list, or a dict by name. Each is an estimator with `fit(X, y)` and `predict_cif(X, times)`,
        a pipeline or a search of scikit-learn around one, a function of X and y that returns any of these
        fitted, or the name of a method.
    X, y: as for a model's `fit`.
    horizon: one or several, in the unit of y's times.
    window: in its place, lengths of time from each subject's entry.
    covariates: what censoring may depend on, if that is more than X.
    simple: add cause-specific Cox, both linear and with splines, Fine-Gray and no covariates. One that
        cannot be fitted gets a note.
    centres: each subject's centre or period, or the column of X that holds it, which is then no covariate.
        Each is also left out in turn.
    subgroups, verbose, options: as for `validate`.
    on_fold: is called with each fold and the first model's fit to the others.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> models = {"All": FineGray(), "Age": FineGray(formula="age")}
    >>> result = cross_validate(models, X, y, 5, simple=False)
    >>> result.gains[["model", "versus", "estimate", "lower", "upper"]].round(2)
       model versus  estimate  lower  upper
    11   All    Age      0.11   0.05   0.17
    """
    X, centres = _covariates(X, centres)
    check_aligned({"X": X, "y": y, "centres": centres, "subgroups": subgroups, "covariates": covariates})
    outcome, spec = as_outcome(y), MeasureOptions.of(**options)
    spec = spec.model_copy(update={"bootstrap": REPLICATES}) if spec.bootstrap is None else spec
    horizons = check_horizons(horizon_or_window(horizon, window), outcome.time.max())
    check_lengths(X, outcome)
    needs_risk(outcome, horizons, window is not None)
    limit(len(horizons), MAX_HORIZONS, "horizons")
    whole_number("folds", folds, 2, max(outcome.n_clusters // 10, FOLDS))
    fits = named_fits(models, whole_number("random_state", random_state, 0))
    masks = check_subgroups(as_pandas(subgroups), len(outcome))
    with collecting() as notes:
        grouping = (
            None if centres is None else group_centres(centres, outcome, horizons.max(), window is not None)
        )
        if grouping and (why := why_unlearnable(X, grouping[0])):
            note("centre-covariate", why, "caution")
        added = simple_fits(X, outcome, fits) if simple else {}
        added = {name: fit for name, fit in added.items() if name not in fits}
        limit(len(fits) + len(added), MAX_MODELS, "models")
        check_size(len(fits) + len(added), len(horizons), len(masks), len(outcome.causes))
        comparison = Comparison(
            X, outcome, horizons, window is not None, _for_censoring(X, covariates, centres), spec, verbose
        )
        assigned = assign_folds(outcome, random_state, folds)
        risks = _without_copies(comparison.risks(fits | added, assigned, "Cross-validating", on_fold), added)
        by_cause = comparison.measure(risks, assigned, masks, random_state)
        judged = {name: fit for name, fit in (fits | added).items() if name in risks.keys() - {NO_COVARIATES}}
        by_centre = comparison.leave_out(judged, *grouping) if grouping else None
    kept = [name for name in added if name in risks]
    return CrossValidation(by_cause, risks, assigned, kept, by_centre, notes)


@dataclass(frozen=True)
class Comparison:
    """The patients and horizons on which all models are fitted and measured."""

    X: pd.DataFrame
    outcome: Outcome
    horizons: np.ndarray
    window: bool
    covariates: pd.DataFrame  # that censoring may depend on
    spec: MeasureOptions
    verbose: bool
    widenings: dict[str, float] = field(default_factory=dict)  # of the models that were fitted last
    external: tuple[
        str, ...
    ] = ()  # the models that were fitted elsewhere, so that folds mean nothing to them

    def risks(
        self, fits: dict[str, Fit], folds: np.ndarray, label: str, watch: Callable | None = None
    ) -> dict[str, np.ndarray]:
        """Each model's held-out risks. A fold counts if the first model can be fitted without it, and any
        other model must predict all such folds, or is left out."""
        (first, fit), *others = fits.items()
        parts = each_fold(partial(self.held_out, fit), folds)
        with Progress(label, len(np.unique(folds[folds >= 0])), self.verbose) as progress:
            found = {first: self._gather(first, parts, *filter(None, [watch, progress.step]))}
        known = ~np.isnan(found[first][:, 0, 0])
        members = [np.flatnonzero(folds == fold) for fold in np.unique(folds[known])]
        with Progress("Fitting the other models", len(others) * len(members), self.verbose) as progress:
            for name, fit in others if members else ():
                try:
                    parts = (self.held_out(fit, rows) for rows in members)
                    risks = self._gather(name, parts, progress.step)
                    if np.isnan(risks[np.concatenate(members), :, 0]).any():
                        raise InputError("Some of its risks are not numbers.")
                    found[name] = risks
                except (InputError, ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
                    why = error if isinstance(error, InputError) else "Its fit broke down."
                    note("not-compared", f"{name} is left out of the comparison. {why}")
        return found

    def held_out(self, fit: Fit, rows: np.ndarray) -> HeldOut:
        return hold_out(fit, self.X, self.outcome, rows, self.horizons, self.window)

    def _gather(self, name: str, parts: Iterable[HeldOut], *watchers: Callable) -> np.ndarray:
        """The risks (subjects, horizons, causes), with NaN for whoever was in no part."""
        risks = np.full((len(self.X), len(self.horizons), len(self.outcome.causes)), np.nan)
        rows = np.flatnonzero(first_rows(self.outcome))
        rows, shared = rows[:: len(rows) // _SHARED + 1], []
        X, entry = self.X.iloc[rows], None if self.outcome.entry is None else self.outcome.entry[rows]
        for part in parts:
            risks[part.rows] = part.predict(part.x)
            with collecting(pass_on=False):
                shared.append(part.predict(part.encode(X, entry))[:, self.horizons.argmax(), 0])
            for watch in watchers:
                watch(part)
        self.widenings[name] = widening(np.reshape(shared, (-1, len(rows))))
        return risks

    def leave_out(self, fits: dict[str, Fit], groups: np.ndarray, names: list[str]) -> Centres:
        """A centre that was followed to no horizon cannot be judged, so nothing is fitted for it."""
        outcome, rows, _ = from_each_entry(self.outcome, self.horizons, self.window)
        followed = np.isin(groups, groups[rows[outcome.time >= to_ten_digits(self.horizons.min())]])
        found = self.risks(fits, np.where(followed, groups, -1), "Leaving each out")
        risks = {name: risk[..., 0] for name, risk in found.items()}
        centres = {name: groups == number for number, name in enumerate(names)}
        unfitted = np.isnan(next(iter(risks.values()))).any(axis=1)
        risks = {model: np.nan_to_num(risk) for model, risk in risks.items()}
        data = self._inputs(self.outcome, risks, self.horizons, slice(None), None, self.spec.censoring)
        data = replace(data, subgroups={name: inside[data.first_rows] for name, inside in centres.items()})
        return measure_centres(data, unfitted[data.first_rows], self.verbose)

    def _inputs(
        self, outcome: Outcome, risks: dict, horizons: np.ndarray, rows: Any, masks: Any, choice: str
    ) -> Inputs:
        design = {"window": self.window, "covariates": self.covariates.iloc[rows], "censoring": choice}
        return replace(check_inputs(outcome, risks, horizons, masks, **design), approaches=("accounting",))

    def measure(
        self, risks: dict[str, np.ndarray], folds: np.ndarray, masks: dict, seed: int
    ) -> dict[Any, Validation]:
        first = next(iter(risks))
        known = ~np.isnan(risks[first][:, 0, 0])
        outcome, by_cause, choice = self.outcome.take(known), {}, str(self.spec.censoring)
        reached = _reached(outcome, self.horizons, self.window)
        if not reached.any():
            raise InputError(f"{first} could be fitted for no fold that reaches a horizon.", code="no-folds")
        masks = {name: mask[known] for name, mask in masks.items() if name != EVERYONE}
        for k, cause in enumerate(outcome.causes):
            own = {name: risk[known][:, reached, k] for name, risk in risks.items()}
            own = {name: risk for name, risk in own.items() if not np.isnan(risk).any()}
            if first in own:
                data = self._inputs(
                    outcome.against_rest(k + 1), own, self.horizons[reached], known, masks, choice
                )
                aligned = _aligned(data, folds[known][data.first_rows])
                aligned |= {name: data.risks[name] for name in self.external if name in own}
                data = replace(data, aligned=aligned, widening=dict(self.widenings))
                choice = data.dependence.choice  # the first cause settles it for the others
                pairs = [(first, other) for other in own if other != first]
                measures = _FOR_EVERY_CAUSE if k else _FOR_THE_EVENT
                by_cause[cause] = Validation(data, self.spec, measures, pairs, seed, self.verbose)
                if not k:
                    note_design(data, by_cause[cause])
        return by_cause


def _reached(outcome: Outcome, horizons: np.ndarray, window: bool) -> np.ndarray:
    """Marks the horizons to which someone who can be told a risk was followed."""
    if not len(outcome):
        return np.zeros(len(horizons), bool)
    outcome, _, eligible = from_each_entry(outcome, horizons, window)
    return np.asarray((eligible & (outcome.time[:, None] >= to_ten_digits(horizons))).any(axis=0))


def _aligned(data: Inputs, folds: np.ndarray) -> dict[str, np.ndarray]:
    aligned = {model: np.zeros(risk.shape) for model, risk in data.risks.items()}
    for column, eligible in enumerate(data.eligible.T):
        weight = data.outcome.take(eligible).weight
        for model, risk in data.risks.items():
            aligned[model][eligible, column] = align(risk[eligible, column], folds[eligible], weight)
    return aligned


def _for_censoring(X: pd.DataFrame, covariates: Any, centres: Any) -> pd.DataFrame:
    """Centres and periods often differ in their follow-up."""
    known = X if covariates is None else pd.DataFrame(as_pandas(covariates))
    if len(known) != len(X):
        raise InputError(f"covariates needs a row for each of the {len(X):,} subjects, not {len(known):,}.")
    return known if centres is None else known.assign(**{"centre or period": pd.Series(centres).array})


def _covariates(X: Any, centres: Any) -> tuple[pd.DataFrame, Any]:
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise InputError("X needs a row per subject and a column per covariate.")
        X = pd.DataFrame(X).add_prefix("x")
    if not isinstance(centres, str):
        return X, centres
    if centres not in X:
        raise InputError(f"X has no column {centres!r} of centres.")
    return X.drop(columns=centres), X[centres]


def _without_copies(risks: dict[str, np.ndarray], added: dict[str, Fit]) -> dict[str, np.ndarray]:
    """A simple model is dropped if one of the user's own gives the same risks."""
    given = [risk[..., 0] for name, risk in risks.items() if name not in added]
    return {
        name: risk
        for name, risk in risks.items()
        if name not in added.keys() - {NO_COVARIATES}
        or not any(np.allclose(risk[..., 0], other, equal_nan=True) for other in given)
    }
