"""Signs that the regression's forms are wrong for a cause, and how much wider its intervals must then be.

The posterior knows how uncertain each term is, but nothing of shapes that no term has. More patients only
make it surer of the wrong answer. So the error of the form is estimated here, and added to every interval.
"""

from typing import NamedTuple, Self

import numpy as np

from subforest.core.compilation import kernel
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.additive.selection import PAIR, STEP, TRIPLE
from subforest.models.ensemble.boosted import BoostedFit
from subforest.models.trees.boosting import Banded

_CLEAR_LINK = 10.0  # a chi-square on 2 degrees of freedom
_CLEAR_TABLE = 5.5  # standard deviations
_CLEAR_GAIN = 3.0  # in the held-out log likelihood
_CLEAR_TERMS = 12.0  # the summed chi-square of two or more steps and interactions
_FOUND, _FAINT = 2.0, 20.0  # the chi-squares from which a term counts, and below which it was barely found
_MISSED = 5.0  # the size of the terms that were missed, over that of the faint ones, if all are faint
_SIDE = 8  # bands of each covariate in a two-way table
_MOST_COLUMNS = 40  # for those tables
_MOST_HIDDEN = 25.0  # the whole misfit, over what the tests and the trees show beyond chance


class Misfit(NamedTuple):
    link: float  # the chi-square of the link test
    tables: tuple[float, float]  # as `table_tests` gives them
    term_chi_squares: list[float]  # of the steps and interactions, with which a regression mimics a tree
    events: float

    @classmethod
    def of(cls, fit: CauseFit, x: Banded, design_effect: float) -> Self:
        residuals = np.array([fit.events - fit.moments[:2], fit.moments[::2]]) / design_effect
        chi_squares = fit.search.chi_squares.items()
        return cls(
            link_test(fit.parts[0], *residuals[:, 0]),
            table_tests(x, *residuals),
            [own for block, own in chi_squares if block.family in (STEP, PAIR, TRIPLE) and own > _FOUND],
            fit.events[0].sum() / design_effect,
        )

    @property
    def in_constant_part(self) -> bool:
        mimics_tree = len(self.term_chi_squares) >= 2 and sum(self.term_chi_squares) > _CLEAR_TERMS
        return self.link > _CLEAR_LINK or self.tables[0] > _CLEAR_TABLE or mimics_tree

    @property
    def in_varying_part(self) -> bool:
        return self.tables[1] > _CLEAR_TABLE

    def variance(self, trees: BoostedFit) -> float:
        """Of the error that the form adds to a patient's log hazard ratio.

        Where much of what was found was barely found, more is taken to have been barely missed. Where the
        form is clearly wrong, the ratio is as uncertain as boosted trees find it, which assume no form. But a
        large cohort makes even a trifle clear, so the variance is limited by the size of what was seen.
        """
        terms, missed = np.array(self.term_chi_squares), 0.0
        if len(terms) >= 2:
            faint = terms[terms < _FAINT].sum()
            missed = _MISSED * faint**2 / terms.sum() / self.events
        by_chance = max(_CLEAR_GAIN, terms.sum() / 60)  # trees gain a little on the edges of true steps
        in_tables = (max(self.tables) - _CLEAR_TABLE) * _SIDE * 2**0.5
        shown = max(2 * (trees.gain - by_chance), self.link - _CLEAR_LINK, in_tables)  # chi-squares
        return max(missed, min(trees.variance, _MOST_HIDDEN * shown / self.events))


def link_test(score: np.ndarray, residuals: np.ndarray, expected: np.ndarray) -> float:
    """The score test for a bend in the log hazard along the model's own score, as when harms stop adding up
    once there are several (Pregibon, Applied Statistics 1980;29:15)."""
    low, middle, high = np.quantile(score, [0.1, 0.5, 0.9])
    terms = np.array([np.ones(len(score)), score, score.clip(low, high), np.abs(score - middle)])
    sums, information = terms @ residuals, (terms * expected) @ terms.T + 1e-6 * np.eye(4)
    line, bent = (sums[:size] @ np.linalg.solve(information[:size, :size], sums[:size]) for size in (2, 4))
    return bent - line


def table_tests(x: Banded, residuals: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """The largest lack of fit in any table of the residuals (2, subjects), as a z score for each part.

    Each covariate has a fine table, and each pair a coarse one. The varying part is asked only about pairs,
    beyond their margins, since a pattern over time follows one covariate better than trees do.
    """
    fine, coarse = (x.merged(most).bands[:, :_MOST_COLUMNS] for most in (_SIDE**2, _SIDE))
    order = np.argsort(
        coarse.max(axis=0), kind="stable"
    )  # so a large category is down the side of its tables
    first, second = np.tril_indices(len(order))
    sums = np.zeros((len(first), max(int(coarse.max()), _SIDE) + 1, _SIDE + 1, 2, 2), np.float32)
    values = np.ascontiguousarray(np.array([residuals, variances]).T, np.float32).reshape(-1, 4)
    _add_to_tables(fine.take(order, 1), coarse.take(order, 1), values, sums.reshape(len(first), -1, 4))
    excess, variance = _pearson(sums)
    for axis in (1, 2):
        excess[:, 1] -= _pearson(sums.sum(axis=axis, keepdims=True))[0][:, 1]
    z = excess / np.sqrt(variance + 1e-9)
    return float(z[:, 0].max()), float(z[first != second, 1].max(initial=0))


def _pearson(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's chi-square less its mean, and its variance, from each cell's residual and variance along the
    last axis. A sparse cell counts for less."""
    residual, variance = np.moveaxis(tables, -1, 0)
    excess = (residual**2 - variance) / (variance + 3)
    spread = 2 * variance * (variance + 1) / (variance + 3) ** 2
    return excess.sum(axis=(1, 2)), spread.sum(axis=(1, 2))


@kernel
def _add_to_tables(fine: np.ndarray, coarse: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(values)):
        a, b, c, d = values[i, 0], values[i, 1], values[i, 2], values[i, 3]
        table = 0
        for j in range(fine.shape[1]):
            for other in range(j + 1):
                across = coarse[i, other]
                across = across if across <= _SIDE else across % (_SIDE + 1)  # of two large categories
                cell = np.uintp(fine[i, j] if other == j else coarse[i, j] * (_SIDE + 1) + across)
                own, table = sums[np.uintp(table), cell], table + 1
                own[0], own[1], own[2], own[3] = own[0] + a, own[1] + b, own[2] + c, own[3] + d
