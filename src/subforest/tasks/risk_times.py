"""Which of a saved model's risks are meant: by horizons, over windows or for life, and from when."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from subforest.cohort.design_columns import entry_times
from subforest.cohort.options import CohortOptions
from subforest.cohort.table import Table
from subforest.cohort.time_and_status import time_between
from subforest.core.errors import InputError
from subforest.core.notes import collecting, note
from subforest.core.outcome import check_horizons
from subforest.core.phrases import listing, option, quoted
from subforest.models.base.conditional import Span, starts_late
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Coded

OUTLIVES = "the patient may well outlive the model's last time, so the lifetime risk is too low"
_MOST_LEFT = 0.1  # the share who may still be free of events at the end of what is called a lifetime


class RiskTimes(NamedTuple):
    """Times of one kind. The one time of a lifetime risk is the model's last."""

    times: np.ndarray
    kind: Literal["horizon", "window", "lifetime"] = "horizon"

    def keywords(self, given: Any = None) -> dict[str, Any]:
        """What asks a model's `predict_causes`, or one of its siblings, for these risks."""
        times, window = (None, self.times) if self.kind == "window" else (self.times, None)
        return {"times": times, "window": window, "given": given}

    @property
    def singly(self) -> list["RiskTimes"]:
        return [RiskTimes(time, self.kind) for time in self.times[:, None]]

    @property
    def names(self) -> list[str]:
        """As in the columns risk_80, risk_next_10 and risk_lifetime."""
        form = {"horizon": "{:.10g}", "window": "next_{:.10g}", "lifetime": "lifetime"}[self.kind]
        return [form.format(time) for time in self.times]

    def __str__(self) -> str:
        form = {"horizon": "by {}", "window": "over the next {}", "lifetime": "for life (up to {})"}
        return form[self.kind].format(listing(f"{time:.10g}" for time in self.times))


def risk_times(model: RiskModel, horizons: Sequence[float], windows: Sequence[float]) -> list[RiskTimes]:
    """Those that were asked for, or else the model's own, if it has any."""
    if not (len(horizons) or len(windows)):
        horizons, windows = (model.metadata_.get(key) or [] for key in ("horizons", "windows"))
    asked: list[tuple[Sequence[float], Any]] = [(horizons, "horizon"), (windows, "window")]
    return [
        RiskTimes(np.unique(check_horizons(times, model.last_time_, "The model", model.time_unit_)), kind)
        for times, kind in asked
        if len(times)
    ]


def one_by_one(model: RiskModel, asked: list[RiskTimes], given: Any, size: int) -> list[RiskTimes]:
    """Each time by itself, as a patient may be past one horizon and not the next. One that suits none of the
    `size` patients is left out, unless all are such, which the model then refuses."""
    each = [one for times in asked for one in times.singly]
    kept, unfit = list[RiskTimes](), list[RiskTimes]()
    for times in each:
        span = Span.of(size, **times.keywords(given))
        (kept if span.possible(model.first_time_, model.last_time_).any() else unfit).append(times)
    if kept and unfit:
        text = f"No patient can have a risk {' or '.join(map(str, unfit))} from their given time"
        note("no-such-risk", f"{text}, so that is left out.", "caution")
    return kept or each


def lifetime_of(model: RiskModel) -> RiskTimes:
    """The model's last time, if hardly anybody like its typical patient is still free of events then."""
    if not model.predicts_competing:
        raise InputError("A lifetime risk needs a model of the competing events too.")
    with collecting(pass_on=False):
        risks = model.predict_causes(Coded(model.schema_.typical_row()[None]), model.last_time_)
    if outliving(risks):
        raise InputError(
            f"The model ends at {model.last_time_:.10g}, when a typical patient's chance of still being free "
            f"of events is {1 - risks.sum():.0%}. So it has no lifetime risk: give a {option('horizon')}."
        )
    return RiskTimes(np.array([model.last_time_]), "lifetime")


def outliving(risks: np.ndarray) -> np.ndarray:
    """Whether these risks (..., causes) leave too many free of events to be those of a whole life."""
    return risks.sum(axis=-1) < 1 - _MOST_LEFT


def given_times(model: RiskModel, table: Table, given: str | None) -> tuple[Any, str]:
    """When the patients are free of events (one time, one for each, or None for time 0), also in words."""
    entry = model.metadata_.get("entry")
    if given is None and entry and entry in table:
        given = entry
    if given is None:
        absent = f"{table.name} has no column {quoted(entry)} of entry times" if entry else ""
        remedy = f"say when the patients are free of events with {option('given')}, as a number or a column"
        if starts_late(model):
            why = f"The model begins at time {model.first_time_:g}{absent and f', and {absent}'}"
            raise InputError(f"{why}: {remedy}.", code="no-given-time")
        if entry:
            note("from-time-0", f"{absent}, so the risks run from time 0. Otherwise, {remedy}.", "caution")
        return None, "at time 0" if entry else ""
    if given not in table:
        try:
            return float(given), f"at time {float(given):.10g}"
        except ValueError:
            pass  # so it is a misspelt column
    column = table.find(given)
    return _times_in(column, table, model), f"at their own {quoted(column)}"


def _times_in(column: str, table: Table, model: RiskModel) -> np.ndarray:
    """A column of times on the model's scale, or of dates, which count from the same start as in training."""
    start, unit = model.metadata_.get("start"), model.time_unit_
    if table.kind(column) != "dates":
        return entry_times(table, column, unit, CohortOptions(time=column))
    if not (start and unit):
        raise table.error(column, "holds dates", "give times on the model's scale, such as ages")
    origin, dates = table.dates(start, [column]), table.dates(column, [start])
    return time_between(origin, np.maximum(dates, origin), unit)
