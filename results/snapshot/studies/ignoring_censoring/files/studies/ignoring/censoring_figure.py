"""The bias of each way of handling censoring, under each kind of censoring."""

import numpy as np
from panels import SAFE

from subforest.reports.plots.style import BLACK, BLUE, GREY, ORANGE, SKY, VERMILION, new_figure

KINDS = {
    "independent": "Independent",
    "falling-risk": "Staggered entry,\nrisk falling",
    "drifting-mix": "Staggered entry,\ncase mix drifting",
    "sick-leave": "The sick\ndrop out",
    "healthy-leave": "The healthy\ndrop out",
}
METHODS = {
    "auto": ("validate", BLUE, "o"),
    "auto-covariates": ("validate, with covariates", SKY, "o"),
    "independent": ("validate, classical weights", BLACK, "o"),
    "score-km": ("Score, Kaplan-Meier", GREY, "s"),
    "score-cox": ("Score, Cox on the risk", ORANGE, "s"),
    "score-cox-covariates": ("Score, Cox with covariates", VERMILION, "s"),
}
MEASURES = {"oe": ("O/E", 0.02), "auc": ("AUC", 0.01), "ipa": ("IPA", 0)}  # with the protocol's bounds
WIDEST = 0.14  # of an axis, on either side


def draw(replicates, summary):
    caption = (
        "The bias in a validation of the true risks: the estimate less that in the same cohort with nobody "
        "lost. Bars are 95% Monte Carlo limits, and the shaded zone is the protocol's bound. Score gives no "
        "O/E. A bias that is off the scale is written out. Synthetic data."
    )
    yield "censoring", caption, bias_figure(errors_of(replicates))


def errors_of(replicates):
    """A row for each cohort and measure, and a column for each method."""
    keys = ["strength", "measure", "kind", "replicate"]
    values = replicates.pivot(index=keys, columns="method", values="value")
    return values.drop(columns="complete").sub(values["complete"], axis=0)


def bias_figure(errors):
    strengths, methods = errors.index.unique("strength"), [name for name in METHODS if name in errors]
    figure = new_figure(height=1 + 3.2 * len(strengths))
    grid = figure.subplots(len(strengths), len(MEASURES), sharex="col", sharey=True, squeeze=False)
    for row, strength in zip(grid, strengths, strict=True):
        for axes, (measure, (title, bound)) in zip(row, MEASURES.items(), strict=True):
            axes.axvspan(-bound, bound, color=SAFE, linewidth=0, zorder=0)
            axes.axvline(0, color=BLACK, linewidth=0.6)
            for name, offset in zip(methods, np.linspace(-0.33, 0.33, len(methods)), strict=True):
                own = (
                    errors.loc[(strength, measure), name].groupby("kind").agg(["mean", "sem"]).reindex(KINDS)
                )
                label, colour, marker = METHODS[name]
                look = {"fmt": marker, "color": colour, "label": label, "markersize": 3.2}
                axes.errorbar(own["mean"], np.arange(len(KINDS)) + offset, xerr=2 * own["sem"], **look)
                for place, bias in enumerate(own["mean"]):
                    if abs(bias) > WIDEST:
                        where = np.copysign(WIDEST, bias), place + offset
                        side = "right" if bias > 0 else "left"
                        axes.annotate(f"{bias:+.2f}", where, ha=side, va="bottom", color=colour, size=6.5)
            axes.set_title(title)
            axes.set_yticks(np.arange(len(KINDS) - 1) + 0.5, minor=True)
            axes.tick_params(axis="y", which="both", length=0)
            axes.grid(axis="y", which="minor")
        row[0].set_yticks(range(len(KINDS)), KINDS.values())
        row[0].set(ylabel=f"The score's SD is {strength:g}", ylim=(len(KINDS) - 0.5, -0.5))
    for axes in grid[0]:
        axes.set_xlim(np.clip(axes.get_xlim(), -WIDEST, WIDEST))
    figure.supxlabel("Bias (synthetic data)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
