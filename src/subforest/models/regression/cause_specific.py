"""Cox regression of each cause's hazard, and the absolute risks that follow."""

from typing import Any

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.covariates.imputation import IMPUTATIONS
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.models.regression.hazard import Hazard
from subforest.models.regression.hazard_regression import HazardRegression
from subforest.models.regression.smoothing import Smoother, smooth_splines, with_splines
from subforest.stats.estimate import ratio
from subforest.stats.piecewise.risks import log_log_error, log_log_limits, sensitivity
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.monotone_likelihood import fit_to_limit
from subforest.stats.regression.product_limit import Baselines
from subforest.stats.regression.risk_sets import RiskSets

_INTERVALS = 48  # of follow-up, over which errors are added up
_CELLS = 2**17  # worked on at once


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

    def __init__(
        self,
        *,
        formula: str | None = None,
        smooth: bool = False,
        missing: str = "refuse",
        imputations: int = IMPUTATIONS,
        penalty: float = 0.0,
        horizon: float | None = None,
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        super().__init__(
            formula=formula,
            missing=missing,
            imputations=imputations,
            penalty=penalty,
            horizon=horizon,
            random_state=random_state,
            verbose=verbose,
        )
        self.smooth = smooth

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

    def _prepared(self, design: Design, matrix: np.ndarray) -> Terms | Smoother:
        (matrix, offset), splines = design.split(matrix), smooth_splines(design) if self.smooth else []
        return Smoother(matrix, splines, offset) if splines else Terms.of(matrix, offset)

    def _regress(self, terms: Terms | Smoother, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        sets = RiskSets(outcome.censoring_others(cause), efron=True)
        if isinstance(terms, Smoother):
            return terms.fit(sets, penalty)
        fit = fit_to_limit(terms, sets, penalty)
        return Hazard.of(fit, fit.model_covariance)

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        super()._fit(x, outcome)
        self._join_baselines()

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._join_baselines()

    def _join_baselines(self) -> None:
        """Each cause's cumulative hazard for the mean subject, since that at 0 can overflow."""
        centre = self._design.means
        self._curves = [(h.times, np.exp(h.log_baseline + centre @ h.coef)) for h in self._hazards]
        self._baselines = Baselines.of(self._curves)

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
        if not len(self._hazards[cause].times):
            return np.zeros((len(matrix), len(times), 2))
        hazards = [self._hazards[k] for k in order]
        pieces = [_pieces(self._hazards[k], self._curves[k], edges) for k in order]
        for column in range(len(times)):
            own = [[part[column] for part in piece] for piece in pieces]
            for start in range(0, len(matrix), size):
                rows = slice(start, start + size)
                errors[rows, column] = _error(hazards, matrix[rows], relative[rows, order], own)
        return log_log_limits(self._baselines.risks(relative, times)[..., cause], errors)


def _error(hazards: list[Hazard], matrix: np.ndarray, relative: np.ndarray, pieces: list[Any]) -> np.ndarray:
    """The first cause's error, by the delta method (Benichou and Gail, Biometrics 1990;46:813)."""
    risk, slopes = sensitivity(np.array([piece[0] for piece in pieces])[..., None] * relative.T[:, None])
    variance = np.zeros(len(matrix))
    for cause, (hazard, (_, noise, means)) in enumerate(zip(hazards, pieces, strict=True)):
        slope = slopes[cause].T
        gradient = slope.sum(axis=1, keepdims=True) * matrix - slope @ means
        variance += slope**2 @ noise + np.vecdot(gradient @ hazard.covariance, gradient)
    return log_log_error(risk, np.sqrt(variance))


def _pieces(hazard: Hazard, curve: tuple[np.ndarray, np.ndarray], edges: np.ndarray) -> tuple[Any, Any, Any]:
    """Between each row's edges: the baseline hazard, the variance of its log, and the mean terms at risk."""
    totals = hazard.sums(curve[1], edges)
    within, variance, drift = (np.diff(total, axis=1) for total in totals)
    return within, ratio(variance, within**2), ratio(drift, within[..., None])
