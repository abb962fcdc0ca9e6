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
    "splines": "Cox with splines",
    "ridge": "Ridge Cox",
    "fine-gray": "Fine-Gray",
    "once": "Paper's forest, once",
    "root": "Paper's forest, root",
    "node": "Paper's forest, node",
    "src": "randomForestSRC",
    "src-tuned": "randomForestSRC, tuned",
    "src-cheap": "randomForestSRC, cheap",
    "lightgbm": "LightGBM",
    "sksurv-forest": "scikit-survival forest",
    "sksurv-boosting": "scikit-survival boosting",
    "sksurv-elastic-net": "scikit-survival elastic net",
    "no-covariates": "No covariates",
}
RIVALS = {
    "cause-specific": (style.BLUE, "s"),
    "splines": (style.INDIGO, "*"),
    "ridge": (style.GREY, "<"),
    "fine-gray": (style.SKY, "D"),
    "sksurv-elastic-net": (style.PURPLE, "v"),
    "src": (style.WINE, "X"),
    "src-tuned": (style.VERMILION, "o"),
    "src-cheap": (style.WINE, "X"),
    "sksurv-forest": (style.ORANGE, "^"),
    "sksurv-boosting": (style.GREEN, "P"),
    "lightgbm": (style.BLACK, "d"),
}

NEW = ["hospitals", "ordered-tests", "cured"]
FAMILIES = {
    "A linear model is right": ["small-linear", "fine-gray", "weak-signal"],
    "More covariates\nthan subjects": ["wide-sparse", "wide-dense"],
    "Forms that the ensemble's\nregression has": ["unshared", "registry", "yearly-crossing"],
    "Forms that it lacks": ["deep-tree", "worst-organ", "two-profiles", "wave"],
    "Like health records": NEW,
}
NOT_NEUTRAL = ["wide-dense", "deep-tree", "worst-organ", "two-profiles", "wave"]
# The axis of ratios ends at the first of these tops that most lie under. Higher ones are written out.
TICKS = {3.6: [0.5, 0.75, 1, 1.5, 2, 3], 25: [0.2, 0.5, 1, 2, 5, 10, 20], 250: [0.3, 1, 3, 10, 30, 100]}


class Scale(NamedTuple):
    """How a study sets a method against the ensemble."""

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
    if table.index.unique(0).isin(NOT_NEUTRAL).any():
        what += " A star marks a scenario of a kind on which the ensemble was developed."
    yield "rivals", f"{what} Bars are 95% Monte Carlo limits.", rivals(table, scale)
    yield "all_methods", f"{what} Bold numbers have 95% limits that exclude a tie.", grid(table, scale)


def against_reference(replicates, scale):
    """By scenario and method: `worse`, a log ratio of means or a difference, and its 95% `half_width`.

    `decided` is whether the limits of the paired difference exclude 0, as in contrasts.csv.
    """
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
    paired = (pairs.value - pairs.ours).groupby(cells, sort=False)
    decided = paired.mean().abs() > margin(paired.sem(), table["count"])
    return table.assign(half_width=margin(table["error"], table["count"]), decided=decided)


def rivals(table, scale):
    worse, half_width = (_wide(table, column) for column in ("worse", "half_width"))
    figure, places = style.new_figure(max(8, 0.7 * len(worse)), 4.2), np.arange(len(worse))
    axes, shown = figure.subplots(), np.exp if scale.is_ratio else np.asarray
    methods = [method for method in RIVALS if method in worse]
    for shift, method in zip(np.linspace(-0.36, 0.36, len(methods)), methods, strict=True):
        colour, marker = RIVALS[method]
        limits = shown(worse[method] - half_width[method]), shown(worse[method] + half_width[method])
        axes.vlines(places + shift, *limits, color=colour, linewidth=0.8)
        axes.plot(places + shift, shown(worse[method]), marker, color=colour, label=LABELS[method])
    axes.axhline(shown(0), color=style.BLACK, linewidth=1, label="subforest's ensemble", zorder=1)
    for place in places[::2]:
        axes.axvspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    if scale.is_ratio:
        _ratio_axes(axes, np.exp(worse[methods]))
    axes.set_xticks(places, [_starred(name).replace("-", "\n") for name in worse.index])
    axes.set(xlim=(-0.5, len(places) - 0.5), ylabel=scale.label.replace(", ", ",\n"))
    figure.suptitle(f"Above the line, subforest's ensemble is more accurate. {scale.data}.")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _ratio_axes(axes, ratios):
    top = next((top for top in TICKS if (ratios > top).mean(axis=None) < 0.1), max(TICKS))
    axes.set_yscale("log")
    axes.set_yticks(TICKS[top])
    axes.yaxis.set(major_formatter="{x:g}×", minor_locator=NullLocator())
    axes.set_ylim(min(0.6, 0.85 * ratios.min(axis=None)), top)
    for place, (_, row) in enumerate(ratios.iterrows()):
        off_scale = [f"{method} {ratio:.0f}×" for method, ratio in row[row > top].items()]
        axes.text(place, top**0.98, "\n".join(off_scale), ha="center", va="top", size=5.5)
    for title, names in FAMILIES.items():
        if len(places := np.flatnonzero(ratios.index.isin(names))):
            span = places[0] - 0.45, places[-1] + 0.45
            axes.hlines(top, *span, color=style.GREY, linewidth=1.5, clip_on=False)
            axes.text(places.mean(), top**1.03, title, ha="center", va="bottom", size=7.5)


def grid(table, scale):
    worse, half_width, decided = (_wide(table, column) for column in ("worse", "half_width", "decided"))
    for overall, names in _averages(half_width.index, scale).items():
        worse.loc[overall] = worse.loc[names].mean(skipna=False)
        limit = np.sqrt((half_width.loc[names] ** 2).sum()) / len(names)
        decided.loc[overall] = worse.loc[overall].abs() > limit
    figure, most = (
        style.new_figure(max(8, 0.5 * len(worse)), max(4.4, 0.33 * worse.shape[1])),
        np.log(8) if scale.is_ratio else 10,
    )
    axes = figure.subplots()
    axes.imshow(worse.T, cmap="RdBu", vmin=-most, vmax=most, aspect="auto", alpha=0.5)
    for (column, row), value in np.ndenumerate(worse):
        text = f"{np.exp(value):.{2 if value < np.log(10) else 0}f}" if scale.is_ratio else f"{value:+z.1f}"
        weight = "bold" if decided.iat[column, row] else "normal"
        axes.text(
            column, row, "" if np.isnan(value) else text, ha="center", va="center", size=7, weight=weight
        )
    axes.axvline(len(half_width) - 0.5, color="white", linewidth=3)
    axes.set_xticks(
        range(len(worse)), worse.index.map(_starred), rotation=30, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(worse.shape[1]), [LABELS.get(method, method) for method in worse])
    axes.set_title(f"{scale.label}. Red beats the ensemble. {scale.data}.", loc="right")
    axes.spines[:].set_visible(False)
    return figure


def _averages(scenarios, scale):
    """The scenarios of each average that the protocol promises."""
    parts = {"Of the unstarred": scenarios.difference(NOT_NEUTRAL), "Of the new": scenarios.intersection(NEW)}
    parts = {title: names for title, names in parts.items() if 0 < len(names) < len(scenarios)}
    return {"Geometric mean" if scale.is_ratio else "Mean": scenarios} | parts


def _starred(scenario):
    return f"{scenario}*" if scenario in NOT_NEUTRAL else scenario


def _wide(table, column):
    """Scenarios by methods, each in the study's order."""
    scenarios, methods = (table.index.unique(level) for level in (0, 1))
    return table[column].unstack().loc[scenarios, methods]
