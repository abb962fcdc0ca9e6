"""How often each model's 95% intervals hold a new patient's true risk, in the designs of designs.py.

Coverage is the mean over replicates, new patients and three times. Its error comes from the replicates.
With --instability it compares the spread that `fit` plots with that of models fitted to new samples.
"""

import argparse
import warnings

import numpy as np

from designs import DESIGNS, TIMES
from harness import report
from subforest.core.outcome_frames import as_outcome
from subforest.explain.instability import Instability
from subforest.models.base.folds import as_held_out, cross_fit
from subforest.models.registry import METHODS
from subforest.stats.resampling import assign_folds

N_NEW = 300


def one_replicate(method, design, seed):
    """For each cause: the share of the true risks that are covered, and the intervals' mean width."""
    X, y, new = design.draw(seed)
    model = method.build(**method.for_cohorts, random_state=seed).fit(X, y).extrapolate(X.columns)
    truth = design.true_risks(new[:N_NEW])
    limits = np.stack([model.predict_interval(new[:N_NEW], TIMES, cause) for cause in (1, 2)], axis=2)
    covered = (limits[..., 0] <= truth) & (truth <= limits[..., 1])
    return 100 * covered.mean(axis=(0, 1)), 100 * np.diff(limits).mean(axis=(0, 1, 3))


def measure(method, name, seeds):
    covered, width = np.transpose([one_replicate(method, DESIGNS[name], seed) for seed in seeds], (1, 2, 0))
    row = {"design": name}
    for cause, label in enumerate(["interest", "competing"]):
        error = covered[cause].std(ddof=1) / np.sqrt(len(seeds))
        row |= {label: covered[cause].mean(), f"{label} se": error, f"{label} width": width[cause].mean()}
    return row


def instability(method, name, seeds):
    """Root mean squares, in points of risk."""
    new, shown, refits = DESIGNS[name].draw(0)[2][:N_NEW], [], []
    for seed in seeds:
        X, y, _ = DESIGNS[name].draw(seed)
        outcome, unfitted = as_outcome(y), method.build(**method.for_cohorts, random_state=seed)
        spread = Instability(
            new,
            TIMES,
            as_held_out(unfitted.fit(X, y).extrapolate(X.columns), new, None, np.array(TIMES, float)),
        )
        for part in cross_fit(unfitted.fit, X, outcome, assign_folds(outcome, seed), TIMES):
            spread.add(part)
        shown.append(spread.table().eval("(refitted - risk) ** 2").mean())
        refits.append(spread.risks[..., 0])
    shown, true = 100 * np.sqrt([np.mean(shown), np.var(refits, axis=0, ddof=1).mean()])
    return {"design": name, "plotted": shown, "between samples": true, "ratio": shown / true}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["ensemble", "forest", "cause-specific", "fine-gray"])
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS))
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=5000, help="The first; defaults were chosen on others.")
    parser.add_argument("--instability", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for method in options.methods:
        seeds = range(options.seed, options.seed + options.replicates)
        row = instability if options.instability else measure
        report(method, [row(METHODS[method], name, seeds) for name in options.designs])
