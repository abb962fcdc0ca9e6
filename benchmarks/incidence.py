"""`subforest incidence` on synthetic cohorts of up to a million rows, beside R's cmprsk and survival.

python benchmarks/incidence.py [RSCRIPT]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

IN_R = """
d <- read.csv(commandArgs(TRUE)[1])
test <- cmprsk::cuminc(d$time, d$status, d$group)
bands <- survival::survfit(survival::Surv(time, factor(status)) ~ group, d)
"""


def seconds(*command):
    start = time.perf_counter()
    try:
        subprocess.run(list(map(str, command)), check=True, timeout=30)
    except subprocess.TimeoutExpired:
        return "over 30 s"
    return f"{time.perf_counter() - start:.1f} s"


def main(folder):
    file, script = Path(folder, "synthetic.csv"), Path(folder, "peer.R")
    script.write_text(IN_R)
    for rows, groups in [(1000, 3), (100_000, 3), (1_000_000, 3), (1_000_000, 12)]:
        rng = np.random.default_rng(0)
        times = rng.exponential([[8], [10], [12]], (3, rows))
        cohort = {"time": times.min(axis=0), "status": times.argmin(axis=0)}
        cohort |= {"group": rng.integers(groups, size=rows), "age": rng.integers(20, 90, rows)}
        pd.DataFrame(cohort).to_csv(file, index=False)
        options = ["--time", "time", "--by", "group", "--quiet", "--out", Path(folder, "out")]
        ours = seconds(sys.executable, "-m", "subforest", "incidence", file, *options)
        theirs = seconds(sys.argv[1], script, file) if sys.argv[1:] and groups == 3 else "not run"
        print(f"{rows:,} rows, {groups} groups: {ours}, with figure and report; R {theirs}, without")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
