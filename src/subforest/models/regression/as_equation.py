"""A fitted regression as an equation.

It is made of what the model's file holds, so that the two together tell no more than one.
"""

from typing import Any

import numpy as np

from subforest.core.files import StrPath
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing
from subforest.models.covariates.schema import Schema
from subforest.models.regression.equation_file import EquationFile, rounded
from subforest.models.regression.estimation import RegressionFit
from subforest.stats.curves import read_steps
from subforest.stats.regression.hazard import Hazard


def write_equation(model: RegressionFit, path: StrPath, times: Any) -> None:
    remarks = [model.specification]
    names = np.array(model._design.terms(model.schema_.unnamed()), object)
    for cause, hazard in zip(model.causes_, model._hazards, strict=False):
        if len(rough := names[hazard.unbounded(np.eye(len(names))) != 0]):
            remarks.append(
                f"For the cause {cause}, {listing(rough, 20)} has no finite estimate. Its coefficient "
                "here is a cautious stand-in for working out risks, and no hazard ratio to report."
            )
    if model.missing == "impute":
        remarks.append(
            "The equation needs complete values; the model file also predicts for patients who lack some."
        )
    equation_of(model, times).write(path, remarks, model.patient_level_)


def equation_of(model: RegressionFit, times: Any) -> EquationFile:
    horizons = [] if times is None else np.unique(model._times(times)).tolist()
    listed, between, steps = _times(model, horizons)
    schema, design = model.schema_.unnamed(), model._design
    terms, centres = design.expressions(schema), rounded(design.means)
    kept = [term for term in range(len(terms)) if term not in design.aliased]
    left_out = {k: w / w[k] for k, w in design.aliased.items() if w[k] and not design.marks_missing(k)}
    used = {name for term in [*kept, *left_out] for name in design.covariates(term)}
    causes = [
        {"name": name, "terms": _terms(terms, hazard, centres, kept)}
        | _baseline(_curve(model, cause, listed) * np.exp(hazard.coef @ (centres - design.means)), between)
        for cause, (name, hazard) in enumerate(zip(model.causes_, model._hazards, strict=False))
    ]
    return EquationFile.of(
        {
            "format": 2,
            "synthetic": bool(model.metadata_.get("synthetic")),
            "model": model.form,
            "time_unit": model.time_unit_ if model.time_unit_ in DAYS else None,
            "times": listed,
            "between_times": between,
            "steps": steps,
            "horizons": horizons,
            "missing": "centre" if model.missing == "indicator" else "refuse",
            "missing_codes": schema.reading.get("missing", []),
            "detection_limits": schema.reading.get("detection_limits", False),
            "variables": {name: _variable(schema, name) for name in schema.names if name in used},
            "left_out": [_relation(terms, term, weights) for term, weights in left_out.items()],
            "causes": causes,
        }
    )


def _variable(schema: Schema, name: str) -> dict[str, Any]:
    """A covariate, as an equation's `variables` hold it."""
    levels, typical, span = schema.categories.get(name), schema.typical.get(name), schema.ranges.get(name)
    is_code = name in schema.codes
    return {
        "label": schema.reading.get("variable_labels", {}).get(name),
        "unit": schema.reading.get("units", {}).get(name),
        "levels": levels,
        "values" if is_code else "range": span,
        "usual": None if is_code else schema.usual.get(name),
        "typical": levels[int(typical)] if levels and typical is not None else typical,
    }


def _times(model: RegressionFit, horizons: list[float]) -> tuple[list[float], str | None, list[int]]:
    """The times at which to give the baselines, what they do in between, and in how many steps."""
    end = max(horizons, default=model.last_time_)
    if model._stored is None:
        steps = np.concatenate([hazard.times[hazard.times <= end] for hazard in model._hazards])
        return np.union1d(steps, [end]).tolist(), "steps", []
    if horizons and model.form != "cause-specific":
        return horizons, None, []
    times, _, steps = model._stored
    kept = slice(np.searchsorted(times, end) + 1)
    if model.form != "cause-specific":
        return times[kept].tolist(), "constant hazard", []
    return times[kept].tolist(), "equal steps", steps[kept].tolist()


def _terms(texts: list[str], hazard: Hazard, centres: list[float], kept: list[int]) -> list[dict[str, Any]]:
    """Terms that nearly cancel, such as the powers of a calendar year, need more digits."""
    coefs = rounded(hazard.coef, 8 if np.abs(hazard.coef * centres).max() < 100 else 15)
    return [{"term": texts[k], "coefficient": coefs[k], "centre": centres[k]} for k in kept]


def _relation(texts: list[str], term: int, weights: np.ndarray) -> dict[str, Any]:
    """How a term that is left out follows from the others, from its `Design.aliased` weights."""
    *others, constant = rounded(-weights, 15)
    plus = {texts[k]: weight for k, weight in enumerate(others) if weight and k != term}
    return {"term": texts[term], "equals": constant, "plus": plus}


def _curve(model: RegressionFit, cause: int, times: list[float]) -> np.ndarray:
    """The mean patient's cumulative hazard."""
    if model._stored:
        return model._stored.at(times)[:, cause]
    hazard = model._hazards[cause]
    return read_steps(hazard.times, hazard.cumulative(model._design.means), times)


def _baseline(curve: np.ndarray, between: str | None) -> dict[str, Any]:
    if between or curve.max() > 10:
        return {"cumulative_hazard": rounded(curve)}
    return {"survival": rounded(np.exp(-curve), 10)}
