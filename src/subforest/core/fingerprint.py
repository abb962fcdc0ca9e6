"""Hashes of the package's own source, which tell when compiled code or a stored result is stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*from (subforest[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def source_hash(*modules: str) -> str:
    """A hash of these modules and of every module of the package that they import, however indirectly.

    Nothing is imported. The package writes all its own imports as ``from subforest... import ...``.
    """
    sources: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module in sources or module == "subforest":
            continue
        sources[module] = _source(module)
        for parent, names in _IMPORT.findall(sources[module]):
            children = (f"{parent}.{name}" for name in re.findall(r"\w+", names))
            pending += [parent, *(child for child in children if _file(child).exists())]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def _file(module: str) -> Path:
    path = _ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _source(module: str) -> str:
    return _file(module).read_text(encoding="utf-8")
