"""The regressions' CPU time beside their peers', on one core. Cohorts are synthetic, and all fit two causes.

smooth: `CauseSpecificCox(smooth=True)` and mgcv's `gam(family = cox.ph)`, both with a natural cubic spline of
    six knots for every covariate. mgcv runs with its default optimiser, and with its quicker "efs".
linear: fitting and then predicting the same patients, as a simulation study does, beside riskRegression's
    `CSC` and cmprsk's `crr`.
wide: Fine-Gray up to its limit of terms, by itself.

Each time is the median over several cohorts, so nothing gains from a cache. `agreement` is the correlation of
our linear predictors with the peer's.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from designs import DESIGNS, TIMES
from harness import report, run_r
from subforest import CauseSpecificCox, FineGray, NoteWarning


def cohorts(design, rows, columns, count):
    return [replace(DESIGNS[design], n=rows, p=columns).draw(seed)[:2] for seed in range(count)]


def seconds(work, sets):
    work(*cohorts("smooth", 200, 6, 1)[0])  # so that nothing is compiled or loaded on the clock
    spent = []
    for X, y in sets:
        start = time.process_time()
        work(X, y)
        spent.append(time.process_time() - start)
    return np.median(spent)


def beside(peer, model, sets, ours):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(sets))]
        for (X, y), file in zip(sets, files, strict=True):
            X.join(y).to_csv(file, index=False)
        theirs = run_r("regression_speed.R", peer, *files)
    X, y = sets[0]
    predictor = model.fit(X, y)._design.matrix(X.to_numpy()) @ model.coef_
    return {
        **{"rows": len(X), "covariates": X.shape[1], "ours, ms": 1000 * ours, "peer": peer},
        **{"peer, ms": 1000 * theirs["seconds"][0], "times faster": theirs["seconds"][0] / ours},
        "agreement": np.corrcoef(predictor, theirs["predictor"])[0, 1],
    }


def smooth():
    rows, model = [], CauseSpecificCox(smooth=True)
    for count, columns, repeats in [(500, 5, 3), (500, 10, 1), (3000, 10, 1), (20_000, 5, 1)]:
        sets = cohorts("smooth", count, columns, 3)
        ours = seconds(model.fit, sets)
        rows += [beside(peer, model, sets[:repeats], ours) for peer in ("mgcv", "mgcv_efs")]
    report("The smooth Cox model: fitting", rows)


def linear():
    rows = []
    for peer, model in [("riskRegression", CauseSpecificCox()), ("cmprsk", FineGray())]:
        for count, repeats in [(500, 5), (1500, 1)]:
            sets = cohorts("linear", count, 10, 9)
            ours = seconds(lambda X, y, model=model: model.fit(X, y).predict_cif(X, TIMES), sets)
            rows.append(beside(peer, model, sets[:repeats], ours))
    report("Cause-specific Cox and Fine-Gray: fitting and predicting", rows)


def wide():
    model = FineGray(penalty=1, verbose=False)
    rows = [
        {"rows": 4000, "terms": terms, "seconds": seconds(model.fit, cohorts("linear", 4000, terms, 1))}
        for terms in (500, 2000)
    ]
    report("Fine-Gray with many terms", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (smooth, linear, wide)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=NoteWarning):
        for part in parser.parse_args().parts:
            parts[part]()
