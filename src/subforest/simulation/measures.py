"""The built-in measures: four against the true risk, and every measure of `validate`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from subforest.core.cohort_design import first_rows
from subforest.core.errors import InputError
from subforest.core.outcome import to_ten_digits
from subforest.simulation.data_sets import design_columns, outcome_of
from subforest.simulation.replicate import Replicate

IGNORING = "_ignoring"
_ROUNDING = 1e-10  # equal risks differ from their mean by no more than this share of it
Mean = Callable[[np.ndarray], np.ndarray]


class _Requested(NamedTuple):
    """A name such as net_benefit_0.1_ignoring, in the terms of `validate`."""

    measure: Any
    name: str
    label: str
    approach: str
    thresholds: tuple[float, ...]


class TruthMeasure(NamedTuple):
    """A measure of risks against the truth.

    Its formula takes both as (subjects, times), and the function that averages over subjects.
    """

    label: str
    meaning: str
    formula: Callable[[np.ndarray, np.ndarray, Mean], np.ndarray]


def _true_slope(risk: np.ndarray, truth: np.ndarray, mean: Mean) -> np.ndarray:
    centred = risk - mean(risk)
    variance = mean(centred**2)
    return np.where(variance > (_ROUNDING * mean(risk)) ** 2, mean(centred * truth) / variance, np.nan)


AGAINST_TRUTH = {
    "bias": TruthMeasure(
        "Bias",
        "The mean of predicted less true risk. Ideally 0.",
        lambda risk, truth, mean: mean(risk - truth),
    ),
    "mse": TruthMeasure(
        "Mean squared error",
        "The mean of the squared difference between predicted and true risk. Lower is better.",
        lambda risk, truth, mean: mean((risk - truth) ** 2),
    ),
    "mae": TruthMeasure(
        "Mean absolute error",
        "The mean distance between predicted and true risk. Lower is better.",
        lambda risk, truth, mean: mean(abs(risk - truth)),
    ),
    "true_slope": TruthMeasure(
        "Slope of true on predicted risk",
        "By least squares. Ideally 1; below 1, the predictions spread too widely.",
        _true_slope,
    ),
}


def score(
    replicate: Replicate, risk: np.ndarray, names: list[str], censoring: str = "auto"
) -> dict[str, np.ndarray]:
    """Each measure at each time. One that the test set cannot give is NaN."""
    scores, mean = {}, _mean_of(replicate)
    for name in filter(AGAINST_TRUTH.__contains__, names):
        if replicate.truth is None:
            raise InputError(f"The measure {name} needs a generator with true_risk.")
        scores[name] = AGAINST_TRUTH[name].formula(risk, replicate.truth, mean)
    if others := [name for name in names if name not in scores]:
        scores |= _validated(others, replicate, risk, censoring)
    return {name: scores[name] for name in names}


def _mean_of(replicate: Replicate) -> Mean:
    """The mean at each time over the patients who have entered by then, with their sampling weights."""
    if not design_columns(replicate.y_new):
        return lambda values: values.mean(axis=0)
    outcome = outcome_of(replicate.y_new)
    weights = (outcome.weights * first_rows(outcome))[:, None] * (outcome.entries[:, None] < replicate.times)
    return lambda values: (weights * values).sum(axis=0) / weights.sum(axis=0)


def check(names: list[str], **settings: Any) -> None:
    for name in names:
        if name not in AGAINST_TRUTH:
            _parsed(name)


def explained(name: str) -> tuple[str, str]:
    """The label and the meaning of a built-in measure."""
    if name in AGAINST_TRUTH:
        return AGAINST_TRUTH[name][:2]
    measure, _, label, approach, _ = _parsed(name)
    label = {"c_harrell": "Harrell's C-index", "c_wolbers": "Wolbers' C-index"}.get(measure.name, label)
    return (f"{label}, ignoring competing events" if approach == "ignoring" else label), measure.meaning


def _validated(
    names: list[str], replicate: Replicate, risk: np.ndarray, censoring: str
) -> dict[str, np.ndarray]:
    """The estimates that `validate` gives with the test set's covariates, without intervals and tables."""
    from subforest.validation.inputs import check_inputs
    from subforest.validation.measuring import estimates

    asked, times = {name: _parsed(name) for name in names}, to_ten_digits(replicate.times)
    outcome = outcome_of(replicate.y_new)
    outcome = replace(outcome, time=to_ten_digits(outcome.time))
    if outcome.admin_time is None and any(each.measure.needs_admin_time for each in asked.values()):
        raise InputError("The measure c_wolbers_admin needs the column censoring_time in y.")
    scores = {name: np.full(len(times), np.nan) for name in names}
    followed = np.flatnonzero((outcome.entries.min() < times) & (times <= outcome.time.max()))
    if not len(followed):
        return scores
    covariates = None if censoring == "independent" else replicate.X_new
    data = check_inputs(
        outcome, risk[:, followed], times[followed], covariates=covariates, censoring=censoring
    )
    for approach in {each.approach for each in asked.values()}:
        own = {name: each for name, each in asked.items() if each.approach == approach}
        wanted = {each.measure.name for each in own.values()}, {t for e in own.values() for t in e.thresholds}
        for column, position in enumerate(followed):
            found = estimates(replace(data, approaches=(approach,)).sample(data.sets[0], column), *wanted)
            for name, each in own.items():
                scores[name][position] = found[each.name, approach]
    return scores


@cache
def _parsed(name: str) -> _Requested:
    from subforest.validation.measures import MEASURES, look_up

    plain = name.removesuffix(IGNORING)
    try:
        measure, label = look_up(plain)
        thresholds = () if plain in MEASURES else (float(plain.rpartition("_")[2]),)
        approach = "ignoring" if plain != name else measure.approaches[-1]
        if measure.by_threshold != bool(thresholds) or not all(0 < each < 1 for each in thresholds):
            raise ValueError
        measure.approaches.index(approach)
    except (KeyError, ValueError):
        known = [*AGAINST_TRUTH, *(f"{n}_0.1" if m.by_threshold else n for n, m in MEASURES.items())]
        raise InputError(
            f"{name} is no measure, and no .py file. There are {', '.join(known)}; most of `validate`'s can "
            f"end in {IGNORING}."
        ) from None
    in_tables = measure.name + "".join(f"_{each:.10g}" for each in thresholds)
    return _Requested(measure, in_tables, label, approach, thresholds)
