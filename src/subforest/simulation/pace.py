"""What a job of fits tells the terminal: how far it is, the time left, and which methods failed."""

import math
import sys
import time
from collections import Counter, defaultdict

from subforest.core.phrases import counted
from subforest.simulation.pool import Result
from subforest.simulation.study import Cell, Study

_PAUSE = 15  # seconds before the first line, and at least between two


class Pace:
    """A job prints about a dozen lines, however long it takes."""

    def __init__(self, study: Study, wanted: dict[Cell, list[int]], processes: int) -> None:
        self.study, self.left = study, {cell: len(numbers) for cell, numbers in wanted.items()}
        self.total, self.processes = sum(self.left.values()), processes
        self.done, self.failed, self.timed = Counter[int](), Counter[int](), Counter[Cell]()
        self.seconds: dict[Cell, float] = defaultdict(float)
        self.start = self.warm = time.monotonic()
        self.next_line = self.start + _PAUSE

    def add(self, result: Result) -> None:
        now, cell = time.monotonic(), Cell(result.scenario, result.method)
        self.left[cell] -= 1
        self.done[cell.method] += 1
        self.failed[cell.method] += bool(result.values["failure"])
        if self.done[cell.method] <= self.processes:  # it may have had to compile, so timing starts anew
            self.warm = now
            self.timed.clear()
            self.seconds.clear()
        else:
            self.timed[cell] += 1
            self.seconds[cell] += result.values["seconds"]
        if now > self.next_line:
            spent, left = now - self.start, self._seconds_left(now - self.warm)
            outlook = f", about {duration(left)} left" if left else ""
            self._say(f"{self.done.total():,} of {counted(self.total, 'fit')} done{outlook}")
            self.next_line = now + max(_PAUSE, min((spent + left) / 10, 3 * spent) if left else spent)

    def finish(self) -> None:
        for position, failures in self.failed.items():
            if failures:
                label, fits = self.study.methods[position].label, counted(self.done[position], "fit")
                self._say(f"{label} failed in {failures:,} of {fits}; the page says why")

    def _seconds_left(self, elapsed: float) -> float:
        """0 if it is too early to say. A cell that has not been timed is taken to be its method's average."""
        means = {cell: self.seconds[cell] / count for cell, count in self.timed.items()}
        by_method = defaultdict(list)
        for cell, mean in means.items():
            by_method[cell.method].append(mean)
        if not means or (len(by_method) < len(self.done) and elapsed < _PAUSE):
            return 0
        usual = {method: sum(own) / len(own) for method, own in by_method.items()}
        anyone = sum(usual.values()) / len(usual)
        work = sum(means.get(cell, usual.get(cell.method, anyone)) * left for cell, left in self.left.items())
        return elapsed * work / max(sum(self.seconds.values()), 1e-9)

    def _say(self, text: str) -> None:
        print(f"{self.study.name}: {text}", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * math.ceil(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
