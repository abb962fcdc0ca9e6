"""How far a run of the pipeline has come, and how long the rest should take."""

from collections.abc import Mapping
from typing import NamedTuple

from subforest.core.time_left import Timings

_EXPECTED = ""  # the kind of all jobs that state the time to expect
_PRIOR_SECONDS = 20  # the estimate starts as if jobs had run for this long, each in its expected time


class Job(NamedTuple):
    """`seconds` is the CPU time expected, or None for fits whose speed only running them can tell.

    Those are timed by the finished jobs of the same name, in proportion to their `size`.
    """

    name: str
    threads: int = 1
    seconds: float | None = None
    size: float = 1
    log: str = ""

    @property
    def work(self) -> tuple[str, float]:
        """The kind of work, and how many units of it."""
        return (self.name, self.size) if self.seconds is None else (_EXPECTED, self.seconds / self.threads)


class Schedule:
    """The jobs of a run on so many `slots`: cores, or places in a cluster's queue if each job takes one.

    >>> schedule = Schedule({1: Job("fits"), 2: Job("page", seconds=6), 3: Job("page", seconds=6)}, slots=2)
    >>> schedule.time_left(now=0)
    (6.0, 1)
    """

    def __init__(self, jobs: Mapping[int, Job], slots: int, cluster: bool = False) -> None:
        self.jobs, self.slots, self.cluster = jobs, slots, cluster
        self.running: dict[int, float] = {}  # when each began
        self.done: set[int] = set()
        self.failed: dict[int, Job] = {}
        self._timings = Timings()  # on a cluster, these include the wait in the queue
        self._timings.add(_EXPECTED, _PRIOR_SECONDS, _PRIOR_SECONDS)

    def start(self, number: int, now: float) -> None:
        self.running[number] = now
        self.failed.pop(number, None)

    def finish(self, number: int, now: float) -> None:
        kind, size = self.jobs[number].work
        self._timings.add(kind, now - self.running.pop(number, now), size)
        self.done.add(number)

    def fail(self, number: int) -> None:
        self.running.pop(number, None)
        self.failed[number] = self.jobs[number]

    def time_left(self, now: float) -> tuple[float, int]:
        """The seconds until the jobs that can be timed are done, and the number of those that cannot."""
        work, longest, untimed = 0.0, 0.0, 0
        for number, job in self.jobs.items():
            if number in self.done or number in self.failed:
                continue
            kind, size = job.work
            if (per_unit := self._timings.per_unit(kind)) is None:
                untimed += 1
                continue
            expected, spent = per_unit * size, now - self.running.get(number, now)
            # The later a job is, the more it may have left.
            left = max(expected - spent, (spent - expected) / 2)
            work += left * (1 if self.cluster else job.threads)
            longest = max(longest, left)
        return max(work / self.slots, longest), untimed
