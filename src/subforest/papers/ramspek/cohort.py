"""The KFRE in a cohort: who has its four variables, and their risks."""

from collections.abc import Sequence

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing, option
from subforest.papers.ramspek.kfre import ALLOWED, BASELINES, kfre
from subforest.papers.ramspek.options import KfreOptions

REGIONS = {"non-north-america": "non-North American", "north-america": "North American"}
_MEN, _WOMEN = {"male", "m", "man", "men"}, {"female", "f", "w", "woman", "women"}
_TRUE, _FALSE = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}


def with_inputs(cohort: Cohort, options: KfreOptions) -> Cohort:
    """The patients who have all four variables."""
    if {"mg/g": "mmol", "mg/mmol": "mg_g"}[options.acr_unit] in options.acr.casefold().replace("/", "_"):
        text = f"ACR was read as {options.acr_unit}, but its column is named {options.acr}."
        note("acr-unit", text, "caution")
    absent = np.isnan(np.sum(list(_inputs(cohort.table, options).values()), axis=0))
    if absent.all():
        raise InputError(f"Nobody in {cohort.name} has all of age, sex, eGFR and ACR, which the KFRE needs.")
    if absent.any():
        note(
            "kfre-incomplete",
            f"{absent.sum():,} of {len(absent):,} rows lack age, sex, eGFR or ACR, so have no KFRE risk and "
            "were left out for every model. If they differ from the rest, impute and use "
            f"{option('imputation')}.",
            "caution",
        )
    return cohort.without(absent, "Age, sex, eGFR or ACR missing, which the KFRE needs")


def risks_by_region(cohort: Cohort, options: KfreOptions, horizons: Sequence[float]) -> dict[str, np.ndarray]:
    if cohort.time_unit is None:
        raise InputError(f"The KFRE needs the unit of time: give {option('time_unit')}.")
    exact = np.array(horizons) * DAYS[cohort.time_unit] / DAYS["years"]
    years = np.where(exact < 3, 2, 5)
    if not np.allclose(exact, years, rtol=0.005, atol=0):
        raise InputError(
            f"The KFRE gives risks at 2 and 5 years only, not at {listing(f'{h:g}' for h in horizons)} "
            f"{cohort.time_unit}."
        )
    inputs = _inputs(cohort.table, options)
    return {
        REGIONS[region]: kfre(**inputs, acr_unit=options.acr_unit, years=years, region=region)
        for region in options.region or BASELINES
    }


def _inputs(table: Table, options: KfreOptions) -> dict[str, np.ndarray]:
    """The four variables, checked, with NaN where missing."""
    inputs = {"male": _male(table, options)}
    for name in ("age", "egfr", "acr"):
        column = _needed(table, name, getattr(options, name))
        values = inputs[name] = table.numbers(column)
        table.refuse(
            ~(ALLOWED[name].test(values) | np.isnan(values)), column, f"is not {ALLOWED[name].wording}"
        )
    return inputs


def _needed(table: Table, name: str, column: str) -> str:
    if column not in table:
        remedy = option(name, "COLUMN")
        raise InputError(f"The KFRE needs {name}, but there is no column '{column}': give {remedy}.")
    return column


def _male(table: Table, options: KfreOptions) -> np.ndarray:
    column = _needed(
        table, "sex", options.sex or ("male" if "male" in table and "sex" not in table else "sex")
    )
    labels = table.labels(column).remove_unused_categories()
    found = [label.casefold() for label in labels.categories]
    men, women = (_MEN | _TRUE, _WOMEN | _FALSE) if column.casefold() == "male" else (_MEN, _WOMEN)
    if options.male is not None:
        men = {options.male.casefold()}
        women = set(found) - men if len(set(found)) <= 2 and men <= set(found) else set()
    if not set(found) <= men | women:
        raise InputError(
            f"The column '{column}' has the values {listing(labels.categories)}: say which means male with "
            f"{option('male', 'LABEL')}, and give any that means unknown to {option('missing')}."
        )
    return np.array([*(label in men for label in found), np.nan])[labels.codes]
