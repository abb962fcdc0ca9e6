"""What is refused before any job: a file that does not load, a bad setting, or a file's own random numbers.

Such numbers would give each method other data, or other data than the truth describes, and no run could be
repeated. They show as a difference between two processes, or between two calls in one.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic
from subforest.simulation.design.study import Method, Study, names_a_file, spelled
from subforest.simulation.run.environments import prefix
from subforest.simulation.run.pool import Task, run_tasks
from subforest.simulation.store import RUN_RESULTS, Store

_MOST_SCENARIOS = 50
_TIMEOUT = 20  # seconds; a slower method goes unchecked

Finding = tuple[int, str, np.ndarray]  # the scenario, what computed the numbers, and the numbers


def check(study: Study, passed: Path) -> None:
    """Raise an InputError if the study is at fault. `passed` holds the last fingerprint that passed."""
    if passed.exists() and passed.read_text("utf-8") == study.fingerprint():
        return
    for conda in {method.conda for method in study.methods if method.conda}:
        prefix(conda)
    methods = [replace(each, timeout=min(each.timeout or _TIMEOUT, _TIMEOUT)) for each in study.methods]
    trials, seen = _trials(study), dict[tuple[int, str], np.ndarray]()
    with ThreadPoolExecutor(2) as threads:
        rounds = [[Task("settings"), *trials], trials * 2]
        first, second = threads.map(partial(_findings, replace(study, methods=methods)), rounds)
    for scenario, name, numbers in first + second:
        before = seen.setdefault((scenario, name), numbers)
        if np.shape(before) != np.shape(numbers) or not np.allclose(before, numbers, 1e-6, equal_nan=True):
            raise InputError(
                f"{name} draws random numbers of its own: it gave two results for one replicate. A generator "
                "must draw from the `rng` that it is given, a method from its `seed`, and nothing else."
            )
    with atomic(passed) as draft:
        draft.write_text(study.fingerprint(), "utf-8")


def without_missing_methods(study: Study, folder: Path) -> tuple[Study, dict[str, str]]:
    """The study less its optional methods that cannot run here, and the reason for each, by name.

    A method whose replicates are all on disk need not run.
    """
    if not any(method.optional for method in study.methods):
        return study, {}
    wanted = {study.methods[cell.method].name for cell in Store(study, folder).missing()}
    optional = {method.name: method for method in study.methods if method.optional and method.name in wanted}
    with ThreadPoolExecutor(2) as threads:
        reasons = threads.map(partial(_why_it_cannot_run, study), optional.values())
    left_out = {name: reason for name, reason in zip(optional, reasons, strict=True) if reason}
    if not (methods := [method for method in study.methods if method.name not in left_out]):
        raise InputError(f"No method can run: {next(iter(left_out.values()))}")
    return replace(study, methods=methods), left_out


def _why_it_cannot_run(study: Study, method: Method) -> str:
    if method.part.is_r and not method.conda and not shutil.which("Rscript"):
        return "R is not installed: Rscript is not on the PATH."
    try:
        list(run_tasks(replace(study, methods=[method]), [Task("settings")], 1, quiet=True))
    except InputError as error:
        if error.code != "not-installed":
            raise
        return str(error).replace(method.part.source, Path(method.part.source).name)
    return ""


def _trials(study: Study) -> list[Task]:
    """Try a user's generator and measures at each level of each factor, and methods in one scenario."""
    tasks, levels = list[Task](), set[tuple[str, str]]()
    has_files = any(part.is_file for part in (study.generator, *study.measures))
    for scenario, factors in enumerate(study.scenarios):
        own = {(name, spelled(value)) for name, value in factors.items()}
        if (has_files or any(map(names_a_file, factors.values()))) and (not tasks or own - levels):
            tasks.append(Task("scenario", scenario))
            levels |= own
    files = tuple(position for position, method in enumerate(study.methods) if method.part.is_file)
    return tasks[:_MOST_SCENARIOS] + ([Task("methods", methods=files)] if files else [])


def _findings(study: Study, tasks: list[Task]) -> list[Finding]:
    found = []
    for scenario, _, method, values in run_tasks(study, tasks, 1, quiet=True):
        found += [(scenario, name, numbers) for name, numbers in values.get("examined", {}).items()]
        results = [numbers for name, numbers in values.items() if name not in ("examined", *RUN_RESULTS)]
        if results:
            found.append((scenario, f"The method {study.methods[method].label}", np.hstack(results)))
    return found
