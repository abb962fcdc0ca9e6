"""Where a risk rests on little follow-up: values of a covariate whose patients were all censored early."""

from typing import NamedTuple, Self

import numpy as np

from subforest.core.cohort_design import first_rows, original_rows
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import require
from subforest.core.notes import note
from subforest.core.phrases import quoted
from subforest.models.additive.basis import KNOTS, WIDTH, Places
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.timeline import Exposure
from subforest.stats.risk_table import number_at_risk

_FEW = 0.1  # as a share of those who would still be followed under the censoring of the whole cohort


class ShortFollowUp(NamedTuple):
    """For each knot or level of some columns, the time past which few of its patients were followed."""

    columns: np.ndarray = np.zeros(0, np.int64)
    knots: np.ndarray = np.zeros((0, KNOTS))
    times: np.ndarray = np.zeros((0, WIDTH))  # infinite where follow-up is like the cohort's

    @classmethod
    def of(cls, columns: np.ndarray, knots: np.ndarray, places: Places, exposure: Exposure) -> Self:
        """Compare the number at risk at each knot with what the whole cohort's censoring would leave."""
        outcome, size, last = exposure.outcome, exposure.n_intervals + 1, exposure.exit.interval
        first, new = np.zeros(len(last), np.intp), np.ones(len(last), bool)
        if exposure.entry:  # a row that carries on from another is counted from the next interval
            new = first_rows(outcome) | (outcome.entries == outcome.entries.min())
            first = exposure.entry.interval + ~new
        people = None if outcome.patient is None else 1.0 * (original_rows(outcome) == np.arange(len(last)))
        entries, exits = 2 * first + new, 2 * last + (outcome.status > 0)

        def counts(place: np.ndarray) -> np.ndarray:
            """Entries and exits (2, places, intervals, 2), with new patients and events last."""
            cells = place * np.intp(2 * size)
            found = [np.bincount(cells + own, people, 2 * size * WIDTH) for own in (entries, exits)]
            return np.reshape(found, (2, WIDTH, size, 2))

        by_place = [counts(places.nearest(j)) for j in range(len(columns))]
        cohort = counts(np.zeros(len(last), np.intp))[:, :1]
        short = _is_short(*np.concatenate([cohort, *by_place], axis=1))[1:, :-1]
        times = np.where(short.any(axis=1), exposure.timeline.starts[short.argmax(axis=1)], np.inf)
        return cls(columns, knots, times.reshape(-1, WIDTH))

    def checked(self, n_columns: int) -> Self:
        """Check what a model file held, since the kernels trust its shapes."""
        columns, knots, times = self
        require(columns.dtype == np.int64 and np.all((columns >= 0) & (columns < n_columns)), "columns")
        require((knots.shape, times.shape) == ((*columns.shape, KNOTS), (len(columns), WIDTH)), "follow-up")
        return self

    def flags(self, names: list[str], x: np.ndarray, time: float) -> list[tuple[np.ndarray, str]]:
        """Masks of the rows of x whose risks at this time are extrapolated, each with its reason."""
        flags, marked = [], np.zeros(len(x), bool)
        for j in np.flatnonzero((self.times < time).any(axis=1)):
            name, places = names[self.columns[j]], Places.of(x, self.columns[[j]], self.knots[[j]])
            if (rows := self.times[j, places.nearest(0)] < time).any():
                flags.append((rows & ~marked, f"rests on little follow-up of patients with this {name}"))
                text = f"Few patients with some values of {quoted(name)} were followed to time {time:g}"
                note("little-follow-up", f"{text}, so their risks are carried on from earlier times.")
            marked |= rows
        return flags


def _is_short(entries: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """Where few are at risk (groups, intervals), of those who would be if all were censored as the first
    group is. The counts (groups, intervals, 2) have new patients, and events, last."""
    at_risk = number_at_risk(exits.sum(axis=2) - entries.sum(axis=2)) + entries.sum(axis=2)
    new, events = entries[..., 1], exits[..., 1]
    followed = ratio((at_risk - new)[0, 1:], (at_risk - events)[0, :-1])
    staying, expected = (1 - ratio(events, at_risk)[:, :-1]).clip(0) * followed, new.astype(np.float64)
    for interval in range(staying.shape[1]):
        expected[:, interval + 1] += expected[:, interval] * staying[:, interval]
    return (expected >= MIN_PATIENTS) & (at_risk < _FEW * expected)
