import os
import shutil

import pytest
from filelock import FileLock

from study.pipeline_runs import snakemake


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A function that fills a folder once for all of pytest's workers. Do not change that folder."""
    home = tmp_path_factory.getbasetemp()
    home = home.parent if "PYTEST_XDIST_WORKER" in os.environ else home

    def folder(name, fill):
        with FileLock(home / f"{name}.lock"):
            if not (home / f"{name}.done").exists():
                fill(home / name)
                (home / f"{name}.done").touch()
        return home / name

    return folder


@pytest.fixture
def finished(shared):
    """A folder in which the tiny design has run as far as its tables."""
    return shared("finished", lambda folder: snakemake(folder, "study_tables", cores=2))


@pytest.fixture
def rerun(finished, tmp_path):
    """A copy of that folder."""
    return shutil.copytree(finished, tmp_path / "run")
