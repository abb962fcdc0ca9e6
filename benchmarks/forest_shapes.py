"""Each feature of the default forest beside its peers, on synthetic cohorts of many shapes, on one core.

Like settings: 63.2% subsamples, sqrt(p) covariates per node and leaves of 15. The peers keep their default of
ten random cuts per covariate, against our 5 to 13, and skip their error estimates. A peer that
cannot finish in the time limit is left out of that row.
"""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path

import comprisk
import numpy as np

from cohorts import synthetic
from forest_peers import as_numbers, in_r
from harness import best_seconds, report
from subforest import SubdistributionForest


def categories(x, levels):
    rng = np.random.default_rng(0)
    codes = {name: (x[name].rank(pct=True) * (levels - 1e-9)).astype(int) for name in x.columns[1:]}
    return x.assign(
        **{name: np.char.add("c", rng.permutation(levels).astype(str))[c] for name, c in codes.items()}
    )


def with_gaps(x):
    return x.mask(np.random.default_rng(0).random(x.shape) < 0.4)


# name: rows, columns, trees, event rate, a change to the covariates. Times are all distinct until the end.
SHAPES = {
    "200 rows": (200, 10, 500, 0.1, None),
    "5,000 rows": (5000, 20, 100, 0.1, None),
    "300 x 5,000": (300, 5000, 100, 0.1, None),
    "binary": (5000, 30, 100, 0.1, lambda x: (x > 0.5).astype(int)),
    "100 levels": (5000, 8, 100, 0.1, lambda x: categories(x, 100)),
    "40% missing": (5000, 20, 100, 0.1, with_gaps),
    "rare events": (20_000, 20, 50, 0.001, None),
    "100,000 x 50": (100_000, 50, 20, 0.1, None),
    "1,000,000 x 20": (1_000_000, 20, 5, 0.1, None),
}
GRID = np.linspace(-2, 2, 20)


def ours(x, y, new, trees, tried, path):
    forest = SubdistributionForest(trees, max_features=tried, min_samples_leaf=15, random_state=0)
    return {
        "fit": best_seconds(lambda: forest.fit(x, y)),
        "predict": best_seconds(lambda: forest.predict_cif(new, [2, 5])),
        "importance": best_seconds(lambda: forest.permutation_importance(resamples=0)),
        "partial": best_seconds(lambda: forest.partial_dependence("x0", 5, values=GRID, subjects=10_000)),
        "save": best_seconds(lambda: forest.save(path)),
        "load": best_seconds(lambda: SubdistributionForest.load(path)),
    }


def with_comprisk(x, y, new, trees, tried, path):
    forest = comprisk.CompetingRiskForest(trees, 100, min_samples_leaf=15, max_features=tried, n_jobs=1)
    x, new = as_numbers(x), as_numbers(new)
    seconds = {
        "fit": best_seconds(lambda: forest.fit(x, y.time.to_numpy(), y.status.to_numpy()), 2),
        "predict": best_seconds(lambda: forest.predict_cif(new, [2, 5]), 2),
        "save": best_seconds(lambda: forest.save(path, compress=False), 2),
        "load": best_seconds(lambda: comprisk.load(path), 2),
    }
    if x.size <= 150_000:  # beyond this it takes many minutes
        seconds["importance"] = best_seconds(lambda: forest.compute_importance(causes=[1], n_jobs=1), 1)
    return seconds


def with_src(x, y, new, trees, tried, limit):
    arguments = {"ntree": trees, "mtry": tried, "nodesize": 15, "perf.type": "none"}
    steps = ["save", *["importance", "partial"] * (len(x) <= 5000)]
    try:
        return in_r("randomForestSRC", arguments, [(x, y, new, ())], steps, limit)[0][0]
    except subprocess.TimeoutExpired:
        return {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=" | ".join(SHAPES).replace("%", "%%"))
    parser.add_argument("--limit", type=float, default=150, help="seconds for randomForestSRC on a shape")
    options = parser.parse_args()
    for name in options.shapes:
        n, p, trees, rate, change = SHAPES[name]
        cohort = synthetic(n, p, seed=11, rate=rate)
        x = change(cohort.X) if change else cohort.X
        task = x, cohort.y, x[:50_000], trees, math.ceil(math.sqrt(p))
        with tempfile.TemporaryDirectory() as folder:
            own = ours(*task, Path(folder) / "model.npz")
            peers = {"comprisk": with_comprisk(*task, Path(folder) / "model.crm")}
        peers["randomForestSRC"] = with_src(*task, options.limit) if options.limit else {}
        rows = []
        for step, seconds in own.items():
            theirs = {peer: steps[step] for peer, steps in peers.items() if step in steps}
            lead = min(theirs.values(), default=np.nan) / seconds
            rows.append({"step": step, "subforest": seconds, "lead": lead} | theirs)
        report(f"{name}, {trees} trees: seconds, and the lead over the fastest peer", rows)


if __name__ == "__main__":
    main()
