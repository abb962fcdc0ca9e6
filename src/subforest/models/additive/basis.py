"""The curves of single covariates, from which every term of the regression is made.

A curve is a short table of values, one for each knot of a number or each level of a category. Say that age
has knots at 40, 60 and 80, and a curve the values -1, 0 and 2 there. A patient of 70 lies halfway between
the last two, and gets 1. Past the outer knots a curve goes on for a few steps, and is then flat.

A table has WIDTH places: KNOTS values, the value for a patient with none, and that number of steps. A term is
one curve, or the product of two or three.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.compilation import kernel
from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS
from subforest.core.outcome import Outcome
from subforest.stats.piecewise.design_effects import one_row_each, person_shares

KNOTS = 30  # also the most levels of a category that a table holds
MISSING = KNOTS
WIDTH = KNOTS + 2
FACTORS = 3  # the most curves in one term
_SIDE_BY_SIDE = 128  # subjects who are evaluated together: so few that their curves stay in the cache
_SORTED_AT_ONCE = 2**20  # values
_CONTRAST = 2.0  # in the prior, a yes against a no is like this many standard deviations of a number
_N_SMOOTH = 6  # the non-linear curves of a number
_SPACING = np.polyval([0.4, 0, 0.6, 0], np.linspace(-1, 1, KNOTS))  # of the knots, in normal scores
_FAR, _NEAR = 5.0, 1.0  # steps of extrapolation: of the line in the values, and of any other curve
_SKEWED = np.array([[0.3], [1.0]])  # the prior scales of a skewed number's line in values, and in ranks
_SYMMETRIC = 0.97  # the correlation of values and ranks above which the ranks add nothing
_STEPS = 1 - np.tri(KNOTS)[:-1]
_NONE = np.empty((0, WIDTH))


class Places(NamedTuple):
    """Where values lie in the tables: (covariates, subjects)."""

    below: np.ndarray  # the knot below, or the level
    fraction: np.ndarray  # of the way from there to the next knot

    @classmethod
    def of(cls, x: np.ndarray, columns: np.ndarray, knots: np.ndarray) -> "Places":
        """Locate these columns of x. Each row of `knots` rises, and is padded with infinity."""
        self = cls(*(np.empty((len(columns), len(x)), kind) for kind in (np.uint8, np.float32)))
        for start in range(0, len(x), size := _SORTED_AT_ONCE // max(len(columns), 1)):
            values = np.require(x[start : start + size].T[columns], np.float64, ["C", "W"])
            _locate(values, knots, start, self.below, self.fraction)
        return self

    def nearest(self, covariate: int) -> np.ndarray:
        """Each subject's nearest place in the table."""
        return self.below[covariate] + (self.fraction[covariate] > 0.5)

    def totals(self, values: np.ndarray, covariates: slice = slice(None)) -> np.ndarray:
        """The sums (covariates, rows, WIDTH) of each row of `values` (rows, subjects), by nearest place."""
        below = self.below[covariates]
        sums = np.zeros((len(below), len(values), WIDTH))
        _add_up(below, self.fraction[covariates], np.ascontiguousarray(values, np.float64), sums)
        return sums


class Curves(NamedTuple):
    tables: np.ndarray  # (curves, WIDTH)
    covariate: np.ndarray  # (curves,)

    def evaluate(self, terms: np.ndarray, places: Places, rows: slice = slice(None)) -> np.ndarray:
        """The terms' values (terms, subjects). Each row of `terms` lists its curves, padded with -1."""
        return self.sums(terms, np.ones(len(terms)), np.arange(len(terms) + 1), places, rows)

    def sums(
        self,
        terms: np.ndarray,
        coef: np.ndarray,
        starts: np.ndarray,
        places: Places,
        rows: slice = slice(None),
    ) -> np.ndarray:
        """Linear predictors (sums, subjects). Sum i has the terms from `starts[i]` to `starts[i + 1]`."""
        first, stop, _ = rows.indices(places.below.shape[1])
        sums, slots = np.empty((len(starts) - 1, stop - first)), np.zeros(len(self.tables) + 1, np.int64)
        known = np.empty((min(terms.size, len(self.tables)) + 1, _SIDE_BY_SIDE))
        known[0], slots[terms] = 1, 1
        used = np.flatnonzero(slots[:-1])
        slots[used], slots[-1] = np.arange(1, len(used) + 1), 0
        _evaluate(*self, used, slots[terms], coef, starts, *places, first, known, sums)
        return sums


class Shapes(NamedTuple):
    """One covariate's curves (curves, WIDTH), scaled so that equal coefficients are equally plausible."""

    linear: np.ndarray
    smooth: np.ndarray
    missing: np.ndarray
    factors: np.ndarray  # those that stand for it in products: a line, and a soft step at the median
    steps: np.ndarray  # from each knot to the next


def learn_shapes(
    x: np.ndarray, columns: np.ndarray, levels: np.ndarray, outcome: Outcome | None = None
) -> tuple[np.ndarray, Places, list[Shapes]]:
    """The knots of these columns, the subjects' places among them, and each column's curves.

    The `outcome` tells which rows are one patient's, so that minimum sizes count people.
    """
    rows, people = (one_row_each(outcome), person_shares(outcome)) if outcome else (..., np.ones(len(x)))
    knots, numbers = learn_knots(x[rows], columns, levels), levels[columns] == 0
    places = Places.of(x, columns, knots)
    counts = places.totals(people[None])[:, 0]
    of_numbers = iter(_number_shapes(knots[numbers], counts[numbers]))
    shapes = [next(of_numbers) if numbers[j] else _category_shapes(own) for j, own in enumerate(counts)]
    return knots, places, shapes


def learn_knots(x: np.ndarray, columns: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The knots of these columns, as `Places.of` takes them. A category's knots are its levels.

    A number's knots are round, closest where patients are many, and have enough patients between and beyond
    them. If nearly all have one value, as with a rare mutation, they are the values that several share.
    """
    knots = np.where(np.arange(KNOTS) < levels[columns, None], np.arange(KNOTS), np.inf)
    numbers, size = np.flatnonzero(levels[columns] == 0), max(_SORTED_AT_ONCE // len(x), 1)
    for start in range(0, len(numbers), size):
        own = numbers[start : start + size]
        values = np.ascontiguousarray(x[:, columns[own]].T)
        values.sort()
        counts = np.count_nonzero(values == values, axis=1)
        quantiles = _round_quantiles(values, counts)
        for j, column, count, tried in zip(own, values, counts, quantiles, strict=True):
            kept = _well_apart(tried, column[:count]) or _common_values(column[:count])
            knots[j, : len(kept)] = kept
    return knots


def _round_quantiles(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return KNOTS rounded quantiles of each sorted row of `values`, whose first `counts` are known.

    Each is rounded only as far as keeps it apart from the others. They are NaN if all values are equal.
    """
    outermost = scipy.special.ndtri(1 - (MIN_PATIENTS - 0.5) / np.maximum(counts, 2 * MIN_PATIENTS))
    ranks = counts[:, None] * scipy.special.ndtr(outermost[:, None] * _SPACING)
    wanted = np.take_along_axis(values, ranks.astype(int), axis=1)
    with np.errstate(all="ignore"):
        distances = np.abs(wanted[:, :, None] - wanted[:, None])
        unit = 10.0 ** np.floor(np.log10(np.where(distances > 0, distances, np.inf).min(axis=1) / 2))
        knots = np.round(wanted / unit) * unit
        knots = np.where(np.abs(knots - wanted) < 1e-6 * unit, wanted, knots)
        knots += unit * ((wanted == wanted[:, :1]) & (knots < wanted))
        return knots - unit * ((wanted == wanted[:, -1:]) & (knots > wanted))


def _well_apart(knots: np.ndarray, values: np.ndarray) -> list[float]:
    """Keep the knots that have MIN_PATIENTS values since the last one, and as many left, if two do."""
    if len(values) < 2 * MIN_PATIENTS:
        return []
    kept, below = [], 0
    counts = values.searchsorted(knots, "right").tolist(), values.searchsorted(knots).tolist()
    for knot, up_to, under in zip(knots.tolist(), *counts, strict=True):
        if up_to - below >= MIN_PATIENTS and len(values) - under >= MIN_PATIENTS:
            kept.append(knot)
            below = up_to
    return kept if len(kept) > 1 else []


def _common_values(values: np.ndarray) -> list[float]:
    """The values that at least MIN_CATEGORY patients have, if there are two."""
    distinct, counts = np.unique(values, return_counts=True)
    kept = distinct[counts >= MIN_CATEGORY][:KNOTS].tolist()
    return kept if len(kept) > 1 else []


@np.errstate(all="ignore")  # with under three knots, what is undefined is not used
def _number_shapes(knots: np.ndarray, counts: np.ndarray) -> list[Shapes]:
    """The curves of all numbers at once. `counts` (numbers, WIDTH) are the patients at each place."""
    exists = (knots < np.inf)[:, None]  # this and every curve are (numbers, curves, KNOTS)
    mass = (counts[:, None, :KNOTS] + 0.5) * exists
    mass /= np.maximum(mass.sum(axis=2, keepdims=True), 1)

    def mean(curves: np.ndarray) -> np.ndarray:
        return np.vecdot(mass, curves)[..., None]

    def standard(curves: np.ndarray) -> np.ndarray:
        curves = (curves - mean(curves)) * exists
        return curves / np.sqrt(mean(curves**2))

    rank = np.where(exists, np.cumsum(mass, axis=2) - mass / 2, 0.5)
    value, normal = np.where(exists, knots[:, None] - knots[:, None, :1], 0), scipy.special.ndtri(rank)
    value, score = standard(value / value.max(axis=2, keepdims=True)), standard(normal)
    ranked = standard(score + standard(rank))  # skewed values may act more nearly through their ranks
    straight, skewed = _table(value), _table(_SKEWED * np.hstack([value, ranked]))
    straight[:, 0, -1] = skewed[:, 0, -1] = _FAR
    symmetric = mean(value * ranked).ravel() > _SYMMETRIC
    grid, components = _spline_components()
    components = components.T[np.searchsorted(grid, normal[:, 0]).clip(max=len(grid) - 1)].mT
    components = _table((components - mean(components) - mean(components * score) * score) * exists)
    factors = _table(standard(np.hstack([standard(value + score).clip(-3, 3), np.tanh(2 * score)])))
    steps = _table((_STEPS - mean(_STEPS)) * _CONTRAST * exists)

    shapes = []
    for j, size in enumerate(exists.sum(axis=(1, 2)).tolist()):
        own_steps, missing = steps[j, : max(size - 1, 0)], _missing(counts[j])
        if size < 3:
            shapes.append(Shapes(own_steps, _NONE, missing, own_steps, _NONE))
            continue
        smooth = components[j]
        if size < _N_SMOOTH + 2:
            smooth = _table(_principal(smooth[:, :size], mass[j, 0, :size], 1e-5))
        linear = straight[j] if symmetric[j] else skewed[j]
        shapes.append(Shapes(linear, smooth, missing, factors[j], own_steps))
    return shapes


def _category_shapes(counts: np.ndarray) -> Shapes:
    """A curve for each level that enough patients have. A missing value counts as a level."""
    common = np.flatnonzero(counts >= np.where(np.arange(WIDTH) < KNOTS, MIN_CATEGORY, MIN_PATIENTS))
    linear = (np.eye(WIDTH - 1)[common] - (counts[common] / counts.sum())[:, None]) * _CONTRAST / np.sqrt(2)
    return Shapes(_table(linear) if len(common) > 1 else _NONE, _NONE, _NONE, _NONE, _NONE)


def _missing(counts: np.ndarray) -> np.ndarray:
    if min(counts[MISSING], counts.sum() - counts[MISSING]) < MIN_PATIENTS:
        return _NONE
    return _table((np.eye(WIDTH - 1)[[MISSING]] - counts[MISSING] / counts.sum()) * _CONTRAST)


def _table(curves: np.ndarray) -> np.ndarray:
    table = np.zeros((*curves.shape[:-1], WIDTH))
    table[..., : curves.shape[-1]], table[..., -1] = curves, _NEAR
    return table


def _principal(curves: np.ndarray, mass: np.ndarray, least: float) -> np.ndarray:
    """Uncorrelated curves that span the same prior, largest first, without those of negligible variance."""
    variances, directions = np.linalg.eigh((curves * mass) @ curves.T)
    return (directions.T @ curves)[variances > least][::-1]


@cache
def _spline_components() -> tuple[np.ndarray, np.ndarray]:
    """A grid of normal scores, and on it the leading principal components of a cubic spline's prior, which
    are its smoothest departures from a straight line."""
    grid = np.linspace(-4.5, 4.5, 91)
    mass = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
    hinges = np.abs(grid - grid[:, None])
    hinges -= (hinges @ mass)[:, None] + np.outer(hinges @ (mass * grid), grid)
    components = _principal(hinges, mass, 1e-9)[:_N_SMOOTH]
    sd, fine = np.sqrt(components**2 @ mass)[:, None], np.linspace(-4.5, 4.5, 4000)
    return fine, np.array(
        [np.interp(fine, grid, component) for component in components / sd * (sd / sd[0]) ** 0.8]
    )


@kernel
def _locate(
    values: np.ndarray, knots: np.ndarray, first: int, index: np.ndarray, fraction: np.ndarray
) -> None:
    """`values` (covariates, subjects) are those of the subjects from `first` on."""
    for j in range(len(values)):
        for i in range(values.shape[1]):
            value, row, below = values[j, i], np.uintp(first + i), np.uintp(0)
            for jump in (13, 8, 4, 2, 1):  # a binary search, which reaches knot 28 at most
                below += np.uintp(jump) * np.uintp(value >= knots[j, below + np.uintp(jump)])
            below -= np.uintp((below > 0) & (knots[j, below + np.uintp(1)] == np.inf))
            part = (value - knots[j, below]) / (knots[j, below + np.uintp(1)] - knots[j, below])
            index[j, row] = below if value == value else np.uintp(MISSING)
            fraction[j, row] = min(max(part, -1e3), 1e3) if part == part else 0.0


@kernel
def _add_up(below: np.ndarray, fraction: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(below)):
        for i in range(below.shape[1]):
            place = np.uintp(below[j, i] + (fraction[j, i] > 0.5))
            for row in range(len(values)):
                sums[j, row, place] += values[row, i]


@kernel
def _evaluate(
    tables: np.ndarray,
    covariate: np.ndarray,
    used: np.ndarray,
    factors: np.ndarray,
    coef: np.ndarray,
    starts: np.ndarray,
    index: np.ndarray,
    fraction: np.ndarray,
    first: int,
    known: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each `used` curve is read once, into a row of `known` after a row of ones. `factors` names rows."""
    for done in range(0, sums.shape[1], _SIDE_BY_SIDE):
        size = np.uintp(min(sums.shape[1] - done, _SIDE_BY_SIDE))
        start = np.uintp(first + done)
        out = np.uintp(done)
        for slot in range(len(used)):
            curve = used[slot]
            j, extrapolation = covariate[curve], tables[curve, WIDTH - 1]
            for i in range(size):
                at, part = index[j, start + i], np.float64(fraction[j, start + i])
                part = part if part > -extrapolation else -extrapolation
                part = part if part < 1 + extrapolation else 1 + extrapolation
                low, high = tables[curve, at], tables[curve, np.uintp(at + 1)]
                known[slot + 1, i] = low + part * (high - low)
        for row in range(len(sums)):
            for i in range(size):
                sums[row, out + i] = 0
            for term in range(starts[row], starts[row + 1]):
                a, b, c, weight = factors[term, 0], factors[term, 1], factors[term, 2], coef[term]
                for i in range(size):
                    sums[row, out + i] += weight * (known[a, i] * known[b, i] * known[c, i])
