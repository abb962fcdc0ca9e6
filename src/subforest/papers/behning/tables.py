"""The folder of gathered tables: all that the figures, the page and the snapshot read."""

import json
from functools import cached_property
from pathlib import Path

import pandas as pd

from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.design import Design
from subforest.papers.behning.gather import BATCHES, sd_error
from subforest.simulation.design.study import spelled
from subforest.simulation.options import FigureOptions
from subforest.validation.tables import select

_MESSAGES = {"failure": "", "warning": ""}  # columns of text, in which a blank is no missing value


class Gathered:
    """`tables["curves"]` reads curves.csv, once. `rows` selects from it by the values of its columns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, pd.DataFrame] = {}

    @cached_property
    def design(self) -> Design:
        return Design(**json.loads((self.folder / "design.json").read_bytes()))

    @cached_property
    def look(self) -> FigureOptions:
        return FigureOptions.of(**self.design.figure)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._read:
            table = pd.read_csv(
                self.folder / f"{name}.csv", dtype=dict.fromkeys(_MESSAGES, str), converters={"setup": str}
            )
            table = table.fillna(_MESSAGES)
            self._read[name] = _migrated(name, table, self.design)
        return self._read[name]

    def rows(self, name: str, **where: object) -> pd.DataFrame:
        return select(self[name], **where)


def _migrated(name: str, table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A snapshot of version 0.1.0 has errors over batches only, and imputed times of one scenario."""
    if name == "measures" and "mean_batch_error" not in table:
        table = table.rename(columns=lambda column: column.replace("_mc_", "_batch_"))
        defined = table.replicates - table.undefined
        batches = {
            "mean_batches": defined.clip(0, BATCHES),
            "sd_batches": (defined - BATCHES).clip(0, BATCHES),
        }
        errors = {"mean_mc_error": table.sd / defined**0.5, "sd_mc_error": sd_error(table.sd, defined)}
        return table.assign(**batches, **errors)
    if name == "imputed_times" and "q" not in table:
        return table.assign(q=design.showcase_scenario[1], b=design.showcase_scenario[2])
    return table


def mean_and_sd(tables: Gathered, setup: str, measure: str) -> pd.DataFrame:
    """The paper's Tables S1-S4: a row per b and method, a column per q, and 'mean (SD)' in each cell."""
    rows = tables.rows("measures", measure=measure, setup=setup)
    digits = SCORES[measure].digits

    def figure(value: float) -> str:
        return "undefined" if pd.isna(value) else f"{value:.{digits}f}"

    cells = [
        f"{figure(row.mean)} ({figure(row.sd)})" + (f" [{row.undefined}]" if row.undefined else "")
        for row in rows.itertuples()
    ]
    method = pd.Categorical(rows.method, tables.design.methods)
    wide = rows.assign(cell=cells, method=method).pivot(index=["b", "method"], columns="q", values="cell")
    wide = wide.rename(columns=lambda q: f"q = {spelled(q)}").reset_index()
    return wide.assign(b=wide.b.map(spelled), method=wide.method.astype(str))
