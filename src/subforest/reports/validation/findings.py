"""A few plain sentences, made from the numbers, on what ignoring the competing event would have changed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.phrases import counted
from subforest.reports.common.wording import Wording, capital, decimals, percent
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.measuring import FEW_AT_RISK, FEW_EVENTS
from subforest.validation.recalibration import RECALIBRATED
from subforest.validation.tables import select


def findings(result: SharedValidation, subgroup: str, words: Wording) -> list[str]:
    """For each horizon that the subgroup reaches: the observed risk, and how each model did."""
    measures = select(result.measures, subgroup=subgroup)
    observed = select(measures, model=result.models[0], measure="observed", approach="accounting")
    reached = sorted(observed["horizon"][observed["estimate"].notna()])
    if not reached:
        return [f"Nothing could be measured: {observed['note'].iloc[0]}."]
    copies = {RECALIBRATED.format(model) for model in result.recalibrations}
    models = [model for model in result.models if model not in copies]
    return [line for h in reached for line in _at_horizon(result, measures, models, h, subgroup, words)]


def _at_horizon(
    result: SharedValidation,
    measures: pd.DataFrame,
    models: list[str],
    horizon: float,
    subgroup: str,
    words: Wording,
) -> Iterator[str]:
    counts = select(result.counts, subgroup=subgroup, horizon=horizon).iloc[0]
    parts = [_observed(_Numbers(measures, models[0], horizon), words), *few_at_risk(counts)]
    if 0 < counts["events"] < FEW_EVENTS:
        parts.append(f"Only {counts['events']} had the event by then, so what follows is very uncertain.")
    yield " ".join(parts)
    if not counts["events"]:
        return
    for model in models:
        numbers = _Numbers(measures, model, horizon)
        groups = select(result.risk_groups, model=model, subgroup=subgroup, horizon=horizon)
        parts = [_calibration(numbers, words), slope_verdict(*numbers.interval("calibration_slope"))]
        parts += [_top_group(groups), _concordance(numbers)] if model == models[0] else []
        if model in result.recalibrations:
            parts.append(_recalibrated(numbers, _Numbers(measures, RECALIBRATED.format(model), horizon)))
        yield " ".join(filter(None, parts))
    if len(models) > 1:
        yield f"At {words.at(horizon)}, {_comparison(result, measures, models, horizon, subgroup)}"


class _Numbers:
    """One model's measures at one horizon, by name and approach."""

    def __init__(self, measures: pd.DataFrame, model: str, horizon: float) -> None:
        self.model, self.horizon = model, horizon
        rows = select(measures, model=model, horizon=horizon).itertuples()
        self.rows = {(row.measure, row.approach): (row.estimate, row.lower, row.upper) for row in rows}

    def interval(self, measure: str, approach: str = "accounting") -> tuple[float, float, float]:
        return self.rows[measure, approach]

    def value(self, measure: str, approach: str = "accounting") -> float:
        return self.rows[measure, approach][0]


def _observed(numbers: _Numbers, words: Wording) -> str:
    actual, lower, upper = numbers.interval("observed")
    naive = numbers.value("observed", "ignoring")
    start = (
        f"By {words.at(numbers.horizon)}, the risk of {words.event} was {percent(actual)} "
        f"(95% interval {percent(lower)} to {percent(upper)})."
    )
    if naive <= actual * 1.005:
        return f"{start} Ignoring {words.competing} makes next to no difference to it."
    return (
        f"{start} Ignoring {words.competing} would have made it {percent(naive)}, which is "
        f"{_gap(naive, actual)} too high ({naive / actual - 1:.0%} of the real risk)."
    )


def _calibration(numbers: _Numbers, words: Wording) -> str:
    predicted = numbers.value("mean_predicted")
    model, horizon = capital(_named(numbers.model)), words.at(numbers.horizon)
    start = f"{model} predicted {percent(predicted)} on average by {horizon}"
    if np.isnan(numbers.value("oe")):
        return f"{start}."
    actual, naive = (_verdict(numbers, approach) for approach in ("accounting", "ignoring"))
    intervals = [numbers.interval("oe", approach) for approach in ("accounting", "ignoring")]
    if actual == naive or all(lower <= 1 <= upper for _, lower, upper in intervals):
        return f"{start}, which is {actual}, with or without {words.competing} accounted for."
    return f"{start}, which is {actual}. Ignoring {words.competing}, it would have seemed {naive}."


def few_at_risk(counts: Any) -> list[str]:
    """A warning, if in this row of the table of counts censoring has left few patients at the horizon."""
    if counts["event_free"] >= FEW_AT_RISK or not counts["censored"]:
        return []
    left = counted(counts["event_free"], "patient")
    return [f"With only {left} still at risk by then, this horizon is very uncertain."]


def slope_verdict(slope: float, lower: float, upper: float) -> str:
    """A sentence if the calibration slope is clearly not 1, and otherwise none."""
    if not (upper < 1 or lower > 1):
        return ""
    fault = "too extreme" if upper < 1 else "too much alike"
    return f"The risks are {fault} (calibration slope {slope:z.2f}, {lower:z.2f} to {upper:z.2f})."


def _verdict(numbers: _Numbers, approach: str) -> str:
    ratio, lower, upper = numbers.interval("oe", approach)
    gap = _gap(numbers.value("mean_predicted"), numbers.value("observed", approach))
    verdict = f"{gap} too {'high' if ratio < 1 else 'low'}"
    if lower <= 1 <= upper:
        verdict = "within chance of the observed risk"
    return f"{verdict} (O/E {ratio:.2f}, {lower:.2f} to {upper:.2f})"


def _top_group(groups: pd.DataFrame) -> str:
    top = groups[groups["group"] == groups["group"].max()].set_index("approach")
    if groups["group"].nunique() < 2 or (top["note"] != "").any():
        return ""
    actual = top.loc["accounting"]
    return (
        f"For the {actual['n']:,} patients with the highest risks it predicted "
        f"{percent(actual['mean_predicted'])}; their real risk was {percent(actual['observed'])}, and "
        f"ignoring competing events it would have seemed {percent(top.loc['ignoring', 'observed'])}."
    )


def _concordance(numbers: _Numbers) -> str:
    actual, naive = numbers.value("c_wolbers"), numbers.value("c_harrell", "ignoring")
    if np.isnan(actual + naive):
        return ""
    return f"Its C-index is {actual:.3f}, and would have seemed {naive:.3f}."


def _recalibrated(before: _Numbers, after: _Numbers) -> str:
    return (
        f"Recalibration in this cohort takes its mean calibration error from "
        f"{percent(before.value('ici'))[:-1]} to {percent(after.value('ici'))[:-1]} percentage points."
    )


def _comparison(
    result: SharedValidation, measures: pd.DataFrame, models: list[str], horizon: float, subgroup: str
) -> str:
    where = {"horizon": horizon, "measure": "brier", "approach": "accounting"}
    scores = select(measures, **where).set_index("model")["estimate"][models].sort_values(kind="stable")
    best, second = scores.index[:2]
    pairs = select(result.differences, subgroup=subgroup, **where)
    pair = pairs[pairs["model"].isin([best, second]) & pairs["versus"].isin([best, second])].iloc[0]
    clear = "within chance" if pair["lower"] <= 0 <= pair["upper"] else "more than chance explains"
    places = decimals(scores[second] - scores[best], 4) - 1
    return (
        f"the smallest overall error is that of {_named(best)} (Brier score {scores[best]:.{places}f}). "
        f"Its lead over {_named(second)} ({scores[second]:.{places}f}) is {clear}."
    )


def _named(model: str) -> str:
    """A column's name needs an introduction that 'KFRE' or 'Forest' does not."""
    return model if model[:1].isupper() else f"model “{model}”"


def _gap(first: float, second: float) -> str:
    """The difference between two risks as they are printed, so that the reader's own subtraction agrees."""
    shown = [percent(share)[:-1] for share in (first, second)]
    places = max(len(text.partition(".")[2]) for text in shown)
    gap = abs(float(shown[0]) - float(shown[1]))
    size = f"{gap:.{places}f}" if gap else percent(abs(first - second))[:-1]
    return f"{size} percentage points"
