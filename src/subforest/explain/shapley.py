"""Shapley values: each covariate's share of the difference between a patient's risk and a reference's.

Turn the reference into the patient, one covariate at a time, and note how the risk changes at each step. A
covariate's value is its mean change over all the orders in which that can be done (Sundararajan and Najmi's
baseline Shapley, ICML 2020). The steps of any order add up to the whole difference, so the values do too.

With many covariates some orders are drawn, each followed forwards and backwards. That is still exact where
covariates act alone or in pairs. The orders are fixed, so a patient's values depend on nobody else.

Either way, the mixtures that are needed lie on a round trip from the reference, one covariate at a time.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.threads import SERIAL, Workers
from subforest.explain.walk import Walk

EXACT = 10  # up to this many covariates that differ from the reference, every order counts
PREDICTIONS = 512  # for a patient with more, unless that leaves fewer than MIN_ORDERS
MIN_ORDERS = 2
_STEPS, _CELLS = 16_384, 2**21  # in one walk: steps, and values of its patients


class _Trip(NamedTuple):
    """A walk from the reference and back to it. `shares` turns the risks on the way (patients, steps,
    outputs) into the Shapley values (patients, covariates, outputs)."""

    covariate: np.ndarray  # that changes at each step
    to_patient: np.ndarray  # whether it takes the patient's value, or the reference's
    shares: Callable[[np.ndarray], np.ndarray]


def shapley_values(
    predict: Callable[[Walk, np.ndarray], np.ndarray],
    x: np.ndarray,
    reference: np.ndarray,
    used: np.ndarray,
    n_outputs: int,
    workers: Workers = SERIAL,
) -> np.ndarray:
    """The values (patients, covariates, outputs).

    `predict` gives the outputs (steps, outputs) along a walk, whose steps the patients with the given
    positions share equally, in turn. They depend only on the `used` columns.
    """
    own, start = x.take(used, axis=1), reference[used]
    differs = (own != start) & ~(np.isnan(own) & np.isnan(start))
    values, batches = np.zeros((*x.shape, n_outputs)), list(_batches(differs.sum(axis=1), x.shape[1]))
    for rows, trip in workers.track(batches, len(batches), "Explaining"):
        columns = used[np.nonzero(differs[rows])[1]].reshape(len(rows), -1)
        source = np.where(trip.to_patient, np.arange(len(rows))[:, None], len(rows))
        walk = Walk(np.vstack([x[rows], reference]), columns.take(trip.covariate, 1).ravel(), source.ravel())
        values[rows[:, None], columns] = trip.shares(predict(walk, rows).reshape(*source.shape, -1))
    return values


def _batches(counts: np.ndarray, n_columns: int) -> Iterator[tuple[np.ndarray, _Trip]]:
    """Patients who differ in equally many covariates, and the trip that each of them takes."""
    for count in np.unique(counts[counts > 0]).tolist():
        rows, trip = np.flatnonzero(counts == count), (_all_orders if count <= EXACT else _some_orders)(count)
        size = max(min(_STEPS // len(trip.covariate), _CELLS // n_columns), 1)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], trip


@lru_cache(EXACT)
def _all_orders(count: int) -> _Trip:
    """Gray's code visits every mixture. Its weight is the share of the orders that enter or leave it."""
    number = np.roll(np.arange(2**count), -1)
    mixtures = ((number ^ number >> 1)[:, None] >> np.arange(count) & 1).astype(bool)
    before = mixtures.sum(axis=1, keepdims=True) - mixtures
    weights = (np.where(mixtures, 1, -1) / (count * scipy.special.comb(count - 1, before))).T
    changes = mixtures != np.roll(mixtures, 1, axis=0)
    return _Trip(changes.argmax(axis=1), mixtures[changes], lambda risks: weights @ (risks - risks[:, -1:]))


@lru_cache(64)
def _some_orders(count: int) -> _Trip:
    """Changing the covariates back, in the same order, passes the mixtures of the opposite order."""
    n_orders = max(PREDICTIONS // (2 * count), MIN_ORDERS)
    ranks = np.random.default_rng(count).permuted(np.tile(np.arange(count), (n_orders, 1)), axis=1)
    there = ranks + 2 * count * np.arange(n_orders)[:, None]  # the steps that give the patient's values

    def shares(risks: np.ndarray) -> np.ndarray:
        changes = np.diff(risks, axis=1, prepend=risks[:, -1:])
        return (changes.take(there, axis=1) - changes.take(there + count, axis=1)).mean(axis=1) / 2

    covariate = np.tile(np.argsort(ranks), 2).ravel()
    return _Trip(covariate, np.arange(len(covariate)) % (2 * count) < count, shares)
