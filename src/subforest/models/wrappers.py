"""Models within scikit-learn's searches and pipelines, which pass on only `predict` and `score`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError


@dataclass(frozen=True)
class Chain:
    """A model after the fitted steps that prepare its covariates.

    It has the model's methods that start with `predict`, and `score`. They take X as the first step does.
    """

    steps: list[Any]
    model: Any

    def prepare(self, X: Any) -> Any:
        """X as the model takes it."""
        if isinstance(X, Mapping):
            X = pd.DataFrame({name: np.atleast_1d(values) for name, values in X.items()})
        for step in self.steps:
            X = step.transform(X)
        return X

    def save(self, *_: Any, **__: Any) -> None:
        raise InputError("A model file cannot hold the steps of a pipeline. Use pickle.")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("predict", "score")):
            raise AttributeError(f"A model after the steps of a pipeline has no {name}; its `model` may.")
        found = getattr(self.model, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        return method(self.prepare(X), *arguments, **keywords)


def opened(wrapper: Any) -> Chain:
    """Unwrap the best model of a fitted search, or the last step of a pipeline, at any depth."""
    steps: list[Any] = []
    while not hasattr(type(wrapper), "predict_cif"):
        if hasattr(wrapper, "cv_results_"):
            wrapper = _best(wrapper)
        elif hasattr(wrapper, "named_steps"):
            *earlier, wrapper = wrapper.named_steps.values()
            steps += [step for step in earlier if hasattr(step, "transform")]
        else:
            break
    return Chain(steps, wrapper)


def _best(search: Any) -> Any:
    if not hasattr(search, "best_estimator_"):
        raise InputError("The search kept no model: give it refit=True.", code="search")
    if np.isnan(getattr(search, "best_score_", 0)):
        raise InputError(
            "The search could score no candidate, and merely kept the first: error_score='raise' shows why.",
            code="search",
        )
    return search.best_estimator_
