"""Regression whose likelihood has no maximum, or one that is hard to find.

When nobody at some level has the event, the likelihood keeps rising as that level's coefficient falls
(Heinze and Schemper, Biometrics 2001;57:114). The other coefficients meanwhile converge, to the values that
R's `coxph` prints. A vanishing penalty finds that limit, and the directions in which the likelihood is flat.

At the limit, patients of that level have a risk of exactly 0, which no cohort can show. So in the flat
directions alone, the coefficients that make risks are the mode under a weak normal prior. That gives the
level about as much risk as half an event would.
"""

from typing import Any

import numpy as np

from subforest.stats import newton
from subforest.stats.estimate import covariance
from subforest.stats.regression.fitting import NoMaximum, fit_hazards, hazard_at
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.likelihood import Likelihood, Point, Terms
from subforest.stats.regression.risk_sets import RiskSets

_VANISHING, _FLAT = 1e-8, 1e-5  # the penalty, and the information below which a direction is flat
_OUTLYING = 20.0  # median distances from the median
_PRIOR_SD = 2.0  # of the log hazard ratio over a term's range


def fit_to_limit(
    terms: Terms,
    sets: RiskSets,
    penalty: Any = 0.0,
    robust: bool = False,
    guess: tuple[np.ndarray, np.ndarray] | None = None,
) -> Hazard:
    """The fit of `fit_hazards`, or that of the limit where that finds no maximum. Errors may be `robust`."""
    try:
        fit, influence = fit_hazards(terms, sets, penalty, robust, guess)
    except NoMaximum:
        fit, influence = _fit_at_limit(terms, sets, np.broadcast_to(penalty, len(terms.Z)), robust)
        typical = _by_medians(terms) if len(fit.divergent) else terms
        if (shrunk := terms.scale / typical.scale).max() > _OUTLYING:
            again = _fit_at_limit(typical, sets, penalty * shrunk**2, robust)
            fit, influence = min((fit, influence), again, key=lambda found: len(found[0].divergent))
    if not robust:
        return fit
    # The penalty counts as a prior. Without its share, a level that has no events would look certain.
    prior = fit.covariance * (penalty * terms.scale**2) @ fit.covariance if np.any(penalty) else 0
    return fit._replace(covariance=covariance(influence) + prior, naive=fit.covariance)


def _by_medians(terms: Terms) -> Terms:
    """Standardised by medians. Beside a few values such as 9999, the others' differences would look flat."""
    centre = np.median(terms.Z, axis=1)
    Z = terms.Z - centre[:, None]
    scale = np.array([np.median(np.abs(own[own != 0])) if own.any() else 1.0 for own in Z]).clip(1e-6, 1)
    return terms._replace(
        Z=Z / scale[:, None], centre=terms.centre + centre * terms.scale, scale=terms.scale * scale
    )


def _fit_at_limit(
    terms: Terms, sets: RiskSets, penalty: np.ndarray, robust: bool
) -> tuple[Hazard, np.ndarray]:
    # Uncorrelated terms lose no digits, as the powers of a calendar year would.
    rotation = _uncorrelating(terms.Z, np.flatnonzero(penalty == 0))
    rotated = Likelihood(rotation.T @ terms.Z, sets, penalty + _VANISHING, terms.offset)
    limit, information = _newton(rotated)
    sizes, directions = np.linalg.eigh(information)
    is_flat = sizes < _FLAT
    curved, flat = rotation @ directions[:, ~is_flat], _sparse((rotation @ directions[:, is_flat]).T)
    at_limit, inverse = rotation @ limit.coef, curved / sizes[~is_flat] @ curved.T
    if not len(flat):  # then the penalty is not needed
        limit, information = _newton(Likelihood(rotated.Z, sets, penalty, terms.offset), limit.coef)
        at_limit, inverse = rotation @ limit.coef, rotation @ np.linalg.solve(information, rotation.T)

    likelihood = Likelihood(terms.Z, sets, penalty, terms.offset)
    coef, root = _mode(likelihood, at_limit, flat)
    if not information.any():  # the limit is not found
        at_limit = coef
    to_limit = at_limit - coef
    event_shifts = to_limit @ terms.Z[:, sets.events]
    # If the limit only takes some patients out of the risk sets, the others keep its baseline.
    keeps_baseline = np.ptp(event_shifts) < 1e-3
    point = likelihood.at(at_limit if keeps_baseline else coef)
    fit, influence = hazard_at(likelihood, terms, point, likelihood.means(point), inverse, robust)
    root = root / terms.scale[:, None]
    anchor = np.median(event_shifts) + to_limit / terms.scale @ terms.centre
    return fit._replace(
        coef=coef / terms.scale,
        covariance=fit.covariance + root @ root.T,
        log_baseline=fit.log_baseline + (anchor if keeps_baseline else 0),
        divergent=flat / terms.scale if len(flat) else fit.divergent,
        to_limit=np.append(to_limit / terms.scale, -anchor) if len(flat) else fit.to_limit,
    ), np.hstack([influence, root])


def _uncorrelating(Z: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A matrix whose transpose makes the `chosen` terms uncorrelated, and leaves the others. A patient with
    an outlying value counts less."""
    rotation, own = np.eye(len(Z)), Z[chosen] / np.abs(Z[chosen] / _OUTLYING).max(axis=0, initial=1)
    sizes, directions = np.linalg.eigh(own @ own.T / Z.shape[1])
    rotation[np.ix_(chosen, chosen)] = directions / np.sqrt(np.where(sizes > 1e-14, sizes, 1))
    return rotation


def _sparse(directions: np.ndarray) -> np.ndarray:
    """The directions at length 1, without the traces of other terms that the vanishing penalty leaves."""
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (np.linalg.norm(directions, axis=0) > 1e-4)


def _newton(likelihood: Likelihood, start: np.ndarray | None = None) -> tuple[Point, np.ndarray]:
    """The maximum and its information. That is 0 if hazards overflow before the maximum is reached."""
    zeros = np.zeros(len(likelihood.Z))

    def step_from(coef: np.ndarray) -> np.ndarray | None:
        information = likelihood.curvature(point := likelihood.at(coef)).information
        if not np.isfinite(information).all():
            return zeros + np.nan
        step = np.linalg.lstsq(information, point.score, rcond=1e-15)[0]
        return None if step @ point.score < 1e-14 else step

    with np.errstate(all="ignore"):
        coef = newton.maximise(
            lambda coef: likelihood.at(coef).loglik, step_from, zeros if start is None else start
        )
        point = likelihood.at(zeros if coef is None else coef)
        return point, np.diag(zeros) if coef is None else likelihood.curvature(point).information


def _mode(likelihood: Likelihood, at_limit: np.ndarray, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients under the prior in the `flat` directions, and a root of their covariance in those."""
    if not len(flat):
        return at_limit, flat.T
    Z = likelihood.Z
    weights = np.maximum(np.ptp(Z, axis=1), 1) / _PRIOR_SD
    # Along these directions, the prior is standard normal around `nearest`.
    basis = np.linalg.qr((flat * weights).T).Q / weights[:, None]
    nearest = at_limit - basis @ (basis.T @ (weights**2 * at_limit))
    point, information = _newton(
        Likelihood(basis.T @ Z, likelihood.sets, 1.0, likelihood.offset + nearest @ Z)
    )
    return nearest + basis @ point.coef, basis @ np.linalg.cholesky(np.linalg.inv(information))
