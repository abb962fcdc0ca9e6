"""Fine-Gray regression."""

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.hazard import Hazard, capped
from subforest.models.regression import HazardRegression
from subforest.stats.regression import fit_hazards


class FineGray(HazardRegression):
    """Regression of each cause's subdistribution hazard, with robust errors, as R's `cmprsk::crr`.

    The regressions are separate, so their risks could add up to more than 1. A competing risk therefore
    stops at its share of what the risk of interest leaves by the end of follow-up.
    `HazardRegression` describes the parameters.
    """

    form = "fine-gray"

    def _regress(self, matrix: np.ndarray, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        fit = fit_hazards(matrix, outcome.time, outcome.against_rest(cause), penalty=penalty)
        # A sandwich alone would make a level without events look certain: the penalty's own doubt is added.
        prior = penalty * (fit.model_covariance * matrix.var(axis=0)) @ fit.model_covariance if penalty else 0
        return Hazard.of(fit, fit.influence @ fit.influence.T + prior)

    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        times = np.append(times, self.last_time_)
        return capped(np.stack([hazard.risk(matrix, times) for hazard in self._hazards], axis=2))
