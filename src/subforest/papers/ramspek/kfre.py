"""The 4-variable Kidney Failure Risk Equation (Tangri et al., JAMA 2016;315:164).

Its numbers are in models/published/kfre.toml.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, check_aligned, refuse_rows
from subforest.core.phrases import listing
from subforest.models.equation_file import PUBLISHED, EquationFile
from subforest.models.expressions import Values, parse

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


@cache
def published() -> EquationFile:
    return EquationFile.read(PUBLISHED / "kfre.toml")


def kfre(age: Any, male: Any, egfr: Any, acr: Any, *, acr_unit: str, years: Any, region: str) -> np.ndarray:
    """The risk of kidney failure: (subjects,) for one number of `years`, else (subjects, years).

    age: in years. male: 1 or 0. egfr: in mL/min/1.73 m². acr: urine albumin-to-creatinine ratio, in
    `acr_unit`, "mg/g" or "mg/mmol". years: 2, 5 or both. region: "north-america" or "non-north-america".
    A subject with a missing value gets a missing risk.

    >>> kfre([70], [True], [15], [300], acr_unit="mg/g", years=[2, 5], region="north-america").round(2)
    array([[0.32, 0.7 ]])
    """
    factor = _choose(MG_PER_G, str(acr_unit).lower(), "acr_unit")
    equation, (cause,) = published(), published().causes
    baseline = _choose(cause.hazards, str(region).lower(), "region")
    by_year = {int(year): hazard for year, hazard in zip(equation.times, baseline, strict=True)}
    hazards = np.array([_choose(by_year, year, "The KFRE's years") for year in np.ravel(years).tolist()])
    inputs = {"age": age, "male": male, "egfr": egfr, "acr": acr}
    check_aligned(inputs)
    columns = [as_floats(values, name) for name, values in inputs.items()]
    if len({values.shape for values in columns if values.size != 1}) > 1:
        raise InputError("age, male, egfr and acr must be columns of one length.")
    for (name, allowed), values in zip(ALLOWED.items(), columns, strict=True):
        refuse_rows(~(allowed.test(values) | np.isnan(values)), f"{name} is not {allowed.wording}")
    age, male, egfr, acr = columns
    terms = Values({"age": age, "sex": male, "egfr": egfr, "acr": acr * factor}, equation.categories)
    predictor = sum(term.weight * (terms.of(parse(term.term)) - term.centre) for term in cause.terms)
    return -np.expm1(-np.multiply.outer(np.exp(predictor), hazards.reshape(np.shape(years))))


def _choose(choices: dict, key: Any, name: str) -> Any:
    if key not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {key!r}.")
    return choices[key]
