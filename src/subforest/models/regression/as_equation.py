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
from subforest.models.regression.predicting import RegressionRisks
from subforest.models.regression.stratum import Stratum
from subforest.stats.curves import read_steps
from subforest.stats.regression.hazard import Hazard


def write_equation(model: RegressionRisks, path: StrPath, times: Any) -> None:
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


def equation_of(model: RegressionRisks, times: Any) -> EquationFile:
    horizons = [] if times is None or not np.size(times) else np.unique(model._times(times)).tolist()
    schema, design = model.schema_.unnamed(), model._design
    levels = schema.categories.get(design.strata or "", [""])
    strata = {levels[code]: model._stratum(code) for code in model._codes()}
    end = max(horizons, default=model.last_time_)
    # Where it is enough, the baselines are given at the horizons alone, as a paper's table gives them.
    brief = bool(horizons) and model.form != "cause-specific" and not model._has_entry
    brief &= len(strata) == len(levels) and all(s.stored and s.followed[1] >= end for s in strata.values())
    listed = {level: horizons if brief else _times(stratum, end) for level, stratum in strata.items()}
    between = None if brief else _between(next(iter(strata.values())))
    steps = {
        level: _steps(stratum, listed[level]) for level, stratum in strata.items() if between == "equal steps"
    }
    own_times = bool(design.strata) and not brief
    terms, centres = design.expressions(schema), rounded(design.means)
    kept = [term for term in range(len(terms)) if term not in design.aliased]
    left_out = {k: w / w[k] for k, w in design.aliased.items() if w[k] and not design.marks_missing(k)}
    used = {name for term in [*kept, *left_out] for name in design.covariates(term)} | {design.strata}
    causes = []
    for cause, (name, hazard) in enumerate(zip(model.causes_, model._hazards, strict=False)):
        scale = np.exp(hazard.coef @ (centres - design.means))
        curves = {level: _curve(stratum, cause, listed[level]) * scale for level, stratum in strata.items()}
        causes.append(
            {"name": name, "terms": _terms(terms, hazard, centres, kept)} | _baseline(curves, between)
        )
    return EquationFile.of(
        {
            "format": 2,
            "synthetic": bool(model.metadata_.get("synthetic")),
            "model": model.form,
            "time_unit": model.time_unit_ if model.time_unit_ in DAYS else None,
            "first_time": model.first_time_,
            "times": [end] if own_times else listed[levels[0]],
            "between_times": between,
            "steps": steps.get("", []),
            "baseline_by": design.strata,
            "times_by": listed if own_times else {},
            "steps_by": steps if own_times else {},
            "entry": model.metadata_.get("entry"),
            "windows": [] if horizons else model.metadata_.get("windows") or [],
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


def _between(stratum: Stratum) -> str:
    """What the baselines do between the times at which they are given."""
    if not stratum.stored:
        return "steps"
    return "equal steps" if stratum.form == "cause-specific" else "constant hazard"


def _times(stratum: Stratum, end: float) -> list[float]:
    """The times at which to give a stratum's baselines. They begin where its follow-up does."""
    first, last = stratum.followed
    if stratum.stored:
        times = stratum.stored.times
        return times[np.searchsorted(times, first) : np.searchsorted(times, max(end, first)) + 1].tolist()
    steps = np.concatenate([hazard.times[hazard.times <= end] for hazard in stratum.hazards])
    return np.union1d(steps, [min(end, last), *[first] * (first > 0)]).tolist()


def _steps(stratum: Stratum, times: list[float]) -> list[int]:
    assert stratum.stored
    return stratum.stored.steps[np.searchsorted(stratum.stored.times, times)].tolist()


def _terms(texts: list[str], hazard: Hazard, centres: list[float], kept: list[int]) -> list[dict[str, Any]]:
    """Terms that nearly cancel, such as the powers of a calendar year, need more digits."""
    coefs = rounded(hazard.coef, 8 if np.abs(hazard.coef * centres).max() < 100 else 15)
    return [{"term": texts[k], "coefficient": coefs[k], "centre": centres[k]} for k in kept]


def _relation(texts: list[str], term: int, weights: np.ndarray) -> dict[str, Any]:
    """How a term that is left out follows from the others, from its `Design.aliased` weights."""
    *others, constant = rounded(-weights, 15)
    plus = {texts[k]: weight for k, weight in enumerate(others) if weight and k != term}
    return {"term": texts[term], "equals": constant, "plus": plus}


def _curve(stratum: Stratum, cause: int, times: list[float]) -> np.ndarray:
    """The mean patient's cumulative hazard."""
    if stratum.stored:
        return stratum.stored.at(times)[:, cause]
    hazard = stratum.hazards[cause]
    return read_steps(hazard.times, hazard.cumulative(stratum.centre), times)


def _baseline(curves: dict[str, np.ndarray], between: str | None) -> dict[str, Any]:
    if between or max(curve.max() for curve in curves.values()) > 10:
        return {"cumulative_hazard": {level: rounded(curve) for level, curve in curves.items()}}
    return {"survival": {level: rounded(np.exp(-curve), 10) for level, curve in curves.items()}}
