"""Which replicates of a study are missing, and which job fits them.

Chunks are no job's declared output, or Snakemake would delete the finished ones when a job fails. A job
instead leaves a flag. Planning removes the flag of any job that still has work to do.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from subforest.core.files import atomic
from subforest.simulation.design.study import Cell, Study
from subforest.simulation.run import checks
from subforest.simulation.store import Store


class Span(NamedTuple):
    """Consecutive replicates of one cell."""

    scenario: int
    method: int
    first: int
    last: int


@dataclass(frozen=True)
class Plan:
    study: Study
    fingerprint: str
    folder: str  # of the chunks
    chunk_size: int
    fits_per_job: int | None  # None for one job, which takes every core
    left_out: dict[str, str]  # optional methods that cannot run here, and why
    jobs: list[list[Span]]

    @classmethod
    def read(cls, path: Path) -> "Plan":
        values = json.loads(path.read_text(encoding="utf-8"))
        jobs = [[Span(*span) for span in job] for job in values["jobs"]]
        return cls(**values | {"study": Study.from_json(values["study"]), "jobs": jobs})

    @classmethod
    def last(cls, path: Path) -> "Plan | None":
        """The plan of an earlier run, unless there is none, or it cannot be read."""
        try:
            return cls.read(path)
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write(self, path: Path) -> None:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        with atomic(path) as draft:
            draft.write_text(json.dumps(values | {"study": self.study.to_json()}), encoding="utf-8")

    @cached_property
    def store(self) -> Store:
        return Store(self.study, Path(self.folder))

    def fits(self, job: int) -> int:
        return sum(span.last - span.first + 1 for span in self.jobs[job])

    def still_missing(self, job: int) -> dict[Cell, list[int]]:
        """The job's replicates that no chunk holds, by cell. An earlier attempt may have saved some."""
        return _within(self.store.missing(), self.jobs[job])


def plan_path(folder: Path, name: str) -> Path:
    return folder / "plans" / f"{name}.json"


def flag_path(folder: Path, name: str, job: int | str) -> Path:
    return folder / "plans" / f"{name}.{job}.done"


def make_plan(study: Study, folder: Path, chunk_size: int = 1000, fits_per_job: int | None = None) -> Plan:
    """Check the study and its chunks, and write the plan. One that still serves is left as it is."""
    path, (study, left_out) = plan_path(folder, study.name), checks.without_missing_methods(study, folder)
    if missing := Store(study, folder).missing(check=True):
        checks.check(study, path.with_suffix(".checked"))
    jobs = _jobs(missing, fits_per_job)
    plan = Plan(study, study.fingerprint(), str(folder), chunk_size, fits_per_job, left_out, jobs)
    old = Plan.last(path)
    if old and _serves(old, plan, missing):
        for job, spans in enumerate(old.jobs):
            if _within(missing, spans):
                flag_path(folder, study.name, job).unlink(missing_ok=True)
        return old
    for flag in path.parent.glob(flag_path(folder, study.name, "[0-9]*").name):
        flag.unlink()
    plan.write(path)
    return plan


def _serves(old: Plan, new: Plan, missing: dict[Cell, list[int]]) -> bool:
    """Jobs of the old plan may be waiting in a cluster's queue, so it changes only if it must."""
    if old.study.to_json() != new.study.to_json():
        return False
    if (old.fingerprint, old.folder, old.left_out) != (new.fingerprint, new.folder, new.left_out):
        return False
    alike = (old.chunk_size, old.fits_per_job) == (new.chunk_size, new.fits_per_job)
    return not missing or (alike and _within(missing, [span for job in old.jobs for span in job]) == missing)


def by_replicate(missing: dict[Cell, list[int]]) -> dict[int, list[tuple[int, list[int]]]]:
    """For each scenario, its replicates in order, each with the methods that lack it."""
    methods: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell, numbers in missing.items():
        for number in numbers:
            methods[cell.scenario][number].append(cell.method)
    return {scenario: sorted(own.items()) for scenario, own in methods.items()}


def _within(missing: dict[Cell, list[int]], spans: list[Span]) -> dict[Cell, list[int]]:
    given: dict[Cell, set[int]] = defaultdict(set)
    for scenario, method, first, last in spans:
        given[Cell(scenario, method)].update(range(first, last + 1))
    found = {cell: [n for n in missing.get(cell, ()) if n in numbers] for cell, numbers in given.items()}
    return {cell: numbers for cell, numbers in found.items() if numbers}


def _jobs(missing: dict[Cell, list[int]], fits_per_job: int | None) -> list[list[Span]]:
    """Jobs of about equal numbers of fits. All methods of a replicate share one, so it is drawn once."""
    total = sum(map(len, missing.values()))
    count = math.ceil(total / (fits_per_job or total)) if total else 0
    jobs: list[list[list[int]]] = [[] for _ in range(count)]
    dealt, open_spans = 0, dict[tuple[int, int, int], list[int]]()
    for scenario, by_number in by_replicate(missing).items():
        for number, methods in by_number:
            job = dealt * count // total
            dealt += len(methods)
            for method in methods:
                span = open_spans.get((job, scenario, method))
                if span and span[-1] == number - 1:
                    span[-1] = number
                else:
                    open_spans[job, scenario, method] = [scenario, method, number, number]
                    jobs[job].append(open_spans[job, scenario, method])
    return [[Span(*span) for span in job] for job in jobs if job]
