"""Fine-Gray regression."""

from subforest.models.regression.hazard_regression import HazardRegression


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
