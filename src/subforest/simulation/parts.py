"""Loads a study's generator, methods and measures, and runs them on one replicate after another."""

import importlib.util
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation import replicate
from subforest.simulation.outside import Outside, Stopped
from subforest.simulation.replicate import Functions, Replicate
from subforest.simulation.study import Method, Part, Study, digest, spelled

RUN_RESULTS = ("seconds", "failure", "warning")  # what is kept of every fit, beside its measures
# The functions that are looked for: needed, optional, and for built-ins. `replicate.py` describes them.
_GENERATOR = ("simulate", "split"), ("true_risk",), ("replicate", "check")
_METHOD = ("fit_predict",), (), ("predict", "check")
_MEASURE = ("measure",), (), ("score", "check")
_LONGEST_MESSAGE = 300
_FOLDERS: dict[str, Path] = {}  # the working folder that each user's file was in once it had loaded


class Parts:
    """A study's code, loaded. Each method is loaded when it is first needed."""

    def __init__(self, study: Study) -> None:
        self.study, self.times = study, np.array(study.times, np.float64)
        self.times.flags.writeable = False
        self.generator = _functions(study.generator, *_GENERATOR)
        self.measures = [_functions(part, *_MEASURE) for part in study.measures]
        self.method = cache(self._method)
        self.name = cache(self._scenario_name)

    def draw(self, scenario: int, number: int) -> Replicate:
        study, factors = self.study, self.study.scenarios[scenario]
        with blaming(study.generator, f"in the scenario {self.name(scenario)}"):
            arguments = (self.times, study.seed, self.name(scenario), number)
            return replicate.draw(self.generator, factors, study.test, *arguments)

    def fit(self, position: int, data: Replicate) -> dict[str, Any]:
        """The method's results, with RUN_RESULTS. A failure is a result, unless the machine is at fault."""
        functions, part = self.method(position), self.study.methods[position].part
        found, failure = {}, ""
        with blaming(part), warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            warnings.filterwarnings("ignore", "Every status is 1 or 2")  # a study may well censor nobody
            start = time.perf_counter()
            try:
                found = replicate.predict(functions, data, part.settings)
            except (ImportError, MemoryError, Stopped):
                raise
            except (Exception, SystemExit) as error:
                if isinstance(error, OSError) and error.errno:  # a missing file, or a full disk
                    raise
                failure = described(error)
            seconds = time.perf_counter() - start
        said = [each for each in warned if not issubclass(each.category, DeprecationWarning | FutureWarning)]
        warning = _shortened(str(said[0].message)) if said else ""
        return found | {"seconds": seconds, "failure": failure, "warning": warning}

    def scored(self, data: Replicate, results: dict[str, Any]) -> dict[str, Any]:
        """The results with the measures in place of the risks."""
        results = dict(results)
        risk = results.pop("risk", None)
        for part, functions in zip(self.study.measures, self.measures, strict=True):
            if risk is not None:
                with blaming(part), np.errstate(all="ignore"):
                    scores = replicate.score(functions, Path(part.source).stem, data, risk, part.settings)
                    if taken := scores.keys() & {*results, "header", "file", "allow_pickle"}:
                        raise InputError(f"The name {taken.pop()} is taken; give the measure another.")
                results |= scores
        return results

    def _method(self, position: int) -> Functions:
        method: Method = self.study.methods[position]
        if method.part.is_r or method.conda:
            return {"fit_predict": Outside(method)}
        return _functions(method.part, *_METHOD)

    def _scenario_name(self, scenario: int) -> str:
        factors = sorted(self.study.scenarios[scenario].items())
        return ", ".join(f"{name}={spelled(value)}" for name, value in factors) or "without factors"


@contextmanager
def blaming(part: Part, where: str = "") -> Iterator[None]:
    """Any error becomes one that names the part. Its cause keeps the traceback.

    The part runs in the working folder that it chose as it loaded, and cannot change that of others.
    """
    try:
        with chdir(_FOLDERS.get(part.source, ".")):
            yield
    except (Exception, SystemExit) as error:
        name = part.source if part.is_file else f"The built-in {part.source.rpartition('.')[2]}"
        code = "not-installed" if isinstance(error, ImportError) else getattr(error, "code", None)
        message = f"{name} failed {where}".rstrip() + f": {described(error)}"
        raise InputError(message, code if isinstance(code, str) else "input") from error


def described(error: BaseException) -> str:
    plain = isinstance(error, InputError)
    return _shortened(str(error) if plain else f"{type(error).__name__}: {error}")


def load(part: Part) -> Any:
    """The module. A user's file may import those beside it, and in the working folder."""
    if not part.is_file:
        return importlib.import_module(part.source)
    path = Path(part.source).absolute()
    sys.path += [folder for folder in (str(path.parent), str(Path.cwd())) if folder not in sys.path]
    spec: Any = importlib.util.spec_from_file_location(f"study_file_{digest(str(path))}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    _FOLDERS.pop(part.source, None)
    with blaming(part, "to load"):  # not from cached bytecode, which misses an edit within the same second
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        _FOLDERS[part.source] = Path.cwd()
    return module


def _functions(
    part: Part, needed: tuple[str, ...], optional: tuple[str, ...], for_built_ins: tuple[str, ...]
) -> Functions:
    module, names = load(part), (*needed, *optional, *(() if part.is_file else for_built_ins))
    functions = {name: getattr(module, name) for name in names if callable(getattr(module, name, None))}
    if part.is_file and not functions.keys() & set(needed):
        raise InputError(f"{part.source} must define the function {' or '.join(needed)}.")
    if "simulate" in functions:  # then `split` may be a helper of the file's
        functions.pop("split", None)
    if factors := None if part.is_file else getattr(module, "Factors", None):
        functions["check"] = factors.of
    return {name: partial(_staying, each) for name, each in functions.items()} if part.is_file else functions


def _staying(function: Callable[..., Any], /, *arguments: Any, **settings: Any) -> Any:
    """A change of folder ends with the call, as a replicate takes several of a generator or a measure."""
    with chdir("."):
        return function(*arguments, **settings)


def _shortened(message: str) -> str:
    return " ".join(message.split())[:_LONGEST_MESSAGE]
