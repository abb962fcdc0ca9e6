"""Carries a fitted regression over to other terms that follow the same curves, without fitting it again.

A file needs other terms than R's. By default a spline's outer knots are the least and the greatest value, and
its inner ones are quantiles, so they must be rounded. A rare level cannot be the reference, since all the
other coefficients would then rest on it. Each old term is regressed on the new ones, and the coefficients
are converted by that linear map. For a new reference, centre or scale, the map is exact.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from subforest.core.errors import InputError
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.stats.regression.hazard import Hazard

_CLOSE = 0.001  # the change in a risk that is accepted
_REWEIGHTINGS = 8


def recoded(
    old: Design, hazards: list[Hazard], candidates: Iterable[list[Term]], x: np.ndarray
) -> tuple[Design, list[Hazard]]:
    """The fit on the first of the candidate terms that keeps the risks of the training set x, or the best.

    Candidates lack the indicators of missing values, which come last in a design.
    """
    attempts = []
    for terms in candidates:
        if (products := terms + old.products[len(terms) :]) == old.products:
            return old, hazards
        with suppress(InputError):  # rounding can leave a term without a value, as in log(x - min(x) + 1)
            attempts.append(carried_over(old, hazards, _with_terms(old, products, x, hazards[0].penalty), x))
            if attempts[-1][2] < _CLOSE:
                break
    if not attempts:
        raise InputError("The formula's statistics cannot be rounded for a file: write them as numbers.")
    return min(attempts, key=lambda attempt: attempt[2])[:2]


def carried_over(
    old: Design, hazards: list[Hazard], new: Design, x: np.ndarray
) -> tuple[Design, list[Hazard], float]:
    """The fit on a new design, and about how far that moves any risk in the training set x."""
    before, after = old.observed(x), new.observed(x)  # an imputed term says nothing about the curve
    coefs = np.array([hazard.coef for hazard in hazards]).T
    ends = [hazard.log_baseline.max(initial=-np.inf) for hazard in hazards]
    final = np.exp(np.minimum(old.matrix(x) @ coefs + ends, 0))
    slopes = final * np.exp(-final)  # the most that a risk moves, at any time, for a unit of its log hazard
    to_old = _linear_map(new, after, old, before, coefs, slopes)
    to_new = _linear_map(old, before, new, after, to_old[:-1] @ coefs, slopes)
    change = np.nan_to_num(after @ (to_old[:-1] @ coefs) + (to_old[-1] - before) @ coefs) * slopes
    if old.covariance.size:
        covariance = to_new[:-1].T @ old.covariance @ to_new[:-1]
        new = replace(new, means=np.append(old.means, 1) @ to_new, covariance=covariance)
    return new, [hazard.reparametrised(to_old, to_new) for hazard in hazards], np.abs(change).max()


def _with_terms(old: Design, products: list[Term], x: np.ndarray, penalty: float) -> Design:
    """The design of other terms, with their means, and with those of them that are aliased."""
    changed = [a != b for a, b in zip(old.products, products, strict=True)]
    aliased = {term: weights for term, weights in old.aliased.items() if not weights[:-1][changed].any()}
    new = replace(old, products=products, aliased=aliased)
    new = replace(new, means=np.where(changed, new.means_among(x), old.means))
    return new if len(aliased) == len(old.aliased) else new.with_aliased(new.observed(x), penalty > 0)


def _linear_map(
    source: Design,
    given: np.ndarray,
    target: Design,
    wanted: np.ndarray,
    coefs: np.ndarray,
    slopes: np.ndarray,
) -> np.ndarray:
    """The weights (terms + 1, terms) by which [given, 1] @ weights is about the `wanted` matrix.

    A term that differs is regressed on the source's terms of the same covariates. `coefs` are the target's.
    """
    size = len(coefs)
    weights, covariates = np.eye(size + 1, size), [frozenset(source.covariates(k)) for k in range(size)]
    differs = ((given != wanted) & (wanted == wanted)).any(axis=0)
    differs[list(source.aliased.keys() - target.aliased.keys())] = True
    for names in {covariates[k] for k in np.flatnonzero(differs)}:
        own = [k for k in np.flatnonzero(differs) if covariates[k] == names]
        using = [k for k in source.estimated if covariates[k] <= names]
        weights[own, own] = np.isin(own, source.offsets)  # an offset keeps its coefficient of 1
        rows = ~np.isnan(given[:, using + own]).any(axis=1) & ~np.isnan(wanted[:, own]).any(axis=1)
        terms, rest = given[rows][:, using], (wanted[:, own] - given[:, own] * weights[own, own])[rows]
        centre, scale = terms.mean(axis=0), np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
        basis = np.column_stack([(terms - centre) / scale, np.ones(len(terms))])
        found = _minimax(basis, rest, coefs[own], slopes[rows])
        found[np.abs(found) < 1e-10 * np.abs(found).max(axis=0)] = 0
        weights[np.ix_(using, own)] = found[:-1] / scale[:, None]
        weights[-1, own] = found[-1] - centre / scale @ found[:-1]
    return weights


def _minimax(basis: np.ndarray, terms: np.ndarray, coefs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Regresses terms on the basis so that the largest change in a risk is small.

    Lawson's algorithm does so by least squares, with ever more weight on the patients who are missed most.
    """
    plain, more = slopes.max(axis=1) + 0.01, np.ones(len(basis))
    for _ in range(_REWEIGHTINGS):
        root = (plain * np.sqrt(more))[:, None]
        found = np.linalg.lstsq(basis * root, terms * root)[0]
        missed = np.abs((terms - basis @ found) @ coefs * slopes).max(axis=1) + 1e-12
        more = more * missed / (more @ missed) + 0.01 / len(basis)
    return found
