"""One replicate of the paper on one core: growing 500 trees on 666 x 50, importance, and predicting 334.

Every forest gets the same settings. The peers see `naive` outcomes with the true censoring times, since they
cannot impute. Run with NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES= for a processor without AVX-512.
`--every 4 --peers randomForestSRC` takes about a minute.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from comprisk import CompetingRiskForest
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

from cohorts import paper_replicates
from forest_peers import in_r
from harness import best_seconds, report
from subforest import SubdistributionForest

R_SETTINGS = {
    "randomForestSRC": {
        "ntree": 500, "mtry": 8, "nodesize": 3, "nsplit": 0, "splitrule": "logrank", "samptype": "swr",
        "importance": "permute", "block.size": 1,
    },
    "ranger": {"num.trees": 500, "mtry": 8, "min.node.size": 3, "importance": "permutation"},
}  # fmt: skip


def ours(imputation, replicate):
    forest = SubdistributionForest.paper(imputation, random_state=0).fit(replicate.X, replicate.y)
    forest.permutation_importance()
    forest.predict_cif(replicate.X_test, np.unique(replicate.y.time))


def scikit_survival(replicate):
    y = Surv.from_arrays(replicate.reference.status, replicate.reference.time)
    forest = RandomSurvivalForest(500, max_features=8, min_samples_leaf=3, random_state=0).fit(replicate.X, y)
    forest.predict_cumulative_hazard_function(replicate.X_test, return_array=True)


def comprisk(replicate, trees=500):
    forest = CompetingRiskForest(
        trees, 100, max_features=8, samptype="swr", nsplit=0, split_ntime=None, n_jobs=1
    )
    forest.fit(replicate.X.to_numpy(), replicate.y.time.to_numpy(), replicate.y.status.to_numpy())
    forest.predict_cif(replicate.X_test.to_numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every n-th of the 18 scenarios")
    parser.add_argument("--peers", nargs="*", default=[*R_SETTINGS, "scikit-survival", "comprisk"])
    options = parser.parse_args()
    replicates = [group[0] for group in paper_replicates(1).values()][:: options.every]

    def mean_seconds(work, repeats):
        return np.mean([best_seconds(partial(work, replicate), repeats) for replicate in replicates])

    ours("once", replicates[0])
    seconds = {f"subforest {name}": mean_seconds(partial(ours, name), 3) for name in ("once", "root", "node")}
    for peer in options.peers:
        if peer in R_SETTINGS:
            steps, _ = in_r(peer, R_SETTINGS[peer], [(r.X, r.reference, r.X_test, ()) for r in replicates])
            seconds[peer] = pd.DataFrame(steps).sum(axis=1).mean()
        else:
            comprisk(replicates[0], trees=1)
            seconds[f"{peer}, no importance"] = mean_seconds(
                comprisk if peer == "comprisk" else scikit_survival, 1
            )
    rows = [
        {"forest": name, "seconds": s, "ratio": s / seconds["subforest once"]} for name, s in seconds.items()
    ]
    report(f"Mean of {len(replicates)} synthetic scenarios", rows)


if __name__ == "__main__":
    main()
