"""The course of patients' risks over their visits."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import option
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.reports.common.wording import Wording
from subforest.reports.plots.panels import add_legend, in_percent, new_panels, short
from subforest.reports.plots.style import BLUE, ORANGE, journal, render

MOST_PATIENTS = 12


def write_courses(lines: pd.DataFrame, patient: np.ndarray, model: DynamicRisk, path: Path) -> None:
    """`lines` are those of `predict`, and `patient` says whose each is."""
    if (kind := path.suffix.lower().lstrip(".")) not in ("png", "pdf", "svg"):
        raise InputError(f"The file of {option('plot')} must end in .png, .pdf or .svg.")
    risk = lines.filter(regex=r"^risk_next_[\d.e+]+$").columns[-1]
    known = lines[risk].notna().to_numpy()
    courses = [own for _, own in lines[known].groupby(patient[known])]
    if len(courses) > MOST_PATIENTS:
        note("some-courses", f"The figure shows the first {MOST_PATIENTS} of {len(courses):,} patients.")
    path.write_bytes(render(course_plot(courses[:MOST_PATIENTS], risk, model), kind))


@journal()
def course_plot(courses: list[pd.DataFrame], risk: str, model: DynamicRisk) -> Figure:
    """A panel for each patient, on one scale. The second column of a course names its patient."""
    words, event = Wording(unit=model.time_unit_, synthetic="synthetic" in courses[0]), str(model.causes_[0])
    span = words.at(float(risk.rpartition("_")[2])).removeprefix("time ")
    title = f"Risk of {'the event' if event.isdigit() else event} over the next {span}, at each visit"
    figure, panels = new_panels(len(courses), title, words, 1, height=1.5, margin=0.2, columns=3, gap=0.65)
    competing, upper = risk.replace("risk", "competing"), f"{risk}_upper"
    top = max(course.filter([risk, upper, competing]).max(axis=None) for course in courses)
    first, last = model.landmarks_[[0, -1]]
    for axes, course in zip(panels, courses, strict=True):
        axes.plot(course["at"], course[risk], "o-", color=BLUE, label="Risk", clip_on=False)
        if upper in course:
            band = course["at"], course[f"{risk}_lower"], course[upper]
            axes.vlines(*band, color=BLUE, alpha=0.3, linewidth=3, label="95% interval")
        if competing in course and len(model.causes_) > 1:
            axes.plot(course["at"], course[competing], ".--", color=ORANGE, label="Competing events")
        margin = 0.04 * (last - first) or 1
        axes.set(ylim=(0, min(1.05 * top, 1)), xlim=(first - margin, last + margin), xlabel=words.time_axis)
        axes.set_title(short(f"Patient {course.iloc[0, 1]}"))
        axes.grid(axis="y")
        in_percent(axes.yaxis)
    add_legend(figure, *panels[0].get_legend_handles_labels(), 3)
    figure.text(0.99, 0.05 / figure.get_figheight(), "Single patients: do not share", ha="right", size=6)
    return figure
