"""Runs batches of compiled work on threads. A batch is short, so Ctrl-C is answered promptly."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numba

from subforest.core import progress
from subforest.core.errors import InputError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """How many threads to use (-1 for one per core, -2 for one fewer), and whether to show progress."""

    n_jobs: int | None = 1
    verbose: bool = False

    def run(
        self,
        work: Callable[[range, Any], Result],
        total: int,
        batch: int,
        allocate: Callable[[], Any] = lambda: None,
        label: str = "",
    ) -> Iterator[Result]:
        """Yield `work(indices, space)` for each batch of range(total), in order.

        Each thread calls `allocate` once, and uses the result as its `space` to work in.
        """
        local = threading.local()

        def run_batch(start: int) -> Result:
            if not hasattr(local, "space"):
                local.space = allocate()
            return work(range(start, min(start + batch, total)), local.space)

        starts = range(0, total, batch)
        n_threads = min(self.threads(), len(starts))
        pool = ThreadPoolExecutor(max(n_threads, 1))
        try:
            results = pool.map(run_batch, starts) if n_threads > 1 else map(run_batch, starts)
            yield from self.track(results, len(starts), label)
        finally:
            pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Any], Result], items: Sequence[Any], label: str = "") -> list[Result]:
        return list(self.run(lambda one, _: work(items[one.start]), len(items), 1, label=label))

    def track(self, items: Any, total: int, label: str) -> Any:
        shown = self.verbose and label
        return progress.bar(items, label, total, delay=progress.PATIENCE) if shown else items

    def threads(self) -> int:
        n_jobs: Any = 1 if self.n_jobs is None else self.n_jobs
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise InputError(f"n_jobs must be a number of threads, or -1 for one per core, not {n_jobs!r}.")
        cores = numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
        return int(n_jobs) if int(n_jobs) > 0 else max(cores + 1 + int(n_jobs), 1)


SERIAL = Workers()
