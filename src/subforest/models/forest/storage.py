"""The model file: an uncompressed .npz of numbers and one JSON header. Loading it runs no code.

It holds the trees' splits and each leaf's counts by time and status, and no subject's row. The kernels trust
their indices, so loading checks every one. A new layout takes a new VERSION and a migration in `read_model`.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.files import atomic
from subforest.models.forest.grown import Forest
from subforest.models.forest.kernels.layout import TREE_DTYPES, Trees

FORMAT = "subforest model"
VERSION = 1
_STORED = [
    name for name in Trees._fields if name != "marker"
]  # markers serve importance, which needs the rows


def write_model(path: Path, forest: Forest, header: dict[str, Any]) -> None:
    arrays = {name: getattr(forest.trees, name) for name in _STORED}
    arrays["amount"] = arrays["amount"].astype(np.min_scalar_type(arrays["amount"].max(initial=0)))
    header = {"format": FORMAT, "version": VERSION, "pooled": forest.pooled} | header
    text = json.dumps(header, default=lambda value: value.tolist())
    with atomic(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), grid=forest.grid, **arrays)


def read_header(path: Path) -> dict[str, Any]:
    header = json.loads(_read_arrays(path, ["header"])["header"].tobytes())
    _require(header["format"] == FORMAT, "format")
    if header["version"] > VERSION:
        raise InputError(f"{path} is in model format {header['version']}; upgrade subforest to read it.")
    return header


def read_model(path: Path, pooled: bool, levels: np.ndarray) -> Forest:
    arrays = _read_arrays(path, ["grid", *_STORED]) | {"marker": np.zeros(0, np.float32)}
    trees = Trees(
        *(
            arrays[name].astype(dtype, casting="safe", copy=False)
            for name, dtype in zip(Trees._fields, TREE_DTYPES, strict=True)
        )
    )
    forest = Forest(trees, arrays["grid"].astype(np.float64), np.r_[0, np.cumsum(levels)], pooled)
    _check(forest)
    return forest


def _read_arrays(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    """Vectors that take no more memory than the file does, whatever their headers claim."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in names:
            member = archive.getinfo(f"{name}.npy")
            _require(member.compress_type == zipfile.ZIP_STORED, "compression")
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                (length,), _, dtype = np.lib.format.read_array_header_1_0(file)
                _require(
                    length * dtype.itemsize == member.file_size - file.tell() <= path.stat().st_size, name
                )
                file.seek(0)
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def _check(forest: Forest) -> None:
    trees, n_nodes, n_entries = (
        forest.trees,
        np.diff(forest.trees.node_start),
        np.diff(forest.trees.entry_start),
    )
    _require(len(n_nodes) == len(n_entries) > 0 and trees.node_start[0] == trees.entry_start[0] == 0, "trees")
    _require(all(np.all((a >= 0) & (a < 2**40)) for a in (trees.node_start, trees.entry_start)), "trees")
    _require(n_nodes.min() > 0 and n_entries.min() >= 0, "trees")
    _require(len(trees.column) == len(trees.child) == len(trees.cut) == trees.node_start[-1], "nodes")
    _require(len(trees.cell) == len(trees.amount) == trees.entry_start[-1], "leaves")
    _require(len(trees.level_rank) == forest.n_trees * forest.level_start[-1], "categories")
    _require(len(forest.grid) > 0 and np.all(np.diff(forest.grid) > 0), "times")
    _require(trees.cell.max(initial=0) < 3 * len(forest.grid), "leaves")
    _require(trees.column.max() < 2 * (len(forest.level_start) - 1) and trees.child.min() >= 0, "splits")
    for number in range(forest.n_trees):
        nodes = slice(*trees.node_start[number : number + 2])
        column, child, cut = trees.column[nodes], trees.child[nodes].astype(np.int64), trees.cut[nodes]
        leaf = (child - 1 - column <= n_entries[number]) & (column > -(2**16)) & (cut >= 1)
        split = (child > np.arange(len(child))) & (child + 1 < len(child)) & (cut == cut)
        _require(np.where(column < 0, leaf, split).all(), "links")


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"bad {part}")
