"""The models' time beside their peers' on one core, and the ensemble's time and memory by rows.

Cohorts are synthetic, with 20 covariates. Every model fits, and then predicts both causes at three times for
as many new subjects, up to 10,000. Where randomForestSRC would take minutes it grows fewer trees, and its
time is carried on in a straight line to its default 500.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from designs import DESIGNS, TIMES
from harness import best_seconds, report
from model_peers import in_r
from subforest import CauseSpecificCox, RiskEnsemble

# randomForestSRC's trees, by rows. Its cost grows with the square of the rows.
SRC_TREES = {500: 500, 3000: 25}


def cohort(rows):
    design, rng = replace(DESIGNS["smooth"], n=min(rows, 20_000), p=20), np.random.default_rng(0)
    parts = [design.draw(seed)[:2] for seed in range(-(-rows // design.n))]
    X, y = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    return X, y, design.covariates(rng, min(rows, 10_000), 20)


def ours(model, X, y, X_new):
    model.fit(X[:500], y[:500]).predict_risks(X[:5], TIMES)  # so that nothing is compiled on the clock
    fit = best_seconds(lambda: model.fit(X, y), budget=2)
    return fit, best_seconds(lambda: model.predict_risks(X_new, TIMES), budget=1)


def cox():
    rows = []
    for count in (3000, 20_000, 100_000):
        data = cohort(count)
        (fit, predict), (_, r_fit, r_predict) = (
            ours(CauseSpecificCox(), *data),
            in_r("cox_linear", *data, TIMES),
        )
        row = {"rows": count, "fit": fit, "predict": predict, "CSC fit": r_fit, "CSC predict": r_predict}
        row |= {"fit ratio": r_fit / fit, "predict ratio": r_predict / predict}
        rows.append(row | {"smooth fit": ours(CauseSpecificCox(smooth=True), *data)[0]})
    report("CauseSpecificCox and riskRegression's CSC, in seconds", rows)


def comprisk(X, y, X_new, trees=100):
    from comprisk import CompetingRiskForest

    forest, start = CompetingRiskForest(trees, random_state=0, n_jobs=1), time.perf_counter()
    forest.fit(X.to_numpy(), y.time.to_numpy(), y.status.to_numpy())
    fitted = time.perf_counter()
    forest.predict_cif(X_new.to_numpy(), TIMES)
    return np.array([fitted - start, time.perf_counter() - fitted])


def ensemble():
    rows = []
    comprisk(*cohort(100), 1)
    for count in (500, 3000, 20_000, 100_000):
        data, model = cohort(count), RiskEnsemble(random_state=0)
        fit, predict = ours(model, *data)
        limits = best_seconds(lambda model=model, new=data[2]: model.predict_interval(new, TIMES), budget=1)
        peers = {"comprisk": comprisk(*data)}
        if count in SRC_TREES:
            seconds = in_r("randomForestSRC", *data, TIMES, trees=SRC_TREES[count])[1:]
            peers["SRC"] = np.array(seconds) * [500 / SRC_TREES[count], 1]  # its prediction is not scaled up
        row = {"rows": count, "fit": fit, "predict": predict, "intervals": limits}
        row |= {
            f"{name} {step}": s
            for name, own in peers.items()
            for step, s in zip(("fit", "predict"), own, strict=True)
        }
        best = min(map(sum, peers.values()))
        rows.append(
            row | {"ratio": best / (fit + predict), "with intervals": best / (fit + predict + limits)}
        )
    report("RiskEnsemble and the peers' default forests, in seconds", rows)
    patient = data[2][:1]
    print(f"One patient: {1000 * best_seconds(lambda: model.predict_risks(patient, TIMES), 50):.2f} ms")


def measure(count):
    X, y, _ = cohort(count)
    model = RiskEnsemble(random_state=0)
    model.fit(X[:500], y[:500]).predict_risks(X[:5], TIMES)
    return {
        "rows": count,
        "fit": best_seconds(lambda: model.fit(X, y), 1),
        "predict all": best_seconds(lambda: model.predict_risks(X, TIMES), 1),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def scale():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, (10**4, 10**5, 10**6)))
    report("RiskEnsemble: seconds, and the whole process's peak memory", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ensemble, scale, cox)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    with threadpool_limits(1):
        for part in parser.parse_args().parts:
            parts[part]()
