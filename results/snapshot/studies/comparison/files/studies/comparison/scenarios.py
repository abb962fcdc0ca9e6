"""Fifteen synthetic scenarios. protocol.md says which of them are neutral.

Eleven come from the built-in generator `hazards`, one is a Fine-Gray model, and three are like health
records. Time is in months, and follow-up ends at 72. Unless the study or a scenario's line in scenarios.py
says otherwise, there are 500 subjects. The eleven likewise have 10 covariates, a risk of 30% by month 60 for
each cause, and 30% who drop out.
"""

import fine_gray_model
import records

from subforest.simulation.generators import hazards

COMMON = {"n": 500, "p": 10, "horizon": 60, "end": 72, "step": 1}
REGISTRY = {"categorical": 0.34, "levels": 4, "missing": 0.1, "gaps": "mar", "correlation": 0.3}
SCENARIOS = {
    # A linear model is right.
    "small-linear": {"n": 150, "p": 6, "predictors": 6, "shared": 1, "competing_strength": 0.5},
    "fine-gray": {"n": 300},
    "weak-signal": {"n": 300, "strength": 0.3, "correlation": 0.3},
    # More covariates than subjects.
    "wide-sparse": {"n": 200, "p": 250, "predictors": 4, "correlation": 0.5},
    "wide-dense": {"n": 200, "p": 250, "predictors": 100, "correlation": 0.8},
    # Forms that the ensemble's regression has.
    "unshared": {"p": 20, "predictors": 4, "shared": 0, "effects": "steps", "competing_strength": 1.5},
    "registry": REGISTRY
    | {"n": 1000, "p": 12, "effects": "curved", "events": 0.12, "competing": 0.4, "censoring_effect": 0.4},
    "yearly-crossing": {"predictors": 3, "effects": "products", "timing": "crossing", "step": 12},
    # Forms that it lacks.
    "deep-tree": {"n": 1000, "effects": "tree"},
    "worst-organ": {"effects": "worst", "timing": "fading"},
    "two-profiles": {"predictors": 4, "effects": "distance"},
    "wave": {"predictors": 3, "effects": "wave"},
    # Kinds on which no part of the ensemble was developed.
    **{kind: {"kind": kind} for kind in records.KINDS},
}


def simulate(rng, scenario, **changes):
    return _generator(scenario).simulate(rng, **COMMON | SCENARIOS[scenario] | changes)


def true_risk(X, times, scenario, **changes):
    return _generator(scenario).true_risk(X, times, **COMMON | SCENARIOS[scenario] | changes)


def _generator(scenario):
    if scenario in records.KINDS:
        return records
    return fine_gray_model if scenario == "fine-gray" else hazards
