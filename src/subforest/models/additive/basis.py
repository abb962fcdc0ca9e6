"""The curves of single covariates from which every term is made.

A curve is a short table: its value at each knot of a number, or at each level of a category, and then its
value where the covariate is missing. Between knots it is a straight line. Past the outer knots it goes on for
as many steps as the table's last place says, and is then flat. A term is the product of up to three curves.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.compilation import kernel
from subforest.core.limits import MIN_PATIENTS

KNOTS = 30  # also the most levels of a category that a table holds
MISSING = KNOTS
WIDTH = KNOTS + 2
FACTORS = 3
_CONTRAST = 2.0  # a yes against a no is taken to matter like this many standard deviations of a number
_WAVES = 6
_SPACING = np.polyval([0.4, 0, 0.6, 0], np.linspace(-1, 1, KNOTS))  # of the knots, in normal scores
_FAR, _NEAR = 5.0, 1.0  # steps past the outer knots: for the line of the values, and for any other curve
_SKEWED = np.array([[0.3], [1.0]])  # how much is expected of a skewed covariate's values, and of its ranks
_SYMMETRIC = 0.97  # the correlation of values and ranks above which the ranks add nothing
_NONE = np.empty((0, WIDTH))


class Places(NamedTuple):
    """Where values lie in the tables: (covariates, subjects)."""

    below: np.ndarray  # the knot below, or the level
    fraction: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, columns: np.ndarray, knots: np.ndarray) -> "Places":
        """`knots` (covariates, KNOTS) of these columns of x rise, and then are infinite."""
        self = cls(*(np.empty((len(columns), len(x)), kind) for kind in (np.uint8, np.float32)))
        _locate(np.require(x, np.float64, ["C", "W"]), columns, knots, self.below, self.fraction)
        return self

    def nearest(self, covariate: int) -> np.ndarray:
        """Each subject's nearest place in the table."""
        return self.below[covariate] + (self.fraction[covariate] > 0.5)


class Curves(NamedTuple):
    tables: np.ndarray  # (curves, WIDTH)
    covariate: np.ndarray  # (curves,)

    def evaluate(self, terms: np.ndarray, places: Places, rows: slice) -> np.ndarray:
        """(terms, subjects). `terms` (terms, FACTORS) lists the curves of each, and then -1."""
        start, stop, _ = rows.indices(places.below.shape[1])
        values = np.empty((len(terms), stop - start))
        _evaluate(self.tables, self.covariate, terms, places.below, places.fraction, start, values)
        return values


class Shapes(NamedTuple):
    """One covariate's curves (curves, WIDTH), scaled so that equal coefficients are equally plausible."""

    linear: np.ndarray
    smooth: np.ndarray
    missing: np.ndarray
    factors: np.ndarray  # those that stand for it in products: a line, and a soft step at the median
    steps: np.ndarray  # from each knot to the next


def learn_shapes(
    x: np.ndarray, columns: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, Places, list[Shapes]]:
    """The knots of these columns, the subjects' places among them, and each column's curves."""
    knots = learn_knots(x, columns, levels)
    places, shapes = Places.of(x, columns, knots), []
    for covariate, (row, column) in enumerate(zip(knots, columns, strict=True)):
        counts = np.bincount(places.nearest(covariate), minlength=WIDTH)
        shapes.append(
            _category_shapes(counts) if levels[column] else _number_shapes(row[row < np.inf], counts)
        )
    return knots, places, shapes


def learn_knots(x: np.ndarray, columns: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """As `Places.of` takes them. A category's knots are its levels."""
    knots = np.full((len(columns), KNOTS), np.inf)
    for row, column in zip(knots, columns, strict=True):
        own = np.arange(levels[column]) if levels[column] else choose_knots(x[:, column])
        row[: len(own)] = own
    return knots


def choose_knots(values: np.ndarray) -> np.ndarray:
    """Round numbers, closest where patients are many, with enough patients between them and beyond them."""
    values = np.sort(values[values == values])
    n = len(values)
    if n < 2 * MIN_PATIENTS:
        return np.empty(0)
    reach = scipy.special.ndtri(1 - (MIN_PATIENTS - 0.5) / n)
    wanted = np.unique(values[(n * scipy.special.ndtr(reach * _SPACING)).astype(int)])
    if len(wanted) < 2:
        return np.empty(0)
    gaps = np.diff(wanted, prepend=-np.inf, append=np.inf)
    unit = 10.0 ** np.floor(np.log10(np.minimum(gaps[1:], gaps[:-1]) / 2))
    knots = np.round(wanted / unit) * unit
    knots = np.where(np.abs(knots - wanted) < 1e-6 * unit, wanted, knots)
    knots[0] += unit[0] * (knots[0] < wanted[0])
    knots[-1] -= unit[-1] * (knots[-1] > wanted[-1])
    kept, below = [], 0
    counts = zip(
        values.searchsorted(knots, "right").tolist(), values.searchsorted(knots).tolist(), strict=True
    )
    for knot, (up_to, under) in zip(knots.tolist(), counts, strict=True):
        if up_to - below >= MIN_PATIENTS and n - under >= MIN_PATIENTS:
            kept.append(knot)
            below = up_to
    return np.array(kept if len(kept) > 1 else [])


def _number_shapes(knots: np.ndarray, counts: np.ndarray) -> Shapes:
    """`counts` (WIDTH,) are the patients nearest to each knot, and those without a value."""
    mass = counts[: len(knots)] + 0.5
    mass /= mass.sum()

    def standard(curve: np.ndarray) -> np.ndarray:
        curve = curve - mass @ curve
        return curve / np.sqrt(mass @ curve**2)

    steps = 1 - np.tri(len(knots))[:-1]
    steps = _table((steps - (steps @ mass)[:, None]) * _CONTRAST)
    if len(knots) < 3:
        return Shapes(steps, _NONE, _missing(counts), steps, _NONE)
    rank = np.cumsum(mass) - mass / 2
    value, score = standard((knots - knots[0]) / (knots[-1] - knots[0])), standard(scipy.special.ndtri(rank))
    ranked = standard(score + standard(rank))  # skewed values may act more nearly through their ranks
    linear = _table(value[None] if mass @ (value * ranked) > _SYMMETRIC else _SKEWED * [value, ranked])
    linear[0, -1] = _FAR
    grid, waves = _waves()
    waves = waves[:, np.searchsorted(grid, scipy.special.ndtri(rank)).clip(max=len(grid) - 1)]
    waves -= (waves @ mass)[:, None] + np.outer(waves @ (mass * score), score)
    factors = np.array([standard(standard(value + score).clip(-3, 3)), standard(np.tanh(2 * score))])
    waves = waves if len(knots) >= _WAVES + 2 else _principal(waves, mass, 1e-5)
    return Shapes(linear, _table(waves), _missing(counts), _table(factors), steps)


def _category_shapes(counts: np.ndarray) -> Shapes:
    """A curve for each level that enough patients have. A missing value counts as a level."""
    common = np.flatnonzero(counts >= MIN_PATIENTS)
    linear = (np.eye(WIDTH - 1)[common] - (counts[common] / counts.sum())[:, None]) * _CONTRAST / np.sqrt(2)
    return Shapes(_table(linear) if len(common) > 1 else _NONE, _NONE, _NONE, _NONE, _NONE)


def _missing(counts: np.ndarray) -> np.ndarray:
    if min(counts[MISSING], counts.sum() - counts[MISSING]) < MIN_PATIENTS:
        return _NONE
    return _table((np.eye(WIDTH - 1)[[MISSING]] - counts[MISSING] / counts.sum()) * _CONTRAST)


def _table(curves: np.ndarray) -> np.ndarray:
    table = np.zeros((len(curves), WIDTH))
    table[:, : curves.shape[1]], table[:, -1] = curves, _NEAR
    return table


def _principal(curves: np.ndarray, mass: np.ndarray, least: float) -> np.ndarray:
    """Uncorrelated curves that span the same prior, largest first, without those of negligible variance."""
    variances, directions = np.linalg.eigh((curves * mass) @ curves.T)
    return (directions.T @ curves)[variances > least][::-1]


@cache
def _waves() -> tuple[np.ndarray, np.ndarray]:
    """The smoothest departures from a straight line: those of a cubic spline's prior, on normal scores."""
    grid = np.linspace(-4.5, 4.5, 91)
    mass = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
    bends = np.abs(grid - grid[:, None])
    bends -= (bends @ mass)[:, None] + np.outer(bends @ (mass * grid), grid)
    waves = _principal(bends, mass, 1e-9)[:_WAVES]
    sd, fine = np.sqrt(waves**2 @ mass)[:, None], np.linspace(-4.5, 4.5, 4000)
    return fine, np.array([np.interp(fine, grid, wave) for wave in waves / sd * (sd / sd[0]) ** 0.8])


@kernel
def _locate(
    x: np.ndarray, columns: np.ndarray, knots: np.ndarray, index: np.ndarray, fraction: np.ndarray
) -> None:
    for row in range(len(x)):
        for j in range(len(columns)):
            value, below = x[row, columns[j]], 0
            for k in range(1, KNOTS - 1):
                below += (value >= knots[j, k]) & (knots[j, k + 1] < np.inf)
            part = (value - knots[j, below]) / (knots[j, below + 1] - knots[j, below])
            index[j, row] = below if value == value else MISSING
            fraction[j, row] = min(max(part, -1e3), 1e3) if part == part else 0.0


@kernel
def _evaluate(
    tables: np.ndarray,
    covariate: np.ndarray,
    terms: np.ndarray,
    index: np.ndarray,
    fraction: np.ndarray,
    start: int,
    values: np.ndarray,
) -> None:
    for term in range(len(terms)):
        out = values[term]
        for factor in range(FACTORS):
            curve = terms[term, factor]
            if curve < 0:
                break
            table, at, part = (
                tables[curve],
                index[covariate[curve], start:],
                fraction[covariate[curve], start:],
            )
            for i in range(len(out)):
                low = table[at[i]]
                value = low + min(max(part[i], -table[-1]), 1 + table[-1]) * (
                    table[np.uintp(at[i]) + np.uintp(1)] - low
                )
                out[i] = value * out[i] if factor else value
