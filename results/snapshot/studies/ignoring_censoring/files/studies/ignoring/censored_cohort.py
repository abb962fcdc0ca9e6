"""Synthetic validation cohorts under five kinds of censoring, from the built-in generator `hazards`.

X holds the true risk by five years, which is the model to be validated, and the covariates. y also holds what
would have been seen had nobody been lost.
"""

from copy import deepcopy

import numpy as np

from subforest.simulation.generators import hazards

HORIZON = 5
# With 54% censored, staggered entry lasts about ten years.
FIXED = {"p": 2, "events": 0.3, "competing": 0.2, "competing_strength": 0.75, "censored": 0.54}
KINDS = {
    "independent": {},
    "falling-risk": {"censoring": "uniform", "trend": 10 * np.log(0.92)},
    "drifting-mix": {"censoring": "uniform", "drift": 1.5},
    "sick-leave": {"censoring_effect": 0.5},
    "healthy-leave": {"censoring_effect": -0.5},
}


def simulate(rng, kind, **factors):
    factors = FIXED | KINDS[kind] | factors | {"horizon": HORIZON}
    _, complete = hazards.simulate(deepcopy(rng), **factors | {"censored": 0})
    X, y = hazards.simulate(rng, **factors)
    X["risk"] = hazards.true_risk(X, [HORIZON], **factors)[:, 0]
    y["complete_time"], y["complete_status"] = complete["time"], complete["status"]
    return X, y
