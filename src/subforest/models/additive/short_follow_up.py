"""Where a risk rests on little follow-up: values of a covariate whose patients were all censored early."""

from typing import NamedTuple, Self

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import require
from subforest.core.notes import note
from subforest.core.phrases import quoted
from subforest.models.additive.basis import KNOTS, WIDTH, Places
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.timeline import Exposure
from subforest.stats.risk_table import kaplan_meier, number_at_risk

_FEW = 0.1  # as a share of those who would still be followed under the censoring of the whole cohort


class ShortFollowUp(NamedTuple):
    """For each knot or level of some columns, the time past which few of its patients were followed."""

    columns: np.ndarray = np.zeros(0, np.int64)
    knots: np.ndarray = np.zeros((0, KNOTS))
    times: np.ndarray = np.zeros((0, WIDTH))  # infinite where follow-up is like the cohort's

    @classmethod
    def of(cls, columns: np.ndarray, knots: np.ndarray, places: Places, exposure: Exposure) -> Self:
        """Compare the number at risk at each knot with what the whole cohort's censoring would leave."""
        size, cell = 2 * exposure.n_intervals, 2 * exposure.interval + (exposure.outcome.status > 0)
        counts = np.zeros((len(columns), WIDTH * size))
        for covariate, own in enumerate(counts):
            own[:] = np.bincount(places.nearest(covariate) * np.intp(size) + cell, minlength=len(own))
        entering, event_free = _entering(counts.reshape(-1, size))
        expected = event_free * ratio(*_entering(np.bincount(cell, minlength=size)[None]))
        short = (expected >= MIN_PATIENTS) & (entering < _FEW * expected)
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


def _entering(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many enter each interval, and how many would if nobody were censored. Each row of `counts` has
    the censorings and the events of the first interval, then those of the second, and so on."""
    entering = number_at_risk(counts[:, ::2] + counts[:, 1::2])
    return entering, entering[:, :1] * kaplan_meier(counts[:, 1::2], entering)
