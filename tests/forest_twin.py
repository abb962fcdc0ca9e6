"""The forest's statistics, written as plainly as possible, and small synthetic cohorts to try them on."""

import numpy as np
import pandas as pd


def cohort(seed, n=300, p=4, discrete=False):
    """x0 raises the event of interest, x1 the competing event."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    latent = rng.exponential(np.column_stack([np.full(n, 8.0), 6 * np.exp(-x[:, 0]), 8 * np.exp(-x[:, 1])]))
    time = latent.min(axis=1).clip(max=10)
    status = np.where(time < 10, latent.argmin(axis=1), 0)
    return pd.DataFrame(x).add_prefix("x"), outcome(np.ceil(time) if discrete else time, status)


def outcome(time, status):
    return pd.DataFrame({"time": time, "status": status})


def logrank(time, event, weight, side, side_time=None):
    """N^2 / V for the subjects in `side`, whose risk sets read `side_time`; NaN unless V > 0."""
    side_time = time if side_time is None else side_time
    numerator = variance = 0.0
    for t in np.unique(time[event]):
        at_risk, events = weight[time >= t].sum(), weight[event & (time == t)].sum()
        on_side = weight[side & (side_time >= t)].sum()
        if at_risk >= 2:
            numerator += weight[side & event & (time == t)].sum() - on_side * events / at_risk
            variance += (
                events * (at_risk - events) * on_side * (at_risk - on_side) / at_risk**2 / (at_risk - 1)
            )
    return numerator**2 / variance if variance > 0 else np.nan


def best_statistic(x, time, event, weight, min_leaf, side_time=None):
    """The best statistic over every cut of every column, with missing values on either side; or None."""
    found = []
    for column in x.T:
        missing = np.isnan(column)
        for cut in [-np.inf, *np.unique(column[~missing])]:
            for right in (column > cut, (column > cut) | missing)[: 1 + missing.any()]:
                if min(weight[right].sum(), weight[~right].sum()) >= min_leaf:
                    found.append(logrank(time, event, weight, right, side_time))
    return max((value for value in found if value == value), default=None)


def goes_right(grown, tree, node, x):
    trees, level_start = grown.trees, grown.level_start
    node += trees.node_start[tree]
    column, missing_right = divmod(int(trees.column[node]), 2)
    values, missing = x[:, column], np.isnan(x[:, column])
    if level_start[column + 1] > level_start[column]:
        values = trees.level_rank[
            tree * level_start[-1] + level_start[column] + np.nan_to_num(values).astype(int)
        ]
        missing = missing | (values == 0)
    return np.where(missing, bool(missing_right), values > trees.cut[node])


def nodes(grown, tree, x):
    """Each node's index, whether it is a leaf, and the rows of x that reach it, in the order of growth."""
    trees, pending = grown.trees, [(0, np.ones(len(x), bool))]
    while pending:
        node, inside = pending.pop()
        leaf = trees.column[trees.node_start[tree] + node] < 0
        yield node, leaf, inside
        if not leaf:
            right, left_child = goes_right(grown, tree, node, x), trees.child[trees.node_start[tree] + node]
            pending += [(left_child + 1, inside & right), (left_child, inside & ~right)]


def leaf_of(grown, tree, x):
    """Each row's leaf, by its number among those of all the trees."""
    numbers = grown.trees.leaf[grown.trees.node_start[tree] :]
    return sum(numbers[node] * inside for node, leaf, inside in nodes(grown, tree, x) if leaf)


def nelson_aalen(time, event, weight, at):
    steps = {
        t: weight[event & (time == t)].sum() / weight[time >= t].sum() for t in time[event & (weight > 0)]
    }
    return np.array([sum(step for t, step in steps.items() if t <= horizon) for horizon in at])


def aalen_johansen(time, status, weight, at, cause=1):
    survival, steps = 1.0, {}
    for t in np.unique(time[weight > 0]):
        at_risk = weight[time >= t].sum()
        steps[t] = survival * weight[(time == t) & (status == cause)].sum() / at_risk
        survival *= 1 - weight[(time == t) & (status > 0)].sum() / at_risk
    return np.array([sum(step for t, step in steps.items() if t <= horizon) for horizon in at])


def harrell(time, event, marker):
    before = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    return ((1 + np.sign(marker[:, None] - marker)) / 2)[event[:, None] & before].mean()


def censoring(time, status, k, life_table):
    """G(0), ..., G(k) for the times 1..k."""
    curve = [1.0]
    for t in range(1, k + 1):
        exposed = np.sum(time >= t) - np.sum((time == t) & (status > 0))
        exposed -= life_table * np.sum((time == t + 1) & (status > 0)) / 2
        curve.append(curve[-1] * (1 - np.sum((time == t) & (status == 0)) / exposed if exposed else 1))
    return np.array(curve)


def explained(scores, side):
    """The sum of squares that a split explains."""
    return sum(
        len(part) * np.square(part.mean(axis=0) - scores.mean(axis=0)).sum()
        for part in (scores[side], scores[~side])
    )


def events_by_group(time, status, grid, group):
    """Each subject's observed and expected events (subjects, groups, 2), while 10 or more are at risk."""
    observed, exposure = np.zeros((len(time), group.max() + 1, 2)), np.zeros((len(time), group.max() + 1, 1))
    for t, g in zip(grid, group, strict=True):
        if np.sum(time >= t) >= 10:
            observed[:, g] += (time == t)[:, None] & (status[:, None] == [1, 2])
            exposure[:, g, 0] += (time >= t) * np.sum((time == t) & (status > 0)) / np.sum(time >= t)
    return observed, exposure * observed.sum(axis=0) / exposure.sum(axis=0)
