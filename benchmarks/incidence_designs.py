"""Coverage of `incidence`'s limits, and the size of its test, in synthetic cohorts of each design.

python benchmarks/incidence_designs.py [REPLICATES [DESIGN ...]]

Three groups have the same incidence of the event, but differ in censoring, in entry and in when the competing
event comes. "naive" is what is found when the design is ignored. Under "drop-out", the frail have the event
earlier, and in two of the groups they leave earlier too.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from subforest import incidence

SIZE, HORIZON, SHARE = 600, 2.0, 0.4  # that share of the patients has the event in the end
TRUTH = SHARE * -np.expm1(-HORIZON / 2)
DESIGNS = ["entry", "weight", "cluster", "entry weight cluster", "drop-out", "drop-out weight cluster"]


def cohort(design, rng):
    size = SIZE * (2 if "weight" in design else 1)
    cluster = np.arange(size) // (5 if "cluster" in design else 1)
    group = cluster % 3
    # Half of a cluster's members share its fate, which leaves each one's own chances as they are.
    draws = rng.random((2, size))
    draws = np.where(rng.random(size) < 0.5, rng.random((2, size))[:, cluster], draws)
    status = np.where(draws[0] < SHARE, 1, 2)
    time = -np.log(draws[1]) * np.where(status == 1, 2, 2 + group)
    entry = rng.uniform(0, 1 + group / 2, size) * (rng.random(size) < 0.6) * ("entry" in design)
    end = entry + rng.uniform(0, 6 + 2 * group, size)
    frailty = np.zeros(size)
    if "drop-out" in design:
        frailty = (status == 1) * (0.5 + draws[1]) + rng.normal(size=size)
        end = np.minimum(end, rng.exponential(5 * np.exp(-0.4 * group * frailty)))
    y = pd.DataFrame({"time": np.minimum(time, end), "status": status * (time <= end), "entry": entry})
    chance = np.where((y.status == 1) | ("weight" not in design), 1, 0.3 + 0.1 * group)
    kept = (time > entry) & (rng.random(size) < chance)
    y = y.assign(weight=1 / chance, cluster=cluster)
    covariates = pd.DataFrame({"frailty": frailty})[kept] if "drop-out" in design else None
    return y[kept].filter(["time", "status", *design.split()]), group[kept], covariates


def judged(y, group, covariates=None):
    result = incidence(y, group, n_jobs=1, covariates=covariates)
    rows = result.at(HORIZON).query("cause == 1")
    covered = (rows.lower <= TRUTH) & (rows.upper >= TRUTH)
    return rows.estimate.mean() - TRUTH, covered.mean(), result.tests.p[0] < 0.05


def main(replicates=1000, *designs):
    print("| Design | Bias, points | Coverage, % | Size, % | Naive coverage, % | Naive size, % |")
    for design in designs or DESIGNS:
        cohorts = (cohort(design, np.random.default_rng(seed)) for seed in range(int(replicates)))
        found = [[*judged(y, group, X), *judged(y[["time", "status"]], group)[1:]] for y, group, X in cohorts]
        print("|", " | ".join([design, *(f"{100 * value:.1f}" for value in np.mean(found, axis=0))]), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
