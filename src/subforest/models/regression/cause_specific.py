"""Cox regression of each cause's hazard, and the absolute risks that follow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.models.regression.hazard_regression import HazardRegression
from subforest.models.regression.smoothing import Smoother, smooth_splines, with_splines
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.risk_sets import RiskSets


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
