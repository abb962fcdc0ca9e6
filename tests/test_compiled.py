"""The cache of compiled code, on a copy of the package and its smallest kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import subforest

PROGRAM = "from subforest.stats.curves import *; print(aalen_johansen(np.array([[1, 1, 2]]))[0, 0])"
CALLER = """
from subforest.callee import number
from subforest.core.compilation import kernel

@kernel
def call():
    return number()
"""
CALLEE = "from subforest.core.compilation import step\n\n@step\ndef number():\n    return {}\n"


@pytest.fixture
def start(tmp_path):
    shutil.copytree(Path(subforest.__file__).parent, tmp_path / "subforest")

    def start(program=PROGRAM, **settings):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)} | settings
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "-c", program], env=os.environ | settings, text=True, **pipes
        )

    return start


def finish(process):
    """What it printed, and whether it compiled."""
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip(), "compiling" in err


def test_jobs_that_start_together_compile_once_for_each_processor(start, tmp_path):
    jobs = [start(), start(), start(), start(NUMBA_CPU_NAME="generic"), start(NUMBA_CPU_NAME="generic")]
    results = [finish(job) for job in jobs]
    assert sorted(results) == [("0.25", False)] * 3 + [("0.25", True)] * 2
    assert not list((tmp_path / "subforest").rglob("*.nbi"))  # so the package may be read-only


def test_an_edit_to_a_callee_in_another_file_is_seen(start, tmp_path):
    (tmp_path / "subforest/caller.py").write_text(CALLER)
    for number in (1, 22):
        (tmp_path / "subforest/callee.py").write_text(CALLEE.format(number))
        assert finish(start("from subforest.caller import call; print(call())")) == (str(number), True)


def test_it_runs_where_no_cache_can_be_written(start, tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(NUMBA_CACHE_DIR=str(tmp_path / "file/cache"))) == ("0.25", True)
