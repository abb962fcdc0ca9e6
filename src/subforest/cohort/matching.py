"""A new file's columns, read as a fitted model knows them, whichever formats the two files have."""

from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.labels import matcher
from subforest.cohort.numbers import clean
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.phrases import listing, quoted

# What programs write for a missing category. Any other new label is reported as unseen.
_MARKS_OF_MISSING = {"na", "n/a", "<na>", "#n/a", "nan", "null", "."}


def model_covariates(table: Table, model: Any) -> pd.DataFrame:
    """The model's covariates, by name. Labels that it has not seen stay, for it to count and report."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError("The model was fitted without column names, so it cannot be matched to a file.")
    names = [str(name) for name in model.feature_names_in_]
    absent = [name for name in names if name not in table]
    if absent:
        lacking = f"column{'s' * (len(absent) > 1)} {listing(map(quoted, absent), 10)}"
        raise InputError(f"{table.name} lacks the model's {lacking}.")
    rules = (getattr(model, "metadata_", None) or {}).get("reading", {})
    table = table.read_like(rules)
    books = rules.get("value_labels", {})
    columns = {
        name: _as_levels(table, name, list(model.categories_[name]), books.get(name, {}))
        if name in model.categories_
        else table.numbers(name)
        for name in names
    }
    return pd.DataFrame(columns)


def _as_levels(table: Table, name: str, levels: list[Any], model_book: dict[str, str]) -> pd.Categorical:
    """Match by label; failing that, by the code that either file has for the label."""
    values = table.labels(name, merge=False)
    code_of = {label: code for code, label in table.value_labels.get(table.find(name), {}).items()}
    level_of, known_code = matcher(levels), matcher(model_book)
    position = {level: i for i, level in enumerate(levels)}
    positions = []
    for label in values.categories:
        level = level_of(label)
        if level is None and not (model_book and label in code_of):  # two code books may disagree
            code = code_of.get(label, label)
            level = level_of(model_book.get(known_code(code), code))
        if level is None and clean(label) in _MARKS_OF_MISSING:
            positions.append(-1)
        else:
            positions.append(position.setdefault(label if level is None else level, len(position)))
    return pd.Categorical.from_codes(
        np.array([*positions, -1])[values.codes], pd.Index(list(position), dtype=object)
    )
