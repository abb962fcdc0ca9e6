"""One cause's regression while it is being fitted."""

from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import scipy

from subforest.models.additive.basis import Places
from subforest.models.additive.high_dimensional import level_design_effect, level_effects
from subforest.models.additive.model import Effects
from subforest.models.additive.selection import VARYING, Block, Candidates, Residuals, Search, term_table
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.design_effects import discount
from subforest.stats.piecewise.model_averaging import FIRST_SIZE, sample
from subforest.stats.piecewise.stacking import log_likelihood
from subforest.stats.piecewise.timeline import MAX_LOG_RATIO, Exposure, hazard_ratios

DRAWS = 80  # of the posterior, kept for the intervals
_CHUNK = 1024  # subjects
_MOST_OPTIMISM = 1.2  # more would rest on one or two rows, for which the approximation fails


class CauseFit:
    """The fit so far, with what each subject contributes to the Poisson likelihood.

    A subject's log hazard ratio in a period is a + b x lateness, where lateness is the period's standardised
    time, a the sum of the time-constant terms, and b that of the time-varying ones. `parts` (2, subjects)
    holds a and b. `events` (2, subjects) sums the observed events times 1 and the lateness, and `moments`
    (3, subjects) the expected events times 1, the lateness and its square.

    Under weights or clusters these are weighted, and the likelihood is discounted by its design effects.
    """

    def __init__(
        self,
        cause: int,
        candidates: Candidates,
        places: Places,
        large: list[tuple[np.ndarray, int]],
        exposure: Exposure,
        rng: np.random.Generator,
    ) -> None:
        self.cause, self.places, self.large, self.exposure, self.rng = cause, places, large, exposure, rng
        self.chunks = [slice(start, start + _CHUNK) for start in range(0, len(exposure.outcome), _CHUNK)]
        self.search, self.curves = Search(candidates, places, self.chunks, exposure.people), candidates.curves
        self.powers = exposure.timeline.lateness ** np.arange(3)[:, None]
        self.parts = np.zeros((2, len(exposure.outcome)))
        self.events = self.powers[:2] @ exposure.observed(cause)
        self.levels = [np.zeros((2, n_levels + 1)) for _, n_levels in large]
        self._sizes: dict[Block, int] = {}
        none = np.empty((0, DRAWS))
        offsets = np.zeros((exposure.n_periods, DRAWS))
        self._effects = Effects(term_table([]), 0, np.empty(0), none, offsets, none)
        self._degrees = 0.0  # the effective degrees of freedom, times the design effect
        self._discount = np.empty((0, 0))
        self.squares: dict[Block, float] = {}  # the events times the variance of each block's effect
        self.refresh()

    @property
    def effects(self) -> Effects:
        return self._effects._replace(levels=np.concatenate([np.empty((2, 0)), *self.levels], axis=1))

    def log_ratios(self, parts: np.ndarray) -> np.ndarray:
        return self.powers[:2].T @ parts

    def refresh(self) -> None:
        """Update the hazard ratios, the baseline and the expected events, after `parts` has changed."""
        self.relative = hazard_ratios(self.log_ratios(self.parts))
        self.baseline = self.exposure.baseline(self.cause, self.relative)
        self.moments = self.powers @ self.exposure.expected(self.cause, self.relative, self.baseline)

    def admit_blocks(self) -> bool:
        return self.search.admit_blocks(Residuals(self.events - self.moments[:2], self.moments[::2]))

    def improve(self, sweeps: int, last: bool = False) -> float:
        """Step to the posterior mean under the quadratic approximation of the log likelihood, and return the
        step's size as a chi-square. The `last` step also keeps posterior draws."""
        if not self.baseline.any():
            return 0.0
        distance = self._improve_terms(sweeps, DRAWS * last) if self.search.blocks else 0.0
        inclusion = 2 / (2 + len(self.large) + self.search.candidates.n_left_out)
        for own, (codes, n_levels) in zip(self.levels, self.large, strict=True):
            before = own[0, codes]
            expected = self.moments[0] / np.exp(before)  # without this category's effect
            counts = np.array([self.events[0], expected])
            if self.exposure.clusters:
                counts /= level_design_effect(codes, self.events[0], expected, self.exposure.outcome.cluster)
            own[:] = level_effects(codes, n_levels, counts[0], counts[1], inclusion, self.exposure.people)
            self.parts[0] += own[0, codes] - before
            distance += (own[0, codes] - before) ** 2 @ self.moments[0]
            self.refresh()
        return distance

    def _improve_terms(self, sweeps: int, n_draws: int) -> float:
        """The step of `improve` for the terms made of curves, which are all but the large categories."""
        blocks, known = self.search.blocks, self.search.coef
        coef = np.concatenate(
            [known[block] if block in known else np.zeros(len(block.terms)) for block in blocks]
        )
        effects = self._effects._replace(
            terms=term_table([term for block in blocks for term in block.terms]),
            n_steady=sum(len(block.terms) for block in blocks if block.family != VARYING),
        )
        score, information, sums = self._derivatives(effects)
        starts = np.cumsum([0] + [len(block.terms) for block in blocks])
        evidence = information, score + information @ coef
        if clusters := self.exposure.clusters:
            scores = clusters.sums(partial(self._scores, effects, score, sums))
            self._discount = discount(information, coef, scores)
            evidence = self._discount @ evidence[0], self._discount @ evidence[1]
        sizes = np.array([self._sizes.get(block, FIRST_SIZE) for block in blocks])
        posterior = sample(*evidence, starts, *self.search.kinds(), sizes, sweeps, self.rng, n_draws)
        step = posterior.mean - coef
        change = self.curves.sums(
            effects.terms, step, np.array([0, effects.n_steady, len(step)]), self.places
        )
        share = self._step_length(change, step @ score, step @ information @ step)
        coef += share * step
        self.parts += share * change
        self.refresh()

        draws = (posterior.draws - posterior.mean).T
        in_period = np.eye(self.exposure.n_periods)[self.exposure.timeline.period]
        means = ratio(sums @ in_period, self.exposure.events[self.cause] @ in_period)
        self._effects = effects._replace(coef=coef, draws=draws, offsets=means.T @ draws)
        self._degrees = np.vdot(information @ draws, draws) / DRAWS
        self._sizes = dict(zip(blocks, posterior.sizes.tolist(), strict=True))
        block = np.repeat(np.arange(len(blocks)), np.diff(starts))
        squares, chi_squares = (
            np.add.reduceat(coef * ((own * (block == block[:, None])) @ coef), starts[:-1])
            for own in (information, evidence[0])
        )
        self.squares = dict(zip(blocks, squares.tolist(), strict=True))
        self.search.record([coef[start:stop] for start, stop in pairwise(starts.tolist())], chi_squares)
        return step @ evidence[0] @ step

    def _derivatives(self, effects: Effects) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The score and the information of the profile likelihood, in which the baseline is maximised out,
        and the terms' sums (terms, intervals) over the expected events."""
        size, constant, period = len(effects.terms), effects.n_steady, self.exposure.timeline.period
        score, information, sums = np.zeros(size), np.zeros((size, size)), np.zeros((size, len(period)))
        for rows in self.chunks:
            values = self.curves.evaluate(effects.terms, self.places, rows)
            total, first, second = self.moments[:, rows]
            score[:constant] += values[:constant] @ (self.events[0, rows] - total)
            score[constant:] += values[constant:] @ (self.events[1, rows] - first)
            sums += values @ self.exposure.at_risk(self.cause, self.relative, rows).T
            mean = ratio(first, total)
            spread = values[constant:] * np.sqrt((second - mean * first).clip(0))
            information[constant:, constant:] += spread @ spread.T
            values[constant:] *= mean
            values *= np.sqrt(total)
            information += values @ values.T
        sums *= self.baseline
        sums[constant:] *= self.powers[1, period]
        scaled = ratio(sums, np.sqrt(self.exposure.events[self.cause]))
        return score, information - scaled @ scaled.T, sums

    def _scores(self, effects: Effects, score: np.ndarray, sums: np.ndarray, rows: slice) -> np.ndarray:
        """These rows' score residuals (terms, rows), less their share of the whole `score`."""
        values, events = (
            self.curves.evaluate(effects.terms, self.places, rows),
            self.exposure.events[self.cause],
        )
        constant, varying = self.events[:, rows] - self.moments[:2, rows]
        values[: effects.n_steady] *= constant
        values[effects.n_steady :] *= varying
        residuals = self.exposure.residuals(self.cause, self.relative, self.baseline, rows)
        means = np.column_stack([ratio(sums, events), score / events.sum()])
        values -= means @ np.vstack([residuals, self.moments[0, rows]])
        return values

    def _log_likelihood(self, parts: np.ndarray, baseline: np.ndarray) -> float:
        events = self.exposure.events[self.cause]
        return np.vdot(self.events, parts) + scipy.special.xlogy(events, baseline).sum()

    def _step_length(self, change: np.ndarray, slope: float, curvature: float) -> float:
        """Backtrack until the quadratic approximation holds. A rare, strong marker would overshoot."""
        start = self._log_likelihood(self.parts, self.baseline)
        for share in 0.6 ** np.arange(20):
            parts = self.parts + share * change
            baseline = self.exposure.baseline(self.cause, hazard_ratios(log_ratios := self.log_ratios(parts)))
            gain = self._log_likelihood(parts, baseline) - start
            if log_ratios.max() < MAX_LOG_RATIO and gain > share * slope - 0.75 * share**2 * curvature - 0.5:
                return share
        return 0.0

    def noise(self) -> float:
        """The posterior variance of the subjects' log ratios, as a share of how much those vary."""
        centred = self.parts[0] - self.parts[0] @ self.moments[0] / max(self.moments[0].sum(), 1e-9)
        return (self._degrees + 1) / (centred**2 @ self.moments[0] + 1e-9)

    @cached_property
    def left_out(self) -> np.ndarray:
        """The finished `parts`, by approximate leave-one-out cross-validation.

        A subject moves the posterior mean by its residual times the posterior variance, over 1 - leverage.
        """
        if self.exposure.clusters:
            return self.parts - self._cluster_influence
        effects, parts = self._effects, self.parts.copy()
        shares = self.exposure.observed(self.cause).sum(axis=1)
        centre = shares @ effects.offsets / max(shares.sum(), 1)
        for rows in self.chunks:
            constant, varying = effects.drawn(self.curves.evaluate(effects.terms, self.places, rows))
            constant -= centre[:, None]
            a, b, c = (
                np.einsum("di,di->i", *pair) / DRAWS
                for pair in ((constant, constant), (constant, varying), (varying, varying))
            )
            a += sum(own[1, codes[rows]] for own, (codes, _) in zip(self.levels, self.large, strict=True))
            moments, (first, second) = self.moments[:, rows], self.events[:, rows] - self.moments[:2, rows]
            leverage = a * moments[0] + 2 * b * moments[1] + c * moments[2]
            influence = np.array([a * first + b * second, b * first + c * second])
            parts[:, rows] -= influence / np.maximum(1 - leverage, 0.3)
        return parts

    def by_period(self, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The observed events (periods, subjects), and those that other `parts` expect."""
        relative = hazard_ratios(self.log_ratios(parts))
        return self.exposure.observed(self.cause), self.exposure.expected(self.cause, relative)

    def residuals(self, parts: np.ndarray) -> Residuals:
        """Those that other `parts` leave."""
        expected = self.powers @ self.by_period(parts)[1]
        return Residuals(self.events - expected[:2], expected[::2])

    def gain(self, held_out: np.ndarray) -> float:
        """By how much other held-out log ratios (periods, subjects) beat `left_out`, in log likelihood."""
        return log_likelihood(held_out - self.log_ratios(self.left_out), *self.by_period(self.left_out))

    def optimism(self) -> float:
        """How many times more events the finished fit expects of new patients than of its own.

        A fit makes its own controls look healthy. That matters once each of them stands for many.
        """
        if self.exposure.outcome.weight is None or not self.baseline.any():
            return 1.0
        relative = hazard_ratios(self.log_ratios(self.left_out))
        expected = self.exposure.expected(self.cause, relative, self.baseline)
        return float(np.clip(expected.sum() / self.moments[0].sum(), 1, _MOST_OPTIMISM))

    @cached_property
    def _cluster_influence(self) -> np.ndarray:
        """How far each row's finished `parts` are moved by its whole cluster. A cluster's leverage is taken
        along the direction in which it moves the fit."""
        effects, influence, clusters = self._effects, np.zeros(self.parts.shape), self.exposure.clusters
        assert clusters
        residuals, outcome = self.events - self.moments[:2], clusters.outcome
        cluster = np.arange(len(outcome)) if outcome.cluster is None else outcome.cluster
        if len(effects.terms):
            score, _, sums = self._derivatives(effects)
            gain = effects.draws @ (effects.draws.T @ self._discount) / DRAWS
            centre, steady = sums.sum(axis=1) / self.moments[0].sum(), effects.n_steady
            centre[steady:] = 0
            for batch in clusters.batches:
                moves = gain @ batch.sums(partial(self._scores, effects, score, sums))
                for rows, part in zip(*batch, strict=True):
                    values = self.curves.evaluate(effects.terms, self.places, rows) - centre[:, None]
                    values *= moves if part.cluster is None else moves[:, part.cluster]
                    influence[:, rows] = values[:steady].sum(axis=0), values[steady:].sum(axis=0)
        for own, (codes, n_levels) in zip(self.levels, self.large, strict=True):
            cell = np.unique(cluster * (n_levels + 1) + codes, return_inverse=True)[1]
            effect = level_design_effect(codes, self.events[0], self.moments[0], outcome.cluster)
            influence[0] += np.bincount(cell, residuals[0])[cell] * own[1, codes] / effect
        a, b = influence
        curvature = a * a * self.moments[0] + 2 * a * b * self.moments[1] + b * b * self.moments[2]
        gains = (influence * residuals).sum(axis=0)
        leverage = ratio(np.bincount(cluster, curvature), np.bincount(cluster, gains))
        return influence / np.maximum(1 - leverage[cluster], 0.3)
