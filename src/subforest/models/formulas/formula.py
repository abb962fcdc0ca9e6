"""From a formula such as `ns(age, 3) + sex * log(acr)` to a regression's terms, coded as R codes them.

`syntax` reads it, `expansion` multiplies it out, and `coding` makes each variable's columns. What comes out
is plain terms, with knots and centres as numbers, so a stored model does not need the formula.
"""

import ast
import difflib
import math
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.values.labels import matcher
from subforest.core.errors import InputError
from subforest.core.limits import MAX_TERMS, limit
from subforest.core.phrases import listing, option, quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import FACTORS, Coder, Coding, Factor, Term
from subforest.models.formulas.expansion import expand
from subforest.models.formulas.parser import (
    arguments,
    called,
    names_in,
    parse_formula,
    spelled,
    variables,
    written,
)

_CONSTANTS = {"T": True, "F": False, "True": True, "False": False, "Inf": math.inf, "pi": math.pi}
_UNSUPPORTED = {
    **dict.fromkeys(
        ["strata", "strat"], "a cause has one baseline here; make it a term, or fit each stratum"
    ),
    "cluster": "errors here take the patients to be independent",
    "tt": "a coefficient here cannot change with time",
    "pspline": "use ns or rcs",
    "s": "use ns or rcs",
    **dict.fromkeys(["frailty", "frailty.gamma", "frailty.gaussian"], "there are no random effects here"),
    "ridge": "single terms cannot be penalised",
    **dict.fromkeys(["ordered", "as.ordered"], "use factor, which gives the same risks"),
    "Surv": "a formula names the covariates alone",
}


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
        text, columns = str(text).strip().removeprefix("~"), list(columns)
        try:
            tree = text.strip() not in ("", "0", "1") and _resolved(parse_formula(text), columns, text)
            self.products = expand(tree, columns) if tree else []
        except RecursionError:
            raise InputError(f"The formula {quoted(text)} is nested too deeply.") from None
        self.trees = list({id(tree): tree for trees in self.products for tree in trees}.values())
        self.variables = list(dict.fromkeys(name for tree in self.trees for name in variables(tree)))
        if not self.variables:
            raise InputError("The formula has no terms that depend on a patient.")
        self.logical: list[str] = []
        for trees in self.products:
            _check_offsets(trees)

    def columns_of(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Those that the formula names. A number that it takes for categories alone becomes such."""
        listed = frame.attrs.get("reading", {}).get("logical", [])
        self.logical = [name for name in self.variables if name in listed or _is_logical(frame[name])]
        uses = Counter(node.id for tree in self.trees for node in names_in(tree))
        as_factor = Counter(name for tree in self.trees for name in _factor_columns(tree))
        numeric = [n for n, count in as_factor.items() if count == uses[n] and frame[n].dtype.kind in "iuf"]
        return frame[self.variables].astype(
            {name: "category" for name in numeric if name not in self.logical}
        )

    def terms(self, schema: Schema, x: np.ndarray) -> list[Term]:
        """Knots and centres come from the known values of the coded covariates x."""
        coder = Coder(schema, x, [name for name in self.logical if name not in schema.categories])
        try:
            codings: dict[int, Coding] = {id(tree): coder.of(tree) for tree in self.trees}
        except RecursionError:
            raise InputError("A term of the formula is nested too deeply.") from None
        terms: list[Term] = []
        earlier: list[set[int]] = [set()]
        for trees in self.products:
            keys = set(map(id, trees))
            # A reference level is left out where the rest of the product is in the model already.
            kept = [
                coding.full
                if coding.full == coding.contrasts or not any(keys - {key} <= each for each in earlier)
                else coding.contrasts
                for key, coding in ((id(tree), codings[id(tree)]) for tree in trees)
            ]
            limit(len(terms) + math.prod(map(len, kept)), MAX_TERMS, "terms")
            terms += [sum(parts[::-1], ()) for parts in product(*kept[::-1])]
            earlier.append(keys)
        return terms


def _resolved(tree: ast.expr, columns: list[str], text: str) -> ast.expr:
    """With each name as the table spells it, or as the constant that R has under it."""
    for node in ast.walk(tree):
        if why := _UNSUPPORTED.get(called(node)):
            raise InputError(f"{called(node)}(...) is not supported in a formula: {why}.")
    find, own, constants = matcher(columns), {*columns, "."}, {}
    for node in names_in(tree):
        if node.id in _CONSTANTS and node.id not in own:
            constants[id(node)] = ast.Constant(_CONSTANTS[node.id])
        elif node.id not in own:
            if node.id == "NA" or (name := find(node.id)) is None:
                raise InputError(_no_such_column(node.id, columns, text))
            node.id = name
    for parent in list(ast.walk(tree)) if constants else ():
        for field, child in ast.iter_fields(parent):
            swapped: Any = [constants.get(id(c), c) for c in child] if isinstance(child, list) else None
            setattr(parent, field, swapped or constants.get(id(child), child))
    if any("." in variables(node) for node in ast.walk(tree) if isinstance(node, ast.Call)):
        raise InputError("In a formula, the dot stands for all columns, and cannot go inside a function.")
    return tree


def _no_such_column(name: str, columns: list[str], text: str) -> str:
    start = f"The formula names {quoted(name)}, which is not among the covariates"
    if name == "NA":
        return "A formula cannot make a value NA, with which R would drop the patient: leave the cell empty."
    if whole := [column for column in columns if name in column and spelled(column) != column in text]:
        return f"{start}: put a name with spaces or symbols in backticks, as in {spelled(whole[0])}."
    if close := difflib.get_close_matches(name, columns, 1):
        return f"{start}; did you mean {quoted(close[0])}?"
    return f"{start} ({listing(map(quoted, columns), 12)}); if it was set aside, use {option('keep')}."


def _check_offsets(trees: list[ast.expr]) -> None:
    for tree in trees:
        for node in ast.walk(tree):
            if called(node) == "offset" and (node is not tree or len(trees) > 1):
                raise InputError(f"{quoted(written(tree))}: an offset must be a term by itself.")


def _is_logical(column: pd.Series) -> bool:
    return column.dtype.kind in "bO" and pd.api.types.infer_dtype(column) == "boolean"


def _factor_columns(tree: ast.expr) -> list[str]:
    """The columns of which a variable wants the categories and nothing else."""
    if called(tree) in FACTORS:
        parts = [arguments(tree, "x", "levels", "labels", "ref")["x"]]
    else:
        parts = tree.args if isinstance(tree, ast.Call) and called(tree) == "interaction" else []
    return [
        name
        for part in parts
        for name in ([part.id] if isinstance(part, ast.Name) else _factor_columns(part))
    ]
