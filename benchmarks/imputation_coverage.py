"""How often 95% intervals hold the truth after imputation, in synthetic cohorts where 42% lack a value.

    python benchmarks/imputation_coverage.py [--replicates 400] [--rows 1000] [--imputations 10] [--seed 0]

The value is skewed, bears on both causes, and is missing at random given age and the outcome. The causes'
coefficients are known. The truth of the rest is what a million complete patients give. It fails if a coverage
after imputation is outside 92-97% by more than twice its Monte Carlo error.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from subforest import CauseSpecificCox, FineGray, NoteWarning, impute, validate

HORIZON, FORMULA = 5.0, "age + log(acr) + sex"
COEFFICIENTS = np.array([[-0.2, 0.45, 0.25], [0.6, 0.1, 0.1]])  # the first cause's are like the KFRE's
MEASURES = ["oe", "auc", "c_ipcw", "brier", "calibration_intercept", "calibration_slope"]
PATIENT = {"age": 0.0, "acr": 100.0, "sex": "male"}


def terms(d):
    return np.column_stack([d.age, np.log(d.acr / 36), d.sex == "male"])


def published_risks(d):
    """Those of a model that ignores what competes."""
    return -np.expm1(-HORIZON * 0.06 * np.exp(terms(d) @ COEFFICIENTS[0]))


def cohort(rng, n):
    """Complete, and with gaps."""
    age, male = rng.normal(size=n), rng.random(n) < 0.6
    acr = 36 * np.exp(-0.3 * age + 0.3 * male + rng.normal(0, 1.5, n))
    d = pd.DataFrame({"age": age, "acr": acr, "sex": np.where(male, "male", "female")})
    d["albumin"] = rng.normal(36 - 1.2 * np.log(acr / 36), 4.9)  # it only helps to impute
    rates = [0.06, 0.08] * np.exp(terms(d) @ COEFFICIENTS.T)
    times = np.column_stack([rng.uniform(0, 10, n), rng.exponential(1 / rates)])
    d = d.assign(time=times.min(axis=1), status=times.argmin(axis=1))
    lost = rng.logistic(size=n) < -0.2 + 0.25 * age - 0.6 * (d.status == 1)
    return d, d.assign(acr=d.acr.mask(lost))


def intervals(d, imputations, seed=0):
    """The estimate, lower and upper limit of each quantity. Without `imputations`, d must be complete."""
    found, how = {}, {"missing": "impute", "imputations": imputations} if imputations else {}
    y = d[["time", "status"]]
    cox, fine_gray = (
        kind(formula=FORMULA, random_state=seed, **how).fit(d, y) for kind in (CauseSpecificCox, FineGray)
    )
    for name, model, cause in ("Cox", cox, 1), ("Cox, competing", cox, 2), ("Fine-Gray", fine_gray, 1):
        table = np.log(model.summary(cause)[["hazard_ratio", "lower", "upper"]])
        found |= {f"{name}: {term}": row for term, row in zip(table.index, table.to_numpy(), strict=True)}
    risk = cox.predict_cif(PATIENT, HORIZON).item()
    found["Cox: a patient's risk"] = [risk, *cox.predict_interval(PATIENT, HORIZON).ravel()]
    sets = d.assign(imputation=1)
    if imputations:
        sets = impute(d, y, imputations, columns="acr", risk=published_risks, random_state=seed)
    risks = published_risks(sets)
    result = validate(sets.time, sets.status, risks, HORIZON, imputation=sets.imputation, measures=MEASURES)
    table = result.measures.query("approach == 'accounting'").set_index("measure")
    found |= {f"validate: {name}": table.loc[name, ["estimate", "lower", "upper"]] for name in MEASURES}
    return pd.DataFrame({name: np.array(row, float) for name, row in found.items()}).T


def coverage(replicates, n, imputations, seed):
    rng = np.random.default_rng(seed)
    truth = intervals(cohort(rng, 1_000_000)[0], 0)[0]
    truth.iloc[:6] = COEFFICIENTS.ravel()
    found, missing = {"imputed": [], "complete_cases": []}, []
    for replicate in range(replicates):  # with one seed, all would share their draws of the parameters
        gaps = cohort(rng, n)[1]
        found["imputed"].append(intervals(gaps, imputations, replicate))
        found["complete_cases"].append(intervals(gaps.dropna(), 0))
        missing.append(gaps.acr.isna().mean())
    table = pd.DataFrame({"truth": truth, "mean_imputed": np.mean(found["imputed"], axis=0)[:, 0]})
    for name, results in found.items():
        _, lower, upper = np.transpose(results, (2, 0, 1))
        table[name] = np.mean((lower <= truth.to_numpy()) & (truth.to_numpy() <= upper), axis=0)
    return table.rename_axis("quantity").reset_index(), np.mean(missing)


if __name__ == "__main__":
    from harness import report

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in ("--replicates", 400), ("--rows", 1000), ("--imputations", 10), ("--seed", 0):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    warnings.simplefilter("ignore", NoteWarning)
    table, missing = coverage(given.replicates, given.rows, given.imputations, given.seed)
    report(f"{given.replicates:,} cohorts of {given.rows:,}, {missing:.1%} missing", table.to_dict("records"))
    slack = 2 * np.sqrt(0.95 * 0.05 / given.replicates)
    if not table.imputed.between(0.92 - slack, 0.97 + slack).all():
        raise SystemExit("A coverage is outside 92-97%.")
