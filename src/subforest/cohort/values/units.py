"""Units, as cells and labels write them: '36 g/L', 'Albumin (g/L)'."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from subforest.core.disclosure import significant
from subforest.core.outcome import DAYS

_NUMBER = r"(?:[<>]=?|[≤≥])? ?[+-]?[.,]?\d(?:[\d.,']*\d)?"
_AFTER = re.compile(rf"(?P<number>{_NUMBER}) ?(?P<unit>(?!e[+-]?\d)(?:[^\W\d_]|[%°$€£/]|× ?10)[^-]{{0,19}})")
_BAND = re.compile(r"\d ?(-|–|to) ?\d|\d ?\+|\d (or|and) |^\d{4} ?[qh]\d$")
_BEFORE = re.compile(rf"(?P<unit>[$€£¥]) ?(?P<number>{_NUMBER})")
_POWERS = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "u": -6, "μ": -6, "mc": -6, "n": -9, "p": -12}
# Each unit's dimension and size, so that two spellings of one unit, such as ng/mL and µg/L, agree.
_UNITS = (
    {prefix + base: (base, 10.0**k) for base in ("g", "mol", "l", "m") for prefix, k in _POWERS.items()}
    | {word: ("time", days) for name, days in DAYS.items() for word in (name, name[:-1])}
    | {"s": ("time", 1 / 86400), "min": ("time", 1 / 1440), "lb": ("g", 453.6), "lbs": ("g", 453.6)}
    | {"inches": ("m", 0.0254), "mmhg": ("Pa", 133.3), "kpa": ("Pa", 1000.0), "%": ("per/cent", 0.01)}
)


def split_unit(cell: str) -> tuple[str, str]:
    """The number and the unit of a cell; or the cell, and no unit."""
    found = _AFTER.fullmatch(cell) or _BEFORE.fullmatch(cell)
    return (found["number"], found["unit"]) if found else (cell, "")


def unit_key(unit: str) -> str:
    """The same for 'g/L' and 'g / l', and for 'day' and 'days'."""
    key = unit.casefold().replace(" ", "").rstrip(".")
    return key.removesuffix("s") if len(key) > 2 else key


def are_measurements(cells: Collection[str]) -> bool:
    """Whether these distinct cells are numbers with a unit, unlike stages such as '2a' or bands."""
    parts = [split_unit(cell) for cell in cells]
    units = Counter(unit_key(unit) for _, unit in parts)
    bare = units.pop("", 0)
    if (
        not 0 < len(units) <= 5
        or bare > len(parts) / 2
        or sum(map(bool, map(_BAND.search, cells))) > len(cells) / 10
    ):
        return False
    unit, count = units.most_common(1)[0]
    if unit in ("th", "er") or (len(unit) == 1 and unit.isalpha()):  # 4th, 2a
        return count >= 10
    throughout = count == len(parts) and all(number[0] not in "<>≤≥" for number, _ in parts)
    return count >= (2 if throughout else 5)


def units_differ(first: str, second: str) -> bool:
    """Whether two texts state different units. 'Weight (kg)' and 'Weight last year' do not."""
    if not ((one := unit_in(first)) and (other := unit_in(second))):
        return False
    return one[1] != other[1] if one[0] == other[0] else "/" in one[0] and "/" in other[0]


def unit_in(text: str) -> tuple[str, float] | None:
    """The dimension and size of the first ratio of units in the text, or else of its last word."""
    parts = re.findall(r"[^\W\d_]+|%|\d+", re.sub(r"100 ?ml", "dl", text.casefold().replace(" per ", "/")))
    for above, below in pairwise(map(_UNITS.get, parts)):
        if above and below:
            return f"{above[0]}/{below[0]}", significant(above[1] / below[1], 6)
    counts = len(parts) > 1 and parts[-2].isdigit()  # as in 'at 6 months'
    return _UNITS.get(parts[-1]) if parts and not counts else None


def unit_identity(unit: str) -> object:
    """The same for two spellings of one unit, such as 'ng/mL' and 'µg/L', but not for 'U/L' and 'µkat/L'."""
    known = unit_in(unit)
    return known if known and ("/" in known[0] or "/" not in unit) else unit_key(unit)
