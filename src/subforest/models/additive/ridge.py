"""A ridge regression on every column of a wide table, for hundreds of effects that are each too small to see.

The rest of the model then starts from its hazards, as in a mixed model with a polygenic term. Each training
patient's offset comes from the folds that they are not in. Gradient descent that is stopped early stands in
for the penalty (Ali, Kolter and Tibshirani, AISTATS 2019), so time and memory grow only as the table does.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import require
from subforest.explain.walk import Walk
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.stacking import degrees_of_freedom, log_likelihood
from subforest.stats.piecewise.timeline import Exposure, hazard_ratios

WIDE = 100  # numbers. The additive regression shrinks fewer than this as well by itself
_CLIP = 3.0  # standard deviations
_MOST_STEPS = 200
_CLEAR = 20.0  # a line whose chi-square is so far above the best by chance is left to the additive regression
_MOST_CLEAR = 30
_LEAST_GAIN = 1.0  # in the folds' log likelihood
_CELLS = 2**20  # standardised at once


class Ridge(NamedTuple):
    centre: np.ndarray  # (columns,)
    scale: np.ndarray  # 1 / SD, or 0 for a column that is not used
    coef: np.ndarray  # (causes, columns)
    variance: np.ndarray  # (causes,): of the error in a patient's log hazard ratio

    def log_ratios(self, x: np.ndarray) -> np.ndarray:
        """(causes, subjects)"""
        return np.vecdot(self.coef[:, None], self.standardised(x))  # each row alone, whoever else is in x

    def variances(self, x: np.ndarray) -> np.ndarray:
        """Those of the errors in `log_ratios`, to which each gap adds its unknown effect."""
        return self.variance[:, None] + self.coef**2 @ np.isnan(x).T

    def log_ratios_along(self, walk: Walk) -> np.ndarray:
        """(causes, steps). A step changes one column, from the value that its last step there left."""
        z, order = self.standardised(walk.rows), np.argsort(walk.column, kind="stable")
        column, changes = walk.column[order], np.empty(len(order))
        new = z[walk.source[order], column]
        changes[order] = new - np.where(np.diff(column, prepend=-1) > 0, z[-1, column], np.roll(new, 1))
        return (self.coef @ z[-1])[:, None] + np.cumsum(self.coef[:, walk.column] * changes, axis=1)

    def standardised(self, x: np.ndarray, kind: Any = np.float64) -> np.ndarray:
        """A missing value is taken to be the mean."""
        z, size = np.empty(x.shape, kind), max(_CELLS // x.shape[1], 1)
        for start in range(0, len(x), size):
            block = ((x[start : start + size] - self.centre) * self.scale).clip(-_CLIP, _CLIP)
            z[start : start + size] = np.where(block == block, block, 0)
        return z

    @classmethod
    def from_state(cls, state: dict[str, Any], shape: tuple[int, int]) -> Self:
        """`shape` is (causes, columns)."""
        self = cls(**state)
        require([part.shape for part in self] == [shape[1:], shape[1:], shape, shape[:1]], "ridge")
        require(all(np.isfinite(part).all() for part in self) and np.all(self.variance >= 0), "ridge")
        return self


def fit_ridge(
    x: np.ndarray, levels: np.ndarray, exposure: Exposure, fold: np.ndarray
) -> tuple[Ridge | None, np.ndarray | None, list[int]]:
    """The model and its held-out hazard ratios (causes, subjects), or None for both if it would add nothing;
    and the columns whose effects are so clear that they are left to the additive regression."""
    if np.count_nonzero(levels <= 2) <= WIDE:
        return None, None, []
    n_causes, alike = len(exposure.events), np.ones((exposure.n_periods, len(x)))
    centre, scale = _scales(x, levels <= 2, exposure.people)
    ridge = Ridge(centre, scale, np.zeros((n_causes, x.shape[1])), np.zeros(n_causes))
    z, held_out, all_clear = ridge.standardised(x, np.float32), np.zeros((n_causes, len(x))), list[int]()
    for k in np.flatnonzero(exposure.events.sum(axis=1) >= MIN_PATIENTS).tolist():
        observed, expected = exposure.counts(k, alike).astype(np.float32)
        clear, expected = _clear_effects(z, observed, expected)
        coefs = _descend(z, observed, expected, fold, clear)
        log_ratios = z @ coefs
        ridge.coef[k], held_out[k] = coefs.mean(axis=1), log_ratios[np.arange(len(x)), fold]
        degrees = degrees_of_freedom(log_ratios.mean(axis=1), held_out[k], observed, expected)
        ridge.variance[k], all_clear = degrees / observed.sum(), all_clear + clear
    return (ridge, hazard_ratios(held_out), all_clear) if ridge.coef.any() else (None, None, all_clear)


@np.errstate(all="ignore")
def _scales(x: np.ndarray, usable: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Each column's mean and 1 / SD, or 0 for both if few lie on one side of the mean. They are rounded: the
    exact means of thousands of columns would show who was in the cohort."""
    found, size = np.zeros((2, x.shape[1])), max(_CELLS // len(x), 8)
    for start in range(0, x.shape[1], size):
        block = np.array(x[:, (own := slice(start, start + size))])
        known = block == block
        centre = np.sum(block, axis=0, where=known) / known.sum(axis=0)
        block = np.where(known, block - centre, 0)
        scale = np.sqrt(known.sum(axis=0) / np.einsum("ij,ij->j", block, block))
        scale = 2 ** (np.round(4 * np.log2(scale)) / 4)
        centre = np.round(4 * centre * scale) / (4 * scale)
        enough = np.minimum(people @ (block > 0), people @ (block < 0)) >= MIN_PATIENTS
        found[:, own] = np.where(enough & usable[own] & (scale > 0) & (scale < np.inf), [centre, scale], 0)
    return found


def _descend(
    z: np.ndarray, observed: np.ndarray, expected: np.ndarray, fold: np.ndarray, clear: list[int]
) -> np.ndarray:
    """The coefficients (columns, folds) at the step where the folds' likelihood is highest, with momentum.
    Those of the `clear` columns stay 0."""
    learns = (fold[:, None] != np.arange(fold.max() + 1)).astype(np.float32)
    direction, steepest = np.random.default_rng(0).standard_normal(z.shape[1], np.float32), 1.0
    for _ in range(6):  # the power method finds the greatest curvature, which limits the steps
        along = z @ direction
        direction = (expected * (along - along @ expected / expected.sum())) @ z
        direction /= (steepest := np.linalg.norm(direction) + 1e-9)
    coef = velocity = kept = np.zeros((z.shape[1], learns.shape[1]), np.float32)
    best, best_step, rows = 0.0, 0, np.arange(len(z))
    for step in range(_MOST_STEPS):
        log_ratios = (z @ coef).clip(-10, 10)
        if (gain := log_likelihood(log_ratios[rows, fold][None], observed[None], expected[None])) > best:
            best, best_step, kept = gain, step, coef
        if step > 1.3 * best_step + 4:
            break
        fitted = expected[:, None] * np.exp(log_ratios) * learns
        residuals = observed[:, None] * learns - fitted * ratio(observed @ learns, fitted.sum(axis=0))
        velocity = velocity * (step / (step + 3)) + z.T @ residuals.astype(np.float32) * (0.5 / steepest)
        velocity[clear] = 0
        coef = coef + velocity
    return kept * (best > _LEAST_GAIN)


def _clear_effects(z: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Forward selection of lines, and the events that they expect. The ridge starts from those, or it would
    spread each strong effect over all the columns that correlate with it."""
    clear, fitted, coef = list[int](), expected, np.zeros(1)
    information = np.einsum("i,ij,ij->j", expected, z, z) + 1
    while len(clear) < _MOST_CLEAR:
        chi_square = ((observed - fitted) @ z) ** 2 / information
        if chi_square.max() < 2 * np.log(z.shape[1]) + _CLEAR:
            break
        clear.append(int(chi_square.argmax()))
        terms, coef = np.column_stack([np.ones(len(z)), z[:, clear]]), np.append(coef, 0)
        for _ in range(4):  # Newton's method
            hessian = terms.T @ (terms * fitted[:, None]) + np.eye(len(coef))
            coef += np.linalg.solve(hessian, (observed - fitted) @ terms).clip(-0.7, 0.7)
            fitted = (expected * np.exp(terms @ coef)).astype(np.float32)
    return clear, fitted * (observed.sum() / fitted.sum())
