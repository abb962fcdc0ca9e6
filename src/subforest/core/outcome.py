"""How long each subject was followed, and how that ended. It is checked here, once, for every use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from subforest.core.causes import event_place, is_name, place_of
from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, check_aligned, refuse_rows
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.phrases import listing, quoted

CENSORED, EVENT, COMPETING = 0, 1, 2  # statuses; further competing causes are 3, 4 and so on
DESIGN = {"entry": "delayed entry", "weight": "sampling weights", "cluster": "clusters"}
_BY_ROW = ("time", "status", "admin_time", "entry", "weight", "cluster", "patient")
DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Status k stands for `causes[k - 1]`, so the event of interest is the first cause.

    Follow-up travels in this and nothing else, and is subset only by `take`, so no field is lost on the way.
    A row is at risk after its `entry`, up to and including its `time`; an entry of 0 includes time 0 itself.
    Each of the fields that describe the design is None in the textbook's cohort.
    """

    time: np.ndarray  # float64
    status: np.ndarray  # int8
    causes: list[Any]  # the user's own labels or codes
    unit: str | None = None
    admin_time: np.ndarray | None = None  # when follow-up would have ended without an event, if known
    entry: np.ndarray | None = None  # when each row came under observation
    weight: np.ndarray | None = None  # how many of the population each row stands for
    cluster: np.ndarray | None = None  # codes from 0, shared by rows that are not independent
    patient: np.ndarray | None = None  # codes from 0, if some patients fill several rows

    @classmethod
    def coded(cls, time: Any, status: Any, causes: list[Any] | None = None, unit: str | None = None) -> Self:
        """From times and the codes 0, 1, 2 and higher. Without `causes`, each code is its own label."""
        return cls.checked(time, status).labelled(causes, unit)

    @classmethod
    def checked(cls, time: Any, status: Any) -> Self:
        """Check the user's two columns. The result has no causes until `labelled` gives it them."""
        check_aligned({"time": time, "status": status})
        time, status = to_ten_digits(time, "time"), as_floats(status, "status")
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
        return cls(time, status, [])

    def labelled(self, causes: list[Any] | None, unit: str | None) -> Self:
        status = self.status
        if not causes and status.min() == EVENT and status.max() == COMPETING:
            note(
                "nobody-censored",
                "Every status is 1 or 2, so nobody is censored: 1 is the event of interest, and 2 competes "
                "with it. If 1 means censored and 2 the event, as it may in R, subtract 1.",
                "caution",
                once=True,
            )
        if not causes or status.max() > len(causes):
            codes = np.union1d([CENSORED, EVENT], status[status > EVENT])
            status, causes = np.searchsorted(codes, status), [int(code) for code in codes[1:]]
        if len(causes) > MAX_CAUSES:
            raise InputError(
                f"status has {len(causes):,} causes, past the limit of {MAX_CAUSES}: group them."
            )
        return replace(self, status=status.astype(np.int8), causes=list(causes), unit=unit)

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Any) -> Self:
        return self._changed(_BY_ROW, lambda values: values[rows])

    def scaled(self, factor: float) -> Self:
        """The same outcome in another unit of time, with every time multiplied by `factor`."""
        scaled = self._changed(("time", "admin_time", "entry"), lambda times: to_ten_digits(times * factor))
        return replace(scaled, unit=None)

    def _changed(self, fields: tuple[str, ...], change: Callable[[np.ndarray], np.ndarray]) -> Self:
        given = {name: getattr(self, name) for name in fields}
        changed: dict[str, Any] = {name: change(own) for name, own in given.items() if own is not None}
        return replace(self, **changed)

    @property
    def design(self) -> list[str]:
        """The fields in which this cohort differs from the textbook's."""
        return [name for name in DESIGN if getattr(self, name) is not None]

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def entries(self) -> np.ndarray:
        return np.zeros(len(self)) if self.entry is None else self.entry

    @property
    def clusters(self) -> np.ndarray:
        """Each row's cluster. Without any, each row is one."""
        return np.arange(len(self)) if self.cluster is None else self.cluster

    @property
    def needs_robust(self) -> bool:
        """Whether a likelihood's own variance would be wrong, so that errors must be robust ones."""
        return self.weight is not None or self.cluster is not None

    @property
    def n_patients(self) -> int:
        """People, and not rows or weights."""
        return len(self) if self.patient is None else int(np.count_nonzero(np.bincount(self.patient)))

    @property
    def n_clusters(self) -> int:
        """How many independent units there are."""
        return len(self) if self.cluster is None else int(np.count_nonzero(np.bincount(self.cluster)))

    def entering_at(self, entry: np.ndarray) -> Self:
        """With these times of entry. If all are 0, there is no delayed entry."""
        return replace(self, entry=entry if entry.any() else None)

    def since(self, start: float) -> Self:
        """Follow-up from `start` on. Take the rows with a later time first."""
        return replace(self, entry=np.maximum(self.entries, start))

    def from_entry(self) -> Self:
        """The same follow-up, with each row's clock set to 0 at its entry."""
        # A difference has no more digits after the point than the times that it was taken from.
        decimals = 9 - int(np.log10(max(self.time.max(initial=0), 1e-12)))
        shifted = self._changed(("time", "admin_time"), lambda times: (times - self.entries).round(decimals))
        return self if self.entry is None else replace(shifted, entry=None)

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

    def against_rest(self, cause: int = EVENT) -> Self:
        """An outcome of two causes: the status `cause` becomes EVENT, and all others COMPETING."""
        if cause == EVENT and len(self.causes) == 2:
            return self
        return self._with_roles(cause, COMPETING)

    def censoring_others(self, cause: int = EVENT) -> Self:
        """As `against_rest`, but the other causes count as censoring, so nobody has the second."""
        return self._with_roles(cause, CENSORED)

    def _with_roles(self, cause: int, others: int) -> Self:
        roles = np.array([CENSORED] + [others] * len(self.causes), np.int8)
        roles[cause] = EVENT
        return replace(self, status=roles[self.status], causes=[self.causes[cause - 1], COMPETING])


def to_ten_digits(times: Any, name: str = "a time") -> np.ndarray:
    """Times to ten significant digits, or seven if single precision, so that 64.4 - 59.4 ties with 5."""
    digits = 7 if getattr(times, "dtype", None) == np.float32 else 10
    times = as_floats(times, name)
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(np.abs(times))), 0, 22)
        return np.rint(times * scale) / scale


def check_horizons(horizons: Any, last_time: float, of: str = "", unit: str | None = None) -> np.ndarray:
    """Horizons as a float64 vector, each within the follow-up `of` something. Round before comparing."""
    horizons = as_floats(np.atleast_1d(horizons), "the horizon")
    start = f"{of}: the" if of else "The"
    if horizons.ndim != 1 or not len(horizons) or not np.all(horizons >= 0):
        raise InputError("Give at least one horizon, each a number that is 0 or more.")
    if horizons.max() > last_time and to_ten_digits(horizons.max()) > to_ten_digits(last_time):
        end = f"{last_time:.10g} {unit or ''}".rstrip()
        raise InputError(f"{start} horizon {horizons.max():.10g} is past the last follow-up time, {end}.")
    return horizons
