"""Subjects to whom a model can give no risk, as with a 0 under a logarithm, among others to whom it can."""

from collections.abc import Callable

import numpy as np

from subforest.core.inputs import BadRows
from subforest.core.notes import note
from subforest.core.phrases import counted
from subforest.models.covariates.ranges import add_flag


def where_possible(
    risks_of: Callable[[np.ndarray], np.ndarray], x: np.ndarray, flags: dict[int, str]
) -> tuple[np.ndarray, np.ndarray]:
    """The risks of the rows of x that the model accepts, and their mask. The reasons go into `flags`.

    A model names the rows of one reason at a time. If it accepts nobody, its error stands.
    """
    kept = np.ones(len(x), bool)
    while True:
        try:
            return risks_of(x if kept.all() else x[kept]), kept
        except BadRows as error:
            if error.bad.shape != (kept.sum(),) or error.bad.all():
                raise
            rows, why = among_all(error.bad, kept, False), error.problem
            note("no-risk", f"{why} for {counted(rows.sum(), 'subject')}, so they get no risk.", "caution")
            add_flag(flags, rows, f"no risk: {why[0].lower()}{why[1:]}")
            kept &= ~rows


def among_all(values: np.ndarray, kept: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    """The values of the `kept` rows in their places among all rows."""
    if len(values) == len(kept):
        return values
    spread = np.full((len(kept), *values.shape[1:]), otherwise)
    spread[kept] = values
    return spread
