"""The shapes of effect. Each makes a score (subjects,) of standardised predictors (predictors, subjects).

The first four are sums of terms in one or two predictors. The last four are not: no short sum of curves,
steps and products gives them.
"""

from collections.abc import Callable

import numpy as np

_DEPTH = 5


def linear(x: np.ndarray) -> np.ndarray:
    """A weighted sum. The j-th predictor has the weight 1 / sqrt(j), here and in the next three."""
    weights = 1 / np.sqrt(np.arange(1, len(x) + 1))
    return weights / np.linalg.norm(weights) @ x


def curved(x: np.ndarray) -> np.ndarray:
    """In turn a U, a plateau, a hinge and a sine."""
    curves: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda v: 2 * np.hypot(1, v - 0.3),
        lambda v: np.tanh(2 * v),
        lambda v: 1.5 * np.maximum(v, 0),
        lambda v: np.sin(2 * v),
    ]
    return linear(np.array([curves[j % len(curves)](row) for j, row in enumerate(x)]))


def steps(x: np.ndarray) -> np.ndarray:
    """A jump in each predictor."""
    return linear(x > _cuts(len(x))[:, None])


def products(x: np.ndarray) -> np.ndarray:
    """Each predictor, and its product with the next."""
    return linear(x * (1 + np.roll(x, -1, axis=0)))


def tree(x: np.ndarray) -> np.ndarray:
    """A decision tree, five splits deep. Each node has its own predictor, cut and effect."""
    node, score, subjects = np.ones(x.shape[1], int), np.zeros(x.shape[1]), np.arange(x.shape[1])
    cuts, changes = _cuts(2**_DEPTH), np.cos(2.4 * np.arange(2**_DEPTH))
    for _ in range(_DEPTH):
        high = x[(node - 1) % len(x), subjects] > cuts[node - 1]
        score += np.where(high, 1, -1) * changes[node - 1]
        node = 2 * node + high
    return score


def worst(x: np.ndarray) -> np.ndarray:
    """The highest predictor alone counts, as when the weakest organ decides."""
    return x.max(axis=0)


def distance(x: np.ndarray) -> np.ndarray:
    """The distance to the nearer of two healthy profiles."""
    profile = np.resize([1.0, -0.5], len(x))[:, None]
    return np.minimum(np.linalg.norm(x - profile, axis=0), np.linalg.norm(x + 0.5 * profile, axis=0))


def wave(x: np.ndarray) -> np.ndarray:
    """The sine of a weighted sum: risk rises and falls along a direction that is no one predictor's."""
    return np.sin(2 * linear(x))


def _cuts(count: int) -> np.ndarray:
    return np.resize([0.0, 0.6, -0.6], count)


EFFECTS = {shape.__name__: shape for shape in (linear, curved, steps, products, tree, worst, distance, wave)}
