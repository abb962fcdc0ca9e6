"""Every measure of one sample, for each model and approach, and the differences between models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subforest.stats.concordance import concordance, weighted_concordance
from subforest.stats.estimate import Estimate, undefined
from subforest.stats.ranking import Ranking
from subforest.stats.scores import auc, brier_score, ipa
from subforest.validation import calibration, intervals, smoothing
from subforest.validation.decision import net_benefit
from subforest.validation.sample import APPROACHES, Outcomes, Sample
from subforest.validation.separation import explained_variation, royston_d

FEW_EVENTS = 10
FEW_AT_RISK = 10
_SHARE, _ANY = (0.0, 1.0), (-np.inf, np.inf)

# In the order of the tables, with the range that each can lie in.
MEASURES = {
    "mean_predicted": _SHARE,
    "observed": _SHARE,
    "oe": (0.0, np.inf),
    "calibration_intercept": _ANY,
    "calibration_slope": _ANY,
    **dict.fromkeys(smoothing.ERRORS, (0.0, np.inf)),
    **dict.fromkeys(("c_harrell", "c_wolbers", "c_wolbers_admin", "c_ipcw", "auc", "brier"), _SHARE),
    "ipa": (-np.inf, 1.0),
    "royston_d": _ANY,
    "r2_d": _SHARE,
    "net_benefit": (-np.inf, 1.0),
}
_ONLY_UNDER = {"c_harrell": "ignoring", "c_wolbers": "accounting", "c_wolbers_admin": "accounting"}
_FORMULAS: dict[str, Callable[[Outcomes, Ranking], Estimate]] = {
    "mean_predicted": lambda _, ranking: calibration.mean_predicted(ranking),
    "calibration_intercept": calibration.intercept,
    "calibration_slope": calibration.slope,
    "c_harrell": lambda outcomes, ranking: concordance(outcomes.follow, ranking),
    "c_wolbers": lambda outcomes, ranking: concordance(outcomes.follow, ranking),
    "c_wolbers_admin": lambda outcomes, ranking: concordance(outcomes.follow, ranking, outcomes.admin_time),
    "c_ipcw": lambda outcomes, ranking: weighted_concordance(outcomes.follow, ranking),
    "auc": lambda outcomes, ranking: auc(outcomes.follow, ranking),
    "brier": lambda outcomes, ranking: brier_score(outcomes.follow, ranking.risk),
    "ipa": lambda outcomes, ranking: ipa(outcomes.follow, ranking.risk),
    "royston_d": royston_d,
}


@dataclass(frozen=True)
class Plan:
    """What to measure. `pairs` are (model, the model it is compared with)."""

    measures: tuple[str, ...]
    thresholds: tuple[float, ...]
    pairs: tuple[tuple[str, str], ...]
    bandwidth: float | None
    replicates: int


class Measured(NamedTuple):
    """One measure under one approach. `name` adds the threshold to net benefit."""

    approach: str
    measure: str
    name: str
    by_model: dict[str, Estimate]


def measure(sample: Sample, plan: Plan, rng: np.random.Generator) -> tuple[list[dict], list[dict]]:
    """Rows for `intervals.with_intervals`: the measures, and the paired differences."""
    rows, differences, events = [], [], sample.events
    few = f"only {events} had the event: the interval is unreliable" if 0 < events < FEW_EVENTS else ""
    for approach, kind, name, by_model in _estimates(sample, plan, rng):
        keys = {"approach": approach, "measure": name}
        scale = {"observed": intervals.RISK_SCALES[approach], "oe": intervals.LOG}.get(kind, intervals.PLAIN)
        for model, estimate in by_model.items():
            caution = estimate.note or ("" if kind == "mean_predicted" else few)
            row = intervals.row(estimate._replace(note=caution), scale, MEASURES[kind])
            if scale != intervals.PLAIN and np.isfinite(estimate.value):
                expected = sample.risks[model].mean() if kind == "oe" else 1.0
                row["margin"] = intervals.edge_margin(sample.outcomes[approach].follow) / expected
            rows.append({"model": model, **keys, **row})
        for model, versus in plan.pairs if kind != "observed" else ():
            change = _difference(by_model[model], by_model[versus])
            row = intervals.row(change._replace(note=change.note or few))
            differences.append({"model": model, "versus": versus, **keys, **row})
    return rows, differences


def _estimates(sample: Sample, plan: Plan, rng: np.random.Generator) -> Iterator[Measured]:
    """One measure at a time, so that few vectors of influence values are held at once."""
    problem = sample.problem
    wants_curve = not problem and any(kind in plan.measures for kind in smoothing.ERRORS)
    curve_errors = _curve_errors(sample, plan, rng) if wants_curve else {}
    for approach in APPROACHES:
        found: dict[str, Estimate] = {}
        for kind, name, threshold in _names(plan, approach):
            if problem:
                found = dict.fromkeys(sample.risks, undefined(problem))
            elif kind in smoothing.ERRORS:
                found = curve_errors[approach, kind]
            elif kind == "r2_d":  # follows D
                found = {model: explained_variation(d) for model, d in found.items()}
            elif kind == "observed":
                found = dict.fromkeys(sample.risks, sample.outcomes[approach].observed)
            else:
                formula = _formula(kind, threshold, paired=bool(plan.pairs))
                found = {m: formula(sample.outcomes[approach], r) for m, r in sample.rankings.items()}
            yield Measured(approach, kind, name, found)


def _names(plan: Plan, approach: str) -> Iterator[tuple[str, str, float]]:
    for kind in plan.measures:
        if kind == "net_benefit":
            yield from ((kind, f"net_benefit_{threshold:.10g}", threshold) for threshold in plan.thresholds)
        elif _ONLY_UNDER.get(kind, approach) == approach:
            yield kind, kind, np.nan


def _formula(kind: str, threshold: float, paired: bool) -> Callable[[Outcomes, Ranking], Estimate]:
    if kind == "net_benefit":
        return lambda outcomes, ranking: net_benefit(outcomes.follow, ranking.risk, threshold)
    if kind == "oe":
        return lambda outcomes, ranking: calibration.observed_over_expected(outcomes, ranking, paired)
    return _FORMULAS[kind]


def _curve_errors(
    sample: Sample, plan: Plan, rng: np.random.Generator
) -> dict[tuple[str, str], dict[str, Estimate]]:
    """ICI, E50, E90 and Emax. The bootstrap's deviations stand in for influence values: models share them."""
    pseudo = np.stack([sample.outcomes[approach].pseudo for approach in APPROACHES])
    rankings = list(sample.rankings.values())
    reaches = [smoothing.radius(ranking, plan.bandwidth, sample.events) for ranking in rankings]
    if plan.replicates:
        resampled = smoothing.resampled_errors(rankings, reaches, pseudo, plan.replicates, rng)
        deviations = (resampled - resampled.mean(axis=-1, keepdims=True)) / np.sqrt(plan.replicates - 1)
    found: dict[tuple[str, str], dict[str, Estimate]] = {}
    for m, (model, ranking) in enumerate(sample.rankings.items()):
        sums = np.stack([ranking.sums(values) for values in pseudo])
        errors = smoothing.curve_errors(ranking.values, ranking.sizes, sums, reaches[m])
        for (a, e), value in np.ndenumerate(errors):
            estimate = Estimate(value, np.nan, None, "no interval without the bootstrap")
            if plan.replicates:
                estimate = Estimate(value, float(np.linalg.norm(deviations[m, a, e])), deviations[m, a, e])
            found.setdefault((APPROACHES[a], smoothing.ERRORS[e]), {})[model] = estimate
    return found


def _difference(first: Estimate, second: Estimate) -> Estimate:
    value = first.value - second.value
    if first.influence is None or second.influence is None:
        return Estimate(value, np.nan, None, first.note if first.influence is None else second.note)
    return Estimate(value, float(np.linalg.norm(first.influence - second.influence)))
