"""Excel and OpenDocument workbooks, read as their user sees them."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from subforest.cohort.files.layout import HEAD, find_header, sheet_table
from subforest.cohort.table import Table
from subforest.cohort.values.cells import as_column, check_size
from subforest.cohort.values.numbers import decimal_mark
from subforest.cohort.values.spelling import fold
from subforest.core.errors import InputError
from subforest.core.limits import MAX_BYTES
from subforest.core.phrases import listing, option, quoted


def read_workbook(path: Path, wanted: frozenset[str], sheet: str | None) -> Table:
    """The sheet that is named, or else the visible one that has the `wanted` columns."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        _check_archive(path)
    with CalamineWorkbook.from_path(path) as book:
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        titles = (
            visible if sheet is None else [name for name in book.sheet_names if fold(name) == fold(sheet)]
        )
        if not titles:
            there = listing(map(quoted, book.sheet_names), 10)
            raise InputError(f"{path.name} has no sheet {quoted(sheet)}, only {there}.")
        sheets = {title: book.get_sheet_by_name(title) for title in titles}
        heads = {title: _rows(each, HEAD) for title, each in sheets.items() if each.height}
        if not heads:
            raise InputError(f"{path.name} is empty.")
        found = {title: find_header(head, wanted) for title, head in heads.items()}
        best = [title for title in found if found[title][1] == max(matches for _, matches in found.values())]
        if len(best) > 1:
            there = listing(map(quoted, best))
            raise InputError(f"{path.name} has the sheets {there}: choose with {option('sheet')}.")
        rows = _rows(sheets[best[0]])
    at = found[best[0]][0]
    while rows[at + 1 : at + 2] == [rows[at]]:  # a header that is merged over two rows
        at += 1
    grid = np.array(rows[at + 1 :], dtype=object).reshape(-1, len(rows[at]))
    grid[grid == ""] = None
    names = [str(name) for name in rows[at]]
    columns = [as_column(column) for column in grid.T]
    # Numbers that were typed as text may follow any country's custom, as in a file with semicolons.
    decimal = decimal_mark((cell for cell in grid[:HEAD].flat if isinstance(cell, str)), ";")
    return sheet_table(path.name, names, columns, np.arange(len(grid)) + at + 2, decimal)


def _rows(sheet: Any, limit: int | None = None) -> list[list[Any]]:
    """The sheet's rows. A cell that is merged over several rows is in each of them."""
    rows = sheet.to_python(skip_empty_area=False, nrows=limit)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _check_archive(path: Path) -> None:
    """Refuse a workbook that is too large. A sheet is loaded as the full rectangle that its cells span."""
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
