"""The model file: an uncompressed .npz of numbers and one JSON header. Loading it runs no code.

The header has the model's kind, schema and causes, and the part of its state that is not arrays. Parameters
are kept for the record: prediction does not read them. A new layout takes a new VERSION and a migration.
A file that gives patients away begins with an entry that says so.
"""

import json
import math
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import subforest
from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError
from subforest.core.files import StrPath, atomic
from subforest.core.limits import MAX_BYTES, MAX_CAUSES
from subforest.core.notes import note
from subforest.models.base.approximate_intervals import Reaches
from subforest.models.base.migrations import MIGRATIONS
from subforest.models.base.registry import KINDS, method_of
from subforest.models.covariates.schema import Schema

if TYPE_CHECKING:
    from subforest.models.base.interface import RiskModel

FORMAT = "subforest model"
VERSION = 3
RUN_TIME = ("n_jobs", "verbose")  # parameters that belong to a run, not to the model
_EXACT = "It was saved exactly, with whatever event days and steps the model has."
_SHRINKS, _SMALL = 100, 2**24  # a packed file may unpack to so many times its size, or to so many bytes
_ARRAY = "array in"  # in the header, {_ARRAY: name} stands for an array


def save(model: "RiskModel", path: StrPath, metadata: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def without_arrays(state: Any, name: str) -> Any:
        if isinstance(state, np.ndarray):
            arrays[name] = state
            return {_ARRAY: name}
        if isinstance(state, dict):
            return {key: without_arrays(part, f"{name}.{key}".lstrip(".")) for key, part in state.items()}
        return state

    header = contents(model, metadata)
    header["state"] = without_arrays(header["state"], "")
    text = json.dumps(header, default=lambda value: value.tolist())
    texts = {"header": text}
    if why := header[PATIENT_LEVEL]:
        note("patient-level", f"Do not share {Path(path).name}. {why}")
        texts = {PATIENT_LEVEL: f"Do not share this file. {why}"} | texts
    arrays = {name: np.frombuffer(each.encode(), np.uint8) for name, each in texts.items()} | arrays
    with atomic(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays)


def contents(model: "RiskModel", metadata: dict[str, Any]) -> dict[str, Any]:
    """All that a file says of a model. `restored` makes the model from it."""
    parameters = {name: value for name, value in model.get_params().items() if name not in RUN_TIME}
    if not isinstance(parameters.get("random_state", 0), int | np.integer):
        parameters["random_state"] = None
    return {
        "format": FORMAT,
        "version": VERSION,
        "protected": model._is_protected,
        PATIENT_LEVEL: model.patient_level_ if model._is_protected else _EXACT,
        "kind": method_of(model).name,
        "parameters": parameters,
        "schema": asdict(model.schema_.unnamed()),
        "causes": model.causes_,
        "reaches": model._borrowed_reaches(),
        "time_unit": metadata.get("time_unit", model.time_unit_),
        "last_time": model.last_time_,
        "event_quartiles": model.event_quartiles_,
        "development": model.development_,
        "metadata": metadata,
        "state": model._state(),
    }


def load(path: StrPath) -> "RiskModel":
    """Read a model of any kind. It predicts, but has none of the results that need the training rows.

    A .toml file is an equation, and so is the name of one that comes with the package: "kfre".

    >>> FineGray().fit(X, y).save("model.npz")
    >>> load("model.npz").predict_cif(X[:1], 5).round(2)
    array([[0.17]])
    """
    try:
        if equation := _equation_at(Path(path)):
            return subforest.Equation.read(equation)
        arrays = _read_arrays(Path(path))
        header = json.loads(arrays.pop("header").tobytes())
        require(header["format"] == FORMAT, "format")
        if header["version"] > VERSION:
            raise InputError(f"{path} is in model format {header['version']}; upgrade subforest to read it.")
        header["state"] = _with_arrays(header["state"], arrays) if "state" in header else arrays
        for version in range(header["version"], VERSION):
            header = MIGRATIONS[version](header)
        return restored(header)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except Exception as error:  # zipfile, numpy and json each fail in ways of their own
        raise InputError(f"{path} is damaged, or is not a subforest model file ({error}).") from error


def require(holds: Any, part: str) -> None:
    """For a model's `_restore`: the file is damaged unless this holds."""
    if not holds:
        raise ValueError(f"bad {part}")


def restored(header: dict[str, Any]) -> "RiskModel":
    model = KINDS[header["kind"]].build(**header["parameters"])
    model.schema_, model.causes_ = Schema(**header["schema"]), list(header["causes"])
    require(0 < len(model.causes_) <= MAX_CAUSES, "causes")
    model.time_unit_, model.last_time_ = header["time_unit"], float(header["last_time"])
    model.event_quartiles_, model.metadata_ = header["event_quartiles"], header["metadata"]
    model._development = header.get("development")  # format 1 has none, and no reaches
    model._reaches = Reaches.read(header["reaches"], len(model.causes_)) if header.get("reaches") else None
    model._is_protected, model.patient_level_ = bool(header["protected"]), str(header[PATIENT_LEVEL])
    model._restore(header["state"])
    model._training, model._is_fitted = None, True
    return model


def _equation_at(path: Path) -> Path | None:
    if path.suffix.lower() == ".toml" and not zipfile.is_zipfile(path):
        return path
    if path.exists():
        return None
    from subforest.models.regression.equation_file import PUBLISHED

    return {each.stem: each for each in PUBLISHED.glob("*.toml")}.get(str(path))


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
