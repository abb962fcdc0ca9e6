"""Figures of the mean CIF over time: against the truth, the reference and the published results."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from subforest.papers.behning.design import PUBLISHED_VARIANTS, Design
from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.figures.grid import (
    Grid,
    Sheet,
    colour_of,
    entry,
    line_of,
    most_replicated,
    time_axis,
    titled,
)
from subforest.reports.plots.style import BLACK
from subforest.reports.study.figure import band
from subforest.validation.tables import select

_INCIDENCE = ("Time", "Mean cumulative incidence")
_DIFFERENCE = "Mean CIF less the reference's"


def calibration(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design, setup)
    grid = Grid(design, sheet, _INCIDENCE, legend=[*map(entry, methods), entry("truth", "true CIF")])
    for axes, rows in grid.panels(tables.rows("curves", setup=setup)):
        for method in methods:
            curve = select(rows, method=method)
            on_top = 3 if method == "reference" else 2
            axes.plot([0, *curve.time], [0, *curve.mean_cif], zorder=on_top, **line_of(method))
        curve = most_replicated(rows)
        axes.plot([0, *curve.time], [0, *curve.true_cif], zorder=4, **line_of("truth"))
        time_axis(axes, design.k)
    axes.set_ylim(bottom=0)
    return grid.figure


def cif_limits(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design, setup)
    times = sorted({design.k // 2, 3 * design.k // 4, design.k})
    step = min(0.12, 0.8 / len(methods))
    places, offsets = np.arange(len(times)), (np.arange(len(methods)) - (len(methods) - 1) / 2) * step
    dots = [entry(method, marker="o", linestyle="") for method in methods]
    grid = Grid(design, sheet, _INCIDENCE, legend=[*dots, entry("truth", "true CIF")])
    for axes, rows in grid.panels(tables.rows("curves", setup=setup).query("time in @times")):
        for method, offset in zip(methods, offsets, strict=True):
            points, colour = select(rows, method=method), colour_of(method)
            axes.vlines(places + offset, points.lower, points.upper, colour, lw=1)
            axes.plot(places + offset, points.mean_cif, "o", color=colour, ms=2.8)
        axes.hlines(
            most_replicated(rows).true_cif, places - 0.42, places + 0.42, lw=1, zorder=1, **line_of("truth")
        )
        axes.set_xticks(places, map(str, times))
        axes.grid(axis="y", visible=True)
    return grid.figure


def bias(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    design, methods = tables.design, _as_described(tables.design, setup)
    grid = Grid(design, sheet, ("Time", "Mean predicted less true CIF"), legend=[*map(entry, methods)])
    for axes, rows in grid.panels(tables.rows("curves", setup=setup)):
        axes.axhline(0, color=colour_of("truth"), lw=0.6)
        for method in methods:
            curve, on_top = select(rows, method=method), 3 if method == "reference" else 2
            band(axes, curve, "bias", "bias_mc_error", zorder=on_top, **line_of(method))
        time_axis(axes, design.k)
    return grid.figure


def published_variants(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    design = tables.design
    methods = [method for method in ("once", "root", "node", *PUBLISHED_VARIANTS) if method in design.methods]
    grid = Grid(design, sheet, ("Time", _DIFFERENCE), legend=[*map(entry, ["reference", *methods])])
    for axes, rows in grid.panels(tables.rows("differences", setup=setup)):
        axes.axhline(0, lw=1, **line_of("reference"))
        for method in methods:
            band(axes, select(rows, method=method), "difference", **line_of(method))
        time_axis(axes, design.k)
    return grid.figure


def departure_shares(tables: Gathered, sheet: Sheet) -> Figure:
    setup, q, b = tables.design.showcase_scenario
    rows, (figure, panels) = tables.rows("differences", setup=setup, q=q, b=b), sheet.pair(3.6, sharey=True)
    for axes, method in zip(panels, ("root", "node"), strict=True):
        partial = {"color": colour_of(f"{method}_published"), "lw": 0.7, "mfc": "white", "mew": 0.8}
        variants = {
            "": ("as described", line_of(method)),
            "_counts": ("with (a), the child's counts", partial | {"marker": "^"}),
            "_draw": ("with (b), the draw", partial | {"marker": "s", "ms": 3}),
            "_published": ("with both, as published", line_of(f"{method}_published") | {"lw": 1.8}),
        }
        axes.axhline(0, lw=1, **line_of("reference"))
        for suffix, (label, line) in variants.items():
            band(axes, select(rows, method=method + suffix), "difference", label=label, **line)
        time_axis(axes, tables.design.k)
        axes.set(title=method, xlabel="Time")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, columnspacing=1, fontsize=7)
    figure.axes[0].set_ylabel(_DIFFERENCE)
    return titled(figure, sheet.title)


def comparison(tables: Gathered, sheet: Sheet, setup: str) -> Figure:
    curves = tables.rows("comparison", setup=setup, measure="mean_cif")
    methods = list(curves.method.unique())
    theirs = Line2D([], [], marker="o", ls="", mfc="none", mew=0.6, color=BLACK, label="Behning et al.")
    grid = Grid(tables.design, sheet, _INCIDENCE, legend=[*map(entry, methods), theirs])
    for axes, rows in grid.panels(curves):
        for method in methods:
            curve, size = select(rows, method=method), 1.2 if method == "reference" else 3
            axes.plot(curve.time, curve.ours, lw=0.9, **line_of(method))
            circles: dict[str, Any] = {"mfc": "none", "ms": size, "mew": 0.6, "zorder": 3}
            axes.plot(curve.time, curve.published, "o", color=colour_of(method), **circles)
        time_axis(axes, tables.design.k)
    axes.set_ylim(bottom=0)
    return grid.figure


def _as_described(design: Design, setup: str) -> list[str]:
    """The methods without the copies of the authors' code, which have figures of their own."""
    methods = design.methods_of(setup)
    return [method for method in methods if method not in PUBLISHED_VARIANTS] or methods
