"""Which blocks of terms are worth a place in the fit.

Every covariate's straight line always has one. Bends, steps, changes with time and products are too many, so
each round admits those that the residuals favour most. The rest still count as tried (`Kinds.tried`), so a
block that was picked from thousands needs more evidence than one that was picked from ten.
"""

from itertools import combinations, pairwise
from math import comb
from typing import NamedTuple

import numpy as np

from subforest.models.additive.basis import FACTORS, WIDTH, Curves, Places, Shapes
from subforest.stats.shrinkage import Kinds

# The families of blocks. A kind is a family, plus the number of the block's covariates that already matter.
LINEAR, STEP, SMOOTH, TIMED, PAIR, TRIPLE = 0, 1, 2, 4, 6, 9
FORMS = {
    LINEAR: "line or levels",
    STEP: "step",
    SMOOTH: "curve",
    TIMED: "change over time",
    PAIR: "interaction",
    TRIPLE: "interaction",
}
_PRIOR = np.array(
    [  # the chance of being in, the firmness of that belief, and the typical size
        [0.75, 1.0, 0.25],  # LINEAR
        [0.01, 0.5, 0.25],  # STEP
        [0.05, 0.5, 0.15],  # SMOOTH
        [0.3, 0.5, 0.15],
        [0.04, 0.5, 0.1],  # TIMED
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
_ADMITTED = 8  # blocks of a family in a round
_PAIRED = 100  # covariates whose pairs are tried
_TRIPLE_WORK = (
    1e8  # all triples are tried among as many covariates as keep subjects x covariates^3 below this
)
_TRIAL_SIZES = np.array([0.05, 0.2, 0.6])
_SHARPEN = 15.0  # the chi-square from which an effect is tried as a step
_STEPS_TRIED = 6  # the steps of a covariate are so alike that they count as this many

Term = tuple[int, ...]  # its curves


class Block(NamedTuple):
    family: int
    covariates: tuple[int, ...]
    terms: tuple[Term, ...]


def term_table(terms: list[Term]) -> np.ndarray:
    return np.array([(*term, -1, -1, -1)[:FACTORS] for term in terms], np.int64).reshape(-1, FACTORS)


class Library:
    """All the curves, and the blocks of single covariates: only lines and bends, unless `flexible`."""

    def __init__(self, shapes: list[Shapes], flexible: bool, n_left_out: int) -> None:
        self.flexible, self.n_left_out = flexible, n_left_out
        self.linear: list[Block] = []
        self.optional: list[Block] = []
        self.steps: list[np.ndarray] = []
        factors: list[Term] = []
        ends = np.cumsum([0] + [len(table) for own in shapes for table in own]).tolist()
        runs = (tuple((curve,) for curve in range(*pair)) for pair in pairwise(ends))
        for covariate in range(len(shapes)):
            linear, smooth, missing, factor, steps = (next(runs) for _ in Shapes._fields)
            self.linear += [Block(LINEAR, (covariate,), terms) for terms in (linear, missing) if terms]
            self.optional += [Block(SMOOTH, (covariate,), smooth)] if smooth else []
            self.optional += [Block(TIMED, (covariate,), linear)] if flexible and linear else []
            self.steps.append(np.array(steps, np.int64).ravel())
            factors += factor if flexible else ()
        self.factors = np.array(factors, np.int64).ravel()
        self.curves = Curves(
            np.concatenate([np.empty((0, WIDTH)), *(table for own in shapes for table in own)]),
            np.repeat(np.arange(len(shapes)), [sum(map(len, own)) for own in shapes]),
        )

    def block(self, term: Term) -> Block:
        """The block of one step, or of one product."""
        term = tuple(sorted(term))
        return Block(
            (STEP, PAIR, TRIPLE)[len(term) - 1], tuple(self.curves.covariate[list(term)].tolist()), (term,)
        )


class Residuals(NamedTuple):
    """Observed less expected events, and their variances: (2, subjects), for steady terms and for timed."""

    values: np.ndarray
    weights: np.ndarray


class Search:
    """One cause's blocks, with those that change with time last, and their present coefficients."""

    def __init__(self, library: Library, places: Places, chunks: list[slice]) -> None:
        self.library, self.places, self.chunks = library, places, chunks
        self.blocks = list(library.linear)
        self.coef: dict[Block, np.ndarray] = {}
        self.chi_squares: dict[Block, float] = {}
        self.strength = np.zeros(len(library.steps))  # the largest chi-square of each covariate's blocks

    def kind(self, block: Block) -> int:
        if block.family in (LINEAR, STEP):
            return block.family
        return block.family + sum(self.strength[covariate] > MATTERS for covariate in block.covariates)

    def kinds(self) -> tuple[np.ndarray, Kinds]:
        """Each block's kind, and the kinds."""
        library, own = self.library, np.array([self.kind(block) for block in self.blocks], np.int64)
        counts = np.bincount(list(map(self.kind, library.linear + library.optional)), minlength=len(_PRIOR))
        counts[[LINEAR, SMOOTH]] += library.n_left_out
        strong = np.count_nonzero(self.strength[library.curves.covariate[library.factors]] > MATTERS)
        weak = len(library.factors) - strong + library.n_left_out
        counts[STEP] = _STEPS_TRIED * strong
        counts[PAIR:] = [comb(strong, k) * comb(weak, size - k) for size in (2, 3) for k in range(size + 1)]
        chance, firmness, size = _PRIOR.T
        return own, Kinds(chance, firmness, size, np.maximum(counts, np.bincount(own, minlength=len(_PRIOR))))

    def record(self, coef: list[np.ndarray], chi_squares: np.ndarray) -> None:
        """Take note of what each block does in the present fit."""
        self.coef = dict(zip(self.blocks, coef, strict=True))
        self.chi_squares, self.strength[:] = dict(zip(self.blocks, chi_squares.tolist(), strict=True)), 0
        for block, chi_square in self.chi_squares.items():
            for covariate in block.covariates:
                self.strength[covariate] = max(self.strength[covariate], chi_square)

    def widen(self, residuals: Residuals) -> bool:
        """Admit the most promising blocks. Returns whether any is more likely in than out."""
        odds = [self._admit(evidence) for evidence in self._optional(residuals)]
        if len(self.library.factors):
            odds += [self._admit(self._products(residuals)), self._admit(self._sharpened(residuals), 16)]
        self.blocks.sort(key=lambda block: block.family == TIMED)
        return max(odds) > 0

    def _admit(self, evidence: dict[Block, float], most: int = _ADMITTED) -> float:
        odds = {
            block: value + np.log(_PRIOR[self.kind(block), 0])
            for block, value in evidence.items()
            if value > -0.3 and block not in self.coef and block not in self.blocks[len(self.coef) :]
        }
        self.blocks += sorted(odds, key=lambda block: -odds[block])[:most]
        return max(odds.values(), default=-np.inf)

    def _optional(self, residuals: Residuals) -> list[dict[Block, float]]:
        """The evidence for each bend, and for each change with time."""
        tables, covariate = self.library.curves
        sums = np.zeros((len(self.strength), 4, WIDTH))
        for own, place in zip(sums, map(self.places.nearest, range(len(sums))), strict=True):
            own[:] = [np.bincount(place, row, WIDTH) for row in (*residuals.values, *residuals.weights)]
        by_curve = _evidence(
            np.vecdot(tables[:, None], sums[covariate, :2]),
            np.vecdot(tables[:, None] ** 2, sums[covariate, 2:]),
        )
        return [
            {
                block: by_curve[block.terms[0][0] : block.terms[-1][0] + 1, side].sum(axis=0).max()
                for block in self.library.optional
                if block.family == family
            }
            for side, family in enumerate((SMOOTH, TIMED))
        ]

    def _products(self, residuals: Residuals) -> dict[Block, float]:
        """The evidence for the best pairs and triples, of the strongest covariates if they are many."""
        curves, factors = self.library.curves, self.library.factors
        factors = factors[
            np.argsort(-self.strength[curves.covariate[factors]], kind="stable")[:_PAIRED]
        ].tolist()
        n_tripled = int((_TRIPLE_WORK / residuals.values.shape[1]) ** (1 / 3))
        firsts: list[Term] = [(factor,) for factor in factors]
        firsts += combinations(factors[:n_tripled], 2)
        firsts += [b.terms[0] for b in self._strongest(MATTERS / 2) if b.family in (STEP, PAIR)][:12]
        table, sums = term_table(firsts), np.zeros((2, len(firsts), len(factors)))
        for rows in self.chunks:
            values = curves.evaluate(table, self.places, rows)
            sums[0] += values @ (values[: len(factors)] * residuals.values[0, rows]).T
            np.square(values, out=values)
            sums[1] += values @ (values[: len(factors)] * residuals.weights[0, rows]).T
        evidence, found = _evidence(*sums).max(axis=-1).ravel(), {}
        best = np.argpartition(-evidence, min(10 * _ADMITTED, len(evidence) - 1))[: 10 * _ADMITTED]
        for cell in np.sort(best).tolist():
            block = self.library.block((*firsts[cell // len(factors)], factors[cell % len(factors)]))
            if len(set(block.covariates)) == len(block.covariates):
                found[block] = evidence[cell]
        return found

    def _sharpened(self, residuals: Residuals) -> dict[Block, float]:
        """For each strong effect, the steps that could best take the place of its curves, and their parts."""
        curves = self.library.curves
        found: dict[Block, float] = {}
        leaders: dict[tuple[int, ...], Block] = {}
        for block in self._strongest(_SHARPEN):
            leaders.setdefault(block.covariates, block)
        for covariates, leader in list(leaders.items())[:12]:
            fitted = self._effect([b for b in self.coef if b.covariates == covariates and b.family != TIMED])
            partial, term = residuals.values[0] + residuals.weights[0] * fitted, list(leader.terms[0])
            gain = -np.inf
            for position, covariate in enumerate(covariates):
                if len(steps := self.library.steps[covariate]):
                    others = term_table([tuple(term[:position] + term[position + 1 :])])
                    rest = curves.evaluate(others, self.places, slice(None))[0] if len(term) > 1 else 1.0
                    place, tables = self.places.nearest(covariate), curves.tables[steps]
                    score = tables @ np.bincount(place, rest * partial, WIDTH)
                    information = tables**2 @ np.bincount(place, rest**2 * residuals.weights[0], WIDTH)
                    squares = score**2 / (information + 1)
                    term[position] = int(steps[squares.argmax()])
                    gain = (
                        squares.max() - (fitted @ partial) ** 2 / (fitted**2 @ residuals.weights[0] + 1)
                    ) / 2
                    if gain > -0.1 * squares.max():
                        parts = (
                            p for size in (1, 2, 3) for p in combinations(term, size) if term[position] in p
                        )
                        found |= {self.library.block(part): max(gain, 0.0) for part in parts}
                    else:
                        term[position] = leader.terms[0][position]
        return found

    def _strongest(self, least: float) -> list[Block]:
        blocks = (b for b, value in self.chi_squares.items() if value > least and b.family != TIMED)
        return sorted(blocks, key=lambda block: -self.chi_squares[block])

    def _effect(self, blocks: list[Block]) -> np.ndarray:
        terms = term_table([term for block in blocks for term in block.terms])
        coef = np.concatenate([self.coef[block] for block in blocks])
        return np.concatenate(
            [coef @ self.library.curves.evaluate(terms, self.places, r) for r in self.chunks]
        )


def _evidence(score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """ln of a term's Bayes factor at each of the trial sizes, along a new last axis."""
    gain = 1 + information[..., None] * _TRIAL_SIZES**2
    return 0.5 * ((score[..., None] * _TRIAL_SIZES) ** 2 / gain - np.log(gain))
