"""One job of a study: it fits the replicates that its plan gives it, and saves them as it goes."""

import time
from collections import defaultdict

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation.design.study import Cell
from subforest.simulation.run.job_progress import JobProgress
from subforest.simulation.run.plan import Missing, Plan, by_replicate
from subforest.simulation.run.pool import Task, run_tasks
from subforest.simulation.store import Arrays, concatenated

_SAVE_EVERY = 60  # seconds; about this much work is lost if the job is killed outright


def run_job(plan: Plan, job: int, processes: int) -> None:
    study = plan.study
    if study.fingerprint() != plan.fingerprint:
        raise InputError(
            f"The study {study.name} was planned for other code than this job has: a file changed during the "
            "run, or the job's environment holds another version of subforest."
        )
    wanted = plan.jobs[job].share_of(plan.store.missing())
    unsaved: dict[Cell, dict[int, Arrays]] = defaultdict(dict)
    progress, last_saved = JobProgress(study, wanted, processes), time.monotonic()

    def save(*cells: Cell) -> None:
        """Write a chunk for each run of consecutive replicates."""
        for cell in cells:
            numbers = np.array(sorted(unsaved[cell]))
            for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1):
                plan.store.write(cell, run[0], concatenated([unsaved[cell][number] for number in run]))
            del unsaved[cell]

    try:
        for result in run_tasks(study, _tasks(wanted), processes):
            cell = Cell(result.scenario, result.method)
            unsaved[cell][result.number] = {name: np.array([value]) for name, value in result.values.items()}
            progress.add(result)
            if len(unsaved[cell]) >= plan.chunk_size or not progress.left[cell]:
                save(cell)
            if time.monotonic() - last_saved > _SAVE_EVERY:
                save(*unsaved)
                last_saved = time.monotonic()
    finally:
        save(*unsaved)
    progress.finish()


def _tasks(wanted: Missing) -> list[Task]:
    """One replicate of each scenario comes first: a fault then shows early, and the time left is known."""
    tasks = [Task("fit", *replicate, tuple(methods)) for replicate, methods in by_replicate(wanted)]
    first = {task.scenario: task for task in reversed(tasks)}
    return sorted(tasks, key=lambda task: task is not first[task.scenario])
