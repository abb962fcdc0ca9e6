"""Shapley values: each covariate's share of the difference between a patient's risk and a reference's.

Turn the reference into the patient, one covariate at a time, and note how the risk changes at each step. A
covariate's value is its mean change over all the orders in which that can be done (Sundararajan and Najmi's
baseline Shapley, ICML 2020). The steps of any order add up to the whole difference, so the values do too.

With many covariates some orders are drawn, each followed forwards and backwards. That is still exact where
covariates act alone or in pairs. The orders are fixed, so a patient's values depend on nobody else.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import scipy

from subforest.core.threads import SERIAL, Workers

EXACT = 10  # up to this many covariates that differ from the reference, every order counts
PREDICTIONS = 512  # for a patient with more, unless that leaves fewer than MIN_ORDERS
MIN_ORDERS = 2
_ROWS, _CELLS = 8192, 2**21  # predicted at once

# From mixtures (mixtures, covariates), true where the patient's value replaces the reference's, to the risks
# (patients, mixtures, outputs).
Mix = Callable[[np.ndarray], np.ndarray]


def shapley_values(
    predict: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    reference: np.ndarray,
    workers: Workers = SERIAL,
) -> np.ndarray:
    """(patients, covariates, outputs), where `predict` takes rows like those of x to (rows, outputs)."""
    differs = (x != reference) & ~(np.isnan(x) & np.isnan(reference))
    values = np.zeros((*x.shape, predict(reference[None]).shape[1]))
    most = max(min(_ROWS, _CELLS // x.shape[1]), 1)
    batches = list(_batches(differs.sum(axis=1), most))
    for rows in workers.track(batches, len(batches), "Explaining"):
        columns = np.nonzero(differs[rows])[1].reshape(len(rows), -1)
        mix, count = partial(_mixed_risks, predict, x[rows], reference, columns), columns.shape[1]
        values[rows[:, None], columns] = (_all_orders if count <= EXACT else _some_orders)(mix, count, most)
    return values


def _batches(counts: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Patients who differ in equally many covariates, and need about `most` predictions together."""
    for count in np.unique(counts[counts > 0]).tolist():
        rows = np.flatnonzero(counts == count)
        size = max(most // (2**count if count <= EXACT else _ranks(count).size + len(_ranks(count))), 1)
        yield from np.split(rows, range(size, len(rows), size))


def _mixed_risks(
    predict: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    reference: np.ndarray,
    columns: np.ndarray,
    mixtures: np.ndarray,
) -> np.ndarray:
    if columns.shape[1] == x.shape[1]:
        own = mixtures
    else:
        own = np.zeros((len(x), len(mixtures), x.shape[1]), bool)
        own[np.arange(len(x))[:, None], :, columns] = mixtures.T
    rows = np.where(own, x[:, None], reference)
    return predict(rows.reshape(-1, x.shape[1])).reshape(len(x), len(mixtures), -1)


def _all_orders(mix: Mix, count: int, most: int) -> np.ndarray:
    mixtures, weights = _subsets(count)
    risks = np.concatenate([mix(mixtures[i : i + most]) for i in range(0, len(mixtures), most)], axis=1)
    return weights @ (risks - risks[:, :1])


def _some_orders(mix: Mix, count: int, most: int) -> np.ndarray:
    ranks = _ranks(count)
    order, taken = np.divmod(np.arange(len(ranks) * (count + 1))[:, None], count + 1)
    blocks = (slice(i, i + most) for i in range(0, len(order), most))
    risks = np.concatenate([mix(ranks[order[block, 0]] < taken[block]) for block in blocks], axis=1)
    steps = np.diff(risks.reshape(len(risks), len(ranks), count + 1, -1), axis=2)
    return np.take_along_axis(steps, ranks[None, :, :, None], axis=2).mean(axis=1)


@lru_cache(EXACT)
def _subsets(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Every mixture, and its weight (covariates, mixtures): the share of orders that enter or leave it."""
    mixtures = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    before = mixtures.sum(axis=1, keepdims=True) - mixtures
    return mixtures, (np.where(mixtures, 1, -1) / (count * scipy.special.comb(count - 1, before))).T


@lru_cache(8)
def _ranks(count: int) -> np.ndarray:
    """(orders, covariates): the step at which each covariate changes."""
    n_orders = max(PREDICTIONS // (2 * count), MIN_ORDERS)
    ranks = np.random.default_rng(count).permuted(np.tile(np.arange(count), (n_orders, 1)), axis=1)
    return np.concatenate([ranks, count - 1 - ranks])
