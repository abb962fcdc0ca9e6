"""Where a risk rests on little follow-up: values of a covariate whose patients were all censored early."""

import numpy as np

from subforest.core.limits import MIN_PATIENTS
from subforest.core.notes import note
from subforest.core.phrases import quoted
from subforest.models.additive.basis import WIDTH, Places
from subforest.models.additive.model import Additive
from subforest.stats.estimate import ratio
from subforest.stats.timeline import Exposure

_FEW = 0.1  # of those who would still be followed under the censoring of the whole cohort


def follow_up_reach(places: Places, exposure: Exposure) -> np.ndarray:
    """For each place in each covariate's table, the time past which few of its patients were followed."""
    n_intervals, reach = exposure.n_intervals, np.full((len(places.below), WIDTH), np.inf)
    cell = 2 * exposure.interval + (exposure.status > 0)
    for covariate, own in enumerate(reach):
        counts = np.bincount(
            places.nearest(covariate) * np.intp(2 * n_intervals) + cell, minlength=WIDTH * 2 * n_intervals
        )
        counts = counts.reshape(WIDTH, n_intervals, 2)
        entering, event_free = _entering(counts)
        everyone, all_event_free = _entering(counts.sum(axis=0, keepdims=True))
        due = event_free * ratio(everyone, all_event_free)
        short = (due >= MIN_PATIENTS) & (entering < _FEW * due)
        own[:] = np.where(short.any(axis=1), exposure.timeline.starts[short.argmax(axis=1)], np.inf)
    return reach


def flag_short_follow_up(
    flags: dict[int, str], reach: np.ndarray, model: Additive, names: list[str], x: np.ndarray, time: float
) -> None:
    """Add to the flags of the rows of x whose risks at this time are carried on from earlier follow-up."""
    short = np.flatnonzero((reach < time).any(axis=1))
    places, marked = Places.of(x, model.columns[short], model.knots[short]), np.zeros(len(x), bool)
    for position, covariate in enumerate(short):
        name, rows = names[model.columns[covariate]], reach[covariate, places.nearest(position)] < time
        for row in np.flatnonzero(rows & ~marked).tolist():
            flag = f"rests on little follow-up of patients with this {name}"
            flags[row] = f"{flags[row]}; {flag}" if row in flags else flag
        if rows.any():
            text = f"Few patients with some values of {quoted(name)} were followed to time {time:g}"
            note("little-follow-up", f"{text}, so their risks are carried on from earlier times.")
        marked |= rows


def _entering(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many enter each interval, and how many would if nobody were censored."""
    entering = np.cumsum(counts.sum(axis=2)[:, ::-1], axis=1)[:, ::-1]
    staying = np.cumprod(1 - ratio(counts[:, :-1, 1], entering[:, :-1]), axis=1)
    return entering, entering[:, :1] * np.column_stack([np.ones(len(counts)), staying])
