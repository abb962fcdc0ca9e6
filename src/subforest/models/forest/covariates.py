"""Turns users' covariates into the builder's numbers, the same way at fit and at prediction."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS
from subforest.core.phrases import listing


@dataclass(frozen=True)
class Coding:
    names: list[str]
    by_name: bool  # false if the training covariates came without names
    categories: dict[str, list[str]]  # a level is coded by its index here
    ordered: list[str]  # the categorical columns whose order means something

    @classmethod
    def learn(cls, x: Any) -> "Coding":
        table = as_table(x)
        if len(table) > MAX_ROWS or not 0 < table.shape[1] <= MAX_COLUMNS:
            raise InputError(
                f"X has {len(table):,} rows and {table.shape[1]:,} columns; a model takes up to "
                f"{MAX_ROWS:,} rows and from 1 to {MAX_COLUMNS:,} columns."
            )
        _refuse_repeats(table.columns)
        found = {name: _find_levels(table[name]) for name in _not_numbers(table)}
        categories = {name: levels for name, levels in found.items() if levels is not None}
        ordered = [name for name in categories if getattr(table[name].dtype, "ordered", False)]
        return cls(list(table.columns), isinstance(x, pd.DataFrame), categories, ordered)

    def levels(self) -> np.ndarray:
        """Each column's number of levels, or 0 if the trees can take it as a number."""
        ordered = set(self.ordered)
        counts = np.array(
            [0 if n in ordered else len(self.categories.get(n, ())) for n in self.names], np.int64
        )
        return counts * (counts > 2)

    def encode(self, x: Any) -> np.ndarray:
        """A new (rows, columns) float64 array, with NaN for missing values and unseen categories."""
        table = self._match(x)
        special = self.categories.keys() | _not_numbers(table)
        plain = ~table.columns.isin(special)
        out = np.empty(table.shape)
        if special:
            out[:, plain] = table.loc[:, plain].to_numpy(np.float64, na_value=np.nan)
        else:
            out[:] = table.to_numpy(np.float64)
        for position in np.flatnonzero(~plain):
            column, levels = table.iloc[:, position], self.categories.get(self.names[position])
            out[:, position] = _as_numbers(column) if levels is None else _as_indices(column, levels)
        if np.isinf(out).any():
            position = np.isinf(out).any(axis=0).argmax()
            rows = listing(table.index[np.isinf(out[:, position])])
            raise InputError(f"Column {self.names[position]!r} is infinite in rows {rows}.")
        return out

    def grid(self, name: str, coded: np.ndarray, values: Any = None) -> tuple[list[Any], np.ndarray]:
        """Values of one column, as users know them and as coded. By default, up to 20 that span `coded`."""
        levels = self.categories.get(name)
        if values is not None:
            column = pd.Series(values, name=name)
            return list(values), _as_numbers(column) if levels is None else _as_indices(column, levels)
        present = coded[~np.isnan(coded)]
        chosen, counts = np.unique(present, return_counts=True)
        if levels is not None:
            chosen = np.sort(chosen[np.argsort(-counts, kind="stable")[:20]])
            return [levels[int(index)] for index in chosen], chosen
        if len(chosen) > 20:
            chosen = np.unique(np.quantile(present, np.linspace(0.025, 0.975, 20), method="nearest"))
        return chosen.tolist(), chosen

    def _match(self, x: Any) -> pd.DataFrame:
        table = as_table(x)
        if not (self.by_name and isinstance(x, pd.DataFrame)):
            if table.shape[1] != len(self.names):
                raise InputError(f"X has {table.shape[1]} columns, but the model has {len(self.names)}.")
            return table.set_axis(self.names, axis=1)
        if list(table.columns) == self.names:
            return table
        if absent := [name for name in self.names if name not in table.columns]:
            raise InputError(f"The model needs columns that are not there: {listing(map(repr, absent))}.")
        table = table[self.names]
        _refuse_repeats(table.columns)
        return table


def as_table(x: Any) -> pd.DataFrame:
    """Covariates as a DataFrame with text for column names."""
    if isinstance(x, pd.DataFrame):
        return x.set_axis([str(name) for name in x.columns.tolist()], axis=1)
    array = x.toarray() if hasattr(x, "toarray") else np.asarray(x)
    if array.ndim != 2:
        raise InputError(
            f"X needs a row per subject and a column per covariate, not the shape {array.shape}."
        )
    return pd.DataFrame(array, columns=[f"x{j}" for j in range(array.shape[1])], copy=False)


def _refuse_repeats(names: pd.Index) -> None:
    if names.has_duplicates:
        raise InputError(f"X has more than one column named {listing(map(repr, names[names.duplicated()]))}.")


def _not_numbers(table: pd.DataFrame) -> list[str]:
    dtypes = table.dtypes.tolist()
    odd = {dtype for dtype in set(dtypes) if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf")}
    return (
        [name for name, dtype in zip(table.columns.tolist(), dtypes, strict=True) if dtype in odd]
        if odd
        else []
    )


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the column's labels. Missing rows point at the last label, which is empty."""
    codes, values = pd.factorize(column)
    return codes, [*map(_label, values.tolist()), ""]


def _label(value: Any) -> str:
    """1, 1.0 and "1" are one level, whichever way a file happened to store it."""
    return (
        str(int(value))
        if isinstance(value, float | np.floating) and value.is_integer()
        else str(value).strip()
    )


def _find_levels(column: pd.Series) -> list[str] | None:
    """A column's levels, or None if it holds numbers."""
    kind, declared = types.infer_dtype(column), isinstance(column.dtype, pd.CategoricalDtype)
    if kind.startswith(("date", "time", "period", "interval", "complex")):
        raise InputError(
            f"Column {column.name!r} holds {kind} values; turn them into numbers, or leave it out."
        )
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return None
    codes, labels = _distinct(column)
    levels = sorted(set(labels) - {""}, key=lambda label: (len(label) if label.isdigit() else np.inf, label))
    if not declared:
        present = (np.array(labels, object) != "")[codes]
        numbers = pd.to_numeric(np.array(labels, object), errors="coerce")[codes[present]]
        if 2 * np.isfinite(numbers).sum() >= present.sum():
            return None
        if len(levels) >= 20 and len(levels) == present.sum():
            raise InputError(
                f"Column {column.name!r} differs in every row, like an identifier; leave it out."
            )
    if len(levels) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {len(levels):,} categories; the limit is {MAX_CATEGORIES:,}."
        )
    if declared and column.cat.ordered:
        return list(dict.fromkeys(filter(None, map(_label, column.cat.categories.tolist()))))
    return levels


def _as_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, values = pd.factorize(column)
    numbers = np.append(pd.to_numeric(np.array(values, object), errors="coerce").astype(np.float64), np.nan)
    unread = [i for i in np.flatnonzero(np.isnan(numbers[:-1])) if _label(values[i])]
    if unread:
        raise InputError(
            f"Column {column.name!r} holds numbers, but also {listing(repr(values[i]) for i in unread)} "
            f"in rows {listing(column.index[np.isin(codes, unread)])}; replace these, or fit with it "
            "as a categorical."
        )
    return numbers[codes]


def _as_indices(column: pd.Series, levels: list[str]) -> np.ndarray:
    codes, labels = _distinct(column)
    known = {level: float(index) for index, level in enumerate(levels)} | {"": np.nan}
    if unseen := [i for i, label in enumerate(labels) if label not in known]:
        warnings.warn(
            f"Column {column.name!r} has {np.isin(codes, unseen).sum()} values in categories not seen in "
            f"training ({listing(repr(labels[i]) for i in unseen)}); they are treated as missing.",
            stacklevel=2,
        )
    return np.array([known.get(label, np.nan) for label in labels])[codes]
