"""Absolute risks from proportional cause-specific hazards that jump at the event times.

With jumps h_k(u) = r_k dH_k(u), the risk of cause k is F_k(t) = sum over u <= t of S(u-) h_k(u), where S is
the product of 1 - sum of h (Ozenne et al., R Journal 2017;9:440). Jumps that add up to more than 1 are scaled
down to 1, so no risk falls and the risks never sum past 1.

A large cohort has too many event times to visit for every subject. A run of tiny jumps is therefore taken as
one, from its series in r: exact to the second order, with the third estimated. That is right to 1e-7.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.stats.piecewise import CERTAIN

RUN = 8  # runs start and end at multiples of this many event times
TINY = 0.002  # the most hazard in one run
GONE = 1e-13  # a chance of being event-free below which the risks stop changing


class Baselines(NamedTuple):
    times: np.ndarray  # of the events of any cause
    jumps: np.ndarray  # (times, causes)
    totals: np.ndarray  # (runs + 1, causes): H_k at the start of each run
    pairs: np.ndarray  # (runs + 1, causes, causes): the sum of dH_k(u) H_l(u-) up to there

    @classmethod
    def of(cls, curves: list[tuple[np.ndarray, np.ndarray]]) -> "Baselines":
        """From each cause's event times and its cumulative hazard at them."""
        times = np.unique(np.concatenate([own for own, _ in curves]))
        n_runs = len(times) // RUN + 1
        jumps = np.zeros((n_runs * RUN, len(curves)))
        for cause, (own, cumulative) in enumerate(curves):
            jumps[np.searchsorted(times, own), cause] = np.diff(cumulative, prepend=0.0).clip(0)
        before = np.concatenate([np.zeros((1, len(curves))), np.cumsum(jumps, axis=0)])
        by_run = (n_runs, RUN, len(curves))
        pairs = np.zeros((n_runs + 1, len(curves), len(curves)))
        np.cumsum(jumps.reshape(by_run).mT @ before[:-1].reshape(by_run), axis=0, out=pairs[1:])
        return cls(times, jumps, before[::RUN].copy(), pairs)

    def risks(self, relative: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(subjects, times, causes), from the subjects' hazard ratios (subjects, causes)."""
        stops, order = np.unique(np.searchsorted(self.times, times, side="right"), return_inverse=True)
        risks = np.zeros((len(relative), len(stops), relative.shape[1]))
        _integrate(self, np.ascontiguousarray(relative), stops, np.empty((2, relative.shape[1])), risks)
        return risks[:, order]


@step
def _run_hazard(baselines: Any, ratios: Any, first: int, last: int) -> float:
    total = 0.0
    for k in range(len(ratios)):
        total += ratios[k] * (baselines.totals[last, k] - baselines.totals[first, k])
    return total


@step
def _run_chances(baselines: Any, ratios: Any, first: int, last: int, total: float, chances: Any) -> float:
    """Each cause's chance within the runs from `first` to `last`. Returns their sum."""
    totals, pairs, either = baselines.totals, baselines.pairs, 0.0
    for k in range(len(ratios)):
        own = lost = totals[last, k] - totals[first, k]
        for j in range(len(ratios)):
            lost -= ratios[j] * (pairs[last, k, j] - pairs[first, k, j] - totals[first, j] * own)
        chances[k] = max(ratios[k] * lost, 0.0)
        either += chances[k]
    third = 1 + 2 / 3 * ((total - either) / (total + 1e-300)) ** 2
    for k in range(len(ratios)):
        chances[k] *= third
    return either * third


@kernel
def _integrate(
    baselines: Baselines, relative: np.ndarray, stops: np.ndarray, scratch: np.ndarray, risks: np.ndarray
) -> None:
    chances, so_far, jumps = scratch[0], scratch[1], baselines.jumps
    for subject in range(len(relative)):
        ratios, free, at, n_runs = relative[subject], CERTAIN, 0, 1
        so_far[:] = 0.0
        for column in range(len(stops)):
            while at < stops[column] and free > GONE:
                first = at // RUN
                last = min(first + n_runs, stops[column] // RUN) if at % RUN == 0 else first
                total = _run_hazard(baselines, ratios, first, last)
                if last > first and total <= TINY:
                    either = _run_chances(baselines, ratios, first, last, total, chances)
                    for k in range(len(ratios)):
                        so_far[k] += free * chances[k]
                    free, at = free * (1 - either), last * RUN
                    n_runs = min(2 * n_runs, len(jumps)) if total < TINY / 2 else n_runs
                elif last > first + 1:
                    n_runs = (last - first) // 2
                else:
                    end = min((first + 1) * RUN, stops[column])
                    for u in range(at, end):
                        either = 0.0
                        for k in range(len(ratios)):
                            either += ratios[k] * jumps[u, k]
                        share = free / either if either > 1 else free
                        for k in range(len(ratios)):
                            so_far[k] += share * ratios[k] * jumps[u, k]
                        free *= max(1 - either, 0.0)
                    at = end
            for k in range(len(ratios)):
                risks[subject, column, k] = so_far[k]
