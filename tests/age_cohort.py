"""A synthetic cohort with age as its time scale, whose hazards are known, and a model of it."""

from functools import cache

import numpy as np
import pandas as pd

from subforest import RiskEnsemble


def by_age(size=2500, seed=0, factor=1.0):
    """The event's hazard is `factor` x 0.02 exp(0.6 marker), and that of death 0.01 exp((age - 60) / 10)."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"marker": rng.normal(size=size), "male": rng.integers(2, size=size)})
    entry, draws = rng.uniform(50, 90, size), rng.exponential(size=(2, size))
    ends = np.array(
        [
            entry + rng.uniform(5, 25, size),
            entry + draws[0] / (factor * 0.02 * np.exp(0.6 * X.marker)),
            60 + 10 * np.log(np.exp((entry - 60) / 10) + 10 * draws[1]),
        ]
    )
    return X, pd.DataFrame({"entry": entry, "time": ends.min(axis=0), "status": ends.argmin(axis=0)})


@cache
def model_by_age():
    return RiskEnsemble(n_estimators=0, random_state=0).fit(*by_age())
