"""From a study's entry in the config to the study that the engine runs: names looked up, grids crossed."""

import math
import os
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from subforest.core.errors import InputError
from subforest.core.limits import MAX_STUDY_CELLS, MAX_STUDY_VALUES, limit
from subforest.core.phrases import quoted
from subforest.models.registry import METHODS
from subforest.simulation.design.models import PAPER_FORESTS
from subforest.simulation.design.study import Method, Part, Study, names_a_file, spelled
from subforest.simulation.options import MethodEntry, StudyEntry
from subforest.tasks.config import NAME

GENERATORS = {
    "hazards": Part("subforest.simulation.generators.hazards"),
    "behning": Part("subforest.papers.behning.generator"),
}
BUILT_IN_METHODS = {
    **{name: Part("subforest.simulation.methods.models", model=name) for name in (*METHODS, *PAPER_FORESTS)},
    "no-covariates": Part("subforest.simulation.methods.no_covariates"),
    "truth": Part("subforest.simulation.methods.truth"),
}
# No factor may take the name of a column of the tables, of an argument, or of one that rsimsum keeps.
_TAKEN = {
    *("method", "versus", "replicate", "replicates", "replicates_needed", "measure", "time", "value"),
    *("undefined", "mean", "sd", "mc_error", "difference", "seconds", "failure", "warning"),
    *("rng", "X", "times", "stat", "est", "mcse", "lower", "upper"),
}
_RESERVED = ("behning", "study", "cohorts")  # by the paper's study, and by the targets for snapshots


def build_study(name: str, entry: StudyEntry) -> Study:
    try:
        if not re.fullmatch(NAME, name) or name in _RESERVED:
            raise InputError(
                f"A name is a letter, then letters, digits, - or _. It cannot be {', '.join(_RESERVED)}."
            )
        return _checked(_study(name, entry), entry)
    except InputError as error:
        raise InputError(f"Config: studies.{name}: {error}") from None


def _study(name: str, entry: StudyEntry) -> Study:
    files = [measure for measure in dict.fromkeys(entry.measures) if Part(measure).is_file]
    names = [measure for measure in dict.fromkeys(entry.measures) if measure not in files]
    settings = {"names": names, "censoring": entry.censoring}
    measures = [Part("subforest.simulation.measures", settings)] if names else []
    return Study(
        name,
        f"studies/{name}/{{method}}_{{key}}",
        _part(entry.generator, GENERATORS, "generator"),
        _scenarios(entry.factors),
        [method for key, own in entry.methods.items() if own for method in _methods(key, own)],
        measures + [_part(file, {}, "measure") for file in files],
        sorted(set(entry.times)),
        entry.replicates,
        entry.seed,
        entry.test,
    )


def _part(use: str, built_in: dict[str, Part], role: str) -> Part:
    if use in built_in:
        return built_in[use]
    use = os.path.expanduser(use)
    if not Part(use).is_file:
        kinds = "a .py or .R file" if role == "method" else "a .py file"
        raise InputError(f"The {role} {quoted(use)} is not {kinds}, nor one of {', '.join(built_in)}.")
    if not names_a_file(use):
        raise InputError(f"The file {use} does not exist.")
    if Part(use).is_r and role != "method":
        raise InputError(f"Only a method can be in R, and {use} is a {role}.")
    return Part(use)


def _scenarios(grids: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for name in {name for grid in grids for name in grid}:
        if name in _TAKEN or not name.isidentifier():
            raise InputError(f"A factor cannot be named {quoted(name)}: that is taken, or no name in Python.")
    scenarios = [factors for grid in grids for factors in _crossed(grid)]
    names = [sorted((name, spelled(value)) for name, value in factors.items()) for factors in scenarios]
    return list(dict(zip(map(str, names), scenarios, strict=True)).values())


def _crossed(grid: dict[str, Any]) -> list[dict[str, Any]]:
    """Every combination. A value that is no list is fixed."""
    levels = {name: value if isinstance(value, list) else [value] for name, value in grid.items()}
    for name, values in levels.items():
        if not values or len(set(map(spelled, values))) < len(values):
            raise InputError(
                f"{name} must be one value or a list of different ones; files, of different names."
            )
    limit(math.prod(map(len, levels.values())), MAX_STUDY_CELLS, "combinations")
    return [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]


def _methods(name: str, entry: MethodEntry) -> Iterator[Method]:
    if not re.fullmatch(NAME, name):
        raise InputError(f"The method's name {quoted(name)} must be letters, digits, hyphens or underscores.")
    part, grid = _part(entry.use, BUILT_IN_METHODS, "method"), entry.model_extra or {}
    if entry.conda and not part.is_file:
        raise InputError(f"The method {name} is built in, so it takes no `conda`.")
    if grid and not part.is_file and not part.model:
        raise InputError(f"The method {entry.use} has no settings.")
    swept = [key for key, value in grid.items() if isinstance(value, list) and len(value) > 1]
    for settings in _crossed(grid):
        label = " ".join([name, *(f"{key}={spelled(settings[key])}" for key in swept)])
        own = Part(part.source, settings, part.model)
        yield Method(name, label, own, entry.replicates, None, entry.conda, entry.timeout, entry.optional)


def _checked(study: Study, entry: StudyEntry) -> Study:
    if not study.methods:
        raise InputError("There is no method.")
    cells = len(study.scenarios) * len(study.methods)
    limit(cells, MAX_STUDY_CELLS, "pairs of a scenario and a method")
    values = cells * study.replicates * max(len(entry.measures), 1) * len(study.times)
    limit(values, MAX_STUDY_VALUES, "rows in the table of replicates")
    labels = [method.label for method in study.methods]
    if entry.reference not in (None, *labels):
        raise InputError(f"The reference {quoted(entry.reference)} is not one of {', '.join(labels)}.")
    for file in [*entry.figures, *filter(None, [entry.protocol])]:
        if not names_a_file(file):
            raise InputError(f"The file {file} does not exist.")
    # A file may give measures of any name, and so may a method that estimates.
    if study.measures and not any(part.is_file for part in study.measures):
        for measure in {*entry.precision, *(entry.shown or ())} - set(entry.measures):
            raise InputError(
                f"{quoted(measure)} has a `precision` or is `shown`, but is not among the measures."
            )
    return study
