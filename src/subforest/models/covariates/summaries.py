"""The typical patient, and the ranges of usual and of plausible values. None shows one patient's value."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS
from subforest.core.outcome import to_ten_digits
from subforest.stats.estimate import ratio

SAMPLE = 5000  # patients, of a larger cohort
TAIL = 0.01  # the share of the patients below the usual range, and above it
_FEWEST = 2 * MIN_PATIENTS  # known values, below which a column has no ranges


class Summary(NamedTuple):
    """An element for each column; NaN where too few values are known, or differ."""

    typical: np.ndarray  # the median, or the commonest of unordered levels
    usual: np.ndarray  # (columns, 2): the 1st and the 99th percentile
    plausible: np.ndarray  # (columns, 2): see `_plausible`
    codes: list[int]  # the columns of two successive whole numbers, such as 0 and 1, which are their range


def summarise(x: np.ndarray, unordered: list[int]) -> Summary:
    """Summarise coded covariates. A median is rounded unless many share it, and ranges always are."""
    sample = x if len(x) <= SAMPLE else x[np.random.default_rng(0).integers(len(x), size=SAMPLE)]
    ascending, known = np.sort(sample.T), np.count_nonzero(sample == sample, axis=0)
    places = (np.array([[0.25], [0.5], [0.75]]) * (known - 1)).round().astype(int)
    first, median, third = ascending[np.arange(x.shape[1]), places]
    step = _step(median, (third - first) / 2)
    shared = np.count_nonzero(sample == median, axis=0) >= MIN_PATIENTS
    typical = np.where(shared, median, to_ten_digits(np.round(median / step) * step))
    for column in unordered:
        typical[column] = np.bincount(ascending[column, : known[column]].astype(int), minlength=1).argmax()
    typical[known < min(MIN_PATIENTS, len(x))] = np.nan
    least, most, plausible = np.fmin.reduce(x), np.fmax.reduce(x), _plausible(ascending, known)
    if len(x) > SAMPLE:  # the sample may have missed a long tail
        for column in np.flatnonzero(~((least >= plausible[0]) & (most <= plausible[1]))).tolist():
            own = np.sort(x[:, [column]].T)
            plausible[:, [column]] = _plausible(own, np.count_nonzero(own == own, axis=1))
    codes = [
        column
        for column in np.flatnonzero((most - least == 1) & (least == np.floor(least))).tolist()
        if not np.any((x[:, column] > least[column]) & (x[:, column] < most[column]))
    ]
    plausible = _rounded_outwards(plausible, 4)
    plausible[codes] = np.column_stack([least, most])[codes]
    usual = _rounded_outwards(_ends(ascending, known, 1 + np.round(TAIL * (known - 1))), 5)
    return Summary(typical, usual, plausible, codes)


def _plausible(ascending: np.ndarray, known: np.ndarray) -> np.ndarray:
    """From the least to the greatest value to be expected, and half that span again on either side.

    To catch a smaller unit, it goes no lower than a third of that least value, or than 0, if nobody did.
    """
    least, most = _ends(ascending, known, 0.5)
    margin, lowest = (most - least) / 2, ascending[:, 0]
    floor = np.where(lowest >= 0, np.where(lowest >= least / 3, least / 3, 0), -np.inf)
    return np.array([np.maximum(least - margin, floor), most + margin])


def _ends(ascending: np.ndarray, known: np.ndarray, rank: Any) -> np.ndarray:
    """(2, columns): the values of this rank from the bottom and from the top of each row of `ascending`.

    The four most extreme are not read, but extrapolated from the 5th and the 15th, as in an exponential
    tail: x(r) = x(5) + (x(5) - x(15)) log(5 / r) / log(3). Toward 0, that is on the log scale.
    """

    def ranked(rank: Any) -> np.ndarray:
        rank = np.minimum(rank, known // 2 + 1).astype(int)
        return ascending[np.arange(len(known)), np.array([rank - 1, known - rank])]

    outer, inner = ranked(np.maximum(rank, MIN_CATEGORY)), ranked(3 * MIN_CATEGORY)
    steps = np.log(MIN_CATEGORY / np.minimum(rank, MIN_CATEGORY)) / np.log(3)
    ends = outer + steps * (outer - inner)
    ends[0] = np.where(outer[0] >= 0, outer[0] * ratio(outer[0], inner[0]).clip(0, 1) ** steps, ends[0])
    return np.where(known >= _FEWEST, ends, np.nan)


def _rounded_outwards(ends: np.ndarray, parts: int) -> np.ndarray:
    """(columns, 2), to the first digit of one of so many `parts` of the range; NaN if it has no width."""
    low, high = ends
    outwards = np.array([-low, high])
    step = _step(outwards, (high - low) / parts)
    rounded = (
        to_ten_digits(np.ceil(to_ten_digits(outwards / step)) * step).T * [-1, 1] + 0.0
    )  # + 0.0 turns -0 into 0
    return np.where((low < high)[:, None], rounded, np.nan)


def _step(values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The place of the first digit of the spread, or of the value if that is smaller."""
    size = np.where(spread > 0, np.minimum(np.abs(values), spread), np.abs(values))
    return 10.0 ** np.floor(np.log10(np.where(size > 0, size, 1)))
