"""The validation measures against R at the Swedish Renal Registry's size, and on a million subjects.

    python benchmarks/validation.py [--rows 13489] [--large 1000000] [--no-r]

Needs Rscript with survival, cmprsk, prodlim, pec, riskRegression, geepack and jsonlite. Both sides compute
each measure under both approaches, from unsorted input, on one core. The data are synthetic.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness import best_seconds, report, run_r
from subforest import FineGray, validate
from subforest.core.outcome import Outcome
from subforest.stats.censoring import Censoring
from subforest.stats.concordance import weighted_concordance
from subforest.stats.followup import FollowUp
from subforest.stats.observed_risk import observed_risk
from subforest.stats.scores import auc, brier_score
from subforest.stats.sorted_risks import Ranking
from subforest.validation import calibration, neighbour_curve
from subforest.validation.sample import Sample

HORIZON = 5.0


def cohort(n, seed=0):
    """All times and risks distinct; a fifth have the event, a quarter a competing one."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    hazard = 0.06 * np.exp(X @ [0.9, 0.5, 0.3, 0.2, 0.0])
    event, death = rng.exponential(1 / hazard), rng.exponential(np.exp(-0.4 * X[:, 1]) / 0.11)
    close = rng.uniform(0, 6.7, n)
    times = np.column_stack([close, event, death])
    outcome = {"time": times.min(axis=1), "status": times.argmin(axis=1), "admin_time": close}
    risk = -np.expm1(-HORIZON * hazard**0.9 * 0.7)
    return pd.DataFrame(outcome | {"risk": risk.clip(max=0.999999)} | {f"x{j}": X[:, j] for j in range(5)})


def tasks(d):
    """As in validation.R. The curve and the regressions start from pseudo-values there, and so here."""
    time, status, risk = d.time.to_numpy(), d.status.to_numpy(np.int8), d.risk.to_numpy()
    outcome = Outcome(time, status, [1, 2])
    ready = list(Sample(HORIZON, outcome, {}).outcomes.values())

    def fresh():
        return Sample(HORIZON, outcome, {"m": risk})

    def measures(*names):
        table = validate(time, status, risk, HORIZON, d.admin_time, measures=names).measures
        return table.estimate.to_numpy()

    def observed():
        follow = FollowUp.at(outcome, HORIZON)
        return [observed_risk(each).value for each in (follow.ignoring(), follow)][-1]

    def risk_groups():
        sample = fresh()
        groups = [members for _, members in calibration.risk_groups(outcome, sample.rankings["m"], 10)]
        return [[o.censoring.observed(each).value for each in groups] for o in sample.outcomes.values()][-1][
            0
        ]

    def curve_errors():
        ranking = fresh().rankings["m"]
        radius = neighbour_curve.window_radius(ranking, None, np.count_nonzero(status == 1))
        sums = np.stack([ranking.sums(outcomes.pseudo) for outcomes in ready])
        return neighbour_curve.curve_errors(ranking.values, ranking.sizes, sums, radius)[-1, 0]

    def intercept_slope():
        ranking = fresh().rankings["m"]
        return [f(o, ranking).value for o in ready for f in (calibration.intercept, calibration.slope)][-1]

    return {
        "observed": observed,
        "risk_groups": risk_groups,
        "pseudo_values": lambda: [outcomes.pseudo for outcomes in fresh().outcomes.values()][-1].max(),
        "curve_errors": curve_errors,
        "intercept_slope": intercept_slope,
        "concordance": lambda: measures("c_harrell", "c_wolbers", "c_wolbers_admin")[1],
        "c_ipcw": lambda: measures("c_ipcw")[-1],
        "auc": lambda: measures("auc")[-1],
        "brier_ipa": lambda: measures("brier", "ipa")[-1],
        "royston_d": lambda: measures("royston_d")[-1],
        "net_benefit": lambda: measures("net_benefit")[-1],
        "fine_gray_4000_rows": lambda: fine_gray(d[:4000]).coef_[0],
    }


def fine_gray(d):
    return FineGray().fit(d.filter(regex="^x"), d[["time", "status"]])


def everything(d, **options):
    result = validate(d.time, d.status, d.risk, HORIZON, d.admin_time, **options)
    return result.measures, result.risk_groups


def against_r(n):
    d = cohort(n)
    with tempfile.TemporaryDirectory() as folder:
        d.to_csv(Path(folder) / "cohort.csv", index=False)
        theirs = run_r("validation.R", Path(folder) / "cohort.csv", HORIZON)
    rows = []
    for name, task in tasks(d).items():
        gap = abs(task() - theirs[name]["value"])
        if not gap < 1e-3:
            raise SystemExit(f"{name} differs from R's by {gap:g}, so the timings would not compare.")
        rows.append({"measure": name, "subforest_s": best_seconds(task, 9), "r_s": theirs[name]["seconds"]})
    times = {row["measure"]: row["r_s"] for row in rows if "fine_gray" not in row["measure"]}
    ours = best_seconds(lambda: everything(d, bootstrap=0))
    rows.append({"measure": "all measures, one call", "subforest_s": ours, "r_s": sum(times.values())})
    report(f"Validation at n = {n:,}", [row | {"ratio": row["r_s"] / row["subforest_s"]} for row in rows])


def scaling(largest):
    rows = []
    for n in (largest // 100, largest // 10, largest):
        d = cohort(n)
        work = {
            "formula_intervals_s": lambda d=d: everything(d, bootstrap=0),
            "with_bootstrap_s": lambda d=d: everything(d),
            "fine_gray_s": lambda d=d: fine_gray(d),
        }
        seconds = {name: best_seconds(task, budget=2.0) for name, task in work.items()}
        rows.append({"n": n, **seconds, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024})
    report("All measures, and Fine-Gray on 5 covariates, by size (memory: the whole process)", rows)


def beside_comprisk(comprisk, d):
    """Ours and theirs, accounting for competing events only. Their AUC and Brier score have no interval."""
    X, y = d.filter(regex="^x").to_numpy(), d[["time", "status"]].to_numpy()
    time, status, risk = d.time.to_numpy(), d.status.to_numpy(np.int8), d.risk.to_numpy()
    outcome = Outcome(time, status, [1, 2])

    def scores():
        follow = FollowUp.at(outcome, HORIZON)
        censoring = Censoring(follow)
        return auc(censoring, Ranking(risk)), brier_score(censoring, risk)

    return {
        "fine_gray": (
            lambda: FineGray().fit(X, y),
            lambda: comprisk.FineGrayRegression(robust_se=True).fit(X, time=time, event=status),
        ),
        "c_ipcw": (
            lambda: weighted_concordance(Censoring(FollowUp.at(outcome, HORIZON)), Ranking(risk)),
            lambda: comprisk.concordance_index_ci(status, time, risk, tau=HORIZON),
        ),
        "auc_brier": (scores, lambda: comprisk.score_cr({"m": risk[:, None]}, time, status, [HORIZON])),
    }


def against_comprisk(n):
    try:
        import comprisk
    except ImportError:
        print("\ncomprisk is not installed, so it is left out.")
        return
    rows = []
    for size in (200, n):
        for name, both in beside_comprisk(comprisk, cohort(size)).items():
            ours, theirs = (best_seconds(work, 20, budget=2.0) for work in both)
            rows.append({"measure": name, "n": size, "subforest_s": ours, "comprisk_s": theirs})
    report("Against comprisk", [row | {"ratio": row["comprisk_s"] / row["subforest_s"]} for row in rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=13_489)
    parser.add_argument("--large", type=int, default=1_000_000)
    parser.add_argument("--no-r", action="store_true")
    arguments = parser.parse_args()
    everything(cohort(500))
    with threadpool_limits(1):
        scaling(arguments.large)
        against_comprisk(arguments.rows)
        if not arguments.no_r:
            against_r(arguments.rows)
