"""A method in R, or in a conda environment: it runs in a process of its own, which waits for work.

Data go there in a file, and risks come back in another. `bridge.R` and `bridge.py` are the other end. Each
prints one line when it has an answer: the token, a word, and perhaps a message. The first message names the
user's function and its arguments. Estimates come back as a matrix, with its rows' names in a third file.
"""

import os
import pickle
import secrets
import shutil
import signal
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.outcome_frames import OTHER_COLUMNS
from subforest.simulation.design.study import Method
from subforest.simulation.replicate import NEEDS_GIVEN, Functions
from subforest.simulation.run.environments import prefix

# A process that ends by one of these was stopped from outside, or ran out of memory. That is no result.
STOPPING = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


class Stopped(InputError):
    def __init__(self, exit_code: int) -> None:
        name = signal.Signals(-exit_code).name
        super().__init__(f"A process was stopped by {name}; it may have run out of memory.")


class ExternalMethod:
    """Stands in for the file's function. `method.conda` is the folder of its environment, if any."""

    def __init__(self, method: Method) -> None:
        self._method, self._token = method, secrets.token_hex(8)
        self._folder = tempfile.TemporaryDirectory(prefix="subforest-")
        self._question, self._answer = Path(self._folder.name, "question"), Path(self._folder.name, "answer")
        self._start()

    @property
    def functions(self) -> Functions:
        return {"estimate": self.estimate} if self._function == "estimate" else {"fit_predict": self}

    def __call__(
        self, X: Any, y: Any, X_new: Any, times: np.ndarray, seed: int, given: Any = None, **settings: Any
    ) -> Any:
        if given is not None:
            if not self._takes_given:
                raise InputError(NEEDS_GIVEN.format("fit_predict"))
            settings["given"] = given
        return self._ask({"X": X, "y": y, "X_new": X_new}, times, seed, settings)

    def estimate(self, X: Any, y: Any, times: np.ndarray, seed: int, **settings: Any) -> dict[str, Any]:
        rows = self._ask({"X": X, "y": y}, times, seed, settings)
        return dict(
            zip(self._answer.with_suffix(".names").read_text("utf-8").splitlines(), rows, strict=True)
        )

    def _ask(self, tables: dict[str, Any], times: np.ndarray, seed: int, settings: dict[str, Any]) -> Any:
        if self._process.poll() is not None:
            self._start()
        write = _write_for_r if self._method.part.is_r else _write_for_python
        write(self._question, tables, times, seed, settings)
        print(file=self._process.stdin, flush=True)
        word, message = self._listen()
        if word != "done":
            raise (ImportError if word == "missing" else InputError)(message)
        if message:
            warnings.warn(message, stacklevel=1)
        dimensions, *numbers = np.fromfile(self._answer, "<f8")
        return np.reshape(numbers[int(dimensions) :], np.array(numbers[: int(dimensions)], int), order="F")

    def _start(self) -> None:
        source, is_r = self._method.part.source, self._method.part.is_r
        program, bridge = ("Rscript", "bridge.R") if is_r else ("python", "bridge.py")
        variables, place = dict(os.environ), None
        if conda := self._method.conda:
            place = str(prefix(conda) / "bin")
            variables = {name: value for name, value in variables.items() if not name.startswith("PYTHON")}
            variables |= {"PATH": place + os.pathsep + variables["PATH"], "CONDA_PREFIX": str(prefix(conda))}
        if not (found := shutil.which(program, path=place)):
            where = f"the conda environment {conda}" if conda else "the PATH"
            raise InputError(f"{source} needs {program}, which is not in {where}.", "not-installed")
        files = [Path(__file__).with_name(bridge), Path(source).absolute(), self._question, self._answer]
        self._process: Any = subprocess.Popen(
            [found, *([] if is_r else ["-Xutf8"]), *files, self._token],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables,
            encoding="utf-8",
            errors="replace",
        )
        word, message = self._listen()
        if word != "ready":
            code = "not-installed" if word == "missing" else "input"
            raise InputError(f"{source} failed to load: {message}", code)
        self._function, *arguments = message.split()
        self._takes_given = "given" in arguments

    def _listen(self) -> tuple[str, str]:
        """The next word and message. Whatever else the method prints goes to the log."""
        for line in self._process.stdout:
            printed, token, answer = line.partition(self._token)
            print(printed, end="")
            if token:
                word, _, message = answer.strip().partition(" ")
                return word, message
        if (exit_code := self._process.wait()) in STOPPING:
            raise Stopped(exit_code)
        return "failed", crashed(exit_code)


def crashed(exit_code: int) -> str:
    how = f"by {signal.Signals(-exit_code).name}" if exit_code < 0 else f"with {exit_code}"
    return f"Its process ended, {how}."


def _write_for_r(path: Path, tables: dict[str, Any], times: np.ndarray, seed: int, settings: Any) -> None:
    """An array becomes a data frame with the columns X1, X2 and so on. Text and categories become factors."""
    import rdata

    def columns(table: Any) -> dict[str, Any]:
        if not isinstance(table, pd.DataFrame):
            return {f"X{number}": np.array(column, float) for number, column in enumerate(table.T, 1)}
        return {str(name): column(values) for name, values in table.items()}

    def column(values: pd.Series) -> Any:
        if values.dtype.kind in "biuf":
            return values.to_numpy(float, na_value=np.nan)
        coded = pd.Categorical(values)
        levels = {"levels": [str(level) for level in coded.categories], "ordered": bool(coded.ordered)}
        return {"codes": coded.codes + 1.0} | levels

    question = {name: columns(table) for name, table in tables.items()}
    question |= {"times": np.array(times), "seed": seed, "settings": settings}  # type: ignore[dict-item]
    rdata.write_rds(path, question, compression=None)


def _write_for_python(
    path: Path, tables: dict[str, Any], times: np.ndarray, seed: int, settings: Any
) -> None:
    """In Python's own types, since the environment has its own versions of numpy and pandas."""

    def column(values: pd.Series) -> Any:
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.codes.tolist(), values.cat.categories.tolist(), values.cat.ordered
        return values.astype(object).where(values.notna(), np.nan).tolist()

    def plain(table: Any) -> Any:
        is_frame = isinstance(table, pd.DataFrame)
        return {name: column(values) for name, values in table.items()} if is_frame else table.tolist()

    arrays = {name: value.tolist() for name, value in settings.items() if isinstance(value, np.ndarray)}
    attrs = {OTHER_COLUMNS: tables["y"].attrs.get(OTHER_COLUMNS, ())}
    question = [
        [plain(table) for table in tables.values()],
        attrs,
        times.tolist(),
        seed,
        settings | arrays,
        [*arrays],
    ]
    path.write_bytes(pickle.dumps(question, protocol=4))
