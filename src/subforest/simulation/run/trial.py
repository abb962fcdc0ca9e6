"""A trial of a study's generator and measures in one process. `checks` compares two such trials."""

from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.simulation.design.study import names_a_file
from subforest.simulation.replicate import Replicate
from subforest.simulation.run.runner import Runner


def examine(runner: Runner, scenario: int) -> dict[str, Any]:
    """Numbers that must be the same whenever they are computed, under the name of what computes them."""
    study = runner.study
    data, other = runner.draw(scenario, 0), runner.draw(scenario, 1)
    files = [value for value in study.scenarios[scenario].values() if names_a_file(value)]
    name = study.generator.source if study.generator.is_file else " or ".join(files) or "The generator"
    if np.array_equal(_numbers(data), _numbers(other), equal_nan=True):
        raise InputError(f"{name} gives every replicate the same data: draw from the `rng` that it is given.")
    found = {name: _numbers(data)}
    if data.truth is not None:
        found[f"true_risk of {name}"] = data.truth
        if study.generator.is_file:
            _check_truth_follows_covariates(runner, scenario, data, name)
    rng = np.random.default_rng(0)
    risk = np.sort(rng.uniform(0.05, 0.6, (len(data.X_new), len(data.times))), axis=1)
    scores = runner.scored(data, {"risk": risk})
    return found | {f"The measure {name}": value for name, value in scores.items()}


def check_settings(runner: Runner) -> None:
    study = runner.study
    if study.test and "simulate" not in runner.generator:
        raise InputError("`test` needs a generator that simulates its test set apart.")
    if check := runner.generator.get("check"):
        for factors in study.scenarios:
            check(**factors)
            check(**factors | study.test)
    for part, functions in zip(study.measures, runner.measures, strict=True):
        functions.get("check", dict)(**part.settings)
    for position, method in enumerate(study.methods):
        if method.part.is_file or method.part.settings:
            runner.method(position).get("check", dict)(**method.part.settings)
        if not study.measures and "estimate" not in runner.method(position):
            raise InputError(f"The method {method.label} predicts risks, so the study needs `measures`.")


def _check_truth_follows_covariates(runner: Runner, scenario: int, data: Any, name: str) -> None:
    """A subject's true risk cannot depend on their row's place, as it does on draws with a fixed seed."""
    true_risk = runner.generator["true_risk"]

    @wraps(true_risk)
    def backwards(X: Any, *arguments: Any, **named: Any) -> Any:
        if getattr(X, "attrs", None):  # the truth travels beside X, and cannot be reversed with it
            return true_risk(X, *arguments, **named)
        order = np.arange(len(X))[::-1]
        named |= {} if data.given is None else {"given": named["given"][order]}
        reverse = (
            X.iloc[order].reset_index(drop=True) if isinstance(X, pd.DataFrame) else np.asarray(X)[order]
        )
        return np.asarray(true_risk(reverse, *arguments, **named))[order]

    again: Any = runner.draw(scenario, 0, true_risk=backwards)
    if not np.allclose(again.truth, data.truth):
        raise InputError(
            f"true_risk of {name} changes with the order of the rows: it must depend on X alone."
        )


def _numbers(data: Replicate) -> np.ndarray:
    """All the data in one vector, with text and categories as hashes."""
    parts = []
    for table in (data.X, data.y, data.X_new, data.y_new):
        frame = pd.DataFrame(table)
        others = frame.select_dtypes(exclude="number")
        parts.append(frame.select_dtypes("number").to_numpy(float, na_value=np.nan).ravel())
        parts += [pd.util.hash_pandas_object(others, index=False).to_numpy(float)] if others.shape[1] else []
    return np.concatenate(parts)
