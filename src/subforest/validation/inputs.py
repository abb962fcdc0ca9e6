"""The checked arguments of `validate`, and the samples that they make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.censoring_option import check_censoring
from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, refuse_rows
from subforest.core.limits import MAX_HORIZONS, MAX_IMPUTATIONS, MAX_MODELS, MAX_SUBGROUPS, limit
from subforest.core.notes import Note
from subforest.core.outcome import COMPETING, EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.phrases import listing
from subforest.core.progress import Progress
from subforest.stats.censoring import Censoring
from subforest.stats.censoring_choice import (
    ENTRY,
    CensoringModel,
    Covariates,
    censoring_model,
    depends_on,
)
from subforest.stats.followup import FollowUp, from_each_entry, needs_risk
from subforest.validation.sample import APPROACHES, Sample

EVERYONE = "all"
_KEPT_SUBJECTS = 2_000_000  # in all the doubly robust outcomes that are kept for later tables


@dataclass(frozen=True)
class CensoringDependence:
    """What censoring may depend on, and whether it does. That is settled once, so that all tables agree."""

    choice: str  # "independent" or "covariates"
    found: list[str]  # the names of what it was found to depend on
    covariates: Covariates
    risks: list[np.ndarray]  # the models' own, which recalibration leaves as they are
    kept: dict[tuple, CensoringModel] = field(default_factory=dict)

    def model(self, rows: np.ndarray, column: int, view: str, follow: FollowUp) -> CensoringModel:
        if self.choice == "independent" and follow.outcome.entry is None:
            return Censoring(follow)
        if model := self.kept.get(key := (rows.tobytes(), column, view)):
            return model
        risks = [risk[rows, column] for risk in self.risks]
        model = censoring_model(follow, risks, self.covariates.take(rows), self.choice)
        if sum(len(each.cases) for each in (model, *self.kept.values())) <= _KEPT_SUBJECTS:
            self.kept[key] = model
        return model


@dataclass(frozen=True)
class Inputs:
    """`risks` are (subjects, horizons); `subgroups` are masks; `sets` are each imputed data set's rows.

    The subjects are those of `from_each_entry`: `first_rows` are their rows in what the user gave, and
    `eligible` marks the risks that can be judged. The others are 0.
    """

    outcome: Outcome
    horizons: np.ndarray
    risks: dict[str, np.ndarray]
    subgroups: dict[str, np.ndarray]
    sets: list[np.ndarray]
    first_rows: np.ndarray
    eligible: np.ndarray
    dependence: CensoringDependence
    from_entry: bool  # whether there is delayed entry
    window: bool  # whether the horizons then count from each entry
    approaches: tuple[str, ...] = APPROACHES
    # Of cross-validated risks: these on one scale across folds, and each model's `widening` of errors.
    aligned: dict[str, np.ndarray] | None = None
    widening: dict[str, float] = field(default_factory=dict)

    @property
    def is_doubly_robust(self) -> bool:
        """Whether the measures use the doubly robust outcome."""
        return self.dependence.choice == "covariates" or self.outcome.entry is not None

    def members(self, subgroup: str) -> list[np.ndarray]:
        """The subgroup's rows in each imputed data set."""
        return [rows[self.subgroups[subgroup][rows]] for rows in self.sets]

    def judged(self, rows: np.ndarray, column: int) -> np.ndarray:
        """Those of the rows that have a risk for this horizon."""
        return rows[self.eligible[rows, column]] if self.from_entry else rows

    def sample(self, rows: np.ndarray, column: int) -> Sample:
        rows = self.judged(rows, column)
        risks = {model: risk[rows, column] for model, risk in self.risks.items()}
        aligned = self.aligned and {model: risk[rows, column] for model, risk in self.aligned.items()}
        horizon, censoring = float(self.horizons[column]), partial(self.dependence.model, rows, column)
        return Sample(horizon, self.outcome.take(rows), risks, aligned, self.approaches, censoring)

    def samples(self, label: str, verbose: bool) -> Iterator[tuple[dict, int, Sample]]:
        """Each sample, after its keys in the tables and the number of its imputed data set."""
        with Progress(label, len(self.subgroups) * len(self.horizons) * len(self.sets), verbose) as progress:
            for subgroup in self.subgroups:
                for column, horizon in enumerate(self.horizons.tolist()):
                    for number, rows in enumerate(self.members(subgroup)):
                        yield {"horizon": horizon, "subgroup": subgroup}, number, self.sample(rows, column)
                        progress.step()


def check_inputs(
    outcome: Outcome,
    risk: Any,
    horizon: Any,
    subgroups: Any = None,
    imputation: Any = None,
    *,
    window: bool = False,
    covariates: Any = None,
    censoring: str = "auto",
) -> Inputs:
    """The arguments are those of `validate`. With `window`, each horizon is a length of time from entry."""
    n, given = len(outcome), outcome.against_rest()
    horizons = check_horizons(horizon, np.inf)
    if len(set(horizons)) < len(horizons):
        raise InputError(f"A horizon is given twice: {listing(f'{h:g}' for h in horizons)}.")
    limit(len(horizons), MAX_HORIZONS, "horizons")
    needed = needs_risk(given, horizons, window)
    outcome, rows, eligible = from_each_entry(given, horizons, window)
    from_entry = outcome.entry is not None or bool(window and given.entries[rows].any())
    sets = [np.flatnonzero(each[rows]) for each in _imputed_sets(imputation, n)]
    check_horizons(
        horizons, min(outcome.time[each].max() for each in sets), "From entry" * (window and from_entry)
    )
    outcome = replace(outcome, time=outcome.time.copy())
    for horizon in horizons:
        outcome.time[outcome.time == to_ten_digits(horizon)] = horizon
    risks = {name: risk[rows] for name, risk in _risks(risk, needed).items()}
    masks = {name: mask[rows] for name, mask in check_subgroups(subgroups, n).items()}
    known = Covariates.of(covariates, n)
    known = (known.after(ENTRY, [given.entries]) if window and from_entry else known).take(rows)
    dependence = CensoringDependence(check_censoring(censoring), [], known, list(risks.values()))
    data = Inputs(
        outcome, horizons, risks, masks, sets, rows, eligible, dependence, from_entry, window and from_entry
    )
    return data if censoring == "independent" else _with_test_of_censoring(data)


def _with_test_of_censoring(data: Inputs) -> Inputs:
    """It is tested in everyone, up to the last horizon. Imputed data sets share their follow-up."""
    last, known = int(data.horizons.argmax()), data.dependence
    rows = data.judged(data.sets[0], last)
    follow = FollowUp.at(data.outcome.take(rows), data.horizons[last])
    found = depends_on(follow, [risk[rows, last] for risk in known.risks], known.covariates.take(rows))
    alike = known.choice == "auto" and not found and data.outcome.entry is None
    return replace(
        data, dependence=replace(known, choice="independent" if alike else "covariates", found=found)
    )


def with_admin_time(outcome: Outcome, admin_time: Any) -> Outcome:
    admin_time = _column(to_ten_digits(admin_time, "admin_time"), "admin_time", len(outcome))
    early = (outcome.status >= COMPETING) & ~(admin_time >= outcome.time)
    refuse_rows(early, "admin_time is missing or comes before the competing event")
    return replace(outcome, admin_time=admin_time)


def why_not_risks(name: str, data: Inputs) -> Note | None:
    """A note if this model's values look like survival probabilities, and otherwise None."""
    if not (rows := data.eligible.all(axis=1)).any():
        return None
    risk, outcome, horizons = data.risks[name][rows], data.outcome.take(rows), data.horizons
    means = risk.mean(axis=0)[np.argsort(horizons)]
    if np.any(means[1:] < 0.99 * means[:-1]):
        text = f"The values of '{name}' fall with time: see that they are in the horizons' order."
        return Note(text, "falling-risk")
    last, time, status = risk[:, horizons.argmax()], outcome.time, outcome.status
    had_event = (status == EVENT) & (time <= horizons.max())
    cases, controls = last[had_event], last[~had_event & ((status > EVENT) | (time >= horizons.max()))]
    if len(cases) and len(controls):
        error = (last.std() or 1) * np.sqrt(1 / len(cases) + 1 / len(controls))
        z = (cases.mean() - controls.mean()) / error
        # Where most values are high and events are rare, or the reverse, a weaker sign is enough.
        mirrored = (last.mean() - 0.5) * (len(cases) / (len(cases) + len(controls)) - 0.5) < -0.02
        if z < -2 or (z < -1e-6 and mirrored):
            return Note(f"The values of '{name}' are lower in those who have the event.", "backwards")
    return None


def _risks(risk: Any, needed: np.ndarray) -> dict[str, np.ndarray]:
    n, n_horizons = needed.shape
    if isinstance(risk, Mapping) or (isinstance(risk, pd.DataFrame) and n_horizons == 1):
        named = list(risk.items())
    else:
        name = getattr(risk, "name", None)
        named = [(name if isinstance(name, str) else "risk", risk)]
    if not named or len({str(name) for name, _ in named}) < len(named):
        raise InputError("risk needs at least one model, and each model a name of its own.")
    limit(len(named), MAX_MODELS, "models")
    risks = {}
    for name, values in named:
        values = as_floats(values, f"The risk '{name}'")
        if values.shape != (n, n_horizons) and not (n_horizons == 1 and values.shape == (n,)):
            raise InputError(
                f"The risk '{name}' needs a row for each of the {n} subjects and a column for each of the "
                f"{n_horizons} horizons, but has the shape {values.shape}."
            )
        values = np.where(needed, values.reshape(n, n_horizons), 0)
        outside = np.asarray(~((values >= 0) & (values <= 1)).all(axis=1))
        refuse_rows(outside, f"The risk '{name}' is missing or not a probability between 0 and 1")
        risks[str(name)] = values
    return risks


def check_subgroups(subgroups: Any, n: int) -> dict[str, np.ndarray]:
    masks = {EVERYONE: np.ones(n, bool)}
    if subgroups is None:
        return masks
    if not isinstance(subgroups, Mapping | pd.DataFrame):
        codes, labels = label_codes(subgroups, "subgroups", n)
        limit(len(labels), MAX_SUBGROUPS, "subgroups")
        subgroups = {label: codes == code for code, label in enumerate(labels)}
    for name, mask in subgroups.items():
        limit(len(masks), MAX_SUBGROUPS, "subgroups")
        if str(name) in masks:
            raise InputError(f"The subgroup '{name}' needs another name: '{name}' is already taken.")
        mask = _column(mask, f"The subgroup '{name}'", n)
        refuse_rows((mask != 0) & (mask != 1), f"The subgroup '{name}' is neither true nor false")
        masks[str(name)] = mask == 1
    return masks


def _imputed_sets(imputation: Any, n: int) -> list[np.ndarray]:
    """A mask of each one's rows."""
    if imputation is None:
        return [np.ones(n, bool)]
    codes, labels = label_codes(imputation, "imputation", n)
    refuse_rows(codes < 0, "imputation is missing")
    limit(len(labels), MAX_IMPUTATIONS, "imputed data sets")
    sizes = np.bincount(codes)
    if np.ptp(sizes):
        raise InputError(
            f"Every imputed data set must hold the same subjects, but their sizes are {listing(sizes)}."
        )
    return [codes == code for code in range(len(labels))]


def label_codes(labels: Any, name: str, n: int) -> tuple[np.ndarray, Any]:
    if np.shape(labels) != (n,):
        raise InputError(
            f"{name} needs a label for each of the {n} rows, but has the shape {np.shape(labels)}."
        )
    return pd.factorize(pd.Series(labels), sort=True)


def _column(values: Any, name: str, n: int) -> np.ndarray:
    values = as_floats(values, name)
    if values.shape != (n,):
        raise InputError(f"{name} needs a value for each of the {n} rows, but has the shape {values.shape}.")
    return values
