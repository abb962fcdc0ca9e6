"""Whether the models' risks are right: against known truths, and on real cohorts. All run at their defaults.

`real` needs SUBFOREST_COHORTS, a folder of cohorts with its own score.py and peers.csv. `paper` compares with
the forest of another checkout if `--earlier` names its src folder, and otherwise with today's.
"""

import argparse
import itertools
import os
import pickle
import runpy
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts import paper_replicates, synthetic
from designs import DESIGNS, TIMES
from harness import report
from model_peers import PEERS, cached_risks
from subforest import CauseSpecificCox, NoteWarning, RiskEnsemble, SubdistributionForest

MODELS = {
    "ensemble": lambda: RiskEnsemble(random_state=0),
    "forest": lambda: SubdistributionForest(random_state=0),
    "smooth Cox": lambda: CauseSpecificCox(smooth=True, missing="indicator", penalty=1),
}
EARLIER = """
import pickle, sys
import numpy as np
from subforest import SubdistributionForest
splits, times = pickle.load(sys.stdin.buffer)
fits = ((SubdistributionForest(random_state=0).fit(X, y), X_test) for X, y, X_test in splits)
pickle.dump([f.predict_cif(X, np.minimum(times, f.last_time_)) for f, X in fits], sys.stdout.buffer)
"""


def predicted(name, X, y, X_test, times):
    """(subjects, times, 2). Risks are carried forward past follow-up, as the peers do."""
    model = MODELS[name]().fit(X, y).extrapolate(X.columns)
    return model.predict_risks(X_test, np.minimum(times, model.last_time_))


def truth(options):
    """Where a peer gives no risk, the subject is left out of its error; its risks are cut to 0..1."""
    errors = {}
    for (name, design), seed in itertools.product(
        DESIGNS.items(), range(101, 101 + (options.replicates or 3))
    ):
        X, y, X_test = design.draw(seed)
        risks = {model: predicted(model, X, y, X_test, TIMES) for model in options.models}
        risks |= {p: cached_risks(options.cache, f"{name} {seed}", p, X, y, X_test, TIMES) for p in PEERS}
        for model, risk in risks.items():
            squares = np.nanmean((risk.clip(0, 1) - design.true_risks(X_test)) ** 2, axis=(0, 1))
            errors |= {(cause, name, seed, model): 1000 * value for cause, value in enumerate(squares, 1)}
    means = pd.Series(errors).groupby(level=[0, 1, 3], sort=False).mean()
    for cause in (1, 2):
        table = means[cause].unstack(sort=False)
        table["ours / best peer"] = table["ensemble"] / table[list(PEERS)].min(axis=1)
        table.loc["geometric mean"] = np.exp(np.log(table).mean())
        table.loc["ours / that"] = np.exp(
            np.log(table.iloc[:-1, :-1].rdiv(table["ensemble"][:-1], axis=0)).mean()
        )
        report(
            f"Synthetic, cause {cause}: 1000 x mean squared error against the true risk", table.reset_index()
        )


def linear(options):
    """The ensemble's hardest test. Three replicates are too few for it, and this Cox model equals R's."""
    rows = []
    for name, n in [("linear", 2000), ("linear, all matter", 1000), ("linear, all matter", 300)]:
        design, errors = replace(DESIGNS[name], n=n), []
        for seed in range(101, 101 + (options.replicates or 30)):
            X, y, X_test = design.draw(seed)
            models = (
                model.fit(X, y).extrapolate(X.columns) for model in (MODELS["ensemble"](), CauseSpecificCox())
            )
            gaps = [model.predict_risks(X_test, TIMES) - design.true_risks(X_test) for model in models]
            errors.append(np.mean(np.square(gaps), axis=(1, 2)))
        ratios = np.divide(*np.mean(errors, axis=0))
        rows.append({"design": name, "rows": n, "cause 1": ratios[0], "cause 2": ratios[1]})
    report("Synthetic, linear: the ensemble's mean squared error over linear Cox's", rows)


def paper(options):
    """The bias is the mean risk's, at its worst time up to 15. Slopes are within times and replicates."""
    rows, times = [], np.arange(1.0, 20)
    for (setup, q, b), group in paper_replicates(options.replicates or 30).items():
        splits, true = [(r.X, r.y, r.X_test) for r in group], [r.truth[:, :19] for r in group]
        ours = [predicted("ensemble", *split, times)[..., 0] for split in splits]
        gaps = np.array([np.mean(risk - own, axis=0)[:15] for risk, own in zip(ours, true, strict=True)])
        worst = np.abs(gaps.mean(axis=0)).argmax()
        x, y = (np.concatenate([(r - r.mean(axis=0))[:, :15] for r in risks]) for risks in (ours, true))
        error, forest = (
            1000 * np.mean((np.concatenate(risks) - np.concatenate(true)) ** 2)
            for risks in (ours, forest_risks(splits, times, options.earlier))
        )
        top = [
            (r - t)[r[:, 9] >= np.quantile(r[:, 9], 0.9), 9].mean() for r, t in zip(ours, true, strict=True)
        ]
        rows.append(
            {"setup": setup, "q": q, "b": b, "bias": gaps[:, worst].mean(), "at": worst + 1}
            | {"bias SE": gaps[:, worst].std() / np.sqrt(len(group)), "error": error, "forest's": forest}
            | {"ratio": error / forest, "slope": np.vdot(x, y) / np.vdot(x, x), "top tenth": np.mean(top)}
        )
    report("The ensemble in the paper's scenarios; errors are 1000 x mean squared error", rows)


def forest_risks(splits, times, source):
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    command, given = [sys.executable, "-c", EARLIER], pickle.dumps((splits, times))
    return pickle.loads(
        subprocess.run(command, input=given, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def censoring(options):
    rows, times, count = [], np.array([2.0, 5, 8]), options.replicates or 30
    for effect in (0, -0.5, 0.5, 1):
        cohorts = [synthetic(2000, 10, 1000 + seed, censoring_effect=effect) for seed in range(count + 1)]
        row = {"hazard ratio": np.exp(effect)}
        for name in options.models:
            gaps = [
                np.mean(predicted(name, a.X, a.y, b.X, times)[..., 0] - b.true_risk(times), axis=0)
                for a, b in itertools.pairwise(cohorts)
            ]
            row |= {
                name: max(np.mean(gaps, axis=0), key=abs),
                "SE": np.std(gaps, axis=0)[-1] / np.sqrt(count),
            }
        rows.append(row)
    report("Synthetic, 2000 x 10, with censoring that depends on x0: the worst error of the mean risk", rows)


def real(options):
    if not (folder := os.environ.get("SUBFOREST_COHORTS")):
        print("Skipped the real cohorts: set SUBFOREST_COHORTS to their folder.")
        return
    compare = runpy.run_path(str(Path(folder, "score.py")))["compare"]
    scores = {name: compare(lambda *split, name=name: predicted(name, *split)) for name in options.models}
    table = (
        scores["ensemble"].drop(columns="ours").assign(**{name: own["ours"] for name, own in scores.items()})
    )
    for cause, own in table.groupby("cause"):
        own = own.droplevel("cause")
        own.loc["mean"] = own.mean()
        report(f"Cause {cause}: 100 x scaled Brier score, cross-validated", own.reset_index())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (truth, linear, paper, censoring, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--replicates", type=int, help="default: 3 for truth, and 30 for the others")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument(
        "--cache", default=Path(tempfile.gettempdir(), "subforest-peers"), help="for R's risks"
    )
    parser.add_argument("--earlier")
    options = parser.parse_args()
    warnings.simplefilter("ignore", NoteWarning)
    for part in options.parts:
        parts[part](options)
