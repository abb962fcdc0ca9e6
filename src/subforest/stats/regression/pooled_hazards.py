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
from subforest.stats.newton import least_squares
from subforest.stats.regression.product_limit import Baselines

GRAIN = 0.002  # to which a cumulative hazard's logarithm is rounded. That moves a risk by under 0.0004
NEAR = 0.001  # `matched` leaves risks alone that are this close
_PENALTIES = (0.1, 0.1, 0.02, 0.005, 0.001, 0.0003)  # on moving the hazards, in the attempts of `matched`
_FEW_PIECES, _MANY_PIECES = 16, 100  # into which its first attempt and its later ones cut the time
_MOST_SINGLE_STEPS = 320  # past which the causes go on stepping together
_PATIENTS = 40  # whom each attempt adds to those whose risks it fits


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
        return self._replace(hazards=np.cumsum(rises * kept[:, None], axis=0), steps=steps)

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

        Those risks depend on which cause came first within a period, and pooling forgets that. So the periods
        are cut into pieces, whose hazards are fitted to those risks by least squares, with a penalty on
        leaving the pooled curves. Only the exact risks at the horizons enter, so the file gains nothing that
        these would not tell. `relative` holds the hazard ratios (patients, causes), and each horizon is one
        of the `times`.
        """
        best, errors, until = self, self.errors(relative, horizons, exact), horizons.max()
        some, left, trial = np.arange(0, len(errors), len(errors) // _PATIENTS + 1), errors, self
        for attempt, penalty in enumerate(_PENALTIES):
            if errors.max() <= NEAR:
                break
            if attempt < 2:
                trial = self._one_cause_a_step(until) if attempt else self._finer(until, _FEW_PIECES)
            some = np.union1d(some, np.argsort(-left, kind="stable")[:_PATIENTS])  # those missed most
            trial = trial._fitted(relative[some], horizons, exact[some], self, penalty).rounded()
            if (left := trial.errors(relative, horizons, exact)).max() < errors.max():
                best, errors = trial, left
        return best

    def at(self, times: Any) -> np.ndarray:
        """The cumulative hazards (times, causes), on straight lines between the ends of the periods."""
        return np.column_stack([np.interp(times, self.times, own) for own in self.hazards.T])

    def _fitted(
        self,
        relative: np.ndarray,
        horizons: np.ndarray,
        exact: np.ndarray,
        pooled: "PooledHazards",
        penalty: float,
    ) -> "PooledHazards":
        """One attempt of `matched`. Its parameters are the changes in the logarithms of the `free` rises."""
        rises, wanted = _rises(self.hazards), pooled.at(self.times)
        free = (rises > 0) & (self.times <= horizons.max())[:, None]
        (piece, own), (patient, time, cause) = np.nonzero(free), np.indices(exact.shape).reshape(3, -1)
        # A change in a cumulative hazard weighs as much as it can move anybody's risk at that time.
        weights = (relative[:, None] * np.exp(-relative @ wanted.T)[..., None]).max(axis=0)[free]
        weights *= penalty / np.sqrt(len(weights))
        summing = weights[:, None] * (piece[:, None] >= piece) * (own[:, None] == own)
        ridge = penalty / 300 * np.eye(len(weights))

        def moved(logs: np.ndarray) -> PooledHazards:
            new = rises.copy()
            new[free] *= np.exp(logs)
            return self._replace(hazards=np.cumsum(new, axis=0))

        def residuals(logs: np.ndarray) -> np.ndarray:
            error = ((new := moved(logs)).baselines().risks(relative, horizons) - exact).ravel()
            excess = error - error.clip(-NEAR / 2, NEAR / 2)
            return np.concatenate([excess, weights * (new.hazards - wanted)[free], ridge @ logs])

        def jacobian(logs: np.ndarray) -> np.ndarray:
            slopes, rows = np.zeros((len(time), len(logs))), np.flatnonzero(residuals(logs)[: len(time)])
            found = moved(logs)._slopes(relative[patient[rows]], horizons[time[rows]], cause[rows])
            slopes[rows] = found[:, free.ravel()]
            return np.vstack([slopes, summing * rises[free] * np.exp(logs), ridge])

        return moved(least_squares(residuals, jacobian, 0 * weights))

    def _finer(self, until: float, pieces: int) -> "PooledHazards":
        """The same hazards in about so many more periods up to `until`, of which early ones are shorter."""
        passed = self.steps[self.times <= until].sum()
        return self._cut_after(np.ceil(passed * np.linspace(0, 1, pieces)[1:] ** 1.5).astype(np.int64))

    def _cut_after(self, steps: np.ndarray) -> "PooledHazards":
        """The same hazards in periods that also end, at round times, after these numbers of steps."""
        (times, hazards), ends = self.each_step(), np.cumsum(self.steps)
        new = np.setdiff1d(steps, ends)
        leeway = (times[new] - times[new - 1]) / 4
        times[new - 1] = list(map(roundest, times[new - 1] - leeway, times[new - 1] + leeway))
        ends = np.union1d(ends, new)
        return self._replace(times=times[ends - 1], hazards=hazards[ends - 1], steps=np.diff(ends, prepend=0))

    def _one_cause_a_step(self, until: float) -> "PooledHazards":
        """Each step up to `until` becomes a period for each cause, in the order 1, 2, 2, 1 and so on.

        In an exact baseline the causes step in turn. Where steps are large, causes that step together give
        other risks, which a fit could mend only by bending the curves. A step of many tied events stays.
        """
        n_causes = self.hazards.shape[1]
        is_split = (np.diff(self.times, prepend=0.0) > 1e-8 * self.times) & (self.times <= until)
        steps = np.where(is_split, n_causes, 1) * self.steps
        split = np.flatnonzero(is_split.repeat(steps))
        if len(split) > _MOST_SINGLE_STEPS:
            return self._finer(until, _MANY_PIECES)
        single, turns = self._replace(steps=steps)._cut_after(split + 1), np.eye(n_causes)
        rises = _rises(single.hazards)
        rises[split] *= n_causes * np.resize([*turns, *turns[::-1]], (len(split), n_causes))
        return single._replace(hazards=np.cumsum(rises, axis=0))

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
