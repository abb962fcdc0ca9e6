"""Which columns become covariates, and why each of the others does not."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from subforest.cohort import screening
from subforest.cohort.cells import Unusable, as_text
from subforest.cohort.options import CohortOptions
from subforest.cohort.table import UNNAMED, ColumnError, Table
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES
from subforest.core.notes import Note, collecting, note
from subforest.core.phrases import listing, option, quoted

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


def choose_covariates(
    table: Table,
    spec: CohortOptions,
    roles: dict[str, str],
    time: np.ndarray,
    status: np.ndarray,
    strict: bool,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The covariates, and the reason for each column that was set aside."""
    choice = _choice(table, spec, roles)
    results = _read_all(table, choice, strict)
    columns = {name: values for name, (values, _) in results.items() if not isinstance(values, str)}
    reasons = {name: reason for name, (reason, _) in results.items() if isinstance(reason, str)}

    leaks = {name: "its name suggests" for name in columns if screening.named_as_outcome(name)}
    for name, why in (leaks | screening.outcome_leaks(columns, time, status)).items():
        if name in choice.insisted:
            text = f"Column {quoted(name)} is used as asked, but may give the outcome away, as {why}."
            note("outcome-leak", text, "caution")
        else:
            reasons[name] = f"{GIVES_AWAY}, as {why}"
            del columns[name]
    for _, notes in results.values():
        for each in notes:
            note(each.code, each, each.severity)
    _note_doubts(table, columns)
    reasons = {name: reasons[name] for name in choice.candidates if name in reasons}
    if strict:
        _note_set_aside(table, reasons)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=len(columns) > 100)
    frame.attrs["reading"] = _reading(table, columns)
    return frame, reasons


def _choice(table: Table, spec: CohortOptions, roles: dict[str, str]) -> Choice:
    insisted = table.find_all([*(spec.covariates or ()), *spec.keep])
    for role, column in roles.items():
        if column in insisted:
            raise InputError(f"{table.name}: column {quoted(column)} is the {option(role)}, so no covariate.")
    excluded = {*table.find_all(spec.exclude), *roles.values()}
    candidates = [
        name for name in (table.names if spec.covariates is None else insisted) if name not in excluded
    ]
    return Choice(candidates, frozenset(insisted), frozenset(table.find_all(spec.categorical)))


def _read_all(table: Table, choice: Choice, strict: bool) -> dict[str, tuple[Values | str, list[Note]]]:
    """Each candidate's values or the reason to set it aside, and its notes, which threads would shuffle."""

    def read(name: str) -> tuple[Values | str, list[Note]]:
        with collecting(pass_on=False) as notes:
            try:
                return _read(table, name, choice), notes
            except ColumnError as error:
                if strict:
                    raise
                return f"it {error.problem}", []

    if len(table) <= 20_000:  # Arrow releases the GIL, which pays on long columns only
        return {name: read(name) for name in choice.candidates}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        jobs = {name: pool.submit(copy_context().run, read, name) for name in choice.candidates}
        return {name: job.result() for name, job in jobs.items()}


def _reading(table: Table, columns: dict[str, Values]) -> dict[str, Any]:
    """What a model remembers, so that new files are read as this one was."""
    books = {
        name: {code: label for code, label in book.items() if label in values.categories}
        for name, book in table.value_labels.items()
        if isinstance(values := columns.get(name), pd.Categorical)
    }
    return {"missing": list(table.missing), "detection_limits": table.detection_limits, "value_labels": books}


def _read(table: Table, name: str, choice: Choice) -> Values | str:
    """The column's values, or the reason to set it aside."""
    insisted, kind = name in choice.insisted, table.kind(name)
    if kind == "other" or (kind == "dates" and name not in choice.categorical):
        if insisted:
            remedy = "derive a number from it, such as an age or a calendar year"
            table.fail(name, Unusable(f"cannot be a covariate, as {_KINDS[kind]}", None, remedy))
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
                note("repeats", f"Column {quoted(name)} repeats, but each row is taken as another patient.")
            return IDENTIFIER
        if count >= 20 and 2 * count > len(stored) - stored.null_count:
            return FREE_TEXT
    labels = table.labels(name) if count <= 10 * MAX_CATEGORIES else None
    if labels is None or len(labels.categories) > MAX_CATEGORIES:
        problem = f"has {count:,} categories, past the limit of {MAX_CATEGORIES:,}"
        table.fail(name, Unusable(problem, None, f"group them, or use {option('exclude')}"))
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
        names, remedy = listing(map(quoted, with_na)), option("missing", "NA")
        note("na-category", f"'NA' is a category in {names}; if it means missing, say {remedy}.")
    for name, book in table.value_labels.items():
        values = columns.get(name)
        if isinstance(values, np.ndarray):
            codes = [code for code in book if code.lstrip("-").isdigit() and np.any(values == float(code))]
            if codes:
                pairs = listing(f"{code} for {quoted(book[code])}" for code in codes)
                text = f"Column {quoted(name)} is read as numbers, but has the codes {pairs}"
                note("labelled-codes", f"{text}; see {option('missing')}.")


def _note_set_aside(table: Table, reasons: dict[str, str]) -> None:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if not (name == "synthetic" and table.synthetic):
            by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        final = reason in (CONSTANT, EMPTY, *_KINDS.values())
        overrule = "" if final else f" {option('keep')} overrules this."
        note("set-aside", f"Not used as a covariate: {listing(map(quoted, names))} ({reason}).{overrule}")
