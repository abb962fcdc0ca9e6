"""Subgroups of a cohort from text such as 'age>=70', 'sex=female & egfr<15', or 'sex' for each value."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.core.disclosure import MIN_CATEGORY, WITH_OTHERS, few_set_apart, merge_rare
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import listing

MAX_LEVELS = 30
_OPERATORS = {
    **{">=": operator.ge, "<=": operator.le, "≥": operator.ge, "≤": operator.le},
    **{"!=": operator.ne, "==": operator.eq, "=": operator.eq, ">": operator.gt, "<": operator.lt},
}
_ANY_OPERATOR = re.compile(f"(?=({'|'.join(_OPERATORS)}))")


def subgroup_masks(
    table: Table, texts: Sequence[str], beside: Sequence[np.ndarray] = ()
) -> dict[str, np.ndarray]:
    """Each subgroup's mask by its name. A patient whose value is missing meets no condition.

    No few patients may be singled out by these subgroups, the groups `beside` them in the same report, and
    the rows of the baseline table. A subgroup that would do so gains or loses those few, or else is left out.
    """
    if (patient := table.patients()) is None or not texts:
        return _safe_masks(table, texts, beside)
    # Sizes count people, so of a patient's rows that are in the same groups one stands for all.
    groups = [table.labels(x).codes if x in table else _meets_all(table, x) for x in texts]
    _, first, same = np.unique([patient, *groups, *beside], return_index=True, return_inverse=True, axis=1)
    stands = np.isin(np.arange(len(table)), first)
    masks = _safe_masks(table.subset(stands), texts, [mask[stands] for mask in beside])
    return {name: mask[(np.cumsum(stands) - 1)[first[same]]] for name, mask in masks.items()}


def _safe_masks(table: Table, texts: Sequence[str], beside: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    wanted, columns = dict[str, np.ndarray](), list[str]()
    for text in texts:
        if text in table:
            wanted |= _by_level(table, text)
            columns.append(text)
        else:
            wanted[text.strip()] = _meets_all(table, text)
            columns += [column for column, _, _ in _conditions(table, text) if _is_tabulated(table, column)]
    shown = list(beside)
    for column in sorted(set(columns)):
        labels = merge_rare(table.labels(column))
        levels = [labels.codes == code for code in range(len(labels.categories))]
        shown += levels if levels and not few_set_apart([*shown, *levels]).any() else []
    return safe_together(wanted, shown)


def safe_together(wanted: dict[str, np.ndarray], shown: list[np.ndarray]) -> dict[str, np.ndarray]:
    """The subgroups, changed or left out until they set no few apart, even beside the groups `shown`."""
    if not wanted or not few_set_apart([*shown, *wanted.values()]).any():
        return wanted
    safe: dict[str, dict[str, np.ndarray]] = {}
    # The order given does not matter. Those that agree with what is shown come first, and then the largest.
    order = [(few_set_apart([*shown, mask]).any(), -mask.sum(), name) for name, mask in wanted.items()]
    for *_, name in sorted(order):
        kept = [mask for each in safe.values() for mask in each.values()]
        safe[name] = _made_safe(name, wanted[name], kept, shown)
    return {new_name: mask for name in wanted for new_name, mask in safe[name].items()}


def _made_safe(
    name: str, mask: np.ndarray, kept: list[np.ndarray], shown: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """The subgroup as it is, or changed by a few patients, or none if that leaves nothing new to show."""
    few = few_set_apart([*shown, *kept, mask])
    if not few.any():
        return {name: mask}
    changed, why = mask ^ few, f"it would set under {MIN_CATEGORY} patients apart from the rest"
    is_new = not any(np.all(changed == other) for other in (True, False, *kept))
    if not is_new or few_set_apart([*shown, *kept, changed]).any():
        note("rare-subgroup", f"'{name}' forms no subgroup: {why}.")
        return {}
    new_name = f"{name} (give or take a few)" if mask[few].any() else WITH_OTHERS.format(name)
    note("rare-subgroup", f"The subgroup '{name}' became '{new_name}': {why}.")
    return {new_name: changed}


def _by_level(table: Table, column: str) -> dict[str, np.ndarray]:
    labels = table.labels(column).remove_unused_categories()
    if len(labels.categories) > MAX_LEVELS:
        raise InputError(
            f"The column '{column}' has {len(labels.categories):,} values, too many to make a subgroup "
            f"of each (at most {MAX_LEVELS}); give a condition, such as '{column}>=70'."
        )
    labels = merge_rare(labels)
    return {f"{column}={level}": labels.codes == code for code, level in enumerate(labels.categories)}


def _is_tabulated(table: Table, column: str) -> bool:
    """Whether the baseline table counts the patients with each of its values."""
    values = table.typed(column)
    return pd.Series(values).nunique() <= (MAX_LEVELS if isinstance(values, pd.Categorical) else 2)


def _meets_all(table: Table, text: str) -> np.ndarray:
    return np.all([_meets(table, *each) for each in _conditions(table, text)], axis=0)


def _conditions(table: Table, text: str) -> list[tuple[str, str, str]]:
    parts = text.split("&")
    parts = parts if all(_ANY_OPERATOR.search(part) for part in parts) else [text]
    return [_parse(table, part) for part in parts]


def _parse(table: Table, condition: str) -> tuple[str, str, str]:
    """The column, the sign and the value. A column's name may hold a sign itself."""
    splits = [
        (condition[: found.start()].strip(), found[1], condition[found.end(1) :].strip())
        for found in _ANY_OPERATOR.finditer(condition)
    ]
    if not splits:
        table.find(condition)  # raises the error that names the columns that there are
    return next((split for split in splits if split[0] in table), splits[0])


def _meets(table: Table, column: str, sign: str, value: str) -> np.ndarray:
    compare, number = _OPERATORS[sign], np.nan
    with suppress(ValueError):
        number = float(value)
    if compare in (operator.eq, operator.ne):
        labels = table.labels(column)
        wanted = np.flatnonzero([label.casefold() == value.casefold() for label in labels.categories])
        if len(wanted):
            return (labels.codes >= 0) & compare(np.isin(labels.codes, wanted), True)
        if not np.isfinite(number):
            raise InputError(
                f"The column '{column}' has no value '{value}'; it has {listing(labels.categories)}."
            )
    if not np.isfinite(number):
        raise InputError(f"The subgroup '{column}{sign}{value}' needs a number after {sign}.")
    numbers = table.numbers(column)
    return ~np.isnan(numbers) & compare(numbers, number)
