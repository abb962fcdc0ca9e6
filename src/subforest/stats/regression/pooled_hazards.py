"""Baseline hazards as a file holds them: pooled into periods, within which they rise in equal steps.

An exact baseline steps on the day of each event, by 1 over the summed hazard ratios of those at risk. Two
steps therefore give away the hazard ratio, and so the covariates, of the patient who left between them. A
period's total says nothing of the kind. It is cut into as many equal steps as it had, because a product-limit
risk depends on their size. Risks are read along straight lines between those steps.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from subforest.core.disclosure import Pooling, roundest
from subforest.core.limits import MAX_ROWS
from subforest.stats.estimate import ratio
from subforest.stats.regression.product_limit import Baselines

GRAIN = 0.002  # to which a cumulative hazard's logarithm is rounded. That moves a risk by under 0.0004
NEAR = 0.001  # `matched` leaves risks alone that are this close
# `matched` tries these in turn: how many pieces it may move, into how many it splits each step, the weight
# of the risks at earlier times, and the penalty on moving a piece.
_ATTEMPTS = ((16, 1, 0.05, 1e-3), (80, 1, 0.02, 3e-4), (80, 3, 0.002, 3e-5), *[(120, 1, 0.0, 1e-5)] * 3)
_PATIENTS, _ANCHORS = 80, 6  # whose risks steer it, and the number of those earlier times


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

        Those risks depend on which cause came first within a period, and pooling forgets that. Least squares
        on the logarithms of the periods' hazards takes the errors out again, while it holds earlier risks
        where they are as far as it can. It sees only the exact risks at the horizons, so it adds nothing to
        the file that these would not tell. `relative` holds the hazard ratios (patients, causes), and each
        horizon is one of the `times`.
        """
        earlier = self.times[self.times < horizons.max()]
        times = np.append(horizons, earlier[1 :: len(earlier) // _ANCHORS + 1])
        best, errors = self, self.errors(relative, horizons, exact)
        some, left = np.arange(0, len(errors), 2 * len(errors) // _PATIENTS + 1), errors
        # Each attempt also looks at the patients whom the last one missed most.
        for pieces, split, weight, penalty in _ATTEMPTS:
            if errors.max() <= NEAR:
                break
            some = np.union1d(some, np.argsort(-left, kind="stable")[: _PATIENTS // 2])
            targets = self.baselines().risks(relative[some], times)
            targets[:, : len(horizons)] = exact[some]
            weights = np.where(np.arange(len(times)) < len(horizons), 1, weight)
            finer = best._finer(horizons.max(), pieces, split)
            trial = finer._fitted(relative[some], times, targets, weights, penalty).rounded()
            if (left := trial.errors(relative, horizons, exact)).max() < errors.max():
                best, errors = trial, left
        return best

    def _fitted(
        self,
        relative: np.ndarray,
        times: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        penalty: float,
    ) -> "PooledHazards":
        """The hazards whose risks come nearest to the targets, at times of these weights."""
        rises = _rises(self.hazards)
        free = (rises > 0) & (self.times <= times.max())[:, None]
        patient, time, cause = np.indices(targets.shape).reshape(3, -1)

        def moved(logs: np.ndarray) -> PooledHazards:
            new = rises.copy()
            new[free] *= np.exp(logs)
            return self._replace(hazards=np.cumsum(new, axis=0))

        def excess(logs: np.ndarray) -> np.ndarray:
            error = (moved(logs).baselines().risks(relative, times) - targets).ravel()
            return weights[time] * (error - error.clip(-NEAR / 2, NEAR / 2))

        def jacobian(logs: np.ndarray) -> np.ndarray:
            slopes, rows = np.zeros((len(time), len(logs))), np.flatnonzero(excess(logs))
            own = moved(logs)._slopes(relative[patient[rows]], times[time[rows]], cause[rows])
            slopes[rows] = own[:, free.ravel()] * weights[time[rows], None]
            return np.vstack([slopes, penalty * np.eye(len(logs))])

        found = scipy.optimize.least_squares(
            lambda logs: np.append(excess(logs), penalty * logs),
            0 * rises[free],
            jacobian,
            ftol=1e-3,
            max_nfev=150,
        )
        return moved(found.x)

    def _finer(self, until: float, pieces: int, split: int) -> "PooledHazards":
        """The same hazards in shorter periods, which `matched` can move separately.

        Where there are fewer steps than pieces, each step that is not sudden is first `split` into several.
        """
        is_split = (np.diff(self.times, prepend=0.0) > 1e-8 * self.times) & (self.steps.sum() < pieces)
        steps = np.where(is_split, split, 1) * self.steps
        (times, hazards), ends = self._replace(steps=steps).each_step(), np.cumsum(steps)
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
        return slopes.reshape(len(rows), self.hazards.size)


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


def _rises(cumulative: np.ndarray) -> np.ndarray:
    return np.diff(cumulative, axis=0, prepend=0.0).clip(0)
