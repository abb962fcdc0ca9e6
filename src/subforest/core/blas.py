"""Holds numpy's linear algebra to one thread, since its rounding can depend on how many it has."""

import threading
from typing import Any

import scipy.linalg  # noqa: F401  (it brings a library of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


class _OneThread:
    """A context that several threads can be in at once: the first sets the limit, and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._libraries = threading.Lock(), 0, ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneThread()
