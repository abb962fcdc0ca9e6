"""The other figures: every measure, one change at a time, which model wins, and the rule of thumb."""

import numpy as np
from matplotlib.ticker import PercentFormatter
from panels import BOUNDS, MAIN, MODELS, SAFE, add_legend, biases, draw_bias, main_grid, nearest

from subforest.reports.plots.style import APPROACH_COLOURS, BLACK, GREEN, VERMILION, new_figure

EVERY = {
    "observed": "Observed risk",
    "oe": "O/E",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
    "emax": "Emax",
    "c_wolbers": "C-index",
    "c_wolbers_admin": "C, censoring complete",
    "c_ipcw": "C, IPCW",
    "auc": "AUC",
    "royston_d": "D",
    "r2_d": "R²D",
    "brier": "Brier score",
    "ipa": "IPA",
    "net_benefit_0.1": "Net benefit at 10%",
    "treat_all_0.1": "Treating all, at 10%",
}
BASE = {"events": 0.3, "competing": 0.4, "shared": 0.5}
CHANGES = {
    "25% lost, and no other change": {},
    "Nobody lost": {"censored": 0},
    "50% lost": {"censored": 0.5},
    "Staggered entry": {"censoring": "uniform"},
    "High risks lost sooner": {"censoring_effect": 0.5},
    "Low risks lost sooner": {"censoring_effect": -0.5},
    "Weaker score": {"strength": 0.5},
    "Stronger score": {"strength": 1.5},
    "Competing events early": {"competing_shape": 0.5},
    "Competing events late": {"competing_shape": 2},
    "500 patients": {"n": 500},
}
CHANGED = ["observed", "calibration_slope", "ici", "c_wolbers", "auc"]
ENDINGS = {"ignoring": "_ignoring", "accounting": ""}


def draw(replicates, summary):
    table = biases(summary)
    grid = main_grid(table)
    for model, words in MODELS.items():
        rows = nearest(grid[grid["method"] == model], events=BASE["events"])
        caption = (
            f"The bias of every measure, for {words}, at a risk of the event of {rows['events'].max():.0%}. "
            "Under ignoring, the first two C-indices are both Harrell's. Synthetic data."
        )
        yield f"measures_{model}", caption, every_measure(rows, grid)
    caption = (
        "One change at a time, at risks of 30% for the event and 40% for the competing event, with partly "
        "shared predictors. Bars are 95% Monte Carlo limits. Synthetic data."
    )
    yield "changes", caption, changes(summary)
    caption = (
        "The share of cohorts in which a validation prefers the Cox model to the model that is right, over "
        "all risks of the event, degrees of sharing and levels of censoring. Synthetic data."
    )
    yield "preference", caption, preference(replicates)
    caption = (
        "The Kaplan-Meier risk K, and the rule of thumb s × (1 − (1 − K)^(1/s)), where s is events / (events "
        "+ competing events) by the horizon. A point is a scenario. Synthetic data."
    )
    yield "rule", caption, rule(table[table["method"] == "cox"])


def every_measure(rows, table):
    figure = new_figure(height=8.6)
    grid = figure.subplots(6, 3, sharex=True)
    for axes, (measure, label) in zip(grid.flat, EVERY.items(), strict=True):
        draw_bias(axes, rows, measure, f"error_{measure.removesuffix('_admin')}_ignoring")
        axes.set_title(label)
    events = rows["events"].max()
    figure.supxlabel(f"Risk of the competing event by the horizon, when that of the event is {events:.0%}")
    figure.supylabel(f"Bias in a validation of {MODELS[rows['method'].iloc[0]]} (synthetic data)")
    add_legend(figure, table)
    return figure


def changes(summary):
    figure, usual = new_figure(height=5.6), MAIN | BASE | {"censored": 0.25, "n": summary["n"].max()}
    grid = figure.subplots(len(MODELS), len(CHANGED), sharey=True, sharex="col")
    summary = summary.set_index([*usual, "method", "measure"])
    scenarios = [tuple((usual | change).values()) for change in CHANGES.values()]
    for (row, column), axes in np.ndenumerate(grid):
        model, measure = list(MODELS)[row], CHANGED[column]
        if measure in BOUNDS:
            axes.axvspan(-BOUNDS[measure], BOUNDS[measure], color=SAFE, linewidth=0, zorder=0)
        axes.axvline(0, color=BLACK, linewidth=0.6)
        for approach, ending in ENDINGS.items():
            own = summary.reindex([(*each, model, f"error_{measure}{ending}") for each in scenarios])
            look = {"fmt": "o", "color": APPROACH_COLOURS[approach], "label": approach.capitalize()}
            axes.errorbar(own["mean"], range(len(own)), xerr=2 * own["mc_error"], **look)
        axes.set_title(EVERY[measure] if row == 0 else "")
        axes.grid(axis="y")
    for axes, label in zip(grid[:, 0], ["The Cox model", "The model that is right"], strict=True):
        axes.set_yticks(range(len(CHANGES)), CHANGES)
        axes.set(ylabel=label, ylim=(len(CHANGES) - 0.5, -0.5))
    figure.supxlabel("Bias (synthetic data)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def preference(replicates):
    names = [measure + ending for measure in ("oe", "brier") for ending in ENDINGS.values()]
    rows = main_grid(replicates[replicates["measure"].isin(names) & (replicates["competing"] > 0)])
    keys = ["competing", "events", "shared", "censored", "replicate"]
    values = rows.pivot(index=keys, columns=["measure", "method"], values="value")
    figure = new_figure(height=2.7)
    grid = figure.subplots(1, 2, sharey=True)
    for axes, measure, title in zip(
        grid, ("oe", "brier"), ("O/E nearer to 1", "Lower Brier score"), strict=True
    ):
        for approach, ending in ENDINGS.items():
            losses = values[measure + ending].dropna()
            losses = abs(np.log(losses)) if measure == "oe" else losses
            wins = (losses["cox"] < losses["right"]).groupby("competing").mean()
            axes.plot(wins, "o-", color=APPROACH_COLOURS[approach], label=approach.capitalize())
        axes.set(title=title, ylim=(-0.03, 1.03))
        as_shares(axes)
    grid[0].set_ylabel("The wrong model wins")
    grid[1].legend()
    figure.supxlabel("Risk of the competing event by the horizon (synthetic data)")
    return figure


def rule(rows):
    figure = new_figure(height=3.2)
    axes = figure.subplots()
    axes.axhspan(-BOUNDS["ratio"], BOUNDS["ratio"], color=SAFE, linewidth=0, zorder=0)
    usual, others = main_grid(rows), rows[rows["competing_shape"] != MAIN["competing_shape"]]
    for ending, colour, label in [("ignoring", VERMILION, "Kaplan-Meier"), ("rule", GREEN, "After the rule")]:
        bias = f"error_ratio_{ending}"
        axes.plot(usual["competing"], usual[bias], "o", color=colour, alpha=0.4, label=label)
        axes.plot(others["competing"], others[bias], "x", color=colour, markersize=6)
        for _, row in others.iterrows():
            words = f"competing events {'early' if row['competing_shape'] < 1 else 'late'}"
            axes.annotate(words, (row["competing"] + 0.01, row[bias]), va="center", color=colour)
    axes.set(xlabel="Risk of the competing event by the horizon (synthetic data)", ylabel="Relative bias")
    axes.legend()
    as_shares(axes)
    return figure


def as_shares(axes):
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
