"""What one Python file says, whatever its comments and layout, and which dotted names it refers to.

A relative name keeps its leading dots. NAME.* is all that a module offers, and NAME.** all modules below it.
"""

import ast
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

_IMPORTERS = ("import_module", "__import__", "run_module")
_OWN_SOURCE = Path(__file__).read_bytes()


class Outline(NamedTuple):
    digest: str
    uses: list[str]
    lazy: list[str]  # used only when the module is asked for a name: by its __getattr__, or its __all__
    aliases: dict[str, list[str]]  # what the names that its imports bind may stand for


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("subforest"))


@cache
def outline(source: bytes) -> Outline:
    """Kept on disk by the file's contents, since parsing would add a tenth of a second to every job."""
    stored = cache_folder() / "syntax" / hashlib.sha256(_OWN_SOURCE + source).hexdigest()
    with suppress(OSError, ValueError, TypeError):
        return Outline(*json.loads(stored.read_bytes()))
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # whoever imports the file will be told
        return Outline(hashlib.sha256(source).hexdigest(), [], [], {})
    aliases = defaultdict(list)
    for name, target, _ in _imports(tree):
        aliases[name].append(target)
    uses, lazy = set[str](), set[str]()
    for statement in tree.body:
        asked = isinstance(statement, ast.FunctionDef) and statement.name == "__getattr__"
        (lazy if asked else uses).update(_references(statement, aliases))
        if any(isinstance(node, ast.Name) and node.id == "__all__" for node in ast.walk(statement)):
            lazy.update(f".{text}" for text in map(_text, ast.walk(statement)) if text)
    found = Outline(_digest(tree), sorted(uses), sorted(lazy), dict(aliases))
    with suppress(OSError):
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_text(json.dumps(found), "utf-8")
    return found


def _digest(tree: ast.AST) -> str:
    """`ast.dump` differs between Pythons, which add empty fields and cut f-strings up in other places."""
    digest, nodes = hashlib.sha256(), [tree]

    def shape(value: Any) -> Any:
        if isinstance(value, list):
            return [
                shape(item) for item in value if not (isinstance(item, ast.Expr) and _is_text(item.value))
            ]
        if isinstance(value, ast.AST):
            nodes.append(value)
            return ()
        return value

    for node in nodes:
        fields = dict(ast.iter_fields(node))
        if isinstance(node, ast.JoinedStr):
            runs = groupby(node.values, _is_text)
            parts = ["".join(map(_text, run)) if is_text else list(run) for is_text, run in runs]
            fields = {"values": [part for part in parts if part]}
        shapes = {name: shape(value) for name, value in fields.items() if name not in ("kind", "ctx")}
        said = [(name, value) for name, value in sorted(shapes.items()) if value not in (None, [])]
        digest.update(ascii((type(node).__name__, said)).encode())
    return digest.hexdigest()


def _imports(tree: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each import: the name that it binds, what that stands for, and what it loads."""
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom):
                target = "." * node.level + ".".join(filter(None, [node.module, alias.name]))
                yield alias.asname or alias.name, target, target
            else:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top, alias.name


def _references(tree: ast.AST, aliases: dict[str, list[str]]) -> Iterator[str]:
    yield from (loaded for _, _, loaded in _imports(tree))
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if node in inner or not isinstance(node, ast.Name | ast.Attribute):
            continue
        root: ast.AST = node
        attributes = ""
        while isinstance(root, ast.Attribute):
            attributes = f".{root.attr}{attributes}"
            root = root.value
        name = root.id if isinstance(root, ast.Name) else ""
        dotted = [target + attributes for target in aliases.get(name, ())]
        # If this is a module, it is being handed on, and any of its names may be asked for.
        yield from (f"{target}.*" for target in dotted)
        if any(target.rpartition(".")[2] in _IMPORTERS for target in [name + attributes, *dotted]):
            yield from _imported_by(calls.get(node))


def _imported_by(call: ast.Call | None) -> list[str]:
    """A name that is computed may be any below its literal start, or else any at all."""
    if call is None or not call.args:
        return ["**"]
    first, *more = [*call.args, *(keyword.value for keyword in call.keywords)]
    start = first
    while isinstance(start, ast.BinOp) and isinstance(start.op, ast.Add):
        start = start.left
    name = _text(start.values[0] if isinstance(start, ast.JoinedStr) and start.values else start)
    if name.startswith(".") and len(more) == 1 and _is_text(more[0]):
        name = resolve_name(name, _text(more[0]))
    elif more and [ast.unparse(value) for value in more] != ["__package__"]:
        return ["**"]
    if not _is_text(first):
        return [name[: name.rfind(".") + 1] + "**"]
    is_builtin = ast.unparse(call.func).endswith("__import__")  # it returns the top package
    return [f"{name}.*", name.partition(".")[0] + ".*"] if is_builtin else [f"{name}.*"]


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _text(node: Any) -> str:
    return node.value if _is_text(node) else ""
