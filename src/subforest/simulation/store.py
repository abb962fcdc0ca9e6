"""Finished replicates on disk. A chunk is a file with consecutive replicates of one method in one scenario.

A file's path says what it holds and under which fingerprint. Its header repeats that, so a file that was
renamed or copied from another run is told apart, and the archive's checksums catch a damaged one.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic
from subforest.simulation.design.study import Cell, Study

Arrays = dict[str, np.ndarray]  # each with a row for each replicate
FORMAT = 1
RUN_RESULTS = ("seconds", "failure", "warning")  # what is kept of every fit, beside its measures
_ENDING = "_{first}-{last}.npz"  # of a chunk's path, after the study's template; replicates count from 0
_REMEDY = "When the pipeline starts, it sets such a file aside and redoes it."


class Store:
    """The chunks of a study, in a folder. They may overlap, or hold more replicates than the study needs."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.folder, self._template = study, folder, study.template + _ENDING

    def write(self, cell: Cell, first: int, arrays: Arrays) -> None:
        """Save consecutive replicates, from the one numbered `first` on."""
        fields = self.study.fields(cell) | {"first": str(first), "last": str(first + _length(arrays) - 1)}
        header = {name: value for name, value in fields.items() if f"{{{name}}}" in self._template}
        with atomic(self.folder / self._template.format_map(header)) as draft:
            np.savez(draft, header=json.dumps({"format": FORMAT} | header), allow_pickle=False, **arrays)

    def read(self, path: Path) -> Arrays:
        """The arrays of a file that is whole, and is what its path says."""
        with path.open("rb") as file:
            try:
                with np.load(file) as archive:
                    arrays = dict(archive)
                header: dict = defaultdict(str, json.loads(str(arrays.pop("header"))))
            except Exception as error:  # zipfile, zlib, numpy and json each fail in ways of their own
                raise InputError(f"{path} is truncated or is not a chunk. {_REMEDY}") from error
        if header["format"] != FORMAT or not path.as_posix().endswith(self._template.format_map(header)):
            raise InputError(f"{path} holds other results than its name says. {_REMEDY}")
        return arrays

    def missing(self, check: bool = False) -> dict[Cell, list[int]]:
        """The replicates that no chunk holds. With `check`, damaged chunks are first set aside."""
        found = {}
        for cell, chunks in self._chunks():
            absent = np.ones(self.study.replicates_of(cell), bool)
            for first, last, path in chunks:
                if not check or self._is_sound(path):
                    absent[first : last + 1] = False
            if absent.any():
                found[cell] = np.flatnonzero(absent).tolist()
        return found

    def cells(self) -> Iterator[tuple[Cell, Arrays]]:
        """Each cell, scenario by scenario, with a row for each of its replicates."""
        for cell, chunks in self._chunks():
            parts, start, total = [], 0, self.study.replicates_of(cell)
            for first, last, path in chunks:
                if first <= start <= min(last, total - 1):
                    wanted = slice(start - first, total - first)
                    parts.append({name: rows[wanted] for name, rows in self.read(path).items()})
                    start = last + 1
            if start < total:
                raise InputError(
                    f"No chunk holds replicate {start} of {self.study.methods[cell.method].label} in the "
                    f"study {self.study.name}: a chunk, or the code, changed during the run. Start the "
                    "run again."
                )
            yield cell, concatenated(parts)

    def _chunks(self) -> Iterator[tuple[Cell, list[tuple[int, int, Path]]]]:
        """Each cell with its chunks in order: the first replicate, the last one, and the file."""
        on_disk = defaultdict(list)
        for path in self.folder.glob(self._template.format_map(defaultdict(lambda: "*"))):
            if name := re.fullmatch(r"(.*)_([0-9]+)-([0-9]+)", path.stem):
                on_disk[path.parent / name[1]].append((int(name[2]), int(name[3]), path))
        for cell in self.study.cells():
            yield cell, sorted(on_disk[self.folder / self.study.template.format_map(self.study.fields(cell))])

    def _is_sound(self, path: Path) -> bool:
        """A bad file is named, and set aside as NAME.rejected."""
        try:
            self.read(path)
        except InputError as error:
            print(f"Warning: {error}", file=sys.stderr)
            path.replace(path.with_suffix(".rejected"))
            return False
        return True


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
