"""The 4-variable Kidney Failure Risk Equation (Tangri et al., JAMA 2016;315:164)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, check_aligned, refuse_rows
from subforest.core.phrases import listing

# Survival free of kidney failure at the mean covariates, by region and years.
BASELINES = {"non-north-america": {2: 0.9832, 5: 0.9365}, "north-america": {2: 0.9750, 5: 0.9240}}
MG_PER_G = {"mg/g": 1.0, "mg/mmol": 8.84}


class Allowed(NamedTuple):
    test: Callable[[np.ndarray], np.ndarray]
    wording: str


ALLOWED = {
    "age": Allowed(lambda x: (x >= 0) & (x <= 125), "an age in years"),
    "male": Allowed(lambda x: (x == 0) | (x == 1), "1 or True for men and 0 or False for women"),
    "egfr": Allowed(lambda x: (x > 0) & (x <= 250), "an eGFR above 0 and at most 250 mL/min/1.73 m²"),
    "acr": Allowed(lambda x: (x > 0) & (x < np.inf), "an ACR above 0, whose logarithm the equation takes"),
}


def kfre(age: Any, male: Any, egfr: Any, acr: Any, *, acr_unit: str, years: Any, region: str) -> np.ndarray:
    """The risk of kidney failure: (subjects,) for one number of `years`, else (subjects, years).

    age: in years. male: 1 or 0. egfr: in mL/min/1.73 m². acr: urine albumin-to-creatinine ratio, in
    `acr_unit`, "mg/g" or "mg/mmol". years: 2, 5 or both. region: "north-america" or "non-north-america".
    A subject with a missing value gets a missing risk.
    """
    factor = _choose(MG_PER_G, str(acr_unit).lower(), "acr_unit")
    baseline = _choose(BASELINES, str(region).lower(), "region")
    survival = np.array([_choose(baseline, year, "The KFRE's years") for year in np.ravel(years).tolist()])
    inputs = {"age": age, "male": male, "egfr": egfr, "acr": acr}
    check_aligned(inputs)
    columns = [as_floats(values, name) for name, values in inputs.items()]
    if len({values.shape for values in columns if values.size != 1}) > 1:
        raise InputError("age, male, egfr and acr must be columns of one length.")
    for (name, allowed), values in zip(ALLOWED.items(), columns, strict=True):
        refuse_rows(~(allowed.test(values) | np.isnan(values)), f"{name} is not {allowed.wording}")
    age, male, egfr, acr = columns
    predictor = (
        -0.2201 * (age / 10 - 7.036)
        + 0.2467 * (male - 0.5642)
        - 0.5567 * (egfr / 5 - 7.222)
        + 0.4510 * (np.log(acr * factor) - 5.137)
    )
    return -np.expm1(np.multiply.outer(np.exp(predictor), np.log(survival).reshape(np.shape(years))))


def _choose(choices: dict, key: Any, name: str) -> Any:
    if key not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {key!r}.")
    return choices[key]
