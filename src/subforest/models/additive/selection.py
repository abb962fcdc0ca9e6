"""Forward selection of the blocks of terms that the model then averages over.

A *block* is a set of terms that are in or out together, such as those of one spline. Every covariate's
straight line is always a candidate. Splines, steps, changes with time and products are too many, so each
round admits those with the highest posterior odds, from score tests on the residuals. The rest still count as
tried (`Kinds.tried`), so the best of thousands needs a larger Bayes factor than the best of ten.
"""

from itertools import combinations, pairwise
from math import comb
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.models.additive.basis import FACTORS, WIDTH, Curves, Places, Shapes
from subforest.stats.piecewise.model_averaging import Kinds

# The families of blocks. A kind is a family, plus the number of the block's covariates that already matter.
LINEAR, STEP, SMOOTH, VARYING, PAIR, TRIPLE = 0, 2, 3, 5, 7, 10
FORMS = {
    LINEAR: "line or levels",
    STEP: "step",
    SMOOTH: "curve",
    VARYING: "change over time",
    PAIR: "interaction",
    TRIPLE: "interaction",
}
_PRIOR = np.array(
    [  # the beta prior of the inclusion probability (its mean and first parameter), and the typical size
        [0.75, 1.0, 0.25],  # LINEAR
        [0.75, 1.0, 0.25],  # the same, for a covariate that matters for another cause
        [0.01, 0.5, 0.25],  # STEP
        [0.05, 0.5, 0.15],  # SMOOTH
        [0.3, 0.5, 0.15],
        [0.04, 0.5, 0.1],  # VARYING
        [0.3, 0.5, 0.1],
        [0.001, 0.5, 0.25],  # PAIR
        [0.005, 0.5, 0.2],
        [0.02, 0.5, 0.15],
        [1e-5, 0.5, 0.25],  # TRIPLE
        [1e-4, 0.5, 0.25],
        [3e-4, 0.5, 0.25],
        [0.002, 0.5, 0.25],
    ]
)
MATTERS = 6.0  # the chi-square from which a block matters
_LEAST_LOG_ODDS = -5.0  # ln of the odds below which a block is not admitted
_ASSUMED_IN = 3  # blocks of a kind that are taken to be in, for those odds
_ADMITTED = 8  # the most blocks of a family that a round admits
_PAIRED = 120  # the most factors whose pairs are tried
_TRIPLE_WORK = 1e8  # triples are tried among as many covariates as keep subjects x covariates^3 below this
_PRODUCT_WORK = 4e7  # the most products times subjects: 40 products in a million, or 400 in 100,000
_TRIAL_SIZES = np.array([0.05, 0.2, 0.6])  # prior standard deviations of a coefficient, for the score tests
_STEP_FROM = 15.0  # the chi-square from which an effect is also tried as a step
_NEARLY = 0.83  # the share of that effect which a step must explain
_LEADERS = 12  # effects that are tried as steps, or multiplied further, in a round
_MOST_STEPPED = 12  # strong terms with a step in them. A regression with more only mimics a tree
_STEPS_TRIED = 6  # the steps of a covariate are so alike that they count as this many

Term = tuple[int, ...]  # its curves


class Block(NamedTuple):
    family: int
    covariates: tuple[int, ...]
    terms: tuple[Term, ...]


def term_table(terms: list[Term]) -> np.ndarray:
    return np.array([(*term, -1, -1, -1)[:FACTORS] for term in terms], np.int64).reshape(-1, FACTORS)


class Candidates:
    """All the curves, and the blocks of single covariates."""

    def __init__(self, shapes: list[Shapes], n_left_out: int) -> None:
        self.n_left_out = n_left_out  # covariates that failed the screen
        self.linear: list[Block] = []
        self.optional: list[Block] = []
        self.steps: list[slice] = []
        self.lines: set[int] = set()  # each covariate's first factor
        factors: list[int] = []
        ends = np.cumsum([0] + [len(table) for own in shapes for table in own]).tolist()
        runs = (range(*pair) for pair in pairwise(ends))
        for covariate in range(len(shapes)):
            linear, smooth, missing = (tuple(zip(next(runs))) for _ in range(3))
            factor, steps = next(runs), next(runs)
            lines = [(term,) for term in linear] if smooth else [linear]  # a category's levels are one block
            self.linear += [Block(LINEAR, (covariate,), terms) for terms in (*lines, missing) if terms]
            self.optional += [Block(SMOOTH, (covariate,), smooth)] if smooth else []
            self.optional += [Block(VARYING, (covariate,), linear)] if linear else []
            self.steps.append(slice(steps.start, steps.stop))
            factors += factor
            self.lines.update(factor[:1])
        self.step_curves = {curve for own in self.steps for curve in range(own.start, own.stop)}
        self.factors = np.array(factors, np.int64)
        self.curves = Curves(
            np.concatenate([np.empty((0, WIDTH)), *(table for own in shapes for table in own)]),
            np.repeat(np.arange(len(shapes)), [sum(map(len, own)) for own in shapes]),
        )
        self._covariate = self.curves.covariate.tolist()
        self.optional_curves = np.array([term[0] for b in self.optional for term in b.terms], np.int64)
        self.optional_starts = np.cumsum([0] + [len(block.terms) for block in self.optional])[:-1]

    def block(self, term: Term) -> Block:
        """The block of one step, or of one product."""
        term = tuple(sorted(term))
        return Block((STEP, PAIR, TRIPLE)[len(term) - 1], tuple([self._covariate[c] for c in term]), (term,))


class Residuals(NamedTuple):
    """Martingale residuals and their variances (2, subjects): for time-constant and time-varying terms."""

    values: np.ndarray
    weights: np.ndarray


class Search:
    """One cause's blocks, with those that change with time last, and their present coefficients."""

    def __init__(
        self, candidates: Candidates, places: Places, chunks: list[slice], people: np.ndarray
    ) -> None:
        self.candidates, self.places, self.chunks, self.people = candidates, places, chunks, people
        self.blocks = list(candidates.linear)
        self.coef: dict[Block, np.ndarray] = {}
        self.chi_squares: dict[Block, float] = {}
        self.strength = np.zeros(len(candidates.steps))  # the largest chi-square of each covariate's blocks
        self.share_strengths(self.strength)

    def share_strengths(self, elsewhere: np.ndarray) -> None:
        """Take note of the covariates' strengths for the other causes: what matters there may matter here."""
        self.relevance = np.maximum(self.strength, elsewhere)
        self._matters, self._elsewhere = (self.relevance > MATTERS).tolist(), (elsewhere > MATTERS).tolist()
        candidates = self.candidates
        tried = np.bincount(
            list(map(self.kind, candidates.linear + candidates.optional)), minlength=len(_PRIOR)
        )
        tried[[LINEAR, SMOOTH]] += candidates.n_left_out
        strong = np.count_nonzero(self.relevance[candidates.curves.covariate[candidates.factors]] > MATTERS)
        weak = len(candidates.factors) - strong + candidates.n_left_out
        tried[STEP] = _STEPS_TRIED * strong
        tried[PAIR:] = [comb(strong, k) * comb(weak, size - k) for size in (2, 3) for k in range(size + 1)]
        self._tried = tried

    def kind(self, block: Block) -> int:
        if block.family == STEP:
            return STEP
        if block.family == LINEAR:
            return LINEAR + self._elsewhere[block.covariates[0]]
        return block.family + sum(map(self._matters.__getitem__, block.covariates))

    def kinds(self) -> tuple[np.ndarray, Kinds]:
        """Each block's kind, and each kind's prior and number of candidates."""
        own = np.array([self.kind(block) for block in self.blocks], np.int64)
        tried = np.maximum(self._tried, np.bincount(own, minlength=len(_PRIOR)))
        return own, Kinds._make([*_PRIOR.T, tried])

    def record(self, coef: list[np.ndarray], chi_squares: np.ndarray) -> None:
        """Take note of what each block does in the present fit."""
        self.coef = dict(zip(self.blocks, coef, strict=True))
        self.chi_squares, self.strength[:] = dict(zip(self.blocks, chi_squares.tolist(), strict=True)), 0
        for block, chi_square in self.chi_squares.items():
            for covariate in block.covariates:
                self.strength[covariate] = max(self.strength[covariate], chi_square)

    def admit_blocks(self, residuals: Residuals) -> bool:
        """Admit the most promising blocks. Returns whether any is more likely in than out."""
        odds = [self._admit(log_bf) for log_bf in self._splines_and_changes(residuals)]
        if len(self.candidates.factors) and not self._is_full():
            odds.append(self._admit(self._products(residuals)))
            odds.append(self._admit(self._steps(residuals), 2 * _ADMITTED))
        self.blocks.sort(key=lambda block: block.family == VARYING)
        return max(odds) > 0

    def _is_full(self) -> bool:
        """Whether further steps and products would take long, and leave less than boosted trees do."""
        stepped = [b for b in self._strongest(_STEP_FROM) if self.candidates.step_curves & set(b.terms[0])]
        products = sum(block.family >= PAIR for block in self.blocks)
        return len(stepped) > _MOST_STEPPED or products * len(self.people) >= _PRODUCT_WORK

    def _admit(self, log_bf: dict[Block, float], most: int = _ADMITTED) -> float:
        """Add the new blocks of highest posterior odds, and return the best one's log odds."""
        present, prior = set(self.blocks), (-np.log(1 / _PRIOR[:, 0] + self._tried / _ASSUMED_IN)).tolist()
        new = {block: value for block, value in log_bf.items() if value > -0.3 and block not in present}
        odds = {block: value + prior[self.kind(block)] for block, value in new.items()}
        odds = {block: value for block, value in odds.items() if value > _LEAST_LOG_ODDS}
        best = sorted(odds, key=lambda block: -odds[block])[:most]
        admitted = list(filter(self._has_enough_patients, best))
        self.blocks += admitted
        return odds[admitted[0]] if admitted else -np.inf

    def _has_enough_patients(self, block: Block) -> bool:
        """Whether no combination of a product's factors, each high or low, singles out a few patients."""
        if block.family < PAIR:
            return True
        factors = term_table([(curve,) for curve in block.terms[0]])
        high = self.candidates.curves.evaluate(factors, self.places) > 0
        counts = np.bincount(2 ** np.arange(len(high)) @ high, self.people)
        return counts[counts > 0].min() >= MIN_PATIENTS

    def _splines_and_changes(self, residuals: Residuals) -> list[dict[Block, float]]:
        """The log Bayes factor of each spline, and of each change with time, in two dicts."""
        candidates, found = self.candidates, list[dict[Block, float]]([{}, {}])
        if candidates.optional:
            tables, covariate = (array[candidates.optional_curves] for array in candidates.curves)
            sums = self.places.totals(np.vstack(residuals))[covariate]
            score = np.vecdot(tables[:, None], sums[:, :2])
            information = np.vecdot(tables[:, None] ** 2, sums[:, 2:])
            by_block = np.add.reduceat(
                _log_bayes_factors(score, information), candidates.optional_starts
            ).max(axis=2)
            for block, (constant, varying) in zip(candidates.optional, by_block.tolist(), strict=True):
                found[block.family == VARYING][block] = varying if block.family == VARYING else constant
        return found

    def _products(self, residuals: Residuals) -> dict[Block, float]:
        """The log Bayes factors of the best pairs and triples, among the strongest covariates if many."""
        curves, factors = self.candidates.curves, self.candidates.factors
        order = np.argsort(-self.relevance[curves.covariate[factors]], kind="stable")
        factors = factors[order[:_PAIRED]].tolist()
        n_tripled = int((_TRIPLE_WORK / residuals.values.shape[1]) ** (1 / 3))
        firsts: list[Term] = [(factor,) for factor in factors]
        lines = [place for place, factor in enumerate(factors) if factor in self.candidates.lines][:n_tripled]
        firsts += [b.terms[0] for b in self._strongest(MATTERS / 2) if b.family in (STEP, PAIR)][:_LEADERS]
        score, information = self._product_sums(term_table(firsts), len(factors), lines, residuals)
        pairs = np.array(factors)[lines][np.column_stack(np.triu_indices(len(lines), 1))]
        count, found = min(5 * _ADMITTED, len(score)), {}
        best = np.sort(np.argpartition(score**2 / (information + 4), -count)[-count:])
        log_bf = _log_bayes_factors(score[best], information[best]).max(axis=1)
        for cell, value in zip(best.tolist(), log_bf, strict=True):
            row, column = divmod(cell, len(factors))
            first = firsts[row] if row < len(firsts) else pairs[row - len(firsts)].tolist()
            block = self.candidates.block((*first, factors[column]))
            if len(set(block.covariates)) == len(block.covariates):
                found[block] = value
        return found

    def _product_sums(
        self, firsts: np.ndarray, n_factors: int, lines: list[int], residuals: Residuals
    ) -> np.ndarray:
        """The score and the information (2, rows x factors) of each row times each factor.

        The rows are `firsts`, which start with the factors, and then all pairs of the `lines` among those.
        Single precision is enough to rank them.
        """
        n_rows = len(firsts) + comb(len(lines), 2)
        sums = np.zeros((2, n_rows, n_factors))
        room = np.empty((n_rows, len(residuals.values[0, self.chunks[0]])), np.float32)
        for rows in self.chunks:
            residual = residuals.values[0, rows].astype(np.float32)
            weight = residuals.weights[0, rows].astype(np.float32)
            values, start = room[:, : len(residual)], len(firsts)
            values[:start] = self.candidates.curves.evaluate(firsts, self.places, rows)
            own = values[lines]
            for later in range(1, len(own)):
                stop = start + len(own) - later
                np.multiply(own[later - 1], own[later:], out=values[start:stop])
                start = stop
            sums[0] += values @ (values[:n_factors] * residual).T
            np.square(values, out=values)
            sums[1] += values @ (values[:n_factors] * weight).T
        return sums.reshape(2, -1)

    def _steps(self, residuals: Residuals) -> dict[Block, float]:
        """The log Bayes factors of the steps that could replace each strong effect, and of their products."""
        leaders: dict[tuple[int, ...], Block] = {}
        for block in self._strongest(_STEP_FROM):
            leaders.setdefault(block.covariates, block)
        found: dict[Block, float] = {}
        for covariates, leader in list(leaders.items())[:_LEADERS]:
            fitted = self._effect(
                [b for b in self.coef if b.covariates == covariates and b.family != VARYING]
            )
            weights, term = residuals.weights[0], leader.terms[0]
            without = residuals.values[0] + weights * fitted  # the residuals if the effect were taken out
            present = (fitted @ without) ** 2 / (fitted**2 @ weights + 1)
            for position, covariate in enumerate(covariates):
                rest = term[:position] + term[position + 1 :]
                step, chi_square = self._best_step(covariate, rest, without, weights)
                if chi_square > _NEARLY * present and step >= 0:
                    term = (*rest[:position], step, *rest[position:])
                    parts = (part for size in (1, 2, 3) for part in combinations(term, size) if step in part)
                    found |= dict.fromkeys(
                        map(self.candidates.block, parts), max(chi_square - present, 0) / 2
                    )
        return found

    def _best_step(
        self, covariate: int, rest: Term, residuals: np.ndarray, weights: np.ndarray
    ) -> tuple[int, float]:
        """The covariate's step that, times the `rest`, explains most, and its chi-square; or -1."""
        curves, steps = self.candidates.curves, self.candidates.steps[covariate]
        if steps.start == steps.stop:
            return -1, 0.0
        factor = curves.evaluate(term_table([rest]), self.places)[0] if rest else 1.0
        both = np.array([factor * residuals, factor**2 * weights])
        sums = self.places.totals(both, slice(covariate, covariate + 1))[0]
        squares = (curves.tables[steps] @ sums[0]) ** 2 / (curves.tables[steps] ** 2 @ sums[1] + 1)
        return steps.start + int(squares.argmax()), squares.max()

    def _strongest(self, least: float) -> list[Block]:
        blocks = (b for b, value in self.chi_squares.items() if value > least and b.family != VARYING)
        return sorted(blocks, key=lambda block: -self.chi_squares[block])

    def _effect(self, blocks: list[Block]) -> np.ndarray:
        terms = term_table([term for block in blocks for term in block.terms])
        coef = np.concatenate([self.coef[block] for block in blocks])
        return self.candidates.curves.sums(terms, coef, np.array([0, len(coef)]), self.places)[0]


def _log_bayes_factors(score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """ln of a term's Bayes factor at each of the trial sizes, along a new last axis."""
    gain = 1 + information[..., None] * _TRIAL_SIZES**2
    return 0.5 * ((score[..., None] * _TRIAL_SIZES) ** 2 / gain - np.log(gain))
