"""Automatic smooth terms: each number becomes a spline, whose bends are shrunk as far as the data allow."""

from dataclasses import dataclass

import numpy as np

from subforest.models.additive.basis import Curves, choose_knots, learn_shapes
from subforest.models.additive.search import term_table
from subforest.models.design import Design
from subforest.models.expressions import spelled
from subforest.models.formula import Factor, Formula, Term, plain_terms
from subforest.models.schema import Schema
from subforest.stats.regression import NoMaximum, Regression, derivatives, fit_hazards
from subforest.stats.shrinkage import FIRST_SIZE, Kinds, sample

_SHARES = [0.02, 0.15, 0.38, 0.62, 0.85, 0.98]  # of the patients, below each knot
_CHANCE, _SIZE = 0.3, 0.15  # before the data: that a number's effect bends, and by how much
_SWEEPS = 400


@dataclass
class SmoothTerms:
    """Stands in for a formula, or for none. A number that is a term by itself becomes `s(name)`."""

    formula: Formula | None

    def terms(self, schema: Schema, x: np.ndarray) -> list[Term]:
        numbers = {(Factor(name, spelled(name)),): j for j, name in enumerate(schema.names)}
        terms: list[Term] = []
        for term in self.formula.terms(schema, x) if self.formula else plain_terms(schema):
            knots = _knots(x[:, numbers[term]]) if term in numbers else []
            label, source = f"s({term[0].label})", f"rcs({term[0].source}, c({', '.join(knots)}))"
            spline = [(Factor(label, f"{source}[{part}]", part=part),) for part in range(1, len(knots))]
            terms += spline if len(knots) > 2 else [term]
        return terms


def _knots(values: np.ndarray) -> list[str]:
    allowed = choose_knots(values)
    if len(allowed) < 3:
        return []
    nearest = np.abs(allowed - np.nanquantile(values, _SHARES)[:, None]).argmin(axis=1)
    return [f"{knot:.12g}" for knot in allowed[np.unique(nearest)]]


def smooth_splines(design: Design) -> list[list[int]]:
    """The terms of each spline that `SmoothTerms` made, the line first. No formula can name a function s."""
    return [
        terms
        for label, terms in design.groups().items()
        if label.startswith("s(") and design.products[terms[0]][0].part
    ]


def fit_smooth(
    matrix: np.ndarray, time: np.ndarray, status: np.ndarray, splines: list[list[int]], penalty: float
) -> Regression:
    """Cox regression, with each spline's bends under a normal prior of the variance that the data suggest."""
    turn = np.eye(matrix.shape[1])  # to terms whose coefficients are independent before the data
    for spline in splines:
        turn[np.ix_(spline, spline[1:])] = _independent_bends(matrix[:, spline])
    matrix, bends = matrix @ turn, [term for spline in splines for term in spline[1:]]
    penalties, widths = np.full(len(turn), float(penalty)), [len(spline) - 1 for spline in splines]
    variances = _variances(*_bend_derivatives(matrix, time, status, bends, penalty), widths)
    penalties[bends] = 1 / (np.repeat(variances, widths) * matrix[:, bends].var(axis=0) + 1e-10)
    fit = fit_hazards(matrix, time, status, efron=True, penalty=penalties, robust=False)
    return fit._replace(
        coef=turn @ fit.coef,
        model_covariance=turn @ fit.model_covariance @ turn.T,
        means=np.linalg.solve(turn.T, fit.means.T).T,
    )


def _independent_bends(parts: np.ndarray) -> np.ndarray:
    """Combinations (parts, bends) of a spline's parts that vary as the additive model's curves do."""
    parts, one = parts[:: len(parts) // 5000 + 1], np.zeros(1, np.int64)
    _, places, (shapes,) = learn_shapes(parts, one, one)
    curves = Curves(shapes.smooth, np.zeros(len(shapes.smooth), np.int64))
    waves = curves.evaluate(term_table([(c,) for c in range(len(shapes.smooth))]), places, slice(None))
    centred = parts - parts.mean(axis=0)
    # Bends that are uncorrelated, with each other and with the line, and of variance 1.
    scale = centred.std(axis=0) + 1e-300
    root = np.linalg.cholesky(
        (centred / scale).T @ (centred / scale) / len(parts) + 1e-12 * np.eye(len(scale))
    )
    plain = np.linalg.inv(root).T[:, 1:] / scale[:, None]
    shares = waves @ centred @ plain / len(parts)
    return plain @ np.linalg.cholesky(shares.T @ shares + 1e-4 * np.eye(plain.shape[1]))


def _bend_derivatives(
    matrix: np.ndarray, time: np.ndarray, status: np.ndarray, bends: list[int], penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The bends' information and score at the fit without them, net of what the other terms can take up."""
    free, straight = np.setdiff1d(np.arange(matrix.shape[1]), bends), np.zeros(matrix.shape[1])
    try:
        fit = fit_hazards(matrix[:, free], time, status, efron=True, penalty=penalty, robust=False)
    except NoMaximum as error:
        raise NoMaximum(free[error.columns]) from None
    straight[free] = fit.coef
    score, information = derivatives(matrix, time, status, straight)
    shared = information[np.ix_(free.tolist(), bends)]
    return information[np.ix_(bends, bends)] - shared.T @ fit.model_covariance @ shared, score[bends]


def _variances(information: np.ndarray, score: np.ndarray, widths: list[int]) -> list[float]:
    """The posterior mean square of each spline's bends. The seed is fixed, so a cohort has one answer."""
    starts, kind = np.cumsum([0, *widths]), np.zeros(len(widths), np.int64)
    kinds = Kinds(*np.array([[_CHANCE], [1.0], [_SIZE], [len(widths)]]))
    draws = sample(
        information, score, starts, kind, kinds, kind + FIRST_SIZE, _SWEEPS, np.random.default_rng(0)
    ).draws
    return [np.mean(own**2) for own in np.split(draws, starts[1:-1], axis=1)]
