"""From a study's chunks to its table of fits and its table of measures."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from subforest.simulation.design.study import Cell, Study, spelled
from subforest.simulation.store import RUN_RESULTS, Arrays, Store, concatenated


def gather(store: Store) -> tuple[pd.DataFrame, Arrays]:
    """The fits (scenario, method, replicate, seconds, failure, warning), and each measure's array.

    The arrays have a row for each fit, which is NaN if it failed. A scenario is a row of `scenario_table`.
    """
    return _gathered(store.study, store.cells())


def gather_by_scenario(store: Store) -> Iterator[tuple[pd.DataFrame, Arrays]]:
    """The same for one scenario at a time, for a study whose curves would fill the memory."""
    for _, cells in groupby(store.cells(), lambda found: found[0].scenario):
        yield _gathered(store.study, cells)


def measure_table(fits: pd.DataFrame, measures: Arrays, times: Sequence[float] | None = None) -> pd.DataFrame:
    """The table that `performance` summarises. With `times`, each measure is a curve over them."""
    columns: pd.Index = pd.CategoricalIndex(list(measures), list(measures), name="measure")
    if times is not None:
        columns = pd.MultiIndex.from_product([columns, times], names=["measure", "time"])
    values = np.column_stack([np.empty((len(fits), 0)), *measures.values()])
    values[np.isinf(values)] = np.nan
    rows = pd.MultiIndex.from_frame(fits.drop(columns=list(RUN_RESULTS)))
    return pd.DataFrame(values, rows, columns, copy=False)


def scenario_table(study: Study) -> pd.DataFrame:
    """A row for each scenario. A factor is a column of numbers if it can be, and else of text."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for factors in study.scenarios for name in factors):
        values = [factors.get(name, "default") for factors in study.scenarios]
        are_numbers = all(type(value) in (int, float) for value in values)
        columns[name] = values if are_numbers else list(map(spelled, values))
    return pd.DataFrame(columns, index=range(len(study.scenarios)))


def with_factors(table: pd.DataFrame, scenarios: pd.DataFrame) -> pd.DataFrame:
    """The table with a column for each factor in place of `scenario`."""
    factors = scenarios.take(table["scenario"].to_numpy()).reset_index(drop=True)
    return pd.concat([factors, table.drop(columns="scenario").reset_index(drop=True)], axis=1)


def _gathered(study: Study, found: Iterable[tuple[Cell, Arrays]]) -> tuple[pd.DataFrame, Arrays]:
    cells, parts = zip(*found, strict=True)
    arrays, counts = concatenated(list(parts)), list(map(study.replicates_of, cells))
    scenario, method = np.repeat(cells, counts, axis=0).T
    fits = {
        "scenario": scenario,
        "method": pd.Categorical.from_codes(method, [each.label for each in study.methods]),
        "replicate": np.concatenate([np.arange(count) for count in counts]),
    }
    return pd.DataFrame(fits | {name: arrays.pop(name) for name in RUN_RESULTS}), arrays
