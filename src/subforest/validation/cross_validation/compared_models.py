"""The models of a cross-validation: the user's, and the simple ones that they are compared with."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.estimator import clone
from subforest.core.notes import collecting, note
from subforest.core.outcome import COMPETING, EVENT, Outcome
from subforest.core.outcome_frames import as_frame
from subforest.core.phrases import counted, listing
from subforest.models.base.folds import Fit
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Schema
from subforest.models.registry import METHODS
from subforest.models.regression.smoothing import spline_knots
from subforest.models.wrappers import opened
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import supported_table

NO_COVARIATES = "No covariates"
SPLINES = "Cox with splines"
REGRESSIONS = ("cause-specific", "fine-gray")
MOST_ADDED = len(REGRESSIONS) + 2  # with those two
# A regression takes about causes x terms^2 x (subjects + 10 terms) steps. With many terms, past this it would
# take longer than the model that it is set beside. Counting, unlike timing, gives the same result anywhere.
MOST_STEPS, FEW_TERMS = 4e9, 60
EVENTS_PER_TERM = 5  # of the linear model. With fewer, nobody would add curves to it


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
    """The regressions, if they are feasible, and no covariates. Without competing events the two linear
    regressions are one, and without a number that can bend the splines add nothing."""
    methods = [METHODS[name] for name in REGRESSIONS[: 2 if np.any(outcome.status >= COMPETING) else 1]]
    terms, numbers = _terms(X)
    if terms > FEW_TERMS and _steps(terms, outcome) > MOST_STEPS:
        names = " or ".join(method.label for method in methods)
        note("not-compared", f"There is no comparison with {names}: {terms:,} terms would take too long.")
        return {NO_COVARIATES: _NoCovariates}
    fits = {f"{m.label} (linear)" if m.label in taken else m.label: _fit_of(m.name, 0) for m in methods}
    if curves := sum(len(spline_knots(values)[2:]) for values in numbers):
        if why := _why_no_splines(terms, curves, outcome):
            note("not-compared", f"There is no comparison with {SPLINES}: {why}.")
        else:
            fits[SPLINES] = _fit_of(methods[0].build(**methods[0].for_cohorts, smooth=True, verbose=False), 0)
    return fits | {NO_COVARIATES: _NoCovariates}


def _why_no_splines(terms: int, curves: int, outcome: Outcome) -> str:
    """Splines would add `curves` terms to the linear ones."""
    if outcome.take(outcome.status == EVENT).n_patients < (needed := EVENTS_PER_TERM * terms):
        return f"with {counted(terms, 'linear term')}, curves need {needed:,} events of interest"
    if _steps(terms + curves, outcome) > MOST_STEPS:
        return f"{terms + curves:,} terms would take too long"
    return ""


def _steps(terms: int, outcome: Outcome) -> int:
    return len(outcome.causes) * terms**2 * (len(outcome) + 10 * terms)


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


def _terms(X: pd.DataFrame) -> tuple[int, list[np.ndarray]]:
    """How many terms a linear regression would have, and the values of each covariate that is a number."""
    try:
        with collecting(pass_on=False):
            schema, x = Schema.learn(X)
    except InputError:  # then the regressions say why
        return 0, []
    more = sum(len(levels) - 2 for levels in schema.categories.values())
    numbers = [
        values for name, values in zip(schema.names, x.T, strict=True) if name not in schema.categories
    ]
    return len(schema.names) + more + int(np.isnan(x).any(axis=0).sum()), numbers
