"""The calculator's words and figures, as HTML. The templates escape all text.

A figure is given in hundredths of its width and height, so it fits any screen with labels of one size.
"""

from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from subforest.calculator.answer import Answer, Calculator, Risks
from subforest.calculator.form import is_by_age
from subforest.core.outcome import DAYS
from subforest.models.registry import method_of
from subforest.reports.common.wording import Wording, capital
from subforest.reports.plots.style import BLUE, GREEN, INDIGO, ORANGE, PURPLE, SKY, VERMILION, WINE
from subforest.tasks.risk_times import RiskTimes

MOST_DRIVERS = 8  # the others are shown as one
_COLOURS = [BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY, INDIGO, WINE]


class Cause(NamedTuple):
    name: str
    colour: str


class Page:
    def __init__(self, calculator: Calculator, title: str) -> None:
        self.calculator, self.model, self.title = calculator, calculator.model, title
        self.causes = [*map(Cause, _cause_names(calculator.causes), cycle(_COLOURS))]
        self.synthetic = bool(self.model.metadata_.get("synthetic"))
        self.ignores_competing = _method_name(self.model) == "cox"
        # People think in years: 1826 days are shown as 5 years, if every horizon is that near whole years.
        self.words, self.scale = Wording(unit=self.model.time_unit_), 1.0
        times = np.array([each.times[0] for each in calculator.choices])
        years = times * DAYS.get(str(self.words.unit), np.nan) / DAYS["years"]
        are_whole = np.all(np.abs(years - years.round()) < 0.005 * years.round())
        if are_whole and self.words.unit != "years" and not calculator.asks_start:
            self.words, self.scale = Wording(unit="years"), years[-1].round() / times[-1]
        self.by_age = calculator.asks_start and is_by_age(self.model)
        self.axis = "Age" if self.by_age else self.words.time_axis

    def form(self) -> str:
        about = {"method": method_of(self.model), "development": self.model.development_}
        return self._templates.get_template("form.html").render(page=self, **about)

    def answer(self, answer: Answer) -> str:
        shown: dict[str, Any] = {"page": self, "answer": answer, "risks": answer.risks}
        if risks := answer.risks:
            band = risks.bands[risks.cause]
            shown |= {
                "cause": self.causes[risks.cause],
                "risk": risks.curves[risks.cause, -1],
                "limits": None if band is None else band[-1].tolist(),
                "when": self.when(risks.asked, risks.given),
                "people": list(zip(self.causes, hundred(risks.curves[:, -1], risks.cause), strict=True)),
                "chart": self._chart(risks),
                "drivers": _drivers(answer, risks.points) if risks.points is not None else None,
            }
        return self._templates.get_template("answer.html").render(shown)

    def at(self, horizon: float) -> str:
        if self.by_age:
            return f"age {horizon:.10g}"
        return self.words.at(horizon if self.scale == 1 else round(horizon * self.scale))

    def choice(self, asked: RiskTimes) -> str:
        """The label of a time that the page offers."""
        time = asked.times[0]
        if not self.calculator.asks_start:
            return self.at(time)
        length = self.words.at(time) if self.words.unit else f"{time:.10g}"
        return {"horizon": f"up to {self.at(time)}", "window": f"the next {length}", "lifetime": "lifetime"}[
            asked.kind
        ]

    def when(self, asked: RiskTimes, given: float | None) -> str:
        """The words that say which risk is shown."""
        if given is None:
            return f"{'within' if self.words.unit else 'by'} {self.at(asked.times[0])}"
        end = self.at(asked.times[0] + given * (asked.kind == "window"))
        return f"from {self.at(given)} " + (
            f"on, for life (to {end})" if asked.kind == "lifetime" else f"to {end}"
        )

    def _chart(self, risks: Risks) -> dict[str, Any]:
        highest = max(risks.curves.max(), *(band.max() for band in risks.bands if band is not None), 0.01)
        levels = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, highest)
        start = risks.given or 0.0
        length = risks.times[-1] * self.scale - start or 1.0
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=length > 2).tick_values(start, start + length)
        across = 100 * (risks.times * self.scale - start) / length
        places = 100 * np.subtract(ticks, start) / length

        def path(x: np.ndarray, risk: np.ndarray) -> str:
            return " ".join(map("{:.2f},{:.2f}".format, x, 100 - 100 * risk / levels[-1]))

        there_and_back = np.append(across, across[::-1])
        return {
            "is_joined": not self.calculator.known_times,
            "across": across,
            "top": levels[-1],
            "lines": [path(across, curve) for curve in risks.curves],
            "bands": [
                b is not None and path(there_and_back, np.r_[b[:, 0], b[::-1, 1]]) for b in risks.bands
            ],
            "levels": [(100 * level / levels[-1], f"{100 * level:g}%") for level in levels],
            "ticks": [(x, f"{tick:g}") for x, tick in zip(places, ticks, strict=True) if 0 <= x <= 100.5],
        }

    @cached_property
    def _templates(self) -> Environment:
        loader = PackageLoader("subforest.calculator")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        templates.filters |= {"percent": percent, "capital": capital, "in_words": in_words, "signed": signed}
        return templates


def percent(risk: float) -> str:
    """No more digits than a patient can use, and never a certainty."""
    if not 0.001 <= risk <= 0.99:
        return "<0.1%" if risk < 0.5 else ">99%"
    return f"{100 * risk:.{1 if risk < 0.0995 else 0}f}%"


def in_words(risk: float) -> str:
    if risk < 0.001:
        return "Fewer than 1 in 1,000"
    if risk < 0.0095:
        return f"About {1000 * risk:.0f} in 1,000"
    return "More than 99 in 100" if risk > 0.99 else f"About {100 * risk:.0f} in 100"


def signed(points: float) -> str:
    return f"{points:+.1f}".replace("-", "−") if abs(points) >= 0.05 else "0.0"


def hundred(risks: np.ndarray, cause: int) -> list[int]:
    """How many of 100 people have each cause. Any excess from rounding is taken off the other causes."""
    counts = np.round(100 * risks).astype(int)
    while counts.sum() > 100:
        counts[np.argmax(np.where(np.arange(len(risks)) == cause, -1, counts - 100 * risks))] -= 1
    return counts.tolist()


def _method_name(model: Any) -> str:
    """The name of the model's method, or of the one that an equation was made by."""
    name = method_of(model).name
    return model.equation().model if name == "equation" else name


def _cause_names(causes: list[str]) -> list[str]:
    """The user's labels, or words in place of bare codes."""
    other = "competing event {}" if len(causes) > 2 else "a competing event"
    plain = ["the event of interest", *(other.format(cause) for cause in causes[1:])]
    return [
        words if cause.isdigit() else cause.replace(", ", " or ")
        for cause, words in zip(causes, plain, strict=True)
    ]


def _drivers(answer: Answer, points: np.ndarray) -> list[dict[str, Any]]:
    """The covariates in which the patient is not typical, largest first. Bars share a zero and a scale."""
    rows = [
        {
            "label": each.label,
            "own": each.shown(entry.value),
            "typical": each.shown(each.typical),
            "points": size,
        }
        for (each, entry), size in zip(
            (answer.covariates or answer.entries)[-len(points) :], points.tolist(), strict=True
        )
        if entry.value != each.typical
    ]
    rows.sort(key=lambda row: -abs(row["points"]))
    if len(rows) > MOST_DRIVERS + 1:
        rest = rows[MOST_DRIVERS:]
        together = {"label": f"{len(rest)} others", "own": "", "points": sum(row["points"] for row in rest)}
        rows[MOST_DRIVERS:] = [together]
    low, high = min([0, *(row["points"] for row in rows)]), max([0, *(row["points"] for row in rows)])
    unit = 100 / max(high - low, 1)
    for row in rows:
        row |= {"zero": -low * unit, "left": (min(row["points"], 0) - low) * unit}
        row["width"] = abs(row["points"]) * unit
    return rows
