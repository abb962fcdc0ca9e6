"""Net benefit of acting on everyone whose risk is above a threshold (Vickers et al., BMC Med Inform Decis
Mak 2008;8:53): true positives minus false positives x the threshold's odds, per subject."""

import numpy as np

from subforest.stats.censoring_choice import CensoringModel
from subforest.stats.estimate import Estimate, from_terms, mean, total_weight


def benefit(risk: np.ndarray | float, threshold: np.ndarray | float) -> np.ndarray | float:
    """The net benefit of acting on subjects who have this observed risk."""
    return (risk - threshold) / (1 - threshold)


def treat_all(observed: Estimate, threshold: float) -> Estimate:
    return Estimate(float(benefit(observed.value, threshold)), observed.se / (1 - threshold))


def net_benefit(censoring: CensoringModel, risk: np.ndarray, threshold: float) -> Estimate:
    """The net benefit. Its standard error comes from the pseudo-values of those above the threshold."""
    outcome, above = censoring.follow.outcome, risk > threshold
    positive, terms = np.flatnonzero(above), np.zeros(len(risk))
    if not len(positive):
        return from_terms(0.0, terms, outcome)._replace(note="nobody has a risk above the threshold")
    terms[positive] = benefit(censoring.pseudo(positive), threshold)
    terms += censoring.correction(above / (1 - threshold))
    value = mean(above, outcome) * benefit(censoring.observed_above(above.view(np.int8), 1)[0], threshold)
    reached = censoring.follow.take(positive).reaches_horizon
    note = "" if reached else "nobody above the threshold was followed to the horizon"
    return from_terms(float(value), terms, outcome)._replace(note=note)


def decision_curve(censoring: CensoringModel, risk: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The net benefit at each of the ascending thresholds."""
    outcome, exceeded = censoring.follow.outcome, np.searchsorted(thresholds, risk).astype(np.int16)
    above = np.bincount(exceeded, outcome.weight, len(thresholds) + 1)[:0:-1].cumsum()[::-1]
    observed = censoring.observed_above(exceeded, len(thresholds))
    return above / total_weight(outcome) * benefit(observed, thresholds) + 0.0


def threshold_grid(highest: float) -> np.ndarray:
    """At most 80 round thresholds, which run up to the highest risk, or to 0.8."""
    highest = min(max(highest, 1e-4), 0.8)
    step = next(s * 10.0**e for e in range(-6, 0) for s in (1, 2, 5) if highest <= 80.01 * s * 10.0**e)
    return np.round(step * np.arange(1, np.ceil(highest / step - 1e-9) + 1), 8)
