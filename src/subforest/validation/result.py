"""`validate`, and the tables that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from subforest.core.errors import InputError
from subforest.core.limits import MAX_REPLICATES, limit
from subforest.core.notes import Note, collecting
from subforest.core.phrases import listing
from subforest.validation import tables
from subforest.validation.inputs import Data, check_data
from subforest.validation.intervals import with_intervals
from subforest.validation.measures import MEASURES, Plan, measure
from subforest.validation.recalibration import (
    RECALIBRATED,
    Recalibrations,
    fit_recalibrations,
    with_recalibrated,
)
from subforest.validation.separation import explained

THRESHOLDS = (0.1, 0.2, 0.4)


def validate(
    time: Any,
    status: Any,
    risk: Any,
    horizon: Any,
    admin_time: Any = None,
    *,
    subgroups: Any = None,
    imputation: Any = None,
    recalibrate: bool | str | Mapping[str, bool | str] = False,
    measures: Sequence[str] | None = None,
    thresholds: Sequence[float] | None = None,
    groups: int | None = None,
    bandwidth: float | None = None,
    bootstrap: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> "Validation":
    """Measure how well predicted risks hold, both ignoring and accounting for competing events.

    time, status: each subject's follow-up, and 0 (censored), 1 (event of interest) or 2 (competing).
    risk: (subjects,) or (subjects, horizons); a dict of these by model; or, for one horizon, a DataFrame
        with a column for each model. Rows are matched by position.
    horizon: one or several, in the unit of `time` and within follow-up.
    admin_time: when follow-up would have ended without an event. Adds the censoring-complete C.
    subgroups: a dict of boolean masks by name, or each subject's label. "all" is always reported.
    imputation: for stacked imputed data sets, the set that each row belongs to. Pooled by Rubin's rules.
    recalibrate: True adds each model with level and slope refitted; "intercept", the level; or a dict.
    measures: the names of those wanted; by default all.
    thresholds: for `net_benefit_<threshold>`; by default 0.1, 0.2 and 0.4, or tenths of them for low risks.
    groups: the number of risk groups; by default 10, or fewer with under 40 events.
    bandwidth: the share of subjects on each side that the calibration curve averages; by default plug-in.
    bootstrap: replicates for ICI, E50, E90 and Emax, or 0 for no interval; by default 200, or 50 if large.
    """
    data = check_data(time, status, risk, horizon, admin_time, subgroups, imputation)
    if groups is not None:
        _check_number(groups, Integral, 1, 1000, "groups")
    _check_number(random_state, Integral, 0, 2**64, "random_state")
    if bandwidth is not None:
        _check_number(bandwidth, Real, 0, 1, "bandwidth")
    plan = Plan(
        measures=_chosen(measures, admin_time is not None),
        thresholds=_thresholds(thresholds, data),
        pairs=tuple((second, first) for first, second in combinations(data.risks, 2)),
        bandwidth=bandwidth,
        replicates=_replicates(bootstrap, len(data.sets[0]), len(data.sets)),
    )
    with collecting() as notes:
        recalibrations = fit_recalibrations(data, recalibrate)
    plan = replace(plan, pairs=(*plan.pairs, *((RECALIBRATED.format(name), name) for name in recalibrations)))
    data = with_recalibrated(data, recalibrations)
    return Validation(data, plan, groups, recalibrations, notes, random_state, verbose)


class Validation:
    """Tidy tables, each keyed by model, horizon, subgroup and approach as far as it depends on them.

    measures: estimate, lower, upper and se of each measure; `note` says why one is missing or unreliable.
    differences: the same for `model` minus `versus`, on the same subjects, with a p-value.
    recalibrations: by model and horizon; each has `intercept`, `slope` and `apply(risk)`.
    notes: sentences about the data that the reader of the results should see.
    The tables behind the figures are computed on first use.
    """

    def __init__(
        self,
        data: Data,
        plan: Plan,
        groups: int | None,
        recalibrations: dict[str, Recalibrations],
        notes: list[Note],
        seed: int,
        verbose: bool,
    ) -> None:
        self._data, self._plan, self._groups = data, plan, groups
        self.models, self.horizons = list(data.risks), data.horizons.tolist()
        self.subgroups, self.imputations = list(data.subgroups), len(data.sets)
        self.replicates = plan.replicates * self.imputations
        self.recalibrations, self.notes = recalibrations, _remarks(data) + notes
        rows, differences = [], []
        total = len(self.subgroups) * len(self.horizons) * self.imputations
        for keys, number, sample in tqdm(
            data.samples(), "Validating", total, disable=not verbose, leave=False, delay=1
        ):
            found, changes = measure(sample, plan, np.random.default_rng([seed, number]))
            rows += [keys | row for row in found]
            differences += [keys | row for row in changes]
        rows.sort(key=lambda row: self.models.index(row["model"]))
        self.measures = _r2_from_d(with_intervals(rows, [*tables.KEYS, "measure"]))
        self._differences = differences

    @cached_property
    def differences(self) -> pd.DataFrame:
        keys = ["model", "versus", *tables.KEYS[1:], "measure"]
        if not self._differences:
            return pd.DataFrame(columns=[*keys, "estimate", "lower", "upper", "se", "p_value", "note"])
        return with_intervals(self._differences, keys, test=True)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """How follow-up stood at each horizon: n, events, competing, censored and event_free."""
        return tables.counts(self._data)

    @cached_property
    def incidence(self) -> pd.DataFrame:
        """The risk of each kind of event over time, by 1 - Kaplan-Meier and by Aalen-Johansen."""
        return tables.incidence(self._data)

    @cached_property
    def risk_groups(self) -> pd.DataFrame:
        """Mean predicted and observed risk, with its interval, between quantiles of predicted risk."""
        return tables.risk_groups(self._data, self._groups)

    @cached_property
    def calibration_curves(self) -> pd.DataFrame:
        """The nearest-neighbour curve at every fifth of a percentile of predicted risk. `edge` is 1 where
        it runs out of neighbours on one side, and so flattens."""
        return tables.calibration_curves(self._data, self._plan.bandwidth)

    @cached_property
    def decision_curves(self) -> pd.DataFrame:
        """Net benefit over a grid of thresholds, beside that of treating everyone."""
        return tables.decision_curves(self._data)

    def pseudo_values(self) -> pd.DataFrame:
        """Each row's jackknife pseudo-value in the whole cohort, by horizon and approach."""
        columns: dict[tuple[float, str], np.ndarray] = {}
        for column, horizon in enumerate(self.horizons):
            for rows in self._data.sets:
                for approach, outcomes in self._data.sample(rows, column).outcomes.items():
                    values = columns.setdefault((horizon, approach), np.empty(len(self._data.time)))
                    values[rows] = outcomes.pseudo
        return pd.DataFrame(columns).rename_axis(columns=["horizon", "approach"])

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.measures.drop(columns=["se", "note"]))])


def _r2_from_d(table: pd.DataFrame) -> pd.DataFrame:
    """R2 and its limits are those of D, transformed. An interval of D that spans 0 gives one from 0."""
    rows = np.flatnonzero(table["measure"].to_numpy() == "r2_d")
    if len(rows):
        names = ["estimate", "lower", "upper"]
        d, low, high = (table[name].to_numpy()[rows - 1] for name in names)
        nearest, farthest = np.clip(0, low, high), np.maximum(-low, high)
        table.loc[rows, names] = explained(np.column_stack([d, nearest, farthest]))
    return table


def _remarks(data: Data) -> list[str]:
    notes = []
    if not (data.status == 0).any():
        notes.append("Nobody is censored: every subject had the event of interest or a competing event.")
    if not (data.status == 2).any():
        notes.append("Nobody had a competing event, so ignoring and accounting for them come to the same.")
    for model, risk in data.risks.items() if len(data.horizons) > 1 else ():
        if (np.diff(risk.mean(axis=0)[np.argsort(data.horizons)]) < 0).any():
            notes.append(
                f"The mean risk of '{model}' falls with time: are its columns in the horizons' order?"
            )
    return notes


def _chosen(measures: Sequence[str] | None, has_admin_time: bool) -> tuple[str, ...]:
    if measures is None:
        return tuple(name for name in MEASURES if has_admin_time or name != "c_wolbers_admin")
    wanted = {measures} if isinstance(measures, str) else set(measures)
    if not wanted or wanted - set(MEASURES):
        raise InputError(
            f"measures must be among {', '.join(MEASURES)}, not '{listing(wanted - set(MEASURES))}'."
        )
    if "c_wolbers_admin" in wanted and not has_admin_time:
        raise InputError("c_wolbers_admin needs admin_time.")
    return tuple(name for name in MEASURES if name in wanted or (name == "royston_d" and "r2_d" in wanted))


def _thresholds(thresholds: Any, data: Data) -> tuple[float, ...]:
    if thresholds is None:
        typical = max(risk.mean(axis=0).max() for risk in data.risks.values())
        thresholds = np.array(THRESHOLDS) / 10 ** sum(typical < 0.03 / 10**k for k in range(3))
    values = np.ravel(thresholds).tolist()
    if not values or not all(isinstance(value, float) and 0 < value < 1 for value in values):
        raise InputError(f"Give thresholds as probabilities between 0 and 1, not '{listing(values)}'.")
    limit(len(values), 1000, "thresholds")
    return tuple(sorted({float(f"{value:.10g}") for value in values}))


def _replicates(bootstrap: int | None, n: int, imputations: int) -> int:
    """For each imputed data set. Their variances are averaged, so the sets can share the work."""
    if bootstrap is None:
        bootstrap = min(max(20_000_000 // n, 50), 200)
    _check_number(bootstrap, Integral, 0, MAX_REPLICATES, "bootstrap")
    return bootstrap and max(-(-bootstrap // imputations), 2)


def _check_number(value: Any, kind: type, least: float, most: float, name: str) -> None:
    if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
        whole = "whole " if kind is Integral else ""
        raise InputError(f"{name} must be a {whole}number from {least} to {most}, not {value!r}.")
