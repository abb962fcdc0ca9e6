"""Columns as they are stored, before anything is known of what they mean."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subforest.core.errors import InputError
from subforest.core.limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS


class Unusable(Exception):
    """Cells that cannot be read as asked. `bad` marks them; the table adds the file, column and rows."""

    def __init__(
        self, problem: str, bad: np.ndarray | None = None, remedy: str = "", examples: str = ""
    ) -> None:
        super().__init__(problem)
        self.problem, self.bad, self.remedy, self.examples = problem, bad, remedy, examples


def check_size(name: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    limits = {
        "rows": (rows, MAX_ROWS),
        "columns": (columns, MAX_COLUMNS),
        "cells": (rows * columns, MAX_CELLS),
        "bytes": (size, MAX_BYTES),
    }
    for unit, (count, limit) in limits.items():
        if count > limit:
            raise InputError(f"{name} is past the limit of {limit:,} {unit}.")


def take(column: pa.ChunkedArray, positions: np.ndarray) -> pa.ChunkedArray:
    """The cells at rising positions. Arrow's own `take` would first join all pieces of a long column."""
    ends = np.cumsum([len(piece) for piece in column.chunks])
    parts = np.split(positions, np.searchsorted(positions, ends[:-1]))
    pieces = zip(column.chunks, parts, ends, strict=True)
    return pa.chunked_array([piece.take(at - (end - len(piece))) for piece, at, end in pieces], column.type)


def as_column(values: Any) -> pa.ChunkedArray:
    """Values of one type as they are, and a mixture, such as a spreadsheet's column, as text."""
    if isinstance(values, pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind not in "biuf":
        values = pd.Categorical(values).rename_categories(str)  # such as the intervals of pd.cut
    kinds = set(map(type, values)) - {type(None)} if getattr(values, "dtype", object) == "O" else set()
    try:
        if len(kinds) > 1 and not kinds <= {int, float}:
            raise TypeError("a mixture")
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        column = pa.array([_as_text(value) for value in values], pa.string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def is_date(column: pa.ChunkedArray) -> bool:
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def is_number(column: pa.ChunkedArray) -> bool:
    kind = column.type
    if is_text(column):
        return False
    exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)
    return exact or pa.types.is_floating(kind) or pa.types.is_duration(kind) or pa.types.is_null(kind)


def rises(column: pa.ChunkedArray) -> bool:
    """Whether each cell is past the one before. Longer text comes later, as P100 does after P99."""
    if column.null_count or not (is_text(column) or pa.types.is_integer(column.type)):
        return False
    rising = pc.less(column[:-1], column[1:])
    if is_text(column):
        longer = np.diff(pc.binary_length(column).to_numpy())
        if longer.min(initial=0) >= 0:
            rising = pc.or_(rising, longer > 0)
    return bool(pc.all(rising).as_py())


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as text, with whole numbers written out in full."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))).as_py():
            column = column.cast(pa.int64())
    try:
        return column if is_text(column) else column.cast(pa.string())
    except pa.ArrowException as error:
        raise Unusable("holds neither numbers nor text") from error


def distinct(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct cells as text, and each row's index into them. A missing cell is empty text."""
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        raise Unusable("holds neither numbers nor text")
    if pa.types.is_dictionary(column.type):
        encoded = column.unify_dictionaries().combine_chunks()
    else:
        encoded = pc.dictionary_encode(column).combine_chunks()
    texts = [text or "" for text in as_text(pa.chunked_array([encoded.dictionary])).to_pylist()]
    if not encoded.null_count:
        return texts, encoded.indices.to_numpy()
    return [*texts, ""], encoded.indices.cast(pa.int32()).fill_null(len(texts)).to_numpy()


def _as_text(value: Any) -> str | None:
    if pd.isna(value) is True:
        return None
    if isinstance(value, dt.date):
        return value.isoformat()
    if not isinstance(value, float):
        return str(value)
    text = str(value).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." else text  # 1.234 might later be taken for thousands
