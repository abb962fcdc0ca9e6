"""From a formula such as `ns(age, 3) + sex * log(acr)` to a regression's terms, coded as R codes them.

formulaic expands the operators, and evaluates nothing. What comes out is plain terms, with knots and centres
as numbers, so a stored model needs neither the formula nor formulaic.
"""

import ast
import copy
import difflib
import re
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.labels import matcher
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, MAX_TERMS, limit
from subforest.core.phrases import listing, option, quoted
from subforest.models import expressions
from subforest.models.expressions import Values, arguments, called, numbers, spelled, variables, written
from subforest.models.schema import Schema
from subforest.stats.splines import harrell_knots, inner_knots

_CATEGORICAL = ("C", "factor", "as_factor", "relevel")
_NAMES_AND_TEXT = re.compile(r"""_\d+|"[^"]*"|'[^']*'""")


class Factor(NamedTuple):
    """A term is a product of these."""

    label: str  # as the formula has it
    source: str  # an expression; with a `level`, a column's name
    level: int = -1
    part: int = 0  # of a spline, from 1


Term = tuple[Factor, ...]


def plain_terms(schema: Schema) -> list[Term]:
    """Without a formula: a term for each number, and for each level but a column's first."""
    terms: list[Term] = []
    for name in schema.names:
        if name in schema.categories:
            terms += [(Factor(name, name, level),) for level in range(1, len(schema.categories[name]))]
        else:
            terms.append((Factor(name, spelled(name)),))
    return terms


class Formula:
    """A formula, read against the names of a table's `columns`."""

    def __init__(self, text: str, columns: Iterable[str]) -> None:
        self.products = _expand(text, list(columns))
        trees = [tree for trees in self.products for tree in trees]
        self.variables = list(dict.fromkeys(name for tree in trees for name in variables(tree)))
        self.categorical = [_category(tree)[0] for tree in trees if called(tree) in _CATEGORICAL]

    def columns_of(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Those that the formula names, with numbers as categories where it asks for that."""
        numeric = [name for name in self.categorical if frame[name].dtype.kind in "biuf"]
        return frame[self.variables].astype(dict.fromkeys(numeric, "category"))

    def terms(self, schema: Schema, x: np.ndarray) -> list[Term]:
        """Knots and centres come from the known values of the coded covariates x."""
        values = Values(dict(zip(schema.names, x.T, strict=True)), schema.unnamed().categories)
        terms: list[Term] = []
        earlier: list[set[str]] = [set()]
        for trees in self.products:
            coded = [_factors(tree, schema, values) for tree in trees]
            labels = {factors[0].label for factors in coded}
            # A reference level is left out where the rest of the product is in the model already.
            kept = [
                factors[1:]
                if factors[0].level >= 0 and any(labels - {factors[0].label} <= each for each in earlier)
                else factors
                for factors in coded
            ]
            limit(len(terms) + int(np.prod([len(f) for f in kept], dtype=float)), MAX_TERMS, "terms")
            found = [term[::-1] for term in product(*kept[::-1])]
            adds_up_to_one = kept == coded and all(factors[0].level >= 0 for factors in coded)
            terms += found[1:] if adds_up_to_one else found
            earlier.append(labels)
        return terms


def _expand(text: str, columns: list[str]) -> list[list[ast.expr]]:
    """Each product in the formula, as the trees of its factors; the shortest products first."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    code, names = expressions.masked(str(text).strip().removeprefix("~"))
    if "~" in _NAMES_AND_TEXT.sub("", code):
        raise InputError(
            "A formula names the covariates alone, as in 'age + sex': leave out all up to the ~."
        )
    find = matcher(columns)
    found = {placeholder: name if name in columns else find(name) for placeholder, name in names.items()}
    if unknown := [names[placeholder] for placeholder, name in found.items() if name is None]:
        raise InputError(_no_such_column(unknown[0], columns, text))
    # Two spellings of a column must be one factor.
    own = {name: f"_{i}" for i, name in enumerate(columns)}
    code = _NAMES_AND_TEXT.sub(lambda token: own[found[token[0]]] if token[0] in found else token[0], code)
    context = {
        "__formulaic_variables_available__": list(own.values()),
        "__formulaic_variables_used_lhs__": [],
    }
    parser = DefaultFormulaParser(include_intercept=False, feature_flags=set())
    try:
        _refuse_arithmetic(list(parser.get_tokens(code)))
        products = [term.factors for term in parser.get_terms(code, context=context).root if str(term) != "1"]
        limit(len(products), MAX_TERMS, "terms")
        names = {placeholder: name for name, placeholder in own.items()}
        trees = [[expressions.unmasked(factor.expr, names) for factor in factors] for factors in products]
    except (FormulaicError, SyntaxError, RecursionError):
        raise InputError(
            f"The formula {quoted(text)} cannot be read: check its brackets and quotes, join terms with +, "
            ": or *, and put arithmetic inside I(...)."
        ) from None
    if not trees:
        raise InputError("The formula has no terms.")
    return sorted(trees, key=len)


def _refuse_arithmetic(tokens: list[Any]) -> None:
    """In a formula, age^2 and age/10 would quietly mean something else."""
    for before, token in zip(["+", *(token.token for token in tokens)], tokens, strict=False):
        is_power, is_intercept = before == "**", token.token == "1" and before in ("+", "-")
        stray_number = token.kind.value == "value" and not is_intercept and not is_power
        if stray_number or (token.token == "**" and before != ")"):
            raise InputError("Arithmetic in a formula goes inside I(...), as in I(age^2) or I(age / 10).")
        if is_power and token.token not in ("1", "2", "3"):
            raise InputError("(...)^N gives the interactions of up to N terms, and N can be 2 or 3.")


def _no_such_column(name: str, columns: list[str], text: str) -> str:
    start = f"The formula names {quoted(name)}, which is not among the covariates"
    if whole := [column for column in columns if name in column and spelled(column) != column in text]:
        return f"{start}: put a name with spaces or symbols in backticks, as in {spelled(whole[0])}."
    if close := difflib.get_close_matches(name, columns, 1):
        return f"{start}; did you mean {quoted(close[0])}?"
    return f"{start} ({listing(map(quoted, columns), 12)}); if it was set aside, use {option('keep')}."


def _factors(tree: ast.expr, schema: Schema, values: Values) -> list[Factor]:
    """One for a number, one for each part of a spline, or one for each level, with the reference first."""
    if called(tree) in _CATEGORICAL or (isinstance(tree, ast.Name) and tree.id in schema.categories):
        name, reference = _category(tree)
        if not schema.categories.get(name):
            raise InputError(f"{quoted(name)} has no categories; it may have up to {MAX_CATEGORIES:,}.")
        levels = schema.categories[name]
        first = 0 if reference is None else expressions.level_index(name, levels, reference)
        return [Factor(name, name, level) for level in sorted(range(len(levels)), key=lambda i: i != first)]
    shown = tree.args[0] if isinstance(tree, ast.Call) and called(tree) == "I" and tree.args else tree
    label, learnt = written(shown, str), _Centring(values).visit(copy.deepcopy(tree))
    if called(tree) in expressions.SPLINES:
        source, parts = _with_knots(learnt, values, label)
        return [Factor(label, f"{source}[{part}]", part=part) for part in range(1, parts + 1)]
    _known(learnt, values)
    return [Factor(label, written(learnt if shown is tree else learnt.args[0]))]


def _category(tree: ast.expr) -> tuple[str, Any]:
    """The column and reference level of C(x, ref="a"), relevel(factor(x), "a") and the like."""
    if isinstance(tree, ast.Name):
        return tree.id, None
    given = arguments(tree, "x", "ref") if called(tree) in _CATEGORICAL else {}
    reference = given.get("ref", ast.Constant(None))
    if not given or not isinstance(reference, ast.Constant):
        raise InputError(
            f'Write categories as in C(stage) or C(stage, ref="II"), not {quoted(written(tree))}.'
        )
    name, inner = _category(given["x"])
    return name, inner if reference.value is None else reference.value


def _with_knots(call: ast.Call, values: Values, label: str) -> tuple[str, int]:
    """The spline with its knots as numbers, and the number of its parts."""
    natural = called(call) == "ns"
    given = arguments(call, *(("x", "df", "knots", "Boundary_knots") if natural else ("x", "knots")))
    tree = given.pop("x")
    x, inner = _known(tree, values), written(tree)
    chosen = {name: numbers(node) for name, node in given.items()}
    if natural:
        outer = sorted(chosen.get("Boundary_knots", [x.min(), x.max()]))
        if len(outer) != 2 or not np.any((x >= outer[0]) & (x <= outer[1])):
            raise InputError(f"{label} needs two Boundary.knots, with values between them.")
        knots = chosen["knots"] if "knots" in chosen else inner_knots(x, _count(chosen.get("df"), 1), *outer)
        source, every = (
            f"ns({inner}, knots={_listed(knots)}, Boundary.knots={_listed(outer)})",
            [*outer, *knots],
        )
    else:
        every = chosen.get("knots", [4])
        every = harrell_knots(x, _count(every, 3)).tolist() if len(every) == 1 else every
        source = f"rcs({inner}, {_listed(every)})"
    if len(set(every)) < len(every):
        raise InputError(f"{label} has knots that coincide, as values repeat: ask for fewer, or give them.")
    return source, len(every) - 1


def _count(given: list[float] | None, least: int) -> int:
    if not given or given[1:] or given[0] not in range(least, expressions.MAX_KNOTS):
        raise InputError("Give a spline its size, as in ns(age, 3) or rcs(age, 4), or else its knots.")
    return int(given[0])


def _listed(knots: Iterable[float]) -> str:
    return f"c({', '.join(f'{knot:.12g}' for knot in sorted(knots))})"


def _known(tree: ast.expr, values: Values) -> np.ndarray:
    """A term's values, in the subjects who have one."""
    found = np.atleast_1d(values.of(tree))
    if not variables(tree) or not np.isfinite(found).any():
        raise InputError(f"The term {quoted(written(tree))} has no value that depends on a patient.")
    return found[np.isfinite(found)]


class _Centring(ast.NodeTransformer):
    """Puts the mean and standard deviation in place of scale(...) and center(...)."""

    def __init__(self, values: Values) -> None:
        self.values = values

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if called(node) not in ("scale", "center", "centre"):
            return node
        tree = arguments(node, "x")["x"]
        x = _known(tree, self.values)
        centred = ast.BinOp(tree, ast.Sub(), ast.Constant(float(f"{x.mean():.12g}")))
        spread = ast.Constant(float(f"{x.std(ddof=1):.12g}") or 1.0)
        return ast.BinOp(centred, ast.Div(), spread) if called(node) == "scale" else centred
