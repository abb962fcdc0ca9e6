"""Ranks every covariate once, before any tree grows."""

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.threads import Workers
from subforest.models.forest.kernels.layout import MAX_RANK, MISSING_LOW

_CELLS_PER_BATCH = 200_000


def rank_columns(x: np.ndarray, levels: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """The ranks (rows, columns) and values (columns, ranks) of `layout.TrainingSet`.

    Past MAX_RANK distinct values, neighbours share a rank. A categorical column's ranks stand for themselves.
    """
    n_rows, n_columns = x.shape
    ranks = np.empty((n_columns, n_rows), np.uint16)
    values = np.empty((n_columns, max(min(n_rows, MAX_RANK), levels.max()) + 1))

    def rank(columns: range, _: None) -> None:
        part = slice(columns.start, columns.stop)
        block = np.array(x[:, part].T, order="C")
        block[np.isnan(block)] = np.inf  # numpy's fast sort gives up on NaN
        _assign(block, np.argsort(block), ranks[part], values[part])

    list(workers.run(rank, n_columns, max(_CELLS_PER_BATCH // n_rows, 1)))
    values[levels > 0] = np.arange(values.shape[1])
    return np.ascontiguousarray(ranks.T), values


@kernel
def _assign(block: np.ndarray, order: np.ndarray, ranks: np.ndarray, values: np.ndarray) -> None:
    for column in range(len(block)):
        n_distinct, previous = 0, np.inf
        for row in order[column]:
            n_distinct += block[column, row] != previous
            previous = block[column, row]
        scale, distinct, previous = min(MAX_RANK / max(n_distinct, 1), 1.0), -1, np.inf
        for row in order[column]:
            value = block[column, row]
            distinct += value != previous
            previous = value
            rank = MISSING_LOW if value == np.inf else 1 + int(distinct * scale)
            ranks[column, row], values[column, rank] = rank, value
