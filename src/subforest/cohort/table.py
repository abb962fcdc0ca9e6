"""A file's columns, each read on demand as numbers, dates or labels. Errors name file, column and rows."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subforest.cohort.column_names import named_for_birth
from subforest.cohort.missing_codes import means_unknown
from subforest.cohort.values import cells, dates, numbers
from subforest.cohort.values.cells import Unusable
from subforest.cohort.values.labels import read_labels
from subforest.cohort.values.precision import as_doubles, without_widening
from subforest.cohort.values.recoding import Recoding, empty_cells, note_merged, recoded
from subforest.cohort.values.spelling import MISSING_WORDS, TRUTH, fold, tidy
from subforest.core.disclosure import MIN_CATEGORY, patients_per_level
from subforest.core.errors import InputError
from subforest.core.notes import Severity, note
from subforest.core.phrases import counted, listing, quoted

SAMPLE = 2000  # cells that tell what kind of column this is
UNNAMED = "unnamed column"
_PADDED = re.compile(r"0\d")  # a few whole numbers with leading zeros are codes, not measurements


class ColumnError(InputError):
    """A column that cannot be read as asked. `problem` can follow 'it', and names no cell or row."""

    problem = ""


@dataclass(frozen=True)
class Table:
    """The cells of a file, whatever its format, and the options by which they are read."""

    name: str
    stored: dict[str, pa.ChunkedArray]
    rows: np.ndarray  # as a spreadsheet numbers them; in other formats, records from 1
    positions: np.ndarray  # of these rows among the stored ones, rising
    spellings: dict[str, list[str]]  # folded name -> names
    unit_names: list[str]  # the columns that are named like 'creatinine_unit'
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # column -> code -> label
    variable_labels: dict[str, str] = field(default_factory=dict)  # column -> its name for people
    units: dict[str, str] = field(default_factory=dict)  # column -> its unit, as far as it has been read
    declared_missing: dict[str, np.ndarray] = field(default_factory=dict)  # column -> cells coded as unknown
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # reason -> rows that are no patient's
    decimal: str | None = "point"  # None if the file leaves it open
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # VALUE, or COLUMN=VALUE
    detection_limits: bool = False
    id: str | None = None  # the column that tells whose each row is, if some patients fill several

    @classmethod
    def of(cls, name: str, titles: Sequence[str], columns: Sequence[Any], **fields: Any) -> "Table":
        """A table of these columns, with records numbered from 1. Any `fields` go by the tidied titles."""
        positions = np.arange(len(columns[0]) if columns else 0)
        cells.check_size(name, len(positions), len(titles))
        if not len(positions):
            raise InputError(f"{name} has no rows of data.")
        stored, spellings = {}, defaultdict(list)
        for number, (title, column) in enumerate(zip(titles, map(cells.as_column, columns), strict=True), 1):
            if not tidy(title) and column.null_count == len(column):
                continue
            title = tidy(title) or f"{UNNAMED} {number}"
            if title == "Complete?" and title in stored:  # REDCap's heading for every form
                title = f"{title} {number}"
            if title in stored:
                raise InputError(f"{name} has two columns named {quoted(title)}: rename or remove one.")
            stored[title] = column
            spellings[fold(title)].append(title)
        unit_names = [title for title in stored if "unit" in title.lower() or "uom" in title.lower()]
        return cls(name, stored, positions + 1, positions, dict(spellings), unit_names, **fields)

    @property
    def names(self) -> list[str]:
        return list(self.stored)

    @property
    def synthetic(self) -> bool:
        """Whether a column `synthetic` says yes, as in the kidney example."""
        labels = self.labels("synthetic").categories if "synthetic" in self else ()
        return set(map(fold, labels)) in ({"yes"}, {"true"})

    def read_like(self, reading: dict[str, Any]) -> "Table":
        """This table, to be read as the cohort was whose `covariates.attrs["reading"]` is given."""
        return replace(
            self.recoded({name: each for name, each in reading.get("recode", {}).items() if name in self}),
            missing=(*self.missing, *reading.get("missing", ())),
            detection_limits=self.detection_limits or reading.get("detection_limits", False),
        )

    def recoded(self, recodings: dict[str, Recoding]) -> "Table":
        """This table, with some cells of these columns replaced."""
        stored = dict(self.stored) if recodings else self.stored
        for name, recoding in recodings.items():
            with self._naming(name := self.find(name)):
                stored[name] = recoded(stored[name], self.value_labels.get(name, {}), recoding)
        return replace(self, stored=stored)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return column in self.stored or fold(column) in self.spellings

    def find(self, column: str) -> str:
        """The file's own spelling of a column's name."""
        if column in self.stored:
            return column
        found = self.spellings.get(fold(column), [])
        if len(found) == 1 or tidy(column) in found:
            return found[0] if len(found) == 1 else tidy(column)
        close = found or [
            self.spellings[key][0] for key in difflib.get_close_matches(fold(column), self.spellings)
        ]
        hint = f"did you mean {' or '.join(map(quoted, close))}?"
        columns = f"its columns are {listing(map(quoted, self.stored), 12)}."
        raise InputError(f"{self.name} has no column {quoted(column)}; {hint if close else columns}")

    def find_all(self, columns: str | Iterable[str] | None) -> list[str]:
        """The file's own spellings. An entry that is not itself a name may list several, between commas."""
        entries = [columns] if isinstance(columns, str) else [str(entry) for entry in columns or ()]
        names = (name for entry in entries for name in ([entry] if entry in self else entry.split(",")))
        return list(dict.fromkeys(self.find(name) for name in names if name.strip()))

    def subset(self, mask: np.ndarray | slice) -> "Table":
        return replace(self, rows=self.rows[mask], positions=self.positions[mask])

    def with_columns(self, columns: dict[str, tuple["Table", str, np.ndarray]]) -> "Table":
        """These rows with other cells. Each column is some rows of a table's column, with -1 for no cell."""
        stored, books, labels, declared = (dict[str, Any]() for _ in range(4))
        for name, (table, old, rows) in columns.items():
            stored[name] = table.column(old).take(pa.array(rows, mask=rows < 0))
            books |= {name: table.value_labels[old]} if old in table.value_labels else {}
            labels |= {name: table.variable_labels[old]} if old in table.variable_labels else {}
            if old in table.declared_missing:
                declared[name] = table.declared_missing[old][table.positions[rows]] & (rows >= 0)
        new = Table.of(self.name, list(stored), list(stored.values()))
        cells = {key: getattr(new, key) for key in ("stored", "positions", "spellings", "unit_names")}
        return replace(self, **cells, value_labels=books, variable_labels=labels, declared_missing=declared)

    def repeated(self, rows: np.ndarray, names: Iterable[str]) -> "Table":
        """Those of the columns that there are, in these rows, which may repeat."""
        columns = {name: (self, name, rows) for name in map(self.find, filter(self.__contains__, names))}
        return replace(self, rows=self.rows[rows]).with_columns(columns)

    def column(self, column: str) -> pa.ChunkedArray:
        """These rows' cells, as stored."""
        values = self.stored[self.find(column)]
        return values if len(values) == len(self) else cells.take(values, self.positions)

    def empty(self, column: str) -> np.ndarray:
        """Marks the cells that were left empty, unlike those with a code for unknown."""
        declared = self.declared_missing.get(self.find(column))
        return empty_cells(self.column(column)) & (True if declared is None else ~declared[self.positions])

    def text(self, column: str) -> pd.Series:
        """The cells as they were written, as an identifier needs."""
        with self._naming(column):
            return pc.utf8_trim_whitespace(cells.as_text(self.column(column))).to_pandas()

    def numbers(self, column: str) -> np.ndarray:
        """The column as float64, with NaN where missing. A unit in its cells is recorded in `units`."""
        column = self.find(column)
        values, missing = self.column(column), self.missing_in(column)
        unit = self.units.get(column, "")
        with self._naming(column):
            if pa.types.is_duration(values.type):
                result, unit = values.to_numpy() / np.timedelta64(1, "D"), "days"
            elif cells.is_number(values):
                result = as_doubles(values)
            elif (result := numbers.plain_numbers(text := cells.as_text(values), self.decimal)) is None:
                result, unit = numbers.spelled_numbers(text, self.decimal, missing, self.detection_limits)
        if unit:
            self.units[column] = unit
        result = without_widening(result)
        self.refuse(np.isinf(result), column, "is infinite")
        unknown = [code for code, label in self.value_labels.get(column, {}).items() if means_unknown(label)]
        codes = numbers.among([*missing, *unknown])
        if codes:
            return np.where(np.isin(result, codes), np.nan, result)
        return np.require(result, requirements="W")  # Arrow's own memory is read-only

    def labels(self, column: str, merge: bool = True) -> pd.Categorical:
        """The column as categories of text. Where the file labels its codes, these are the labels."""
        column = self.find(column)
        with self._naming(column):
            result, merged = read_labels(
                self.column(column), self.value_labels.get(column, {}), self.missing_in(column), merge
            )
        if merged:
            common = self.common_categories(result)
            note_merged(column, {rare: usual for rare, usual in merged.items() if usual in common})
        return result

    def common_categories(self, values: pd.Categorical) -> pd.Index:
        """Those of a column's categories that enough patients have for a report to name them."""
        patient = self.patients()
        return values.categories[
            patients_per_level(values.codes, len(values.categories), patient) >= MIN_CATEGORY
        ]

    def patients(self) -> np.ndarray | None:
        """A number for each row's patient, or None if each has one row. A row without an id is its own."""
        if self.id is None:
            return None
        codes = self.codes(self.id)
        return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)

    def dates(self, column: str, beside: Sequence[str] = ()) -> np.ndarray:
        """The column as datetime64, with NaT where missing. Those `beside` help to tell days from months,
        and the century of a birth."""
        values, missing = self.column(column), self.missing_in(column)
        if not missing and (plain := dates.plain_dates(values)) is not None:
            return plain
        with self._naming(column):
            order = self.date_order or dates.date_order([self.column(name) for name in (column, *beside)])
            later = [name for name in beside if named_for_birth(column) and not named_for_birth(name)]
            serials = any(dates.are_serials(self.column(name)) for name in later)
            found = dates.spelled_dates(self.find(column), values, order, missing, serials)
        if not later:
            return found
        first = np.fmin.reduce([self.dates(name, beside) for name in later])
        return dates.in_their_century(found, self.text(column), first)

    def typed(self, column: str) -> np.ndarray | pd.Categorical:
        """Numbers or labels, as the column is meant."""
        return self.numbers(column) if self.kind(column) == "numbers" else self.labels(column)

    def kind(self, column: str) -> str:
        """What a sample of the column holds: 'numbers', 'labels', 'dates' or 'other'."""
        column = self.find(column)
        values = self.stored[column]
        if pa.types.is_dictionary(values.type):
            return "labels"
        if cells.is_date(values):
            return "dates"
        if cells.is_number(values) and column not in self.value_labels:
            return "numbers"
        if not cells.is_text(values) and not cells.is_number(values):
            return "other"
        values = self.column(column)
        if cells.is_text(values) and numbers.begins_with_decimals(values):
            return "numbers"
        values = values.drop_null() if values.null_count else values
        if len(values) > SAMPLE:
            values = cells.take(values, np.linspace(0, len(values) - 1, SAMPLE).astype(int))
        return self._kind_of(column, cells.as_text(values))

    def holds_dates(self, column: str) -> bool:
        """Whether a column that may hold times or dates holds dates, perhaps as serial numbers."""
        kind = self.kind(column)
        return kind == "dates" or (kind == "numbers" and bool(np.any(self.numbers(column) > 25_000)))

    def is_factor(self, column: str) -> bool:
        """Whether the file declares the column's levels, and so their order."""
        column = self.find(column)
        return pa.types.is_dictionary(self.stored[column].type) or column in self.value_labels

    def is_logical(self, column: str) -> bool:
        """Whether a column of numbers is written as TRUE and FALSE."""
        values = self.stored[self.find(column)]
        first = values.slice(0, 100).drop_null().slice(0, 3).to_pylist() if cells.is_text(values) else []
        return pa.types.is_boolean(values.type) or any(cell.strip().lower() in TRUTH for cell in first)

    def codes(self, column: str) -> np.ndarray:
        """A number from 0 for each distinct cell, as identifiers need, and -1 where it is missing."""
        values = self.column(column)
        with self._naming(column):
            if not cells.is_number(values):
                values = pc.utf8_trim_whitespace(cells.as_text(values))
        encoded = pc.dictionary_encode(values).combine_chunks()
        text = pc.utf8_lower(cells.as_text(pa.chunked_array([encoded.dictionary])).fill_null(""))
        absent = pc.is_in(text, pa.array(MISSING_WORDS | self.missing_in(column))).to_numpy()
        index = encoded.indices.fill_null(len(absent)).to_numpy()
        return np.where(np.append(absent, True)[index], -1, index)

    def repeats(self, column: str) -> np.ndarray:
        """Marks the rows whose cell is also another row's."""
        if cells.rises(self.column(column)):  # identifiers mostly do, which saves hashing them
            return np.zeros(len(self), bool)
        codes = self.codes(column)
        return (np.bincount(codes + 1)[codes + 1] > 1) & (codes >= 0)

    def refuse(self, bad: np.ndarray, column: str, problem: str, remedy: str = "") -> None:
        """Raise if any row is bad. `problem` follows the column's name: 'is negative'."""
        if bad.any():
            raise self.error(column, problem, remedy, bad)

    def _kind_of(self, column: str, sample: pa.ChunkedArray) -> str:
        book, missing = self.value_labels.get(column), self.missing_in(column)
        tally = pc.value_counts(sample)
        if len(tally) > 30 and not book and numbers.plain_numbers(sample, "point") is not None:
            return "numbers"
        counts: Counter[str] = Counter()
        for cell, count in zip(*(part.to_pylist() for part in tally[:200].flatten()), strict=True):
            counts[numbers.clean(cell or "")] += count
        present = {
            cell: count for cell, count in counts.items() if cell not in MISSING_WORDS and cell not in missing
        }
        if book and 2 * len(present.keys() & {numbers.clean(code) for code in book}) > len(present):
            return "labels"
        if len(present) <= 30 and all(map(str.isdigit, present)) and any(map(_PADDED.match, present)):
            return "labels"
        if 2 * sum(map(dates.is_date_text, present)) > len(present):
            return "dates"
        if numbers.are_numbers(present) or not (present or counts.keys() & {"unknown", "missing"}):
            return "numbers"
        return "labels"

    def missing_in(self, column: str) -> frozenset[str]:
        """The values that the user says mean missing in this column."""
        words = []
        for entry in self.missing:
            name, equals, value = entry.rpartition("=")
            if not equals or name not in self:
                words.append(entry)
            elif fold(name) == fold(column):
                words.append(value)
        return frozenset(map(numbers.clean, words))

    @contextmanager
    def _naming(self, column: str) -> Iterator[None]:
        """Turn a fault in the cells into an error that names the file, the column and the rows."""
        try:
            yield
        except Unusable as fault:
            examples = f" ({fault.examples})" if fault.examples else ""
            error = self.error(column, fault.problem + examples, fault.remedy, fault.bad)
            error.problem = fault.problem
            raise error from None

    def error(
        self, column: str, problem: str, remedy: str = "", bad: np.ndarray | None = None
    ) -> ColumnError:
        where = "" if bad is None else f" in {row_list(self.rows[bad])}"
        remedy = f"; {remedy}" if remedy else ""
        name = quoted(self.find(column))
        error = ColumnError(f"{self.name}: column {name} {problem}{where}{remedy}.")
        error.problem = problem
        return error


def row_list(rows: np.ndarray) -> str:
    return f"{'rows' if len(rows) > 1 else 'row'} {listing(rows.tolist())}"


def note_left_out(reason: str, rows: np.ndarray, severity: Severity = "remark") -> None:
    why = reason[:1].lower() + reason[1:]
    note(
        "left-out", f"{counted(len(rows), 'row')} left out ({why}).", severity, aside=f"See {row_list(rows)}."
    )
