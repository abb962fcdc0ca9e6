"""Reads and writes formulas and terms, with R's order of operators.

The trees are made of the nodes of Python's `ast`, but are never compiled. A few of Python's spellings are
read as well: ** for ^, [1, 2] for c(1, 2), and np.log for log.
"""

import ast
import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

from subforest.core.errors import InputError
from subforest.core.phrases import quoted

MAX_LENGTH = 5000
In, To = ast.MatMult, ast.LShift  # the nodes that stand for %in% and :
# How tightly each operator binds.
_OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SPECIAL, _TO, _SIGN, _POWER, _ATOM = range(1, 12)
_OPERATORS: dict[int, dict[str, Any]] = {
    _OR: {"|": ast.Or},
    _AND: {"&": ast.And},
    _COMPARE: {"==": ast.Eq, "!=": ast.NotEq, "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
    _SUM: {"+": ast.Add, "-": ast.Sub},
    _PRODUCT: {"*": ast.Mult, "/": ast.Div},
    _SPECIAL: {"%%": ast.Mod, "%/%": ast.FloorDiv, "%in%": In},
    _TO: {":": To},
    _POWER: {"^": ast.Pow},
}
_BINARY = {symbol: (kind, power) for power, kinds in _OPERATORS.items() for symbol, kind in kinds.items()}
_UNARY: dict[str, tuple[Any, int]] = {"!": (ast.Not, _NOT), "-": (ast.USub, _SIGN), "+": (ast.UAdd, _SIGN)}
_SYMBOLS = {kind: (symbol, power) for table in (_BINARY, _UNARY) for symbol, (kind, power) in table.items()}
_SAME = {"**": "^", "−": "-", "×": "*", "≤": "<=", "≥": ">="}
_TRUTHS = {"TRUE": True, "FALSE": False}
_INFINITIES: dict[str, ast.expr] = {
    ast.dump(ast.Name("Inf")): ast.Constant(math.inf),
    ast.dump(ast.UnaryOp(ast.USub(), ast.Name("Inf"))): ast.Constant(-math.inf),
}
_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<quoted>`(?:[^`]|``)+`)"""
    rf"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)L?(?P<unit>[\w.]*)"
    rf"|(?:\w+::|np\.(?={_WORD}\s*\())?(?P<word>{_WORD}|\.[\w.]*)|%\S*?%|\*\*|&&|\|\||[<>=!]=|\S"
)
_PART = re.compile(r"((?:ns|bs|rcs)\([^][]*\))\[([1-9][0-9]?)\]")
_HINTS = {
    "=": "write == for a comparison",
    "&&": "write & for 'and'",
    "||": "write | for 'or'",
    "$": "name a column without its table",
    "~": "a formula names the covariates alone, as in 'age + sex', so leave out all up to the ~",
}


@lru_cache(4096)
def parse(text: str) -> ast.expr:
    """The tree of a term, whose names are columns. It is shared, so change only a copy."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The term {quoted(text)} has more than {MAX_LENGTH:,} characters.")
    if (part := _PART.fullmatch(text)) and called(call := parse(part[1])):  # a spline is read once
        return ast.Subscript(call, ast.Constant(int(part[2])))
    return _Parser(text, is_formula=False).whole()


def parse_formula(text: str) -> ast.expr:
    """A formula's tree. Unlike an equation's term, it may not hold what R would refuse or read otherwise."""
    return _Parser(text, is_formula=True).whole()


class _Parser:
    """Reads the tokens from left to right, by precedence climbing."""

    def __init__(self, text: str, is_formula: bool) -> None:
        self.text, self.is_formula = text, is_formula
        self.tokens, self.place = list(_TOKEN.finditer(text)), 0
        self.symbols = [_SAME.get(token[0], token[0]) for token in self.tokens] + ["", ""]

    def whole(self) -> ast.expr:
        if "~" in self.symbols:
            self._fail(_HINTS["~"])
        try:
            tree = self._expression(0)
        except RecursionError:
            self._fail("it is nested too deeply")
        self._expect("")
        return tree

    def _expression(self, least: int) -> ast.expr:
        """Read as much as is held together by operators that bind more tightly than `least`."""
        left, last = self._operand(), 0
        while (found := _BINARY.get(self.symbols[self.place])) and found[1] > least:
            (kind, power), end = found, self.tokens[self.place].end()
            if self.is_formula and self.text.startswith("<-", end - 1):
                self._fail("R takes <- for an assignment, so write < - with a space")
            self.place += 1
            right = self._expression(_SIGN if power == _POWER else power)
            if power == last == _COMPARE and isinstance(left, ast.Compare):
                if self.is_formula:
                    self._fail("R does not chain comparisons, so write a < b & b < c")
                left = ast.Compare(left.left, [*left.ops, kind()], [*left.comparators, right])
            elif power == _COMPARE:
                left = ast.Compare(left, [kind()], [right])
            else:
                left = ast.BoolOp(kind(), [left, right]) if power < _NOT else ast.BinOp(left, kind(), right)
            last = power
        return left

    def _operand(self) -> ast.expr:
        if self._takes("("):
            inner = self._expression(0)
            self._expect(")")
            return inner
        if self._takes("["):
            return self._call("c", "]")
        if (symbol := self.symbols[self.place]) in _UNARY:
            self.place += 1
            return ast.UnaryOp(_UNARY[symbol][0](), self._expression(_UNARY[symbol][1]))
        if not symbol or not (token := self.tokens[self.place]).lastgroup:
            self._unexpected()
        self.place += 1
        if token["number"]:
            if token["unit"]:
                self._fail(
                    f"{quoted(symbol)} is not a number, so leave out a unit, write * for a product, or put "
                    "`backticks` round a name that begins with a digit"
                )
            is_whole = token["number"].isdecimal() and len(token["number"]) < 16
            return ast.Constant((int if is_whole else float)(token["number"]))
        if token["text"]:
            return ast.Constant(self._string(symbol))
        if token["quoted"]:
            return ast.Name(symbol[1:-1].replace("``", "`"))
        if not self._takes("("):
            return ast.Constant(_TRUTHS[symbol]) if symbol in _TRUTHS else ast.Name(token["word"])
        node: ast.expr = self._call(token["word"].replace("_", "."), ")")
        if self._takes("["):
            node = ast.Subscript(node, self._expression(0))
            self._expect("]")
        return node

    def _call(self, name: str, closing: str) -> ast.Call:
        node = call(name)
        while not self._takes(closing):
            if (node.args or node.keywords) and not self._takes(","):
                self._unexpected()
            if self.symbols[self.place + 1] == "=" and name != "I" and self.tokens[self.place]["word"]:
                key, self.place = self.symbols[self.place], self.place + 2
                node.keywords.append(ast.keyword(key.replace("_", "."), self._expression(0)))
            else:
                node.args.append(self._expression(0))
        if name == "c":  # a list holds no columns, so Inf in it can only be R's constant
            node.args = [_INFINITIES.get(ast.dump(part), part) for part in node.args]
        return node

    def _string(self, token: str) -> str:
        try:
            return ast.literal_eval(token)
        except (SyntaxError, ValueError):
            self._fail(f"check the backslashes in {quoted(token)}")

    def _takes(self, symbol: str) -> bool:
        found = self.symbols[self.place] == symbol
        self.place += found
        return found

    def _expect(self, symbol: str) -> None:
        if not self._takes(symbol):
            self._unexpected()

    def _unexpected(self) -> NoReturn:
        symbol = self.symbols[self.place]
        joining = "join terms with +, : or *" if self.is_formula else "write * for a product"
        fault = f"{quoted(symbol)} is out of place" if symbol else "it ends too soon"
        self._fail(
            _HINTS.get(symbol)
            or f"{fault}, so check its brackets and quotes, {joining}, and put `backticks` round a name with "
            "spaces or symbols"
        )

    def _fail(self, why: str) -> NoReturn:
        kind = "formula" if self.is_formula else "term"
        raise InputError(f"The {kind} {quoted(self.text)} cannot be read: {why}.") from None


def spelled(name: str) -> str:
    """A column's name, as a term must write it."""
    plain = re.fullmatch(_WORD, name) and name not in ("and", "or", *_TRUTHS)
    return name if plain else "`" + name.replace("`", "``") + "`"


def is_level(name: str, level: str) -> str:
    return f"{spelled(name)} == {json.dumps(level, ensure_ascii=False)}"


def written(tree: ast.expr, spell: Callable[[str], str] = spelled) -> str:
    """The text of a tree, with what `spell` makes of each column."""

    def text(node: Any, least: int = 0) -> str:
        found, power = bare(node)
        return found if power >= least else f"({found})"

    def bare(node: Any) -> tuple[str, int]:
        match node:
            case ast.Name(id=name):
                return spell(name), _ATOM
            case ast.Constant(value=value):
                found = str(value).upper() if isinstance(value, bool) else repr(value)
                found = found.replace("inf", "1e999") if isinstance(value, float) else found
                return found, _SIGN if found[0] == "-" else _ATOM
            case ast.Call(args=args, keywords=keywords):
                parts = [*map(text, args), *(f"{each.arg}={text(each.value)}" for each in keywords)]
                if called(node) == "c":
                    parts = [{"1e999": "Inf", "-1e999": "-Inf"}.get(part, part) for part in parts]
                return f"{called(node)}({', '.join(parts)})", _ATOM
            case ast.Subscript(value=whole, slice=part):
                return f"{text(whole)}[{text(part)}]", _ATOM
            case ast.Compare(left=left, ops=ops, comparators=rest):
                parts = [f"{_SYMBOLS[type(op)][0]} {text(r, _SUM)}" for op, r in zip(ops, rest, strict=True)]
                return " ".join([text(left, _SUM), *parts]), _COMPARE
        symbol, power = _SYMBOLS[type(node.op)]
        if isinstance(node, ast.UnaryOp):
            return symbol + text(node.operand, _SIGN), power
        left, right = node.values if isinstance(node, ast.BoolOp) else (node.left, node.right)
        sides = (_ATOM, _POWER) if power == _POWER else (power, power + 1)
        return (symbol if power == _TO else f" {symbol} ").join(map(text, (left, right), sides)), power

    try:
        return text(tree)
    except RecursionError:
        raise InputError("A term is nested too deeply.") from None


def names_in(tree: ast.expr) -> list[ast.Name]:
    """The nodes that name columns, breadth first. The name of a function is no column."""
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        if not isinstance(node, ast.Name | ast.Constant):
            function = node.func if isinstance(node, ast.Call) else None
            nodes += [child for child in ast.iter_child_nodes(node) if child is not function]
    return [node for node in nodes if isinstance(node, ast.Name)]


def variables(tree: ast.expr) -> list[str]:
    return list(dict.fromkeys(node.id for node in names_in(tree)))


def called(node: ast.AST) -> str:
    """The name of the function that a node calls, if it is a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def call(name: str, *args: ast.expr, **keywords: ast.expr) -> ast.Call:
    named = [ast.keyword(key.replace("_", "."), value) for key, value in keywords.items()]
    return ast.Call(ast.Name(name), list(args), named)


def arguments(node: Any, *names: str) -> dict[str, ast.expr]:
    """A call's arguments, matched as R does: by name or the start of one, and the rest by position."""
    given: dict[str, ast.expr] = {}
    for keyword in node.keywords:
        fitting = [keyword.arg] if keyword.arg in names else [n for n in names if n.startswith(keyword.arg)]
        given |= {fitting[0]: keyword.value} if len(fitting) == 1 else {}
    given |= dict(zip([name for name in names if name not in given], node.args, strict=False))
    if len(given) != len(node.args) + len(node.keywords) or names[0] not in given:
        raise InputError(f"{quoted(written(node))} is not of the form {called(node)}({', '.join(names)}).")
    return given
