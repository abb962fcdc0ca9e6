"""How long each subject was followed, and how that ended. It is checked here, once, for every use."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from subforest.core.attrs import attrs_for, labels_of
from subforest.core.causes import event_place, is_name, place_of
from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, as_pandas, check_aligned, refuse_rows
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.phrases import listing, quoted

if TYPE_CHECKING:
    import pandas as pd

CENSORED, EVENT, COMPETING = 0, 1, 2  # statuses; further competing causes are 3, 4 and so on
DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}

_ENTRY = re.compile(r"entry|enter|start|trunc|^t(ime)?_?0$")


@dataclass(frozen=True, eq=False)
class Outcome:
    """Status k stands for `causes[k - 1]`, so the event of interest is the first cause."""

    time: np.ndarray  # float64
    status: np.ndarray  # int8
    causes: list[Any]  # the user's own labels or codes
    unit: str | None = None

    @classmethod
    def of(cls, y: Any) -> "Outcome":
        """From a table or record array that names time and status, a scikit-survival outcome array, or an
        array with the columns time, status."""
        if isinstance(y, Outcome):
            return y
        outcome = cls._read(as_pandas(y))
        if outcome.causes == [EVENT, COMPETING] and outcome.status.min() == EVENT:
            note(
                "nobody-censored",
                "Every status is 1 or 2, so nobody is censored: 1 is the event of interest, and 2 competes "
                "with it. If 1 means censored and 2 the event, as it may in R, subtract 1.",
                "caution",
                once=True,
            )
        return outcome

    @classmethod
    def _read(cls, y: Any) -> Self:
        records = y.dtype.names if isinstance(y, np.ndarray) else None
        names = {str(name).lower(): name for name in records or getattr(y, "columns", ())}
        if "time" in names and "status" in names:
            time, status = _checked(y[names["time"]], y[names["status"]])
            causes, unit = labels_of(y, y[names["time"]], status)
            outcome = cls._numbered(time, status, causes, unit)
            _refuse_entry({name: y[names[name]] for name in names if _ENTRY.search(name)}, outcome.time)
            return outcome
        if records and len(records) == 2:
            for time_field, status_field in (records[::-1], records):
                if y.dtype[status_field].kind == "b" or status_field.lower() in ("status", "event"):
                    return cls.coded(y[time_field], y[status_field])
        if names:
            raise InputError(f"y needs the columns time and status, but has {listing(names.values())}.")
        y = np.asanyarray(y)
        if y.ndim != 2 or y.shape[1] != 2:
            raise InputError(f"y needs two columns, time and status, but has the shape {y.shape}.")
        return cls.coded(y[:, 0], y[:, 1])

    @classmethod
    def coded(cls, time: Any, status: Any, causes: list[Any] | None = None, unit: str | None = None) -> Self:
        """From times and the codes 0, 1, 2 and higher. Without `causes`, each code is its own label."""
        return cls._numbered(*_checked(time, status), causes, unit)

    @classmethod
    def _numbered(
        cls, time: np.ndarray, status: np.ndarray, causes: list[Any] | None, unit: str | None
    ) -> Self:
        if not causes or status.max() > len(causes):
            codes = np.union1d([CENSORED, EVENT], status[status > EVENT])
            status, causes = np.searchsorted(codes, status), [int(code) for code in codes[1:]]
        if len(causes) > MAX_CAUSES:
            raise InputError(
                f"status has {len(causes):,} causes, past the limit of {MAX_CAUSES}: group them."
            )
        return cls(time, status.astype(np.int8), list(causes), unit)

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Any) -> Self:
        return replace(self, time=self.time[rows], status=self.status[rows])

    def frame(self) -> "pd.DataFrame":
        """As a table for users. Its `attrs` carry the causes and the unit, for as long as those hold."""
        import pandas as pd

        frame = pd.DataFrame({"time": self.time, "status": self.status})
        frame.attrs = attrs_for(self.time, self.status, self.causes, self.unit)
        return frame

    def event_among(self, causes: list[Any]) -> str:
        """The label that a model with these `causes` has for this outcome's event of interest."""
        if (place := event_place(self.causes, causes)) is None:
            raise self._unmatched(f"The event of y is {quoted(self.causes[0])}", causes)
        return str(causes[place])

    def among(self, causes: list[Any]) -> Self:
        """This outcome with the statuses of a model's `causes`."""
        places = [list(map(str, causes)).index(self.event_among(causes))]
        for position, cause in enumerate(self.causes[1:], 1):
            place = place_of(cause, causes)
            named = is_name(cause) and any(map(is_name, causes[1:]))
            if place in (None, places[0]) and len(self.causes) == len(causes) and not named:
                place = position
            if place is None or place in places:
                raise self._unmatched(f"y has a cause that the model does not know, {quoted(cause)}", causes)
            places.append(place)
        statuses = np.array([CENSORED, *(place + 1 for place in places)], np.int8)
        return replace(self, status=statuses[self.status], causes=causes)

    @staticmethod
    def _unmatched(problem: str, causes: list[Any]) -> InputError:
        return InputError(
            f"{problem}, and the model's causes are {listing(map(quoted, causes), 20)}: if the statuses of y "
            f"stand for those in turn, say y.attrs['causes'] = {list(causes)!r}.",
            code="other-event",
        )

    def against_rest(self, *causes: int) -> np.ndarray:
        """The statuses with these causes (by default the first) as EVENT, and all others as COMPETING."""
        roles = np.array([CENSORED] + [COMPETING] * len(self.causes), np.int8)
        roles[list(causes or [EVENT])] = EVENT
        return roles[self.status]


def settled(times: Any, name: str = "a time") -> np.ndarray:
    """Times to ten significant digits, or seven if single precision, so that 64.4 - 59.4 ties with 5."""
    digits = 7 if getattr(times, "dtype", None) == np.float32 else 10
    times = as_floats(times, name)
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(np.abs(times))), 0, 22)
        return np.rint(times * scale) / scale


def check_horizons(horizons: Any, last_time: float, of: str = "", unit: str | None = None) -> np.ndarray:
    """Horizons as a float64 vector, each within the follow-up `of` something. Compare them `settled`."""
    horizons = as_floats(np.atleast_1d(horizons), "the horizon")
    start = f"{of}: the" if of else "The"
    if horizons.ndim != 1 or not len(horizons) or not np.all(horizons >= 0):
        raise InputError("Give at least one horizon, each a number that is 0 or more.")
    if horizons.max() > last_time and settled(horizons.max()) > settled(last_time):
        end = f"{last_time:.10g} {unit or ''}".rstrip()
        raise InputError(f"{start} horizon {horizons.max():.10g} is past the last follow-up time, {end}.")
    return horizons


def _checked(time: Any, status: Any) -> tuple[np.ndarray, np.ndarray]:
    check_aligned({"time": time, "status": status})
    time, status = settled(time, "time"), as_floats(status, "status")
    if time.ndim != 1 or time.shape != status.shape:
        raise InputError(
            f"time and status must be two columns of one length, not {time.shape} and {status.shape}."
        )
    if not len(time):
        raise InputError("There are no subjects.")
    refuse_rows(~(np.isfinite(time) & (time >= 0)), "time is missing, negative or infinite")
    refuse_rows(
        ~(np.isfinite(status) & (status >= 0) & (status == np.floor(status))),
        "status is not 0 (censored), 1 (the event of interest) or a higher whole number (competing)",
    )
    return time, status


def _refuse_entry(columns: dict[str, Any], time: np.ndarray) -> None:
    for name, column in columns.items():
        entry = as_floats(column, name) if column.dtype.kind in "iuf" else np.zeros(len(time))
        if np.any(entry > 0) and (name == "entry" or not np.any(settled(entry) > time)):
            raise InputError(
                f"y has the column {quoted(name)}, but there is no delayed entry: every subject must be "
                "at risk from time 0."
            )
