"""Permutation importance for any model: how much worse it predicts once a covariate is shuffled.

The loss is the Brier score, weighted for censoring and averaged over the horizons. It is given as a share of
the Brier score without covariates, so an importance is a fall in the scaled Brier score.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.core.outcome import Outcome
from subforest.explain.dependence import Predict
from subforest.stats.censoring import Censoring
from subforest.stats.estimate import ratio, standard_error
from subforest.stats.followup import FollowUp

PREDICTIONS = 200_000  # rows to predict in all; a larger job takes a sample of the subjects
MOST_COLUMNS = 100  # if there are more, only those that move the risks most are measured
SHUFFLES = 2
_ROWS, _CELLS = 4096, 2**20  # predicted at once


class HeldOut(NamedTuple):
    """Some rows of the outcome, their coded covariates, and the risks of a model that never saw them."""

    rows: np.ndarray
    x: np.ndarray
    predict: Predict
    encode: Callable[[Any], np.ndarray] = np.asarray  # codes other subjects as x is coded


class Importance:
    """Add every held-out part, then ask for the table. Each of `targets` lists causes, by position."""

    def __init__(
        self, outcome: Outcome, horizons: np.ndarray, targets: list[list[int]], names: list[str], seed: int
    ) -> None:
        self.names, self.rng, self.columns = names, np.random.default_rng(seed), np.empty(0, int)
        self.members = np.array(
            [[k in target for target in targets] for k in range(len(outcome.causes))], float
        )
        follows = [FollowUp.at(outcome, horizon) for horizon in horizons]
        self.weights = np.column_stack([Censoring(follow).weights for follow in follows])[..., None]
        ended = outcome.time[:, None] <= horizons
        self.cases = np.vstack([np.zeros(len(targets)), self.members]).astype(bool)[outcome.status, None]
        self.cases = self.cases & ended[..., None]  # (subjects, horizons, targets)
        prevalence = (self.weights * self.cases).mean(axis=0)
        self.null_brier = (self.weights * (self.cases - prevalence) ** 2).sum(axis=(0, 1))
        self.probability = _sampling_probabilities(
            outcome.status * ended.any(axis=1), min(len(names), MOST_COLUMNS)
        )
        self.increases: list[np.ndarray] = []  # for each part: (columns measured, subjects drawn, targets)
        self.shuffle_variance = np.zeros((len(names), len(targets)))
        self.n_subjects = 0

    def add(self, part: HeldOut) -> None:
        if not len(self.columns):
            self.columns = _most_used(part.predict, part.x, self.rng)
        drawn = self.rng.random(len(part.rows)) < self.probability[part.rows]
        rows, x = part.rows[drawn], part.x[drawn]
        weights, cases = self.weights[rows] / self.probability[rows, None, None], self.cases[rows]
        self.n_subjects += len(part.rows)

        def loss(risks: np.ndarray) -> np.ndarray:
            return (weights * (cases - np.nan_to_num(risks) @ self.members) ** 2).sum(axis=1)

        shuffles = ((j, self.rng.choice(part.x[:, j], len(x))) for j in self.columns.repeat(SHUFFLES))
        before, after = loss(part.predict(x)), map(loss, _with_each(part.predict, x, shuffles))
        increases = np.array(list(after)).reshape(len(self.columns), SHUFFLES, *before.shape) - before
        self.increases.append(increases.mean(axis=1))
        self.shuffle_variance[self.columns] += increases.var(axis=1, ddof=1).sum(axis=1) / SHUFFLES

    def table(self, target: int = 0) -> pd.DataFrame:
        """Each covariate's importance, highest first, or NaN if it was not measured. The limits take the
        fitted models as given, and `mc_se` is the part of their error that comes from the shuffles."""
        total, error = np.zeros((2, len(self.names)))
        for place, column in enumerate(self.columns):
            increases = np.concatenate([part[place, :, target] for part in self.increases])
            # Those who were not drawn add nothing.
            increases = np.pad(increases, (0, self.n_subjects - len(increases)))
            total[column], error[column] = increases.sum(), standard_error(increases - increases.mean())
        noise = np.sqrt(self.shuffle_variance[:, target])
        values = np.column_stack([total, noise, total - 1.96 * error, total + 1.96 * error])
        measured = np.isin(np.arange(len(self.names)), self.columns)
        values = ratio(values, (self.null_brier[target] * measured)[:, None], np.nan)
        table = pd.DataFrame(
            values, pd.Index(self.names, name="covariate"), ["importance", "mc_se", "lower", "upper"]
        )
        return table.sort_values("importance", ascending=False, kind="stable")


def _with_each(
    predict: Predict, x: np.ndarray, changes: Iterable[tuple[Any, np.ndarray]]
) -> Iterator[np.ndarray]:
    """The risks of x after each change, which gives some columns new values. Small ones share a call."""
    changes, size = iter(changes), max(min(_ROWS // max(len(x), 1), _CELLS // max(x.size, 1)), 1)
    copies = np.tile(x, (size, 1, 1))
    while batch := list(islice(changes, size)):
        for copy, (columns, values) in zip(copies, batch, strict=False):
            copy[:, columns] = values
        yield from np.split(predict(copies[: len(batch)].reshape(-1, x.shape[1])), len(batch))
        for copy, (columns, _) in zip(copies, batch, strict=False):
            copy[:, columns] = x[:, columns]


def _sampling_probabilities(strata: np.ndarray, n_columns: int) -> np.ndarray:
    """Each subject's sampling probability. All strata get samples of one size, so rare events all count."""
    sizes = np.bincount(strata)
    places = max(PREDICTIONS, len(strata)) / (SHUFFLES * n_columns)
    if places >= len(strata):
        return np.ones(len(strata))
    return np.minimum(places / np.count_nonzero(sizes) / sizes[strata], 1)


def _most_used(predict: Predict, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle groups of columns, keep the quarter of the groups that move the risks most, and repeat."""
    columns, x = np.arange(x.shape[1]), x[rng.permutation(len(x))[:50]]
    while len(columns) > MOST_COLUMNS:
        groups, before = np.array_split(columns, min(len(columns), 4 * MOST_COLUMNS)), predict(x)
        shuffles = ((group, np.roll(x[:, group], 1, axis=0)) for group in groups)
        moves = [np.nansum((risks - before) ** 2) for risks in _with_each(predict, x, shuffles)]
        columns = np.sort(np.concatenate([groups[i] for i in np.argsort(moves)[-MOST_COLUMNS:]]))
    return columns
