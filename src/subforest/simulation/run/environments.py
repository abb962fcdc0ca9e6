"""The conda environment of a method: a YAML file that describes one, or the name or folder of one."""

import json
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from subforest.core.errors import InputError
from subforest.simulation.design.study import contents_hash, names_a_file

_HOME = Path(".snakemake/environments")  # in the working folder, which a cluster's nodes share


@cache
def prefix(conda: str) -> Path:
    """The environment's folder. One from a file is made on first use, and again when the file changes."""
    if Path(conda, "conda-meta").is_dir():
        return Path(conda).absolute()
    if not names_a_file(conda):
        known = [Path(folder) for folder in json.loads(_conda(conda, "env", "list", "--json"))["envs"]]
        if found := [folder for folder in known if folder.name == conda]:
            return found[0]
        raise InputError(f"{conda} is no file, and no conda environment.", "not-installed")
    folder = (_HOME / contents_hash(conda)[:16]).absolute()
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".made").exists():
            print(f"Making the conda environment of {conda}; this happens once.", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            _conda(conda, "env", "create", "--yes", "--quiet", "--prefix", str(folder), "--file", conda)
            folder.with_suffix(".made").touch()
    return folder


def locked(conda: str) -> str:
    """The exact packages, one on each line as `conda create --file` takes them. Comments give pip's."""
    records = [json.loads(path.read_bytes()) for path in sorted(prefix(conda).glob("conda-meta/*.json"))]
    lines = [f"{record['name']}={record['version']}={record['build']}" for record in records]
    installed = distributions(path=[str(path) for path in prefix(conda).glob("lib/python*/site-packages")])
    by_pip = {each for each in installed if (each.read_text("INSTALLER") or "").strip() != "conda"}
    return "\n".join([*lines, *sorted({f"# pip: {each.name}=={each.version}" for each in by_pip}), ""])


def _conda(environment: str, *arguments: str) -> str:
    if not (program := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        raise InputError(f"The environment {environment} needs micromamba, mamba or conda.", "not-installed")
    done = subprocess.run(
        [program, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise InputError(f"{program} failed on {environment}: {(done.stderr or done.stdout).strip()}")
    return done.stdout
