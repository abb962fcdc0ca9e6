"""The model file: an uncompressed .npz of numbers and one JSON header. Loading it runs no code.

The header has the model's kind, schema and causes, and the part of its state that is not arrays. A new
layout takes a new VERSION and a migration. A file that gives patients away begins with an entry that says so.
"""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError, require
from subforest.core.files import StrPath, atomic
from subforest.core.limits import MAX_BYTES
from subforest.core.notes import note
from subforest.models.base.migrations import MIGRATIONS

FORMAT = "subforest model"
VERSION = 3
_SHRINKS, _SMALL = 100, 2**24  # a packed file may unpack to so many times its size, or to so many bytes
_ARRAY = "array in"  # in the header, {_ARRAY: name} stands for an array


def write(contents: dict[str, Any], path: StrPath) -> None:
    arrays: dict[str, Any] = {}

    def without_arrays(state: Any, name: str) -> Any:
        if isinstance(state, np.ndarray):
            arrays[name] = state
            return {_ARRAY: name}
        if isinstance(state, dict):
            return {key: without_arrays(part, f"{name}.{key}".lstrip(".")) for key, part in state.items()}
        return state

    header = {
        "format": FORMAT,
        "version": VERSION,
        **contents,
        "state": without_arrays(contents["state"], ""),
    }
    text = json.dumps(header, default=lambda value: value.tolist())
    texts = {"header": text}
    if why := header[PATIENT_LEVEL]:
        note("patient-level", f"Do not share {Path(path).name}. {why}")
        texts = {PATIENT_LEVEL: f"Do not share this file. {why}"} | texts
    arrays = {name: np.frombuffer(each.encode(), np.uint8) for name, each in texts.items()} | arrays
    with atomic(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays)


def read(path: StrPath) -> dict[str, Any]:
    """The contents that `write` was given, in the present format."""
    arrays = _read_arrays(Path(path))
    header = json.loads(arrays.pop("header").tobytes())
    require(header["format"] == FORMAT, "format")
    if header["version"] > VERSION:
        raise InputError(f"{path} is in model format {header['version']}; upgrade subforest to read it.")
    header["state"] = _with_arrays(header["state"], arrays) if "state" in header else arrays
    for version in range(header["version"], VERSION):
        header = MIGRATIONS[version](header)
    return header


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Whatever fails within, while a model is made from this file, becomes one sentence for the user."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except Exception as error:  # zipfile, numpy and json each fail in ways of their own
        raise InputError(f"{path} is damaged, or is not a subforest model file ({error}).") from error


def _with_arrays(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(state, dict):
        return state
    if _ARRAY in state:
        return arrays[state[_ARRAY]]
    return {key: _with_arrays(part, arrays) for key, part in state.items()}


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Arrays that take memory in proportion to the file, whatever their headers claim."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        size, unpacked = path.stat().st_size, sum(member.file_size for member in archive.infolist())
        require(unpacked <= max(size, min(_SHRINKS * size, MAX_BYTES), _SMALL), "sizes")
        for member in archive.infolist():
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                require(math.prod(shape) * dtype.itemsize == member.file_size - file.tell(), member.filename)
                file.seek(0)
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(file)
    return arrays
