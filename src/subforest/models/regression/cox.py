"""Cox regression that ignores competing events."""

from subforest.models.regression.hazard_regression import HazardRegression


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
