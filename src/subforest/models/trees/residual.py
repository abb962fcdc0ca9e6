"""Trees on the residuals of any base hazard: they find where it expects too few events, or too many."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import require
from subforest.core.threads import SERIAL, Workers
from subforest.models.forest import storage
from subforest.models.trees.building import Seed, build, in_bag, tree_seeds, with_contents
from subforest.models.trees.grown_trees import Pool
from subforest.models.trees.kernels.layout import Rules
from subforest.models.trees.kernels.ratios import leaf_log_ratios
from subforest.models.trees.kernels.residuals import MAX_SCORES, Residuals
from subforest.models.trees.ranking import BANDS, training_set, vector_rows

_FLOOR = 0.1  # of the cohort's expected events, added to a neighbourhood's observed and expected


@dataclass(frozen=True)
class ResidualSettings:
    n_trees: int = 60
    share: float = 0.5  # of the subjects, in each tree
    min_leaf: int | None = None  # by default 0.6 sqrt(subjects), from 10 to 80
    n_candidates: int | None = None  # covariates per node; by default all, up to 24 and a third of them
    n_cuts: int = 1  # per covariate, evenly spaced from a random start: odd, and BANDS - 1 tries every cut
    head_start: float = 0.0  # for a covariate that the tree already uses; a useless cut scores 1 on average
    max_depth: int | None = None
    noise: float = 1.0  # in the leaves, as a multiple of what hides a subject

    def rules(self, n_rows: int, n_columns: int) -> Rules:
        leaf = self.min_leaf or min(max(round(0.6 * math.sqrt(n_rows)), MIN_PATIENTS), 80)
        return Rules(
            n_draws=min(max(round(self.share * n_rows), 1), n_rows),
            bootstrap=False,
            n_candidates=int(min(self.n_candidates or 24 + n_columns // 3, n_columns)),
            n_fixed=0,
            min_leaf=int(leaf),
            striking_leaf=int(leaf),
            max_depth=n_rows if self.max_depth is None else int(self.max_depth),
            max_exact=0,
            head_start=float(self.head_start),
        )


@dataclass(frozen=True)
class ResidualTrees:
    """All that prediction needs, and no subject's row."""

    leaves: Pool
    overall: np.ndarray  # (2, groups, causes): the cohort's mean of O - E, and of E

    def log_ratios(
        self,
        x: np.ndarray,
        n_groups: int | None = None,
        workers: Workers = SERIAL,
        skip: np.ndarray | None = None,
    ) -> np.ndarray:
        """ln(O / E) in each subject's leaves (causes, groups + 1, subjects): for all groups or the first few,
        and last for all together. It is 0 with no tree."""
        shape = self.overall.shape[2], (n_groups or self.overall.shape[1]) + 1
        floor = _FLOOR * np.abs(self.overall[1]) + 1e-12

        def read(rows: slice) -> np.ndarray:
            means = self.leaves.mean(x, rows, skip)
            leaf_log_ratios(means, self.overall, floor, ratios := np.empty((*shape, len(means))))
            return ratios.transpose(2, 0, 1)

        ratios = np.empty((*shape, len(x)))
        self.leaves.by_blocks(read, ratios.transpose(2, 0, 1), workers)
        return ratios

    def arrays(self) -> dict[str, Any]:
        return storage.pool_state(self.leaves, self.overall.size) | {"overall": self.overall.ravel()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], levels: np.ndarray, shape: tuple[int, int]) -> Self:
        overall = arrays["overall"].astype(np.float64).reshape(2, *shape)
        require(np.isfinite(overall).all(), "residuals")
        return cls(storage.restore_pool(arrays, levels, overall.size), overall)


@dataclass(frozen=True)
class ResidualFit:
    """The trees, and how their subjects were drawn."""

    trees: ResidualTrees
    n_rows: int
    rules: Rules
    seeds: np.ndarray

    def in_bag(self) -> np.ndarray:
        return in_bag(self.rules, self.n_rows, self.seeds)

    def out_of_bag(self, x: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """As `ResidualTrees.log_ratios`, for the training subjects, from the trees that did not see each."""
        return self.trees.log_ratios(x, None, workers, self.in_bag())


_DEFAULT = ResidualSettings()


def grow_on_residuals(
    x: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    seed: Seed,
    *,
    levels: np.ndarray | None = None,
    scores: np.ndarray | None = None,
    settings: ResidualSettings = _DEFAULT,
    workers: Workers = SERIAL,
) -> ResidualFit:
    """Grow trees whose leaves hold observed and expected events, both given as (subjects, groups, causes).

    x and `levels` are as for `growth.grow`. Splits separate the `scores` (subjects, any), which are by
    default the running sums of observed - expected over the groups, at equal variance.
    """
    x = np.require(x, np.float64, ["C", "W"])
    (n_rows, *shape), n_cells = observed.shape, observed[0].size
    if observed.shape != expected.shape or n_rows != len(x) or not np.isfinite(expected).all():
        raise ValueError("observed and expected must be finite, alike in shape, and have a row per subject.")
    contents = vector_rows(n_rows, 2 * n_cells)
    residuals, means = contents[:, :n_cells], contents[:, n_cells : 2 * n_cells]
    means[:] = expected.reshape(n_rows, -1)
    np.subtract(observed.reshape(n_rows, -1), means, out=residuals)
    overall = contents[:, : 2 * n_cells].mean(axis=0, dtype=np.float64).reshape(2, *shape)

    rules = settings.rules(*x.shape)
    reach = np.r_[np.ones(n_cells), np.sqrt(np.square(means).mean(axis=0, dtype=np.float64))] * settings.noise
    data = with_contents(
        training_set(x, levels, True, workers), contents, np.diag(reach), settings.share, settings.n_trees
    )
    if scores is None:
        scores = np.cumsum(residuals.reshape(observed.shape), axis=1).reshape(n_rows, -1)
        scores /= np.maximum(scores.std(axis=0, dtype=np.float64), 1e-6)
    criterion = _criterion(scores, min(settings.n_cuts | 1, BANDS - 1))
    seeds = tree_seeds(seed, settings.n_trees, secret=np.packbits(observed > 0))
    pool = build(data, criterion, rules, seeds, workers).dense_pool(data)
    return ResidualFit(ResidualTrees(pool, overall), n_rows, rules, seeds)


def _criterion(scores: np.ndarray, n_cuts: int) -> Residuals:
    scores = scores - scores.mean(axis=0, dtype=np.float64).astype(scores.dtype)
    if scores.shape[1] > MAX_SCORES:  # the directions that hold most of their variance
        scores = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -MAX_SCORES:]
    rows = vector_rows(len(scores), MAX_SCORES + 1)
    spread = math.sqrt(np.square(scores).sum(dtype=np.float64) / len(scores))
    rows[:, 0], rows[:, 1 : 1 + scores.shape[1]] = 1, scores / (spread or 1)
    return Residuals(scores.shape[1], rows.ravel(), int(n_cuts) + 3)
