"""`Validation`: the tables of measures and differences, and those behind the figures."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from subforest.core.cohort_design import highest_of_each
from subforest.core.disclosure import significant
from subforest.core.errors import InputError
from subforest.core.notes import Note
from subforest.core.phrases import listing
from subforest.stats import rubin
from subforest.stats.curves import read_steps
from subforest.stats.doubly_robust import DoublyRobust
from subforest.stats.estimate import mean
from subforest.stats.scores import no_cases_or_controls
from subforest.validation import intervals, neighbour_curve
from subforest.validation.calibration import risk_groups
from subforest.validation.inputs import Inputs
from subforest.validation.measures import MEASURES, Measure
from subforest.validation.measuring import Selection, measure_sample
from subforest.validation.net_benefit import benefit, decision_curve, threshold_grid
from subforest.validation.observed_curves import observed_curves
from subforest.validation.options import MeasureOptions
from subforest.validation.recalibration import Recalibrations, with_recalibrated
from subforest.validation.sample import OutcomesAtHorizon, Sample
from subforest.validation.spline_curve import SPAN, spline_curve

KEYS = ["model", "horizon", "subgroup", "approach"]
THRESHOLDS = (0.1, 0.2, 0.4)
_PERCENTILES = np.linspace(0, 100, 501).round(1)
_TIME_POINTS = 400
_CURVE_POINTS = 100


def select(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """The rows with these values in these columns."""
    return table[np.all([table[name].to_numpy() == value for name, value in values.items()], axis=0)]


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
        spec: MeasureOptions,
        measures: Sequence[str] | None,
        pairs: Sequence[tuple[str, str]],
        seed: int,
        verbose: bool,
        recalibrations: dict[str, Recalibrations] | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        self.recalibrations, self.notes = recalibrations or {}, notes
        self._data, self._spec, self._verbose = with_recalibrated(data, self.recalibrations), spec, verbose
        self.models, self.horizons = list(self._data.risks), data.horizons.tolist()
        self.subgroups, self.imputations = list(data.subgroups), len(data.sets)
        self.from_entry, self.window = data.from_entry, data.window
        chosen = _chosen(measures, data.outcome.admin_time is not None)
        replicates = _replicates(spec.bootstrap, len(data.sets[0]), self.imputations)
        self.replicates = replicates * self.imputations
        wanted = Selection(
            chosen, _thresholds(spec.threshold, data), pairs, spec.bandwidth, replicates, data.widening
        )
        rows, self._differences = [], []
        for keys, number, sample in self._data.samples("Validating", verbose):
            found, differences = measure_sample(sample, wanted, np.random.default_rng([seed, number]))
            rows += [keys | row for row in found]
            self._differences += [keys | row for row in differences]
        rows.sort(key=lambda row: self.models.index(row["model"]))
        self.measures = _transformed(intervals.with_intervals(rows, [*KEYS, "measure"]), chosen)

    @cached_property
    def differences(self) -> pd.DataFrame:
        keys = ["model", "versus", *KEYS[1:], "measure"]
        if not self._differences:
            return pd.DataFrame(columns=[*keys, "estimate", "lower", "upper", "se", "p_value", "note"])
        return intervals.with_intervals(self._differences, keys, test=True)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """How follow-up stood at each horizon, in people: n, events, competing, censored and event_free."""
        parts = []
        for keys, _, sample in self._data.samples("Counting", self._verbose):
            by_status = sample.follow.heads.counts
            censored, events, competing = by_status[:-1].sum(axis=0)
            found = {"n": by_status.sum(), "events": events, "competing": competing, "censored": censored}
            parts.append(keys | found | {"event_free": by_status[-1:, 0]})
        table = _averaged(parts, ["horizon", "subgroup"])
        return table.round(dict.fromkeys(table.columns[2:], 0)).astype(dict.fromkeys(table.columns[2:], int))

    @cached_property
    def censoring(self) -> pd.DataFrame:
        """For each horizon: the `method` (classical or doubly robust), what censoring `depends_on`, the share
        of patients who could not have reached it (`unreached`), and of the observed risk that is `carried`
        over to them from others."""
        data, rows = self._data, []
        for column, horizon in enumerate(self.horizons):
            row = {"horizon": horizon, "method": "doubly robust" if data.is_doubly_robust else "classical"}
            row |= {"depends_on": listing(data.dependence.found), "unreached": np.nan, "carried": np.nan}
            sample = data.sample(data.sets[0], column) if data.is_doubly_robust else None
            if sample and isinstance(own := sample.censoring_of("accounting", sample.follow), DoublyRobust):
                row |= {"unreached": own.unreached, "carried": own.carried}
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def incidence(self) -> pd.DataFrame:
        """The risk of each kind of event over time, by 1 - Kaplan-Meier and by Aalen-Johansen, or by their
        doubly robust counterparts."""
        parts = []
        grid = np.union1d(np.linspace(0, max(self.horizons), _TIME_POINTS + 1).round(12), self.horizons)
        for subgroup in self._data.subgroups:
            for rows in filter(len, self._data.members(subgroup)):
                table, curves = observed_curves(self._data, rows)
                at = grid[grid <= table.times[-1]]
                at_risk = table.at_risk_at(at)
                for approach, risks in curves.items():
                    event, competing = read_steps(table.times, risks, at).T
                    keys = {"subgroup": subgroup, "approach": approach, "time": at}
                    parts.append(keys | {"event": event, "competing": competing, "at_risk": at_risk})
        return _averaged(parts, ["subgroup", "approach", "time"])

    @cached_property
    def risk_groups(self) -> pd.DataFrame:
        """Mean predicted and observed risk, with its interval, between quantiles of predicted risk."""
        return self._risk_groups(merge_small=False)

    def _risk_groups(self, merge_small: bool) -> pd.DataFrame:
        rows = []
        counted: dict[tuple, int] = {}  # so that imputed data sets have the same number of groups
        for keys, sample, outcomes in self._measurable("Risk groups"):
            ranking, scale = sample.orders[keys["model"]], intervals.RISK_SCALES[outcomes.approach]
            usual = min(max(sample.events // 4, 3), 10)
            count = self._spec.groups or counted.setdefault(tuple(keys.values()), usual)
            for group, members in risk_groups(sample.outcome, ranking, count, merge_small):
                follow = outcomes.follow.take(members)
                risk = mean(sample.risks[keys["model"]][members], follow.outcome)
                note = "" if follow.reaches_horizon else "nobody in this group was followed to the horizon"
                row = intervals.row(
                    outcomes.censoring.observed(members)._replace(note=note), scale, (0.0, 1.0)
                )
                row["margin"] = intervals.exact_margin(follow)
                rows.append(
                    keys | {"group": group, "n": follow.outcome.n_patients, "mean_predicted": risk} | row
                )
        table = intervals.with_intervals(rows, [*KEYS, "group"])
        return table.assign(n=table["n"].round().astype(int)).rename(columns={"estimate": "observed"})

    @cached_property
    def calibration_curves(self) -> pd.DataFrame:
        """The nearest-neighbour curve at every fifth of a percentile of predicted risk. `edge` is 1 where
        it runs out of neighbours on one side, and so flattens."""
        parts = []
        for keys, sample, outcomes in self._measurable("Calibration curves"):
            ranking = sample.orders[keys["model"]]
            radius = neighbour_curve.window_radius(
                ranking, self._spec.bandwidth, sample.follow.events[:, 0].sum()
            )
            curve = neighbour_curve.smooth(ranking.sizes, ranking.sums(outcomes.pseudo)[None], radius)[0]
            place, n = _PERCENTILES / 100 * ranking.total, ranking.total
            at = np.searchsorted(np.cumsum(ranking.sizes)[:-1], place)
            found = {"percentile": _PERCENTILES, "predicted": ranking.values[at], "observed": curve[at]}
            parts.append(keys | found | {"edge": 1.0 * (np.minimum(place, n - place) < radius)})
        return _averaged(parts, [*KEYS, "percentile"])

    @cached_property
    def smooth_calibration(self) -> pd.DataFrame:
        """The spline curve of observed against predicted risk, with its pointwise 95% band."""
        parts, grids = [], {}
        for keys, sample, outcomes in self._measurable("Smooth calibration"):
            ranking, key = sample.orders[keys["model"]], tuple(keys.values())
            if key not in grids:
                low, high = ranking.nearest(SPAN)
                even = np.linspace(low, high, _CURVE_POINTS)  # each moves up to a risk that someone has
                grids[key] = np.unique(ranking.values[np.searchsorted(ranking.values, even)])
            if len(ranking.values) > 1 and not no_cases_or_controls(outcomes.follow):
                eta, error = spline_curve(ranking, outcomes, grids[key])
                found = {"point": np.arange(len(eta)), "predicted": grids[key], "eta": eta}
                parts.append(keys | found | {"square": eta**2, "within": error**2})
        if not parts:
            return pd.DataFrame(columns=[*KEYS, "predicted", "observed", "lower", "upper"])
        # Imputed data sets are pooled by Rubin's rules, at the same predicted risks.
        table, m = _averaged(parts, [*KEYS, "point"]), self.imputations
        eta = table["eta"]
        between = rubin.between_part(m * (table["square"] - eta**2).clip(0).to_numpy(), m)
        half_width = 1.96 * np.sqrt(table["within"] + between)
        curve = {"observed": expit(eta), "lower": expit(eta - half_width), "upper": expit(eta + half_width)}
        return table[[*KEYS, "predicted"]].assign(**curve)

    @cached_property
    def decision_curves(self) -> pd.DataFrame:
        """Net benefit over a grid of thresholds, beside that of treating everyone."""
        parts = []
        highest = np.max([np.quantile(risk, 0.99, axis=0) for risk in self._data.risks.values()], axis=0)
        grids = dict(zip(self._data.horizons, map(threshold_grid, highest), strict=True))
        for keys, sample, outcomes in self._measurable("Decision curves"):
            grid, risk = grids[sample.horizon], sample.risks[keys["model"]]
            people = np.sort(highest_of_each(risk, sample.outcome))
            positives = len(people) - people.searchsorted(grid, "right")
            net = decision_curve(outcomes.censoring, risk, grid)
            found = {"threshold": grid, "n_positive": positives, "net_benefit": net}
            parts.append(keys | found | {"treat_all": benefit(outcomes.observed.value, grid)})
        return _averaged(parts, [*KEYS, "threshold"])

    def pseudo_values(self) -> pd.DataFrame:
        """Each row's jackknife pseudo-value in the whole cohort, or its doubly robust outcome, by horizon and
        approach. The index is the row's position, and it is NaN where the row was not judged.

        >>> result = validate(y.time, y.status, FineGray().fit(X, y).predict_cif(X, 5), 5, measures=["oe"])
        >>> result.pseudo_values()[5.0].mean().round(2).to_dict()  # the observed risks
        {'ignoring': 0.42, 'accounting': 0.31}
        """
        columns: dict[tuple[float, str], np.ndarray] = {}
        for column, horizon in enumerate(self.horizons):
            for rows in self._data.sets:
                for approach, outcomes in self._data.sample(rows, column).outcomes.items():
                    values = columns.setdefault((horizon, approach), np.full(len(self._data.outcome), np.nan))
                    values[self._data.judged(rows, column)] = outcomes.pseudo
        return pd.DataFrame(columns, self._data.first_rows).rename_axis(columns=["horizon", "approach"])

    def _measurable(self, label: str) -> Iterator[tuple[dict, Sample, OutcomesAtHorizon]]:
        """Each model and approach, in each sample that was followed to its horizon."""
        for keys, _, sample in self._data.samples(label, self._verbose):
            for model in () if sample.problem else sample.risks:
                for approach, outcomes in sample.outcomes.items():
                    yield {"model": model, **keys, "approach": approach}, sample, outcomes

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.measures.drop(columns=["se", "note"]))])


def _transformed(table: pd.DataFrame, measures: Sequence[Measure]) -> pd.DataFrame:
    names, numbers = table["measure"].to_numpy(), ["estimate", "lower", "upper"]
    for measure in measures:
        if measure.transforms:
            source, transform = measure.transforms
            table.loc[names == measure.name, numbers] = transform(table[numbers].to_numpy()[names == source])
    return table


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
        weights = data.outcome.weights[:, None] * data.eligible
        typical = max(np.average(risk, 0, weights).max() for risk in data.risks.values())
        thresholds = [value / 10 ** sum(typical < 0.03 / 10**k for k in range(3)) for value in THRESHOLDS]
    return tuple(sorted(set(map(significant, thresholds))))


def _replicates(bootstrap: int | None, n: int, imputations: int) -> int:
    """The bootstrap replicates of each imputed data set. Their variances are averaged, so they share them."""
    if bootstrap is None:
        bootstrap = min(max(20_000_000 // n, 50), 200)
    return bootstrap and max(-(-bootstrap // imputations), 2)


def _averaged(parts: list[dict], keys: list[str]) -> pd.DataFrame:
    """Stack the parts, and average over the imputed data sets."""
    table = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    return table.groupby(keys, sort=False, as_index=False).mean() if table.duplicated(keys).any() else table
