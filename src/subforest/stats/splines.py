"""Splines and polynomials, in the bases that R has and that papers report."""

from functools import lru_cache
from typing import Any

import numpy as np

# By the number of knots, the share of values outside each outer one (as Harrell recommends).
_TAILS = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}
_CROWDED = 0.05  # the share of the patients at one value


def natural_basis(x: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """(knots - 1, subjects), as R's `splines::ns`. The knots ascend, and include the outer two."""
    spline, inside = _natural(knots), x.clip(knots[0], knots[-1])
    basis, outside = spline(inside), np.flatnonzero(np.abs(x - inside) > 0)
    basis[outside] += spline(inside[outside], 1) * (x - inside)[outside, None]
    return basis.T


def restricted_basis(x: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """(knots - 1, subjects), as `rms::rcs`: x, then a truncated cubic for each knot but the last two."""
    t = np.array(knots)[:, None]
    past = np.maximum(x - t, 0)
    cubes = past * past * past  # ten times faster than a power
    straightening = (cubes[-1] * (t[-2] - t[:-2]) - cubes[-2] * (t[-1] - t[:-2])) / (t[-1] - t[-2])
    return np.vstack([x, (cubes[:-2] + straightening) / (t[-1] - t[0]) ** 2])


def b_basis(x: np.ndarray, knots: tuple[float, ...], degree: int) -> np.ndarray:
    """(knots + degree - 2, subjects), as R's `splines::bs`. Past the outer knots, the last pieces go on."""
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1)[:, 1:], degree)(x).T


def equally_spaced_basis(x: np.ndarray, segments: int) -> np.ndarray:
    """(values, segments + 3): the cubic B-splines of a P-spline, for x from 0 to 1."""
    distance = np.abs(x[:, None] * segments - np.arange(-1, segments + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def orthogonal_polynomials(x: np.ndarray, degree: int) -> np.ndarray:
    """(degree, powers from 0): the coefficients of R's `poly`, whose values at x are orthonormal."""
    triangle = np.linalg.qr(np.vander(x, degree + 1, increasing=True)).R
    return (np.linalg.inv(triangle) * np.sign(triangle.diagonal())).T[1:]


def inner_knots(x: np.ndarray, count: int, low: float, high: float) -> np.ndarray:
    """The knots of `ns` and `bs`: equally spaced quantiles, moved inwards if they fall on an outer knot."""
    knots = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
    if (knots == low).any() and (knots > low).any():
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if (knots == high).any() and (knots < high).any():
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def harrell_knots(x: np.ndarray, count: int) -> np.ndarray:
    """The knots of `rms::rcs`. Where values repeat, there may be fewer than `count`."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) <= count + 2:
        return values[1:-1]
    # If an end alone is crowded, as with many zeros, its neighbour is a knot, and the rest lie beyond that.
    crowded = counts / len(x) >= _CROWDED
    first, last = crowded[[0, -1]] & ~crowded[1:-1].any()
    rest = np.sort(x[(x >= values[2 * first]) & (x <= values[-1 - 2 * last])])
    tail, left = _TAILS.get(count, 0.025), count - int(first) - int(last)
    knots = np.quantile(rest, np.linspace(tail if left > 2 else 0.5, 1 - tail, left))
    if len(np.unique(knots)) < min(left, 3):
        return np.unique(knots)
    if left > 1 and 5 <= len(rest) < 100:
        knots[0], knots[-1] = knots[0] if first else rest[4], knots[-1] if last else rest[-5]
    return np.unique([*knots, *values[[1, -2]][[first, last]]])


@lru_cache(256)
def _natural(knots: tuple[float, ...]) -> Any:
    """The B-splines but the first, projected on those without curvature at the ends."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, 3, "edge")
    splines = np.eye(len(knots) + 2)[:, 1:]
    curvature = BSpline(padded, splines, 3)([knots[0], knots[-1]], 2)
    return BSpline(padded, splines @ np.linalg.qr(curvature.T, "complete").Q[:, 2:], 3)
