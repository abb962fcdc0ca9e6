"""The columns of the design matrix that stand for one variable of a formula, as in R's `model.matrix`."""

import ast
import copy
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, MAX_TERMS, limit
from subforest.core.phrases import listing, quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.expressions import (
    SPLINES,
    Values,
    is_condition,
    labels,
    level_index,
    truth,
    whole_number,
)
from subforest.models.formulas.learnt_constants import ROUNDINGS, Learner, listed
from subforest.models.formulas.parser import arguments, call, called, parse, spelled, written

FACTORS = ("C", "factor", "as.factor", "relevel")
_CURVES = (*SPLINES, "poly", "pol", "lsp")


class Factor(NamedTuple):
    """A term is a product of these."""

    label: str  # as the formula has it
    source: str  # an expression; with a `level`, a column's name
    level: int = -1
    part: int = 0  # of a spline or a polynomial, from 1
    value: str = ""  # the name of a category that is not simply a column's level
    reference: str = ""  # the first of such categories
    shared: tuple[str, ...] = ()  # the source under each of the `ROUNDINGS`, if it holds what they change


Term = tuple[Factor, ...]


class Coding(NamedTuple):
    """A variable's columns: all, and those that are left once the model has the rest of its product."""

    full: list[Term]
    contrasts: list[Term]


class _Levels(NamedTuple):
    """Categories, with the reference first."""

    names: list[str]
    terms: list[Term]


class Coder:
    """Knots, centres and levels come from the known values of the coded covariates x."""

    def __init__(self, schema: Schema, x: np.ndarray, logical: list[str]) -> None:
        self.schema, self.logical = schema, logical
        self.values = Values(dict(zip(schema.names, x.T, strict=True)), schema.unnamed().categories)
        self.learner = Learner(self.values)

    def of(self, tree: ast.expr) -> Coding:
        """With the sources that are shared, where those differ."""
        self.learner = Learner(self.values)
        exact = self._of(tree)
        if not self.learner.would_round:
            return exact
        rounded = []
        for rounding in ROUNDINGS:
            self.learner = Learner(self.values, rounding)
            rounded.append(self._of(tree))
        return Coding(*map(_with_shared, exact, *rounded))

    def _of(self, tree: Any) -> Coding:
        label = written(tree := _without_i(tree), str)
        if not (levels := self._levels(tree, label)):
            if called(tree) in _CURVES:
                parts = enumerate(self.learner.parts(_Numbering(self).numbered(tree)), 1)
                terms: list[Term] = [(Factor(label, source, part=part),) for part, source in parts]
            else:
                terms = [(Factor(label, written(self._fixed(tree))),)]
            return Coding(terms, terms)
        terms = levels.terms
        if called(tree) != "interaction":
            terms = [tuple(f._replace(reference=levels.names[0] * bool(f.value)) for f in t) for t in terms]
        if self._is_logical(tree):  # its one contrast goes by the condition's own name
            return Coding(terms, [(terms[1][0]._replace(value="", reference=""),)])
        return Coding(terms, terms[1:])

    def _levels(self, tree: Any, label: str) -> _Levels | None:
        """None for numbers."""
        if isinstance(tree, ast.Name) and tree.id in self.schema.categories:
            if not (names := self.schema.categories[tree.id]):
                raise InputError(
                    f"{quoted(tree.id)} has no categories; it may have up to {MAX_CATEGORIES:,}."
                )
            return _Levels(names, [(Factor(tree.id, tree.id, level),) for level in range(len(names))])
        if self._is_logical(tree):
            test = self._fixed(tree)
            sources = {"FALSE": ast.UnaryOp(ast.Not(), test), "TRUE": test}
            return _Levels(
                [*sources], [(Factor(label, written(s), value=name),) for name, s in sources.items()]
            )
        if called(tree) in FACTORS:
            return self._factor(tree, label)
        if called(tree) == "interaction":
            return self._interaction(tree)
        if called(tree) == "cut":
            return self._intervals(tree, label)
        if called(tree) == "ifelse" and (names := self._outcomes(tree)):
            return self._numbered(label, self._fixed(_Placing(names).visit(copy.deepcopy(tree))), names)
        return None

    def _fixed(self, tree: ast.expr) -> ast.expr:
        """A number or a condition, with numbers in place of all that it learns."""
        self.learner.known(tree := self.learner.learnt(_Numbering(self).numbered(tree)))
        return tree

    def _is_logical(self, tree: Any) -> bool:
        if called(tree) == "ifelse":
            return all(self._is_logical(leaf) for leaf in _leaves(tree))
        is_truth = isinstance(tree, ast.Constant) and isinstance(tree.value, bool)
        return is_truth or is_condition(tree) or (isinstance(tree, ast.Name) and tree.id in self.logical)

    def _outcomes(self, tree: ast.expr) -> list[str]:
        """The texts that an ifelse gives anybody, in R's order."""
        leaves = _leaves(tree)
        if not all(isinstance(leaf, ast.Constant) and isinstance(leaf.value, str) for leaf in leaves):
            return []
        names = sorted({leaf.value for leaf in leaves}, key=lambda name: (name.casefold(), name.swapcase()))
        seen = self.values.of(self._fixed(_Placing(names).visit(copy.deepcopy(tree))))
        return [name for place, name in enumerate(names, 1) if place in seen]

    def _numbered(self, label: str, number: ast.expr, names: list[str]) -> _Levels:
        tests = (ast.Compare(number, [ast.Eq()], [ast.Constant(k + 1)]) for k in range(len(names)))
        return _Levels(
            names, [(Factor(label, written(t), value=n),) for t, n in zip(tests, names, strict=True)]
        )

    def _intervals(self, tree: ast.Call, label: str) -> _Levels | None:
        number, names = self.learner.cut(_Numbering(self).numbered(tree))
        given = arguments(tree, "x", "breaks", "labels", "include.lowest", "right", "dig.lab")
        if getattr(given.get("labels"), "value", None) is False:
            return None
        return self._numbered(label, number, _renamed(names, given, tree))

    def categories(self, tree: ast.expr, label: str) -> _Levels:
        """As R's `factor`: the values that anybody has."""
        if levels := self._levels(tree := _without_i(tree), label):
            return levels if isinstance(tree, ast.Name) else self._seen(levels)
        seen = np.unique(self.learner.known(number := self._fixed(tree)))
        limit(len(seen), MAX_CATEGORIES, f"categories of {label}")
        names = [f"{value:.15g}" for value in seen]
        return self._numbered(label, call("match", number, listed(seen, 17)), names)

    def _factor(self, tree: ast.Call, label: str) -> _Levels:
        kind = called(tree)
        given = arguments(tree, "x", *(["levels", "labels", "ref"] if kind == "factor" else ["ref"]))
        names, terms = self.categories(given["x"], label)
        if "levels" in given:
            asked = labels(given["levels"])
            own = dict(zip(asked, _renamed(asked, given, tree), strict=True))
            if others := [name for name in names if name not in own]:
                shown = [
                    name for name in others if not any(name in rare for rare in self.schema.rare.values())
                ]
                raise InputError(
                    f"The levels in {quoted(label)} leave out {listing(map(quoted, shown)) or 'a rare one'}, "
                    "and R would drop those patients: name every level."
                )
            terms = [terms[names.index(name)] for name in own if name in names]
            names = [own[name] for name in own if name in names]
        else:
            names = _renamed(names, given, tree)
        if "labels" in given:
            terms = [
                (term[0]._replace(value=name), *term[1:]) for term, name in zip(terms, names, strict=True)
            ]
        if "ref" not in given:
            return _Levels(names, terms)
        if kind == "relevel" and not isinstance(getattr(given["ref"], "value", None), str):
            first = whole_number(given, "ref", 1, 1, len(names)) - 1  # in R, a number is the level's place
        else:
            first = _place(written(given["x"], str), names, labels(given["ref"])[0], self.values)
        order = sorted(range(len(names)), key=lambda place: place != first)
        return _Levels([names[place] for place in order], [terms[place] for place in order])

    def _interaction(self, tree: ast.Call) -> _Levels:
        """Every combination, with the first variable's levels changing fastest."""
        settings = {str(keyword.arg): keyword.value for keyword in tree.keywords}
        if not tree.args or settings.keys() - {"drop", "sep"}:
            raise InputError(f"{quoted(written(tree))} is not of the form interaction(a, b, drop=TRUE).")
        parts = [self.categories(part, written(_without_i(part), str)) for part in tree.args][::-1]
        limit(int(np.prod([len(part.names) for part in parts], dtype=float)), MAX_TERMS, "terms")
        joint = labels(settings["sep"])[0] if "sep" in settings else "."
        levels = _Levels(
            [joint.join(names[::-1]) for names in product(*(part.names for part in parts))],
            [sum(terms[::-1], ()) for terms in product(*(part.terms for part in parts))],
        )
        return self._seen(levels) if truth(settings, "drop", False) else levels

    def _seen(self, levels: _Levels) -> _Levels:
        def marks(factor: Factor) -> np.ndarray:
            if factor.level >= 0:
                return self.values.columns[factor.source] == factor.level
            return self.values.of(parse(factor.source)) == 1

        kept = [k for k, term in enumerate(levels.terms) if np.all([*map(marks, term)], axis=0).any()]
        return _Levels([levels.names[k] for k in kept], [levels.terms[k] for k in kept])


class _Numbering(ast.NodeTransformer):
    """Within arithmetic, puts a level's place for categories whose order is used."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder

    def numbered(self, tree: ast.expr) -> Any:
        return self.visit(copy.deepcopy(tree))

    def visit_Call(self, node: ast.Call) -> Any:
        if (
            called(node) in ("as.numeric", "as.integer")
            and called(inner := arguments(node, "x")["x"]) in FACTORS
        ):
            places = [
                f"{place} * ({' & '.join(map(self._test, term))})"
                for place, term in enumerate(self.coder.categories(inner, written(inner, str)).terms, 1)
            ]
            return copy.deepcopy(parse(" + ".join(places)))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(
                ast.Name(id=name), [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [ast.Constant() as level]
            ):
                if name in self.coder.schema.ordered:
                    place = level_index(name, self.coder.values.categories[name], labels(level)[0]) + 1
                    return ast.Compare(call("as.numeric", node.left), node.ops, [ast.Constant(place)])
        return self.generic_visit(node)

    def _test(self, factor: Factor) -> str:
        return (
            factor.source
            if factor.level < 0
            else f"as.numeric({spelled(factor.source)}) == {factor.level + 1}"
        )


class _Placing(ast.NodeTransformer):
    """Puts each text that an ifelse gives by its place among the `names`, from 1."""

    def __init__(self, names: list[str]) -> None:
        self.places = {name: place for place, name in enumerate(names, 1)}

    def visit(self, node: Any) -> Any:
        if called(node) != "ifelse":
            return listed([self.places.get(node.value, np.inf)])
        given = arguments(node, "test", "yes", "no")
        return call(
            "ifelse", given["test"], *(self.visit(given[key]) for key in ("yes", "no") if key in given)
        )


def _with_shared(exact: list[Term], *rounded: list[Term]) -> list[Term]:
    def joined(factor: Factor, *others: Factor) -> Factor:
        sources = tuple(other.source for other in others)
        return factor if set(sources) == {factor.source} else factor._replace(shared=sources)

    if any(len(terms) != len(exact) for terms in rounded):
        raise InputError(
            f"The categories of {quoted(exact[0][0].label)} rest on a quantile: write its value."
        )
    return [tuple(map(joined, *terms)) for terms in zip(exact, *rounded, strict=True)]


def _without_i(tree: ast.expr) -> ast.expr:
    return _without_i(arguments(tree, "x")["x"]) if called(tree) == "I" else tree


def _leaves(tree: ast.expr) -> list[Any]:
    """All that nested calls of ifelse can give."""
    if called(tree := _without_i(tree)) != "ifelse":
        return [tree]
    return [
        leaf
        for key, part in arguments(tree, "test", "yes", "no").items()
        if key != "test"
        for leaf in _leaves(part)
    ]


def _renamed(names: list[str], given: dict[str, ast.expr], tree: ast.expr) -> list[str]:
    new = labels(given["labels"]) if "labels" in given else names
    if len(set(new)) != len(new) or len(new) != len(names):
        raise InputError(
            f"{quoted(written(tree))} needs a label of its own for each of its {len(names)} levels."
        )
    return new


def _place(name: str, names: list[str], level: str, values: Values) -> int:
    """A message must name no rare level."""
    return (
        names.index(level) if level in names else level_index(name, values.categories.get(name, names), level)
    )
