"""How often the 95% intervals of `validate` hold the truth, in synthetic cohorts of which half are censored.

    python benchmarks/validation_coverage.py [--replicates 4000] [--rows 1000] [--seed 0]

The true values come from numerical integration, not from the package. It fails if the coverage of observed
risk, O/E, a C-index, AUC or the Brier score is outside 93-97%; 4,000 replicates have an error of 0.34 points.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import ndtri

from subforest import validate

HORIZON, CLOSE, DEATH, THRESHOLD = 5.0, 8.0, 0.1, 0.3
# How closely each model's score follows the covariate. The first is right where nothing competes.
MODELS = {"exact": 1.0, "noisy": 0.8}
REQUIRED = ["observed", "oe", "c_harrell", "c_wolbers", "c_wolbers_admin", "c_ipcw", "auc", "brier"]
MEASURES = [*REQUIRED, "ipa", "net_benefit", "calibration_intercept", "calibration_slope"]


def hazard(x):
    return 0.08 * np.exp(0.8 * x)


def predicted(score):
    return -np.expm1(-HORIZON * hazard(score))


def cohort(rng, n):
    x, close = rng.normal(size=n), rng.uniform(0, CLOSE, n)
    times = np.column_stack([close, rng.exponential(1 / hazard(x)), rng.exponential(1 / DEATH, n)])
    risks = {m: predicted(r * x + np.sqrt(1 - r**2) * rng.normal(size=n)) for m, r in MODELS.items()}
    return times.min(axis=1), times.argmin(axis=1), risks, close


def truth(correlation, approach, points=1000, steps=250):
    """Integrate over equally likely scores, in ascending order, and over time."""
    score = ndtri((np.arange(points) + 0.5) / points)
    noise, chances = np.polynomial.hermite_e.hermegauss(15)
    rate = hazard(correlation * score + np.sqrt(1 - correlation**2) * noise[:, None])[..., None]
    death, t = DEATH * (approach == "accounting"), (np.arange(steps) + 0.5) * HORIZON / steps

    def given_score(values):
        return np.tensordot(chances / chances.sum(), values, 1)

    def incidence(until):
        return given_score(-rate / (rate + death) * np.expm1(-(rate + death) * until))

    def ordered(cases, partners):
        """The share of pairs, summed over time, in which the case has the higher score."""
        return np.sum(cases * (partners.cumsum(axis=0) - partners / 2)) / np.sum(cases * partners.sum(axis=0))

    free, density = given_score(np.exp(-(rate + death) * t)), given_score(rate * np.exp(-(rate + death) * t))
    risk, p, kept = incidence(HORIZON)[:, 0], predicted(score), 1 - t / CLOSE
    brier, x = np.mean(risk * (1 - p) ** 2 + (1 - risk) * p**2), np.log(HORIZON * hazard(score))
    found = {
        "observed": risk.mean(),
        "oe": risk.mean() / p.mean(),
        "c_ipcw": ordered(density, 1 - incidence(t)),
        "auc": ordered(risk, 1 - risk),
        "brier": brier,
        "ipa": 1 - brier / (risk.mean() * (1 - risk.mean())),
        f"net_benefit_{THRESHOLD}": np.mean((p > THRESHOLD) * (risk - THRESHOLD) / (1 - THRESHOLD)),
        "calibration_intercept": least_squares(lambda a: risk + np.expm1(-np.exp(a + x)), 0.0).x[0],
        "calibration_slope": least_squares(lambda b: risk + np.expm1(-np.exp(b[0] + b[1] * x)), [0, 1]).x[1],
    }
    # The unweighted indices aim at the concordance of the pairs that censoring leaves comparable.
    if approach == "ignoring":
        return found | {"c_harrell": ordered(density * (kept * np.exp(-DEATH * t)) ** 2, free)}
    dying = DEATH * free * kept * HORIZON / steps
    return found | {
        "c_wolbers": ordered(density * kept, free * kept + dying.cumsum(axis=1) - dying / 2),
        "c_wolbers_admin": ordered(density * kept**2, 1 - incidence(t)),
    }


def coverage(replicates, n, seed):
    """By approach and measure, for the first model and for the difference; and the share censored."""
    first, second = (
        pd.concat({a: pd.Series(truth(r, a)) for a in ("ignoring", "accounting")}) for r in MODELS.values()
    )
    rng, censored, hits = np.random.default_rng(seed), [], {"coverage": [], "paired_difference": []}
    for _ in range(replicates):
        time, status, risks, close = cohort(rng, n)
        result = validate(time, status, risks, HORIZON, close, measures=MEASURES, thresholds=[THRESHOLD])
        tables = result.measures[: len(first)], result.differences
        for held, table, true in zip(hits.values(), tables, (first, second - first), strict=True):
            keys = list(zip(table.approach, table.measure, strict=True))
            target = np.array(list(map(true.to_dict().get, keys)))
            covers = (table.lower.to_numpy() <= target) & (target <= table.upper.to_numpy())
            held.append(dict(zip(keys, covers, strict=True)))
        censored.append(np.mean(status == 0))
    table = pd.DataFrame({"truth": first} | {name: pd.DataFrame(held).mean() for name, held in hits.items()})
    return table.rename_axis(["approach", "measure"]).reset_index(), np.mean(censored)


if __name__ == "__main__":
    from harness import report

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    table, censored = coverage(arguments.replicates, arguments.rows, arguments.seed)
    title = f"{arguments.replicates:,} cohorts of {arguments.rows:,}, {censored:.1%} censored"
    report(title, table.to_dict("records"))
    if not table.coverage[table.measure.isin(REQUIRED)].between(0.93, 0.97).all():
        raise SystemExit("A coverage is outside 93-97%.")
