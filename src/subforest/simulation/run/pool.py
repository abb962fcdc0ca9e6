"""Runs replicates in other processes, so that a method which crashes or hangs costs only that one fit."""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from mmap import mmap
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any, Literal, NamedTuple

from subforest.core.errors import InputError
from subforest.simulation.design.study import Study

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_UTF_8 = {"PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"}  # or the locale would decide which fits fail
# Where fits are quick, waking up for each result would add a tenth to their time. So each process has a queue
# of tasks, which is limited in seconds and in length, and their results are collected after a short sleep.
_QUEUE_SECONDS, _QUEUE_LENGTH, _SLEEP = 0.2, 20, 0.05


class Task(NamedTuple):
    """Work for a process. To "fit" is to fit and score these methods on one replicate of one scenario.

    The other kinds serve `checks`. "methods" fits without scoring, and has a result for each method.
    "scenario" tries the generator and the measures, and "settings" loads the files and checks the settings.
    Those two fit nothing, so they leave `methods` as it is, and have one result.
    """

    kind: Literal["fit", "methods", "scenario", "settings"]
    scenario: int = 0
    number: int = 0
    methods: tuple[int, ...] = (0,)


class Result(NamedTuple):
    scenario: int
    number: int
    method: int
    values: dict[str, Any]


def run_tasks(study: Study, tasks: Iterable[Task], processes: int, quiet: bool = False) -> Iterator[Result]:
    """Yield each fit's results as they come. With `quiet`, what the user's code prints is dropped."""
    pending = iter(tasks)
    with tempfile.TemporaryDirectory(prefix="subforest-") as scratch:
        workers = [_Worker(study, Path(scratch, str(number)), quiet) for number in range(processes)]
        try:
            while True:
                for worker in workers:
                    while worker.has_room() and (task := next(pending, None)):
                        worker.give(task)
                if not (busy := [worker for worker in workers if worker.tasks]):
                    return
                if all(len(worker.tasks) > _QUEUE_LENGTH / 4 for worker in busy):
                    time.sleep(min(_SLEEP, *(worker.seconds_queued() / 2 for worker in busy)))
                ready = wait([worker.pipe for worker in busy], 0.2)
                for worker in busy:
                    if worker.pipe in ready:
                        yield worker.receive()
                        while worker.tasks and worker.pipe.poll():
                            yield worker.receive()
                    elif worker.is_late():
                        yield worker.time_out()
        finally:
            for worker in workers:
                worker.stop()


def shared_clock(folder: Path) -> Any:
    """One number that both processes see: when the fit under way began, or NaN between fits."""
    with (folder / "clock").open("a+b") as file:
        file.truncate(8)
        return memoryview(mmap(file.fileno(), 8)).cast("d")


class _Worker:
    """A process, and the tasks that it has not finished. It starts when it first has one."""

    def __init__(self, study: Study, scratch: Path, quiet: bool) -> None:
        scratch.mkdir()
        (scratch / "study.pickle").write_bytes(pickle.dumps(study))
        self.study, self.scratch, self.quiet, self.began = study, scratch, quiet, shared_clock(scratch)
        self.tasks: deque[Task] = deque()
        self.process: Any = None
        self.pipe: Any = None
        self.last_took, self.spent = math.inf, 0.0  # the seconds of its last task, and of this one so far

    def has_room(self) -> bool:
        return not self.tasks or (self.seconds_queued() < _QUEUE_SECONDS and len(self.tasks) < _QUEUE_LENGTH)

    def seconds_queued(self) -> float:
        return self.last_took * len(self.tasks)

    def give(self, task: Task) -> None:
        if not self.process:
            self._start()
        self.tasks.append(task)
        with suppress(ConnectionError):  # `receive` will find that it has died
            self.pipe.send(tuple(task))

    def receive(self) -> Result:
        try:
            values = self.pipe.recv()
        except (EOFError, ConnectionError):
            from subforest.simulation.run.external_method import STOPPING, Stopped, crashed

            if (status := self.process.wait()) in STOPPING:
                raise Stopped(status) from None
            if math.isnan(self.began[0]):
                raise InputError(f"The generator or a measure crashed. {crashed(status)}") from None
            return self._restart(crashed(status))
        if isinstance(values, InputError):
            raise values
        return self._finish(values)

    def is_late(self) -> bool:
        limit = self.study.methods[self.tasks[0].methods[0]].timeout
        return bool(limit and time.monotonic() - self.began[0] > limit and not self.pipe.poll())

    def time_out(self) -> Result:
        return self._restart(f"It took over {self.study.methods[self.tasks[0].methods[0]].timeout:g} s.")

    def stop(self) -> None:
        """End the process, and any that it started."""
        if self.process:
            import psutil

            if self.process.poll() is None:
                parent = psutil.Process(self.process.pid)
                for process in (parent, *parent.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            self.process.wait()
            self.pipe.close()
            self.process = None

    def _start(self) -> None:
        """All that it prints goes to this process's stdout, which is the log. Our stderr is the terminal."""
        (self.pipe, theirs), self.began[0] = Pipe(), math.nan
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pum", f"{__package__}.worker", self.scratch, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if self.quiet else None,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=os.environ | dict.fromkeys(_ONE_THREAD, "1") | _UTF_8 | {"TMPDIR": str(self.scratch)},
            )

    def _finish(self, values: dict[str, Any]) -> Result:
        task = self.tasks.popleft()
        self.spent += values.get("seconds", math.inf)
        if len(task.methods) > 1:
            self.tasks.appendleft(task._replace(methods=task.methods[1:]))
        else:
            self.last_took, self.spent = self.spent, 0.0
        return Result(task.scenario, task.number, task.methods[0], values)

    def _restart(self, failure: str) -> Result:
        """The fit under way has failed. A new process takes over what was to follow it."""
        seconds = time.monotonic() - self.began[0]
        self.stop()
        result = self._finish({"seconds": seconds, "failure": failure, "warning": ""})
        left, self.tasks = self.tasks, deque()
        for task in left:
            self.give(task)
        return result
