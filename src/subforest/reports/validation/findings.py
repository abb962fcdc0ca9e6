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

Measures = dict[str, dict]  # the rows of one model, horizon, subgroup and approach, by measure


def findings(result: SharedValidation, subgroup: str, words: Wording) -> list[str]:
    """For each horizon that the subgroup was followed to: the observed risk, and how each model did."""
    observed = select(result.measures, model=result.models[0], subgroup=subgroup, measure="observed")
    followed = sorted(set(observed["horizon"][observed["estimate"].notna()]))
    if not followed:
        return [f"Nothing could be measured: {observed['note'].iloc[0]}."]
    return [line for horizon in followed for line in _at_horizon(result, horizon, subgroup, words)]


def _at_horizon(result: SharedValidation, horizon: float, subgroup: str, words: Wording) -> Iterator[str]:
    copies = {RECALIBRATED.format(model) for model in result.recalibrations}
    models = [model for model in result.models if model not in copies]
    actual, naive = (
        {model: result.rows[model, horizon, subgroup, approach] for model in result.models}
        for approach in ("accounting", "ignoring")
    )
    counts = select(result.counts, subgroup=subgroup, horizon=horizon).iloc[0]
    parts = [_observed(actual[models[0]]["observed"], naive[models[0]]["observed"], words)]
    parts += few_at_risk(counts)
    if 0 < counts["events"] < FEW_EVENTS:
        parts.append(f"Only {counts['events']} had the event by then, so what follows is very uncertain.")
    yield " ".join(parts)
    if not counts["events"]:
        return
    for model in models:
        parts = [_calibration(actual[model], naive[model], words), slope_verdict(actual[model])]
        if model == models[0]:
            groups = select(result.risk_groups, model=model, subgroup=subgroup, horizon=horizon)
            parts += [_top_group(groups), _concordance(actual[model], naive[model])]
        if model in result.recalibrations:
            parts.append(_recalibrated(actual[model], actual[RECALIBRATED.format(model)]))
        yield " ".join(filter(None, parts))
    if len(models) > 1:
        yield f"At {words.at(horizon)}, {_comparison(result, models, horizon, subgroup)}"


def _observed(row: dict, ignoring: dict, words: Wording) -> str:
    actual, naive = row["estimate"], ignoring["estimate"]
    start = (
        f"By {words.at(row['horizon'])}, the risk of {words.event} was {percent(actual)} "
        f"(95% interval {percent(row['lower'])} to {percent(row['upper'])})."
    )
    if naive <= actual * 1.005:
        return f"{start} Ignoring {words.competing} makes next to no difference to it."
    return (
        f"{start} Ignoring {words.competing} would have made it {percent(naive)}, which is "
        f"{_difference(naive, actual)} too high ({naive / actual - 1:.0%} of the real risk)."
    )


def _calibration(accounting: Measures, ignoring: Measures, words: Wording) -> str:
    mean = accounting["mean_predicted"]
    model, horizon = capital(_named(mean["model"])), words.at(mean["horizon"])
    start = f"{model} predicted {percent(mean['estimate'])} on average by {horizon}"
    if np.isnan(accounting["oe"]["estimate"]):
        return f"{start}."
    actual, naive = _verdict(accounting), _verdict(ignoring)
    if actual == naive or all(oe["lower"] <= 1 <= oe["upper"] for oe in (accounting["oe"], ignoring["oe"])):
        return f"{start}, which is {actual}, with or without {words.competing} accounted for."
    return f"{start}, which is {actual}. Ignoring {words.competing}, it would have seemed {naive}."


def few_at_risk(counts: Any) -> list[str]:
    """A warning, if in this row of the table of counts censoring has left few patients at the horizon."""
    if counts["event_free"] >= FEW_AT_RISK or not counts["censored"]:
        return []
    left = counted(counts["event_free"], "patient")
    return [f"With only {left} still at risk by then, this horizon is very uncertain."]


def slope_verdict(measures: Measures) -> str:
    """A sentence if the calibration slope is clearly not 1, and otherwise none."""
    slope, lower, upper = (measures["calibration_slope"][name] for name in ("estimate", "lower", "upper"))
    if not (upper < 1 or lower > 1):
        return ""
    fault = "too extreme" if upper < 1 else "too much alike"
    return f"The risks are {fault} (calibration slope {slope:z.2f}, {lower:z.2f} to {upper:z.2f})."


def _verdict(measures: Measures) -> str:
    ratio, lower, upper = (measures["oe"][name] for name in ("estimate", "lower", "upper"))
    size = _difference(measures["mean_predicted"]["estimate"], measures["observed"]["estimate"])
    verdict = f"{size} too {'high' if ratio < 1 else 'low'}"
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


def _concordance(accounting: Measures, ignoring: Measures) -> str:
    actual, naive = accounting["c_ipcw"]["estimate"], ignoring["c_ipcw"]["estimate"]
    if np.isnan(actual + naive):
        return ""
    return f"Weighted for censoring, its C-index is {actual:.3f}, and would have seemed {naive:.3f}."


def _recalibrated(before: Measures, after: Measures) -> str:
    change = " to ".join(percent(each["ici"]["estimate"])[:-1] for each in (before, after))
    return f"Recalibration in this cohort takes its mean calibration error from {change} percentage points."


def _comparison(result: SharedValidation, models: list[str], horizon: float, subgroup: str) -> str:
    where = {"horizon": horizon, "subgroup": subgroup, "measure": "brier", "approach": "accounting"}
    scores = select(result.measures, **where).set_index("model")["estimate"]
    scores = scores[models].sort_values(kind="stable")
    best, second = scores.index[:2]
    pairs = select(result.differences, **where)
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


def _difference(first: float, second: float) -> str:
    """The difference between two risks as they are printed, so that the reader's own subtraction agrees."""
    shown = [percent(share)[:-1] for share in (first, second)]
    places = max(len(text.partition(".")[2]) for text in shown)
    printed = abs(float(shown[0]) - float(shown[1]))
    size = f"{printed:.{places}f}" if printed else percent(abs(first - second))[:-1]
    return f"{size} percentage points"
