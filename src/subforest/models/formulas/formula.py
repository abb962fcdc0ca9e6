"""From a formula such as `ns(age, 3) + sex * log(acr)` to a regression's terms, coded as R codes them.

`parser` reads it, `expansion` multiplies it out, and `coding` makes each variable's columns. What comes out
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
from subforest.core.disclosure import MIN_CATEGORY
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, MAX_TERMS, limit
from subforest.core.phrases import listing, option, quoted
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import AS_NUMBER, FACTORS, Coder, Coding, Component, Term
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
_STRATA = ("strata", "strat")
_UNSUPPORTED = {
    "cluster": "name the column as the cohort's cluster, which in the library is a column of y",
    "tt": "a coefficient here cannot change with time",
    **dict.fromkeys(["pspline", "s"], "use ns or rcs"),
    "lsp": "write the line and its changes of slope, as in age + pmax(age - 65, 0)",
    "pol": "write poly(x, 2, raw=TRUE)",
    "seq": "list the numbers, as in c(40, 60, 80)",
    "interaction": "write a * b, or make the combinations a column",
    **dict.fromkeys(["frailty", "frailty.gamma", "frailty.gaussian"], "there are no random effects here"),
    "ridge": "single terms cannot be penalised",
    **dict.fromkeys(["ordered", "as.ordered"], "use factor, which gives the same risks"),
    "Surv": "a formula names the covariates alone",
}


def plain_terms(schema: Schema, common_reference: bool = False) -> list[Term]:
    """The terms without a formula: one for each number, and one for each level but a column's reference.

    That is its first level, or with `common_reference` the first that is not rare.
    """
    terms: list[Term] = []
    for name in schema.names:
        if (levels := schema.categories.get(name)) is None:
            terms.append((Component(name, spelled(name)),))
        else:
            rare = schema.rare.get(name, ()) if common_reference else ()
            first = next((k for k, level in enumerate(levels) if level not in rare), 0)
            terms += [(Component(name, name, k),) for k in range(len(levels)) if k != first]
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
        self.strata = _strata_column(self.trees)
        self.logical: list[str] = []
        self.scores: dict[str, dict[str, float]] = {}  # by column, what as.numeric makes of each level
        for trees in self.products:
            _check_offsets(trees)

    def columns_of(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns that the formula names. Numbers that it uses only in `factor` become categories."""
        listed = frame.attrs.get("reading", {}).get("logical", [])
        order = {name: rank for rank, name in enumerate(self.variables)}
        named = sorted((order[name], i) for i, name in enumerate(frame.columns.tolist()) if name in order)
        frame = frame.take([i for _, i in named], axis=1)  # far quicker than by their names
        kinds = {
            name: dtype.kind
            for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        }
        self.logical = [
            n for n in self.variables if n in listed or (kinds[n] in "bO" and _is_logical(frame[n]))
        ]
        calls = (node for tree in self.trees for node in ast.walk(tree) if called(node) in AS_NUMBER)
        converted = {name for node in calls for name in variables(node)}  # type: ignore[arg-type]
        self.scores = {name: _scores(frame, name) for name in converted if frame[name].dtype == "category"}
        uses = Counter(node.id for tree in self.trees for node in names_in(tree))
        as_factor = Counter(filter(None, map(_factor_column, self.trees)))
        numeric = [name for name, count in as_factor.items() if count == uses[name] and kinds[name] in "iuf"]
        changed = {name: frame[name].astype("category") for name in numeric if name not in self.logical}
        changed |= {self.strata: _as_strata(frame[self.strata])} if self.strata else {}
        for name, column in changed.items():
            frame[name] = column
        return frame

    def terms(
        self, schema: Schema, x: np.ndarray, common_reference: bool = False, rounding: float = 0.0
    ) -> list[Term]:
        """The terms, with knots and centres from the coded covariates x. `Coder` explains the options."""
        logical = [name for name in self.logical if name not in schema.categories]
        coder = Coder(schema, x, logical, self.scores, common_reference, rounding)
        try:
            used = {id(tree): tree for trees in self.products if not _is_strata(trees) for tree in trees}
            codings = {key: self._coding(coder, tree) for key, tree in used.items()}
        except RecursionError:
            raise InputError("A term of the formula is nested too deeply.") from None
        terms: list[Term] = []
        earlier: list[set[int]] = [set()]
        for trees in self.products:
            keys = set(map(id, trees))
            if _is_strata(trees):
                earlier.append(keys)
                continue
            # A reference level is left out where the rest of the product is in the model already.
            kept = [
                coding.full
                if coding.full == coding.contrasts or not any(keys - {key} <= each for each in earlier)
                else coding.contrasts
                for key, coding in ((id(tree), codings[id(tree)]) for tree in trees)
            ]
            limit(len(terms) + math.prod(map(len, kept)), MAX_TERMS, "terms")
            terms += [parts[::-1] for parts in product(*kept[::-1])]
            earlier.append(keys)
        return terms

    def _coding(self, coder: Coder, tree: ast.expr) -> Coding:
        """In an interaction, the strata are categories like any others."""
        if called(tree) not in _STRATA:
            return coder.of(tree)
        if self.strata not in coder.schema.categories:
            raise InputError(
                f"The strata of {quoted(self.strata)} are too small or too many for an interaction."
            )
        return coder.of(ast.Name(str(self.strata)))


def _is_strata(trees: list[ast.expr]) -> bool:
    return len(trees) == 1 and called(trees[0]) in _STRATA


def _strata_column(trees: list[ast.expr]) -> str | None:
    """The column that `strata` names, if the formula has it."""
    calls: list[Any] = [node for tree in trees for node in ast.walk(tree) if called(node) in _STRATA]
    if not calls:
        return None
    first = calls[0]
    if len(calls) > 1 or first not in trees or first.keywords or [*map(type, first.args)] != [ast.Name]:
        raise InputError(
            "A formula can have one strata(...), of one column, as in age + strata(centre). For several, or "
            "for a calculation, make the strata a column."
        )
    return str(first.args[0].id)


def _resolved(tree: ast.expr, columns: list[str], text: str) -> ast.expr:
    """The tree with each name as the table spells it, or as the constant that R has under it."""
    for node in ast.walk(tree):
        if why := _UNSUPPORTED.get(called(node)):
            raise InputError(f"{called(node)}(...) is not supported in a formula: {why}.")
    own = {*columns, "."}

    def resolve(node: Any) -> Any:
        if not isinstance(node, ast.Name) or node.id in own:
            return node
        if node.id in _CONSTANTS:
            return ast.Constant(_CONSTANTS[node.id])
        if node.id == "NA" or (name := matcher(columns)(node.id)) is None:
            raise InputError(_no_such_column(node.id, columns, text))
        return ast.Name(name)

    for parent in list(ast.walk(tree := resolve(tree))):  # without recursion, for sums of thousands of terms
        for field, child in ast.iter_fields(parent):
            if field != "func":
                setattr(parent, field, [*map(resolve, child)] if isinstance(child, list) else resolve(child))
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
    remedy = f"if it was set aside, use {option('keep')}; an entry, a weight or a cluster cannot be one"
    return f"{start} ({listing(map(quoted, columns), 12)}); {remedy}."


def _as_strata(column: pd.Series) -> Any:
    """The column as categories; or as codes, if its strata are matched sets, too small or many for risks."""
    is_plain = column.dtype.kind in "iufb"
    codes, levels = pd.factorize(column, sort=is_plain)
    if len(levels) > min(MAX_CATEGORIES, len(column) / MIN_CATEGORY):
        return np.where(codes < 0, np.nan, codes)
    return pd.Categorical.from_codes(codes, levels, validate=False) if is_plain else column


def _check_offsets(trees: list[ast.expr]) -> None:
    for tree in trees:
        for node in ast.walk(tree):
            if called(node) == "offset" and (node is not tree or len(trees) > 1):
                raise InputError(f"{quoted(written(tree))}: an offset must be a term by itself.")


def _is_logical(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "boolean"


def _factor_column(tree: ast.expr) -> str:
    """The column that a variable such as relevel(factor(stage), 2) turns into categories, if it does."""
    if called(tree) not in FACTORS:
        return ""
    inner = arguments(tree, "x", "levels", "labels", "ref")["x"]
    return inner.id if isinstance(inner, ast.Name) else _factor_column(inner)


def _scores(frame: pd.DataFrame, name: str) -> dict[str, float]:
    """R's as.numeric gives a labelled column's codes, and a level's place among all of a factor's levels.

    The reader of files drops empty levels, so of a factor from a file the places are not known.
    """
    levels, reading = list(map(str, frame[name].cat.categories)), frame.attrs.get("reading")
    if reading is None:
        return {level: k + 1 for k, level in enumerate(levels) if (frame[name].cat.codes == k).any()}
    code_of = {label: code for code, label in reading.get("value_labels", {}).get(name, {}).items()}
    codes = pd.to_numeric(pd.Series([code_of.get(level, level) for level in levels]), "coerce")
    return dict(zip(levels, codes.tolist(), strict=True)) if code_of and codes.notna().all() else {}
