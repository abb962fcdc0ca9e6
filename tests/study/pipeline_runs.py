"""Runs the real Snakefile on a tiny design in a scratch folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

PROJECT = Path(__file__).parents[2]
DEFAULTS = yaml.safe_load((PROJECT / "config/config.yaml").read_text())
TINY = {
    "replicates": 4,
    "setups": [1],
    "q": [0.4],
    "b": [1],
    "n": 120,
    "p": 7,
    "k": 6,
    "methods": ["reference", "node"],
    "forest": DEFAULTS["forest"] | {"n_estimators": 10},
    "calibrated": {"n_estimators": 10},
}


def command(folder, *arguments, cores=2, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "test.yaml").write_text(json.dumps(TINY | changes))
    where = ["--snakefile", PROJECT / "Snakefile", "--configfile", folder / "test.yaml"]
    return list(map(str, [sys.executable, "-m", "snakemake", *where, "-p", "--cores", cores, *arguments]))


def snakemake(folder, *arguments, source=None, fails=False, **changes):
    """What Snakemake printed. `source` is a folder with another copy of the package."""
    done = subprocess.run(
        command(folder, *arguments, **changes),
        cwd=folder,
        env=os.environ | ({"PYTHONPATH": str(source)} if source else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def jobs(printed):
    """How many jobs of each rule were planned."""
    table = printed.partition("Job stats:")[2].partition("\ntotal")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}


def tables(folder):
    found = {path.name: path.read_bytes() for path in (folder / "results/study").glob("[!.]*.csv")}
    assert "replicates.csv" in found
    return found


def chunk_files(folder):
    return sorted((folder / "results/chunks").glob("*/*/[!.]*.npz"))
