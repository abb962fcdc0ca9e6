"""Finds out whether censoring depends on the patient, and forms groups within which it does not.

Each covariate is cut into bins, and each bin's censorings are set against those that the whole cohort's
hazard of censoring expects. There are three tests: for a trend, for any difference between the bins, and for
any difference between fifths in early, middle or late follow-up. If the best one holds up under Bonferroni's
correction, the cohort is split in two on that covariate, and each part is tested in turn. This is a
conditional inference tree (Hothorn et al., J Comput Graph Stat 2006;15:651). Each group then has a
Kaplan-Meier curve of its own, so censoring may take any form, as when late entrants all leave early.
"""

from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.cohort_design import original_rows
from subforest.core.compilation import kernel
from subforest.core.outcome import CENSORED
from subforest.stats.estimate import ratio
from subforest.stats.risk_table import RiskTable

LEVEL, _LEADING_LEVEL = 0.01, 0.015  # of all the tests of one group together
_SHARES = np.array([0.6, 0.15, 0.25])  # of a column's level, for its three tests
_BINS, _FIFTHS, _PERIODS = 32, 5, 3  # and one more bin, for missing values
_SMALLEST, _DEPTH = 40, 5  # rows in a group, and splits in a row
_SAMPLE = 512  # rows on which the bins are chosen
# The sums of a bin: observed and expected censorings by period, then the variance, and the rows.
_OBSERVED, _EXPECTED, _VARIANCE, _ROWS = slice(_PERIODS), slice(_PERIODS, 2 * _PERIODS), -2, -1


class CensoringGroups(NamedTuple):
    group: np.ndarray  # of each row, from 0
    columns: list[int]  # the covariates that define them, the strongest first; none if censoring is alike


def censoring_groups(
    table: RiskTable, x: np.ndarray, until: float, forced: bool = False, leading: int = 0
) -> CensoringGroups:
    """Group the rows by their covariates x (rows, columns), which may be NaN, for censoring before `until`.

    If it is `forced`, the first split is made however weak the evidence for it. So many `leading` columns,
    such as predicted risks, are where dependence would do most harm, and are tested at a level of their own.
    """
    group, columns, parts = np.zeros(len(x), np.intp), list[int](), [(np.arange(len(x)), 0)]
    levels = LEVEL / max(x.shape[1], 1) + (np.arange(x.shape[1]) < leading) * _LEADING_LEVEL / max(leading, 1)
    for rows, depth in parts:  # the list grows as parts are split
        if depth == _DEPTH or len(rows) < 2 * _SMALLEST or not x.shape[1]:
            continue
        own = RiskTable.of(table.outcome.take(rows)) if depth else table
        split = _split(own, x[rows] if depth else x, until, levels * (1e300 if forced and not depth else 1))
        if split:
            column, side = split
            columns += [column] * (column not in columns)
            group[rows[side]] = group.max() + 1
            parts += [(rows[~side], depth + 1), (rows[side], depth + 1)]
    return CensoringGroups(group, columns)


def _split(
    table: RiskTable, x: np.ndarray, until: float, levels: np.ndarray
) -> tuple[int, np.ndarray] | None:
    """The column to split on, with a mask of the rows on one side, if it is significant at its level."""
    if not table.censored[table.times < until].any():
        return None
    cuts, sums = _cuts(x), np.zeros((x.shape[1], _BINS + 1, 2 * _PERIODS + 2))
    _add_up(np.require(x.T, np.float64, ["C", "W"]), cuts, _censorings(table, until), sums)
    expected = sums[..., _EXPECTED].sum(axis=2)
    rank = ratio(np.cumsum(expected, axis=1) - expected / 2, expected[:, :-1].sum(axis=1, keepdims=True))
    fifth = np.minimum(rank * _FIFTHS, _FIFTHS - 1).astype(np.intp)
    fifth[:, -1] = _FIFTHS
    fifths = np.eye(_FIFTHS + 1)[fifth].mT @ sums
    tests = np.array([_trend(sums, rank), _any_difference(sums, False), _any_difference(fifths, True)])
    p = np.where(tests[:, 1] > 0, scipy.special.chdtrc(tests[:, 1].clip(1), tests[:, 0].clip(0)), np.inf)
    p /= _SHARES[:, None] * levels
    # Where p is too small to be told apart, the larger statistic comes first.
    for place in np.lexsort([(tests[:, 1] - tests[:, 0]).ravel(), p.ravel()]):
        test, column = divmod(int(place), x.shape[1])
        if not p[test, column] < 1:
            break
        own = fifths[column] if test == 2 else sums[column]
        excess = ratio(own[:, _OBSERVED].sum(axis=1), own[:, _EXPECTED].sum(axis=1))
        side = _best_cut(own, np.argsort(excess, kind="stable") if test else np.arange(len(own)))
        if side.any():
            values = x[:, column]
            bins = np.where(values == values, np.searchsorted(cuts[column, :-1], values, "right"), _BINS)
            return column, (side[fifth[column]] if test == 2 else side)[bins]
    return None


def _cuts(x: np.ndarray) -> np.ndarray:
    """The lower ends (columns, _BINS) of the bins after the first. A few values get a bin each."""
    values = np.sort(x[:: len(x) // _SAMPLE + 1].T)
    known = np.count_nonzero(values == values, axis=1)[:, None]
    cuts = np.take_along_axis(values, known * np.arange(1, _BINS) // _BINS, axis=1)
    rises = values[:, 1:] > values[:, :-1]
    if (few := rises.sum(axis=1) < _BINS).any():
        cuts[few] = np.sort(np.where(rises[few], values[few, 1:], np.inf))[:, : _BINS - 1]
    return np.column_stack([np.where(cuts == cuts, cuts, np.inf), np.full(len(cuts), np.inf)])


def _censorings(table: RiskTable, until: float) -> np.ndarray:
    """What each row adds to the sums of its bin. An event comes before the censorings at its time."""
    outcome, row, counts = table.outcome, table.row, table.censored * (table.times < until)
    hazard = ratio(counts, table.at_risk - table.all_events)
    period = np.minimum((np.cumsum(counts) - counts / 2) * (_PERIODS / counts.sum()), _PERIODS - 1).astype(
        np.intp
    )
    so_far, censored = np.append(0.0, np.cumsum(hazard)), outcome.status == CENSORED
    ends = so_far[np.searchsorted(period, np.arange(_PERIODS + 1))]
    first, last = 0.0 if outcome.entry is None else so_far[table.first_row], so_far[row + censored]
    terms, observed = np.ones((2 * _PERIODS + 2, len(row))), censored & (outcome.time < until)
    terms[_OBSERVED] = observed & (period[row] == np.arange(_PERIODS)[:, None])
    terms[_EXPECTED] = (np.minimum(last, ends[1:, None]) - np.maximum(first, ends[:-1, None])).clip(0)
    terms[_VARIANCE] = (observed + last - first) / 2
    if outcome.design:  # rows that repeat each other vary as one row of their total weight
        original, weights = original_rows(outcome), outcome.weights
        terms[:_ROWS] *= weights
        terms[_VARIANCE] *= np.bincount(original, weights)[original]
    return np.ascontiguousarray(terms.T)


def _trend(sums: np.ndarray, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's chi-square and degrees of freedom for the log-rank test of a trend in the ranks."""
    score, known = rank[:, :-1] - 0.5, sums[:, :-1]
    excess = np.vecdot(score, known[..., _OBSERVED].sum(axis=2) - known[..., _EXPECTED].sum(axis=2))
    variance = np.vecdot(score**2, known[..., _VARIANCE])
    return ratio(excess**2, variance), 1.0 * (np.count_nonzero(known[..., _ROWS], axis=1) > 1)


def _any_difference(sums: np.ndarray, by_period: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `_trend`, for the likelihood ratio test of any difference between the bins."""
    freedom = np.count_nonzero(sums[..., _ROWS], axis=-1) - 1.0
    return _deviance(sums, by_period).sum(axis=-1), freedom * (_PERIODS if by_period else 1)


def _deviance(sums: np.ndarray, by_period: bool) -> np.ndarray:
    """Each bin's Poisson deviance, scaled to its variance, with Williams's correction for small counts."""
    observed, expected = sums[..., _OBSERVED], sums[..., _EXPECTED]
    scale = ratio((observed + expected).sum(axis=-1) / 2, sums[..., _VARIANCE])[..., None]
    if not by_period:
        observed, expected = observed.sum(axis=-1, keepdims=True), expected.sum(axis=-1, keepdims=True)
    observed, expected = observed * scale, expected * scale + 1e-12
    return (2 * scipy.special.kl_div(observed, expected) / (1 + 1 / (6 * expected))).sum(axis=-1)


def _best_cut(sums: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Marks the bins after the best cut of this order, or none if every cut leaves too few on a side."""
    before = np.cumsum(sums[order], axis=0)
    sides = np.array([before, (before[-1] - before).clip(0)])
    gain = np.where(sides[..., _ROWS].min(axis=0) >= _SMALLEST, _deviance(sides, True).sum(axis=0), -1)
    return (np.argsort(order) > gain.argmax()) & (gain.max() >= 0)


@kernel
def _add_up(columns: np.ndarray, cuts: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(columns)):
        for i in range(len(terms)):
            value, place = columns[j, i], np.uintp(0)
            for jump in (16, 8, 4, 2, 1):  # a binary search
                place += np.uintp(jump) * np.uintp(value >= cuts[j, place + np.uintp(jump - 1)])
            place = place if value == value else np.uintp(_BINS)
            for k in range(2 * _PERIODS + 2):
                sums[j, place, k] += terms[i, k]
