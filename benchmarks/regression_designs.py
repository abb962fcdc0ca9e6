"""The regressions with delayed entry, weights, clusters and strata, on synthetic cohorts.

speed: CPU time of a fit with its errors, on one core, beside survival's `coxph` and mets. Cause-specific Cox
    and Fine-Gray fit both causes. Each time is the best of up to 30 runs, within a second. `gap` is the
    largest difference between our coefficients and the peer's, whose Fine-Gray weights are its own.
memory: a million patients with all four fields: fitting, intervals and saving.
coverage: how often 95% intervals hold the true coefficients, and the true risks of new patients, from the
    start and from a later time.
"""

import argparse
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness import best_seconds, report, run_r
from subforest import CauseSpecificCox, Cox, FineGray, NoteWarning

FIELDS = ("entry", "weight", "cluster", "strata")
DESIGNS = {"plain": (), **{field: (field,) for field in FIELDS}, "all": FIELDS}
COEFS, START, STOP = np.array([0.5, -0.4]), 1.0, 3.0


def true_risks(d, times, fine_gray):
    """Both causes' risks by each patient's time. One of the two kinds of hazard is proportional."""
    ratio = np.exp(d[["x0", "x1"]].to_numpy() @ COEFS) * (1 + 0.5 * (d.centre.to_numpy() % 3))
    if fine_gray:  # until time 5, by which the two add up to under 1
        return 1 - np.exp(-np.minimum(times, 5) * np.array([0.03 * ratio, 0.03 * np.exp(0.3 * d.x1)]))
    rates = np.array([0.05 * ratio, 0.08 * np.exp(0.3 * d.x1)])
    return rates / rates.sum(axis=0) * -np.expm1(-rates.sum(axis=0) * times)


def cohort(fields, n, seed, fine_gray=False, columns=2, centres=3):
    """About n rows. A cluster's four patients mostly share the draws that decide their outcomes."""
    rng = np.random.default_rng(seed)
    size = int(n * (1.2 if "entry" in fields else 1) * (2 if "weight" in fields else 1))
    d = pd.DataFrame(rng.uniform(-1.5, 1.5, (size, columns))).add_prefix("x")
    d["cluster"], draws = np.arange(size) // 4, rng.random((2, size))
    d["centre"] = d.cluster % centres if "strata" in fields else 0
    if "cluster" in fields:
        draws = np.where(rng.random(size) < 0.7, draws[:, d.cluster * 4], draws)
        d["x0"] = d.x0.to_numpy()[d.cluster * 4]
    final = true_risks(d, 5.0, fine_gray)
    status = np.select([draws[0] < final[0], 1 - draws[0] < final[1]], [1, 2], 0)
    low, high = np.zeros(size), np.full(size, 5.0)
    for _ in range(30):  # the time at which the cause's risk reaches a random share of its last value
        middle = (low + high) / 2
        early = np.choose(status == 2, true_risks(d, middle, fine_gray) / final) < draws[1]
        low, high = np.where(early, middle, low), np.where(early, high, middle)
    end = rng.uniform(1, 8, size).clip(max=5)
    status *= high < end
    d = d.assign(time=np.where(status > 0, high, end).round(7), status=status)
    d["entry"] = (rng.uniform(-1, 2.5, size).clip(0) * ("entry" in fields)).round(7)
    d["weight"] = np.where((d.status == 1) | ("weight" not in fields), 1.0, 2.5)  # all cases, and a sample
    return d[(d.entry < d.time) & (rng.random(size) * d.weight < 1)].reset_index(drop=True)


def fitter(kind, d, fields):
    terms = [*d.filter(regex="^x"), *["strata(centre)"] * ("strata" in fields)]
    y = d[["time", "status", *(field for field in fields if field != "strata")]]
    return lambda: kind(formula=" + ".join(terms), verbose=False).fit(d, y)


def speed(arguments):
    rows = []
    for n in arguments.rows:
        for name in arguments.designs:
            d = cohort(fields := DESIGNS[name], n, 0, columns=10, centres=20)
            with tempfile.TemporaryDirectory() as folder:
                d.to_csv(file := Path(folder, "cohort.csv"), index=False)
                theirs = run_r("regression_designs.R", file, *fields)
            for kind in Cox, CauseSpecificCox, FineGray:
                coef = (fit := fitter(kind, d, fields))().coef_
                ours = best_seconds(fit, 30, 1, time.process_time)
                row = {"rows": len(d), "design": name, "model": kind.kind, "ours, ms": 1000 * ours}
                for peer, found in theirs[kind.kind].items():
                    row[f"times {peer}"] = found["seconds"] / ours
                    row["gap"] = max(row.get("gap", 0), np.abs(coef - found["coef"]).max())
                rows.append(row)
    report("How many times faster a fit is", rows)


def memory(_):
    d, rows = cohort(FIELDS, 1_080_000, 0, columns=10, centres=20), []
    for kind in Cox, CauseSpecificCox, FineGray:
        clock = [time.process_time()]
        model = fitter(kind, d, FIELDS)()
        clock.append(time.process_time())
        model.predict_interval(d[:1000], STOP, given=d.entry[:1000])
        clock.append(time.process_time())
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.npz"), {"horizons": [STOP]})
        seconds = dict(
            zip(["fit, s", "intervals, s", "saving, s"], np.diff([*clock, time.process_time()]), strict=True)
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append({"rows": len(d), "model": kind.kind, **seconds, "peak so far, GB": peak})
    report("A million patients with all four fields", rows)


def covered(kind, fields, seed):
    """The shares of the coefficients, and of the risks from 0 and from START, that their intervals hold."""
    d = cohort(fields, 1200, seed, kind is FineGray)
    model, new = fitter(kind, d, fields)(), d[:12]
    early, late = (true_risks(new, at, kind is FineGray) for at in (START, STOP))
    truths = [late[0], (late[0] - early[0]) / (1 - early.sum(axis=0))]
    if kind is Cox:  # its risks are those without the competing cause
        rate = -np.log1p(-late.sum(axis=0)) * late[0] / late.sum(axis=0) / STOP
        truths = [-np.expm1(-rate * STOP), -np.expm1(-rate * (STOP - START))]
    limits = [
        model.predict_interval(new, STOP)[:, 0].T,
        model.predict_interval(new, STOP, given=START)[:, 0].T,
    ]
    limits.insert(0, np.log(model.summary()[["lower", "upper"]].to_numpy().T))
    return [np.mean((low < t) & (t < high)) for (low, high), t in zip(limits, [COEFS, *truths], strict=True)]


def coverage(arguments):
    rows, labels = [], ["coefficients", "risk", "risk from later"]
    for name in arguments.designs:
        for kind in Cox, CauseSpecificCox, FineGray:
            shares = 100 * np.array(
                [covered(kind, DESIGNS[name], seed) for seed in range(arguments.replicates)]
            )
            error = shares.std(axis=0).max() / np.sqrt(len(shares))
            rows.append(
                {
                    "design": name,
                    "model": kind.kind,
                    **dict(zip(labels, shares.mean(axis=0), strict=True)),
                    "se": error,
                }
            )
    report("Coverage of 95% intervals, in %", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, coverage)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS)[1:], choices=DESIGNS)
    parser.add_argument("--rows", nargs="+", type=int, default=[3000, 100_000])
    parser.add_argument("--replicates", type=int, default=300)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=NoteWarning):
        for part in (given := parser.parse_args()).parts:
            parts[part](given)
