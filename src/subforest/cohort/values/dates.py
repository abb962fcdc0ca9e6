"""Dates from text or a spreadsheet's serial numbers. Day and month are told apart, never guessed."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.values.cells import Unusable, distinct, is_date, is_text
from subforest.cohort.values.numbers import clean
from subforest.cohort.values.spelling import MISSING_WORDS
from subforest.core.phrases import listing, option, quoted

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|\d\d?[-/. ]*{_MONTH}[-/., ]*(?:\d{{4}}|\d\d)|{_MONTH}[-/. ]*\d\d?[-/., ]+\d{{4}})"
    r"(?:(?:[t:]|,? )(?P<clock>\d\d?:\d\d.*))?"
)
_CERTAIN = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y")
_OPEN = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}

# Spreadsheets count from 1899. Counts from 1960 (SAS, Stata) or 1970 (R) stay under the first of these.
_SERIALS, _SERIAL_ZERO = (25_569, 80_000), np.datetime64("1899-12-30", "us")


def is_date_text(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def plain_dates(column: pa.ChunkedArray) -> np.ndarray | None:
    """The fast way, for a column that is stored as dates or is all ISO. None for any other."""
    if getattr(column.type, "tz", None):
        column = pc.local_timestamp(column)
    if not (is_date(column) or is_text(column)):
        return None
    try:
        column.slice(0, 16).cast(pa.timestamp("us"), safe=False)  # a cast that fails is slow
        return column.cast(pa.timestamp("us"), safe=False).to_numpy()
    except pa.ArrowInvalid:
        return None


def spelled_dates(
    name: str, column: pa.ChunkedArray, order: str | None, missing: frozenset[str], of_birth: bool = False
) -> np.ndarray:
    """Read each distinct cell. The result is datetime64, with NaT where it is missing.

    Serial numbers `of_birth` may lie before 1970, if the caller has seen that they are a spreadsheet's.
    """
    cells, index = distinct(column)
    plain = [clean(cell) for cell in cells]
    missing |= {"0000-00-00", "00/00/0000", "00.00.0000"}  # how databases write no date
    absent = [cell in MISSING_WORDS or cell in missing or cell.split()[0] in missing for cell in plain]
    dates = _parse(plain, order or "dmy", 366 if of_birth else _SERIALS[0])

    def refuse(which: np.ndarray, problem: str, remedy: str) -> None:
        which = which & ~np.array(absent, bool)
        if which.any():
            examples = listing((quoted(cells[i]) for i in np.flatnonzero(which)), 3)
            raise Unusable(problem, which[index], remedy, examples)

    strays = [f"{name}={cells[i].strip()}" for i in np.flatnonzero(np.isnat(dates)) if not absent[i]]
    if_none = f", or if they stand for no date say {option('missing', strays)}" if len(strays) <= 5 else ""
    refuse(np.isnat(dates), "has cells that are not dates", f"write them as YYYY-MM-DD{if_none}")
    if order is None:
        other = _parse(plain, "mdy", _SERIALS[0])
        problem = "has dates that could have the day or the month first"
        remedy = f"say {option('date_order', 'dmy')} or {option('date_order', 'mdy')}"
        refuse(~np.isnat(other) & (other != dates), problem, remedy)
    return np.where(absent, np.datetime64("NaT", "us"), dates)[index]


def are_serials(column: pa.ChunkedArray) -> bool:
    """Whether a column's first cells are mostly a spreadsheet's serial numbers."""
    serials = pd.to_numeric(pd.Series(distinct(column.slice(0, 200))[0], dtype=object), errors="coerce")
    return bool(serials.between(*_SERIALS).mean() > 0.5)


def in_their_century(births: np.ndarray, text: pd.Series, later: np.ndarray) -> np.ndarray:
    """Dates of birth whose year has two digits, a century earlier if they would come after a `later` date."""
    rows = np.flatnonzero(births > later)
    short = (
        text.iloc[rows].str.contains(r"^\s*\d\d?[-/. a-zA-Z]+(?:\d\d?[-/. ]+)?\d\d(?![\d])").to_numpy(bool)
    )
    births = births.copy()
    births[rows[short]] = (pd.DatetimeIndex(births[rows[short]]) - pd.DateOffset(years=100)).to_numpy()
    return births


def date_order(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The order that these columns show between them: a first or second number over 12, or full stops."""
    cells = [cell for column in columns if not is_date(column) for cell in distinct(column)[0]]
    found = [m for cell in cells if (m := re.match(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2", cell))]
    day_first, month_first = (sum(int(m[group]) > 12 for m in found) for group in (1, 3))
    if day_first or month_first:
        return "dmy" if day_first >= month_first else "mdy"
    return "dmy" if all(m[2] == "." for m in found) else None


def _parse(cells: list[str], order: str, first_serial: int) -> np.ndarray:
    dates = np.full(len(cells), np.datetime64("NaT", "us"))
    text = pd.Series(cells, dtype=object)
    iso = np.array([bool(re.match(r"\d{4}-\d\d-\d\d|(19|20)\d{6}$", cell)) for cell in cells], bool)
    dates[iso] = _datetimes(text[iso].str.upper(), "ISO8601")
    rest = np.flatnonzero(np.isnat(dates))
    if not len(rest):
        return dates
    parts = text[rest].str.extract(rf"^{_DATE.pattern}$").fillna("")
    days, index = np.unique(parts["day"].to_numpy(str), return_inverse=True)
    words = pd.Series([" ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", day)) for day in days], dtype=object)
    midnights = np.full(len(days), np.datetime64("NaT", "us"))
    for pattern in (*_CERTAIN, *_OPEN[order]):
        midnights = np.where(np.isnat(midnights), _datetimes(words, pattern), midnights)
    clocks = _datetimes("1970-01-01 " + parts["clock"].str.upper(), "mixed") - np.datetime64(0, "us")
    serials = pd.to_numeric(text[rest], errors="coerce").to_numpy(float)
    is_serial = (serials >= first_serial) & (serials <= _SERIALS[1])
    seconds = np.round(np.where(is_serial, serials, 0) * 86_400).astype("timedelta64[s]")
    dates[rest] = np.where(is_serial, _SERIAL_ZERO + seconds, midnights[index] + clocks)
    return dates


def _datetimes(text: pd.Series, pattern: str) -> np.ndarray:
    """The local date and time, as written: moving them to UTC could change the day."""
    text = text.astype(object).replace(
        r"(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?[+-]\d\d(?::?\d\d)?$", r"\1", regex=True
    )
    return (
        pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
        .dt.tz_localize(None)
        .to_numpy("M8[us]")
    )
