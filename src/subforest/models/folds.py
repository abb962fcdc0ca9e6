"""Cross-validation: each subject is predicted by a model that was fitted, from the start, to the others."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.notes import collecting, note
from subforest.core.outcome import Outcome, settled
from subforest.explain.importance import HeldOut

if TYPE_CHECKING:
    from subforest.models.interface import RiskModel

FOLDS = 5


def assign_folds(outcome: Outcome, seed: int) -> np.ndarray:
    """Each subject's fold. Neighbours in status and time go to different folds, so all folds are alike."""
    rng, folds = np.random.default_rng(seed), np.empty(len(outcome), np.intp)
    order = np.lexsort([rng.random(len(outcome)), outcome.time, outcome.status])
    deals = rng.permuted(np.tile(np.arange(FOLDS), (-(-len(outcome) // FOLDS), 1)), axis=1)
    folds[order] = deals.ravel()[: len(outcome)]
    return folds


def cross_fit(
    fit: Callable[[Any, Outcome], "RiskModel"], X: Any, outcome: Outcome, folds: np.ndarray, times: Any
) -> Iterator[HeldOut]:
    """Each fold of the DataFrame X, with the model that `fit` makes of the rest, if it can make one."""
    for fold in np.unique(folds):
        rows, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        try:
            with collecting(pass_on=False):  # what concerns the data was said of the whole cohort
                model = fit(X.iloc[rest], outcome.take(rest)).extrapolate(X.columns)
                x = model.schema_.encode(X.iloc[rows])
                predict = partial(model._risks, times=np.minimum(settled(times), model.last_time_))
                predict(x[np.isnan(x).any(axis=1)][:1])  # a model may refuse gaps
        except InputError as error:
            note(
                "fold-left-out", f"A fold is left out of the cross-validation: {error}", "caution", once=True
            )
            continue
        yield HeldOut(rows, x, predict)
