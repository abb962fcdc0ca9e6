"""One forest on one cohort, with everything that its report shows; and that forest's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.matching import model_covariates
from subforest.cohort.reader import Cohort
from subforest.cohort.screening import named_as_identifier
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.limits import MAX_HORIZONS
from subforest.core.outcome import check_horizons
from subforest.core.phrases import listing, quoted
from subforest.models.forest.estimator import SubdistributionForest


@dataclass(frozen=True, eq=False)
class Analysis:
    cohort: Cohort
    forest: SubdistributionForest
    horizons: list[float]
    risks: np.ndarray  # (subjects, horizons), out of bag; NaN for a subject whom every tree saw
    importance: pd.DataFrame  # covariate, importance, mc_se, lower, upper
    dependence: pd.DataFrame  # covariate, value, time, risk


def check_fit(cohort: Cohort, horizons: Sequence[float] = (0,)) -> list[float]:
    """The distinct horizons in order, if a forest can be fitted and judged at them."""
    if not np.any(cohort.status == 1):
        raise InputError(
            f"{cohort.name}: nobody has the event of interest in column {quoted(cohort.roles['status'])}, "
            "so there is nothing to fit; name its label with --event."
        )
    if not cohort.covariates.shape[1]:
        why = listing((f"{quoted(name)}: {reason}" for name, reason in cohort.set_aside.items()), 3)
        raise InputError(f"{cohort.name} has no column to use as a covariate{f' ({why})' * bool(why)}.")
    return _horizons(horizons, float(cohort.time.max()), cohort.name, cohort.time_unit)


def analyse(
    cohort: Cohort, forest: SubdistributionForest, horizons: list[float], tune: bool, shown: int
) -> Analysis:
    """Fit the forest. Partial dependence is for the `shown` most important covariates."""
    if tune:
        forest.tune(cohort.covariates, cohort.outcome, horizons)
    else:
        forest.fit(cohort.covariates, cohort.outcome)
    forest.metadata_ = {
        "time_unit": cohort.time_unit,
        "horizons": horizons,
        "event": cohort.labels[1],
        "id": cohort.roles.get("id"),
        "synthetic": cohort.synthetic,
        "reading": cohort.covariates.attrs["reading"],
    }
    risks = forest.oob_cif(horizons)
    importance = forest.permutation_importance().reset_index()
    curves = [
        forest.partial_dependence(name, horizons).astype({"value": object}).assign(covariate=name)
        for name in importance["covariate"][:shown]
    ]
    columns = ["covariate", "value", "time", "risk"]
    dependence = pd.concat(curves)[columns] if curves else pd.DataFrame(columns=columns)
    return Analysis(cohort, forest, horizons, risks, importance, dependence)


def predictions(
    forest: SubdistributionForest, table: Table, horizons: Sequence[float] | None, copied: Sequence[str]
) -> pd.DataFrame:
    """Each row's number, identifier and `copied` columns, and its risks of both kinds of event."""
    horizons = horizons or forest.metadata_.get("horizons")
    if not horizons:
        raise InputError("The model names no horizon of its own: give one with --horizon.")
    horizons = _horizons(horizons, forest.last_time_, "The model", forest.metadata_.get("time_unit"))
    covariates = model_covariates(table, forest)
    risks = forest.predict_risks(covariates, horizons)
    result = risk_table(table, horizons, risks[..., 0], forest.metadata_.get("id"), copied)
    if forest.prediction == "pooled":
        for horizon, risk in zip(horizons, risks[..., 1].T, strict=True):
            result[f"competing_{horizon:.10g}"] = risk
    if forest.metadata_.get("synthetic"):
        result["model_data"] = "synthetic"
    return result


def risk_table(
    table: Table, horizons: Sequence[float], risks: np.ndarray, id: str | None, copied: Sequence[str] = ()
) -> pd.DataFrame:
    """Risks beside what leads back to each patient: the row number, and the identifier if there is one."""
    ids = [id] if id and id in table else [name for name in table.names if named_as_identifier(name)][:3]
    columns: dict[str, Any] = {"row": table.rows}
    results = {f"risk_{horizon:.10g}": risk for horizon, risk in zip(horizons, risks.T, strict=True)}
    taken = {*columns, *results, *(name.replace("risk", "competing") for name in results)}
    for name in table.find_all([*ids, *copied]):
        columns[f"input_{name}" if name in taken else name] = table.text(name)
    return pd.DataFrame(columns | results)


def _horizons(horizons: Sequence[float], last_time: float, source: str, unit: str | None) -> list[float]:
    if len(horizons) > MAX_HORIZONS:
        raise InputError(f"{len(horizons)} horizons are past the limit of {MAX_HORIZONS}.")
    try:
        return np.unique(check_horizons(horizons, last_time)).tolist()
    except InputError as error:
        sentence = str(error).rstrip(".") + (f" {unit}" if unit and "past" in str(error) else "")
        raise InputError(f"{source}: {sentence[0].lower()}{sentence[1:]}.") from None
