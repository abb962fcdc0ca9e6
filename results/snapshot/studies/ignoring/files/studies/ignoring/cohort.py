"""Synthetic validation cohorts, from the built-in generator `hazards`, followed for five years at most.

x1 is the event's score. The competing event's score is a blend of x1 and x2, whose correlation with x1 is
`shared`. `events` and `competing` are the true risks by five years, and `censored` is the share of the cohort
lost before then. Each cohort also carries what would have been seen had nobody been lost.
"""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd

from subforest.simulation.generators import hazards
from subforest.simulation.generators.population import Population

HORIZON = 5
FIXED = {"p": 2, "horizon": HORIZON, "end": HORIZON, "competing_strength": 0.75}
GRID = np.linspace(-6, 6, 601)  # of x1


def simulate(rng, n, **factors):
    _, complete = hazards.simulate(deepcopy(rng), n=n, **FIXED | factors | {"censored": 0})
    X, y = hazards.simulate(rng, n=n, **FIXED | factors)
    event = Population.of(hazards.Factors.of(**FIXED | factors)).subjects(X.to_numpy().T).event
    X["cox_risk"] = event.risk_alone(0.0)
    y["complete_time"], y["complete_status"] = complete["time"], complete["status"]
    y["risk_given_x1"] = np.interp(X["x1"], GRID, risk_given_x1(**factors))
    return X, y


def true_risk(X, times, **factors):
    if list(times) != [HORIZON]:
        raise ValueError(f"this study's only time is {HORIZON}")
    return hazards.true_risk(X, times, **FIXED | factors)


@cache
def risk_given_x1(**factors):
    """The true risk along GRID, averaged over x2: the calibration curve of any model that ranks by x1."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    X = pd.DataFrame({"x1": np.repeat(GRID, len(nodes)), "x2": np.tile(nodes, len(GRID))})
    return true_risk(X, [HORIZON], **factors).reshape(len(GRID), -1) @ weights / weights.sum()
