"""The calculator's fields, from a model's schema, and what is made of the text typed into them."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from subforest.core.disclosure import roundest
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.schema import Schema

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")  # or three decimals
_OF_AGE = re.compile(r"(?<![a-z])(age|birth|born|dob)(?![a-z])", re.IGNORECASE)


class Entry(NamedTuple):
    """What a field holds. `value` is None if it is empty or unreadable."""

    value: float | str | None = None
    state: Literal["", "unusual", "odd", "unreadable"] = ""
    remark: str = ""


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    unit: str = ""
    choices: list[float | str] | None = None  # None for a number that is typed
    typical: float | str | None = None
    usual: list[float] = field(default_factory=list)
    plausible: list[float] = field(default_factory=list)
    span: list[float] = field(default_factory=list)  # the only values that the model takes
    visit: str = ""  # the heading of the visit that it belongs to
    is_derived: bool = False  # from other fields, and so never typed

    def read(self, text: str) -> Entry:
        """A choice arrives as its position. A decimal comma is as good as a point."""
        text = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
        if not text:
            return Entry()
        if self.choices is not None:
            return Entry(self.choices[int(text)])
        if len(text) > 30 or not _NUMBER.fullmatch(text):
            return Entry(None, "unreadable", "This is not a number.")
        value = float(text.replace(",", "."))
        if _THOUSANDS.fullmatch(text):
            return Entry(None, "unreadable", f"Write {text.replace(',', '')} or {text.replace(',', '.')}.")
        if self.span and not self.span[0] <= value <= self.span[1]:
            return Entry(None, "unreadable", f"The model gives risks only {self.hint}.")
        if self.plausible and not self.plausible[0] <= value <= self.plausible[1]:
            return Entry(value, "odd", "The model saw nothing like this. Check the value and its unit.")
        if self.usual and not self.usual[0] <= value <= self.usual[1]:
            return Entry(value, "unusual", "Few patients had such a value, so the risk is less sure.")
        return Entry(value)

    def shown(self, value: float | str | None) -> str:
        if value is None:
            return "not known"
        return value if isinstance(value, str) else f"{value:.10g} {self.unit}".rstrip()

    @property
    def hint(self) -> str:
        if self.span:
            return f"from {self.span[0]:.10g} to {self.span[1]:.10g}"
        return f"usually {self.usual[0]:.10g} to {self.usual[1]:.10g}" if self.usual else ""

    @property
    def example(self) -> str:
        """The text that `read` takes to the typical value."""
        if self.choices is not None:
            return str(self.choices.index(self.typical)) if self.typical in self.choices else ""
        return "" if self.typical is None else f"{self.typical:.10g}"


def is_by_age(model: RiskModel) -> bool:
    """Whether the model's time is age, as far as the names of its cohort's columns tell."""
    names = " ".join(model.metadata_.get(role) or "" for role in ("entry", "start"))
    return model.time_unit_ in ("years", None) and bool(_OF_AGE.search(names))


def start_field(model: RiskModel, given: float | None) -> Field:
    """The field for the time at which the patient is free of events. Its example is `given`, if that is."""
    first, last = model.first_time_, model.last_time_
    example = roundest(first + (last - first) / 8, first + (last - first) / 3) if given is None else given
    return Field("", "Age now" if is_by_age(model) else "Time now", model.time_unit_ or "", typical=example)


def fields_of(schema: Schema) -> list[Field]:
    labels, units = (schema.reading.get(key, {}) for key in ("variable_labels", "units"))
    fields = []
    for name, coded in zip(schema.names, schema.typical_row().tolist(), strict=True):
        about = (name, labels.get(name) or name, units.get(name, ""))
        typical = None if math.isnan(coded) else coded
        if name in schema.categories:
            level = None if typical is None else schema.categories[name][int(typical)]
            fields.append(Field(*about, [*schema.named_levels(name)], level))
        elif name in schema.codes:
            fields.append(Field(*about, [*schema.ranges[name]], typical))
        else:
            plausible = [] if name in schema.trusted else schema.ranges.get(name, [])
            fields.append(Field(*about, None, typical, schema.usual.get(name, []), plausible))
    return fields
