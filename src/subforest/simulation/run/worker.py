"""One process of the `pool`. It sends back a dict for each method of each task, or else an error."""

import gc
import math
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from subforest.core.errors import InputError
from subforest.core.phrases import entered_by
from subforest.simulation.run.pool import Task, shared_clock
from subforest.simulation.run.runner import Runner
from subforest.simulation.run.trial import check_settings, examine


def _work(scratch: Path, pipe: Connection) -> None:
    began = shared_clock(scratch)
    try:
        runner = Runner(pickle.loads((scratch / "study.pickle").read_bytes()))
        while True:
            for values in _results(runner, Task(*pipe.recv()), began):
                pipe.send(values)
    except (EOFError, ConnectionError):  # the job is gone
        pass
    except Exception as error:
        pipe.send(_for_the_job(error))


def _results(runner: Runner, task: Task, began: Any) -> Iterator[dict[str, Any]]:
    if task.kind == "settings":
        check_settings(runner)
        yield {}
    elif task.kind == "scenario":
        yield {"examined": examine(runner, task.scenario)}
    else:
        data = runner.draw(task.scenario, task.number)
        for method in task.methods:
            runner.method(method)  # loading is no part of a fit
            began[0] = time.monotonic()
            results = runner.fit(method, data)
            began[0] = math.nan
            yield runner.scored(data, results) if task.kind == "fit" else results


def _for_the_job(error: Exception) -> InputError:
    """An error that can be pickled. Its note is any traceback of interest, without the engine's frames."""
    if isinstance(error, InputError):
        plain, cause = InputError(str(error), error.code), error.__cause__
    else:
        plain, cause = InputError(f"{type(error).__name__}: {error}"), error
    if cause and not isinstance(cause, InputError):
        frames = cause.__traceback__
        while frames and frames.tb_next and _is_engine(frames.tb_frame.f_globals.get("__name__", "")):
            frames = frames.tb_next
        plain.add_note("".join(traceback.format_exception(type(cause), cause, frames)))
    return plain


def _is_engine(module: str) -> bool:
    return module in ("contextlib", "__main__") or module.startswith("subforest.simulation.")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job hears Ctrl-C, and ends this process
    gc.set_threshold(100_000)  # as in the commands
    with entered_by("config"):
        _work(Path(sys.argv[1]), Connection(int(sys.argv[2])))
