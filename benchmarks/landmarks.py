"""Accuracy, calibration and speed of risks that are updated at visits.

    python benchmarks/landmarks.py pbcseq | truth | speed | command [--replicates N]

Scores are 100 times the scaled Brier score of the event, over 3 years, averaged over the landmarks 1 to 5.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from clinics import Clinic, markov_clinic
from harness import report
from subforest import DynamicRisk, RiskEnsemble, cross_validate_landmarks, read_visits, validate
from subforest.examples import KEYWORDS
from subforest.examples.pbcseq import pbcseq

LANDMARKS, WINDOW = [1, 2, 3, 4, 5], 3
warnings.simplefilter("ignore")


def dynamic(history="trend", year=1, seed=0):
    ensemble = RiskEnsemble(random_state=seed, n_jobs=1, verbose=False)
    return DynamicRisk(year * np.array(LANDMARKS), year * WINDOW, model=ensemble, history=history)


def on_pbcseq(replicates):
    """Each replicate has other folds and another seed."""
    data, scores = read_visits(*pbcseq(), visit_time="day", **KEYWORDS["pbcseq"]), []
    for seed in range(replicates):
        models = {
            "Ensemble": dynamic("trend", 365.25, seed),
            "Ensemble, last values": dynamic("last", 365.25, seed),
        }
        options = {"censoring": "independent", "bootstrap": 0, "random_state": seed, "verbose": False}
        measures = cross_validate_landmarks(models, *data, **options).measures
        scores.append(
            100 * measures.query("measure == 'ipa' and cause == 'death'").groupby("model").estimate.mean()
        )
    report(
        "pbcseq, death", pd.DataFrame(scores).agg(["mean", "min", "max"]).T.reset_index().to_dict("records")
    )


def against_truth(replicates, n=4000):
    """Each replicate fits to new patients. The same 10,000 others are then predicted."""
    for name, clinic in ("Regular visits", Clinic()), ("The sick are seen more often", Clinic(sicker=0.04)):
        X, y, visits = clinic.draw(10_000, 10**6)
        times = [*LANDMARKS, 2.5]
        truths, rows = {at: clinic.true_risks(X[y.time > at], visits, at, WINDOW) for at in times}, []
        for seed in range(replicates):
            data = clinic.draw(n, seed)
            model, last = (dynamic(history, seed=seed).fit(*data) for history in ("trend", "last"))
            for at, true in truths.items():
                patients, asked = X[y.time > at], {"visits": visits, "at": at}
                risk, by_last = (each.predict_cif(patients, **asked)[:, 0] for each in (model, last))
                lower, upper = model.predict_interval(patients, **asked)[:, 0].T
                score, other = (
                    100 * (true.var() - np.mean((r - true) ** 2)) / (true.mean() * (1 - true.mean()))
                    for r in (risk, by_last)
                )
                covered = 100 * np.mean((lower <= true) & (true <= upper))
                rows.append(
                    {
                        "at": at,
                        "score": score,
                        "last values": other,
                        "gain": score - other,
                        "O/E": true.mean() / risk.mean(),
                        "covered": covered,
                    }
                )
        by_time = pd.DataFrame(rows).groupby("at")
        table = by_time.mean().assign(**{"SD of O/E": by_time["O/E"].std()})
        table.loc["1 to 5"] = table.loc[LANDMARKS].mean()
        report(f"Synthetic: {name}", table.reset_index().to_dict("records"))
    _where_history_adds_nothing(replicates, n)


def _where_history_adds_nothing(replicates, n):
    (X, y, visits), rows = markov_clinic(50_000, 10**6), []
    for seed in range(replicates):
        data, row = markov_clinic(n, seed), {}
        for history in ("trend", "last"):
            model, scores = dynamic(history, seed=seed).fit(*data), []
            for at in LANDMARKS:
                risk, own = model.predict_cif(X[y.time > at], visits=visits, at=at), y[y.time > at]
                options = {"measures": ["ipa"], "censoring": "independent", "verbose": False}
                scores.append(
                    validate(own.time - at, own.status, risk, WINDOW, **options).measures.estimate.iloc[-1]
                )
            row[history] = 100 * np.mean(scores)
        rows.append(row | {"cost": row["last"] - row["trend"]})
    report(
        "Synthetic: history adds nothing",
        pd.DataFrame(rows).agg(["mean", "max"]).reset_index().to_dict("records"),
    )


def _timed_fit(patients, rate):
    dynamic().fit(*Clinic().draw(300, 0))  # compiles
    data, start = Clinic(rate).draw(patients, 0), time.process_time()
    dynamic().fit(*data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"patients": patients, "visits": len(data[2]), "CPU s": time.process_time() - start, "GB": peak}


def speed(_):
    """Each size has a process of its own, whose peak of memory includes drawing the data."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        report("Synthetic: fit, on one core", pool.map(_timed_fit, [10_000, 100_000, 100_000], [4, 0.21, 4]))


def command(_):
    """The whole command: reading, the fit, five folds of three models, and the report."""
    X, y, visits = Clinic(4).draw(100_000, 0)
    arguments = (
        "fit p.csv --time time --id id --visits v.csv --visit-time time --window 3 --threads 1 --quiet"
    )
    arguments = [*arguments.split(), *(f"--landmark={at}" for at in LANDMARKS), "--out", "out"]
    with tempfile.TemporaryDirectory() as folder:
        X.join(y).round(4).to_csv(f"{folder}/p.csv", index_label="id")
        visits.round(4).to_csv(f"{folder}/v.csv", index=False)
        _, failed, used = os.wait4(
            subprocess.Popen([sys.executable, "-m", "subforest", *arguments], cwd=folder).pid, 0
        )
    assert not failed
    report(
        "Synthetic: subforest fit, on one core",
        [{"visits": len(visits), "CPU s": used.ru_utime + used.ru_stime, "GB": used.ru_maxrss / 2**20}],
    )


if __name__ == "__main__":
    parts = {"pbcseq": on_pbcseq, "truth": against_truth, "speed": speed, "command": command}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--replicates", type=int, default=10)
    options = parser.parse_args()
    parts[options.part](options.replicates)
