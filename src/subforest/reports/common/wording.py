"""What the figures and the report call things."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from subforest.validation.inputs import EVERYONE

if TYPE_CHECKING:
    from subforest.cohort.reader import Cohort

APPROACH_NAMES = {"ignoring": "Ignoring competing events", "accounting": "Accounting for competing events"}
_COLUMN = re.compile(r"[^\s&<>=!≤≥][^&<>=!≤≥]*?(?=\s*[<>=!≤≥])")  # in a subgroup's rule
_UNNAMED = ("event of interest", "competing event")


@dataclass(frozen=True)
class Wording:
    """The user's own names for the two kinds of event, the unit of time and the columns."""

    event: str = "the event of interest"
    competing: str = "competing events"
    unit: str | None = None
    synthetic: bool = False
    labels: dict[str, str] = field(default_factory=dict)  # of the columns, where the file has any
    window: bool = False  # whether time counts from each patient's own `origin`
    origin: str = "entry"  # or a landmark

    @classmethod
    def of(cls, cohort: "Cohort", window: bool = False) -> "Wording":
        names = {"event": cohort.labels[1], "competing": cohort.labels[2]}
        own = {key: name.replace(", ", " or ") for key, name in names.items() if name not in _UNNAMED}
        labels = cohort.table.variable_labels
        return cls(**own, unit=cohort.time_unit, synthetic=cohort.synthetic, labels=labels, window=window)

    def name(self, column: str) -> str:
        return self.labels.get(column, column)

    def patients(self, subgroup: str) -> str:
        """A subgroup in words. The level '>40' of age becomes 'age >40', as 'age=>40' would be misread."""
        rule = re.sub("=(?=[<>≤≥])", " ", _COLUMN.sub(lambda column: self.name(column[0]), subgroup))
        return "all patients" if subgroup == EVERYONE else f"subgroup {rule}"

    def at(self, horizon: float) -> str:
        """'5 years', '1 year', or 'time 5' where the unit is unknown."""
        if self.window:
            return f"{replace(self, window=False).at(horizon)} from {self.origin}"
        if self.unit is None:
            return f"time {horizon:.10g}"
        return f"{horizon:.10g} {self.unit.removesuffix('s') if horizon == 1 else self.unit}"

    @property
    def time_axis(self) -> str:
        return "Time" + f" from {self.origin}" * self.window + (f" ({self.unit})" if self.unit else "")


def in_words(items: Sequence[str], joint: str = "and") -> str:
    """'a, b and c', with semicolons if they hold commas themselves."""
    mark = "; " if any("," in item for item in items) else ", "
    return f"{mark.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else "".join(items)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def decimals(size: float, usual: int) -> int:
    """The `usual` number of decimals, or more where a number of this size would lose its two first digits."""
    needed = 1 - math.floor(math.log10(abs(size))) if size and math.isfinite(size) else 0
    return max(usual, min(needed, 6))


def percent(share: float) -> str:
    return f"{100 * share:.{decimals(100 * share, 1)}f}%"
