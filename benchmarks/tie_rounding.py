"""How far the paper's forest moves when rounding, and not the order of the draw, settles tied splits.

Under heavy censoring many candidates have exactly the same log-rank statistic. A program that compares
float64 values, as ranger does, lets the last bit decide between a split and its mirror image. This grows
plain trees both ways on the same synthetic cohorts (setup 2, q 0.4, b 1.25, `naive`), beside subforest's.
"""

import numba
import numpy as np

from harness import report
from subforest.papers.behning.forests import predict
from subforest.papers.behning.generator import Scenario, interval_limits, simulate, split

COHORTS, TREES, K = 40, 200, 20


@numba.njit
def best_split(x, time, event, at_risk, events, margin):
    best, chosen, cut = -1.0, -1, 0.0
    times = np.flatnonzero((events > 0) & (at_risk > 1))
    for column in np.random.permutation(x.shape[1])[: 8 * (len(times) > 0)]:
        order, right, right_events = np.argsort(x[:, column]), at_risk.copy(), events.copy()
        for position in range(len(order) - 3):
            i, following = order[position], order[position + 1]
            right[: time[i] + 1] -= 1
            right_events[time[i]] -= event[i]
            if position < 2 or x[i, column] == x[following, column]:
                continue
            numerator = variance = 0.0
            for t in times:
                share = right[t] / at_risk[t]
                numerator += right_events[t] - right[t] * (events[t] / at_risk[t])
                variance += share * (1 - share) * ((at_risk[t] - events[t]) / (at_risk[t] - 1)) * events[t]
            if variance > 0 and abs(numerator / np.sqrt(variance)) > best + margin:
                best, chosen = abs(numerator / np.sqrt(variance)), column
                cut = (x[i, column] + x[following, column]) / 2
    return chosen, cut


@numba.njit
def add_tree(x, time, event, new, margin, seed, hazard):
    np.random.seed(seed)
    pending = [(np.random.randint(0, len(x), len(x)), np.arange(len(new)))]
    while pending:
        rows, new_rows = pending.pop()
        at_risk, events = np.zeros(K), np.zeros(K)
        for i in rows:
            at_risk[: time[i] + 1] += 1
            events[time[i]] += event[i]
        column, cut = best_split(x[rows], time[rows], event[rows], at_risk, events, margin)
        if column < 0:
            hazard[new_rows] += np.cumsum(events / np.maximum(at_risk, 1))
        else:
            left, new_left = x[:, column][rows] <= cut, new[:, column][new_rows] <= cut
            pending += [(rows[left], new_rows[new_left]), (rows[~left], new_rows[~new_left])]


def mean_risks(data, number):
    new, risks = data.X[~data.train], []
    training = data.X[data.train], data.time[data.train] - 1, data.status[data.train] == 1
    for margin in (1e-9, 0.0):
        hazard = np.zeros((len(new), K))
        for tree in range(TREES):
            add_tree(*training, new, margin, number * TREES + tree, hazard)
        risks.append(-np.expm1(-hazard / TREES).mean(axis=0))
    seeded = (split(data, np.arange(1, K + 1), None, 5 * number + seed) for seed in range(5))
    ours = [predict(each, "naive", n_estimators=TREES)["risk"] for each in seeded]
    return [*risks, np.mean(ours, axis=(0, 1))]


if __name__ == "__main__":
    scenario = Scenario(setup="2", q=0.4, b=1.25)
    limits = interval_limits(scenario.predictors, scenario.q)
    risks = np.array([mean_risks(simulate(scenario, limits, number), number) for number in range(COHORTS)])
    rows = [
        {"forest": name, "time": t, "difference": gaps.mean(), "SE": gaps.std(ddof=1) / np.sqrt(COHORTS)}
        for name, which in {"ties settled by rounding": 1, "subforest": 2}.items()
        for t in (10, 15, 20)
        for gaps in [risks[:, which, t - 1] - risks[:, 0, t - 1]]
    ]
    report("Mean risk, less that of plain trees with exact ties", rows)
