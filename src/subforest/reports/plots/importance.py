"""A fitted model's importance and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.common.wording import Wording, capital
from subforest.reports.plots.panels import add_legend, in_percent, new_panels, short, titled_figure
from subforest.reports.plots.style import BLUE, GREY, PALETTE, journal

MAX_BARS = 20
MAX_CURVES = 6


@journal()
def importance_plot(importance: pd.DataFrame, words: Wording) -> Figure:
    """The most important covariates, with their 95% intervals."""
    top = importance.dropna().head(MAX_BARS)
    names, height = [short(words.name(name), 40) for name in top["covariate"]], 0.95 + 0.19 * len(top)
    figure = titled_figure(height, f"Importance for {short(words.event, 40)}", words)
    left, places = 0.03 + 0.0088 * max(map(len, names)), np.arange(len(top))
    axes = figure.add_axes((left, 0.5 / height, 0.97 - left, 1 - 0.85 / height))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, top["lower"], top["upper"], color=BLUE)
    axes.plot(top["importance"], places, "o", color=BLUE)
    axes.set_yticks(places, names)
    axes.set_xlabel("Fall in the scaled Brier score when the covariate is shuffled")
    axes.set_ylim(len(top) - 0.5, -0.5)
    axes.grid(axis="x")
    in_percent(axes.xaxis)
    return figure


@journal()
def dependence_plot(dependence: pd.DataFrame, words: Wording) -> Figure:
    """Mean risk against each covariate, on one scale, with a curve for each of the last horizons."""
    dependence = dependence[dependence["time"].isin(np.unique(dependence["time"])[-MAX_CURVES:])]
    parts = list(dependence.groupby("covariate", sort=False))
    gap = 1.15 if any(_is_crowded(_levels(curves)) for _, curves in parts) else 0.55
    title = f"Partial dependence of {short(words.event, 40)}"
    figure, panels = new_panels(len(parts), title, words, 1, height=1.45, margin=0.3, columns=3, gap=gap)
    for place, (axes, (name, curves)) in enumerate(zip(panels, parts, strict=True)):
        _dependence_panel(axes, curves, words)
        axes.set_title(short(words.name(str(name)), 32))
        axes.set(ylim=(0, 1.08 * dependence["risk"].max() or 1), ylabel="" if place % 3 else "Mean risk")
        in_percent(axes.yaxis)
    add_legend(figure, *panels[0].get_legend_handles_labels(), MAX_CURVES)
    return figure


def _dependence_panel(axes: Axes, curves: pd.DataFrame, words: Wording) -> None:
    values, levels = list(dict.fromkeys(curves["value"])), _levels(curves)
    for colour, (time, curve) in zip(PALETTE, curves.groupby("time"), strict=False):
        x = np.arange(len(values)) if levels else np.array(values, float)
        label = capital(f"at {words.at(time)}")
        axes.plot(x, curve["risk"], "o" if levels else ".-", color=colour, label=label)
    if levels:
        slant: dict[str, Any] = {"rotation": 90} if len(levels) > 8 else {"rotation": 30, "ha": "right"}
        axes.set_xticks(np.arange(len(values)), levels, **(slant if _is_crowded(levels) else {}))
        axes.set_xlim(-0.6, len(values) - 0.4)
    else:
        whole = all(float(value).is_integer() for value in values)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole))
    axes.grid(axis="y")


def _levels(curves: pd.DataFrame) -> list[str]:
    """The labels of a covariate that is drawn level by level; none for one that is drawn as a curve."""
    values = list(dict.fromkeys(curves["value"]))
    if isinstance(values[0], str):
        return [short(value, 14 if len(values) > 8 else 20) for value in values]
    return [f"{value:.4g}" for value in values] if len(values) <= 2 else []


def _is_crowded(levels: list[str]) -> bool:
    return len(levels) * max(map(len, levels), default=0) > 28
