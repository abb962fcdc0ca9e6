"""Bias and coverage of `validate` under each design and kind of censoring, in synthetic cohorts.

Both causes' hazards are known, and so is each patient's true risk, which is what is validated. The true
value of a measure is its value in 500,000 patients of whom none is censored or left unsampled.
With --million it takes the time and memory of a million patients with all four fields.
"""

import argparse
import resource
import time
import warnings

import numpy as np
import pandas as pd

from harness import report
from subforest import validate

YEARS, AGE = 5.0, 75.0  # the horizon or window, and the horizon where time is age
MEASURES = ["oe", "auc", "c_ipcw", "ipa", "calibration_slope", "net_benefit"]
DESIGNS = {
    "independent": set(),
    "staggered, risk falling": {"trend"},
    "staggered, case mix drifting": {"drift"},
    "the sick drop out": {"sick"},
    "the healthy drop out": {"healthy"},
    "both ends drop out": {"ends"},
    "entry, to an age": {"entry"},
    "entry, over a window": {"entry", "window"},
    "case-cohort": {"case-cohort"},
    "survey": {"survey"},
    "clusters": {"clusters"},
    "all four": {"entry", "window", "survey", "clusters", "sick"},
}


def cohort(rng, n, features, complete=False):
    """X, y and the true risks. With entry, time is age, and both hazards double every nine years."""
    size = 10 if "clusters" in features else 1
    cluster, year = np.arange(n) // size, rng.uniform(0, 10, n)
    shared, frailty = rng.normal(size=(2, n))[:, cluster] * (size > 1)
    x = rng.normal(size=(3, n))
    x[0] = (x[0] + shared) / np.sqrt(1 + (size > 1)) + 0.15 * (year - 5) * ("drift" in features)
    score = 0.6 * x[0] + 0.4 * x[1] - 0.083 * (year - 5) * ("trend" in features)
    event, other = 0.05 * np.exp(score), 0.05 * np.exp(0.3 * x[0] + 0.3 * x[2])
    entry, rise = (rng.uniform(55, 74, n), np.log(2) / 9) if "entry" in features else (np.zeros(n), 1e-9)
    level = np.exp(rise * (entry - 70))
    span = AGE - entry if features & {"entry", "window"} == {"entry"} else YEARS
    risk = event / (event + other) * -np.expm1(-(event + other) * level * np.expm1(rise * span) / rise)
    event = event * np.exp(0.5 * frailty)  # which no model can see
    years = np.log1p(rise * rng.exponential(size=n) / ((event + other) * level)) / rise
    status = np.where(rng.random(n) < event / (event + other), 1, 2)
    leaving = {"sick": score, "healthy": -score, "ends": np.abs(score) * 1.5 - 0.8}
    lost = rng.exponential(np.exp(-sum(leaving[kind] for kind in features & leaving.keys())) / 0.08, n)
    closed = 10 - year if features & {"trend", "drift"} else rng.uniform(3, 15, n)
    end = np.full(n, 40.0) if complete else np.minimum(lost, closed)
    y = pd.DataFrame({"time": entry + np.minimum(years, end) + 1e-6, "status": status * (years <= end)})
    y = y.assign(entry=entry, **({"cluster": cluster} if size > 1 else {}))
    chance = np.ones(n)
    if not complete and "case-cohort" in features:
        chance[y.status != 1] = 0.2
    if not complete and "survey" in features:
        chance = 0.25 * (1 + (x[0] > 0)) * (1 + (y.status == 1))
    drawn = rng.random(n) < chance
    X = pd.DataFrame(x.T).add_prefix("x").assign(year=year)
    return X[drawn], y.assign(weight=1 / chance)[drawn], risk[drawn]


def validated(X, y, risk, features, **options):
    when = {"window": YEARS} if "window" in features else {"horizon": AGE if "entry" in features else YEARS}
    return validate(y, risk, covariates=X, thresholds=[0.2], verbose=False, **when, **options)


def measured(*data, **options):
    result = validated(*data, measures=MEASURES, **options)
    table = result.measures.query("approach == 'accounting'").set_index("measure")
    return table[["estimate", "lower", "upper"]], result.censoring["method"].item() == "classical"


def one_design(name, n, replicates):
    features, rng = DESIGNS[name], np.random.default_rng(list(DESIGNS).index(name))
    truth = measured(*cohort(rng, 500_000, features, True), features, censoring="independent")[0]["estimate"]
    tables, classical = zip(
        *(measured(*cohort(rng, n, features), features) for _ in range(replicates)), strict=True
    )
    estimate, lower, upper = np.array(tables).T
    true = truth.to_numpy()[:, None]
    bias = pd.Series((estimate - true).mean(axis=1), truth.index)
    covered = pd.Series(100 * ((lower <= true) & (true <= upper)).mean(axis=1), truth.index)
    row = {"design": name, "classical %": 100 * np.mean(classical), "oe bias": bias["oe"]}
    return row | {"auc bias": bias["auc"]} | covered.add_suffix(" %").to_dict()


def million():
    features = DESIGNS["all four"]
    X, y, risk = cohort(np.random.default_rng(0), 2_350_000, features)
    start = time.process_time()
    result = validated(X, y, risk, features)
    tables = result.risk_groups, result.smooth_calibration, result.decision_curves, result.incidence
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    row = {"patients": len(y), "tables": len(tables), "cpu_s": time.process_time() - start, "peak_gb": peak}
    report("All measures and tables, with entry, weights, clusters and dependent censoring", [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--patients", type=int, default=5000, help="before any sampling")
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--million", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.million:
        million()
    else:
        rows = [one_design(name, arguments.patients, arguments.replicates) for name in arguments.designs]
        report(f"{arguments.replicates} cohorts of {arguments.patients:,}: bias, and coverage", rows)
