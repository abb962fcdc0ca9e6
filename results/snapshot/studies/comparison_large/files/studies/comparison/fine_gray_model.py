"""Synthetic cohorts in which the Fine-Gray model is true.

The risk is F(t | x) = 1 - (1 - F0(t))^exp(x b), with F0(t) = 0.35 (1 - exp(-t / 30)).
"""

import numpy as np
import pandas as pd

CEILING, SCALE = 0.35, 30
EFFECTS = [0.6, -0.5, 0.4, -0.3, 0.3, 0.2]  # of the first covariates


def simulate(rng, n, p, end, step, horizon):
    X = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
    reached = 1 - rng.random(n) ** (1 / _ratios(X))  # the baseline risk at which each has the event
    has_event = reached < CEILING
    time = rng.exponential(horizon * np.exp(-0.5 * X.x0.to_numpy()))  # of the competing event
    time[has_event] = -SCALE * np.log1p(-reached[has_event] / CEILING)
    time, censoring = step * np.ceil([time / step, np.minimum(rng.exponential(100, n), end) / step])
    status = np.where(has_event, 1, 2) * (time <= censoring)
    return X, pd.DataFrame({"time": np.minimum(time, censoring), "status": status})


def true_risk(X, times, **factors):
    return 1 - (1 + CEILING * np.expm1(-np.asarray(times) / SCALE)) ** _ratios(X)[:, None]


def _ratios(X):
    return np.exp(X.to_numpy()[:, : len(EFFECTS)] @ EFFECTS)
