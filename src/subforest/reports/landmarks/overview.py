"""The figure, the table and the sentences that open a report on landmarks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subforest.core.phrases import counted
from subforest.landmarking.by_landmark import FIRST_VISIT, LAST_VALUES
from subforest.reports.common.wording import Wording, capital, in_words
from subforest.reports.plots.panels import add_legend, in_percent, new_panels
from subforest.reports.plots.style import GREY, PALETTE, journal
from subforest.reports.validation.performance import with_interval
from subforest.validation.tables import select

SHOWN = {"ipa": "Scaled Brier score", "auc": "AUC", "oe": "Observed / expected"}
_RIVALS = {FIRST_VISIT: "the first visit alone", LAST_VALUES: "the last values"}


@journal()
def overview_plot(measures: pd.DataFrame, title: str, words: Wording) -> Figure:
    """Three measures against the landmark, for one cause, window and group of patients."""
    models, landmarks = measures["model"].unique(), measures["landmark"].unique()
    figure, panels = new_panels(len(SHOWN), title, words, -(-len(models) // 3), height=2.0, columns=3)
    shifts = (np.arange(len(models)) - (len(models) - 1) / 2) * 0.025 * (np.ptp(landmarks) or 1)
    for axes, (measure, name) in zip(panels, SHOWN.items(), strict=True):
        for place, (model, shift) in enumerate(zip(models, shifts, strict=True)):
            own, colour = select(measures, model=model, measure=measure), PALETTE[place % len(PALETTE)]
            axes.vlines(own["landmark"] + shift, own["lower"], own["upper"], color=colour, linewidth=0.7)
            line: dict = {"color": colour, "marker": "os^Dv"[place % 5], "linestyle": "--" if place else "-"}
            axes.plot(own["landmark"] + shift, own["estimate"], label=model, **line)
        axes.set(title=name, xlabel=words.time_axis.replace("Time", "Landmark"))
        if len(landmarks) <= 6:
            axes.set_xticks(landmarks, [f"{landmark:g}" for landmark in landmarks])
        axes.grid(axis="y")
    in_percent(panels[0].yaxis)
    panels[-1].axhline(1, color=GREY, linewidth=0.8)
    add_legend(figure, *panels[0].get_legend_handles_labels(), 3)
    return figure


def overview_table(measures: pd.DataFrame, counts: pd.DataFrame, words: Wording) -> pd.DataFrame:
    """A band for each landmark, with a line for each model. The inputs are of one cause and window."""
    lines = []
    for count in counts.to_dict("records"):
        band = f"{capital(landmark_name(count['landmark'], words))}: {count['n']:,} at risk, of whom "
        band += f"{count['events']:,} had the event within the window"
        for model, own in select(measures, landmark=count["landmark"]).groupby("model", sort=False):
            found = {row["measure"]: with_interval(row, 0) for row in own.to_dict("records")}
            lines.append({"band": band, "Model": model} | {name: found[key] for key, name in SHOWN.items()})
    return pd.DataFrame(lines)


def landmark_name(landmark: float, words: Wording) -> str:
    return f"at {words.at(landmark)}"


def findings(measures: pd.DataFrame, differences: pd.DataFrame, span: str, words: Wording) -> Iterator[str]:
    """What the first model gains at the landmarks, and where its risks are off."""
    scores = select(measures, measure="ipa").groupby("model", sort=False)["estimate"].mean()
    first, count = scores.index[0], measures["landmark"].nunique()
    others = [f"{100 * scores[name]:.1f}% for {what}" for name, what in _RIVALS.items() if name in scores]
    text = f"For {words.event} within {span}, the scaled Brier score is {100 * scores[first]:.1f}%"
    text += f" on average over the {count} landmarks" if count > 1 else ""
    yield text + (f". That of a Cox model is {in_words(others)}." if others else ".")
    for rival, what in _RIVALS.items():
        if len(gains := select(differences, model=first, versus=rival, measure="ipa")):
            sides = {"better": (gains["lower"] > 0).sum(), "worse": (gains["upper"] < 0).sum()}
            clear = [f"clearly {side} at {counted(n, 'landmark')}" for side, n in sides.items() if n]
            verdict = f"{in_words(clear)} of {count}" if clear else "within chance of it at every landmark"
            yield f"Beside the Cox model of {what}, the model is {verdict}."
    ratios = select(measures, model=first, measure="oe")
    off = ratios[(ratios["upper"] < 1) | (ratios["lower"] > 1)].to_dict("records")
    for row in off:
        side = "high" if row["upper"] < 1 else "low"
        when = capital(landmark_name(row["landmark"], words))
        yield f"{when}, the risks are too {side}: O/E is {with_interval(row)}."
    if not off and ratios["lower"].notna().all():
        yield "At every landmark, the mean risk agrees with the observed one within chance."
