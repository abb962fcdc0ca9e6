"""What each task can be asked to do. The commands' flags and the config's keys are made from these.

`FitOptions` and `ValidationOptions` are what a command and an entry of the config have in common.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from subforest.cohort.options import CohortOptions, TableOptions, Unit, VisitOptions
from subforest.core.censoring_option import CensoringChoice
from subforest.core.errors import InputError
from subforest.core.limits import MAX_HORIZONS, MAX_IMPUTATIONS, MAX_ROWS, MAX_TREES
from subforest.core.phrases import option
from subforest.core.spec import Spec, Texts, described, several
from subforest.models.registry import DEFAULT, METHODS
from subforest.papers.behning.options import Plan
from subforest.papers.ramspek.options import KfreOptions
from subforest.validation.options import MeasureOptions

MethodName: Any = Literal[tuple(METHODS)]
_Text = Annotated[str | None, BeforeValidator(lambda time: time if time is None else str(time))]
_REGRESSIONS = [name for name, method in METHODS.items() if method.is_linear]
_ANY_REGRESSION = " or ".join(_REGRESSIONS)
_COHORT = described("COHORT", "One row per patient: CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or RDS.", ...)
_FOLDER = described("DIR", "Folder for the results.", ...)
_FILE = described("FILE", "File for the result: .csv, .tsv or .parquet.", ...)
_QUIET = described("", "No progress bars or summary; warnings still show.", False)
_HORIZONS = described(
    "H",
    "Time at which risk is wanted, in the unit of follow-up. Repeat for several.",
    [],
    alias="horizons",
    max_length=MAX_HORIZONS,
)
_WINDOWS = described(
    "LENGTH",
    "In place of a horizon: a time from each patient's entry, given time or landmark. Repeatable.",
    [],
    alias="windows",
    max_length=MAX_HORIZONS,
)
_SAVED_MODEL = described("MODEL", "model.npz from `subforest fit`, its folder, or an equation (.toml).", ...)
_SAVED_HORIZONS = described(
    "H",
    "In the model's unit. Repeat for several. Default: those of the fit.",
    [],
    alias="horizons",
    max_length=MAX_HORIZONS,
)
_EXTRAPOLATE = described("COLUMNS", "Accept values of these that are unlike any in training.", [])
_SUBGROUPS = described(
    "RULE",
    "Such as 'age>=70', 'sex=female & egfr<15', or a column, for each value. Repeatable.",
    [],
    alias="subgroups",
)


class RunOptions(Spec):
    threads: int | None = described("N", "Default: every core. Results do not depend on it.", ge=1)
    quiet: bool = _QUIET

    @property
    def parameters(self) -> dict[str, Any]:
        """These options under the names of the models' parameters."""
        return {"n_jobs": self.threads or -1, "verbose": not self.quiet}


class ModelOptions(Spec):
    trees: int | None = described("N", "Number of trees (default: the method's own).", ge=1, le=MAX_TREES)
    leaf_size: int | None = described("N", "Fewest subjects in a leaf (default: by the data).", ge=1)
    formula: str | None = described(
        "TERMS", "A regression's terms, as in 'ns(age, 3) + sex * log(acr)'. It is fitted with no penalty."
    )
    smooth: bool = described(
        "", "Fit each number's effect as a penalised spline, in cause-specific Cox.", False
    )
    impute: int | None = described(
        "N",
        "Impute missing values N times (say 20) by chained equations, and pool the results.",
        ge=2,
        le=MAX_IMPUTATIONS,
    )
    impute_all: bool = described(
        "", "Impute even values that seem not to apply, as they are empty in a whole group.", False
    )
    seed: int = described("N", "The same seed gives the same result.", 0, ge=0, lt=2**32)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that were given, under the names of the models' parameters."""
        given: dict[str, Any] = {
            "n_estimators": self.trees,
            "min_samples_leaf": self.leaf_size,
            "random_state": self.seed,
        }
        given |= {"formula": self.formula, "imputations": self.impute, "smooth": self.smooth or None}
        given |= {"missing": "impute"} if self.formula or self.impute else {}
        given |= {"impute_all": True} if self.impute_all and (self.formula or self.impute) else {}
        given |= {"penalty": 0.0} if self.formula else {}
        return {name: value for name, value in given.items() if value is not None}


class TimeOptions(Spec):
    """When the risks end: at the same horizons for all, or a window after each patient's own start."""

    horizon: list[float] = _HORIZONS
    window: list[float] = _WINDOWS

    @property
    def times(self) -> list[float]:
        return self.horizon or self.window

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if bool(self.horizon) == bool(self.window):
            raise InputError(f"Give {option('horizon')}, or in its place {option('window')}.")
        return self


class _Analysis(ModelOptions, MeasureOptions, TimeOptions, VisitOptions):
    landmark: list[float] = described(
        "TIME",
        "Risks from this time on, for those still free of events, from their visits so far. Repeatable.",
        [],
        alias="landmarks",
        max_length=MAX_HORIZONS,
    )

    @property
    def at_landmarks(self) -> bool:
        return bool(self.landmark) or self.names_visits

    def _check_landmarks(self, *unsuited: str) -> None:
        if self.at_landmarks and self.horizon:
            raise InputError(
                f"A risk from a landmark has no {option('horizon')}: give its {option('window')}."
            )
        for name in unsuited if self.at_landmarks else ():
            if getattr(self, name):
                raise InputError(f"{option(name)} does not go with landmarks and visits.")

    def settings_of(self, method: str) -> dict[str, Any]:
        """A method's parameters for this cohort. Only Fine-Gray's regression has weights for censoring."""
        censoring = {"censoring": self.censoring} if method == "fine-gray" else {}
        return METHODS[method].for_cohorts | self.settings | censoring


class FitOptions(_Analysis):
    method: MethodName = described("NAME", f"{', '.join(METHODS)} (default {DEFAULT}).", DEFAULT)
    complete_cases: bool = described("", "Leave out the patients who lack a covariate of the model.", False)
    tune: bool = described("", "Choose a forest's leaf size and covariates per node. Slower.", False)
    exact_baseline: bool = described(
        "",
        "Save every step of a regression's baseline, as R has it. Its files then give patients away.",
        False,
    )
    dependence: int = described("N", "Covariates whose effect to plot (default 6).", 6, ge=0, le=24)
    centre: str | None = described(
        "COLUMN", "Of centres or periods (of dates, their years): also leave each out in turn, and pool."
    )
    subgroup: Texts = _SUBGROUPS

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        if (self.formula or self.impute) and self.method not in _REGRESSIONS:
            given = option("formula" if self.formula else "impute")
            raise InputError(f"{given} is for a regression: give {option('method')} {_ANY_REGRESSION}.")
        if self.complete_cases and self.impute:
            raise InputError(f"Give {option('complete_cases', True)} or {option('impute')}, not both.")
        if self.names_visits and not self.landmark:
            raise InputError(f"Say from which times the risks are to run, with {option('landmark')}.")
        self._check_landmarks("centre", "tune", "complete_cases")
        return self


class FitSpec(RunOptions, FitOptions):
    cohort: Path = _COHORT
    out: Path = _FOLDER
    read: CohortOptions


class PredictOptions(VisitOptions):
    horizon: list[float] = _SAVED_HORIZONS
    window: list[float] = _WINDOWS
    given: _Text = described(
        "TIME", "Risks for someone still free of events at this time: a number, or a column."
    )
    at: _Text = described(
        "TIME", "When a landmark model's risks start: a time, a date, a column, last (default) or visits."
    )
    plot: Path | None = described("FILE", "Draw the first patients' risks at each visit: .png, .pdf or .svg.")
    lifetime: bool = described("", "The risk over the rest of life, from a model that runs so far.", False)
    id: str | None = described("COLUMN", "Column that identifies patients, to copy into the result.")
    copy_: Texts = described("COLUMNS", "Copy these into the result.", [], alias="copy")
    extrapolate: Texts = _EXTRAPOLATE
    no_intervals: bool = described("", "Leave out the 95% limits, which take longer than the risks.", False)
    explain: bool = described("", "Add the points of risk that each covariate adds or takes away.", False)
    cause: str | None = described("LABEL", "Explain this cause's risk (default: the event of interest).")

    @model_validator(mode="after")
    def _explains_the_cause(self) -> Self:
        if self.cause and not self.explain:
            raise InputError(f"{option('cause')} goes with {option('explain')}.")
        return self


class PredictSpec(RunOptions, PredictOptions):
    model: Path = _SAVED_MODEL
    cohort: Path = _COHORT
    out: Path = _FILE
    read: TableOptions


class ServeSpec(Spec):
    model: Path = _SAVED_MODEL
    horizon: list[float] = _SAVED_HORIZONS
    window: list[float] = _WINDOWS
    given: float | None = described(
        "TIME", "Ask from when the risks should run, starting at this time.", ge=0
    )
    title: str = described("TEXT", "The page's heading.", "Risk calculator")
    host: str = described("ADDRESS", "Where to listen (default 127.0.0.1: this computer alone).", "127.0.0.1")
    port: int = described("N", "Default 8000. With 0, any free port.", 8000, ge=0, le=65535)


def _named_columns(risks: Any) -> Any:
    """The config maps each model's name to its columns."""
    if isinstance(risks, dict):
        return [f"{name}={','.join(several(columns))}" for name, columns in risks.items()]
    return several(risks)


class ValidationOptions(_Analysis):
    risk: Annotated[list[str], BeforeValidator(_named_columns)] = described(
        "COLUMNS",
        "Predicted risks, from 0 to 1: a column per horizon, as [NAME=]r2,r5. Repeat per model.",
        [],
        alias="risks",
    )
    risk_as: Literal["risk", "survival"] | None = described(
        "KIND", "What those columns hold, if it is in doubt: risk, or survival for 1 minus the risk."
    )
    model: list[Path] = described(
        "FILE", "A saved model, or an equation (.toml). Repeat for several.", [], alias="models"
    )
    model_unit: Unit | None = described("UNIT", "The unit of time of a saved model that records none.")
    model_event: Texts = described(
        "LABEL", "A model's own label for this cohort's event, where the two differ.", []
    )
    extrapolate: Texts = _EXTRAPOLATE
    kfre: KfreOptions | None = described("", "The 4-variable Kidney Failure Risk Equation, at 2 or 5 years.")
    compare: list[MethodName] = described(
        "MODEL", f"Also fit one of {', '.join(METHODS)} to other patients. Repeat for several.", []
    )
    train: Path | None = described("FILE", "The other patients, in a file laid out like COHORT.")
    holdout: float | None = described("SHARE", "Or validate on this share, and fit on the rest.", gt=0, lt=1)
    log: Texts = described("COLUMN", "A covariate that the regressions take the logarithm of.", [])
    subgroup: Texts = _SUBGROUPS
    admin_time: str | None = described(
        "COLUMN", "When follow-up would have closed: a column, or one date. Adds the censoring-complete C."
    )
    imputation: str | None = described(
        "COLUMN", "Numbers stacked imputed data sets, to pool by Rubin's rules."
    )
    recalibrate: bool | Literal["intercept"] = described(
        "", "Add and save each given model with level and slope refitted.", False
    )
    recalibrate_intercept: bool = described(
        "", "Add and save each given model with its level refitted.", False
    )

    @field_validator("model")
    @classmethod
    def _in_full(cls, paths: list[Path]) -> list[Path]:
        return [path.expanduser() for path in paths]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        train, holdout = option("train"), option("holdout")
        if not (self.risk or self.model or self.kfre or self.compare):
            sources = ", ".join(map(option, ("risk", "model", "kfre")))
            raise InputError(f"Say what to validate: {sources} or {option('compare')}.")
        if bool(self.train) + bool(self.holdout) != bool(self.compare):
            raise InputError(f"{option('compare')} goes with exactly one of {train} and {holdout}.")
        if self.formula and not {*self.compare} & {*_REGRESSIONS}:
            raise InputError(
                f"{option('formula')} is for a regression: give {option('compare')} {_ANY_REGRESSION}."
            )
        for first, second in ("formula", "log"), ("impute", "imputation"):
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"Give {option(first)} or {option(second)}, not both.")
        if self.holdout and self.imputation:
            raise InputError(f"{holdout} would put copies of a patient on both sides; use {train} instead.")
        self._check_landmarks("risk", "kfre", "compare", "impute", "imputation", "admin_time", "model_event")
        self._check_landmarks("recalibrate", "recalibrate_intercept")
        return self


class ValidateSpec(RunOptions, ValidationOptions):
    cohort: Path = _COHORT
    out: Path = _FOLDER
    figures: Path | None = described("DIR", "Folder for the figures (default figures, among the results).")
    read: CohortOptions


class IncidenceOptions(Spec):
    given: float | None = described("TIME", "Start the curves here, for those still free of events.", ge=0)
    censoring: CensoringChoice = MeasureOptions.model_fields["censoring"]  # type: ignore[assignment]
    by: str | None = described("COLUMN", "Column of the groups to compare. Default: one curve for everyone.")
    horizon: list[float] = described(
        "H",
        "A time for the table. Repeat for several; the figure ends at the last. Default: round times.",
        [],
        alias="horizons",
        max_length=MAX_HORIZONS,
    )


class IncidenceSpec(RunOptions, IncidenceOptions):
    cohort: Path = _COHORT
    out: Path = _FOLDER
    read: CohortOptions


class ExampleSpec(Spec):
    name: Literal["flchain", "kidney", "pbcseq"] = described("NAME", "flchain, kidney or pbcseq.", ...)
    out: Path = _FILE
    visits: Path | None = described("FILE", "kidney and pbcseq: also write the patients' visits there.")
    seed: int = described("N", "kidney: each seed gives other patients.", 0, ge=0)
    patients: int | None = described("N", "kidney: how many (default 13,489).", ge=1, le=MAX_ROWS)
    force: bool = described("", "Replace FILE even if it is no example.", False)
    quiet: bool = _QUIET


class ApplicationSpec(RunOptions):
    name: str
    example: str | None
    cohort: Path
    out: Path
    figures: Path
    read: CohortOptions
    plan: Plan
