"""The study's part of the config, and its checks. config/README.md explains each key."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from subforest.core.errors import InputError
from subforest.core.spec import Spec
from subforest.models.forest.settings import Settings
from subforest.models.registry import METHODS as MODELS
from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.design import (
    PAPER_B,
    PAPER_METHODS,
    PAPER_Q,
    PAPER_SIZES,
    PUBLISHED_VARIANTS,
    Design,
)
from subforest.papers.behning.generator import CensoringBase, EventShare, SetupSource, Sizes
from subforest.papers.behning.setups import check_setup
from subforest.simulation.options import typed

AUTHORS_FILE = "setup{}_results_data.rda"


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("it should be a list of different values")
    return values


_Distinct = AfterValidator(_distinct)
_Settings = Annotated[dict[str, Any], BeforeValidator(typed)]  # the models themselves check them
_Method = Literal[(*PAPER_METHODS, "calibrated", *MODELS, *PUBLISHED_VARIANTS)]  # type: ignore[valid-type]
_Score = Literal[tuple(SCORES)]  # type: ignore[valid-type]


class Showcase(Spec):
    setup: str | None = None
    q: float | None = None
    b: float | None = None


class StudyOptions(Sizes):
    seed: int = Field(ge=0)
    replicates: int = Field(ge=1, le=100_000)
    published_replicates: int = Field(ge=1)
    ensemble_replicates: int = Field(100, ge=1)
    setups: Annotated[list[SetupSource], _Distinct]
    q: Annotated[list[EventShare], _Distinct]
    b: Annotated[list[CensoringBase], _Distinct]
    showcase: Showcase
    methods: Annotated[list[_Method], _Distinct] | None
    importance: bool
    forest: _Settings
    calibrated: _Settings
    ensemble: _Settings = Field({})
    precision: dict[_Score, Annotated[float, Field(gt=0)]] = Field({})  # type: ignore[valid-type]
    authors_results: str | None
    chunk_size: int = Field(ge=1)
    whole_grid_jobs: bool


def check_study(options: StudyOptions) -> Design:
    design = Design.from_config(
        options.model_dump() | {"showcase": options.showcase.model_dump(exclude_none=True)}
    )
    options.check_sizes()
    comparison = _comparison_problems(design, options.authors_results)
    for problem in (*_setup_problems(design), *_forest_problems(design), *comparison):
        raise InputError(problem)
    return design


def authors_files(design: Design, folder: str | None) -> dict[str, Path]:
    """The authors' result file for each of the paper's setups in the design."""
    setups = [setup for setup in design.sources if setup in ("1", "2") and folder]
    return {setup: Path(str(folder)).expanduser() / AUTHORS_FILE.format(setup) for setup in setups}


def _setup_problems(design: Design) -> Iterator[str]:
    if len(design.sources) < len(design.setups):
        yield "setups needs a different file name for each setup."
    for source in design.sources.values():
        try:
            check_setup(source, design.p)
        except InputError as error:
            yield f"setups: {error}"
    choices: dict[str, list[Any]] = {"setup": list(design.sources), "q": design.q, "b": design.b}
    for (key, allowed), value in zip(choices.items(), design.showcase_scenario, strict=True):
        if value not in allowed:
            yield f"showcase.{key} cannot be {value}; it is one of {', '.join(map(str, allowed))}."


def _forest_problems(design: Design) -> Iterator[str]:
    for key, overrides, build in (
        ("forest", design.forest, Settings.paper),
        ("calibrated", design.calibrated, Settings),
    ):
        allowed = [field.name for field in fields(Settings) if (key, field.name) != ("forest", "imputation")]
        if unknown := [name for name in overrides if name not in allowed]:
            yield f"{key}.{unknown[0]} is not a key; allowed there: {', '.join(allowed)}."
            continue
        try:
            build(**overrides)
        except InputError as error:
            yield f"{key}.{error}"
        if isinstance(wanted := overrides.get("max_features"), int) and wanted > design.p:
            yield f"{key}.max_features cannot be {wanted}; it is at most p, {design.p}."


def _comparison_problems(design: Design, folder: str | None) -> Iterator[str]:
    if not folder:
        return
    files = authors_files(design, folder)
    shared = (
        files,
        PAPER_Q & set(design.q),
        PAPER_B & set(design.b),
        {*PAPER_METHODS[:3], *PUBLISHED_VARIANTS} & set(design.methods),
    )
    if (design.n, design.p, design.k) != PAPER_SIZES or not all(shared):
        yield "authors_results needs n 1000, p 50, k 20, and one of the paper's scenarios and methods."
    for path in files.values():
        if not path.is_file():
            yield f"authors_results is the folder of the authors' result files, but {path} does not exist."
