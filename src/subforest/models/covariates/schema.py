"""The one way in which covariates become numbers, in training and for new patients.

Files and tables alike are read by the cohort reader's `Table`, so the command and the library agree.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from subforest.cohort.reader import read_table
from subforest.cohort.table import ColumnError, Table
from subforest.cohort.values.cells import as_column
from subforest.cohort.values.labels import matcher
from subforest.cohort.values.numbers import among
from subforest.cohort.values.recoding import note_tick_boxes, tick_box
from subforest.cohort.values.spelling import loose
from subforest.core.disclosure import MIN_CATEGORY, patients_per_level
from subforest.core.errors import InputError, gathering_errors, raise_later
from subforest.core.inputs import as_pandas
from subforest.core.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import counted, listing, quoted
from subforest.models.covariates.description import Description
from subforest.models.covariates.flags import UNSEEN_CATEGORY, add_flag, flag_rows, plausible
from subforest.models.covariates.new_columns import read_levels, read_numbers, screen_file, with_tick_boxes
from subforest.models.covariates.summaries import summarise
from subforest.stats.piecewise.design_effects import one_row_each

_FEW_CELLS = 500
_PLAIN_TYPES = {type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]}


class Coded(NamedTuple):
    """Covariates that `Schema.read` has coded. They can stand for X, which is then not read again."""

    x: np.ndarray
    unseen: tuple[tuple[str, np.ndarray], ...] = ()  # a column, and its rows whose category is no known level


class Schema(Description):
    """A description of covariates that can be learnt from a table, and can code another in the same way."""

    @classmethod
    def learn(
        cls, X: Any, keep_rare: bool = False, outcome: Outcome | None = None
    ) -> tuple[Self, np.ndarray]:
        """The schema of training covariates, and those coded. Rare levels are missing, unless kept.

        The `outcome` says which rows are one patient's, since what is rare or usual goes by people.
        """
        frame, by_name = _as_frame(X)
        outcome = outcome if outcome is not None and len(outcome) == len(frame) else None  # `fit` refuses it
        patient = None if outcome is None else outcome.patient
        if not 0 < len(frame) <= MAX_ROWS or not 0 < frame.shape[1] <= MAX_COLUMNS:
            raise InputError(
                f"X has {len(frame):,} rows and {frame.shape[1]:,} columns; a model takes up to "
                f"{MAX_ROWS:,} rows and from 1 to {MAX_COLUMNS:,} columns."
            )
        _refuse_repeats(names := frame.columns.tolist())
        reading = dict(frame.attrs.get("reading", {}))
        from_text = set(reading.pop("text", ()))
        incomplete = compress(names, frame.isna().to_numpy().any(axis=0) & reading.get("tick_boxes", True))
        if ticks := {name: box for name in incomplete if (box := tick_box(as_column(frame[name])))}:
            note_tick_boxes(sorted(ticks.keys() - reading.get("recode", {}).keys()))
            reading["recode"] = reading.get("recode", {}) | ticks
        self = cls(names, by_name, {}, [], reading)
        x, unread = self._split(frame)
        for position, name, table in unread:
            labels = _training_labels(table, name, frame[name].dtype)
            if labels is not None and (name in from_text or not table.is_factor(name)):
                labels = labels.reorder_categories(_as_r_sorts(labels.categories))
            x[:, position] = (
                table.numbers(name) if labels is None else self._levels(name, labels, keep_rare, patient)
            )
        self._describe(x if outcome is None else x[one_row_each(outcome)])
        return self, x

    def encode(self, X: Any) -> np.ndarray:
        """A new (rows, columns) float64 array, with NaN for missing values and unseen categories."""
        return self.read(X).x

    def read(self, X: Any) -> Coded:
        """As `encode`, with the rows of unseen categories."""
        if isinstance(X, Coded):
            return X._replace(x=X.x.copy())
        if (x := self._encode_clean(X)) is not None:
            return Coded(x)
        x, unread = self._split(self._match(X))
        unseen = []
        with gathering_errors():
            for position, name, table in unread:
                try:
                    if name in self.categories:
                        x[:, position], rows = read_levels(self, table, name)
                        unseen += [(name, rows)] if rows.any() else []
                    else:
                        x[:, position] = read_numbers(self, table, name)
                except ColumnError as error:
                    raise_later(error)
                    x[:, position] = self.typical.get(name, np.nan)  # for the checks that are still to come
            if isinstance(X, Table):
                screen_file(self, X, x)
        return Coded(x, tuple(unseen))

    def flagged(self, X: Any) -> tuple[np.ndarray, dict[int, str]]:
        """The coded covariates and the flags of odd rows. The array may be X's own: do not change it."""
        large = isinstance(X, pd.DataFrame | np.ndarray) and X.size > _FEW_CELLS
        if large and not (self.categories or self.reading.get("missing")):
            X = self._match(X)
            if set(map(type, X.dtypes.tolist())) <= _PLAIN_TYPES and plausible(self, x := X.to_numpy(float)):
                return x, {}
        x, unseen = self.read(X)
        flags = flag_rows(self, x)
        for name, rows in unseen:
            add_flag(flags, rows, f"{name} {UNSEEN_CATEGORY}")
        return x, flags

    def typical_of(self, x: np.ndarray) -> np.ndarray:
        """The typical patient among those of x, coded."""
        return summarise(x, self._unordered()).typical

    def _unordered(self) -> list[int]:
        names = self.categories.keys() - self.ordered
        return [i for i, name in enumerate(self.names) if name in names]

    def _describe(self, x: np.ndarray) -> None:
        summary = summarise(x, self._unordered())
        for kept, spans in (self.ranges, summary.plausible), (self.usual, summary.usual):
            for name, span in zip(self.names, spans.tolist(), strict=True):
                if name not in self.categories and not math.isnan(span[0]):
                    kept[name] = span
        values = zip(self.names, summary.typical.tolist(), strict=True)
        self.typical.update({name: value for name, value in values if not math.isnan(value)})
        self.codes.extend(self.names[i] for i in summary.codes if self.names[i] not in self.categories)

    def _levels(
        self, name: str, labels: pd.Categorical, keep_rare: bool, patient: np.ndarray | None
    ) -> np.ndarray:
        """Record the levels of a column, and give each row's."""
        heads = patients_per_level(labels.codes, len(labels.categories), patient)
        counts = dict(zip(labels.categories, heads.tolist(), strict=True))
        levels = [level for level, count in counts.items() if count]
        if rare := [level for level in levels if counts[level] < MIN_CATEGORY]:
            if keep_rare:
                self.rare[name] = rare
            else:
                levels = [level for level in levels if counts[level] >= MIN_CATEGORY]
                values = counted(sum(counts[level] for level in rare), "value")
                text = f"Column {quoted(name)} has {values} in categories of under {MIN_CATEGORY} subjects"
                note("rare-category", f"{text}; they are treated as missing.")
        self.categories[name] = levels
        if labels.ordered:
            self.ordered.append(name)
        index = {level: i for i, level in enumerate(levels)}
        return np.array([*(index.get(label, np.nan) for label in labels.categories), np.nan])[labels.codes]

    def _encode_clean(self, X: Any) -> np.ndarray | None:
        """A shortcut for a few patients whose cells need no reading, as making a table takes milliseconds.

        It gives up at anything but the model's own names and levels, finite numbers and empty cells.
        """
        if isinstance(X, dict):
            names, rows = list(X), [list(X.values())]
        elif isinstance(X, pd.DataFrame) and 0 < X.size <= _FEW_CELLS:
            names, rows = X.columns.tolist(), _cells(X)
        else:
            return None
        places = {name: i for i, name in enumerate(names) if isinstance(name, str)}
        if not self.by_name or len(places) < len(names) or not places.keys() >= set(self.names):
            return None
        cells = [self._clean_cell(name, row[places[name]]) for row in rows for name in self.names]
        return None if None in cells else np.array(cells, np.float64).reshape(len(rows), -1)

    def _clean_cell(self, name: str, cell: Any) -> float | None:
        if cell is None or (type(cell) is float and math.isnan(cell)):
            return None if name in self.reading.get("recode", ()) else math.nan
        if type(cell) in (int, float) and abs(cell) < 1e15 and name not in self.categories:
            return None if repr(cell + 0.0) in self._missing_codes else cell
        return self._level_codes.get(name, {}).get(str(cell)) if type(cell) in (int, str) else None

    def _clean_labels(self, name: str, column: pd.Series) -> np.ndarray | None:
        """The codes of a column that holds only the model's own levels, spelt as it spells them."""
        if isinstance(values := column.array, pd.Categorical):
            places, labels = values.codes, values.categories
        elif isinstance(column.dtype, pd.StringDtype):
            places, labels = values.factorize()
        else:
            return None
        codes = [self._clean_cell(name, label) for label in labels.tolist()]
        return None if None in codes else np.array([*codes, np.nan]).take(places)

    @cached_property
    def _level_codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {level: i for i, level in enumerate(levels) if loose(level) not in self._missing_codes}
            for name, levels in self.categories.items()
        }

    @cached_property
    def _missing_codes(self) -> set[str]:
        """The codes that stand for missing in any column."""
        return {loose(entry.rpartition("=")[2]) for entry in self.reading.get("missing", ())}

    def _match(self, X: Any) -> pd.DataFrame | Table:
        """The model's columns: by name where both sides have names, and otherwise by position."""
        if isinstance(X, pd.DataFrame) and X.columns.equals(self.columns):
            return X
        source, named = (X, True) if isinstance(X, Table) else _as_frame(X)
        if isinstance(source, Table) and not self.by_name:
            raise InputError("The model was fitted without column names, so it cannot be matched to a file.")
        if isinstance(source, pd.DataFrame) and not (named and self.by_name):
            if source.shape[1] != len(self.names):
                raise InputError(f"X has {source.shape[1]} columns, but the model has {len(self.names)}.")
            return source.set_axis(self.columns, axis=1)
        if isinstance(source, pd.DataFrame):
            found = matcher(source.columns) if not set(self.names) <= set(source.columns) else str
            spelled = {name: found(name) for name in self.names}
        else:
            spelled = {name: name if name in source else None for name in self.names}
        if absent := [quoted(name) for name in self.names if spelled[name] is None]:
            where = source.name if isinstance(source, Table) else "X"
            raise InputError(f"{where} lacks the model's columns {listing(absent, 10)}.")
        if isinstance(source, Table):
            return with_tick_boxes(self, source)
        source = source[list(spelled.values())]
        _refuse_repeats(source.columns.tolist())
        return source.set_axis(self.columns, axis=1)

    def _split(self, source: pd.DataFrame | Table) -> tuple[np.ndarray, list[tuple[int, str, Table]]]:
        """The array to fill, with plain numbers in place; and each other column's place, name and table."""
        x = np.empty((len(source), len(self.names)))
        if isinstance(source, pd.DataFrame):
            filled = self._fill_plain(source, x)
            if filled.all() or not len(source):
                return x, []
            rest = source.take(np.flatnonzero(~filled), axis=1)
            source = replace(read_table(rest), name="X", rows=source.index.to_numpy())
        table = source.read_like(self.reading)
        return x, [(i, name, table) for i, name in enumerate(self.names) if name in table]

    def _fill_plain(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        """Copy the columns that need no reading into x, and mark them."""
        types = list(map(type, frame.dtypes.tolist()))
        plain = np.fromiter(map(_PLAIN_TYPES.__contains__, types), bool) & (not self.reading.get("missing"))
        labelled = [i for i, name in enumerate(self.names) if name in self.categories]
        plain[labelled] = False
        if plain.all():
            x[:] = frame.to_numpy(np.float64)
        else:
            x[:, ~plain] = 0
            if plain.any():
                x[:, plain] = frame.take(np.flatnonzero(plain), axis=1).to_numpy(np.float64)
        if np.isinf(x).any():
            plain &= ~np.isinf(x).any(axis=0)  # the table refuses these, naming the rows
        for i in labelled:
            if (codes := self._clean_labels(self.names[i], frame[self.names[i]])) is not None:
                x[:, i], plain[i] = codes, True
        for name in self.reading.get("recode", {}).keys() & self.names:  # an empty cell may mean no
            i = self.columns.get_loc(name)
            plain[i] &= not np.isnan(x[:, i]).any()
        return plain


def _as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Covariates as a DataFrame with text for column names, and whether those are the user's."""
    X = as_pandas(X)
    if isinstance(X, dict):  # one patient, or columns
        X = pd.DataFrame(X if any(map(np.ndim, X.values())) else [X])
    if isinstance(X, pd.DataFrame):
        names = X.columns.tolist()
        return X if set(map(type, names)) == {str} else X.set_axis(list(map(str, names)), axis=1), True
    array = X.toarray() if hasattr(X, "toarray") else np.asanyarray(X)
    if array.ndim != 2:
        raise InputError(
            f"X needs a row per subject and a column per covariate, not the shape {array.shape}."
        )
    return pd.DataFrame(array, columns=_numbered(array.shape[1]), copy=False), False


def _cells(frame: pd.DataFrame) -> list[list[Any]]:
    """The cells by row, as Python's own types. A single row is far quicker to take as a Series."""
    if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
        return [[cell.item() if isinstance(cell, np.number) else cell for cell in row.tolist()]]
    return frame.to_numpy(object).tolist()


@lru_cache(4)
def _numbered(count: int) -> pd.Index:
    return pd.Index([f"x{j}" for j in range(count)])


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"X has more than one column named {listing(repeated)}.")


def _as_r_sorts(labels: Iterable[str]) -> list[str]:
    """The order of levels that R gives to text, and to numbers. The first is a regression's reference."""
    labels = list(labels)
    if len(values := among(labels)) == len(labels):
        return [label for _, label in sorted(zip(values, labels, strict=True))]
    return sorted(labels, key=lambda label: ([(c.isalnum(), c) for c in label.casefold()], label.swapcase()))


def _training_labels(table: Table, name: str, dtype: Any) -> pd.Categorical | None:
    """A column's categories, or None if it holds numbers."""
    kind, declared = table.kind(name), isinstance(dtype, pd.CategoricalDtype)
    if kind == "numbers":
        return None
    if kind != "labels":
        raise InputError(
            f"Column {quoted(name)} holds {dtype} values; make numbers of them, or leave it out."
        )
    labels = table.labels(name, merge=not declared)
    count = len(labels.categories)
    if not declared and count >= 20 and count == np.count_nonzero(labels.codes >= 0):
        raise InputError(f"Column {quoted(name)} differs in every row, like an identifier; leave it out.")
    if count > MAX_CATEGORIES:
        raise InputError(f"Column {quoted(name)} has {count:,} categories; the limit is {MAX_CATEGORIES:,}.")
    return labels
