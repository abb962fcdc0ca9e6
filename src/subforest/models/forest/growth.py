"""Grows a forest from coded arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subforest.core.limits import MAX_CAUSES, MAX_SPLIT_TIMES
from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.grids import group_times, place_on_grid
from subforest.models.forest.grown import Forest
from subforest.models.forest.imputation import impute_times
from subforest.models.forest.kernels.builder import Work, grow_trees
from subforest.models.forest.kernels.categories import Levels
from subforest.models.forest.kernels.layout import TREE_DTYPES, Rules, TrainingSet, Trees
from subforest.models.forest.kernels.logrank import Scan
from subforest.models.forest.kernels.sampling import Sampler, sample_tree
from subforest.models.forest.ranking import rank_columns
from subforest.models.forest.settings import Departures, Settings, automatic_leaf_size

_ROWS_PER_BATCH = 40_000
_AS_DESCRIBED = Departures()


@dataclass(frozen=True)
class Fit:
    """A forest with its training set, which out-of-bag results need."""

    forest: Forest
    settings: Settings
    x: np.ndarray
    time: np.ndarray
    status: np.ndarray
    observed: np.ndarray
    n_slots: int
    rules: Rules
    seeds: np.ndarray
    depth: int

    def sample(self, tree: int) -> np.ndarray:
        """The copies of each subject in a tree's sample."""
        sampler = Sampler.allocate(len(self.x), 0)
        sample_tree(sampler, self.rules, len(self.x), self.seeds[tree])
        return sampler.copies[: len(self.x)]

    def node_samples(self, tree: int) -> np.ndarray:
        """The copies (nodes, subjects) in each node of a tree, for complete numeric covariates."""
        trees = self.forest.trees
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
        in_bag = [np.packbits(self.sample(tree), bitorder="little") for tree in range(len(self.seeds))]
        return self.forest.risks(self.x, times, workers, skip=np.array(in_bag))


def grow(
    x: np.ndarray,
    time: np.ndarray,
    status: np.ndarray,
    settings: Settings,
    seed: int | np.random.SeedSequence,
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
    levels = np.zeros(x.shape[1], np.int64) if levels is None else levels
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    seeds = sequence.generate_state(settings.n_estimators + 1, np.uint64)
    rules = _resolve(settings, departures, *x.shape)

    if grid is None or len(grid) > MAX_SPLIT_TIMES:
        grid, index = place_on_grid(time, status)
    else:
        index = np.searchsorted(grid, time)
    group, middle = group_times(index, status, len(grid), settings.split_times)
    slots, n_slots = group[index], len(middle)
    if not rules.pooled:
        grid = grid[middle]
    if settings.imputation == "once":
        rng = np.random.default_rng(seeds[0])
        slots = impute_times(slots, status, rng, rules.life_table, grid=np.arange(n_slots))
    observed = (4 * slots + (status if settings.imputation in ("root", "node") else status & 1)).astype(
        np.uint16
    )

    ranks, values = rank_columns(x, levels, workers)
    data = TrainingSet(
        n_rows=len(x),
        n_columns=x.shape[1],
        n_slots=n_slots,
        ranks=ranks,
        values=values,
        n_ranks=values.shape[1],
        has_missing=~ranks.all(axis=0),
        level_start=np.concatenate([[0], np.cumsum(levels, dtype=np.int64)]),
        codes=np.nan_to_num(x[:, levels > 0].T + 1).astype(np.uint16, order="C").ravel(),
        observed=observed,
        n_statuses=n_causes + 1,
        cells=((n_causes + 1) * index + cause).astype(np.uint16),
    )
    if not rules.min_leaf:
        rules = rules._replace(
            min_leaf=automatic_leaf_size(len(x), x.shape[1], _signal(data, rules, seeds[:1]))
        )
    trees, depth = _grow_trees(data, rules, seeds[1:], workers)
    forest = Forest(trees, np.array(grid, np.float64), data.level_start, rules.pooled, n_causes)
    return Fit(forest, settings, x, time, cause, observed, n_slots, rules, seeds[1:], depth)


def trees_per_batch(n_rows: int) -> int:
    return min(max(_ROWS_PER_BATCH // n_rows, 1), 64)


def _resolve(settings: Settings, departures: Departures, n_rows: int, n_columns: int) -> Rules:
    in_nodes = settings.imputation == "node"
    # Bins need each node's members to stay in order of time.
    exact = settings.max_exact_node is None or in_nodes or departures.child_counts
    return Rules(
        n_draws=max(round(float(settings.max_samples) * n_rows), 1),
        bootstrap=bool(settings.bootstrap),
        n_candidates=settings.candidates(n_columns),
        min_leaf=0 if settings.min_samples_leaf == "auto" else int(settings.min_samples_leaf),
        max_depth=n_rows if settings.max_depth is None else int(settings.max_depth),
        max_exact=n_rows if exact else int(settings.max_exact_node or 0),
        head_start=settings.head_start_for(n_columns),
        pooled=settings.prediction == "pooled",
        life_table=settings.censoring == "life-table",
        impute_in_nodes=in_nodes,
        observed_child_counts=departures.child_counts,
        lagged_draw=departures.draw,
    )


def _signal(data: TrainingSet, rules: Rules, seed: np.ndarray) -> float:
    everything = rules._replace(
        n_draws=data.n_rows, bootstrap=False, n_candidates=data.n_columns, head_start=0.0
    )
    pilot, _ = _grow_trees(
        data, everything._replace(max_depth=2, min_leaf=max(data.n_rows // 40, 10)), seed, SERIAL
    )
    return float(pilot.marker[pilot.column >= 0].max(initial=0))


def _sizes(trees: int, nodes: int, entries: int, levels: int) -> Trees:
    return Trees(trees + 1, trees + 1, nodes, nodes, nodes, nodes, entries, entries, trees * levels)


def _grow_trees(data: TrainingSet, rules: Rules, seeds: np.ndarray, workers: Workers) -> tuple[Trees, int]:
    batch, n_members, n_levels = trees_per_batch(data.n_rows), rules.n_draws, int(data.level_start[-1])
    n_nodes, n_entries = batch * (2 * (n_members // rules.min_leaf) + 1), batch * n_members + 1
    sizes = _sizes(batch, n_nodes, n_entries, n_levels)

    def allocate() -> tuple[Any, ...]:
        return (
            data._replace(ranks=data.ranks.copy()) if n_levels else data,
            Trees(*map(np.zeros, sizes, TREE_DTYPES)),
            Work.allocate(n_members, data.n_columns, max(int(data.cells.max()) + 1, 2 * data.n_slots)),
            Sampler.allocate(data.n_rows, data.n_slots),
            Scan.allocate(data.n_slots, 2 * rules.n_candidates, n_members, min(n_members, rules.max_exact)),
            Levels.allocate(data.n_slots, int(np.diff(data.level_start).max())),
        )

    def grow_batch(numbers: range, space: tuple[Any, ...]) -> tuple[Trees, int]:
        own_data, trees, *scratch = space
        count = len(numbers)
        depth = grow_trees(own_data, rules, seeds[numbers.start : numbers.stop], trees, *scratch)
        used = _sizes(count, trees.node_start[count], trees.entry_start[count], n_levels)
        return Trees(*(array[:size].copy() for array, size in zip(trees, used, strict=True))), depth

    batches, depths = zip(*workers.run(grow_batch, len(seeds), batch, allocate, "Growing trees"), strict=True)
    fields = Trees(*zip(*batches, strict=True))
    starts = (np.cumsum(np.concatenate([[0], *map(np.diff, parts)])) for parts in fields[:2])
    return Trees(*starts, *map(np.concatenate, fields[2:])), max(depths)
