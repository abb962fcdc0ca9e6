"""From a study's chunks to its tables of replicates and of fits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.simulation.chunks import Arrays
from subforest.simulation.parts import RUN_RESULTS
from subforest.simulation.plan import chunks_of
from subforest.simulation.study import Cell, Study, spelled


def read_cells(study: Study, folder: Path) -> Iterator[tuple[Cell, Arrays]]:
    """Each cell, scenario by scenario, with a row for each of its replicates."""
    for cell, (chunks, gaps) in chunks_of(study, folder).items():
        if gaps:
            raise InputError(
                f"No chunk holds replicate {gaps[0][0]} of {study.methods[cell.method].label} in the study "
                f"{study.name}: a chunk, or the code, changed during the run. Start the run again."
            )
        paths = [study.store.path(folder, study.fields(cell), bounds) for bounds in chunks]
        yield cell, study.store.join(paths, study.fields(cell), study.replicates_of(cell))


def scenario_table(study: Study) -> pd.DataFrame:
    """A row for each scenario. A factor is a column of numbers if it can be, and else of text."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for factors in study.scenarios for name in factors):
        values = [factors.get(name, "default") for factors in study.scenarios]
        are_numbers = all(type(value) in (int, float) for value in values)
        columns[name] = values if are_numbers else list(map(spelled, values))
    return pd.DataFrame(columns, index=range(len(study.scenarios)))


def gather(study: Study, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The replicates (scenario, method, replicate, measure, time, value), and how each fit went.

    Both name a scenario by its row in `scenario_table`. A failed fit keeps its rows, without a value.
    """
    cells, rows = zip(*read_cells(study, folder), strict=True)
    counts = [len(own["seconds"]) for own in rows]
    scenario, method = np.repeat(cells, counts, axis=0).T
    fits = pd.DataFrame(
        {
            "scenario": scenario,
            "method": pd.Categorical.from_codes(method, [each.label for each in study.methods]),
            "replicate": np.concatenate([np.arange(count) for count in counts]),
        }
    )
    measures = list(dict.fromkeys(name for own in rows for name in own if name not in RUN_RESULTS))
    values = np.full((len(fits), len(measures), len(study.times)), np.nan)
    for own, block in zip(rows, np.split(values, np.cumsum(counts)[:-1]), strict=True):
        for position, name in enumerate(measures):
            block[:, position] = own.get(name, np.nan)
    values[np.isinf(values)] = np.nan
    fit, measure, time = np.indices(values.shape, np.int32).reshape(3, -1)
    replicates = fits.take(fit).reset_index(drop=True)
    replicates["measure"] = pd.Categorical.from_codes(measure, pd.Index(measures, dtype=str))
    replicates["time"], replicates["value"] = np.array(study.times, float)[time], values.ravel()
    return replicates, fits.assign(
        **{name: np.concatenate([own[name] for own in rows]) for name in RUN_RESULTS}
    )


def with_factors(table: pd.DataFrame, scenarios: pd.DataFrame) -> pd.DataFrame:
    """The table with a column for each factor in place of `scenario`."""
    factors = scenarios.take(table["scenario"].to_numpy()).reset_index(drop=True)
    return pd.concat([factors, table.drop(columns="scenario").reset_index(drop=True)], axis=1)
