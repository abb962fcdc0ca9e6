"""Gradient boosting of trees under the Poisson likelihood (Friedman, Annals of Statistics 2001;29:1189).

Each fold is left out by one booster. All five go on in step, for as long as the folds' likelihood rises, and
the model is their mean. So every patient is learnt from, and yet has a prediction that never saw them.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from subforest.core.threads import SERIAL, Workers
from subforest.models.trees.building import Seed, tree_seeds
from subforest.models.trees.kernels.boosting import (
    MAX_BANDS,
    NODES,
    Booster,
    Rounds,
    Rows,
    Settings,
    Workspace,
    add_rounds,
)
from subforest.models.trees.kernels.layout import Trees
from subforest.models.trees.ranking import training_set
from subforest.stats.piecewise.stacking import degrees_of_freedom, log_likelihood

_ROUNDS = 4  # between two checks of the folds
_PATIENCE = 2  # checks without a gain
_FEWEST_CHECKS, _MOST_CHECKS = 5, 100  # an effect of two covariates together may take a while to show
_MOST_WORK = 2.5e7  # checks times rows, which keeps a million patients within a minute
_GAIN = 2e-5  # the least, in log likelihood per event
_FIRST_USE = 5.0  # of every column; see `Settings.rarity`


class Banded(NamedTuple):
    """Covariates in bands of at least 10 people each, with round edges."""

    bands: np.ndarray  # (rows, columns) uint8, from 1; 0 if missing
    edges: np.ndarray  # (columns, bands): the upper ones
    levels: np.ndarray  # (columns,): 0 for a number
    common: np.ndarray  # (levels,): any other level counts as missing
    people: np.ndarray  # (rows,): as in `Rows`

    @classmethod
    def of(cls, x: np.ndarray, levels: np.ndarray, people: np.ndarray) -> Self:
        data = training_set(x, levels, True, SERIAL, people, min(max(len(x) // 40, 24), MAX_BANDS))
        bands = np.ascontiguousarray(data.ranks[:, : x.shape[1]], np.uint8)
        return cls(bands, data.values, levels, data.common, people)

    def beside(self, other: Self) -> Self:
        width = max(self.edges.shape[1], other.edges.shape[1])
        edges = [np.pad(own.edges, [(0, 0), (0, width - own.edges.shape[1])]) for own in (self, other)]
        bands, levels = np.hstack([self.bands, other.bands]), np.append(self.levels, other.levels)
        return type(self)(bands, np.vstack(edges), levels, np.append(self.common, other.common), self.people)

    def merged(self, most: int) -> Self:
        """With neighbouring bands joined, so that no number has more than the `most`."""
        size = np.where(self.levels, 1, np.ceil(self.bands.max(axis=0) / most)).clip(1).astype(np.uint8)
        upper = (np.arange(self.edges.shape[1]) * size[:, None]).clip(max=self.edges.shape[1] - 1)
        bands = self.bands // size + (self.bands % size > 0)
        return self._replace(bands=bands, edges=np.take_along_axis(self.edges, upper, 1))


class Boosted(NamedTuple):
    rounds: Rounds
    n_folds: int
    held_out: np.ndarray  # (rows,): the log ratio from the booster that did not see the row
    gain: float  # in their log likelihood
    degrees: float  # of freedom

    def trees(self, x: Banded) -> tuple[Trees, np.ndarray]:
        """The trees as prediction reads them, and each leaf's part in the boosters' mean log ratio."""
        n_nodes, rank = self.rounds[-2:]
        link, child, cut, leaf, value = (
            each[np.arange(NODES) < n_nodes[:, None]] for each in self.rounds[:5]
        )
        n_leaves, is_leaf = (n_nodes + 1) // 2, link < 0
        leaf += np.repeat(np.cumsum(n_leaves) - n_leaves, n_nodes).astype(np.int32)
        values = np.empty(n_leaves.sum(), np.float32)
        values[leaf[is_leaf]] = value[is_leaf]
        column = link.clip(0) >> 1
        # A cut above a number's last band parts the known values from the missing ones.
        is_last = (cut == x.bands.max(axis=0)[column]) & (x.levels[column] == 0)
        cuts = np.select([is_leaf, cut == 0, is_last], [0, -np.inf, np.inf], x.edges[column, cut])
        rank = np.pad(rank, [(0, 0), (0, 0), (0, max(x.levels.max() + 1 - rank.shape[2], 0))])
        ranks = np.hstack([rank[:, j, 1 : 1 + size] for j, size in enumerate(x.levels)]) * x.common
        trees = Trees(np.r_[0, np.cumsum(n_nodes)], link, child, cuts, leaf, ranks.astype(np.uint16).ravel())
        return trees, values / self.n_folds


class Boosting(NamedTuple):
    """All that boosting needs but the events."""

    x: Banded
    fold: np.ndarray  # (rows,)
    settings: Settings
    seed: Seed
    workers: Workers = SERIAL

    def run(self, observed: np.ndarray, expected: np.ndarray) -> Boosted:
        """Find the hazard ratios by which each row's `expected` events should be multiplied."""
        rows, n, n_folds = self._rows(observed, expected), len(observed), int(self.fold.max()) + 1
        seeds = tree_seeds(self.seed, n_folds, np.packbits(observed > expected))
        ratios, use = np.ones((n_folds, n), np.float32), np.full((n_folds, rows.n_columns), _FIRST_USE)
        boosters = [Booster(k, seeds[k : k + 1], ratios[k], use[k]) for k in range(n_folds)]
        rooms = [Workspace.allocate(rows) for _ in range(min(self.workers.threads(), n_folds))]
        own, grown, quiet = self.fold * n + np.arange(n), list[Rounds](), Workers(self.workers.n_jobs)

        def go_on(rounds: list[Rounds], thread: int) -> None:
            for k in range(thread, n_folds, len(rooms)):
                add_rounds(rows, self.settings, boosters[k], rooms[thread], rounds[k])

        best, kept, n_kept = -np.inf, ratios, 0
        n_checks = int(np.clip(_MOST_WORK / n, 4 * _FEWEST_CHECKS, _MOST_CHECKS))
        for check in self.workers.track(range(1, n_checks + 1), n_checks, "Boosting"):
            grown += [Rounds.allocate(_ROUNDS, rows) for _ in boosters]
            quiet.map(partial(go_on, grown[-n_folds:]), range(len(rooms)))
            gain = log_likelihood(np.log(ratios.take(own))[None], rows.observed[None], rows.expected[None])
            if gain > best + _GAIN * observed.sum():
                best, kept, n_kept = gain, ratios.copy(), check
            if check >= max(n_kept + _PATIENCE, _FEWEST_CHECKS):
                break
        rounds = Rounds(*map(np.concatenate, zip(*grown[: n_kept * n_folds], strict=True)))
        log_ratios = np.log(kept)
        held_out = log_ratios.take(own)
        degrees = degrees_of_freedom(log_ratios.mean(axis=0), held_out, observed, expected)
        return Boosted(rounds, n_folds, held_out, best, degrees)

    def _rows(self, observed: np.ndarray, expected: np.ndarray) -> Rows:
        x, n_bands = self.x, self.x.bands.max(axis=0).astype(np.int64) + 1
        counts = (np.asarray(each, np.float32) for each in (observed, expected, x.people))
        width = -(-int(n_bands.max()) // 4) * 4
        return Rows._make(
            [*x.bands.shape, x.bands, n_bands, width, x.levels, *counts, self.fold.astype("u1")]
        )
