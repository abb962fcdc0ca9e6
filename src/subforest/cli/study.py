"""`python -m subforest.cli.study draw TABLES OUT [NAMES]` draws the figures of Behning's study."""

from pathlib import Path
from typing import Annotated

import typer

from subforest.cli import main
from subforest.reports.behning.figures.drawing import draw_figures

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()  # without it, Typer would not expect the name of its only command
def _study() -> None:
    """The study of Behning et al."""


@app.command()
def draw(tables: Path, out: Path, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Draw the figures of these NAMES, or all, from a folder of TABLES such as results/snapshot."""
    draw_figures(tables, out, names)


if __name__ == "__main__":
    main(app)
