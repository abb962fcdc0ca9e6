"""A regression's risks for someone who is free of events at a `start` of their own."""

from collections.abc import Callable

import numpy as np

from subforest.stats.curves import given_event_free


def from_cumulative(cumulative: np.ndarray, competing: bool) -> np.ndarray:
    """The risks (subjects, stops, causes), from cumulative hazards at the start and then at each stop.

    If they are subdistribution hazards of `competing` causes, it is (F(stop) - F(start)) / S(start). Separate
    regressions can leave too little S for that, and the risk is then 1.
    """
    before = cumulative[:, :1]
    risks = -np.expm1(before - cumulative[:, 1:])
    if not competing:
        return risks
    free = 1 + np.expm1(-before).sum(axis=2, keepdims=True)
    return np.minimum(np.exp(-before) * risks / np.maximum(free, 1e-300), 1)


def between_steps_given(
    read: Callable[[np.ndarray, np.ndarray], np.ndarray],
    steps: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
) -> np.ndarray:
    """As `between_steps`, where `read(start, stop)` gives the risks from one of the steps to others."""
    place = np.interp(np.column_stack([start, stop]), steps, np.arange(len(steps)))
    below = np.floor(place).astype(np.intp)
    ends = steps[np.hstack([below, np.minimum(below + 1, len(steps) - 1)])]
    low, high = np.split(read(ends[:, 0], ends), 2, axis=1)
    return given_event_free(low + (place - below)[..., None] * (high - low), 1.0)
