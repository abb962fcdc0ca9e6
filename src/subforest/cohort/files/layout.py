"""Where the table lies in a sheet or a text file: its header, and the rows that are no patient's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.table import Table
from subforest.cohort.values.cells import is_text
from subforest.cohort.values.spelling import fold
from subforest.core.errors import InputError

HEAD = 50  # the header is among this many first rows

_TOTALS = re.compile(r"(grand )?(totals?|sum|mean|average|median):?")


def find_header(rows: Sequence[Sequence[Any]], wanted: frozenset[str]) -> tuple[int, int]:
    """The header's index among the first rows, and how many of the `wanted` (folded) names it has.

    It is the row with the most of these. Without any, it is the first row that is nearly full.
    """
    rows = rows[:HEAD]
    filled = [[cell for cell in row if str(cell).strip()] for row in rows]
    matches: list[int] = []
    for row in filled:
        matches.append(len(wanted & {fold(str(cell)) for cell in row}) if wanted else 0)
        if wanted and matches[-1] == len(wanted) and 2 * len(row) > max(map(len, filled)):
            break
    if any(matches):
        best = max(range(len(matches)), key=lambda i: (matches[i], len(filled[i])))
        return best, matches[best]
    widest = max(map(len, filled), default=0)
    return next((i for i, row in enumerate(filled) if len(row) > 0.6 * widest), 0), 0


def sheet_table(
    name: str, titles: list[str], columns: list[pa.ChunkedArray], rows: np.ndarray, decimal: str | None
) -> Table:
    """The table of a sheet or a text file, whose `rows` have these numbers, without empty rows and totals."""
    empty = np.arange(len(rows))
    for position, column in enumerate(columns):
        if not len(empty):
            break
        values = column.take(empty) if position else column
        if is_text(values):
            blank = pc.fill_null(pc.equal(pc.binary_length(pc.ascii_trim_whitespace(values)), 0), True)
        else:
            blank = pc.is_null(values)
        empty = empty[blank.to_numpy()]
    kept, skipped = np.delete(np.arange(len(rows)), empty), {}
    if len(kept):
        skipped["Empty row"] = rows[empty[empty < kept[-1]]]
        first = next(cell for column in columns if (cell := str(column[kept[-1]].as_py() or 0)))
        if _TOTALS.fullmatch(fold(first)):
            skipped["Row of totals"], kept = rows[kept[-1:]], kept[:-1]
    if not len(kept):
        raise InputError(f"{name} has no rows of data.")
    skipped = {reason: numbers for reason, numbers in skipped.items() if len(numbers)}
    table = Table.of(name, titles, columns, decimal=decimal, skipped=skipped)
    return replace(table, rows=rows).subset(kept)
