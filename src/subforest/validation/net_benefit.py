"""Net benefit of acting on everyone whose risk is above a threshold (Vickers et al., BMC Med Inform Decis
Mak 2008;8:53): true positives minus false positives x the threshold's odds, per subject."""

import numpy as np

from subforest.stats.curves import aalen_johansen
from subforest.stats.estimate import Estimate, from_terms
from subforest.stats.followup import FollowUp
from subforest.stats.observed_risk import pseudo_values


def benefit(risk: np.ndarray | float, threshold: np.ndarray | float) -> np.ndarray | float:
    """The net benefit of acting on subjects who have this observed risk."""
    return (risk - threshold) / (1 - threshold)


def treat_all(observed: Estimate, threshold: float) -> Estimate:
    return Estimate(float(benefit(observed.value, threshold)), observed.se / (1 - threshold))


def net_benefit(follow: FollowUp, risk: np.ndarray, threshold: float) -> Estimate:
    """The net benefit. Its standard error comes from the pseudo-values of those above the threshold."""
    positive, terms = np.flatnonzero(risk > threshold), np.zeros(len(risk))
    if not len(positive):
        return from_terms(0.0, terms, follow.outcome)._replace(note="nobody has a risk above the threshold")
    chosen = follow.take(positive)
    terms[positive] = benefit(pseudo_values(chosen), threshold)
    value = len(positive) / len(risk) * benefit(chosen.aalen_johansen()[-1, 0], threshold)
    note = "" if chosen.reaches_horizon else "nobody above the threshold was followed to the horizon"
    return from_terms(float(value), terms, follow.outcome)._replace(note=note)


def decision_curve(follow: FollowUp, risk: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """The number above each of the ascending thresholds, and the net benefit there."""
    exceeded = np.searchsorted(thresholds, risk).astype(np.int16)
    sizes = np.bincount(exceeded, minlength=len(thresholds) + 1)
    cells = (3 * follow.row + follow.outcome.status)[np.argsort(exceeded, kind="stable")]
    counts, observed = follow.counts.copy(), np.empty(len(thresholds))
    for k, leaving in enumerate(np.split(cells, np.cumsum(sizes[:-1]))[:-1]):
        np.subtract.at(counts.ravel(), leaving, 1.0)
        observed[k] = aalen_johansen(counts)[-1, 0] if len(leaving) or not k else observed[k - 1]
    positives = len(risk) - np.cumsum(sizes[:-1])
    return positives, positives / len(risk) * benefit(observed, thresholds) + 0.0


def threshold_grid(highest: float) -> np.ndarray:
    """At most 80 round thresholds, which run up to the highest risk, or to 0.8."""
    highest = min(max(highest, 1e-4), 0.8)
    step = next(s * 10.0**e for e in range(-6, 0) for s in (1, 2, 5) if highest <= 80.01 * s * 10.0**e)
    return np.round(step * np.arange(1, np.ceil(highest / step - 1e-9) + 1), 8)
