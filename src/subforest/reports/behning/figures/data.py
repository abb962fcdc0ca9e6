"""Figures of the simulated data and of the imputations."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.figures.grid import Grid, Sheet, colour_of, entry, line_of, time_axis, titled
from subforest.reports.plots.style import BLACK, GREY, STATUS_COLOURS, new_figure
from subforest.validation.tables import select

# A node is (covariate, threshold, the branch below it, the other branch); a leaf is its formula.
TREES = {
    1: ("X1", 0.5, ("X2", 0, "X4", "X5"), ("X3", 0, "X4", "X4 × X5")),
    2: ("X1", 1, ("X1", 0, "−X4", "X5"), ("X3", 0, "X4", "X4 × X6")),
}
_STATUSES = {1: "event of\ninterest", 2: "competing\nevent", 0: "censored"}


def predictor_trees(tables: Gathered, sheet: Sheet) -> Figure:
    figure, panels = sheet.pair(2.5)
    names = {1: "Event of interest, η₁", 2: "Competing event, η₂"}
    for axes, (cause, tree) in zip(panels, TREES.items(), strict=True):
        _draw_node(axes, tree, 0, 0, STATUS_COLOURS[cause])
        axes.set(title=names[cause], xlim=(-2, 2), ylim=(-2.25, 0.25))
        axes.set_axis_off()
    figure.suptitle(sheet.title, x=0.01, ha="left", weight="bold")
    return figure


def status_shares(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    grid = Grid(tables.design, sheet, ("", "Share of subjects"))
    places, colours = range(3), [STATUS_COLOURS[status] for status in _STATUSES]
    for axes, rows in grid.panels(tables.rows("status_shares", setup=setup)):
        rows = rows.set_index("status").loc[list(_STATUSES)]
        axes.vlines(places, rows.q025, rows.q975, BLACK, lw=0.6)
        axes.bar(places, rows.q75 - rows.q25, 0.5, rows.q25, color=colours, edgecolor=colours, zorder=3)
        for place, share, top in zip(places, rows.share, rows.q975, strict=True):
            axes.text(place, top + 0.025, f"{share:.0%}", ha="center", size=7)
        axes.set_xticks(places, _STATUSES.values())
        axes.set(xlim=(-0.5, 2.5), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", visible=True)
    return grid.figure


def imputed_times(tables: Gathered, sheet: Sheet) -> Figure:
    table, k = tables["imputed_times"], tables.design.k
    edges = np.arange(k + 1) + 0.5
    true_bars: dict[str, Any] = {"color": colour_of("truth"), "alpha": 0.25, "lw": 0}
    legend = [Patch(label="true", **true_bars), entry("naive"), entry("once")]
    grid = Grid(tables.design, sheet, ("Censoring time", "Subjects"), legend=legend, own_y=True)
    for axes, rows in grid.panels(table):
        for method in ("naive", "once"):
            pairs = select(rows, method=method)
            axes.stairs(_histogram(pairs, "imputed_time", k), edges, lw=1.2, zorder=3, **line_of(method))
        axes.stairs(_histogram(pairs, "true_time", k), edges, fill=True, **true_bars)
        errors = [f"{method}: {_error(select(rows, method=method))}" for method in ("naive", "once")]
        axes.text(0.5, 0.98, "\n".join(errors), ha="center", va="top", size=7, transform=axes.transAxes)
        time_axis(axes, k)
        axes.set(xlim=(0, k + 1), ylim=(0, max(1.25 * axes.dataLim.ymax, 1)))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    return grid.figure


def _histogram(pairs: pd.DataFrame, column: str, k: int) -> np.ndarray:
    return np.bincount(pairs[column].to_numpy(int), pairs.draws.to_numpy(float), k + 1)[1:]


def censoring_curves(tables: Gathered, sheet: Sheet, method: str) -> Figure:
    figure = new_figure(5.5, 3.4)
    axes, colour = figure.subplots(), colour_of(method)
    rows, whole = (tables.rows("censoring_curves", method=name) for name in (method, "once"))
    for low, high, alpha, label in (("q025", "q975", 0.2, "middle 95%"), ("q25", "q75", 0.45, "middle half")):
        axes.fill_between(
            rows.time, rows[low], rows[high], step="post", color=colour, alpha=alpha, lw=0, label=label
        )
    axes.step(rows.time, rows["median"], where="post", color=colour, label="median")
    axes.step(whole.time, whole["median"], where="post", label="whole training set", **line_of("once"))
    axes.step(rows.time, rows["true"], where="post", label="true G", **line_of("truth"))
    time_axis(axes, tables.design.k)
    count = f"{rows.samples.iloc[0]:,} {'trees' if method == 'root' else 'nodes'}"
    _, q, b = tables.design.showcase_scenario
    error = _error(tables.rows("imputed_times", q=q, b=b, method=method))
    axes.set(title=f"{method}: {count}, {error}", xlabel="Time", ylabel="G(t) = P(C > t)", ylim=(-0.02, 1.02))
    figure.legend(loc="outside right center")
    return titled(figure, sheet.title, size=9)


def _error(pairs: pd.DataFrame) -> str:
    if pairs.empty:
        return "no MSE"
    return f"MSE {np.average((pairs.true_time - pairs.imputed_time) ** 2, weights=pairs.draws):.1f}"


def _draw_node(axes: Axes, node: Any, x: float, depth: int, colour: str) -> None:
    leaf = isinstance(node, str)
    box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": colour if leaf else GREY}
    text = node if leaf else node[0]
    axes.text(x, -depth, text, ha="center", va="center", size=9, bbox=box | {"lw": 1 + leaf / 2})
    if leaf:
        return
    for side, sign, child in zip((-1, 1), "<≥", node[2:], strict=True):
        shift = side / 2**depth
        axes.plot([x, x + shift], [-depth, -depth - 1], color=GREY, lw=0.8)
        axes.text(
            x + shift / 2 + side * 0.1, -depth - 0.45, f"{sign} {node[1]}", ha="right" if side < 0 else "left"
        )
        _draw_node(axes, child, x + shift, depth + 1, colour)
