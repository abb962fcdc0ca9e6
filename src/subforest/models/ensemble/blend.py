"""A forest beside the regression, and how far the regression's hazards are drawn toward the forest's.

If the regression gives a patient a log hazard ratio of 0.5 and the forest 0.9, a weight of 0.25 makes it 0.6.
Each cause has two weights: for the whole of follow-up, and for how each period departs from that.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from subforest.core.errors import require
from subforest.core.threads import Workers
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.trees.building import Seed
from subforest.models.trees.residual import ResidualTrees, grow_on_residuals
from subforest.models.trees.storage import within
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.stacking import stacking_weights

MOST_NOISE = 0.1  # of a score's variance. A noisier score would pass its noise on to the trees


@dataclass(frozen=True)
class Blend:
    columns: np.ndarray  # those that the trees split on
    scored: np.ndarray  # the causes whose regression score (the linear predictor) they split on too
    trees: ResidualTrees  # grown against the cohort's own hazard, as if there were no regression
    centres: np.ndarray  # (causes, periods): the regression's log ratio that stands for that hazard
    weights: np.ndarray  # (causes, 2): of the two parts that `_differences` gives

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        columns: np.ndarray,
        levels: np.ndarray,
        fits: list[CauseFit],
        n_trees: int,
        min_leaf: int | None,
        seed: Seed,
        workers: Workers,
    ) -> tuple[Self, np.ndarray]:
        """Grow the trees, and fit the weights to out-of-bag and leave-one-out predictions. Returns the blend,
        and the forest's out-of-bag log ratios of the training patients."""
        exposure, shape = fits[0].exposure, (len(fits), *fits[0].relative.shape)
        observed, expected = np.empty(shape, np.float32), np.empty(shape, np.float32)
        centres = np.empty(shape[:2])
        for k, fit in enumerate(fits):
            observed[k], expected[k] = exposure.observed(k), exposure.expected(k, np.ones(shape[1:]))
            centres[k] = np.log(ratio(np.vecdot(expected[k], fit.relative), expected[k].sum(axis=1), 1.0))
        fitted = np.array([fit.log_ratios(fit.parts) for fit in fits])
        left_out = np.array([fit.log_ratios(fit.left_out) for fit in fits])
        noise = np.array([fit.noise() for fit in fits])
        scored = np.flatnonzero(noise < MOST_NOISE)
        inputs = np.hstack([x[:, columns], _scores(fitted[scored])])
        levels = _input_levels(levels, columns, scored)
        trees, in_bag = grow_on_residuals(
            inputs, observed.T, expected.T, n_trees, seed, levels, workers, min_leaf, exposure.outcome
        )
        self = cls(columns, scored, trees, centres, np.zeros((len(fits), 2)))
        forest = trees.log_ratios(self.inputs(x[:, columns], left_out), None, Workers(workers.n_jobs), in_bag)

        def weigh(k: int) -> None:
            if exposure.events[k].any():
                differences = np.array(np.broadcast_arrays(*self._differences(forest[k], left_out[k], k)))
                self.weights[k] = stacked(differences, fits[k], fits[k].left_out, _prior(noise[k]))

        workers.map(weigh, range(len(fits)))
        return self, forest

    def without(self, causes: list[int]) -> Self | None:
        """With no weight for these causes; None if no other has any."""
        weights = self.weights.copy()
        weights[causes] = 0
        return replace(self, weights=weights) if weights.any() else None

    def inputs(self, x: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
        """The trees' covariates: their own columns x, and the scores of the regression's `log_ratios`."""
        return np.hstack([x, _scores(log_ratios[self.scored])])

    def shift(self, forest: np.ndarray, log_ratios: np.ndarray, causes: Any = slice(None)) -> np.ndarray:
        """What the `forest`'s log ratios add to the regression's, for all causes or for one."""
        constant, varying = self._differences(forest, log_ratios, causes)
        return self.weights[causes, 0, None, None] * constant + self.weights[causes, 1, None, None] * varying

    def _differences(
        self, forest: np.ndarray, log_ratios: np.ndarray, causes: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The forest's log hazard ratios less the regression's, for one cause or a slice of them: over the
        whole of follow-up, and in how each period departs from that."""
        regression = log_ratios - self.centres[causes, :, None]
        constant = forest[..., -1:, :] - regression.sum(axis=-2, keepdims=True) / regression.shape[-2]
        return constant, forest[..., :-1, :] - regression - constant

    def state(self) -> dict[str, Any]:
        return vars(self) | {"trees": self.trees.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], levels: np.ndarray, shape: tuple[int, int]) -> Self:
        """`shape` is (causes, periods)."""
        require(state["centres"].shape == shape and state["weights"].shape == (shape[0], 2), "weights")
        require(within(state["columns"], len(levels)), "columns")
        levels = _input_levels(levels, state["columns"], np.arange(shape[0])[state["scored"]])
        return replace(cls(**state), trees=ResidualTrees.from_state(state["trees"], levels, shape[::-1]))


def stacked(differences: np.ndarray, fit: CauseFit, parts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The weights of the `differences` (weights, periods, subjects) of trees from the held-out `parts`."""
    (observed, expected), clusters = fit.by_period(parts), fit.exposure.clusters
    effect = clusters.slope_effect(differences[0], observed, expected) if clusters else 1.0
    return stacking_weights(differences, observed / effect, expected / effect, *prior)


def _prior(noise: float) -> np.ndarray:
    """The prior means and SDs of the forest's two weights. A noisier regression gains more by the forest."""
    return np.array([[min(0.15 + 1.5 * noise, 0.45)] * 2, [0.25] * 2])


def _scores(log_ratios: np.ndarray) -> np.ndarray:
    """The scores (subjects, causes), rounded so that no tree parts two that differ only by rounding error."""
    return log_ratios.mean(axis=1).round(9).T


def _input_levels(levels: np.ndarray, columns: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """The number of levels of each of the trees' covariates. A score is a number, so it has none."""
    return np.append(levels[columns], np.zeros(len(scored), np.int64))
