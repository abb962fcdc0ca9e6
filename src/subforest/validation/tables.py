"""The tables behind the figures: counts, incidence curves, risk groups, calibration and decision curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from subforest.stats import rubin
from subforest.stats.curves import read_steps
from subforest.stats.followup import FollowUp
from subforest.stats.observed_risk import observed_risk
from subforest.stats.risk_table import RiskTable
from subforest.stats.scores import one_sided
from subforest.validation import calibration, intervals, neighbour_curve
from subforest.validation.inputs import Inputs
from subforest.validation.net_benefit import benefit, decision_curve, threshold_grid
from subforest.validation.sample import Outcomes, Sample
from subforest.validation.spline_curve import SPAN, spline_curve

KEYS = ["model", "horizon", "subgroup", "approach"]
_PERCENTILES = np.linspace(0, 100, 501).round(1)
_TIME_POINTS = 400
_CURVE_POINTS = 100


def select(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """The rows with these values in these columns."""
    return table[np.all([table[name].to_numpy() == value for name, value in values.items()], axis=0)]


def counts(data: Inputs) -> pd.DataFrame:
    parts = []
    for keys, _, sample in data.samples():
        by_status = FollowUp.at(sample.outcome, sample.horizon).counts
        censored, events, competing = by_status[:-1].sum(axis=0)
        found = {"n": len(sample.outcome), "events": events, "competing": competing, "censored": censored}
        parts.append(keys | found | {"event_free": by_status[-1:, 0]})
    table = _averaged(parts, ["horizon", "subgroup"])
    return table.round(dict.fromkeys(table.columns[2:], 0)).astype(dict.fromkeys(table.columns[2:], int))


def incidence(data: Inputs) -> pd.DataFrame:
    parts = []
    grid = np.union1d(np.linspace(0, data.horizons.max(), _TIME_POINTS + 1).round(12), data.horizons)
    for subgroup in data.subgroups:
        for rows in filter(len, data.members(subgroup)):
            table = RiskTable.of(data.outcome.take(rows))
            at = grid[grid <= table.times[-1]]
            for approach, risks in observed_risks(table).items():
                event, competing = read_steps(table.times, risks, at).T
                keys = {"subgroup": subgroup, "approach": approach, "time": at}
                parts.append(keys | {"event": event, "competing": competing, "at_risk": table.at_risk_at(at)})
    return _averaged(parts, ["subgroup", "approach", "time"])


def observed_risks(table: RiskTable) -> dict[str, np.ndarray]:
    """By approach, the risks (times, 2) of the event and of a competing one."""
    alone = [table.censoring_others(cause).aalen_johansen()[:, 0] for cause in (1, 2)]
    return {"ignoring": np.column_stack(alone), "accounting": table.aalen_johansen()}


def risk_groups(data: Inputs, groups: int | None, merge_small: bool = False) -> pd.DataFrame:
    rows = []
    counted: dict[tuple, int] = {}  # so that imputed data sets have the same number of groups
    for keys, sample, outcomes in _measurable(data):
        ranking, scale = sample.orders[keys["model"]], intervals.RISK_SCALES[outcomes.approach]
        count = groups or counted.setdefault(tuple(keys.values()), min(max(sample.events // 4, 3), 10))
        for group, members, follow in calibration.risk_groups(outcomes.follow, ranking, count, merge_small):
            risk = sample.risks[keys["model"]][members]
            note = "" if follow.reaches_horizon else "nobody in this group was followed to the horizon"
            row = intervals.row(observed_risk(follow)._replace(note=note), scale, (0.0, 1.0))
            row["margin"] = intervals.edge_margin(follow)
            rows.append(keys | {"group": group, "n": len(risk), "mean_predicted": risk.mean()} | row)
    table = intervals.with_intervals(rows, [*KEYS, "group"])
    return table.assign(n=table["n"].round().astype(int)).rename(columns={"estimate": "observed"})


def calibration_curves(data: Inputs, bandwidth: float | None) -> pd.DataFrame:
    parts = []
    for keys, sample, outcomes in _measurable(data):
        ranking = sample.orders[keys["model"]]
        radius = neighbour_curve.window_radius(ranking, bandwidth, sample.events)
        curve = neighbour_curve.smooth(ranking.sizes, ranking.sums(outcomes.pseudo)[None], radius)[0]
        place, n = _PERCENTILES / 100 * len(ranking.risk), len(ranking.risk)
        at = np.searchsorted(np.cumsum(ranking.sizes), place)
        found = {"percentile": _PERCENTILES, "predicted": ranking.values[at], "observed": curve[at]}
        parts.append(keys | found | {"edge": 1.0 * (np.minimum(place, n - place) < radius)})
    return _averaged(parts, [*KEYS, "percentile"])


def smooth_calibration(data: Inputs) -> pd.DataFrame:
    """Imputed data sets are pooled by Rubin's rules, at the same predicted risks."""
    parts, grids = [], {}
    for keys, sample, outcomes in _measurable(data):
        ranking, key = sample.orders[keys["model"]], tuple(keys.values())
        if key not in grids:
            low, high = np.quantile(ranking.ascending, SPAN, method="nearest")
            even = np.linspace(low, high, _CURVE_POINTS)  # each moves up to a risk that someone has
            grids[key] = np.unique(ranking.values[np.searchsorted(ranking.values, even)])
        if len(ranking.values) > 1 and not one_sided(outcomes.follow):
            eta, error = spline_curve(ranking, outcomes.pseudo, grids[key])
            found = {"point": np.arange(len(eta)), "predicted": grids[key], "eta": eta}
            parts.append(keys | found | {"square": eta**2, "within": error**2})
    if not parts:
        return pd.DataFrame(columns=[*KEYS, "predicted", "observed", "lower", "upper"])
    table, m = _averaged(parts, [*KEYS, "point"]), len(data.sets)
    eta = table["eta"]
    between = rubin.between_part(m * (table["square"] - eta**2).clip(0).to_numpy(), m)
    half_width = 1.96 * np.sqrt(table["within"] + between)
    curve = {"observed": expit(eta), "lower": expit(eta - half_width), "upper": expit(eta + half_width)}
    return table[[*KEYS, "predicted"]].assign(**curve)


def decision_curves(data: Inputs) -> pd.DataFrame:
    parts = []
    highest = np.max([np.quantile(risk, 0.99, axis=0) for risk in data.risks.values()], axis=0)
    grids = dict(zip(data.horizons, map(threshold_grid, highest), strict=True))
    for keys, sample, outcomes in _measurable(data):
        grid = grids[sample.horizon]
        positives, net = decision_curve(outcomes.follow, sample.risks[keys["model"]], grid)
        found = {"threshold": grid, "n_positive": positives, "net_benefit": net}
        parts.append(keys | found | {"treat_all": benefit(outcomes.observed.value, grid)})
    return _averaged(parts, [*KEYS, "threshold"])


def _measurable(data: Inputs) -> Iterator[tuple[dict, Sample, Outcomes]]:
    for keys, _, sample in data.samples():
        for model in () if sample.problem else sample.risks:
            for approach, outcomes in sample.outcomes.items():
                yield {"model": model, **keys, "approach": approach}, sample, outcomes


def _averaged(parts: list[dict], keys: list[str]) -> pd.DataFrame:
    """Stack the parts, and average over the imputed data sets."""
    table = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    return table.groupby(keys, sort=False, as_index=False).mean() if table.duplicated(keys).any() else table
