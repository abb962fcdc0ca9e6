"""The working model of one cause's hazard, on which the doubly robust outcome draws.

It is a Poisson regression on intervals of follow-up: log hazard = a level for the interval + b'z + c x (the
first term) x (how late the interval is). Weak normal priors keep every coefficient finite.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from subforest.stats import newton
from subforest.stats.splines import restricted_basis

# Prior standard deviations: of a level, a standardised term, a curve's part, and the change with time.
_LEVEL_SD, _LINE_SD, _CURVE_SD, _CHANGE_SD = 3.0, 1.0, 0.4, 0.3
_KNOTS = (0.05, 0.35, 0.65, 0.95)  # quantiles
_LEVELS = 30  # the commonest of a category, which get a term each


class WorkingTerms(NamedTuple):
    z: np.ndarray  # (terms, subjects), centred
    sd: np.ndarray  # of each coefficient's prior

    @classmethod
    def of(
        cls, x: np.ndarray, unordered: np.ndarray, curved: np.ndarray, weights: np.ndarray
    ) -> "WorkingTerms":
        """From the columns of x, which may be NaN. The masks mark categories, and numbers for a spline."""
        lines, curves = [np.zeros(len(x))] * (not x.shape[1]), list[np.ndarray]()
        for values, is_category, is_curved in zip(x.T, unordered, curved, strict=True):
            known = values == values
            if is_category:
                sizes = np.bincount(values[known].astype(np.intp), weights[known])
                lines += [values == level for level in np.argsort(-sizes, kind="stable")[1:_LEVELS]]
            else:
                lines.append(z := _standardised(values, weights * known))
                if is_curved:
                    knots = np.unique(np.quantile(z, _KNOTS, weights=weights, method="inverted_cdf"))
                    curves += list(restricted_basis(z, tuple(knots))[1:]) if len(knots) > 2 else []
            lines += [] if known.all() else [known]
        z = np.array([*lines, *curves], np.float64)
        z -= (z @ weights / weights.sum())[:, None]
        return cls(z, np.repeat([_LINE_SD, _CURVE_SD], [len(lines), len(curves)]))


def _standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At mean 0 and variance 1, with 0 for a missing value, and with outliers drawn in."""
    values, shares = np.where(weights > 0, values, 0), weights / (weights.sum() or 1)
    centred = (values - shares @ values) * (weights > 0)
    spread = np.sqrt(shares @ centred**2)
    return (centred / spread).clip(-5, 5) if spread > 1e-9 * np.abs(values).max() else 0 * centred


class WorkingModel:
    """`exposure` and `events` are (intervals, subjects), and so are the fitted hazard `ratios`."""

    def __init__(
        self, terms: WorkingTerms, exposure: np.ndarray, events: np.ndarray, weights: np.ndarray
    ) -> None:
        self._z, self._lateness = terms.z, np.linspace(-1, 1, len(exposure) + 2)[1:-1]
        # The priors weigh against the events that were really seen, whatever the scale of the weights.
        cases = weights[events.any(axis=0)]
        self._scale = cases.sum() / (cases @ cases)
        self._weights = weights * self._scale
        self._precision = np.concatenate([[_LEVEL_SD] * len(exposure), terms.sd, [_CHANGE_SD]]) ** -2.0
        weighted, observed = exposure * self._weights, self._sums(events * self._weights)

        def objective(coef: np.ndarray) -> float:
            self.ratios = np.exp(np.minimum(self._predictor(coef), 30))
            return float(coef @ (observed - self._precision * coef / 2) - np.vdot(weighted, self.ratios))

        def step_from(coef: np.ndarray) -> np.ndarray | None:
            """The objective was last worked out at these coefficients, so `ratios` are theirs."""
            expected = weighted * self.ratios
            score = observed - self._sums(expected) - self._precision * coef
            self._information = self._curvature(expected)
            step = np.linalg.solve(self._information, score)
            return None if step @ score < 1e-9 else step

        newton.maximise(objective, step_from, np.zeros(len(self._precision)))
        self._residuals = (events - exposure * self.ratios).astype(np.float32)

    def influence(self, slopes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """What one more copy of each subject does, through the fit, to a sum of factors x values.

        `slopes` (intervals, subjects) are the derivatives of those values by the log hazards.
        """
        (z, lateness), times = (self._z, self._lateness), np.array(self._time_rows, np.float32)
        whole, late = times @ slopes * factors
        gradient = np.concatenate([slopes @ factors.astype(np.float32), z @ whole, [z[0] @ late]])
        change = self._scale * np.linalg.solve(self._information, gradient)
        levels, coef = change[: len(lateness)].astype(np.float32), change[len(lateness) : -1]
        by_level, whole, late = np.vstack([levels, times]) @ self._residuals
        return by_level + coef @ z * whole + change[-1] * z[0] * late

    @cached_property
    def _time_rows(self) -> np.ndarray:
        return np.array([np.ones(len(self._lateness)), self._lateness])

    def _predictor(self, coef: np.ndarray) -> np.ndarray:
        size, z = len(self._lateness), self._z
        by_time = np.column_stack([coef[:size], self._time_rows.T])
        return by_time @ np.array([np.ones(z.shape[1]), coef[size:-1] @ z, coef[-1] * z[0]])

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each coefficient, the sum of the values times what it multiplies."""
        whole, late = self._time_rows @ values
        return np.concatenate([values.sum(axis=1), self._z @ whole, [self._z[0] @ late]])

    def _curvature(self, expected: np.ndarray) -> np.ndarray:
        z, information = self._z, np.diag(self._precision)
        shared = expected @ z.T
        information[:-1, :-1] += np.block(
            [[np.diag(expected.sum(axis=1)), shared], [shared.T, (z * expected.sum(axis=0)) @ z.T]]
        )
        information[-1] += self._sums(expected * np.outer(self._lateness, z[0]))
        information[:-1, -1] = information[-1, :-1]
        return information
