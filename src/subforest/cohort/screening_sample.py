"""The few thousand subjects on whom columns are screened, however large the file."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from subforest.cohort.table import ColumnError, Table
from subforest.core.cohort_design import last_rows
from subforest.core.notes import collecting
from subforest.core.outcome import Outcome

PER_STATUS = 2000  # subjects who are drawn, at most
MAX_UNREAD = 100  # columns that are looked at one by one, or only to screen them
FEW_VALUES = 50  # a column with no more is screened value by value

Values: TypeAlias = np.ndarray | pd.Categorical


@dataclass(frozen=True)
class Sample:
    names: list[str]  # in the file's order
    matrix: np.ndarray  # (subjects, names), with categories as their codes, and NaN where missing
    categories: dict[str, list[str]]  # of the columns that are not numbers
    outcome: Outcome  # with two causes
    is_tick_box: np.ndarray  # marks the columns in which a 0 was an empty cell

    @cached_property
    def is_label(self) -> np.ndarray:
        return np.array([name in self.categories for name in self.names], bool)

    @cached_property
    def distinct(self) -> np.ndarray:
        """How many values each column has."""
        ordered = np.sort(self.matrix, axis=0)
        return np.sum(np.diff(ordered, axis=0) > 0, axis=0) + ~np.isnan(ordered[0])

    @cached_property
    def levels(self) -> np.ndarray:
        """Each value's number among its column's few values, with 0 for missing. Many values count as one."""
        few = self.distinct <= FEW_VALUES
        levels = (~np.isnan(self.matrix)).astype(np.int64)
        levels[:, few] = pd.DataFrame(self.matrix[:, few]).rank(method="dense").fillna(0).to_numpy(np.int64)
        levels[:, self.is_tick_box] = self.matrix[:, self.is_tick_box] == 1
        return levels

    def by_level(self, rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(names, levels): how many of these rows have each level, or the sum of their `values`."""
        width, n = FEW_VALUES + 1, len(self.names)
        weights = None if values is None else np.repeat(values, n)
        cells = self.levels[rows] + width * np.arange(n)
        return np.bincount(cells.ravel(), weights, width * n).reshape(n, width)

    def marks(self, name: str) -> dict[str, np.ndarray]:
        """For each value of a column, as text, the rows that have it."""
        values, labels = self.column(name), self.categories.get(name)
        distinct = np.unique(values[~np.isnan(values)])
        return {labels[int(value)] if labels else f"{value:g}": values == value for value in distinct}

    def column(self, name: str) -> np.ndarray:
        return self.matrix[:, self.names.index(name)]

    def without(self, names: Collection[str]) -> "Sample":
        if not names:
            return self
        kept = np.array([name not in names for name in self.names], bool)
        left = [name for name in self.names if name not in names]
        return Sample(left, self.matrix[:, kept], self.categories, self.outcome, self.is_tick_box[kept])

    def from_entry(self) -> "Sample":
        """With the length of each follow-up for its time. An age at exit goes with many a covariate."""
        return self if self.outcome.entry is None else replace(self, outcome=self.outcome.from_entry())


def draw(
    table: Table,
    read: dict[str, Values],
    unread: list[str],
    start: str | None,
    tick_boxes: Collection[str],
    outcome: Outcome,
) -> Sample:
    """A sample, stratified by status, of the columns already `read` and the first of the `unread`.

    Dates become days since the date `start`, or without one a tick for having a date. Of a patient's
    several periods, only that which ends their follow-up is drawn.
    """
    rng, outcome = np.random.default_rng(0), outcome.against_rest()
    size = int(np.clip(5_000_000 // max(len(read), 1), 200, PER_STATUS))
    last = np.arange(len(outcome)) if outcome.entry is None else last_rows(outcome)
    groups = [last[outcome.status[last] == code] for code in range(3)]
    rows = np.sort(
        np.concatenate([rng.choice(g, size, replace=False) if len(g) > size else g for g in groups])
    )
    few = table.subset(rows)
    found = {name: peek(few, name, start) for name in unread[:MAX_UNREAD]}
    for name in [name for name in found if not start and few.kind(name) == "dates"]:
        found[name] = pd.Categorical.from_codes(-1 * few.empty(name), pd.Index(["1"]))
    found |= {name: values[rows] for name, values in read.items()}
    columns = {name: values for name in table.names if (values := found.get(name)) is not None}
    matrix = np.array([as_floats(values) for values in columns.values()]).reshape(-1, len(rows)).T
    categories = {name: list(x.categories) for name, x in columns.items() if isinstance(x, pd.Categorical)}
    is_tick_box = np.array([name in tick_boxes for name in columns], bool)
    return Sample(list(columns), matrix, categories, outcome.take(rows), is_tick_box)


def peek(table: Table, name: str, start: str | None = None) -> Values | None:
    """Read a column that the user did not ask for, without any note. Gives None if it cannot be read."""
    try:
        with collecting(pass_on=False):
            kind = table.kind(name)
            if kind == "dates" and start:
                return (table.dates(name, [start]) - table.dates(start, [name])) / np.timedelta64(1, "D")
            if kind == "numbers":
                return table.numbers(name)
            if kind == "labels" and len(table.column(name).unique()) <= FEW_VALUES:
                return table.labels(name)
    except ColumnError:
        pass
    return None


def as_floats(values: Values) -> np.ndarray:
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, pd.Categorical) else values


def correlation(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Pearson's correlation among those who have both values, and how many standard errors it is from 0."""
    both = ~np.isnan(a + b)
    x, y = (values[both] - values[both].sum() / max(both.sum(), 1) for values in (a, b))
    r = float(x @ y / (np.sqrt((x @ x) * (y @ y)) or 1))
    return r, r * np.sqrt(both.sum())
