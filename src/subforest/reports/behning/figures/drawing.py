"""Draws the figures that the catalogue lists."""

import gc
from pathlib import Path

from matplotlib.figure import Figure

from subforest.core.errors import InputError
from subforest.core.files import result_folder
from subforest.core.phrases import listing
from subforest.papers.behning import catalogue
from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.figures import curves, data, scores
from subforest.reports.behning.figures.grid import Sheet
from subforest.reports.plots.style import journal, save

_KINDS = vars(curves) | vars(data) | vars(scores)  # a figure's kind is the name of its function


@journal()
def figure_of(tables: Gathered, output: catalogue.Output) -> Figure:
    sheet = Sheet(output.title, tables.look.width, tables.look.height)
    return _KINDS[output.kind](tables, sheet, *output.arguments)


@journal()
def draw_figures(folder: Path, out: Path, names: list[str] | None = None) -> None:
    """Write the figures of these names, or all in the folder's index, as its config's `figure` has them."""
    tables = Gathered(folder)
    outputs = {o.name: o for o in catalogue.figures(tables.design, (folder / "comparison.csv").exists())}
    if unknown := [name for name in names or () if name not in outputs]:
        raise InputError(f"There is no figure {listing(unknown)}; {folder / 'index.csv'} lists the names.")
    # Jobs draw different figures into one folder at once, so each set of names has a record of its own.
    with result_folder(out, "-".join(["draw", *(names or ())[:1]])) as draft:
        for name in names or [name for name in tables["index"]["name"] if name in outputs]:
            save(figure_of(tables, outputs[name]), draft / name, tables.look)
            gc.collect()  # a figure has reference cycles, so its pixels would otherwise stay in memory
