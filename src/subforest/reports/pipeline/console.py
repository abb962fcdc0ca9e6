"""What the terminal shows of a run of the pipeline: a few lines of progress, and every error in full.

`Console` is a filter on the handler by which Snakemake writes to the terminal. Snakemake's log file still
gets every record.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from textwrap import shorten

from subforest.core.phrases import counted
from subforest.core.time_left import duration, pause
from subforest.reports.pipeline.schedule import Job, Schedule

_WIDTH = 110
_MOST_FAILURES = 5
_PAUSE = 8  # the least seconds between lines
_HIDDEN_EVENTS = {"workflow_started", "resources_info", "job_started", "job_info", "job_finished", "progress"}
# These lines have no event. If Snakemake rewords one, it will be shown, which does no harm.
_HIDDEN_LINES = (
    "Config file ",
    "Building DAG",
    "Using shell",
    "Conda environments: ignored",
    "Some jobs were triggered by provenance",
    "Rules with provenance",
    "Complete log",
    "Elapsed time",
    "Reasons:",
)


class Console(logging.Filter):
    def __init__(self, say: Callable[[str], None], dry_run: bool = False) -> None:
        super().__init__()
        self.say, self.dry_run = say, dry_run
        self.schedule: Schedule | None = None
        self._tabulated = False
        self._lock, self._ended = threading.Lock(), threading.Event()

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether Snakemake may show the record itself."""
        event = str(getattr(record, "event", ""))
        if record.levelno >= logging.WARNING:
            return True
        if event == "workflow_started":  # a new study's files are tried first, which takes a while
            self.say("Planning the run ...")
        if event == "run_info" and self.dry_run and hasattr(record, "stats"):  # the table of jobs comes twice
            seen, self._tabulated = self._tabulated, True
            if seen:
                self.say("Add -p to see each job, and why it would run.")
            return not seen
        if event == "run_info":
            return self.dry_run
        return not (self.schedule or event in _HIDDEN_EVENTS or str(record.msg).startswith(_HIDDEN_LINES))

    def begin(self, jobs: Mapping[int, Job], slots: int, cluster: bool, logs: Path) -> None:
        self.schedule, self._began = Schedule(jobs, slots, cluster), time.monotonic()
        where = "the cluster" if cluster else counted(slots, "core")
        self.say(f"Running {counted(len(jobs), 'job')} on {where}. Their messages go to {logs}.")
        threading.Thread(target=self._report_progress, args=[self.schedule], daemon=True).start()

    def end(self) -> list[Job]:
        """Say how the run went, and return the jobs that failed."""
        self._ended.set()
        if not (schedule := self.schedule):
            return []
        done, failed = len(schedule.done), list(schedule.failed.values())
        if done == len(schedule.jobs):
            self.say(f"{self._clock()} Finished {counted(done, 'job')}.")
        else:
            self.say(f"{self._clock()} Stopped with {done} of {len(schedule.jobs)} jobs done.")
        for job in failed[:_MOST_FAILURES]:  # the errors are above in full, but perhaps far above
            self.say(f"Failed: {job.name}. {_end_of_log(Path(job.log))}".rstrip())
        if others := failed[_MOST_FAILURES:]:
            self.say(f"{counted(len(others), 'more job')} failed.")
        return failed

    def follow(self, event: str, number: int) -> None:
        """Note what Snakemake has logged of the job with this number."""
        if not self.schedule or number not in self.schedule.jobs:
            return
        with self._lock:
            if event == "job_info":
                self.schedule.start(number, time.monotonic())
            elif event == "job_finished":
                self.schedule.finish(number, time.monotonic())
            elif event == "job_error":
                self.schedule.fail(number)

    def _report_progress(self, schedule: Schedule) -> None:
        told, wait = set[int](), _PAUSE / 4
        while not self._ended.wait(wait):
            with self._lock:
                line, running = status(schedule, time.monotonic()), set(schedule.running)
            # Fits that run here tell of their own progress.
            speaking = not schedule.cluster and all(schedule.jobs[job].seconds is None for job in running)
            if not (speaking and running == told):
                self.say(shorten(f"{self._clock()} {line}", _WIDTH, placeholder=" ..."))
            told, wait = running, pause(time.monotonic() - self._began, _PAUSE)

    def _clock(self) -> str:
        return f"[{timedelta(seconds=round(time.monotonic() - self._began))}]"


def status(schedule: Schedule, now: float) -> str:
    """
    >>> status(Schedule({1: Job("fits"), 2: Job("page", seconds=130)}, slots=2), now=0)
    '0 of 2 jobs done; about 2 min left, plus 1 job of fits.'
    """
    seconds, untimed = schedule.time_left(now)
    line = f"{len(schedule.done)} of {len(schedule.jobs)} jobs done; about {duration(max(seconds, 1))} left"
    line += f", plus {counted(untimed, 'job')} of fits." if untimed else "."
    names = ", ".join(dict.fromkeys(schedule.jobs[number].name for number in schedule.running))
    return f"{line} Now: {names}" if names else line


def _end_of_log(log: Path) -> str:
    """All of the errors that end a log, or else its last line."""
    lines = log.read_text("utf-8", "replace").strip().splitlines() if log.is_file() else []
    errors = list(takewhile(lambda line: line.startswith("Error: "), reversed(lines)))[::-1]
    return "\n  ".join([f"{log} ends:", *(errors or lines[-1:])]) if lines else ""
