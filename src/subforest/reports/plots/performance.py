"""Calibration and net benefit, drawn from the tidy tables of a validation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subforest.reports.common.wording import APPROACH_NAMES, Wording, capital
from subforest.reports.plots import style
from subforest.reports.plots.panels import DASHES, add_legend, approach_line, in_percent, new_panels
from subforest.reports.plots.style import APPROACH_COLOURS, BLACK, GREY, journal
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.tables import select

# These differ from the colours of the two approaches.
MODEL_COLOURS = (style.INDIGO, style.ORANGE, style.GREEN, style.SKY, style.PURPLE, style.WINE, BLACK)
_FLOOR = 0.16  # the share of a calibration panel's height that is added for the spread of the risks


@journal()
def overview_plot(
    result: SharedValidation, models: Sequence[str], horizons: Sequence[float], title: str, words: Wording
) -> Figure:
    """Calibration over net benefit, with a column for each horizon: all patients, and their real risk."""
    where, count = {"subgroup": EVERYONE, "approach": "accounting"}, len(horizons)
    across = min(len(models) + 1, 4)
    rows = -(-(len(models) + 1) // across)
    figure, panels = new_panels(
        2 * count, title, words, rows, 1.9 if count > 1 else 2.6, columns=max(count, 2)
    )
    for horizon, above, below in zip(horizons, panels[:count], panels[count:], strict=True):
        curves = select(result.smooth_calibration, horizon=horizon, **where)
        spreads = select(result.calibration_curves, horizon=horizon, **where)
        risks = [select(spreads, model=model)["predicted"] for model in models]
        highest = pd.Series([risk.quantile(0.99) for risk in risks]).max()
        top = _axis_end(highest, curves["observed"].quantile(0.9))
        for model, risk, colour in zip(models, risks, MODEL_COLOURS, strict=False):
            _draw_curve(above, select(curves, model=model), color=colour)
            _draw_histogram(above, risk, top, colour, filled=model == models[0])
        _frame(above, top, f"Calibration at {words.at(horizon)}")
        handles = _draw_benefit(below, select(result.decision_curves, horizon=horizon, **where), models)
        below.set_title(f"Net benefit at {words.at(horizon)}")
    add_legend(figure, handles, [*models, "Treat everyone"], across)
    return figure


@journal()
def calibration_plot(result: SharedValidation, title: str, words: Wording, **which: str) -> Figure:
    """For one model and subgroup, a panel per horizon: smooth curve, risk groups and the spread of risks."""
    tables = (result.risk_groups, result.smooth_calibration, result.calibration_curves)
    groups, curves, spreads = (select(table, **which) for table in tables)
    horizons, approaches = (
        select(result.measures, **which)[name].unique() for name in ("horizon", "approach")
    )
    horizons = groups["horizon"].unique() if len(groups) else horizons
    figure, panels = new_panels(len(horizons), title, words, legend_rows=1, height=2.6, margin=0.3)
    for axes, horizon in zip(panels, horizons, strict=True):
        points = select(groups, horizon=horizon)
        risk = select(spreads, horizon=horizon, approach=approaches[0])["predicted"]
        highest = pd.Series(
            [risk.quantile(0.99), points["observed"].max(), points["mean_predicted"].max()]
        ).max()
        top, handles = _axis_end(highest, points["upper"].max()), []
        for approach in approaches:
            curve = _draw_curve(
                axes, select(curves, horizon=horizon, approach=approach), **approach_line(approach)
            )
            handles.append((curve, _draw_groups(axes, select(points, approach=approach), approach)))
        _draw_histogram(axes, risk, top, GREY, filled=True)
        _frame(axes, top, capital(words.at(horizon)))
    if len(approaches) > 1:
        add_legend(figure, handles, [APPROACH_NAMES[approach] for approach in approaches], columns=2)
    else:
        add_legend(figure, handles[0], ["Smooth curve, with 95% band", "Risk groups, with 95% intervals"], 2)
    return figure


@journal()
def decision_plot(curves: pd.DataFrame, title: str, words: Wording) -> Figure:
    """For one subgroup, a panel per horizon: each model's net benefit, and that of treating everyone."""
    horizons, models = curves["horizon"].unique(), list(curves["model"].unique())
    labels = [*models, "Treat everyone", "Ignoring competing events"]
    figure, panels = new_panels(len(horizons), title, words, legend_rows=-(-len(labels) // 3), height=2.4)
    if len(models) > 3:  # more dashed curves would hide the solid ones
        curves = curves[(curves["approach"] == "accounting") | (curves["model"] == models[0])]
    for axes, horizon in zip(panels, horizons, strict=True):
        handles = _draw_benefit(axes, select(curves, horizon=horizon), models)
        axes.set_title(capital(words.at(horizon)))
    (dashed,) = axes.plot([], [], color=BLACK, linewidth=0.7, linestyle=DASHES["ignoring"])
    add_legend(figure, [*handles, dashed], labels, columns=3)
    return figure


def _axis_end(highest: float, wanted: float) -> float:
    """The end of both axes: past the `highest` risks, and somewhat further if that shows what is `wanted`."""
    return min(1.0, 1.1 * max(highest, min(1.5 * highest, wanted))) or 1.0


def _frame(axes: Axes, top: float, title: str) -> None:
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.7, zorder=1)
    axes.axhline(0, color=BLACK, linewidth=0.4)
    axes.set_title(title)
    in_percent(axes.xaxis, axes.yaxis)
    ticks = [tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= top]
    axes.set(xticks=ticks, yticks=ticks, xlabel="Predicted risk", ylabel="Observed risk")
    axes.set(xlim=(-0.015 * top, 1.015 * top), ylim=(-_FLOOR * top, 1.015 * top))


def _draw_curve(axes: Axes, curve: pd.DataFrame, **line: Any) -> Any:
    x, y, lower, upper = curve[["predicted", "observed", "lower", "upper"]].to_numpy(float).T
    axes.fill_between(x, lower, upper, color=line["color"], alpha=0.14, linewidth=0)
    return axes.plot(x, y, **line)[0]


def _draw_histogram(axes: Axes, risk: pd.Series, top: float, colour: str, filled: bool) -> None:
    """`risk` holds evenly spaced percentiles, between which patients are taken to be evenly spread."""
    edges, (values, ties) = np.linspace(0, top, 41), np.unique(risk, return_counts=True)
    counts = np.histogram(risk, edges)[0] * 1.0
    if len(values) > 4:
        counts = np.diff(np.interp(edges, values, np.cumsum(ties) - ties / 2))
    floor = -_FLOOR * top
    heights = floor * (1 - 0.88 * counts / max(counts.max(), 1e-9))
    look: dict[str, Any] = {"fill": True, "alpha": 0.45} if filled else {"linewidth": 0.6}
    axes.stairs(heights, edges, baseline=floor, color=colour, **look)


def _draw_groups(axes: Axes, groups: pd.DataFrame, approach: str) -> Any:
    """A group that nobody was followed in to the horizon is drawn hollow."""
    colour, marker = APPROACH_COLOURS[approach], "o" if approach == "accounting" else "s"
    axes.vlines(groups["mean_predicted"], groups["lower"], groups["upper"], color=colour, linewidth=0.7)
    for cut_short, face in (groups["note"] != "", "white"), (groups["note"] == "", colour):
        x, y = groups["mean_predicted"][cut_short], groups["observed"][cut_short]
        (points,) = axes.plot(x, y, marker, color=colour, markerfacecolor=face)
    return points


def _draw_benefit(axes: Axes, curves: pd.DataFrame, models: Sequence[str]) -> list[Any]:
    """Returns the solid line of each model, and that of treating everyone."""
    handles = []
    for place, model in enumerate(models):
        for approach in curves["approach"].unique() if len(curves) else ["accounting"]:
            curve = select(curves, model=model, approach=approach)
            line = {"linestyle": DASHES[str(approach)], "linewidth": 1.3 if approach == "accounting" else 0.7}
            look: dict[str, Any] = {
                "color": MODEL_COLOURS[place % len(MODEL_COLOURS)],
                "zorder": 2 if place else 3,
            }
            (own,) = axes.plot(curve["threshold"], curve["net_benefit"], **look, **line)
            if not place:
                (everyone,) = axes.plot(curve["threshold"], curve["treat_all"], color=GREY, zorder=1, **line)
        handles.append(own)
    axes.axhline(0, color=BLACK, linewidth=0.6)
    top = 1.08 * curves[["net_benefit", "treat_all"]].to_numpy(float).max(initial=1e-4)
    axes.set(xlim=(0, curves["threshold"].max() if len(curves) else 1), ylim=(-0.25 * top, top))
    axes.set(xlabel="Risk threshold", ylabel="Net benefit")
    in_percent(axes.xaxis)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return [*handles, everyone]
