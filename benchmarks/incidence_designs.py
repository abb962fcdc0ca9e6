"""Coverage of `incidence`'s limits, and the size of its test, in synthetic cohorts of each design.

python benchmarks/incidence_designs.py [REPLICATES]

Three groups have the same incidence of the event, but differ in censoring, in entry and in when the competing
event comes. "naive" is what is found when the design is ignored.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from subforest import incidence

SIZE, HORIZON, SHARE = 600, 2.0, 0.4  # that share of the patients has the event in the end
TRUTH = SHARE * -np.expm1(-HORIZON / 2)
DESIGNS = ["entry", "weight", "cluster", "entry weight cluster"]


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
    y = pd.DataFrame({"time": np.minimum(time, end), "status": status * (time <= end), "entry": entry})
    chance = np.where((y.status == 1) | ("weight" not in design), 1, 0.3 + 0.1 * group)
    kept = (time > entry) & (rng.random(size) < chance)
    y = y.assign(weight=1 / chance, cluster=cluster)
    return y.loc[kept, ["time", "status", *design.split()]], group[kept]


def judged(y, group):
    result = incidence(y, group, n_jobs=1)
    rows = result.at(HORIZON).query("cause == 1")
    covered = (rows.lower <= TRUTH) & (rows.upper >= TRUTH)
    return rows.estimate.mean() - TRUTH, covered.mean(), result.tests.p[0] < 0.05


def main(replicates=1000):
    print("| Design | Bias, points | Coverage, % | Size, % | Naive coverage, % | Naive size, % |")
    for design in DESIGNS:
        cohorts = (cohort(design, np.random.default_rng(seed)) for seed in range(replicates))
        found = [[*judged(y, group), *judged(y[["time", "status"]], group)[1:]] for y, group in cohorts]
        print("|", " | ".join([design, *(f"{100 * value:.1f}" for value in np.mean(found, axis=0))]), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
