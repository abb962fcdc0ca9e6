"""A scenario's population: the scales and intercepts that give it the risks and censoring asked for.

They are solved on one fixed reference sample, so they depend on neither n nor a study's seed. The shares are
met to about 0.003. The truth is exact whatever they come to, as it uses the same numbers as the draws.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from subforest.core.errors import InputError
from subforest.core.outcome import COMPETING, EVENT, to_ten_digits
from subforest.core.phrases import option
from subforest.simulation.generators import covariates
from subforest.simulation.generators.causes import GUMBEL, LOGISTIC, Cause
from subforest.simulation.generators.effects import EFFECTS
from subforest.simulation.generators.factors import Factors

_REFERENCE = 2**15  # subjects
_WIDEST = 200.0  # of the log scale of censoring times
_NOT_OF_THE_POPULATION = dict.fromkeys(
    ["n", "missing", "gaps", "sampling", "sampled", "controls", "cluster_size", "cluster_correlation"]
)


class Subjects(NamedTuple):
    event: Cause
    other: Cause
    censoring_rate_ratio: np.ndarray  # how many times sooner each subject is censored


@dataclass(frozen=True)
class Population:
    factors: Factors
    centres: np.ndarray  # (2, 1): of the two causes' raw scores
    spreads: np.ndarray
    intercepts: np.ndarray  # (2,)
    censoring_scale: float = np.inf

    @classmethod
    def of(cls, factors: Factors) -> "Population":
        """Scenarios that differ only in how they are drawn or shown share a population, solved once."""
        same = _NOT_OF_THE_POPULATION | {"p": factors.n_active, "predictors": factors.n_predictors}
        return _solved(factors.model_copy(update=same))

    def subjects(self, predictors: np.ndarray, recruited: Any = 0.5, frailty: Any = 0.0) -> Subjects:
        """`recruited` is each one's place in the period of recruitment, and `frailty` is standard normal."""
        f = self.factors
        event_level, other_level = (intercept + f.frailty * frailty for intercept in self.intercepts)
        if f.trend:
            event_level = event_level + f.trend * (recruited - 0.5)
        own, other = (_raw_scores(predictors, f) - self.centres) / self.spreads
        strength = f.strength if f.competing_strength is None else f.competing_strength
        shape = f.shape * 2 ** np.tanh(predictors[0]) if f.timing == "crossing" else f.shape
        return Subjects(
            Cause(LOGISTIC if f.timing == "fading" else GUMBEL, event_level + f.strength * own, shape),
            Cause(GUMBEL, other_level + strength * other, f.competing_shape or f.shape),
            np.exp(f.censoring_effect * own),
        )

    def first_events(self, subjects: Subjects, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Time and status without censoring, from uniform numbers (2, subjects)."""
        own, other = (c.log_time_at(c.law.quantile(u)) for c, u in zip(subjects[:2], shares, strict=True))
        time = self.factors.horizon * np.exp(np.minimum(own, other))
        return self._recorded(time), np.where(own <= other, EVENT, COMPETING)

    def entry_times(self, rng: np.random.Generator, n: int) -> Any:
        """When each subject would enter. In discrete time, that is at the start of a step."""
        if not self.factors.entry:
            return 0.0
        entry, step = rng.uniform(0, self.factors.entry, n), self.factors.step
        return to_ten_digits(step * np.floor(entry / step) if step else entry)

    def censoring_times(self, subjects: Subjects, shares: np.ndarray, entry: Any) -> np.ndarray:
        """Each subject's censoring time, from uniform numbers (subjects,). The wait for it starts at entry.

        Under staggered entry, a subject's number is their place in the period of recruitment.
        """
        waits = 1 - shares if self.factors.censoring == "uniform" else -np.log(shares)
        return np.minimum(
            self._recorded(entry + self.censoring_scale * waits / subjects.censoring_rate_ratio),
            self.factors.end or np.inf,
        )

    def _recorded(self, time: np.ndarray) -> np.ndarray:
        step = self.factors.step
        return to_ten_digits(step * np.ceil(time / step)) if step else time

    def _with_risks(self, subjects: Subjects, shares: np.ndarray) -> Self:
        """Match each cause's odds against staying event-free, whose logs are nearly lines in the intercepts.

        A subject's chance of one cause is taken given their time of the other, which is smooth and cheap.
        """
        targets = np.array([self.factors.events, self.factors.competing])
        acting = np.flatnonzero(targets)
        wanted = np.log(targets[acting] / (1 - targets.sum()))
        thresholds = [subjects[:2][k].law.quantile(shares[k]) for k in acting]

        def residuals(intercepts: np.ndarray) -> np.ndarray:
            causes = [c._replace(score=c.score + a) for c, a in zip(subjects[:2], intercepts, strict=False)]
            stops = [np.minimum(c.log_time_at(level), 0) for c, level in zip(causes, thresholds, strict=True)]
            risks = [
                c.risk_alone(stops[1 - k] if len(causes) > 1 else 0).mean() for k, c in enumerate(causes)
            ]
            free = np.exp(-sum(c.cumulative_hazard(0) for c in causes)).mean()
            return np.log(np.maximum(risks, 1e-300)) - np.log(max(free, 1e-300)) - wanted

        start = np.log(-np.log1p(-targets.sum()) * targets[acting] / targets.sum())
        found = scipy.optimize.root(
            lambda shift: residuals(start + shift), np.zeros(len(start)), method="lm", tol=1e-6
        )
        if np.abs(found.fun).max() > 1e-3:
            raise InputError(f"No hazards give these {option('events')} and {option('competing')}.")
        intercepts = np.full(2, -np.inf)
        intercepts[acting] = start + found.x
        return replace(self, intercepts=intercepts)

    def _with_censoring(
        self, subjects: Subjects, shares: np.ndarray, recruited: np.ndarray, entry: Any
    ) -> Self:
        """Solve for the scale of censoring. In discrete time, an event in the step of censoring is seen."""
        f = self.factors
        followed = np.minimum(self.first_events(subjects, shares)[0], f.end or np.inf) - entry
        if not (enters := followed > 0).any():
            raise InputError(f"With {option('entry', f.entry)}, hardly anybody is free of events on entry.")
        exposed = ((followed - (f.step or 0)) * subjects.censoring_rate_ratio)[enters].clip(min=0)

        def excess(log_scale: float) -> float:
            waits = exposed / np.exp(log_scale)
            if f.changes_with_recruitment:
                return np.mean(waits > 1 - recruited[enters]) - f.censored
            return np.mean(waits.clip(max=1) if f.censoring == "uniform" else -np.expm1(-waits)) - f.censored

        if (most := excess(-_WIDEST) + f.censored) <= f.censored:
            raise InputError(
                f"{option('censored', f.censored)} is out of reach: with {option('step', f.step)}, only "
                f"{most:.0%} of subjects are followed past the first step."
            )
        return replace(
            self, censoring_scale=np.exp(scipy.optimize.brentq(excess, -_WIDEST, _WIDEST, xtol=1e-6))
        )


def _raw_scores(predictors: np.ndarray, factors: Factors) -> np.ndarray:
    """(2, subjects): the event's score, and the competing event's blend of it with a score of its own."""
    effect, count = EFFECTS[factors.effects], factors.n_predictors
    score = effect(predictors[:count])
    own = effect(predictors[count:]) if len(predictors) > count else 0
    return np.array([score, factors.shared * score + np.sqrt(1 - factors.shared**2) * own])


@lru_cache(maxsize=4096)
def _solved(factors: Factors) -> Population:
    rng = np.random.default_rng(0)
    shares = rng.permuted(np.tile((np.arange(_REFERENCE) + 0.5) / _REFERENCE, (2, 1)), axis=1)
    normal = covariates.draw_normal(rng, factors.n_active, _REFERENCE // 2, factors.correlation)
    recruited, frailty = (rng.permutation(shares[0]) for _ in range(2))
    normal = covariates.drifted(np.hstack([normal, -normal]), recruited, factors.drift)
    predictors = covariates.predictors(normal, factors)
    cohort = predictors, recruited, scipy.special.ndtri(frailty)
    raw = _raw_scores(predictors, factors)
    spreads = raw.std(axis=1, keepdims=True)
    if spreads.min() < 1e-9:
        raise InputError(f"{option('effects', factors.effects)} gives everyone the same score here.")
    population = Population(factors, raw.mean(axis=1, keepdims=True), spreads, np.zeros(2))
    population = population._with_risks(population.subjects(*cohort), shares)
    if factors.censored:
        entry = population.entry_times(rng, _REFERENCE)
        population = population._with_censoring(population.subjects(*cohort), shares, recruited, entry)
    return population
