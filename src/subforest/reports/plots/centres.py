"""The forest plot of a model's performance in each centre that it was not fitted to."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from subforest.reports.common.wording import Wording
from subforest.reports.plots.panels import short, titled_figure
from subforest.reports.plots.style import BLACK, BLUE, GREY, journal
from subforest.validation.tables import select

# Each panel's title, its line of reference, and the furthest that its axis goes.
_PANELS = {
    "auc": ("AUC", 0.5, (0.0, 1.0)),
    "oe": ("Observed / expected", 1.0, (0.1, 10.0)),
    "calibration_slope": ("Calibration slope", 1.0, (-1.0, 3.0)),
}
_LINE, _LEFT, _WIDTH, _STEP = 0.18, 0.235, 0.125, 0.255  # a line's height in inches; shares of the width


@journal()
def forest_plot(measures: pd.DataFrame, pooled: pd.DataFrame, title: str, words: Wording) -> Figure:
    """For one model and horizon, from the tables of `Centres`."""
    centres = measures.drop_duplicates("centre")
    count = len(centres)
    height = _LINE * (count + 3.2) + 1.1
    figure = titled_figure(height, title, words)
    for place, (measure, (heading, ideal, widest)) in enumerate(_PANELS.items()):
        axes = figure.add_axes((_LEFT + place * _STEP, 0.5 / height, _WIDTH, 1 - 1.1 / height))
        rows, total = select(measures, measure=measure), select(pooled, measure=measure).iloc[0]
        _draw_centres(axes, rows)
        _draw_pooled(axes, total, count + 0.5)
        axes.axvline(ideal, color=GREY, linewidth=0.7, zorder=0)
        values = rows[["estimate", "lower", "upper"]].to_numpy().ravel()
        _scale(axes, [*values, total["lower"], total["upper"]], measure, widest)
        _draw_arrows(
            axes, [*rows["lower"], total["prediction_lower"]], [*rows["upper"], total["prediction_upper"]]
        )
        axes.set(ylim=(count + 2.4, -0.8), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.set_title(heading, x=0.95)
        if not place:
            _name_rows(axes, centres)
    return figure


def _draw_centres(axes: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    axes.hlines(places, rows["lower"], rows["upper"], color=BLUE, linewidth=0.9)
    sizes = 5 + 25 * rows["events"] / max(rows["events"].max(), 1)
    faces = np.where(rows["se"] > 0, BLUE, "white")
    axes.scatter(
        rows["estimate"], places, sizes, faces, marker="s", edgecolors=BLUE, linewidths=0.7, zorder=3
    )
    for place, values in enumerate(rows[["estimate", "lower", "upper"]].to_numpy()):
        form = (
            "–" if np.isnan(values[0]) else "{:z.2f}" if np.isnan(values[1]) else "{:z.2f} ({:z.2f}, {:z.2f})"
        )
        _beside(axes, place, form.format(*values))


def _draw_pooled(axes: Axes, total: pd.Series, place: float) -> None:
    middle, lower, upper = total[["estimate", "lower", "upper"]]
    if np.isnan(middle):
        return
    axes.fill([lower, middle, upper, middle], place + np.array([0, -0.35, 0, 0.35]), color=BLACK, linewidth=0)
    _beside(axes, place, f"{middle:z.2f} ({lower:z.2f}, {upper:z.2f})")
    prediction = total[["prediction_lower", "prediction_upper"]].to_numpy(float)
    if np.isfinite(prediction).all():
        axes.hlines(place + 1, *prediction, color=GREY, linewidth=2.5)
        _beside(axes, place + 1, "({:z.2f}, {:z.2f})".format(*prediction) if prediction[1] < 100 else "wide")
    axes.set_xlabel(f"I² = {total['i2']:.0%}, τ = {total['tau']:.2f}", fontsize=7)


def _scale(axes: Axes, limits: list[float], measure: str, widest: tuple[float, float]) -> None:
    known = np.clip([each for each in limits if np.isfinite(each)] or widest, *widest)
    if measure == "oe":
        low, high = min(known.min(), 0.8) / 1.05, max(known.max(), 1.25) * 1.05
        ticks = [0.8, 1, 1.25] if high / low < 2.5 else [0.5, 1, 2] if high / low < 12 else [0.2, 1, 5]
        axes.set(xscale="log", xticks=ticks, xlim=(min(low, ticks[0]), max(high, ticks[-1])))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        low, high = (known.min(), known.max()) if measure == "auc" else (min(*known, 1), max(*known, 1))
        axes.set_xlim(low - 0.05 * (high - low) - 0.01, high + 0.05 * (high - low) + 0.01)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z.4g}"))


def _draw_arrows(axes: Axes, lower: list[float], upper: list[float]) -> None:
    """Draw an arrow where an interval runs off the axis. The prediction interval's limits come last."""
    (left, right), places = axes.get_xlim(), np.append(np.arange(len(lower) - 1), len(lower) + 0.5)
    for end, cut, arrow in (left, np.less(lower, left), "<"), (right, np.greater(upper, right), ">"):
        axes.plot(np.full(cut.sum(), end), places[cut], arrow, color=GREY, markersize=4, clip_on=False)


def _name_rows(axes: Axes, centres: pd.DataFrame) -> None:
    look: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 6.5}
    left, count = (0.012 - _LEFT) / _WIDTH, len(centres)
    for place, row in enumerate(centres.itertuples()):
        axes.text(left, place, short(row.centre, 20), **look)
        axes.text(-0.05, place, f"{row.events:,}/{row.n:,}", ha="right", **look)
    axes.text(-0.05, -1.4, "Events/patients", ha="right", **look)
    axes.text(left, count + 0.5, "Pooled, random effects", **look)
    axes.text(left, count + 1.5, "95% prediction interval", **look)


def _beside(axes: Axes, place: float, text: str) -> None:
    axes.text(1.06, place, text, size=6.2, transform=axes.get_yaxis_transform(), va="center")
