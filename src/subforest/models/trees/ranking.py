"""Ranks every covariate once, before any tree grows."""

import math
from functools import partial

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.threads import Workers
from subforest.models.trees.kernels.layout import MAX_RANK, MISSING_LOW, TrainingSet, laid_out, scratch_rows
from subforest.models.trees.kernels.scan import BINS
from subforest.models.trees.kernels.vectors import LANES

BANDS = BINS - 2
_CELLS_PER_BATCH = 200_000


def training_set(
    x: np.ndarray,
    levels: np.ndarray | None,
    banded: bool,
    workers: Workers,
    people: np.ndarray | None = None,
    n_bands: int = BANDS,
) -> TrainingSet:
    """The builder's view of x, with nothing for leaves to hold yet.

    If `banded`, no cut can tell fewer than MIN_PATIENTS subjects from the others: values fall into bands,
    rare levels count as missing, and a handful of missing values count as typical ones. If some patients
    have several rows, `people` has each row's share of its patient.
    """
    levels = np.zeros(x.shape[1], np.int64) if levels is None else levels
    people = np.ones(len(x)) if people is None else people
    ranks, values = _rank_columns(x, levels, banded, workers, people, n_bands)
    codes = np.nan_to_num(x[:, levels > 0].T + 1).astype(np.uint16, order="C")
    common = [np.zeros(0, bool)]
    for column, own in zip(np.flatnonzero(levels), codes, strict=True):
        counts = np.bincount(own, people, levels[column] + 1)[1:]
        common.append(counts >= MIN_PATIENTS * banded)
        unknown = ~np.r_[False, common[-1]][own]
        own[unknown] = 1 + counts.argmax() if banded and people @ unknown < MIN_PATIENTS else 0
        ranks[column] = own
    varies = ranks.min(axis=1) < ranks.max(axis=1)
    useful = np.flatnonzero(varies) if banded and varies.any() else np.arange(x.shape[1])
    rows = laid_out(ranks.T)
    return TrainingSet(
        n_rows=len(x),
        n_columns=x.shape[1],
        ranks=rows,
        row_step=rows.shape[1],
        n_ranks=values.shape[1],
        values=values,
        banded=banded,
        n_useful=len(useful),
        order=useful.astype(np.int32),
        has_missing=~ranks.all(axis=1),
        level_start=np.concatenate([[0], np.cumsum(levels, dtype=np.int64)]),
        codes=codes.ravel(),
        common=np.concatenate(common),
        n_vectors=0,
        contents=np.zeros(0, np.float32),
        n_noises=0,
        noise=np.zeros(0, np.float32),
    )


def vector_rows(n_rows: int, n_cells: int) -> np.ndarray:
    """Zeros (rows, at least n_cells) in float32, with each row made of whole vectors."""
    width = -(-n_cells // LANES) * LANES
    return scratch_rows(n_rows, width, np.float32)


def _rank_columns(
    x: np.ndarray, levels: np.ndarray, banded: bool, workers: Workers, people: np.ndarray, n_bands: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ranks (columns, rows) and their values. A categorical column's ranks stand for themselves."""
    n_rows, n_columns = x.shape
    ranks = np.empty((n_columns, n_rows), np.uint16)
    values = np.empty((n_columns, max(min(n_rows, n_bands if banded else MAX_RANK), levels.max()) + 1))
    assign = partial(_assign_bands, n_bands, people) if banded else _assign_ranks

    def rank(columns: range, _: None) -> None:
        part = slice(columns.start, columns.stop)
        block = np.array(x[:, part].T, order="C")
        block[np.isnan(block)] = np.inf  # numpy's fast sort gives up on NaN
        assign(block, np.argsort(block), ranks[part], values[part])

    list(workers.run(rank, n_columns, max(_CELLS_PER_BATCH // n_rows, 1)))
    values[levels > 0] = np.arange(values.shape[1])
    return ranks, values


@kernel
def _assign_ranks(block: np.ndarray, order: np.ndarray, ranks: np.ndarray, values: np.ndarray) -> None:
    """Past MAX_RANK distinct values, neighbours share a rank."""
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


@kernel
def _assign_bands(
    n_bands: int,
    people: np.ndarray,
    block: np.ndarray,
    order: np.ndarray,
    ranks: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Up to `n_bands` bands of MIN_PATIENTS or more, narrowest in the tails, where markers stand out."""
    values, below = np.empty(block.shape[1]), np.zeros(block.shape[1] + 1)
    for column in range(len(block)):
        n_known, n_distinct = 0, 0
        for i in range(len(values)):
            values[i] = block[column, order[column, i]]
            below[i + 1] = below[i] + people[order[column, i]]
            n_known += values[i] < np.inf
            n_distinct += i == 0 or values[i] > values[i - 1]
        band, first, start, target = 1, 0, 0, 0.0
        while start < n_known:
            stop = start + 1
            while stop < n_known and values[stop] == values[start]:
                stop += 1
            due = n_distinct <= n_bands or start + stop > 2 * target
            fewest = min(below[start] - below[first], below[n_known] - below[start])
            if due and band < n_bands and fewest >= MIN_PATIENTS:
                edges[column, band] = _round_between(values[start - 1], values[start])
                band, first = band + 1, start
                angle = math.acos(1 - 2 * start / n_known) + math.pi / (n_bands - 1)
                target = n_known * (1 - math.cos(min(angle, math.pi))) / 2
            for i in range(start, stop):
                ranks[column, order[column, i]] = band
            start = stop
        few = 0 < below[len(values)] - below[n_known] < min(MIN_PATIENTS, below[n_known])
        for i in range(n_known, len(values)):
            ranks[column, order[column, i]] = (
                ranks[column, order[column, n_known // 2]] if few else MISSING_LOW
            )


@step
def _round_between(low: float, high: float) -> float:
    """The number of fewest digits between two others, so that it gives away neither."""
    middle = 0.5 * low + 0.5 * high
    unit = 10.0 ** (np.floor(np.log10(0.5 * high - 0.5 * low)) + 2)
    for _ in range(3):
        cut = np.rint(middle / unit) * unit if unit >= 1 else np.rint(middle / unit) / np.rint(1 / unit)
        if low + 1e-6 * unit < cut < high - 1e-6 * unit:
            return cut
        unit /= 10
    return low  # neighbours in floating point
