"""Values that too few training patients had for a model to learn their effect, such as a rare mutation.

The model would give such a patient the risk of everybody else. Its schema therefore lists the values that it
did learn. It does not list the rare ones, which may be one patient's own.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS

if TYPE_CHECKING:
    from subforest.models.covariates.schema import Schema


def with_rare_values(schema: "Schema", x: np.ndarray, fewest: int) -> "Schema":
    """The schema of a model that learns nothing from a value of under `fewest` of the patients in x.

    That concerns unordered levels, and numbers that are the same in all but a few patients. Any other number
    is learnt from its neighbours.
    """
    typical, levels, learnt = schema.typical_row(), schema.levels(), {}
    many = max(fewest, MIN_PATIENTS)
    candidates = np.flatnonzero((typical == typical) & (_others(x[:100], typical) < many))
    nearly_constant = candidates[_others(x[:, candidates], typical[candidates]) < many]
    for column in np.union1d(nearly_constant, np.flatnonzero(levels)):
        name, own = schema.names[column], x[:, column]
        values, counts = np.unique(own[own == own], return_counts=True)
        complete = counts.min(initial=fewest) >= fewest and (len(values) > 1 or name in schema.categories)
        if counts.max(initial=0) >= many and not complete:
            learnt[name] = values[counts >= fewest].tolist()
    return replace(schema, learnt=learnt)


def rare_rows(schema: "Schema", x: np.ndarray) -> dict[str, np.ndarray]:
    """For each column in which x has such a value, the mask of those rows. Trusted columns count too."""
    found = {}
    for name, values in schema.learnt.items():
        own = x[:, schema.columns.get_loc(name)]
        if (rows := (own == own) & ~np.isin(own, values)).any():
            found[name] = rows
    return found


def has_rare_value(schema: "Schema", x: np.ndarray) -> np.ndarray:
    """Marks the rows that have such a value, in a column in which the user has not accepted it."""
    masks = [rows for name, rows in rare_rows(schema, x).items() if name not in schema.trusted]
    return np.any([np.zeros(len(x), bool), *masks], axis=0)


def _others(x: np.ndarray, typical: np.ndarray) -> np.ndarray:
    return np.count_nonzero((x != typical) & (x == x), axis=0)
