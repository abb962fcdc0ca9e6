"""Writes the study's tables. Those of one job appear together or not at all."""

from pathlib import Path

import pandas as pd

from subforest.core.files import result_folder
from subforest.papers.behning import catalogue
from subforest.papers.behning.comparison import compare, read_published, verdicts
from subforest.papers.behning.design import Design
from subforest.papers.behning.gather import gather
from subforest.papers.behning.illustration import illustrate
from subforest.papers.behning.tables import Gathered, mean_and_sd
from subforest.reports.common.tables import write_csv, write_latex


def _write(tables: dict[str, pd.DataFrame], folder: Path) -> None:
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")


def write_illustration(design: Design, folder: Path) -> None:
    with result_folder(folder) as draft:
        _write(illustrate(design), draft)


def write_gathered(design: Design, chunks: Path, folder: Path) -> None:
    """An earlier comparison with the authors goes, since it would pass for one of these tables."""
    with result_folder(folder, "comparison"), result_folder(folder) as draft:
        _write(gather(design, chunks), draft)
        (draft / "design.json").write_text(design.to_json() + "\n", encoding="utf-8")


def write_comparison(folder: Path, files: dict[str, str]) -> None:
    published = pd.concat([read_published(Path(file), setup) for setup, file in files.items()])
    comparison = compare(Gathered(folder), published)
    with result_folder(folder, "comparison") as draft:
        _write({"comparison": comparison, "comparison_summary": verdicts(comparison)}, draft)


def write_paper_tables(folder: Path, compared: bool = False) -> None:
    """Tables S1-S4 as CSV and LaTeX, and index.csv, which maps every file to its number in the paper."""
    tables = Gathered(folder)
    figures, outputs = catalogue.figures(tables.design, compared), catalogue.tables(tables.design)
    index = [
        (output.name, formats, output.paper, output.title)
        for formats, listed in ((" ".join(tables.look.formats), figures), ("csv tex", outputs))
        for output in listed
    ]
    with result_folder(folder) as draft:
        for output in outputs:
            table = mean_and_sd(tables, *output.arguments)
            write_csv(table, draft / f"{output.name}.csv")
            write_latex(table, draft / f"{output.name}.tex", output.caption)
        write_csv(pd.DataFrame(index, columns=["name", "formats", "paper", "shows"]), draft / "index.csv")
