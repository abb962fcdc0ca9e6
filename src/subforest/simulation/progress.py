"""How far a run of the pipeline has come, and how long the rest should take."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

_TRUST = 20  # the expected times count for as much as this many seconds of jobs that met them


class Job(NamedTuple):
    """`seconds` is the CPU time expected, or None for fits whose speed only running them can tell.

    Those are timed by the finished jobs of their `kind`, in proportion to their `size`.
    """

    name: str
    threads: int = 1
    seconds: float | None = None
    kind: Hashable = None
    size: float = 1
    log: str = ""


class Outlook(NamedTuple):
    seconds: float  # until the jobs that can be timed are done
    untimed: int  # the jobs whose time is unknown, and comes on top


@dataclass
class Progress:
    """The jobs of a run on so many `slots`: cores, or places in a cluster's queue if each job takes one.

    >>> progress = Progress({1: Job("fits"), 2: Job("page", seconds=6), 3: Job("page", seconds=6)}, slots=2)
    >>> progress.outlook(now=0)
    Outlook(seconds=6.0, untimed=1)
    """

    jobs: Mapping[int, Job]
    slots: int
    cluster: bool = False

    def __post_init__(self) -> None:
        self.running: dict[int, float] = {}  # when each began
        self.took: dict[int, float] = {}
        self.failed: dict[int, Job] = {}

    def start(self, number: int, now: float) -> None:
        self.running[number] = now
        self.failed.pop(number, None)

    def finish(self, number: int, now: float) -> None:
        self.took[number] = now - self.running.pop(number, now)

    def fail(self, number: int) -> None:
        self.running.pop(number, None)
        self.failed[number] = self.jobs[number]

    def outlook(self, now: float) -> Outlook:
        paces, work, longest, untimed = self._paces(), 0.0, 0.0, 0
        for number, job in self.jobs.items():
            if number in self.took or number in self.failed:
                continue
            if _group(job) not in paces:
                untimed += 1
                continue
            expected, spent = paces[_group(job)] * _weight(job), now - self.running.get(number, now)
            # The later a job is, the more it may have left.
            left = max(expected - spent, (spent - expected) / 2)
            work += left * (1 if self.cluster else job.threads)
            longest = max(longest, left)
        return Outlook(max(work / self.slots, longest), untimed)

    def _paces(self) -> dict[Hashable, float]:
        """Seconds taken per unit of weight, which on a cluster includes the wait in the queue."""
        totals: dict[Hashable, tuple[float, float]] = {(): (_TRUST, _TRUST)}
        for number, seconds in self.took.items():
            job = self.jobs[number]
            taken, weight = totals.get(_group(job), (0, 0))
            totals[_group(job)] = taken + seconds, weight + _weight(job)
        return {group: taken / weight for group, (taken, weight) in totals.items()}


def _group(job: Job) -> Hashable:
    return (job.kind,) if job.seconds is None else ()


def _weight(job: Job) -> float:
    return job.size if job.seconds is None else job.seconds / job.threads
