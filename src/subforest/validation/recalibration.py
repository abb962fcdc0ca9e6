"""Recalibration to the real risk in the whole cohort.

The slope is the calibration slope, or 1. The intercept then makes the mean risk equal Aalen-Johansen's.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError
from subforest.core.phrases import listing
from subforest.stats.ranking import Ranking
from subforest.validation.calibration import cloglog, slope
from subforest.validation.inputs import Data

RECALIBRATED = "{}, recalibrated"


class Recalibration(NamedTuple):
    """The new risk is 1 - exp(-exp(intercept + slope x ln(-ln(1 - risk))))."""

    intercept: float
    slope: float

    def apply(self, risk: Any) -> np.ndarray:
        return _risk(self.intercept + self.slope * cloglog(np.asarray(risk, np.float64)))


Recalibrations = dict[str, dict[float, Recalibration]]


def fit_recalibrations(data: Data, request: Any) -> tuple[Recalibrations, list[str]]:
    """By model and horizon, averaged over imputed data sets; and notes on slopes that were left alone."""
    wanted = _wanted(request, list(data.risks))
    found: Recalibrations = {model: {} for model in wanted}
    notes = []
    for column, horizon in enumerate(data.horizons.tolist() if wanted else []):
        fits: dict[str, list[Recalibration]] = {model: [] for model in wanted}
        for rows in data.sets:
            sample = data.sample(rows, column)
            outcomes = sample.outcomes["accounting"]
            if not 0 < outcomes.observed.value < 1 - 1e-12:
                raise InputError(f"Recalibration at {horizon:g} needs subjects with and without the event.")
            for model, how in wanted.items():
                ranking = Ranking(sample.risks[model])
                gradient = 1.0 if how == "intercept" else slope(outcomes, ranking).value
                if not gradient > 0:
                    gradient = 1.0
                    notes.append(
                        f"'{model}' has no finite, positive calibration slope at {horizon:g}, so only its "
                        "level was recalibrated."
                    )
                fits[model].append(_matching_level(ranking, outcomes.observed.value, gradient))
        for model, each in fits.items():
            found[model][horizon] = Recalibration(*np.mean(each, axis=0).tolist())
    return found, list(dict.fromkeys(notes))


def with_recalibrated(data: Data, recalibrations: Recalibrations) -> Data:
    """The data with each recalibrated model after its original."""
    risks = {}
    for model, risk in data.risks.items():
        risks[model] = risk
        if model in recalibrations:
            columns = zip(recalibrations[model].values(), risk.T, strict=True)
            risks[RECALIBRATED.format(model)] = np.column_stack(
                [fit.apply(column) for fit, column in columns]
            )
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


def _matching_level(ranking: Ranking, observed: float, gradient: float) -> Recalibration:
    from scipy.optimize import brentq

    x, share = gradient * cloglog(ranking.values), ranking.sizes / len(ranking.risk)
    level = float(cloglog(observed))
    low, high = level - x.max() - 1, level - x.min() + 1
    return Recalibration(brentq(lambda a: share @ _risk(a + x) - observed, low, high), gradient)


def _risk(eta: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(np.minimum(eta, 50.0)))
