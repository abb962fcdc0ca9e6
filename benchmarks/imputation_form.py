"""Whether imputation keeps a regression's form, in synthetic cohorts with a known truth.

    python benchmarks/imputation_form.py [--replicates 400] [--rows 1000] [--imputations 10] [CASE ...]

About 40% lack the covariate x, at random given z and the outcome. Each case has the true coefficients below,
and a second cause that depends on x too. It fails if a 95% interval's coverage is outside 92-97% by more than
twice its Monte Carlo error.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from subforest import CauseSpecificCox, Cox, FineGray, NoteWarning
from subforest.stats.splines import restricted_basis


class Case(NamedTuple):
    kind: type
    formula: str
    terms: object  # of a table, as the formula has them
    coefs: tuple[float, ...]
    design: str = ""


U = "z + x + I(x^2)", lambda d: [d.z, d.x, d.x**2], (0.3, 0.0, 0.4)
PRODUCT = "z + x * male", lambda d: [d.z, d.x, d.male, d.x * d.male], (0.3, 0.75, 0.2, -1.5)
KNOTS = (-1.5, -0.5, 0.5, 1.5)
SPLINE = f"z + rcs(x, c{KNOTS})", lambda d: [d.z, *restricted_basis(d.x.to_numpy(), KNOTS)], (0.3, -1, 3, -8)
DOSE = "z + male + x", lambda d: [d.z, d.male, d.x * d.male], (0.3, -0.2, 0.6)
CASES = {
    "u": Case(CauseSpecificCox, *U),
    "interaction": Case(Cox, *PRODUCT),
    "spline": Case(CauseSpecificCox, *SPLINE),
    "fine-gray-u": Case(FineGray, *U),
    "fine-gray-interaction": Case(FineGray, *PRODUCT),
    "not-applicable": Case(Cox, *DOSE, "men alone have x"),
    "entry": Case(Cox, *U, "entry"),
    "weights": Case(Cox, *U, "weights"),
    "clusters": Case(Cox, *U, "clusters"),
    "matched": Case(Cox, f"{U[0]} + strata(centre)", *U[1:], "matched"),
    "strata": Case(Cox, f"{U[0]} + strata(centre)", *U[1:], "strata"),
}


def cohort(case, n, rng):
    """The covariates with gaps, and the outcome."""
    n = {"entry": 3 * n // 2, "weights": 2 * n}.get(case.design, n)
    d = pd.DataFrame({"z": rng.normal(size=n), "male": rng.integers(2, size=n) * 1.0})
    d["x"], level = 0.4 * d.z + 0.9 * rng.normal(size=n), np.ones(n)
    if case.design == "strata":
        d["centre"] = rng.integers(4, size=n)
        d["x"], level = d.x + 0.4 * (d.centre - 1.5), np.array([0.3, 0.7, 1.4, 3])[d.centre]
    if case.design == "matched":  # sets of four, which share a level of x and of the hazard
        d["centre"], shared = np.arange(n) // 4, rng.normal(size=n)[np.arange(n) // 4]
        d["x"], level = 0.8 * d.x + 0.6 * shared, np.exp(0.7 * shared)
    relative = level * np.exp(np.array(case.coefs) @ np.array(case.terms(d)))
    relative /= np.median(relative)
    first, second = rng.exponential(10 / relative), rng.exponential(16 * np.exp(0.3 * d.x * d.male))
    if case.kind is FineGray:  # Fine and Gray's own model, in which 40% of typical patients have the event
        share = -np.expm1(np.log(rng.random(n)) / relative) / 0.4
        has = share < 1
        first, second = np.where(has, -5 * np.log1p(-share * has), np.inf), np.where(has, np.inf, second / 2)
    times = np.column_stack([rng.uniform(2, 12, n), first, second])
    y = pd.DataFrame({"time": times.min(axis=1), "status": times.argmin(axis=1)})
    d["x"] = d.x.mask(rng.logistic(size=n) < -0.2 + 0.3 * d.z - 0.6 * (y.status == 1))
    rows = np.arange(n)
    if case.design == "men alone have x":
        d["x"] = d.x.where(d.male == 1)
    elif case.design == "entry":
        y["entry"] = rng.uniform(0, 4, n)
        rows = rows[y.entry < y.time]
    elif case.design == "weights":  # all cases, and a fifth of the others
        y["weight"] = np.where(y.status == 1, 1, 5)
        rows = rows[rng.random(n) < 1 / y.weight]
    elif case.design == "clusters":  # up to four rows for each patient
        y["id"], rows = rows, rows.repeat(rng.integers(1, 5, n))
    return d.iloc[rows].reset_index(drop=True), y.iloc[rows].reset_index(drop=True)


def coverage(name, replicates, n, imputations):
    case, rng, found = CASES[name], np.random.default_rng(list(CASES).index(name)), []
    for replicate in range(replicates):
        model = case.kind(
            formula=case.formula, missing="impute", imputations=imputations, random_state=replicate
        )
        table = model.fit(*cohort(case, n, rng)).summary()
        found.append(np.column_stack([table.coef, table.se, np.log(table[["lower", "upper"]])]))
    coef, se, lower, upper = np.transpose(found, (2, 0, 1))
    covered = np.mean((lower <= case.coefs) & (case.coefs <= upper), axis=0)
    columns = {"truth": case.coefs, "mean": coef.mean(axis=0), "sd": coef.std(axis=0), "se": se.mean(axis=0)}
    return pd.DataFrame({"case": name, "term": table.index, **columns, "coverage": covered})


if __name__ == "__main__":
    from harness import report

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in ("--replicates", 400), ("--rows", 1000), ("--imputations", 10):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    given = parser.parse_args()
    warnings.simplefilter("ignore", NoteWarning)
    table = pd.concat(
        coverage(c, given.replicates, given.rows, given.imputations) for c in given.cases or CASES
    )
    report(f"{given.replicates:,} cohorts of about {given.rows:,}", table.to_dict("records"))
    slack = 2 * np.sqrt(0.95 * 0.05 / given.replicates)
    if not table.coverage.between(0.92 - slack, 0.97 + slack).all():
        raise SystemExit("A coverage is outside 92-97%.")
