"""One job of a study: it fits the replicates that its plan gives it, and saves them as it goes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation.chunks import Arrays
from subforest.simulation.pace import Pace
from subforest.simulation.plan import Plan, by_replicate
from subforest.simulation.pool import Result, Task, run_tasks
from subforest.simulation.study import Cell

_AT_STAKE = 60  # seconds of a scenario's fits that may be unsaved, and so lost if the job is killed outright


def run_job(plan: Plan, job: int, processes: int) -> None:
    study = plan.study
    if study.fingerprint() != plan.fingerprint:
        raise InputError(
            f"The study {study.name} was planned for other code than this job has: a file changed during the "
            "run, or the job's environment holds another version of subforest."
        )
    wanted = plan.still_missing(job)
    unsaved, pace = _Unsaved(plan, wanted), Pace(study, wanted, processes)
    try:
        for result in run_tasks(study, _tasks(wanted), processes):
            unsaved.add(result)
            pace.add(result)
    finally:
        unsaved.save_all()
    pace.finish()


def _tasks(wanted: dict[Cell, list[int]]) -> Iterator[Task]:
    """One replicate of each scenario comes first: a fault then shows early, and the time left is known."""
    scenarios = by_replicate(wanted)
    for turn in (slice(1), slice(1, None)):
        for scenario, replicates in scenarios.items():
            for number, methods in replicates[turn]:
                yield Task(scenario, number, tuple(methods))


class _Unsaved:
    """Results wait here until their scenario is done, a chunk is full, or too much work is at stake."""

    def __init__(self, plan: Plan, wanted: dict[Cell, list[int]]) -> None:
        self.plan = plan
        self.rows: dict[int, dict[int, dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
        self.seconds: dict[int, float] = defaultdict(float)
        self.left: Counter[int] = Counter()
        for cell, numbers in wanted.items():
            self.left[cell.scenario] += len(numbers)

    def add(self, result: Result) -> None:
        scenario, rows = result.scenario, self.rows[result.scenario][result.method]
        rows[result.number] = result.values
        self.seconds[scenario] += result.values["seconds"]
        self.left[scenario] -= 1
        if len(rows) >= self.plan.chunk_size:
            self._save(Cell(scenario, result.method))
        if not self.left[scenario] or self.seconds[scenario] > _AT_STAKE:
            self._save_scenario(scenario)

    def save_all(self) -> None:
        for scenario in list(self.rows):
            self._save_scenario(scenario)

    def _save_scenario(self, scenario: int) -> None:
        for method in list(self.rows[scenario]):
            self._save(Cell(scenario, method))
        self.seconds[scenario] = 0

    def _save(self, cell: Cell) -> None:
        """A chunk for each run of consecutive replicates."""
        study, rows = self.plan.study, self.rows[cell.scenario][cell.method]
        numbers = np.array(sorted(rows), int)
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if rows else ():
            path = study.store.path(Path(self.plan.folder), study.fields(cell), (run[0], run[-1]))
            study.store.write(path, _stacked([rows[number] for number in run]))
        del self.rows[cell.scenario][cell.method]


def _stacked(rows: list[dict[str, Any]]) -> Arrays:
    """A row for each replicate. A failed fit has no measures, so they are NaN."""
    examples = {name: value for row in rows for name, value in row.items()}
    blanks = {name: np.full(np.shape(value), np.nan) for name, value in examples.items()}
    return {name: np.array([row.get(name, blank) for row in rows]) for name, blank in blanks.items()}
