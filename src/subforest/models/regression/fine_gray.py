"""Fine-Gray regression."""

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.regression.hazard import Hazard
from subforest.models.regression.hazard_regression import HazardRegression
from subforest.stats.estimate import covariance
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.monotone_likelihood import fit_to_limit
from subforest.stats.regression.risk_sets import RiskSets


class FineGray(HazardRegression):
    """Regression of each cause's subdistribution hazard, with robust errors, as R's `cmprsk::crr`.

    The regressions are separate, so a patient's risks can add up to more than 1. Each stays as its own
    regression gives it, and `predict_flagged` flags the patient.
    `HazardRegression` describes the parameters.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> model = FineGray(formula="age + sex + log(egfr)").fit(X, y)
    >>> model.predict_cif({"age": 70, "sex": "male", "egfr": 15}, [2, 5]).round(2)
    array([[0.27, 0.54]])
    """

    kind = "fine-gray"
    form = "fine-gray"

    def _regress(self, terms: Terms, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        # Under a penalty, robust errors would make a level without events look certain.
        fit = fit_to_limit(terms, RiskSets(outcome.against_rest(cause)), penalty, robust=not penalty)
        return Hazard.of(fit, fit.model_covariance if penalty else covariance(fit.influence))

    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.stack([hazard.risk(matrix, times) for hazard in self._hazards], axis=2)
