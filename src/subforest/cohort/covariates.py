"""Which columns become covariates, and why each of the others does not."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort import ambiguities, column_names, leaks, unnamed_design
from subforest.cohort.endpoints import Endpoint, other_endpoints
from subforest.cohort.hidden_events import censored_events, earlier_event_times, hidden_events
from subforest.cohort.missing_codes import means_unknown
from subforest.cohort.options import CohortOptions
from subforest.cohort.repeats import refuse_copies
from subforest.cohort.screening_sample import Sample, Values, as_floats, draw, peek
from subforest.cohort.table import UNNAMED, ColumnError, Table
from subforest.cohort.time_and_status import unit_column
from subforest.cohort.values.recoding import (
    Recoding,
    note_merged,
    note_tick_boxes,
    second_spellings,
    tick_box,
)
from subforest.core.errors import InputError, postponing_error, raise_later
from subforest.core.limits import MAX_CATEGORIES
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, option, quoted

IDENTIFIER = "it looks like an identifier"
FREE_TEXT = "it looks like an identifier or free text"
CONSTANT = "it is the same in every row"
EMPTY = "it is empty"
_ASKED = "the run stops to ask about it"
_KINDS = {"dates": "it holds dates", "other": "it holds neither numbers nor text"}
_Results = dict[str, tuple[Values | str, list[Note]]]


@dataclass(frozen=True)
class Choice:
    """What the user's options say of the columns, in the file's own spelling of their names."""

    candidates: list[str]
    forced: frozenset[str]  # used whatever they look like
    kept: frozenset[str]  # those of them that are not even asked about
    categorical: frozenset[str]
    excluded: frozenset[str]
    ignored: frozenset[str]  # events that may count as censoring
    outcome: frozenset[str]  # the outcome's columns, and others with a role such as the identifier


def choose_covariates(
    table: Table, spec: CohortOptions, roles: dict[str, str], outcome: Outcome, strict: bool
) -> tuple[Table, pd.DataFrame, dict[str, str]]:
    """Read and screen the columns, and ask the user about whatever they leave open.

    Gives the table with tick boxes and second spellings recoded, the covariates, and why each other column
    was set aside. Without `strict`, doubtful columns raise no question.
    """
    choice = _choice(table, spec, roles)
    others = [name for name in table.names if name not in choice.outcome]
    table, results, ticks, spellings = _read_recoded(table, choice, strict)
    columns = {name: values for name, (values, _) in results.items() if not isinstance(values, str)}
    reasons = {name: reason for name, (reason, _) in results.items() if isinstance(reason, str)}

    # Columns that are not used can still show that there is another endpoint.
    unread = [name for name in others if name not in columns]
    sample = draw(table, columns, unread, roles.get("start"), ticks, outcome)
    of_design = _design_columns(table, roles, outcome, sample, others, choice)
    for name in [name for name in of_design if name in columns and name not in choice.forced]:
        reasons[name] = of_design[name]
        del columns[name]
    sample = sample.without(of_design)
    endpoints = other_endpoints(sample, table.names, choice.excluded | choice.ignored)
    sample = sample.from_entry()
    hidden = hidden_events(table, sample, endpoints)
    suspects = {each.column: "it tells of an event during follow-up" for each in hidden}
    suspects |= _suspects(sample, endpoints, list(columns))
    if not strict:  # nobody is asked, and a model of censoring must not be given the outcome either
        suspects = {name: f"it {why}" for name, why in leaks.doubtful_columns(sample).items()} | suspects
    for name in [name for name in columns if name in suspects and name not in choice.forced]:
        reasons[name] = f"it gives the outcome away, as {suspects[name]}"
        del columns[name]
    questions = [*censored_events(table, sample, hidden, spec)]
    questions += earlier_event_times(table, sample, endpoints, roles["status"], choice.excluded | choice.kept)

    for name in columns:
        for each in results[name][1]:
            note(each.code, each, each.severity)
    recodings = {name: each for name, each in (ticks | spellings).items() if name in columns}
    _note_readings(table, columns, recodings)
    reasons = {name: reasons[name] for name in choice.candidates if name in reasons}
    if strict:
        _note_suspects(columns, suspects, choice)
        _note_set_aside(table, reasons)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=len(columns) > 100)
    frame.attrs["reading"] = _reading(table, columns, recodings, choice)

    # This comes first, since repeated patients would also explain what is asked below.
    if not spec.allow_repeats and outcome.patient is None:
        unused = [name for name in others if name not in columns and reasons.get(name) != _KINDS["dates"]]
        refuse_copies(table, outcome, frame, unused, roles.get("imputation"))
    for question in questions:
        raise_later(question)
    if strict:
        questioned = {name: values for name, values in columns.items() if name not in choice.kept}
        for name in columns if table.unit_names else ():
            with postponing_error():
                ambiguities.stated_units(table, name, in_training=True)
        ambiguities.ask_about_indicators(table, endpoints, questioned.keys() - choice.forced, choice.excluded)
        ambiguities.ask_about_leaks(table, sample, suspects, questioned)
        for name, values in questioned.items():
            with postponing_error():
                ambiguities.refuse_codes(table, name, values)
    return table, frame, reasons


def read_measurements(
    table: Table, choice: Choice, screen: Callable[[dict[str, Values]], dict[str, str]]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """As `choose_covariates`, for rows that are visits. `screen` gives reasons to set columns aside.

    An empty cell means that nothing was measured, so no column is a tick box.
    """
    table, results, _, spellings = _read_recoded(table, choice, strict=True, tick_boxes=False)
    suspects = screen({name: values for name, (values, _) in results.items() if not isinstance(values, str)})
    columns, reasons = dict[str, Values](), dict[str, str]()
    for name, (values, notes) in results.items():
        if isinstance(values, str) or (name in suspects and name not in choice.kept):
            reasons[name] = values if isinstance(values, str) else suspects[name]
            continue
        columns[name] = values
        for each in notes:
            note(each.code, each, each.severity)
        with postponing_error():
            ambiguities.stated_units(table, name, in_training=True)
            if name not in choice.kept:
                ambiguities.refuse_codes(table, name, values)
    recodings = {name: each for name, each in spellings.items() if name in columns}
    _note_readings(table, columns, recodings)
    _note_set_aside(table, reasons)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    frame.attrs["reading"] = _reading(table, columns, recodings, choice)
    return frame, reasons


def _read_recoded(
    table: Table, choice: Choice, strict: bool, tick_boxes: bool = True
) -> tuple[Table, _Results, dict[str, Recoding], dict[str, Recoding]]:
    """The table with tick boxes and second spellings recoded, its columns, and those two recodings."""
    others = [name for name in table.names if name not in choice.outcome and tick_boxes]
    ticks = {name: recoding for name in others if (recoding := tick_box(table.stored[name]))}
    table = table.recoded(ticks)
    results = _read_all(table, choice, strict)
    labelled = {name: values for name, (values, _) in results.items() if isinstance(values, pd.Categorical)}
    spellings = {name: found for name, values in labelled.items() if (found := second_spellings(values))}
    table = table.recoded(spellings)
    results |= {name: (table.labels(name), results[name][1]) for name in spellings}
    return table, results, ticks, spellings


def _design_columns(
    table: Table, roles: dict[str, str], outcome: Outcome, sample: Sample, others: list[str], choice: Choice
) -> dict[str, str]:
    """Ask about columns that look like a part of the design. Gives those to screen no further, with why."""
    found = unnamed_design.lookalikes(table, roles, outcome, sample, others)
    weighted, named = bool({"weights", "subcohort"} & roles.keys()), choice.forced | choice.excluded
    asked = [each for each in found if not (weighted and each.is_of_sampling)]
    unnamed_design.ask_about(table, asked, choice.forced, choice.excluded)
    settled = {each.column: f"it {each.problem}" for each in found if each.named or each.column not in named}
    return {name: _ASKED if name in {each.column for each in asked} else why for name, why in settled.items()}


def check_cells(table: Table, spec: CohortOptions, roles: dict[str, str]) -> None:
    """Name the covariates that cannot be read, for a run that stops anyway."""
    _read_all(table, _choice(table, spec, roles), strict=True)


def _choice(table: Table, spec: CohortOptions, roles: dict[str, str]) -> Choice:
    def columns(*names: str) -> frozenset[str]:
        return frozenset(table.find_all(names))

    outcome = columns(*roles.values(), *spec.competing_status, *spec.competing_time)
    outcome |= columns(*filter(None, [spec.event_time, spec.time and unit_column(table, spec.time)]))
    kept, ignored = columns(*spec.keep), columns(*spec.ignore_event)
    listed = table.find_all(spec.covariates)
    for role, column in roles.items():
        if column in listed:
            raise InputError(f"{table.name}: column {quoted(column)} is the {option(role)}, so no covariate.")
    excluded = columns(*spec.exclude)
    names = table.names if spec.covariates is None else table.find_all([*listed, *spec.keep])
    candidates = [name for name in names if name not in excluded and name not in outcome]
    return Choice(
        candidates, kept.union(listed), kept, columns(*spec.categorical), excluded, ignored, outcome
    )


def _suspects(sample: Sample, endpoints: list[Endpoint], names: list[str]) -> dict[str, str]:
    """Why columns seem to give the outcome away. Of several reasons, the plainest is given."""
    named = [
        name for name in names if column_names.named_as_outcome(name) and leaks.agrees_with_name(sample, name)
    ]
    suspects = dict.fromkeys(named, "its name and its values suggest")
    for endpoint in endpoints:
        suspects |= endpoint.reasons
    return suspects | leaks.outcome_leaks(sample)


def _read_all(table: Table, choice: Choice, strict: bool) -> _Results:
    """Each candidate's values or the reason to set it aside, with its notes, to be told later in order."""

    def read(name: str) -> tuple[Values | str, list[Note], ColumnError | None]:
        with collecting(pass_on=False) as notes:
            try:
                return _read(table, name, choice), notes, None
            except ColumnError as error:
                return f"it {error.problem}", [], error

    if len(table) <= 20_000:  # Arrow releases the GIL, which pays on long columns only
        results = {name: read(name) for name in choice.candidates}
    else:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            jobs = {name: pool.submit(copy_context().run, read, name) for name in choice.candidates}
            results = {name: job.result() for name, job in jobs.items()}
    for *_, error in results.values():
        if strict and error:
            raise_later(error)
    return {name: result[:2] for name, result in results.items()}


def _reading(
    table: Table, columns: dict[str, Values], recodings: dict[str, Recoding], choice: Choice
) -> dict[str, Any]:
    """What a model remembers, so that new files are read as this one was."""
    books = {}
    for name, book in table.value_labels.items():
        if isinstance(values := columns.get(name), pd.Categorical):
            common = table.common_categories(values)
            books[name] = {code: label for code, label in book.items() if label in common}
    return {
        "missing": list(table.missing),
        "detection_limits": table.detection_limits,
        "value_labels": books,
        "recode": recodings,
        "logical": [
            name for name, v in columns.items() if isinstance(v, np.ndarray) and table.is_logical(name)
        ],
        "text": [
            name for name, v in columns.items() if isinstance(v, pd.Categorical) and not table.is_factor(name)
        ],
        "units": {name: table.units[name] for name in columns if name in table.units},
        "variable_labels": {name: label for name, label in table.variable_labels.items() if name in columns},
        "kept": sorted(choice.kept & columns.keys()),
    }


def _read(table: Table, name: str, choice: Choice) -> Values | str:
    """The column's values, or the reason to set it aside."""
    forced, kind = name in choice.forced, table.kind(name)
    if kind == "other" or (kind == "dates" and name not in choice.categorical):
        if forced:
            remedy = "derive a number from it, such as an age or a calendar year"
            raise table.error(name, f"cannot be a covariate, as {_KINDS[kind]}", remedy)
        return _KINDS[kind]
    if not forced and name.startswith(UNNAMED):
        return "it has no name"
    if not forced and column_names.marks_a_form(name, table.column(name)):
        return "it says whether a REDCap form is complete"
    if not forced and column_names.left_by_stata(name):
        return "Stata made it from an outcome"
    screened = not forced and name not in choice.categorical
    is_code = screened and column_names.named_as_identifier(name)
    if kind == "numbers" and name not in choice.categorical:
        values = peek(table.subset(slice(1000)), name) if is_code else None
        if not is_code or (values is not None and np.any(as_floats(values) % 1 > 0)):
            values = table.numbers(name)
            if forced:
                return values
            return _uninformative(values) or (IDENTIFIER if column_names.counts_rows(values) else values)

    stored = table.column(name)
    if pa.types.is_dictionary(stored.type):
        stored = stored.unify_dictionaries()
    if screened and len(stored.slice(0, 20 * MAX_CATEGORIES).unique()) > 10 * MAX_CATEGORIES:
        return IDENTIFIER if is_code else FREE_TEXT  # without counting a million of them
    tally = pc.value_counts(stored)
    if is_code and _identifies(name, len(tally), len(stored) - stored.null_count):
        return IDENTIFIER
    if screened and column_names.is_free_text(tally):
        return FREE_TEXT
    labels = table.labels(name) if len(tally) <= 10 * MAX_CATEGORIES else None
    if labels is None or len(labels.categories) > MAX_CATEGORIES:
        problem = f"has {len(tally):,} categories, past the limit of {MAX_CATEGORIES:,}"
        raise table.error(name, problem, f"group them, or use {option('exclude')}")
    return labels if forced else _uninformative(as_floats(labels)) or labels


def _identifies(name: str, distinct: int, present: int) -> bool:
    """Whether a column that is named as an identifier tells patients apart, and not hospitals or regions."""
    of_patients = column_names.named_as_patient(name) and not column_names.named_ambiguously(name)
    return distinct > min(present / 3, MAX_CATEGORIES) or (of_patients and distinct >= 10)


def _uninformative(values: np.ndarray) -> str:
    """Why the column can tell no two subjects apart, if it cannot. Being missing tells them apart."""
    if np.isnan(values[0]):
        return EMPTY if np.isnan(values).all() else ""
    return CONSTANT if values[0] == values[-1] and np.all(values == values[0]) else ""


def _note_readings(table: Table, columns: dict[str, Values], recodings: dict[str, Recoding]) -> None:
    note_tick_boxes([name for name, recoding in recodings.items() if "" in recoding])
    for name, recoding in recodings.items():
        if "" not in recoding:
            note_merged(name, recoding)
    with_na = [name for name, v in columns.items() if isinstance(v, pd.Categorical) and "NA" in v.categories]
    if with_na:
        names, remedy = listing(map(quoted, with_na)), option("missing", "NA")
        note("na-category", f"'NA' is a category in {names}; if it means missing, say {remedy}.")
    units = [f"{quoted(name)} ({table.units[name]})" for name in columns if name in table.units]
    if units:
        note("units", f"Read as numbers, each in one unit: {listing(units)}.")
    for name, book in table.value_labels.items():
        codes = [code for code, label in book.items() if means_unknown(label)]
        if codes and isinstance(columns.get(name), np.ndarray):
            text = f"In column {quoted(name)}, the codes that are labelled as unknown ({listing(codes)})"
            note("labelled-codes", f"{text} are read as missing.")


def _note_suspects(columns: Collection[str], suspects: dict[str, str], choice: Choice) -> None:
    for name in columns:
        if name in suspects and name in choice.kept:
            text = f"Column {quoted(name)} is used as asked, but may give the outcome away"
            note("outcome-leak", f"{text}, as {suspects[name]}.", "caution")
        elif name not in choice.forced and column_names.named_as_outcome(name):
            text = f"Column {quoted(name)} is used: its name suggests the outcome, but its values do not"
            note(
                "outcome-name", f"{text}. If it was recorded after follow-up began, use {option('exclude')}."
            )


def _note_set_aside(table: Table, reasons: dict[str, str]) -> None:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if not (name == "synthetic" and table.synthetic) and reason != _ASKED:
            by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        final = reason in (CONSTANT, EMPTY, *_KINDS.values())
        overrule = "" if final else f" {option('keep')} overrules this."
        note("set-aside", f"Not used as a covariate: {listing(map(quoted, names))} ({reason}).{overrule}")
