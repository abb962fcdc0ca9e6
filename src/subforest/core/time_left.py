"""The time left in long work, from how long the finished work of each kind took."""

import math
from collections import defaultdict
from collections.abc import Hashable


class Timings:
    """The seconds that a unit of work takes, by kind of work.

    >>> timings = Timings()
    >>> timings.add("forest", seconds=6, size=3)
    >>> timings.per_unit("cox"), timings.per_unit("cox", "forest")
    (None, 2.0)
    """

    def __init__(self) -> None:
        self.seconds: dict[Hashable, float] = defaultdict(float)
        self.sizes: dict[Hashable, float] = defaultdict(float)

    def add(self, kind: Hashable, seconds: float, size: float = 1) -> None:
        self.seconds[kind] += seconds
        self.sizes[kind] += size

    def per_unit(self, *kinds: Hashable) -> float | None:
        """The mean for the first of these kinds that has been timed."""
        return next((self.seconds[kind] / self.sizes[kind] for kind in kinds if kind in self.sizes), None)


def pause(elapsed: float, least: float) -> float:
    """The seconds until the next line of progress. They grow, so that a day's run takes about 50 lines."""
    return max(least, elapsed / 4)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * math.ceil(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
