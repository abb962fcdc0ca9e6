"""Finished replicates on disk: how a chunk is named, written and checked, and which chunks a run needs.

A file's path says what it holds and under which fingerprint. Its header repeats that, so a file that was
renamed or copied from another run is told apart, and the archive's checksums catch a damaged one.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic
from subforest.simulation.design.study import Cell, Study

Arrays = dict[str, np.ndarray]  # each with a row for each replicate
Bounds = tuple[int, int]  # the first and the last replicate, counted from 0
FORMAT = 1
RUN_RESULTS = ("seconds", "failure", "warning")  # what is kept of every fit, beside its measures
_PATTERNS = {"key": "[0-9a-f]{12}", "first": "[0-9]+", "last": "[0-9]+"}
_REMEDY = "When the pipeline starts, it sets such a file aside and redoes it."


class Store:
    """The chunks of a study, in a folder. Each holds the replicates {first} to {last} of one cell."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.folder = study, folder
        names = [name for _, name, _, _ in Formatter().parse(study.template) if name]
        groups = {name: f"(?P<{name}>{_PATTERNS.get(name, '[^/]+')})" for name in names}
        self._pattern = re.compile(study.template.replace(".", r"\.").format(**groups) + "$")

    def write(self, cell: Cell, first: int, arrays: Arrays) -> None:
        """Save consecutive replicates, from the one numbered `first` on."""
        path = self._path(self.study.fields(cell), (first, first + _length(arrays) - 1))
        header = json.dumps({"format": FORMAT} | self._fields(path))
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
        if header != {"format": FORMAT} | self._fields(path):
            raise InputError(f"{path} holds other results than its name says. {_REMEDY}")
        return arrays

    def missing(self, check: bool = False) -> dict[Cell, list[int]]:
        """The replicates that no chunk holds. With `check`, damaged chunks are first set aside."""
        found = {
            cell: [number for (first, last), path in ranges if not path for number in range(first, last + 1)]
            for cell, ranges in self._ranges(check)
        }
        return {cell: numbers for cell, numbers in found.items() if numbers}

    def cells(self) -> Iterator[tuple[Cell, Arrays]]:
        """Each cell, scenario by scenario, with a row for each of its replicates."""
        for cell, ranges in self._ranges():
            parts, start, total = [], 0, self.study.replicates_of(cell)
            for (first, last), path in ranges:
                if not path:
                    raise InputError(
                        f"No chunk holds replicate {first} of {self.study.methods[cell.method].label} in the "
                        f"study {self.study.name}: a chunk, or the code, changed during the run. Start the "
                        "run again."
                    )
                wanted = slice(start - first, total - first)  # chunks may overlap, or hold more than is asked
                parts.append({name: rows[wanted] for name, rows in self.read(path).items()})
                start = last + 1
            yield cell, concatenated(parts)

    def _ranges(self, check: bool = False) -> Iterator[tuple[Cell, list[tuple[Bounds, Path | None]]]]:
        """Each cell's replicates as ranges in order, each with the chunk that holds it, if there is one."""
        on_disk: dict[Path, dict[Bounds, Path]] = defaultdict(dict)
        for path in self.folder.glob(self.study.template.format_map(defaultdict(lambda: "*"))):
            if fields := self._fields(path):
                on_disk[self._path(fields)][int(fields["first"]), int(fields["last"])] = path
        for cell in self.study.cells():
            own = on_disk[self._path(self.study.fields(cell))]
            sound = {bounds: path for bounds, path in own.items() if not check or self._is_sound(path)}
            ranges = cover(self.study.replicates_of(cell), list(sound))
            yield cell, [(bounds, sound.get(bounds)) for bounds in ranges]

    def _is_sound(self, path: Path) -> bool:
        """A bad file is named, and set aside as NAME.rejected."""
        try:
            self.read(path)
        except InputError as error:
            print(f"Warning: {error}", file=sys.stderr)
            path.replace(path.with_suffix(".rejected"))
            return False
        return True

    def _path(self, fields: dict[str, str], bounds: Bounds = (0, 0)) -> Path:
        return self.folder / self.study.template.format_map(fields | {"first": bounds[0], "last": bounds[1]})

    def _fields(self, path: Path) -> dict[str, str]:
        match = self._pattern.search(path.as_posix())
        return match.groupdict() if match else {}


def concatenated(parts: list[Arrays]) -> Arrays:
    """Stack the parts' rows. An array that a part lacks, as when its fits failed, is NaN there."""
    shapes = {name: rows.shape[1:] for part in parts for name, rows in part.items()}
    return {
        name: np.concatenate(
            [part[name] if name in part else np.full((_length(part), *shape), np.nan) for part in parts]
        )
        for name, shape in shapes.items()
    }


def _length(arrays: Arrays) -> int:
    return len(arrays["seconds"])


def cover(total: int, done: list[Bounds]) -> list[Bounds]:
    """Ranges (first, last) that cover 0..total-1 in order, and use those `done` wherever they reach."""
    ranges, start = [], 0
    while start < total:
        reaching = [bounds for bounds in done if bounds[0] <= start <= bounds[1]]
        stop = min([total, *(first for first, _ in done if first > start)])
        ranges.append(max(reaching, key=lambda bounds: bounds[::-1], default=(start, stop - 1)))
        start = ranges[-1][1] + 1
    return ranges
