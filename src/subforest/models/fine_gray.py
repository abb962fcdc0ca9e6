"""Fine-Gray regression."""

import numpy as np

from subforest.core.outcome import Outcome
from subforest.models.regression import Hazard, HazardRegression
from subforest.stats.estimate import ratio
from subforest.stats.regression import fit_hazards


class FineGray(HazardRegression):
    """Regression of each cause's subdistribution hazard, with robust errors, as R's `cmprsk::crr`.

    The regressions are separate, so their risks could add up to more than 1. A competing risk therefore
    stops at its share of what the risk of interest leaves by the end of follow-up.
    `HazardRegression` describes the parameters.
    """

    def _regress(self, matrix: np.ndarray, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        fit = fit_hazards(matrix, outcome.time, outcome.against_rest(cause), penalty=penalty)
        return Hazard.of(fit, fit.influence @ fit.influence.T)

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        matrix, times = self._design.matrix(x), np.append(times, self.last_time_)
        risks = np.stack([hazard.risk(matrix, times) for hazard in self._hazards], axis=2)
        left, competing = 1 - risks[:, -1:, :1], risks[:, -1:, 1:]
        most = left * ratio(competing, competing.sum(axis=2, keepdims=True))
        np.minimum(risks[..., 1:], most, out=risks[..., 1:])
        return risks[:, :-1]
