"""The models of a cross-validation: the user's, the simple ones beside them, and their held-out risks."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.notes import collecting, note
from subforest.core.outcome import COMPETING, Outcome
from subforest.core.outcome_frames import as_frame
from subforest.core.phrases import listing
from subforest.core.progress import Progress
from subforest.explain.importance import HeldOut
from subforest.models.base.folds import Fit, hold_out
from subforest.models.covariates.schema import Schema
from subforest.models.registry import METHODS
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable

NO_COVARIATES = "No covariates"
REGRESSIONS = ("cause-specific", "fine-gray")
# A regression takes about causes x terms^2 x (subjects + 10 terms) steps. With many terms, past this it would
# take longer than the model that it is set beside. Counting, unlike timing, gives the same result anywhere.
MOST_STEPS, FEW_TERMS = 4e9, 60


@dataclass(frozen=True)
class _NoCovariates:
    """The Aalen-Johansen estimate, for everyone alike."""

    outcome: Outcome

    def predict_causes(self, X: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        table = RiskTable.of(self.outcome)
        return np.tile(read_steps(table.times, table.aalen_johansen(), times).clip(0, 1), (len(X), 1, 1))


def named_fits(models: Any, seed: int) -> dict[str, Fit]:
    """A function that fits each model, by name, from any of the forms that `cross_validate` takes."""
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        models = models if isinstance(models, list | tuple) else [models]
        named = [(_name(model), model) for model in models]
    if not named or len(dict(named)) < len(named):
        raise InputError("Give at least one model, and each a name of its own, as in {'name': model}.")
    return {name: _fit_of(model, seed) for name, model in named}


def simple_fits(X: pd.DataFrame, outcome: Outcome, taken: Iterable[str]) -> dict[str, Fit]:
    """The linear regressions, if they are feasible, and no covariates. Without competing events the two
    regressions are one."""
    methods = [METHODS[name] for name in REGRESSIONS[: 2 if np.any(outcome.status >= COMPETING) else 1]]
    terms = _terms(X)
    if terms > FEW_TERMS and len(outcome.causes) * terms**2 * (len(X) + 10 * terms) > MOST_STEPS:
        names = " or ".join(method.label for method in methods)
        note("not-compared", f"There is no comparison with {names}: {terms:,} terms would take too long.")
        methods = []
    fits = {f"{m.label} (linear)" if m.label in taken else m.label: _fit_of(m.name, 0) for m in methods}
    return fits | {NO_COVARIATES: lambda X, outcome: _NoCovariates(outcome)}


def gather(parts: Iterable[HeldOut], shape: tuple[int, ...], *watchers: Callable) -> np.ndarray:
    """The held-out risks (subjects, times, causes), with NaN for whoever was in no part."""
    risks = np.full(shape, np.nan)
    for part in parts:
        risks[part.rows] = part.predict(part.x)
        for watch in watchers:
            watch(part)
    return risks


def comparator_risks(
    fits: dict[str, Fit],
    X: pd.DataFrame,
    outcome: Outcome,
    parts: list[np.ndarray],
    times: np.ndarray,
    verbose: bool,
) -> dict[str, np.ndarray]:
    """As `gather`, for each model that can predict all of the parts, which are rows."""
    found, shape = {}, (len(X), len(times), len(outcome.causes))
    with Progress("Fitting the other models", len(fits) * len(parts), verbose) as progress:
        for name, fit in fits.items():
            try:
                held_out = (hold_out(fit, X, outcome, rows, times) for rows in parts)
                risks = gather(held_out, shape, progress.step)
                if np.isnan(risks[np.concatenate(parts), :, 0]).any():
                    raise InputError("Some of its risks are not numbers.")
                found[name] = risks
            except (InputError, ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
                why = error if isinstance(error, InputError) else "Its fit broke down."
                note("not-compared", f"{name} is left out of the comparison. {why}")
    return found


def _name(model: Any) -> str:
    if isinstance(model, str):
        return METHODS[model].label if model in METHODS else model
    labels = {method.public_name: method.label for method in METHODS.values()}
    name = getattr(model, "__name__", type(model).__name__)
    return labels.get(name, name)


def _fit_of(model: Any, seed: int) -> Fit:
    if isinstance(model, str) and model in METHODS:
        model = METHODS[model].build(**METHODS[model].for_cohorts, random_state=seed, verbose=False)
    if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
        raise InputError(
            f"A model is an estimator, a function that fits one, or one of {listing(METHODS, 10)}; "
            f"not {model!r}."
        )

    def fit(X: pd.DataFrame, outcome: Outcome) -> Any:
        y = as_frame(outcome).set_axis(X.index)
        y.attrs = {"causes": outcome.causes, "unit": outcome.unit}
        if not hasattr(model, "fit"):
            return model(X, y)
        fresh = clone(model)
        fresh.fit(X, y)
        return fresh

    return fit


def _terms(X: pd.DataFrame) -> int:
    """How many terms a linear regression would have."""
    try:
        with collecting(pass_on=False):
            schema, x = Schema.learn(X)
    except InputError:  # then the regressions say why
        return 0
    more = sum(len(levels) - 2 for levels in schema.categories.values())
    return len(schema.names) + more + int(np.isnan(x).any(axis=0).sum())
