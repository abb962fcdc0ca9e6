"""The default forest's accuracy in hard cases, and both forests' speed, for comparing releases.

It uses public names alone, so the same file runs under another release:

    python benchmarks/forest_release.py accuracy cohorts.pickle    # makes the cohorts the first time
    PYTHONPATH=OTHER/src python benchmarks/forest_release.py accuracy cohorts.pickle
"""

import argparse
import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from harness import best_seconds, report
from subforest import SubdistributionForest

# rows, covariates, trees
SHAPES = [(200, 10, 500), (3000, 20, 500), (300, 5000, 100), (20_000, 20, 500), (100_000, 20, 100)]


def accuracy(path, replicates):
    if not path.exists():
        from cohorts import paper_replicates

        found = paper_replicates(replicates).items()
        path.write_bytes(
            pickle.dumps({s: [(r.X, r.y, r.X_test, r.truth) for r in group] for s, group in found})
        )
    rows, times = [], np.arange(1, 21)
    for (setup, q, b), group in pickle.loads(path.read_bytes()).items():
        errors = []
        for seed, (X, y, new, truth) in enumerate(group):
            forest = SubdistributionForest(random_state=seed).fit(X, y)
            errors.append(forest.predict_cif(new, np.minimum(times, forest.last_time_)) - truth)
        bias = np.array([own.mean(axis=0)[:15] for own in errors])
        worst = np.abs(bias.mean(axis=0)).argmax()
        rows.append(
            {"setup": setup, "q": q, "b": b, "1000 x MSE": 1000 * np.mean(np.square(np.vstack(errors)))}
            | {"worst bias": bias[:, worst].mean(), "its SE": bias[:, worst].std(ddof=1) / len(bias) ** 0.5}
        )
    report("Synthetic: errors against the true risk; the bias is that of the mean risk, to time 15", rows)


def acute(*_):
    rows, times = [], np.linspace(0, 0.5, 200)
    for n, size, rate in itertools.product((5000, 50_000), (100, 400), (12, 50)):
        rng, group = np.random.default_rng(0), np.arange(n) < size
        X = pd.DataFrame({"acute": group, "x": rng.standard_normal(n), "z": rng.standard_normal(n)})
        means = np.column_stack(
            [np.full(n, 15), np.where(group, 1 / rate, 8 * np.exp(-X.x / 2)), np.full(n, 15)]
        )
        latent = rng.exponential(means)
        y = pd.DataFrame({"time": latent.min(axis=1), "status": latent.argmin(axis=1)})
        risks = SubdistributionForest(100, random_state=0).fit(X, y).predict_cif(X[group], times).mean(axis=0)
        seen = (latent[group, 1, None] <= np.minimum(times, latent[group, 2, None])).mean(axis=0)
        rows.append({"rows": n, "acute": size, "per year": rate, "worst error": np.abs(risks - seen).max()})
    report("Synthetic: the mean risk of an acute subgroup, against its own incidence in half a year", rows)


def speed(*_):
    rows = []
    for n, p, trees, make in [(666, 50, 500, SubdistributionForest.paper)] + [
        (*shape, SubdistributionForest) for shape in SHAPES
    ]:
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
        latent = rng.exponential(np.column_stack([np.full(n, 8), 6 * np.exp(-X.x0), 8 * np.exp(-X.x1)]))
        time, paper = latent.min(axis=1).clip(max=10), make != SubdistributionForest
        y = pd.DataFrame(
            {"time": np.ceil(2 * time) / 2 if paper else time, "status": latent.argmin(axis=1) * (time < 10)}
        )
        forest = make(n_estimators=trees, random_state=0)
        make(n_estimators=2).fit(X[:200], y[:200]).predict_cif(X[:1], 2)
        rows.append(
            {"forest": "paper" if paper else "default", "rows": n, "covariates": p, "trees": trees}
            | {"fit": best_seconds(lambda: forest.fit(X, y), 15, 2)}  # noqa: B023
            | {"predict all": best_seconds(lambda: forest.predict_cif(X, [2, 5, 8]), 15, 1)}  # noqa: B023
            | {"one": best_seconds(lambda: forest.predict_cif(X[:1], [2, 5, 8]), 15)}  # noqa: B023
        )
    report("Synthetic: seconds on one core", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "acute", "speed"])
    parser.add_argument("cohorts", nargs="?", type=Path, default=Path("cohorts.pickle"))
    parser.add_argument("--replicates", type=int, default=20)
    options = parser.parse_args()
    globals()[options.part](options.cohorts, options.replicates)
