"""A *walk* is a sequence of hybrid rows, or *mixtures*, each one covariate away from the one before.

Shapley values need the risks of many such rows. A model can predict each in full, or update the last one's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subforest.core.compilation import kernel

_ROWS, _CELLS = 8192, 2**21  # of mixtures at once


class Walk(NamedTuple):
    """It starts at the last row. At each step, one `column` takes the value that it has in row `source`."""

    rows: np.ndarray
    column: np.ndarray  # (steps,)
    source: np.ndarray  # (steps,)

    def mixtures(self) -> Iterator[np.ndarray]:
        """The row after each step, in blocks."""
        size, last = max(min(_ROWS, _CELLS // self.rows.shape[1]), 1), self.rows[-1]
        for start in range(0, len(self.column), size):
            steps = slice(start, start + size)
            block = _followed(last, self.rows, self.column[steps], self.source[steps])
            last = block[-1].copy()
            yield block[1:]

    def seen_in(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The walk as a model sees it that reads only these columns.

        Returns their values at the start and after each step that changes one, and the row of those that
        holds after each step. Where a column is listed twice, the repeat keeps its starting value.
        """
        slots, rows = np.full(self.rows.shape[1], -1), self.rows.take(columns, axis=1)
        distinct, first = np.unique(columns, return_index=True)
        slots[distinct] = first
        column = slots.take(self.column)
        steps = np.flatnonzero(changes := column >= 0)
        return _followed(rows[-1], rows, column.take(steps), self.source.take(steps)), np.cumsum(changes)


def _followed(first: np.ndarray, rows: np.ndarray, column: np.ndarray, source: np.ndarray) -> np.ndarray:
    mixtures = np.empty((len(column) + 1, len(first)))
    mixtures[0] = first
    _follow(rows, column, source, mixtures)
    return mixtures


@kernel
def _follow(rows: np.ndarray, column: np.ndarray, source: np.ndarray, mixtures: np.ndarray) -> None:
    for step in range(len(column)):
        changed, value = column[step], rows[source[step], column[step]]
        for j in range(mixtures.shape[1]):
            mixtures[step + 1, j] = value if j == changed else mixtures[step, j]
