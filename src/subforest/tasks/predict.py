"""A saved model's risks for the patients of a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.reader import read_table
from subforest.cohort.screening import named_as_identifier
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.outcome import check_horizons
from subforest.core.phrases import option
from subforest.models.file import load
from subforest.models.interface import RiskModel
from subforest.tasks.specs import PredictSpec, Running


def model_file(path: Path) -> Path:
    return path / "model.npz" if path.is_dir() else path


def open_model(path: Path, running: Running) -> RiskModel:
    model = load(model_file(path))
    return model.set_params(**{k: v for k, v in running.parameters.items() if k in model.get_params()})


def trusting(model: RiskModel, table: Table, columns: Sequence[str]) -> RiskModel:
    """The model, set to accept new values in those of the table's `columns` that it uses."""
    chosen = table.find_all(columns)
    return model.extrapolate(n for n in model.schema_.names if n in table and table.find(n) in chosen)


def predict_cohort(spec: PredictSpec) -> tuple[pd.DataFrame, str | None]:
    """A line for each patient, and the unit of its horizons."""
    model = open_model(spec.model, spec)
    horizons = spec.horizon or model.metadata_.get("horizons")
    if not horizons:
        raise InputError(f"The model names no horizon of its own: give one with {option('horizon')}.")
    horizons = np.unique(check_horizons(horizons, model.last_time_, "The model", model.time_unit_))
    table = read_table(spec.cohort, model.schema_.names, spec.read)
    risks, flags = trusting(model, table, spec.extrapolate).predict_flagged(table, horizons)
    identifier = table.find(spec.id) if spec.id else model.metadata_.get("id")
    return risk_table(table, model, horizons, risks, identifier, spec.copy_, flags), model.time_unit_


def risk_table(
    table: Table,
    model: RiskModel,
    horizons: np.ndarray,
    risks: np.ndarray,
    id: str | None,
    copied: Sequence[str] = (),
    flags: dict[int, str] | None = None,
) -> pd.DataFrame:
    """Risks (patients, horizons, causes) beside what leads back to each patient: row and identifier."""
    kinds = {"risk_{:.10g}": risks[..., 0]}
    if model.predicts_competing:
        kinds["competing_{:.10g}"] = risks[..., 1:].sum(axis=2)
    results: dict[str, Any] = {
        name.format(horizon): risk[:, i] for name, risk in kinds.items() for i, horizon in enumerate(horizons)
    }
    for k, cause in enumerate(
        model.causes_[1:] if model.predicts_competing and len(model.causes_) > 2 else (), 1
    ):
        results |= {f"competing_{h:.10g}_{cause}": risks[:, i, k] for i, h in enumerate(horizons)}
    if flags:
        results["flag"] = pd.Series(flags, dtype="string").reindex(range(len(table)))
    if model.metadata_.get("synthetic") or table.synthetic:
        results["synthetic"] = "yes"
    ids = [id] if id and id in table else [name for name in table.names if named_as_identifier(name)][:3]
    columns: dict[str, Any] = {"row": table.rows}
    for name in table.find_all([*ids, *copied]):
        columns[f"input_{name}" if name in ("row", "fold", *results) else name] = table.text(name)
    return pd.DataFrame(columns | results)
