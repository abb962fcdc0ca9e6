"""The columns of the design matrix that stand for one variable of a formula, as in R's `model.matrix`."""

import ast
import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, limit
from subforest.core.phrases import listing, quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.expressions import (
    SPLINES,
    Values,
    is_condition,
    labels,
    level_index,
    whole_number,
)
from subforest.models.formulas.learnt_constants import CUT_ARGUMENTS, Learner, literal
from subforest.models.formulas.parser import arguments, call, called, is_level, parse, variables, written

FACTORS = ("C", "factor", "as.factor", "relevel")
AS_NUMBER = ("as.numeric", "as.integer")


class Component(NamedTuple):
    """One column of one variable. A term is a product of these: sex=male:log(acr) has two."""

    label: str  # the variable, as the formula has it; empty in a condition of regression/nested_terms.py
    source: str  # an expression; with a `level`, a column's name
    level: int = -1
    part: int = 0  # of a spline or a polynomial, from 1
    value: str = ""  # the name of a category that is not simply a column's level
    reference: str = ""  # the first of such categories

    def of(self, values: Values) -> Any:
        """Its value in each patient."""
        return values.columns[self.source] == self.level if self.level >= 0 else values.of(parse(self.source))


Term = tuple[Component, ...]
Levels = dict[str, Component]  # each category's indicator by its name, with the reference first


class Coding(NamedTuple):
    """A variable's columns: all of them, and those that are left without its reference level."""

    full: list[Component]
    contrasts: list[Component]


@dataclass
class Coder:
    """Knots, centres and levels come from the known values of the coded covariates x.

    The last two options depart from R, for what is to be shared. With `common_reference`, a rare level is
    never the reference. `rounding` is as for `Learner`.
    """

    schema: Schema
    x: np.ndarray
    logical: list[str]  # the columns of TRUE and FALSE
    scores: dict[str, dict[str, float]]  # what as.numeric makes of the levels of a column
    common_reference: bool
    rounding: float

    def __post_init__(self) -> None:
        columns = dict(zip(self.schema.names, self.x.T, strict=True))
        self.values = Values(columns, self.schema.unnamed().categories)
        self.learner = Learner(self.values, self.rounding)

    def of(self, tree: Any) -> Coding:
        label = written(tree := _without_i(tree), str)
        if called(tree) in (*SPLINES, "poly"):
            parts = enumerate(self.learner.parts(_Numbering(self).numbered(tree)), 1)
            columns = [Component(label, source, part=part) for part, source in parts]
            return Coding(columns, columns)
        if not (levels := self._levels(tree, label)):
            columns = [Component(label, written(self._fixed(tree)))]
            return Coding(columns, columns)
        if self.common_reference and not self._is_logical(tree):
            common = (name for name, column in levels.items() if self._count(column) >= MIN_CATEGORY)
            levels = _with_first(levels, next(common, next(iter(levels))))
        columns = [c._replace(reference=next(iter(levels))) if c.value else c for c in levels.values()]
        if self._is_logical(tree):  # its one contrast goes by the condition's own name
            return Coding(columns, [columns[1]._replace(value="", reference="")])
        return Coding(columns, columns[1:])

    def _levels(self, tree: Any, label: str) -> Levels:
        """The categories of a variable. A number has none."""
        if isinstance(tree, ast.Name) and tree.id in self.schema.categories:
            if not (names := self.schema.categories[tree.id]):
                raise InputError(
                    f"{quoted(tree.id)} has no categories; it may have up to {MAX_CATEGORIES:,}."
                )
            return {name: Component(tree.id, tree.id, level) for level, name in enumerate(names)}
        if self._is_logical(tree):
            test = self._fixed(tree)
            tests = {"FALSE": ast.UnaryOp(ast.Not(), test), "TRUE": test}
            return {name: Component(label, written(each), value=name) for name, each in tests.items()}
        if called(tree) in FACTORS:
            return self._factor(tree, label)
        if called(tree) == "cut":
            number, names = self.learner.cut(_Numbering(self).numbered(tree))
            given = arguments(tree, *CUT_ARGUMENTS)
            if getattr(given.get("labels"), "value", None) is not False:
                return _numbered(label, number, _renamed(names, given, tree))
        return {}

    def _fixed(self, tree: ast.expr) -> ast.expr:
        """A number or a condition, with numbers in place of all that it learns from the cohort."""
        if not isinstance(tree, ast.Name):
            tree = self.learner.learnt(_Numbering(self).numbered(tree))
        self.learner.known(tree)
        return tree

    def _is_logical(self, tree: Any) -> bool:
        if called(tree := _without_i(tree)) == "ifelse":
            given = arguments(tree, "test", "yes", "no")
            return all(self._is_logical(given.get(key, given["test"])) for key in ("yes", "no"))
        is_truth = isinstance(tree, ast.Constant) and isinstance(tree.value, bool)
        return is_truth or is_condition(tree) or (isinstance(tree, ast.Name) and tree.id in self.logical)

    def _count(self, indicator: Component) -> int:
        return int(np.sum(indicator.of(self.values) == 1))

    def _values_taken(self, tree: ast.expr, label: str) -> Levels:
        """A category for each value that anybody has, as R's `factor` makes them."""
        if levels := self._levels(tree, label):
            return {name: column for name, column in levels.items() if self._count(column)}
        seen, counts = np.unique(self.learner.known(number := self._fixed(tree)), return_counts=True)
        limit(len(seen), MAX_CATEGORIES, f"categories of {label}")
        if too_few(counts).any():
            raise InputError(
                f"{quoted(label)} has a category of under {MIN_CATEGORY} patients, whose value a file would "
                "show: merge it with another, as with pmin or cut, or make these categories a column."
            )
        return _numbered(label, call("match", number, literal(seen)), [f"{value:.15g}" for value in seen])

    def _factor(self, tree: ast.Call, label: str) -> Levels:
        kind = called(tree)
        given = arguments(tree, "x", *(["levels", "labels", "ref"] if kind == "factor" else ["ref"]))
        levels = self._values_taken(_without_i(given["x"]), label)
        asked = labels(given["levels"]) if "levels" in given else list(levels)
        if others := [name for name in levels if name not in asked]:
            shown = [name for name in others if not any(name in rare for rare in self.schema.rare.values())]
            raise InputError(
                f"The levels in {quoted(label)} leave out {listing(map(quoted, shown)) or 'a rare one'}, "
                "and R would drop those patients: name every level."
            )
        pairs = zip(asked, _renamed(asked, given, tree), strict=True)
        levels = {new: levels[old] for old, new in pairs if old in levels}
        if "labels" in given:
            levels = {name: column._replace(value=name) for name, column in levels.items()}
        if "ref" not in given:
            return levels
        names, first = list(levels), labels(given["ref"])[0]
        if kind == "relevel" and not isinstance(getattr(given["ref"], "value", None), str):
            if isinstance(given["x"], ast.Name) and first in names and f"{names.index(first) + 1}" != first:
                raise InputError(
                    f'In {quoted(label)}, R takes a number for a place among the levels: write "{first}" for '
                    "the level of that name, or put the column in factor()."
                )
            first = names[whole_number(given, "ref", 1, 1, len(names)) - 1]  # in R, a number is a place
        elif first not in names:  # it may be spelled otherwise. A refusal must name no rare level
            name = written(given["x"], str)
            first = names[level_index(name, self.values.categories.get(name, names), first)]
        return _with_first(levels, first)


class _Numbering(ast.NodeTransformer):
    """Within arithmetic, puts numbers in place of the categories whose order or codes are used."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder

    def numbered(self, tree: ast.expr) -> Any:
        visit: Any = self.generic_visit if called(tree) == "poly" else self.visit
        tree, rare = visit(copy.deepcopy(tree)), self.coder.schema.rare
        texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        for name in (name for name in variables(tree) if texts.intersection(rare.get(name, ()))):
            raise InputError(
                f"A term would name a level of {quoted(name)} that under {MIN_CATEGORY} patients have, which "
                "no model file may: merge that level with another, or make the term a column."
            )
        return tree

    def visit_Call(self, node: ast.Call) -> Any:
        column = arguments(node, "x")["x"] if called(node) in AS_NUMBER else None
        if isinstance(column, ast.Name) and (name := column.id) in self.coder.schema.categories:
            if not (scores := self.coder.scores.get(name)):
                levels = call("c", *map(ast.Constant, self.coder.schema.named_levels(name)))
                raise InputError(
                    f"In R, {written(node)} depends on how the categories were stored, which is not known "
                    f"here. To number them from 1, write {written(call('match', column, levels))}."
                )
            parts = (f"{score} * ({is_level(name, level)})" for level, score in scores.items())
            return call(called(node), copy.deepcopy(parse(" + ".join(parts))))
        if called(node) in (*FACTORS, "poly"):
            raise InputError(
                f"{called(node)}(...) can only be a term, or part of an interaction: in place of using it "
                "within a calculation, use the column itself, or add a column."
            )
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(
                ast.Name(id=name), [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [ast.Constant() as level]
            ) if name in self.coder.schema.ordered:
                place = level_index(name, self.coder.schema.categories[name], labels(level)[0]) + 1
                return ast.Compare(call("as.numeric", node.left), node.ops, [ast.Constant(place)])
        return self.generic_visit(node)


def _numbered(label: str, number: ast.expr, names: list[str]) -> Levels:
    """The categories in which an expression is 1, 2 and so on."""
    tests = (ast.Compare(number, [ast.Eq()], [ast.Constant(k + 1)]) for k in range(len(names)))
    return {
        name: Component(label, written(test), value=name) for test, name in zip(tests, names, strict=True)
    }


def _with_first(levels: Levels, name: str) -> Levels:
    return {name: levels[name]} | levels


def _without_i(tree: ast.expr) -> ast.expr:
    return _without_i(arguments(tree, "x")["x"]) if called(tree) == "I" else tree


def _renamed(names: list[str], given: dict[str, ast.expr], tree: ast.expr) -> list[str]:
    new = labels(given["labels"]) if "labels" in given else names
    if len(set(new)) != len(new) or len(new) != len(names):
        raise InputError(
            f"{quoted(written(tree))} needs a label of its own for each of its {len(names)} levels."
        )
    return new
