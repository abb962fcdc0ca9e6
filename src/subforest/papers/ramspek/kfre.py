"""The 4-variable Kidney Failure Risk Equation (Tangri et al., JAMA 2016;315:164).

Its numbers are in models/regression/published/kfre.toml.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import InputError, gathering_errors, raise_later
from subforest.core.inputs import as_floats, check_aligned, refuse_rows
from subforest.core.phrases import listing, option
from subforest.models.formulas.expressions import Values
from subforest.models.formulas.parser import parse
from subforest.models.regression.equation_file import PUBLISHED, EquationFile
from subforest.papers.ramspek.options import as_spelled

MG_PER_G = {"mg/g": 1.0, "mg/mmol": 8.84}
ML_PER_MIN = {"mL/min": 1.0, "mL/s": 60.0}
_COHORT = 20  # patients, who cannot all be exceptions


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


def kfre(
    age: Any,
    male: Any,
    egfr: Any,
    acr: Any,
    *,
    acr_unit: str,
    years: Any,
    region: str,
    egfr_unit: str = "mL/min",
) -> np.ndarray:
    """The risk of kidney failure: (subjects,) for one number of `years`, else (subjects, years).

    age: in years. male: 1 or 0. egfr: per 1.73 m², in `egfr_unit`, "mL/min" or "mL/s". acr: urine
    albumin-to-creatinine ratio, in `acr_unit`, "mg/g" or "mg/mmol". years: 2, 5 or both. region:
    "north-america" or "non-north-america". A subject with a missing value gets a missing risk.

    >>> kfre([70], [True], [15], [300], acr_unit="mg/g", years=[2, 5], region="north-america").round(2)
    array([[0.32, 0.7 ]])
    """
    _choose(MG_PER_G, acr_unit := str(acr_unit).lower(), "acr_unit")
    per_minute = _choose(ML_PER_MIN, egfr_unit := as_spelled(egfr_unit), "egfr_unit")
    inputs = {"age": age, "male": male, "egfr": egfr, "acr": acr}
    check_aligned(inputs)
    columns = [as_floats(values, name) for name, values in inputs.items()]
    if len({values.shape for values in columns if values.size != 1}) > 1:
        raise InputError("age, male, egfr and acr must be columns of one length.")
    age, male, egfr, acr = columns
    with gathering_errors():
        check_units(age, egfr := egfr * per_minute, acr, egfr_unit, acr_unit)
        for (name, allowed), values in zip(ALLOWED.items(), (age, male, egfr, acr), strict=True):
            refuse_rows(~(allowed.test(values) | np.isnan(values)), f"{name} is not {allowed.wording}")
    return risks_of(age, male, egfr, acr * MG_PER_G[acr_unit], years, region)


def risks_of(age: Any, male: Any, egfr: Any, acr: Any, years: Any, region: str) -> np.ndarray:
    """As `kfre`, from checked arrays in mL/min and mg/g: 1 - exp(-H(t) exp(linear predictor))."""
    equation, (cause,) = published(), published().causes
    baseline = _choose(cause.hazards, str(region).lower(), "region")
    by_year = {int(year): hazard for year, hazard in zip(equation.times, baseline, strict=True)}
    hazards = np.array([_choose(by_year, year, "The KFRE's years") for year in np.ravel(years).tolist()])
    terms = Values({"age": age, "sex": male, "egfr": egfr, "acr": acr}, equation.categories)
    predictor = sum(term.weight * (terms.of(parse(term.term)) - term.centre) for term in cause.terms)
    return -np.expm1(-np.multiply.outer(np.exp(predictor), hazards.reshape(np.shape(years))))


def check_units(age: np.ndarray, egfr: np.ndarray, acr: np.ndarray, egfr_unit: str, acr_unit: str) -> None:
    """Refuse columns that no patients could have in these units. `egfr` has been converted to mL/min."""
    age, egfr, acr = (values[~np.isnan(values)] for values in (age, egfr, acr * MG_PER_G[acr_unit]))
    creatinine = "if it is creatinine, work out the eGFR first"
    if len(age) >= _COHORT and age.max() < 12:
        _refuse("Nobody's age is 12 or more: the KFRE needs it in years, not in decades or groups")
    if len(egfr) and np.median(egfr) < (5 if len(egfr) >= _COHORT else 2.5):
        remedy = f"if it is in mL/s, say {option('egfr_unit', 'mL/s')}; {creatinine}"
        _refuse(f"An eGFR of about {np.median(egfr):.2g} mL/min/1.73 m² is too low to be true: {remedy}")
    elif len(egfr) >= _COHORT and np.mean(egfr > 140) > 0.1:
        remedy = creatinine if egfr_unit == "mL/min" else f"say {option('egfr_unit', 'mL/min')}"
        _refuse(f"Over a tenth of the eGFRs are above 140 mL/min/1.73 m², which cannot be true: {remedy}")
    if len(acr) >= _COHORT and np.mean(acr > 12_000) > 0.1:
        remedy = "convert it" if acr_unit == "mg/g" else f"if it is in mg/g, say {option('acr_unit', 'mg/g')}"
        _refuse(f"ACR is too high to be in {acr_unit}, with over a tenth above 12 g/g: {remedy}")
    elif len(acr) >= _COHORT and np.median(acr) < 3:
        remedy = f"if it is in mg/mmol, say {option('acr_unit', 'mg/mmol')}; " * (acr_unit == "mg/g")
        _refuse(
            f"ACR is too low to be in {acr_unit}: {remedy}if it is in g/g or g/mmol, multiply it by 1,000; "
            "if it is a logarithm or a category, give the measurement itself"
        )
    elif len(acr) >= _COHORT and _are_logarithms(acr / MG_PER_G[acr_unit], acr_unit):
        _refuse("ACR looks like a logarithm or a category: the KFRE needs the measurement itself")


def _are_logarithms(acr: np.ndarray, unit: str) -> bool:
    """None exceeds 15. In mg/mmol measurements may not either, but they are then skewed to the right."""
    low, median, high = np.quantile(acr, [0.05, 0.5, 0.95])
    return bool(acr.max() < 15 and (unit == "mg/g" or (median >= 2 and high - median < 1.5 * (median - low))))


def _refuse(problem: str) -> None:
    raise_later(InputError(f"{problem}.", code="kfre-unit"))


def _choose(choices: dict, key: Any, name: str) -> Any:
    if key not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {key!r}.")
    return choices[key]
