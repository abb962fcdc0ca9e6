"""Effects that come and go, such as that of an operation in the month after it.

A *pattern* is a table of log hazard ratios, by the bands of one covariate and the intervals of follow-up. Say
that the operated have 37 deaths in their first month, where the rest of the model expects 9. A scan of each
covariate's cuts, in all runs of intervals, finds that. Boosted trees on the table's two sides fill it in.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.errors import require
from subforest.models.ensemble.boosted import BoostedFit
from subforest.models.trees.boosting import Banded, Boosting
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.timeline import Exposure, deviance, hazard_ratios

PARTS = [-2, -1]  # in place of a column: the constant and the varying part of the model's own log ratio
_BANDS, _SCANNED_BANDS = 32, 8  # the most of a number
_CLEAR = 23.0  # the scan's chi-square from which a table is tried
_MOST = 4  # tried for one cause
_CHUNK = 4096


class Pattern(NamedTuple):
    cause: int
    column: int  # of x, or one of the PARTS
    edges: np.ndarray  # between a number's bands, or a category's levels
    table: np.ndarray  # (2, intervals, bands): the log ratio and its standard error. Band 0 is for no value

    def bands(self, values: np.ndarray) -> np.ndarray:
        return np.where(values == values, np.searchsorted(self.edges, values) + 1, 0)

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int, shape: tuple[int, int]) -> Self:
        """`shape` is (causes, intervals)."""
        self = cls(**state)
        require(self.cause in range(shape[0]) and self.column in range(-2, n_columns), "patterns")
        require(self.table.shape == (2, shape[1], len(self.edges) + 2), "patterns")
        require(np.isfinite(self.table).all() and np.all(np.diff(self.edges) >= 0), "patterns")
        return self


def find_patterns(
    trees: BoostedFit, x: Banded, columns: np.ndarray, held_out: np.ndarray
) -> tuple[list[Pattern], float]:
    """Each pattern that the `held_out` log ratios (periods, subjects) miss, in these `columns`, which x has;
    and the held-out log likelihood with them."""
    fit, boosting, exposure = trees.fit, trees.boosting, trees.fit.exposure
    cases = np.flatnonzero(exposure.outcome.status == fit.cause + 1)
    observed, expected = (
        np.zeros((n, exposure.n_intervals), np.float32) for n in (len(cases), len(x.people))
    )
    observed[np.arange(len(cases)), exposure.exit.interval[cases]] = (
        fit.events[0, cases] / trees.design_effect
    )
    for rows, at_risk in _at_risk(exposure, fit.cause, held_out):
        expected[rows] = at_risk.T
    coarse, x, n_folds = x.merged(_SCANNED_BANDS), x.merged(_BANDS), boosting.fold.max() + 1
    untried, patterns = np.ones(len(columns), bool), []
    for _ in range(_MOST):
        chi_squares = _scan(coarse, cases, observed, _scaled_to(observed, expected)) * untried
        if chi_squares[j := chi_squares.argmax()] < _CLEAR:
            break
        n_bands, untried[j] = int(x.bands[:, j].max()) + 1, False
        cell, size = (boosting.fold * n_bands + x.bands[:, j])[:, None], n_folds * n_bands
        pairs = (
            (cell[cases], observed),
            (cell, expected),
            (cell, (expected > 0) * np.float32(x.people[:, None])),
        )
        counts = np.array([_sums(own, values, size).reshape(n_folds, n_bands, -1) for own, values in pairs])
        if (tables := _fill_tables(boosting, x.levels[j], counts)) is not None:
            expected *= np.exp(tables).reshape(size, -1)[cell[:, 0]]
            jackknife = np.sqrt((n_folds - 1) * tables.var(axis=0))
            table = np.array([tables.mean(axis=0).T, jackknife.T], np.float64)
            edges, bands = _edges_and_bands(x, j)
            patterns.append(Pattern(fit.cause, int(columns[j]), edges, table[..., bands]))
    own = _scaled_to(observed, expected)[cases, exposure.exit.interval[cases]]
    return patterns, float(observed.sum(axis=1) @ np.log(own + 1e-30, dtype=np.float64))


def baseline_with(
    patterns: list[Pattern], x: np.ndarray, parts: np.ndarray, exposure: Exposure, fitted: np.ndarray
) -> np.ndarray:
    """One cause's baseline under these patterns and `fitted` log ratios."""
    cause, total = patterns[0].cause, np.zeros(exposure.n_intervals)
    for rows, at_risk in _at_risk(exposure, cause, fitted):
        both = np.hstack([x[rows], parts.T[rows]])
        added = sum(pattern.table[0][:, pattern.bands(both[:, pattern.column])] for pattern in patterns)
        total += np.vecdot(at_risk, np.exp(added))
    return ratio(exposure.events[cause], total)


def _at_risk(exposure: Exposure, cause: int, log_ratios: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    relative = hazard_ratios(log_ratios)
    for start in range(0, relative.shape[1], _CHUNK):
        rows = slice(start, start + _CHUNK)
        yield rows, exposure.at_risk(cause, relative, rows)


def _scaled_to(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Refit the baseline in place, so that each interval expects as many events as it has."""
    expected *= ratio(observed.sum(axis=0, dtype=np.float64), expected.sum(axis=0, dtype=np.float64))
    return expected


def _scan(x: Banded, cases: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each covariate's largest chi-square for those below a cut, or of one level, against the others, in any
    run of intervals. Of many intervals some are joined, but not the first, where bursts are short."""
    size, is_number = observed.shape[1], x.levels[:, None, None] == 0
    edges = np.union1d(np.arange(min(size, 10)), np.linspace(0, size, 16).round().astype(int))
    first, last = (edges[each] for each in np.triu_indices(len(edges), 1))

    def sides(bands: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(2, covariates, cuts, runs)"""
        sums = _sums(bands, values, int(x.bands.max()) + 1)
        one = np.where(is_number, sums.cumsum(axis=1), sums)
        so_far = np.zeros((2, *sums.shape[:2], size + 1), np.float32)
        so_far[..., 1:] = np.cumsum([one, sums.sum(axis=1, keepdims=True) - one], axis=3)
        return (so_far.take(last, axis=3) - so_far.take(first, axis=3)).clip(0)

    events, means = sides(x.bands[cases], observed), sides(x.bands, expected)
    return deviance(events[0], means[0], events[1], means[1]).max(axis=(1, 2))


def _fill_tables(boosting: Boosting, n_levels: int, counts: np.ndarray) -> np.ndarray | None:
    """Each fold's log ratios (folds, bands, intervals), from the cells' observed events, expected events and
    people (3, folds, bands, intervals). None if they do not predict the other folds.

    Stopping early leaves a burst too faint, the more so the less the gain. The tables are enlarged to undo
    that: by 43% at a gain of 7, and by 13% at 100.
    """
    fold, band, interval = np.indices(counts.shape[1:]).reshape(3, -1)
    sides, (observed, expected, people) = np.column_stack([band, interval + 1]), counts
    # One patient is in many cells of a leaf, so counts for a share of each, unless a cell is enough alone.
    is_enough = people.sum(axis=0) - people.max(axis=0) >= boosting.settings.min_leaf
    people = np.where(is_enough, boosting.settings.min_leaf, people / people.shape[2]).ravel()
    cells = boosting.x._replace(bands=sides.astype(np.uint8), levels=np.array([n_levels, 0]), people=people)
    # Neither side has an effect alone, so even the weakest first split must be made.
    settings = boosting.settings._replace(ridge=1.0, rarity=0.0, min_chi_square=0.0, half_kept=30.0)
    boosted = Boosting(cells, fold, settings, boosting.seed).run(observed.ravel(), expected.ravel())
    if boosted.gain <= 0:
        return None
    return boosted.held_out.reshape(counts.shape[1:]) * (1 + 1.3 / np.sqrt(boosted.gain + 2))


def _edges_and_bands(x: Banded, j: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges for `Pattern.bands`, and the band of training that stands for each of its results. A rare
    level reads as a missing value, and that as a typical one if training had none."""
    counts = np.bincount(x.bands[:, j])
    typical = counts.argmax() if x.levels[j] else np.searchsorted(counts.cumsum(), counts.sum() / 2)
    missing = 0 if counts[0] else typical
    if not x.levels[j]:
        return x.edges[j, 1 : len(counts) - 1], np.r_[missing, 1 : len(counts)]
    common = np.append(False, x.common[x.levels[:j].sum() :][: x.levels[j]])
    return np.arange(x.levels[j] - 1) + 0.5, np.where(common, np.arange(len(common)), missing)


def _sums(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """The sums (columns, groups, intervals) of values (subjects, intervals), by each column of `groups`."""
    sums = np.zeros((groups.shape[1], n_groups, values.shape[1]), np.float32)
    _add_up(np.ascontiguousarray(groups, np.uint16), values, sums)
    return sums


@kernel
def _add_up(groups: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(groups)):
        for j in range(groups.shape[1]):
            group = groups[i, j]
            for interval in range(values.shape[1]):
                sums[j, group, interval] += values[i, interval]
