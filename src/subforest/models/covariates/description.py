"""What a model remembers of its covariates: their names, levels, ranges and typical values."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

_RARE = "(rare {})"  # what a model file calls a rare level, by its place


@dataclass(frozen=True)
class Description:
    """The fields are stored in a model file under these names."""

    names: list[str]
    by_name: bool  # false if the training covariates came without names
    categories: dict[str, list[str]]  # a level is coded by its index here
    ordered: list[str]  # the categorical columns whose order means something
    reading: dict[str, Any] = field(default_factory=dict)  # missing codes and so on, from `read_cohort`
    ranges: dict[str, list[float]] = field(default_factory=dict)  # where a number is plausible
    rare: dict[str, list[str]] = field(default_factory=dict)  # levels that are too rare to be named
    trusted: list[str] = field(default_factory=list)  # columns in which the user expects new values
    typical: dict[str, float] = field(default_factory=dict)  # the typical patient's values, coded
    usual: dict[str, list[float]] = field(default_factory=dict)  # where 98% of a column's numbers lay
    codes: list[str] = field(default_factory=list)  # columns of two whole numbers, which `ranges` gives
    # For a column in which some values were too rare for the model to learn: the others, coded.
    common_values: dict[str, list[float]] = field(default_factory=dict)
    # The rare levels whose patients had clearly other outcomes than the rest. For numbers the list is empty.
    distinct_outcomes: dict[str, list[float]] = field(default_factory=dict)

    @cached_property
    def columns(self) -> pd.Index:
        return pd.Index(self.names)

    def decode(self, x: np.ndarray) -> pd.DataFrame:
        """A table that `Schema.encode` turns into x."""
        frame = pd.DataFrame(x, columns=self.names)
        for name in self.categories.keys() & self.names:
            levels, codes = self.categories[name], frame[name].fillna(-1).to_numpy(int)
            frame[name] = pd.Categorical.from_codes(
                codes, pd.Index(levels, dtype=object), name in self.ordered
            )
        return frame

    def levels(self) -> np.ndarray:
        """Each column's number of unordered levels, or 0 if trees can take it as a number."""
        ordered = set(self.ordered)
        counts = [0 if name in ordered else len(self.categories.get(name, ())) for name in self.names]
        return np.array([count if count > 2 else 0 for count in counts], np.int64)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, columns): the least and the most that is plausible; infinite where anything is."""
        checked = self.ranges.keys() - self.trusted
        spans = [self.ranges[name] if name in checked else (-np.inf, np.inf) for name in self.names]
        return np.array(spans).T.copy()

    def only(self, name: str) -> Self:
        """The schema of one covariate, which may take any value."""
        return replace(self, names=[name], trusted=[name])

    def unnamed(self) -> Self:
        """The schema as a file may hold it: a rare level keeps its place, and loses its name."""
        categories = {
            name: [
                _RARE.format(i + 1) if level in self.rare.get(name, ()) else level
                for i, level in enumerate(levels)
            ]
            for name, levels in self.categories.items()
        }
        books = {
            name: {code: label for code, label in book.items() if label in categories.get(name, ())}
            for name, book in self.reading.get("value_labels", {}).items()
        }
        return replace(self, categories=categories, rare={}, reading=self.reading | {"value_labels": books})

    def named_levels(self, name: str) -> list[str]:
        """The levels of a column that may be shown to others."""
        levels = self.unnamed().categories[name]
        return [level for i, level in enumerate(levels) if level != _RARE.format(i + 1)]

    def typical_row(self) -> np.ndarray:
        """The typical patient, coded."""
        return self._typical_row.copy()

    @cached_property
    def _typical_row(self) -> np.ndarray:
        return np.array([self.typical.get(name, np.nan) for name in self.names], np.float64)
