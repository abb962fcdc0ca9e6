"""CSV, TSV and their kin. Every cell is kept as text, so that '007' and 'NA' survive until their use."""

import csv
import io
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from subforest.cohort.files.layout import HEAD, find_header, sheet_table
from subforest.cohort.table import Table
from subforest.cohort.values.cells import check_size
from subforest.cohort.values.numbers import decimal_mark
from subforest.core.errors import InputError
from subforest.core.phrases import listing, option

SEPARATORS = (",", ";", "\t", "|", " ")


def read_delimited(data: bytes, name: str, wanted: frozenset[str], encoding: str | None) -> Table:
    data = _as_utf8(data, name, encoding)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = [line.decode() for line in islice(io.BytesIO(data), HEAD)]
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty.")
    if sum(line.count("\0") for line in lines) > 0.2 * sum(map(len, lines)) or data.startswith(b"PK\x03"):
        raise InputError(f"{name} is not a text file: check its extension or {option('encoding')}.")
    separator, head, at = _dialect(lines, wanted, name)
    n_lines = _count_lines(data) - data.endswith(b"\n") - at
    check_size(name, n_lines, len(head[at]))
    if separator != " " and any(f'{separator} "' in line for line in lines):
        data = data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())

    quoted_header = lines[at].lstrip().startswith('"')
    names = _names(head[at], [row for row in head[at + 1 :] if len(row) > 1], quoted_header)
    start = sum(map(len, islice(io.BytesIO(data), at + 1)))
    # R quotes text and leaves a missing value bare, which tells it from the category "NA".
    nulls = ["", "NA"] if quoted_header else [""]
    table, notes = _parse(pa.py_buffer(data)[start:], name, len(names), separator, nulls, at + 2)
    rows = np.setdiff1d(np.arange(len(table) + len(notes)) + at + 2, notes, assume_unique=True)
    if len(table) + len(notes) < n_lines:
        _refuse_open_quotes(table, name, names, rows, separator)
    decimal = decimal_mark((cell for row in head[at + 1 :] for cell in row), separator)
    sheet = sheet_table(name, names, table.columns, rows, decimal)
    footnotes = {"Line of text, not a row of the table": np.array(notes)} if notes else {}
    return replace(sheet, skipped=footnotes | sheet.skipped)


def _as_utf8(data: bytes, name: str, encoding: str | None) -> bytes:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise InputError(f"{encoding!r} is no encoding; some are cp1250, cp1251 and shift_jis.") from None
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"{name} is not in {encoding}, as line {line} shows: give another {option('encoding')}."
            ) from None
    if data.isascii():
        return data
    from bs4 import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or "").encode()


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[i : i + 2**18] == 10)) for i in range(0, len(codes), 2**18))


def _dialect(lines: list[str], wanted: frozenset[str], name: str) -> tuple[str, list[list[str]], int]:
    """The separator that yields the wanted names, or else the most fields; the first rows; the header."""
    candidates: list[tuple[tuple[int, bool, int], str, list[list[str]], int]] = []
    for separator in SEPARATORS:
        if separator != "," and not any(separator in line for line in lines):
            continue
        try:
            head = [
                next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines
            ]
        except csv.Error:
            continue  # under another separator, a wide row is one field too long to read
        check_size(name, columns=max(map(len, head)))
        at, matches = find_header(head, wanted)
        even = sum(len(row) >= len(head[at]) for row in head[at:]) > len(head[at:]) / 2
        if separator != " " or (even and not any(score[0] for score, *_ in candidates) and matches):
            candidates.append(((matches, even, len(head[at])), separator, head, at))
    if not candidates:
        raise InputError(f"{name} has no header of column names between commas, semicolons or tabs.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _names(header: list[str], rows: list[list[str]], quoted_header: bool) -> list[str]:
    """The header, made as wide as the rows where they all end in a separator or begin with R's row names."""
    if rows and {len(row) for row in rows} == {len(header) + 1}:
        if not any(row[-1].strip() for row in rows):
            return [*header, ""]
        if quoted_header and len({row[0] for row in rows}) == len(rows):
            return ["", *header]
    if rows and not header[-1].strip() and {len(row) for row in rows} == {len(header) - 1}:
        return header[:-1]
    return header


def _parse(
    body: pa.Buffer, name: str, width: int, separator: str, nulls: list[str], first_row: int
) -> tuple[pa.Table, list[int]]:
    """The rows as text, and the numbers of the lines that have no separator, such as a footnote."""
    keys = [str(i) for i in range(width)]
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(keys, pa.string()),
        null_values=nulls,
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        check_utf8=False,
    )
    notes: list[int] = []
    ragged: list[int] = []

    def sort_out(row: arrow_csv.InvalidRow) -> str:
        is_note = row.actual_columns == 1 and not re.fullmatch(r"[\d.,\s]*\d[\d.,\s]*", row.text)
        blank = not row.text.replace(separator, "").strip()
        (notes if is_note or blank else ragged).append(row.number + first_row - 1)
        return "skip" if len(ragged) < 1000 else "error"

    def read(careful: bool) -> pa.Table:
        # Each block yields a piece of every column, so wide files need large ones.
        block = min(max(2**22, 2**15 * width), 2**28)
        options = arrow_csv.ReadOptions(use_threads=not careful, block_size=block, column_names=keys)
        parse = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
        if careful:
            parse.invalid_row_handler = sort_out
        return arrow_csv.read_csv(pa.BufferReader(body), options, parse, convert)

    if not body.size:
        raise InputError(f"{name} has column names but no rows.")
    try:
        return read(careful=False), notes
    except pa.ArrowInvalid:
        try:
            table = read(careful=True)  # on one thread, which alone knows row numbers
        except pa.ArrowInvalid as error:
            if not ragged:
                raise InputError(f"{name} has a quotation mark that is never closed.") from error
    if ragged:
        raise InputError(
            f"{name}: the header has {width} fields, but {'rows' if len(ragged) > 1 else 'row'} "
            f"{listing(ragged)} "
            f"{'have' if len(ragged) > 1 else 'has'} not; look for a stray {separator!r} or quotation mark, "
            "or a file cut short."
        )
    return table, notes


def _refuse_open_quotes(
    table: pa.Table, name: str, names: list[str], rows: np.ndarray, separator: str
) -> None:
    """A cell may span lines, but one that holds whole rows has swallowed patients."""
    field = f"[^\\n{re.escape(separator)}]*"
    whole_row = f"\\n(?:{field}{re.escape(separator)}){{{min(len(names) - 1, 500)}}}"
    for column_name, column in zip(names, table.columns, strict=True):
        if pc.any(pc.match_substring(column, "\n")).as_py():
            first = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
            if first >= 0:
                raise InputError(
                    f"{name}: column {column_name!r} opens a quotation mark in row {rows[first]} that runs "
                    "on over the rows below."
                )
