"""The models of a cross-validation: the user's, and the simple ones that they are compared with."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.notes import collecting, note
from subforest.core.outcome import COMPETING, Outcome
from subforest.core.outcome_frames import as_frame
from subforest.core.phrases import listing
from subforest.models.base.folds import Fit
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Schema
from subforest.models.registry import METHODS
from subforest.models.wrappers import opened
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import supported_table

NO_COVARIATES = "No covariates"
REGRESSIONS = ("cause-specific", "fine-gray")
# A regression takes about causes x terms^2 x (subjects + 10 terms) steps. With many terms, past this it would
# take longer than the model that it is set beside. Counting, unlike timing, gives the same result anywhere.
MOST_STEPS, FEW_TERMS = 4e9, 60


class _NoCovariates:
    """The Aalen-Johansen estimate, for everyone alike."""

    def __init__(self, X: pd.DataFrame, outcome: Outcome) -> None:
        table = supported_table(outcome)
        # Somebody may enter after all who were at risk here have had an event, so survival stays above 0.
        self.times, self.risks = table.times, table.aalen_johansen().clip(0, 1) * (1 - 1e-9)

    def predict_causes(self, X: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        return np.tile(read_steps(self.times, self.risks, times), (len(X), 1, 1))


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
    return fits | {NO_COVARIATES: _NoCovariates}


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
        if isinstance(model, RiskModel):
            return clone(model).fit(X, outcome)
        y = as_frame(outcome).set_axis(X.index)
        y.attrs = {"causes": outcome.causes, "unit": outcome.unit}
        if hasattr(model, "fit"):
            fitted = clone(model)
            fitted.fit(X, y)
        else:
            fitted = model(X, y)
        chain = opened(fitted)  # the model itself, out of any search or pipeline
        if chain.steps and hasattr(chain.model, "schema_"):  # it must refuse no held-out value
            chain.model.extrapolate(chain.model.schema_.names)
        return chain if chain.steps else chain.model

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
