"""The grid that most figures share: b in rows and q in columns.

Its margins are fixed in inches, which halves the time of a figure against matplotlib's own layout.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from subforest.models.registry import METHODS as MODELS
from subforest.papers.behning.design import Design
from subforest.reports.plots import style
from subforest.reports.plots.style import PAGE, PALETTE, new_figure
from subforest.simulation.design.study import spelled
from subforest.validation.tables import select

_SYNTHETIC = "Synthetic data"
_ENTRY_WIDTH, _TITLE_LETTER, _LINE = 1.15, 0.085, 0.18  # inches
_BESIDE: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center"}
# Dashes tell apart curves that lie on each other, and survive printing in grey.
_COLOURS_AND_DASHES = {
    "reference": (style.BLACK, (0, (1, 1.5))),
    "naive": (style.GREY, "-"),
    "once": (style.ORANGE, "-"),
    "root": (style.SKY, (0, (4, 3))),
    "node": (style.GREEN, "-"),
    "calibrated": (style.VERMILION, "-"),
    "ensemble": (style.BLUE, "-"),
    "root_published": (style.INDIGO, (0, (5, 1.5, 1, 1.5))),
    "node_published": (style.PURPLE, (0, (5, 1.5, 1, 1.5))),
    "truth": (style.WINE, (0, (2.5, 2))),
    "aalen_johansen": (style.WINE, (0, (2.5, 2))),
}


class Sheet(NamedTuple):
    """A figure's title, and the size in inches that the config asks for, if any."""

    title: str
    width: float | None = None
    height: float | None = None

    @property
    def is_narrow(self) -> bool:
        return (self.width or PAGE) < 5.5

    def pair(self, height: float, **shared: Any) -> tuple[Figure, Any]:
        """Two panels side by side, or on a narrow sheet one above the other."""
        rows, columns = (2, 1) if self.is_narrow else (1, 2)
        figure = new_figure(self.width or PAGE, self.height or rows * height)
        return figure, figure.subplots(rows, columns, **shared)


class Grid:
    """A figure with a panel for each q and b, under its title and any `legend`.

    `own_x` gives each its own x axis, `own_y` its own y axis.
    """

    def __init__(
        self,
        design: Design,
        sheet: Sheet,
        labels: tuple[str, str],
        left: float = 0.7,
        legend: Sequence[Artist] = (),
        own_x: bool = False,
        own_y: bool = False,
    ) -> None:
        rows, columns = len(design.b), len(design.q)
        usual_width = max(PAGE, 2.1 * columns + 0.9)
        width = sheet.width or usual_width
        title = textwrap.wrap(sheet.title, int(width / _TITLE_LETTER))
        legend_rows = math.ceil(len(legend) / int(width / _ENTRY_WIDTH))
        below = _LINE if sheet.is_narrow else 0  # the note on the data then needs a line of its own
        top, bottom, right = 0.37 + _LINE * (len(title) + legend_rows), 0.5 + below, 0.32
        height = max(1.8 * rows, 2.6) * max(width / usual_width, 0.75) + top + bottom
        height = max(sheet.height or height, top + bottom + 0.2)
        self.design, self.figure = design, Figure(figsize=(width, height))
        spacing = {"wspace": 0.26 if own_y else 0.13, "hspace": 0.24 if own_x else 0.11}
        box = {"left": left / width, "right": 1 - right / width}
        box |= {"bottom": bottom / height, "top": 1 - top / height}
        self.axes = self.figure.subplots(
            rows, columns, sharex=not own_x, sharey=not own_y, squeeze=False, gridspec_kw=box | spacing
        )
        for axes in self.axes.flat:  # otherwise every tick label is measured to place the empty labels
            axes.xaxis.set_label_coords(0.5, 0)
            axes.yaxis.set_label_coords(0, 0.5)
        self.figure.text(0.08 / width, 1 - 0.08 / height, "\n".join(title), va="top", size=9.5, weight="bold")
        self.figure.text(1 - 0.08 / width, 0.08 / height, _SYNTHETIC, ha="right", size=7, color="#555555")
        self.figure.supxlabel(labels[0], x=(box["left"] + box["right"]) / 2, y=(0.08 + below) / height)
        self.figure.supylabel(labels[1], x=0.08 / width, y=(box["bottom"] + box["top"]) / 2)
        for axes, q in zip(self.axes[0], design.q, strict=True):
            axes.set_title(f"q = {spelled(q)}", y=1, pad=4)
        for axes, b in zip(self.axes[:, -1], design.b, strict=True):
            axes.annotate(f"b = {spelled(b)}", (1, 0.5), (6, 0), rotation=270, size=8.5, **_BESIDE)
        if legend:
            anchor = (0.5, 1 - (0.06 + _LINE * len(title)) / height)
            ncols = math.ceil(len(legend) / legend_rows)
            self.figure.legend(
                handles=legend, loc="upper center", bbox_to_anchor=anchor, ncols=ncols, columnspacing=1.3
            )

    def panels(self, table: pd.DataFrame) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Each panel with its scenario's rows."""
        for row, b in zip(self.axes, self.design.b, strict=True):
            for axes, q in zip(row, self.design.q, strict=True):
                yield axes, select(table, q=q, b=b)


def titled(figure: Figure, title: str, **font: Any) -> Figure:
    """Add the title to a figure that is not a `Grid`."""
    figure.suptitle(f"{title} ({_SYNTHETIC.lower()})", x=0.01, ha="left", weight="bold", wrap=True, **font)
    return figure


def line_of(method: str) -> dict[str, Any]:
    """A method's colour and dashes. The forests use up the palette, so further models get dots."""
    if method in _COLOURS_AND_DASHES:
        colour, dashes = _COLOURS_AND_DASHES[method]
        return {"color": colour, "linestyle": dashes}
    return {"color": PALETTE[list(MODELS).index(method) % len(PALETTE)], "linestyle": (0, (3, 1, 1, 1, 1, 1))}


def colour_of(method: str) -> str:
    return line_of(method)["color"]


def entry(method: str, label: str | None = None, **changes: Any) -> Line2D:
    """A method's entry in a legend."""
    return Line2D([], [], label=label or method, **line_of(method) | changes)


def most_replicated(curves: pd.DataFrame) -> pd.DataFrame:
    """The rows of the method with the most replicates, whose mean of the true CIF is the most precise."""
    known = curves.replicates.where(curves.true_cif.notna(), 0)
    return select(curves, method=curves.method[known.idxmax()])


def time_axis(axes: Axes, k: int) -> None:
    axes.set_xlim(0, k * 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", visible=True)
