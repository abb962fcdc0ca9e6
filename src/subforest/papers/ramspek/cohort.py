"""The KFRE in a cohort: who has its four variables, and their risks."""

import re
from collections.abc import Sequence

import numpy as np

from subforest.cohort.ambiguities import stated_units
from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.disclosure import significant
from subforest.core.errors import InputError, raise_later
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing, option, quoted
from subforest.core.vocabulary import MEN, NO, WOMEN, YES
from subforest.models.formulas.parser import is_level, parse, spelled, variables, written
from subforest.models.regression.equation_file import EquationFile
from subforest.papers.ramspek.kfre import ALLOWED, MG_PER_G, ML_PER_MIN, check_units, published, risks_of
from subforest.papers.ramspek.options import KfreOptions

REGIONS = {"non-north-america": "non-North American", "north-america": "North American"}
# How cells, and the names and labels of columns, spell units. None stands for one that is of no use here.
_UNITS: dict[str, dict[str | None, str]] = {
    "acr": {
        None: r"\b(ln|log)( ?u?acr)?\b|\bg (g|mmol)\b|mg ?mg|mg ?d?l\b",
        "mg/mmol": r"mmol|g ?mol",
        "mg/g": r"mg ?g\b|(u|μ|mc)g ?mg",
    },
    "egfr": {"mL/s": r"ml ?s(ec)?\b", "mL/min": r"ml ?min", None: r"mol ?l\b|mg ?dl"},
    "age": {None: r"\b(months?|weeks?|days|decades?)\b"},
}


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
    inputs = _inputs(cohort.table, options)
    _check(cohort.table, options, inputs)
    absent = np.isnan(np.sum(list(inputs.values()), axis=0))
    if imputing:
        return cohort
    if absent.all():
        raise InputError(f"Nobody in {cohort.name} has all of age, sex, eGFR and ACR, which the KFRE needs.")
    reason, remedy = "Age, sex, eGFR or ACR missing, which the KFRE needs", option("impute", 20)
    return cohort.without(absent, reason, tell=True, remedy=f"to keep them, say {remedy}")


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
    inputs = _inputs(table, options)
    acr = inputs["acr"] * MG_PER_G[options.acr_unit]
    return risks_of(inputs["age"], inputs["male"], inputs["egfr"], acr, years, region)


def equation_for(table: Table, options: KfreOptions, region: str) -> EquationFile:
    """The equation of one region, with this table's names, labels and units."""
    content, columns = published().model_dump(exclude_defaults=True), input_columns(table, options)
    factor, labels = MG_PER_G[options.acr_unit], list(_labels_of_sex(table, options).items())
    texts = {name: spelled(column) for name, column in columns.items()}
    texts["acr"] += "" if factor == 1 else f" * {factor}"
    texts["egfr"] += "" if options.egfr_unit == "mL/min" else f" * {ML_PER_MIN[options.egfr_unit]:g}"
    men = [is_level(columns["sex"], label) for label, is_male in labels if is_male]
    (cause,), described = content["causes"], content["variables"]
    cause["survival"] = cause["survival"][region]
    for term in cause["terms"]:
        tree = parse(term["term"])
        term["term"] = " | ".join(men) if variables(tree) == ["sex"] else written(tree, texts.__getitem__)
    acr = described["acr"]
    acr["range"] = [significant(limit / factor, 1) for limit in acr["range"]]
    acr |= {"unit": options.acr_unit, "typical": round(acr["typical"] / factor)}
    if (per_minute := ML_PER_MIN[options.egfr_unit]) != 1:
        egfr = described["egfr"]
        egfr["range"] = [limit / per_minute for limit in egfr["range"]]
        egfr |= {"unit": f"{options.egfr_unit}/1.73 m²", "typical": egfr["typical"] / per_minute}
    described["sex"] = {"label": "Sex", "levels": [label for label, _ in labels]}
    own = {column: described[name] for name, column in columns.items()}
    name = f"{content['name']} ({REGIONS[region]})"
    return EquationFile.of(content | {"name": name, "variables": own, "baseline_by": None})


def _inputs(table: Table, options: KfreOptions) -> dict[str, np.ndarray]:
    """The four variables, with eGFR in mL/min and NaN where missing."""
    columns = input_columns(table, options)
    sex = table.labels(columns.pop("sex"))
    is_male = _labels_of_sex(table, options)
    inputs = {"male": np.array([*map(is_male.get, sex.categories), np.nan], np.float64)[sex.codes]}
    inputs |= {name: table.numbers(column) for name, column in columns.items()}
    inputs["egfr"] = inputs["egfr"] * ML_PER_MIN[options.egfr_unit]
    return inputs


def _check(table: Table, options: KfreOptions, inputs: dict[str, np.ndarray]) -> None:
    columns = {name: column for name, column in input_columns(table, options).items() if name != "sex"}
    stated = {"age": "years", "egfr": options.egfr_unit, "acr": options.acr_unit}
    if all([_has_unit(table, column, name, stated[name]) for name, column in columns.items()]):
        check_units(inputs["age"], inputs["egfr"], inputs["acr"], options.egfr_unit, options.acr_unit)
    for name, column in columns.items():
        allowed = ALLOWED[name].test(inputs[name]) | np.isnan(inputs[name])
        table.refuse(~allowed, column, f"is not {ALLOWED[name].wording}")


def _has_unit(table: Table, column: str, name: str, stated: str) -> bool:
    """Refuse a column that the file marks with another unit than the user stated, if only by its name."""
    for mark in (*stated_units(table, column), column):
        words = " ".join(re.findall(r"[^\W\d_]+", mark.casefold()))
        if found := [unit for unit, pattern in _UNITS[name].items() if re.search(pattern, words)]:
            if found[0] != stated:
                remedy = f"say {option(f'{name}_unit', found[0])}" if found[0] else "convert it"
                text = f"The KFRE would read column {quoted(column)} in {stated}, but it is marked"
                raise_later(InputError(f"{text} {quoted(mark)}: {remedy}.", code="kfre-unit"))
            return found[0] == stated
    return True


def _labels_of_sex(table: Table, options: KfreOptions) -> dict[str, bool]:
    """Whether each means male. If nobody is, a label for men is added."""
    column = input_columns(table, options)["sex"]
    labels = table.labels(column).remove_unused_categories().categories
    found = [label.casefold() for label in labels]
    men, women = ({*MEN, *YES}, {*WOMEN, *NO}) if column.casefold() == "male" else ({*MEN}, {*WOMEN})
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
