"""Runs the real Snakefile on a tiny design in a scratch folder."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import yaml

import subforest
from launching import run_snakemake
from subforest.papers.behning.catalogue import GATHERED
from subforest.papers.behning.design import Design
from subforest.simulation.run.runner import Runner
from subforest.simulation.store import Store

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
    "figure": {"formats": ["png"], "dpi": 50},
}
SHIPPED = [
    yaml.safe_load(path.read_text())["included_studies"] for path in PROJECT.glob("studies/*/study.yaml")
]
NO_OTHER_STUDIES = {"included_studies": {name: None for studies in SHIPPED for name in studies}}


def design_of(**changes):
    return Design.from_config(DEFAULTS | TINY | changes)


def fit_here(design, folder):
    """Write the design's chunks as a job would, but in this process, which is much the quicker."""
    study = design.study()
    parts = Runner(study)
    for cell in study.cells():
        cohorts = [parts.draw(cell.scenario, number) for number in range(study.replicates_of(cell))]
        rows = [parts.scored(data, parts.fit(cell.method, data)) for data in cohorts]
        Store(study, folder).write(cell, 0, {name: np.array([row[name] for row in rows]) for name in rows[0]})
    return folder


def options(folder, *arguments, cores=1, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "test.yaml").write_text(json.dumps(TINY | NO_OTHER_STUDIES | changes))
    where = ["--snakefile", PROJECT / "Snakefile", "--configfile", folder / "test.yaml"]
    return list(map(str, [*where, "-p", "--cores", cores, *arguments]))


def command(folder, *arguments, **changes):
    return [sys.executable, "-m", "snakemake", *options(folder, *arguments, **changes)]


def snakemake(folder, *arguments, source=None, fails=False, **changes):
    """What Snakemake printed. `source` is a folder with another copy of the package."""
    done = run_snakemake(folder, *options(folder, *arguments, **changes), source=source)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def edited(tmp_path, *modules, line="EDITED = 1\n"):
    source = tmp_path / "source"
    shutil.copytree(Path(subforest.__file__).parent, source / "subforest")
    for module in modules:
        assert (source / "subforest" / module).exists()
        with (source / "subforest" / module).open("a") as file:
            file.write(line)
    return source


def jobs(printed):
    """How many jobs of each rule were planned."""
    table = printed.partition("Job stats:")[2].partition("\ntotal")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}


def tables(folder):
    """The gathered tables, but for the one that holds run times."""
    names = [f"{name}.csv" for name in GATHERED if name != "fits"]
    return {name: (folder / "results/study" / name).read_bytes() for name in names}


def chunk_files(folder):
    return sorted((folder / "results/chunks").glob("setup*/*/[!.]*.npz"))
