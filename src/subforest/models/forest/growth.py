"""Grows a forest from coded arrays."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from subforest.core.limits import MAX_SPLIT_TIMES
from subforest.core.outcome import Outcome
from subforest.core.threads import SERIAL, Workers
from subforest.models.forest.grids import grouped, on_fine_grid, rounded_to_groups
from subforest.models.forest.grown_forests import Forest, HazardForest, PooledForest
from subforest.models.forest.imputation import impute_rows
from subforest.models.forest.periods import group_outcomes
from subforest.models.forest.screening import screened_rules
from subforest.models.forest.settings import Departures, Settings, automatic_cuts
from subforest.models.forest.stacked_ratios import StackedRatios, stratified_rows
from subforest.models.trees.building import Built, Seed, build, in_bag, tree_seeds, with_contents
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.layout import Rules, TrainingSet
from subforest.models.trees.kernels.leaves import SparseLeaves
from subforest.models.trees.kernels.logrank import LogRank
from subforest.models.trees.kernels.sampling import Sampler, sample_tree
from subforest.models.trees.kernels.scan import BINS
from subforest.models.trees.ranking import training_set
from subforest.stats.risk_table import RiskTable

HAZARD_UNITS = 2.0**30  # hazards are whole numbers of these, so that their sums are exact
MOST_SETS = 5
EVENTS_FOR_A_SET = 25
_AS_DESCRIBED = Departures()


class TreeSet(NamedTuple):
    """The trees that split on one cause, and all that is needed to draw their samples again."""

    criterion: LogRank
    rules: Rules
    seeds: np.ndarray
    built: Built
    level_start: np.ndarray


@dataclass(frozen=True)
class Fit:
    """A forest with its training set, which out-of-bag results need."""

    forest: Forest
    settings: Settings
    x: np.ndarray
    outcome: Outcome
    sets: tuple[TreeSet, ...]  # that of the event of interest first

    @property
    def rules(self) -> Rules:
        return self.sets[0].rules

    def sample(self, tree: int) -> np.ndarray:
        """The copies of each subject in a tree's sample."""
        sampler = Sampler.allocate(len(self.x), 0)
        sample_tree(sampler, self.rules, len(self.x), self.sets[0].seeds[tree])
        return sampler.copies[: len(self.x)]

    def node_samples(self, tree: int) -> np.ndarray:
        """The copies (nodes, subjects) in each node of a tree, for complete numeric covariates."""
        trees = self.sets[0].built.trees
        nodes = range(*trees.node_start[tree : tree + 2])
        copies = np.zeros((len(nodes), len(self.x)), np.int64)
        copies[0] = self.sample(tree)
        for parent, node in zip(copies, nodes, strict=True):
            if trees.column[node] >= 0:
                right = self.x[:, trees.column[node] >> 1] > trees.cut[node]
                copies[trees.child[node]], copies[trees.child[node] + 1] = parent * ~right, parent * right
        return copies

    def in_bag(self, rows: np.ndarray | None = None) -> np.ndarray:
        return np.vstack([in_bag(trees.rules, len(self.x), trees.seeds, rows) for trees in self.sets])

    def out_of_bag_risks(self, times: Any, workers: Workers) -> np.ndarray:
        """As `Forest.risks`, with each subject's from the trees that did not see it."""
        return self.forest.risks(self.x, times, workers, self.in_bag())


def grow(
    x: np.ndarray,
    outcome: Outcome,
    settings: Settings,
    seed: Seed,
    *,
    levels: np.ndarray | None = None,
    grid: np.ndarray | None = None,
    departures: Departures = _AS_DESCRIBED,
    workers: Workers = SERIAL,
) -> Fit:
    """Grow a forest. The result depends on the seed, and not on the threads.

    x (subjects, covariates) is finite, or NaN where missing. Where `levels` gives a column a number of
    unordered levels, it holds their indices. `grid` lists the possible times; by default, those observed.
    `grid` and `departures` are for the paper's forests.
    """
    x = np.require(x, np.float64, ["C", "W"])
    data = training_set(x, levels, settings.pooled, workers)
    if settings.pooled:
        return _grow_pooled(x, data, outcome, settings, seed, workers)
    if grid is None or len(grid) > MAX_SPLIT_TIMES:
        table = on_fine_grid(RiskTable.of(outcome.against_rest()))
    else:
        table = RiskTable.of(outcome.against_rest(), grid)
    table = grouped(table, settings.split_times)
    seeds = tree_seeds(seed, settings.n_estimators + 1)
    trees = grow_one_cause(data, table, settings, seeds, workers, departures)
    found = trees.built.found
    start = np.concatenate([[0], np.cumsum(found.n_steps, dtype=np.int64)])
    steps = np.floor(found.hazard * HAZARD_UNITS).astype(np.float64) / HAZARD_UNITS
    grown = GrownTrees(
        trees.built.trees, SparseLeaves(len(table.times), start, found.slot, steps), data.level_start
    )
    forest = HazardForest(grown, np.array(table.times, np.float64), len(outcome.causes))
    return Fit(forest, settings, x, outcome, (trees,))


def _grow_pooled(
    x: np.ndarray, data: TrainingSet, outcome: Outcome, settings: Settings, seed: Seed, workers: Workers
) -> Fit:
    table, status, n_causes = RiskTable.of(outcome), outcome.status, len(outcome.causes)
    periods, tables = group_outcomes(table)
    n_trees, cells = settings.n_estimators, periods.table.size
    data = with_contents(data, tables, periods.noise(), float(settings.max_samples), n_trees)
    shares = _share_trees(table.events.sum(axis=0), n_trees)
    secret = (table.row + len(table.times) * (status > 0)).astype(np.int32)
    seeds = tree_seeds(seed, n_trees + len(shares), secret)
    parts = np.split(seeds, np.cumsum([share + 1 for share in shares.values()])[:-1])
    sets = tuple(
        grow_one_cause(data, table.against_rest(cause), settings, part, workers)
        for cause, part in zip(shares, parts, strict=True)
    )
    own_set = [list(shares).index(cause) if cause in shares else 0 for cause in range(1, n_causes + 1)]
    stacking = StackedRatios.unfitted(periods, [trees.rules.min_leaf for trees in sets], own_set)
    forest = PooledForest(tuple(trees.built.with_dense_leaves(data) for trees in sets), periods, stacking)
    fit = Fit(forest, settings, x, outcome, sets)

    stratum = periods.group_of(outcome.time) * (n_causes + 1) + status
    rows, sampling_weights = stratified_rows(stratum, np.random.default_rng(seeds[0]))
    terms = stacking.terms(periods, forest.departures(x[rows], slice(0, len(rows)), fit.in_bag(rows)))
    own = (tables[rows, :cells].T * sampling_weights).reshape(*periods.table.shape, -1)
    return replace(fit, forest=replace(forest, stacking=stacking.fitted(terms, *periods.events(own))))


def _share_trees(n_events: np.ndarray, n_trees: int) -> dict[int, int]:
    """The number of trees by cause. The common competing causes share half, and the event has the rest."""
    by_events = np.argsort(-n_events, kind="stable").tolist()
    others = [k for k in by_events if k and n_events[k] >= EVENTS_FOR_A_SET]
    others = others[: min(MOST_SETS - 1, n_trees // 2)]
    shares = {k + 1: n_trees // 2 // len(others) for k in others}
    return {1: n_trees - sum(shares.values())} | shares


def grow_one_cause(
    data: TrainingSet,
    table: RiskTable,
    settings: Settings,
    seeds: np.ndarray,
    workers: Workers,
    departures: Departures = _AS_DESCRIBED,
) -> TreeSet:
    """Grow a tree for each seed but the first, from the table of a cause against the rest."""
    table = rounded_to_groups(table, settings.split_times)
    criterion = _log_rank(table, settings, departures, seeds[0])
    rules = _rules(settings, departures, data.n_rows, data.n_useful)
    if not rules.min_leaf:
        favouring = settings.pooled and settings.max_features == "auto"
        data, rules = screened_rules(data, criterion, rules, seeds[:1], favouring)
    if settings.pooled:
        criterion = criterion._replace(n_bins=automatic_cuts(data.n_useful) + 3)
    built = build(data, criterion, rules, seeds[1:], workers)
    return TreeSet(criterion, rules, seeds[1:], built, data.level_start)


def _log_rank(table: RiskTable, settings: Settings, departures: Departures, seed: Any) -> LogRank:
    life_table, slots, status = settings.censoring == "life-table", table.row, table.outcome.status
    if settings.imputation == "once":
        slots = impute_rows(table, np.random.default_rng(seed), life_table)
    status = status if settings.imputation in ("root", "node") else status & 1
    return LogRank(
        n_slots=len(table.times),
        observed=(4 * slots + status).astype(np.uint16),
        life_table=life_table,
        impute_in_nodes=settings.imputation == "node",
        observed_child_counts=departures.child_counts,
        lagged_draw=departures.draw,
        keeps_hazards=not settings.pooled,
        n_bins=BINS,
    )


def _rules(settings: Settings, departures: Departures, n_rows: int, n_columns: int) -> Rules:
    # Bins need each node's members to stay in order of time.
    exact = settings.max_exact_node is None or settings.imputation == "node" or departures.child_counts
    leaf = 0 if settings.min_samples_leaf == "auto" else int(settings.min_samples_leaf)
    return Rules(
        n_draws=max(round(float(settings.max_samples) * n_rows), 1),
        bootstrap=bool(settings.bootstrap),
        n_candidates=settings.candidates(n_columns),
        n_fixed=0,
        min_leaf=leaf,
        striking_leaf=leaf,
        max_depth=n_rows if settings.max_depth is None else int(settings.max_depth),
        max_exact=n_rows if exact else int(settings.max_exact_node or 0),
        head_start=settings.head_start_for(n_columns),
    )
