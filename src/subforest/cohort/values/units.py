"""Numbers that are written with their unit, such as '36 g/L'."""

import re
from collections import Counter
from collections.abc import Collection

_NUMBER = r"(?:[<>]=?|[≤≥])? ?[+-]?[.,]?\d(?:[\d.,']*\d)?"
_AFTER = re.compile(rf"(?P<number>{_NUMBER}) ?(?P<unit>(?!e[+-]?\d)(?:[^\W\d_]|[%°$€£/]|× ?10)[^-]{{0,19}})")
_BAND = re.compile(r"\d ?(-|–|to) ?\d|\d ?\+|\d (or|and) |^\d{4} ?[qh]\d$")
_BEFORE = re.compile(rf"(?P<unit>[$€£¥]) ?(?P<number>{_NUMBER})")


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
