"""Keeps a run of the pipeline from removing a file of the user's.

Snakemake deletes a job's log and outputs before it runs. So each is recorded when its job ends, and the next
run first checks that they are still what was recorded.
"""

import shutil
import threading
import time
from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from subforest.core.errors import InputError
from subforest.core.files import claim, is_ours, recorded_hashes
from subforest.core.phrases import counted, listing

_LABEL = "pipeline"


class Written(NamedTuple):
    """The files of one job, which Snakemake deletes before it runs."""

    outputs: list[Path]
    log: Path

    def is_unrecorded(self) -> bool:
        """Whether the job has run and left no record, as when the run was killed."""
        return self.log.exists() and not recorded_hashes(self.log)


class Outputs:
    """The files of one run. Those of unknown origin are moved into a new folder below RESULTS/earlier."""

    def __init__(self, results: Path, say: Callable[[str], None]) -> None:
        self._results, self._say = results, say
        self._jobs: Mapping[int, Written] = {}
        self._running: set[int] = set()
        self._lock = threading.Lock()

    def expect(self, jobs: Mapping[int, Written]) -> None:
        """Refuse the run, with nothing touched, if one of these jobs would replace a file of the user's."""
        theirs, unrecorded = list[Path](), [job.log for job in jobs.values() if not is_ours(job.log)]
        for job in jobs.values():
            for file in (file for file in job.outputs if not is_ours(file)):
                (unrecorded if job.is_unrecorded() and not recorded_hashes(file) else theirs).append(file)
        if theirs:
            raise InputError(
                f"The run would replace {listing(theirs, 50)}, which the pipeline has no record of writing, "
                f"or which changed since: move or delete {'it' if len(theirs) == 1 else 'them'}, or choose "
                "other folders with `results` and `figures`.",
                code="not-ours",
            )
        self._move_aside(unrecorded)
        self._jobs = jobs

    def start(self, number: int) -> None:
        with self._lock:
            if job := self._jobs.get(number):
                self._running.add(number)
                claim([job.log, *job.outputs], _LABEL, ours=False)

    def finish(self, *numbers: int) -> None:
        """Record what these jobs left, or without numbers all that were started."""
        with self._lock:
            for number in self._running.intersection(numbers or self._running):
                self._running.remove(number)
                outputs, log = self._jobs[number]
                claim([*(file for file in outputs if file.is_file() and file.stat().st_size), log], _LABEL)

    def write_index(self, write: Callable[[Path], None]) -> Path:
        """Write index.html. If that is a file of the user's, write index-2.html, and so on."""
        usual = self._results / "index.html"
        paths = chain([usual], (usual.with_stem(f"index-{number}") for number in count(2)))
        write(path := next(filter(is_ours, paths)))
        claim([path], _LABEL)
        return path

    def _move_aside(self, files: list[Path]) -> None:
        folder = self._results / "earlier" / str(time.time_ns())
        for file in files:
            inside = file.relative_to(self._results) if file.is_relative_to(self._results) else file
            target = folder.joinpath(*(part for part in inside.parts if part not in ("..", inside.anchor)))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
        if files:
            self._say(f"Kept in {folder}: {counted(len(files), 'earlier file')} that you may have edited.")
