"""What the study runs: its scenarios and methods, and the fingerprints that keep their results apart."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from subforest.core.fingerprint import file_hash, source_hash

PAPER_METHODS = ("reference", "naive", "once", "root", "node")
PUBLISHED_VARIANTS = ("root_published", "node_published")
# Each has one of the two departures of the published code. They run in the showcase scenario only.
PARTIAL_VARIANTS = ("root_counts", "root_draw", "node_counts", "node_draw")


class Cell(NamedTuple):
    """One method in one scenario."""

    setup: str
    q: float
    b: float
    method: str


@dataclass(frozen=True)
class Design:
    """The study's part of the config, which config/README.md describes."""

    seed: int
    replicates: int
    published_replicates: int
    setups: list[Any]
    q: list[float]
    b: list[float]
    n: int
    p: int
    k: int
    methods: list[str]
    importance: bool
    forest: dict[str, Any]
    calibrated: dict[str, Any]
    showcase: dict[str, Any]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Design":
        values = {field.name: config[field.name] for field in fields(cls)}
        values |= {key: int(config[key]) for key in ("seed", "replicates", "published_replicates", *"npk")}
        values |= {key: sorted(map(float, config[key])) for key in "qb"}
        return cls(**values)

    @classmethod
    def from_json(cls, text: str) -> "Design":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    def without_paths(self) -> "Design":
        """Enough to read the gathered tables, on any machine."""
        return replace(self, setups=list(self.sources))

    @property
    def sources(self) -> dict[str, str]:
        """Each setup's name, and its number or file."""
        return {Path(str(source)).stem: str(source) for source in self.setups}

    @property
    def example(self) -> tuple[str, float, float]:
        """The showcase scenario: by default the first setup with the lowest q and b."""
        chosen: dict[str, Any] = {"setup": next(iter(self.sources)), "q": self.q[0], "b": self.b[0]}
        chosen |= self.showcase
        return Path(str(chosen["setup"])).stem, float(chosen["q"]), float(chosen["b"])

    @property
    def explains_departures(self) -> bool:
        return {"reference", "root", "node", *PUBLISHED_VARIANTS} <= set(self.methods)

    def cells(self) -> list[Cell]:
        """Scenario by scenario."""
        partial = {self.example: PARTIAL_VARIANTS} if self.explains_departures else {}
        return [
            Cell(*scenario, method)
            for scenario in product(self.sources, self.q, self.b)
            for method in (*self.methods, *partial.get(scenario, ()))
        ]

    def replicates_of(self, method: str) -> int:
        variant = method in PUBLISHED_VARIANTS + PARTIAL_VARIANTS
        return min(self.published_replicates, self.replicates) if variant else self.replicates

    def population(self, setup: str) -> dict[str, Any]:
        """The settings that a setup's interval limits depend on."""
        return {"setup": self.sources[setup], "seed": self.seed, "p": self.p, "k": self.k}

    def recipe(self, setup: str, method: str) -> dict[str, Any]:
        """The settings that a method's replicates depend on, besides q and b."""
        return self.population(setup) | {
            "n": self.n,
            "method": method,
            "overrides": self.calibrated if method == "calibrated" else self.forest,
            "importance": self.importance and method in PAPER_METHODS,
        }


def fingerprint(settings: dict[str, Any]) -> str:
    """A hash of a population or a recipe, of the code that carries it out, and of a user's setup file."""
    code = source_hash(f"subforest.papers.behning.{'replicates' if 'method' in settings else 'generator'}")
    source = settings["setup"]
    setup = file_hash(Path(source)) if source.endswith(".py") else source
    described = json.dumps([code, settings | {"setup": setup}], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:12]


def number(value: float) -> str:
    """The one spelling of q and b in paths and labels: 1 for 1.0, 0.1 for 0.10."""
    return repr(float(value)).removesuffix(".0")
