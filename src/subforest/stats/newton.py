"""Newton's method with step halving, for small problems whose derivatives are cheap."""

from collections.abc import Callable

import numpy as np

_MAX_STEPS, _MAX_HALVINGS = 200, 40


def maximise(
    objective: Callable[[np.ndarray], float],
    newton_step: Callable[[np.ndarray], np.ndarray | None],
    start: np.ndarray,
) -> np.ndarray | None:
    """The coefficients at which the objective is highest, or None if it has no maximum that can be found.

    `newton_step` gives the full step from some coefficients: the inverse information times the score.
    It gives None where those have converged, and a step that is not finite where the search must give up.
    """
    coef, value = start, objective(start)
    for _ in range(_MAX_STEPS):
        if (step := newton_step(coef)) is None:
            return coef
        if not np.isfinite(step).all():
            return None
        floor = value - 1e-11 * (1 + abs(value))  # a loss within rounding error is none
        for _ in range(_MAX_HALVINGS):
            if floor <= (value := objective(coef + step)) < np.inf:
                break
            step = step / 2
        else:
            return None
        coef = coef + step
    return None
