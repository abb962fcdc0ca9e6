"""The baselines of one stratum, or of a model without strata, and the risks and limits that follow."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from subforest.stats.estimate import ratio
from subforest.stats.piecewise.risks import log_log_error, log_log_limits, risk_gradient
from subforest.stats.regression.hazard import Hazard, cloglog_limits, risk_of
from subforest.stats.regression.pooled_hazards import PooledHazards, between_steps
from subforest.stats.regression.product_limit import Baselines
from subforest.stats.regression.risk_errors import Dependence, RiskErrors
from subforest.stats.regression.spans import between_steps_given, from_cumulative

_INTERVALS = 48  # of follow-up, over which errors are added up
_CELLS = 2**17  # worked on at once


@dataclass(frozen=True, eq=False)
class Stratum:
    """Its methods take a complete design matrix, and give risks (subjects, times, causes with a hazard).

    An exact baseline is read as it steps, and a `stored` one on straight lines between its steps. A span
    runs from `start` (subjects,) to each `stop` (subjects, times).
    """

    form: str
    hazards: list[Hazard]
    centre: np.ndarray  # the mean terms
    followed: tuple[float, float]  # the times between which its patients were followed
    stored: PooledHazards | None = None

    def risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        read = partial(self._risks_at_steps, matrix)
        return between_steps(read, self._steps, times) if self.stored else read(times)

    def limits(
        self, matrix: np.ndarray, times: np.ndarray, cause: int, dependence: Dependence | None
    ) -> np.ndarray:
        """The 95% limits (subjects, times, 2) of a cause that somebody had."""
        read = partial(self._limits_at_steps, matrix, cause=cause, dependence=dependence)
        return between_steps(read, self._steps, times) if self.stored else read(times)

    def risks_given(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        read = partial(self._given_at_steps, matrix)
        return between_steps_given(read, self._steps, start, stop) if self.stored else read(start, stop)

    def limits_given(
        self,
        matrix: np.ndarray,
        start: np.ndarray,
        stop: np.ndarray,
        cause: int,
        dependence: Dependence | None,
    ) -> np.ndarray:
        risks = self.risks_given(matrix, start, stop)[..., cause]
        if self.stored:  # the errors are those of the whole steps that the span touches
            start = self._steps[np.searchsorted(self._steps, start, "right") - 1]
            stop = self._steps.take(np.searchsorted(self._steps, stop), mode="clip")
        limits = self._around(
            risks, RiskErrors(self.form, self.hazards, dependence).of(matrix, start, stop, cause)
        )
        # Without an event in the span, or where separate regressions fail, nothing is known of the error.
        limits[(risks == 0) & (stop > start[:, None]) | (risks == 1)] = 0, 1
        return limits

    def ratios(self, matrix: np.ndarray) -> np.ndarray:
        """The hazard ratios (subjects, causes) against the mean subject. Those against 0 can overflow."""
        coefs = np.array([hazard.coef for hazard in self.hazards])
        return np.exp(np.minimum(np.einsum("it,kt->ik", matrix - self.centre, coefs), 200))

    @cached_property
    def _steps(self) -> np.ndarray:
        return self.stored.each_step()[0] if self.stored else np.empty(0)

    @cached_property
    def _joint(self) -> Baselines:
        return Baselines.of([(hazard.times, hazard.cumulative(self.centre)) for hazard in self.hazards])

    def _risks_at_steps(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        if self.form == "cause-specific":
            return self._joint.risks(self.ratios(matrix), times)
        return np.stack([risk_of(hazard.log_cumulative(matrix, times)) for hazard in self.hazards], axis=2)

    def _given_at_steps(self, matrix: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        if self.form == "cause-specific":
            return self._joint.risks_given(self.ratios(matrix), start, stop)
        times = np.column_stack([start, stop])
        logs = np.stack([hazard.log_cumulative(matrix, times) for hazard in self.hazards], axis=2)
        return from_cumulative(np.exp(np.minimum(logs, 200)), self.form == "fine-gray")

    def _limits_at_steps(
        self, matrix: np.ndarray, times: np.ndarray, cause: int, dependence: Dependence | None
    ) -> np.ndarray:
        if dependence:
            start, stop = np.full(len(matrix), -1.0), np.broadcast_to(times, (len(matrix), len(times)))
            errors = RiskErrors(self.form, self.hazards, dependence).of(matrix, start, stop, cause)
            return self._around(self._risks_at_steps(matrix, times)[..., cause], errors)
        if self.form != "cause-specific":
            return self.hazards[cause].risk_limits(matrix, times)
        return log_log_limits(
            self._risks_at_steps(matrix, times)[..., cause], self._joint_errors(matrix, times, cause)
        )

    def _around(self, risks: np.ndarray, errors: np.ndarray) -> np.ndarray:
        if self.form == "cause-specific":
            return log_log_limits(risks, log_log_error(risks, errors))
        return cloglog_limits(risks, errors)

    def _joint_errors(self, matrix: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        """The textbook's case of `RiskErrors`, which is quicker since all subjects share their times."""
        errors = np.empty((len(matrix), len(times)))
        relative, size = self.ratios(matrix), _CELLS // (_INTERVALS * len(self.hazards))
        steps = np.append(-1.0, self._joint.times)
        passed = np.searchsorted(self._joint.times, times, side="right")
        edges = steps[np.linspace(0, passed, _INTERVALS + 1, axis=1).astype(int)]
        order = [cause, *(k for k, hazard in enumerate(self.hazards) if k != cause and len(hazard.times))]
        hazards = [self.hazards[k] for k in order]
        pieces = [_pieces(hazard, self.centre, edges) for hazard in hazards]
        for column in range(len(times)):
            own = [[part[column] for part in piece] for piece in pieces]
            for start in range(0, len(matrix), size):
                rows = slice(start, start + size)
                errors[rows, column] = _error(hazards, matrix[rows], relative[rows, order], own)
        return errors


def _error(hazards: list[Hazard], matrix: np.ndarray, relative: np.ndarray, pieces: list[Any]) -> np.ndarray:
    """The first cause's error, by the delta method (Benichou and Gail, Biometrics 1990;46:813)."""
    risk, slopes = risk_gradient(np.array([piece[0] for piece in pieces])[..., None] * relative.T[:, None])
    variance = np.zeros(len(matrix))
    for cause, (hazard, (_, log_variance, means)) in enumerate(zip(hazards, pieces, strict=True)):
        slope = slopes[cause].T
        gradient = slope.sum(axis=1, keepdims=True) * matrix - slope @ means
        variance += slope**2 @ log_variance + np.vecdot(gradient @ hazard.covariance, gradient)
    return log_log_error(risk, np.sqrt(variance))


def _pieces(hazard: Hazard, centre: np.ndarray, edges: np.ndarray) -> tuple[Any, Any, Any]:
    """Between each row's edges: the hazard at `centre`, its log's variance, and the mean terms at risk."""
    within, variance, weighted_terms = (np.diff(total, axis=1) for total in hazard.running_sums(edges))
    last = np.exp(hazard.log_baseline[-1] + centre @ hazard.coef)
    return last * within, ratio(variance, within**2), ratio(weighted_terms, within[..., None])
