"""What the benchmarks share: clocks, a call to R, and the table that they print."""

import json
import os
import subprocess
import time
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent


def best_seconds(work, repeats=3, budget=5.0, clock=time.perf_counter):
    """The shortest time of up to `repeats` calls; no call starts once `budget` seconds are spent."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds)


def run_r(script, *arguments, timeout=None):
    """Run an R script of this folder on one core. Its last line of output is JSON."""
    done = subprocess.run(
        ["Rscript", HERE / script, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RF_CORES": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=timeout,
    )
    return json.loads(done.stdout.splitlines()[-1])


def report(title, rows):
    """Print a list of dicts as a table."""
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format, na_rep="")
    print(f"\n{title}\n{table}", flush=True)
