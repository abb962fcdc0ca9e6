"""The cohorts of Behning et al. (Biometrical Journal 2024).

Each has n subjects with p standard normal covariates. `setup` says how these act on the two causes: as trees
(1), through interactions (2), or as a file of your own has it. q raises the share of events of interest, and
b the censoring. Times are the numbers 1 to k of equally likely intervals. Two thirds of the subjects of each
status train a method, and the others test it.
"""

from functools import cache
from typing import Any

import numpy as np

from subforest.papers.behning import factors as options
from subforest.papers.behning.generator import Scenario, Subjects, interval_limits, simulate, stream, true_cif
from subforest.papers.behning.setups import check_setup, load_setup
from subforest.simulation.replicate import Replicate


def replicate(seed: int, number: int, times: np.ndarray, **factors: Any) -> Replicate:
    """Any study with the same seed and factors gets the same replicates. y also has each `censoring_time`."""
    scenario = scenario_of(**factors)
    limits = interval_limits(scenario.setup, scenario.q, scenario.p, scenario.k, seed)
    subjects = simulate(scenario, limits, number, seed)
    by_interval = np.pad(true_cif(scenario, limits, subjects.X[~subjects.train]), ((0, 0), (1, 0)))
    truth = by_interval.take(np.minimum(times, scenario.k).astype(int), axis=1)
    return split(subjects, times, truth, stream(seed, "forest", scenario, number))


def split(subjects: Subjects, times: np.ndarray, truth: np.ndarray | None, seed: Any) -> Replicate:
    """The training set and the test set, in the engine's form."""
    X, train = subjects.X, subjects.train
    columns = {name: getattr(subjects, name) for name in ("time", "status", "censoring_time")}
    y, y_new = ({name: column[rows] for name, column in columns.items()} for rows in (train, ~train))
    return Replicate(X[train], y, X[~train], y_new, times, truth, seed)


@cache
def scenario_of(**factors: Any) -> Scenario:
    given = options.Factors.of(**factors)
    return Scenario(_load_once(given.setup), given.q, given.b, given.n, given.p, given.k)


def check(**factors: Any) -> None:
    given = options.Factors.of(**factors)
    given.check_sizes()
    check_setup(given.setup, given.p)


_load_once = cache(load_setup)  # so that the scenarios of a setup share its interval limits
