"""The jobs that simulate and fit. There are hundreds, so they import no more than numpy and numba."""

import time
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.papers.behning.chunks import CHUNK, LIMITS
from subforest.papers.behning.design import fingerprint
from subforest.papers.behning.generator import Scenario, interval_limits
from subforest.papers.behning.setups import load_setup
from subforest.simulation.chunks import Store


def warm_up() -> None:
    """Compile everything that a fit needs, once, so that the jobs do not queue for it."""
    from subforest.papers.behning.replicates import run_replicates

    scenario, limits = Scenario(load_setup(1), 0.4, 1, n=60, p=6, k=3), np.array([0.5, 1.0])
    for method in ("once", "calibrated"):
        run_replicates(scenario, limits, range(1), 0, method, {"n_estimators": 2}, importance=True)


def write_limits(population: dict[str, Any], path: Path) -> None:
    setup, q = load_setup(population["setup"]), float(_current(population, LIMITS, path)["q"])
    limits = interval_limits(setup, q, population["p"], population["k"], population["seed"])
    LIMITS.write(path, {"limits": limits})


def write_chunks(recipe: dict[str, Any], files: list[Path]) -> None:
    """Fit the replicates that each chunk among the files names. The others are the limits of their q."""
    from subforest.papers.behning.replicates import run_replicates

    limits = {LIMITS.fields(path)["q"]: LIMITS.read(path)["limits"] for path in filter(LIMITS.holds, files)}
    setup = load_setup(recipe["setup"])
    options = {name: recipe[name] for name in ("seed", "method", "overrides", "importance")}
    for path in filterfalse(LIMITS.holds, files):
        fields, (first, last), start = _current(recipe, CHUNK, path), CHUNK.bounds(path), time.perf_counter()
        scenario = Scenario(setup, float(fields["q"]), float(fields["b"]), *(recipe[size] for size in "npk"))
        numbers = range(first, last + 1)
        results = run_replicates(scenario, limits[fields["q"]], numbers, **options)
        seconds = np.full(len(numbers), (time.perf_counter() - start) / len(numbers))
        CHUNK.write(path, results | {"seconds": seconds})


def _current(settings: dict[str, Any], store: Store, path: Path) -> dict[str, str]:
    if fingerprint(settings) != store.fields(path)["key"]:
        raise InputError(
            f"{path} was planned for other code than this job has: the source changed during the run, or the "
            "job's environment holds another version of subforest."
        )
    return store.fields(path)
