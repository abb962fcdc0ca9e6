"""Multiple imputation of a table of covariates. stats/chained_equations.py has the method."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, check_aligned, whole_number
from subforest.core.limits import MAX_CELLS, MAX_IMPUTATIONS, MAX_IMPUTED_ROWS, MAX_INCOMPLETE, limit
from subforest.core.notes import collecting, note
from subforest.core.outcome import Outcome
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, listing, quoted
from subforest.models.covariates.schema import Schema
from subforest.stats.chained_equations import draw_donors

IMPUTATIONS = 20
_FEW_LEVELS = 30  # a column of text with more levels predicts no other, unless it is asked for


def impute(
    X: Any,
    y: Any,
    imputations: int = IMPUTATIONS,
    *,
    columns: Iterable[str] | None = None,
    random_state: int | None = 0,
    verbose: bool = True,
) -> pd.DataFrame:
    """Completed copies of the table X, one below the other, numbered in the column `imputation`.

    Missing values of `columns` (by default all numbers and categories) are drawn by chained equations, from
    the other columns and the outcome y. Give the numbers to `validate(imputation=...)` for Rubin's rules.
    With `verbose`, work that takes more than a few seconds shows its progress.

    >>> incomplete = X.assign(egfr=X.egfr.mask(X.age > 85))
    >>> sets = impute(incomplete, y, 5)
    >>> len(sets), int(sets.egfr.isna().sum()), sets.imputation.unique().tolist()
    (5000, 0, [1, 2, 3, 4, 5])
    """
    check_aligned({"X": X, "y": y})
    frame, outcome = pd.DataFrame(as_pandas(X)), as_outcome(y)
    if len(frame) != len(outcome) or "imputation" in frame:
        raise InputError("X needs a row for each of y, and no column named 'imputation'.")
    wanted = _predictors(frame, outcome) if columns is None else columns
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if absent := [quoted(name) for name in wanted if name not in frame]:
        raise InputError(f"X lacks the columns {listing(absent)}.")
    imputations = whole_number("imputations", imputations, 2, MAX_IMPUTATIONS)
    limit(imputations * len(frame), MAX_IMPUTED_ROWS, "rows in all the imputed data sets")
    limit(imputations * frame.size, MAX_CELLS, "cells in all the imputed data sets")
    sources = donor_rows(frame, outcome, wanted, imputations, random_state, verbose)
    stacked = frame.iloc[np.tile(np.arange(len(frame)), imputations)].reset_index(drop=True)
    for name, rows in sources.items():
        stacked[name] = frame[name].iloc[rows.ravel()].reset_index(drop=True)
    return stacked.assign(imputation=np.repeat(np.arange(1, imputations + 1), len(frame)))


def imputed_once(frame: pd.DataFrame, outcome: Outcome, seed: int) -> pd.DataFrame:
    """One completed copy. A model would otherwise learn from who was measured, and then meet a completed
    cohort."""
    frame = frame.copy()
    with collecting(pass_on=False):
        donors = donor_rows(frame, outcome, list(frame), 2, seed)  # two are the fewest
    for name, rows in donors.items():
        frame[name] = frame[name].array.take(rows[0])
    if donors:
        note("imputed-once", "Missing values were imputed once for the models that cannot pool imputations.")
    return frame


def donor_rows(
    frame: pd.DataFrame,
    outcome: Outcome,
    wanted: list[Any],
    imputations: int,
    seed: int | None,
    verbose: bool = False,
) -> dict[Any, np.ndarray]:
    """For each incomplete wanted column: (imputations, subjects), the row that each value comes from."""
    imputations = whole_number("imputations", imputations, 2, MAX_IMPUTATIONS)
    names = list(dict.fromkeys([*wanted, *_predictors(frame, outcome)]))
    with collecting(pass_on=False):
        schema, x = Schema.learn(frame[names], keep_rare=True)
    missing, is_wanted = np.isnan(x), np.arange(len(names)) < len(set(wanted))
    incomplete = np.flatnonzero(missing.any(axis=0) & is_wanted)
    if not len(incomplete):
        return {}
    limit(imputations * len(x) * len(incomplete), MAX_CELLS, "cells in the imputed copies of the columns")
    limit(len(incomplete), MAX_INCOMPLETE, "columns to impute")
    if scarce := [quoted(names[c]) for c in incomplete if np.sum(~missing[:, c]) < MIN_PATIENTS]:
        raise InputError(
            f"{listing(scarce)} is known in under {MIN_PATIENTS} subjects, too few to impute from."
        )
    donors = draw_donors(x, schema.levels() > 0, is_wanted, outcome, imputations, seed, verbose)
    shares = (f"{quoted(names[c])} ({counted(missing[:, c].sum(), 'value')})" for c in incomplete)
    note(
        "imputed",
        f"Missing values in {listing(shares, 10)} of {len(x):,} subjects were imputed {imputations} times, "
        "by chained equations that include the outcome. This assumes that they are missing at random.",
    )
    sources = {}
    for column, rows in donors.items():
        sources[names[column]] = np.tile(np.arange(len(x), dtype=np.int32), (imputations, 1))
        sources[names[column]][:, missing[:, column]] = rows
    return sources


def _predictors(frame: pd.DataFrame, outcome: Outcome) -> list[Any]:
    """The columns of numbers or categories, but for the outcome, which enters in its own way."""

    def helps(name: Any, column: pd.Series) -> bool:
        if column.dtype.kind in "biuf":
            return str(name).lower() not in ("time", "status") and not np.array_equal(column, outcome.time)
        return column.dtype.kind == "O" and column.nunique() <= _FEW_LEVELS

    return [name for name, column in frame.items() if helps(name, column)]
