"""A study's entry in the config. docs/studies.md explains each key."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from subforest.core.censoring_option import CensoringChoice
from subforest.core.limits import MAX_HORIZONS, MAX_REPLICATES
from subforest.core.spec import Spec, Texts, several


def map_texts(change: Callable[[str], Any], value: Any) -> Any:
    """A copy of a part of the config, with every text in it changed, however deeply it is nested."""
    if isinstance(value, dict):
        return {str(name): map_texts(change, item) for name, item in value.items()}
    if isinstance(value, list):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def typed(value: Any) -> Any:
    """Read numbers as numbers. YAML takes 1e-3 for text, as Snakemake does all that is nested in --config."""

    def number(text: str) -> Any:
        with suppress(ValueError):
            found = json.loads(text.lower() if text in ("True", "False") else text)
            if isinstance(found, int | float | None) and text not in ("NaN", "Infinity", "-Infinity"):
                return found
        return text

    return map_texts(number, value)


def _grids(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _named_by_use(methods: Any) -> Any:
    """`cox: cause-specific` is short for `cox: {use: cause-specific}`, and a list names each by its use."""
    if isinstance(methods, list | str):
        methods = {use.rpartition("/")[2].partition(".")[0]: use for use in several(methods)}
    if not isinstance(methods, dict):
        return methods
    entries = {name: {"use": entry} if isinstance(entry, str) else entry for name, entry in methods.items()}
    return {name: {"use": name} | typed(e) if isinstance(e, dict) else e for name, e in entries.items()}


_Values = Annotated[dict[str, Any], BeforeValidator(typed)]
_Positive = Annotated[float, Field(gt=0)]


class FigureOptions(Spec):
    """Sizes are in inches. With a width alone, a figure keeps its shape."""

    width: float | None = Field(None, ge=2, le=30)
    height: float | None = Field(None, ge=1, le=30)
    dpi: int = Field(200, ge=30, le=1200)
    formats: Annotated[list[Literal["png", "pdf", "svg", "eps", "tiff"]], BeforeValidator(several)] = Field(
        ["png", "pdf"], min_length=1
    )

    @property
    def suits_a_page(self) -> bool:
        """Whether the figures' own files are PNGs small enough to embed in a page."""
        return "png" in self.formats and self.dpi <= 200


class MethodEntry(Spec):
    """Any other key is a setting of the method, and a list of values is swept."""

    model_config = ConfigDict(extra="allow")

    use: str
    conda: str | None = None
    optional: bool = False
    timeout: _Positive | None = None
    replicates: int | None = Field(None, ge=1)


class StudyEntry(Spec):
    # What is fitted.
    generator: str
    factors: Annotated[list[_Values], BeforeValidator(_grids)] = Field([{}], min_length=1)
    test: _Values = Field({})
    methods: Annotated[dict[str, MethodEntry | None], BeforeValidator(_named_by_use)]
    measures: Texts
    censoring: CensoringChoice = "auto"  # for the measures of `validate`
    times: Annotated[list[_Positive], BeforeValidator(several)] = Field(min_length=1, max_length=MAX_HORIZONS)
    replicates: int = Field(ge=1, le=MAX_REPLICATES)
    seed: int = Field(0, ge=0)
    # What the page shows. Changing these fits nothing.
    title: str | None = None
    aim: str | None = None
    estimands: str | None = None
    protocol: str | None = None
    reference: str | None = None
    precision: dict[str, _Positive] = Field({})
    shown: Texts | None = None
    figures: Texts = Field([])
    figure: FigureOptions = Field(default_factory=FigureOptions.of)
    # What a job on a cluster asks for.
    seconds_per_fit: _Positive = 1.0
    memory_mb: int = Field(700, ge=1)
