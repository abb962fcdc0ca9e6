"""Numbers and dates that were typed where there was none, such as a BMI of 999 or an end in 2099."""

import re

import numpy as np

from subforest.cohort.column_names import words

REPEATED = 5  # rows that must share a value before it is taken for a code
_NINES = [9, 98, 99, 99.9, 99.99, *(10**k - less for k in range(3, 10) for less in (1, 2, 3)), 999.9, 9999.9]
_CODES = np.array([*_NINES, 77, 88, 777, 888, 7777, 8888, 88888, -1, -2, -3, -7, -8])
_CODES = np.union1d(_CODES, -np.abs(_CODES))
_NEVER_ZERO = re.compile(
    r"\b(bmi|weight|height|[sd]bp|bp|(sys|dia)(bp|tolic)|chol\w*|hdl|ldl|creat\w*|glucose|hba1c|albumin"
    r"|h(ae|e)moglobin|hb|sodium|potassium)\b(?!.*(change|loss|gain|diff|score))"
)
_UNKNOWN = re.compile(
    r"(patient |system )?(unk(nown)?|missing|refus(ed|al)|declined|blank|n ?[adk]|dk"
    r"|unbekannt|inconnu|onbekend|desconocido|no (data|information|answer|record)"
    r"|((do|does|did) ?)?(not|n t) (known?|done|available|applicable"
    r"|(record|measur|stat|specifi|answer|assess|report|test|collect|perform|ask)ed))"
    r"( (values?|data|to answer))?"
)


def means_unknown(label: str) -> bool:
    """Whether a label is a phrase such as 'Not done' or 'refused / unknown'. 'No statin' is none."""
    parts = re.split(r" or |[,;:=(]| - |(?<!\b[nN])/", label)
    return any(_UNKNOWN.fullmatch(words(part)) for part in parts)


def suspect_codes(name: str, values: np.ndarray, labelled: list[float], is_time: bool = False) -> list[float]:
    """The usual codes for missing, and the `labelled` values, that stand apart from the measurements.

    A code among the measurements shows by being far commoner than its neighbours. Under 999 that counts only
    for times, since an age or a percentage may well stop at 99.
    """
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    found = [0.0] if least == 0 and _zero_stands_apart(name, values) else []
    sample, heaps_from = values[:: len(values) // 5000 + 1], 88 if is_time else 999
    inner = (code for code in _CODES if heaps_from <= code < most)
    inside = most > heaps_from and any(np.sum(sample == code) >= REPEATED for code in inner)
    if not (labelled or least in _CODES or most in _CODES or inside):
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
        far = spans > 1 if count >= REPEATED or code in labelled else spans > 5 and abs(code) >= 99
        negative = code < 0 <= low and len(measured) > 10 and (low - code > 1 or np.any(measured % 1))
        heaped = code >= heaps_from and count >= 5 * np.sort(counts[max(at - 10, 0) : at + 11])[-2] + 5
        # No measurement is exactly 9999 in a tenth of the patients, however few or coarse the others are.
        common = code >= 999 and count >= max(REPEATED, counts.sum() / 10) and len(measured) > 10
        if far or heaped or common or (negative and (count >= REPEATED or code <= -9)):
            found.append(float(code))
    return found


def suspect_dates(dates: np.ndarray, is_end: bool) -> list[str]:
    """The first and the last date, if they lie over twenty years from all the others.

    A last end that many share needs less: a year, and three times the span of the ten dates before it.
    """
    days, counts = np.unique(dates[:: len(dates) // 50_000 + 1].astype("M8[D]"), return_counts=True)
    extremes = np.array([np.fmin.reduce(dates), np.fmax.reduce(dates)], "M8[D]")
    shared = is_end and counts[days == extremes[1]].sum() >= REPEATED
    if len(days := np.union1d(days[~np.isnat(days)], extremes)) < 10:
        return []
    gaps = np.diff(days).astype(int)
    open_end = shared and gaps[-1] > max(365, 3 * gaps[-11:-1].sum())
    return [str(days[at]) for at in (0, -1) if gaps[at] > 20 * 365 or (at and open_end)]


def _zero_stands_apart(name: str, values: np.ndarray) -> bool:
    if not _NEVER_ZERO.search(words(name)):
        return False
    others = values[values > 0]
    return len(np.unique(others[:1000])) > 10 and others.min() > 0.1 * np.median(others)
