"""Cubic splines that are straight beyond their outer knots, in the two bases that papers report."""

from functools import lru_cache
from typing import Any

import numpy as np

# By the number of knots, the share of values outside each outer one (as Harrell recommends).
_TAILS = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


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


def inner_knots(x: np.ndarray, df: int, low: float, high: float) -> np.ndarray:
    """Those of `ns`: equally spaced quantiles, moved inwards where they fall on an outer knot."""
    knots = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, df + 1)[1:-1])
    if (knots == low).any() and (knots > low).any():
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if (knots == high).any() and (knots < high).any():
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def harrell_knots(x: np.ndarray, count: int) -> np.ndarray:
    tail = _TAILS.get(count, 0.025)
    return np.quantile(x, np.linspace(tail, 1 - tail, count))


@lru_cache(256)
def _natural(knots: tuple[float, ...]) -> Any:
    """The B-splines but the first, projected on those without curvature at the ends."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, 3, "edge")
    splines = np.eye(len(knots) + 2)[:, 1:]
    curvature = BSpline(padded, splines, 3)([knots[0], knots[-1]], 2)
    return BSpline(padded, splines @ np.linalg.qr(curvature.T, "complete").Q[:, 2:], 3)
