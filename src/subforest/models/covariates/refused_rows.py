"""Subjects to whom a model can give no risk, as with a 0 under a logarithm, among others to whom it can."""

from collections.abc import Callable
from typing import Any

import numpy as np

from subforest.core.inputs import BadRows, naming_rows
from subforest.core.notes import note
from subforest.core.phrases import counted
from subforest.models.covariates.schema import Coded

Marked = list[tuple[np.ndarray, str]]  # masks of subjects, each with what is to be said of them


def of_rows(X: Any, work: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """`work` on x, which is X coded. Who has no risk is refused; but NaN in what stands for X in several
    calls, since `predict_flagged` gives the reason."""
    with naming_rows(X):
        return where_possible(work, x)[0] if isinstance(X, Coded) else work(x)


def where_possible(work: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> tuple[np.ndarray, Marked]:
    """`work` on x, with NaN for the rows that it refuses, unless that is all; and those rows, by reason."""
    kept, refusals = np.ones(len(x), bool), Marked()
    while True:
        try:
            return with_nan(work(x[kept] if refusals else x), kept), refusals
        except BadRows as error:
            if error.bad.shape != (kept.sum(),) or error.bad.all():
                raise
            rows = np.zeros(len(x), bool)
            rows[kept] = error.bad
            kept &= ~rows
            refusals.append((rows, error.problem))


def with_nan(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The values of the `kept` rows in their places."""
    if len(values) == len(kept):
        return values
    spread = np.full((len(kept), *values.shape[1:]), np.nan)
    spread[kept] = values
    return spread


def add_flags(
    flags: dict[int, str], refusals: Marked, doubts: Callable[..., Marked], x: np.ndarray, risks: np.ndarray
) -> dict[int, str]:
    """The flags, with the reasons for no risk, and a model's `doubts(x, risks)` of the other subjects."""
    kept, said = np.arange(len(x)), []
    for rows, why in refusals:
        note("no-risk", f"{why} for {counted(rows.sum(), 'subject')}, so they get no risk.", "caution")
        said.append((np.flatnonzero(rows), f"no risk: {why[0].lower()}{why[1:]}"))
        kept = kept[~rows[kept]]
    said += [
        (kept[rows], why) for rows, why in (doubts(x[kept], risks[kept]) if refusals else doubts(x, risks))
    ]
    for places, why in said:
        flags |= {row: f"{flags[row]}; {why}" if row in flags else why for row in places.tolist()}
    return flags
