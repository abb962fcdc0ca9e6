"""Values that are empty because they cannot exist, such as a non-smoker's cigarettes per day."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

from subforest.cohort.column_names import words
from subforest.cohort.missing_codes import means_unknown
from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS
from subforest.core.phrases import quoted
from subforest.models.covariates.description import Description

_FEW_VALUES = 6  # of a column with more, only a count of 0 can rule another out
_SLIPS = 0.01  # the share of those ruled out who may have a value all the same, if they are only a few
_CHANCE = 1e-6  # that so many would lack a value if they were like the rest
# A column with one of these words says where, when or whether something was measured. The value then exists.
_OF_MEASURING = re.compile(
    r"\b(centre|center|site|hospital|clinic|practice|ward|lab|laboratory|country|region|(sub)?study|trial"
    r"|(sub)?cohort|registry|source|batch|wave|phase|period|era|year|visit"
    r"|sampled|selected|measured|tested|recorded|available|known|done|missing|imputed|complete)\d*\b"
)


class Rule(NamedTuple):
    """The `column` does not apply to those who have this coded `value` in the column `gate`."""

    column: str
    gate: str
    value: float

    def applies(self, schema: Description, x: np.ndarray) -> np.ndarray:
        """Marks the rows of x that are not ruled out."""
        return x[:, schema.names.index(self.gate)] != self.value

    def level(self, schema: Description) -> str | float:
        levels = schema.categories.get(self.gate)
        return levels[int(self.value)] if levels else int(self.value)

    def said(self, schema: Description) -> str:
        return f"{quoted(self.column)} is empty where {quoted(self.gate)} is {self.level(schema)!r}"


def find_rules(schema: Description, x: np.ndarray, columns: Iterable[str], people: np.ndarray) -> list[Rule]:
    """The rules for these columns. A gate that is among them is preferred to one that is not.

    `people` marks one row for each patient, by which the evidence is counted.
    """
    columns, known = list(columns), ~np.isnan(x)
    incomplete = [name for name in columns if not known[:, schema.names.index(name)].all()]
    if not incomplete or not (groups := _groups(schema, x)):
        return []
    members = np.array([x[:, schema.names.index(gate)] == value for gate, value in groups])
    preferred, rules = np.array([gate in columns for gate, _ in groups]), []
    for name in incomplete:
        has, left = known[:, schema.names.index(name)], people.copy()
        # A column such as has_acr says whether acr was measured.
        allowed = np.array([f" {words(name)} " not in f" {words(gate)} " for gate, _ in groups])
        allowed &= np.count_nonzero(members & has, axis=1) < MIN_CATEGORY
        while len(places := np.flatnonzero(allowed)):
            sizes, slips = (np.count_nonzero(members[places] & rows, axis=1) for rows in (left, left & has))
            share = (np.sum(left & has) - slips) / np.maximum(left.sum() - sizes, 1)
            found = (sizes >= MIN_PATIENTS) & (slips <= _SLIPS * sizes)
            found &= scipy.special.bdtr(slips, sizes, np.minimum(share, 0.9)) < _CHANCE
            if not found.any():
                break
            best = places[np.argmax(found * (sizes + len(x) * preferred[places]))]
            rules.append(Rule(name, *groups[best]))
            left &= ~members[best]
    return rules


def not_applicable(rules: Iterable[Rule], schema: Description, x: np.ndarray) -> np.ndarray:
    """Marks the cells of x that the rules say cannot have a value."""
    cells = np.zeros(x.shape, bool)
    for rule in rules:
        cells[:, schema.names.index(rule.column)] |= ~rule.applies(schema, x)
    return cells


def _groups(schema: Description, x: np.ndarray) -> list[tuple[str, float]]:
    """The columns and values that could rule out another column."""
    groups = []
    for name, column in zip(schema.names, x.T, strict=True):
        if _OF_MEASURING.search(words(name)):
            continue
        values, levels = np.unique(column[column == column]), schema.categories.get(name)
        if levels is None and (np.any(values % 1) or len(values) < 2):
            continue
        if len(values) > _FEW_VALUES:
            values = values[:1] if levels is None and values[0] == 0 else values[:0]
        groups += [
            (name, value) for value in values.tolist() if not (levels and means_unknown(levels[int(value)]))
        ]
    return groups
