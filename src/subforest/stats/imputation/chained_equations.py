"""Chained equations that are compatible with the model of the outcome (Bartlett et al., SMMR 2015;24:462).

A missing x is drawn from p(x | other covariates) p(outcome | x, other covariates). The second factor holds
the model's own terms, so a U or an interaction is as strong in the imputed values as in the recorded ones.
It has a Cox model for each cause (Bartlett and Taylor, Biostatistics 2016;17:751), and one for censoring.

In each round, a subject is offered a few donors from the first factor. One of them, or the present donor,
is chosen in proportion to the second. That is a step of a Markov chain with the wanted distribution, however
few are offered (Andrieu et al., Bernoulli 2018;24:842). Imputed data sets are taken some rounds apart.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import CENSORED, Outcome
from subforest.core.progress import Progress
from subforest.stats.imputation import terms
from subforest.stats.imputation.models import CovariateModel, HazardModel
from subforest.stats.imputation.terms import Block, Form, Sources
from subforest.stats.imputation.units import Units, among_others
from subforest.stats.resampling import bayesian_bootstrap

OFFERED = 6  # donors, to each subject in each round
_ROWS = 2**16  # whose terms are worked out at once
_MEMORY = 0.2  # the correlation that is accepted between the parameters behind successive data sets


class Incomplete(NamedTuple):
    """Coded covariates x, with masks of the columns that are `unordered`, and `wanted` complete."""

    x: np.ndarray
    unordered: np.ndarray
    wanted: np.ndarray
    # For a column that not everybody can have: each other column, and its value, that rules it out.
    ruled_out: dict[int, list[tuple[int, float]]]


def draw_donors(
    data: Incomplete,
    outcome: Outcome,
    form: Form,
    imputations: int,
    seed: int | None,
    verbose: bool = False,
    strata: np.ndarray | None = None,
) -> dict[int, np.ndarray]:
    """For each incomplete wanted column, the row (imputations, subjects) that each value comes from.

    That is the subject's own row if the value is recorded, or cannot exist. Each of the `strata` has its own
    baseline hazards.
    """
    chain = _Chain(data, outcome, form, strata, np.random.default_rng(seed))
    columns = sorted(each.column for each in chain.equations if data.wanted[each.column])
    donors = {column: np.empty((imputations, len(outcome)), np.int32) for column in columns}
    apart = _rounds_apart([each for each in chain.equations if data.wanted[each.column]], len(outcome))
    first = 2 + 4 * apart
    with Progress("Imputing", first + apart * imputations, verbose) as progress:
        for number in range(-first, apart * imputations):
            chain.redraw(anew=number in (0, -first // 2))
            if number >= 0 and (number + 1) % apart == 0:
                for column, rows in chain.sources(columns, chain.rows).items():
                    if column in donors:
                        donors[column][number // apart] = rows
            progress.step()
    return donors


class _Equation(NamedTuple):
    """How one incomplete column is drawn."""

    column: int
    units: Units
    model: CovariateModel
    others: np.ndarray  # its predictors, among the linear terms
    context: np.ndarray  # (terms, subjects): further predictors, from the entry and the rest of the cluster


class _Table:
    """The values (terms, subjects) of some blocks in the present data set."""

    def __init__(self, chain: "_Chain", blocks: Iterable[Block]) -> None:
        self.blocks = [block._replace(columns=chain.with_gates(block.columns)) for block in blocks]
        parts = [block.values(chain.sources(block.columns, chain.rows)).T for block in self.blocks]
        self.values = np.nan_to_num(np.vstack(parts), posinf=0, neginf=0)
        ends = np.cumsum([len(part) for part in parts])
        self.places = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]

    def of(self, column: int) -> list[tuple[Block, slice]]:
        return [pair for pair in zip(self.blocks, self.places, strict=True) if column in pair[0].columns]

    def update(self, chain: "_Chain", column: int, rows: np.ndarray) -> None:
        for block, place in self.of(column):
            values = block.values(chain.sources(block.columns, rows)).T
            self.values[place, rows] = np.where(np.isfinite(values), values, 0)


class _Chain:
    def __init__(
        self, data: Incomplete, outcome: Outcome, form: Form, strata: Any, rng: np.random.Generator
    ) -> None:
        self.data, self.outcome, self.rng, self.rows = data, outcome, rng, np.arange(len(outcome))
        x = data.x
        has_levels = [
            mark and len(np.unique(c[c == c])) > 2 for c, mark in zip(x.T, data.unordered, strict=True)
        ]
        scores = np.column_stack(list(map(terms.scores_of, x.T, has_levels)))
        columns = self.with_gates(terms.with_auxiliaries(scores, data.wanted))
        found = {c: Units.of(x[:, c], self._applies(c, {}, self.rows), outcome) for c in columns}
        units = {c: own for c, own in found.items() if own is not None}
        self.donors = {c: own.first_donors(rng) for c, own in units.items()}

        linear = {c: terms.linear_terms(scores[:, c], has_levels[c]) for c in columns}
        self.predictors = _Table(self, map(terms.tabulated, linear, linear.values()))
        owner = np.repeat(columns, [own.shape[1] for own in linear.values()])
        self.equations, entries = [], terms.entry_terms(outcome)
        for c in sorted(units, key=lambda c: len(units[c].missing)):
            gated = [other for other in columns if c in self.with_gates([other])]  # itself too
            others = np.flatnonzero(~np.isin(owner, gated))
            context = np.vstack([among_others(linear[c], units[c], outcome, strata), entries])
            size = len(others) + len(context)
            # Those who enter late have survived, which under a U takes away both ends of a distribution.
            model = CovariateModel(scores[:, c], has_levels[c], units[c].known, size, len(entries) > 0)
            self.equations.append(_Equation(c, units[c], model, others, context))

        blocks = list(form.blocks)
        for c in (c for c in columns if not (form.is_complete and data.wanted[c])):
            is_curved = c in units and data.wanted[c] and not has_levels[c]
            own = terms.curve(scores[:, c], outcome)(scores[:, c]) if is_curved else linear[c]
            blocks.append(terms.tabulated(c, own))
        if not form.is_complete:
            blocks += terms.interactions(linear, (c for c in units if data.wanted[c]), outcome)
        self.terms = _Table(self, blocks)
        self.centre, self.rotation = _whitening(self.terms.values)
        self.hazards = [HazardModel(outcome, each, len(self.rotation), strata) for each in _endings(outcome)]
        self.ended = np.reshape([hazard.ended for hazard in self.hazards], (-1, len(outcome)))

    def with_gates(self, columns: Iterable[int]) -> tuple[int, ...]:
        """The columns, and their gates: those that say whether they apply, as smoking does of cigarettes."""
        columns = list(columns)
        gates = (gate for column in columns for gate, _ in self.data.ruled_out.get(column, ()))
        return tuple(dict.fromkeys([*columns, *gates]))

    def sources(self, columns: Iterable[int], rows: np.ndarray, offered: Sources | None = None) -> Sources:
        """Of these rows, with any `offered` donors in place of the present ones."""
        found = {c: self.donors[c][rows] if c in self.donors else rows for c in self.with_gates(columns)}
        found |= offered or {}
        gated = found.keys() & self.data.ruled_out
        return found | {c: np.where(self._applies(c, found, rows), found[c], rows) for c in gated}

    def _applies(self, column: int, sources: Sources, rows: np.ndarray) -> np.ndarray:
        applies = np.ones(len(rows), bool)
        for gate, value in self.data.ruled_out.get(column, ()):
            applies &= self.data.x[sources.get(gate, rows), gate] != value
        return applies

    def redraw(self, anew: bool) -> None:
        """One round. With `anew`, nothing is kept of the information matrices."""
        for model in [*self.hazards, *(each.model for each in self.equations)] if anew else ():
            model.inverse = None
        coefs, cumulative = np.zeros((len(self.hazards), len(self.centre))), np.zeros(self.ended.shape)
        if len(self.rotation):
            standardised = self.rotation @ (self.terms.values - self.centre[:, None])
            for k, hazard in enumerate(self.hazards):
                coef, cumulative[k] = hazard.draw(standardised, self.rng)
                coefs[k] = coef @ self.rotation
        for equation in (each for each in self.equations if len(each.units.missing)):
            self._redraw_column(equation, coefs, cumulative)

    def _redraw_column(self, equation: _Equation, coefs: np.ndarray, cumulative: np.ndarray) -> None:
        """`cumulative` (endings, subjects) is kept at each subject's cumulative hazards under the coefs."""
        column, units, rows = equation.column, equation.units, equation.units.missing
        chances, blocks = self._chances(equation), self.terms.of(column)

        def predictor() -> np.ndarray:
            parts = (coefs[:, place] @ self.terms.values[place].take(rows, axis=1) for _, place in blocks)
            return sum(parts, np.zeros((len(coefs), len(rows))))

        present, ended, hazard = predictor(), self.ended[:, rows], cumulative[:, rows]
        chosen = self.donors[column][units.heads[units.lacking]]
        best = units.total(self._log_chance_of_empty_cells(column, rows, self.donors[column][rows]))
        best = best + self.rng.gumbel(size=len(chosen))
        count = OFFERED if OFFERED * len(rows) <= _ROWS else 1
        for _ in range(OFFERED // count):
            offered = equation.model.draw(chances, count, self.rng)
            donors, repeated = offered[:, units.place].ravel(), np.tile(rows, count)
            change = np.zeros((len(coefs), len(donors)))
            with np.errstate(all="ignore"):
                for block, place in blocks:
                    sources = self.sources(block.columns, repeated, {column: donors})
                    change += coefs[:, place] @ block.values(sources).T
                change = change.reshape(len(coefs), count, len(rows)) - present[:, None]
                log_ratio = (ended[:, None] * change - hazard[:, None] * np.expm1(change)).sum(axis=0)
                log_ratio += self._log_chance_of_empty_cells(column, repeated, donors).reshape(count, -1)
                # The largest of log weights plus Gumbel noise is a draw in proportion to the weights.
                keys = units.total(log_ratio) - np.log(self.rng.standard_exponential(offered.shape))
            for key, own in zip(keys, offered, strict=True):
                chosen, best = np.where(key > best, own, chosen), np.fmax(key, best)
        self.donors[column][rows] = chosen[units.place]
        self.predictors.update(self, column, rows)
        self.terms.update(self, column, rows)
        cumulative[:, rows] = hazard * np.exp(np.minimum(predictor() - present, 50))

    def _chances(self, equation: _Equation) -> np.ndarray:
        """The cumulative chances (bins, units that lack a value), from a fit to a Bayesian bootstrap."""
        column, units = equation.column, equation.units
        weights = (
            bayesian_bootstrap(self.outcome, self.rng) * self.outcome.weights / self.outcome.weights.mean()
        )
        if column in self.data.ruled_out:
            weights *= self._applies(column, self.sources([column], self.rows), self.rows)
        predictors = units.mean(np.vstack([self.predictors.values[equation.others], equation.context]))
        chances = equation.model.fit(predictors, self.donors[column][units.heads], units.mean(weights))
        cumulative = chances.take(units.lacking, axis=1)
        for before, own in pairwise(cumulative):  # five times faster than cumsum along this axis
            own += before
        return cumulative

    def _log_chance_of_empty_cells(self, gate: int, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """For a column that rules others out: the log chance, given each donor's value, that those others
        are recorded or empty as they are. A recorded one must apply, and an empty one may well not."""
        found, x = np.zeros(len(rows)), self.data.x
        for other, rules in self.data.ruled_out.items():
            if values := [value for own, value in rules if own == gate]:
                applies = ~np.isin(x[:, gate], values)
                empty = np.isnan(x[:, other])
                unknown = np.isnan(x[:, gate])
                # Where the gate is unknown too, the other is often lost with it.
                lost = max(1 - np.mean(~empty[unknown]) / np.mean(applies[~unknown]), 0.02)
                otherwise = np.where(empty[rows], 0, -np.inf)
                found += np.where(applies[donors], empty[rows] * np.log(lost), otherwise)
        return found


def _endings(outcome: Outcome) -> list[np.ndarray]:
    """Masks of those with each cause, and of those who were censored before the end of the study."""
    left = (outcome.status == CENSORED) & (outcome.time < outcome.time.max())
    causes = [outcome.status == cause for cause in np.unique(outcome.status[outcome.status > 0])]
    return [*causes, left] if left.sum() >= MIN_PATIENTS else causes


def _whitening(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms' means, and the matrix that takes the centred terms to uncorrelated ones of variance 1."""
    covariance = np.atleast_2d(np.cov(values - values[:, :1]))  # that of a constant is then exactly 0
    scale = np.sqrt(np.diag(covariance)).clip(1e-100)
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > 1e-10
    return values.mean(axis=1), (directions[:, kept] / np.sqrt(variances[kept])).T / scale * (scale > 1e-99)


def _rounds_apart(equations: list[_Equation], subjects: int) -> int:
    """A round keeps about the share of the last one's parameters that is the share of values missing."""
    shares = sorted(len(each.units.lacking) / len(each.units.heads) for each in equations)
    lacking = len(np.unique(np.concatenate([each.units.missing for each in equations]))) / subjects
    share = max(shares[-1], min(lacking, shares[-1] + sum(shares[-2:-1]) / 2))
    return int(np.clip(np.ceil(np.log(_MEMORY) / np.log(np.clip(share, 0.01, 0.99))), 2, 20))
