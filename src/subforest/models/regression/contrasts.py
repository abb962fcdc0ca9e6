"""Hazard ratios that can be read: a covariate at one value against another, whatever terms it enters by.

A condition such as bmi >= 35, or the intervals of `cut`, counts as a covariate of its own, with categories.
"""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS, shared_values, significant
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Component
from subforest.models.formulas.design import Design
from subforest.models.formulas.expressions import Values, is_condition
from subforest.models.formulas.parser import parse, spelled
from subforest.models.regression.nested_terms import columns_of, without_conditions
from subforest.stats.estimate import quantiles

Patient = dict[str, Any]  # a number or a level's index for each column, and a name for each condition


def comparison_values(schema: Schema, x: np.ndarray) -> dict[str, list[float]]:
    """The values at which to compare each number: its few values, or five rounded percentiles. They are
    stored, so none is that of a few patients."""
    found = {}
    for name, column in zip(schema.names, x.T, strict=True):
        if name not in schema.categories and len(known := np.sort(column[column == column])) >= MIN_CATEGORY:
            values, counts = np.unique(known, return_counts=True)
            if len(values) > 4 or counts.max() < MIN_CATEGORY:
                if len(known) < MIN_PATIENTS:
                    continue
                values = quantiles(known, [0.1, 0.25, 0.5, 0.75, 0.9])
                size = np.minimum(np.abs(values), (values[-1] - values[0]) / 10 or np.ptp(known) / 50)
                step = 10.0 ** np.floor(np.log10(np.where(size > 0, size, 1)))
                values = np.round(values / step) * step
                # A round number is left as it is if enough patients lie within a step of it.
                near = known.searchsorted(values + step, "right") - known.searchsorted(values - step)
                values[near < MIN_CATEGORY] = shared_values(values[near < MIN_CATEGORY], known)
            else:
                values = values[counts >= MIN_CATEGORY]
            found[name] = list(map(significant, values))
    return found


def contrasts(
    design: Design, compared: dict[str, list[float]], shown: Schema
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each comparison in words, and its difference in the terms. `shown` names the levels."""
    components, partners = _roles(design)
    categories = {name: _categories(name, own, shown) for name, own in components.items()}
    typical: Patient = {name: values[(len(values) - 1) // 2] for name, values in compared.items()}
    typical |= {name: next(iter(levels)) for name, levels in categories.items() if levels}
    words, pairs = [], []

    def said(name: str, value: Any) -> str:
        is_category = name in shown.categories or categories[name]
        return categories[name].get(value, "") if is_category else f"{value:g}"

    columns = {
        name: name if name in shown.names else columns_of(own[0])[0] for name, own in components.items()
    }
    estimated = {name for term in design.tabulated for name in design.covariates(term)}
    for name in sorted(components, key=lambda name: shown.names.index(columns[name])):
        if columns[name] not in estimated or (name in shown.categories and not categories[name]):
            continue  # it is only in an offset, or all of its levels are rare
        if categories[name]:
            first, *others = categories[name]
            steps = [(level, first, "") for level in others]
        else:
            steps = _steps(name, components[name], compared.get(name, [0.0]))
        is_plain = name in shown.names or any(c.reference not in ("", "FALSE") for c in components[name])
        for given in _settings(sorted(partners[name]), compared, typical, categories):
            where = ", ".join(f"{other}={said(other, value)}" for other, value in given.items())
            for value, versus, text in steps:
                text = text or f"{said(name, value)} vs {said(name, versus)}"
                words.append((columns[name], text if is_plain else f"{name}: {text}", where))
                pairs += [typical | given | {name: value}, typical | given | {name: versus}]
    matrix = _terms_of(design, pairs)
    with np.errstate(invalid="ignore"):
        differences = matrix[::2] - matrix[1::2]
    real = differences.any(axis=1) & np.isfinite(differences).all(axis=1)
    words, differences = [row for row, keep in zip(words, real, strict=True) if keep], differences[real]
    # A term that no comparison moves, such as pmax(age - 80, 0), is given by itself.
    missed = (k for k in design.tabulated if not differences[:, k].any() and not design.marks_missing(k))
    alone, names = [k for k in missed if all(f.level < 0 for f in design.products[k])], design.terms(shown)
    words += [(design.covariates(k)[0], f"per unit of {names[k]}", "") for k in alone]
    differences = np.vstack([differences, np.equal.outer(alone, np.arange(len(names)))])
    return pd.DataFrame(words, columns=["covariate", "contrast", "given"]), differences


def _is_condition(component: Component) -> bool:
    """A logical column is none, since it can be set to 0 and 1 like any other."""
    is_test = component.level < 0 and is_condition(parse(component.source))
    return is_test and columns_of(component) != [component.label]


def _roles(design: Design) -> tuple[dict[str, list[Component]], dict[str, set[str]]]:
    """For each covariate or condition, the components that hold it, and the others in their terms."""
    components: dict[str, dict[Component, None]] = defaultdict(dict)
    partners: dict[str, set[str]] = defaultdict(set)
    for term in (
        term for k, term in enumerate(without_conditions(design).products) if not design.marks_missing(k)
    ):
        held = [
            [component.label] if _is_condition(component) else columns_of(component) for component in term
        ]
        for component, names in zip(term, held, strict=True):
            for name in names:
                components[name][component] = None
                partners[name].update(other for each in held for other in each if other != name)
    return {name: [*own] for name, own in components.items()}, partners


def _categories(name: str, components: list[Component], shown: Schema) -> dict[Any, str]:
    """The values that a category can take, with their names and the reference first. A number has none."""
    if name in shown.categories:
        coded = {component.level for component in components}
        named = [shown.categories[name].index(level) for level in shown.named_levels(name)]
        first = [level for level in named if level not in coded][:1]
        labels = {component.level: component.value for component in components}  # from factor(labels=)
        return {
            level: labels.get(level, components[0].reference) or shown.categories[name][level]
            for level in [*first, *named]
        }
    if name in shown.names:
        return {}
    names = [components[0].reference or "FALSE", *(component.value or "TRUE" for component in components)]
    return {level: {"FALSE": "no", "TRUE": "yes"}.get(level, level) for level in names}


def _terms_of(design: Design, patients: list[Patient]) -> np.ndarray:
    """The terms (patients, terms) of made-up patients, in whom a condition is set apart from its columns."""
    schema = design.schema
    columns = {name: np.array([patient.get(name, 0) for patient in patients], float) for name in schema.names}
    values, matrix = Values(columns, schema.categories), np.ones((len(patients), len(design.products)))
    for column, term in zip(matrix.T, design.products, strict=True):
        for component in term:
            if component.label and _is_condition(component):
                own = np.array([each[component.label] == (component.value or "TRUE") for each in patients])
            else:
                own = component.of(values)
            with np.errstate(invalid="ignore"):
                column[:] = np.where((column == 0) | (own == 0), 0, column * own)
    return matrix


def _steps(name: str, components: list[Component], values: list[float]) -> list[tuple[Any, Any, str]]:
    """Each value, the value that it is compared with, and a phrase where that holds at any value."""
    middle, own = values[(len(values) - 1) // 2], re.escape(spelled(name))
    sources = {component.source for component in components}
    if sources == {spelled(name)} and len(values) != 2:
        return [(middle + 1, middle, "per unit")]
    if len(sources) == 1:
        if re.fullmatch(rf"(log|ln|log2|log10)\({own}\)", source := sources.pop()):
            return [(2 * middle, middle, "per doubling")]
        if step := re.fullmatch(rf"{own} / ([\d.]+)", source):
            return [(middle + float(step[1]), middle, f"per {step[1]} units")]
    return [(value, middle, "") for value in dict.fromkeys(values) if value != middle]


def _settings(
    partners: list[str], compared: dict[str, list[float]], typical: Patient, categories: dict[str, Any]
) -> list[Patient]:
    """Each partner in turn at its levels or quartiles, with the others at their median or first level."""
    usual = {name: typical.get(name, 0.0) for name in partners}
    settings = []
    for name in partners:
        values = [*categories[name]] or compared.get(name, [])
        for value in values[1:4] if name in compared and len(values) == 5 else values:
            if (setting := usual | {name: value}) not in settings:
                settings.append(setting)
    return settings or [usual]
