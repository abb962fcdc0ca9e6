"""The files of statistical packages: SPSS, Stata, SAS and R."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.cohort.values.cells import check_size
from subforest.cohort.values.spelling import tidy
from subforest.core.errors import InputError

DAY = 86_400.0

# These packages store a date as a count, and only its display format tells it from any other number. Each
# entry is a pattern of formats, the day from which they count (None for a duration), and the seconds in one.
_SAS = [
    (
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601D[NTXZ]|NLDATM\w*|\w{3}DFDT",
        "1960",
        1,
    ),
    (
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WORD|WEEK)DAT[EX]|MONYY|YYMON|NLDATE\w*"
        r"|\w{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(B|E|IS)8601DA|JULIAN|JULDAY|PDJUL[GI]|DAY|DOWNAME|WEEKDAY"
        r"|(YY)?WEEK[UVW]|MONNAME|MONTH|QTRR?|YEAR|NENGO|MINGUO|H(EB)?DATE",
        "1960",
        DAY,
    ),
    (r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(TM|TZ|LZ)|NLTIM\w*", None, 1),
]
_SPSS = [(r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", "1582-10-14", 1), (r"[DM]?TIME", None, 1)]
_YEAR = 365.25 * DAY
_STATA = [
    (r"%-?t[cC].*", "1960", 0.001),
    (r"%-?(t?d|tb).*", "1960", DAY),
    *(
        (f"%-?t{letter}.*", "1960", _YEAR / parts)
        for letter, parts in zip("wmqh", (52, 12, 4, 2), strict=True)
    ),
]
# extension -> pyreadstat's name for the format, and its date formats
READSTAT: dict[str, tuple[str, list[Any]]] = {
    ".sav": ("sav", _SPSS),
    ".zsav": ("sav", _SPSS),
    ".por": ("por", _SPSS),
    ".dta": ("dta", _STATA),
    ".sas7bdat": ("sas7bdat", _SAS),
    ".xpt": ("xport", _SAS),
}


def read_readstat(path: Path, encoding: str | None) -> Table:
    import pyreadstat

    kind, date_formats = READSTAT[path.suffix.lower()]
    read = getattr(pyreadstat, f"read_{kind}")
    options: dict[str, Any] = {"output_format": "dict"} | (
        {"encoding": encoding} if encoding and kind != "por" else {}
    )
    _, meta = read(path, metadataonly=True, **options)
    check_size(path.name, meta.number_rows or 0, meta.number_columns)
    options |= {"user_missing": True} if kind in ("sav", "dta", "sas7bdat") else {}
    columns, meta = read(path, disable_datetime_conversion=True, **options)
    declared = {}  # SPSS's codes for missing, and the .a to .z of Stata and SAS
    for name in (*meta.missing_ranges, *meta.missing_user_values):
        values = pd.Series(columns[name])
        declared[name] = values.isin(meta.missing_user_values.get(name, ())).to_numpy()
        for span in meta.missing_ranges.get(name, ()):
            declared[name] = declared[name] | values.between(span["lo"], span["hi"]).to_numpy()
        columns[name] = values.astype(object).mask(declared[name], None).tolist()
    for name, stored in meta.readstat_variable_types.items():
        shown = (meta.original_variable_types[name] or "").rstrip("0123456789.")
        shown = shown if kind == "dta" else shown.upper()
        counting = next((rest for pattern, *rest in date_formats if re.fullmatch(pattern, shown)), None)
        if counting and stored != "string":
            columns[name] = _datetimes(np.array(columns[name], float), *counting)
        elif stored == "float":
            columns[name] = np.array(columns[name], np.float32)
    books = {tidy(name): _code_book(labels) for name, labels in meta.variable_value_labels.items()}
    described = {"value_labels": books, "variable_labels": _told_apart(meta.column_names_to_labels)}
    return Table.of(path.name, list(columns), list(columns.values()), declared_missing=declared, **described)


def _datetimes(counts: Any, origin: str | None, seconds: float) -> np.ndarray:
    """Dates, or durations if there is no origin. An infinite date is how R says 'never'."""
    micro = np.rint(_floats(counts) * (seconds * 1e6))
    spans = np.where(np.abs(micro) < 2.0**62, micro, np.nan).astype("timedelta64[us]")
    return np.datetime64(origin, "us") + spans if origin else spans


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(_bare(values), float), np.nan)


def _code_book(labels: dict[Any, Any]) -> dict[str, str]:
    return {tidy(str(code)): tidy(str(label)) for code, label in labels.items()}


def _told_apart(labels: dict[str, str | None]) -> dict[str, str]:
    """A variable label that several columns share is followed by the column's name."""
    given = {tidy(name): tidy(label) for name, label in labels.items() if label and tidy(label)}
    uses = Counter(given.values())
    return {name: label if uses[label] == 1 else f"{label} ({name})" for name, label in given.items()}


def read_rds(data: bytes, name: str) -> Table:
    from subforest.cohort.files import r_objects

    constructors: dict[Any, Any] = {
        "factor": _factor,
        "Date": lambda days, _: _datetimes(days, "1970", DAY),
        "POSIXct": lambda seconds, _: _datetimes(seconds, "1970", 1),
        "POSIXlt": _calendar_parts,
        "haven_labelled": _without_declared_missing,
        "integer64": lambda bits, _: np.ma.masked_equal(np.asarray(bits).view(np.int64), -(2**63)),
    }
    convert = r_objects.Converter(constructors, default_encoding="utf-8").convert
    frame = r_objects.parse(data)
    attributes = convert(frame.attributes) if frame.attributes else {}
    if "data.frame" not in attributes.get("class", ()):
        raise InputError(f"{name} holds an R object that is not a data frame.")
    # Column by column, since the whole would become a dictionary, which loses one of two equal names.
    titles, columns = [tidy(str(title)) for title in attributes["names"]], []
    books, labels, units = {}, dict[str, str | None](), {}
    for title, stored in zip(titles, frame.value, strict=True):
        columns.append(_bare(convert(stored)))
        about: Any = convert(stored.attributes) if stored.attributes else {}
        if len(label := about.get("label", [])) == 1 and isinstance(label[0], str):  # as haven and Hmisc do
            labels[title] = str(label[0])
        if "difftime" in about.get("class", ()):
            units[title] = str(about["units"][0])
        if "haven_labelled" in about.get("class", ()) and hasattr(codes := about.get("labels"), "coords"):
            names = codes.coords[codes.dims[0]].values
            books[title] = _code_book(dict(zip(codes.values.tolist(), names, strict=True)))
    return Table.of(
        name, titles, columns, value_labels=books, variable_labels=_told_apart(labels), units=units
    )


def _bare(values: Any) -> Any:
    """A vector without R's names. `scale` leaves a matrix of one column; a wider one gives a list per row."""
    if isinstance(values, dict):  # a named list, or a data frame within the data frame
        return [[0]] * len(next(iter(values.values())))
    values = values.values if hasattr(values, "coords") else values
    if getattr(values, "ndim", 1) == 1:
        return values
    return values.ravel() if values.size == len(values) else values.tolist()


def _factor(codes: Any, attributes: Any) -> pd.Categorical:
    levels = pd.Series([*np.asarray(attributes["levels"]).tolist(), None], dtype=object)
    order = pd.CategoricalDtype(levels.dropna(), "ordered" in attributes["class"])
    return pd.Categorical(levels.to_numpy()[np.nan_to_num(_floats(codes)).astype(int) - 1], dtype=order)


def _calendar_parts(parts: Any, _: Any) -> pd.Series:
    year, month, day, hour, minute, second = (
        _floats(parts[key]) for key in ("year", "mon", "mday", "hour", "min", "sec")
    )
    days = pd.to_datetime(
        pd.DataFrame({"year": year + 1900, "month": month + 1, "day": day}), errors="coerce"
    )
    return days + _datetimes(3600 * hour + 60 * minute + second, None, 1)


def _without_declared_missing(values: Any, attributes: Any) -> Any:
    """A vector of the haven package, which may carry SPSS's user-defined missing values."""
    values = _bare(values)
    absent = np.isin(values, _bare(attributes.get("na_values", [])))
    if "na_range" in attributes:
        low, high = _bare(attributes["na_range"])
        absent |= (_floats(values) >= low) & (_floats(values) <= high)
    return pd.Series(values.tolist(), dtype=object).mask(absent, None).to_numpy() if absent.any() else values
