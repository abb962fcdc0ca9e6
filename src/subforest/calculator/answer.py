"""What the calculator says of one patient. Every number comes from the model's public methods."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subforest.calculator.form import Entry, Field, fields_of
from subforest.core.errors import InputError
from subforest.core.limits import MAX_FIELDS, limit
from subforest.core.notes import collecting
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Coded
from subforest.tasks.predict import horizons_of, limits_of

POINTS = 60  # of a curve


class Risks(NamedTuple):
    """`times` end at the horizon. They start at 0, unless the model knows its risks at some times only."""

    times: np.ndarray
    curves: np.ndarray  # (causes, times)
    bands: list[np.ndarray | None]  # each (times, 2), if the model has intervals
    cause: int  # the one that was asked about, by position
    points: np.ndarray | None  # percentage points that each covariate adds to a typical patient's, if known
    typical: float  # that patient's risk, in points
    flag: str  # why the model thinks that this risk needs a second look


@dataclass
class Answer:
    entries: list[tuple[Field, Entry]] = field(default_factory=list)
    risks: Risks | None = None
    reason: str = ""  # why there are no risks

    @property
    def flagged(self) -> list[tuple[int, Field, Entry]]:
        return [(i, each, entry) for i, (each, entry) in enumerate(self.entries) if entry.state]

    @property
    def unknown(self) -> str:
        """The fields without a value, as a list in words."""
        return listing((each.label for each, entry in self.entries if entry.value is None), 8)


class Calculator:
    """It holds a model, and nothing about the patients that it is asked about."""

    def __init__(self, model: RiskModel, horizons: Sequence[float] = ()) -> None:
        limit(len(model.schema_.names), MAX_FIELDS, "covariates for the calculator's form")
        asked = list(horizons) or model.metadata_.get("horizons") or _round_horizons(model)
        self.fields = fields_of(model.schema_)
        self.horizons = np.unique(model._times(horizons_of(model, asked)))  # as the model takes them
        self.known_times = getattr(model, "known_times_", None)
        self.causes = [str(cause) for cause in model.causes_[: None if model.predicts_competing else 1]]
        shown = copy.copy(model._shareable(self.horizons))  # its curves must not step at events
        self.model = shown.extrapolate(model.schema_.names)  # the fields flag odd values
        self.takes_missing = self._takes_missing()

    def answer(self, texts: Sequence[str], horizon: int = 0, cause: int = 0) -> Answer:
        """The answer for the text of each field. The horizon and the cause are given by their positions."""
        with collecting(pass_on=False):  # a note would put the patient's values in the server's log
            entries = [each.read(text) for each, text in zip(self.fields, texts, strict=True)]
            x = self.model.schema_.encode(
                {f.name: e.value for f, e in zip(self.fields, entries, strict=True)}
            )
            for i in np.flatnonzero(np.isnan(x[0])):
                if entries[i].value is not None:
                    entries[i] = Entry(None, "unusual", "For this model, that is a code for missing.")
            answer = Answer(list(zip(self.fields, entries, strict=True)))
            if any(entry.state == "unreadable" for entry in entries):
                answer.reason = "A value cannot be read. Correct it, and the risks appear."
            elif np.isnan(x).all():
                answer.reason = "Enter what you know of the patient, and the risks appear here."
            elif answer.unknown and not self.takes_missing:
                answer.reason = f"This model needs every value. Still to enter: {answer.unknown}."
            else:
                try:
                    answer.risks = self._risks(Coded(x), self.horizons[horizon], cause)
                except InputError as error:
                    answer.reason = str(error)
        return answer

    def _risks(self, patient: Coded, horizon: float, cause: int) -> Risks:
        model, times = self.model, np.linspace(0, horizon, POINTS + 1)
        if self.known_times:
            times = np.array([time for time in self.known_times if time <= horizon])
        curves = model.predict_causes(patient, times)[0].T[: len(self.causes)]
        if not np.isfinite(curves).all():
            raise InputError("The model gives no risk for these values.")
        limits = (limits_of(model, patient, times, label) for label in self.causes)
        bands = [None if band is None else band[0] for band in limits]
        flag = model.predict_flagged(patient, horizon)[1].get(0, "")
        if not model.schema_.typical:
            return Risks(times, curves, bands, cause, None, np.nan, flag)
        points, typical = model.explain_times(patient, horizon, self.causes[cause])
        return Risks(times, curves, bands, cause, points[0, :, 0], typical.item(), flag)

    def _takes_missing(self) -> bool:
        try:
            with collecting(pass_on=False):
                risk = self.model.predict_cif(dict.fromkeys(self.model.schema_.names), self.horizons)
        except InputError:
            return False
        return bool(np.isfinite(risk).all())


def _round_horizons(model: RiskModel) -> list[float]:
    """Horizons for a model that names none: the last three of 1, 2, 5, 10 and so on within its follow-up."""
    end = min(model.last_time_, 2 * model.event_quartiles_[-1]) or model.last_time_
    year = DAYS["years"] / DAYS.get(str(model.time_unit_), DAYS["years"])
    steps = np.outer(10.0 ** np.arange(-6, 13), [1, 2, 5]).ravel()
    times = year * steps[steps >= 1] if end >= 2 * year else steps
    return times[times <= end][-3:].tolist()
