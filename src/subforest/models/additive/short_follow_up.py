"""Where a risk rests on little follow-up: values of a covariate whose patients were all censored early."""

from typing import Protocol

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.notes import note
from subforest.core.phrases import quoted
from subforest.models.additive.basis import WIDTH, Places
from subforest.models.covariates.ranges import add_flag
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.timeline import Exposure
from subforest.stats.risk_table import kaplan_meier, number_at_risk

_FEW = 0.1  # of those who would still be followed under the censoring of the whole cohort


class HasKnots(Protocol):
    """The columns whose reach is known, and their knots, as `Places.of` takes them."""

    @property
    def columns(self) -> np.ndarray: ...

    @property
    def knots(self) -> np.ndarray: ...


def follow_up_reach(places: Places, exposure: Exposure) -> np.ndarray:
    """For each place in each covariate's table, the time past which few of its patients were followed."""
    size, cell = 2 * exposure.n_intervals, 2 * exposure.interval + (exposure.outcome.status > 0)
    counts = np.zeros((len(places.below), WIDTH * size))
    for covariate, own in enumerate(counts):
        own[:] = np.bincount(places.nearest(covariate) * np.intp(size) + cell, minlength=len(own))
    entering, event_free = _entering(counts.reshape(-1, size))
    due = event_free * ratio(*_entering(np.bincount(cell, minlength=size)[None]))
    short = (due >= MIN_PATIENTS) & (entering < _FEW * due)
    return np.where(short.any(axis=1), exposure.timeline.starts[short.argmax(axis=1)], np.inf).reshape(
        -1, WIDTH
    )


def flag_short_follow_up(
    flags: dict[int, str], reach: np.ndarray, model: HasKnots, names: list[str], x: np.ndarray, time: float
) -> None:
    """Add to the flags of the rows of x whose risks at this time are carried on from earlier follow-up."""
    short = np.flatnonzero((reach < time).any(axis=1))
    if not len(short):
        return
    places, marked = Places.of(x, model.columns[short], model.knots[short]), np.zeros(len(x), bool)
    for position, covariate in enumerate(short):
        name, rows = names[model.columns[covariate]], reach[covariate, places.nearest(position)] < time
        add_flag(flags, rows & ~marked, f"rests on little follow-up of patients with this {name}")
        if rows.any():
            text = f"Few patients with some values of {quoted(name)} were followed to time {time:g}"
            note("little-follow-up", f"{text}, so their risks are carried on from earlier times.")
        marked |= rows


def _entering(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many enter each interval, and how many would if nobody were censored. Each row of `counts` has
    the censorings and the events of the first interval, then those of the second, and so on."""
    entering = number_at_risk(counts[:, ::2] + counts[:, 1::2])
    return entering, entering[:, :1] * kaplan_meier(counts[:, 1::2], entering)
