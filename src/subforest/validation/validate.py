"""`validate`, and the tables that it returns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, check_aligned
from subforest.core.limits import MAX_COMPARISONS, MAX_MEASURED, limit
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import CENSORED, COMPETING, Outcome
from subforest.core.phrases import listing
from subforest.core.progress import Progress
from subforest.validation import tables
from subforest.validation.inputs import Inputs, check_inputs, doubt_about, with_admin_time
from subforest.validation.intervals import with_intervals
from subforest.validation.measures import MEASURES, Measure
from subforest.validation.measuring import Selection, measure_sample
from subforest.validation.options import MeasureOptions
from subforest.validation.recalibration import (
    RECALIBRATED,
    Recalibrations,
    fit_recalibrations,
    with_recalibrated,
)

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
    random_state: int = 0,
    verbose: bool = True,
    **options: Any,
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
    verbose: whether work that takes more than a few seconds shows its progress.
    options: thresholds, groups, bandwidth and bootstrap, which `MeasureOptions` describes.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> risk = Cox().fit(X, y).predict_cif(X, 5)  # which ignores death
    >>> result = validate(y.time, y.status, risk, 5, measures=["oe"])
    >>> result.measures[["approach", "estimate", "lower", "upper"]].round(2)
         approach  estimate  lower  upper
    0    ignoring      1.08   0.94   1.24
    1  accounting      0.80   0.70   0.90
    """
    risk, subgroups = as_pandas(risk), as_pandas(subgroups)
    inputs = {"time": time, "status": status, "admin_time": admin_time, "imputation": imputation}
    for name, given in ("risk", risk), ("subgroups", subgroups):
        is_dict = isinstance(given, Mapping)
        inputs |= {f"{name} '{key}'": value for key, value in given.items()} if is_dict else {name: given}
    check_aligned(inputs)
    outcome = Outcome.coded(time, status)
    outcome = outcome if admin_time is None else with_admin_time(outcome, admin_time)
    data = check_inputs(outcome, risk, horizon, subgroups, imputation)
    return validate_inputs(data, recalibrate, measures, random_state, verbose, **options)


def validate_inputs(
    data: Inputs,
    recalibrate: Any,
    measures: Sequence[str] | None,
    random_state: int,
    verbose: bool,
    **options: Any,
) -> "Validation":
    spec = MeasureOptions.of(**options)
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}.")
    check_size(len(data.risks), len(data.horizons), len(data.subgroups), imputations=len(data.sets))
    with collecting() as notes:
        _note_oddities(data)
        recalibrations = fit_recalibrations(data, recalibrate, verbose)
        pairs = [(second, first) for first, second in combinations(data.risks, 2)]
        pairs += [(RECALIBRATED.format(name), name) for name in recalibrations]
        plan = selection(data, spec, measures, pairs)
        data = with_recalibrated(data, recalibrations)
        return Validation(data, plan, spec.groups, recalibrations, notes, random_state, verbose)


def check_size(models: int, horizons: int, subgroups: int, causes: int = 1, imputations: int = 1) -> None:
    """Each has a limit of its own, but the work and the results grow with their product."""
    samples, pairs = horizons * subgroups * causes, models * (models - 1) // 2
    limit(models * samples, MAX_MEASURED, "combinations of a model, a horizon, a subgroup and a cause")
    what = "combinations of a model or a pair of models, a horizon, a subgroup and an imputed data set"
    limit((models + pairs) * samples * imputations, MAX_COMPARISONS, what)


def selection(
    data: Inputs, spec: MeasureOptions, measures: Sequence[str] | None, pairs: Sequence[tuple[str, str]]
) -> Selection:
    return Selection(
        measures=_chosen(measures, data.outcome.admin_time is not None),
        thresholds=_thresholds(spec.threshold, data),
        pairs=tuple(pairs),
        bandwidth=spec.bandwidth,
        replicates=_replicates(spec.bootstrap, len(data.sets[0]), len(data.sets)),
    )


class Validation:
    """Tidy tables, each keyed by model, horizon, subgroup and approach as far as it depends on them.

    measures: estimate, lower, upper and se of each measure; `note` says why one is missing or unreliable.
    differences: the same for `model` minus `versus`, on the same subjects, with a p-value.
    recalibrations: by model and horizon; each has `intercept`, `slope` and `apply(risk)`.
    notes: sentences about the data that the reader of the results should see.
    The tables behind the figures are computed on first use.

    >>> validate(y.time, y.status, FineGray().fit(X, y).predict_cif(X, 5), 5, measures=["auc"]).counts
       horizon subgroup     n  events  competing  censored  event_free
    0      5.0      all  1000     206        271       467          56
    """

    def __init__(
        self,
        data: Inputs,
        plan: Selection,
        groups: int | None = None,
        recalibrations: dict[str, Recalibrations] | None = None,
        notes: Sequence[Note] = (),
        seed: int = 0,
        verbose: bool = False,
    ) -> None:
        self._data, self._plan, self._groups, self._verbose = data, plan, groups, verbose
        self.models, self.horizons = list(data.risks), data.horizons.tolist()
        self.subgroups, self.imputations = list(data.subgroups), len(data.sets)
        self.replicates = plan.replicates * self.imputations
        self.recalibrations, self.notes = recalibrations or {}, notes
        rows, differences = [], []
        with Progress("Validating", data.n_samples, verbose) as progress:
            for keys, number, sample in data.samples(advancing=False):
                found, changes = measure_sample(sample, plan, np.random.default_rng([seed, number]))
                rows += [keys | row for row in found]
                differences += [keys | row for row in changes]
                progress.step()
        rows.sort(key=lambda row: self.models.index(row["model"]))
        self.measures = _transformed(with_intervals(rows, [*tables.KEYS, "measure"]), plan.measures)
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
        return self._tabulated(tables.risk_groups, self._groups)

    @cached_property
    def calibration_curves(self) -> pd.DataFrame:
        """The nearest-neighbour curve at every fifth of a percentile of predicted risk. `edge` is 1 where
        it runs out of neighbours on one side, and so flattens."""
        return self._tabulated(tables.calibration_curves, self._plan.bandwidth)

    @cached_property
    def smooth_calibration(self) -> pd.DataFrame:
        """The spline curve of observed against predicted risk, with its pointwise 95% band."""
        return self._tabulated(tables.smooth_calibration)

    @cached_property
    def decision_curves(self) -> pd.DataFrame:
        """Net benefit over a grid of thresholds, beside that of treating everyone."""
        return self._tabulated(tables.decision_curves)

    def pseudo_values(self) -> pd.DataFrame:
        """Each row's jackknife pseudo-value in the whole cohort, by horizon and approach.

        >>> result = validate(y.time, y.status, FineGray().fit(X, y).predict_cif(X, 5), 5, measures=["oe"])
        >>> result.pseudo_values()[5.0].mean().round(2).to_dict()  # the observed risks
        {'ignoring': 0.42, 'accounting': 0.31}
        """
        columns: dict[tuple[float, str], np.ndarray] = {}
        for column, horizon in enumerate(self.horizons):
            for rows in self._data.sets:
                for approach, outcomes in self._data.sample(rows, column).outcomes.items():
                    values = columns.setdefault((horizon, approach), np.empty(len(self._data.outcome)))
                    values[rows] = outcomes.pseudo
        return pd.DataFrame(columns).rename_axis(columns=["horizon", "approach"])

    def _tabulated(self, table: Callable[..., pd.DataFrame], *settings: Any) -> pd.DataFrame:
        with Progress(table.__name__.replace("_", " ").capitalize(), 1, self._verbose):
            return table(self._data, *settings)

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.measures.drop(columns=["se", "note"]))])


def _transformed(table: pd.DataFrame, measures: Sequence[Measure]) -> pd.DataFrame:
    names, numbers = table["measure"].to_numpy(), ["estimate", "lower", "upper"]
    for measure in measures:
        if measure.transforms:
            source, transform = measure.transforms
            table.loc[names == measure.name, numbers] = transform(table[numbers].to_numpy()[names == source])
    return table


def _note_oddities(data: Inputs) -> None:
    if not (data.outcome.status == CENSORED).any():
        text = "Nobody is censored: every subject had the event of interest or a competing event."
        note("nobody-censored", text, "caution", once=True)
    if not (data.outcome.status == COMPETING).any():
        text = "Nobody had a competing event, so ignoring and accounting for them come to the same."
        note("no-competing", text, once=True)
    for model, risk in data.risks.items():
        if why := doubt_about(model, risk, data.outcome, data.horizons):
            note(why.code, f"{why} If they are survival probabilities, give 1 minus them.", "caution")


def _chosen(measures: Sequence[str] | None, has_admin_time: bool) -> tuple[Measure, ...]:
    possible = {name for name, measure in MEASURES.items() if has_admin_time or not measure.needs_admin_time}
    wanted = possible if measures is None else {measures} if isinstance(measures, str) else set(measures)
    if not wanted or wanted - set(MEASURES):
        raise InputError(
            f"measures must be among {', '.join(MEASURES)}, not '{listing(wanted - set(MEASURES))}'."
        )
    if wanted - possible:
        raise InputError(f"{listing(wanted - possible)} needs admin_time.")
    wanted |= {source[0] for name in wanted if (source := MEASURES[name].transforms)}
    return tuple(measure for name, measure in MEASURES.items() if name in wanted)


def _thresholds(thresholds: Sequence[float], data: Inputs) -> tuple[float, ...]:
    if not thresholds:  # the usual ones, divided by 10 for each power of ten that the risks are lower
        typical = max(risk.mean(axis=0).max() for risk in data.risks.values())
        thresholds = [value / 10 ** sum(typical < 0.03 / 10**k for k in range(3)) for value in THRESHOLDS]
    return tuple(sorted({float(f"{value:.10g}") for value in thresholds}))


def _replicates(bootstrap: int | None, n: int, imputations: int) -> int:
    """How many each imputed data set gets. Their variances are averaged, so they can share the work."""
    if bootstrap is None:
        bootstrap = min(max(20_000_000 // n, 50), 200)
    return bootstrap and max(-(-bootstrap // imputations), 2)
