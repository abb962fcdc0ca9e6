"""How unstable individual risks are, from the table of `explain.instability`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.plots.panels import as_percent, short, titled
from subforest.reports.plots.style import BLACK, BLUE, GREY, PAGE, journal, new_figure
from subforest.reports.wording import Wording, capital, decimals

MAX_PANELS = 3  # the last horizons
GROUPS = 12  # of patients by risk, for the lines


@journal()
def instability_plot(table: pd.DataFrame, words: Wording) -> Figure:
    """Each patient's refitted risks against the model's own, with the range that holds 95% of them."""
    panels = list(table.groupby("horizon"))[-MAX_PANELS:]
    side = min(3.3, PAGE / len(panels))
    figure = new_figure(max(side * len(panels), 4.6), side + 0.5)
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (horizon, risks) in zip(grid, panels, strict=True):
        _panel(axes, risks.sort_values("risk"))
        axes.set(title=capital(f"at {words.at(horizon)}"), xlabel="This model's risk")
    grid[0].set_ylabel("Risk from another sample")
    grid[0].legend(loc="upper left")
    figure.suptitle(titled(f"Instability of the risk of {short(words.event, 28)}", words.synthetic))
    return figure


def instability_caption(table: pd.DataFrame, words: Wording) -> str:
    last = table[table["horizon"] == table["horizon"].max()]
    change = 100 * (last["refitted"] - last["risk"]).abs()
    mean, most = (f"{size:.{decimals(size, 1)}f}" for size in (change.mean(), change.quantile(0.95)))
    return (
        f"Had the model been fitted to another sample of this size, a patient's risk at "
        f"{words.at(last['horizon'].max())} would differ by {mean} points on average, and one time in twenty "
        f"by over {most}. Each of {last['patient'].max():,} patients has a dot for each fold's model, whose "
        "departure from the others is widened to that of a new sample (after Riley and Collins, 2023)."
    )


def _panel(axes: Axes, risks: pd.DataFrame) -> None:
    risk, refitted = risks["risk"].to_numpy(), risks["refitted"].to_numpy()
    top = min(1.05 * max(risk[-1], np.quantile(refitted, 0.998), 0.01), 1)
    axes.plot(risk, refitted, ".", color=BLUE, alpha=0.25, markersize=3, markeredgewidth=0, rasterized=True)
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    # Equal groups would leave the few high risks without a line, so the last groups are smaller.
    ends = np.unique((len(risk) * (1 - np.linspace(1, 0, GROUPS + 1) ** 1.6)).astype(int))[1:-1]
    middles = np.array([np.median(group) for group in np.split(risk, ends) if len(group)])
    spans = [np.quantile(group, [0.025, 0.975]) for group in np.split(refitted - risk, ends) if len(group)]
    lines = axes.plot(middles, middles[:, None] + spans, color=BLACK, linewidth=0.9, linestyle="--")
    lines[0].set_label("95% of refits")
    axes.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(as_percent)
