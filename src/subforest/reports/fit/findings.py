"""Plain sentences, made from the numbers, on how a fitted model did and whether a simpler one would do."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from subforest.models.registry import METHODS
from subforest.reports.common.wording import Wording, decimals, in_words, percent
from subforest.reports.validation.findings import few_at_risk, slope_verdict
from subforest.reports.validation.performance import with_interval
from subforest.tasks.fit import CauseResults, Fitted
from subforest.validation.cross_validation.compared_models import NO_COVARIATES
from subforest.validation.cross_validation.cross_validate import CrossValidation
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.tables import select


def findings(fitted: Fitted, words: Wording) -> list[str]:
    event, compared = fitted.causes[0], fitted.compared
    if not compared or not event.performance:
        return ["There are too few patients to cross-validate the model, so nothing is known of its worth."]
    lines = [_at_horizon(event.performance, horizon, words) for horizon in event.performance.horizons]
    lines += _verdicts(compared, METHODS[fitted.spec.method].is_linear, words)
    for horizon in event.performance.horizons if compared.centres else ():
        assert compared.centres
        pooled = select(compared.centres.pooled, model=event.performance.models[0], horizon=horizon)
        lines.append(_across_centres(pooled, horizon, words.name(fitted.centre or ""), words))
    lines.append(importance_sentence(event, words))
    if event.performance.from_entry:
        lines.append(
            "Every model here, even the one without covariates, also knows when each patient entered, such "
            "as at what age. That counts in the AUC, and has no importance of its own."
        )
    return lines


def importance_sentence(cause: CauseResults, words: Wording) -> str:
    top = cause.importance.head(5)
    if clear := [words.name(name) for name in top["covariate"][top["lower"] > 0]]:
        return f"For {words.event}, the model relies most on {in_words(clear)}."
    return "None of the leading covariates has an importance that is clearly above zero."


def _at_horizon(result: SharedValidation, horizon: float, words: Wording) -> str:
    found = result.rows[result.models[0], horizon, EVERYONE, "accounting"]
    oe, auc = found["oe"], found["auc"]
    parts = [
        f"At {words.at(horizon)}, the mean cross-validated risk of {words.event} is "
        f"{percent(found['mean_predicted']['estimate'])} and the observed risk "
        f"{percent(found['observed']['estimate'])}."
    ]
    if oe["upper"] < 1 or oe["lower"] > 1:
        parts.append(f"The risks are too {'high' if oe['upper'] < 1 else 'low'}: O/E is {with_interval(oe)}.")
    parts += filter(None, [slope_verdict(found)])
    if np.isfinite(auc["estimate"]):
        parts.append(f"The AUC is {with_interval(auc)}.")
    counts = select(result.counts, subgroup=EVERYONE, horizon=horizon).iloc[0]
    return " ".join([*parts, *few_at_risk(counts)])


def _verdicts(compared: CrossValidation, is_regression: bool, words: Wording) -> Iterator[str]:
    """Models are compared by the scaled Brier score, which rewards both calibration and discrimination."""
    gains, as_good = compared.gains, compared.as_good
    if as_good:
        kind = "Another regression" if is_regression and NO_COVARIATES not in as_good else "A simpler model"
        names, lead = in_words(list(map(_named, as_good)), "or"), _lead(gains[gains["versus"].isin(as_good)])
        yield f"{kind} is as good: at no horizon does this one clearly beat {names}.{lead}"
    for verb, rows in ("beats", gains[gains["lower"] > 0]), ("loses to", gains[gains["upper"] < 0]):
        clauses = []
        for name, own in rows.groupby("versus", sort=False):
            when = in_words([words.at(horizon) for horizon in own["horizon"]])
            when = "every horizon" if len(own) == gains["horizon"].nunique() > 1 else when
            sizes = dict.fromkeys(_points(size) for size in own["estimate"].abs().agg(["min", "max"]))
            clauses.append(f"{_named(str(name))} at {when}, by {' to '.join(sizes)} points")
        if clauses:
            yield f"In the scaled Brier score, this model clearly {verb} {'; '.join(clauses)}."


def _points(share: float) -> str:
    return f"{100 * share:.{max(decimals(100 * share, 1) - 1, 1)}f}"


def _lead(gains: pd.DataFrame) -> str:
    """No clear difference is no proof of none, so say what the data leave open."""
    if (most := gains["upper"].max()) <= 0:
        return ""
    return f" The data allow it a lead of up to {_points(most)} points of the scaled Brier score."


def _named(model: str) -> str:
    return "a model without covariates" if model == NO_COVARIATES else model


def _across_centres(pooled: pd.DataFrame, horizon: float, column: str, words: Wording) -> str:
    start, parts = f"At {words.at(horizon)}, each value of {column} was left out in turn.", []
    for measure, name in ("auc", "AUC"), ("oe", "O/E"):
        (row,) = select(pooled, measure=measure).to_dict("records")
        if np.isfinite(row["estimate"]):
            span = f"{row['prediction_lower']:.2f} to {row['prediction_upper']:.2f}"
            new = f"; in a new one, expect {span}" if row["prediction_upper"] < 100 else ""
            parts.append(f"The pooled {name} is {with_interval(row, 0)}, with I² {row['i2']:.0%}{new}.")
    return " ".join([start, *(parts or ["Too few could be measured to pool them."])])
