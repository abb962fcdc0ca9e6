"""Numbers from text, with either decimal mark and with thousands grouped. What is ambiguous is refused."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.values.cells import Unusable, distinct
from subforest.cohort.values.spelling import MISSING_WORDS, TRUTH
from subforest.cohort.values.units import are_measurements, split_unit, unit_key
from subforest.core.phrases import listing, option, quoted

_NUMBER = r"[+-]?(?={mark}?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:{mark}\d*)?(?:e[+-]?\d+)?"
_POINT = re.compile(_NUMBER.format(mark=r"\.", group=",") + "|[+-]?inf(?:inity)?", re.ASCII)
_COMMA = re.compile(_NUMBER.format(mark=",", group=".") + "|[+-]?inf(?:inity)?", re.ASCII)
_FROM_POINT = str.maketrans("", "", ", '")
_FROM_COMMA = str.maketrans(",", ".", ". '")
_EIGHT_DECIMALS = re.compile(r"(?:-?\d+\.\d+(?:\n|$)){8}")
_LIMIT = re.compile(r"([<>]=?|[≤≥]) ?(.+)")
_ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")  # perhaps negative, perhaps uncertain
_COMMON_MISSING = pa.array(["", "NA", "N/A", "n/a", ".", "NULL", "null", "#N/A"])


def plain_numbers(text: pa.ChunkedArray, decimal: str | None) -> np.ndarray | None:
    """The fast way, for columns in which every cell is a plain number or missing. None for any other."""
    if len(text) > 4096 and plain_numbers(text.slice(0, 256), decimal) is None:
        return None
    if decimal != "point":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        if decimal == "comma":
            text = pc.replace_substring(text, ",", ".")
    numbers = _cast(text)
    if numbers is None:
        text = pc.ascii_trim_whitespace(text)
        numbers = _cast(pc.if_else(pc.is_in(text, _COMMON_MISSING), None, text))
    return numbers


def begins_with_decimals(text: pa.ChunkedArray) -> bool:
    """A short cut for the commonest kind of column: its first eight cells are like 12.5."""
    return bool(_EIGHT_DECIMALS.fullmatch("\n".join(map(str, text.slice(0, 8).to_pylist()))))


def spelled_numbers(
    text: pa.ChunkedArray, decimal: str | None, missing: frozenset[str], detection_limits: bool
) -> tuple[np.ndarray, str]:
    """Read each distinct cell, and their unit. The column settles the decimal mark, or else the file."""
    cells, index = distinct(text)
    plain = [clean(cell) for cell in cells]
    absent = np.array([cell in MISSING_WORDS or cell in missing for cell in plain], bool)
    plain, unit = _without_unit(cells, plain, absent, index)
    absent |= np.array([cell in missing for cell in plain], bool)
    readings = np.array([_both_ways(cell, detection_limits) for cell in plain]).reshape(-1, 2)
    readings[absent] = np.nan
    valid = ~np.isnan(readings)
    only_point, only_comma = np.sum(valid & ~valid[:, ::-1], axis=0)
    if only_point != only_comma:
        decimal = "point" if only_point > only_comma else "comma"
    values = readings[:, int(decimal == "comma")]

    def examples(which: np.ndarray) -> str:
        return listing((quoted(cells[i]) for i in np.flatnonzero(which)), 3)

    stray = np.isnan(values) & ~absent
    if stray.any():
        remedy = f"correct them, or use {option('missing')}, {option('categorical')} or {option('exclude')}"
        if valid[stray].any():
            remedy = "write the whole column with one decimal mark"
        elif any(_ACCOUNTING.fullmatch(plain[i]) for i in np.flatnonzero(stray)):
            remedy = "write negative numbers with a leading minus"
        elif any(_LIMIT.fullmatch(plain[i]) for i in np.flatnonzero(stray)):
            remedy = f"{option('detection_limits', True)} reads them as just past the limit"
        raise Unusable("has text where numbers belong", stray[index], remedy, examples(stray))
    open_ = valid.all(axis=1) & (readings[:, 0] != readings[:, 1])
    if decimal is None and open_.any():
        problem = "has numbers whose mark could be decimal or could group thousands"
        remedy = f"say {option('decimal', 'point')} or {option('decimal', 'comma')}"
        raise Unusable(problem, open_[index], remedy, examples(open_))
    return values[index], unit


def _without_unit(
    cells: list[str], plain: list[str], absent: np.ndarray, index: np.ndarray
) -> tuple[list[str], str]:
    """The cleaned cells without the unit that most have, and that unit. A number in any other is refused."""
    parts = [split_unit(cell) for cell in plain]
    with_unit = np.array([bool(unit) for _, unit in parts], bool) & ~absent
    if 2 * with_unit.sum() <= np.sum(~absent):
        return plain, ""
    keys = np.array([unit_key(unit) for _, unit in parts])
    usual = Counter(keys[with_unit].tolist()).most_common(1)[0][0]
    first = int(np.argmax(with_unit & (keys == usual)))
    is_bare = np.array(
        [bool(_POINT.fullmatch(cell) or _COMMA.fullmatch(cell)) and cell != "0" for cell in plain]
    )
    other = (with_unit | (is_bare & ~absent)) & (keys != usual)
    if other.any():
        examples = f"{quoted(cells[first])} but {quoted(cells[int(np.argmax(other))])}"
        remedy = f"convert them to one unit, or use {option('categorical')} or {option('exclude')}"
        raise Unusable("changes its unit", other[index], remedy, examples)
    return [number for number, _ in parts], split_unit(cells[first].strip())[1] or parts[first][1]


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that a sample of a file's cells shows, or None where some could go either way."""
    votes, open_ = 0, separator == ";"
    for cell in cells:
        if "." in cell or "," in cell:
            point, comma = _both_ways(clean(cell), True)
            votes += math.isnan(comma) - math.isnan(point)
            open_ |= "," in cell and not math.isnan(point + comma)
            if abs(votes) > 200:
                break
    if votes:
        return "point" if votes > 0 else "comma"
    return None if open_ else "point"


def are_numbers(cells: dict[str, int]) -> bool:
    """Whether a column with these counts of cleaned cells is meant as numbers, stray text or not.

    Bands ('<5', '5-10') are categories; measurements with a unit are not.
    """
    plain = {cell for cell in cells if cell in TRUTH or _POINT.fullmatch(cell) or _COMMA.fullmatch(cell)}
    if len(plain) < len(cells) and are_measurements(cells):
        return True
    numeric = plain | {cell for cell in cells if _LIMIT.fullmatch(cell) or _ACCOUNTING.fullmatch(cell)}
    by_rows = 2 * sum(cells[cell] for cell in numeric) >= sum(cells.values())
    return bool(plain) and (by_rows or 2 * len(numeric) > len(cells))


def among(cells: Iterable[str]) -> list[float]:
    """The values of those cells that are plain numbers."""
    return [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"[+-]?\d+([.,]\d+)?", cell)]


def clean(cell: str) -> str:
    """A cell ready to be read as a number or a date: trimmed, in lower case, with plain digits and signs.

    Unlike `spelling.tidy`, it leaves the spaces within and a closing ".0", since they show the number's form.
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("\u2019", "'")
    return cell.strip().strip("\x00").lower()


def _cast(text: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _both_ways(cell: str, detection_limits: bool) -> tuple[float, float]:
    """The cell's value with a decimal point and with a decimal comma; NaN where it is no such number."""
    cell = TRUTH.get(cell, cell)
    limit = _LIMIT.fullmatch(cell) if detection_limits else None
    if limit:
        step = {"<": -1e-6, ">": 1e-6}.get(limit[1], 0.0)
        point, comma = _both_ways(limit[2], False)
        return point + step * (abs(point) or 1), comma + step * (abs(comma) or 1)
    return (
        float(cell.translate(_FROM_POINT)) if _POINT.fullmatch(cell) else math.nan,
        float(cell.translate(_FROM_COMMA)) if _COMMA.fullmatch(cell) else math.nan,
    )
