"""The folder of gathered tables: all that the figures, the page and the snapshot read."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from subforest.papers.behning.design import Design, number


class Gathered:
    """`tables["curves"]` reads curves.csv, once. `rows` selects from it by the values of its columns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, pd.DataFrame] = {}

    @cached_property
    def design(self) -> Design:
        return Design.from_json((self.folder / "design.json").read_text(encoding="utf-8"))

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._read:
            self._read[name] = pd.read_csv(self.folder / f"{name}.csv", converters={"setup": str})
        return self._read[name]

    def rows(self, name: str, **where: object) -> pd.DataFrame:
        return select(self[name], **where)


def select(table: pd.DataFrame, **where: object) -> pd.DataFrame:
    for column, value in where.items():
        table = table[table[column] == value]
    return table


def mean_and_sd(tables: Gathered, setup: str, measure: str) -> pd.DataFrame:
    """The paper's Tables S1-S4: a row per b and method, a column per q, and 'mean (SD)' in each cell."""
    rows = tables.rows("measures", measure=measure, setup=setup)
    digits = 3 if measure == "c_index" else 4

    def figure(value: float) -> str:
        return "undefined" if pd.isna(value) else f"{value:.{digits}f}"

    cells = [
        f"{figure(row.mean)} ({figure(row.sd)})" + (f" [{row.undefined}]" if row.undefined else "")
        for row in rows.itertuples()
    ]
    method = pd.Categorical(rows.method, tables.design.methods)
    wide = rows.assign(cell=cells, method=method).pivot(index=["b", "method"], columns="q", values="cell")
    wide = wide.rename(columns=lambda q: f"q = {number(q)}").reset_index()
    return wide.assign(b=wide.b.map(number), method=wide.method.astype(str))
