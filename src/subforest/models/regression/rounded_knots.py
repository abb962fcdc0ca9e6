"""A fitted regression on rounded knots, so that its file gives away no patient's value.

By default a spline's outer knots are the least and the greatest value, and its inner ones are quantiles. On
knots that are a little different, a spline with as many terms can follow nearly the same curve. Each exact
term is therefore regressed on the rounded ones, and the coefficients are carried over by that linear map.
The regression is weighted to make the largest change in a training patient's risk small.
"""

from dataclasses import replace

import numpy as np

from subforest.core.notes import note
from subforest.models.formulas.design import Design
from subforest.models.formulas.learnt_constants import ROUNDINGS
from subforest.models.regression.hazard import Hazard

_NOTED = 0.002  # a change in a risk that the user is told of
_REWEIGHTINGS = 8


def shared_terms(
    design: Design, hazards: list[Hazard], covariance: np.ndarray, x: np.ndarray
) -> tuple[Design, list[Hazard], np.ndarray]:
    """The design, the hazards and the terms' `covariance` (which may be empty), for the training set x."""
    if not any(factor.shared for term in design.products for factor in term):
        return design, hazards, covariance
    # A gap that has an indicator takes its term's mean. Any other is imputed, and says nothing of the curve.
    fills = any(map(design.marks_gaps, range(len(design.products))))
    exact = design.matrix(x) if fills else design.with_gaps(x)
    coefs = np.array([hazard.coef for hazard in hazards]).T
    slopes, tries = _slopes(design.matrix(x) @ coefs, hazards), []
    for way, rounding in enumerate(ROUNDINGS):
        rounded = _rounded(design, way)
        matrix = rounded.with_gaps(x)
        if fills:
            matrix = np.where(np.isnan(matrix), np.nanmean(matrix, axis=0), matrix)
        weights, shift = _linear_map(design, exact, matrix, coefs, slopes)
        means = matrix.mean(axis=0) if fills else np.linalg.solve(weights.T, design.means - shift)
        moved = np.nan_to_num(matrix @ (weights @ coefs) + (shift - exact) @ coefs)
        tries.append((np.abs(slopes * moved).max(), way, rounded.centred_on(means), weights, shift))
        if tries[-1][0] < rounding.close:
            break
    change, _, rounded, weights, shift = min(tries, key=lambda each: each[:2])
    if change > _NOTED:
        note(
            "rounded-knots",
            f"A saved model has rounded knots, which moves a few patients' risks by up to {100 * change:.1g} "
            "percentage points; with knots that the formula gives as numbers, nothing moves.",
        )
    back = np.linalg.inv(weights).T
    if design.aliased:  # a term stays out even if rounding has broken its relation
        found = rounded.with_aliased(rounded.with_gaps(x)).aliased
        rounded = replace(rounded, aliased={k: found.get(k, 0 * old) for k, old in design.aliased.items()})
    turned = [_shifted(hazard, shift).turned(back, weights) for hazard in hazards]
    return rounded, turned, back @ covariance @ back.T if covariance.size else covariance


def _rounded(design: Design, way: int) -> Design:
    products = [
        tuple(f._replace(source=f.shared[way], shared=()) if f.shared else f for f in term)
        for term in design.products
    ]
    return replace(design, products=products, aliased={})


def _slopes(logs: np.ndarray, hazards: list[Hazard]) -> np.ndarray:
    """(subjects, causes): the most that a risk moves, at any time, for each unit of its log hazard."""
    reached = np.exp(np.minimum(logs + [h.log_baseline.max(initial=-np.inf) for h in hazards], 0))
    return reached * np.exp(-reached)


def _linear_map(
    design: Design, exact: np.ndarray, rounded: np.ndarray, coefs: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (rounded terms, exact terms) and a shift, so that exact is about rounded @ weights + shift."""
    weights, shift = np.eye(len(coefs)), np.zeros(len(coefs))
    held = {term: frozenset(design.covariates(term)) for term in design.free.tolist()}
    changed = [term for term in held if any(factor.shared for factor in design.products[term])]
    for covariates in {held[term] for term in changed}:
        own = [term for term in changed if held[term] == covariates]
        using = [term for term in held if held[term] <= covariates]
        rows = ~np.isnan(rounded[:, using]).any(axis=1)
        terms, change = rounded[np.ix_(rows, using)], (exact[:, own] - rounded[:, own])[rows]
        centre, scale = terms.mean(axis=0), np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
        basis = np.column_stack([(terms - centre) / scale, np.ones(len(terms))])
        found = _least_maximum(basis, change, coefs[own], slopes[rows])
        weights[np.ix_(using, own)] += found[:-1] / scale[:, None]
        shift[own] = found[-1] - centre / scale @ found[:-1]
    return weights, shift


def _least_maximum(
    basis: np.ndarray, change: np.ndarray, coefs: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Regresses the change on the basis, with ever more weight where it misses the risks most."""
    plain, more = slopes.max(axis=1) + 0.01, np.ones(len(basis))
    for _ in range(_REWEIGHTINGS):
        root = (plain * np.sqrt(more))[:, None]
        found = np.linalg.lstsq(basis * root, change * root)[0]
        missed = np.abs((change - basis @ found) @ coefs * slopes).max(axis=1) + 1e-12
        more = more * missed / (more @ missed) + 0.01 / len(basis)
    return found


def _shifted(hazard: Hazard, shift: np.ndarray) -> Hazard:
    """The same hazard, in terms that are less by `shift`."""
    if hazard.means.size:
        hazard = hazard._replace(means=hazard.means - shift)
    if len(hazard.flat):
        hazard = hazard._replace(beyond=np.append(hazard.beyond[:-1], hazard.beyond @ [*shift, 1]))
    return hazard._replace(log_baseline=hazard.log_baseline + shift @ hazard.coef)
