"""The design matrix of a regression: a step on top of the schema."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import refuse_rows
from subforest.core.limits import MAX_CELLS, MAX_TERMS, limit
from subforest.models.schema import Schema


@dataclass(frozen=True)
class Design:
    """A term for each number, for each level but a column's first, and for each column's gaps."""

    schema: Schema
    allows_missing: bool
    incomplete: np.ndarray  # the columns that had gaps in training
    means: np.ndarray  # of each term in training, which a missing value takes

    @classmethod
    def learn(cls, schema: Schema, x: np.ndarray, allows_missing: bool) -> tuple[Self, np.ndarray]:
        """The design, and its matrix of the training set."""
        self = cls(schema, allows_missing, np.flatnonzero(np.isnan(x).any(axis=0)), np.empty(0))
        n_terms = len(self.terms())
        limit(n_terms, MAX_TERMS, "terms in the regression")
        limit(n_terms * len(x), MAX_CELLS, "cells in the regression's table of subjects by terms")
        if not n_terms:
            raise InputError("No covariate varies, so there is nothing to fit.")
        rows = self._rows(x)
        means = rows.mean(axis=1)
        for term in np.flatnonzero(np.isnan(means)):
            absent = np.isnan(rows[term])
            means[term] = rows[term, absent] = np.nansum(rows[term]) / max(np.sum(~absent), 1)
        return replace(self, means=means), rows.T

    def terms(self, schema: Schema | None = None) -> list[str]:
        """The terms' names, with the levels' names of another `schema` if one is given."""
        schema, terms = schema or self.schema, []
        for name in schema.names:
            levels = schema.categories.get(name)
            terms += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
        return terms + [f"{schema.names[column]} missing" for column in self.incomplete]

    def matrix(self, x: np.ndarray) -> np.ndarray:
        """(subjects, terms), from coded covariates."""
        rows = self._rows(x).T
        return np.where(np.isnan(rows), self.means, rows)

    def state(self) -> dict:
        """`Design(schema, **state)` is this design again."""
        return {"allows_missing": self.allows_missing, "incomplete": self.incomplete, "means": self.means}

    def _rows(self, x: np.ndarray) -> np.ndarray:
        """(terms, subjects), with NaN where a value is missing."""
        absent, rows = np.isnan(x), []
        if not self.allows_missing and absent.any():
            first = absent.any(axis=0).argmax()
            problem = (
                f"Without missing='indicator', '{self.schema.names[first]}' must be complete, but is missing"
            )
            refuse_rows(absent[:, first], problem)
        if not self.schema.categories and not len(self.incomplete):
            return x.T
        for name, values in zip(self.schema.names, x.T, strict=True):
            levels = self.schema.categories.get(name)
            if levels is None:
                rows.append(values)
            else:
                rows += [
                    np.where(np.isnan(values), np.nan, values == level) for level in range(1, len(levels))
                ]
        return np.array([*rows, *absent[:, self.incomplete].T], np.float64)
