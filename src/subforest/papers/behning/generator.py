"""Simulated cohorts and their true risks (Behning et al. 2024, section 2.4.1).

The event of interest follows F1(t | X) = 1 - (1 - q + q exp(-t))^exp(eta1). Whoever escapes it has the
competing event at an exponential time of rate exp(eta2). Times are then grouped into intervals 1..k.
exp(eta) spans dozens of orders of magnitude in setup 2, hence expm1 and log1p throughout.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from subforest.papers.behning.setups import Setup
from subforest.simulation.replicate import named_stream

_LIMIT_DRAWS = 1_000_000
_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True)
class Scenario:
    """q sets the share of events of interest, b the censoring; n subjects, p covariates, k intervals."""

    setup: Setup
    q: float
    b: float
    n: int = 1000
    p: int = 50
    k: int = 20


class Subjects(NamedTuple):
    """One cohort. `censoring_time` is known even for those whose event came first; `train` is a mask."""

    X: np.ndarray
    time: np.ndarray
    status: np.ndarray
    censoring_time: np.ndarray
    train: np.ndarray


def stream(seed: int, purpose: str, scenario: Scenario, replicate: int) -> np.random.SeedSequence:
    """The random stream for one purpose in one replicate. Chunks, threads and job order play no part."""
    return named_stream(seed, purpose, scenario.setup.name, float(scenario.q), float(scenario.b), replicate)


@cache
def interval_limits(setup: Setup, q: float, p: int = 50, k: int = 20, seed: int = 0) -> np.ndarray:
    """The upper limits (k - 1,) of equally likely intervals, from a million event times of both causes."""
    rng = np.random.default_rng(named_stream(seed, "limits", setup.name, float(q)))
    columns = setup.reads or p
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
    continuous, cause = _draw_events(scenario.setup, scenario.q, X, rng)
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
    return -np.expm1(np.outer(scenario.setup.rates(X)[0], log_escape))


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
    reached = -np.expm1(np.log1p(-rng.random(len(X)) * ever) / interest) / q
    first_time = -np.log1p(-np.minimum(reached, np.nextafter(1, 0)))
    return np.where(first, first_time, rng.standard_exponential(len(X)) / competing), np.where(first, 1, 2)
