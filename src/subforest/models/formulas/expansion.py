"""Expands a formula's operators into products of variables, as R's `terms` does.

A variable is a column, or any expression that is not made by a formula's operators, such as log(acr). A
product is held as a whole number, with a bit for each variable in the order in which they first appear.
"""

import ast
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any, NoReturn

from subforest.core.errors import InputError
from subforest.core.limits import MAX_TERMS
from subforest.core.phrases import quoted
from subforest.models.formulas.expressions import is_condition
from subforest.models.formulas.parser import In, To, called, variables, written

_SIGNS = {ast.UAdd: ast.Add(), ast.USub: ast.Sub()}


def expand(tree: ast.expr, columns: list[str]) -> list[list[ast.expr]]:
    """Each product, as the trees of its variables; the shortest products first."""
    expansion = _Expansion(columns)
    products = sorted(expansion.of(tree), key=int.bit_count)
    return [[tree for bit, tree in expansion.variables.values() if bit & product] for product in products]


class _Expansion:
    def __init__(self, columns: list[str]) -> None:
        self.columns, self.variables = columns, dict[str, tuple[int, ast.expr]]()

    def of(self, node: Any) -> list[int]:
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return self._sum(ast.BinOp(ast.Constant(1), _SIGNS[type(sign)], operand))
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int() as power)) if power > 0:
                found = base = self.of(left)
                if len(base) < 2:  # R would quietly take age^2 for age
                    _refuse_arithmetic()
                for _ in range(min(power, len(base)) - 1):
                    found = _distinct(a | b for a in base for b in found)
                return found
            case ast.BinOp(op=op, right=right) if isinstance(op, In) and not variables(right):
                _refuse_bare(node)
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, ast.Mult | ast.Div | To | In):
                return _joined(op, self.of(left), self.of(right))
            case ast.Name(id="."):
                return _distinct(self._bit(ast.Name(name)) for name in self.columns)
            case ast.Constant(value=str() as text):
                raise InputError(f"Put a column's name in `backticks`, not in quotes as {quoted(text)} is.")
            case ast.Constant() | ast.BinOp():
                _refuse_arithmetic()
            case ast.BoolOp(op=ast.Or(), values=[ast.Constant() | ast.BinOp(left=ast.Constant()), _]):
                raise InputError(f"Random effects, as in {quoted(written(node))}, are not supported.")
        if _swallows_terms(node):
            _refuse_bare(node)
        return [self._bit(node)]

    def _sum(self, node: Any) -> list[int]:
        """Expand a sum without recursion, as it may have thousands of parts. A hazard's baseline is its
        intercept, so that can be neither added nor removed."""
        parts, found = [], list[int]()
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            parts.append((node.op, node.right))
            node = node.left
        for op, part in [(ast.Add(), node), *parts[::-1]]:
            if _is_intercept(part):
                continue
            if isinstance(op, ast.Sub) and "offset" in map(called, ast.walk(part)):
                raise InputError(
                    "R adds an offset even after a minus sign: write + offset(-x) to take x off."
                )
            theirs = self.of(part)
            gone = set(theirs)
            found = (
                _distinct(found + theirs) if isinstance(op, ast.Add) else [p for p in found if p not in gone]
            )
        return found

    def _bit(self, node: ast.expr) -> int:
        return self.variables.setdefault(written(node), (1 << len(self.variables), node))[0]


def _is_intercept(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and node.value in (0, 1)


def _joined(op: ast.operator, left: list[int], right: list[int]) -> list[int]:
    if isinstance(op, ast.Div):
        return _distinct([*left, *(reduce(or_, left, b) for b in right)])
    if isinstance(op, In):
        return _distinct(reduce(or_, right, a) for a in left)
    crossed = _distinct(a | b for a in left for b in right)
    return crossed if isinstance(op, To) else _distinct(left + right + crossed)


def _distinct(products: Iterable[int]) -> list[int]:
    """Each product once. It stops as soon as there are too many, since each * can double their number."""
    found: dict[int, None] = {}
    for product in products:
        found[product] = None
        if len(found) > MAX_TERMS:
            raise InputError(f"The formula has more than {MAX_TERMS:,} terms, which is the limit.")
    return list(found)


def _swallows_terms(node: ast.AST) -> bool:
    """R reads sex + age > 60 as one condition on the sum, which nobody means."""
    if isinstance(node, ast.BinOp) and not isinstance(node.op, In):
        return bool(variables(node))
    is_operator = isinstance(node, ast.expr) and is_condition(node) and not called(node)
    return is_operator and any(map(_swallows_terms, ast.iter_child_nodes(node)))


def _refuse_bare(node: ast.expr) -> NoReturn:
    raise InputError(
        f"In {quoted(written(node))}, put each condition inside I(...), as in sex + I(age > 60), so that "
        "it is clear where it ends."
    )


def _refuse_arithmetic() -> NoReturn:
    raise InputError("Arithmetic in a formula goes inside I(...), as in I(age^2) or I(age / 10).")
