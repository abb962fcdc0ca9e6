"""The calculator of a landmark model. It takes the time now, and a short history of visits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from subforest.calculator.answer import Answer, Calculator
from subforest.calculator.form import Entry, Field, fields_of, is_by_age
from subforest.core.disclosure import significant
from subforest.core.errors import InputError
from subforest.core.notes import collecting
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.landmarking.history import LANDMARK
from subforest.models.covariates.schema import Coded

VISITS = ["The latest visit", *(f"Earlier visit {number}" for number in range(1, 6))]


class HistoryCalculator(Calculator):
    """Its `fields` are the time now, what does not change, and then each visit's time and measurements."""

    def __init__(self, dynamic: DynamicRisk, windows: Sequence[float] = ()) -> None:
        super().__init__(dynamic.model_, windows)
        self.dynamic, unit, history = dynamic, dynamic.time_unit_ or "", dynamic.history_
        measured, inner = {each.name: each for each in fields_of(history.schema)}, self.fields
        repeated = [name for name in measured if name in history.changing or name in history.trends]
        span = dynamic.landmarks_[[0, -1]].tolist()
        label = "Age now" if is_by_age(self.model) else "Time since the start"
        now = Field(
            LANDMARK, label, unit, typical=dynamic.landmarks_[len(dynamic.landmarks_) // 2], span=span
        )
        then = "at the start" if history.from_start else "at entry"
        inner = [
            replace(each, label=f"{each.label} {then}")
            if each.name in dynamic.fixed_ and each.name.lower() not in ("sex", "gender")
            else each
            for each in inner
        ]
        self.fields = [now, *(each for each in inner if each.name in dynamic.fixed_)]
        self.fields += [each for name, each in measured.items() if name not in repeated]
        for visit in VISITS if repeated else ():
            own = [Field("", "How long ago", unit, typical=0.0), *(measured[name] for name in repeated)]
            self.fields += [
                replace(f, visit=visit, typical=f.typical if visit == VISITS[0] else None) for f in own
            ]
        self.covariates = [self._named(each, measured, now) for each in inner]

    def answer(self, texts: Sequence[str], horizon: int = 0, cause: int = 0) -> Answer:
        with collecting(pass_on=False):  # a note would put the patient's values in the server's log
            answer = Answer([(each, each.read(text)) for each, text in zip(self.fields, texts, strict=True)])
            try:
                table = self._described(answer.entries)
                x = self.model.schema_.encode(table)
                values = self.model.schema_.decode(x).iloc[0]
                answer.covariates = [(each, _shown(values[each.name])) for each in self.covariates]
                if answer.unknown and not self.takes_missing:
                    raise InputError(f"This model needs every value. Still to enter: {answer.unknown}.")
                answer.risks = self._risks(Coded(x), self.choices[horizon], None, cause)
            except InputError as error:
                answer.reason = str(error)
        return answer

    def _described(self, entries: list[tuple[Field, Entry]]) -> pd.DataFrame:
        """The model's covariates. An error says what is still to be entered."""
        if any(entry.state == "unreadable" for _, entry in entries):
            raise InputError("A value cannot be read. Correct it, and the risks appear.")
        if all(entry.value is None for each, entry in entries[1:] if each.name):
            raise InputError("Enter what you know of the patient, and the risks appear here.")
        by_visit: dict[str, dict] = {}
        for each, entry in entries:
            by_visit.setdefault(each.visit, {})[each.name] = entry.value
        patient = by_visit.pop("")
        if (at := patient.pop(LANDMARK)) is None:
            raise InputError(f"The risks need a time to run from. Still to enter: {self.fields[0].label}.")
        rows = [{name: patient.pop(name, None) for name in self.dynamic.history_.schema.names} | {"time": at}]
        for visit, values in by_visit.items():
            ago = values.pop("")
            if any(value is not None for value in values.values()):
                if (ago is None and visit != VISITS[0]) or (ago or 0) < 0:
                    raise InputError(f"{visit}: enter how long ago it was, as 0 or more.")
                rows.append(values | {"time": at - (ago or 0)})
        return self.dynamic.describe(patient, visits=pd.DataFrame(rows).assign(id=0), at=at)

    def _named(self, column: Field, measured: dict[str, Field], now: Field) -> Field:
        """A covariate of the model, as the table of what drives the risk calls it."""
        if column.name == LANDMARK:
            return replace(column, label=now.label, unit=now.unit)
        name, kind = self.dynamic.history_.derived.get(column.name, (column.name, ""))
        if not kind:
            return column
        own, per = measured[name], f"per {now.unit.removesuffix('s') or 'unit of time'}"
        label, unit = {
            "time_since": (f"Time since the last {own.label}", now.unit),
            "level": (f"{own.label}, smoothed", own.unit),
            "trend": (f"Change in {own.label}", f"{own.unit} {per}".strip()),
        }[kind]
        typical = _shown(column.typical).value
        return replace(column, label=label, unit=unit, typical=typical, is_derived=True)


def _shown(value: Any) -> Entry:
    return Entry(None if pd.isna(value) else value if isinstance(value, str) else significant(value, 4))
