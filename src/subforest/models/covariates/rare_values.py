"""Values that too few training patients had for a model to learn their effect, such as a rare mutation.

The model gives such a patient the risk of everybody else, with a flag. Its schema lists the values that it
did learn. It does not list the rare numbers, which may be one patient's own.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy

from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS
from subforest.core.outcome import Outcome
from subforest.models.covariates.description import Description
from subforest.stats.piecewise.design_effects import event_weight
from subforest.stats.risk_table import RiskTable

AnySchema = TypeVar("AnySchema", bound=Description)
_CLEAR = 0.001  # the two-sided p-value below which a few patients' outcomes clearly differ


def with_rare_values(schema: AnySchema, x: np.ndarray, fewest: int) -> AnySchema:
    """The schema of a model that learns nothing from a value of under `fewest` of the patients in x.

    That concerns unordered levels, and numbers that are the same in all but a few patients. Any other number
    is learnt from its neighbours.
    """
    typical, levels, common = schema.typical_row(), schema.levels(), {}
    many = max(fewest, MIN_PATIENTS)
    nearly_constant = (typical == typical) & (np.count_nonzero((x < typical) | (x > typical), axis=0) < many)
    for column in np.flatnonzero(nearly_constant | (levels > 0)):
        name, own = schema.names[column], x[:, column]
        values, counts = np.unique(own[own == own], return_counts=True)
        complete = counts.min(initial=fewest) >= fewest and (len(values) > 1 or name in schema.categories)
        if counts.max(initial=0) >= many and not complete:
            common[name] = values[counts >= fewest].tolist()
    return replace(schema, common_values=common)


def with_distinct_outcomes(schema: AnySchema, x: np.ndarray, outcome: Outcome) -> AnySchema:
    """The schema, which now also says for which rare values the others' risk would be clearly wrong.

    This is the one-sample log-rank test with an exact Poisson tail: for each cause, the carriers' events are
    set against the sum of the cohort's Nelson-Aalen estimate over their follow-up. Under MIN_CATEGORY
    carriers are not tested, since the answer would tell their outcomes.
    """
    if not (rare := rare_rows(schema, x)):
        return schema
    table, found = RiskTable.of(outcome), dict[str, list[float]]()
    jumps = np.diff(table.nelson_aalen(), axis=0, prepend=0)
    hazards = np.array([table.sum_while_at_risk(own) for own in jumps.T]) * outcome.weights
    units = [event_weight(outcome.take(outcome.status == k + 1)) for k in range(len(hazards))]

    def differ(rows: np.ndarray) -> bool:
        carriers = outcome.take(rows)
        observed = RiskTable.of(carriers).events.sum(axis=0) / units
        expected = hazards[:, rows].sum(axis=1) / units
        tails = scipy.special.gammainc(observed, expected), scipy.special.gammaincc(observed + 1, expected)
        return bool(carriers.n_patients >= MIN_CATEGORY and np.any(np.fmin(*tails) < _CLEAR / 2))

    for name, rows in rare.items():
        own = x[:, schema.columns.get_loc(name)]
        if name not in schema.categories:
            found |= {name: []} if differ(rows) else {}
        elif levels := [level for level in np.unique(own[rows]).tolist() if differ(own == level)]:
            found[name] = levels
    return replace(schema, distinct_outcomes=found)


def rare_rows(schema: Description, x: np.ndarray) -> dict[str, np.ndarray]:
    """For each column in which x has a rare value, the mask of those rows."""
    found = {}
    for name, values in schema.common_values.items():
        own = x[:, schema.columns.get_loc(name)]
        if (rows := (own == own) & ~np.isin(own, values)).any():
            found[name] = rows
    return found


def rows_without_risk(schema: Description, x: np.ndarray) -> dict[str, np.ndarray]:
    """As `rare_rows`, for the values whose carriers had distinct outcomes, unless the user accepts them."""
    found = {}
    for name, rows in rare_rows(schema, x).items():
        if name in schema.distinct_outcomes and name not in schema.trusted:
            levels = schema.distinct_outcomes[name]
            found[name] = np.isin(x[:, schema.columns.get_loc(name)], levels) if levels else rows
    return {name: rows for name, rows in found.items() if rows.any()}
