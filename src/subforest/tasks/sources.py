"""A cohort's predicted risks: from its columns, the KFRE, a saved forest, or a model fitted on others."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.matching import model_covariates
from subforest.cohort.outcome import DAYS
from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.errors import InputError
from subforest.core.phrases import listing
from subforest.papers.ramspek.kfre import ALLOWED, BASELINES, kfre
from subforest.tasks.request import Equation, Request

if TYPE_CHECKING:
    from subforest.models.regression import HazardRegression

_REGION_NAMES = {"non-north-america": "KFRE (non-North American)", "north-america": "KFRE (North American)"}
_MEN, _WOMEN = {"male", "m", "man", "men"}, {"female", "f", "w", "woman", "women"}
_TRUE, _FALSE = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}
_RIDGE = 1.0  # slight in any cohort worth fitting, and it keeps a rare category's coefficient finite


class Source(NamedTuple):
    """A model's risks (subjects, horizons), and a sentence on where they came from."""

    name: str
    risks: np.ndarray
    origin: str
    regression: "HazardRegression | None" = None
    cautions: Sequence[str] = ()


def risk_columns(table: Table, texts: Sequence[str], n_horizons: int) -> list[tuple[str, list[str]]]:
    """Each model's name and its column for each horizon, from texts of the form [NAME=]COLUMN[,COLUMN...]."""
    models: list[tuple[str, list[str]]] = []
    for text in texts:
        name, equals, rest = text.partition("=")
        name, rest = (name.strip(), rest) if equals and text not in table else ("", text)
        columns = [table.find(column.strip()) for column in ([rest] if rest in table else rest.split(","))]
        models += [(name, columns)] if name or n_horizons > 1 else [("", [column]) for column in columns]
    if len(models) == n_horizons > 1 and all(not name and len(columns) == 1 for name, columns in models):
        models = [("", [columns[0] for _, columns in models])]
    for _, columns in models:
        if len(columns) != n_horizons:
            raise InputError(
                f"--risk names {len(columns)} column(s), {listing(columns)}, for {n_horizons} horizon(s): "
                "give each model one column per horizon, in their order, as in --risk risk_2,risk_5."
            )
    return [(name or _shared_name(columns), columns) for name, columns in models]


def from_columns(table: Table, name: str, columns: list[str], horizons: Sequence[float]) -> Source:
    risks = np.column_stack([table.numbers(column) for column in columns])
    for column, risk in zip(columns, risks.T, strict=True):
        hint = "divide percentages by 100" if (risk > 1).any() else ""
        table.refuse(np.isnan(risk), column, "is missing, so not a probability")
        table.refuse((risk < 0) | (risk > 1), column, "is not a probability between 0 and 1", hint)
    pairs = (f"the column {c} at horizon {h:g}" for c, h in zip(columns, horizons, strict=True))
    return Source(name, risks, f"Risks from {' and '.join(pairs)}.")


def kfre_inputs(table: Table, equation: Equation) -> dict[str, np.ndarray]:
    """The four variables, checked, with NaN where missing."""
    inputs = {"male": _male(table, equation)}
    for name in ("age", "egfr", "acr"):
        column = getattr(equation, name)
        if column not in table:
            raise InputError(
                f"The KFRE needs {name}, but there is no column '{column}': give --{name} COLUMN."
            )
        values = inputs[name] = table.numbers(column)
        table.refuse(
            ~(ALLOWED[name].test(values) | np.isnan(values)), column, f"is not {ALLOWED[name].wording}"
        )
    return inputs


def from_kfre(cohort: Cohort, equation: Equation, horizons: Sequence[float]) -> list[Source]:
    if cohort.time_unit is None:
        raise InputError("The KFRE needs the unit of time: give --time-unit days, weeks, months or years.")
    exact = np.array(horizons) * DAYS[cohort.time_unit] / DAYS["years"]
    years = np.where(exact < 3, 2, 5)
    if not np.allclose(exact, years, rtol=0.005, atol=0):
        raise InputError(
            f"The KFRE gives risks at 2 and 5 years only, not at {listing(f'{h:g}' for h in horizons)} "
            f"{cohort.time_unit}."
        )
    inputs, regions = kfre_inputs(cohort.table, equation), list(dict.fromkeys(equation.regions or BASELINES))
    origin = "The 4-variable Kidney Failure Risk Equation (Tangri et al., JAMA 2016), {} baseline, ACR in {}."
    return [
        Source(
            _REGION_NAMES[region] if len(regions) > 1 else "KFRE",
            kfre(**inputs, acr_unit=str(equation.acr_unit), years=years, region=region),
            origin.format(_REGION_NAMES[region][6:-1], equation.acr_unit),
        )
        for region in regions
    ]


def from_saved(cohort: Cohort, path: Path, request: Request) -> Source:
    from subforest.models.forest.estimator import SubdistributionForest

    forest = SubdistributionForest.load(path).set_params(n_jobs=request.threads, verbose=request.verbose)
    unit, horizons = forest.metadata_.get("time_unit"), np.array(request.horizons)
    if unit and not cohort.time_unit:
        raise InputError(f"{path} counts time in {unit}: state this cohort's unit with --time-unit.")
    if unit in DAYS and unit != cohort.time_unit:
        horizons = horizons * DAYS[str(cohort.time_unit)] / DAYS[unit]
    if horizons.max() > forest.last_time_:
        raise InputError(
            f"The horizon {max(request.horizons):g} is past the follow-up that {path} was fitted on, which "
            f"ends at {forest.last_time_:.10g} {unit or ''}".rstrip()
            + "."
        )
    several = sum(other.stem == path.stem for other in request.models) > 1
    name = str(path.with_suffix("")) if several else "forest" if path.stem == "model" else path.stem
    origin = f"The saved forest {path.name}." + ("" if unit else " Its unit of time is not recorded.")
    risks = forest.predict_cif(model_covariates(cohort.table, forest), horizons)
    return Source(name, risks, origin, cautions=_doubts(forest, cohort, path))


def _doubts(forest: Any, cohort: Cohort, path: Path) -> list[str]:
    doubts, event, times = [], forest.metadata_.get("event"), cohort.time[cohort.status == 1]
    if forest.metadata_.get("synthetic") and not cohort.synthetic:
        doubts.append(f"{path.name} was fitted to synthetic data.")
    if len({event, cohort.labels[1]} - {None, "event of interest"}) > 1:
        doubts.append(f"{path.name} predicts '{event}', but the event here is '{cohort.labels[1]}'.")
    landmarks = [cohort.time.max(), *np.quantile(times, [0.25, 0.5, 0.75])] if len(times) else []
    if landmarks and np.allclose(landmarks, [forest.last_time_, *forest.event_quartiles_], 1e-9, 0):
        doubts.append(
            f"The follow-up times match those that {path.name} was fitted on. If these are the same "
            "patients, the results flatter it: see the out-of-bag section of its own report."
        )
    return doubts


def from_training(cohort: Cohort, training: Cohort, kind: str, request: Request) -> Source:
    """Fit a forest, Fine-Gray or Cox model to the covariates of `training`."""
    from subforest.models.cox import Cox
    from subforest.models.fine_gray import FineGray
    from subforest.models.forest.estimator import SubdistributionForest

    x, y = training.covariates, np.column_stack([training.time, training.status])
    fitted_to = f"fitted to {len(training):,} other patients of {training.name}, on {listing(x.columns, 40)}"
    if max(request.horizons) > training.time.max():
        raise InputError(
            f"The horizon {max(request.horizons):g} is past the training patients' last follow-up time, "
            f"{training.time.max():.10g}."
        )
    if kind == "forest":
        settings = {"random_state": request.seed, "n_jobs": request.threads, "verbose": request.verbose}
        forest = SubdistributionForest(request.training.trees, **settings).fit(x, y)  # type: ignore[arg-type]
        risks = forest.predict_cif(model_covariates(cohort.table, forest), request.horizons)
        return Source("Forest", risks, f"A forest of {request.training.trees} trees, {fitted_to}.")
    name, model = {"fine-gray": ("Fine-Gray", FineGray), "cox": ("Cox", Cox)}[kind]
    logged = training.table.find_all(request.training.log)
    regression = model(missing="indicator", penalty=_RIDGE).fit(_logarithms(x, training.table, logged), y)
    x_new = _logarithms(model_covariates(cohort.table, _Like(x)), cohort.table, logged)
    origin = (
        f"{name} regression{' with competing events censored' * (kind == 'cox')}, {fitted_to}. "
        f"Terms are linear{f' (in the logarithm of {listing(logged, 40)})' * bool(logged)}, with a slight "
        "ridge penalty; a missing value takes the mean and an indicator."
    )
    return Source(name, regression.predict_cif(x_new, request.horizons), origin, regression)


class _Like:
    """Tells `model_covariates` to read a table as these covariates were read."""

    def __init__(self, covariates: pd.DataFrame) -> None:
        self.feature_names_in_ = covariates.columns.to_numpy(object)
        kinds = covariates.select_dtypes("category").items()
        self.categories_: dict[Any, list] = {name: list(column.cat.categories) for name, column in kinds}


def _logarithms(x: pd.DataFrame, table: Table, columns: list[str]) -> pd.DataFrame:
    x = x.copy(deep=False)
    for column in columns:
        if column not in x or x[column].dtype.kind != "f":
            raise InputError(f"--log needs a numeric covariate, which '{column}' is not.")
        table.refuse(x[column].to_numpy() <= 0, column, "is not above 0, so has no logarithm")
        x[column] = np.log(x[column])
    return x.rename(columns={column: f"ln({column})" for column in columns})


def _male(table: Table, equation: Equation) -> np.ndarray:
    column = equation.sex or ("male" if "male" in table and "sex" not in table else "sex")
    if column not in table:
        raise InputError(f"The KFRE needs sex, but there is no column '{column}': give --sex COLUMN.")
    labels = table.labels(column).remove_unused_categories()
    found = [label.casefold() for label in labels.categories]
    men, women = (_MEN | _TRUE, _WOMEN | _FALSE) if column.casefold() == "male" else (_MEN, _WOMEN)
    if equation.male is not None:
        men = {equation.male.casefold()}
        women = set(found) - men if len(set(found)) <= 2 and men <= set(found) else set()
    if not set(found) <= men | women:
        raise InputError(
            f"The column '{column}' has the values {listing(labels.categories)}: say which means male with "
            "--male LABEL, and give any that means unknown to --missing."
        )
    return np.array([*(label in men for label in found), np.nan])[labels.codes]


def _shared_name(columns: list[str]) -> str:
    """'cox' for cox_2y and cox_5y."""
    if len(columns) == 1:
        return columns[0]
    stems = {re.sub(r"[ _.-]*[\d.]+[a-z]*$", "", column) for column in columns}
    return stems.pop() if len(stems) == 1 and "" not in stems else ", ".join(columns)
