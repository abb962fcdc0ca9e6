"""The design matrix of a regression: a step on top of the schema."""

import ast
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import refuse_rows
from subforest.core.limits import MAX_CELLS, MAX_TERMS, limit
from subforest.core.phrases import quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Factor, Term
from subforest.models.formulas.expressions import Values
from subforest.models.formulas.parser import called, is_level, parse, spelled, variables
from subforest.stats.regression.collinearity import relations, violates


@dataclass(frozen=True)
class Design:
    schema: Schema
    products: list[Term]
    allows_missing: bool
    means: np.ndarray  # of each term in training, which a missing value takes
    aliased: dict[int, np.ndarray] = field(default_factory=dict)  # terms, as `relations` gives them

    @classmethod
    def learn(
        cls, schema: Schema, terms: list[Term], x: np.ndarray, missing: str, most_terms: int = MAX_TERMS
    ) -> tuple[Self, np.ndarray]:
        """The design, and its matrix of the training set. Under "indicator", gaps get terms of their own."""
        flagged = np.isnan(x).any(axis=0) & (missing == "indicator")
        names = [schema.names[column] for column in np.flatnonzero(flagged)]
        terms = terms + [(Factor(f"{name} missing", f"missing({spelled(name)})"),) for name in names]
        limit(len(terms), most_terms, "terms in the regression")
        limit(len(terms) * len(x), MAX_CELLS, "cells in the regression's table of subjects by terms")
        if not terms:
            raise InputError("No covariate varies, so there is nothing to fit.")
        self = cls(schema, terms, missing != "refuse", np.empty(0))
        for name in _asked_if_missing(self._expressions) if missing == "impute" else ():
            if np.isnan(x[:, schema.names.index(name)]).any():
                raise InputError(
                    f"The gaps of {quoted(name)} are imputed, so is.na would be FALSE for everyone: to "
                    "use them as a covariate, give the table a column that marks them."
                )
        rows = self.with_gaps(x, "Without missing='impute' or 'indicator'").T
        if self._is_identity and np.isnan(x).any():  # then these are x itself, whose gaps must stay
            rows = rows.copy()
        means = rows.mean(axis=1)
        for term in np.flatnonzero(np.isnan(means)):
            absent = np.isnan(rows[term])
            means[term] = rows[term, absent] = np.nansum(rows[term]) / max(np.sum(~absent), 1)
        return self.centred_on(means), rows.T

    @classmethod
    def restored(cls, schema: Schema, state: dict[str, Any]) -> Self:
        terms = [tuple(Factor(*factor) for factor in term) for term in state["terms"]]
        aliased = {term: np.reshape(weights, len(terms) + 1) for term, weights in state.get("aliased", [])}
        self = cls(schema, terms, state["allows_missing"], state["means"], aliased)
        self.with_gaps(np.empty((0, len(schema.names))))  # refuses what is no term
        return self

    def centred_on(self, means: np.ndarray) -> Self:
        return replace(self, means=means)

    def with_aliased(self, matrix: np.ndarray, penalised: bool = False) -> Self:
        """The design that leaves out the terms which repeat earlier ones in this matrix of it.

        Under a penalty, the indicators of columns that are missing together stay, and share their effect.
        """
        bends = {terms[0]: terms[1:] for terms in self.smooth()}
        plain = sorted({*self.free.tolist()}.difference(*bends.values()))
        aliased = dict(self.aliased)
        for place, weights in relations(matrix[:, plain] if len(plain) < len(self.means) else matrix).items():
            if penalised and all(self.marks_gaps(plain[k]) for k in np.flatnonzero(weights[:-1])):
                continue
            aliased |= {
                term: np.zeros(len(self.means) + 1) for term in (plain[place], *bends.get(plain[place], ()))
            }
            aliased[plain[place]][[*plain, -1]] = weights
        return replace(self, aliased=aliased)

    def state(self) -> dict[str, Any]:
        terms = [[factor[:-1] for factor in term] for term in self.products]  # without `shared`
        state = {"terms": terms, "allows_missing": self.allows_missing, "means": self.means}
        return state | ({"aliased": list(self.aliased.items())} if self.aliased else {})

    @cached_property
    def offsets(self) -> list[int]:
        """The terms whose coefficient is 1 by definition."""
        return [
            i for i, (f, *_) in enumerate(self.products) if f.level < 0 and f.source.startswith("offset(")
        ]

    @cached_property
    def shown(self) -> np.ndarray:
        """The terms that a table of coefficients lists."""
        return np.delete(np.arange(len(self.products)), self.offsets)

    @cached_property
    def free(self) -> np.ndarray:
        """The terms whose coefficients are estimated."""
        return np.delete(np.arange(len(self.products)), [*self.offsets, *self.aliased])

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, Any]:
        """A matrix's `free` terms, and each subject's offset."""
        offset = matrix[:, self.offsets].sum(axis=1) if self.offsets else 0.0
        return matrix if len(self.free) == matrix.shape[1] else matrix[:, self.free], offset

    def smooth(self) -> list[list[int]]:
        """The terms of each spline that `smooth` made, the line first. No formula can name a function s."""
        groups = self.groups().items()
        return [
            terms for label, terms in groups if label.startswith("s(") and self.products[terms[0]][0].part
        ]

    def marks_gaps(self, term: int) -> bool:
        return self.products[term][0].source.startswith("missing(")

    def covariates(self, term: int) -> list[str]:
        return variables(parse(self._expressions[term]))

    def disagreeing(self, x: np.ndarray) -> dict[int, np.ndarray]:
        """For each aliased term, the subjects in whom it no longer repeats the others."""
        terms = [term for term in self.aliased if not self.marks_gaps(term)]
        matrix = self.with_gaps(x) if terms else x
        return {term: violates(matrix, self.aliased[term]) for term in terms}

    def terms(self, schema: Schema | None = None) -> list[str]:
        """The terms' names, with the levels' names of another `schema` if one is given."""
        categories = (schema or self.schema).categories

        def name(factor: Factor) -> str:
            if factor.value or factor.level >= 0:
                return f"{factor.label}={factor.value or categories[factor.source][factor.level]}"
            return f"{factor.label}[{factor.part}]" if factor.part else factor.label

        return [":".join(map(name, term)) for term in self.products]

    def expressions(self, schema: Schema | None = None) -> list[str]:
        """The terms as an equation writes them."""
        categories = (schema or self.schema).categories

        def text(factor: Factor, alone: bool) -> str:
            source = factor.source
            source = is_level(source, categories[source][factor.level]) if factor.level >= 0 else source
            bare = alone or isinstance(parse(source), ast.Name | ast.Call | ast.Subscript)
            return source if bare else f"({source})"

        return [" * ".join(text(factor, len(term) == 1) for factor in term) for term in self.products]

    def groups(self) -> dict[str, list[int]]:
        """The terms that belong together, such as a spline's parts or a column's levels."""
        groups: dict[str, list[int]] = {}
        for i in self.shown.tolist():
            groups.setdefault(":".join(factor.label for factor in self.products[i]), []).append(i)
        return groups

    def matrix(self, x: np.ndarray) -> np.ndarray:
        """(subjects, terms), from coded covariates. A term that is missing takes its mean."""
        matrix = self.with_gaps(x)
        absent = np.isnan(matrix)
        return np.where(absent, self.means, matrix) if absent.any() else matrix

    def with_gaps(self, x: np.ndarray, why: str = "For this model") -> np.ndarray:
        """(subjects, terms), with NaN where a term is missing. `why` opens the refusal of gaps."""
        if self._is_identity and (self.allows_missing or not np.isnan(x).any()):
            return x
        return term_matrix(self._expressions, self.schema, x, "" if self.allows_missing else why)

    @cached_property
    def _is_identity(self) -> bool:
        names = self.schema.names
        return not self.schema.categories and self.products == [(Factor(n, spelled(n)),) for n in names]

    @cached_property
    def _expressions(self) -> list[str]:
        return self.expressions()


def refuse_gaps(schema: Schema, x: np.ndarray, why: str) -> None:
    absent = np.isnan(x)
    if absent.any():
        first = absent.any(axis=0).argmax()
        refuse_rows(absent[:, first], f"{why}, '{schema.names[first]}' must be complete, but is missing")


def term_rows(expressions: list[str], schema: Schema, x: np.ndarray) -> np.ndarray:
    """(terms, subjects), not finite where a value is missing or one that the term cannot take."""
    columns = dict(zip(schema.names, np.ascontiguousarray(x.T), strict=True))
    values, rows = Values(columns, schema.categories), np.empty((len(expressions), len(x)))
    for row, text in zip(rows, expressions, strict=True):
        row[:] = values.of(parse(text))
    return rows


def term_matrix(expressions: list[str], schema: Schema, x: np.ndarray, why_complete: str = "") -> np.ndarray:
    """(subjects, terms). A value that a term cannot take, as in log(0), is refused. Gaps are NaN, or are
    refused too if there is a reason `why_complete`."""
    asked = _asked_if_missing(expressions) if why_complete and np.isnan(x).any() else []
    if why_complete:
        refuse_gaps(schema, np.where(np.isin(schema.names, asked), 0, x) if asked else x, why_complete)
    rows, columns = term_rows(expressions, schema, x), dict(zip(schema.names, x.T, strict=True))
    for term in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        gaps = np.any([np.isnan(columns[name]) for name in variables(parse(expressions[term]))], axis=0)
        undefined = np.isinf(rows[term]) | (np.isnan(rows[term]) & (~gaps | bool(why_complete)))
        refuse_rows(undefined, f"The term {quoted(expressions[term])} has no finite value")
    return rows.T


def _asked_if_missing(expressions: list[str]) -> list[str]:
    """The columns within is.na, whose gaps the terms may deal with themselves."""
    nodes = (node for text in expressions if "is.na(" in text for node in ast.walk(parse(text)))
    return [
        name
        for node in nodes
        if isinstance(node, ast.Call) and called(node) == "is.na"
        for name in variables(node)
    ]
