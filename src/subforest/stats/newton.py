"""Newton's method, for small problems whose derivatives are cheap."""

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


def least_squares(
    residuals: Callable[[np.ndarray], np.ndarray],
    jacobian: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
) -> np.ndarray:
    """Coefficients near the least sum of squares, by Levenberg and Marquardt's method.

    It solves the normal equations, which is some ten times faster than SciPy's singular value decompositions.
    """
    coef, left, damping = start, residuals(start), 1e-3
    for number in range(60):
        slopes, before = jacobian(coef), left @ left
        squares, gradient = slopes.T @ slopes, slopes.T @ left
        for _ in range(12):
            step = np.linalg.solve(squares + damping * np.eye(len(coef)), -gradient).clip(-2, 2)
            if (left := residuals(coef + step)) @ left < before:
                break
            damping *= 4
        else:
            break
        coef, damping = coef + step, damping / 4
        if number > 8 and left @ left > 0.997 * before:  # the first steps are too damped to tell
            break
    return coef
