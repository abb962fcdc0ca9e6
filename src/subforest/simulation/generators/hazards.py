"""Synthetic cohorts with an event of interest, a competing event and a known true risk.

Covariates are standard normal, or categories cut from such values. A few of them make a score for each cause,
which sets that cause's hazard. The hazards are scaled so that the population has the stated risks by the
horizon, and censoring so that it takes the stated share. Censoring and missing values never change the
truth.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from subforest.core.outcome import CENSORED, check_horizons, to_ten_digits
from subforest.simulation.generators import covariates
from subforest.simulation.generators.causes import incidence
from subforest.simulation.generators.factors import Factors
from subforest.simulation.generators.population import Population

__all__ = ["Factors", "simulate", "true_risk"]
check = Factors.of  # the engine calls this on every scenario before any job


def simulate(rng: np.random.Generator, **factors: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates, and each subject's time, status and censoring time (infinite if there is none).

    From one state of `rng`, scenarios that differ only in censoring or missingness have the same subjects.

    >>> X, y = simulate(np.random.default_rng(1), n=20_000, censored=0.6)
    >>> X.shape, list(y), round(float(np.mean(y.status == 0)), 1)
    ((20000, 10), ['time', 'status', 'censoring_time'], 0.6)
    """
    scenario = Factors.of(**factors)
    population = Population.of(scenario)
    shares = rng.uniform(np.finfo(float).tiny, 1, (3, scenario.n))
    normal = covariates.draw_normal(rng, scenario.p, scenario.n, scenario.correlation)
    subjects = population.subjects(covariates.predictors(normal, scenario))
    time, status = population.first_events(subjects, shares[:2])
    censoring = population.censoring_times(subjects, shares[2])
    y = {
        "time": np.minimum(time, censoring),
        "status": np.where(time <= censoring, status, CENSORED),
        "censoring_time": censoring,
    }
    return covariates.table(rng, normal, scenario), pd.DataFrame(y, copy=False)


def true_risk(X: pd.DataFrame, times: ArrayLike, **factors: Any) -> np.ndarray:
    """The risk of the event of interest (subjects, times), given the covariates before any went missing.

    >>> X, y = simulate(np.random.default_rng(1), n=20_000, events=0.2)
    >>> true_risk(X, [1, 5], events=0.2).mean(axis=0).round(2)
    array([0.06, 0.2 ])
    """
    scenario = Factors.of(**factors)
    event, other, _ = Population.of(scenario).subjects(covariates.predictors_of(X, scenario))
    times = check_horizons(times, np.inf)
    if scenario.step:
        times = scenario.step * np.floor(to_ten_digits(times / scenario.step))
    risks = np.zeros((len(X), len(times)))
    for column in np.flatnonzero(times):
        risks[:, column] = incidence(event, other, np.log(times[column] / scenario.horizon))
    return risks
