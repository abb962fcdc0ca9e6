"""Finished replicates on disk: how a chunk is named, written and checked, and which chunks a run needs.

A file's path says what it holds and under which fingerprint. Its header repeats that, so a file that was
renamed or copied from another run is told apart, and the archive's checksums catch a damaged one.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from string import Formatter

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic

Arrays = dict[str, np.ndarray]
Bounds = tuple[int, int]  # the first and the last replicate
FORMAT = 1
_PATTERNS = {"key": "[0-9a-f]{12}", "first": "[0-9]+", "last": "[0-9]+"}
_REMEDY = "When the pipeline starts, it sets such a file aside and redoes it."


class Store:
    """Files whose paths follow a template.

    {key} is the fingerprint. A chunk holds the replicates {first} to {last}, inclusive and counted from 0.
    """

    def __init__(self, template: str) -> None:
        self.template = template
        self.names = [name for _, name, _, _ in Formatter().parse(template) if name]
        groups = {name: f"(?P<{name}>{_PATTERNS.get(name, '[^/]+')})" for name in self.names}
        self._path = re.compile(template.replace(".", r"\.").format(**groups) + "$")

    def holds(self, path: Path) -> bool:
        return bool(self._path.search(path.as_posix()))

    def fields(self, path: Path) -> dict[str, str]:
        if match := self._path.search(path.as_posix()):
            return match.groupdict()
        raise InputError(f"{path} is not the name of a chunk.")

    def bounds(self, path: Path) -> tuple[int, int]:
        return int(self.fields(path)["first"]), int(self.fields(path)["last"])

    def write(self, path: Path, arrays: Arrays) -> None:
        header = json.dumps({"format": FORMAT} | self.fields(path))
        with atomic(path) as draft:
            np.savez(draft, header=header, allow_pickle=False, **arrays)

    def read(self, path: Path) -> Arrays:
        """The arrays of a file that is whole, and is what its path says."""
        with path.open("rb") as file:
            try:
                with np.load(file) as archive:
                    arrays = dict(archive)
                header = json.loads(str(arrays.pop("header")))
            except Exception as error:  # zipfile, zlib, numpy and json each fail in ways of their own
                raise InputError(f"{path} is truncated or is not a chunk. {_REMEDY}") from error
        if header != {"format": FORMAT} | self.fields(path):
            raise InputError(f"{path} holds other results than its name says. {_REMEDY}")
        return arrays

    def check(self, path: Path) -> bool:
        """Whether the file is sound. A bad one is named, and set aside as NAME.rejected."""
        try:
            self.read(path)
        except InputError as error:
            print(f"Warning: {error}", file=sys.stderr)
            path.replace(path.with_suffix(".rejected"))
            return False
        return True

    def path(self, folder: Path, fields: dict[str, str], bounds: Bounds) -> Path:
        return folder / self.template.format_map(fields | {"first": bounds[0], "last": bounds[1]})

    def find(self, folder: Path, cells: list[dict[str, str]], check: bool = False) -> list[list[Bounds]]:
        """For each cell's fields, the replicates of its chunks on disk. `check` sets bad ones aside."""
        found = defaultdict(list)
        for path in filter(self.holds, folder.glob(self.template.format_map(defaultdict(lambda: "*")))):
            found[self.path(folder, self.fields(path), (0, 0))].append(path)
        paths = [found[self.path(folder, fields, (0, 0))] for fields in cells]
        return [[self.bounds(path) for path in own if not check or self.check(path)] for own in paths]

    def join(self, paths: list[Path], fields: dict[str, str], total: int) -> Arrays:
        """The replicates, each once and in order, from the chunks that `cover` chose for these fields."""
        parts, start = [], 0
        for path in paths:
            (first, last), arrays = self.bounds(path), self.read(path)
            if not fields.items() <= self.fields(path).items():
                raise InputError(f"{path} comes from other settings or other code; start the run again.")
            if not first <= start <= last:
                break
            parts.append({name: rows[start - first : total - first] for name, rows in arrays.items()})
            start = last + 1
        if start < total:
            raise InputError(f"No chunk holds replicate {start} of {', '.join(fields.values())}.")
        return concatenated(parts)


def concatenated(parts: list[Arrays]) -> Arrays:
    """Rows after rows. An array that a part lacks, as when its fits failed, is NaN there."""
    shapes = {name: rows.shape[1:] for part in parts for name, rows in part.items()}
    lengths = [len(next(iter(part.values()))) for part in parts]
    return {
        name: np.concatenate(
            [
                part[name] if name in part else np.full((length, *shape), np.nan)
                for part, length in zip(parts, lengths, strict=True)
            ]
        )
        for name, shape in shapes.items()
    }


def cover(total: int, done: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Ranges (first, last) that cover 0..total-1 in order, and use those `done` wherever they reach."""
    ranges, start = [], 0
    while start < total:
        reaching = [bounds for bounds in done if bounds[0] <= start <= bounds[1]]
        stop = min([total, *(first for first, _ in done if first > start)])
        ranges.append(max(reaching, key=lambda bounds: bounds[::-1], default=(start, stop - 1)))
        start = ranges[-1][1] + 1
    return ranges
