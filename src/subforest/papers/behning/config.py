"""Checks of the study's options that take more than one of them, or a look at a file."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.limits import MAX_SIMULATED_VALUES
from subforest.models.forest.settings import Settings
from subforest.papers.behning.design import PAPER_METHODS, PUBLISHED_VARIANTS, Design
from subforest.papers.behning.options import StudyOptions
from subforest.papers.behning.setups import load_setup

AUTHORS_FILE = "setup{}_results_data.rda"


def check_study(options: StudyOptions) -> Design:
    design = Design.from_config(dict(options) | {"showcase": options.showcase.model_dump(exclude_none=True)})
    if design.n * max(design.p, design.k) > MAX_SIMULATED_VALUES:
        raise InputError(f"n times p, and n times k, are each at most {MAX_SIMULATED_VALUES:,}.")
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


def _comparison_problems(design: Design, folder: str | None) -> Iterator[str]:
    if not folder:
        return
    files = authors_files(design, folder)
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
