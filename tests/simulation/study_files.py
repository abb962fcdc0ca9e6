"""Writes small studies into the working folder, and runs them without Snakemake."""

import re
from pathlib import Path
from textwrap import dedent

from subforest.simulation.options import StudyEntry
from subforest.simulation.performance import long_table
from subforest.simulation.results import gather, measure_table
from subforest.simulation.run.job import run_job
from subforest.simulation.run.plan import make_plan
from subforest.tasks.studies import build_study

MANUAL = Path(__file__).parents[2] / "docs/studies.md"
CHUNKS = Path("results/chunks")
PLAN = CHUNKS / "plans/test.json"
FILES = {
    "data.py": """
        import numpy as np
        def simulate(rng, n=40, rate=1):
            X = rng.normal(size=(n, 2))
            return X, np.column_stack([rng.exponential(1 / rate, n), rng.integers(0, 3, n)])
        def true_risk(X, times, **factors):
            return np.outer(1 / (1 + np.exp(X[:, 0])), np.ones(len(times)))
    """,
    "guess.py": """
        import numpy as np
        def fit_predict(X, y, X_new, times, seed, top=1):
            return np.random.default_rng(seed).uniform(0, top, (len(X_new), len(times)))
    """,
}
ENTRY = {
    "generator": "data.py",
    "factors": {"rate": [1, 2]},
    "methods": {"guess": "guess.py", "truth": "truth"},
    "measures": ["mse"],
    "times": [0.5, 1],
    "replicates": 6,
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))


def manual_files():
    """The manual's blocks of code that begin by naming their file."""
    blocks = re.findall(r"^```\w+\n# ((?:studies|config)/\S+)\n(.*?)^```", MANUAL.read_text(), re.M | re.S)
    return dict(blocks)


def study_of(**changes):
    return build_study("test", StudyEntry.of(**ENTRY | changes))


def planned(monkeypatch, chunk_size=1000, fits_per_job=None, **changes):
    """A plan, without the trials that take two more processes."""
    monkeypatch.setattr("subforest.simulation.run.checks.check", lambda *_: None)
    return make_plan(study_of(**changes), CHUNKS, chunk_size, fits_per_job)


def results(plan, processes=1):
    for job in reversed(range(len(plan.jobs))):
        run_job(plan, job, processes)
    fits, measures = gather(plan.study, plan.store.cells())
    return long_table(measure_table(fits, measures, plan.study.times)), fits
