"""Each file format, through its library. Sizes are checked before the rows are loaded wherever they show."""

import bz2
import gzip
import lzma
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subforest.cohort.cells import Cells, as_column, check_size
from subforest.cohort.delimited import read_delimited
from subforest.cohort.layout import HEAD, find_header
from subforest.cohort.options import TableOptions
from subforest.cohort.spelling import fold, tidy
from subforest.core.errors import InputError
from subforest.core.limits import MAX_BYTES
from subforest.core.phrases import listing, option, quoted

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
READSTAT = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}


def read_file(path: Path, wanted: frozenset[str], spec: TableOptions) -> Cells:
    """The extension names the format, and any unknown one means text. `wanted` helps to find the header."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    suffix = path.suffix.lower()
    if suffix in (".rda", ".rdata"):
        raise InputError(f"{path.name} is an R workspace: save the one data frame with saveRDS().")
    with _damage_named(path):
        if suffix in WORKBOOKS:
            return _workbook(path, wanted, spec.sheet)
        if suffix in READSTAT:
            return _readstat(path, READSTAT[suffix], spec.encoding)
        if suffix in (".parquet", ".pq"):
            return _parquet(path)
        data = _unpacked(path)
        if suffix == ".rds":
            return _rds(data, path.name)
    return read_delimited(data, path.name, wanted, spec.encoding)


def from_frame(frame: Any) -> Cells:
    """A table of pandas, or of any library that hands its columns to Arrow."""
    if not isinstance(frame, pd.DataFrame):
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InputError(f"A cohort is a file or a table with named columns, not {type(frame).__name__}.")
        return _arrow(pa.table(frame))
    check_size("The table", *frame.shape)
    return _records([str(name) for name in frame.columns], [column for _, column in frame.items()])


def _records(names: list[str], columns: list[Any]) -> Cells:
    rows = np.arange(1, len(columns[0]) + 1 if columns else 1)
    return Cells(names, [as_column(column) for column in columns], rows)


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and some let Python's through."""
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


def _parquet(path: Path) -> Cells:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return _arrow(file.read())


def _arrow(table: pa.Table) -> Cells:
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    # Parquet itself forgets that a column of numbers was categorical, but pandas leaves a note.
    noted = (table.schema.pandas_metadata or {}).get("columns", ())
    codes = {
        column["name"]
        for column in noted
        if column["pandas_type"] == "categorical" and not column["metadata"]["ordered"]
    }
    columns = [_without_views(column) for column in table.columns]
    columns = [c.dictionary_encode() if name in codes else c for name, c in zip(names, columns, strict=True)]
    return Cells(names, columns, np.arange(1, len(table) + 1))


def _without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """polars stores text as views, on which few of Arrow's functions work."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return column.cast(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    return column.cast(pa.string()) if kind == pa.string_view() else column


def _workbook(path: Path, wanted: frozenset[str], sheet: str | None) -> Cells:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_archive(path)
    with CalamineWorkbook.from_path(path) as book:
        titles = [title for title in book.sheet_names if sheet is None or fold(title) == fold(sheet)]
        if not titles:
            there = listing(map(quoted, book.sheet_names), 10)
            raise InputError(f"{path.name} has no sheet {quoted(sheet)}, only {there}.")
        sheets = {title: book.get_sheet_by_name(title) for title in titles}
        heads = {
            title: s.to_python(skip_empty_area=False, nrows=HEAD) for title, s in sheets.items() if s.height
        }
        if not heads:
            raise InputError(f"{path.name} is empty.")
        found = {title: find_header(head, wanted) for title, head in heads.items()}
        best = [title for title in found if found[title][1] == max(matches for _, matches in found.values())]
        if len(best) > 1:
            there = listing(map(quoted, best))
            raise InputError(f"{path.name} has the sheets {there}: choose with {option('sheet')}.")
        rows = sheets[best[0]].to_python(skip_empty_area=False)
    at = found[best[0]][0]
    grid = np.array(rows[at + 1 :], dtype=object).reshape(-1, len(rows[at]))
    grid[grid == ""] = None
    names = [str(name) for name in rows[at]]
    return Cells(
        names, [as_column(column) for column in grid.T], np.arange(len(grid)) + at + 2, is_sheet=True
    )


def _check_archive(path: Path) -> None:
    """A sheet is loaded as the full rectangle that it spans, however few of its cells are filled."""
    with zipfile.ZipFile(path) as archive:
        check_size(path.name, size=sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            with archive.open(member) as file:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
                if 32 * columns * int(corner[2]) > MAX_BYTES:
                    raise InputError(
                        f"{path.name} has a sheet that reaches to cell {(corner[1] + corner[2]).decode()}, "
                        "too far to load: clear the stray cells, or save the table as CSV."
                    )


def _readstat(path: Path, kind: str, encoding: str | None) -> Cells:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    options = {"output_format": "dict"} | ({"encoding": encoding} if encoding and kind != "por" else {})
    _, meta = read(path, metadataonly=True, **options)
    check_size(path.name, meta.number_rows or 0, meta.number_columns)
    columns, meta = read(path, **options)
    cells = _records(list(columns), list(columns.values()))
    cells.value_labels = {name: _code_book(labels) for name, labels in meta.variable_value_labels.items()}
    return cells


def _code_book(labels: dict[Any, Any]) -> dict[str, str]:
    return {tidy(str(code)): tidy(str(label)) for code, label in labels.items()}


class _Labelled:
    """A vector of R's haven package."""

    def __init__(self, values: Any, attributes: Any) -> None:
        self.values, codes = values, attributes.get("labels")
        names = codes.coords[codes.dims[0]].values if hasattr(codes, "coords") else []
        self.labels = dict(zip(codes.values.tolist(), names, strict=True)) if len(names) else {}


def _rds(data: bytes, name: str) -> Cells:
    import rdata

    def factor(codes: Any, attributes: Any) -> pd.Categorical:
        levels = pd.Series([*np.asarray(attributes["levels"]).tolist(), None], dtype=object)
        order = pd.CategoricalDtype(levels.dropna(), "ordered" in attributes["class"])
        return pd.Categorical(levels.to_numpy()[np.ma.filled(codes, 0) - 1], dtype=order)

    def moments(unit: str) -> Callable[[Any, Any], Any]:
        return lambda counts, _: pd.to_datetime(np.ma.filled(np.ma.asarray(counts, float), np.nan), unit=unit)

    def frame(columns: Any, _: Any) -> Cells:
        plain = [column.values if isinstance(column, _Labelled) else column for column in columns.values()]
        cells = _records([str(key) for key in columns], plain)
        cells.value_labels = {
            str(key): _code_book(column.labels)
            for key, column in columns.items()
            if isinstance(column, _Labelled)
        }
        return cells

    constructors: dict[Any, Any] = {
        "data.frame": frame,
        "factor": factor,
        "Date": moments("D"),
        "POSIXct": moments("s"),
        "haven_labelled": _Labelled,
        "integer64": lambda bits, _: np.ma.masked_equal(np.asarray(bits).view(np.int64), -(2**63)),
    }
    parsed = rdata.parser.parse_data(data, extension=".rds")
    cells = rdata.conversion.convert(parsed, constructors, default_encoding="utf-8")
    if not isinstance(cells, Cells):
        raise InputError(f"{name} holds an R object that is not a data frame.")
    return cells
