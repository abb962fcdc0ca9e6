"""Figures of one number per method or covariate, with its Monte Carlo error."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.papers.behning.catalogue import has_batch_errors
from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.figures.grid import Grid, Sheet, colour_of, entry, line_of
from subforest.reports.plots.style import BLACK, GREY
from subforest.simulation.performance import margin
from subforest.validation.tables import select

_TOP = 10


def score(tables: Gathered, sheet: Sheet, setup: str, measure: str, statistic: str) -> Figure:
    label = f"{'Mean' if statistic == 'mean' else 'SD'} over replicates"
    grid = Grid(tables.design, sheet, (label, ""), left=1.0, own_x=True)
    for axes, rows in grid.panels(tables.rows("measures", setup=setup, measure=measure)):
        _dots(axes, rows, statistic, has_batch_errors(tables.design, setup, measure))
    return grid.figure


def mse(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    legend = [entry("aalen_johansen", "no covariates")]
    grid = Grid(tables.design, sheet, ("MSE against the true CIF", ""), left=1.0, legend=legend, own_x=True)
    for axes, rows in grid.panels(tables.rows("measures", setup=setup)):
        baseline = select(rows, measure="mse_no_covariates")
        most_precise = (baseline.replicates - baseline.undefined).argmax()
        axes.axvline(baseline["mean"].iloc[most_precise], lw=1, **line_of("aalen_johansen"))
        _dots(axes, select(rows, measure="mse"), "mean")
    return grid.figure


def importance(tables: Gathered, sheet: Sheet, setup: str, method: str) -> Figure:
    labels = ("Mean permutation importance", "")
    errors = GREY if method == "reference" else BLACK  # its bars are black
    grid = Grid(tables.design, sheet, labels, left=0.45, own_x=True, own_y=True)
    for axes, rows in grid.panels(tables.rows("importance", setup=setup, method=method)):
        top = rows.head(_TOP)
        places = -np.arange(len(top))
        half_width = margin(top.mc_error, tables.design.replicates_of(method) - top.undefined)
        axes.hlines(places, 0, top.importance, colour_of(method), lw=7)
        axes.hlines(places, top.importance - half_width, top.importance + half_width, errors, lw=0.8)
        axes.set_yticks(places, top.covariate)
        axes.set_ylim(0.4 - len(top), 0.6)
        axes.set_xlim(left=min(0, (top.importance - half_width.fillna(0)).min()))
        _value_axis(axes)
    return grid.figure


def _margins(rows: pd.DataFrame, statistic: str, in_batches: bool) -> pd.Series:
    """Half the width of the 95% limits of each row's mean or SD."""
    if in_batches:
        return margin(rows[f"{statistic}_batch_error"], rows[f"{statistic}_batches"])
    return margin(rows[f"{statistic}_mc_error"], rows.replicates - rows.undefined)


def _dots(axes: Axes, rows: pd.DataFrame, statistic: str, in_batches: bool = False) -> None:
    places, colours = -np.arange(len(rows)), [colour_of(method) for method in rows.method]
    value, half_width = rows[statistic], _margins(rows, statistic, in_batches)
    axes.hlines(places, value - half_width, value + half_width, colours, lw=1.2)
    axes.scatter(value, places, 14, colours, zorder=3)
    axes.set_yticks(places, rows.method)
    axes.set_ylim(0.4 - len(rows), 0.6)
    if value.isna().all():
        axes.text(0.5, 0.5, "undefined", ha="center", transform=axes.transAxes)
    _value_axis(axes)


def _value_axis(axes: Axes) -> None:
    inches = axes.bbox.width / axes.figure.dpi
    axes.xaxis.set_major_locator(MaxNLocator(4 if inches > 1.2 else 2, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", visible=True)
