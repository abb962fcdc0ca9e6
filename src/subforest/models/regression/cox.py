"""Cox regression that ignores competing events."""

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.regression.hazard import Hazard
from subforest.models.regression.hazard_regression import HazardRegression
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.monotone_likelihood import fit_to_limit
from subforest.stats.regression.risk_sets import RiskSets


class Cox(HazardRegression):
    """Cox regression with competing events censored, Efron's ties and model-based errors, as R's `coxph`.

    Its risks are those of a world without competing events: the usual model, here to be compared with.
    `HazardRegression` describes the parameters.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> [float(kind().fit(X, y).predict_cif(X, 5).mean().round(2)) for kind in (Cox, CauseSpecificCox)]
    [0.39, 0.31]
    """

    kind = "cox"
    form = "cox"
    predicts_competing = False

    def _regress(self, terms: Terms, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        fit = fit_to_limit(terms, RiskSets(outcome.censoring_others(cause), efron=True), penalty)
        return Hazard.of(fit, fit.model_covariance)

    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        risks = np.full((len(matrix), len(times), len(self.causes_)), np.nan)
        risks[..., 0] = self._hazards[0].risk(matrix, times)
        return risks
