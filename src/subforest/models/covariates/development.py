"""What a model remembers of the cohort that it was fitted to, so that a validation can be set beside it.

It is counts, shares and rounded means, from which no patient's own value can be worked out.
"""

from typing import Any

import numpy as np

from subforest.core.cohort_design import by_patient, first_rows
from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS, shared_values, significant
from subforest.core.outcome import Outcome
from subforest.models.covariates import summaries
from subforest.models.covariates.description import Description
from subforest.stats.risk_table import RiskTable

MOST_COVARIATES = 100  # that are described


def summarise(schema: Description, x: np.ndarray, outcome: Outcome) -> dict[str, Any]:
    """As JSON: `patients`, `events` by cause, the median `follow_up`, and `covariates` by name.

    A covariate has its share `missing`, and either its levels' `shares` or its `mean` and `sd`, as far as
    enough patients stand behind them. Each patient is described by their first row. Counts are of people,
    while all else allows for the weights.
    """
    x, outcome = x if outcome.patient is None else x[first_rows(outcome)], by_patient(outcome)
    weights = outcome.weights
    covariates = {}
    for name, column in zip(schema.names[:MOST_COVARIATES], x.T, strict=False):
        known, levels = ~np.isnan(column), schema.categories.get(name)
        values, own = column[known], weights[known]
        found = _moments(values, own) if levels is None else _shares(values, own, levels)
        covariates[name] = {"missing": significant(weights[~known].sum() / weights.sum(), 3)} | found
    median = median_follow_up(outcome)
    return {
        "patients": len(outcome),
        "events": np.bincount(outcome.status, minlength=len(outcome.causes) + 1)[1:].tolist(),
        "follow_up": median and significant(median, 2),
        "covariates": covariates,
    }


def median_follow_up(outcome: Outcome) -> float | None:
    """How long half of the subjects would have been followed, had no event ended it (Schemper and Smith).

    It counts from each patient's entry, and is rounded, as it would be one subject's own time.
    """
    outcome = by_patient(outcome).from_entry()
    table = RiskTable.of(outcome)
    ended = table.times[table.censoring_survival()[1:] <= 0.5 + 1e-12]
    median = shared_values(ended[:1], outcome.time)
    return float(median[0]) if len(median) and median[0] >= 0 else None


def _moments(values: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """The mean and standard deviation, winsorised at the plausible range so as to hide an extreme value.

    There are none if nearly all values are equal, since a mean would then give the few others away.
    """
    if not len(values) or np.count_nonzero(values != np.median(values)) < MIN_PATIENTS:
        return {}
    low, high = summaries.summarise(values[:, None], []).plausible[0]
    if np.isnan(low):
        return {}
    values = values.clip(low, high)
    sd = significant(float(np.sqrt(np.cov(values, aweights=weights))), 3)
    mean = (
        round(float(np.average(values, weights=weights)), 2 - int(np.floor(np.log10(sd))))
        if 0 < sd < np.inf
        else None
    )
    return {"mean": mean, "sd": sd, "binary": bool(np.isin(values, (0, 1)).all())} if mean is not None else {}


def _shares(codes: np.ndarray, weights: np.ndarray, levels: list[str]) -> dict[str, Any]:
    counts, sums = (np.bincount(codes.astype(np.intp), each, len(levels)) for each in (None, weights))
    common = np.flatnonzero(counts >= MIN_CATEGORY)
    return {"shares": {levels[k]: significant(sums[k] / sums.sum(), 3) for k in common}}
