"""What the study spends outside its forests: per replicate, per job, and as a share of the full design.

    python benchmarks/pipeline.py

The share is projected from short timings. After a full run, results/snapshot/record.json has the real one.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from harness import best_seconds, report
from subforest.papers.behning import chunks, jobs
from subforest.papers.behning.design import Design
from subforest.papers.behning.generator import Scenario, interval_limits, simulate, stream, true_cif
from subforest.papers.behning.replicates import run_replicates, score
from subforest.papers.behning.setups import load_setup

PROJECT = Path(__file__).parents[1]
CONFIG = yaml.safe_load((PROJECT / "config/config.yaml").read_text())
DESIGN = Design.from_config(CONFIG)


def around_the_forest(scenario, limits):
    data = simulate(scenario, limits, 0)
    stream(0, "forest", scenario, 0)
    truth = true_cif(scenario, limits, data.X[~data.train])
    score(data, truth, truth)
    return data.X[data.train]


def replicate_seconds():
    """Seconds per replicate of each method, and of the work around the forest: means over scenarios."""
    seconds = {method: [] for method in [*DESIGN.methods, "around"]}
    for name, q in dict.fromkeys(cell[:2] for cell in DESIGN.cells()):
        limits = interval_limits(load_setup(name), q)
        for b in DESIGN.b:
            given = Scenario(load_setup(name), q, b), limits
            seconds["around"].append(best_seconds(lambda given=given: around_the_forest(*given), 20))
            for method in DESIGN.methods:
                recipe = DESIGN.recipe(name, method)
                call = *given, range(1), 0, method, recipe["overrides"], recipe["importance"]
                seconds[method].append(best_seconds(lambda call=call: run_replicates(*call), 2))
    return {method: np.mean(each) for method, each in seconds.items()}


def scheduled_seconds(replicates):
    """The wall time of Snakemake fitting that many chunks of one tiny forest, on one core."""
    tiny = {
        "setups": [1],
        "q": [0.4],
        "b": [1],
        "methods": ["once"],
        "replicates": replicates,
        "chunk_size": 1,
    }
    tiny["forest"] = {"n_estimators": 1}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tiny.yaml").write_text(json.dumps(tiny))
        command = [sys.executable, "-m", "snakemake", "--snakefile", PROJECT / "Snakefile", "study_tables"]
        command += ["--cores", "1", "--configfile", "tiny.yaml"]
        return best_seconds(lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True), 1)


def main():
    jobs.warm_up()
    seconds = replicate_seconds()
    report("One replicate", [{"part": name, "ms": 1000 * value} for name, value in seconds.items()])
    one, many = scheduled_seconds(1), scheduled_seconds(21)
    per_job = (many - one) / 20
    n_jobs = len(chunks.plan(Path(tempfile.gettempdir(), "none"), DESIGN, CONFIG["chunk_size"], check=False))
    fits = sum(
        DESIGN.replicates_of(cell.method) * seconds.get(cell.method, seconds["root_published"])
        for cell in DESIGN.cells()
    )
    overhead = one + per_job * n_jobs
    row = {"fitting jobs": n_jobs, "s per job": per_job, "s once": one, "s fitting": fits}
    report(
        "Imports and scheduling in the full study", [row | {"percent": 100 * overhead / (overhead + fits)}]
    )


if __name__ == "__main__":
    main()
