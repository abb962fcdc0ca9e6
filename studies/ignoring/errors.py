"""The target of each measure of `validate`, and its errors. The mean error is the bias.

For a measure M, `true_M` is the target, `error_M` the estimate that accounts for competing events less that
target, and `error_M_ignoring` the same for the estimate that ignores them. The target is the measure for the
real-world risk, in the same cohort with nobody lost. For ICI, E50, E90 and Emax it comes from the true
calibration curve.

`error_observed_rule` is the error of a rule of thumb that corrects a Kaplan-Meier risk by two counts.
`c_competing` is Harrell's C of the model's risks for the competing event: a sign of shared predictors.
"""

import numpy as np

from subforest.simulation.data_sets import outcome_of
from subforest.stats.concordance import concordance
from subforest.stats.followup import FollowUp
from subforest.validation.measures import MEASURES
from subforest.validation.measuring import estimates
from subforest.validation.sample import Sample

THRESHOLDS = [0.1]
CURVE_ERRORS = ("ici", "e50", "e90", "emax")
OTHER_C = ("c_wolbers_admin", "c_ipcw")  # with nobody lost, these are Wolbers' C


def measure(y, risk, time, truth):
    seen = Sample(time, outcome_of(y), {"": risk})
    estimated, targets = estimates(seen, MEASURES, THRESHOLDS), true_values(y, risk, time, truth)
    found = {f"true_{name}": value for name, value in targets.items()}
    targets |= dict.fromkeys(OTHER_C, targets["c_wolbers"])
    for (name, approach), value in estimated.items():
        if name != "mean_predicted":  # it uses no outcomes, so it has no error
            name = name.replace("c_harrell", "c_wolbers")
            found[f"error_{name}" + ("_ignoring" if approach == "ignoring" else "")] = value - targets[name]
    counts = np.bincount(seen.outcome.status, minlength=3)[1:]
    corrected = rule_of_thumb(estimated["observed", "ignoring"], *counts)
    for_competing = FollowUp.at(seen.outcome.censoring_others(2), time)
    return found | {
        "error_observed_rule": corrected - targets["observed"],
        "c_competing": concordance(for_competing, seen.rankings[""]).value,
    }


def true_values(y, risk, time, truth):
    outcome = outcome_of({"time": y["complete_time"], "status": y["complete_status"]})
    complete = Sample(time, outcome, {"": risk}, approaches=("accounting",))
    found = estimates(
        complete, [name for name in MEASURES if name not in (*CURVE_ERRORS, *OTHER_C)], THRESHOLDS
    )
    distance = np.abs(risk - (truth if np.array_equal(risk, truth) else y["risk_given_x1"].to_numpy()))
    exact = zip(CURVE_ERRORS, [distance.mean(), *np.quantile(distance, [0.5, 0.9, 1])], strict=True)
    return {name: value for (name, _), value in found.items()} | dict(exact)


def rule_of_thumb(kaplan_meier, events, competing):
    """The real-world risk, exact if the cohort's two hazards keep one ratio. The last two are counts."""
    share = events / (events + competing) if events else 1
    return share * (1 - (1 - kaplan_meier) ** (1 / share))
