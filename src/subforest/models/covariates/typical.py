"""The typical patient, and the values that most patients have. All are rounded, so they are nobody's own."""

from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import settled

SAMPLE = 5000  # patients, of a larger cohort
TAIL = 0.01  # the share of the patients below the usual range, and above it


class Summary(NamedTuple):
    """An element for each column; NaN where too few values are known."""

    typical: np.ndarray  # the median, or the commonest of unordered levels
    usual: np.ndarray  # (columns, 2)


def summarise(x: np.ndarray, unordered: list[int]) -> Summary:
    """Of coded covariates. A median is given as it is only if many patients share it."""
    if len(x) > SAMPLE:
        x = x[np.random.default_rng(0).integers(len(x), size=SAMPLE)]
    ascending, known = np.sort(x.T), np.count_nonzero(x == x, axis=0)
    places = (np.array([[TAIL], [0.25], [0.5], [0.75], [1 - TAIL]]) * (known - 1)).round().astype(int)
    low, first, median, third, high = ascending[np.arange(x.shape[1]), places]
    step = _step(median, (third - first) / 2)
    shared = np.count_nonzero(x == median, axis=0) >= MIN_PATIENTS
    typical = np.where(shared, median, settled(np.round(median / step) * step))
    for column in unordered:
        typical[column] = np.bincount(ascending[column, : known[column]].astype(int), minlength=1).argmax()
    ends = np.array([-low, high])
    step = _step(ends, (high - low) / 5)
    usual = settled(np.ceil(settled(ends / step)) * step).T * [-1, 1] + 0.0  # + 0.0 turns -0 into 0
    scarce = known < min(MIN_PATIENTS, len(x))
    typical[scarce] = usual[scarce | (low == high)] = np.nan
    return Summary(typical, usual)


def _step(values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The place of the first digit of the spread, or of the value if that is smaller."""
    size = np.where(spread > 0, np.minimum(np.abs(values), spread), np.abs(values))
    return 10.0 ** np.floor(np.log10(np.where(size > 0, size, 1)))
