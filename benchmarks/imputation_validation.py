"""Whether validation after imputation gives what it would with complete data, for right and wrong models.

    python benchmarks/imputation_validation.py [--replicates 40] [--rows 3000] [--imputations 5]

The cohorts are synthetic, and about 40% lack the covariate x, at random given z and the outcome. The true
hazard has a U in x, or an interaction. Each model is validated with x complete, and imputed with and without
`risk=`. It fails if, with it, the mean AUC differs by over 0.01, or the mean calibration slope by over 0.05.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from subforest import NoteWarning, impute, validate

HORIZON, MEASURES = 5.0, ["calibration_slope", "auc"]
TRUTHS = {
    "U": lambda d: 0.3 * d.z + 0.5 * (d.x**2 - 1),
    "interaction": lambda d: 0.3 * d.z + d.x * (0.75 - 1.5 * d.male),
}
MODELS = {
    "true": lambda truth, d: truth(d),
    "too extreme": lambda truth, d: 2 * truth(d),
    "a line in x": lambda truth, d: 0.3 * d.z + 0.5 * d.x,
    "a false interaction": lambda truth, d: truth(d) + 0.6 * d.x * d.z,
}


def risks(log_ratio):
    """At the horizon, with a competing hazard of 0.05."""
    rate = 0.08 * np.exp(log_ratio)
    return rate / (rate + 0.05) * -np.expm1(-HORIZON * (rate + 0.05))


def cohort(truth, n, rng):
    d = pd.DataFrame({"z": rng.normal(size=n), "male": rng.integers(2, size=n) * 1.0})
    d["x"] = 0.4 * d.z + 0.9 * rng.normal(size=n)
    times = [rng.uniform(2, 12, n), rng.exponential(np.exp(-truth(d)) / 0.08), rng.exponential(20, n)]
    y = pd.DataFrame({"time": np.min(times, axis=0), "status": np.argmin(times, axis=0)})
    return d, d.assign(x=d.x.mask(rng.logistic(size=n) < -0.2 + 0.3 * d.z - 0.6 * (y.status == 1))), y


def measured(sets, y, risk):
    y, numbers = y.iloc[np.arange(len(sets)) % len(y)], sets.get("imputation")
    given = y.time.to_numpy(), y.status.to_numpy(), risk(sets).to_numpy()
    table = validate(*given, HORIZON, imputation=numbers, measures=MEASURES, bootstrap=0).measures
    return table.query("approach == 'accounting'").set_index("measure").estimate[MEASURES].to_numpy()


def compared(truth, replicates, n, imputations):
    rng, found = np.random.default_rng(0), {name: [] for name in MODELS}
    for replicate in range(replicates):
        full, gaps, y = cohort(TRUTHS[truth], n, rng)
        unaided = impute(gaps, y, imputations, random_state=replicate)
        for name, model in MODELS.items():

            def risk(d, model=model):
                return risks(model(TRUTHS[truth], d))

            aided = impute(gaps, y, imputations, risk=risk, random_state=replicate)
            found[name].append([measured(each, y, risk) for each in (full, aided, unaided)])
    labels = [f"{measure}_{how}" for measure in ("slope", "auc") for how in ("complete", "risk", "without")]
    for name, results in found.items():
        yield {"truth": truth, "model": name} | dict(
            zip(labels, np.mean(results, axis=0).T.flat, strict=True)
        )


if __name__ == "__main__":
    from harness import report

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in ("--replicates", 40), ("--rows", 3000), ("--imputations", 5):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    warnings.simplefilter("ignore", NoteWarning)
    rows = [
        row for truth in TRUTHS for row in compared(truth, given.replicates, given.rows, given.imputations)
    ]
    report(f"Means of {given.replicates:,} cohorts of {given.rows:,}", rows)
    for measure, most in ("slope", 0.05), ("auc", 0.01):
        if any(abs(row[f"{measure}_risk"] - row[f"{measure}_complete"]) > most for row in rows):
            raise SystemExit(f"Imputation moves the {measure} by over {most}.")
