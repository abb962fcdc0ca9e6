"""Prediction by the default forest and the paper's, beside their peers, on many shapes and one core.

Both sides have as many trees, samples and leaves alike, and predict at two times for up to 50,000 subjects.
We take a table and check it; comprisk and scikit-survival get an array that was coded beforehand.
To spare their fits they grow from 2 to 100 trees and repeat them, which favours them, since fewer trees stay
in the cache.

scikit-survival, ranger and randomForestSRC return a curve at every event time, so they are timed only where
they come closest: with at most 500 distinct times. The last two need `--r`. Times are those of the processor.
"""

import argparse
import math
import time
import warnings
from functools import partial

import numpy as np
from comprisk import CompetingRiskForest
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv
from threadpoolctl import threadpool_limits

from cohorts import synthetic
from forest_peers import as_numbers, in_r
from forest_shapes import SHAPES as TUNED
from forest_shapes import categories
from harness import best_seconds, report
from model_shapes import eight_causes
from subforest import SubdistributionForest

seconds = partial(best_seconds, repeats=5, budget=0.3, clock=time.process_time)
TIMES = [2, 5]


def yearly(y):
    return y.assign(time=np.ceil(y.time))


# As in forest_shapes.py, and then a change to the outcome.
SHAPES = {name: (*shape, None) for name, shape in TUNED.items()} | {
    "666 x 50, tied": (666, 50, 500, 0.1, None, yearly),
    "10,000 x 6, tied": (10_000, 6, 100, 0.1, None, yearly),
    "8 causes": (3000, 15, 200, 0.1, None, eight_causes),
    "4 levels": (2000, 40, 200, 0.1, lambda x: categories(x, 4), None),
    "1,500 x 300": (1500, 300, 300, 0.1, None, None),
}


def grown(x):
    return min(max(100_000 // len(x), 2), 100) if x.size <= 100_000 else 2


def with_comprisk(x, y, new, trees, tried, leaf, bootstrap):
    sample = "swr" if bootstrap else "swor"
    forest = CompetingRiskForest(
        grown(x), 100, min_samples_leaf=leaf, max_features=tried, samptype=sample, n_jobs=1
    )
    forest.fit(as_numbers(x), y.time.to_numpy(), y.status.to_numpy())
    forest.trees_, new = (forest.trees_ * trees)[:trees], as_numbers(new)
    forest.predict_cif(new[:5], TIMES)
    return seconds(lambda: forest.predict_cif(new, TIMES))


def with_scikit_survival(x, y, new, trees, tried, leaf, bootstrap):
    """It knows one event."""
    share = None if bootstrap else 0.632
    forest = RandomSurvivalForest(grown(x), max_features=tried, min_samples_leaf=leaf, max_samples=share)
    forest.fit(as_numbers(x), Surv.from_arrays(y.status == 1, y.time))
    forest.estimators_, new = (forest.estimators_ * trees)[:trees], as_numbers(new)
    return seconds(lambda: forest.predict_cumulative_hazard_function(new, return_array=True))


def with_r(x, y, new, trees, tried, leaf, bootstrap):
    """ranger knows one event. Its random cuts shorten only the fit."""
    src = {"ntree": trees, "nodesize": leaf, "samptype": "swr" if bootstrap else "swor", "perf.type": "none"}
    ranger = {"num.trees": trees, "min.bucket": leaf, "replace": bootstrap, "splitrule": "extratrees"}
    jobs = ("randomForestSRC", src, y), ("ranger", ranger, y.assign(status=1 * (y.status == 1)))
    return {
        peer: in_r(peer, own | {"mtry": tried}, [(x, outcome, new, ())])[0][0]["predict"]
        for peer, own, outcome in jobs
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=" | ".join(SHAPES).replace("%", "%%"))
    parser.add_argument("--r", action="store_true", help="time ranger and randomForestSRC too")
    options, rows = parser.parse_args(), []
    for name in options.shapes:
        n, p, trees, rate, change_x, change_y = SHAPES[name]
        cohort, tried = synthetic(n, p, seed=11, rate=rate), math.ceil(math.sqrt(p))
        x, y = change_x(cohort.X) if change_x else cohort.X, change_y(cohort.y) if change_y else cohort.y
        x = x.astype({column: "category" for column in x if x[column].dtype.kind not in "fiub"})
        x = x.copy()  # in one piece, as the peers' array is; astype leaves a piece for each column
        forests = {"default": SubdistributionForest(trees, max_features=tried, min_samples_leaf=15)}
        if n <= 10_000:
            forests["paper"] = SubdistributionForest.paper(n_estimators=trees)
        for kind, forest in forests.items():
            forest.set_params(random_state=0).fit(x, y).predict_cif(new := x[:50_000], TIMES)
            own, one = (seconds(partial(forest.predict_cif, rows, TIMES)) for rows in (new, new[:1]))
            task = x, y, new, trees, tried, forest.min_samples_leaf, forest.bootstrap
            peers = {"comprisk": with_comprisk(*task)}
            if y.time.nunique() <= 500:
                peers["scikit-survival"] = with_scikit_survival(*task)
                peers |= with_r(*task) if options.r else {}
            row = {"shape": name, "forest": kind, "one patient": one, "subforest": own}
            rows.append(row | {"lead": min(peers.values()) / own} | peers)
    report("Seconds to predict, and the lead over the fastest peer", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):  # idle threads of a fit's linear algebra would count toward the next timing
        main()
