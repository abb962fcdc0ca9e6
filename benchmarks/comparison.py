"""Whether the verdicts of `cross_validate` can be trusted, in synthetic cohorts whose true risks are known.

    python benchmarks/comparison.py [--replicates 100] [--patients 500]

There are five normal covariates, of which none or two act on the event's hazard; both hazards are constant.
A true difference is that of the folds' own models in 5,000 new patients.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from subforest import CauseSpecificCox, RiskEnsemble, cross_validate

HORIZON, COMPETING = 5.0, 0.1


def hazard(x, effect):
    return 0.06 * np.exp(effect * (x[:, 0] + x[:, 1] / 2))


def true_risk(x, effect):
    total = hazard(x, effect) + COMPETING
    return hazard(x, effect) / total * -np.expm1(-HORIZON * total)


def replicate(seed, patients, effect):
    rng = np.random.default_rng(seed)
    x, new = rng.normal(size=(patients, 5)), rng.normal(size=(5000, 5))
    ends = [rng.uniform(0, 15, patients), rng.exponential(1 / hazard(x, effect))]
    ends.append(rng.exponential(1 / COMPETING, patients))
    y = pd.DataFrame({"time": np.min(ends, axis=0), "status": np.argmin(ends, axis=0)})
    truth, errors = true_risk(new, effect), {"Ensemble": [], "Cox": []}

    def watched(name, model):
        def fit(X, y):
            errors[name].append(np.mean((model.fit(X, y).predict_cif(new, HORIZON)[:, 0] - truth) ** 2))
            return model

        return fit

    models = {"Ensemble": RiskEnsemble(random_state=seed), "Cox": CauseSpecificCox(penalty=1)}
    models = {name: watched(name, model) for name, model in models.items()}
    result = cross_validate(models, x, y, HORIZON, random_state=seed, bootstrap=0)
    gain = result.gains.set_index("versus").loc["Cox"]
    true_gain = (np.mean(errors["Cox"]) - np.mean(errors["Ensemble"])) / (truth.mean() * (1 - truth.mean()))
    aucs = result.measures.query("cause == 1 and measure == 'auc'").set_index("model")
    excludes = (aucs.lower > 0.5) | (aucs.upper < 0.5)
    return {
        "AUC, ensemble": aucs.estimate["Ensemble"],
        "AUC, Cox": aucs.estimate["Cox"],
        "its interval excludes 0.5, ensemble": excludes["Ensemble"],
        "its interval excludes 0.5, Cox": excludes["Cox"],
        "covers the lead over Cox": gain["lower"] <= true_gain <= gain["upper"],
        "said to beat no covariates": "No covariates" not in result.as_good,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--patients", type=int, default=500)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for design, effect in ("noise", 0.0), ("linear", 0.7):
        rows = [replicate(seed, options.patients, effect) for seed in range(options.replicates)]
        print(design, pd.DataFrame(rows).mean().round(3).to_string(), sep="\n")
