"""Absolute risks from proportional cause-specific hazards that jump at the event times.

With jumps h_k(u) = r_k dH_k(u), the risk of cause k is F_k(t) = sum over u <= t of S(u-) h_k(u), where S is
the product of 1 - sum of h (Ozenne et al., R Journal 2017;9:440). Jumps that add up to more than 1 are scaled
down to 1, so no risk falls and the risks never sum past 1.

A large cohort has too many event times to visit for every subject. A run of tiny jumps is therefore taken as
one, from its series in r: exact to the second order, with the third estimated. That is right to 1e-7.
Subjects whose largest hazard ratio rounds up to the same power of 2 take the same runs, so the processor can
move several at once, and nobody's risk depends on who else is predicted.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.stats.piecewise.risks import CERTAIN

RUN = 8  # runs start and end at multiples of this many event times
LANES = 256  # subjects in a block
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
        relative = np.ascontiguousarray(relative)
        powers = _powers(relative)
        subjects = np.argsort(powers, kind="stable")
        risks = np.zeros((len(relative), len(stops), relative.shape[1]))
        _integrate(self, relative, subjects, np.ldexp(1.0, powers[subjects]), stops, _block(relative), risks)
        return risks[:, order]

    def risks_given(self, relative: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """As `risks`, from each subject's `start` (subjects,) to their own times `stop` (subjects, times).

        Each subject joins their block at their start, so nothing is divided by a small chance of reaching it.
        """
        places = np.searchsorted(self.times, np.column_stack([start, stop]), side="right")
        relative, powers = np.ascontiguousarray(relative), _powers(relative)
        subjects = np.lexsort([places[:, 0], powers])
        powers, places = powers[subjects], places[subjects].ravel()
        is_first = (np.arange(len(powers)) - np.searchsorted(powers, powers)) % LANES == 0
        visits = np.lexsort([places, np.cumsum(is_first).repeat(stop.shape[1] + 1)])
        firsts = np.append(np.flatnonzero(is_first), len(powers))
        risks = np.zeros((*stop.shape, relative.shape[1]))
        route = subjects, np.ldexp(1.0, powers), firsts, visits, places
        _integrate_spans(self, relative, route, _block(relative), risks)
        return risks


def _powers(relative: np.ndarray) -> np.ndarray:
    return np.frexp(reduce(np.maximum, relative.T))[1].astype(np.int16)


def _block(relative: np.ndarray) -> "_Block":
    lanes = min(len(relative), LANES)
    return _Block(*np.empty((3, relative.shape[1], lanes)), *np.empty((3, lanes)))


class _Block(NamedTuple):
    """Subjects who are worked on together: (causes, subjects), and then (subjects,)."""

    ratios: np.ndarray
    so_far: np.ndarray  # the risks
    chances: np.ndarray  # of each cause within a run
    free: np.ndarray  # the chance of no event so far
    total: np.ndarray  # the hazard within a run or at a time
    either: np.ndarray  # the chance of any event there


@step
def _left(free: float, chance: float) -> float:
    free *= 1 - chance
    return free if free > GONE else 0.0


@step
def _take_jump(jumps: Any, block: Any, size: int) -> None:
    """Move the first `size` subjects past one event time, with these jumps by cause."""
    ratios, so_far, _, free, total, share = block
    causes = only = 0
    for k in range(len(jumps)):
        causes, only = causes + (jumps[k] > 0), k if jumps[k] > 0 else only
    if causes == 1:  # as nearly always, unless times are rounded
        jump = jumps[only]
        for i in range(size):
            chance = min(ratios[only, i] * jump, 1.0)
            so_far[only, i] += free[i] * chance
            free[i] = _left(free[i], chance)
        return
    _add_up(ratios, jumps, total, size)
    for i in range(size):
        share[i], free[i] = free[i] / max(total[i], 1.0), _left(free[i], total[i])
    for k in range(len(jumps)):
        jump = jumps[k]
        for i in range(size if jump > 0 else 0):
            so_far[k, i] += share[i] * ratios[k, i] * jump


@step
def _add_up(ratios: Any, weights: Any, sums: Any, size: int) -> None:
    for i in range(size):
        sums[i] = 0.0
    for k in range(len(weights)):
        weight = weights[k]
        for i in range(size if weight != 0 else 0):
            sums[i] += ratios[k, i] * weight


@step
def _take_runs(baselines: Any, first: int, last: int, block: Any, size: int, weights: Any) -> None:
    """As `_take_jump`, for all the runs from `first` to `last` at once. `weights` is for scratch."""
    ratios, so_far, chances, free, total, either = block
    totals, pairs = baselines.totals, baselines.pairs
    for k in range(len(weights)):
        weights[k] = totals[last, k] - totals[first, k]
    _add_up(ratios, weights, total, size)
    for i in range(size):
        either[i] = 0.0
    for k in range(len(weights)):
        own = totals[last, k] - totals[first, k]
        for j in range(len(weights)):
            weights[j] = pairs[last, k, j] - pairs[first, k, j] - totals[first, j] * own
        _add_up(ratios, weights, chances[k], size)  # what is lost to earlier events within the runs
        for i in range(size):
            chances[k, i] = max(ratios[k, i] * (own - chances[k, i]), 0.0)
            either[i] += chances[k, i]
    for i in range(size):
        third = 1 + 2 / 3 * ((total[i] - either[i]) / (total[i] + 1e-300)) ** 2
        total[i], free[i] = free[i] * third, _left(free[i], either[i] * third)
    for k in range(len(weights)):
        for i in range(size):
            so_far[k, i] += total[i] * chances[k, i]


@step
def _take_times(
    baselines: Any, at: int, stop: int, bound: float, block: Any, size: int, weights: Any
) -> None:
    """Move subjects whose hazard ratios are under `bound` from the event time `at` to `stop`."""
    n_runs, living = 1, 0
    while at < stop and living < size:
        first, most = at // RUN, 0.0
        last = min(first + n_runs, stop // RUN) if at % RUN == 0 else first
        for k in range(len(weights)):
            most += bound * (baselines.totals[last, k] - baselines.totals[first, k])
        if last > first and most <= TINY:
            _take_runs(baselines, first, last, block, size, weights)
            at, n_runs = last * RUN, min(2 * n_runs, stop) if most < TINY / 2 else n_runs
        elif last > first + 1:
            n_runs = (last - first) // 2
        else:
            end = min((first + 1) * RUN, stop)
            for u in range(at, end):
                _take_jump(baselines.jumps[u], block, size)
            at = end
        while living < size and block.free[living] == 0:
            living += 1


@kernel
def _integrate(
    baselines: Baselines,
    relative: np.ndarray,
    subjects: np.ndarray,
    bounds: np.ndarray,
    stops: np.ndarray,
    block: _Block,
    risks: np.ndarray,
) -> None:
    start, weights = 0, np.empty(relative.shape[1])
    while start < len(subjects):
        size = 0
        while size < min(LANES, len(subjects) - start) and bounds[start + size] == bounds[start]:
            block.free[size] = CERTAIN
            for k in range(len(weights)):
                block.ratios[k, size], block.so_far[k, size] = relative[subjects[start + size], k], 0.0
            size += 1
        for column in range(len(stops)):
            at = stops[column - 1] if column else 0
            _take_times(baselines, at, stops[column], bounds[start], block, size, weights)
            for i in range(size):
                for k in range(len(weights)):
                    risks[subjects[start + i], column, k] = block.so_far[k, i]
        start += size


@kernel
def _integrate_spans(
    baselines: Baselines, relative: np.ndarray, route: Any, block: _Block, risks: np.ndarray
) -> None:
    """Each block, from one of the `firsts` to the next, `visits` its subjects' `places` in turn."""
    subjects, bounds, firsts, visits, places = route
    weights, width = np.empty(relative.shape[1]), risks.shape[1] + 1
    for number in range(len(firsts) - 1):
        first, size = firsts[number], firsts[number + 1] - firsts[number]
        for i in range(size):
            block.free[i] = 0.0
            for k in range(len(weights)):
                block.ratios[k, i], block.so_far[k, i] = relative[subjects[first + i], k], 0.0
        at = places[visits[first * width]]
        for visit in visits[first * width : (first + size) * width]:
            _take_times(baselines, at, places[visit], bounds[first], block, size, weights)
            at, subject, column = places[visit], visit // width, visit % width
            if column == 0:
                block.free[subject - first] = CERTAIN
            for k in range(len(weights) if column else 0):
                risks[subjects[subject], column - 1, k] = block.so_far[k, subject - first]
