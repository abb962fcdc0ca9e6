"""Numbers and dates that were typed where there was none, such as a BMI of 999 or an end in 2099."""

import re

import numpy as np

from subforest.cohort.column_names import words
from subforest.cohort.incomplete_rows import FEW

_NINES = [9, 98, 99, 99.9, 99.99, *(10**k - less for k in range(3, 10) for less in (1, 2, 3)), 999.9, 9999.9]
_CODES = np.array([*_NINES, 77, 88, 777, 888, 7777, 8888, 88888, -1, -2, -3, -7, -8])
_CODES = np.union1d(_CODES, -np.abs(_CODES))
_NEVER_ZERO = re.compile(
    r"\b(bmi|weight|height|[sd]bp|bp|(sys|dia)(bp|tolic)|chol\w*|hdl|ldl|creat\w*|glucose|hba1c|albumin"
    r"|h(ae|e)moglobin|hb|sodium|potassium)\b(?!.*(change|loss|gain|diff|score))"
)
_UNKNOWN = re.compile(
    r"unkn|missing|refus|declin|(not|n[o']t|no) ?(know|rec|done|meas|avail|app|stat|spec|ans|ass|rep|test"
    r"|coll|data|info|resp)|^(n/?[adk]|dk|blank)$|unbekannt|inconnu|onbekend|desconocido"
)


def means_unknown(label: str) -> bool:
    """Of a value label in a column of measurements."""
    return bool(_UNKNOWN.search(label.casefold().replace("\u2019", "'")))


def suspect_codes(name: str, values: np.ndarray, labelled: list[float]) -> list[float]:
    """The usual codes for missing, and the `labelled` values, that stand apart from the measurements."""
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    found = [0.0] if least == 0 and _zero_stands_apart(name, values) else []
    sample = values[:: len(values) // 5000 + 1]
    if not (labelled or least in _CODES or most in _CODES or (most > 999 and np.sum(sample == 999) >= 10)):
        return found
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(distinct, [*_CODES, *labelled])
    if len(measured := distinct[~is_code]) < 2 or counts.sum() < 20:
        return found
    low, high = measured[0], measured[-1]
    for at in np.flatnonzero(is_code):
        code, count = distinct[at], counts[at]
        spans = max(low - code, code - high) / (high - low)  # by which it lies outside the measurements
        # One patient may well have 9 nodes, or a count of 99.
        far = spans > 1 if count >= FEW or code in labelled else spans > 5 and abs(code) >= 99
        negative = code < 0 <= low and len(measured) > 10 and (low - code > 1 or np.any(measured % 1))
        heaped = code >= 999 and count >= 5 * np.sort(counts[max(at - 10, 0) : at + 11])[-2] + 5
        if far or heaped or (negative and (count >= FEW or code <= -9)):
            found.append(float(code))
    return found


def suspect_dates(dates: np.ndarray) -> list[str]:
    """The first and the last date, if they lie over twenty years from all the others."""
    first, last, gap = np.fmin.reduce(dates), np.fmax.reduce(dates), np.timedelta64(20 * 365, "D")
    if not last - first > gap:
        return []
    days = np.unique(dates[~np.isnat(dates)].astype("M8[D]"))
    ends = [(days[0], days[1] - days[0]), (days[-1], days[-1] - days[-2])]
    return [str(day) for day, apart in ends if apart > gap and len(days) >= 10]


def _zero_stands_apart(name: str, values: np.ndarray) -> bool:
    if not _NEVER_ZERO.search(words(name)):
        return False
    others = values[values > 0]
    return len(np.unique(others[:1000])) > 10 and others.min() > 0.1 * np.median(others)
