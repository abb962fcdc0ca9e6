"""Flags for new patients whose risks need a second look, and refusals of columns that are odd throughout.

A value unlike any in training may be in another unit, a typing error, or a code for missing. A patient who
can have no risk, as with a 0 under a logarithm, is flagged too, and the others still get theirs.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from subforest.core.array_layout import as_lines
from subforest.core.compilation import kernel
from subforest.core.errors import InputError, gathering_errors, raise_later
from subforest.core.inputs import BadRows
from subforest.core.notes import note
from subforest.core.phrases import counted, listing, option, quoted
from subforest.models.covariates.description import Description
from subforest.models.covariates.rare_values import rare_rows
from subforest.models.covariates.unit_changes import moved_columns

# A column is refused if at least this many of its values are implausible, and over this share of them.
FEW, SHARE = 5, 0.1
_NAMED = 20  # the most columns that a message names
UNSEEN_CATEGORY = "has a category that the model does not know, which counts as missing"
CODE_FOR_MISSING = re.compile(r"-?(9+(\.9+)?|9+[78]|8{2,}|7{2,})|-\d")


def plausible(schema: Description, x: np.ndarray) -> bool:
    """Whether every value is finite, and nothing is to be flagged or refused."""
    low, high = np.nan_to_num(schema.bounds)  # finite
    return _within(*as_lines(x), low, high) and not (moved_columns(schema, x) or rare_rows(schema, x))


@kernel
def _within(lines: np.ndarray, by_column: bool, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether all values are within their bounds, in one pass in the order in which they lie in memory."""
    n_within = 0
    for i in range(len(lines)):
        for j in range(lines.shape[1]):
            value = lines[i, j]
            if by_column:
                n_within += (value >= low[i]) & (value <= high[i])
            else:
                n_within += (value >= low[j]) & (value <= high[j])
    return n_within == lines.size


def flag_rows(schema: Description, x: np.ndarray) -> dict[int, str]:
    """What is odd about each row that needs a second look. A column that is odd throughout is refused."""
    (low, high), moved, flags = schema.bounds, moved_columns(schema, x), dict[int, str]()
    if moved or not ((x >= low) & (x <= high)).all():
        odd = (x < low) | (x > high)
        with gathering_errors():
            for names, problem in _columns_to_refuse(schema, x, odd, moved):
                accept = f"or if they are right, say {option('extrapolate', names)}"
                text = f"The model saw nothing like the values of {problem}, {accept}."
                raise_later(InputError(text, code="foreign-values"))
                odd[:, schema.columns.get_indexer(names)] = False
        _flag_odd(schema, x, odd, flags)
        _flag_missing(schema, x == x, flags)
    for name, rows in rare_rows(schema, x).items():
        add_flag(flags, rows, f"too few patients in training had this {name} to learn its effect")
        text = f"Too few patients in training had some values of {quoted(name)} for the model to learn them"
        note("rare-value", f"{text}, so it knows nothing of the risk of a subject who has one.", "caution")
    return flags


def add_flag(flags: dict[int, str], rows: np.ndarray, text: str) -> None:
    """Add to whatever the rows of this mask are flagged for already."""
    for row in np.flatnonzero(rows).tolist():
        flags[row] = f"{flags[row]}; {text}" if row in flags else text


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


def refuse_empty(model: Any, x: np.ndarray) -> None:
    """Refuse to validate or recalibrate a `RiskModel` if nearly all lack a covariate that it uses."""
    schema, missing = model.schema_, np.isnan(x).mean(axis=0)
    for column in np.intersect1d(np.flatnonzero(missing > 1 - SHARE), model._used_columns())[:_NAMED]:
        name = schema.names[column]
        before = (model.development_ or {}).get("covariates", {}).get(name, {}).get("missing", 0)
        if name not in schema.trusted and (before < 0.5 or missing[column] == 1 > before):
            raise_later(
                InputError(
                    f"{'Nobody' if missing[column] == 1 else 'Hardly anybody'} has a value of "
                    f"{quoted(name)}, which the model uses: fill it in, or to go on without it, say "
                    f"{option('extrapolate', name)}.",
                    code="empty-covariate",
                )
            )


def _columns_to_refuse(
    schema: Description, x: np.ndarray, odd: np.ndarray, moved: dict[str, str]
) -> Iterator[tuple[list[str], str]]:
    """The columns to refuse for each reason, with what is wrong and how to mend it."""
    outside = {}
    for column in np.flatnonzero(odd.sum(axis=0) >= FEW).tolist():
        name, own, text = schema.names[column], x[:, column], _described(schema, x, odd, column)
        values, counts = np.unique(own[odd[:, column]], return_counts=True)
        code = f"{values[counts.argmax()] + 0.0:.10g}"
        lone_zero = code == "0" and not np.any((own > 0) & (own < schema.typical.get(name, np.inf) / 3))
        is_code = (lone_zero or CODE_FOR_MISSING.fullmatch(code)) and name not in moved
        if is_code and counts.max() >= max(FEW, counts.sum() / 2):
            yield [name], f"{text}: if {code} stands for missing, say {option('missing', f'{name}={code}')}"
        elif counts.sum() > SHARE * np.count_nonzero(own == own):
            outside[name] = text
    if outside:
        yield (
            list(outside),
            f"{listing(outside.values(), _NAMED)}: check their units, coding and codes for missing",
        )
    if names := [name for name in moved if name not in outside]:
        sizes = (f"{quoted(name)} ({moved[name]}; {schema.typical[name]:g} was typical)" for name in names)
        yield names, f"{listing(sizes, _NAMED)}: convert them to the model's units"


def _described(schema: Description, x: np.ndarray, odd: np.ndarray, column: int) -> str:
    share = f"{odd[:, column].sum():,} of {np.count_nonzero(~np.isnan(x[:, column])):,}"
    low, high = schema.bounds[:, column]
    return f"{quoted(schema.names[column])} ({share} outside {low:g} to {high:g})"


def _flag_odd(schema: Description, x: np.ndarray, odd: np.ndarray, flags: dict[int, str]) -> None:
    columns = np.flatnonzero(odd.any(axis=0)).tolist()
    for column in columns:
        add_flag(flags, odd[:, column], f"{schema.names[column]} is far outside the training range")
    if flags:
        text = f"The risks of {counted(len(flags), 'subject')} rest on values far outside the training range"
        note(
            "odd-values", f"{text}, in {listing(_described(schema, x, odd, c) for c in columns)}.", "caution"
        )


def _flag_missing(schema: Description, present: np.ndarray, flags: dict[int, str]) -> None:
    """Flag patients with no covariate, and all if a column is empty, as it was probably lost on the way."""
    empty = [schema.names[c] for c in np.flatnonzero(~present.any(axis=0))]
    empty = [name for name in empty if name in schema.ranges or schema.categories.get(name)]
    blank = np.count_nonzero(present, axis=1) == 0
    if empty and len(present) > 1:
        add_flag(flags, ~blank, f"nobody has a value of {listing(empty)}")
        note("empty-covariate", f"Nobody has a value of {listing(map(quoted, empty))}.", "caution")
    if blank.any():
        add_flag(flags, blank, "no covariate is recorded")
        text = f"No covariate is recorded for {counted(blank.sum(), 'subject')}, so they get a general risk."
        note("nothing-recorded", text, "caution")
