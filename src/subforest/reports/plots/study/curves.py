"""Figures of the mean CIF over time: against the truth, the reference and the published results."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from subforest.papers.behning.design import PUBLISHED_VARIANTS, Design
from subforest.papers.behning.tables import Gathered, select
from subforest.reports.plots.study.panels import Grid, band, key, over_time, titled
from subforest.reports.plots.style import BLACK, METHOD_COLOURS, method_line, new_figure

_INCIDENCE = ("Time", "Mean cumulative incidence")
_DIFFERENCE = "Mean CIF less the reference's"


def calibration(tables: Gathered, title: str, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design)
    grid = Grid(design, title, _INCIDENCE)
    for axes, rows in grid.panels(tables.rows("mean_cif", setup=setup)):
        for method in methods:
            curve = select(rows, method=method)
            on_top = 3 if method == "reference" else 2
            axes.plot([0, *curve.time], [0, *curve.mean_cif], zorder=on_top, **method_line(method))
        axes.plot([0, *curve.time], [0, *curve.true_cif], zorder=4, **method_line("truth"))
        over_time(axes, design.k)
    axes.set_ylim(bottom=0)
    return grid.legend([*map(key, methods), key("truth", "true CIF")])


def cif_limits(tables: Gathered, title: str, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design)
    times = sorted({design.k // 2, 3 * design.k // 4, design.k})
    places, offsets = np.arange(len(times)), (np.arange(len(methods)) - (len(methods) - 1) / 2) * 0.12
    grid, curves = Grid(design, title, _INCIDENCE), tables.rows("curves", setup=setup)
    for axes, rows in grid.panels(curves[curves.time.isin(times)]):
        for method, offset in zip(methods, offsets, strict=True):
            points, colour = select(rows, method=method), METHOD_COLOURS[method]
            axes.vlines(places + offset, points.lower, points.upper, colour, lw=1)
            axes.plot(places + offset, points.mean_cif, "o", color=colour, ms=2.8)
        axes.hlines(points.true_cif, places - 0.42, places + 0.42, lw=1, zorder=1, **method_line("truth"))
        axes.set_xticks(places, map(str, times))
        axes.grid(axis="y", visible=True)
    dots = [key(method, marker="o", linestyle="") for method in methods]
    return grid.legend([*dots, key("truth", "true CIF")])


def bias(tables: Gathered, title: str, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design)
    grid = Grid(design, title, ("Time", "Mean predicted less true CIF"))
    for axes, rows in grid.panels(tables.rows("curves", setup=setup)):
        axes.axhline(0, color=METHOD_COLOURS["truth"], lw=0.6)
        for method in methods:
            curve, on_top = select(rows, method=method), 3 if method == "reference" else 2
            band(axes, curve.time, curve.bias, curve.bias_mc_error, zorder=on_top, **method_line(method))
        over_time(axes, design.k)
    return grid.legend([*map(key, methods)])


def published_variants(tables: Gathered, title: str, setup: str) -> Figure:
    design = tables.design
    methods = [method for method in ("once", "root", "node", *PUBLISHED_VARIANTS) if method in design.methods]
    grid = Grid(design, title, ("Time", _DIFFERENCE))
    for axes, rows in grid.panels(tables.rows("differences", setup=setup)):
        axes.axhline(0, lw=1, **method_line("reference"))
        for method in methods:
            curve = select(rows, method=method)
            band(axes, curve.time, curve.difference, curve.mc_error, **method_line(method))
        over_time(axes, design.k)
    return grid.legend([*map(key, ["reference", *methods])])


def departure_shares(tables: Gathered, title: str) -> Figure:
    setup, q, b = tables.design.example
    rows, figure = tables.rows("differences", setup=setup, q=q, b=b), new_figure(height=3.6)
    for axes, method in zip(figure.subplots(1, 2, sharey=True), ("root", "node"), strict=True):
        partial = {"color": METHOD_COLOURS[f"{method}_published"], "lw": 0.7, "mfc": "white", "mew": 0.8}
        variants = {
            "": ("as described", method_line(method)),
            "_counts": ("with (a), the child's counts", partial | {"marker": "^"}),
            "_draw": ("with (b), the draw", partial | {"marker": "s", "ms": 3}),
            "_published": ("with both, as published", method_line(f"{method}_published") | {"lw": 1.8}),
        }
        axes.axhline(0, lw=1, **method_line("reference"))
        for suffix, (label, line) in variants.items():
            curve = select(rows, method=method + suffix)
            band(axes, curve.time, curve.difference, curve.mc_error, label=label, **line)
        over_time(axes, tables.design.k)
        axes.set(title=method, xlabel="Time")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, columnspacing=1, fontsize=7)
    figure.axes[0].set_ylabel(_DIFFERENCE)
    return titled(figure, title)


def comparison(tables: Gathered, title: str, setup: str) -> Figure:
    curves = tables.rows("comparison", setup=setup, measure="mean_cif")
    methods = list(curves.method.unique())
    grid = Grid(tables.design, title, _INCIDENCE)
    for axes, rows in grid.panels(curves):
        for method in methods:
            curve, size = select(rows, method=method), 1.2 if method == "reference" else 3
            axes.plot(curve.time, curve.ours, lw=0.9, **method_line(method))
            circles: dict[str, Any] = {"mfc": "none", "ms": size, "mew": 0.6, "zorder": 3}
            axes.plot(curve.time, curve.published, "o", color=METHOD_COLOURS[method], **circles)
        over_time(axes, tables.design.k)
    axes.set_ylim(bottom=0)
    theirs = Line2D([], [], marker="o", ls="", mfc="none", mew=0.6, color=BLACK, label="Behning et al.")
    return grid.legend([*map(key, methods), theirs])


def _as_described(design: Design) -> list[str]:
    return [method for method in design.methods if method not in PUBLISHED_VARIANTS] or design.methods
