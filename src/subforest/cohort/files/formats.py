"""Picks the reader for a file's format. Where a file states its size, that is checked before loading."""

import bz2
import gzip
import lzma
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.files.delimited import read_delimited
from subforest.cohort.files.statistical_packages import READSTAT, read_rds, read_readstat
from subforest.cohort.files.workbooks import read_workbook
from subforest.cohort.options import TableOptions
from subforest.cohort.table import Table
from subforest.cohort.values.cells import check_size
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import counted

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}


def read_file(path: Path, wanted: frozenset[str], spec: TableOptions) -> Table:
    """The extension names the format, and any unknown one means text. `wanted` helps to find the header."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    suffix = path.suffix.lower()
    if suffix in (".rda", ".rdata"):
        raise InputError(f"{path.name} is an R workspace: save the one data frame with saveRDS().")
    _note_slow_reading(path, suffix)
    with _damage_named(path):
        if suffix in WORKBOOKS:
            return read_workbook(path, wanted, spec.sheet)
        if suffix in READSTAT:
            return read_readstat(path, spec.encoding)
        if suffix in (".parquet", ".pq"):
            return _parquet(path)
        data = _unpacked(path)
        if suffix == ".rds":
            return read_rds(data, path.name)
    return read_delimited(data, path.name, wanted, spec.encoding)


def from_frame(frame: Any) -> Table:
    """A table of pandas, or of any library that hands its columns to Arrow."""
    if not isinstance(frame, pd.DataFrame):
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InputError(f"A cohort is a file or a table with named columns, not {type(frame).__name__}.")
        return _arrow("The table", pa.table(frame))
    check_size("The table", *frame.shape)
    return Table.of("The table", list(map(str, frame.columns)), [column for _, column in frame.items()])


def _note_slow_reading(path: Path, suffix: str) -> None:
    """Warn of a long wait, since the libraries that read these formats show no progress."""
    per_minute = 250e6 if suffix in WORKBOOKS or suffix == ".rds" else 1e9 if suffix in READSTAT else math.inf
    if (minutes := path.stat().st_size / per_minute) > 0.3:
        wait = counted(math.ceil(minutes), "minute")
        note("slow-format", f"Reading {path.name} may take {wait}; a CSV or Parquet file is far quicker.")


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    """Turn the many errors that libraries raise for a damaged file into one that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0].rstrip(".")[:150] or type(error).__name__
        raise InputError(f"{path.name} is damaged, or is not what its extension says ({cause}).") from error


def _unpacked(path: Path) -> bytes:
    check_size(path.name, size=path.stat().st_size)
    with path.open("rb") as file:
        start = file.peek(8)
        unpack = next((opener for magic, opener in _PACKED.items() if start.startswith(magic)), None)
        if unpack is None and path.is_file():
            return file.read()
        stream, blocks = unpack(file) if unpack else file, []
        while block := stream.read(2**24):
            blocks.append(block)
            check_size(path.name, size=sum(map(len, blocks)))
        return b"".join(blocks)


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return _arrow(path.name, file.read())


def _arrow(source: str, table: pa.Table) -> Table:
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    # Parquet itself forgets that a column of numbers was categorical, but pandas leaves a note.
    noted = (table.schema.pandas_metadata or {}).get("columns", ())
    codes = {
        column["name"]
        for column in noted
        if column["pandas_type"] == "categorical" and not column["metadata"]["ordered"]
    }
    columns = [
        _as_factor(column)
        if name in codes and not pa.types.is_dictionary(column.type)
        else _without_views(column)
        for name, column in zip(names, table.columns, strict=True)
    ]
    return Table.of(source, names, columns)


def _without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column with plain text in place of polars' string views, on which few Arrow functions work."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        column = column.cast(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
        return column if kind.ordered else _as_factor(column.cast(pa.string()))
    return column.cast(pa.string()) if kind == pa.string_view() else column


def _as_factor(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as categories with sorted levels, whose order thus does not depend on that of the rows."""
    levels = column.unique().drop_null().sort()
    codes = pc.index_in(column, levels).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, levels)])
