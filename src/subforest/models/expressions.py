"""Terms such as log(acr) or (age - 60) / 10 * (sex == "male"), in R's spelling or Python's.

They come from formulas, model files and typed equations, so none is ever handed to `eval`. Python's parser
makes a tree, and `Values` works out the few kinds of node that it knows. It refuses all others.
"""

import ast
import copy
import json
import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from subforest.cohort.labels import matcher
from subforest.core.errors import InputError
from subforest.core.phrases import listing, quoted
from subforest.stats.splines import natural_basis, restricted_basis

MAX_LENGTH, MAX_KNOTS = 5000, 30
SPLINES = {"ns": natural_basis, "rcs": restricted_basis}
_OF_ONE: dict[str, Any] = {
    **{"log": np.log, "ln": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp},
    **{"sqrt": np.sqrt, "abs": np.abs, "I": np.positive, "offset": np.positive},
}
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum, "pmin": np.minimum, "pmax": np.maximum}
_COMPARISONS = {
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}
_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`(?P<quoted>(?:[^`]|``)+)`"""
    rf"|(?P<number>\d[\d.]*(?:[eE][+-]?\d+)?)|(?P<word>{_WORD})(?P<use>\s*(?:\(|=(?!=)))?|\*\*|[\^&|−×\n]"
)
_PART = re.compile(r"((?:ns|rcs)\([^][]*\))\[([1-9][0-9]?)\]")
_AS_PYTHON = {"^": "**", "&": " and ", "|": " or ", "−": "-", "×": "*", "\n": " "}
_AS_R = {"**": "^", "and": "&", "or": "|"}


def masked(text: str) -> tuple[str, dict[str, str]]:
    """The text as Python reads it, with a placeholder for each column, and the columns by placeholder."""
    names: dict[str, str] = {}

    def swap(token: re.Match[str]) -> str:
        if token["use"]:
            return token[0].removeprefix("np.").replace(".", "_")
        if name := token["word"] or (token["quoted"] or "").replace("``", "`"):
            return names.setdefault(name, f"_{len(names)}")
        return _AS_PYTHON.get(token[0], token[0])

    return _TOKEN.sub(swap, text).strip(), {placeholder: name for name, placeholder in names.items()}


@lru_cache(4096)
def parse(text: str) -> ast.expr:
    """The tree, whose names are columns. It is shared, so change only a copy."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The term {quoted(text)} has more than {MAX_LENGTH:,} characters.")
    if (part := _PART.fullmatch(text)) and called(call := parse(part[1])):  # a spline is read once
        return ast.Subscript(call, ast.Constant(int(part[2])), ast.Load())
    try:
        return unmasked(*masked(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"The term {quoted(text)} cannot be read: check its brackets and quotes, write * for a product "
            "and == for a comparison, and put `backticks` round a name with spaces or symbols."
        ) from None


def unmasked(code: str, names: dict[str, str]) -> ast.expr:
    tree = ast.parse(code, mode="eval").body
    for node in _columns(tree):
        node.id = names.get(node.id, node.id)
    return tree


def variables(tree: ast.expr) -> list[str]:
    return list(dict.fromkeys(node.id for node in _columns(tree)))


def spelled(name: str) -> str:
    """A column's name, as a term must write it."""
    plain = re.fullmatch(_WORD, name) and name not in _AS_R
    return name if plain else "`" + name.replace("`", "``") + "`"


def is_level(name: str, level: str) -> str:
    return f"{spelled(name)} == {json.dumps(level, ensure_ascii=False)}"


def written(tree: ast.expr, spell: Callable[[str], str] = spelled) -> str:
    """The text of a tree, with what `spell` makes of each column."""
    tree = copy.deepcopy(tree)
    for node in _columns(tree):
        node.id = spell(node.id)
    return _TOKEN.sub(lambda token: _AS_R.get(token[0], token[0]), ast.unparse(tree))


def called(node: ast.AST) -> str:
    """The name of the function that a node calls, if it is a plain call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def arguments(call: Any, *names: str) -> dict[str, ast.expr]:
    """A call's arguments by name, whether they were given so or by position."""
    given = dict(zip(names, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    if len(given) != len(call.args) + len(call.keywords) or given.keys() - names or names[0] not in given:
        takes = ", ".join(names).replace("_", ".")
        raise InputError(f"{quoted(written(call))} is not of the form {called(call)}({takes}).")
    return given


def numbers(node: ast.expr) -> list[float]:
    """From 3, [1, 2] or c(1, 2)."""
    parts = node.args if isinstance(node, ast.Call) and called(node) == "c" else getattr(node, "elts", [node])
    if any(map(variables, parts)):
        raise InputError(f"{quoted(written(node))} must be numbers.")
    values = Values({}, {})
    return [float(values.of(part)) for part in parts]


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
            case ast.Name(id=name) if name not in self.categories:
                return self.columns[name]
            case ast.Name(id=name):
                example = is_level(name, (self.categories[name] or ["LEVEL"])[-1])
                raise InputError(f"{quoted(name)} holds categories, not numbers: write as in {example}.")
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -self._of(operand) if isinstance(sign, ast.USub) else self._of(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._of(left), self._of(right))
            case ast.BoolOp(op=op, values=values):
                both = np.minimum if isinstance(op, ast.And) else np.maximum
                return reduce(both, (np.sign(np.abs(self._of(value))) for value in values))
            case ast.Compare(left=left, ops=ops, comparators=rest) if set(map(type, ops)) <= {*_COMPARISONS}:
                return reduce(np.minimum, map(self._compare, [left, *rest], ops, rest))
            case ast.Subscript(value=call, slice=ast.Constant(value=int() as i)) if called(call) in SPLINES:
                basis = self._basis(call)
                if not 1 <= i <= len(basis):
                    raise InputError(f"{quoted(written(call))} has the parts 1 to {len(basis)}, not {i}.")
                return basis[i - 1]
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node)
        raise InputError(f"{quoted(written(node))} is not something that a term can hold.")

    def _call(self, name: str, call: ast.Call) -> Any:
        if name in _OF_ONE:
            return _OF_ONE[name](self._of(arguments(call, "x")["x"]))
        if name in _OF_SEVERAL:
            if len(call.args) < 2 or call.keywords:
                raise InputError(f"{name} takes two or more values of each patient, as in {name}(age, 80).")
            return reduce(_OF_SEVERAL[name], map(self._of, call.args))
        if name == "missing" and isinstance(column := arguments(call, "x")["x"], ast.Name):
            return np.isnan(self.columns[column.id]).astype(np.float64)
        if name in SPLINES:
            raise InputError(f"Name one part of the spline, as in {name}(...)[1], with its knots as numbers.")
        known = ", ".join([*_OF_ONE, *_OF_SEVERAL, *SPLINES])
        raise InputError(f"There is no function {quoted(name)} here; there are {known}.")

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        match left, op, right:
            case ast.Name(id=name), ast.Eq() | ast.NotEq(), ast.Constant(value=v) if name in self.categories:
                ours, theirs = self.columns[name], level_index(name, self.categories[name], v)
            case _:
                ours, theirs = self._of(left), self._of(right)
        return np.where(np.isnan(ours + theirs), np.nan, _COMPARISONS[type(op)](ours, theirs))

    def _basis(self, call: ast.expr) -> np.ndarray:
        """The parts of one spline are terms of their own, and share its basis."""
        x, text, knots = _spline(call)
        if (key := (called(call), text, knots)) not in self._bases:
            self._bases[key] = SPLINES[called(call)](np.atleast_1d(self._of(x)), knots)
        return self._bases[key]


@lru_cache(2**12)
def _spline(call: ast.expr) -> tuple[ast.expr, str, tuple[float, ...]]:
    """What the spline is of, as a tree and as text, and all its knots."""
    natural = called(call) == "ns"
    given = arguments(call, "x", "knots", *(["Boundary_knots"] if natural else []))
    inner, outer = (numbers(given[k]) if k in given else [] for k in ("knots", "Boundary_knots"))
    knots, fewest = (*outer[:1], *sorted(inner), *outer[1:]), 2 if natural else 3
    complete = len(outer) == (2 if natural else 0) and fewest <= len(knots) <= MAX_KNOTS
    if not (complete and all(map(math.isfinite, knots)) and all(a < b for a, b in pairwise(knots))):
        need = "knots within two Boundary.knots" if natural else "three or more knots"
        raise InputError(f"{quoted(written(call))} needs {need}, all different, up to {MAX_KNOTS}.")
    return given["x"], ast.dump(given["x"]), knots


def level_index(name: str, levels: list[str], level: Any) -> int:
    found = level if level in levels else matcher(levels)(str(level))
    if found is None:
        raise InputError(
            f"{quoted(name)} has no level {quoted(level)}; it has {listing(map(quoted, levels))}."
        )
    return levels.index(found)


def _product(a: Any, b: Any) -> Any:
    """0 times a missing value is 0: a term for men is known in women, whatever else is not."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


_ARITHMETIC: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: _product, ast.Div: np.divide, ast.Pow: np.power}
}


def _columns(tree: ast.expr) -> list[ast.Name]:
    """Breadth first. The name of a function is no column."""
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        if not isinstance(node, ast.Name | ast.Constant):
            function = node.func if isinstance(node, ast.Call) and called(node) else None
            nodes += [child for child in ast.iter_child_nodes(node) if child is not function]
    return [node for node in nodes if isinstance(node, ast.Name)]
