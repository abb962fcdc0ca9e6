"""Which replicates of a study are missing, and which job fits them.

Chunks are no job's declared output, or Snakemake would delete the finished ones when a job fails. A job
instead leaves a flag. Planning removes the flag of any job that still has work to do.
"""

import json
import math
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from subforest.core.files import atomic
from subforest.simulation.design.study import Cell, Study
from subforest.simulation.run import checks
from subforest.simulation.store import Store

Missing = dict[Cell, list[int]]  # the replicates that each cell lacks


class Job(NamedTuple):
    """A job fits whatever is missing from its `first` to its `last` pair of a scenario and a replicate."""

    first: tuple[int, int]
    last: tuple[int, int]
    fits: int  # as planned, which sets the time that the job asks for

    def share_of(self, missing: Missing) -> Missing:
        found = {
            cell: [number for number in numbers if self.first <= (cell.scenario, number) <= self.last]
            for cell, numbers in missing.items()
            if self.first[0] <= cell.scenario <= self.last[0]
        }
        return {cell: numbers for cell, numbers in found.items() if numbers}


@dataclass(frozen=True)
class Plan:
    study: Study
    fingerprint: str
    folder: str  # of the chunks
    chunk_size: int
    fits_per_job: int | None  # None for one job, which takes every core
    left_out: dict[str, str]  # optional methods that cannot run here, and why
    jobs: list[Job]

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return TypeAdapter(cls).validate_python(json.loads(path.read_bytes()))

    @classmethod
    def last(cls, path: Path) -> "Plan | None":
        """The plan of an earlier run, unless there is none, or it cannot be read."""
        try:
            return cls.read(path)
        except (OSError, ValueError):
            return None

    @cached_property
    def store(self) -> Store:
        return Store(self.study, Path(self.folder))


def plan_path(folder: Path, name: str) -> Path:
    return folder / "plans" / f"{name}.json"


def flag_path(folder: Path, name: str, job: int | str) -> Path:
    return folder / "plans" / f"{name}.{job}.done"


def make_plan(study: Study, folder: Path, chunk_size: int = 1000, fits_per_job: int | None = None) -> Plan:
    """Check the study and its chunks, and write the plan. One that is still valid is left as it is."""
    path, (study, left_out) = plan_path(folder, study.name), checks.without_missing_methods(study, folder)
    if missing := Store(study, folder).missing(check=True):
        checks.check(study, path.with_suffix(".checked"))
    jobs = _jobs(missing, fits_per_job)
    plan = Plan(study, study.fingerprint(), str(folder), chunk_size, fits_per_job, left_out, jobs)
    old = Plan.last(path)
    if old and _is_still_valid(old, plan, missing):
        for number, job in enumerate(old.jobs):
            if job.share_of(missing):
                flag_path(folder, study.name, number).unlink(missing_ok=True)
        return old
    for flag in path.parent.glob(flag_path(folder, study.name, "[0-9]*").name):
        flag.unlink()
    with atomic(path) as draft:
        draft.write_text(json.dumps(asdict(plan)), encoding="utf-8")
    return plan


def by_replicate(missing: Missing) -> list[tuple[tuple[int, int], list[int]]]:
    """Each pair of a scenario and a replicate, in order, with the methods that lack it."""
    methods = defaultdict(list)
    for cell, numbers in missing.items():
        for number in numbers:
            methods[cell.scenario, number].append(cell.method)
    return sorted(methods.items())


def _is_still_valid(old: Plan, new: Plan, missing: Missing) -> bool:
    """Jobs of the old plan may be waiting in a cluster's queue, so it changes only if it must."""
    if (repr(old.study), old.fingerprint) != (repr(new.study), new.fingerprint):
        return False
    if (old.folder, old.left_out) != (new.folder, new.left_out):
        return False
    covered = sum(min(job.fits, _count(job.share_of(missing))) for job in old.jobs)
    alike = (old.chunk_size, old.fits_per_job) == (new.chunk_size, new.fits_per_job)
    return not missing or (alike and covered == _count(missing))


def _jobs(missing: Missing, fits_per_job: int | None) -> list[Job]:
    """Jobs of about equal numbers of fits. All methods of a replicate share one, so it is drawn once."""
    jobs, assigned, total = dict[int, Job](), 0, _count(missing)
    for replicate, methods in by_replicate(missing):
        number = assigned * math.ceil(total / (fits_per_job or total)) // total
        first, _, fits = jobs.get(number, (replicate, replicate, 0))
        jobs[number] = Job(first, replicate, fits + len(methods))
        assigned += len(methods)
    return list(jobs.values())


def _count(missing: Missing) -> int:
    return sum(map(len, missing.values()))
