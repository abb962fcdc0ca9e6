"""Works out terms such as log(acr) or (age - 60) / 10 * (sex == "male"), as R does.

They come from formulas, model files and typed equations, so none is ever handed to `eval`. `Values` knows a
few kinds of node, and refuses all others. Each term depends on one patient alone: what a formula learns from
a cohort is already in it as numbers.
"""

import ast
import math
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from subforest.cohort.values.labels import matcher
from subforest.core.errors import InputError
from subforest.core.phrases import listing, quoted
from subforest.models.formulas.parser import (
    In,
    To,
    arguments,
    call,
    called,
    is_level,
    parse,
    variables,
    written,
)
from subforest.stats.splines import b_basis, natural_basis, restricted_basis

MAX_KNOTS, MAX_DEGREE, MAX_NUMBERS = 30, 10, 1000
SPLINES: dict[str, Any] = {"ns": natural_basis, "bs": b_basis, "rcs": restricted_basis}
_OF_ONE: dict[str, Any] = {
    **{"ln": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1},
    **{"sqrt": np.sqrt, "abs": np.abs, "sign": np.sign, "sin": np.sin, "cos": np.cos, "tanh": np.tanh},
    **{"floor": np.floor, "ceiling": np.ceil, "trunc": np.trunc, "I": np.positive, "offset": np.positive},
    **{"plogis": lambda x: 1 / (1 + np.exp(-x)), "qlogis": lambda p: np.log(p / (1 - p))},
    **{"as.numeric": np.positive, "as.integer": np.trunc, "as.logical": lambda x: np.sign(np.abs(x))},
}
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum, "pmin": np.minimum, "pmax": np.maximum}
_COMPARISONS = {
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}
_OTHERS = ("log", "round", "ifelse", "is.na", "match", "cut", *SPLINES)


class Values:
    """Works out terms. `columns` are numbers, or for one of the `categories` the index of its level."""

    def __init__(self, columns: Mapping[str, np.ndarray], categories: Mapping[str, list[str]]) -> None:
        self.columns, self.categories = columns, categories
        self._bases: dict[Any, np.ndarray] = {}

    def of(self, tree: ast.expr) -> Any:
        """NaN where a value that the term needs is missing, and not finite where it has no value."""
        try:
            with np.errstate(all="ignore"):
                return self._of(tree)
        except (RecursionError, OverflowError):
            raise InputError("A term is nested too deeply, or holds too large a number.") from None

    def _of(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.float64(value)
            case ast.Constant(value=text):
                raise InputError(
                    f"The text {quoted(text)} stands where a number is needed. Text can only be compared "
                    "with a column of categories; to make new categories, use cut or add a column."
                )
            case ast.Name(id=name) if name not in self.categories:
                return self.columns[name]
            case ast.Name(id=name):
                example = is_level(name, (self.categories[name] or ["LEVEL"])[-1])
                raise InputError(f"{quoted(name)} holds categories, not numbers: write as in {example}.")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return 1 - np.sign(np.abs(self._of(operand)))
            case ast.UnaryOp(op=sign, operand=operand):
                return -self._of(operand) if isinstance(sign, ast.USub) else self._of(operand)
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, In):
                return 1.0 * np.isin(*self._and_choices(left, right))  # in R, NA %in% anything is FALSE
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._of(left), self._of(right))
            case ast.BoolOp(op=op, values=values):
                # As in R, one side can settle it though the other is missing: NA | TRUE is TRUE.
                a, b = (np.sign(np.abs(self._of(value))) for value in values)
                decisive = float(isinstance(op, ast.Or))
                return np.where((a == decisive) | (b == decisive), decisive, a * b)
            case ast.Compare(left=left, ops=ops, comparators=rest):
                return reduce(np.minimum, map(self._compare, [left, *rest], ops, rest))
            case ast.Subscript(value=call, slice=ast.Constant(value=int() as i)) if called(call) in SPLINES:
                basis = self._basis(call)
                if not 1 <= i <= len(basis):
                    raise InputError(f"{quoted(written(call))} has the parts 1 to {len(basis)}, not {i}.")
                return basis[i - 1]
            case ast.Call(func=ast.Name(id=name)) if name != "c":
                return self._call(name, node)
        raise InputError(f"{quoted(written(node))} is not something that a term can hold there.")

    def _call(self, name: str, call: ast.Call) -> Any:
        if name in ("as.numeric", "as.integer") and self._is_category(column := arguments(call, "x")["x"]):
            return self._coded(column) + 1
        if name in _OF_ONE:
            return _OF_ONE[name](self._of(arguments(call, "x")["x"]))
        if name in _OF_SEVERAL:
            if len(call.args) < 2 or call.keywords:
                raise InputError(f"{name} takes two or more values of each patient, as in {name}(age, 80).")
            return reduce(_OF_SEVERAL[name], map(self._of, call.args))
        match name:
            case "missing" | "is.na":
                return np.isnan(self._coded(arguments(call, "x")["x"])).astype(np.float64)
            case "log":
                given = {key: self._of(node) for key, node in arguments(call, "x", "base").items()}
                return _logarithm(**given)
            case "round":
                return _round(**{key: self._of(node) for key, node in arguments(call, "x", "digits").items()})
            case "ifelse":
                if len(given := arguments(call, "test", "yes", "no")) < 3:
                    raise InputError(f"{quoted(written(call))} is not of the form ifelse(test, yes, no).")
                test, yes, no = (self._of(given[key]) for key in ("test", "yes", "no"))
                return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))
            case "match" if len(given := arguments(call, "x", "table")) == 2:
                ours, theirs = self._and_choices(given["x"], given["table"])
                places = (np.where(ours == value, place, np.nan) for place, value in enumerate(theirs, 1))
                return reduce(np.fmin, places, ours * np.nan)
            case "cut":
                return self._interval(call)
        if name in SPLINES:
            raise InputError(f"Name one part of the spline, as in {name}(...)[1], with its knots as numbers.")
        known = ", ".join([*_OTHERS, *_OF_SEVERAL, *_OF_ONE])
        raise InputError(f"There is no function {quoted(name)} here; there are {known}.")

    def _is_category(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self.categories

    def _coded(self, node: ast.expr) -> Any:
        return self.columns[node.id] if isinstance(node, ast.Name) else self._of(node)

    def _and_choices(self, node: ast.expr, choices: ast.expr) -> tuple[Any, list[Any]]:
        """Values, and the numbers or levels to look for among them, coded alike."""
        if isinstance(node, ast.Name) and node.id in self.categories:
            levels = self.categories[node.id]
            return self.columns[node.id], [level_index(node.id, levels, each) for each in labels(choices)]
        return self._of(node), numbers(choices)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        sides = sorted((left, right), key=lambda side: isinstance(side, ast.Constant))
        if isinstance(op, ast.Eq | ast.NotEq) and self._is_category(sides[0]) and not variables(sides[1]):
            ours, (theirs, *more) = self._and_choices(*sides)
            if more:
                raise InputError(f"Compare with several levels by %in%, not by == {written(sides[1])}.")
        else:
            ours, theirs = self._of(left), self._of(right)
        return np.where(np.isnan(ours) | np.isnan(theirs), np.nan, _COMPARISONS[type(op)](ours, theirs))

    def _interval(self, call: ast.Call) -> Any:
        """As R's cut(..., labels=FALSE): the interval's number, from 1."""
        given = arguments(call, "x", "breaks", "labels", "include.lowest", "right")
        x, breaks = self._of(given["x"]), sorted(numbers(given["breaks"])) if "breaks" in given else []
        if len(breaks) < 2 or len(set(breaks)) < len(breaks):
            raise InputError(f"{quoted(written(call))} needs two or more breaks, all different.")
        right, closed = truth(given, "right", True), truth(given, "include.lowest", False)
        place = np.searchsorted(breaks, x, "left" if right else "right")
        if closed:
            place = np.where((x >= breaks[0]) & (x <= breaks[-1]), place.clip(1, len(breaks) - 1), 0)
        return np.where((place > 0) & (place < len(breaks)), place, np.nan)

    def _basis(self, call: ast.expr) -> np.ndarray:
        """The parts of one spline are terms of their own, and share its basis."""
        x, text, shape = _spline(call)
        if (key := (called(call), text, shape)) not in self._bases:
            self._bases[key] = SPLINES[called(call)](np.atleast_1d(self._of(x)), *shape)
        return self._bases[key]


class _Constants(Values):
    """Works out lists of numbers, such as c(1, 2) or 0:4 / 4."""

    def _of(self, node: ast.expr) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="c"), args=parts, keywords=[]):
                return np.hstack([[], *map(self._of, parts)])
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, To):
                first, last = self._of(left).item(), self._of(right).item()
                if not abs(last - first) < MAX_NUMBERS:
                    raise ValueError("too long a sequence")
                return first + np.sign(last - first) * np.arange(int(abs(last - first) + 1e-10) + 1)
        return super()._of(node)


def numbers(node: ast.expr) -> list[float]:
    """The numbers that a constant such as 3 or c(1, 2) stands for."""
    try:
        if not variables(node):
            return np.atleast_1d(_Constants({}, {}).of(node)).tolist()
    except InputError:
        raise
    except ValueError:  # as from adding lists of different lengths
        pass
    raise InputError(f"{quoted(written(node))} must be numbers, up to {MAX_NUMBERS:,} of them.")


def labels(node: ast.expr) -> list[str]:
    """The names of levels that a constant such as "a", c("a", "b") or 1:3 stands for."""
    if isinstance(node, ast.Call) and called(node) == "c" and node.args:
        return [label for part in node.args for label in labels(part)]
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bool):
        return [written(node) if isinstance(node.value, bool) else node.value]
    return [f"{number:.15g}" for number in numbers(node) or [math.nan]]


def truth(given: Mapping[str, ast.expr], name: str, default: bool) -> bool:
    """The value of an argument that must be TRUE or FALSE."""
    return any(numbers(given[name])) if name in given else default


def is_condition(node: ast.expr) -> bool:
    """Whether its outermost step gives TRUE or FALSE."""
    is_operator = isinstance(getattr(node, "op", None), ast.Not | ast.And | ast.Or | In)
    return is_operator or isinstance(node, ast.Compare) or called(node) in ("is.na", "as.logical")


@lru_cache(2**12)
def needing_both_sides(text: str) -> str:
    """The term with & and | as files before model format 3 meant them: missing if either side is."""
    return written(_BothSides().visit(deepcopy(parse(text)))) if {"&", "|"} & set(text) else text


class _BothSides(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sides = (call("as.logical", self.visit(side)) for side in node.values)
        return call("as.logical", call("pmax" if isinstance(node.op, ast.Or) else "pmin", *sides))


def level_index(name: str, levels: list[str], level: Any) -> int:
    found = level if level in levels else matcher(levels)(str(level))
    if found is None:
        raise InputError(
            f"{quoted(name)} has no level {quoted(level)}; it has {listing(map(quoted, levels))}."
        )
    return levels.index(found)


@lru_cache(2**12)
def _spline(call: ast.expr) -> tuple[ast.expr, str, tuple[Any, ...]]:
    """What the spline is of, as a tree and as text; and all its knots, with the degree of a B-spline."""
    kind = called(call)
    more = {"ns": ["Boundary.knots"], "bs": ["Boundary.knots", "degree"], "rcs": []}[kind]
    given = arguments(call, "x", "knots", *more)
    inner, outer = (numbers(given[k]) if k in given else [] for k in ("knots", "Boundary.knots"))
    knots, ends = (*outer[:1], *sorted(inner), *outer[1:]), 0 if kind == "rcs" else 2
    complete = len(outer) == ends and (ends or 3) <= len(knots) <= MAX_KNOTS
    if not (complete and all(map(math.isfinite, knots)) and all(a < b for a, b in pairwise(knots))):
        need = "knots within two Boundary.knots" if ends else "three or more knots"
        raise InputError(f"{quoted(written(call))} needs {need}, all different, up to {MAX_KNOTS}.")
    shape = (knots, whole_number(given, "degree", 3, 1, MAX_DEGREE)) if kind == "bs" else (knots,)
    return given["x"], ast.dump(given["x"]), shape


def whole_number(given: Mapping[str, ast.expr], name: str, default: int, least: int, most: int) -> int:
    """The value of an argument that counts something."""
    found = numbers(given[name]) if name in given else [default]
    if len(found) != 1 or found[0] not in range(least, most + 1):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {written(given[name])}.")
    return int(found[0])


def _logarithm(x: Any, base: Any = None) -> Any:
    if base is None or (np.ndim(base) == 0 and base in (2, 10)):  # these are exact at the base's powers
        return {None: np.log, 2: np.log2, 10: np.log10}[base](x)
    return np.log(x) / np.log(base)


def _round(x: Any, digits: Any = 0) -> Any:
    """To the nearer of the two candidates as doubles hold them, and in a tie to the even one."""
    scale = 10.0 ** np.round(digits)
    below = np.floor(np.abs(x) * scale)
    down, up = np.abs(x) - below / scale, np.ceil(np.abs(x) * scale) / scale - np.abs(x)
    stays = (down < up) | ((down == up) & (below % 2 == 0))
    return np.sign(x) * np.where(stays, below, np.ceil(np.abs(x) * scale)) / scale


def _product(a: Any, b: Any) -> Any:
    """0 times a missing value is 0: a term for men is known in women, whatever else is not."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


_ARITHMETIC: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: _product, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.Mod: np.mod, ast.FloorDiv: np.floor_divide},
}
