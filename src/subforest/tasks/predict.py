"""A saved model's risks for the patients of a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.column_names import named_as_identifier
from subforest.cohort.reader import read_table
from subforest.cohort.table import Table
from subforest.cohort.values.labels import matcher
from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError, gathering_errors
from subforest.core.inputs import naming_rows
from subforest.core.limits import MAX_CELLS, limit
from subforest.core.notes import collecting, note
from subforest.core.outcome import EVENT, check_horizons
from subforest.core.phrases import counted, option, quoted
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.flags import among_all
from subforest.models.covariates.rare_values import rows_without_risk
from subforest.models.covariates.schema import Coded
from subforest.models.loading import load
from subforest.tasks.specs import PredictSpec, RunOptions


def model_file(path: Path) -> Path:
    return path / "model.npz" if path.is_dir() else path


def open_model(path: Path, running: RunOptions) -> RiskModel:
    model = load(model_file(path))
    part: RiskModel | None = model
    while part is not None:  # a recalibrated model holds its original
        part.set_params(**{k: v for k, v in running.parameters.items() if k in part.get_params()})
        part = getattr(part, "model_", None)
    return model


def allow_extrapolation(model: RiskModel, table: Table, columns: Sequence[str]) -> RiskModel:
    """The model, set to accept new values in those of the table's `columns` that it uses."""
    chosen = table.find_all(columns)
    return model.extrapolate(n for n in model.schema_.names if n in table and table.find(n) in chosen)


def predict_cohort(spec: PredictSpec) -> tuple[pd.DataFrame, str | None]:
    """A line for each patient, and the unit of its horizons."""
    model = open_model(spec.model, spec)
    horizons = horizons_of(model, spec.horizon)
    if spec.cause and not spec.explain:
        raise InputError(f"{option('cause')} goes with {option('explain')}.")
    table = read_table(spec.cohort, model.schema_.names, spec.read)
    identifier = table.find(spec.id) if spec.id else model.metadata_.get("id")
    with collecting(), naming_rows(table):  # so that each note is told once
        with gathering_errors():
            table.find_all(spec.copy_)  # a misspelt name is refused before the work
            X = allow_extrapolation(model, table, spec.extrapolate).schema_.read(table)
            risks, flags = model.predict_flagged(X, horizons)
        known = ~np.isnan(risks[:, 0, 0])
        others = Coded(X.x if known.all() else X.x[known])
        more = _explanations(model, others, horizons, spec.cause) if spec.explain else {}
        more = {name: among_all(values, known) for name, values in more.items()}
        limits = None if spec.no_intervals else limits_of(model, others, horizons)
        limits = None if limits is None else among_all(limits, known)
    for name, rows in rows_without_risk(model.schema_, X.x).items():
        for values in [risks, *more.values(), *([] if limits is None else [limits])]:
            values[rows] = np.nan
        note(
            "no-risk",
            f"There is no risk for {counted(rows.sum(), 'patient')} with a rare value of {quoted(name)}: in "
            "training, too few had it to learn from, and their outcomes clearly differed. A regression can "
            f"estimate its effect; to give them the others' risk, say {option('extrapolate', name)}.",
            "caution",
        )
    result = prediction_table(table, model, horizons, risks, identifier, spec.copy_, flags, limits, more)
    return result, model.time_unit_


def horizons_of(model: RiskModel, asked: Sequence[float]) -> np.ndarray:
    """The horizons that were asked for, or else the model's own."""
    horizons = asked or model.metadata_.get("horizons")
    if not horizons:
        raise InputError(f"The model names no horizon of its own: give one with {option('horizon')}.")
    return np.unique(check_horizons(horizons, model.last_time_, "The model", model.time_unit_))


def limits_of(model: RiskModel, X: Any, times: np.ndarray, cause: int | str = EVENT) -> np.ndarray | None:
    """`predict_interval`, or None from a model that has no intervals."""
    try:
        return model.predict_interval(X, times, cause)
    except InputError as error:
        if error.code != "no-intervals":
            raise
        return None


def _explanations(model: RiskModel, X: Coded, horizons: np.ndarray, cause: str | None) -> dict[str, Any]:
    """Columns that add up to 100 times the risk: the typical patient's points, then each covariate's."""
    limit(X.x.size * len(horizons), MAX_CELLS, "values in the explanations")
    typed = cause or str(EVENT)
    label = matcher(map(str, model.causes_))(typed) if cause else None
    points, typical = model.explain_times(X, horizons, label or (int(typed) if typed.isdecimal() else typed))
    columns: dict[str, Any] = {}
    for i, horizon in enumerate(horizons):
        columns[f"typical_points_{horizon:.10g}"] = np.full(len(points), typical[i])
        for j, name in enumerate(model.schema_.names):
            columns[f"points_{horizon:.10g}_{name}"] = points[:, j, i]
    return columns


def prediction_table(
    table: Table,
    model: RiskModel,
    horizons: np.ndarray,
    risks: np.ndarray,
    id: str | None,
    copied: Sequence[str] = (),
    flags: dict[int, str] | None = None,
    limits: np.ndarray | None = None,
    more: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """Risks (patients, horizons, causes) beside what leads back to each patient: row and identifier."""

    def by_horizon(start: str, values: np.ndarray, end: str = "") -> dict[str, Any]:
        return {f"{start}_{horizon:.10g}{end}": values[:, i] for i, horizon in enumerate(horizons)}

    results = by_horizon("risk", risks[..., 0])
    if model.predicts_competing:
        results |= by_horizon("competing", np.minimum(risks[..., 1:].sum(axis=2), 1))
    if limits is not None:
        results |= by_horizon("risk", limits[..., 0], "_lower") | by_horizon("risk", limits[..., 1], "_upper")
    if model.predicts_competing and len(model.causes_) > 2:
        for k, cause in enumerate(model.causes_[1:], 1):
            results |= by_horizon("competing", risks[..., k], f"_{cause}")
    results |= more or {}
    if flags:
        results["flag"] = pd.Series(flags, dtype="string").reindex(range(len(table)))
    if model.metadata_.get("synthetic") or table.synthetic:
        results["synthetic"] = "yes"
    results[PATIENT_LEVEL] = "yes"
    ids = [id] if id and id in table else [name for name in table.names if named_as_identifier(name)][:3]
    columns: dict[str, Any] = {"row": table.rows}
    for name in table.find_all([*ids, *copied]):
        columns[f"input_{name}" if name in ("row", "fold", *results) else name] = table.text(name)
    return pd.DataFrame(columns | results)
