"""Recalibration to the real risk in the whole cohort.

The slope is the calibration slope, or 1. At each horizon, the intercept then makes the mean risk equal
the observed one. All horizons share the slope, since lines of different slopes cross, and beyond that point
a patient's risk would fall with time.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import scipy

from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import listing
from subforest.core.progress import Progress, advance
from subforest.stats.estimate import cloglog
from subforest.stats.regression.hazard import risk_of
from subforest.stats.sorted_risks import Ranking
from subforest.validation.calibration import observed_over_expected, slope
from subforest.validation.inputs import Inputs
from subforest.validation.sample import OutcomesAtHorizon

RECALIBRATED = "{}, recalibrated"


class Recalibration(NamedTuple):
    """The new risk is 1 - exp(-exp(intercept + slope x ln(-ln(1 - risk))))."""

    intercept: float
    slope: float

    def apply(self, risk: Any) -> np.ndarray:
        return risk_of(self.intercept + self.slope * cloglog(np.asarray(risk, np.float64)))


class Recalibrations(dict[float, Recalibration]):
    """One model's recalibration at each horizon.

    `errors` (horizons, 3) has the standard errors of level and slope, and the new ln(-ln(1 - risk)) at which
    the slope's error has no effect.
    """

    errors: np.ndarray
    from_entry = False  # whether the risks ran from each patient's delayed entry
    window = False  # and whether the horizons then counted from there

    def apply(self, risks: Any) -> np.ndarray:
        """New risks (subjects, horizons), none of them below the same subject's at an earlier horizon."""
        risks = np.asarray(risks, np.float64).reshape(-1, len(self))
        new = np.column_stack([fit.apply(risk) for fit, risk in zip(self.values(), risks.T, strict=True)])
        order = np.argsort(list(self))
        new[:, order] = np.maximum.accumulate(new[:, order], axis=1)
        return new


def fit_recalibrations(data: Inputs, request: Any, verbose: bool = False) -> dict[str, Recalibrations]:
    """The recalibrations of the models that `request` names, averaged over any imputed data sets."""
    found, wanted = {}, _wanted(request, list(data.risks))
    with Progress("Recalibrating", len(wanted), verbose) as progress:
        for model, how in wanted.items():
            means = np.mean([_fit_horizons(data, rows, model, how) for rows in data.sets], axis=0)
            fits = map(Recalibration._make, means[:, :2].tolist())
            found[model] = Recalibrations(zip(data.horizons.tolist(), fits, strict=True))
            found[model].errors = means[:, 2:]
            found[model].from_entry, found[model].window = data.from_entry, data.window
            progress.step()
    return found


def _fit_horizons(data: Inputs, rows: np.ndarray, model: str, how: bool | str) -> list[tuple[float, ...]]:
    """For each horizon, the intercept, the slope and a row of `Recalibrations.errors`."""
    samples = [data.sample(rows, column) for column in range(len(data.horizons))]
    for sample in samples:
        if sample.problem:
            raise InputError(f"There can be no recalibration at {sample.horizon:g}: {sample.problem}.")
    pairs = [(sample.outcomes["accounting"], sample.rankings[model]) for sample in samples]
    for outcomes, _ in pairs:
        if not 0 < outcomes.observed.value < 1 - 1e-12:
            horizon = outcomes.follow.horizon
            raise InputError(f"Recalibration at {horizon:g} needs subjects with and without the event.")
    common_slope, error = (1.0, 0.0) if how == "intercept" else _shared_slope(pairs, model)
    found: list[tuple[float, ...]] = []
    for outcomes, ranking in pairs:
        x, share = common_slope * cloglog(ranking.values), ranking.sizes / ranking.total
        intercept = _matching_intercept(x, share, outcomes.observed.value)
        eta = np.minimum(intercept + x, 50.0)
        derivative = np.exp(eta - np.exp(eta)) * share  # of the mean risk
        centre = derivative @ eta / derivative.sum()
        level_error = (
            observed_over_expected(outcomes, ranking).se * ranking.mean
            if ranking.mean
            else outcomes.observed.se
        )
        found.append((intercept, common_slope, level_error / derivative.sum(), error, centre))
        advance(1 / (len(pairs) * len(data.sets)))
    return found


def _shared_slope(pairs: list[tuple[OutcomesAtHorizon, Ranking]], model: str) -> tuple[float, float]:
    """The mean of the horizons' slopes, weighted by their precision, and the least of their errors."""
    known = [each for each in starmap(slope, pairs) if each.se > 0]
    total = sum(each.se**-2 for each in known)
    mean = sum(each.se**-2 / total * each.value for each in known)
    if not mean > 0:
        text = f"'{model}' has no finite, positive calibration slope, so only its level was recalibrated."
        note("level-only", text, "caution")
    return mean if mean > 0 else 1.0, min((each.se for each in known), default=0.0)


def _matching_intercept(x: np.ndarray, share: np.ndarray, observed: float) -> float:
    """The intercept with which the mean risk is the observed one. Each `x` is that of a `share` of all."""
    low, high = cloglog(observed) - x.max() - 1, cloglog(observed) - x.min() + 1
    return scipy.optimize.brentq(lambda intercept: share @ risk_of(intercept + x) - observed, low, high)


def with_recalibrated(data: Inputs, recalibrations: dict[str, Recalibrations]) -> Inputs:
    """The data with each recalibrated model after its original."""
    risks = {}
    for model, risk in data.risks.items():
        risks[model] = risk
        if model in recalibrations:
            risks[RECALIBRATED.format(model)] = recalibrations[model].apply(risk)
    return replace(data, risks=risks)


def _wanted(request: Any, models: list[str]) -> dict[str, bool | str]:
    wanted = dict(request) if isinstance(request, Mapping) else dict.fromkeys(models, request)
    for model, how in wanted.items():
        if how not in (False, True, "intercept"):
            raise InputError(f"recalibrate must be True, False or 'intercept', not {how!r}.")
        if model not in models:
            raise InputError(f"recalibrate names '{model}', but the models are {listing(models)}.")
        if how and RECALIBRATED.format(model) in models:
            raise InputError(
                f"'{RECALIBRATED.format(model)}' needs another name: recalibration takes this one."
            )
    return {model: how for model, how in wanted.items() if how}
