"""A fitted model's importance and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.plots.style import BLUE, GREY, PAGE, PALETTE, journal, new_figure
from subforest.reports.wording import Wording, capital

MAX_BARS = 20
MAX_CURVES = 6


def short(text: object, width: int = 30) -> str:
    """A name that fits an axis. Names that differ do so at one end or the other, as a rule."""
    text = str(text)
    return text if len(text) <= width else f"{text[: width - 11]}…{text[-10:]}"


def as_percent(share: float, _: float) -> str:
    return f"{100 * share:g}%"


def titled(title: str, synthetic: bool) -> str:
    return f"{title} (synthetic data)" if synthetic else title


@journal()
def importance_plot(importance: pd.DataFrame, words: Wording) -> Figure:
    """The most important covariates, with their 95% intervals."""
    top = importance.dropna().head(MAX_BARS)
    figure = new_figure(PAGE, 1.0 + 0.19 * len(top))
    axes, places = figure.subplots(), np.arange(len(top))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, top["lower"], top["upper"], color=BLUE)
    axes.plot(top["importance"], places, "o", color=BLUE)
    axes.set_yticks(places, [short(name, 40) for name in top["covariate"]])
    axes.set(
        ylim=(len(top) - 0.5, -0.5), xlabel="Fall in the scaled Brier score when the covariate is shuffled"
    )
    axes.grid(axis="x")
    axes.xaxis.set_major_formatter(as_percent)
    axes.set_title(titled(f"Importance for {short(words.event, 40)}", words.synthetic))
    return figure


@journal()
def dependence_plot(dependence: pd.DataFrame, words: Wording) -> Figure:
    """Mean risk against each covariate, on one scale, with a curve for each of the last horizons."""
    dependence = dependence[dependence["time"].isin(np.unique(dependence["time"])[-MAX_CURVES:])]
    panels = list(dependence.groupby("covariate", sort=False))
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = new_figure(PAGE, 0.6 + 2.0 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (name, curves) in zip(grid, panels, strict=False):
        _dependence_panel(axes, curves, words)
        axes.set_xlabel(short(name))
    for axes in grid[len(panels) :]:
        axes.remove()
    grid[0].set_ylim(0, 1.08 * dependence["risk"].max() or 1)
    grid[0].yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    grid[0].yaxis.set_major_formatter(as_percent)
    figure.supylabel(f"Mean risk of {short(words.event, 28)}")
    figure.suptitle(titled("Partial dependence", words.synthetic))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=MAX_CURVES)
    return figure


def _dependence_panel(axes: Axes, curves: pd.DataFrame, words: Wording) -> None:
    values = list(dict.fromkeys(curves["value"]))
    as_levels = isinstance(values[0], str) or len(values) <= 2
    for colour, (time, curve) in zip(PALETTE, curves.groupby("time"), strict=False):
        x = np.arange(len(values)) if as_levels else np.array(values, float)
        line = "o" if as_levels else ".-"
        axes.plot(x, curve["risk"], line, color=colour, label=capital(f"at {words.at(time)}"))
    if as_levels:
        labels = [short(value, 20) if isinstance(value, str) else f"{value:g}" for value in values]
        crowded = len(labels) * max(map(len, labels)) > 32
        slant: dict[str, Any] = {
            "rotation": 90 if len(labels) > 8 else 30,
            "ha": "center" if len(labels) > 8 else "right",
        }
        axes.set_xticks(np.arange(len(values)), labels, **(slant if crowded else {}))
        axes.set_xlim(-0.6, len(values) - 0.4)
    else:
        whole = all(float(value).is_integer() for value in values)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
    axes.grid(axis="y")
