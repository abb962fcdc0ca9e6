"""A bar with the time left, for work that is usually quick: it appears only once some seconds have passed."""

import math
import threading
import time
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

PATIENCE = 3.0  # seconds before a bar appears
_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"
_LINEAR = 0.8  # past this share of a step the bar slows down, so that it still moves if the step runs long

_innermost: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """A context for work in `steps` of like size. Call `step` after each, and `advance` within a long one.

    A nested Progress shows no bar of its own, and counts as one step of the outer one.
    """

    def __init__(self, label: str, steps: int, shown: bool = False) -> None:
        self._label, self._steps, self._shown = label, max(steps, 1), shown
        self._done, self._work, self._place = 0, 0.0, 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._outer, self._start = _innermost.get(), time.monotonic()
        _innermost.set(self)
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        _innermost.set(self._outer)
        if self._bar is not None:
            self._bar.n = self._bar.n if failure else self._steps
            self._bar.close()

    def step(self, *_: Any) -> None:
        """It ignores any arguments, so that it can be a callback."""
        self._done, self._work = self._done + 1, 0.0
        self._advance(0.0)

    def _advance(self, share: float) -> None:
        self._work += share
        late = max(self._work - _LINEAR, 0) / (1 - _LINEAR)
        within = min(self._work, _LINEAR) + (1 - _LINEAR) * math.tanh(late)
        moved, self._place = self._done + within - self._place, self._done + within
        if self._outer is not None:
            self._outer._advance(moved / self._steps)
        elif self._bar is not None:
            self._bar.update(min(moved, self._steps - self._bar.n))
        elif self._shown and self._done < self._steps and time.monotonic() - self._start >= PATIENCE:
            self._bar = bar(None, self._label, self._steps, initial=self._place, smoothing=0, mininterval=0.5)


def bar(items: Any, label: str, total: int, **look: Any) -> Any:
    """A bar of tqdm's, in our form."""
    return _bars()(items, label, total, bar_format=_FORMAT, miniters=0, **look)


@cache
def _bars() -> Any:
    """tqdm would leave a thread running, and its lock would fix the start method of `multiprocessing`."""
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    return Bar


def advance(share: float) -> None:
    """Say, from however deep within it, that about this share of the present step is done."""
    if progress := _innermost.get():
        progress._advance(share)
