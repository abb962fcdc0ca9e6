"""What a job of fits tells the terminal: how far it is, the time left, and which methods failed."""

import sys
import time
from collections import Counter

from subforest.core.phrases import counted
from subforest.core.time_left import Timings, duration, pause
from subforest.simulation.design.study import Cell, Study
from subforest.simulation.run.pool import Result

_PAUSE = 15  # seconds before the first line, and at least between two
_ANY = "any fit"


class JobProgress:
    def __init__(self, study: Study, wanted: dict[Cell, list[int]], processes: int) -> None:
        self.study, self.left = study, {cell: len(numbers) for cell, numbers in wanted.items()}
        self.total, self.processes = sum(self.left.values()), processes
        self.done, self.failed, self.timings = Counter[int](), Counter[int](), Timings()
        self.start = self.timed_since = time.monotonic()
        self.next_line = self.start + _PAUSE

    def add(self, result: Result) -> None:
        now, cell = time.monotonic(), Cell(result.scenario, result.method)
        self.left[cell] -= 1
        self.done[cell.method] += 1
        self.failed[cell.method] += bool(result.values["failure"])
        if self.done[cell.method] <= self.processes:  # it may have had to compile, so timing starts anew
            self.timings, self.timed_since = Timings(), now
        else:
            for kind in (cell, cell.method, _ANY):
                self.timings.add(kind, result.values["seconds"])
        if now > self.next_line:
            left = self._seconds_left(now - self.timed_since)
            outlook = f", about {duration(left)} left" if left else ""
            self._say(f"{self.done.total():,} of {counted(self.total, 'fit')} done{outlook}")
            self.next_line = now + pause(now - self.start, _PAUSE)

    def finish(self) -> None:
        for position, failures in self.failed.items():
            if failures:
                label, fits = self.study.methods[position].label, counted(self.done[position], "fit")
                self._say(f"{label} failed in {failures:,} of {fits}; the page says why")

    def _seconds_left(self, elapsed: float) -> float:
        """It is 0 if it is too early to say. A cell that has not been timed counts as its method's mean."""
        spent, per_fit = self.timings.seconds[_ANY], self.timings.per_unit
        if not spent or (elapsed < _PAUSE and None in map(per_fit, self.done)):
            return 0
        work = sum((per_fit(cell, cell.method, _ANY) or 0) * left for cell, left in self.left.items())
        return elapsed * work / spent

    def _say(self, text: str) -> None:
        print(f"{self.study.name}: {text}", file=sys.stderr, flush=True)
