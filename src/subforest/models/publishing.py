"""A fitted regression as an equation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from subforest.core.files import StrPath
from subforest.core.outcome import DAYS
from subforest.core.phrases import listing
from subforest.models.equation import Equation
from subforest.models.equation_file import EquationFile, rounded
from subforest.models.hazard import Hazard
from subforest.models.schema import Schema
from subforest.stats.curves import read_steps

if TYPE_CHECKING:
    from subforest.models.regression import HazardRegression

GRID = 60  # the most times of a cause-specific baseline in a small file
_CHECKED = 5000  # training patients, on whom a shortened baseline is compared with the whole


def write_equation(model: "HazardRegression", path: StrPath, times: Any) -> None:
    content = equation_of(model, times)
    remarks = [model.specification]
    names = np.array(model._design.terms(model.schema_.unnamed()), object)
    if aliased := list(model._design.aliased):
        remarks.append(f"Left out, as constant or repeating other terms: {listing(names[aliased], 20)}.")
    for cause, hazard in zip(model.causes_, model._hazards, strict=False):
        if len(rough := names[hazard.unbounded(np.eye(len(names))) != 0]):
            remarks.append(
                f"For the cause {cause}, {listing(rough, 20)} has no finite estimate. Its coefficient "
                "here is a cautious stand-in for working out risks, and no hazard ratio to report."
            )
    if model.missing == "impute":
        remarks.append(
            "The equation needs complete values; the model file also predicts for patients with gaps."
        )
    if content.between_times == "constant hazard":
        remarks.append(f"The baselines are shortened to {len(content.times)} times.{_loss(model, content)}")
    content.write(path, remarks)


def equation_of(model: "HazardRegression", times: Any) -> EquationFile:
    horizons = [] if times is None else np.unique(model._times(times)).tolist()
    listed, between = _times(model, horizons)
    schema, design = model.schema_.unnamed(), model._design
    terms, centres = design.expressions(schema), rounded(design.means)
    kept = [term for term in range(len(terms)) if term not in design.aliased]
    used = {name for term in kept for name in design.covariates(term)}
    causes = [
        {"name": name, "terms": _terms(terms, hazard, centres, kept)}
        | _baseline(hazard, centres, listed, between)
        for name, hazard in zip(model.causes_, model._hazards, strict=False)
    ]
    return EquationFile.of(
        {
            "synthetic": bool(model.metadata_.get("synthetic")),
            "model": model.form,
            "time_unit": model.time_unit_ if model.time_unit_ in DAYS else None,
            "times": listed,
            "between_times": between,
            "horizons": horizons,
            "missing": "centre" if model.missing == "indicator" else "refuse",
            "missing_codes": schema.reading.get("missing", []),
            "detection_limits": schema.reading.get("detection_limits", False),
            "variables": {name: described(schema, name) for name in schema.names if name in used},
            "causes": causes,
        }
    )


def described(schema: Schema, name: str) -> dict[str, Any]:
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


def _times(model: "HazardRegression", horizons: list[float]) -> tuple[list[float], str | None]:
    """The times at which to give the baselines, and what they do in between."""
    if horizons and model.form != "cause-specific":
        return horizons, None
    end = max(horizons, default=model.last_time_)
    steps = np.concatenate([hazard.times[hazard.times <= end] for hazard in model._hazards])
    if not horizons or len(np.unique(steps)) <= GRID:
        return np.union1d(steps, [end]).tolist(), "steps"
    grid = rounded(np.quantile(steps, np.linspace(0, 1, GRID - 10)[1:-1]), 3)
    even = rounded(np.linspace(0, end, 11)[1:-1], 3)  # where events are sparse
    return sorted({time for time in (*grid, *even, *horizons) if time <= end}), "constant hazard"


def _terms(texts: list[str], hazard: Hazard, centres: list[float], kept: list[int]) -> list[dict[str, Any]]:
    """Terms that nearly cancel, such as the powers of a calendar year, need more digits."""
    coefs = rounded(hazard.coef, 8 if np.abs(hazard.coef * centres).max() < 100 else 15)
    return [{"term": texts[k], "coefficient": coefs[k], "centre": centres[k]} for k in kept]


def _baseline(
    hazard: Hazard, centres: list[float], times: list[float], between: str | None
) -> dict[str, Any]:
    curve = read_steps(hazard.times, np.exp(hazard.log_baseline + hazard.coef @ centres), times)
    if between or curve.max() > 10:
        return {"cumulative_hazard": rounded(curve)}
    return {"survival": rounded(np.exp(-curve), 10)}


def _loss(model: "HazardRegression", content: EquationFile) -> str:
    if model._training is None:
        return ""
    x, equation, times = model._training[0], Equation.of(content), np.array(content.horizons)
    x = x if content.missing == "centre" else x[~np.isnan(x).any(axis=1)]
    x = x[:: len(x) // _CHECKED + 1]
    columns = [model.schema_.names.index(name) for name in content.variables]
    points = 100 * np.abs(equation._risks(x[:, columns], times) - model._risks(x, times))[..., 0]
    return (
        f" At the horizons, that changes the risk of the event by {points.mean():.2g} percentage points on "
        f"average in {len(x):,} training patients, and by {points.max():.2g} at most."
        if len(x)
        else ""
    )
