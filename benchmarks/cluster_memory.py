"""Each rule's peak memory as Slurm runs it, beside its request. It fails if one has under 10% to spare.

    python benchmarks/cluster_memory.py [quick] [default]

It needs root and Debian's Slurm, as tests/study/test_slurm.py does. The Slurm profile submits the jobs to a
one-node cluster. A job's peak is the largest sum, over all its processes, of their peak resident memory.
No job can write a cache, so each compiles what it needs, as the first on a new kind of processor would.

To save time, the study's chunks are filled with copies of two replicates, and jobs fit only the last one of
each method in one scenario. With SUBFOREST_REFERENCE, the comparison with the authors is measured too.
The other included studies are measured in the quick design only.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import yaml
from snakemake.utils import update_config

from harness import report
from subforest.papers.behning.design import Design
from subforest.simulation.run.runner import Runner
from subforest.simulation.store import Store

PROJECT = Path(__file__).parents[1]
OVERLAYS = {"quick": PROJECT / "config/quick.yaml", "default": PROJECT / "config/config.yaml"}
PARTS = ["study", "cohorts", "incidences", "fits", "predictions", "validations"]


def fill_chunks(folder, config):
    study = Design.from_config(config).study()
    runner, store = Runner(study), Store(study, folder / config["results"] / "chunks")

    @cache
    def two(method):
        rows = [
            runner.scored(data, runner.fit(method, data)) for data in (runner.draw(0, 0), runner.draw(0, 1))
        ]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    for cell in study.cells():
        count = study.replicates_of(cell) - (0 if cell.scenario else 1)  # a job must fit these last ones
        copies = {name: rows[np.arange(count) % 2] for name, rows in two(cell.method).items()}
        store.write(cell, 0, copies)


def sample(folder, jobs):
    """Note the memory of each job that is working in the folder."""
    running = defaultdict(list)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, KeyError, TypeError):
            if process.cwd() == str(folder):
                variables, words = process.environ(), process.cmdline()
                job = jobs[variables["SLURM_JOB_ID"]]
                job["asks"] = int(variables.get("SLURM_MEM_PER_NODE", job["asks"]))
                wraps = "--target-jobs" in words
                if wraps:
                    job["rule"] = words[words.index("--target-jobs") + 1].partition(":")[0]
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                running[variables["SLURM_JOB_ID"]].append((wraps, int(peak[1]) / 1024))
    for number, processes in running.items():
        job = jobs[number]
        job["peak"] = max(job["peak"], sum(size for _, size in processes))
        job["command"] = max(job["command"], sum(size for wraps, size in processes if not wraps))


def run_on_slurm(targets, overlay, folder, jobs):
    """Whether the targets were made. Their jobs' memory is added to `jobs`."""
    scratch = Path(tempfile.mkdtemp(dir=folder))
    for path in (folder, scratch):
        path.chmod(0o755)  # munge wants the way to its socket open to all
    command = ["unshare", "-n", "-m", PROJECT / "tests/study/with_slurm.sh", scratch, sys.executable]
    command += ["-m", "snakemake", *targets, "--snakefile", PROJECT / "Snakefile", "--configfile", overlay]
    command += ["--profile", PROJECT / "profiles/slurm", "--retries", 0, "--cores", 2]
    command += ["--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", 3]
    if reference := os.environ.get("SUBFOREST_REFERENCE"):
        command += ["--config", f"authors_results={reference}/study/authors"]
    cold, log = os.environ | {"NUMBA_CACHE_DIR": os.devnull}, folder / "snakemake.log"
    own = defaultdict(lambda: defaultdict(float))
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=cold, stderr=log.open("w")) as run:
        while run.poll() is None:
            sample(folder, own)
            time.sleep(0.2)
    jobs += own.values()
    if run.returncode:
        print(log.read_text()[-5000:], file=sys.stderr)
    return run.returncode == 0


def measure(overlay, folder):
    config, jobs = yaml.safe_load(OVERLAYS["default"].read_text()), []
    update_config(config, yaml.safe_load(overlay.read_text()))
    # What the fits wait for comes first: were it made after the copies, Snakemake would fit them again.
    done = run_on_slurm([f"{config['results']}/study/imputed_times.csv"], overlay, folder, jobs)
    fill_chunks(folder, config)
    done = done and run_on_slurm(["all"] if overlay == OVERLAYS["quick"] else PARTS, overlay, folder, jobs)
    tightest = {job["rule"]: job for job in sorted(jobs, key=lambda job: job["peak"] / job["asks"])}
    rows = [
        {"rule": rule, "command MB": round(job["command"]), "job MB": round(job["peak"]), "asks": job["asks"]}
        | {"spare": 1 - job["peak"] / job["asks"]}
        for rule, job in sorted(tightest.items())
    ]
    return rows, done and all(row["spare"] >= 0.1 for row in rows)


def main():
    passed = []
    for name in sys.argv[1:] or OVERLAYS:
        with tempfile.TemporaryDirectory() as folder:
            rows, fine = measure(OVERLAYS[name], Path(folder).resolve())
        report(f"The tightest job of each rule, in the {name} design", rows)
        passed.append(fine)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
