"""Cox regression of each cause's hazard, and the absolute risks that follow."""

from typing import Any

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.file import require
from subforest.models.regression import Hazard, HazardRegression
from subforest.stats.curves import read_steps
from subforest.stats.estimate import ratio
from subforest.stats.piecewise import log_log_error, log_log_limits, sensitivity
from subforest.stats.product_limit import Baselines
from subforest.stats.regression import fit_hazards, pooled_ends

_INTERVALS = 48  # of follow-up, over which errors are added up
_CELLS = 2**17  # worked on at once


class CauseSpecificCox(HazardRegression):
    """A Cox model for each cause, with Efron's ties, combined into risks as by riskRegression's `CSC`.

    `HazardRegression` describes the parameters.

    >>> model = CauseSpecificCox().fit(X, y)  # doctest: +SKIP
    >>> model.summary(cause=2), model.predict_interval(X, [5])  # doctest: +SKIP
    """

    def _regress(self, matrix: np.ndarray, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        status = (outcome.status == cause).astype(np.int8)
        fit = fit_hazards(matrix, outcome.time, status, efron=True, penalty=penalty, robust=False)
        return Hazard.of(fit, fit.model_covariance)._replace(events=fit.events, means=fit.means)

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        super()._fit(x, outcome)
        self._prepare()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        for hazard in self._hazards:
            require(hazard.events.shape == hazard.times.shape, "events")
        self._prepare()

    def _prepare(self) -> None:
        """Each cause's cumulative hazard for the mean subject, since that at 0 can overflow."""
        centre = self._design.means
        self._curves = [(h.times, np.exp(h.log_baseline + centre @ h.coef)) for h in self._hazards]
        self._baselines = Baselines.of(self._curves)

    def _relative(self, matrix: np.ndarray) -> np.ndarray:
        coefs = np.array([hazard.coef for hazard in self._hazards])
        return np.exp(np.minimum(np.einsum("it,kt->ik", matrix - self._design.means, coefs), 200))

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._baselines.risks(self._relative(self._design.matrix(x)), times)

    def _limits(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        matrix, errors = self._design.matrix(x), np.empty((len(x), len(times)))
        relative, size = self._relative(matrix), _CELLS // (_INTERVALS * len(self._hazards))
        for column, time in enumerate(times):
            passed = np.append(-1.0, self._baselines.times[self._baselines.times <= time])
            edges = passed[np.linspace(0, len(passed) - 1, _INTERVALS + 1).astype(int)]
            pieces = [_pieces(*both, edges) for both in zip(self._hazards, self._curves, strict=True)]
            for start in range(0, len(x), size):
                rows = slice(start, start + size)
                errors[rows, column] = self._error(matrix[rows], relative[rows], pieces)
        return log_log_limits(self._baselines.risks(relative, times)[..., 0], errors)

    def _error(self, matrix: np.ndarray, relative: np.ndarray, pieces: list[Any]) -> np.ndarray:
        """The delta method (Benichou and Gail, Biometrics 1990;46:813). Each jump of a baseline varies as a
        count of events does, and falls as the coefficients raise the mean hazard of those then at risk."""
        risk, slopes = sensitivity(relative[:, None] * np.stack([piece[0] for piece in pieces], axis=1))
        variance = np.zeros(len(matrix))
        for cause, (hazard, (_, noise, means)) in enumerate(zip(self._hazards, pieces, strict=True)):
            if len(hazard.times):
                slope = slopes[..., cause]
                lever = slope.sum(axis=1, keepdims=True) * matrix - slope @ means
                variance += slope**2 @ noise + np.vecdot(lever @ hazard.covariance, lever)
        return log_log_error(risk, np.sqrt(variance))


def _pieces(hazard: Hazard, curve: tuple[np.ndarray, np.ndarray], edges: np.ndarray) -> tuple[Any, Any, Any]:
    """Between the edges: the baseline hazard, the variance of its logarithm, and the mean terms at risk."""
    times, cumulative = curve
    if not len(times):
        return np.zeros(len(edges) - 1), None, None
    reached = read_steps(times, cumulative, edges)
    within, jumps = np.diff(reached), np.diff(cumulative, prepend=0.0)
    variance = np.diff(read_steps(times, np.cumsum(jumps**2 / hazard.events), edges))
    knots = np.append(0.0, cumulative[pooled_ends(hazard.events)])
    shared = np.minimum(reached[1:, None], knots[1:]) - np.maximum(reached[:-1, None], knots[:-1])
    return within, ratio(variance, within**2), ratio(shared.clip(0), within[:, None]) @ hazard.means
