"""The unit that a file states for a column: in its cells, in a column such as `acr_unit`, or in its label."""

import re
from itertools import pairwise
from typing import Any

from subforest.cohort.column_names import unit_columns
from subforest.cohort.table import Table
from subforest.cohort.values.spelling import MISSING_WORDS
from subforest.cohort.values.units import unit_key
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing, option, quoted

_POWERS = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "u": -6, "μ": -6, "mc": -6, "n": -9, "p": -12}
# Each unit's dimension and size, so that two spellings of one unit, such as ng/mL and µg/L, agree.
_UNITS = (
    {prefix + base: (base, 10.0**k) for base in ("g", "mol", "l", "m") for prefix, k in _POWERS.items()}
    | {word: ("time", days) for name, days in DAYS.items() for word in (name, name[:-1])}
    | {"s": ("time", 1 / 86400), "min": ("time", 1 / 1440), "lb": ("g", 453.6), "lbs": ("g", 453.6)}
    | {"inches": ("m", 0.0254), "mmhg": ("Pa", 133.3), "kpa": ("Pa", 1000.0), "%": ("per/cent", 0.01)}
)


def unit_marks(table: Table, name: str, companions: list[str]) -> list[str]:
    """The texts that may state the unit of a column that has been read, the most direct first.

    A column of units is looked for among the `companions`. One that gives several units is refused.
    """
    column, units = table.find(name), list[str]()
    for other in unit_columns(column, companions):
        labels = table.labels(other).remove_unused_categories().categories
        units = [label for label in labels if label.casefold() not in MISSING_WORDS]
        if len({_unit_in(unit) or unit_key(unit) for unit in units}) > 1:
            found = f"is in several units ({listing(map(quoted, units))}), by {quoted(other)}"
            raise table.error(column, found, "convert it to one")
    return [mark for mark in (table.units.get(column), *units, table.variable_labels.get(column)) if mark]


def refuse_other_unit(reading: dict[str, Any], table: Table, name: str, companions: list[str]) -> None:
    """Raise if this file and the training cohort's, whose `reading` is given, state different units."""
    then = [reading.get(key, {}).get(name, "") for key in ("units", "variable_labels")]
    now = unit_marks(table, name, companions)
    ours, theirs = (next(filter(_unit_in, filter(None, marks)), "") for marks in (then, now))
    if theirs and _differ(ours, theirs):
        remedy = f"convert it, or if the mark is wrong, say {option('extrapolate', name)}"
        raise table.error(name, f"is marked {quoted(theirs)}, but the model has {quoted(ours)}", remedy)


def _differ(first: str, second: str) -> bool:
    """Single words of two dimensions prove nothing, as 'Weight (kg)' and 'Weight last year' show."""
    if not ((one := _unit_in(first)) and (other := _unit_in(second))):
        return False
    return one[1] != other[1] if one[0] == other[0] else "/" in one[0] and "/" in other[0]


def _unit_in(text: str) -> tuple[str, float] | None:
    """The dimension and size of the first ratio of units in the text, or else of its last word."""
    parts = re.findall(r"[^\W\d_]+|%|\d+", re.sub(r"100 ?ml", "dl", text.casefold().replace(" per ", "/")))
    for above, below in pairwise(map(_UNITS.get, parts)):
        if above and below:
            return f"{above[0]}/{below[0]}", float(f"{above[1] / below[1]:.6g}")
    counts = len(parts) > 1 and parts[-2].isdigit()  # as in 'at 6 months'
    return _UNITS.get(parts[-1]) if parts and not counts else None
