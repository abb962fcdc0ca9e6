"""The pipeline's config, checked before any job runs, and the spec that each of its entries makes."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from subforest.cohort.options import DESIGN_ROLES, CohortOptions, TableOptions
from subforest.core.errors import InputError, gathering_errors, raise_later
from subforest.core.phrases import entered_by
from subforest.examples import KEYWORDS, VISITS
from subforest.papers.behning.config import StudyOptions, check_study
from subforest.papers.behning.design import Design
from subforest.papers.behning.options import Forests, Grouping, Plan
from subforest.simulation.options import FigureOptions, StudyEntry
from subforest.tasks.specs import (
    ApplicationSpec,
    FitOptions,
    FitSpec,
    IncidenceOptions,
    IncidenceSpec,
    ModelOptions,
    PredictOptions,
    PredictSpec,
    ValidateSpec,
    ValidationOptions,
)

_Plain = Annotated[str, Field(pattern="^[^{}]+$")]  # Snakemake would take braces for a wildcard
NAME = "[A-Za-z][A-Za-z0-9_-]*"


class CohortEntry(Grouping):
    file: _Plain | None = None
    example: Literal["flchain", "kidney"] | None = None
    seed: int | None = Field(None, ge=0)
    read: CohortOptions
    application: bool | None = None  # by default, wherever the paper's forests can take the cohort

    @property
    def is_applied(self) -> bool:
        return not self._design_keys if self.application is None else self.application

    @property
    def _design_keys(self) -> list[str]:
        return [key for key in DESIGN_ROLES if getattr(self.read, key)]

    @model_validator(mode="before")
    @classmethod
    def _read_as_the_example_is(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and isinstance(read := entry.get("read", {}), dict):
            for key in read.keys() & {"event", "competing", "censored", "missing"}:
                labels = read[key] if isinstance(read[key], list) else [read[key]]
                if any(isinstance(label, bool) for label in labels):
                    raise InputError(f"`{key}` takes labels, with yes, no, true and false in quotes.")
            return entry | {"read": KEYWORDS.get(str(entry.get("example")), {}) | read}
        return entry

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.file) == bool(self.example):
            raise InputError("Give either `file` or `example`.")
        if self.file and not Path(self.file).expanduser().is_file():
            raise InputError(f"The file {self.file} does not exist.")
        if self.seed is not None and self.example != "kidney":
            raise InputError("`seed` is only for the kidney example.")
        if self.application and self._design_keys:
            raise InputError(
                f"The paper's forests cannot take `{self._design_keys[0]}`: say `application: false`."
            )
        return self


class FitEntry(FitOptions):
    cohort: str | None = None


class ValidationEntry(ValidationOptions):
    cohort: str | None = None


class IncidenceEntry(IncidenceOptions):
    cohort: str | None = None


class PredictionEntry(PredictOptions):
    fit: str | None = None
    model: _Plain | None = None  # a saved model, in place of one of `fits`
    cohort: str | None = None
    file: _Plain | None = None  # patients without an outcome, in place of one of `cohorts`
    read: TableOptions | None = None

    @model_validator(mode="after")
    def _has_one_of_each(self) -> Self:
        if (self.fit and self.model) or (self.cohort and self.file):
            raise InputError("Give either `fit` or `model`, and either `cohort` or `file`.")
        if self.file and not Path(self.file).expanduser().is_file():
            raise InputError(f"The file {self.file} does not exist.")
        if self.plot:
            raise InputError("`plot` is only for the command `predict`.")
        return self


class Config(StudyOptions):
    """An entry of None is switched off, and so is one whose cohort or fit is."""

    results: _Plain
    figures: _Plain
    application: Forests
    cohorts: dict[str, CohortEntry | None]
    fits: dict[str, FitEntry | None] = Field({})
    incidences: dict[str, IncidenceEntry | None] = Field({})
    predictions: dict[str, PredictionEntry | None] = Field({})
    validation: ModelOptions
    validations: dict[str, ValidationEntry | None]
    studies: dict[str, StudyEntry | None] = Field({})
    included_studies: dict[str, StudyEntry | None] = Field({})
    figure: FigureOptions = Field(default_factory=FigureOptions.of)

    @classmethod
    def checked(cls, config: dict[str, Any]) -> tuple[Self, Design]:
        with entered_by("config"):
            try:
                self = cls.of(**config)
                with gathering_errors():
                    self._check_entries()
                    design = check_study(self)
                return self, design
            except InputError as error:
                raise InputError("\n".join(f"Config: {line}" for line in str(error).split("\n"))) from None

    def active(self, section: str) -> list[str]:
        """The names in a section, such as `cohorts`, that are switched on."""
        entries = getattr(self, section).items()
        return [name for name, entry in entries if entry and self._sources_are_active(name, entry)]

    def study_entries(self) -> dict[str, StudyEntry]:
        """Every study that is switched on. One of the user's takes the place of an included one."""
        look = _given(self.figure)
        return {
            name: entry.model_copy(update={"figure": FigureOptions(**look | _given(entry.figure))})
            for name, entry in (self.included_studies | self.studies).items()
            if entry
        }

    def _sources_are_active(self, name: str, entry: Any) -> bool:
        if isinstance(entry, PredictionEntry) and not entry.model:
            fit = entry.fit or name
            if fit in self.fits and fit not in self.active("fits"):
                return False
        return bool(getattr(entry, "file", None) or self.cohorts.get(_cohort_of(name, entry), True))

    def cohort_file(self, name: str) -> Path:
        entry = self._cohort(name)
        example = Path(self.results, "examples", f"{entry.example}_{entry.seed or 0}.csv")
        return Path(entry.file).expanduser() if entry.file else example

    def application_spec(self, name: str) -> ApplicationSpec:
        entry = self._cohort(name)
        plan = Plan(**dict(self.application), **entry.model_dump(include=set(Grouping.model_fields)))
        paths, figures = self._paths("cohorts", name), Path(self.figures, "cohorts", name)
        return ApplicationSpec(name=name, example=entry.example, plan=plan, figures=figures, **paths)

    def fit_spec(self, name: str) -> FitSpec:
        entry: Any = self.fits[name]
        visits = self._visits(name, entry, bool(entry.landmark))
        return FitSpec(**_given(entry) | visits | self._paths("fits", name, entry))

    def incidence_spec(self, name: str) -> IncidenceSpec:
        entry = self.incidences[name]
        return IncidenceSpec(**_given(entry) | self._paths("incidence", name, entry))

    def prediction_spec(self, name: str) -> PredictSpec:
        entry: Any = self.predictions[name]
        fit = entry.fit or name
        if not entry.model and fit not in self.fits:
            raise InputError(f"{fit} is not among the fits: {', '.join(self.active('fits'))}.")
        model = (
            Path(entry.model).expanduser() if entry.model else Path(self.results, "fits", fit, "model.npz")
        )
        values = {key: value for key, value in _given(entry).items() if key in PredictOptions.model_fields}
        if entry.file:
            cohort, read = Path(entry.file).expanduser(), TableOptions()
        else:
            source = _cohort_of(name, entry)
            cohort, own = self.cohort_file(source), self._cohort(source).read
            read = TableOptions(**own.model_dump(include=set(TableOptions.model_fields)))
            values = {"id": own.id} | values
        values |= self._visits(
            name, entry, not entry.model and bool(getattr(self.fits[fit], "landmark", None))
        )
        out = Path(self.results, "predictions", name, "risks.csv")
        return PredictSpec(**values, model=model, cohort=cohort, read=entry.read or read, out=out)

    def saved_models(self, spec: Any) -> list[Path]:
        """The files that a task needs for its models.

        Equations and recalibrated models are no rule's declared output, so one of their job's stands in.
        """
        paths = [spec.model] if isinstance(spec, PredictSpec) else getattr(spec, "model", [])
        made = {made.parent / name: made for made, name in self._model_makers().items()}
        return [made.get(path, made.get(path.parent, path)) for path in paths if str(path) != "kfre"]

    def _model_makers(self) -> dict[Path, str]:
        """An output of each job that writes models, and what else the job may write beside it."""
        fits = {
            Path(self.results, "fits", name, "model.npz"): "equation.toml" for name in self.active("fits")
        }
        folders = [Path(self.results, "validation", name) for name in self.active("validations")]
        return fits | {folder / "measures.csv": "models" for folder in folders}

    def validation_spec(self, name: str) -> ValidateSpec:
        values = _given(self.validation) | _given(self.validations[name])
        values |= {"train": self.cohort_file(str(values["train"]))} if values.get("train") else {}
        values |= self._visits(name, self.validations[name], bool(values.get("landmark")))
        paths = self._paths("validation", name, self.validations[name])
        return ValidateSpec(**values | paths, figures=Path(self.figures, "validation", name))

    def _visits(self, name: str, entry: Any, needed: bool) -> dict[str, Any]:
        """An entry's own file of visits, or else, if it needs any, that of the kidney example."""
        if entry.visits:
            if not (path := entry.visits.expanduser()).is_file():
                raise InputError(f"The file {entry.visits} does not exist.")
            return {"visits": path}
        cohort = _cohort_of(name, entry)
        if not needed or getattr(entry, "file", None) or self._cohort(cohort).example != "kidney":
            return {}
        path = self.cohort_file(cohort)
        return {"visits": path.with_stem(f"{path.stem}_visits"), "visit_time": VISITS["kidney"]["visit_time"]}

    def _cohort(self, name: str) -> CohortEntry:
        if not (entry := self.cohorts.get(name)):
            raise InputError(f"{name} is not among the cohorts: {', '.join(self.active('cohorts'))}.")
        return entry

    def _paths(self, folder: str, name: str, entry: Any = None) -> dict[str, Any]:
        cohort = _cohort_of(name, entry)
        out = Path(self.results, folder, name)
        return {"cohort": self.cohort_file(cohort), "read": self._cohort(cohort).read, "out": out}

    def _check_entries(self) -> None:
        makers = {
            "cohorts": self.application_spec,
            "incidences": self.incidence_spec,
            "fits": self.fit_spec,
            "predictions": self.prediction_spec,
            "validations": self.validation_spec,
        }
        for section, make in makers.items():
            for name in self.active(section):
                try:
                    if not re.fullmatch(NAME, name):
                        raise InputError("A name is a letter, then letters, digits, hyphens or underscores.")
                    spec = make(name)
                    for path in self.saved_models(spec):
                        if not path.is_file() and path not in self._model_makers():
                            raise InputError(f"The model {path} does not exist.")
                    for risk in getattr(spec, "risk", ()):
                        if risk.count(",") + 1 < len(spec.times):  # type: ignore[attr-defined]
                            raise InputError("Each of `risks` needs one column per horizon or window.")
                except InputError as error:
                    raise_later(InputError(self._placed([section, name], str(error))))

    @classmethod
    def _named(cls, path: list[str]) -> str:
        return ".".join(path)

    @classmethod
    def _placed(cls, path: list[str], message: str) -> str:
        return f"{'.'.join(path)}: {message}"


def _cohort_of(name: str, entry: Any) -> str:
    return getattr(entry, "cohort", None) or name


def _given(spec: Any) -> dict[str, Any]:
    return {name: getattr(spec, name) for name in spec.model_fields_set}
