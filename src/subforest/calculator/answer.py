"""What the calculator says of one patient. Every number comes from the model's public methods."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from subforest.calculator.form import Entry, Field, fields_of, start_field
from subforest.core.errors import InputError
from subforest.core.limits import MAX_FIELDS, limit
from subforest.core.notes import collecting
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing
from subforest.models.base.conditional import Span, starts_late
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Coded
from subforest.tasks.predict import limits_of
from subforest.tasks.risk_times import OUTLIVES, RiskTimes, lifetime_of, outliving, risk_times

POINTS = 60  # of a curve


class Risks(NamedTuple):
    """`times` run from the start to the end, unless the model knows its risks at some times only."""

    asked: RiskTimes
    given: float | None  # when the patient is free of events, if the form asks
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
    covariates: list[tuple[Field, Entry]] = field(default_factory=list)  # the model's, if not the entries

    @property
    def flagged(self) -> list[tuple[int, Field, Entry]]:
        return [(i, each, entry) for i, (each, entry) in enumerate(self.entries) if entry.state]

    @property
    def unknown(self) -> str:
        """The fields without a value, as a list in words."""
        entries = self.covariates or self.entries
        return listing(
            (each.label for each, entry in entries if entry.value is None and not each.is_derived), 8
        )


class Calculator:
    """It holds a model, and nothing about the patients that it is asked about.

    `choices` are the times that it offers. If it `asks_start`, the first of its `fields` is the time at which
    the patient is free of events. It does so for a model with delayed entry, or if one is `given`.
    """

    def __init__(
        self,
        model: RiskModel,
        horizons: Sequence[float] = (),
        windows: Sequence[float] = (),
        given: float | None = None,
    ) -> None:
        limit(len(model.schema_.names), MAX_FIELDS, "covariates for the calculator's form")
        late = starts_late(model)
        asked = risk_times(model, horizons, windows) or [
            RiskTimes(_round_lengths(model), "window" if late else "horizon")
        ]
        # An equation takes a horizon for the one that it lists, if the two are close.
        asked = [RiskTimes(np.unique(model._times(a.times))) if a.kind == "horizon" else a for a in asked]
        self.choices = [one for times in asked for one in times.singly]
        self.horizons = np.array([each.times[0] for each in self.choices if each.kind == "horizon"])
        self.known_times = getattr(model, "known_times_", None)
        self.causes = [str(cause) for cause in model.causes_[: None if model.predicts_competing else 1]]
        shown = copy.copy(model._shareable(self.horizons))  # its curves must not step at events
        self.model = shown.extrapolate(model.schema_.names)  # the fields flag odd values
        self.fields = fields_of(model.schema_)
        self.asks_start = bool(given is not None or model.first_time_ or model.metadata_.get("entry"))
        self.opens_with_start, self.first_choice = given is not None or not late, len(self.choices) - 1
        if self.asks_start:
            self.fields.insert(0, start_field(self.model, 0.0 if given is None and not late else given))
            self._check_start(model.first_time_ if given is None else given)
            with suppress(InputError):
                self.choices.append(lifetime_of(self.model))
        self.takes_missing = self._takes_missing()

    def answer(self, texts: Sequence[str], horizon: int = 0, cause: int = 0) -> Answer:
        """The answer for the text of each field. The time and the cause are given by their positions."""
        with collecting(pass_on=False):  # a note would put the patient's values in the server's log
            entries = [each.read(text) for each, text in zip(self.fields, texts, strict=True)]
            values = [entry.value for entry in entries]
            given = values.pop(0) if self.asks_start else None
            x = self.model.schema_.encode(dict(zip(self.model.schema_.names, values, strict=True)))
            for i in np.flatnonzero(np.isnan(x[0])) + self.asks_start:
                if entries[i].value is not None:
                    entries[i] = Entry(None, "unusual", "For this model, that is a code for missing.")
            answer = Answer(list(zip(self.fields, entries, strict=True)))
            if any(entry.state == "unreadable" for entry in entries):
                answer.reason = "A value cannot be read. Correct it, and the risks appear."
            elif np.isnan(x).all():
                answer.reason = "Enter what you know of the patient, and the risks appear here."
            elif self.asks_start and given is None:
                answer.reason = f"The risks need a time to run from. Still to enter: {self.fields[0].label}."
            elif answer.unknown and not self.takes_missing:
                answer.reason = f"This model needs every value. Still to enter: {answer.unknown}."
            else:
                try:
                    answer.risks = self._risks(Coded(x), self.choices[horizon], given, cause)
                except InputError as error:
                    answer.reason = str(error)
        return answer

    def _risks(self, patient: Coded, asked: RiskTimes, given: Any, cause: int) -> Risks:
        model, start = self.model, given or 0.0
        flag = model.predict_flagged(patient, **asked.keywords(given))[1].get(0, "")
        offset = start if asked.kind == "window" else 0.0
        steps = np.linspace(start - offset, asked.times[0], POINTS + 1)
        if self.known_times:
            steps = np.array([time for time in self.known_times if steps[0] <= time <= steps[-1]])
        along = RiskTimes(steps, asked.kind).keywords(given)
        curves = model.predict_causes(patient, **along)[0].T[: len(self.causes)]
        if not np.isfinite(curves).all():
            raise InputError("The model gives no risk for these values.")
        limits = (limits_of(model, patient, cause=label, **along) for label in self.causes)
        bands = [None if band is None else band[0] for band in limits]
        if asked.kind == "lifetime" and outliving(curves[:, -1]):
            flag = f"{flag}; {OUTLIVES}" if flag else OUTLIVES
        risks = Risks(asked, given, offset + steps, curves, bands, cause, None, np.nan, flag)
        if not model.schema_.typical:
            return risks
        points, typical = model.explain_times(patient, cause=self.causes[cause], **asked.keywords(given))
        return risks._replace(points=points[0, :, 0], typical=typical.item())

    def _check_start(self, given: float) -> None:
        """Refuse to open with a start from which the model has none of the risks on offer."""
        ends = [each.times[0] + given * (each.kind == "window") for each in self.choices]
        end = min([end for end in ends if end > given], default=max(ends))
        Span.of(1, end, given, None).within(self.model.first_time_, self.model.last_time_, 1)

    def _takes_missing(self) -> bool:
        try:
            with collecting(pass_on=False):
                asked = self.choices[0].keywords(self.model.first_time_ or None)
                risk = self.model.predict_cif(dict.fromkeys(self.model.schema_.names), **asked)
        except InputError:
            return False
        return bool(np.isfinite(risk).all())


def _round_lengths(model: RiskModel) -> np.ndarray:
    """Times for a model that names none: the last three of 1, 2, 5, 10 and so on within its follow-up."""
    end = min(model.last_time_, 2 * model.event_quartiles_[-1]) or model.last_time_
    if starts_late(model):  # they are windows, which most patients should have room for
        end = (end - model.first_time_) / 2
    year = DAYS["years"] / DAYS.get(str(model.time_unit_), DAYS["years"])
    steps = np.outer(10.0 ** np.arange(-6, 13), [1, 2, 5]).ravel()
    times = year * steps[steps >= 1] if end >= 2 * year else steps
    return times[times <= end][-3:]
