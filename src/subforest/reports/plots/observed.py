"""The figures of a validation's observed outcomes, drawn from its tidy tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subforest.reports.common.wording import Wording, capital, percent
from subforest.reports.plots.panels import add_legend, approach_line, in_percent, new_panels, short
from subforest.reports.plots.style import BLACK, STATUS_COLOURS, journal

_ESTIMATORS = {"ignoring": "Kaplan-Meier", "accounting": "Aalen-Johansen"}


@journal()
def outcome_bars(incidence: pd.DataFrame, horizons: Sequence[float], title: str, words: Wording) -> Figure:
    """Stacked risks of each outcome by both estimators. Only Aalen-Johansen's add up to 100%."""
    figure, (axes,) = new_panels(1, title, words, legend_rows=1, height=2.7)
    both = incidence[incidence["time"].isin(horizons)].sort_values("time", kind="stable")
    actual = both[both["approach"] == "accounting"]
    free = np.repeat(1 - actual["event"].to_numpy() - actual["competing"].to_numpy(), 2)
    places = np.arange(len(both)) + 0.5 * (np.arange(len(both)) // 2)
    stacks = [
        (both["event"].to_numpy(), capital(words.event), STATUS_COLOURS[1], "white"),
        (both["competing"].to_numpy(), capital(words.competing), STATUS_COLOURS[2], BLACK),
        (free, "Neither", "#d0d0d0", BLACK),
    ]
    total, handles = np.zeros(len(both)), []
    for heights, _, colour, ink in stacks:
        handles.append(axes.bar(places, heights, 0.8, bottom=total, color=colour))
        for place, height, base in zip(places, heights, total, strict=True):
            if height > 0.055:
                axes.text(place, base + height / 2, f"{height:.0%}", color=ink, ha="center", va="center")
        total = total + heights
    for place, risk, other in zip(places, stacks[0][0], stacks[1][0], strict=True):
        if risk <= 0.055 and not 0.055 < other < 0.2:  # too thin for a label of its own
            axes.text(place, risk + 0.01, f"↓ {percent(risk)}", ha="center", va="bottom")
    for place, height in zip(places, total, strict=True):
        axes.text(place, height + 0.015, f"{height:.0%}", ha="center", va="bottom")
    axes.axhline(1, color=BLACK, linewidth=0.6, linestyle=":", zorder=0)
    names = _ESTIMATORS if len(both) <= 6 else {"ignoring": "KM", "accounting": "AJ"}
    labels = [f"{names[a]}\n{words.at(t)}" for a, t in zip(both["approach"], both["time"], strict=True)]
    axes.set_xticks(places, labels)
    axes.set(ylim=(0, total.max() + 0.1), xlim=(-1, places[-1] + 1), ylabel="Observed probability")
    in_percent(axes.yaxis)
    add_legend(figure, handles, [stack[1] for stack in stacks], columns=3)
    return figure


@journal()
def incidence_curves(incidence: pd.DataFrame, title: str, words: Wording) -> Figure:
    """1 - Kaplan-Meier over the cumulative incidence, for each kind of event."""
    figure, panels = new_panels(2, title, words, legend_rows=1, height=2.2)
    highest = incidence[["event", "competing"]].max()
    for axes, cause, name in zip(panels, ("event", "competing"), (words.event, words.competing), strict=True):
        for approach, curve in incidence.groupby("approach", sort=False):
            axes.plot(curve["time"], curve[cause], **approach_line(str(approach)))
        axes.set(title=short(capital(name), 48), xlabel=words.time_axis, ylabel="Observed probability")
        top = highest[cause] if 0 < highest[cause] < highest.max() / 5 else highest.max()
        axes.set(xlim=(0, incidence["time"].max() or 1.0), ylim=(0, 1.05 * top or 1.0))
        in_percent(axes.yaxis)
    labels = ["1 − Kaplan-Meier (ignores the other event)", "Aalen-Johansen (accounts for it)"]
    add_legend(figure, panels[0].lines, labels, columns=2)
    return figure
