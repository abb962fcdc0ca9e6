"""Checks the pipeline's config before any job runs. Each message names the key and what is allowed."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match

from subforest.core.errors import InputError
from subforest.models.forest.settings import Settings
from subforest.papers.behning.design import PAPER_METHODS, PUBLISHED_VARIANTS, Design
from subforest.papers.behning.setups import load_setup

AUTHORS_FILE = "setup{}_results_data.rda"
_MOST_VALUES = 100_000_000


def check_config(config: dict[str, Any], schema_files: Iterable[Path]) -> Design:
    """The study's design, if the config follows every schema and has no key that they all lack."""
    schemas = [yaml.safe_load(path.read_text(encoding="utf-8")) for path in schema_files]
    _restore_types(config, schemas)
    known = {key: True for schema in schemas for key in schema["properties"]}
    for schema in [{"properties": known, "additionalProperties": False}, *schemas]:
        if error := best_match(Draft202012Validator(schema).iter_errors(config)):
            raise InputError(_explain(error))
    design = Design.from_config(config)
    for key, values in (("q", design.q), ("b", design.b)):
        if np.isnan(values).any():
            raise InputError(f"Config: {key} cannot hold .nan; it is a list of numbers.")
    if design.n * max(design.p, design.k) > _MOST_VALUES:
        raise InputError(f"Config: n times p, and n times k, are each at most {_MOST_VALUES:,}.")
    for problem in (
        *_setup_problems(design),
        *_forest_problems(design),
        *_comparison_problems(design, config),
    ):
        raise InputError(f"Config: {problem}")
    return design


def authors_files(design: Design, folder: str | None) -> dict[str, Path]:
    """The authors' result file for each of the paper's setups in the design."""
    setups = [setup for setup in design.sources if setup in ("1", "2") and folder]
    return {setup: Path(str(folder)).expanduser() / AUTHORS_FILE.format(setup) for setup in setups}


def _restore_types(config: dict[str, Any], schemas: list[Any]) -> None:
    """Snakemake hands over all that is nested in --config as text, and YAML reads 1e-3 as text."""
    errors = [error for schema in schemas for error in Draft202012Validator(schema).iter_errors(config)]
    paths = [list(error.absolute_path) for error in errors if error.validator == "type"]
    for key in ("forest", "calibrated"):
        paths += [[key, name] for name in config[key]] if isinstance(config[key], dict) else []
    for *parents, last in paths:
        holder: Any = reduce(getitem, parents, config)
        if isinstance(holder[last], str):
            with suppress(ValueError):
                holder[last] = json.loads(holder[last].lower())


def _explain(error: ValidationError) -> str:
    while error.parent is not None and "description" not in error.schema:
        error = error.parent
    path = list(map(str, error.absolute_path))
    if error.validator == "additionalProperties":
        allowed = error.schema.get("properties", {})
        unknown = next(key for key in error.instance if key not in allowed)
        return f"Config: {'.'.join([*path, str(unknown)])} is not a key; allowed there: {', '.join(allowed)}."
    allowed = error.schema.get("description")
    problem = f"cannot be {error.instance!r}; it is {allowed}" if allowed else f"is wrong: {error.message}"
    if error.validator == "required":
        problem = f"is incomplete: {error.message}"
    return f"Config: {'.'.join(path) or 'the file'} {problem.rstrip('.')}."


def _setup_problems(design: Design) -> Iterator[str]:
    if len(design.sources) < len(design.setups):
        yield "setups needs a different file name for each setup."
    X = np.random.default_rng(0).standard_normal((100, design.p))
    for source in design.sources.values():
        try:
            setup = load_setup(source)
            if design.p < (setup.reads or 0):
                yield f"p is {design.p}, but setup {source} needs at least {setup.reads} covariates."
            else:
                setup.rates(X)
        except InputError as error:
            yield f"setups: {error}"
    choices: dict[str, list[Any]] = {"setup": list(design.sources), "q": design.q, "b": design.b}
    for (key, allowed), value in zip(choices.items(), design.example, strict=True):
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


def _comparison_problems(design: Design, config: dict[str, Any]) -> Iterator[str]:
    if not config["authors_results"]:
        return
    files = authors_files(design, config["authors_results"])
    shared = (
        files,
        {0.2, 0.4, 0.8} & set(design.q),
        {0.85, 1, 1.25} & set(design.b),
        {*PAPER_METHODS[:3], *PUBLISHED_VARIANTS} & set(design.methods),
    )
    if (design.n, design.p, design.k) != (1000, 50, 20) or not all(shared):
        yield "authors_results needs n 1000, p 50, k 20, and one of the paper's scenarios and methods."
    for path in files.values():
        if not path.is_file():
            yield f"authors_results is the folder of the authors' result files, but {path} does not exist."
