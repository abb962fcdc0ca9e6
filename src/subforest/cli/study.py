"""The commands behind the rules of Behning's study, such as `python -m subforest.cli.study draw`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from subforest.cli import main
from subforest.papers.behning import illustration
from subforest.papers.behning.design import Design
from subforest.reports.behning.tables import (
    write_comparison,
    write_gathered,
    write_paper_tables,
    write_tables,
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("tabulate")(write_paper_tables)


@app.command()
def gather(design: str, chunks: Path, folder: Path) -> None:
    """Gather the folder of CHUNKS into the tables of FOLDER."""
    write_gathered(Design.from_json(design), chunks, folder)


@app.command()
def illustrate(design: str, folder: Path) -> None:
    """Tabulate the imputations of single replicates."""
    write_tables(illustration.illustrate(Design.from_json(design)), folder)


@app.command()
def compare(folder: Path, files: str) -> None:
    """Compare the tables of FOLDER with the authors' result FILES, a JSON object by setup."""
    write_comparison(folder, json.loads(files))


@app.command()
def draw(
    tables: Annotated[Path, typer.Argument(help="A folder of gathered tables, such as results/snapshot.")],
    out: Annotated[Path, typer.Argument(help="The folder for the figures.")],
    names: Annotated[list[str] | None, typer.Argument(help="The figures to draw; all by default.")] = None,
) -> None:
    """Draw the study's figures from its tables."""
    from subforest.reports.behning.figures.drawing import draw_figures

    draw_figures(tables, out, names)


@app.command()
def page(tables: Path, figures: Path, out: Path, compared: bool = False) -> None:
    """Write the study's page."""
    from subforest.reports.behning.page import write_study_page

    write_study_page(tables, figures, out, compared)


@app.command()
def snapshot(config: str, results: Path, figures: Path, home: Path, sources: list[Path]) -> None:
    """Copy the SOURCES of the study into the snapshot, with all that it takes to run it again."""
    from subforest.reports.behning.snapshot import write_behning_snapshot

    write_behning_snapshot(json.loads(config), results, figures, home, sources)


if __name__ == "__main__":
    main(app)
