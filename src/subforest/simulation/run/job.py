"""One job of a study: it fits the replicates that its plan gives it, and saves them as it goes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation.design.study import Cell
from subforest.simulation.run.job_progress import JobProgress
from subforest.simulation.run.plan import Plan, by_replicate
from subforest.simulation.run.pool import Result, Task, run_tasks
from subforest.simulation.store import Arrays, concatenated

_AT_STAKE = 60  # seconds of a scenario's fits that may be unsaved, and so lost if the job is killed outright


def run_job(plan: Plan, job: int, processes: int) -> None:
    study = plan.study
    if study.fingerprint() != plan.fingerprint:
        raise InputError(
            f"The study {study.name} was planned for other code than this job has: a file changed during the "
            "run, or the job's environment holds another version of subforest."
        )
    wanted = plan.still_missing(job)
    unsaved, progress = _Unsaved(plan, wanted), JobProgress(study, wanted, processes)
    try:
        for result in run_tasks(study, _tasks(wanted), processes):
            unsaved.add(result)
            progress.add(result)
    finally:
        unsaved.save_all()
    progress.finish()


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
        self.rows: dict[int, dict[int, dict[int, Arrays]]] = defaultdict(lambda: defaultdict(dict))
        self.seconds: dict[int, float] = defaultdict(float)
        self.left: Counter[int] = Counter()
        for cell, numbers in wanted.items():
            self.left[cell.scenario] += len(numbers)

    def add(self, result: Result) -> None:
        scenario, rows = result.scenario, self.rows[result.scenario][result.method]
        rows[result.number] = {name: np.array([value]) for name, value in result.values.items()}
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
        """Write a chunk for each run of consecutive replicates."""
        rows = self.rows[cell.scenario][cell.method]
        numbers = np.array(sorted(rows), int)
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if rows else ():
            self.plan.store.write(cell, run[0], concatenated([rows[number] for number in run]))
        del self.rows[cell.scenario][cell.method]
