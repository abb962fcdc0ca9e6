"""The columns of new patients and of their visits, read as a landmark model's were in training."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort.table import Table
from subforest.cohort.values.spelling import fold
from subforest.cohort.visits.tables import Files
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import listing, option, quoted
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.models.covariates.schema import Schema


def as_in_training(
    model: DynamicRisk, files: Files, patients: Table, visits: Table, extrapolate: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The model's columns of both tables. It is set to accept new values in those to `extrapolate`."""
    named = [name.strip() for entry in extrapolate for name in entry.split(",")]
    model.extrapolate(name for name in named if name != files.time)
    schema = model.history_.schema
    in_visits = [name for name in schema.names if name in visits]
    has_start = model.history_.from_start and not files.is_long
    at_start = [name for name in schema.names if has_start and name in files.patients]
    absent = [name for name in schema.names if name not in (*in_visits, *at_start)]
    if absent and not files.tests:
        raise InputError(f"{visits.name} lacks the model's columns {listing(map(quoted, absent), 10)}.")
    _check_tests(schema, files.tests, absent, visits.name)
    of_patients = replace(schema, reading=schema.reading | {"tick_boxes": True})
    X = _columns(model.model_.schema_, model.fixed_, patients).join(_columns(of_patients, at_start, patients))
    return X, _columns(schema, in_visits, visits).reindex(columns=schema.names)


def _check_tests(schema: Schema, tests: list[str], absent: list[str], file: str) -> None:
    """A test under a new name would leave the model with the older results."""
    known = set(map(fold, [*schema.names, *schema.typical]))  # the latter also has those of no use to it
    new = [test for test in tests if fold(test) not in known]
    for name in sorted(set(schema.names) - set(schema.trusted)):
        if alike := [test for test in new if _words(name) <= _words(test)]:
            recode = option("recode", f"COLUMN:{alike[0]}={name}")
            raise InputError(
                f"{file} has the test {quoted(alike[0])}, which the model does not know: if it is "
                f"{quoted(name)}, say {recode} with the column of the tests' names, or if it is not, "
                f"{option('extrapolate', name)}."
            )
    if new:
        note("unknown-test", f"The model does not know the tests {listing(map(quoted, new), 10)}.", "caution")
    if absent:
        note("absent-test", f"Nobody in {file} had the tests {listing(map(quoted, absent), 10)}.", "caution")


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _columns(schema: Schema, names: list[str], table: Table) -> pd.DataFrame:
    """A category that training did not have keeps its label, so that the model flags it."""
    if not names:
        return pd.DataFrame(index=range(len(table)))
    x, unseen = (part := replace(schema, names=names)).read(table)
    frame = part.decode(x)
    for name, rows in unseen:
        frame[name] = np.where(rows, table.labels(name, merge=False), frame[name])
    return frame
