"""Figures of one number per method or covariate, with its Monte Carlo error."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.tables import Gathered, select
from subforest.reports.plots.study.panels import Grid, Z, key
from subforest.reports.plots.style import BLACK, GREY, METHOD_COLOURS, method_line

_TOP = 10


def score(tables: Gathered, title: str, setup: str, measure: str, statistic: str) -> Figure:
    label = f"{'Mean' if statistic == 'mean' else 'SD of the'} {SCORES[measure]}"
    grid = Grid(tables.design, title, (label, ""), left=1.0, legend_rows=0, own_x=True)
    for axes, rows in grid.panels(tables.rows("measures", setup=setup, measure=measure)):
        _dots(axes, rows, statistic)
    return grid.figure


def mse(tables: Gathered, title: str, setup: str) -> Figure:
    grid = Grid(tables.design, title, ("Mean squared error against the true CIF", ""), left=1.0, own_x=True)
    for axes, rows in grid.panels(tables.rows("measures", setup=setup)):
        baseline = select(rows, measure="mse_no_covariates")
        axes.axvline(
            baseline["mean"].iloc[baseline.replicates.argmax()], lw=1, **method_line("aalen_johansen")
        )
        _dots(axes, select(rows, measure="mse"), "mean")
    return grid.legend([key("aalen_johansen", "no covariates")])


def importance(tables: Gathered, title: str, setup: str, method: str) -> Figure:
    labels = ("Mean permutation importance", "")
    errors = GREY if method == "reference" else BLACK  # its bars are black
    grid = Grid(tables.design, title, labels, left=0.45, legend_rows=0, own_x=True, own_y=True)
    for axes, rows in grid.panels(tables.rows("importance", setup=setup, method=method)):
        top = rows.head(_TOP)
        places, margin = -np.arange(len(top)), Z * top.mc_error
        axes.hlines(places, 0, top.importance, METHOD_COLOURS[method], lw=7)
        axes.hlines(places, top.importance - margin, top.importance + margin, errors, lw=0.8)
        axes.set_yticks(places, top.covariate)
        axes.set_ylim(0.4 - len(top), 0.6)
        axes.set_xlim(left=min(0, (top.importance - margin.fillna(0)).min()))
        _across(axes)
    return grid.figure


def _dots(axes: Axes, rows: pd.DataFrame, statistic: str) -> None:
    places, colours = -np.arange(len(rows)), [METHOD_COLOURS[method] for method in rows.method]
    value, margin = rows[statistic], Z * rows[f"{statistic}_mc_error"]
    axes.hlines(places, value - margin, value + margin, colours, lw=1.2)
    axes.scatter(value, places, 14, colours, zorder=3)
    axes.set_yticks(places, rows.method)
    axes.set_ylim(0.4 - len(rows), 0.6)
    if value.isna().all():
        axes.text(0.5, 0.5, "undefined", ha="center", transform=axes.transAxes)
    _across(axes)


def _across(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", visible=True)
