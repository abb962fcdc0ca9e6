"""Baseline hazards as a file holds them: pooled into periods, within which they rise in equal steps.

An exact baseline steps on the day of each event, by 1 over the summed hazard ratios of those at risk. Two
steps therefore give away the hazard ratio, and so the covariates, of the patient who left between them. A
period's total says nothing of the kind. It is cut into as many equal steps as it had, because a product-limit
risk depends on their size. Risks are read along straight lines between those steps.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import Pooling, roundest
from subforest.core.limits import MAX_ROWS
from subforest.stats.estimate import ratio
from subforest.stats.regression.product_limit import Baselines

GRAIN = 0.002  # to which a cumulative hazard's logarithm is rounded. That moves a risk by under 0.0004
NEAR = 0.001  # `matched` leaves risks alone that are this close
# `matched` takes these in turn: how many pieces it may move, the weight of earlier risks, and its rounds.
_STAGES = ((16, 0.05, 20), (120, 0.05, 30), (0, 0.01, 30), (0, 0.002, 30), (0, 0.0, 400))
_ANCHORS = 10  # times between the horizons
_PATIENTS, _ROWS = 1000, 2000  # that are compared, and the errors that steer one round


class PooledHazards(NamedTuple):
    times: np.ndarray  # 0, and the end of each period
    hazards: np.ndarray  # (times, causes): cumulative
    steps: np.ndarray  # (times,): how many lead up to each

    @classmethod
    def of(cls, poolings: Sequence[Pooling], curves: Sequence[np.ndarray]) -> "PooledHazards":
        """From each cause's pooling, and its cumulative hazard at that pooling's times."""
        times = np.unique(np.concatenate([pooling.knots for pooling in poolings]))
        hazards = pooled_sums(poolings, curves, times)
        squares = pooled_sums(poolings, [np.cumsum(np.diff(c, prepend=0.0) ** 2) for c in curves], times)
        steps = ratio(_rises(hazards) ** 2, _rises(squares)).max(axis=1).round().clip(1)
        sudden = np.diff(times, prepend=0.0) <= 1e-8 * times
        # Where time moves in whole units, a rarer cause steps together with the common ones.
        own, total = np.flatnonzero(sudden), _rises(hazards).sum(axis=1)
        gaps = np.diff(times[own])
        for end in own[1:][(np.diff(own) == 2) & (gaps < 1.5 * gaps.min(initial=np.inf))]:
            if total[end - 1] < total[end]:
                hazards[end - 1], steps[end - 1] = hazards[end - 2], 1
        return cls(times, hazards, np.where(sudden, 1, steps).astype(np.int64))

    def is_sound(self, n_causes: int) -> bool:
        """Whether numbers that came from a file make such hazards."""
        shapes = self.hazards.shape == (*self.times.shape, n_causes) == (*self.steps.shape, n_causes)
        if not (shapes and self.steps.dtype == np.int64 and np.isfinite(self.hazards).all()):
            return False
        rising = np.all(np.diff(self.times) > 0) and np.all(np.diff(self.hazards, axis=0, prepend=0) >= 0)
        return bool(rising and self.steps.min() > 0 and self.steps.sum(dtype=float) <= 2 * MAX_ROWS)

    def rounded(self) -> "PooledHazards":
        """So that periods of one event, as between two horizons, do not give that step's exact size."""
        with np.errstate(divide="ignore"):
            return self._replace(
                hazards=np.maximum.accumulate(np.exp(np.round(np.log(self.hazards) / GRAIN) * GRAIN))
            )

    def with_steps(self, steps: np.ndarray) -> "PooledHazards":
        """In fewer steps, which leave a patient with these very hazards the same risks."""
        rises = _rises(self.hazards)
        total = rises.sum(axis=1)
        merged = steps * (1 - (1 - total / self.steps).clip(0) ** (self.steps / steps))
        kept = np.where(steps < self.steps, ratio(merged, total), 1)
        return PooledHazards(self.times, np.cumsum(rises * kept[:, None], axis=0), steps)

    def each_step(self) -> tuple[np.ndarray, np.ndarray]:
        """The time of every step, and the cumulative hazards (steps, causes) after it."""
        ends = np.cumsum(self.steps)
        places = np.arange(1, ends[-1] + 1)
        hazards = np.column_stack([np.interp(places, ends, own) for own in self.hazards.T])
        return np.interp(places, ends, self.times), hazards

    def baselines(self) -> Baselines:
        times, hazards = self.each_step()
        return Baselines.of([(times, own) for own in hazards.T])

    def errors(self, relative: np.ndarray, horizons: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """Each patient's largest distance from the `exact` risks, as `matched` takes them."""
        return np.abs(self.baselines().risks(relative, horizons) - exact).max(axis=(1, 2))

    def matched(self, relative: np.ndarray, horizons: np.ndarray, exact: np.ndarray) -> "PooledHazards":
        """Cause-specific hazards, moved so as to give the `exact` risks (patients, horizons, causes).

        Those risks depend on which cause came first within a period, and pooling forgets that. Levenberg and
        Marquardt's method takes the errors out again, while it holds earlier risks where they are as far as
        it can. It sees only the risks at the horizons, so it adds nothing to the file that these would not
        tell. `relative` holds the hazard ratios (patients, causes), and each horizon is one of the `times`.
        """
        earlier = self.times[self.times < horizons.max()]
        times = np.append(horizons, earlier[1 :: len(earlier) // _ANCHORS + 1])
        best, pooled = self, self.baselines()
        for pieces, weight, rounds in _STAGES:
            if (errors := best.errors(relative, horizons, exact)).max() <= NEAR:
                break
            order = np.argsort(-errors, kind="stable")
            some = np.union1d(order[: _PATIENTS // 2], order[:: 2 * len(order) // _PATIENTS + 1])
            targets = pooled.risks(relative[some], times)
            targets[:, : len(horizons)] = exact[some]
            weights = np.where(np.arange(len(times)) < len(horizons), 1, weight)
            start = self._finer(horizons.max(), pieces) if pieces else best
            best = start._fitted(
                relative[some], times[weights > 0], targets[:, weights > 0], weights[weights > 0], rounds
            )
        return best

    def _fitted(
        self, relative: np.ndarray, times: np.ndarray, targets: np.ndarray, weights: np.ndarray, rounds: int
    ) -> "PooledHazards":
        def excess(trial: PooledHazards) -> np.ndarray:
            error = trial.baselines().risks(relative, times) - targets
            return weights[:, None] * (error - error.clip(-NEAR / 2, NEAR / 2))

        best, damping = self, 1e-2
        left = excess(best)
        for _ in range(rounds):
            if np.abs(left[:, weights == 1]).max() <= NEAR / 4 or damping > 1e6:
                break
            worst = np.argsort(-np.abs(left), axis=None)[: min(np.count_nonzero(left), _ROWS)]
            rows = np.unravel_index(worst, left.shape)
            slopes = best._slopes(relative[rows[0]], times[rows[1]], rows[2]) * weights[rows[1], None]
            pull = _ridge(slopes, left[rows], damping)
            rises = _rises(best.hazards) * np.exp(-pull.clip(-1, 1).reshape(best.hazards.shape))
            trial = best._replace(hazards=np.cumsum(rises, axis=0))
            if np.sum((new := excess(trial)) ** 2) < np.sum(left**2):
                best, left, damping = trial, new, max(damping / 3, 1e-10)
            else:
                damping *= 4
        return best

    def _finer(self, until: float, pieces: int) -> "PooledHazards":
        """The same steps in shorter periods, which `matched` can move separately."""
        (times, hazards), ends = self.each_step(), np.cumsum(self.steps)
        passed = np.searchsorted(times, until, side="right")
        new = np.setdiff1d(np.ceil(passed * np.linspace(0, 1, pieces)[1:] ** 1.5).astype(np.int64), ends)
        leeway = (times[new] - times[new - 1]) / 4
        times[new - 1] = list(map(roundest, times[new - 1] - leeway, times[new - 1] + leeway))
        ends = np.union1d(ends, new)
        return PooledHazards(times[ends - 1], hazards[ends - 1], np.diff(ends, prepend=0))

    def _slopes(self, relative: np.ndarray, horizon: np.ndarray, cause: np.ndarray) -> np.ndarray:
        """For each row's patient, horizon and cause: the risk's derivatives by the log of each rise."""
        hazards = relative[:, None] * _rises(self.hazards) * (self.times <= horizon[:, None])[..., None]
        rows, total = np.arange(len(cause)), hazards.sum(axis=2)
        shares, chance = ratio(hazards, total[..., None]), np.minimum(total / self.steps, 1)
        staying = (1 - chance) ** self.steps
        before = np.cumprod(np.column_stack([np.ones(len(rows)), staying[:, :-1]]), axis=1)
        gain = shares[rows, :, cause] * before * (1 - staying)
        later = np.cumsum(gain[:, ::-1], axis=1)[:, ::-1] - gain
        by_total = (shares[rows, :, cause] * before * staying - later) * ratio(total, 1 - chance)
        slopes = shares * (by_total - gain)[..., None]
        slopes[rows, :, cause] += gain
        return slopes.reshape(len(rows), -1)


def pooled_sums(poolings: Sequence[Pooling], sums: Sequence[np.ndarray], times: np.ndarray) -> np.ndarray:
    """(times, causes): each cause's running sum, pooled in its own periods."""
    pairs = zip(poolings, sums, strict=True)
    return np.column_stack([np.interp(times, pooling.knots, pooling.curve(own)) for pooling, own in pairs])


def between_steps(read: Callable[[np.ndarray], np.ndarray], steps: np.ndarray, times: Any) -> np.ndarray:
    """Risks (subjects, times, ...) on straight lines between those that `read` gives at the `steps`."""
    place = np.interp(times, steps, np.arange(len(steps)))
    below = np.floor(place).astype(np.intp)
    share, moving = place - below, np.flatnonzero(place > below)
    found = read(steps[np.append(below, below[moving] + 1)])
    risks, above = found[:, : len(below)], found[:, len(below) :]
    risks[:, moving] += share[moving, None] * (above - risks[:, moving])
    return risks


def _ridge(matrix: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Penalised least squares, by the smaller of its two systems of equations."""
    if len(matrix) < matrix.shape[1]:
        return np.linalg.solve(matrix @ matrix.T + penalty * np.eye(len(matrix)), target) @ matrix
    return np.linalg.solve(matrix.T @ matrix + penalty * np.eye(matrix.shape[1]), target @ matrix)


def _rises(cumulative: np.ndarray) -> np.ndarray:
    return np.diff(cumulative, axis=0, prepend=0.0).clip(0)
