"""The grid that most figures share: b in rows and q in columns.

Its margins are fixed in inches, which halves the time of a figure against matplotlib's own layout.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from subforest.papers.behning.design import Design, number
from subforest.papers.behning.tables import select
from subforest.reports.plots.style import PAGE, method_line

Z = 1.96
_SYNTHETIC = "Synthetic data"


class Grid:
    """Panels with their titles. `own_x` gives each its own x axis, `own_y` its own y axis."""

    def __init__(
        self,
        design: Design,
        title: str,
        labels: tuple[str, str],
        left: float = 0.7,
        legend_rows: int = 1,
        own_x: bool = False,
        own_y: bool = False,
    ) -> None:
        rows, columns = len(design.b), len(design.q)
        top, bottom, right = 0.55 + 0.18 * legend_rows, 0.5, 0.32
        width, height = max(PAGE, 2.1 * columns + 0.9), max(1.8 * rows, 2.6) + top + bottom
        self.design, self.figure = design, Figure(figsize=(width, height))
        spacing = {"wspace": 0.26 if own_y else 0.13, "hspace": 0.24 if own_x else 0.11}
        box = {"left": left / width, "right": 1 - right / width}
        box |= {"bottom": bottom / height, "top": 1 - top / height}
        self.axes = self.figure.subplots(
            rows, columns, sharex=not own_x, sharey=not own_y, squeeze=False, gridspec_kw=box | spacing
        )
        self.figure.text(0.08 / width, 1 - 0.08 / height, title, va="top", size=9.5, weight="bold")
        self.figure.text(1 - 0.08 / width, 0.08 / height, _SYNTHETIC, ha="right", size=7, color="#555555")
        self.figure.supxlabel(labels[0], x=(box["left"] + box["right"]) / 2, y=0.08 / height)
        self.figure.supylabel(labels[1], x=0.08 / width, y=(box["bottom"] + box["top"]) / 2)
        for axes, q in zip(self.axes[0], design.q, strict=True):
            axes.set_title(f"q = {number(q)}", y=1, pad=4)
        for axes, b in zip(self.axes[:, -1], design.b, strict=True):
            axes.text(
                1.04, 0.5, f"b = {number(b)}", rotation=270, va="center", size=8.5, transform=axes.transAxes
            )

    def panels(self, table: pd.DataFrame) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Each panel with its scenario's rows."""
        for row, b in zip(self.axes, self.design.b, strict=True):
            for axes, q in zip(row, self.design.q, strict=True):
                yield axes, select(table, q=q, b=b)

    def legend(self, handles: Sequence[Artist], columns: int = 7) -> Figure:
        """The finished figure."""
        anchor = (0.5, 1 - 0.24 / self.figure.get_figheight())
        self.figure.legend(
            handles=handles, loc="upper center", bbox_to_anchor=anchor, ncols=columns, columnspacing=1.3
        )
        return self.figure


def titled(figure: Figure, title: str, **font: Any) -> Figure:
    """A finished figure that is no grid."""
    figure.suptitle(f"{title} ({_SYNTHETIC.lower()})", x=0.01, ha="left", weight="bold", **font)
    return figure


def key(method: str, label: str | None = None, **changes: Any) -> Line2D:
    """A method's entry in a legend."""
    return Line2D([], [], label=label or method, **method_line(method) | changes)


def over_time(axes: Axes, k: int) -> None:
    axes.set_xlim(0, k * 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", visible=True)


def band(axes: Axes, time: pd.Series, value: pd.Series, error: pd.Series, **line: Any) -> None:
    """A curve with 1.96 Monte Carlo errors to each side."""
    axes.fill_between(time, value - Z * error, value + Z * error, color=line["color"], alpha=0.18, lw=0)
    axes.plot(time, value, **line)
