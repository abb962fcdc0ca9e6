"""A saved model's risks for the patients of a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
from subforest.core.outcome import EVENT, to_ten_digits
from subforest.core.phrases import counted, option, quoted
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.flags import add_flag, among_all
from subforest.models.covariates.rare_values import rows_without_risk
from subforest.models.covariates.schema import Coded
from subforest.models.loading import load
from subforest.tasks.risk_times import (
    OUTLIVES,
    RiskTimes,
    given_times,
    lifetime_of,
    one_by_one,
    outliving,
    risk_times,
)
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


class Found(NamedTuple):
    """The results at some times. All are NaN for a patient who can have no risk."""

    risks: np.ndarray  # (patients, times, causes)
    limits: np.ndarray | None  # (patients, times, 2)
    points: dict[str, np.ndarray]
    flags: dict[int, str]


def predict_cohort(spec: PredictSpec, model: RiskModel | None = None) -> tuple[pd.DataFrame, str]:
    """A line for each patient, and what a reader must know of the times, in sentences."""
    model = model or open_model(spec.model, spec)
    if spec.names_visits or spec.at or spec.plot:
        raise InputError(
            f"This model takes no visits: fit one with {option('landmark')}, or for a risk from a later "
            f"time, use {option('given')}."
        )
    asked = _asked(model, spec)
    table = read_table(spec.cohort, model.schema_.names, spec.read)
    identifier = table.find(spec.id) if spec.id else model.metadata_.get("id")
    with collecting(), naming_rows(table):  # so that each note is told once
        with gathering_errors():
            table.find_all(spec.copy_)  # a misspelt name is refused before the work
            X = allow_extrapolation(model, table, spec.extrapolate).schema_.read(table)
            given, when = given_times(model, table, spec.given)
            asked = asked if given is None else one_by_one(model, asked, given, len(table))
            flagged = [(times, *model.predict_flagged(X, **times.keywords(given))) for times in asked]
        found = _joined([complete(model, X, given, spec, *each) for each in flagged], asked)
    risks, limits, points, flags = found
    withhold_rare(model, X, found)
    result = prediction_table(
        table, model, asked, risks, identifier, spec.copy_, flags, limits, points, given
    )
    which = (
        f" They are for patients who are free of events {when}, and run {' and '.join(map(str, asked))}."
        if when
        else ""
    )
    return result, which + (f" Horizons are in {model.time_unit_}." if model.time_unit_ else "")


def withhold_rare(model: RiskModel, X: Coded, found: Found) -> None:
    """Blank the results of patients with a rare value whose carriers fared clearly differently."""
    risks, limits, points, _ = found
    for name, rows in rows_without_risk(model.schema_, X.x).items():
        for values in [risks, *points.values(), *([] if limits is None else [limits])]:
            values[rows] = np.nan
        note(
            "no-risk",
            f"There is no risk for {counted(rows.sum(), 'patient')} with a rare value of {quoted(name)}: in "
            "training, too few had it to learn from, and their outcomes clearly differed. A regression can "
            f"estimate its effect; to give them the others' risk, say {option('extrapolate', name)}.",
            "caution",
        )


def _asked(model: RiskModel, spec: PredictSpec) -> list[RiskTimes]:
    if spec.lifetime:
        others = risk_times(model, spec.horizon, spec.window) if spec.horizon or spec.window else []
        return [*others, lifetime_of(model)]
    if asked := risk_times(model, spec.horizon, spec.window):
        return asked
    raise InputError(f"The model names no horizon of its own: give one with {option('horizon')}.")


def complete(
    model: RiskModel,
    X: Coded,
    given: Any,
    spec: PredictSpec,
    times: RiskTimes,
    risks: np.ndarray,
    flags: dict[int, str],
) -> Found:
    """The risks, with the limits and explanations of those patients who have one."""
    known = ~np.isnan(risks[:, 0, 0])
    others, given = Coded(X.x if known.all() else X.x[known]), given[known] if np.ndim(given) else given
    points = _explanations(model, others, times, given, spec.cause) if spec.explain else {}
    limits = None if spec.no_intervals else limits_of(model, others, **times.keywords(given))
    if times.kind == "lifetime":
        add_flag(flags, outliving(risks[:, 0]), OUTLIVES)
    points = {name: among_all(values, known) for name, values in points.items()}
    return Found(risks, None if limits is None else among_all(limits, known), points, flags)


def _joined(parts: list[Found], asked: list[RiskTimes]) -> Found:
    if len(parts) == 1:
        return parts[0]
    reasons: dict[int, list[str]] = {}
    for part, times in zip(parts, asked, strict=True):
        for row, flag in part.flags.items():
            reasons.setdefault(row, []).extend(flag.replace("no risk:", f"no risk {times}:").split("; "))
    limits = [part.limits for part in parts if part.limits is not None]
    return Found(
        np.concatenate([part.risks for part in parts], axis=1),
        np.concatenate(limits, axis=1) if len(limits) == len(parts) else None,
        {name: values for part in parts for name, values in part.points.items()},
        {row: "; ".join(dict.fromkeys(own)) for row, own in reasons.items()},
    )


def limits_of(model: RiskModel, X: Any, **asked: Any) -> np.ndarray | None:
    """`predict_interval`, or None from a model that has no intervals."""
    try:
        return model.predict_interval(X, **asked)
    except InputError as error:
        if error.code != "no-intervals":
            raise
        return None


def _explanations(
    model: RiskModel, X: Coded, times: RiskTimes, given: Any, cause: str | None
) -> dict[str, Any]:
    """Columns that add up to 100 times the risk: the typical patient's points, then each covariate's."""
    limit(X.x.size * len(times.times), MAX_CELLS, "values in the explanations")
    typed = cause or str(EVENT)
    label = matcher(map(str, model.causes_))(typed) if cause else None
    chosen = label or (int(typed) if typed.isdecimal() else typed)
    points, typical = model.explain_times(X, cause=chosen, **times.keywords(given))
    columns: dict[str, Any] = {}
    for i, time in enumerate(times.names):
        columns[f"typical_points_{time}"] = np.full(len(points), typical[..., i])
        for j, name in enumerate(model.schema_.names):
            columns[f"points_{time}_{name}"] = points[:, j, i]
    return columns


def prediction_table(
    table: Table,
    model: RiskModel,
    asked: Sequence[RiskTimes],
    risks: np.ndarray,
    id: str | None,
    copied: Sequence[str] = (),
    flags: dict[int, str] | None = None,
    limits: np.ndarray | None = None,
    more: dict[str, Any] | None = None,
    given: Any = None,
) -> pd.DataFrame:
    """Risks (patients, times, causes) beside what leads back to each patient: row and identifier."""
    times = [name for each in asked for name in each.names]

    def by_horizon(start: str, values: np.ndarray, end: str = "") -> dict[str, Any]:
        return {f"{start}_{time}{end}": values[:, i] for i, time in enumerate(times)}

    results: dict[str, Any] = {} if given is None else {"given": np.full(len(table), to_ten_digits(given))}
    results |= by_horizon("risk", risks[..., 0])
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
