"""The comparison's figures: each method against the ensemble at the horizon, on the same replicates."""

from typing import NamedTuple

import numpy as np
from matplotlib.ticker import NullLocator

from subforest.reports.plots import style
from subforest.simulation.performance import margin

REFERENCE = "ensemble"
LABELS = {
    "forest": "subforest's forest",
    "cause-specific": "Cause-specific Cox",
    "fine-gray": "Fine-Gray",
    "once": "Paper's forest, once",
    "root": "Paper's forest, root",
    "node": "Paper's forest, node",
    "src": "randomForestSRC",
    "src-tuned": "randomForestSRC, tuned",
    "sksurv-forest": "scikit-survival forest",
    "sksurv-boosting": "scikit-survival boosting",
    "sksurv-elastic-net": "scikit-survival elastic net",
    "no-covariates": "No covariates",
}
RIVALS = {
    "cause-specific": (style.BLUE, "s"),
    "fine-gray": (style.SKY, "D"),
    "sksurv-elastic-net": (style.PURPLE, "v"),
    "src-tuned": (style.VERMILION, "o"),
    "sksurv-forest": (style.ORANGE, "^"),
    "sksurv-boosting": (style.GREEN, "P"),
}


class Scale(NamedTuple):
    """How one of the two studies sets a method against the ensemble."""

    factor: str
    measure: str
    is_ratio: bool
    label: str
    data: str


SYNTHETIC = Scale("scenario", "mse", True, "Squared error, as a multiple of the ensemble's", "Synthetic data")
REAL = Scale("cohort", "ipa", False, "Points of scaled Brier score behind the ensemble", "Real cohorts")


def draw(replicates, summary):
    scale = SYNTHETIC if "scenario" in replicates else REAL
    table = against_reference(replicates, scale)
    what = f"{scale.label}, at the horizon. {scale.data}."
    yield "rivals", f"{what} Bars are 95% Monte Carlo limits.", rivals(table, scale)
    yield "all_methods", f"{what} Bold numbers have 95% limits that exclude a tie.", grid(table, scale)


def against_reference(replicates, scale):
    """By scenario and method: `worse`, a log ratio of means or a difference, and `reach`, its 95% margin."""
    rows = replicates[(replicates.measure == scale.measure) & (replicates.time == replicates.time.max())]
    keys = [scale.factor, "replicate"]
    ours = rows.loc[rows.method == REFERENCE, [*keys, "value"]].rename(columns={"value": "ours"})
    pairs = rows[rows.method != REFERENCE].merge(ours, on=keys).dropna(subset=["value", "ours"])
    cells = [pairs[scale.factor].astype(str), pairs.method]
    if scale.is_ratio:  # by the delta method
        means = pairs.groupby(cells)[["value", "ours"]].transform("mean")
        worse = np.log(means.value / means.ours) + pairs.value / means.value - pairs.ours / means.ours
    else:
        worse = 100 * (pairs.ours - pairs.value)
    table = worse.groupby(cells, sort=False).agg(worse="mean", error="sem", count="size")
    return table.assign(reach=margin(table["error"], table["count"]))


def rivals(table, scale):
    worse, reach = (_wide(table, column) for column in ("worse", "reach"))
    figure, places = style.new_figure(8, 3.7), np.arange(len(worse))
    axes, shown = figure.subplots(), np.exp if scale.is_ratio else np.asarray
    methods = [method for method in RIVALS if method in worse]
    for shift, method in zip(np.linspace(-0.3, 0.3, len(methods)), methods, strict=True):
        colour, marker = RIVALS[method]
        limits = shown(worse[method] - reach[method]), shown(worse[method] + reach[method])
        axes.vlines(places + shift, *limits, color=colour, linewidth=0.8)
        axes.plot(places + shift, shown(worse[method]), marker, color=colour, label=LABELS[method])
    axes.axhline(shown(0), color=style.BLACK, linewidth=1, label="subforest's ensemble", zorder=1)
    for place in places[::2]:
        axes.axvspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    if scale.is_ratio:
        axes.set_yscale("log", base=2)
        axes.yaxis.set(major_formatter="{x:g}×", minor_locator=NullLocator())
    axes.set_xticks(places, [name.replace("-", "\n") for name in worse.index])
    axes.set(xlim=(-0.5, len(places) - 0.5), ylabel=scale.label.replace(", ", ",\n"))
    axes.set_title(f"Above the line, the ensemble is more accurate. {scale.data}.", loc="left")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def grid(table, scale):
    worse, reach = (_wide(table, column) for column in ("worse", "reach"))
    overall = "Geometric mean" if scale.is_ratio else "Mean"
    reach.loc[overall] = np.sqrt((reach**2).sum(skipna=False)) / len(reach)
    worse.loc[overall] = worse.mean(skipna=False)
    figure, most = style.new_figure(8, 4.4), np.log(8) if scale.is_ratio else 10
    axes = figure.subplots()
    axes.imshow(worse.T, cmap="RdBu", vmin=-most, vmax=most, aspect="auto", alpha=0.6)
    for (column, row), value in np.ndenumerate(worse):
        text = f"{np.exp(value):.2f}" if scale.is_ratio else f"{value:+z.1f}"
        weight = "bold" if abs(value) > reach.iat[column, row] else "normal"
        axes.text(
            column, row, "" if np.isnan(value) else text, ha="center", va="center", size=7, weight=weight
        )
    axes.axvline(len(worse) - 1.5, color="white", linewidth=3)
    axes.set_xticks(range(len(worse)), worse.index, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(worse.shape[1]), [LABELS.get(method, method) for method in worse])
    axes.set_title(f"{scale.label}. Red beats the ensemble. {scale.data}.", loc="right")
    axes.spines[:].set_visible(False)
    return figure


def _wide(table, column):
    """Scenarios by methods, each in the study's order."""
    scenarios, methods = (table.index.unique(level) for level in (0, 1))
    return table[column].unstack().loc[scenarios, methods]
