"""The default model beside comprisk's default forest, on synthetic cohorts of many shapes, on one core.

- fit: all causes.
- predict: all causes at three times, for as many subjects.
- importance: ours refits five folds, and shuffles each covariate twice in the fold left out. comprisk's
  shuffles once for each tree, out of bag, and so needs no further fit.
- explain: Shapley values of 100 patients at one time. Ours are against a typical patient, from up to about
  1,000 mixtures of the two. comprisk's are TreeSHAP.

comprisk grows 2 and 6 trees, and its time is carried on in a straight line to its default of 100. It gets its
categories coded beforehand. `--src` adds randomForestSRC's fit and prediction, from 25 of its 500 trees.
Times are those of the processor, so other work on the machine matters little.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from comprisk import CompetingRiskForest
from threadpoolctl import threadpool_limits

from cohorts import paper_replicates, synthetic
from forest_peers import as_numbers
from forest_shapes import categories
from harness import best_seconds, report
from model_peers import in_r
from subforest import RiskEnsemble

seconds = partial(best_seconds, budget=0.5, clock=time.process_time)


def plain(n, p, x=lambda x: x, y=lambda y: y):
    cohort = synthetic(n, p, seed=3)
    return x(cohort.X), y(cohort.y)


def paper(setup):
    replicate = paper_replicates(1)[setup, 0.4, 1][0]
    return replicate.X, replicate.y


def eight_causes(y):
    return y.assign(status=y.status + (y.status == 2) * np.random.default_rng(0).integers(7, size=len(y)))


SHAPES = {
    "200 x 8": partial(plain, 200, 8),
    "500 x 20": partial(plain, 500, 20),
    "5,000 x 20": partial(plain, 5000, 20),
    "paper 1": partial(paper, 1),  # 666 x 50, with 20 distinct times
    "paper 2": partial(paper, 2),
    "300 x 2,000": partial(plain, 300, 2000),
    "20 levels": partial(plain, 2000, 12, x=partial(categories, levels=20)),
    "8 causes": partial(plain, 2000, 20, y=eight_causes),
    "5 times": partial(plain, 2000, 20, y=lambda y: y.assign(time=2 * np.ceil(y.time / 2))),
}


def ours(x, y, times):
    model = RiskEnsemble(random_state=0)
    return {
        "fit": seconds(lambda: model.fit(x, y)),
        "predict": seconds(lambda: model.predict_causes(x, times)),
        "importance": seconds(model.permutation_importance),
        "explain": seconds(lambda: model.explain(x[:100], times[1])),
    }


def with_comprisk(x, y, times, trees):
    forest, x = CompetingRiskForest(trees, random_state=0, n_jobs=1), as_numbers(x)
    steps = {
        "fit": seconds(lambda: forest.fit(x, y.time.to_numpy(), y.status.to_numpy()), 2),
        "predict": seconds(lambda: forest.predict_cif(x, times)),
        "explain": seconds(lambda: forest.shap_values(x[:100], times=times[1:2], n_jobs=1), 2),
    }
    importance = partial(forest.compute_importance, causes=[1], n_jobs=1)
    return steps | {"importance": seconds(importance, 2) if x.shape[1] <= 100 else np.nan}  # or many minutes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=" | ".join(SHAPES))
    parser.add_argument("--src", action="store_true", help="time randomForestSRC too")
    options, rows = parser.parse_args(), []
    ours(*plain(100, 4), [1, 2]), with_comprisk(*plain(100, 4), [1, 2], 1)  # nothing compiles on the clock
    for name in options.shapes:
        x, y = SHAPES[name]()
        times = np.quantile(y.time[y.status == 1], [0.25, 0.5, 0.75])
        own, (few, more) = ours(x, y, times), (with_comprisk(x, y, times, trees) for trees in (2, 6))
        peer = {step: more[step] + max(more[step] - few[step], 0) / 4 * 94 for step in own}
        if options.src:
            _, fit, predict = in_r("randomForestSRC", x, y, x, times, trees=25)
            peer |= {"fit": min(peer["fit"], 20 * fit), "predict": min(peer["predict"], 20 * predict)}
        rows.append({"shape": name} | own | {f"{step} lead": peer[step] / own[step] for step in own})
    report("RiskEnsemble's seconds, and its lead over the fastest peer", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
