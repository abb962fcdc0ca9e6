"""Hashes of source code, which tell when compiled code or a stored result is stale.

A hash covers the syntax of some modules and of all that they import, however indirectly. Comments,
docstrings, layout and the version of Python play no part. Nothing is imported, and no other package is read.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from subforest.core.python_source import Outline, outline

_PACKAGE = Path(__file__).parents[1]


@cache
def source_hash(*modules: str) -> str:
    """The hash of these modules of the package."""
    if missing := [module for module in modules if not _sources(module, ())]:
        raise ModuleNotFoundError(f"There is no module {missing[0]}.")
    return _hash(_reachable(list(modules)))


@cache
def public_name_hash(name: str) -> str:
    """The hash of the code behind `from subforest import NAME`, and of no other public name's."""
    return _hash(_reachable([f"subforest.{name}"]))


def file_hash(path: Path) -> str:
    """The hash of a user's Python file. Its imports are sought beside it and in the working folder too."""
    own = outline(path.read_bytes())
    return _hash({("", own.digest)} | _reachable(own.uses + own.lazy, (path.parent, Path())))


def imported_files(path: Path) -> list[Path]:
    """The user's other files that `file_hash` covers."""
    own, folders = outline(path.read_bytes()), (path.parent, Path())
    found = _reachable(own.uses + own.lazy, folders)
    modules = sorted(module for module, _ in found if module and module.partition(".")[0] != "subforest")
    return [file for module in modules for file in _read(module, folders)]


def _hash(found: set[tuple[str, str]]) -> str:
    return hashlib.sha256(ascii(sorted(found)).encode()).hexdigest()[:16]


def _reachable(pending: list[str], folders: tuple[Path, ...] = ()) -> set[tuple[str, str]]:
    """Each module that the `pending` dotted names lead to, with its digest. A user's lie in `folders`."""
    seen, found = set(), set[tuple[str, str]]()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += _follow(name, folders, found)
    return found


def _follow(name: str, folders: tuple[Path, ...], found: set[tuple[str, str]]) -> Iterator[str]:
    """Add the modules along a dotted name to `found`, and yield the names that it leads on to."""
    if name == "**":
        yield "subforest.**"
        yield from (f"{file.stem}.**" for folder in folders[:1] for file in folder.glob("*.py"))
        yield from (
            f"{file.parent.name}.**" for folder in folders[:1] for file in folder.glob("*/__init__.py")
        )
        return
    parts = name.split(".")
    if parts[0] != "subforest" and not folders:  # most names are numpy's, and every job waits for this
        return
    for depth in range(1, len(parts) + 1):
        module, rest = ".".join(parts[:depth]), parts[depth:]
        for file, source in _sources(module, folders).items():
            package = module if file.stem == "__init__" else module.rpartition(".")[0]
            names = []
            if file.suffix == ".py" and (module, source.digest) not in found:
                found.add((module, source.digest))
                names += source.uses
            if rest and not _sources(f"{module}.{rest[0]}", folders):
                aliases = source.aliases.items()
                offered = [
                    target for alias, targets in aliases if rest[0] in (alias, "*") for target in targets
                ]
                further = rest if rest == ["*"] else rest[1:]
                names += source.lazy + [".".join([target, *further]) for target in offered]
                if file.suffix == ".pyi":  # only the lines in use, so that a new public name changes nothing
                    found.update((f"{module}.{rest[0]}", target) for target in offered)
            for target in names:
                with suppress(ImportError):
                    yield resolve_name(target, package)
        if rest == ["**"]:
            for home in _homes(module, folders):
                below = (file.relative_to(home).with_suffix("").parts for file in home.rglob("*.py"))
                yield from (".".join([module, *path]).removesuffix(".__init__") + ".*" for path in below)


def _homes(module: str, folders: tuple[Path, ...]) -> list[Path]:
    top, *rest = module.split(".")
    roots = [_PACKAGE] if top == "subforest" else [folder / top for folder in folders if top]
    return [root.joinpath(*rest) for root in roots]


def _sources(module: str, folders: tuple[Path, ...]) -> dict[Path, Outline]:
    """The package's files are read once, as Python reads them. A user's are read afresh."""
    return _own_sources(module) if module.partition(".")[0] == "subforest" else _read(module, folders)


def _read(module: str, folders: tuple[Path, ...] = ()) -> dict[Path, Outline]:
    """A module's file, and for a package the stub that lists the names which it loads on first use."""
    endings = (".py", "/__init__.py", "/__init__.pyi")
    files = [f"{home}{ending}" for home in _homes(module, folders) for ending in endings]
    return {Path(file): outline(Path(file).read_bytes()) for file in files if os.path.isfile(file)}


_own_sources = cache(_read)
