"""Hazard ratios that can be read: a covariate at one value against another, whatever terms it enters by."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from subforest.models.design import Design, term_rows
from subforest.models.expressions import parse, spelled, variables
from subforest.models.formula import Factor
from subforest.models.schema import Schema
from subforest.stats.estimate import quantiles


def landmarks(schema: Schema, x: np.ndarray) -> dict[str, list[float]]:
    """The values at which to compare each number: its few values, or five rounded percentiles."""
    found = {}
    for name, column in zip(schema.names, x.T, strict=True):
        if name not in schema.categories and len(known := np.sort(column[column == column])):
            if len(values := known[np.append(True, known[1:] > known[:-1])]) > 4:
                values = quantiles(known, [0.1, 0.25, 0.5, 0.75, 0.9])
                size = np.minimum(np.abs(values), (values[-1] - values[0]) / 10 or np.ptp(known) / 50)
                step = 10.0 ** np.floor(np.log10(np.where(size > 0, size, 1)))
                values = np.round(values / step) * step
            found[name] = [float(f"{value:.10g}") for value in values]
    return found


def contrasts(
    design: Design, marks: dict[str, list[float]], shown: Schema
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each comparison in words, and its difference in the terms. `shown` names the levels."""
    factors, partners = _roles(design)
    typical = {name: values[(len(values) - 1) // 2] for name, values in marks.items()}
    words, pairs = [], []

    def said(name: str, value: float) -> str:
        return shown.categories[name][int(value)] if name in shown.categories else f"{value:g}"

    estimated = {name for term in design.shown for name in design.covariates(term)}
    for name in (name for name in shown.names if name in factors and name in estimated):
        if name in shown.categories:
            levels = range(len(shown.categories[name]))
            coded = {factor.level for factor in factors[name]}
            first = next((level for level in levels if level not in coded), 0)
            steps = [(float(level), float(first), "") for level in levels if level != first]
        else:
            steps = _steps(name, factors[name], marks.get(name, [0.0]))
        for given in _settings(partners[name], marks, typical, shown):
            where = ", ".join(f"{other}={said(other, value)}" for other, value in given.items())
            for value, versus, text in steps:
                words.append((name, text or f"{said(name, value)} vs {said(name, versus)}", where))
                pairs += [typical | given | {name: value}, typical | given | {name: versus}]
    x = pd.DataFrame(pairs, columns=shown.names, dtype=float).fillna(0).to_numpy()
    matrix = term_rows(design.expressions(), design.schema, x).T
    with np.errstate(invalid="ignore"):
        differences = matrix[::2] - matrix[1::2]
    table = pd.DataFrame(words, columns=["covariate", "contrast", "given"])
    real = differences.any(axis=1) & np.isfinite(differences).all(axis=1)
    return table[real].reset_index(drop=True), differences[real]


def _roles(design: Design) -> tuple[dict[str, set[Factor]], dict[str, list[str]]]:
    """For each covariate, the factors that hold it, and the other covariates in their terms."""
    factors: dict[str, set[Factor]] = defaultdict(set)
    partners: dict[str, set[str]] = defaultdict(set)
    for term in design.products:
        held = [[f.source] if f.level >= 0 else variables(parse(f.source)) for f in term]
        for factor, names in zip(term, held, strict=True):
            for name in () if factor.source.startswith("missing(") else names:
                factors[name].add(factor)
                partners[name].update(other for each in held for other in each if other != name)
    return factors, {name: sorted(others) for name, others in partners.items()}


def _steps(name: str, factors: set[Factor], values: list[float]) -> list[tuple[float, float, str]]:
    """Each value, the value that it is compared with, and a phrase where that holds at any value."""
    middle, own = values[(len(values) - 1) // 2], re.escape(spelled(name))
    sources = {factor.source for factor in factors}
    if sources == {spelled(name)} and len(values) != 2:
        return [(middle + 1, middle, "per unit")]
    if len(sources) == 1:
        if re.fullmatch(rf"(log|ln|log2|log10)\({own}\)", source := sources.pop()):
            return [(2 * middle, middle, "per doubling")]
        if step := re.fullmatch(rf"{own} / ([\d.]+)", source):
            return [(middle + float(step[1]), middle, f"per {step[1]} units")]
    return [(value, middle, "") for value in dict.fromkeys(values) if value != middle]


def _settings(
    partners: list[str], marks: dict[str, list[float]], typical: dict[str, float], schema: Schema
) -> list[dict[str, float]]:
    """Each partner in turn at its levels or quartiles, with the others at their median or first level."""
    usual = {name: typical.get(name, 0.0) for name in partners}
    settings = []
    for name in partners:
        values = marks.get(name) or range(len(schema.categories.get(name, ())))
        for value in values[1:4] if name in marks and len(values) == 5 else values:
            if (setting := usual | {name: value}) not in settings:
                settings.append(setting)
    return settings or [usual]
