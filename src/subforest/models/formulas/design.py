"""The design matrix of a regression, which turns coded covariates into the values of its terms."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from subforest.core.errors import InputError, require
from subforest.core.inputs import refuse_rows
from subforest.core.limits import MAX_CELLS, MAX_TERMS, limit
from subforest.core.phrases import quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Component, Term
from subforest.models.formulas.expressions import Values, needing_both_sides
from subforest.models.formulas.parser import In, called, is_level, parse, spelled, variables
from subforest.stats.estimate import ratio
from subforest.stats.regression.collinearity import relations, violates


@dataclass(frozen=True)
class Design:
    schema: Schema
    products: list[Term]
    allows_missing: bool
    means: np.ndarray  # of each term in training, which a missing value takes
    aliased: dict[int, np.ndarray] = field(default_factory=dict)  # terms, as `relations` gives them
    covariance: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the terms, if imputed
    strata: str | None = None  # the column whose levels each have a baseline

    @classmethod
    def learn(
        cls,
        schema: Schema,
        terms: list[Term],
        x: np.ndarray,
        missing: str,
        most_terms: int = MAX_TERMS,
        shares: np.ndarray | None = None,
    ) -> tuple[Self, np.ndarray]:
        """The design and its training matrix. Under "indicator", each incomplete column gains a term.

        The terms' means, which stand in for missing ones, weigh the rows by any `shares` of the population.
        """
        flagged = np.isnan(x).any(axis=0) & (missing == "indicator")
        names = [schema.names[column] for column in np.flatnonzero(flagged)]
        terms = terms + [(Component(f"{name} missing", f"missing({spelled(name)})"),) for name in names]
        limit(len(terms), most_terms, "terms in the regression")
        limit(len(terms) * len(x), MAX_CELLS, "cells in the regression's table of subjects by terms")
        if not terms:
            raise InputError("No covariate varies, so there is nothing to fit.")
        self = cls(schema, terms, missing != "refuse", np.empty(0))
        rows = self.with_missing(x, "Without missing='impute' or 'indicator'").T
        if self._is_identity and np.isnan(x).any():  # then these are x itself, which must keep its NaN
            rows = rows.copy()
        means = np.average(rows, axis=1, weights=shares)
        for term in np.flatnonzero(np.isnan(means)):
            means[term] = rows[term, np.isnan(rows[term])] = _known_means(rows[term], shares)
        return replace(self, means=means), rows.T

    @classmethod
    def restored(cls, schema: Schema, state: dict[str, Any], covariance: np.ndarray) -> Self:
        terms = [tuple(Component(*component) for component in term) for term in state["terms"]]
        if state.get("needs_both_sides"):
            terms = [
                tuple(c if c.level >= 0 else c._replace(source=needing_both_sides(c.source)) for c in term)
                for term in terms
            ]
        aliased = {term: np.reshape(weights, len(terms) + 1) for term, weights in state.get("aliased", [])}
        self = cls(
            schema, terms, state["allows_missing"], state["means"], aliased, covariance, state.get("strata")
        )
        require(not self.strata or self.strata in schema.categories, "strata")
        self.with_missing(np.empty((0, len(schema.names))))  # refuses what is no term
        return self

    def with_implied_means(self, terms: Iterable[int]) -> Self:
        """The design in which these aliased terms have the means that the other terms give them."""
        means = self.means.copy()
        for term in terms:
            means[term], weights = 0, self.aliased[term]
            means[term] = -(weights[:-1] @ means + weights[-1]) / (weights[term] or 1)
        return replace(self, means=means)

    def without(self, terms: list[int]) -> Self:
        """The design in which these terms are not estimated."""
        unrelated = dict.fromkeys(terms, np.zeros(len(self.means) + 1))
        return replace(self, aliased=self.aliased | unrelated) if terms else self

    def means_among(self, x: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """Each term's mean in the subjects who have it, or 0 if none does."""
        return _known_means(self.with_missing(x), shares)

    def with_aliased(self, matrix: np.ndarray, penalised: bool = False) -> Self:
        """The design that leaves out the terms which repeat earlier ones in this matrix of it.

        Under a penalty, the indicators of columns that are missing together stay, and share their effect.
        """
        curves = {terms[0]: terms[1:] for terms in self.smooth()}
        plain = sorted({*self.estimated.tolist()}.difference(*curves.values()))
        aliased = dict(self.aliased)
        for place, weights in relations(matrix[:, plain] if len(plain) < len(self.means) else matrix).items():
            if penalised and all(self.marks_missing(plain[k]) for k in np.flatnonzero(weights[:-1])):
                continue
            with_curve = plain[place], *curves.get(plain[place], ())
            aliased |= {term: np.zeros(len(self.means) + 1) for term in with_curve}
            aliased[plain[place]][[*plain, -1]] = weights
        return replace(self, aliased=aliased)

    def state(self) -> dict[str, Any]:
        terms = [list(map(list, term)) for term in self.products]
        state = {"terms": terms, "allows_missing": self.allows_missing, "means": self.means}
        state |= {"strata": self.strata} if self.strata else {}
        return state | ({"aliased": list(self.aliased.items())} if self.aliased else {})

    @cached_property
    def offsets(self) -> list[int]:
        """The terms whose coefficient is 1 by definition."""
        firsts = (term[0] for term in self.products)
        return [i for i, first in enumerate(firsts) if first.level < 0 and first.source.startswith("offset(")]

    @cached_property
    def tabulated(self) -> np.ndarray:
        """The terms that a table of coefficients lists."""
        return np.delete(np.arange(len(self.products)), self.offsets)

    @cached_property
    def estimated(self) -> np.ndarray:
        """The terms whose coefficients are estimated."""
        return np.delete(np.arange(len(self.products)), [*self.offsets, *self.aliased])

    @cached_property
    def tests_for_missing(self) -> list[str]:
        """The columns that a term asks about even where they are missing."""
        return [name for text in self._expressions for name in may_be_missing(parse(text))]

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of the terms' correlations."""
        scale = np.sqrt(np.diag(self.covariance)).clip(1e-100)
        return np.linalg.inv(self.covariance / np.outer(scale, scale) + 1e-9 * np.eye(len(scale)))

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, Any]:
        """A matrix's `estimated` terms, and each subject's offset."""
        offset = matrix[:, self.offsets].sum(axis=1) if self.offsets else 0.0
        return matrix if len(self.estimated) == matrix.shape[1] else matrix[:, self.estimated], offset

    def strata_of(self, x: np.ndarray) -> np.ndarray:
        return stratum_codes(self.schema, self.strata, x)

    def smooth(self) -> list[list[int]]:
        """The terms of each spline that `smooth` made, the line first. No formula can name a function s."""
        groups = self.groups().items()
        return [own for label, own in groups if label.startswith("s(") and self.products[own[0]][0].part]

    def marks_missing(self, term: int) -> bool:
        return self.products[term][0].source.startswith("missing(")

    def covariates(self, term: int) -> list[str]:
        return variables(parse(self._expressions[term]))

    def departures(self, x: np.ndarray) -> dict[int, np.ndarray]:
        """For each aliased term, a mask of the subjects in whom it does not follow from the others."""
        terms = [term for term in self.aliased if not self.marks_missing(term)]
        matrix = self.with_missing(x) if terms else x
        return {term: violates(matrix, self.aliased[term]) for term in terms}

    def terms(self, schema: Schema | None = None) -> list[str]:
        """The terms' names, with the levels' names of another `schema` if one is given."""
        categories = (schema or self.schema).categories

        def name(component: Component) -> str:
            if component.value or component.level >= 0:
                return f"{component.label}={component.value or categories[component.source][component.level]}"
            return f"{component.label}[{component.part}]" if component.part else component.label

        return [":".join(name(each) for each in term if each.label) for term in self.products]

    def expressions(self, schema: Schema | None = None) -> list[str]:
        """The terms as an equation writes them."""
        categories = (schema or self.schema).categories

        def text(component: Component, alone: bool) -> str:
            source = component.source
            source = is_level(source, categories[source][component.level]) if component.level >= 0 else source
            bare = alone or isinstance(parse(source), ast.Name | ast.Call | ast.Subscript)
            return source if bare else f"({source})"

        return [" * ".join(text(component, len(term) == 1) for component in term) for term in self.products]

    def groups(self) -> dict[str, list[int]]:
        """The terms that belong together, such as a spline's parts or a column's levels."""
        groups: dict[str, list[int]] = {}
        for i in self.tabulated.tolist():
            groups.setdefault(":".join(each.label for each in self.products[i] if each.label), []).append(i)
        return groups

    def matrix(self, x: np.ndarray) -> np.ndarray:
        """(subjects, terms), from coded covariates. A term that is missing takes its mean."""
        matrix = self.with_missing(x)
        absent = np.isnan(matrix)
        return np.where(absent, self.means, matrix) if absent.any() else matrix

    def observed(self, x: np.ndarray) -> np.ndarray:
        """The matrix as the fit saw it, but with NaN where a term was imputed."""
        return self.with_missing(x) if self.covariance.size else self.matrix(x)

    def with_missing(self, x: np.ndarray, why: str = "For this model") -> np.ndarray:
        """(subjects, terms), with NaN where a term is missing. `why` opens the refusal of those."""
        if self._is_identity and (self.allows_missing or not np.isnan(x).any()):
            return x
        return term_matrix(self._expressions, self.schema, x, "" if self.allows_missing else why)

    @cached_property
    def _is_identity(self) -> bool:
        names = self.schema.names
        return not self.schema.categories and self.products == [(Component(n, spelled(n)),) for n in names]

    @cached_property
    def _expressions(self) -> list[str]:
        return self.expressions()


def refuse_missing(schema: Schema, x: np.ndarray, why: str) -> None:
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
    """(subjects, terms). A value that a term cannot take, as in log(0), is refused. A missing term is NaN,
    or is refused too if there is a reason `why_complete`."""
    rows, columns = term_rows(expressions, schema, x), dict(zip(schema.names, x.T, strict=True))
    if why_complete and np.isnan(x).any():
        trees, needed = list(map(parse, expressions)), np.zeros(x.shape, bool)
        for tree, row in zip(trees, rows, strict=True):  # a value that is multiplied by 0 is not needed
            needed[np.ix_(np.isnan(row), np.isin(schema.names, variables(tree)))] = True
        needed &= ~np.isin(schema.names, [name for tree in trees for name in may_be_missing(tree)])
        refuse_missing(schema, np.where(needed, x, 0), why_complete)
    for term in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        absent = np.any([np.isnan(columns[name]) for name in variables(parse(expressions[term]))], axis=0)
        undefined = np.isinf(rows[term]) | (np.isnan(rows[term]) & (~absent | bool(why_complete)))
        refuse_rows(undefined, f"The term {quoted(expressions[term])} has no finite value")
    return rows.T


def stratum_codes(schema: Schema, column: str | None, x: np.ndarray) -> np.ndarray:
    """The code of each subject's stratum, which is -1 if that is missing, and 0 without a `column`."""
    if not column:
        return np.zeros(len(x), np.intp)
    return np.nan_to_num(x[:, schema.names.index(column)], nan=-1).astype(np.intp)


def may_be_missing(tree: ast.expr) -> list[str]:
    """The columns within is.na or %in%, which have a value in R even where the column has none."""
    nodes: list[Any] = list(ast.walk(tree))
    tests = (node for node in nodes if called(node) == "is.na" or isinstance(getattr(node, "op", None), In))
    return [name for node in tests for name in variables(node)]


def _known_means(values: np.ndarray, shares: np.ndarray | None) -> Any:
    """The means of values (subjects, ...) that are not NaN, or 0 if all are."""
    shares, known = np.ones(len(values)) if shares is None else shares, values == values
    return ratio(shares @ np.where(known, values, 0), shares @ known)
