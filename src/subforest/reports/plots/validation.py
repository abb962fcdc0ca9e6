"""The figures of a validation, drawn from its tidy tables. Margins are fixed, as fitting them is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from subforest.reports.plots import style
from subforest.reports.plots.style import APPROACH_COLOURS, BLACK, GREY, PAGE, STATUS_COLOURS, journal
from subforest.reports.wording import APPROACH_NAMES, Wording, capital, percent

_ESTIMATORS = {"ignoring": "Kaplan-Meier", "accounting": "Aalen-Johansen"}
_DASHES: dict[str, Any] = {"ignoring": (0, (3, 1.5)), "accounting": "-"}
# Not those of the approaches.
_MODEL_COLOURS = (style.INDIGO, style.GREEN, style.ORANGE, style.SKY, style.PURPLE, style.WINE, BLACK)


@journal()
def outcome_bars(incidence: pd.DataFrame, horizons: Sequence[float], title: str, words: Wording) -> Figure:
    """Stacked risks of each outcome by both estimators. Only Aalen-Johansen's add up to 100%."""
    figure, (axes,) = _panels(1, title, words, legend_rows=1, height=2.7)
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
    _as_percent(axes.yaxis)
    _legend(figure, handles, [stack[1] for stack in stacks], columns=3)
    return figure


@journal()
def incidence_curves(incidence: pd.DataFrame, title: str, words: Wording) -> Figure:
    """1 - Kaplan-Meier over the cumulative incidence, for each kind of event."""
    figure, panels = _panels(2, title, words, legend_rows=1, height=2.2)
    highest = incidence[["event", "competing"]].max()
    for axes, cause, name in zip(panels, ("event", "competing"), (words.event, words.competing), strict=True):
        for approach, curve in incidence.groupby("approach", sort=False):
            axes.step(curve["time"], curve[cause], where="post", **_line(str(approach)))
        axes.set(title=_short(capital(name)), xlabel=words.time_axis, ylabel="Observed probability")
        top = highest[cause] if 0 < highest[cause] < highest.max() / 5 else highest.max()
        axes.set(xlim=(0, incidence["time"].max() or 1.0), ylim=(0, 1.05 * top or 1.0))
        _as_percent(axes.yaxis)
    labels = ["1 − Kaplan-Meier (ignores the other event)", "Aalen-Johansen (accounts for it)"]
    _legend(figure, panels[0].lines, labels, columns=2)
    return figure


@journal()
def calibration_plot(groups: pd.DataFrame, curves: pd.DataFrame, title: str, words: Wording) -> Figure:
    """For one model and subgroup, a panel per horizon: risk groups, smooth curve and the spread of risks."""
    horizons, approaches = curves["horizon"].unique(), curves["approach"].unique()
    figure, panels = _panels(len(horizons), title, words, legend_rows=1, height=2.9, margin=0.3)
    for axes, horizon in zip(panels, horizons, strict=True):
        points, lines = groups[groups["horizon"] == horizon], curves[curves["horizon"] == horizon]
        highest = max(
            lines["predicted"].quantile(0.99), points["observed"].max(), points["mean_predicted"].max()
        )
        top = min(1.0, 1.1 * max(highest, min(points["upper"].max(), 1.5 * highest))) or 1.0
        axes.plot([0, top], [0, top], color=GREY, linewidth=0.7)
        handles = []
        for approach in approaches:
            line = lines[lines["approach"] == approach]
            observed = line["observed"].clip(0, 1)
            ends = line["edge"].rolling(3, min_periods=1, center=True).max() > 0
            axes.plot(line["predicted"], observed.where(ends), alpha=0.3, **_line(approach))
            (curve,) = axes.plot(line["predicted"], observed.where(line["edge"] == 0), **_line(approach))
            handles.append((curve, _draw_groups(axes, points[points["approach"] == approach], approach)))
        spread, edges = np.histogram(line["predicted"], bins=40, range=(0, top))
        floor = -0.14 * top
        axes.stairs(
            floor * (1 - 0.85 * spread / max(spread.max(), 1)),
            edges,
            baseline=floor,
            fill=True,
            color="#b5b5b5",
        )
        axes.axhline(0, color=BLACK, linewidth=0.4)
        axes.set(title=capital(words.at(horizon)), xlabel="Predicted risk", ylabel="Observed risk")
        ticks = [tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= top]
        _as_percent(axes.xaxis, axes.yaxis)
        axes.set(xticks=ticks, yticks=ticks, xlim=(-0.015 * top, 1.015 * top), ylim=(floor, 1.015 * top))
    if len(approaches) > 1:
        _legend(figure, handles, [APPROACH_NAMES[approach] for approach in approaches], columns=2)
    else:
        _legend(figure, handles[0], ["Smooth curve", "Risk groups, with 95% intervals"], columns=2)
    return figure


@journal()
def decision_plot(curves: pd.DataFrame, title: str, words: Wording) -> Figure:
    """For one subgroup, a panel per horizon: each model's net benefit, and that of treating everyone."""
    horizons, models = curves["horizon"].unique(), list(curves["model"].unique())
    labels = [*models, "Treat everyone", "Ignoring competing events"]
    figure, panels = _panels(len(horizons), title, words, legend_rows=-(-len(labels) // 3), height=2.4)
    if len(models) > 3:  # more dashed curves would hide the solid ones
        curves = curves[(curves["approach"] == "accounting") | (curves["model"] == models[0])]
    for axes, horizon in zip(panels, horizons, strict=True):
        here, handles = curves[curves["horizon"] == horizon], {}
        for (model, approach), curve in here.groupby(["model", "approach"], sort=False):
            line = {"linestyle": _DASHES[approach], "linewidth": 1.3 if approach == "accounting" else 0.7}
            colour = _MODEL_COLOURS[models.index(model) % len(_MODEL_COLOURS)]
            (handles[model],) = axes.plot(curve["threshold"], curve["net_benefit"], color=colour, **line)
            if model == models[0]:
                (everyone,) = axes.plot(curve["threshold"], curve["treat_all"], color=GREY, zorder=1, **line)
        axes.axhline(0, color=BLACK, linewidth=0.6)
        top = 1.08 * max(here["net_benefit"].max(), here["treat_all"].max(), 1e-4)
        axes.set(title=capital(words.at(horizon)), xlabel="Risk threshold", ylabel="Net benefit")
        axes.set(xlim=(0, here["threshold"].max()), ylim=(-0.25 * top, top))
        _as_percent(axes.xaxis)
    (dashed,) = axes.plot([], [], color=BLACK, linewidth=0.7, linestyle=_DASHES["ignoring"])
    _legend(figure, [*handles.values(), everyone, dashed], labels, columns=3)
    return figure


def _draw_groups(axes: Axes, groups: pd.DataFrame, approach: str) -> Any:
    """A group that nobody was followed in to the horizon is drawn hollow."""
    colour, marker = APPROACH_COLOURS[approach], "o" if approach == "accounting" else "s"
    axes.vlines(groups["mean_predicted"], groups["lower"], groups["upper"], color=colour, linewidth=0.7)
    for short, face in (groups["note"] != "", "white"), (groups["note"] == "", colour):
        x, y = groups["mean_predicted"][short], groups["observed"][short]
        (points,) = axes.plot(x, y, marker, color=colour, markerfacecolor=face)
    return points


def _panels(
    count: int, title: str, words: Wording, legend_rows: int, height: float, margin: float = 0.16
) -> tuple[Figure, list]:
    """Panels of this height in inches, two to a row, under a title and over room for a legend.
    A lone panel has the share `margin` of the width free on each side."""
    columns = min(count, 2)
    rows, head, foot, gap = -(-count // columns), 0.55, 0.6 + 0.18 * legend_rows, 0.7
    tall = head + rows * height + (rows - 1) * gap + foot
    figure = Figure(figsize=(PAGE, tall))
    left, right = (0.095, 0.975) if count > 1 else (margin + 0.01, 1.01 - margin)
    margins = {"top": 1 - head / tall, "bottom": foot / tall, "hspace": gap / height, "wspace": 0.27}
    grid = figure.add_gridspec(rows, columns, left=left, right=right, **margins)
    suffix = " (synthetic data)" if words.synthetic else ""
    figure.suptitle(_short(title, 95 - len(suffix)) + suffix, y=1 - 0.1 / tall)
    return figure, [figure.add_subplot(grid[k]) for k in range(count)]


def _legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int) -> None:
    figure.legend(
        handles, [_short(label, 126 // columns) for label in labels], loc="lower center", ncols=columns
    )


def _short(text: str, width: int = 48) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _line(approach: str) -> dict[str, Any]:
    return {"color": APPROACH_COLOURS[approach], "linestyle": _DASHES[approach]}


def _as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))
