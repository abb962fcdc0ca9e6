"""The figures that any study gets: a measure's mean by method, over the factors and over time."""

import math
import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from subforest.reports.plots.style import INDIGO, PAGE, PALETTE, WINE, journal, new_figure
from subforest.simulation.design.study import spelled
from subforest.simulation.performance import margin

_COLOURS, _MARKERS = [*PALETTE, INDIGO, WINE], "os^Dv<>"
_DASHES = ["-", (0, (4, 2)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.5))]
_MOST_COLUMNS, _MOST_NAMED = 4, 24
MOST_TIMES = 3  # `over_factors` shows no more. With more, a measure is also drawn as a curve
MOST_PANELS = 12  # in a figure of curves


class Panel(NamedTuple):
    title: str
    factor: str
    levels: pd.Series  # of the factor, for each scenario in the panel


def panels_of(scenarios: pd.DataFrame) -> tuple[list[Panel], bool]:
    """The columns of the figure, and whether a point is a mean over several scenarios."""
    varied = scenarios.loc[:, scenarios.nunique() > 1]
    if varied.shape[1] == 1:
        return [Panel("", varied.columns[0], varied.iloc[:, 0])], False
    if varied.shape[1] == 2:
        across, along = varied.nunique()[::-1].sort_values(kind="stable").index
        if varied[across].nunique() <= _MOST_COLUMNS:
            groups = varied.groupby(across, sort=False)[along]
            return [Panel(f"{across} = {spelled(level)}", along, own) for level, own in groups], False
    if len(scenarios) <= _MOST_NAMED / 3 or (len(scenarios) <= _MOST_NAMED and not _is_crossed(varied)):
        return [Panel("", "", scenario_names(scenarios))], False
    return [Panel("", name, varied[name]) for name in varied.columns], True


def scenario_names(scenarios: pd.DataFrame) -> pd.Series:
    """Name each scenario by the factors that vary."""
    varied = scenarios.loc[:, scenarios.nunique() > 1].astype(object)
    names = [
        ", ".join(f"{name} {spelled(value)}" for name, value in factors.items()) or "All"
        for factors in varied.to_dict("index").values()
    ]
    return pd.Series(names, scenarios.index)


@journal()
def over_factors(means: pd.DataFrame, scenarios: pd.DataFrame, label: str, zero: bool = False) -> Figure:
    """`means` has the columns scenario, method, time, mean, mc_error and replicates, for one measure."""
    panels, times = panels_of(scenarios)[0], np.unique(means["time"])
    times = times[np.unique(np.linspace(0, len(times) - 1, MOST_TIMES).round().astype(int))]
    methods = list(means["method"].cat.categories)
    longest = max(len(str(level)) for panel in panels for level in panel.levels)
    height = 0.8 + 1.9 * len(times) + 0.2 * (len(methods) // 3) + (0.03 * longest if longest > 8 else 0)
    figure = new_figure(PAGE, height)
    grid = figure.subplots(len(times), len(panels), sharex="col", sharey="row", squeeze=False)
    for row, time in zip(grid, times, strict=True):
        for axes, panel in zip(row, panels, strict=True):
            _draw_panel(axes, means[means["time"] == time], panel, methods, len(panels))
            axes.set_title(", ".join(filter(None, [panel.title, f"time {spelled(float(time))}"])))
            if zero:
                axes.axhline(0, color="black", linewidth=0.6)
    for axes, panel in zip(grid[-1], panels, strict=True):
        axes.set_xlabel(panel.factor)
    return _labelled(figure, label)


@journal()
def over_time(means: pd.DataFrame, scenarios: pd.DataFrame, label: str, zero: bool = False) -> Figure:
    """A panel for each scenario, with each method's curve. `means` is as for `over_factors`."""
    names, methods = scenario_names(scenarios)[:MOST_PANELS], means["method"].cat.categories
    columns = 2 if len(names) == 4 else min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = new_figure(PAGE, 0.8 + max(1.9 * rows, 2.4) + 0.2 * (len(methods) // 3))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (scenario, name) in zip(grid, names.items(), strict=False):
        for method, curve in means[means["scenario"] == scenario].groupby("method", observed=True):
            position = methods.get_loc(method)
            line = {
                "color": _COLOURS[position % len(_COLOURS)],
                "linestyle": _DASHES[position % len(_DASHES)],
            }
            band(axes, curve, "mean", label=method, **line)
        axes.set_title(textwrap.fill(name, 100 // columns) if len(scenarios) > 1 else "")
        axes.grid(axis="y")
        if zero:
            axes.axhline(0, color="black", linewidth=0.6)
    for axes in grid[len(names) :]:
        axes.remove()
    figure.supxlabel("Time")
    return _labelled(figure, label)


def band(axes: Axes, curve: pd.DataFrame, column: str, error: str = "mc_error", **line: Any) -> None:
    """Draw a column over time, shaded between its 95% Monte Carlo limits."""
    value, half_width = curve[column], _half_width(curve, error)
    axes.fill_between(
        curve["time"], value - half_width, value + half_width, color=line["color"], alpha=0.18, lw=0
    )
    axes.plot(curve["time"], value, **line)


def _half_width(means: pd.DataFrame, error: str = "mc_error") -> pd.Series:
    """Half the width of the 95% limits. A table of contrasts counts only the defined replicates already."""
    return margin(means[error], means["replicates"] - means.get("undefined", 0))


def _labelled(figure: Figure, label: str) -> Figure:
    """Add the label of the y axes, and a legend of the methods."""
    figure.supylabel(label)
    shown = {text: handle for handle, text in zip(*figure.axes[0].get_legend_handles_labels(), strict=True)}
    columns = max(1, min(len(shown), 100 // (8 + max(map(len, shown), default=0))))
    figure.legend(shown.values(), shown, loc="outside upper center", ncols=columns)
    return figure


def _draw_panel(axes: Axes, means: pd.DataFrame, panel: Panel, methods: list[str], columns: int) -> None:
    is_number = panel.levels.dtype.kind in "if"
    levels = sorted(panel.levels.unique()) if is_number else list(panel.levels.unique())
    own = means[means["scenario"].isin(panel.levels.index)]
    own = own.assign(place=own["scenario"].map(panel.levels.map(levels.index)))
    own = own.assign(variance=_half_width(own) ** 2)
    for position, method in enumerate(methods):
        groups = own[own["method"] == method].groupby("place")
        if not len(groups):
            continue
        count = groups.size()
        mean = groups["mean"].mean().where(groups["mean"].count() == count)
        offset = (position - (len(methods) - 1) / 2) * min(0.05 if is_number else 0.15, 0.7 / len(methods))
        axes.errorbar(
            *(mean.index + offset, mean, np.sqrt(groups["variance"].sum()) / count),
            color=_COLOURS[position % len(_COLOURS)],
            marker=_MARKERS[position % len(_MARKERS)],
            linestyle="-" if is_number else "",
            linewidth=1,
            label=method,
        )
    step = 1 + len(levels) * columns // 25 if is_number else 1
    texts = [spelled(level.item() if is_number else level) for level in levels][::step]
    slanted: Any = {"rotation": 35, "ha": "right"} if len(texts) * max(map(len, texts)) > 90 / columns else {}
    axes.set_xticks(range(0, len(levels), step), texts, **slanted)
    axes.set_xlim(-0.5, len(levels) - 0.5)
    axes.grid(axis="y")


def _is_crossed(varied: pd.DataFrame) -> bool:
    return len(varied) == varied.nunique().prod()
