"""Holds numpy's linear algebra to one thread, since its rounding can depend on how many it has."""

import sys
import threading
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """Only loaded libraries are found. SciPy brings its own, so the search is repeated after it loads."""
    return ThreadpoolController()


class _OneThread:
    """A context that several threads can be in at once: the first sets the limit, and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneThread()
