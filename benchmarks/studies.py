"""What the engine costs beyond the fits, and how long a large grid takes to plan.

The method keeps a core busy for exactly 10 ms. All else counts as the engine's: Snakemake, the checks,
drawing the data, the measure, saving, gathering, and the page with its figure.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SNAKEFILE = Path(__file__).parents[1] / "Snakefile"
FIT_SECONDS = 0.01
FILES = {
    "data.py": """
import numpy as np
def simulate(rng, n, **factors):
    return rng.normal(size=(n, 5)), np.column_stack([rng.exponential(size=n), rng.integers(0, 3, n)])
def true_risk(X, times, **factors):
    return np.outer(1 / (1 + np.exp(X[:, 0])), 1 - np.exp(-times))
""",
    "busy.py": f"""
import time
import numpy as np
def fit_predict(X, y, X_new, times, seed, **settings):
    end = time.thread_time() + {FIT_SECONDS}
    while time.thread_time() < end:
        pass
    return np.full((len(X_new), len(times)), 0.3)
""",
}


def run(folder, study, *arguments):
    """Wall and CPU seconds of the target `studies`."""
    for name, text in FILES.items():
        (folder / name).write_text(text)
    entry = {"generator": "data.py", "measures": ["mse"], "times": [1, 2]} | study
    (folder / "study.yaml").write_text(json.dumps({"studies": {"timed": entry}}))
    command = [sys.executable, "-m", "snakemake", "studies", "-s", SNAKEFILE, "--cores", "2", *arguments]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, "--configfile", "study.yaml"], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def overhead(fits, methods):
    study = {
        "factors": {"n": 500, "a": [1, 2, 3, 4]},
        "methods": {"busy": {"use": "busy.py", "variant": list(range(methods))}},
    }
    sizes, times = (4 * methods * 2, fits), []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            times.append(run(Path(folder), study | {"replicates": size // (4 * methods)}))
    (idle_wall, idle_cpu), (wall, cpu) = times
    added = (sizes[1] - sizes[0]) * FIT_SECONDS
    further = 2 * (wall - idle_wall) / added - 1, (cpu - idle_cpu) / added - 1
    print(f"{fits:,} fits of {methods} method(s): {wall:.1f} s on two cores, {idle_wall:.1f} s of it fixed")
    print(f"  beyond the fits, in all: {2 * wall / (fits * FIT_SECONDS) - 1:.1%} by the clock")
    print("  for each further fit: {:.1%} by the clock, {:.1%} in CPU time".format(*further))


def planning():
    study = {
        "factors": {"n": 50, **{name: list(range(10)) for name in "abc"}},
        "methods": {"busy": "busy.py"},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, replicates, arguments in [
            ("a dry run of 1,000 replicates, with the checks", 1000, ["-n"]),
            ("running one replicate", 1, []),
            ("a dry run that checks those 1,000 chunks", 1000, ["-n"]),
        ]:
            wall, cpu = run(folder, study | {"replicates": replicates}, *arguments)
            print(f"1,000 scenarios, {label}: {wall:.1f} s (CPU {cpu:.1f} s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=40_000)
    parser.add_argument("--methods", type=int, nargs="*", default=[1, 4])
    options = parser.parse_args()
    for count in options.methods:
        overhead(options.fits, count)
    planning()
