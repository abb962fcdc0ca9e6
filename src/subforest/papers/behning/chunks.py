"""Finished replicates on disk: how a chunk is named, written and checked, and which chunks a run needs.

A file's path says what it holds and under which fingerprint. Its header repeats that, so a file that was
renamed or copied from another run is told apart, and the archive's checksums catch a damaged one.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic
from subforest.papers.behning.design import Cell, Design, fingerprint, number

FORMAT = 1
_REMEDY = "When the pipeline starts, it sets such a file aside and redoes it."
CHUNK = "setup{setup}/q{q}_b{b}/{method}_{key}_{first}-{last}.npz"
LIMITS = "setup{setup}/limits_q{q}_{key}.npz"
FIELDS = {
    "setup": r"[A-Za-z0-9_]+",
    "q": r"[0-9.e+-]+",
    "b": r"[0-9.e+-]+",
    "method": r"[a-z_]+",
    "key": r"[0-9a-f]{12}",
    "first": r"[0-9]+",
    "last": r"[0-9]+",
}
_GROUPS = {name: f"(?P<{name}>{pattern})" for name, pattern in FIELDS.items()}
_PATHS = [re.compile(pattern.replace(".", r"\.").format(**_GROUPS) + "$") for pattern in (CHUNK, LIMITS)]


class Chunk(NamedTuple):
    """The replicates first..last, both included and counted from 0, of one cell."""

    cell: Cell
    key: str
    first: int
    last: int

    @classmethod
    def at(cls, path: Path) -> "Chunk":
        named = identity(path)
        cell = Cell(named["setup"], float(named["q"]), float(named["b"]), named["method"])
        return cls(cell, named["key"], int(named["first"]), int(named["last"]))

    def path(self, folder: Path) -> Path:
        setup, q, b, method = self.cell
        return folder / CHUNK.format(setup=setup, q=number(q), b=number(b), method=method, **self._asdict())


def identity(path: Path) -> dict[str, str]:
    """What the path of a chunk, or of interval limits, says that the file holds."""
    for pattern in _PATHS:
        if match := pattern.search(path.as_posix()):
            return match.groupdict()
    raise InputError(f"{path} is not the name of a chunk.")


def write(path: Path, arrays: dict[str, Any]) -> None:
    header = json.dumps({"format": FORMAT} | identity(path))
    with atomic(path) as draft:
        np.savez(draft, header=header, **arrays)


def read(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a file that is whole, and is what its path says."""
    with path.open("rb") as file:
        try:
            with np.load(file) as archive:
                arrays = dict(archive)
            header = json.loads(str(arrays.pop("header")))
        except Exception as error:  # zipfile, zlib, numpy and json each fail in ways of their own
            raise InputError(f"{path} is truncated or is not a chunk. {_REMEDY}") from error
    if header != {"format": FORMAT} | identity(path):
        raise InputError(f"{path} holds other results than its name says. {_REMEDY}")
    return arrays


def limits_path(folder: Path, design: Design, setup: str, q: float) -> Path:
    return folder / LIMITS.format(setup=setup, q=number(q), key=fingerprint(design.population(setup)))


def plan(folder: Path, design: Design, size: int, check: bool = True) -> list[Path]:
    """The chunks that cover the design: those on disk, whatever their size, and new ones for the rest.

    With `check`, each file on disk is read first, and a bad one is named and set aside as NAME.rejected.
    """
    paths, cells = [], design.cells()
    pairs = {(cell.setup, cell.method) for cell in cells}
    keys = {pair: fingerprint(design.recipe(*pair)) for pair in pairs}
    if check:
        for path in {limits_path(folder, design, cell.setup, cell.q) for cell in cells}:
            if path.exists():
                _is_sound(path)
    for cell in cells:
        key, total = keys[cell.setup, cell.method], design.replicates_of(cell.method)
        home = Chunk(cell, key, 0, 0).path(folder).parent
        found = [
            path for path in home.glob(f"{cell.method}_{key}_*.npz") if _PATHS[0].search(path.as_posix())
        ]
        done = [Chunk.at(path) for path in found if not check or _is_sound(path)]
        ranges = cover(total, size, [(chunk.first, chunk.last) for chunk in done])
        paths += [Chunk(cell, key, *bounds).path(folder) for bounds in ranges]
    return paths


def cover(total: int, size: int, done: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Ranges (first, last) that cover 0..total-1 in order, and use those `done` wherever they reach."""
    ranges, start = [], 0
    while start < total:
        reaching = [bounds for bounds in done if bounds[0] <= start <= bounds[1]]
        stop = min(total, (start // size + 1) * size, *(first for first, _ in done if first > start))
        ranges.append(max(reaching, key=lambda bounds: bounds[::-1], default=(start, stop - 1)))
        start = ranges[-1][1] + 1
    return ranges


def by_cell(paths: list[Path]) -> dict[Cell, list[Path]]:
    cells = defaultdict(list)
    for path in paths:
        cells[Chunk.at(path).cell].append(path)
    return cells


def read_cell(paths: list[Path], design: Design, cell: Cell) -> dict[str, np.ndarray]:
    """A cell's replicates, each once and in order, from the chunks that `plan` chose for it."""
    key, total = fingerprint(design.recipe(cell.setup, cell.method)), design.replicates_of(cell.method)
    parts, start = [], 0
    for path in paths:
        chunk, arrays = Chunk.at(path), read(path)
        if (chunk.cell, chunk.key) != (cell, key):
            raise InputError(f"{path} comes from other settings or other code; start the run again.")
        if not chunk.first <= start <= chunk.last:
            break
        parts.append({name: rows[start - chunk.first : total - chunk.first] for name, rows in arrays.items()})
        start = chunk.last + 1
    if start < total:
        raise InputError(f"No chunk holds replicate {start} of {cell}.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _is_sound(path: Path) -> bool:
    try:
        read(path)
    except InputError as error:
        print(f"Warning: {error}", file=sys.stderr)
        path.replace(path.with_suffix(".rejected"))
        return False
    return True
