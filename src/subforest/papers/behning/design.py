"""What the study runs: its scenarios and methods, from the config."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from subforest.models.registry import METHODS as MODELS
from subforest.simulation.design.study import Method, Part, Study

NAME = "behning"
CHUNK_PATH = "setup{setup}/q{q}_b{b}/{method}_{key}"

PAPER_METHODS = ("reference", "naive", "once", "root", "node")
PUBLISHED_VARIANTS = ("root_published", "node_published")
# Each has one of the two departures of the published code. They run in the showcase scenario only.
PARTIAL_VARIANTS = ("root_counts", "root_draw", "node_counts", "node_draw")
DEFAULT_METHODS = (*PAPER_METHODS, "calibrated", "ensemble", *PUBLISHED_VARIANTS)
PAPER_SIZES, PAPER_Q, PAPER_B = (1000, 50, 20), {0.2, 0.4, 0.8}, {0.85, 1.0, 1.25}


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
    ensemble: dict[str, Any] = field(default_factory=dict)
    ensemble_replicates: int = 100
    precision: dict[str, float] = field(default_factory=dict)
    figure: dict[str, Any] = field(default_factory=dict)
    methods_were_listed: bool = True

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Design":
        values = {field.name: config[field.name] for field in fields(cls) if field.name in config}
        values["methods"] = config["methods"] or DEFAULT_METHODS
        values["methods_were_listed"] = bool(config["methods"])
        values |= {key: sorted(map(float, config[key])) for key in "qb"}
        design = cls(**values)
        return replace(design, methods=max(map(design.methods_of, design.sources), key=len))

    def to_json(self) -> str:
        """It has names in place of files, which is enough to read the tables on any machine."""
        return json.dumps(asdict(self) | {"setups": list(self.sources)}, sort_keys=True)

    @property
    def sources(self) -> dict[str, str]:
        """Each setup's name, and its number or file."""
        return {Path(str(source)).stem: str(source) for source in self.setups}

    @property
    def showcase_scenario(self) -> tuple[str, float, float]:
        """The scenario that is shown in more detail: by default the first setup with the lowest q and b."""
        chosen: dict[str, Any] = {"setup": next(iter(self.sources)), "q": self.q[0], "b": self.b[0]}
        chosen |= self.showcase
        return Path(str(chosen["setup"])).stem, float(chosen["q"]), float(chosen["b"])

    @property
    def reference(self) -> str:
        """The method that the others are contrasted with."""
        everywhere = min(map(self.methods_of, self.sources), key=len)
        return "reference" if "reference" in everywhere else everywhere[0]

    def is_the_papers(self, setup: str) -> bool:
        """Whether the paper has every scenario of this setup, so that its captions apply."""
        same_grid = set(self.q) <= PAPER_Q and set(self.b) <= PAPER_B
        return setup in ("1", "2") and (self.n, self.p, self.k) == PAPER_SIZES and same_grid

    def methods_of(self, setup: str) -> list[str]:
        """The methods that run in a setup.

        The copies of the authors' code explain the paper's results, so elsewhere they run only if listed.
        """
        wanted = self.methods_were_listed or self.is_the_papers(setup)
        return [method for method in self.methods if wanted or method not in PUBLISHED_VARIANTS]

    @property
    def explains_departures(self) -> bool:
        methods = self.methods_of(self.showcase_scenario[0])
        return {"reference", "root", "node", *PUBLISHED_VARIANTS} <= set(methods)

    @staticmethod
    def is_model(method: str) -> bool:
        """Whether it is a name of `fit --method`. The others are forests that the study grows itself."""
        return method in MODELS

    def has_importance(self, method: str) -> bool:
        return self.importance and method not in PUBLISHED_VARIANTS + PARTIAL_VARIANTS

    def settings_of(self, method: str) -> dict[str, Any]:
        own = {"calibrated": self.calibrated, "forest": self.calibrated, "ensemble": self.ensemble}
        return own.get(method, {} if self.is_model(method) else self.forest)

    def replicates_of(self, method: str) -> int:
        most = dict.fromkeys(PUBLISHED_VARIANTS + PARTIAL_VARIANTS, self.published_replicates)
        most["ensemble"] = self.ensemble_replicates
        return min(self.replicates, most.get(method, self.replicates))

    @property
    def scenarios(self) -> list[tuple[str, float, float]]:
        return list(product(self.sources, self.q, self.b))

    def factors_of(self, setup: str, q: float, b: float) -> dict[str, Any]:
        return {"setup": self.sources[setup], "q": q, "b": b, "n": self.n, "p": self.p, "k": self.k}

    def study(self) -> Study:
        """The design as the engine runs it."""
        names = [*self.methods, *(PARTIAL_VARIANTS if self.explains_departures else ())]
        return Study(
            name=NAME,
            template=CHUNK_PATH,
            generator=Part(f"{__package__}.generator"),
            scenarios=[self.factors_of(*scenario) for scenario in self.scenarios],
            methods=[self._method(name) for name in names],
            measures=[Part(f"{__package__}.measures")],
            times=[float(time) for time in range(1, self.k + 1)],
            replicates=self.replicates,
            seed=self.seed,
        )

    def _method(self, name: str) -> Method:
        settings = {"importance": self.has_importance(name)} | self.settings_of(name)
        if self.is_model(name):
            part = Part(f"{__package__}.models", settings, model=name)
        else:
            part = Part(f"{__package__}.forests", {"method": name} | settings)
        if name in PARTIAL_VARIANTS:
            scenarios = [self.scenarios.index(self.showcase_scenario)]
        else:
            scenarios = [i for i, (setup, *_) in enumerate(self.scenarios) if name in self.methods_of(setup)]
        return Method(name, name, part, self.replicates_of(name), scenarios)
