"""Cells that stand for other cells: as the user says, or as a tick box or a second spelling shows.

A recoding maps a column's old cells to new ones. The old cell "" stands for all empty ones.
"""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from subforest.cohort.values.cells import distinct, is_number, is_text
from subforest.cohort.values.spelling import EMPTY_MARKS, fold, loose
from subforest.core.notes import note
from subforest.core.phrases import listing, quoted
from subforest.core.vocabulary import MEN, NO, TICKS, WOMEN, YES

Recoding = dict[str, str]

EMPTY = "empty"  # what the user calls an empty cell
_UNTICKED = {"1.0": "0", "yes": "no", "y": "n", "checked": "unchecked", "ja": "nein"}
_IN_A_TICK_BOX = {"", *TICKS, *_UNTICKED}
# Labels mean the same if they are in one set, and the column has no label from outside that pair of sets.
_SYNONYMS = [(MEN, WOMEN), (YES, NO)]


def recoded(column: pa.ChunkedArray, book: dict[str, str], recoding: Recoding) -> pa.ChunkedArray:
    """The column as text, or as a factor if it was one. A cell is found by its code or by its label."""
    cells, index = distinct(column)
    new_of = {_key(old): new for old, new in recoding.items()}
    cells = [new_of.get(_key(cell), new_of.get(_key(book.get(cell, cell)), cell)) for cell in cells]
    levels = list(dict.fromkeys(filter(None, cells)))
    position = {level: i for i, level in enumerate(levels)}
    codes = np.array([position.get(cell, -1) for cell in cells], np.int32)[index]
    is_factor = pa.types.is_dictionary(column.type)
    factor = pa.DictionaryArray.from_arrays(
        codes, pa.array(levels, pa.string()), mask=codes < 0, ordered=is_factor and column.type.ordered
    )
    return pa.chunked_array([factor if is_factor else factor.cast(pa.string())])


def empty_cells(column: pa.ChunkedArray) -> np.ndarray:
    cells, index = distinct(column)
    return np.array([not _key(cell) for cell in cells], bool)[index]


def tick_box(column: pa.ChunkedArray) -> Recoding:
    """For a column that has 1, 'yes' or 'x' where something applies, and is empty where it does not.

    With under five empty cells, or under a tenth, it is taken for a constant with missing values.
    """
    if not (is_text(column) or is_number(column) or pa.types.is_dictionary(column.type)):
        return {}
    # Most columns are plainly something else, which their first cells show.
    if any(cell and _key(str(cell)) not in _IN_A_TICK_BOX for cell in column.slice(0, 3).to_pylist()):
        return {}
    for part in column.slice(0, 100), column:
        cells, index = distinct(part)
        counts = np.bincount(index, minlength=len(cells))
        ticks = {_key(cell) for cell, count in zip(cells, counts, strict=True) if count} - {""}
        if len(ticks) > 1 or not ticks <= _IN_A_TICK_BOX:
            return {}
    if not ticks or counts[[not _key(cell) for cell in cells]].sum() < max(5, len(column) / 10):
        return {}
    (tick,) = ticks
    return {"": "0", tick: "1"} if tick in TICKS else {"": _UNTICKED[tick]}


def note_tick_boxes(names: list[str]) -> None:
    if names:
        note(
            "tick-box", f"Read as tick boxes, in which an empty cell means no: {listing(map(quoted, names))}."
        )


def note_merged(name: str, merged: Recoding) -> None:
    pairs = listing(f"{quoted(rare)} as {quoted(usual)}" for rare, usual in merged.items())
    note("merged", f"In column {quoted(name)}, spellings of one label were merged: {pairs or 'a rare one'}.")


def second_spellings(labels: pd.Categorical) -> Recoding:
    """Each label that is another word for a commoner one, as 'Male' is for 'M'."""
    if not 2 < len(labels.categories) <= 10 or not _vocabulary(labels.categories):
        return {}
    commonest_first = labels.value_counts().sort_values(ascending=False, kind="stable").index.tolist()
    found = {label: same_as(label, commonest_first) for label in commonest_first}
    return {label: usual for label, usual in found.items() if usual is not None and usual != label}


def same_as(label: str, levels: list[str]) -> str | None:
    """The first level that seems to be this label in other words: a synonym, an initial, or without marks."""
    for words in _vocabulary([label, *levels]):
        if fold(label) in words:
            return next((level for level in levels if fold(level) in words), None)
    own = _letters(label)

    def alike(other: str) -> bool:
        short, long = sorted([own, other], key=len)
        return short == long or (short.isalpha() and short == long[0] and len(long) > 3)

    found = [level for level in levels if own and alike(_letters(level))]
    return found[0] if len(found) == 1 else None


def _vocabulary(labels: Iterable[str]) -> tuple[frozenset[str], ...]:
    said = set(map(fold, labels)) - {"unknown", "other", "u"}
    return next((pair for pair in _SYNONYMS if said <= pair[0] | pair[1]), ())


def _letters(label: str) -> str:
    """Without accents, spaces or punctuation between words. Signs such as + and < are kept."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", fold(label)) if not unicodedata.combining(c))
    return re.sub(r"[\s_]|(?<=[a-z])[-./](?=[a-z])", "", plain)


def _key(cell: str) -> str:
    return "" if cell.strip().lower() in EMPTY_MARKS else loose(cell)
