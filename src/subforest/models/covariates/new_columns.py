"""How a column of new patients is given the meaning that it had in training, or is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort.ambiguities import code_error, refuse_codes, stated_units
from subforest.cohort.column_names import words
from subforest.cohort.missing_codes import means_unknown
from subforest.cohort.table import ColumnError, Table
from subforest.cohort.values.cells import is_number
from subforest.cohort.values.labels import matcher
from subforest.cohort.values.numbers import clean
from subforest.cohort.values.recoding import note_tick_boxes, same_as, tick_box
from subforest.cohort.values.spelling import EMPTY_MARKS, MISSING_WORDS, fold
from subforest.cohort.values.units import unit_in, unit_key, units_differ
from subforest.core.disclosure import MIN_CATEGORY
from subforest.core.errors import raise_later
from subforest.core.notes import note
from subforest.core.phrases import counted, listing, option, quoted
from subforest.core.vocabulary import NO, YES
from subforest.models.covariates.description import Description
from subforest.models.covariates.flags import CODE_FOR_MISSING, FEW, SHARE

_ANSWERS = dict.fromkeys(MISSING_WORDS, np.nan) | dict.fromkeys(NO, 0.0) | dict.fromkeys(YES, 1.0)
_NEGATIONS = NO | {"not", "none", "never", "without", "absent", "negative"}


def with_tick_boxes(schema: Description, table: Table) -> Table:
    """The table with its empty cells read as no, in tick boxes that had a 0 or a 'no' in training."""
    boxes = {}
    for name in schema.names if schema.reading.get("tick_boxes", True) else ():
        levels, is_indicator = schema.categories.get(name, []), _is_indicator(schema, name)
        box = tick_box(table.column(name)) if is_indicator or len(levels) in (1, 2) else {}
        if box and (box[""] not in _value_labels(table, name) if is_indicator else matcher(levels)(box[""])):
            boxes[name] = box
    note_tick_boxes(sorted(boxes.keys() - schema.reading.get("recode", {}).keys()))
    return table.recoded(boxes)


def read_numbers(schema: Description, table: Table, name: str) -> np.ndarray:
    """The values of a column that held numbers in training."""
    answers = _yes_or_no(table, name, name in schema.trusted) if _is_indicator(schema, name) else None
    try:
        values = table.numbers(name) if answers is None else answers
    except ColumnError as error:
        if option("categorical") not in str(error):
            raise
        problem = str(error).rpartition("; ")[0]  # its remedy is for a model that is still to be fitted
        recode, missing = option("recode", f"{name}:TEXT=NUMBER"), option("missing", f"{name}=TEXT")
        remedy = "replace it with numbers" if table.name == "X" else f"say {recode} or {missing} for each"
        raise ColumnError(f"{problem}; {remedy}.") from None
    unit, wanted = table.units.get(table.find(name)), schema.reading.get("units", {}).get(name)
    if unit and wanted and unit_key(unit) != unit_key(wanted):
        raise table.error(name, f"is in {quoted(unit)}, but the model has {quoted(wanted)}", "convert it")
    return values


def screen_file(schema: Description, table: Table, x: np.ndarray) -> None:
    """Refuse numbers that the file marks with another unit, and codes such as 999, as the reader does.

    A refused column of x gets the typical value, so that the checks still to come do not name it again.
    """
    for position, name in enumerate(schema.names):
        if name in schema.categories or name in schema.trusted:
            continue
        try:
            _refuse_other_unit(schema, table, name)
            if name not in schema.reading.get("kept", ()):
                refuse_codes(table, table.find(name), x[:, position], "extrapolate")
                _refuse_high_code(table, name, x[:, position], schema.usual.get(name, [-np.inf, np.inf])[1])
        except ColumnError as error:
            raise_later(error)
            x[:, position] = schema.typical.get(name, np.nan)


def read_levels(schema: Description, table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's level, and whether it has an unseen one.

    They are matched by label; failing that, by the code that either file has for the label.
    """
    values, levels = table.labels(name, merge=False), schema.categories[name]
    own_book = schema.reading.get("value_labels", {}).get(name, {})
    code_of = {label: code for code, label in _value_labels(table, name).items()}
    level_of, known_code = matcher(levels), matcher(own_book)
    index, indices, unseen = {level: i for i, level in enumerate(levels)}, [], []
    for i, label in enumerate(values.categories):
        level = level_of(label)
        if level is None and not (own_book and label in code_of):  # two code books may disagree
            code = code_of.get(label, label)
            level = level_of(own_book.get(known_code(code), code))
        if level is None and clean(label) not in EMPTY_MARKS:
            unseen.append(i)
        indices.append(index.get(level, np.nan))
    if unseen and levels:
        _report_unseen(schema, table, name, values, unseen)
    return np.array([*indices, np.nan])[values.codes], np.isin(values.codes, unseen if levels else [])


def _refuse_other_unit(schema: Description, table: Table, name: str) -> None:
    """Stop if this file and that of the training cohort state different units."""
    then = [schema.reading.get(key, {}).get(name, "") for key in ("units", "variable_labels")]
    now = stated_units(table, name)
    ours, theirs = (next(filter(unit_in, filter(None, texts)), "") for texts in (then, now))
    if theirs and units_differ(ours, theirs):
        remedy = f"convert it, or if the mark is wrong, say {option('extrapolate', name)}"
        raise table.error(name, f"is marked {quoted(theirs)}, but the model has {quoted(ours)}", remedy)


def _refuse_high_code(table: Table, name: str, values: np.ndarray, usual_top: float) -> None:
    """Stop at a code, such as an age of 99, that is far commoner than other values above the usual range."""
    if len(high := values[values > max(usual_top, 10)]) < FEW:
        return
    high, counts = np.unique(high, return_counts=True)
    code = high[counts.argmax()]
    if counts.max() >= FEW * np.sort([1, *counts])[-2] and CODE_FOR_MISSING.fullmatch(f"{code:.10g}"):
        raise code_error(table, name, values, [code], "extrapolate")


def _is_indicator(schema: Description, name: str) -> bool:
    return name in schema.codes and schema.ranges[name] == [0, 1]


def _value_labels(table: Table, name: str) -> dict[str, str]:
    return table.value_labels.get(table.find(name), {})


def _yes_or_no(table: Table, name: str, trusted: bool) -> np.ndarray | None:
    """1 for yes and 0 for no, if the cells or their value labels say so, whatever the file's codes."""
    label_of_one = _value_labels(table, name).get("1", "")
    if trusted or not is_number(table.column(name)):  # recoded cells are text, which the labels do not fit
        table = replace(table, value_labels={})
    if table.kind(name) == "labels":
        labels = table.labels(name, merge=False)
        answers = [np.nan if means_unknown(each) else _ANSWERS.get(fold(each)) for each in labels.categories]
        if None not in answers:
            return np.array([*answers, np.nan])[labels.codes]
    if words(label_of_one).partition(" ")[0] in _NEGATIONS and not trusted:
        swap, accept = option("recode", [f"{name}:0=1", f"{name}:1=0"]), option("extrapolate", name)
        raise ColumnError(
            f"In column {quoted(name)}, 1 is labelled {quoted(label_of_one)}, but to the model 1 means yes: "
            f"to swap 0 and 1 say {swap} {accept}, or to keep them, {accept} alone."
        )
    return None


def _report_unseen(
    schema: Description, table: Table, name: str, values: pd.Categorical, unseen: list[int]
) -> None:
    """A few new categories count as missing. Many, or a known one in other words, stop the run."""
    labels, counts = values.categories[unseen], np.bincount(values.codes + 1)[1:][unseen]
    found = f"Column {quoted(name)} has {counted(counts.sum(), 'value')} in categories not seen in training"
    if name not in schema.trusted:
        known = schema.named_levels(name)
        alike = {label: level for label in labels[:20] if (level := same_as(label, known))}
        new = counts[[not means_unknown(label) for label in labels]].sum()
        if alike or new >= max(FEW, SHARE * np.sum(values.codes >= 0)):
            # In another language a known label may mean something else too, as M does beside H.
            doubtful = values.categories if len(values.categories) == len(known) == 2 else labels[:1]
            pairs = [f"{name}:{old}={to}" for old, to in (alike or dict.fromkeys(doubtful, "LEVEL")).items()]
            recode = "recode them" if table.name == "X" else f"say {option('recode', pairs)}"
            raise ColumnError(
                f"{found} ({listing(map(quoted, labels))}), where the model knows "
                f"{listing(map(quoted, known))}; if they mean those, {recode}, or if they are new and "
                f"may count as missing, say {option('extrapolate', name)}."
            )
    common = listing(map(quoted, labels[counts >= MIN_CATEGORY]))
    rare = listing(map(quoted, labels[counts < MIN_CATEGORY]))
    text, aside = f"{found} ({common})" if common else found, f"Among them: {rare}." if rare else ""
    note("unseen-category", f"{text}; they are treated as missing.", "caution", aside=aside)
