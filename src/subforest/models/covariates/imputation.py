"""Multiple imputation of a table of covariates. stats/imputation/ has the method."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from subforest.core.cohort_design import first_rows
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError, dropping_later_errors
from subforest.core.inputs import as_pandas, check_aligned, whole_number
from subforest.core.limits import MAX_CELLS, MAX_IMPUTATIONS, MAX_IMPUTED_ROWS, MAX_INCOMPLETE, limit
from subforest.core.notes import collecting, note
from subforest.core.outcome import Outcome
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, listing, option, quoted
from subforest.models.covariates.not_applicable import Rule, find_rules, not_applicable
from subforest.models.covariates.schema import Schema
from subforest.stats.estimate import cloglog
from subforest.stats.imputation.chained_equations import Incomplete, draw_donors
from subforest.stats.imputation.terms import OWN, Block, Form, Sources, curve

IMPUTATIONS = 20
_COMPANIONS = 200
_FEW_LEVELS = 30  # a column of text with more levels predicts no other, unless it is asked for


def impute(
    X: Any,
    y: Any,
    imputations: int = IMPUTATIONS,
    *,
    columns: Iterable[str] | None = None,
    risk: Callable[[pd.DataFrame], Any] | None = None,
    impute_all: bool = False,
    random_state: int | None = 0,
    verbose: bool = True,
) -> pd.DataFrame:
    """Completed copies of the table X, one below the other, numbered in the column `imputation`.

    Missing values of `columns` (by default all numbers and categories) are drawn by chained equations, from
    the other columns and the outcome y. Give the numbers to `validate(imputation=...)` for Rubin's rules.
    `risk` gives, for a table like X, the risks that are to be validated. With it, the imputed values keep
    whatever that model knows. Without it, they keep each column's curve, and the clearer interactions.
    A value that does not apply, such as a non-smoker's cigarettes per day, stays empty unless `impute_all`.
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
    missing_data = MissingData.of(frame, outcome, wanted, impute_all)
    missing_data.note_rules()
    form = Form((_terms_of(risk, frame, missing_data, outcome),) if risk else ())
    sources, labels = missing_data.donors(outcome, form, imputations, random_state, verbose), _labels(frame)
    stacked = frame.iloc[np.tile(np.arange(len(frame)), imputations)].reset_index(drop=True)
    for name, rows in sources.items():
        stacked[labels[name]] = frame[labels[name]].iloc[rows.ravel()].reset_index(drop=True)
    return stacked.assign(imputation=np.repeat(np.arange(1, imputations + 1), len(frame)))


def _labels(frame: pd.DataFrame) -> dict[str, Any]:
    """The table's own label for each name in a schema."""
    return {str(label): label for label in frame}


def _terms_of(
    risk: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, missing_data: "MissingData", outcome: Outcome
) -> Block:
    def risks(own: np.ndarray, sources: dict[str, np.ndarray]) -> Any:
        table = frame.iloc[own].reset_index(drop=True)
        for name, rows in sources.items():
            table[labels[name]] = frame[labels[name]].array.take(rows)
        return risk(table)

    labels = _labels(frame)
    return risk_terms(missing_data, outcome, missing_data.wanted, risks)


def imputed_once(frame: pd.DataFrame, outcome: Outcome, seed: int, impute_all: bool = False) -> pd.DataFrame:
    """One completed copy. A model would otherwise learn from who was measured, and then meet a completed
    cohort."""
    frame = frame.copy()
    with collecting(pass_on=False):
        missing_data = MissingData.of(frame, outcome, frame, impute_all)
        donors = missing_data.donors(outcome, Form(), 2, seed, False)  # two are the fewest
    for name, rows in donors.items():
        frame[name] = frame[name].array.take(rows[0])
    if donors:
        note("imputed-once", "Missing values were imputed once for the models that cannot pool imputations.")
    return frame


class MissingData(NamedTuple):
    """A table with missing values, coded. The `wanted` columns come first, and the others may help."""

    schema: Schema
    x: np.ndarray
    wanted: list[str]
    rules: list[Rule]  # of the wanted values that do not apply

    @classmethod
    def of(
        cls, frame: pd.DataFrame, outcome: Outcome, wanted: Iterable[Any], impute_all: bool = False
    ) -> Self:
        wanted = list(dict.fromkeys(wanted))
        with collecting(pass_on=False):
            names = list(dict.fromkeys([*wanted, *_predictors(frame, outcome)]))
            schema, x = Schema.learn(frame[names], keep_rare=True)
        wanted = schema.names[: len(wanted)]
        return cls(
            schema, x, wanted, [] if impute_all else find_rules(schema, x, wanted, first_rows(outcome))
        )

    @property
    def missing(self) -> np.ndarray:
        """Marks the cells (subjects, wanted columns) that lack a value which could exist."""
        return (np.isnan(self.x) & ~not_applicable(self.rules, self.schema, self.x))[:, : len(self.wanted)]

    def note_rules(self, result: str = "") -> None:
        if self.rules:
            note(
                "not-applicable",
                f"{listing((rule.said(self.schema) for rule in self.rules), 10)}. Such values are taken not "
                f"to apply, and are not imputed{result}. If they exist but were not recorded, say "
                f"{option('impute_all', True)}.",
            )

    def donors(
        self,
        outcome: Outcome,
        form: Form,
        imputations: int,
        seed: int | None,
        verbose: bool,
        strata: Any = None,
    ) -> dict[str, np.ndarray]:
        """For each incomplete wanted column: (imputations, subjects), the row that each value comes from."""
        imputations = whole_number("imputations", imputations, 2, MAX_IMPUTATIONS)
        x, names, missing = self.x, self.schema.names, self.missing
        incomplete = np.flatnonzero(missing.any(axis=0))
        if not len(incomplete):
            return {}
        limit(imputations * len(x) * len(incomplete), MAX_CELLS, "cells in the imputed copies of the columns")
        limit(len(incomplete), MAX_INCOMPLETE, "columns to impute")
        known = {names[c]: outcome.take(~np.isnan(x[:, c])).n_patients for c in incomplete}
        if scarce := [quoted(name) for name, count in known.items() if count < MIN_PATIENTS]:
            raise InputError(
                f"{listing(scarce)} is known in under {MIN_PATIENTS} subjects, too few to impute from."
            )
        ruled_out: dict[int, list[tuple[int, float]]] = {}
        for column, gate, value in self.rules:
            ruled_out.setdefault(names.index(column), []).append((names.index(gate), value))
        data = Incomplete(x, self.schema.levels() > 0, np.arange(len(names)) < len(self.wanted), ruled_out)
        donors = draw_donors(data, outcome, form, imputations, seed, verbose, strata)
        shares = (f"{quoted(names[c])} ({counted(missing[:, c].sum(), 'value')})" for c in incomplete)
        whole = counted(len(x), "subject" if outcome.patient is None else "row")
        note(
            "imputed",
            f"Missing values in {listing(shares, 10)} of {whole} were imputed {imputations} times, by "
            "chained equations with a model of the outcome. This assumes that they are missing at random.",
        )
        return {names[column]: rows for column, rows in donors.items()}


def risk_terms(
    missing_data: MissingData, outcome: Outcome, columns: Iterable[str], risks: Callable[..., Any]
) -> Block:
    """A spline of a model's risk, on the scale of a log hazard, as terms for the model of the outcome.

    `risks` is given some rows, and for each of the `columns` the rows that their values come from. The
    spline's coefficients are estimated, so the risks count for as much as the data say, and no more.
    """
    places, spline = {name: missing_data.schema.names.index(name) for name in columns}, None
    everybody: Sources = {}

    def values(sources: Sources) -> np.ndarray:
        nonlocal everybody, spline
        # A model may judge units and labels by its whole table, so some of the cohort always go along.
        size, step = len(sources[OWN]), len(outcome) // _COMPANIONS + 1
        sources = sources | {c: np.append(sources[c], rows[::step]) for c, rows in everybody.items()}
        everybody = everybody or sources
        with collecting(pass_on=False), dropping_later_errors():
            found = np.asarray(risks(sources[OWN], {name: sources[c] for name, c in places.items()}), float)
        if found.shape[:1] != sources[OWN].shape or not np.all((found >= 0) & (found <= 1)):
            raise InputError("`risk` must give a probability for each row of the table that it is given.")
        log_hazard = cloglog(found.reshape(len(found), -1)[:size, -1], 1e-8)
        spline = spline or curve(log_hazard, outcome, 4)
        return spline(log_hazard)

    return Block((OWN, *places.values()), values)


def _predictors(frame: pd.DataFrame, outcome: Outcome) -> list[Any]:
    """The columns of numbers or categories, but for those of the outcome, which enters in its own way."""
    fields = [each for each in (outcome.time, outcome.entry, outcome.weight) if each is not None]
    own = ("time", "status") if outcome.cluster is None else ("time", "status", "cluster", "id")

    def helps(name: Any, column: pd.Series) -> bool:
        if column.dtype.kind in "biuf":
            copied = any(np.array_equal(column, each) for each in fields)
            return not copied and str(name).lower() not in own
        return column.dtype.kind == "O" and column.nunique() <= _FEW_LEVELS

    return [name for name, column in frame.items() if helps(name, column)]
