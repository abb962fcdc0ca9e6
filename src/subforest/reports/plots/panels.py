"""Grids of panels under a title and over a legend. Margins are fixed, as fitting them doubles the time."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.common.wording import Wording
from subforest.reports.plots.style import APPROACH_COLOURS, PAGE

DASHES: dict[str, Any] = {"ignoring": (0, (3, 1.5)), "accounting": "-"}


def new_panels(
    count: int,
    title: str,
    words: Wording,
    legend_rows: int,
    height: float,
    margin: float = 0.16,
    columns: int = 2,
    gap: float = 0.7,
) -> tuple[Figure, list[Axes]]:
    """Panels of this height, with this `gap` below each, in inches. A lone panel has the share `margin` of
    the width free on each side."""
    columns = min(count, columns)
    rows, head, foot = -(-count // columns), 0.55, gap - 0.1 + 0.18 * legend_rows
    tall = head + rows * height + (rows - 1) * gap + foot
    figure = titled_figure(tall, title, words)
    left, right = (0.095, 0.975) if count > 1 else (margin + 0.01, 1.01 - margin)
    margins = {
        "top": 1 - head / tall,
        "bottom": foot / tall,
        "hspace": gap / height,
        "wspace": 0.135 * columns,
    }
    grid = figure.add_gridspec(rows, columns, left=left, right=right, **margins)
    return figure, [figure.add_subplot(grid[k]) for k in range(count)]


def titled_figure(height: float, title: str, words: Wording) -> Figure:
    figure = Figure(figsize=(PAGE, height))
    figure.suptitle(titled(short(title, 78 if words.synthetic else 95), words.synthetic), y=1 - 0.1 / height)
    return figure


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int) -> None:
    shown = [short(label, 126 // columns) for label in labels]
    figure.legend(handles, shown, loc="lower center", ncols=columns)


def short(text: object, width: int = 30) -> str:
    """A name that fits an axis. Its middle is cut, since names mostly differ at their ends."""
    text = str(text)
    return text if len(text) <= width else f"{text[: width - 11]}…{text[-10:]}"


def approach_line(approach: str) -> dict[str, Any]:
    return {"color": APPROACH_COLOURS[approach], "linestyle": DASHES[approach]}


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(as_percent)


def as_percent(share: float, _: float) -> str:
    return f"{100 * share:z.6g}%"


def titled(title: str, synthetic: bool) -> str:
    return f"{title} (synthetic data)" if synthetic else title
