"""Risks for someone who is still free of events at a given time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subforest.core.cohort_design import joined
from subforest.core.errors import InputError
from subforest.core.inputs import refuse_rows
from subforest.core.notes import note
from subforest.core.outcome import Outcome, check_horizons, to_ten_digits
from subforest.core.phrases import counted
from subforest.stats.curves import given_event_free
from subforest.stats.followup import needs_risk

_SLIGHT = 0.02  # a start that is early by no more than this share of a model's range is taken as its first
_BLOCK = 128  # subjects whose own times are worked out together


class Span(NamedTuple):
    """From `start` (subjects,), at which they are free of events, to each `stop` (subjects, times).

    Either may have a single row, which then holds for all. No stop is before its start.
    """

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, size: int, times: Any, given: Any, window: Any) -> "Span":
        """From what the user asks of `size` subjects. `within` then checks it against a model's range."""
        if (times is None) == (window is None):
            raise InputError("Give either the times of the risks, or a window of time from `given`.")
        start = to_ten_digits(np.atleast_1d(0 if given is None else given), "given")
        if start.shape not in ((1,), (size,)):
            raise InputError(
                f"given needs one time, or one for each of {size:,} subjects, not {start.shape}."
            )
        if window is None:
            return cls(start, to_ten_digits(check_horizons(times, np.inf))[None])
        return cls(start, to_ten_digits(start[:, None] + check_horizons(window, np.inf)))

    @classmethod
    def from_entry(cls, entry: np.ndarray, times: np.ndarray, window: bool) -> "Span":
        """From each subject's entry, to the `times` or, with `window`, for such lengths of time."""
        return cls.of(len(entry), None if window else times, entry, times if window else None)

    def take(self, rows: Any) -> "Span":
        return Span(*(each if len(each) == 1 else each[rows] for each in self))

    def within(self, first: float, last: float, size: int) -> "Span":
        """The span in a model's range of times. Subjects who are clearly outside that are refused."""
        problems = {
            "The given time is missing or negative": ~(self.start >= 0),
            f"The given time is before the model begins at {first:g}": is_early(self.start, first, last),
            f"The risk would run on after the model ends at {last:.10g}": self.stop.max(axis=1) > last,
            "The given time is not before the horizon": self.start >= self.stop.max(axis=1),
        }
        for problem, rows in problems.items():
            refuse_rows(np.broadcast_to(rows, size), problem)
        return self.clipped(first, last)

    def possible(self, first: float, last: float) -> np.ndarray:
        """Marks the risks (subjects, times) that a model with this range has, and that are still to come."""
        start = self.start[:, None]
        return ~is_early(start, first, last) & (start < self.stop) & (self.stop <= last)

    def clipped(self, first: float, last: float) -> "Span":
        start, stop = self.start.clip(first, last), self.stop.clip(first, last)
        return Span(start, stop if stop.min() >= start.max() else np.maximum(stop, start[:, None]))


def is_early(start: Any, first: float, last: float) -> Any:
    """Whether a risk from `start` would lack a stretch that matters, before a model's `first` time."""
    return start < first - _SLIGHT * (last - first)


def starts_late(model: Any) -> bool:
    """Whether the model can give no risk from time 0."""
    return bool(is_early(0, model.first_time_, model.last_time_))


def risks_on_entry(
    model: Any, x: np.ndarray, entry: np.ndarray, times: np.ndarray, window: bool
) -> np.ndarray:
    """The risks that coded subjects could be told on entry, as far as the model's range of times goes."""
    if not len(x):
        return np.empty((0, len(times), len(model.causes_)))
    span = Span.from_entry(entry, times, window)
    return model._risks_given(x, span.clipped(model.first_time_, model.last_time_))


def cif_on_entry(
    model: Any, X: Any, entry: np.ndarray | None, times: Any, window: bool, cause: int | str
) -> np.ndarray:
    """One cause's `risks_on_entry` (subjects, times) for the user's X, or without entries `predict_cif`."""
    if entry is None:
        return model.predict_cif(X, times, cause)
    risks = risks_on_entry(model, model._checked(X), entry, model._times(times), window)
    return risks[..., model._chosen(cause)[0]]


def outside_model(
    model: Any, outcome: Outcome, times: np.ndarray, window: bool, reason: str, factor: float = 1.0
) -> np.ndarray:
    """Marks all rows of the patients who enter before the model begins, or whose window ends after it does.

    A note gives the `reason` for leaving them out. The `factor` turns the outcome's times into the model's.
    """
    span = Span.from_entry(outcome.entries * factor, times * factor, window)
    lacking = is_early(span.start[:, None], model.first_time_, model.last_time_)
    lacking = lacking | (window & (span.stop > model.last_time_))
    _, first, holder = joined(outcome)
    outside = (lacking & needs_risk(outcome, times, window)).any(axis=1)[first][holder]
    if outside.any():
        left_out = counted(outcome.take(outside).n_patients, "patient")
        note("outside-model", f"{reason}, and so left out: {left_out}.")
    return outside


def from_risks(
    risks_by: Callable[[np.ndarray, np.ndarray], np.ndarray], x: np.ndarray, span: Span
) -> np.ndarray:
    """(F(stop) - F(start)) / S(start), from a function that gives every cause's risk F of x by some times."""
    times = np.column_stack([span.start, np.broadcast_to(span.stop, (len(span.start), span.stop.shape[1]))])
    return given_event_free(at_own_times(risks_by, x, times), np.nan)


def at_own_times(
    read: Callable[[np.ndarray, np.ndarray], np.ndarray], x: np.ndarray, times: np.ndarray
) -> Any:
    """`read(x, times)` (subjects, times, ...) where each subject has a row of times, or all share one."""
    if len(times) == 1:
        return read(x, times[0])
    order, parts = np.argsort(times[:, 0]), []
    # A block ends after so many distinct starts, and so is long where starts are whole years.
    firsts = np.flatnonzero(np.diff(times[order, 0], prepend=-1))[::_BLOCK]
    for rows in np.split(order, np.union1d(firsts, np.arange(0, len(x), 32 * _BLOCK))[1:]):
        distinct, place = np.unique(times[rows], return_inverse=True)
        parts.append(read(x[rows], distinct)[np.arange(len(rows))[:, None], place])
    return np.concatenate(parts)[np.argsort(order)]
