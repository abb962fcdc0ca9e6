"""Predicted risks, sorted once for all the measures that depend on their order."""

from functools import cached_property

import numpy as np


class Ranking:
    """`values` are the distinct risks, ascending; `sizes` how many have each; `rank` each subject's index."""

    def __init__(self, risk: np.ndarray) -> None:
        self.risk = risk
        self.values, self.rank, self.sizes = np.unique(risk, return_inverse=True, return_counts=True)

    @cached_property
    def ascending(self) -> np.ndarray:
        return np.repeat(self.values, self.sizes)

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """The sum of the subjects' weights at each distinct risk."""
        return np.bincount(self.rank, weights, len(self.values))

    def weight_below(self, weights: np.ndarray) -> np.ndarray:
        """For each subject, the weight of those with a lower risk plus half that of those with the same."""
        sums = self.sums(weights)
        return (np.cumsum(sums) - sums / 2)[self.rank]
