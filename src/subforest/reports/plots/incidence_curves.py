"""Cumulative incidence by group, with the numbers at risk beneath, as journals print it."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.core.disclosure import shown_count, significant
from subforest.reports.plots.panels import in_percent
from subforest.reports.plots.style import PAGE, PALETTE, journal

_MOST_BANDS = 6  # more would hide each other


def round_times(start: float, end: float) -> list[float]:
    """The start, and up to five round times from there to the end."""
    ticks = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(start, end or 1)
    return [start, *(significant(tick) for tick in ticks if start + (end - start) / 10 < tick <= end)]


@journal()
def incidence_plot(
    curves: pd.DataFrame, at_risk: pd.DataFrame, panels: dict[str, str], end: float, title: str, axis: str
) -> Figure:
    """A panel for each cause in `panels`, under its heading. `at_risk` is (groups, times), from the start."""
    columns = min(len(panels), 2)
    rows, line = -(-len(panels) // columns), 0.15
    head, height, gap, foot = 0.7, 2.3, 0.95, 0.75 + line * len(at_risk)
    tall = head + rows * height + (rows - 1) * gap + foot
    figure = Figure(figsize=(PAGE, tall))
    figure.suptitle(title, y=1 - 0.08 / tall)
    left = (0.6 + 0.062 * max(6, *map(len, at_risk.index))) / PAGE
    margins = {"top": 1 - head / tall, "bottom": foot / tall, "hspace": gap / height, "wspace": 0.22}
    grid = figure.add_gridspec(rows, columns, left=left, right=0.96 if columns > 1 else 0.8, **margins)
    many = matplotlib.colormaps["turbo"](np.linspace(0.02, 0.98, len(at_risk)))
    colours = dict(zip(at_risk.index, PALETTE if len(at_risk) <= len(PALETTE) else many, strict=False))
    for place, (cause, heading) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[place])
        _draw_curves(axes, curves[curves["cause"] == cause], colours, end)
        axes.set(
            title=heading, xlabel=axis, xlim=(at_risk.columns[0], end or 1), xticks=list(at_risk.columns)
        )
        axes.set_ylabel("" if place % columns else "Cumulative incidence")
        if not place and 1 < len(colours) <= _MOST_BANDS:
            axes.legend(axes.lines, list(colours), loc="best", handlelength=1.2)
        if place >= (rows - 1) * columns:
            _write_numbers(axes, at_risk, colours, 72 * line, named=not place % columns)
    return figure


def _draw_curves(axes: Axes, curves: pd.DataFrame, colours: dict, end: float) -> None:
    top = 0.0
    for group, curve in curves.groupby("group", sort=False):
        times = np.append(curve["time"][curve["time"] < end], min(end, curve["time"].max()))
        shown = {
            name: np.interp(times, curve["time"], curve[name]) for name in ("estimate", "lower", "upper")
        }
        axes.plot(times, shown["estimate"], color=colours[group])
        top = max(top, shown["estimate"].max())
        if len(colours) <= _MOST_BANDS:
            band = {"color": colours[group], "alpha": 0.15, "linewidth": 0}
            axes.fill_between(times, shown["lower"], shown["upper"], **band)
            top = max(top, min(shown["upper"].max(), 3 * shown["estimate"].max()))
    axes.set_ylim(0, min(1.05 * top, 1) or 1)
    in_percent(axes.yaxis)
    axes.grid(axis="y")


def _write_numbers(axes: Axes, at_risk: pd.DataFrame, colours: dict, line: float, named: bool) -> None:
    """Where groups are many, their coloured names here are the only legend."""

    def write(text: str, time: float, row: int, shift: float = 0, **look: object) -> None:
        place, offset = (time, 0), (shift, -36 - line * row)
        axes.annotate(text, place, offset, ("data", "axes fraction"), "offset points", size=7, **look)  # type: ignore[arg-type]

    start = at_risk.columns[0]
    if named:
        write("At risk", start, 0, -24, ha="right", weight="bold")
    for row, (group, numbers) in enumerate(at_risk.iterrows(), 1):
        if named:
            write(str(group), start, row, -24, ha="right", color=colours[group], weight="bold")
        for time, number in numbers.items():
            write(shown_count(number), time, row, ha="center")
