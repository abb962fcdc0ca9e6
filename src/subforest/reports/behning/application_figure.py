"""The paper's Figure 4 for any cohort."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.behning.figures.grid import colour_of, line_of
from subforest.reports.common.wording import Wording
from subforest.reports.plots.panels import as_percent, short, titled
from subforest.reports.plots.style import BLACK, PAGE, journal, new_figure

TOP = 10
NAMES = {
    "calibrated": "calibrated (the default forest)",
    "aalen_johansen": "Aalen-Johansen",
    "aalen_johansen_ungrouped": "Aalen-Johansen, times not grouped",
}


@journal()
def application_figure(curves: pd.DataFrame, importance: pd.DataFrame, name: str, words: Wording) -> Figure:
    """(A) Each method's mean out-of-bag risk. (B) Each method's ten most important covariates."""
    figure = new_figure(PAGE, 7.4)
    halves = figure.add_gridspec(2, 1, height_ratios=[3.3, 4.1])
    upper, lower = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    _curves(upper.subplots(), curves, words)
    upper.suptitle(
        titled(f"A  Cumulative incidence in the {short(name)} cohort", words.synthetic), x=0.01, ha="left"
    )

    methods = list(importance.groupby("method", sort=False))
    grid = lower.subplots(2, 3, sharex=True).ravel()
    for axes, (method, table) in zip(grid, methods, strict=False):
        top = table.nlargest(TOP, "importance")
        places = np.arange(len(top))
        axes.barh(places, top["importance"], 0.7, color=colour_of(method))
        axes.hlines(places, top["importance"] - top["mc_se"], top["importance"] + top["mc_se"], BLACK, lw=0.7)
        axes.set_yticks(places, [short(covariate, 22) for covariate in top["covariate"]])
        axes.invert_yaxis()
        axes.set_title(method)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(labelbottom=True)
    for axes in grid[len(methods) :]:
        axes.remove()
    lower.supxlabel("Fall in out-of-bag concordance when the covariate is shuffled")
    lower.suptitle("B  Permutation importance", x=0.01, ha="left")
    return figure


def _curves(axes: Axes, curves: pd.DataFrame, words: Wording) -> None:
    for method, curve in curves.groupby("method", sort=False):
        label = NAMES.get(method, method)
        if method == "aalen_johansen_ungrouped":
            colour = colour_of("aalen_johansen")
            axes.plot(curve["time"], curve["mean_cif"], "o", color=colour, fillstyle="none", label=label)
        else:
            axes.plot([0, *curve["time"]], [0, *curve["mean_cif"]], label=label, **line_of(method))
    axes.set(
        xlabel=words.time_axis, ylabel=f"Risk of {short(words.event, 36)}", xlim=(0, None), ylim=(0, None)
    )
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(as_percent)
    axes.grid(axis="y")
    axes.legend(loc="center left", bbox_to_anchor=(1.01, 0.5))
