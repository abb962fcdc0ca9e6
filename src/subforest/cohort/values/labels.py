"""Categories from cells. Spellings of one label are merged; nothing but an empty cell is missing."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subforest.cohort.values.cells import distinct
from subforest.cohort.values.spelling import fold, loose, tidy
from subforest.core.level_order import natural

# In a genotype (Aa, AaBb, A/a) the letter case is the information.
_GENOTYPE = re.compile(r"(?:([a-z])\W?\1\W?)+")


def read_labels(
    column: pa.ChunkedArray, value_labels: dict[str, str], missing: frozenset[str], merge: bool
) -> tuple[pd.Categorical, dict[str, str]]:
    """The categories, and the spellings that were read as a more common one."""
    cells, index = distinct(column)
    codes = [tidy(cell) for cell in cells]
    labels = [value_labels.get(code, code) for code in codes]
    if missing:
        absent = {loose(word) for word in missing}
        labels = ["" if {loose(c), loose(x)} & absent else x for c, x in zip(codes, labels, strict=True)]
    counts: dict[str, int] = defaultdict(int)
    for label, count in zip(labels, np.bincount(index, minlength=len(cells)).tolist(), strict=True):
        if label and count:
            counts[label] += count
    merged = _merged_spellings(counts) if merge else {}
    labels = [merged.get(label, label) for label in labels]
    is_factor = pa.types.is_dictionary(column.type)
    order = range(len(cells)) if is_factor else sorted(range(len(cells)), key=lambda i: natural(codes[i]))
    levels = list(dict.fromkeys(labels[i] for i in order if labels[i] in counts))
    position = {level: i for i, level in enumerate(levels)}
    positions = np.array([position.get(label, -1) for label in labels], np.int32)[index]
    dtype = _dtype(tuple(levels), is_factor and column.type.ordered)
    return pd.Categorical.from_codes(positions, dtype=dtype, validate=False), merged


def matcher(known: Iterable[Any]) -> Callable[[str], Any]:
    """A function from a label to the one of `known` that it spells, as closely as can be; or to None."""
    known = list(known)
    tables: list[tuple[Callable[[str], str], dict[str, Any]]] = []
    for key in (tidy, fold, loose):
        table: dict[str, Any] = {}
        for item in known:
            spelling = key(str(item))
            table[spelling] = None if spelling in table else item
        tables.append((key, table))

    def match(label: str) -> Any:
        found = (table.get(key(label)) for key, table in tables)
        return next((item for item in found if item is not None), None)

    return match


@lru_cache(256)  # thousands of genotype columns share a few
def _dtype(levels: tuple[str, ...], ordered: bool) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(levels, dtype=object), ordered)


def _merged_spellings(counts: dict[str, int]) -> dict[str, str]:
    groups = defaultdict(list)
    for label in counts:
        groups[fold(label)].append(label)
    merged: dict[str, str] = {}
    for key, spellings in groups.items():
        alleles = _GENOTYPE.fullmatch(key) or (len(key) == 1 and len(groups) == 1)
        if len(spellings) > 1 and not alleles:
            usual = max(sorted(spellings), key=counts.__getitem__)
            merged |= {spelling: usual for spelling in spellings if spelling != usual}
    return merged
