"""Runs Snakemake in a process of its own, forked from one that has imported it.

Importing Snakemake is three quarters of a launch. The package is still imported anew by every run, so this
file must not import it at its top.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["snakemake.cli", "numba", "pydantic", "scipy.special"])


def run_snakemake(folder, *arguments, source=None):
    """Its `stdout` has all that was printed. `source` is a folder with another copy of the package."""
    arguments, environment = list(map(str, arguments)), dict(os.environ)
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as printed:
        process = _FORKS.Process(target=_main, args=(folder, arguments, environment, source, printed.name))
        process.start()
        process.join()
        return CompletedProcess(arguments, process.exitcode, printed.read())


def mark_compiled(folder):
    """Spare a run the job that compiles. Its other jobs then compile whatever they lack."""
    from subforest.core.fingerprint import source_hash

    chunks = Path(folder, "results/chunks")
    chunks.mkdir(parents=True, exist_ok=True)
    (chunks / f"compiled_{source_hash('subforest.papers.behning.warm_up')}").touch()


def _main(folder, arguments, environment, source, printed):
    from snakemake.cli import main

    assert "subforest" not in sys.modules
    gc.freeze()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if source:
        sys.path.insert(0, str(source))
        os.environ["PYTHONPATH"] = str(source)
    with open(printed, "a") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv[1:] = arguments
    main()
