"""The options of the study and of the application. config/README.md and docs/cohorts.md explain them."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from subforest.core.limits import MAX_INTERVALS, MAX_TREES
from subforest.core.spec import Spec, Texts
from subforest.papers.behning.design import PAPER_METHODS, PUBLISHED_VARIANTS


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("it should be a list of different values")
    return values


def _setup(source: Any) -> str:
    if not re.search(r"^[12]$|(^|/)[A-Za-z][A-Za-z0-9_]*\.py$", str(source)):
        raise ValueError("it should be 1, 2, or the path of a .py file named in letters, digits and _")
    return str(source)


def _typed(settings: Any) -> Any:
    """Snakemake hands over all that is nested in --config as text."""
    for name, value in settings.items() if isinstance(settings, dict) else ():
        with suppress(ValueError, AttributeError):
            settings[name] = json.loads(value.lower())
    return settings


_Distinct = AfterValidator(_distinct)
_Settings = Annotated[dict[str, Any], BeforeValidator(_typed)]  # the forest itself checks them
_Setup = Annotated[str, BeforeValidator(_setup)]
_Method = Literal[(*PAPER_METHODS, "calibrated", *PUBLISHED_VARIANTS)]  # type: ignore[valid-type]


class Showcase(Spec):
    setup: str | None = None
    q: float | None = None
    b: float | None = None


class StudyOptions(Spec):
    seed: int = Field(ge=0)
    replicates: int = Field(ge=1, le=100_000)
    published_replicates: int = Field(ge=1)
    setups: Annotated[list[_Setup], _Distinct]
    q: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _Distinct]
    b: Annotated[list[Annotated[float, Field(gt=0, le=1000)]], _Distinct]
    n: int = Field(ge=20, le=1_000_000)
    p: int = Field(ge=1, le=10_000)
    k: int = Field(ge=2, le=1000)
    showcase: Showcase
    methods: Annotated[list[_Method], _Distinct]
    importance: bool
    forest: _Settings
    calibrated: _Settings
    authors_results: str | None
    chunk_size: int = Field(ge=1)
    whole_grid_jobs: bool


class Forests(Spec):
    """The application's forests, for all cohorts."""

    trees: int = Field(500, ge=10, le=MAX_TREES)
    imputations: int = Field(10, ge=2, le=100)
    seed: int = Field(0, ge=0)


class Grouping(Spec):
    """How the application takes one cohort."""

    interval: float = Field(1.0, gt=0)
    intervals: int | None = Field(None, ge=1, le=MAX_INTERVALS)
    complete_cases: bool = False
    groups: dict[str, Texts] | None = Field(None, max_length=20)


class Plan(Forests, Grouping):
    pass
