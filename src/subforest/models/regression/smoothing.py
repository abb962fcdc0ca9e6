"""Automatic smooth terms: each number becomes a spline, which is shrunk towards a straight line."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.models.additive.basis import Curves, learn_knots, learn_shapes
from subforest.models.additive.selection import term_table
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Component, Term
from subforest.models.formulas.design import Design
from subforest.models.formulas.parser import spelled
from subforest.stats.estimate import covariance, quantiles
from subforest.stats.piecewise.model_averaging import FIRST_SIZE, Kinds, sample
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.likelihood import Likelihood, Point, Terms
from subforest.stats.regression.monotone_likelihood import fit_to_limit
from subforest.stats.regression.risk_sets import RiskSets

_SHARES = [0.02, 0.15, 0.38, 0.62, 0.85, 0.98]  # of the patients, below each knot
_HEAP = 0.15  # a value that over this share of the patients have is a heap, such as a dose of 0
_CHANCE, _SIZE = 0.3, 0.15  # before the data: that a number's effect is not linear, and by how much
_SWEEPS = 400
_SAMPLE = 5000  # patients of a larger cohort, on whom the prior is worked out


def with_splines(given: list[Term], schema: Schema, x: np.ndarray) -> list[Term]:
    """The terms, with the parts of a spline `s(name)` in place of each number that is a term by itself."""
    numbers = {(Component(name, spelled(name)),): j for j, name in enumerate(schema.names)}
    terms: list[Term] = []
    for term in given:
        knots = spline_knots(x[:, numbers[term]]) if term in numbers else []
        label, source = f"s({term[0].label})", f"rcs({term[0].source}, c({', '.join(knots)}))"
        spline = [(Component(label, f"{source}[{part}]", part=part),) for part in range(1, len(knots))]
        terms += spline if len(knots) > 2 else [term]
    return terms


def spline_knots(values: np.ndarray) -> list[str]:
    """Those of the additive model's knots that lie nearest to the quantiles. A curve needs three."""
    if not len(values := _without_heaps(np.sort(values[values == values]))):
        return []
    (allowed,) = learn_knots(values[:, None], np.arange(1), np.zeros(1, np.int64))
    allowed = allowed[allowed < np.inf]
    if len(allowed) < 3:
        return []
    wanted = quantiles(values, _SHARES)
    nearest = np.abs(allowed - wanted[:, None]).argmin(axis=1)
    return [f"{knot:.12g}" for knot in allowed[np.unique(nearest)]]


def _without_heaps(values: np.ndarray) -> np.ndarray:
    """The sorted values, with each heap cut down to a tenth of the rest.

    Where 85% are 0, so are most quantiles, and no knots would be left for the other values.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_heap = counts > _HEAP * len(values)
    most = max(counts[~is_heap].sum() // 10, 2 * MIN_PATIENTS)
    return np.repeat(distinct, np.where(is_heap, counts.clip(max=most), counts))


def smooth_splines(design: Design) -> list[list[int]]:
    """The terms of each of these splines, the line first, by their place among the `estimated` ones."""
    free = design.estimated.tolist()
    return [[free.index(term) for term in terms] for terms in design.smooth() if terms[0] in free]


class Smoother:
    """Cox regression, with a normal prior on each spline's nonlinear parts, whose variance is estimated."""

    def __init__(self, matrix: np.ndarray, offset: Any, splines: list[list[int]], penalty: float) -> None:
        self.rotation = np.eye(matrix.shape[1])  # to terms whose coefficients are independent before the data
        rows = np.array(matrix.T, order="C")
        some = slice(None, None, len(matrix) // _SAMPLE + 1)
        lines = rows[[spline[0] for spline in splines], some].T
        for spline, curves in zip(splines, _prior_curves(lines), strict=True):
            parts = rows[spline]
            rotation = _independent_parts(parts[:, some].T, curves)
            self.rotation[np.ix_(spline, spline[1:])] = rotation
            rows[spline[1:]] = rotation.T @ parts
        self.terms, self.widths = Terms.of(rows.T, offset), [len(spline) - 1 for spline in splines]
        self.nonlinear = np.array([term for spline in splines for term in spline[1:]])
        self.free, self.penalty = np.delete(np.arange(len(rows)), self.nonlinear), penalty

    def fit(self, sets: RiskSets) -> Hazard:
        """The variances come from the score and information of the nonlinear parts, at the linear fit."""
        nonlinear, scale, count = self.nonlinear, self.terms.scale[self.nonlinear], len(self.free)
        lines = Terms(self.terms.Z[self.free], np.zeros(count), np.ones(count), self.terms.offset)
        linear, coef = fit_to_limit(lines, sets, self.penalty), np.zeros(len(self.rotation))
        coef[self.free] = linear.coef
        likelihood = Likelihood(self.terms.Z, sets, offset=self.terms.offset)
        point = likelihood.at(coef)
        information = likelihood.curvature(point).information
        shared = information[self.free[:, None], nonlinear]
        net = information[nonlinear[:, None], nonlinear] - shared.T @ linear.covariance @ shared
        inflation = _design_effect(likelihood, point, nonlinear, information) if sets.needs_robust else 1.0
        net, score = net / inflation, point.score[nonlinear] / inflation
        variances = _variances(net * np.outer(scale, scale), score * scale, self.widths)
        penalties = np.full(len(coef), float(self.penalty))
        penalties[nonlinear] = inflation / (np.repeat(variances, self.widths) * scale**2 + 1e-10)
        fit = fit_to_limit(
            self.terms, sets, penalties, sets.needs_robust, guess=(coef, information + np.diag(penalties))
        )
        return fit.reparametrised(self.rotation, np.linalg.inv(self.rotation))


def _design_effect(likelihood: Likelihood, point: Point, terms: np.ndarray, information: np.ndarray) -> float:
    """By how much weights and clusters inflate the variance of these terms' scores (Rao and Scott, 1981)."""
    shares = likelihood.sets.by_cluster(likelihood.residuals(point, likelihood.means(point))[terms])
    return max(float(np.trace(covariance(shares)) / information.diagonal()[terms].sum()), 1.0)


def _prior_curves(x: np.ndarray) -> Iterator[np.ndarray]:
    """For each column, the additive model's smooth curves at its values: (curves, subjects)."""
    _, places, shapes = learn_shapes(x, np.arange(x.shape[1]), np.zeros(x.shape[1], np.int64))
    for column, shape in enumerate(shapes):
        curves = Curves(shape.smooth, np.full(len(shape.smooth), column))
        yield curves.evaluate(term_table([(c,) for c in range(len(shape.smooth))]), places, slice(None))


def _independent_parts(parts: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """The nonlinear combinations of a spline's parts (subjects, parts) that vary as the `curves` do."""
    centred = parts - parts.mean(axis=0)
    # Nonlinear parts that are uncorrelated, with each other and with the line, and of variance 1.
    scale = centred.std(axis=0) + 1e-300
    correlations = (centred / scale).T @ (centred / scale) / len(parts)
    root = np.linalg.cholesky(correlations + 1e-12 * np.eye(len(scale)))
    plain = np.linalg.inv(root).T[:, 1:] / scale[:, None]
    shares = curves @ centred @ plain / len(parts)
    return plain @ np.linalg.cholesky(shares.T @ shares + 1e-4 * np.eye(plain.shape[1]))


def _variances(information: np.ndarray, score: np.ndarray, widths: list[int]) -> list[float]:
    """The posterior mean square of each spline's nonlinear coefficients. The seed is fixed."""
    starts, kind = np.cumsum([0, *widths]), np.zeros(len(widths), np.int64)
    kinds = Kinds(*np.array([[_CHANCE], [1.0], [_SIZE], [len(widths)]]))
    draws = sample(
        information, score, starts, kind, kinds, kind + FIRST_SIZE, _SWEEPS, np.random.default_rng(0)
    ).draws
    return [np.mean(own**2) for own in np.split(draws, starts[1:-1], axis=1)]
