"""Subgroups of a cohort from text such as 'age>=70', 'sex=female & egfr<15', or 'sex' for each value."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import listing

MAX_LEVELS = 30
_OPERATORS = {
    **{">=": operator.ge, "<=": operator.le, "≥": operator.ge, "≤": operator.le},
    **{"!=": operator.ne, "==": operator.eq, "=": operator.eq, ">": operator.gt, "<": operator.lt},
}
_ANY_OPERATOR = re.compile(f"(?=({'|'.join(_OPERATORS)}))")


def subgroup_masks(table: Table, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """By name. A patient whose value is missing meets no condition."""
    masks: dict[str, np.ndarray] = {}
    for text in texts:
        if text in table:
            labels = table.labels(text).remove_unused_categories()
            if len(labels.categories) > MAX_LEVELS:
                raise InputError(
                    f"The column '{text}' has {len(labels.categories):,} values, too many to make a subgroup "
                    f"of each (at most {MAX_LEVELS}); give a condition, such as '{text}>=70'."
                )
            masks |= _by_level(text, labels)
        else:
            parts = text.split("&")
            joined = all(_ANY_OPERATOR.search(part) for part in parts)
            mask = np.all([_meets(table, part) for part in (parts if joined else [text])], axis=0)
            if too_few(mask.sum()) or any(
                too_few(np.sum(mask != other)) for other in (True, *masks.values())
            ):
                why = f"it would set under {MIN_CATEGORY} patients apart from the rest"
                note("rare-subgroup", f"'{text.strip()}' forms no subgroup: {why}.")
            else:
                masks[text.strip()] = mask
    return masks


def _by_level(column: str, labels: pd.Categorical) -> dict[str, np.ndarray]:
    """A few patients in no subgroup could be had by subtraction from all, so they join the largest."""
    sizes = labels.value_counts().to_numpy()
    common = np.flatnonzero(~too_few(sizes))
    if len(common) < len(sizes):
        note(
            "rare-subgroup", f"Values of '{column}' that under {MIN_CATEGORY} patients have form no subgroup."
        )
    rest, masks = ~np.isin(labels.codes, common), dict[str, np.ndarray]()
    for level in common:
        name, mask = f"{column}={labels.categories[level]}", labels.codes == level
        joins = too_few(rest.sum()) and level == sizes.argmax()
        masks |= {f"{name} (and a few others)": mask | rest} if joins else {name: mask}
    return masks


def _meets(table: Table, condition: str) -> np.ndarray:
    splits = [
        (condition[: found.start()].strip(), found[1], condition[found.end(1) :].strip())
        for found in _ANY_OPERATOR.finditer(condition)
    ]
    if not splits:
        table.find(condition)  # names the columns that there are
    column, sign, value = next((split for split in splits if split[0] in table), splits[0])
    compare = _OPERATORS[sign]
    if compare in (operator.eq, operator.ne):
        labels = table.labels(column)
        wanted = np.flatnonzero([label.casefold() == value.casefold() for label in labels.categories])
        if len(wanted):
            return (labels.codes >= 0) & compare(np.isin(labels.codes, wanted), True)
        if not np.isfinite(_number(value)):
            raise InputError(
                f"The column '{column}' has no value '{value}'; it has {listing(labels.categories)}."
            )
    if not np.isfinite(_number(value)):
        raise InputError(f"The subgroup '{condition.strip()}' needs a number after {sign}.")
    numbers = table.numbers(column)
    return ~np.isnan(numbers) & compare(numbers, _number(value))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
