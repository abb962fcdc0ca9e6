"""A study as the engine sees it, and the fingerprints that keep its results apart."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from subforest.core.files import bytes_hash
from subforest.core.fingerprint import file_hash, source_hash
from subforest.simulation.design.models import model_identity

_R_FILE = re.compile(rb"""["']([^"'\n]+\.[Rr])["']""")


@dataclass(frozen=True)
class Part:
    """A generator, a method or a measure: a module of this package or a user's file, with its settings."""

    source: str
    settings: dict[str, Any] = field(default_factory=dict)
    model: str | None = None  # the name of the package's model that a built-in method fits

    @property
    def is_file(self) -> bool:
        return self.source.lower().endswith((".py", ".r"))

    @property
    def is_r(self) -> bool:
        return self.source.lower().endswith(".r")


@dataclass(frozen=True)
class Method:
    name: str  # in the names of its chunks
    label: str  # in the tables: the name, and any settings that are swept
    part: Part
    replicates: int | None = None  # if fewer than the study's
    scenarios: list[int] | None = None  # by position, if not all
    conda: str | None = None
    timeout: float | None = None
    optional: bool = False  # left out if what it needs is not installed


class Cell(NamedTuple):
    """One method in one scenario, each by its position in the study."""

    scenario: int
    method: int


@dataclass(frozen=True)
class Study:
    """All that decides a study's replicates.

    `template` is how the paths of its chunks begin. Besides {method} and {key}, it may name factors.
    """

    name: str
    template: str
    generator: Part
    scenarios: list[dict[str, Any]]
    methods: list[Method]
    measures: list[Part]
    times: list[float]
    replicates: int
    seed: int = 0
    test: dict[str, Any] = field(default_factory=dict)  # the factors that differ for the test set

    def cells(self) -> list[Cell]:
        """Every pair of a scenario and a method that runs in it, scenario by scenario."""
        return [
            Cell(scenario, position)
            for scenario in range(len(self.scenarios))
            for position, method in enumerate(self.methods)
            if method.scenarios is None or scenario in method.scenarios
        ]

    def replicates_of(self, cell: Cell) -> int:
        return min(self.replicates, self.methods[cell.method].replicates or self.replicates)

    def fields(self, cell: Cell) -> dict[str, str]:
        """The values that `template` takes for this cell. The `key` is the cell's fingerprint."""
        factors = {name: spelled(value) for name, value in self.scenarios[cell.scenario].items()}
        key = digest([self._shared, self._scenarios[cell.scenario], self._methods[cell.method]])
        return factors | {"method": self.methods[cell.method].name, "key": key}

    def fingerprint(self) -> str:
        """A hash of all cells. Any code, file or setting changes it; the number of replicates does not."""
        return digest([self._shared, self._scenarios, self._methods])

    def files(self) -> list[str]:
        """The user's files: parts, conda environments, and any that a factor or a setting names."""
        parts = [self.generator, *(method.part for method in self.methods), *self.measures]
        settings = [*self.scenarios, self.test, *(part.settings for part in parts)]
        named = [part.source for part in parts] + [method.conda for method in self.methods]
        named += [value for each in settings for value in each.values()]
        return list(dict.fromkeys(str(value) for value in named if names_a_file(value)))

    @cached_property
    def _shared(self) -> str:
        parts = [self._identity(part) for part in (self.generator, *self.measures)]
        times = [spelled(time) for time in self.times]
        engine = source_hash("subforest.simulation.replicate")
        return digest([engine, parts, times, self.seed, self._identified(self.test)])

    @cached_property
    def _scenarios(self) -> list[str]:
        return [digest(self._identified(factors)) for factors in self.scenarios]

    @cached_property
    def _methods(self) -> list[str]:
        return [
            digest([self._identity(method.part), self._identified({"conda": method.conda}), method.timeout])
            for method in self.methods
        ]

    def _identity(self, part: Part) -> list[Any]:
        code = self._contents[part.source] if part.is_file else source_hash(part.source)
        return [code, self._identified(part.settings), part.model and model_identity(part.model)]

    def _identified(self, values: dict[str, Any]) -> dict[str, Any]:
        """A value that names a file stands for its contents, wherever the file lies."""
        return {
            name: [spelled(value), self._contents[value]] if names_a_file(value) else value
            for name, value in values.items()
        }

    @cached_property
    def _contents(self) -> dict[str, str]:
        return {path: contents_hash(path) for path in self.files()}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def names_a_file(value: Any) -> bool:
    return isinstance(value, str) and "." in value and os.path.isfile(value)


def spelled(value: Any) -> str:
    """The one spelling of a value in paths, labels and random streams: 1 for 1.0, and a file by its stem."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    return Path(value).stem if names_a_file(value) else str(value)


def contents_hash(path: str) -> str:
    """Hash a Python file's code with all that it imports, or another's bytes with all that it sources."""
    if path.endswith(".py"):
        return file_hash(Path(path))
    own, *others = map(bytes_hash, [Path(path), *sourced_files(Path(path))])
    return digest([own, *others]) if others else own


def sourced_files(path: Path) -> list[Path]:
    """The other R files that one names in quotes, however indirectly, beside it or in the working folder."""
    found = [path] if Part(str(path)).is_r else []
    for file in found:
        for name in map(os.fsdecode, _R_FILE.findall(file.read_bytes())):
            for other in (Path(name), file.parent / name):
                if os.path.isfile(other) and not any(map(other.samefile, found)):
                    found.append(other)
    return found[1:]
