"""The cohorts of Behning et al. (Biometrical Journal 2024).

Each has n subjects with p standard normal covariates. `setup` says how these act on the two causes: as trees
(1), through interactions (2), or as a file of your own has it. q raises the share of events of interest, and
b the censoring. Times are the numbers 1 to k of equally likely intervals. Two thirds of the subjects of each
status train a method, and the others test it.

The event of interest follows F1(t | X) = 1 - (1 - q + q exp(-t))^exp(eta1). Whoever escapes it has the
competing event at an exponential time of rate exp(eta2). Times are then grouped into intervals 1..k.
exp(eta) spans dozens of orders of magnitude in setup 2, hence expm1 and log1p throughout.
"""

import re
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from subforest.core.errors import InputError
from subforest.core.limits import MAX_SIMULATED_VALUES
from subforest.core.spec import Spec
from subforest.papers.behning.setups import Setup, check_setup, load_setup
from subforest.simulation.replicate import Replicate, named_stream

_LIMIT_DRAWS = 1_000_000
_BLOCK_VALUES = 1_000_000
_load_once = cache(load_setup)  # so that the scenarios of a setup share its interval limits


def _setup(source: Any) -> str:
    if not re.search(r"^[12]$|(^|/)[A-Za-z][A-Za-z0-9_]*\.py$", str(source)):
        raise ValueError("it should be 1, 2, or the path of a .py file named in letters, digits and _")
    return str(source)


SetupSource = Annotated[str, BeforeValidator(_setup)]
EventShare = Annotated[float, Field(gt=0, lt=1)]
CensoringBase = Annotated[float, Field(gt=0, le=1000)]


class Sizes(Spec):
    """The keys that the config shares with the `factors` of any study that uses this generator."""

    n: int = Field(1000, ge=20, le=1_000_000)
    p: int = Field(50, ge=1, le=10_000)
    k: int = Field(20, ge=2, le=1000)

    def check_sizes(self) -> None:
        if self.n * max(self.p, self.k) > MAX_SIMULATED_VALUES:
            raise InputError(f"n times p, and n times k, are each at most {MAX_SIMULATED_VALUES:,}.")


class Scenario(Sizes):
    """q sets the share of events of interest, b the censoring; n subjects, p covariates, k intervals."""

    setup: SetupSource = "1"
    q: EventShare = 0.4
    b: CensoringBase = 1.0

    @property
    def predictors(self) -> Setup:
        return _load_once(self.setup)


class Subjects(NamedTuple):
    """One cohort. `censoring_time` is known even for those whose event came first; `train` is a mask."""

    X: np.ndarray
    time: np.ndarray
    status: np.ndarray
    censoring_time: np.ndarray
    train: np.ndarray


def replicate(seed: int, number: int, times: np.ndarray, **factors: Any) -> Replicate:
    """Any study with the same seed and factors gets the same replicates. y also has each `censoring_time`."""
    scenario = Scenario.of(**factors)
    limits = interval_limits(scenario.predictors, scenario.q, scenario.p, scenario.k, seed)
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


def check(**factors: Any) -> None:
    given = Scenario.of(**factors)
    given.check_sizes()
    check_setup(given.setup, given.p)


def stream(seed: int, purpose: str, scenario: Scenario, replicate: int) -> np.random.SeedSequence:
    """The random stream for one purpose in one replicate. Chunks, threads and job order play no part."""
    return named_stream(seed, purpose, scenario.predictors.name, scenario.q, scenario.b, replicate)


@cache
def interval_limits(setup: Setup, q: float, p: int = 50, k: int = 20, seed: int = 0) -> np.ndarray:
    """The upper limits (k - 1,) of equally likely intervals, from a million event times of both causes."""
    rng = np.random.default_rng(named_stream(seed, "limits", setup.name, float(q)))
    columns = setup.covariates_used or p
    rows = max(1, _BLOCK_VALUES // columns)
    times = [
        _draw_events(setup, q, rng.standard_normal((min(rows, _LIMIT_DRAWS - start), columns)), rng)[0]
        for start in range(0, _LIMIT_DRAWS, rows)
    ]
    return np.quantile(np.concatenate(times), np.arange(1, k) / k)


def simulate(scenario: Scenario, limits: np.ndarray, replicate: int, seed: int = 0) -> Subjects:
    """One replicate. Its training set holds two thirds, rounded down, of each status."""
    rng = np.random.default_rng(stream(seed, "data", scenario, replicate))
    X = rng.standard_normal((scenario.n, scenario.p))
    continuous, cause = _draw_events(scenario.predictors, scenario.q, X, rng)
    event_time = np.searchsorted(limits, continuous) + 1
    censoring_time = 1 + rng.choice(scenario.k, scenario.n, p=censoring_probabilities(scenario.b, scenario.k))
    status = np.where(censoring_time < event_time, 0, cause).astype(np.int8)
    train = np.zeros(scenario.n, bool)
    for code in range(3):
        members = rng.permutation(np.flatnonzero(status == code))
        train[members[: 2 * len(members) // 3]] = True
    return Subjects(X, np.minimum(event_time, censoring_time), status, censoring_time, train)


def true_cif(scenario: Scenario, limits: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Each subject's true risk of the event of interest by the end of each interval: (subjects, k)."""
    log_escape = np.log1p(scenario.q * np.expm1(-np.append(limits, np.inf)))
    return -np.expm1(np.outer(scenario.predictors.rates(X)[0], log_escape))


def censoring_probabilities(b: float, k: int) -> np.ndarray:
    """P(C = t) for t = 1..k, proportional to b^(k + 1 - t)."""
    log_weight = np.arange(k, 0, -1) * np.log(b)
    weight = np.exp(log_weight - log_weight.max())
    return weight / weight.sum()


def _draw_events(
    setup: Setup, q: float, X: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Continuous event times and their causes. A time of cause 1 solves F1(t | X) = u F1(infinity | X)."""
    interest, competing = setup.rates(X)
    ever = -np.expm1(interest * np.log1p(-q))
    first = rng.random(len(X)) < ever
    share = -np.expm1(np.log1p(-rng.random(len(X)) * ever) / interest) / q
    first_time = -np.log1p(-np.minimum(share, np.nextafter(1, 0)))
    return np.where(first, first_time, rng.standard_exponential(len(X)) / competing), np.where(first, 1, 2)
