"""Boosted trees beside the regression, for a cause whose hazard has a shape that no term can follow.

Like the regression, they have two parts: one is constant in time, and the other is a slope over time. The
trees of the first start from the cohort's own hazard, since the regression's wrong terms would be costly to
undo. If the regression gives a log hazard ratio of 0.5 and the trees 0.9, a share of 0.75 makes it 0.8.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from subforest.core.errors import require
from subforest.core.threads import Workers
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.ensemble.blend import stacked
from subforest.models.trees.boosting import Boosted, Boosting
from subforest.models.trees.building import joined_trees
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.layout import Trees
from subforest.models.trees.kernels.leaves import SparseLeaves
from subforest.models.trees.storage import restore_trees, trees_state, within

_PRIORS = np.array([[0.5, 0.0], [0.5, 0.5]])  # the means and SDs of the two shares
# The mean squared error of a blend is the trees' share of the trees' own. With their bias, that is
# about 3.5 times their variance in simulations. The share is uncertain, so the product is kept within limits.
_WITH_BIAS, _LEAST_ERROR, _MOST_ERROR = 3.5, 0.4, 2.0
_SHRUNK = 3.0  # slopes over time are boosted at this fraction of their size, where exp() is nearly straight


class BoostedFit:
    """One cause's trees while they are fitted. They start as none, which leaves the regression as it is."""

    def __init__(self, fit: CauseFit, boosting: Boosting, design_effect: float) -> None:
        self.fit, self.boosting, self.design_effect = fit, boosting, design_effect
        self.kept = np.ones((2, 1))  # of the regression's two parts
        self.added = np.zeros(fit.parts.shape)  # to them, by the trees that did not see each patient
        self.grown: dict[int, tuple[Trees, np.ndarray]] = {}  # by part, with what each leaf adds to it
        self.gain = 0.0  # in the held-out log likelihood
        self.variance = 0.0  # of the error in a typical patient's log ratio

    @property
    def parts(self) -> np.ndarray:
        return self.kept * self.fit.parts + self.added

    @property
    def held_out(self) -> np.ndarray:
        return self.kept * self.fit.left_out + self.added

    def grow_constant(self) -> None:
        fit, left_out = self.fit, self.fit.left_out
        counts = (
            fit.exposure.counts(fit.cause, np.ones(fit.relative.shape), fit.baseline) / self.design_effect
        )
        boosted = self.boosting.run(*counts)
        constant, varying = boosted.held_out - left_out[0], -fit.powers[1, :, None] * left_out[1]
        shares = stacked(np.array(np.broadcast_arrays(constant, varying)), fit, left_out, _PRIORS)
        self.kept[:, 0] -= shares
        self._add(0, boosted, shares[0])
        multiple = np.clip(_WITH_BIAS * shares[0], _LEAST_ERROR, _MOST_ERROR)
        self.variance += multiple * boosted.degrees / counts[0].sum()

    def grow_varying(self) -> None:
        """One step of Newton's method for the slopes over time. To the booster, a row's information is its
        expected count, and its score the excess of the observed one."""
        fit, settings = self.fit, self.boosting.settings
        score, information = (each[1] / self.design_effect for each in fit.residuals(self.held_out))
        settings = settings._replace(ridge=settings.ridge * _SHRUNK**2, noise=settings.noise * _SHRUNK)
        expected = information * _SHRUNK**2
        boosted = self.boosting._replace(settings=settings).run(expected + score * _SHRUNK, expected)
        change = _SHRUNK * fit.powers[1, :, None] * boosted.held_out
        self._add(1, boosted, _SHRUNK * stacked(change[None], fit, self.held_out, _PRIORS[:, :1])[0])
        self.variance += _LEAST_ERROR * boosted.degrees / information.sum()

    def _add(self, part: int, boosted: Boosted, weight: float) -> None:
        trees, values = boosted.trees(self.boosting.x)
        self.grown[part], self.added[part] = (trees, weight * values), weight * boosted.held_out
        self.gain = self.fit.gain(self.fit.log_ratios(self.held_out)) / self.design_effect


@dataclass(frozen=True)
class BoostedTrees:
    columns: np.ndarray  # those that the trees split on
    grown: GrownTrees  # each leaf adds to one part of one cause
    causes: list[int]  # those that have trees
    kept: np.ndarray  # (causes, 2, 1): the shares that remain of the regression's parts

    @classmethod
    def of(cls, fits: dict[int, BoostedFit], n_causes: int, columns: np.ndarray) -> Self:
        cells = {2 * k + part: own for k, fit in fits.items() for part, own in fit.grown.items()}
        levels = next(iter(fits.values())).boosting.x.levels
        trees, values = zip(*cells.values(), strict=True)
        cell = np.repeat(list(cells), list(map(len, values))).astype(np.uint16)
        leaves = SparseLeaves(
            2 * n_causes, np.arange(len(cell) + 1), cell, np.concatenate(values, dtype=float)
        )
        grown = GrownTrees(joined_trees(list(trees)), leaves, np.r_[0, np.cumsum(levels)])
        kept = np.ones((n_causes, 2, 1))
        kept[list(fits)] = [fit.kept for fit in fits.values()]
        return cls(columns, grown, list(fits), kept)

    def parts(self, x: np.ndarray, workers: Workers) -> np.ndarray:
        """What the trees add to the parts (causes, 2, subjects), from their own columns."""
        means = np.empty((len(x), self.grown.leaves.width))
        self.grown.by_blocks(lambda rows: self.grown.mean(x, rows), means, workers)
        return means.T.reshape(len(self.kept), 2, len(x)) * self.grown.n_trees

    def state(self) -> dict[str, Any]:
        return vars(self) | {"grown": trees_state(self.grown, self.grown.leaves.width)}

    @classmethod
    def from_state(cls, state: dict[str, Any], levels: np.ndarray, n_causes: int) -> Self:
        require(within(state["columns"], len(levels)) and within(state["kept"], 1 + 1e-9), "columns")
        require(
            state["kept"].shape == (n_causes, 2, 1) and set(state["causes"]) <= {*range(n_causes)}, "causes"
        )
        return replace(
            cls(**state), grown=restore_trees(state["grown"], levels[state["columns"]], 2 * n_causes)
        )
