"""An equation as a text file (TOML): what it holds, and how it is checked, read and written.

docs/regression.md describes the keys. Reading one runs no code.
"""

import difflib
import textwrap
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from subforest.cohort.options import Unit
from subforest.core.disclosure import PATIENT_LEVEL, significant
from subforest.core.errors import InputError
from subforest.core.files import StrPath, atomic
from subforest.core.limits import MAX_CATEGORIES, MAX_CAUSES, MAX_EQUATION_BYTES, MAX_ROWS, MAX_TERMS, limit
from subforest.core.phrases import counted, listing, quoted
from subforest.core.spec import Texts
from subforest.models.formulas.expressions import Values, level_index
from subforest.models.formulas.parser import parse, variables
from subforest.models.regression.toml_lines import assignments, printable, rows_of

PUBLISHED = Path(__file__).with_name("published")  # the equations that come with the package
_PREDICTOR = "LP is the sum over a cause's terms of coefficient x (term - centre)."
_HOW = {
    "cox": "Risk = 1 - survival ^ exp(LP), where survival = exp(-cumulative_hazard).",
    "cause-specific": "A cause's hazard is its baseline's times exp(LP). Its risk adds up that hazard over "
    "time, times the chance of being free of all causes until then.",
}
_EQUAL_STEPS = (
    "The baselines are pooled, and none of the `times` marks an event. Up to each they rise in that many "
    "equal `steps`, and a step's hazards are the chances of the causes."
)
_LEFT_OUT = (
    "The terms that are `left_out` have no estimate, or one that rests on a few patients. The risk ignores "
    "them, so it holds only for a patient in whom each has the value that is given."
)
_GIVEN = {
    "cox": "For someone who is free of events at a given time, count only the hazard from then on.",
    "fine-gray": "For someone who is free of events at a given time, divide the rise in their risk from then "
    "on by 1 - the sum of all causes' risks then.",
}
_GIVEN["cause-specific"] = _GIVEN["cox"]
_HOW["fine-gray"] = _HOW["cox"]
_Number = Annotated[float, Field(strict=True)]
_Numbers = Annotated[list[_Number], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
_Steps = list[Annotated[int, Field(strict=True, ge=1)]]
_Pair = Annotated[list[_Number], Field(min_length=2, max_length=2)]
# A baseline is one list, which is kept under the name "", or a list for each level of a variable.
_Curves = Annotated[dict[str, _Numbers], BeforeValidator(lambda v: v if isinstance(v, dict) else {"": v})]


class Baseline(NamedTuple):
    times: list[float]
    hazards: np.ndarray  # (times, causes): cumulative
    steps: list[int]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Variable(_Part):
    label: str | None = None
    unit: str | None = None
    levels: Texts | None = Field(None, min_length=1, max_length=MAX_CATEGORIES)
    values: _Pair | None = None  # of a number that is a code, such as 0 or 1
    range: _Pair | None = None  # outside which a value is flagged
    usual: _Pair | None = None
    typical: float | str | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        spans = [span for span in (self.values, self.range, self.usual) if span]
        if any(low >= high for low, high in spans):
            raise InputError("write the lower number of a pair first.")
        if self.levels and (spans or len(set(self.levels)) < len(self.levels)):
            raise InputError("a variable with `levels` names each once, and has no range.")
        if not self.levels and isinstance(self.typical, str):
            raise InputError("`typical` must be a number, since the variable has no `levels`.")
        return self


class Term(_Part):
    term: str
    coefficient: _Number | None = None
    hazard_ratio: _Number | None = Field(None, gt=0)
    centre: _Number = 0.0

    @model_validator(mode="after")
    def _has_one_weight(self) -> Self:
        if (self.coefficient is None) == (self.hazard_ratio is None):
            raise InputError(f"give {quoted(self.term)} either a `coefficient` or a `hazard_ratio`.")
        return self

    @property
    def weight(self) -> float:
        return float(np.log(self.hazard_ratio)) if self.hazard_ratio else self.coefficient or 0.0


class LeftOut(_Part):
    """A term without a coefficient. The equation assumes that it `equals` a number, `plus` weighted terms."""

    term: str
    equals: _Number = 0.0
    plus: dict[str, _Number] = Field({})


class Cause(_Part):
    name: int | str
    survival: _Curves | None = None
    cumulative_hazard: _Curves | None = None
    terms: list[Term] = Field(min_length=1, max_length=MAX_TERMS)

    @model_validator(mode="after")
    def _has_one_baseline(self) -> Self:
        if bool(self.survival) == bool(self.cumulative_hazard):
            raise InputError("give the baseline either as `survival` or as `cumulative_hazard`.")
        for curve in (self.survival or {}).values():
            if not all(0 < value <= 1 for value in curve):
                raise InputError("`survival` lies above 0 and up to 1: write 93.65% as 0.9365, with a point.")
            if np.any(np.diff(curve) > 0):
                raise InputError("`survival` cannot rise with time; if these are risks, give 1 minus each.")
        if any(np.any(np.diff([0, *curve]) < 0) for curve in (self.cumulative_hazard or {}).values()):
            raise InputError("`cumulative_hazard` can neither be negative nor fall with time.")
        return self

    @property
    def hazards(self) -> dict[str, np.ndarray]:
        """The cumulative baseline hazards."""
        if self.survival:
            return {level: 0.0 - np.log(curve) for level, curve in self.survival.items()}
        return {level: np.array(curve) for level, curve in (self.cumulative_hazard or {}).items()}


class EquationFile(_Part):
    format: Literal[1, 2] = 1  # in 2, one side of & or | can settle it though the other is missing
    name: str | None = None
    source: str | None = None
    synthetic: bool = False
    model: Literal["cox", "fine-gray", "cause-specific"]
    time_unit: Unit | None = None
    first_time: _Number = Field(0.0, ge=0)  # the baselines are for someone who is free of events then
    times: _Numbers = Field(min_length=1)
    between_times: Literal["steps", "equal steps", "constant hazard"] | None = None
    steps: _Steps = Field([])  # that are equal, up to each time
    horizons: _Numbers = Field([])
    windows: _Numbers = Field([])
    entry: str | None = None  # the column that says from when a patient's risk runs
    baseline_by: str | None = None
    times_by: dict[str, _Numbers] = Field({})  # if the levels' baselines are given at times of their own
    steps_by: dict[str, _Steps] = Field({})
    missing: Literal["refuse", "centre"] = "refuse"
    missing_codes: Texts = Field([])
    detection_limits: bool = False
    left_out: list[LeftOut] = Field([], max_length=MAX_TERMS)
    variables: dict[str, Variable]
    causes: list[Cause] = Field(min_length=1, max_length=MAX_CAUSES)

    @classmethod
    def read(cls, path: Path) -> Self:
        limit(path.stat().st_size, MAX_EQUATION_BYTES, f"bytes in {path.name}")
        try:
            return cls.of(tomllib.loads(path.read_text("utf-8-sig")), path.name)
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"{path.name} cannot be read: {error}. It must be UTF-8, with text in straight quotes, and "
                "numbers written as -0.25."
            ) from None

    @classmethod
    def of(cls, content: dict[str, Any], name: str = "The equation") -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InputError(f"{name}: {_in_words(faults[0])}") from None

    @property
    def categories(self) -> dict[str, list[str]]:
        return {name: variable.levels for name, variable in self.variables.items() if variable.levels}

    @property
    def patient_level(self) -> str:
        """Why it may give patients away, if it may."""
        return "Its baseline steps on the days of events." if self.between_times == "steps" else ""

    def baselines(self) -> dict[int, Baseline]:
        """By the place of each level of `baseline_by` that has one, or under 0."""
        curves, levels = [cause.hazards for cause in self.causes], self._levels()
        return {
            levels.index(level): Baseline(times, np.array([curve[level] for curve in curves]).T, steps)
            for level, (times, steps) in self._listed().items()
        }

    def _levels(self) -> list[str]:
        return self.categories[self.baseline_by] if self.baseline_by else [""]

    def _listed(self) -> dict[str, tuple[list[float], list[int]]]:
        """The times and the steps of each level that has a baseline."""
        if self.times_by:
            return {level: (times, self.steps_by.get(level, [])) for level, times in self.times_by.items()}
        return dict.fromkeys(self._levels(), (self.times, self.steps))

    def write(self, path: StrPath, remarks: Iterable[str] = (), patient_level: str = "") -> None:
        """The file begins with comments: any reason not to share it, how to work out a risk, the remarks."""
        why = self.patient_level or patient_level
        caution = [f"{PATIENT_LEVEL}: do not share this file. {why}"] if why else []
        caution += ["Fitted to synthetic data: not for patients."] if self.synthetic else []
        remarks = [_EQUAL_STEPS, *remarks] if self.between_times == "equal steps" else remarks
        remarks = [_GIVEN[self.model], *remarks] if self.first_time or self.entry else remarks
        remarks = [*remarks, _LEFT_OUT] if self.left_out else remarks
        remarks = [*caution, f"{_PREDICTOR} {_HOW[self.model]}", *remarks]
        content = self.model_dump(exclude_defaults=True)
        variables, causes = content.pop("variables"), content.pop("causes")
        left_out = rows_of("left_out", content.pop("left_out", []))
        lines = [f"# {line}" for remark in remarks for line in textwrap.wrap(printable(remark), 108)]
        lines += [*assignments(content), *left_out, "", "[variables]", *assignments(variables)]
        for cause in causes:
            terms = cause.pop("terms")
            cause = {key: v.get("", v) if isinstance(v, dict) else v for key, v in cause.items()}
            lines += ["", "[[causes]]", *assignments(cause), *rows_of("terms", terms)]
        with atomic(path) as temporary:
            temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_times(self.times)
        if self.model == "cox" and len(self.causes) > 1:
            raise InputError("a `cox` model has one cause; for several, say `cause-specific` or `fine-gray`.")
        if self.model == "cause-specific" and not self.between_times:
            raise InputError(
                "cause-specific risks depend on the whole of each baseline, so say what it does between the "
                '`times`: between_times = "steps" or "constant hazard".'
            )
        if self.between_times == "equal steps" and self.model != "cause-specific":
            raise InputError('"equal steps" are for a `cause-specific` model; say "constant hazard".')
        if self.first_time >= self.times[-1] > 0:
            raise InputError("`first_time` must come before the last of the `times`.")
        if len({str(cause.name) for cause in self.causes}) < len(self.causes):
            raise InputError("each cause needs a name of its own.")
        known = (0 <= h <= self.times[-1] if self.between_times else h in self.times for h in self.horizons)
        if not all(known):
            raise InputError("each of the `horizons` must be a time at which the baseline is known.")
        self._check_baselines()
        self._check_terms()
        return self

    def _check_baselines(self) -> None:
        if self.baseline_by and self.baseline_by not in self.categories:
            raise InputError(
                f"`baseline_by` must name a variable with `levels`, not {quoted(self.baseline_by)}."
            )
        if self.times_by and not (self.between_times and self.times_by.keys() <= {*self._levels()}):
            raise InputError("`times_by` goes with `between_times`, and names levels of `baseline_by`.")
        listed = self._listed()
        for times, steps in listed.values():
            _check_times(times)
            if len(steps) != (len(times) if self.between_times == "equal steps" else 0):
                raise InputError('between_times = "equal steps" goes with a number of `steps` for each time.')
            limit(sum(steps), 2 * MAX_ROWS, "steps in the baseline")
        for cause in self.causes:
            start, curves = f"the baseline of {quoted(cause.name)}", cause.hazards
            if set(curves) != set(listed):
                each = f"a list for each of {listing(map(quoted, listed), 20)}"
                raise InputError(
                    f"{start} needs {each if self.baseline_by else 'one list, or `baseline_by`'}."
                )
            for level, (times, _) in listed.items():
                if (count := len(curves[level])) != len(times):
                    raise InputError(
                        f"{start} has {counted(count, 'value')} for {counted(len(times), 'time')}."
                    )

    def _check_terms(self) -> None:
        values = Values(dict.fromkeys(self.variables, np.empty(0)), self.categories)
        used = {self.baseline_by}
        lists = [[term.term for term in cause.terms] for cause in self.causes]
        for texts in lists + [[each.term, *each.plus] for each in self.left_out]:
            seen = set()
            for text in texts:
                names, bare = variables(parse(text)), text.replace(" ", "")
                for name in (name for name in names if name not in self.variables):
                    where = f"the term {quoted(text)} names {quoted(name)}"
                    raise InputError(
                        f"{where}, which is not among the `variables`{_hint(name, self.variables)}"
                    )
                if not names or bare in seen:
                    raise InputError(
                        f"the term {quoted(text)} {'is there twice' if names else 'is constant'}."
                    )
                values.of(parse(text))
                seen.add(bare)
                used.update(names)
        if (idle := self.variables.keys() - used) and self.missing == "refuse":
            raise InputError(f"no term uses {listing(map(quoted, sorted(idle)))}: is a line missing?")
        for name, variable in self.variables.items():
            if variable.levels and variable.typical is not None:
                level_index(name, variable.levels, variable.typical)


def _check_times(times: list[float]) -> None:
    if not times or times[0] < 0 or np.any(np.diff(times) <= 0):
        raise InputError("`times` must rise, from 0 or more.")


def rounded(values: Iterable[float], digits: int = 8) -> list[float]:
    """Short enough to read, and long enough to give the same risks."""
    return [significant(value, digits) for value in values]


def _in_words(fault: Any) -> str:
    """Pydantic's first complaint, with its place as a reader would count it."""
    path = [key for key in fault["loc"] if key not in ("", "int", "str", "float")]
    place = " ".join(f"no. {key + 1}," if isinstance(key, int) else f"`{key}`" for key in path).rstrip(",")
    if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
        return f"in {place}: {cause}" if place else str(cause)
    if fault["type"] == "extra_forbidden":
        within_causes = Term if "terms" in path[:-1] else Cause
        parts: dict[str, Any] = {"variables": Variable, "left_out": LeftOut, "causes": within_causes}
        keys = (parts[path[0]] if path[1:] else EquationFile).model_fields
        if path[1:] and path[-1] in EquationFile.model_fields:
            return f"`{path[-1]}` belongs at the top, above [variables]."
        return f"{place} is not a key{_hint(path[-1], keys)}"
    if fault["type"] == "missing":
        return f"{place} is missing."
    if fault["type"] == "model_type":
        return f'{place} must be keys and values in braces, such as {{ unit = "years" }}.'
    return f"{place} cannot be {quoted(fault['input'])}: {fault['msg'].replace('Input', 'it')}."


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1)
    return f"; did you mean {quoted(close[0])}?" if close else f"; there are {listing(known, 20)}."
