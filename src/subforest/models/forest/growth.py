"""Grows a forest from coded arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subforest.core.limits import MAX_CAUSES, MAX_SPLIT_TIMES, MIN_PATIENTS
from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.building import Built, Seed, build, in_bag, tree_seeds, with_contents
from subforest.models.forest.grids import group_times, place_on_grid
from subforest.models.forest.grown import Forest, HazardForest, PooledForest
from subforest.models.forest.imputation import impute_times
from subforest.models.forest.kernels.layout import Rules, TrainingSet
from subforest.models.forest.kernels.leaves import SparseLeaves
from subforest.models.forest.kernels.logrank import LogRank
from subforest.models.forest.kernels.sampling import Sampler, sample_tree
from subforest.models.forest.pooling import Pool
from subforest.models.forest.ranking import training_set
from subforest.models.forest.settings import Departures, Settings, automatic_leaf_size
from subforest.models.forest.timeline import group_outcomes
from subforest.stats.curves import count_table, tabulate

HAZARD_UNITS = 2.0**30  # hazards are whole numbers of these, so that their sums are exact
_AS_DESCRIBED = Departures()


@dataclass(frozen=True)
class Fit:
    """A forest with its training set, which out-of-bag results need."""

    forest: Forest
    settings: Settings
    x: np.ndarray
    time: np.ndarray
    status: np.ndarray
    criterion: LogRank
    rules: Rules
    seeds: np.ndarray
    built: Built

    def sample(self, tree: int) -> np.ndarray:
        """The copies of each subject in a tree's sample."""
        sampler = Sampler.allocate(len(self.x), 0)
        sample_tree(sampler, self.rules, len(self.x), self.seeds[tree])
        return sampler.copies[: len(self.x)]

    def node_samples(self, tree: int) -> np.ndarray:
        """The copies (nodes, subjects) in each node of a tree, for complete numeric covariates."""
        trees = self.built.trees
        nodes = range(*trees.node_start[tree : tree + 2])
        copies = np.zeros((len(nodes), len(self.x)), np.int64)
        copies[0] = self.sample(tree)
        for parent, node in zip(copies, nodes, strict=True):
            if trees.column[node] >= 0:
                right = self.x[:, trees.column[node] >> 1] > trees.cut[node]
                copies[trees.child[node]], copies[trees.child[node] + 1] = parent * ~right, parent * right
        return copies

    def out_of_bag_risks(self, times: Any, workers: Workers) -> np.ndarray:
        """As `Forest.risks`, with each subject's from the trees that did not see it."""
        return self.forest.risks(self.x, times, workers, in_bag(self.rules, len(self.x), self.seeds))


def grow(
    x: np.ndarray,
    time: np.ndarray,
    status: np.ndarray,
    settings: Settings,
    seed: Seed,
    *,
    n_causes: int = 2,
    levels: np.ndarray | None = None,
    grid: np.ndarray | None = None,
    departures: Departures = _AS_DESCRIBED,
    n_jobs: int | None = 1,
    verbose: bool = False,
) -> Fit:
    """Grow a forest. The result depends on the seed, and not on the threads.

    x (subjects, covariates) is finite, or NaN where missing. Where `levels` gives a column a number of
    unordered levels, it holds their indices. `grid` lists the possible times; by default, those observed.
    Status runs from 0 to `n_causes`. Splits take every cause above 1 as one; the leaves keep them apart.
    """
    workers = Workers(n_jobs, verbose)
    x, time, cause = np.require(x, np.float64, ["C", "W"]), np.asarray(time), np.asarray(status)
    if not cause.max() <= n_causes <= MAX_CAUSES:
        raise ValueError(f"n_causes must be from the highest status to {MAX_CAUSES}, not {n_causes}.")
    status = np.minimum(cause, 2)
    pooled, rules = settings.prediction == "pooled", _resolve(settings, departures, *x.shape)
    data = training_set(x, levels, pooled, workers)
    if pooled:
        grid, counts, index = tabulate(time, cause, n_causes)
        timeline, outcomes = group_outcomes(grid, counts, index, cause)
    elif grid is None or len(grid) > MAX_SPLIT_TIMES:
        grid, index = place_on_grid(time, status)
    else:
        index = np.searchsorted(grid, time)
    group, middle = group_times(count_table(index, status, len(grid)), settings.split_times)
    secret = 4 * group[index] + status.astype(np.int64) if pooled else None
    seeds = tree_seeds(seed, settings.n_estimators + 1, secret)
    criterion = _log_rank(group[index], len(middle), status, settings, departures, seeds[0])
    if not rules.min_leaf:
        leaf = automatic_leaf_size(len(x), x.shape[1], _signal(data, criterion, rules, seeds[:1]))
        rules = rules._replace(min_leaf=leaf, striking_leaf=MIN_PATIENTS)
    if pooled:
        data = with_contents(data, outcomes, np.ones(timeline.table.size), rules, settings.n_estimators)
    built = build(data, criterion, rules, seeds[1:], workers)
    forest: Forest
    if pooled:
        forest = PooledForest(built.dense_pool(data), timeline, 1 / rules.min_leaf)
    else:
        forest = _hazard_forest(built, data, np.array(grid[middle], np.float64), n_causes)
    return Fit(forest, settings, x, time, cause, criterion, rules, seeds[1:], built)


def _hazard_forest(built: Built, data: TrainingSet, grid: np.ndarray, n_causes: int) -> HazardForest:
    start = np.concatenate([[0], np.cumsum(built.found.n_steps, dtype=np.int64)])
    steps = np.floor(built.found.hazard * HAZARD_UNITS).astype(np.float64) / HAZARD_UNITS
    leaves = SparseLeaves(len(grid), start, built.found.slot, steps)
    return HazardForest(Pool(built.trees, leaves, data.level_start), grid, n_causes)


def _log_rank(
    slots: np.ndarray, n_slots: int, status: np.ndarray, settings: Settings, departures: Departures, seed: Any
) -> LogRank:
    life_table = settings.censoring == "life-table"
    if settings.imputation == "once":
        slots = impute_times(slots, status, np.random.default_rng(seed), life_table, grid=np.arange(n_slots))
    status = status if settings.imputation in ("root", "node") else status & 1
    return LogRank(
        n_slots=n_slots,
        observed=(4 * slots + status).astype(np.uint16),
        life_table=life_table,
        impute_in_nodes=settings.imputation == "node",
        observed_child_counts=departures.child_counts,
        lagged_draw=departures.draw,
        keeps_hazards=settings.prediction == "hazard",
    )


def _resolve(settings: Settings, departures: Departures, n_rows: int, n_columns: int) -> Rules:
    # Bins need each node's members to stay in order of time.
    exact = settings.max_exact_node is None or settings.imputation == "node" or departures.child_counts
    leaf = 0 if settings.min_samples_leaf == "auto" else int(settings.min_samples_leaf)
    return Rules(
        n_draws=max(round(float(settings.max_samples) * n_rows), 1),
        bootstrap=bool(settings.bootstrap),
        n_candidates=settings.candidates(n_columns),
        min_leaf=leaf,
        striking_leaf=leaf,
        max_depth=n_rows if settings.max_depth is None else int(settings.max_depth),
        max_exact=n_rows if exact else int(settings.max_exact_node or 0),
        head_start=settings.head_start_for(n_columns),
    )


def _signal(data: TrainingSet, criterion: LogRank, rules: Rules, seed: np.ndarray) -> float:
    leaf = max(data.n_rows // 40, MIN_PATIENTS)
    pilot = Rules(data.n_rows, False, data.n_columns, leaf, leaf, 2, rules.max_exact, 0.0)
    return float(build(data, criterion, pilot, seed, SERIAL).found.statistic.max(initial=0))
