"""Which columns become covariates, and why each of the others does not."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from subforest.cohort import screening
from subforest.cohort.cells import as_text
from subforest.cohort.table import UNNAMED, Table
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES
from subforest.core.phrases import listing, quoted

IDENTIFIER = "it looks like an identifier"
FREE_TEXT = "it looks like an identifier or free text"
GIVES_AWAY = "it gives the outcome away"
CONSTANT = "it is the same in every row"
EMPTY = "it is empty"
_KINDS = {
    "dates": "it holds dates",
    "other": "it holds neither numbers nor text",
}

Values: TypeAlias = np.ndarray | pd.Categorical


@dataclass(frozen=True)
class Choice:
    candidates: list[str]
    insisted: frozenset[str]  # used whatever they look like
    categorical: frozenset[str]
    strict: bool  # refuse a column that cannot be read, rather than set it aside


def choose_covariates(
    table: Table, choice: Choice, time: np.ndarray, status: np.ndarray
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The covariates, and the reason for each column that was set aside."""

    def read(name: str) -> Values | str:
        try:
            return _read(table, name, choice)
        except InputError as error:
            if choice.strict:
                raise
            return "it " + str(error).partition(f"{quoted(name)} ")[2].partition("; ")[0].rstrip(".")

    if len(table) > 20_000:  # Arrow releases the GIL, which pays on long columns only
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            results = dict(zip(choice.candidates, pool.map(read, choice.candidates), strict=True))
    else:
        results = {name: read(name) for name in choice.candidates}
    columns = {name: values for name, values in results.items() if not isinstance(values, str)}
    reasons = {name: reason for name, reason in results.items() if isinstance(reason, str)}

    leaks = {name: "its name suggests" for name in columns if screening.named_as_outcome(name)}
    for name, why in (leaks | screening.outcome_leaks(columns, time, status)).items():
        if name in choice.insisted:
            table.notes[
                f"Column {quoted(name)} is used as asked, but may give the outcome away, as {why}."
            ] = None
        else:
            reasons[name] = f"{GIVES_AWAY}, as {why}"
            del columns[name]
    _note_doubts(table, columns)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=len(columns) > 100)
    return frame, {name: reasons[name] for name in choice.candidates if name in reasons}


def _read(table: Table, name: str, choice: Choice) -> Values | str:
    """The column's values, or the reason to set it aside."""
    insisted, kind = name in choice.insisted, table.kind(name)
    if kind == "other" or (kind == "dates" and name not in choice.categorical):
        if insisted:
            raise InputError(
                f"{table.name}: column {quoted(name)} cannot be a covariate, as {_KINDS[kind]}; "
                "derive a number from it, such as an age or a calendar year."
            )
        return _KINDS[kind]
    named_id = screening.named_as_identifier(name)
    if not insisted and name.startswith(UNNAMED):
        return "it has no name"
    if kind == "numbers" and name not in choice.categorical and (insisted or not named_id):
        values = table.numbers(name)
        return (
            values if insisted else _idle(values) or (IDENTIFIER if screening.counts_rows(values) else values)
        )

    stored = table.column(name)
    count = len(as_text(stored).unique())
    if not insisted and name not in choice.categorical:
        if named_id and count > min(len(table) / 10, MAX_CATEGORIES):
            if count < len(stored) - stored.null_count and "name" not in name.lower():
                note = f"Column {quoted(name)} repeats, but each row is taken to be another patient."
                table.notes[note] = None
            return IDENTIFIER
        if count >= 20 and 2 * count > len(stored) - stored.null_count:
            return FREE_TEXT
    labels = table.labels(name) if count <= 10 * MAX_CATEGORIES else None
    if labels is None or len(labels.categories) > MAX_CATEGORIES:
        raise InputError(
            f"{table.name}: column {quoted(name)} has {count:,} categories, past the limit of "
            f"{MAX_CATEGORIES:,}; group them, or use --exclude."
        )
    return labels if insisted else _idle(np.where(labels.codes < 0, np.nan, labels.codes)) or labels


def _idle(values: np.ndarray) -> str:
    """Why the column can tell no two subjects apart, if it cannot. Being missing tells them apart."""
    if np.isnan(values[0]):
        return EMPTY if np.isnan(values).all() else ""
    return CONSTANT if values[0] == values[-1] and np.all(values == values[0]) else ""


def _note_doubts(table: Table, columns: dict[str, Values]) -> None:
    """Readings that are right as a rule, but that the user may need to overrule."""
    with_na = [name for name, v in columns.items() if isinstance(v, pd.Categorical) and "NA" in v.categories]
    if with_na:
        note = (
            f"'NA' is a category in {listing(map(quoted, with_na))}; if it means missing, say --missing NA."
        )
        table.notes[note] = None
    for name, book in table.value_labels.items():
        values = columns.get(name)
        if isinstance(values, np.ndarray):
            codes = [code for code in book if code.lstrip("-").isdigit() and np.any(values == float(code))]
            if codes:
                pairs = listing(f"{code} for {quoted(book[code])}" for code in codes)
                note = f"Column {quoted(name)} is read as numbers, but has the codes {pairs}; see --missing."
                table.notes[note] = None
