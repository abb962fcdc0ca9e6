"""Whether the default forest's risks are right: against known truths, and on real cohorts.

The peers run at their defaults. flchain and mgus2 come from R's survival package (Mayo Clinic).
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from comprisk import CompetingRiskForest
from sklearn.model_selection import StratifiedKFold

from cohorts import SHAPES, paper_replicates, synthetic
from forest_peers import as_numbers, in_r
from harness import report, run_r
from subforest import SubdistributionForest
from subforest.stats.curves import aalen_johansen, read_steps, tabulate
from subforest.stats.scores import mean_brier

HORIZONS = {"flchain": [730, 1826, 3652], "mgus2": [60, 120, 240]}


def ours(splits):
    """A split is (X, y, X_test, times). Risks are carried forward past follow-up, as the peers do."""
    forests = (SubdistributionForest(random_state=0, n_jobs=-1).fit(x, y) for x, y, _, _ in splits)
    return [f.predict_cif(s[2], np.minimum(s[3], f.last_time_)) for f, s in zip(forests, splits, strict=True)]


def no_covariates(splits):
    tables = (tabulate(y.time.to_numpy(), y.status.to_numpy()) for _, y, _, _ in splits)
    curves = (read_steps(t[0], aalen_johansen(t[1])[:, 0], s[3]) for t, s in zip(tables, splits, strict=True))
    return [np.tile(curve, (len(split[2]), 1)) for curve, split in zip(curves, splits, strict=True)]


def src(splits):
    return in_r("randomForestSRC", {"perf.type": "none"}, splits)[1]


def comprisk(splits):
    risks = []
    for x, y, x_test, times in splits:
        both = as_numbers(pd.concat([x, x_test]))
        forest = CompetingRiskForest(random_state=0).fit(
            both[: len(x)], y.time.to_numpy(), y.status.to_numpy()
        )
        risks.append(forest.predict_cif(both[len(x) :], times)[:, 0])
    return risks


def paper(replicates):
    rows = []
    for (setup, q, b), group in paper_replicates(replicates).items():
        if setup == 1:
            splits, row = [(r.X, r.y, r.X_test, np.arange(1, 20)) for r in group], {"q": q, "b": b}
            truth = [r.truth[:, :19] for r in group]
            for method in (ours, src, no_covariates):
                errors = [
                    np.mean((risk - true) ** 2) for risk, true in zip(method(splits), truth, strict=True)
                ]
                row[method.__name__] = 1000 * np.mean(errors)
            rows.append(row | {"ours / src": row["ours"] / row["src"]})
    rows.append(pd.DataFrame(rows).drop(columns=["q", "b"]).mean().to_dict())
    report(
        "Synthetic setup 1: 1000 x mean squared error against the true risk; the last row is the mean", rows
    )


def continuous(replicates):
    rows, times = [], np.array([2.0, 5, 8])
    for shape, effect in [
        *((shape, 0) for shape in SHAPES),
        ("linear", 0.5),
        ("linear", -0.5),
        ("linear", 1),
    ]:
        count = replicates * (5 if effect else 1)
        cohorts = [
            synthetic(2000, 10, shape, 1000 + seed, censoring_effect=effect) for seed in range(count + 1)
        ]
        splits = [(a.X, a.y, b.X[:500], times) for a, b in itertools.pairwise(cohorts)]
        truth, row = (
            np.array([c.true_risk(times)[:500] for c in cohorts[1:]]),
            {"shape": shape, "censoring": effect},
        )
        for method in (ours, no_covariates):
            errors = np.array(method(splits)) - truth
            bias = errors.mean(axis=(0, 1))
            row |= {
                f"{method.__name__}: worst bias": max(bias, key=abs),
                f"{method.__name__}: MSE": 1000 * np.mean(errors**2),
            }
        rows.append(row | {"bias SE": errors[..., -1].mean(axis=1).std() / np.sqrt(count)})
    report("Synthetic, continuous times, 2000 x 10; `censoring` is x0's log hazard ratio for censoring", rows)


def real(_):
    rows = []
    for name, columns in run_r("real_cohorts.R").items():
        x, times = pd.DataFrame(columns), HORIZONS[name]
        y = pd.DataFrame({part: x.pop(part) for part in ("time", "status")})
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y.status))
        splits = [(x.iloc[train], y.iloc[train], x.iloc[test], times) for train, test in folds]
        order = np.argsort(np.concatenate([test for _, test in folds]))
        for method in (ours, src, comprisk, no_covariates):
            risks = np.concatenate(method(splits))[order].T
            scores = [
                100 * mean_brier(y.time.to_numpy(), y.status.to_numpy(), r[:, None], [h])
                for r, h in zip(risks, times, strict=True)
            ]
            rows.append(
                {"cohort": name, "model": method.__name__, "mean": np.mean(scores)}
                | dict(zip(("early", "middle", "late"), scores, strict=True))
            )
    report(f"100 x Brier score by five-fold cross-validation, at {HORIZONS}", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, continuous, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--replicates", type=int, default=12)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.replicates)
