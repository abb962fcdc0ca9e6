"""Synthetic cohorts with an event of interest, a competing event and a known true risk.

Covariates are standard normal, or categories cut from such values. A few of them make a score for each cause,
which sets that cause's hazard. The hazards are scaled so that the population has the stated risks by the
horizon, and censoring so that it takes the stated share. Censoring, sampling and missing values never
change the truth.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from subforest.core.errors import InputError
from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import OTHER_COLUMNS
from subforest.simulation.generators import covariates
from subforest.simulation.generators.causes import incidence
from subforest.simulation.generators.factors import Factors
from subforest.simulation.generators.population import Population
from subforest.stats.risk_table import RiskTable

__all__ = ["Factors", "simulate", "true_risk"]
check = Factors.of  # the engine calls this on every scenario before any job
_TINY = np.finfo(float).tiny


def simulate(rng: np.random.Generator, **factors: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates, and each subject's time, status and censoring time (infinite if there is none).

    If the scenario calls for them, y also has entry, weight and cluster, and X has `recruited`. From one
    state of `rng`, scenarios that differ only in censoring or missingness have the same subjects.

    >>> X, y = simulate(np.random.default_rng(1), n=20_000, censored=0.6)
    >>> X.shape, list(y), round(float(np.mean(y.status == 0)), 1)
    ((20000, 10), ['time', 'status', 'censoring_time'], 0.6)
    """
    scenario = Factors.of(**factors)
    population = Population.of(scenario)
    shares = rng.uniform(_TINY, 1, (3, scenario.n))
    cluster, recruited = np.arange(scenario.n) // scenario.cluster_size, shares[2]
    normal = covariates.drifted(_normal_by_cluster(rng, scenario, cluster), recruited, scenario.drift)
    frailty = rng.standard_normal(cluster[-1] + 1)[cluster] if scenario.frailty else 0.0
    subjects = population.subjects(covariates.predictors(normal, scenario), recruited, frailty)
    time, status = population.first_events(subjects, shares[:2])
    entry = population.entry_times(rng, scenario.n)
    censoring = population.censoring_times(subjects, recruited, entry)
    y = {
        "time": np.minimum(time, censoring),
        "status": np.where(time <= censoring, status, CENSORED),
        "censoring_time": censoring,
    }
    rows: Any = slice(None)
    if scenario.entry or scenario.sampling != "all":
        y |= {"entry": entry} if scenario.entry else {}
        rows, chance = _sample(rng, scenario, y, normal[0])
        y |= {"weight": 1 / chance.clip(_TINY)} if scenario.sampling != "all" else {}
    y |= {"cluster": cluster} if scenario.cluster_size > 1 else {}
    X = covariates.table(rng, normal[:, rows], scenario)
    if scenario.changes_with_recruitment:
        X["recruited"] = recruited[rows]
    outcomes = pd.DataFrame({name: column[rows] for name, column in y.items()}, copy=False)
    outcomes.attrs[OTHER_COLUMNS] = ["censoring_time"]
    return X, outcomes


def true_risk(X: pd.DataFrame, times: ArrayLike, given: Any = None, **factors: Any) -> np.ndarray:
    """The risk of the event of interest (subjects, times), given the covariates before any went missing.

    It runs from time 0, or for someone who is free of events at the time `given`. It is averaged over the
    frailty, which no method can see.

    >>> X, y = simulate(np.random.default_rng(1), n=20_000, events=0.2)
    >>> true_risk(X, [1, 5], events=0.2).mean(axis=0).round(2)
    array([0.06, 0.2 ])
    """
    scenario = Factors.of(**factors)
    population, predictors = Population.of(scenario), covariates.predictors_of(X, scenario)
    if scenario.trend and "recruited" not in X:
        raise InputError("With a trend, X must have the column recruited.")
    recruited = X["recruited"].to_numpy() if scenario.trend else 0.5
    log_times = _log_times(check_horizons(times, np.inf), scenario)
    start = None if given is None else _log_times(check_horizons(given, np.inf), scenario)
    risks, free = np.zeros((len(X), len(log_times))), np.zeros(len(X))
    for frailty, weight in _normal_nodes(scenario.frailty):
        event, other, _ = population.subjects(predictors, recruited, frailty)
        for column in np.flatnonzero(log_times > np.log(_TINY)):
            risks[:, column] += weight * incidence(event, other, log_times[column])
        if start is not None:
            risks -= weight * incidence(event, other, start)[:, None]
            free += weight * np.exp(-event.cumulative_hazard(start) - other.cumulative_hazard(start))
    if start is None:
        return risks
    return np.where(log_times > start[:, None], risks.clip(0, free[:, None]) / free.clip(_TINY)[:, None], 0)


def _normal_by_cluster(rng: np.random.Generator, scenario: Factors, cluster: np.ndarray) -> np.ndarray:
    own = covariates.draw_normal(rng, scenario.p, scenario.n, scenario.correlation)
    if scenario.cluster_size == 1:
        return own
    shared = covariates.draw_normal(rng, scenario.p, cluster[-1] + 1, scenario.correlation)[:, cluster]
    return np.sqrt(1 - scenario.cluster_correlation) * own + np.sqrt(scenario.cluster_correlation) * shared


def _sample(
    rng: np.random.Generator, scenario: Factors, y: dict[str, np.ndarray], x1: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Marks those who enter and are sampled, and gives each subject's chance of that."""
    cohort = Outcome(to_ten_digits(y["time"]), y["status"], [EVENT, COMPETING], entry=y.get("entry"))
    enters, is_case = cohort.time > cohort.entries, cohort.status == EVENT
    chance = enters.astype(float)
    if scenario.sampling == "survey":
        chance *= np.minimum(scenario.sampled * (1 + (x1 > 0)) * (1 + is_case), 1)
    elif scenario.sampling == "case-cohort":
        chance[~is_case] *= scenario.sampled
    elif scenario.sampling == "nested" and enters.any():
        chance[enters] = _chance_if_nested(cohort.take(enters), scenario.controls)
    return rng.uniform(size=scenario.n) < chance, chance


def _chance_if_nested(cohort: Outcome, controls: int) -> np.ndarray:
    """The chance of being a case or ever a control (Samuelsen 1997).

    Each of the others who are at risk at a case's time becomes its control with the same chance.
    """
    table = RiskTable.of(cohort)
    passed_over = (1 - controls / np.maximum(table.at_risk - 1, 1)).clip(1e-16)
    never = table.sum_while_at_risk(table.events[:, 0] * np.log(passed_over))
    return np.where(cohort.status == EVENT, 1, -np.expm1(never))


def _log_times(times: np.ndarray, scenario: Factors) -> np.ndarray:
    """In horizons, as the causes count them. In discrete time, nothing happens between the steps."""
    if scenario.step:
        times = scenario.step * np.floor(to_ten_digits(times / scenario.step))
    return np.log(np.maximum(times / scenario.horizon, _TINY))


def _normal_nodes(frailty: float) -> Iterable[tuple[float, float]]:
    """Standard normal values and their weights for the trapezoid rule, closer if the frailty is stronger."""
    if not frailty:
        return [(0.0, 1.0)]
    nodes = np.linspace(-5.5, 5.5, 16 + int(20 * frailty))
    density = np.exp(-(nodes**2) / 2)
    return zip(nodes, density / density.sum(), strict=True)
