"""From a study's chunks to its tables of fits and of measures, which its page and figures are made from."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.simulation import performance
from subforest.simulation.design.study import Cell, Part, Study, spelled
from subforest.simulation.options import StudyEntry
from subforest.simulation.run.plan import Plan
from subforest.simulation.store import RUN_RESULTS, Arrays, Store, concatenated


@dataclass(frozen=True)
class Results:
    """The tables name a scenario by its row in `scenarios`. `values` has each fit's measures."""

    plan: Plan
    entry: StudyEntry
    scenarios: pd.DataFrame
    fits: pd.DataFrame
    values: pd.DataFrame
    reference: str
    precision: dict[str, float]

    @classmethod
    def of(cls, plan: Plan, entry: StudyEntry) -> "Results":
        fits, measures = gather(plan.study, plan.store.cells())
        values = measure_table(fits, measures, list(map(float, plan.study.times)))
        labels = [method.label for method in plan.study.methods]
        reference = entry.reference if entry.reference in labels else labels[0]  # it may have been left out
        precision = performance.precisions(values, entry.precision)
        return cls(plan, entry, scenario_table(plan.study), fits, values, str(reference), precision)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return performance.summary(self.values, self.precision)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        return performance.contrasts(self.values, self.reference, self.precision)

    @cached_property
    def compared(self) -> "Results":
        """What the page sets side by side: every method on the same replicates, even if some fits failed."""
        values = performance.complete_replicates(self.values, (self.fits["failure"] != "").to_numpy())
        return self if values is self.values else replace(self, values=values)

    @property
    def shown(self) -> list[str]:
        """The measures that the page shows. The files hold all."""
        known = list(self.precision)
        return known if self.entry.shown is None else [name for name in self.entry.shown if name in known]


def gather(study: Study, found: Iterable[tuple[Cell, Arrays]]) -> tuple[pd.DataFrame, Arrays]:
    """From a store's cells: the fits (scenario, method, replicate, seconds, failure, warning), and measures.

    A measure's array has a row for each fit, NaN if it failed. A scenario is a row of `scenario_table`.
    """
    cells, parts = zip(*found, strict=True)
    arrays, counts = concatenated(list(parts)), list(map(study.replicates_of, cells))
    scenario, method = np.repeat(cells, counts, axis=0).T
    fits = {
        "scenario": scenario,
        "method": pd.Categorical.from_codes(method, [each.label for each in study.methods]),
        "replicate": np.concatenate([np.arange(count) for count in counts]),
    }
    return pd.DataFrame(fits | {name: arrays.pop(name) for name in RUN_RESULTS}), arrays


def gather_by_scenario(store: Store) -> Iterator[tuple[pd.DataFrame, Arrays]]:
    """Gather one scenario at a time, for a study whose curves would fill the memory."""
    for _, cells in groupby(store.cells(), lambda found: found[0].scenario):
        yield gather(store.study, cells)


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


def description(part: Part) -> str:
    """What a part says of itself: its docstring, or in R the comment at its top."""
    if not part.is_r:
        return (ast.get_docstring(ast.parse(_source(part))) or "").replace("`", "")
    comment = takewhile(lambda line: line.startswith("#"), _source(part).splitlines())
    return "\n".join(line.lstrip("#' ") for line in comment)


def _source(part: Part) -> str:
    spec: Any = None if part.is_file else find_spec(part.source)
    return Path(spec.origin if spec else part.source).read_text(encoding="utf-8-sig", errors="replace")
