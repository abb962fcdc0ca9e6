"""Permutation importance for any model: how much worse it predicts once a covariate is shuffled.

The loss is the Brier score, weighted for censoring and averaged over the horizons. It is given as a share of
the Brier score without covariates, so an importance is a fall in the scaled Brier score.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.core.cohort_design import joined
from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome
from subforest.explain.dependence import Predict
from subforest.stats.censoring_choice import Covariates
from subforest.stats.estimate import from_influence, mean, ratio, total_weight
from subforest.stats.scores import at_each_horizon, null_brier

PREDICTIONS = 200_000  # rows to predict in all; a larger job takes a sample of the subjects
MOST_COLUMNS = 100  # if there are more, only those that move the risks most are measured
SHUFFLES = 2
_ROWS, _CELLS = 4096, 2**20  # predicted at once


class HeldOut(NamedTuple):
    """Some rows of the outcome, their coded covariates, and the risks of a model that never saw them."""

    rows: np.ndarray
    x: Any
    predict: Predict
    encode: Callable[..., Any] = np.asarray  # codes other subjects, and any times of entry, as x is coded


class Importance:
    """Add every held-out part, then ask for the table. Each of `targets` lists causes, by position.

    `covariates`, `censoring` and `window` are as in `validate`.
    """

    def __init__(
        self,
        outcome: Outcome,
        horizons: np.ndarray,
        targets: list[list[int]],
        names: list[str],
        seed: int,
        covariates: Any = None,
        censoring: str = "auto",
        window: bool = False,
    ) -> None:
        self.names, self.rng, self.columns = names, np.random.default_rng(seed), np.empty(0, int)
        self.outcome, known = outcome, Covariates.of(covariates, len(outcome))
        self.members = np.array(
            [[k in target for target in targets] for k in range(len(outcome.causes))], float
        )
        # For how many cases and controls each row stands: (subjects, horizons, targets)
        self.cases, self.controls = np.zeros((2, len(outcome), len(horizons), len(targets)))
        self.judged, self.null_brier = np.zeros(len(outcome), bool), np.zeros(len(targets))
        for k, inside in enumerate(self.members.T):
            roles = np.append(CENSORED, np.where(inside, EVENT, COMPETING)).astype(np.int8)
            own = replace(outcome, status=roles[outcome.status], causes=[EVENT, COMPETING])
            for column, rows, model in at_each_horizon(own, horizons, known, censoring, window):
                self.cases[rows, column, k], self.controls[rows, column, k] = model.cases, model.controls
                self.null_brier[k] += null_brier(model) * outcome.weights[rows].sum()
                self.judged[rows] = True
        kinds = _kinds(outcome, np.inf if window else horizons.max())
        self.probability = _sampling_probabilities(kinds, min(len(names), MOST_COLUMNS))
        self.increases: list[np.ndarray] = []  # for each part: (columns measured, subjects drawn, targets)
        self.drawn: list[np.ndarray] = []  # their rows
        self.added = np.zeros(len(outcome), bool)
        self.shuffle_variance = np.zeros((len(names), len(targets)))

    def add(self, part: HeldOut) -> None:
        if not (judged := self.judged[part.rows]).any():
            return
        part = part._replace(rows=part.rows[judged], x=part.x[judged])
        if not len(self.columns):
            self.columns = _most_used(part.predict, part.x, len(self.names), self.rng)
        drawn = self.rng.random(len(part.rows)) < self.probability[part.rows]
        rows, x, weights = part.rows[drawn], part.x[drawn], self.outcome.weights
        cases, controls = (
            each[rows] / self.probability[rows, None, None] for each in (self.cases, self.controls)
        )
        shares = None if self.outcome.weight is None else weights[part.rows] / weights[part.rows].sum()

        def loss(risks: np.ndarray) -> np.ndarray:
            risks = np.nan_to_num(risks) @ self.members
            return (cases * (1 - risks) ** 2 + controls * risks**2).sum(axis=1)

        shuffles = (
            (j, self.rng.choice(part.x[:, j], len(x), p=shares)) for j in self.columns.repeat(SHUFFLES)
        )
        before, after = loss(part.predict(x)), map(loss, _with_each(part.predict, x, shuffles))
        increases = np.array(list(after)).reshape(len(self.columns), SHUFFLES, *before.shape) - before
        self.increases.append(increases.mean(axis=1))
        self.drawn.append(rows)
        self.added[part.rows] = True
        self.shuffle_variance[self.columns] += weights[rows] ** 2 @ increases.var(axis=1, ddof=1) / SHUFFLES

    def table(self, target: int = 0) -> pd.DataFrame:
        """Each covariate's importance, highest first, or NaN if it was not measured. The limits take the
        fitted models as given, and `mc_se` is the part of their error that comes from the shuffles."""
        total, error = np.zeros((2, len(self.names)))
        outcome = self.outcome.take(self.added)
        for place, column in enumerate(self.columns):
            increases = np.zeros(len(self.added))  # those who were not drawn add nothing
            for rows, part in zip(self.drawn, self.increases, strict=True):
                increases[rows] = part[place, :, target]
            average = mean(increases := increases[self.added], outcome)
            total[column], error[column] = from_influence(
                average * total_weight(outcome), increases - average, outcome
            )[:2]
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


def _kinds(outcome: Outcome, until: float) -> np.ndarray:
    """How the follow-up that each row is part of had ended by then."""
    whole, _, holder = joined(outcome)
    return (whole.status * (whole.time <= until))[holder]


def _sampling_probabilities(strata: np.ndarray, n_columns: int) -> np.ndarray:
    """Each subject's sampling probability. All strata get samples of one size, so rare events all count."""
    sizes = np.bincount(strata)
    places = max(PREDICTIONS, len(strata)) / (SHUFFLES * n_columns)
    if places >= len(strata):
        return np.ones(len(strata))
    return np.minimum(places / np.count_nonzero(sizes) / sizes[strata], 1)


def _most_used(predict: Predict, x: np.ndarray, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Shuffle groups of columns, keep the quarter of the groups that move the risks most, and repeat."""
    columns, x = np.arange(n_columns), x[rng.permutation(len(x))[:50]]
    while len(columns) > MOST_COLUMNS:
        groups, before = np.array_split(columns, min(len(columns), 4 * MOST_COLUMNS)), predict(x)
        shuffles = ((group, np.roll(x[:, group], 1, axis=0)) for group in groups)
        moves = [np.nansum((risks - before) ** 2) for risks in _with_each(predict, x, shuffles)]
        columns = np.sort(np.concatenate([groups[i] for i in np.argsort(moves)[-MOST_COLUMNS:]]))
    return columns
