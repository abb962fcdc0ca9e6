"""The KFRE in a cohort: who has its four variables, and their risks."""

from collections.abc import Sequence

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing, option
from subforest.models.equation_file import EquationFile
from subforest.models.expressions import is_level, parse, spelled, variables, written
from subforest.papers.ramspek.kfre import ALLOWED, MG_PER_G, kfre, published
from subforest.papers.ramspek.options import KfreOptions

REGIONS = {"non-north-america": "non-North American", "north-america": "North American"}
_MEN, _WOMEN = {"male", "m", "man", "men"}, {"female", "f", "w", "woman", "women"}
_TRUE, _FALSE = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}


def input_columns(table: Table, options: KfreOptions) -> dict[str, str]:
    """The table's column for each of the four variables."""
    sex = options.sex or ("male" if "male" in table and "sex" not in table else "sex")
    columns = {"age": options.age, "sex": sex, "egfr": options.egfr, "acr": options.acr}
    for name, column in columns.items():
        if column not in table:
            remedy = option(name, "COLUMN")
            raise InputError(f"The KFRE needs {name}, but there is no column '{column}': give {remedy}.")
    return {name: table.find(column) for name, column in columns.items()}


def with_inputs(cohort: Cohort, options: KfreOptions, imputing: bool) -> Cohort:
    """The patients who have all four variables, or will have."""
    if {"mg/g": "mmol", "mg/mmol": "mg_g"}[options.acr_unit] in options.acr.casefold().replace("/", "_"):
        text = f"ACR was read as {options.acr_unit}, but its column is named {options.acr}."
        note("acr-unit", text, "caution")
    absent = np.isnan(np.sum(list(_inputs(cohort.table, options).values()), axis=0))
    if imputing:
        return cohort
    if absent.all():
        raise InputError(f"Nobody in {cohort.name} has all of age, sex, eGFR and ACR, which the KFRE needs.")
    if absent.any():
        note(
            "kfre-incomplete",
            f"{absent.sum():,} of {len(absent):,} rows lack age, sex, eGFR or ACR, so have no KFRE risk and "
            "were left out for every model. They may differ from the rest: to keep them, use "
            f"{option('impute', 20)}.",
            "caution",
        )
    return cohort.without(absent, "Age, sex, eGFR or ACR missing, which the KFRE needs")


def years_of(horizons: Sequence[float], unit: str | None) -> np.ndarray:
    if unit is None:
        raise InputError(f"The KFRE needs the unit of time: give {option('time_unit')}.")
    exact = np.array(horizons) * DAYS[unit] / DAYS["years"]
    years = np.where(exact < 3, 2, 5)
    if not np.allclose(exact, years, rtol=0.005, atol=0):
        raise InputError(
            f"The KFRE gives risks at 2 and 5 years only, not at {listing(f'{h:g}' for h in horizons)} "
            f"{unit}."
        )
    return years


def risks_in(table: Table, options: KfreOptions, years: np.ndarray, region: str) -> np.ndarray:
    return kfre(**_inputs(table, options), acr_unit=options.acr_unit, years=years, region=region)


def equation_for(table: Table, options: KfreOptions, region: str) -> EquationFile:
    """The equation of one region, with this table's names, labels and unit of ACR."""
    content, columns = published().model_dump(exclude_defaults=True), input_columns(table, options)
    factor, labels = MG_PER_G[options.acr_unit], list(_labels_of_sex(table, options).items())
    texts = {name: spelled(column) for name, column in columns.items()}
    texts["acr"] += "" if factor == 1 else f" * {factor}"
    men = [is_level(columns["sex"], label) for label, is_male in labels if is_male]
    (cause,), described = content["causes"], content["variables"]
    cause["survival"] = cause["survival"][region]
    for term in cause["terms"]:
        tree = parse(term["term"])
        term["term"] = " | ".join(men) if variables(tree) == ["sex"] else written(tree, texts.__getitem__)
    acr = described["acr"]
    acr["range"] = [float(f"{limit / factor:.1g}") for limit in acr["range"]]
    acr |= {"unit": options.acr_unit, "typical": round(acr["typical"] / factor)}
    described["sex"] = {"label": "Sex", "levels": [label for label, _ in labels]}
    own = {column: described[name] for name, column in columns.items()}
    name = f"{content['name']} ({REGIONS[region]})"
    return EquationFile.of(content | {"name": name, "variables": own, "baseline_by": None})


def _inputs(table: Table, options: KfreOptions) -> dict[str, np.ndarray]:
    """The four variables, checked, with NaN where missing."""
    columns = input_columns(table, options)
    sex = table.labels(columns.pop("sex"))
    is_male = _labels_of_sex(table, options)
    inputs = {"male": np.array([*map(is_male.get, sex.categories), np.nan], np.float64)[sex.codes]}
    for name, column in columns.items():
        values = inputs[name] = table.numbers(column)
        table.refuse(
            ~(ALLOWED[name].test(values) | np.isnan(values)), column, f"is not {ALLOWED[name].wording}"
        )
    return inputs


def _labels_of_sex(table: Table, options: KfreOptions) -> dict[str, bool]:
    """Whether each means male. If nobody is, a label for men is added."""
    column = input_columns(table, options)["sex"]
    labels = table.labels(column).remove_unused_categories().categories
    found = [label.casefold() for label in labels]
    men, women = (_MEN | _TRUE, _WOMEN | _FALSE) if column.casefold() == "male" else (_MEN, _WOMEN)
    if options.male is not None:
        men = {options.male.casefold()}
        women = set(found) - men if len(set(found)) <= 2 and men <= set(found) else set()
    if not set(found) <= men | women:
        raise InputError(
            f"The column '{column}' has the values {listing(labels)}: say which means male with "
            f"{option('male', 'LABEL')}, and give any that means unknown to {option('missing')}."
        )
    meanings = {label: label.casefold() in men for label in labels}
    return meanings if any(meanings.values()) else meanings | {"male": True}
