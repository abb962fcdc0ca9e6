"""The tree builder. Methods differ only in the data and the rules that they pass to it."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.kernels.categories import Levels, order_levels
from subforest.models.forest.kernels.layout import (
    COPIES,
    EVENT_BIT,
    HAZARD_UNITS,
    MEMBERS_AHEAD,
    MISSING_HIGH,
    MISSING_LOW,
    OBSERVED_BIT,
    OUTCOME,
    ROW_BIT,
    SLOT_BIT,
    Rules,
    TrainingSet,
    Trees,
    scratch,
    select_tree,
)
from subforest.models.forest.kernels.logrank import Node, Scan, best_split
from subforest.models.forest.kernels.sampling import (
    Sampler,
    count_observed,
    draw_sample,
    draw_slot,
    prepare_draws,
    prepare_root_draws,
    random_below,
)
from subforest.models.forest.kernels.vectors import (
    HALF,
    LANES,
    advance,
    floats,
    load,
    pointers,
    prefetch,
    store,
    where,
)

SLOT_FIELD = OUTCOME >> SLOT_BIT << SLOT_BIT
ENOUGH = 10_000  # members to sample from a huge node
DECISIVE = 40  # a chi-square that noise does not reach


class Work(NamedTuple):
    members: Any  # each node is a stretch, latest outcome first
    spare: Any
    stack: Any  # index, start, stop and depth of each waiting node
    columns: Any  # a permutation of the columns
    head_start: Any  # by column; above 0 once the tree has split on it
    tally: Any  # counts by training outcome, or by cell; all zero between uses

    @classmethod
    def allocate(cls, n_members: int, n_columns: int, n_cells: int) -> "Work":
        return cls(
            members=scratch(n_members, np.int64),
            spare=scratch(n_members, np.int64),
            stack=scratch(4 * n_members, np.int32),
            columns=scratch(n_columns, np.int32),
            head_start=scratch(n_columns, np.float32),
            tally=scratch(n_cells, np.int32),
        )


@step
def _plant(work: Any, sampler: Any, data: Any, rules: Rules, seed: Any) -> int:
    """Draw the sample, impute it and sort it by outcome. Returns the number of members."""
    draw_sample(sampler, rules, data.n_rows, seed)
    prepare_root_draws(sampler, rules, data.observed, data.n_rows, data.n_slots)
    n_members = 0
    for row in range(data.n_rows):
        observed = np.int64(data.observed[row])
        outcome = (observed >> 2 << SLOT_BIT) | ((observed & 1) << EVENT_BIT) | sampler.copies[row]
        work.spare[n_members] = (row << ROW_BIT) | (observed << OBSERVED_BIT) | outcome
        n_members += sampler.copies[row] > 0
    n_competing = 0
    for i in range(n_members):
        work.members[n_competing] = i
        n_competing += (work.spare[i] >> (OBSERVED_BIT + 1)) & 1
    for j in range(n_competing):
        i = work.members[j]
        if rules.impute_in_nodes:  # any slot will do; the first keeps them together, at the end of each node
            work.spare[i] &= ~SLOT_FIELD
        else:
            work.spare[i] = _imputed(sampler, data, rules, work.spare[i])
    for i in range(n_members):
        work.tally[(work.spare[i] & OUTCOME) >> EVENT_BIT] += 1
    end = n_members
    for outcome in range(2 * data.n_slots):
        end -= work.tally[outcome]
        work.tally[outcome] = end
    for i in range(n_members):
        outcome = (work.spare[i] & OUTCOME) >> EVENT_BIT
        work.members[work.tally[outcome]] = work.spare[i]
        work.tally[outcome] += 1
    for outcome in range(2 * data.n_slots):
        work.tally[outcome] = 0
    for column in range(data.n_columns):
        work.columns[column], work.head_start[column] = column, 0
    return n_members


@step
def _observed(member: int) -> int:
    return (member >> OBSERVED_BIT) & 0xFFFF


@step
def _imputed(sampler: Any, data: Any, rules: Rules, member: int) -> int:
    slot = draw_slot(sampler, data.n_slots, _observed(member) >> 2, rules.lagged_draw)
    return (member & ~SLOT_FIELD) | (slot << SLOT_BIT)


@step
def _impute_node(sampler: Any, data: Any, rules: Rules, members: Any, n_members: int) -> None:
    size, statuses = 0, 0
    for i in range(n_members):
        statuses |= _observed(members[i])
    if statuses & 3 != 3:  # nothing to impute, or no event that it could matter to
        return
    for i in range(n_members):
        count_observed(sampler, _observed(members[i]), members[i] & COPIES)
        size += members[i] & COPIES
    prepare_draws(sampler, data.n_slots, size, rules.life_table, rules.lagged_draw)
    for i in range(n_members):
        if _observed(members[i]) & 2:
            members[i] = _imputed(sampler, data, rules, members[i])


@step
def _describe(work: Any, scan: Any, n_slots: int, members: Any, n_members: int) -> Node:
    """List the node's event times in `scan`."""
    tally = work.tally
    for i in range(n_members):
        tally[(members[i] & OUTCOME) >> EVENT_BIT] += members[i] & COPIES
    size, n_times = 0, 0
    for back in range(n_slots):
        slot = n_slots - 1 - back
        events = tally[2 * slot + 1]
        size += tally[2 * slot] + events
        tally[2 * slot] = tally[2 * slot + 1] = 0
        scan.threshold[n_times], scan.at_risk[n_times], scan.hazard[n_times] = slot << SLOT_BIT, size, events
        n_times += events > 0
    for t in range(n_times, n_times + 4):
        scan.threshold[t] = scan.at_risk[t] = scan.hazard[t] = 0
    zero = floats(0)
    for row in range((n_times + 3 + LANES) >> 4):
        events, at_risk = load(scan.hazard, row), load(scan.at_risk, row)
        hazard = where(at_risk > 0, events / at_risk, zero)
        store(scan.hazard, row, hazard)
        spread = hazard * (at_risk - events) / (at_risk * (at_risk - 1))
        store(scan.spread, row, where(at_risk > 1, spread, zero))
    return Node(members, n_members, size, n_times)


@step
def _count_excess(scan: Any, node: Node) -> None:
    for t in range(node.n_times):
        slot, observed = scan.threshold[t] >> SLOT_BIT, 0
        for i in range(node.n_members):
            observed += (_observed(node.members[i]) >> 2 >= slot) * (node.members[i] & COPIES)
        scan.excess[t] = scan.at_risk[t] - observed


@step
def _draw_lanes(work: Any, state: Any, scan: Any, data: Any, n_candidates: int) -> int:
    """Draw the node's covariates. One with missing values takes two lanes, to try them on either side."""
    n_lanes = 0
    for i in range(n_candidates):
        j = i + random_below(state, data.n_columns - i)
        column = work.columns[j]
        work.columns[j], work.columns[i] = work.columns[i], column
        scan.columns[n_lanes] = scan.columns[n_lanes + 1] = column
        scan.missing_as[n_lanes], scan.missing_as[n_lanes + 1] = MISSING_LOW, MISSING_HIGH
        scan.head_start[n_lanes] = scan.head_start[n_lanes + 1] = work.head_start[column]
        n_lanes += 1 + data.has_missing[column]
    for lane in range(n_lanes, (n_lanes + HALF - 1) & -HALF):
        scan.columns[lane], scan.missing_as[lane], scan.head_start[lane] = scan.columns[0], MISSING_LOW, 0
    return n_lanes


@step
def _find_split(
    work: Any, state: Any, scan: Any, data: Any, rules: Rules, node: Node
) -> tuple[Any, int, int, int]:
    """As `best_split`. A huge node is split on an even sample of its members, if that is decisive."""
    if rules.observed_child_counts:
        _count_excess(scan, node)
    n_lanes = _draw_lanes(work, state, scan, data, rules.n_candidates)
    stride = max(node.n_members // ENOUGH, 1) if node.n_members > rules.max_exact else 1
    scored = node
    if stride > 1:
        for i in range(node.n_members // stride):
            work.spare[i] = node.members[i * stride]
        scored = _describe(work, scan, data.n_slots, work.spare, node.n_members // stride)
    while True:
        statistic, lane, below, above = best_split(scan, data, rules, scored, n_lanes)
        if stride == 1 or statistic >= DECISIVE:
            return statistic * np.float32(stride), lane, below, above
        stride, scored = 1, _describe(work, scan, data.n_slots, node.members, node.n_members)


@step
def _partition(
    work: Any, data: Any, node: Node, column: int, below: int, missing_as: int
) -> tuple[int, bool]:
    """Move the left child's members first, in order. Returns their number, and whether any is missing."""
    n_left, n_right, any_missing = 0, 0, False
    ranks = advance(data.ranks, column)
    for i in range(node.n_members):
        if node.n_members > 4096:  # its rows have left the nearest caches since they were scored
            prefetch(ranks, (node.members[i + MEMBERS_AHEAD] >> ROW_BIT) * data.n_columns)
        member = node.members[i]
        rank = ranks[(member >> ROW_BIT) * data.n_columns]
        any_missing |= rank == MISSING_LOW
        node.members[n_left] = work.spare[n_right] = member
        right = where(rank == MISSING_LOW, missing_as, rank) > below
        n_left, n_right = n_left + 1 - right, n_right + right
    for i in range(n_right):
        node.members[n_left + i] = work.spare[i]
    return n_left, any_missing


@step
def _cut(data: Any, column: int, below: int, above: int) -> float:
    if below == MISSING_LOW:
        return -np.inf
    if above == MISSING_HIGH:
        return np.inf
    low, high = data.values[column * data.n_ranks + below], data.values[column * data.n_ranks + above]
    middle = 0.5 * low + 0.5 * high
    return middle if low <= middle < high else low


@step
def _fill_leaf(
    work: Any, scan: Any, data: Any, pooled: bool, node: Node, tree: Any, index: int, first: int
) -> int:
    """Write a leaf whose entries start at `first`. Returns where they end."""
    marker, end = 0.0, first
    for t in range(node.n_times):
        slot = scan.threshold[t] >> SLOT_BIT
        marker += scan.hazard[t] * np.float64(data.n_slots - slot)
        if not pooled:
            tree.cell[end], tree.amount[end] = data.n_statuses * slot + 1, scan.hazard[t] * HAZARD_UNITS
            end += 1
    if pooled:
        for i in range(node.n_members):
            cell = data.cells[node.members[i] >> ROW_BIT]
            tree.cell[end] = cell
            end += work.tally[cell] == 0
            work.tally[cell] += node.members[i] & COPIES
        for entry in range(first, end):
            tree.amount[entry] = work.tally[tree.cell[entry]]
            work.tally[tree.cell[entry]] = 0
    tree.column[index], tree.child[index], tree.marker[index] = -1 - (end - first), first, marker
    tree.cut[index] = node.size if pooled else HAZARD_UNITS
    return end


@step
def _push(stack: Any, height: int, index: int, start: int, stop: int, depth: int) -> int:
    stack[height], stack[height + 1], stack[height + 2], stack[height + 3] = index, start, stop, depth
    return height + 4


@kernel
def grow_trees(
    data_: TrainingSet,
    rules: Rules,
    seeds: np.ndarray,
    trees_: Trees,
    work_: Work,
    sampler_: Sampler,
    scan_: Scan,
    levels_: Levels,
) -> int:
    """Grow a tree from each seed, depth first, into `trees_`. Returns the greatest depth."""
    data, trees, work = pointers(data_), pointers(trees_), pointers(work_)
    sampler, scan, levels = pointers(sampler_), pointers(scan_), pointers(levels_)
    deepest = 0
    for number in range(len(seeds)):
        tree, n_nodes, n_entries = select_tree(trees, data, number), 1, 0
        height = _push(work.stack, 0, 0, 0, _plant(work, sampler, data, rules, seeds[number]), 0)
        while height:
            height -= 4
            top = advance(work.stack, height)
            index, start, stop, depth = top[0], top[1], top[2], top[3]
            members, deepest = advance(work.members, start), max(deepest, depth)
            if rules.impute_in_nodes:
                _impute_node(sampler, data, rules, members, stop - start)
            node = _describe(work, scan, data.n_slots, members, stop - start)
            if index == 0 and data.level_start[data.n_columns]:
                order_levels(levels, sampler.state, scan, data, node, tree.level_rank)
            statistic, lane, below, above = np.float32(-1), 0, 0, 0
            if node.n_times and node.size >= 2 * rules.min_leaf and depth < rules.max_depth:
                statistic, lane, below, above = _find_split(work, sampler.state, scan, data, rules, node)
            if statistic < 0:
                n_entries = _fill_leaf(work, scan, data, rules.pooled, node, tree, index, n_entries)
                continue
            column, missing_as = np.int64(scan.columns[lane]), np.int64(scan.missing_as[lane])
            work.head_start[column] = rules.head_start
            n_left, any_missing = _partition(work, data, node, column, below, missing_as)
            # With none to learn from, missing values go the way of a random member.
            missing_right = random_below(sampler.state, node.n_members) >= n_left
            if any_missing:
                missing_right = missing_as > below
            tree.column[index], tree.child[index] = 2 * column + missing_right, n_nodes
            tree.cut[index], tree.marker[index] = _cut(data, column, below, above), statistic
            height = _push(work.stack, height, n_nodes + 1, start + n_left, stop, depth + 1)
            height = _push(work.stack, height, n_nodes, start, start + n_left, depth + 1)
            n_nodes += 2
        trees.node_start[number + 1] = trees.node_start[number] + n_nodes
        trees.entry_start[number + 1] = trees.entry_start[number] + n_entries
    return deepest
