"""How unstable individual risks are, from the table of `explain.instability`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from subforest.core.disclosure import MIN_PATIENTS
from subforest.reports.common.wording import Wording, capital, decimals
from subforest.reports.plots.panels import in_percent, short, titled
from subforest.reports.plots.style import BLUE, GREY, PAGE, journal, new_figure

MAX_PANELS = 3  # the last horizons
GROUPS = 14  # the most groups of patients by risk, for the bands


@journal()
def instability_plot(table: pd.DataFrame, words: Wording) -> Figure:
    """Refitted risks against the model's own: bands, since a dot would be one patient's risk."""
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
        f"by over {most}. The bands hold the risks of {last['patient'].max():,} patients from each fold's "
        "model, whose departure from the others is widened to that of a new sample (after Riley and Collins, "
        "2023)."
    )


def _panel(axes: Axes, risks: pd.DataFrame) -> None:
    risk, refitted = risks["risk"].to_numpy(), risks["refitted"].to_numpy()
    # Equal groups would leave the few high risks without a band, so the last groups are smaller.
    least, ends = MIN_PATIENTS * risks["fold"].nunique(), [0]
    for end in (len(risk) * (1 - np.linspace(1, 0, GROUPS + 1) ** 1.6)).astype(int):
        ends += [end] if min(end - ends[-1], len(risk) - end) >= least else []
    middles = np.array([group.mean() for group in np.split(risk, ends[1:])])
    groups = np.split(refitted - risk, ends[1:])
    top = min(1.1 * max(middles[-1] + np.quantile(groups[-1], 0.975), 0.01), 1)
    for share, alpha in (0.95, 0.2), (0.5, 0.45):
        spans = middles + np.transpose(
            [np.quantile(each, [0.5 - share / 2, 0.5 + share / 2]) for each in groups]
        )
        axes.fill_between(
            middles, *spans, color=BLUE, alpha=alpha, linewidth=0.6, label=f"{share:.0%} of refits"
        )
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    axes.set(xlim=(0, top), ylim=(0, top), aspect="equal")
    in_percent(axes.xaxis, axes.yaxis)
