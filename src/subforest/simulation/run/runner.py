"""Loads a study's parts, which are its generator, methods and measures, and runs them on a replicate."""

import importlib.util
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Set
from contextlib import chdir, contextmanager
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.notes import NoteWarning
from subforest.simulation import replicate
from subforest.simulation.design.models import constructor
from subforest.simulation.design.study import Method, Part, Study, digest, spelled
from subforest.simulation.replicate import Functions, Replicate
from subforest.simulation.run.external_method import ExternalMethod, Stopped
from subforest.simulation.store import RUN_RESULTS

# For each kind of part: the functions of which a file needs one, those that are optional, and those that only
# a built-in part may have. `replicate.py` describes them.
_GENERATOR = ("simulate", "split"), ("true_risk",), ("replicate", "check")
_METHOD = ("fit_predict", "estimate"), (), ("predict", "check")
_MEASURE = ("measure", "curve"), (), ("score", "check")
_LONGEST_MESSAGE = 300


class Runner:
    """A study's code, loaded. Each method is loaded when it is first needed."""

    def __init__(self, study: Study) -> None:
        self.study, self.times = study, np.array(study.times, np.float64)
        self.times.flags.writeable = False
        self.generator = _functions(study.generator, *_GENERATOR)
        self.measures = [_functions(part, *_MEASURE) for part in study.measures]
        self.method = cache(self._method)
        self.name = cache(self._scenario_name)

    def draw(self, scenario: int, number: int, **replaced: Callable[..., Any]) -> Replicate:
        """Draw one replicate. For a trial, some of the generator's functions may be `replaced`."""
        study, factors = self.study, self.study.scenarios[scenario]
        with naming_errors(study.generator, f"in the scenario {self.name(scenario)}"):
            arguments = (self.times, study.seed, self.name(scenario), number)
            return replicate.draw({**self.generator, **replaced}, factors, study.test, *arguments)

    def fit(self, position: int, data: Replicate) -> dict[str, Any]:
        """Fit one method, and time it. A failure is a result, unless the machine is at fault."""
        functions, part = self.method(position), self.study.methods[position].part
        found, failure = {}, ""
        with naming_errors(part), warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            start = time.perf_counter()
            try:
                found = replicate.predict(functions, data, part.settings)
            except (ImportError, MemoryError, Stopped):
                raise
            except (Exception, SystemExit) as error:
                if isinstance(error, OSError) and error.errno:  # a missing file, or a full disk
                    raise
                failure = _described(error)
            seconds = time.perf_counter() - start
            _refuse_taken(found.keys())
        warning = _shortened(str(next(filter(_is_worth_keeping, (each.message for each in warned)), "")))
        return found | {"seconds": seconds, "failure": failure, "warning": warning}

    def scored(self, data: Replicate, results: dict[str, Any]) -> dict[str, Any]:
        """The results with the measures in place of the risks."""
        results = dict(results)
        risk = results.pop("risk", None)
        for part, functions in zip(self.study.measures, self.measures, strict=True):
            if risk is not None:
                with naming_errors(part), np.errstate(all="ignore"):
                    scores = replicate.score(functions, Path(part.source).stem, data, risk, part.settings)
                    _refuse_taken(scores.keys(), *results)
                results |= scores
        return results

    def _method(self, position: int) -> Functions:
        method: Method = self.study.methods[position]
        if method.part.is_r or method.conda:
            return ExternalMethod(method).functions
        return _functions(method.part, *_METHOD)

    def _scenario_name(self, scenario: int) -> str:
        factors = sorted(self.study.scenarios[scenario].items())
        return ", ".join(f"{name}={spelled(value)}" for name, value in factors) or "without factors"


def _refuse_taken(names: Set[str], *others: str) -> None:
    if taken := names & {*others, *RUN_RESULTS, "header", "file", "allow_pickle"}:
        raise InputError(f"The name {min(taken)} is taken; give the measure another.")


def _is_worth_keeping(warning: Warning | str) -> bool:
    if isinstance(warning, NoteWarning):
        return warning.note.code != "nobody-censored"  # a study may well censor nobody
    return not isinstance(warning, DeprecationWarning | FutureWarning)


@contextmanager
def naming_errors(part: Part, where: str = "") -> Iterator[None]:
    """Any error becomes one that names the part. Its cause keeps the traceback."""
    try:
        yield
    except (Exception, SystemExit) as error:
        name = part.source if part.is_file else f"The built-in {part.source.rpartition('.')[2]}"
        code = "not-installed" if isinstance(error, ImportError) else getattr(error, "code", None)
        message = f"{name} failed {where}".rstrip() + f": {_described(error)}"
        raise InputError(message, code if isinstance(code, str) else "input") from error


def _described(error: BaseException) -> str:
    plain = isinstance(error, InputError)
    return _shortened(str(error) if plain else f"{type(error).__name__}: {error}")


def load(part: Part) -> tuple[Any, Path]:
    """The module, and the working folder that it chose as it loaded. That of this process stays as it is.

    A user's file may import those beside it, and in the working folder.
    """
    if not part.is_file:
        return importlib.import_module(part.source), Path.cwd()
    path = Path(part.source).absolute()
    sys.path += [folder for folder in (str(path.parent), str(Path.cwd())) if folder not in sys.path]
    spec: Any = importlib.util.spec_from_file_location(f"study_file_{digest(str(path))}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with naming_errors(part, "to load"), chdir("."):
        # Cached bytecode would miss an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module, Path.cwd()


def _functions(
    part: Part, needed: tuple[str, ...], optional: tuple[str, ...], for_built_ins: tuple[str, ...]
) -> Functions:
    module, folder = load(part)
    defined = {name: value for name, value in vars(module).items() if callable(value)}
    chosen = [name for name in needed if name in defined][:1]  # any other may be a helper of the file's
    if part.is_file and not chosen:
        raise InputError(f"{part.source} must define the function {' or '.join(needed)}.")
    names = (*chosen, *optional, *(() if part.is_file else for_built_ins))
    functions = {name: defined[name] for name in names if name in defined}
    if part.is_file:
        return {name: _called_in(folder, function) for name, function in functions.items()}
    if part.model:
        return {name: partial(function, constructor(part.model)) for name, function in functions.items()}
    return functions


def _called_in(folder: Path, function: Callable[..., Any]) -> Callable[..., Any]:
    """Any change of folder that the function makes ends with the call. Its signature stays as it is."""

    @wraps(function)
    def call(*arguments: Any, **settings: Any) -> Any:
        with chdir(folder):
            return function(*arguments, **settings)

    return call


def _shortened(message: str) -> str:
    return " ".join(message.split())[:_LONGEST_MESSAGE]
