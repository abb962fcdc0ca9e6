"""Cox regression of each cause's hazard, and the absolute risks that follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.models.regression.hazard_regression import HazardRegression
from subforest.models.regression.smoothing import Smoother, smooth_splines, with_splines
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.risks import log_log_error, log_log_limits, risk_gradient
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.product_limit import Baselines
from subforest.stats.regression.risk_sets import RiskSets

_INTERVALS = 48  # of follow-up, over which errors are added up
_CELLS = 2**17  # worked on at once


@dataclass(kw_only=True, eq=False, repr=False)
class CauseSpecificCox(HazardRegression):
    """A Cox model for each cause, with Efron's ties, combined into risks as by riskRegression's `CSC`.

    smooth: whether each number becomes a spline, which is shrunk towards a straight line. Errors then
        are Bayesian, as mgcv's. `HazardRegression` describes the other parameters.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> model = CauseSpecificCox().fit(X, y)
    >>> model.summary(cause=2)["hazard_ratio"].round(2).to_dict()
    {'age': 1.07, 'sex=male': 1.27, 'egfr': 0.98}
    >>> model.predict_cif({"age": 70, "sex": "male", "egfr": 15}, [2, 5]).round(2)
    array([[0.31, 0.59]])
    """

    kind = "cause-specific"
    smooth: bool = False

    @property
    def specification(self) -> str:
        if not self.smooth:
            return super().specification
        return f"{super().specification} Each number is a penalised spline."

    def _terms(
        self, schema: Schema, x: np.ndarray, common_reference: bool, rounding: float = 0.0
    ) -> list[Term]:
        terms = super()._terms(schema, x, common_reference, rounding)
        return with_splines(terms, schema, x) if self.smooth else terms

    def _fitter(self, design: Design, matrix: np.ndarray) -> Callable[[RiskSets], Hazard]:
        if self.smooth and (splines := smooth_splines(design)):
            return Smoother(*design.split(matrix), splines, self.penalty).fit
        return super()._fitter(design, matrix)

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        super()._fit(x, outcome)
        self._join_baselines()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._join_baselines()

    def _join_baselines(self) -> None:
        """Each cause's cumulative hazard for the mean subject, since that at 0 can overflow."""
        self._baselines = Baselines.of([(h.times, h.cumulative(self._design.means)) for h in self._hazards])

    def _joint_ratios(self, matrix: np.ndarray) -> np.ndarray:
        coefs = np.array([hazard.coef for hazard in self._hazards])
        return np.exp(np.minimum(np.einsum("it,kt->ik", matrix - self._design.means, coefs), 200))

    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._baselines.risks(self._joint_ratios(matrix), times)

    def _term_limits(self, matrix: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        errors = np.empty((len(matrix), len(times)))
        relative, size = self._joint_ratios(matrix), _CELLS // (_INTERVALS * len(self._hazards))
        steps = np.append(-1.0, self._baselines.times)
        passed = np.searchsorted(self._baselines.times, times, side="right")
        edges = steps[np.linspace(0, passed, _INTERVALS + 1, axis=1).astype(int)]
        order = [cause, *(k for k, hazard in enumerate(self._hazards) if k != cause and len(hazard.times))]
        hazards = [self._hazards[k] for k in order]
        pieces = [_pieces(hazard, self._design.means, edges) for hazard in hazards]
        for column in range(len(times)):
            own = [[part[column] for part in piece] for piece in pieces]
            for start in range(0, len(matrix), size):
                rows = slice(start, start + size)
                errors[rows, column] = _error(hazards, matrix[rows], relative[rows, order], own)
        return log_log_limits(self._baselines.risks(relative, times)[..., cause], errors)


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
