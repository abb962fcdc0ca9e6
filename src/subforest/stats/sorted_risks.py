"""Predicted risks, sorted once for all the measures that depend on their order."""

from typing import Any

import numpy as np

from subforest.stats.estimate import quantiles


class Ranking:
    """`values` are the distinct risks, ascending; `sizes` how many have each; `rank` each subject's index.

    A subject with a `weight` counts so many times, in every sum. The least weight should be 1.
    """

    def __init__(self, risk: np.ndarray, weight: np.ndarray | None = None) -> None:
        self.risk, self.weight = risk, weight
        self.values, self.rank = np.unique(risk, return_inverse=True)
        self.sizes = np.bincount(self.rank, weight)
        self.total = self.sizes.sum().item()

    @property
    def mean(self) -> float:
        return float(np.average(self.risk, weights=self.weight))

    def quantiles(self, shares: Any) -> np.ndarray:
        return quantiles(self.values, shares, self.sizes)

    def nearest(self, shares: Any) -> np.ndarray:
        """The risks of the subjects who lie nearest to these quantiles."""
        places = np.rint(np.multiply(shares, self.total - 1))
        return self.values[np.searchsorted(np.cumsum(self.sizes)[:-1], places, side="right")]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of the subjects' values at each distinct risk."""
        return np.bincount(
            self.rank, values if self.weight is None else values * self.weight, len(self.values)
        )

    def sum_below(self, values: np.ndarray) -> np.ndarray:
        """For each subject, the sum over those with a lower risk plus half that over those with the same."""
        sums = self.sums(values)
        return (np.cumsum(sums) - sums / 2)[self.rank]
