"""A bar with the time left, for work that is usually quick: it appears only once some seconds have passed."""

import math
import time
from contextvars import ContextVar
from typing import Any, Self

PATIENCE = 3.0  # seconds
BAR = "{l_bar}{bar}| {elapsed}<{remaining}"

_innermost: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """A context for work in `steps` of like size. Call `step` after each, and `advance` within a long one."""

    def __init__(self, label: str, steps: int, shown: bool) -> None:
        self._label, self._steps, self._shown = label, steps, shown
        self._done, self._work = 0, 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._token, self._start = _innermost.set(self), time.monotonic()
        return self

    def __exit__(self, *_: Any) -> None:
        _innermost.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def step(self) -> None:
        self._done += 1
        self._reach(0.0)

    def _reach(self, work: float) -> None:
        self._work, within = work, math.tanh(work)  # a step that outlasts its estimate slows the bar down
        if self._bar is not None:
            self._bar.update(self._done + within - self._bar.n)
        elif self._shown and self._done < self._steps and time.monotonic() - self._start >= PATIENCE:
            from tqdm import tqdm

            self._bar = tqdm(
                None, self._label, self._steps, initial=self._done + within, bar_format=BAR, smoothing=0
            )


def advance(share: float) -> None:
    """Say, from however deep within it, that about this share of the present step is done."""
    if progress := _innermost.get():
        progress._reach(progress._work + share)
