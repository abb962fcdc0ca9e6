"""The forest's time and memory by rows and threads: synthetic cohorts, 20 covariates, 100 trees."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from cohorts import synthetic
from harness import best_seconds, report
from subforest import SubdistributionForest

SETTINGS = {"defaults": {}, "leaves of 15": {"min_samples_leaf": 15, "max_features": "sqrt"}}


def measure(settings, rows, threads):
    cohort = synthetic(rows, 20, seed=5)
    SubdistributionForest(1).fit(cohort.X[:500], cohort.y[:500]).predict_cif(cohort.X[:5], 5)
    forest = SubdistributionForest(100, random_state=0, n_jobs=threads, **SETTINGS[settings])
    return {
        "settings": settings,
        "rows": rows,
        "threads": threads,
        "fit": best_seconds(lambda: forest.fit(cohort.X, cohort.y)),
        "predict all": best_seconds(lambda: forest.predict_cif(cohort.X, [2, 5]), budget=2),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


if __name__ == "__main__":
    cases = [
        (s, *size)
        for s in sys.argv[1:] or SETTINGS
        for size in ((10**4, 1), (10**5, 1), (10**6, 1), (10**6, 2))
    ]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        report(
            "Seconds, and the whole process's peak memory", list(pool.map(measure, *zip(*cases, strict=True)))
        )
